"""The ways of integrating: a table, nested lines or lattices, and which of them a density gets."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np
from scipy.special import logsumexp, ndtri

from bayes_pp.errors import ImproperPosteriorError
from bayes_pp.exact.escapes import Tails, require_no_cone, require_no_ridge, require_rank
from bayes_pp.exact.lattice import fit_lattice
from bayes_pp.exact.lines import Lines, weighted
from bayes_pp.exact.modes import Mode, find_modes
from bayes_pp.exact.target import Function, Target, Unsure
from bayes_pp.graph import Array

AIM = 1e-6
"""For the error in a cdf, in the log evidence and, relatively, in a mean."""
WORST = 1e-4
"""Where floating point cannot reach the aim, the error is reported; past this, there is no answer."""
_LINE_TOLERANCE = 1e-9
_MOST_ISLANDS = 12


class Region(Protocol):
    """Some of the discrete states, each with the whole range of the continuous unknowns."""

    states: Array
    log_totals: Array
    error: float
    size: int
    """Roughly, how many points a function is taken at."""

    @property
    def peak(self) -> tuple[int, Array]: ...
    def expect(self, function: Function, floor: Array) -> tuple[Array, Array]: ...
    def margin(self, axis: int, u: Array, with_density: bool) -> tuple[Array, Array]: ...
    def guess(self, axis: int, q: Array) -> Array: ...


def shares_of(logs: Array) -> Array:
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
        self.size = len(self.states)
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


class Nested:
    """By adaptive lines, which are slower than a lattice but need no smoothness."""

    def __init__(self, target: Target, states: Array, modes: Sequence[Mode] = ()) -> None:
        self.target, self.states, self.modes, d = target, states, modes, len(target.axes)
        fineness = int(np.clip(3e6 / (target.cost * len(states)), 12, 1500)) if d == 1 else 10
        self.start = modes[0].at if modes else np.full(d, 0.1)
        self.scans = [np.union1d(target.scan(k, fineness), [mode.at[k] for mode in modes[:20]]) for k in range(d)]
        self._lines: dict[int, Lines] = {}
        lines = self.lines(0)
        self.log_totals, self.shares = lines.log_totals, shares_of(lines.log_totals)
        self.error, self.size = self._error(lines), lines.panels.logs.size * 300 ** (d - 1)
        if d > 1 and self.error < WORST:
            # What one order of integration steps over, the other is likely to see.
            self.lines(1, accurate=False)

    def _error(self, lines: Lines) -> float:
        return float(self.shares @ np.minimum(lines.errors, 1))

    def lines(self, first: int, accurate: bool = True) -> Lines:
        if first not in self._lines:
            d = len(self.target.axes)
            order = [first, *(k for k in range(d) if k != first)]
            u = np.tile(self.start, (len(self.states), 1))
            lines = Lines(self.target, order, self.states, u, self.scans, _LINE_TOLERANCE * 30 ** (d - 1))
            lines.require_finite()
            if first:
                error = self.error + self._error(lines)
                require_agreement(self.target, logsumexp(lines.log_totals), logsumexp(self.log_totals), error)
            self._lines[first] = lines
        if first and accurate and self._error(self._lines[first]) > max(AIM, 3 * self.error):
            raise Unsure(f"the margin of {self.target.label(first)} did not settle")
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


def require_agreement(target: Target, first: float, second: float, error: float) -> None:
    if not abs(first - second) <= max(AIM, 3 * error):
        raise Unsure(f"two ways of integrating over {target.names} disagree, by {abs(first - second):.1g}")


class Smooth:
    """One state, or one of its peaks, by a lattice."""

    def __init__(self, target: Target, modes: Sequence[Mode], tolerance: float, foreign: Sequence[Mode] = ()) -> None:
        self.target, self.modes, self.tolerance, self.foreign = target, modes, tolerance, foreign
        self.lattice, self.error = fit_lattice(target, modes, 0, tolerance, foreign)
        self.states, self.log_totals = np.array([modes[0].state]), np.array([self.lattice.log_total])
        self._margins, self.size = [self.lattice], int(self.lattice.known.sum())

    @property
    def peak(self) -> tuple[int, Array]:
        return self.modes[0].state, self.modes[0].at

    def expect(self, function: Function, floor: Array) -> tuple[Array, Array]:
        mean, error, self.lattice = self.lattice.expect(function, floor, self.tolerance)
        return mean, error

    def margin(self, axis: int, u: Array, with_density: bool) -> tuple[Array, Array]:
        for lattice in self._margins:
            if (found := lattice.margin(axis, u)) is not None:
                return found
        lattice = fit_lattice(self.target, self.modes, axis, self.tolerance, self.foreign)[0]
        require_agreement(self.target, lattice.log_total, self.log_totals[0], self.error)
        self._margins.append(lattice)
        return self.margin(axis, u, with_density)

    def guess(self, axis: int, q: Array) -> Array:
        return self.modes[0].at[axis] + np.linalg.norm(self.modes[0].basis[axis]) * ndtri(q)


def _islands(target: Target, modes: Sequence[Mode], tolerances: Sequence[float]) -> list[Region]:
    """A lattice for each peak, which is right only if no mass joins any two."""
    return [
        Smooth(target, [mode], tolerance, [other for other in modes if other is not mode])
        for mode, tolerance in zip(modes, tolerances, strict=True)
    ]


def _of_state(target: Target, modes: Sequence[Mode], tolerances: Sequence[float]) -> list[Region]:
    if 1 < len(modes) <= _MOST_ISLANDS:
        with suppress(Unsure):
            return _islands(target, modes, tolerances)
    try:
        return [Smooth(target, modes, tolerances[0])]
    except Unsure:
        if len(target.axes) > 2:
            raise
    return [Nested(target, np.array([modes[0].state]), modes)]


def regions_of(target: Target) -> tuple[list[Region], list[Tails]]:
    d = len(target.axes)
    if d < 2:
        return [Nested(target, np.arange(target.count)) if d else _Table(target)], []
    require_rank(target)
    modes = find_modes(target)
    if not modes:
        raise Unsure(f"no values of {target.names} were found at which the data are possible")
    if not np.isfinite(modes[0].height):
        raise Unsure(f"the density cannot be computed for some values of {target.names}")
    for mode in modes[:5]:
        require_no_cone(target, mode)
    require_no_ridge(target, [mode for mode in modes if mode.height >= modes[0].height - 0.05])
    heaviest = max(mode.log_mass for mode in modes)
    matter = [mode for mode in modes if mode.log_mass > heaviest - 25 or mode.height > modes[0].height - 15]
    spread = np.linalg.norm(modes[0].basis, axis=1)
    aim = min(max(AIM / 2, target.rounding(modes[0].state, modes[0].at, spread)[1]), WORST)
    regions: list[Region] = []
    tails = []
    for state in dict.fromkeys(mode.state for mode in matter):
        own = sorted((mode for mode in matter if mode.state == state), key=lambda mode: -mode.log_mass)
        tails.append(Tails(target, own[0]))
        # A peak with little of the mass may be known less well.
        slack = [np.clip(np.exp(heaviest - mode.log_mass) / 100, 1, 1000) for mode in own]
        regions += _of_state(target, own, [aim * each for each in slack])
    # A narrow support can hide from the climbs.
    if target.has_limits and len(unseen := np.setdiff1d(np.arange(target.count), [mode.state for mode in modes])):
        if d > 2:
            raise Unsure(f"no peak was found for some values of {target.names}")
        regions.append(Nested(target, unseen))
    return regions, tails


def by_lines(target: Target, regions: Sequence[Region]) -> list[Region]:
    """With each state that has lattices by nested lines instead."""
    smooth = [region for region in regions if isinstance(region, Smooth)]
    found = [region for region in regions if not isinstance(region, Smooth)]
    for state in dict.fromkeys(int(region.states[0]) for region in smooth):
        own = [region for region in smooth if region.states[0] == state]
        found.append(Nested(target, np.array([state]), [mode for region in own for mode in region.modes]))
        error = max(region.error for region in own)
        require_agreement(target, found[-1].log_totals[0], logsumexp([region.log_totals for region in own]), error)
    return found
