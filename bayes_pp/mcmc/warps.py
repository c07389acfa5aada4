"""A change of variables for each axis that sends Normal quantiles to the posterior's, whatever its skew or tails.

Between them it is a rational quadratic (Gregory and Delbourgo, 1982), which rises and has no corner.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bayes_pp import graph as g
from bayes_pp.graph import Array, Node
from bayes_pp.mcmc.frames import Surface

_STEP = 0.5
_KNOTS = np.arange(-10, 11) * _STEP
_SEEN = np.abs(_KNOTS) <= 2.5
"""The quantiles that a few thousand draws can show."""
_PROFILE = np.sinh(np.linspace(-18, 18, 1201))


def clamped(x: Node, low: g.Operand, high: g.Operand) -> Node:
    """Even NaN comes out between the ends, and so gives an index in range."""
    return g.where(g.less(low, x), g.where(g.less(x, high), x, high), low)


@dataclass(frozen=True, eq=False)
class Warp:
    quantiles: Array
    """At evenly spaced knots from -5 to 5, with a row for each of the first few coordinates."""

    @property
    def _knots(self) -> Array:
        return np.linspace(_KNOTS[0], _KNOTS[-1], self.quantiles.shape[1])

    @property
    def _step(self) -> float:
        return float(self._knots[1] - self._knots[0])

    @staticmethod
    def through(quantiles: Array) -> Warp | None:
        gaps = np.diff(quantiles)
        return Warp(quantiles) if gaps.size and (gaps > 0).all() and np.isfinite(gaps).all() else None

    @staticmethod
    def of_draws(z: Array) -> Warp | None:
        seen = np.quantile(z, ndtr(_KNOTS[_SEEN]), axis=0)
        if not seen.size or not (np.diff(seen, axis=0) > 0).all():
            return None
        # Smoothed by a cubic. Further out a widening tail goes on widening, and a narrowing one stops.
        inner = _KNOTS[_SEEN][1:] - _STEP / 2
        cubic = np.vander(inner, 4)
        logs = (cubic @ np.linalg.lstsq(cubic, np.log(np.diff(seen, axis=0)))[0]).T
        beyond = np.arange(1, (~_SEEN).sum() // 2 + 1)
        left, right = (
            logs[:, [a]] + np.maximum(logs[:, [a]] - logs[:, [b]], 0) * beyond for a, b in ((0, 1), (-1, -2))
        )
        sums = np.cumsum(np.hstack([np.zeros((len(logs), 1)), np.exp(np.hstack([left[:, ::-1], logs, right]))]), axis=1)
        return Warp.through(sums - sums[:, [len(_KNOTS) // 2]] + seen[len(seen) // 2, :, None])

    @staticmethod
    def of_profile(surface: Surface) -> Warp | None:
        """For a density of one coordinate."""
        return Warp.of_masses(_PROFILE, surface(_PROFILE[:, None])[0] + np.log(np.hypot(1, _PROFILE)))

    @staticmethod
    def of_masses(places: Array, log_masses: Array, knots: int = len(_KNOTS)) -> Warp | None:
        """For one coordinate, with these masses around the places of a fine grid."""
        masses = np.exp(log_masses - log_masses.max())
        below = (np.cumsum(masses) - masses / 2) / masses.sum()
        return Warp.through(np.interp(ndtr(np.linspace(_KNOTS[0], _KNOTS[-1], knots)), below, places)[None])

    def settings(self) -> dict[str, Array]:
        secants = np.diff(self.quantiles) / self._step
        slopes = np.hstack([secants[:, :1], np.sqrt(secants[:, 1:] * secants[:, :-1]), secants[:, -1:]])
        return {"~quantiles": self.quantiles.ravel(), "~slopes": slopes.ravel()}

    def nodes(self, z: Node) -> tuple[Node, Node]:
        """The warped z, and the log Jacobian, with `settings` left open."""
        count, knots = self.quantiles.shape
        own, rest = g.part(z, 0, count, -1), [g.part(z, count, z.shape[-1], -1)] if count < z.shape[-1] else []
        inside = clamped(own, _KNOTS[0], _KNOTS[-1])
        place = (inside - _KNOTS[0]) / self._step
        piece = g.apply("minimum", g.apply("floor", place), g.number(knots - 2))
        index, share = piece + g.number(knots * np.arange(count)), place - piece
        (low, high), (first, last) = (
            [g.take(g.unknown(name, (count * knots,)), index + offset) for offset in (0, 1)] for name in self.settings()
        )
        secant, middle = (high - low) / self._step, share * (1 - share)
        divisor = secant + (first + last - 2 * secant) * middle
        slope = (secant / divisor) ** 2 * (last * share**2 + 2 * secant * middle + first * (1 - share) ** 2)
        value = low + (high - low) * (secant * share**2 + first * middle) / divisor + slope * (own - inside)
        return g.concatenate([value, *rest], -1), g.total(g.log(slope))

    def __call__(self, z: Array) -> Array:
        return g.evaluate([self.nodes(g.unknown("z", z.shape))[0]], self.settings() | {"z": z})[0]

    def roughly_undone(self, warped: Array) -> Array:
        """Good enough for a chain to start from."""
        z = warped.copy()
        for axis, quantiles in enumerate(self.quantiles):
            z[:, axis] = np.interp(warped[:, axis], quantiles, self._knots)
        return z
