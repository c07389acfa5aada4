"""The posterior of the unknowns that have no closed form: its total, its means and its margins, with their errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayes_pp.exact.points import Points
from bayes_pp.exact.problem import Problem, impossible
from bayes_pp.exact.regions import AIM, WORST, Region, Smooth, by_lines, regions_of, shares_of
from bayes_pp.exact.target import Function, Target, Unsure
from bayes_pp.graph import Array


def _log_totals(regions: Sequence[Region]) -> Array:
    return np.array([logsumexp(region.log_totals) if len(region.log_totals) else -np.inf for region in regions])


class Quadrature:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        with np.errstate(all="ignore"):
            self.target = target = Target(problem)
            self._regions, self._tails = regions_of(target)
            logs = _log_totals(self._regions)
            self.log_total = float(logsumexp(logs) + target.constant)
            if not self.log_total > -np.inf:
                if target.axes and target.constant > -np.inf:
                    raise Unsure(f"no values of {target.names} were found at which the data are possible")
                raise impossible(target.names)
            self._shares = shares_of(logs)
            main = self._regions[logs.argmax()]
            spread = [
                np.ptp(main.guess(k, np.array([0.16, 0.84]))) / 2 if k == 0 else np.inf for k in range(len(target.axes))
            ]
            rounding, noise = target.rounding(*main.peak, np.array(spread))
        error = float(self._shares @ [region.error for region in self._regions])
        self._allowed = max(AIM, min(10 * noise, WORST))
        if not error <= self._allowed:
            raise Unsure(f"the integral over {target.names} has an error of {error:.1g}, and {AIM:g} is needed")
        self.error = error + (rounding if np.isfinite(rounding) else 0)

    @property
    def size(self) -> int:
        return sum(region.size for region in self._regions)

    def states(self) -> tuple[Points, Array]:
        """The joint states of the discrete unknowns that have any posterior probability, and how much."""
        states = np.concatenate([region.states for region in self._regions])
        logs = np.concatenate([region.log_totals for region in self._regions])
        return self.target.points(states, np.zeros((len(states), len(self.target.axes)))), shares_of(logs)

    def expect(self, function: Function, floor: Array) -> Array:
        """Of each column, within the aim times its size plus its `floor`. An infinite floor asks for no accuracy."""

        def counted(points: Points) -> Array:
            before, values = points.work, function(points)
            self.target.spend(points.work - before + 60 * values.size)
            return values

        if len(floor) == 1 and floor[0] in (0, np.inf):
            with np.errstate(all="ignore"):
                if endless := sum(tails.divergence(function) for tails in self._tails):
                    return np.array([endless])
        mean, error = self._asked(lambda region: region.expect(counted, floor))
        with np.errstate(all="ignore"):
            if (error > self._allowed * (np.abs(mean) + floor) + 1e-300).any():
                raise Unsure(f"this mean over {self.target.names} did not settle")
        return mean

    def _asked(self, ask: Callable[[Region], tuple[Array, Array]]) -> Array:
        """Averaged over the regions. In two dimensions, lines take a question that a lattice cannot settle."""

        def average(regions: Sequence[Region], shares: Array) -> Array:
            self.target.begin_question()
            return np.sum(
                [share * np.array(ask(r)) for share, r in zip(shares, regions, strict=True) if share > 0], axis=0
            )

        with np.errstate(all="ignore"):
            try:
                return average(self._regions, self._shares)
            except Unsure:
                if len(self.target.axes) != 2 or not any(isinstance(region, Smooth) for region in self._regions):
                    raise
            return average(self._lines, shares_of(_log_totals(self._lines)))

    @cached_property
    def _lines(self) -> list[Region]:
        self.target.begin_question()
        return by_lines(self.target, self._regions)

    def margin(self, axis: int, x: Array, with_density: bool) -> tuple[Array, Array]:
        """The cdf and, if asked for or free, the pdf of one continuous unknown."""
        line = self.target.axes[axis]
        with np.errstate(all="ignore"):
            u = line.u(x)
            inside = np.isfinite(u)
            cdf, pdf = np.where(u > 0, 1.0, 0.0), np.zeros(len(x))
            if inside.any():
                cdf[inside], pdf[inside] = self._asked(lambda region: region.margin(axis, u[inside], with_density))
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
