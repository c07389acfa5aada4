"""Adaptive integration of many positive functions of one number at once, from their logarithms.

The rule is Clenshaw and Curtis's. Its nodes include each panel's ends, so no step hides between panels, and the
error that is controlled is that of the interpolating polynomial, which also gives the cdf within a panel.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from bayes_pp.graph.axes import Axis
from bayes_pp.graph.operations import Array
from bayes_pp.graph.peaks import LogDensity, find_peaks

ORDER = 16
NODES = -np.cos(np.pi * np.arange(ORDER + 1) / ORDER)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, ORDER)).T
"""Values at the nodes, times this, are Chebyshev coefficients."""
_TO_AREAS = chebyshev.chebint(TO_SERIES, lbnd=-1, axis=1)
WEIGHTS = _TO_AREAS.sum(axis=1)

FLAT = 1e-7
"""A tail whose logarithm falls more slowly than this holds infinite mass."""

_LADDER = np.array([1, 3, 9, 27, 100, 1e3, 1e4, 1e6, 1e8, 1e10, 1e12])
_LADDER = np.concatenate([-_LADDER[::-1], [0], _LADDER])
_STRETCHED = np.array([0, 0.9, 1.8, 3, 5, 8, 14, 25, 50, 110])
_STRETCHED = np.concatenate([-_STRETCHED[:0:-1], _STRETCHED])
_ROUNDS = 70


@dataclass(frozen=True, eq=False)
class Panels:
    """Panels in t, sorted by function and place. u is t or, on a whole line, centre + scale × sinh(t)."""

    log_density: LogDensity
    """Against u."""
    count: int
    stretch: tuple[Array, Array] | None
    owner: Array
    left: Array
    right: Array
    logs: Array
    """At each panel's nodes, against t."""

    def u(self, owner: Array, t: Array) -> Array:
        return t if self.stretch is None else self.stretch[0][owner, None] + self.stretch[1][owner, None] * np.sinh(t)

    def t(self, owner: Array, u: Array) -> Array:
        return u if self.stretch is None else np.arcsinh((u - self.stretch[0][owner]) / self.stretch[1][owner])

    def _evaluated(self, owner: Array, left: Array, right: Array) -> Array:
        t = _nodes(left, right)
        logs = self.log_density(owner, self.u(owner, t))
        return logs if self.stretch is None else logs + np.log(self.stretch[1][owner, None] * np.cosh(t))

    @cached_property
    def points(self) -> Array:
        return self.u(self.owner, _nodes(self.left, self.right))

    @cached_property
    def half(self) -> Array:
        return (self.right - self.left) / 2

    @cached_property
    def ends(self) -> Array:
        """Each function's first and last panel."""
        first = np.searchsorted(self.owner, np.arange(self.count + 1))
        return np.stack([first[:-1], first[1:] - 1])

    @cached_property
    def top(self) -> Array:
        """The logarithm of the unit in which each function's `values` are given."""
        top = np.maximum.reduceat(self.logs.max(axis=1), self.ends[0])
        return np.where(np.isfinite(top), top, 0)

    @cached_property
    def values(self) -> Array:
        return np.exp(np.minimum(self.logs - self.top[self.owner, None], 0))

    @cached_property
    def areas(self) -> Array:
        return self.values @ WEIGHTS * self.half

    @cached_property
    def errors(self) -> Array:
        return np.abs(self.values @ TO_SERIES[:, -3:]).sum(axis=1) * self.half

    def slopes(self, logs: Array, reach: int = ORDER) -> tuple[Array, Array]:
        """At the two ends of each function: the value of `logs`, and how fast it falls outwards."""
        first, last = self.ends
        edge = np.stack([logs[first, 0], logs[last, -1]])
        inner = np.stack([logs[first, reach], logs[last, -1 - reach]])
        with np.errstate(invalid="ignore"):
            return edge, np.where(edge > -np.inf, (inner - edge) / (self.half[self.ends] * (1 + NODES[reach])), np.inf)

    def _tails(self, reach: int) -> Array:
        edge, fall = self.slopes(self.logs, reach)
        with np.errstate(all="ignore"):
            # Beside a hole there is no slope, which does not matter where there is no mass either.
            empty = (fall == -np.inf) & (edge < self.top - 700)
            return np.where(fall > FLAT, np.exp(edge - self.top) / fall, np.where(empty, 0, np.inf))

    @cached_property
    def tails(self) -> Array:
        """The mass beyond the two ends, where a power of x is a straight line; infinite if it does not fall."""
        return self._tails(ORDER)

    @cached_property
    def inside(self) -> Array:
        return np.bincount(self.owner, self.areas, self.count)

    @cached_property
    def total(self) -> Array:
        return self.inside + self.tails.sum(axis=0)

    @cached_property
    def log_total(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.total) + self.top

    @cached_property
    def error(self) -> Array:
        """Relative. Errors of different panels are taken as independent."""
        with np.errstate(all="ignore"):
            bend = np.abs(self._tails(ORDER // 2) - self.tails).sum(axis=0) * 10
            error = (np.sqrt(np.bincount(self.owner, self.errors**2, self.count)) + bend) / self.total
        return np.where(self.total == 0, 0, np.nan_to_num(error, nan=np.inf))

    def divisible(self) -> Array:
        return self.half > 4e-16 * np.maximum(np.abs(self.left), np.abs(self.right)) + 1e-18

    def pieces(self, chosen: Array) -> Panels:
        """Of just these panels, and not sorted."""
        owner, left, right, empty = (
            self.owner[chosen],
            self.left[chosen],
            self.right[chosen],
            self.logs[chosen] == -np.inf,
        )
        # At an edge of the support, the two nodes around it narrow it down far sooner than halving would.
        changes = empty[:, 1:] != empty[:, :-1]
        edge = changes.sum(axis=1) == 1
        around = np.take_along_axis(_nodes(left, right), changes.argmax(axis=1)[:, None] + [0, 1], axis=1)
        first, second = np.where(edge[:, None], around, ((left + right) / 2)[:, None]).T
        owner, left, right = (
            np.tile(owner, 3),
            np.concatenate([left, first, second]),
            np.concatenate([first, second, right]),
        )
        owner, left, right = (each[right > left] for each in (owner, left, right))
        return replace(self, owner=owner, left=left, right=right, logs=self._evaluated(owner, left, right))

    def split(self, chosen: Array) -> Panels:
        old, fresh = ((each.owner, each.left, each.right, each.logs) for each in (self, self.pieces(chosen)))
        owner, left, right, logs = (np.concatenate([a[~chosen], b]) for a, b in zip(old, fresh, strict=True))
        order = np.lexsort((left, owner))
        return replace(self, owner=owner[order], left=left[order], right=right[order], logs=logs[order])

    def refined(self, tolerance: float, most: int, floor: float = -np.inf) -> Panels:
        """Halve panels, up to `most` for a function. An error whose logarithm is below `floor` does not matter."""
        panels = self
        for _ in range(_ROUNDS):
            allowed = tolerance * panels.inside + np.exp(np.minimum(floor - panels.top, 700))
            has_room = panels.ends[1] - panels.ends[0] < most
            chosen = (panels.errors > allowed[panels.owner]) & has_room[panels.owner] & panels.divisible()
            if not chosen.any():
                break
            panels = panels.split(chosen)
        return panels

    @cached_property
    def _before(self) -> Array:
        """The share of its function's mass that lies before each panel."""
        # One running sum serves all the functions, so one with no mass must add nothing to it.
        shares = np.nan_to_num(self.areas / self.total[self.owner])
        running = np.cumsum(shares) - shares
        return running - running[self.ends[0]][self.owner] + (self.tails[0] / self.total)[self.owner]

    def _search(self, owner: Array, keys: Array, wanted: Array) -> Array:
        """The last of each function's panels whose key is at most the wanted one."""
        if self.count == 1:
            return np.maximum(np.searchsorted(keys, wanted, side="right") - 1, 0)
        low, high = self.ends[:, owner]
        while (low < high).any():
            middle = (low + high + 1) // 2
            below = keys[middle] <= wanted
            low, high = np.where(below, middle, low), np.where(below, high, np.maximum(middle - 1, low))
        return low

    def _within(self, panel: Array, place: Array) -> Array:
        series = (self.values @ _TO_AREAS)[panel]
        area = chebyshev.chebval(place, series.T, tensor=False) * self.half[panel]
        return self._before[panel] + area / self.total[self.owner[panel]]

    def cdf(self, owner: Array, u: Array) -> Array:
        t = self.t(owner, u)
        panel = self._search(owner, self.left, t)
        fall, tails = self.slopes(self.logs)[1][:, owner], (self.tails / self.total)[:, owner]
        with np.errstate(all="ignore"):
            place = (t - self.left[panel]) / self.half[panel] - 1
            below = tails[0] * np.exp(fall[0] * (t - self.left[panel]))
            above = 1 - tails[1] * np.exp(fall[1] * (self.right[panel] - t))
        inside = self._within(panel, np.clip(place, -1, 1))
        return np.clip(np.where(t < self.left[panel], below, np.where(t > self.right[panel], above, inside)), 0, 1)

    def quantile(self, owner: Array, chances: Array) -> Array:
        panel = self._search(owner, self._before, chances)
        series, areas = (self.values @ TO_SERIES)[panel].T, (self.values @ _TO_AREAS)[panel].T
        wanted = (chances - self._before[panel]) * self.total[owner] / self.half[panel]
        low, high, place = np.full(len(panel), -1.0), np.ones(len(panel)), np.zeros(len(panel))
        fall, tails = self.slopes(self.logs)[1][:, owner], (self.tails / self.total)[:, owner]
        with np.errstate(all="ignore"):
            for _ in range(50):
                excess = chebyshev.chebval(place, areas, tensor=False) - wanted
                low, high = np.where(excess < 0, place, low), np.where(excess < 0, high, place)
                newton = place - excess / chebyshev.chebval(place, series, tensor=False)
                last, place = place, np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
                if not (np.abs(place - last) > 1e-12).any():
                    break
            t = self.left[panel] + self.half[panel] * (place + 1)
            t = np.where(chances < tails[0], self.left[panel] + np.log(chances / tails[0]) / fall[0], t)
            t = np.where(1 - chances < tails[1], self.right[panel] - np.log((1 - chances) / tails[1]) / fall[1], t)
            return self.u(owner, t[:, None])[:, 0]


def _nodes(left: Array, right: Array) -> Array:
    return left[:, None] * ((1 - NODES) / 2) + right[:, None] * ((1 + NODES) / 2)


def cover(log_density: LogDensity, axis: Axis, scan: Array, peaks_each: int = 40, logs: Array | None = None) -> Panels:
    """Panels over the whole axis for each row of `scan`, small around every peak. They still need refining."""
    count = len(scan)
    peaks = find_peaks(log_density, scan, peaks_each, logs)
    best = peaks.highest(count)
    centre, scale, height = (np.append(a, 1.0)[best] for a in (peaks.at, peaks.width, peaks.height))
    empty = np.empty(0)
    panels = Panels(log_density, count, (centre, scale) if axis.is_line else None, empty, empty, empty, empty)
    everyone = np.arange(count)
    low, high = (panels.t(everyone, np.broadcast_to(np.ravel(end), count)) for end in axis.limits())
    low, high = np.maximum(low, -700), np.minimum(high, 700)
    lesser = np.flatnonzero((peaks.height > height[peaks.owner] - 80) & (best[peaks.owner] != np.arange(len(peaks.at))))
    around = peaks.at[lesser, None] + peaks.width[lesser, None] * _LADDER[7:-7]
    main = np.tile(_STRETCHED, (count, 1)) if axis.is_line else centre[:, None] + scale[:, None] * _LADDER
    groups = [
        (everyone, np.column_stack([main, low, low + 2, high - 2, high])),
        (peaks.owner[lesser], panels.t(peaks.owner[lesser, None], around)),
    ]
    owner = np.concatenate([np.repeat(whose, places.shape[1]) for whose, places in groups])
    breaks = np.clip(np.concatenate([places.ravel() for _, places in groups]), low[owner], high[owner])
    order = np.lexsort((breaks, owner))
    owner, breaks = owner[order], breaks[order]
    real = (owner[1:] == owner[:-1]) & (breaks[1:] > breaks[:-1])
    owner, left, right = owner[1:][real], breaks[:-1][real], breaks[1:][real]
    return replace(panels, owner=owner, left=left, right=right, logs=panels._evaluated(owner, left, right))
