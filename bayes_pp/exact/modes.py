"""The peaks of a density in two or three dimensions, from many starts, each with its shape."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayes_pp.exact.target import Target
from bayes_pp.graph import Array
from bayes_pp.graph.peaks import find_peaks

_MULTIPLES = np.array([0, 1e-3, 0.03, 0.25, 0.6, 1, 2, 6])
_STEP = 0.3
_ROUNDS = 60


@dataclass(frozen=True)
class Mode:
    state: int
    at: Array
    height: float
    basis: Array
    """Its columns are steps of about one standard deviation."""

    @property
    def log_mass(self) -> float:
        return self.height + float(np.linalg.slogdet(self.basis)[1])

    def distance(self, u: Array) -> Array:
        return np.linalg.norm((u - self.at) @ np.linalg.pinv(self.basis, rtol=1e-200).T, axis=-1)


class _Climb:
    def __init__(self, target: Target, states: Array, at: Array) -> None:
        self.target, self.states, self.at = target, states, at
        self.limits = np.array([axis.limits() for axis in target.axes]).T
        self.heights = np.full(len(at), -np.inf)
        self.widths = np.ones(at.shape)

    def logs(self, rows: Array, u: Array) -> Array:
        """With several points for each row."""
        logs = self.target(np.repeat(self.states[rows], u.shape[1]), u.reshape(-1, u.shape[2])).reshape(u.shape[:2])
        return np.where((logs < np.inf) & ((u >= self.limits[0]) & (u <= self.limits[1])).all(axis=2), logs, -np.inf)

    def sweep(self, k: int, scan: Array, most: int) -> None:
        """Move each start to the peaks along one axis; a start that finds none stays."""

        def along(rows: Array, values: Array) -> Array:
            u = np.repeat(self.at[rows, None], values.shape[1], axis=1)
            u[:, :, k] = values
            return self.logs(rows, u)

        scans = np.sort(np.column_stack([np.tile(scan, (len(self.at), 1)), self.at[:, k]]))
        peaks = find_peaks(along, scans, most)
        lost = np.setdiff1d(np.arange(len(self.at)), peaks.owner)
        self.keep(np.concatenate([peaks.owner, lost]))
        found = slice(len(peaks.owner))
        self.at[found, k], self.heights[found], self.widths[found, k] = peaks.at, peaks.height, peaks.width

    def keep(self, rows: Array) -> None:
        self.states, self.at, self.heights, self.widths = (
            a[rows] for a in (self.states, self.at, self.heights, self.widths)
        )

    def join(self, other: "_Climb") -> None:
        self.states, self.at = np.append(self.states, other.states), np.vstack([self.at, other.at])
        self.heights, self.widths = np.append(self.heights, other.heights), np.vstack([self.widths, other.widths])

    def thin(self, most: int) -> None:
        """The highest distinct starts of each state."""
        self.keep(np.unique(np.column_stack([self.states, self.at]), axis=0, return_index=True)[1])
        self.keep(np.lexsort((-self.heights, self.states)))
        self.keep(np.flatnonzero(np.arange(len(self.at)) - np.searchsorted(self.states, self.states) < most))

    def newton(self) -> list[Mode]:
        """By differences in a basis that is made anew from each Hessian, so that no scale is assumed."""
        self.keep(np.flatnonzero(self.heights > -np.inf))
        d = self.at.shape[1]
        pairs, eye = list(combinations(range(d), 2)), np.eye(d)
        offsets = _STEP * np.array([*eye, *(eye[i] + eye[j] for i, j in pairs)])
        bases, busy = np.minimum(self.widths, 1e90)[:, :, None] * eye / 2, np.arange(len(self.at))
        for _ in range(_ROUNDS):
            if not len(busy):
                break
            at, basis, here = self.at[busy], bases[busy], self.heights[busy, None]
            up, down = np.hsplit(self.logs(busy, at[:, None] + np.vstack([offsets, -offsets]) @ basis.mT) - here, 2)
            inside = np.isfinite(up + down).all(axis=1)
            up, down = (np.where(inside[:, None], np.clip(each, -1e100, 1e100), 0) for each in (up, down))
            bends = -(up + down) / _STEP**2
            hessian = bends[:, :d, None] * eye
            for column, (i, j) in enumerate(pairs, d):
                hessian[:, i, j] = hessian[:, j, i] = (bends[:, column] - bends[:, i] - bends[:, j]) / 2
            curvatures, directions = np.linalg.eigh(hessian)
            sizes = np.where(inside[:, None], np.clip(np.abs(curvatures), 0.04, 1e4), 25)
            turn = np.where(inside[:, None, None], directions, eye) / np.sqrt(sizes)[:, None]
            slope = ((up - down)[:, None, :d] / (2 * _STEP) @ turn)[:, 0]
            bases[busy] = basis @ turn
            tries = at[:, None] + _MULTIPLES[:, None] * (bases[busy] @ slope[:, :, None])[:, None, :, 0]
            logs = np.column_stack([here, self.logs(busy, tries[:, 1:])])
            self.at[busy], self.heights[busy] = tries[np.arange(len(busy)), logs.argmax(axis=1)], logs.max(axis=1)
            gain = self.heights[busy] - here[:, 0]
            busy = busy[(gain > 3e-3 + 1e-13 * np.abs(here[:, 0])) | (np.abs(np.log(sizes)) > 0.7).any(axis=1)]
        return [
            Mode(int(s), a, float(h), b) for s, a, h, b in zip(self.states, self.at, self.heights, bases, strict=True)
        ]


def find_modes(target: Target) -> list[Mode]:
    """Distinct ones, the highest first."""
    d = len(target.axes)
    effort = int(np.clip(1e5 / (target.cost * target.count), 3, 24))
    scans = [target.scan(k, 4 + effort) for k in range(d)]
    rng = np.random.default_rng(0)
    marks = [
        scan[np.abs(scan) <= (np.abs(target.landmarks).max() + 3 if axis.is_line else 5)]
        for scan, axis in zip(scans, target.axes, strict=True)
    ]
    starts = np.column_stack([rng.choice(each, effort) for each in marks])
    starts[0] = 0.1 * np.arange(1, d + 1)
    climb = _Climb(target, np.repeat(np.arange(target.count), effort), np.tile(starts, (target.count, 1)))
    # Scales first, so that a location's peaks are then neither blurred nor needles.
    for k in sorted(range(d), key=lambda k: target.axes[k].is_line) * 2:
        climb.sweep(k, scans[k], 3)
        climb.thin(2 * effort)
    # Once finely from the best few, for a peak that is narrow and has no slope towards it, as a frequency's is.
    for k in range(d):
        closer = _Climb(target, climb.states, climb.at.copy())
        closer.heights, closer.widths = climb.heights.copy(), climb.widths.copy()
        closer.thin(2)
        closer.sweep(k, target.scan(k, int(np.clip(2e6 / (target.cost * target.count), 12, 1000))), 4)
        climb.join(closer)
        climb.thin(2 * effort)
    modes: list[Mode] = []
    for mode in sorted(climb.newton(), key=lambda mode: -mode.height):
        if not any(other.state == mode.state and other.distance(mode.at) < 1.5 for other in modes):
            modes.append(mode)
    return modes
