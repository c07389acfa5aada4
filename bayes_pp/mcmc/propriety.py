"""A screen, costing milliseconds, for posteriors that do not exist."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import ImproperPosteriorError
from bayes_pp.graph import Array, Node
from bayes_pp.graph.structure import tangents
from bayes_pp.mcmc.frames import Frame
from bayes_pp.mcmc.sections import FARTHEST, Section
from bayes_pp.mcmc.survey import Survey
from bayes_pp.mcmc.target import Piece, Target, Values
from bayes_pp.model.bound import Factor

_MOST_CELLS = 50_000_000
_MOST_RAYS = 200
_RANK_TOLERANCE = 1e-12
_CERTAIN_LOGIT = 8.0
"""A climb along a separating direction leaves some row fitted at least this surely."""
_DEPTHS = np.array([20.0, 40.0, 80.0])
_PROBED = (10, 16)
_SUSPECTS = 4
_ENDLESS = 100.0
_BEYOND = 15.0
_ROUNDING = 1e-14
_FIX = "Give it a proper prior."


def _error(piece: Piece, message: str, fix: str = _FIX) -> ImproperPosteriorError:
    return ImproperPosteriorError(f"the posterior does not exist: {message}", piece.variable.span, fix)


def _flat(target: Target) -> list[Piece]:
    return [
        piece for piece in target.coordinates.pieces if not piece.variable.law.proper and piece.transform.kind == "real"
    ]


def _free_side(factor: Factor) -> tuple[Node, Array] | None:
    """A linear predictor, and for each term the way (+1 or -1, else 0) that it can go for ever at no cost."""
    law, name = factor.law, factor.law.family.name
    if law.truncated or law.components:
        return None
    if factor.value is None:
        location = law["meanlog"] if name == "LogNormal" else law.centre if law.family.location_scale else None
        side = np.full(factor.shape, int(factor.high is None) - int(factor.low is None))
        return (location, side) if location else None
    if not factor.value.is_constant or not law.parameters or not law.parameters[-1].args:
        return None
    link, value = (
        law.parameters[-1],
        np.broadcast_to(factor.value.array, (*factor.shape, *factor.value.shape[len(factor.shape) :])),
    )
    most = law.bounds()[1]
    if name in ("Bernoulli", "Binomial") and link.op == "inv_logit" and most and most.is_constant:
        return link.args[0], (value == most.array).astype(int) - (value == 0)
    return (link.args[0], -(value == 0).astype(int)) if name == "Poisson" and link.op == "exp" else None


def _predictors(target: Target, changes: dict[str, Node]) -> Iterator[tuple[Node, Node, Array | int]]:
    """Every place where the flat unknowns enter: its value, its change with them, and its free side."""
    factors = list(target.likelihood)
    for variable in target.coordinates.bound.unknowns.values():
        law = variable.law
        if (
            law.family.location_scale
            and not law.truncated
            and (shift := tangents([law.centre], changes).get(law.centre))
        ):
            # A layer goes along with its centre at no cost.
            changes[variable.name] = g.broadcast(shift, variable.shape)
            factors.append(variable.prior[0].substitute({variable.node: g.number(0), law.centre: g.number(0)}))
        elif variable.name not in changes:
            factors += variable.prior
    for factor in factors:
        roots = [node for node, _ in factor.nodes()]
        found, side = tangents(roots, changes), _free_side(factor)
        users: list[tuple[Node | None, Node]] = [(None, root) for root in roots]
        users += [
            (node, arg) for node in g.walk(roots) if node not in found and not node.is_constant for arg in node.args
        ]
        for user, node in users:
            if (change := found.get(node)) is None:
                continue
            if side and node is side[0] and user in (None, factor.law.parameters[-1]):
                yield g.broadcast(node, factor.shape), g.broadcast(change, factor.shape), side[1].ravel()
            elif user and user.op == "log_softmax":
                yield (
                    node,
                    change - g.expand(g.along("sum", change, user.detail), user.detail) / node.shape[user.detail],
                    0,
                )
            else:
                yield node, change, 0


def require_pinned(target: Target, values: Values, at_peak: bool) -> None:
    """Raise if flat unknowns can move together for ever: unseen or, judged `at_peak`, ever better fitted."""
    flat = _flat(target)
    changes = {piece.name: g.unknown(f"~change {piece.name}", piece.z.shape) for piece in flat}
    width = sum(piece.z.size for piece in flat)
    places = list(_predictors(target, dict(changes))) if flat else []
    if not flat or width * max(width, sum(change.size for _, change, _ in places)) > _MOST_CELLS:
        return
    point = {name: value[0] for name, value in values.items()}
    sides = np.concatenate([[], *(np.broadcast_to(side, change.size) for _, change, side in places)])
    if at_peak and not any(
        np.any(side * g.evaluate([n], point)[0].ravel() > _CERTAIN_LOGIT) for n, _, side in places if np.any(side)
    ):
        return
    starts = np.cumsum([0, *(piece.z.size for piece in flat)])
    units = {
        changes[piece.name].detail: np.eye(width, piece.z.size, -start).reshape(width, *piece.z.shape)
        for piece, start in zip(flat, starts, strict=False)
    }
    nodes = g.substitute([change for _, change, _ in places], {name: g.data(value) for name, value in point.items()})
    design = np.hstack(
        [np.zeros((width, 0)), *(part.reshape(width, -1) for part in g.evaluate_draws(nodes, units, width))]
    ).T
    if not np.isfinite(design).all():
        return
    lengths = np.linalg.norm(design, axis=0)
    design /= np.where(lengths > 0, lengths, 1)
    direction = _separating(design, sides) if at_peak else _null_space(design)[:, :1].ravel()
    if len(direction):
        moving = np.flatnonzero(np.abs(direction) > 1e-6 * np.abs(direction).max())
        elements = [(piece, name) for piece in flat for name in piece.variable.element_names()]
        names = ", ".join(elements[i][1] for i in moving[:8]) + (", ..." if len(moving) > 8 else "")
        if at_peak:
            message = f"the data are separated: the fit only improves as the mass escapes to infinity along {names}"
        elif len(moving) > 1:
            message = f"the data cannot tell {names} apart, so the mass escapes to infinity along a combination of them"
        else:
            message = f"the data say nothing of {names}, so its mass escapes to infinity"
        raise _error(elements[moving[0]][0], message, "Use proper priors, such as Normal, or drop a redundant term.")


def _null_space(rows: Array) -> Array:
    width = rows.shape[1]
    _, values, vectors = np.linalg.svd(np.linalg.qr(np.vstack([rows, np.zeros((width, width))]), mode="r"))
    return vectors[values <= _RANK_TOLERANCE].T


def _separating(design: Array, sides: Array) -> Array:
    from scipy.optimize import linprog

    free = _null_space(design[sides == 0])
    rows = np.unique((design * sides[:, None])[sides != 0] @ free, axis=0) if free.size else np.zeros((0, 0))
    rows = rows[np.linalg.norm(rows, axis=1) > _RANK_TOLERANCE]
    if not len(rows):
        return np.zeros(0)
    # In orthonormal coordinates and with rows of length one, the solver's tolerances mean the same for any data.
    rows, triangle = np.linalg.qr(rows)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    used = np.arange(0, len(rows), max(1, len(rows) // 500))
    while True:
        direction = linprog(-rows.sum(axis=0), -rows[used], np.zeros(len(used)), bounds=(-1, 1)).x
        if direction is None or np.abs(direction).max() < 0.5:
            return np.zeros(0)
        margins = rows @ direction
        if margins.min() > -1e-9:
            return free @ np.linalg.lstsq(triangle, direction)[0]
        if not len(more := np.setdiff1d(np.argsort(margins)[:500], used)):
            return np.zeros(0)
        used = np.append(used, more)


def require_bounded(survey: Survey, point: Array) -> None:
    """For a climb that found no top. That alone proves nothing: with more unknowns than rows, any fit is exact."""
    coordinates = survey.target.coordinates
    pieces = [piece for piece in coordinates.pieces if piece.transform.kind in ("above", "below")]
    logs = [index for piece in pieces for index in range(piece.place.start, piece.place.stop)]
    for index, sign in product(sorted(logs, key=lambda index: -abs(point[index]))[:_SUSPECTS], (-1, 1)):
        axis = sign * (np.arange(len(point)) == index)
        start = point - 10 * axis
        # Back to where floating point still resolves the other coordinates.
        while start @ axis > 10 and (survey.widths_at(start) < 1e-11 * np.abs(start)).any():
            start = start - 5 * axis
        start = start - _PROBED[1] * axis
        near, far = survey.surface(start + np.outer(_PROBED, axis))[0]
        widening = _widening(survey, start, index, sign)
        if (widening < 0 or point @ axis > _ENDLESS) and (far - near) / np.ptp(_PROBED) + widening > -1e-4:
            raise _escape(coordinates.piece_at(index), index, sign)


def require_within_reach(survey: Survey, point: Array) -> None:
    """Raise if a climb ran on until rounding stopped it: out along a flat prior, or down to an exact fit."""
    coordinates = survey.target.coordinates
    bound, logs = coordinates.bound, [piece for piece in coordinates.pieces if piece.transform.kind == "above"]
    flat = [i for piece in logs if not piece.variable.law.proper for i in range(piece.place.start, piece.place.stop)]
    if far := [index for index in flat if point[index] > _BEYOND]:
        here, further = survey.surface(np.vstack([point, point + 2 * np.isin(np.arange(len(point)), far)]))[0]
        if not -np.inf < further < here:
            raise _escape(coordinates.piece_at(far[0]), far[0], 1)
    for noise in {piece.noise for piece in coordinates.layers if len(piece.noise.unknowns) == 1}:
        values = coordinates.constrain(point[None], survey.settings)
        seen = [np.abs(f.value.array).max() for f in bound.likelihood if f.value and noise.unknowns <= f.unknowns]
        if g.evaluate_batch([noise], values)[0].item() < _ROUNDING * min(seen, default=0):
            require_bounded(survey, point)


def _escape(piece: Piece, index: int, sign: float) -> ImproperPosteriorError:
    kind = piece.transform.kind
    if kind == "real" or kind == ("above" if sign > 0 else "below"):
        return _error(piece, f"the mass of {piece.element(index)} escapes to {'minus ' * int(sign < 0)}infinity")
    end = piece.variable.law.bounds()[int(sign > 0)]
    place = f"{end.array.flat[0]:g}" if end and end.is_constant else "its bound"
    message = f"the mass of {piece.element(index)} escapes to {place}, where the density grows too fast"
    return _error(
        piece, message, "Use a prior that vanishes faster there; or check for data that the model fits exactly."
    )


def require_tails(survey: Survey, frame: Frame) -> None:
    """Raise if the density fails to die away along some coordinate."""
    coordinates, point = survey.target.coordinates, frame.shift
    rays = [
        (piece, index, sign)
        for piece in sorted(coordinates.pieces, key=lambda piece: (piece.variable.law.proper, piece.z.size))
        if piece.transform.kind != "other" and not piece.layer
        for sign in (-1, 1)
        if not piece.variable.law.proper or piece.transform.kind in ("between", "above" if sign < 0 else "below")
        for index in range(piece.place.start, piece.place.stop)[:_MOST_RAYS]
    ][:_MOST_RAYS]
    if not rays:
        return
    # A real coordinate goes out by the same factors that a logarithm's steps stand for.
    widths = frame.widths + np.abs(point)
    points = np.tile(point, (len(rays), len(_DEPTHS), 1))
    for ray, (piece, index, sign) in enumerate(rays):
        points[ray, :, index] += sign * (widths[index] * np.exp(_DEPTHS) if piece.transform.kind == "real" else _DEPTHS)
    heights = survey.surface(points.reshape(-1, len(point)))[0].reshape(len(rays), -1)
    slopes = np.diff(heights) / np.diff(_DEPTHS)
    flat_count = sum(prod(piece.variable.shape) for piece in coordinates.pieces if not piece.variable.law.proper)
    for (piece, index, sign), (near, far) in zip(rays, slopes, strict=True):
        real = piece.transform.kind == "real"
        if not abs(near - far) < 0.05 or far + real + (0 if piece.variable.law.proper else flat_count - 1) < -1e-4:
            continue
        if far + (1 if real else _widening(survey, point, index, sign)) > -1e-4:
            raise _escape(piece, index, sign)


def require_ending(survey: Survey, axis: int, sections: list[Section]) -> None:
    """Raise if a walk went on and on, with only flat unknowns moving and no less mass ahead than before."""
    distances = np.array([abs(section.place - sections[0].place) for section in sections])
    if len(sections) < 2 or distances[-1] < FARTHEST / 10 * (distances[1] + abs(sections[0].place)):
        return
    coordinates, index = survey.target.coordinates, np.searchsorted(distances, distances[-1] / 1000) - 1
    near, far = sections[index], sections[-1]
    moved = np.insert(np.abs(far.centre - near.centre) > np.linalg.norm(far.root, axis=1), axis, True)
    power = (far.log_mass - near.log_mass) / np.log(distances[-1] / distances[index])
    if power > -1.001 and not any(coordinates.piece_at(int(i)).variable.law.proper for i in np.flatnonzero(moved)):
        raise _escape(coordinates.piece_at(axis), axis, far.place - near.place)


def _widening(survey: Survey, point: Array, index: int, sign: int) -> float:
    """How fast the room for the other coordinates grows along a ray. It goes as a whole or half power."""
    axis = np.arange(len(point)) == index
    near, far = (np.log(survey.widths_at(point + sign * depth * axis)[~axis]).sum() for depth in _PROBED)
    return float(np.round(2 * (far - near) / np.ptp(_PROBED)) / 2)
