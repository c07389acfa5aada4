"""Dispersed points to start from, inside every bound; and why there is none, if so."""

from contextlib import suppress

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import DataError, Error, ModelError
from bayes_pp.graph import Array
from bayes_pp.mcmc.target import Coordinates, Piece, Values
from bayes_pp.model import forward
from bayes_pp.model.blame import cell
from bayes_pp.model.bound import Factor, Variable

_FARTHEST_LOG = 50
"""A vague prior's draws past e to this power, either way, are no use as starts."""


def _prior_draws(variable: Variable, values: Values, count: int, rng: np.random.Generator) -> Array | None:
    if variable.law.proper and variable.law.unknowns <= values.keys():
        with suppress(ModelError, ValueError):  # its parents' values may be out of its range
            return forward.draw(variable, values, count, rng)
    return None


def dispersed(coordinates: Coordinates, count: int, rng: np.random.Generator) -> tuple[Array, Values]:
    """Prior draws where they are usable, else draws at many scales: as points for uninformed layers, and as values."""
    settings, values = coordinates.uninformed(), dict[str, Array]()
    points = np.zeros((count, coordinates.size))
    discrete = [variable for variable in coordinates.bound.unknowns.values() if variable.law.discrete]

    def draw_discrete(last: bool) -> None:
        for variable in discrete:
            if variable.name not in values and (last or variable.law.unknowns <= values.keys()):
                values[variable.name] = _whole_start(variable, coordinates, values, count, rng)

    for piece in coordinates.pieces:
        draw_discrete(last=False)
        z = _continuous_start(piece, coordinates, values, count, rng)
        values[piece.z.detail], points[:, piece.place] = z, z.reshape(count, -1)
        values[piece.name] = coordinates.evaluate([piece.value], values, settings, count)[0]
    draw_discrete(last=True)
    return points, values


def _continuous_start(
    piece: Piece, coordinates: Coordinates, values: Values, count: int, rng: np.random.Generator
) -> Array:
    size, each = (count, *piece.z.shape), (count, *(1,) * piece.z.ndim)
    if piece.layer:
        return rng.standard_normal(size) * rng.uniform(0, 1, each) ** 2
    # The first start is the origin in every such unknown, where a regression of any scale is finite.
    reach = 10 ** rng.uniform(-3, 3, each) if piece.transform.kind == "real" else np.full(each, 2.0)
    z = rng.standard_normal(size) * reach * (np.arange(count) > 0).reshape(each)
    if (drawn := _prior_draws(piece.variable, values, count, rng)) is not None:
        (found,) = coordinates.evaluate([piece.inverse], values | {piece.name: drawn}, {}, count)
        usable = np.isfinite(found) if piece.transform.kind == "real" else np.abs(found) < _FARTHEST_LOG
        usable[:1] = piece.transform.kind != "real" and usable[:1]
        z = np.where(usable, found, z)
    seen = [f.value.array for f in coordinates.bound.likelihood if f.value and _is_located_by(f, piece.name)]
    if seen and piece.transform.kind == "real":
        # Under heavy tails any observation may hold a mode, however far it is from the prior's draws.
        some = seen[rng.integers(len(seen))].ravel()
        z[3::4] = some[rng.integers(len(some), size=z[3::4].shape)]
    return z


def _is_located_by(factor: Factor, name: str) -> bool:
    laws = factor.law.components or (factor.law,)
    return any(law.family.location_scale and name in law.centre.unknowns for law in laws)


def _whole_start(
    variable: Variable, coordinates: Coordinates, values: Values, count: int, rng: np.random.Generator
) -> Array:
    drawn = _prior_draws(variable, values, count, rng)
    result = np.zeros((count, *variable.shape)) if drawn is None else drawn
    for end, sign in zip(coordinates.supports.ends[variable.name], (1, -1), strict=True):
        if end is not None and end.is_constant:
            inside = sign * np.ceil(sign * end.array) + sign * (rng.geometric(0.5, result.shape) - 1)
            result = np.where(sign * result < sign * end.array, inside, result)
    return result


def no_start(coordinates: Coordinates, rng: np.random.Generator) -> Error:
    """Names the term that had no density at the most of many starts."""
    bound = coordinates.bound
    for name, (lower, upper) in coordinates.supports.ends.items():
        if lower and upper and lower.is_constant and upper.is_constant and (gap := (lower - upper).array > 0).any():
            ends = [np.broadcast_to(end.array, gap.shape).flat[np.argmax(gap)] for end in (lower, upper)]
            users = [v for v in bound.observed.values() if name in v.law.unknowns]
            blamed = "".join(f", given {v.name} on line {v.span.line}" for v in users)
            message = f"{name} would have to be at least {ends[0]:g} and at most {ends[1]:g}{blamed}"
            return DataError(
                f"the data are impossible under the model: {message}", bound.unknowns[name].span, "Widen its prior."
            )
    factors = [*bound.likelihood, *bound.prior]
    densities = [factor.log_density() for factor in factors]
    count = int(np.clip(2_000_000 // max(node.size for node in g.walk(densities)), 4, 200))
    values = dispersed(coordinates, count, rng)[1]
    failures = [
        (~np.isfinite(terms)).reshape(count, -1).mean(axis=0) for terms in g.evaluate_draws(densities, values, count)
    ]
    worst = max(range(len(factors)), key=lambda i: failures[i].max())
    factor, term = factors[worst], int(np.argmax(failures[worst]))
    variable = (bound.observed | bound.imputed if worst < len(bound.likelihood) else bound.unknowns)[factor.name]  # type: ignore[operator]
    observed = factor.value or factor.low or factor.high
    source = cell(observed, term * observed.size // len(failures[worst])) if observed and observed.is_constant else None
    unknowns = ", ".join(sorted(factor.law.unknowns)) or "the unknowns"
    message = f"no values of {unknowns} were found under which this line has any density" + (
        f": {source}" if source else ""
    )
    fix = "Check that its family can give that value, and that its arguments can be in range (probabilities sum to 1)."
    return (DataError if source else ModelError)(message, variable.span, fix)
