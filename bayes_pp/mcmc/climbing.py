"""Uphill from many starts at once, by L-BFGS. SciPy's takes one start at a time, and longer than a small fit."""

from collections import deque
from collections.abc import Callable

import numpy as np

from bayes_pp.graph import Array
from bayes_pp.mcmc.frames import Frame, Surface

_MEMORY = 6
_LOOK_EVERY = 4
"""With many starts, asking which are done costs as much as a step."""


def climb(
    surface: Surface,
    frame: Frame,
    starts: Array,
    steps: int,
    tolerance: float,
    arrived: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array]:
    """The points reached, and their heights. A start also stops once `arrived` says so of its point."""
    points = starts.copy()
    heights, gradients = surface(points)
    active = np.flatnonzero(np.isfinite(heights))
    slopes = frame.slopes(gradients[active])
    stretch, stride = np.ones((len(active), 1)), np.ones((len(active), 1))
    memory: deque[tuple[Array, Array, Array]] = deque(maxlen=_MEMORY)
    for step in range(steps):
        if not len(active):
            break
        move = stride * _direction(slopes, memory, stretch)
        promise = np.vecdot(move, slopes)
        trial = points[active] + frame.offsets(move)
        reached, gradients = surface(trial)
        gain = reached - heights[active]
        better = gain > 1e-4 * promise
        new_slopes = np.where(better[:, None], frame.slopes(gradients), slopes)
        turn = slopes - new_slopes
        curvature = np.vecdot(move, turn)[:, None]
        curved = curvature > 1e-10 * promise[:, None]
        if better.any():
            memory.append((np.where(curved, move, 0), np.where(curved, turn, 0), np.where(curved, 1 / curvature, 0)))
        stretch = np.where(curved, curvature / np.vecdot(turn, turn)[:, None], stretch)
        # Back off towards the top of a parabola; press on where the slope has hardly eased.
        back = np.clip(np.nan_to_num(promise / (2 * (promise - gain)), nan=0), 0.03, 0.5)
        onward = np.where(curved[:, 0], np.where(gain > 0.6 * promise, 2, 1), 4 * np.maximum(stride[:, 0], 1))
        stride = np.where(better, onward, stride[:, 0] * back)[:, None]
        points[active[better]], heights[active[better]], slopes = trial[better], reached[better], new_slopes

        if arrived and step % _LOOK_EVERY:
            continue
        going = (promise > tolerance) | (better & ~curved[:, 0] & (promise > 0))
        if arrived:
            going &= ~arrived(points[active])
        if not going.all():
            active, slopes, stretch, stride = active[going], slopes[going], stretch[going], stride[going]
            memory = deque(((s[going], y[going], r[going]) for s, y, r in memory), maxlen=_MEMORY)
    return points, heights


def _direction(slopes: Array, memory: deque[tuple[Array, Array, Array]], stretch: Array) -> Array:
    direction, weights = slopes.copy(), []
    for move, turn, inverse in reversed(memory):
        weights.append(inverse * np.vecdot(move, direction)[:, None])
        direction -= weights[-1] * turn
    direction *= stretch
    for move, turn, inverse in memory:
        direction += (weights.pop() - inverse * np.vecdot(turn, direction)[:, None]) * move
    return direction
