"""What is compared between one quantity's draws and its exact distribution.

Nearly everything is the share of draws in a region against the region's exact probability, since a share's
error is known whatever the distribution's shape. The regions end at the draws' own quantiles, so one call
of the exact cdf serves them all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import rel_entr

from bayes_pp.checks.diagnostics import MAX_R_HAT, MIN_ESS
from bayes_pp.checks.statistics import Statistics, ess_of
from bayes_pp.errors import printable

IMPOSSIBLE = "P(impossible value)"
_LEVELS = np.array([0.002, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 0.998])
_CENTRAL = ((1, 7), (2, 6), (3, 5))
"""Pairs of levels whose interval is compared too: that is what sees an error in scale."""
_FEW_VALUES = 40
"""A discrete quantity with no more than this in its draws has each value compared."""
_RARE = 0.04
_EXACT_ERROR = 1e-6
"""Quadrature's target for a cdf. No probability is taken to be known to be smaller."""
_NEVER = 1e-12
_ULPS = 8 * np.finfo(float).eps


class Exact(Protocol):
    """An exact marginal distribution. A discrete one also has `pmf`, which takes labels where there are any."""

    @property
    def discrete(self) -> bool: ...
    @property
    def labels(self) -> tuple[Any, ...] | None: ...
    def cdf(self, x: Any, /) -> Any: ...
    def ppf(self, q: Any, /) -> Any: ...
    def mean(self) -> Any: ...
    def std(self) -> Any: ...


@dataclass(frozen=True)
class Comparison:
    name: str
    what: str
    """Such as "mean" or "P(≤ 1.52)"."""
    exact: float
    sampled: float
    gap: float
    """Sampled minus exact in Monte Carlo errors, on the scale of a standard normal. Infinite if impossible."""


@dataclass(frozen=True, eq=False)
class Quantity:
    """Draws as numbers, beside their exact distribution. Text labels become their positions."""

    name: str
    values: np.ndarray
    exact: Any
    labels: tuple[Any, ...] | None = None
    """In the order of `support`."""
    support: np.ndarray | None = None
    masses: np.ndarray | None = None

    @staticmethod
    def of(name: str, draws: np.ndarray, exact: Any) -> "Quantity":
        if exact.labels is None:
            return Quantity(name, np.asarray(draws, dtype=float), exact)
        labels = tuple(exact.labels)
        masses = np.asarray(exact.pmf(list(labels)), dtype=float)
        if any(isinstance(label, str) for label in labels):
            positions = {str(label): position for position, label in enumerate(labels)}
            seen, which = np.unique(draws.astype(str), return_inverse=True)
            values = np.array([positions.get(label, -1) for label in seen], dtype=float)[which]
            return Quantity(name, values, exact, labels, np.arange(len(labels), dtype=float), masses)
        support = np.array(labels, dtype=float)
        order = np.argsort(support)
        return Quantity(name, np.asarray(draws, dtype=float), exact, None, support[order], masses[order])

    def cdf(self, points: np.ndarray) -> np.ndarray:
        if self.support is None or self.masses is None:
            return np.clip(np.asarray(self.exact.cdf(points), dtype=float), 0, 1)
        return np.minimum(np.r_[0, np.cumsum(self.masses)], 1)[np.searchsorted(self.support, points, side="right")]

    def pmf(self, points: np.ndarray) -> np.ndarray:
        if self.support is None or self.masses is None:
            return np.asarray(self.exact.pmf(points), dtype=float)
        at = np.minimum(np.searchsorted(self.support, points), len(self.support) - 1)
        return np.where(self.support[at] == points, self.masses[at], 0)

    def just_above(self, points: np.ndarray) -> np.ndarray:
        """Continuous draws pile up on an end of their range when floats cannot hold the distance to it."""
        return points if self.exact.discrete else points + _ULPS * np.abs(points) + 1e-300

    def spell(self, points: np.ndarray) -> list[str]:
        """Labels, or numbers with enough digits to tell them apart."""
        if self.labels is not None:
            return [printable(str(self.labels[int(point)])) if point >= 0 else "no label" for point in points]
        for digits in (12 if self.exact.discrete else 3, 6, 9, 12, 17):
            words = [f"{point:.{digits}g}" for point in points]
            if len(set(words)) == len(set(points)):
                break
        return words


