"""The peaks of many functions of one number, each narrowed down until its width is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_pp.graph.operations import Array

type LogDensity = Callable[[Array, Array], Array]
"""Given which function each row is of, and a matrix of points. Never NaN."""

_INSIDE = np.arange(1, 5) / 5
_ROUNDS = 200


@dataclass(frozen=True)
class Peaks:
    owner: Array
    at: Array
    height: Array
    width: Array
    """Roughly: no more than a few standard deviations."""

    def highest(self, count: int) -> Array:
        """The position of each function's highest peak; -1 for one that is zero everywhere."""
        best = np.full(count, -1)
        order = np.argsort(self.height)
        best[self.owner[order]] = order
        return best


def find_peaks(log_density: LogDensity, scan: Array, most: int, logs: Array | None = None) -> Peaks:
    """Follow up the `most` highest local maxima in each row of `scan`, whose values are `logs` if known.

    A logarithm slopes towards a peak from far away, so a coarse scan brackets even a narrow one.
    """
    logs = log_density(np.arange(len(scan)), scan) if logs is None else logs
    padded = np.pad(logs, ((0, 0), (1, 1)), constant_values=-np.inf)
    tops = np.where((logs > padded[:, :-2]) & (logs >= padded[:, 2:]), logs, -np.inf)
    order = np.argsort(-tops, axis=1)[:, :most]
    owner, rank = np.nonzero(np.take_along_axis(tops, order, axis=1) > -np.inf)
    middle = order[owner, rank]
    after = np.minimum((scan[owner] <= scan[owner, middle][:, None]).sum(axis=1), scan.shape[1] - 1)
    around = np.stack([np.maximum(middle - 1, 0), middle, after], axis=1)
    points, heights = scan[owner[:, None], around], logs[owner[:, None], around]
    with np.errstate(invalid="ignore"):
        for turn in range(_ROUNDS):
            drops = heights[:, 1:2] - heights[:, ::2]
            noise = 1e-12 * np.abs(heights[:, 1])
            # Beside an edge of the support only the other side can be gentle.
            gentle = np.where(np.isinf(drops) & (turn > 2) & np.isfinite(drops[:, ::-1]), 0, drops).max(axis=1)
            room = points[:, 2] - points[:, 0] > 1e-14 * np.abs(points[:, 1])
            if not len(busy := np.flatnonzero((gentle > 8 + noise) & room)):
                break
            points[busy], heights[busy] = _narrowed(log_density, owner[busy], points[busy], heights[busy])
    return Peaks(owner, points[:, 1], heights[:, 1], np.maximum((points[:, 2] - points[:, 0]) / 2, 1e-300))


def _narrowed(log_density: LogDensity, owner: Array, points: Array, heights: Array) -> tuple[Array, Array]:
    left, middle, right = np.hsplit(points, 3)
    fresh = np.hstack([left + (middle - left) * _INSIDE, middle + (right - middle) * _INSIDE])
    values, half = log_density(owner, fresh), len(_INSIDE)
    points = np.hstack([left, fresh[:, :half], middle, fresh[:, half:], right])
    heights = np.hstack([heights[:, :1], values[:, :half], heights[:, 1:2], values[:, half:], heights[:, 2:]])
    better = heights[:, 1:-1].max(axis=1) > heights[:, half + 1]
    around = np.where(better, heights[:, 1:-1].argmax(axis=1) + 1, half + 1)[:, None] + [-1, 0, 1]
    return np.take_along_axis(points, around, axis=1), np.take_along_axis(heights, around, axis=1)
