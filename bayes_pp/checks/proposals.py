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
class Recipe:
    centre: np.ndarray
    scale: np.ndarray
    warped: np.ndarray
    """Coordinates whose tails are drawn in by arcsinh before Gaussians are fitted."""
    covariance: str = "diagonal"
    """Or "dense", or "denoised": dense, with the eigenvalues that noise could explain set equal."""
    splits: int = 0
    """How many times each component is cut in two."""

    def forward(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points as the Gaussians see them, and the log Jacobian."""
        moved = (points - self.centre) / self.scale
        tails = moved[:, self.warped]
        moved[:, self.warped] = np.arcsinh(tails)
        return moved, -np.log(self.scale).sum() - np.log(np.hypot(1, tails)).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Proposal:
    recipe: Recipe
    components: tuple[_Gaussian, ...]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        moved, log_jacobian = self.recipe.forward(points)
        return logsumexp([each.log_density(moved) for each in self.components], axis=0) + log_jacobian

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        counts = rng.multinomial(count, softmax([each.log_weight for each in self.components]))
        moved = np.concatenate([each.draw(some, rng) for each, some in zip(self.components, counts, strict=True)])
        moved[:, self.recipe.warped] = np.sinh(moved[:, self.recipe.warped])
        return self.recipe.centre + self.recipe.scale * moved


def choose(training: np.ndarray, held_out: np.ndarray) -> Proposal:
    """The proposal fitted to `training` that best predicts `held_out`; both are (n, dim)."""
    count, dimensions = training.shape
    low, centre, high = np.quantile(training[:: max(1, count // 500)], [0.25, 0.5, 0.75], axis=0)
    plain = Recipe(centre, np.where(high > low, high - low, training.std(axis=0)), np.zeros(dimensions, dtype=bool))
    heavy = _gain_from_warp(plain.forward(training)[0]) > _WORTHWHILE
    covariances = ["diagonal"]
    if 1 < dimensions <= _DENSE_DIMENSIONS:
        covariances += ["denoised"] * (dimensions > _DENSE_MIXTURE_DIMENSIONS) + ["dense"] * (count > 3 * dimensions)

    def tried(proposal: Proposal) -> tuple[float, Proposal]:
        score = proposal.log_density(held_out).mean()
        return score - _WORTHWHILE * proposal.recipe.splits, proposal

    candidates: list[tuple[float, Proposal]] = []
    for start in [plain, replace(plain, warped=heavy)] if heavy.any() else [plain]:
        singles = {each: tried(fit(replace(start, covariance=each), training)) for each in covariances}
        candidates += singles.values()
        score, proposal = singles[covariances[-1] if dimensions <= _DENSE_MIXTURE_DIMENSIONS else "diagonal"]
        moved, _ = start.forward(training)
        for _ in range(_SPLITS):
            before, (score, proposal) = score, tried(_divide(proposal, moved))
            candidates.append((score, proposal))
            if score <= before and dimensions > _DENSE_MIXTURE_DIMENSIONS:
                break
    return max(candidates, key=lambda candidate: candidate[0])[1]


def fit(recipe: Recipe, training: np.ndarray) -> Proposal:
    moved, _ = recipe.forward(training)
    whole = _gaussian(moved, np.ones(len(moved)), recipe.covariance)
    proposal = Proposal(replace(recipe, splits=0), (whole,))
    for _ in range(recipe.splits):
        proposal = _divide(proposal, moved)
    return proposal


def _gain_from_warp(points: np.ndarray) -> np.ndarray:
    """In mean log density under a Gaussian, for each coordinate."""
    return np.log(points.std(axis=0) / np.arcsinh(points).std(axis=0)) - np.log1p(points**2).mean(axis=0) / 2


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
    return Proposal(replace(recipe, splits=recipe.splits + 1), normalised)
