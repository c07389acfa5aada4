"""Adaptive integration along one unknown for many settings of the others; nested, it covers several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_pp.exact.conjugate import escaping
from bayes_pp.exact.points import Points
from bayes_pp.exact.target import Function, Target, Unsure
from bayes_pp.graph import Array
from bayes_pp.graph.panels import FLAT, ORDER, TO_SERIES, WEIGHTS, Panels, cover
from bayes_pp.graph.peaks import find_peaks

_NEGLIGIBLE = -700.0
_REMOTE = -35.0
_ROUNDS = 45
_OUTER_REACH = 1e30
_MOST_CELLS = 3e7


def weighted(log_weights: Array, values: Array) -> Array:
    """A weight too small for a float still counts against a large value, but not against an overflowed one."""
    if log_weights.min(initial=0) > _NEGLIGIBLE:
        return np.exp(log_weights)[..., None] * values
    result = np.sign(values) * np.exp(log_weights[..., None] + np.log(np.abs(values)))
    return np.where((log_weights < _NEGLIGIBLE)[..., None] & ~np.isfinite(values), 0, result)


class Lines:
    """For each row of `states` and `u`, the integral over the axes in `order`; the other columns of u stay put."""

    def __init__(
        self, target: Target, order: Sequence[int], states: Array, u: Array, scans: Sequence[Array], tolerance: float
    ) -> None:
        self.target, self.order, self.states, self.u, self.scans = target, order, states, u, scans
        self.tolerance, self.count = tolerance, len(states)
        # An outer line stops sooner, since the scale of an inner one may grow with it.
        far = np.inf if len(order) == 1 else _OUTER_REACH if target.axes[order[0]].is_line else np.log(_OUTER_REACH)
        scan = np.tile(np.unique(np.clip(scans[order[0]], -far, far)), (self.count, 1))
        logs = self._raw(np.arange(self.count), scan)
        if len(order) == 1 and target.has_limits and len(empty := np.flatnonzero((logs == -np.inf).all(axis=1))):
            self._find_support(scan, logs, empty)
        # Far out, a density may be past computing. Stop short of that, and go on in a straight line.
        trusted, places = logs < np.inf, np.arange(scan.shape[1])
        walls = ~trusted & ~np.pad(trusted[:, 1:], ((0, 0), (0, 1))) | ~trusted & ~np.pad(
            trusted[:, :-1], ((0, 0), (1, 0))
        )
        heights = np.where(trusted, logs, -np.inf)
        top = heights.argmax(axis=1)[:, None]
        first = np.where(walls & (places < top), places, -1).max(axis=1) + 1
        last = np.where(walls & (places > top), places, len(places)).min(axis=1) - 1
        heights[(places >= first[:, None]) & (places <= last[:, None])] = -np.inf
        beyond = heights.max(axis=1) > np.take_along_axis(logs, top, axis=1)[:, 0] - 100
        self.unknowable = beyond | (last - first < 4) | ~trusted.any(axis=1)
        first[self.unknowable], last[self.unknowable] = 0, -1
        reach = scan[np.arange(self.count), first, None], scan[np.arange(self.count), last, None]
        self.axis = replace(target.axes[order[0]], reach=reach)
        many = self.count > 20 or len(order) > 1
        logs[~trusted | (scan < reach[0]) | (scan > reach[1])] = -np.inf
        panels = cover(self._log_density, self.axis, np.clip(scan, *reach), 8 if many else 60, logs)
        # Lines whose mass is nothing beside the others' need not be accurate.
        floor = panels.top[panels.inside > 0].max(initial=-np.inf) - 300
        self.panels = panels.refined(tolerance, 120 if many else 1500, floor)

    def _find_support(self, scan: Array, logs: Array, empty: Array) -> None:
        """On lines where it is so narrow that the scan missed it, move a point of the scan there."""

        def nearness(owner: Array, along: Array) -> Array:
            return self.target.nearness(*self._placed(empty[owner], along)).reshape(along.shape)

        peaks = find_peaks(nearness, scan[empty], 1)
        rows = empty[peaks.owner]
        places = np.clip((scan[rows] < peaks.at[:, None]).sum(axis=1), 1, scan.shape[1] - 2)
        if len(rows):
            scan[rows, places], logs[rows, places] = peaks.at, self._raw(rows, peaks.at[:, None])[:, 0]
            scan.sort()

    def _placed(self, owner: Array, along: Array) -> tuple[Array, Array]:
        rows = np.repeat(owner, along.shape[1])
        u = self.u[rows]
        u[:, self.order[0]] = along.ravel()
        return self.states[rows], u

    def _inner(self, states: Array, u: Array) -> Lines:
        return Lines(self.target, self.order[1:], states, u, self.scans, self.tolerance / 10)

    def _raw(self, owner: Array, along: Array) -> Array:
        placed = self._placed(owner, along)
        return (self._inner(*placed).log_totals if len(self.order) > 1 else self.target(*placed)).reshape(along.shape)

    def _log_density(self, owner: Array, along: Array) -> Array:
        logs = self._raw(owner, along)
        return np.where(logs < np.inf, logs, -np.inf)

    @property
    def log_totals(self) -> Array:
        return np.where(self.unknowable, np.inf, self.panels.log_total)

    def require_finite(self) -> None:
        """Of lines that have some prior probability, rather than only a density."""
        name = self.target.label(self.order[0])
        if self.unknowable.any():
            if len(self.order) > 1:
                self._inner(self.states[self.unknowable], self.u[self.unknowable]).require_finite()
            raise Unsure(f"the density is infinite, or cannot be computed, for a range of {name}")
        edges = self.panels.points[self.panels.ends, [[0], [-1]]]
        level = np.zeros(edges.shape, dtype=bool)
        stretch = self.panels.stretch
        if stretch and (cut := np.flatnonzero((np.abs(edges) < 1e9).any(axis=0) | (np.abs(stretch[0]) > 1e9))).size:
            # The stretched line's slope hides a plateau that overflow ends, or whose far end was taken for the peak.
            logs = self._raw(cut, np.vstack([edges[:, cut], 0.7 * edges[:, cut]]).T)
            level[:, cut] = (np.abs(logs[:, :2] - logs[:, 2:]) < 1e-6).T & (np.abs(edges[:, cut]) > 9)
        for side, line in np.argwhere(np.isinf(self.panels.tails) | level):
            # Inner integrals that are lost in rounding can make a far tail seem to rise.
            height = self._raw(np.array([line]), edges[side, line].reshape(1, 1))[0, 0]
            lost = len(self.order) > 1 and not self.panels.top[line] - 100 < height < np.inf
            if not lost and (level[side, line] or abs(edges[side, line]) > (1e9 if self.axis.is_line else 9)):
                raise escaping(name, float(self.axis.upper if bool(side) == self.axis.rises else self.axis.lower))
            raise Unsure(f"the density is still rising where {name} can be followed no further")

    def _log_shares(self, panels: Panels) -> Array:
        totals = self.panels.log_total
        return panels.logs - np.where(np.isfinite(totals), totals, np.inf)[panels.owner, None]

    def _at(self, panels: Panels) -> tuple[Array, Points | Lines]:
        """Which nodes matter, and what gives a function's values there."""
        live = self._log_shares(panels) > (_NEGLIGIBLE if len(self.order) > 1 else -2000)
        states, u = (each[live.ravel()] for each in self._placed(panels.owner, panels.points))
        return live, self._inner(states, u) if len(self.order) > 1 and len(u) else self.target.points(states, u)

    @cached_property
    def _own(self) -> tuple[Array, Points | Lines]:
        return self._at(self.panels)

    @cached_property
    def errors(self) -> Array:
        """Relative, for each line."""
        if len(self.order) == 1 or not isinstance(inner := self._own[1], Lines):
            return self.panels.error
        errors = np.zeros(self.panels.logs.shape)
        errors[self._own[0]] = np.minimum(inner.errors, 1)
        shares = (np.exp(self._log_shares(self.panels)) * errors) @ WEIGHTS * self.panels.half
        return self.panels.error + np.bincount(self.panels.owner, shares, self.count)

    def expect(self, function: Function, floor: Array, importance: Array) -> tuple[Array, Array]:
        """Along each line, the function's mean and its error. The aim is relative to the mean's size plus `floor`.

        `importance` is the share that each line will have in the end.
        """
        panels, (live, source) = self.panels, self._own
        total, error, size = (np.zeros((self.count, len(floor))) for _ in range(3))
        for turn in range(_ROUNDS):
            logs = self._log_shares(panels)
            values, doubts = np.zeros((2, *logs.shape, len(floor)))
            if isinstance(source, Lines):
                shares = np.exp(logs) * (panels.half * importance[panels.owner])[:, None]
                values[live], doubts[live] = source.expect(function, floor, shares[live])
                # A remote line may only seem to have no mean, for want of room; `escapes.Tails` judges those.
                remote = (logs < _REMOTE)[..., None] & ~np.isfinite(values)
                values[remote] = doubts[remote] = 0
                doubts = np.abs(weighted(logs, doubts))
            elif source.count:
                values[live] = function(source)
            terms = weighted(logs, values).transpose(0, 2, 1) * panels.half[:, None, None]
            areas, gaps = terms @ WEIGHTS, np.abs(terms @ TO_SERIES[:, -3:]).sum(axis=2)
            sizes = size + self._by_line(panels, np.abs(terms) @ WEIGHTS)
            if not turn:
                total, error = self._tails(logs, values, sizes + np.where(np.isfinite(floor), floor, 0))
            allowed = min(10 * self.tolerance, 5e-8) * (importance @ np.nan_to_num(sizes, posinf=0) + floor)
            rough = gaps * (importance[panels.owner, None] * self.count**0.5) > allowed
            busy = (rough & np.isfinite(total + sizes)[panels.owner]).any(axis=1) & panels.divisible()
            busy &= turn < _ROUNDS - 1 and busy.sum() <= 300 * self.count and busy.sum() * values[0].size < _MOST_CELLS
            gaps += np.hypot.reduce(doubts * WEIGHTS[:, None], axis=1) * panels.half[:, None]
            # Errors of different panels are taken as independent.
            for add, sums, each in ((np.add, total, areas), (np.hypot, error, gaps), (np.add, size, np.abs(areas))):
                add.at(sums, panels.owner[~busy], each[~busy])
            if not busy.any():
                break
            panels = panels.pieces(busy)
            live, source = self._at(panels)
        return total, error

    def _by_line(self, panels: Panels, values: Array) -> Array:
        sums = np.zeros((self.count, values.shape[1]))
        np.add.at(sums, panels.owner, values)
        return sums

    def _tails(self, logs: Array, values: Array, typical: Array) -> tuple[Array, Array]:
        """What lies beyond the ends, and how far that moves with the stretch that gives its slope."""
        panels, found = self.panels, np.zeros((2, self.count, values.shape[2]))
        outermost = np.stack([values[panels.ends[0], 0], values[panels.ends[1], -1]])
        # A value that has not grown is as good as constant, whatever slope rounding gives it.
        signs, grown = np.sign(outermost), np.abs(outermost) > 30 * typical
        least = _NEGLIGIBLE if len(self.order) == 1 else _REMOTE
        for column in np.flatnonzero(signs.any(axis=(0, 1))):
            sizes = np.where(np.isfinite(values[..., column]), logs + np.log(np.abs(values[..., column])), -np.inf)
            for each, reach in zip(found, (ORDER, ORDER // 2), strict=True):
                edge, fall = panels.slopes(sizes, reach)
                steady = (fall == -np.inf) | (~grown[..., column] & (fall < 0.1 * panels.slopes(logs, reach)[1]))
                fall = np.where(steady, panels.slopes(logs, reach)[1], fall)
                beyond = np.where(fall > 100 * FLAT, np.exp(edge) / fall, np.inf)
                each[:, column] = np.where(edge > least, beyond * signs[..., column], 0).sum(axis=0)
        return found[0], np.where(np.isfinite(found[0]), np.abs(found[0] - found[1]), 0)

    def cdf(self, u: Array) -> Array:
        """By line and value."""
        owner = np.repeat(np.arange(self.count), len(u))
        return np.nan_to_num(self.panels.cdf(owner, np.tile(u, self.count))).reshape(self.count, len(u))

    def pdf(self, u: Array) -> Array:
        logs = self._log_density(np.arange(self.count), np.tile(u, (self.count, 1)))
        return np.nan_to_num(np.exp(logs - self.panels.log_total[:, None]))