type _Region = tuple[str, np.ndarray, float]
"""A description, which draws fall in it, and its exact probability."""


def compare(quantity: Quantity, statistics: Statistics, row: int) -> tuple[list[Comparison], float]:
    """Every comparison for one quantity, whose statistics are at `row`, and the ESS that they rest on."""
    values = quantity.values
    ordered = np.sort(values[np.isfinite(values)])
    impossible = np.isnan(values)
    regions: list[_Region] = []
    has_mean = quantity.labels is None
    if ordered.size:
        cuts = ordered[(_LEVELS * ordered.size).astype(int)]
        if quantity.exact.discrete:
            seen = np.unique(ordered)
            if seen.size <= _FEW_VALUES:
                masses = quantity.pmf(seen)
                regions += _single_values(quantity, seen, masses)
            else:
                seen = _suspect_values(quantity, seen)
                masses = quantity.pmf(seen)
            impossible |= np.isin(values, seen[masses <= 0])
            # With so few values, each one's own share has said everything.
            has_mean &= seen.size > 3
            if has_mean or not regions:
                regions += _ranges(quantity, cuts, quantity.cdf(cuts))
        else:
            cuts = quantity.just_above(cuts)
            ends = np.array([quantity.just_above(ordered[0]), -quantity.just_above(-ordered[-1])])
            probes = np.r_[ends, ends / 2 + cuts[[0, -1]] / 2]
            below, beyond = np.split(quantity.cdf(np.r_[cuts, probes]), [cuts.size])
            regions += _ranges(quantity, cuts, below)
            impossible |= _out_of_reach(quantity, probes, beyond)

    ess = _overall_ess(quantity, statistics, row)
    mixed = statistics.r_hat[row] <= MAX_R_HAT and ess >= MIN_ESS
    found = _compare_shares(quantity.name, regions, ess, mixed) if regions else []
    if has_mean and statistics.finite[row]:
        found[:0] = _compare_mean(quantity, statistics, row, ess)
    if impossible.any():
        found.insert(0, Comparison(quantity.name, IMPOSSIBLE, 0.0, float(impossible.mean()), np.inf))
    return found, ess


def _overall_ess(quantity: Quantity, statistics: Statistics, row: int) -> float:
    size = quantity.values.size
    if statistics.sd[row] == 0 and not quantity.exact.discrete and quantity.exact.std() != 0:
        return 1.0
    if statistics.share_at_median[row] > 1 - _RARE:
        # Draws that hardly vary cannot show how fast they mix, so they get the least that a good run has.
        size = min(size, MIN_ESS)
    return float(np.clip(np.nan_to_num(statistics.ess_bulk[row]), 1, size))


def _single_values(quantity: Quantity, seen: np.ndarray, masses: np.ndarray) -> Iterator[_Region]:
    for word, value, mass in zip(quantity.spell(seen), seen, masses, strict=True):
        yield f"P(= {word})", quantity.values == value, mass
    if 1 - masses.sum() > _EXACT_ERROR:
        # Right draws too leave out many values of a long tail, so those are judged stretch by stretch, not together.
        below = quantity.cdf(seen)
        skipped = np.r_[below - masses, 1] - np.r_[0, below]
        yield "P(likeliest stretch with no draw)", np.zeros(quantity.values.shape, dtype=bool), max(skipped.max(), 0)


def _suspect_values(quantity: Quantity, seen: np.ndarray) -> np.ndarray:
    """Of too many values to ask a slow pmf about, those likeliest to be impossible."""
    if quantity.support is not None:
        return seen
    some = _FEW_VALUES // 4
    return np.unique(np.r_[seen[:some], seen[-some:], seen[seen != np.round(seen)][:some]])


