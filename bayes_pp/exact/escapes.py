"""Ways in which the mass of two or three unknowns can be infinite."""

from collections.abc import Sequence

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import ImproperPosteriorError
from bayes_pp.exact.conjugate import escaping
from bayes_pp.exact.lines import Lines
from bayes_pp.exact.modes import Mode
from bayes_pp.exact.rows import slopes
from bayes_pp.exact.target import Function, Target
from bayes_pp.graph import Array
from bayes_pp.graph.structure import tangents

_ASIDE = np.array([0.31, -0.23, 0.17])
"""In sds from a peak, to be in no special place."""
_FURTHER = (-12, -4, 4, 12)
_DISTANCES = 10.0 ** np.array([0, 1, 2, 4, 8, 16, 32, 64])


def _flat_axes(target: Target) -> list[int]:
    pairs = enumerate(zip(target.slots, target.axes, strict=True))
    return [k for k, ((each, _), axis) in pairs if axis.is_line and each.variable and not each.variable.law.proper]


def _together(target: Target, axes: list[int], direction: Array) -> ImproperPosteriorError:
    moving = [(target.label(k), step) for k, step in zip(axes, direction, strict=True) if abs(step) > 1e-12]
    error = escaping(moving[0][0], np.sign(moving[0][1]) * np.inf)
    others = " and ".join(name for name, _ in moving[1:])
    return ImproperPosteriorError(error.message + f", together with {others}" * bool(others), fix=error.fix)


def require_rank(target: Target) -> None:
    """Flat unknowns that enter only through linear combinations need as many of those as there are of them."""
    axes = _flat_axes(target)
    flat = {target.slots[k][0].name: target.slots[k][0].node for k in axes}
    if len(axes) < 2 or sum(node.size for node in flat.values()) > len(axes):
        return
    roots = [term.node for term in target.problem.terms]
    linear = {node: line for node, line in tangents(roots, flat).items() if line.unknowns <= flat.keys()}
    designs = []
    for node in g.walk(roots, linear.__contains__):
        if node in linear:
            columns = [slopes(g.reshape(node, (node.size,)), unknown, each=True) for unknown in flat.values()]
            designs.append(np.concatenate([column.array for column in columns if column]).T)
    design = np.concatenate([*designs, np.zeros((len(axes), len(axes)))])
    _, sizes, directions = np.linalg.svd(
        design / np.maximum(np.linalg.norm(design, axis=0), 1e-300), full_matrices=False
    )
    if sizes[-1] < 1e-14:
        raise _together(target, axes, directions[-1])


def require_no_cone(target: Target, mode: Mode) -> None:
    """With separated data, a climb ends somewhere in a cone along which the density never falls."""
    if not (axes := _flat_axes(target)) or not mode.at[axes].any():
        return
    direction = np.zeros(len(mode.at))
    direction[axes] = mode.at[axes] / np.abs(mode.at[axes]).max()
    start = np.where(direction == 0, mode.at, direction * min(np.abs(mode.at[axes]).max(), 1e30))
    # Rays that fan out cover a cone, and so infinite volume.
    fan = direction * (1 + 1e-9 * np.vstack([np.zeros(len(start)), np.eye(len(start))]))
    u = start + (fan[:, None] * _DISTANCES[:, None] * np.abs(start[axes]).max()).reshape(-1, len(start))
    logs = target(np.full(len(u), mode.state), u)
    if (np.isfinite(logs) & (logs > mode.height - 1e-3)).all():
        raise _together(target, axes, direction[axes])


def require_no_ridge(target: Target, modes: Sequence[Mode]) -> None:
    """With data that are all but separated, climbs end far apart on a level ridge."""
    axes, first = _flat_axes(target), min(modes, key=lambda mode: np.abs(mode.at).max())
    for mode in modes:
        gap = np.where(np.isin(np.arange(len(mode.at)), axes), mode.at - first.at, 0)
        if mode.state == first.state and np.abs(gap).max() > 1e6:
            u = first.at + np.array([1e-4, 0.01, 0.5, 1, 10, 100])[:, None] * gap
            logs = target(np.full(len(u), mode.state), u)
            if (np.abs(logs - first.height) < 0.05).all():
                raise _together(target, axes, gap[axes] / np.abs(gap).max())


class Tails:
    """The far ends of lines along each axis, which pass near a peak or some way from it.

    Along a line that is in no special place, an infinite integral means that the whole one is infinite. The lines
    that are further off find what a shape near zero does to the tail of a scale.
    """

    def __init__(self, target: Target, mode: Mode) -> None:
        beside = mode.at + mode.basis @ _ASIDE[: len(mode.at)]
        beside = np.where(np.isfinite(target(np.array([mode.state]), beside[None])), beside, mode.at)
        ends, heights, rises = [], [], []
        for k, axis in enumerate(target.axes):
            scan, starts = axis.scan(np.zeros(1))[0], _starts(target, beside, k)
            u = np.repeat(starts[:, None], len(scan), axis=1)
            u[:, :, k] = scan
            logs = target(np.full(u[..., 0].size, mode.state), u.reshape(-1, len(beside))).reshape(u.shape[:2])
            logs += axis.is_line * np.log(np.abs(scan) + 1) - mode.height
            for line, (points, own) in enumerate(zip(u, logs, strict=True)):
                known = np.flatnonzero(own < np.inf)
                # A line that is further off counts only if it is whole, and clearly rises.
                for pair in (known[1::-1], known[-2:]) if len(known) >= (len(scan) if line else 8) else ():
                    ends.append(points[pair])
                    heights.append(own[pair] if own[pair[1]] > -1e6 else np.full(2, -np.inf))
                    # Near a bound other than zero the floats run out too soon to tell, as for a correlation.
                    short = not axis.is_line and abs(scan[pair[1]]) < 100
                    rises.append(-1e-4 if not line else np.inf if short else 0.1)
                    if heights[-1][1] > heights[-1][0] + rises[-1]:
                        scans = [target.scan(i, 10) for i in range(len(beside))]
                        Lines(target, [k], np.array([mode.state]), starts[[line]], scans, 1e-3).require_finite()
        u = np.reshape(ends, (-1, len(beside)))
        self._points, self._logs = target.points(np.full(len(u), mode.state), u), np.reshape(heights, (-1, 2))
        self._rises = np.array(rises)

    def divergence(self, function: Function) -> float:
        """Infinite if a function with one column, times the density, fails to fall along some line; else zero."""
        values = function(self._points).reshape(-1, 2) if self._points.count else np.zeros((0, 2))
        inner, outer = (self._logs + np.log(np.abs(values))).T
        return float((np.inf * np.sign(values[:, 1])).sum(where=(outer > inner + self._rises) & np.isfinite(inner)))


def _starts(target: Target, beside: Array, k: int) -> Array:
    starts = [beside]
    for other, axis in enumerate(target.axes):
        for step in _FURTHER if other != k and not axis.is_line else ():
            starts.append(beside.copy())
            starts[-1][other] = np.clip(beside[other] + step, *axis.limits())
    return np.array(starts)
