"""The posterior of the unknowns that have no closed form: its total, its means and its margins, with their errors."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import logsumexp, ndtri

from bayes_pp.errors import ImproperPosteriorError
from bayes_pp.exact.escapes import far_ends, require_no_cone, require_rank
from bayes_pp.exact.lattice import Lattice, fit_lattice
from bayes_pp.exact.lines import Lines, weighted
from bayes_pp.exact.modes import Mode, find_modes
from bayes_pp.exact.points import Points
from bayes_pp.exact.problem import Problem, impossible
from bayes_pp.exact.target import Function, Target, Unsure
from bayes_pp.graph import Array

AIM = 1e-6
"""For the error in a cdf, in the log evidence and, relatively, in a mean."""
_WORST = 1e-4
"""Where floating point cannot reach the aim, the error is reported; past this, there is no answer."""
_LINE_TOLERANCE = 1e-9


class _Region(Protocol):
    """Some of the discrete states, each with the whole range of the continuous unknowns."""

    states: Array
    log_totals: Array
    error: float

    @property
    def peak(self) -> tuple[int, Array]: ...
    def expect(self, function: Function, floor: Array) -> tuple[Array, Array]: ...
    def margin(self, axis: int, u: Array, with_density: bool) -> tuple[Array, Array]: ...
    def guess(self, axis: int, q: Array) -> Array: ...


def _shares(logs: Array) -> Array:
    return np.exp(logs - logsumexp(logs)) if np.isfinite(logs).any() else np.zeros(len(logs))


class _Table:
    """Of discrete unknowns alone."""

    def __init__(self, target: Target) -> None:
        states = np.arange(target.count)
        logs = target(states, np.zeros((target.count, 0)))
        if np.isposinf(logs).any():
            raise ImproperPosteriorError(
                f"there is no posterior: prior times likelihood has infinite mass for some value of {target.names}",
                fix="Give every unknown a proper prior.",
            )
        self.states, self.log_totals, self.error = states[logs > -np.inf], logs[logs > -np.inf], 0.0
        self.points = target.points(self.states, np.zeros((len(self.states), 0)))

    @property
    def peak(self) -> tuple[int, Array]:
        return self.states[self.log_totals.argmax()], np.zeros(0)

    def expect(self, function: Function, floor: Array) -> tuple[Array, Array]:
        logs = self.log_totals - logsumexp(self.log_totals)
        return weighted(logs, function(self.points)).sum(axis=0), 0 * floor

    def margin(self, axis: int, u: Array, with_density: bool) -> tuple[Array, Array]:
        raise AssertionError("a table has no axes")

    def guess(self, axis: int, q: Array) -> Array:
        raise AssertionError("a table has no axes")


class _Nested:
    """By adaptive lines, which are slower than a lattice but need no smoothness."""

    def __init__(self, target: Target, states: Array, modes: Sequence[Mode] = ()) -> None:
        self.target, self.states, d = target, states, len(target.axes)
        fineness = int(np.clip(3e6 / (target.cost * len(states)), 12, 1500)) if d == 1 else 10
        self.start = modes[0].at if modes else np.full(d, 0.1)
        self.scans = [np.union1d(target.scan(k, fineness), [mode.at[k] for mode in modes[:20]]) for k in range(d)]
        self._lines: dict[int, Lines] = {}
        lines = self.lines(0)
        self.log_totals, self.shares = lines.log_totals, _shares(lines.log_totals)
        self.error = self._error(lines)

    def _error(self, lines: Lines) -> float:
        return float(self.shares @ np.minimum(lines.errors, 1))

    def lines(self, first: int) -> Lines:
        if first not in self._lines:
            d = len(self.target.axes)
            order = [first, *(k for k in range(d) if k != first)]
            u = np.tile(self.start, (len(self.states), 1))
            lines = Lines(self.target, order, self.states, u, self.scans, _LINE_TOLERANCE * 30 ** (d - 1))
            lines.require_finite()
            if first:
                _require_agreement(self.target, logsumexp(lines.log_totals), logsumexp(self.log_totals), self.error)
                if self._error(lines) > max(AIM, 3 * self.error):
                    raise Unsure(f"the margin of {self.target.label(first)} did not settle")
            self._lines[first] = lines
        return self._lines[first]

    @property
    def peak(self) -> tuple[int, Array]:
        line, u = int(self.shares.argmax()), self.start.copy()
        u[0] = self.lines(0).panels.quantile(np.array([line]), np.array([0.5]))[0]
        return self.states[line], u

    def expect(self, function: Function, floor: Array) -> tuple[Array, Array]:
        means, errors = self.lines(0).expect(function, floor, self.shares)
        live = self.shares > 0
        return self.shares[live] @ means[live], self.shares[live] @ errors[live]

    def margin(self, axis: int, u: Array, with_density: bool) -> tuple[Array, Array]:
        lines = self.lines(axis)
        return self.shares @ lines.cdf(u), self.shares @ lines.pdf(u) if with_density else np.full(len(u), np.nan)

    def guess(self, axis: int, q: Array) -> Array:
        return self.lines(axis).panels.quantile(np.full(len(q), self.shares.argmax()), q)


def _require_agreement(target: Target, first: float, second: float, error: float) -> None:
    if not abs(first - second) <= max(AIM, 3 * error):
        raise Unsure(f"two ways of integrating over {target.names} disagree, by {abs(first - second):.1g}")


class _Smooth:
    """One state by a lattice; in two dimensions, by lines for any question that a lattice cannot settle."""

    def __init__(self, target: Target, modes: Sequence[Mode], tolerance: float, foreign: Sequence[Mode] = ()) -> None:
        self.target, self.modes, self.tolerance, self.foreign = target, modes, tolerance, foreign
        self.ends = far_ends(target, modes[0])
        self.lattice, self.error = fit_lattice(target, modes, 0, tolerance, foreign)
        self.states, self.log_totals = np.array([modes[0].state]), np.array([self.lattice.log_total])
        self._margins: dict[int, Lattice | None] = {0: self.lattice}
        self._first = self.lattice

    @property
    def peak(self) -> tuple[int, Array]:
        return self.modes[0].state, self.modes[0].at

    @cached_property
    def _nested(self) -> _Nested:
        nested = _Nested(self.target, self.states, self.modes)
        _require_agreement(self.target, nested.log_totals[0], self.log_totals[0], self.error)
        return nested

    @cached_property
    def _far(self) -> tuple[Points, Array]:
        states = np.full(len(self.ends), self.states[0])
        sizes = np.where([axis.is_line for axis in self.target.axes], np.abs(self.ends - self.modes[0].at), 0).max(
            axis=1
        )
        logs = self.target(states, self.ends) + np.log(np.maximum(sizes, 1)) - self.modes[0].height
        return self.target.points(states, self.ends), logs

    def _endless(self, function: Function) -> Array:
        """Infinite where the function times the density fails to fall at the far end of some axis, else zero."""
        points, logs = self._far
        values = np.broadcast_to(found := function(points), (points.count, found.shape[1]))
        inner, outer = (logs[:, None] + np.log(np.abs(values))).reshape(-1, 2, values.shape[1]).transpose(1, 0, 2)
        endless = (outer > inner - 1e-4) & np.isfinite(inner) & (logs[1::2, None] > -1500)
        return (np.inf * np.sign(values[1::2])).sum(axis=0, where=endless)

    def expect(self, function: Function, floor: Array) -> tuple[Array, Array]:
        if len(floor) == 1 and floor[0] in (0, np.inf) and (endless := self._endless(function)).all():
            return endless, 0 * floor
        try:
            mean, error, self.lattice = self.lattice.expect(function, floor, self.tolerance)
        except Unsure:
            if len(self.target.axes) > 2:
                raise
            return self._nested.expect(function, floor)
        return mean, error

    def margin(self, axis: int, u: Array, with_density: bool) -> tuple[Array, Array]:
        if (found := self._first.margin(axis, u)) is not None:
            return found
        if axis not in self._margins:
            try:
                lattice = fit_lattice(self.target, self.modes, axis, self.tolerance, self.foreign)[0]
                _require_agreement(self.target, lattice.log_total, self.log_totals[0], self.error)
                self._margins[axis] = lattice
            except Unsure:
                if len(self.target.axes) > 2:
                    raise
                self._margins[axis] = None
        own = self._margins[axis]
        return (own and own.margin(axis, u)) or self._nested.margin(axis, u, with_density)

    def guess(self, axis: int, q: Array) -> Array:
        return self.modes[0].at[axis] + np.linalg.norm(self.modes[0].basis[axis]) * ndtri(q)


def _islands(target: Target, modes: Sequence[Mode], tolerances: Sequence[float]) -> list[_Region]:
    """A lattice for each peak, which is right only if no mass joins any two."""
    return [
        _Smooth(target, [mode], tolerance, [other for other in modes if other is not mode])
        for mode, tolerance in zip(modes, tolerances, strict=True)
    ]


def _of_state(target: Target, modes: Sequence[Mode], tolerances: Sequence[float]) -> list[_Region]:
    if len(modes) > 1 and len(target.axes) > 2:
        with suppress(Unsure):
            return _islands(target, modes, tolerances)
    try:
        return [_Smooth(target, modes, tolerances[0])]
    except Unsure:
        if len(target.axes) > 2:
            raise
    return [_Nested(target, np.array([modes[0].state]), modes)]


def _regions(target: Target) -> list[_Region]:
    d = len(target.axes)
    if d < 2:
        return [_Nested(target, np.arange(target.count)) if d else _Table(target)]
    require_rank(target)
    modes = find_modes(target)
    if not modes:
        raise Unsure(f"no values of {target.names} were found at which the data are possible")
    for mode in modes[:5]:
        require_no_cone(target, mode)
    heaviest = max(mode.log_mass for mode in modes)
    matter = [mode for mode in modes if mode.log_mass > heaviest - 25 or mode.height > modes[0].height - 15]
    spread = np.linalg.norm(modes[0].basis, axis=1)
    aim = min(max(AIM / 2, target.rounding(modes[0].state, modes[0].at, spread)[1]), _WORST)
    regions: list[_Region] = []
    for state in dict.fromkeys(mode.state for mode in matter):
        own = sorted((mode for mode in matter if mode.state == state), key=lambda mode: -mode.log_mass)
        # A peak with little of the mass may be known less well.
        slack = [np.clip(np.exp(heaviest - mode.log_mass) / 100, 1, 1000) for mode in own]
        regions += _of_state(target, own, [aim * each for each in slack])
    return regions


class Quadrature:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        with np.errstate(all="ignore"):
            self.target = target = Target(problem)
            self._regions = _regions(target)
            logs = np.array([logsumexp(r.log_totals) if len(r.log_totals) else -np.inf for r in self._regions])
            self.log_total = float(logsumexp(logs) + target.constant)
            if not self.log_total > -np.inf:
                if target.axes and target.constant > -np.inf:
                    raise Unsure(f"no values of {target.names} were found at which the data are possible")
                raise impossible(target.names)
            self._shares = _shares(logs)
            main = self._regions[logs.argmax()]
            spread = [
                np.ptp(main.guess(k, np.array([0.16, 0.84]))) / 2 if k == 0 else np.inf for k in range(len(target.axes))
            ]
            rounding, noise = target.rounding(*main.peak, np.array(spread))
        error = float(self._shares @ [region.error for region in self._regions])
        self._allowed = max(AIM, min(10 * noise, _WORST))
        if not error <= self._allowed:
            raise Unsure(f"the integral over {target.names} has an error of {error:.1g}, and {AIM:g} is needed")
        self.error = error + (rounding if np.isfinite(rounding) else 0)

    @property
    def size(self) -> int:
        """Roughly, how many points a function is taken at."""
        return self.target.count * (1, 500, 4000, 60_000)[len(self.target.axes)]

    def states(self) -> tuple[Points, Array]:
        """The joint states of the discrete unknowns that have any posterior probability, and how much."""
        states = np.concatenate([region.states for region in self._regions])
        logs = np.concatenate([region.log_totals for region in self._regions])
        return self.target.points(states, np.zeros((len(states), len(self.target.axes)))), _shares(logs)

    def expect(self, function: Function, floor: Array) -> Array:
        """Of each column, within the aim times its size plus its `floor`. An infinite floor asks for no accuracy."""
        self.target.work = 0
        mean, error = np.zeros((2, len(floor)))
        with np.errstate(all="ignore"):
            for share, region in zip(self._shares, self._regions, strict=True):
                own = region.expect(function, floor)
                mean, error = mean + share * own[0], error + share * own[1]
            if (error > self._allowed * (np.abs(mean) + floor) + 1e-300).any():
                raise Unsure(f"this mean over {self.target.names} did not settle")
        return mean

    def margin(self, axis: int, x: Array, with_density: bool) -> tuple[Array, Array]:
        """The cdf and, if asked for or free, the pdf of one continuous unknown."""
        self.target.work = 0
        line = self.target.axes[axis]
        with np.errstate(all="ignore"):
            u = line.u(x)
            inside = np.isfinite(u)
            cdf, pdf = np.where(u > 0, 1.0, 0.0), np.zeros(len(x))
            if inside.any():
                parts = [region.margin(axis, u[inside], with_density) for region in self._regions]
                cdf[inside], pdf[inside] = np.tensordot(self._shares, parts, 1)
            return cdf if line.rises else 1 - cdf, np.where(inside, pdf / np.exp(line.log_slope(u)), 0)

    @cached_property
    def centre(self) -> Points:
        """One point in the thick of the mass."""
        state, u = self._regions[self._shares.argmax()].peak
        return self.target.points(np.array([state]), u[None])

    def guess(self, axis: int, q: Array) -> Array:
        """Roughly, the quantiles of one continuous unknown."""
        line = self.target.axes[axis]
        return line.x(self._regions[self._shares.argmax()].guess(axis, q if line.rises else 1 - q))
