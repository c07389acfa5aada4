"""A distribution close to the posterior that can be drawn from and has a known constant, for bridge sampling."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax

from bayes_pp.checks.statistics import ess_of

_DENSE_DIMENSIONS = 1000
_DENSE_MIXTURE_DIMENSIONS = 40
_SPLITS = 3
_EM_STEPS = 8
_WARP_STEPS = 4
_WORTHWHILE = 0.02
"""The gain in held-out log density for which a more elaborate proposal is taken."""


@dataclass(frozen=True, eq=False)
class _Gaussian:
    log_weight: float
    mean: np.ndarray
    root: np.ndarray
    """Standard deviations, or a Cholesky factor."""

    def log_density(self, points: np.ndarray) -> np.ndarray:
        if self.root.ndim == 1:
            white, scales = (points - self.mean) / self.root, self.root
        else:
            white = solve_triangular(self.root, (points - self.mean).T, lower=True, check_finite=False).T
            scales = self.root.diagonal()
        constant = self.log_weight - np.log(scales).sum() - len(self.mean) * np.log(2 * np.pi) / 2
        return constant - np.einsum("ij,ij->i", white, white) / 2

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        white = rng.standard_normal((count, len(self.mean)))
        return self.mean + (white * self.root if self.root.ndim == 1 else white @ self.root.T)


@dataclass(frozen=True, eq=False)
class _Warp:
    """Standardises each coordinate and, if it has a shape, evens out its skew and tails by sinh-arcsinh."""

    centre: np.ndarray
    scale: np.ndarray
    shape: tuple[np.ndarray, np.ndarray] | None = None
    """Skew and power. 0 and 1 change nothing; a power near 0 draws in tails as heavy as a Cauchy's."""

    def forward(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points as the Gaussians see them, and the log Jacobian."""
        plain, log_jacobian = (points - self.centre) / self.scale, -np.log(self.scale).sum()
        if self.shape is None:
            return plain, log_jacobian
        skew, power = self.shape
        bent = np.sinh(power * np.arcsinh(plain) - skew)
        return bent / power, log_jacobian + np.log((1 + bent * bent) / (1 + plain * plain)).sum(axis=1) / 2

    def backward(self, moved: np.ndarray) -> np.ndarray:
        if self.shape is not None:
            skew, power = self.shape
            moved = np.sinh((np.arcsinh(power * moved) + skew) / power)
        return self.centre + self.scale * moved


@dataclass(frozen=True)
class Recipe:
    """The kind of proposal, with nothing in it that was fitted."""

    warped: bool
    covariance: str = "diagonal"
    """Or "dense", or "denoised": dense, with the eigenvalues that noise could explain set equal."""
    splits: int = 0
    """How many times each component is cut in two."""


@dataclass(frozen=True, eq=False)
class Proposal:
    recipe: Recipe
    warp: _Warp
    components: tuple[_Gaussian, ...]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        moved, log_jacobian = self.warp.forward(points)
        return logsumexp([each.log_density(moved) for each in self.components], axis=0) + log_jacobian

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        counts = rng.multinomial(count, softmax([each.log_weight for each in self.components]))
        moved = np.concatenate([each.draw(some, rng) for each, some in zip(self.components, counts, strict=True)])
        return self.warp.backward(moved)


def choose(training: np.ndarray, held_out: np.ndarray) -> Proposal:
    """The proposal fitted to `training` that best predicts `held_out`; both are (n, dim)."""
    count, dimensions = training.shape
    small = dimensions <= _DENSE_MIXTURE_DIMENSIONS
    covariances = []
    if 1 < dimensions <= _DENSE_DIMENSIONS:
        covariances = ["denoised"] * (not small) + ["dense"] * (count > 3 * dimensions)
    candidates: list[tuple[float, Proposal]] = []

    def tried(proposal: Proposal) -> tuple[float, Proposal]:
        score = proposal.log_density(held_out).mean() - _WORTHWHILE * (proposal.recipe.splits + proposal.recipe.warped)
        candidates.append((np.nan_to_num(score, nan=-np.inf), proposal))
        return candidates[-1]

    for warped in (False, True):
        warp = _fit_warp(training, warped)
        moved, _ = warp.forward(training)
        score, proposal = tried(_single(Recipe(warped), warp, moved))
        # In many dimensions a candidate is dear, so a line that has not paid is dropped.
        if not small and score < candidates[0][0]:
            break
        for covariance in covariances:
            dense = tried(_single(Recipe(warped, covariance), warp, moved))
            score, proposal = dense if small else (score, proposal)
        for _ in range(_SPLITS):
            before, (score, proposal) = score, tried(_divide(proposal, moved))
            if not small and score <= before:
                break
    return max(candidates, key=lambda candidate: candidate[0])[1]


def fit(recipe: Recipe, training: np.ndarray) -> Proposal:
    warp = _fit_warp(training, recipe.warped)
    moved, _ = warp.forward(training)
    proposal = _single(replace(recipe, splits=0), warp, moved)
    for _ in range(recipe.splits):
        proposal = _divide(proposal, moved)
    return proposal


def _single(recipe: Recipe, warp: _Warp, moved: np.ndarray) -> Proposal:
    return Proposal(recipe, warp, (_gaussian(moved, np.ones(len(moved)), recipe.covariance),))


def _fit_warp(points: np.ndarray, shaped: bool) -> _Warp:
    count, dimensions = points.shape
    low, centre, high = np.sort(np.ascontiguousarray(points.T))[:, [count // 4, count // 2, 3 * count // 4]].T
    scale = np.where(high > low, high - low, np.ptp(points, axis=0))
    if not shaped:
        return _Warp(centre, scale)
    angles = np.arcsinh((points - centre) / scale)
    skew, power = np.zeros(dimensions), np.ones(dimensions)
    # Newton steps towards a Gaussian's skewness and kurtosis, with the slopes that hold near a Gaussian.
    for _ in range(_WARP_STEPS):
        bent = np.sinh(power * angles - skew)
        bent -= bent.mean(axis=0)
        squares = bent * bent
        variance = squares.mean(axis=0)
        skewness = np.einsum("ij,ij->j", squares, bent) / count / variance**1.5
        kurtosis = np.einsum("ij,ij->j", squares, squares) / count / (3 * variance**2)
        skew = np.clip(skew + np.clip(skewness / kurtosis / 1.5, -0.4, 0.4), -1, 1)
        power = np.clip(power - np.log(kurtosis), 0.1, 1.5)
    if dimensions > _DENSE_MIXTURE_DIMENSIONS:
        skew, power = _pool(skew, np.sqrt(6 / count) / 1.5), _pool(power, np.sqrt(24 / count) / 2)
    return _Warp(centre, scale, (skew, power))


def _pool(estimates: np.ndarray, noise: float) -> np.ndarray:
    """Shrink towards their mean by as much as noise explains: over many coordinates, fitting noise adds up."""
    deviations = estimates - estimates.mean()
    shrinkage = noise**2 / max(deviations.var(), noise**2)
    return estimates - np.clip(shrinkage * deviations, -3 * noise, 3 * noise)


def _gaussian(points: np.ndarray, weights: np.ndarray, covariance: str) -> _Gaussian:
    total = weights.sum()
    mean = weights @ points / total
    centred = (points - mean) * np.sqrt(weights / total)[:, None]
    # A component may settle on one draw that the sampler repeated.
    sd = np.sqrt(np.einsum("ij,ij->j", centred, centred) + 1e-18)
    log_weight = float(np.log(total / len(points)))
    if covariance == "diagonal":
        return _Gaussian(log_weight, mean, sd)
    centred /= sd
    correlation = centred.T @ centred
    if covariance == "denoised":
        # Noise alone spreads the eigenvalues between the Marchenko-Pastur edges.
        reach = np.sqrt(len(mean) / min(total, np.median(ess_of(centred.T[:50, None] ** 2))))
        values, vectors = np.linalg.eigh(correlation)
        typical = np.median(values)
        noise = (values >= typical * max(0, 1 - reach) ** 2) & (values <= typical * (1 + reach) ** 2 * 1.1)
        if noise.any():
            values[noise] = values[noise].mean()
        correlation = (vectors * values) @ vectors.T
    correlation[np.diag_indices_from(correlation)] += 1e-10
    return _Gaussian(log_weight, mean, sd[:, None] * np.linalg.cholesky(correlation))


def _divide(proposal: Proposal, points: np.ndarray) -> Proposal:
    """Cut each component across its most two-humped coordinate, then refit them all by EM."""
    recipe, components = proposal.recipe, proposal.components
    fewest = 20 if recipe.covariance == "diagonal" else 10 + 3 * points.shape[1]
    pieces = []
    for weights in softmax([each.log_density(points) for each in components], axis=0):
        marginal = _gaussian(points, weights + 1e-300, "diagonal")
        white = (points - marginal.mean) / marginal.root
        squares, shares = white * white, weights / (weights.sum() + 1e-300)
        # Kurtosis less squared skew is 3 for a Gaussian and 1 for two points, however unequal their weights.
        upper = white[:, np.argmin(shares @ (squares * squares) - (shares @ (squares * white)) ** 2)] > 0
        halves = [weights * upper, weights * ~upper]
        pieces += halves if min(half.sum() for half in halves) >= fewest else [weights]
    for _ in range(_EM_STEPS if points.shape[1] <= _DENSE_MIXTURE_DIMENSIONS else 2):
        kept = [weights for weights in pieces if weights.sum() >= fewest] or [np.ones(len(points))]
        components = tuple(_gaussian(points, weights, recipe.covariance) for weights in kept)
        pieces = list(softmax([each.log_density(points) for each in components], axis=0))
    total = logsumexp([each.log_weight for each in components])
    normalised = tuple(replace(each, log_weight=each.log_weight - total) for each in components)
    return Proposal(replace(recipe, splits=recipe.splits + 1), proposal.warp, normalised)