def _ranges(quantity: Quantity, cuts: np.ndarray, below: np.ndarray) -> Iterator[_Region]:
    words = quantity.spell(cuts)
    hits = quantity.values <= cuts[:, None, None]
    for at in np.unique(cuts, return_index=True)[1]:
        yield f"P(≤ {words[at]})", hits[at], below[at]
    for low, high in {(cuts[low], cuts[high]): (low, high) for low, high in _CENTRAL}.values():
        if cuts[low] < cuts[high]:
            yield f"P(> {words[low]} and ≤ {words[high]})", hits[high] & ~hits[low], below[high] - below[low]


def _out_of_reach(quantity: Quantity, probes: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Which continuous draws are impossible. `probes` are the two extremes, then points halfway in from them.

    A numerical cdf may reach 0 or 1 a little early, so that alone convicts no draw: it must lie outside the
    support, or well beyond where the cdf ran out.
    """
    exhausted = np.where([True, False, True, False], below, 1 - below) < _NEVER
    if not exhausted[:2].any():
        return np.zeros(quantity.values.shape, dtype=bool)
    support = np.asarray(quantity.exact.ppf(np.array([0.0, 1.0])), dtype=float)
    lowest, highest = np.where(exhausted[:2] & exhausted[2:], probes[2:], support)
    values = quantity.values
    return (quantity.just_above(quantity.just_above(values)) < lowest) | (values > quantity.just_above(highest))


def _compare_shares(name: str, regions: list[_Region], overall: float, mixed: bool) -> list[Comparison]:
    hits = np.stack([hit for _, hit, _ in regions])
    exact = np.array([probability for _, _, probability in regions])
    sampled = hits.mean(axis=(1, 2))
    ess = np.clip(np.nan_to_num(ess_of(hits)), 1, hits[0].size if mixed else overall)
    # A region that is seldom visited shows too little of its own autocorrelation.
    rare = np.minimum(sampled, 1 - sampled) < _RARE
    ess[rare] = np.minimum(ess[rare], ess[~rare].min(initial=overall))
    # The signed root of the binomial likelihood ratio, with a continuity correction, stays close to
    # normal for small expected counts, where (sampled - exact) / error does not.
    expected = np.clip(exact, _EXACT_ERROR, 1 - _EXACT_ERROR)
    nearer = np.clip(expected, sampled - 0.5 / ess, sampled + 0.5 / ess)
    divergence = np.maximum(rel_entr(nearer, expected) + rel_entr(1 - nearer, 1 - expected), 0)
    gaps = _allow_for_ess(np.sign(sampled - expected) * np.sqrt(2 * ess * divergence), ess)
    rows = zip(regions, exact.tolist(), sampled.tolist(), gaps.tolist(), strict=True)
    return [Comparison(name, region[0], *numbers) for region, *numbers in rows]


def _compare_mean(quantity: Quantity, statistics: Statistics, row: int, overall: float) -> list[Comparison]:
    mean, sd = float(quantity.exact.mean()), float(quantity.exact.std())
    if not np.isfinite([mean, sd]).all():
        return []
    sampled = float(statistics.mean[row])
    ess = np.fmin(overall, statistics.ess_mean[row])
    # Under skew the draws' sd is too small when they miss the tail, and the exact one when they hit it.
    error = max(sd, statistics.sd[row]) / np.sqrt(ess) + _ULPS * abs(mean) + 1e-300
    with np.errstate(over="ignore"):
        return [Comparison(quantity.name, "mean", mean, sampled, float(_allow_for_ess((sampled - mean) / error, ess)))]


def _allow_for_ess(gap: np.ndarray, ess: np.ndarray) -> np.ndarray:
    """An ESS is itself an estimate, which makes a gap Student's t; this is the normal score that it is worth."""
    freedom = ess / 4
    return np.sign(gap) * np.sqrt(freedom * np.log1p(gap**2 / freedom))
