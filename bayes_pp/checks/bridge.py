"""The evidence, estimated from posterior draws by bridge sampling (Meng and Wong, 1996)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit, logsumexp

from bayes_pp.checks import proposals
from bayes_pp.checks.statistics import ess_of
from bayes_pp.checks.wording import with_error
from bayes_pp.errors import SamplingError, SettingError

_FEWEST_DRAWS = 50
"""In each chain."""
_FIRST_POINTS = 2_000
_MOST_POINTS = 32_000
_MOST_CELLS = 3_200_000
"""Proposal points times dimensions, for each half of the draws."""
_BATCH_CELLS = 2**19
_GOOD_ENOUGH = 0.004
_GOOD_ENOUGH_IF_COSTLY = 0.012
_NO_OVERLAP = 0.4
"""An error this large means that a handful of points carry the estimate, and then it may be off by any amount."""


@dataclass(frozen=True)
class Evidence:
    log: float
    error: float
    """The Monte Carlo standard error of `log`; infinite when the estimate cannot be trusted at all."""

    def __float__(self) -> float:
        return self.log

    def __repr__(self) -> str:
        return f"Evidence(log={with_error(self.log, self.error)})"


def bridge(
    draws: np.ndarray, log_density: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator, costly: bool = False
) -> Evidence:
    """The log integral of exp(`log_density`), which maps (n, dim) to (n,), from its draws (chain, draw, dim).

    If the density is `costly`, a larger error will do.
    """
    chains, length, dimensions = draws.shape
    if not dimensions:
        return Evidence(float(log_density(np.empty((1, 0)))[0]), 0.0)
    if length < _FEWEST_DRAWS:
        raise SettingError(f"The evidence needs at least {_FEWEST_DRAWS} draws in each chain; there are {length}.")
    half = length // 2
    halves = [part.reshape(-1, dimensions).astype(float, copy=False) for part in (draws[:, :half], draws[:, -half:])]
    if not all(np.isfinite(part).all() and np.ptp(part, axis=0).all() for part in halves):
        raise SamplingError("The evidence cannot be estimated from draws that are not finite or never move.")
    batch = max(1, _BATCH_CELLS // dimensions)

    def log_ratios(points: np.ndarray, proposal: proposals.Proposal) -> np.ndarray:
        with np.errstate(all="ignore"):
            ratios = np.asarray(log_density(np.ascontiguousarray(points))) - proposal.log_density(points)
        return np.where(np.isfinite(ratios), ratios, -np.inf)

    # A proposal judged on the draws it was fitted to would look too good, so each half judges the other's.
    with np.errstate(all="ignore"):
        first = proposals.choose(*halves)
        fitted = [proposals.fit(first.recipe, halves[1]), first]
    at_draws = [
        np.concatenate([log_ratios(part[start : start + batch], proposal) for start in range(0, len(part), batch)])
        for part, proposal in zip(halves, fitted, strict=True)
    ]
    if not np.isfinite(at_draws).all():
        raise SamplingError("The evidence cannot be estimated: the density is not finite at some of its own draws.")

    at_points = [np.empty(0), np.empty(0)]
    count, most = _FIRST_POINTS, min(_MOST_POINTS, _MOST_CELLS // dimensions)
    while True:
        for side, proposal in enumerate(fitted):
            sizes = [min(batch, count - done) for done in range(len(at_points[side]), count, batch)]
            more = [log_ratios(proposal.draw(size, rng), proposal) for size in sizes]
            at_points[side] = np.concatenate([at_points[side], *more])
        pairs = zip(at_draws, at_points, strict=True)
        logs, from_draws, from_points = np.transpose([_solve(own.reshape(chains, half), new) for own, new in pairs])
        # The halves share the noise of the draws, each as fit and as judge, so that part does not average away.
        error = float(np.sqrt(from_draws.mean() + from_points.mean() / 2))
        if error <= (_GOOD_ENOUGH_IF_COSTLY if costly else _GOOD_ENOUGH) or count >= most:
            break
        count = min(4 * count, most)
    # Halves that differ by more than their errors allow have each missed something.
    error = max(error, float(abs(logs[0] - logs[1]) / 3))
    return Evidence(float(logs.mean()), error if error < _NO_OVERLAP else np.inf)


def _solve(at_draws: np.ndarray, at_points: np.ndarray) -> tuple[float, float, float]:
    """The optimal bridge, from log(density / proposal), and its variance due to the draws and to the points."""
    possible = at_points[np.isfinite(at_points)]
    if not possible.size:
        raise SamplingError("The evidence cannot be estimated: the density is zero all around its draws.")
    centre = np.median(at_draws)
    at_draws, at_points = at_draws - centre, at_points - centre
    balance = np.log(min(at_draws.size, ess_of(at_draws[None])[0]) / at_points.size)

    def terms(log: float) -> tuple[np.ndarray, np.ndarray]:
        return log_expit(log - balance - at_draws), log_expit(at_points + balance - log)

    def mismatch(log: float) -> float:
        own, new = terms(log)
        return logsumexp(own) - np.log(own.size) + balance - logsumexp(new) + np.log(new.size)

    ends = [at_draws.min(), at_draws.max(), possible.max() - centre]
    log = brentq(mismatch, min(ends) - 50, max(ends) + 50, xtol=1e-8, maxiter=2000)
    own, new = (np.exp(each - each.max()) for each in terms(log))
    ess = min(own.size, ess_of(own[None])[0])
    return centre + log, own.var() / own.mean() ** 2 / ess, new.var() / new.mean() ** 2 / new.size
