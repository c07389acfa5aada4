"""An interval as a whole line, on which powers at its ends become straight lines in the log density."""

from dataclasses import dataclass

import numpy as np

from bayes_pp.graph.operations import Array

FAR = 1e100
"""How far out, or how near zero, anything is evaluated: squares and their reciprocals still fit a float."""

_NEAR = 2.0**-40
"""How near, relatively, an end other than zero is approached."""

_STEPS = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 45, 70, 110, 170, 231])
_STEPS = np.concatenate([-_STEPS[:0:-1], _STEPS])


@dataclass(frozen=True)
class Axis:
    """From u on the line to x in the interval. The ends may be columns, all finite or all infinite."""

    lower: Array | float
    upper: Array | float
    reach: tuple[Array, Array] | None = None
    """In place of the usual limits, for a function that cannot be computed so far out."""

    @property
    def has_lower(self) -> bool:
        return bool(np.isfinite(self.lower).all())

    @property
    def has_upper(self) -> bool:
        return bool(np.isfinite(self.upper).all())

    @property
    def is_line(self) -> bool:
        return not (self.has_lower or self.has_upper)

    def rows(self, chosen: Array) -> "Axis":
        lower, upper = (end[chosen] if isinstance(end, np.ndarray) else end for end in (self.lower, self.upper))
        return Axis(lower, upper)

    def limits(self) -> tuple[Array, Array]:
        """The range of u within which floats can tell x from the ends."""
        if self.reach:
            return self.reach
        if self.is_line:
            return np.array(-FAR), np.array(FAR)
        far = np.log(FAR)
        width = self.upper - self.lower if self.has_lower and self.has_upper else 1.0
        with np.errstate(divide="ignore"):
            low, high = (np.maximum(np.log(np.abs(end) * _NEAR / width), -far) for end in (self.lower, self.upper))
        if not (self.has_lower and self.has_upper):
            return low if self.has_lower else high, np.array(far)
        return np.minimum(low, -4), -np.minimum(high, -4)

    def x(self, u: Array) -> Array:
        if self.has_lower and self.has_upper:
            gap = (self.upper - self.lower) / (1 + np.exp(np.abs(u)))
            return np.where(u < 0, self.lower + gap, self.upper - gap)
        return self.lower + np.exp(u) if self.has_lower else self.upper - np.exp(u) if self.has_upper else u

    def u(self, x: Array) -> Array:
        """Infinite at the ends and beyond them."""
        with np.errstate(all="ignore"):
            above, below = np.log(np.maximum(x - self.lower, 0)), np.log(np.maximum(self.upper - x, 0))
        if self.has_lower and self.has_upper:
            return above - below
        return above if self.has_lower else below if self.has_upper else x

    @property
    def rises(self) -> bool:
        return self.has_lower or not self.has_upper

    def log_slope(self, u: Array) -> Array:
        """Of x against u."""
        if self.has_lower and self.has_upper:
            return np.log(self.upper - self.lower) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u)))
        return np.zeros(np.shape(u)) if self.is_line else u

    def scan(self, landmarks: Array, count: int = 1) -> Array:
        """For each of `count` integrals, sorted values of u at every scale and at these values of x."""
        steps = np.concatenate([np.sinh(_STEPS), [-1e-3, -1e-6, -1e-9, 1e-9, 1e-6, 1e-3]]) if self.is_line else _STEPS
        marks = np.nan_to_num(np.broadcast_to(self.u(landmarks), (count, landmarks.shape[-1])), posinf=0, neginf=0)
        low, high = (np.broadcast_to(end, (count, 1)) for end in self.limits())
        points = np.concatenate([np.broadcast_to(steps, (count, len(steps))), marks, low, high], axis=1)
        points = np.clip(points, low, high)
        return np.unique(points)[None] if count == 1 else np.sort(points)
