"""The draws and PyMC's density in coordinates where bridge sampling can estimate the evidence."""

from math import hypot, log, prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.checks.bridge import Evidence, bridge
from bayes_pp.checks.statistics import share
from bayes_pp.checks.wording import listing
from bayes_pp.errors import ModelError, SamplingError
from bayes_pp.graph import Array
from bayes_pp.graph.threads import numerics
from bayes_pp.mcmc.lowering import POINT, compiled
from bayes_pp.mcmc.samplers import discrete_log_evidence
from bayes_pp.mcmc.summation import TooManyStatesError
from bayes_pp.mcmc.survey import Survey
from bayes_pp.mcmc.target import Coordinates, Target, Values, coordinates_of, target_of
from bayes_pp.model.draws import Draws

_AVERAGED = 8
_WORTH_WHITENING = 0.02
_MOST_WHITENED = 2000
_COSTLY = 100_000
"""Operations in one evaluation of the density."""


def evidence(draws: Draws, rng: np.random.Generator) -> Evidence:
    bound = draws.layout.bound
    if improper := [variable for variable in bound.unknowns.values() if not variable.law.proper]:
        message = f"there is no evidence under an improper prior, which {listing([v.name for v in improper])} has"
        raise ModelError(message, improper[0].span, "Give it a proper prior, or compare by LOO.")
    with numerics():
        if any(variable.law.discrete and variable.states is None for variable in bound.unknowns.values()):
            return _unsummed(draws, rng)
        try:
            target = target_of(bound, plain=False)
        except TooManyStatesError:
            return _unsummed(draws, rng)
        return _summed(target, draws, rng) if target.coordinates.pieces else Evidence(discrete_log_evidence(target), 0)


def _summed(target: Target, draws: Draws, rng: np.random.Generator) -> Evidence:
    coordinates, survey = target.coordinates, Survey.of(target, rng)
    inside = _inside(coordinates, draws.pooled, draws.count).reshape(draws.shape)
    if not (length := int(inside.sum(axis=1).min())):
        raise SamplingError("The evidence cannot be estimated from draws that all round to an end of their range.")
    kept = np.flatnonzero(inside & (inside.cumsum(axis=1) <= length))
    values = draws.pooled if inside.all() else {name: each[kept] for name, each in draws.pooled.items()}
    few = {name: each[:: max(1, len(kept) // _AVERAGED)][:_AVERAGED] for name, each in values.items()}
    for _ in range(2 if coordinates.layers else 0):
        survey = survey.informed(coordinates.unconstrain(few, survey.settings, min(_AVERAGED, len(kept))))[0]
    points = coordinates.unconstrain(values, survey.settings, len(kept)).reshape(len(inside), length, coordinates.size)

    def log_density(trial: Array) -> Array:
        found = survey.surface(trial)[0]
        if inside.all():
            return found
        return np.where(_inside(coordinates, coordinates.constrain(trial, survey.settings), len(trial)), found, -np.inf)

    costly = survey.code.cost > _COSTLY
    found = bridge(points, log_density, rng, costly)
    if found.error > _WORTH_WHITENING and (root := _precision_root(survey, points)) is not None:
        inverse, centre = np.linalg.inv(root), points.mean(axis=(0, 1))
        white = bridge((points - centre) @ root, lambda trial: log_density(trial @ inverse + centre), rng, costly)
        if white.error < found.error:
            found = Evidence(white.log - float(np.linalg.slogdet(root)[1]), white.error)
    if inside.all():
        return found
    # That was the mass inside, and the draws tell what share of the whole it is.
    part = share(inside)
    return Evidence(found.log - log(part), hypot(found.error, part.error / part))


def _inside(coordinates: Coordinates, values: Values, count: int) -> Array:
    """Under a very vague prior, many draws round to an end of their range, and so have no coordinate."""
    return np.isfinite(coordinates.unconstrain(values, coordinates.uninformed(), count)).all(axis=1)


def _precision_root(survey: Survey, points: Array) -> Array | None:
    """A root of the density's mean curvature, which shows correlations that the draws are too few to show."""
    flat = points.reshape(-1, points.shape[2])
    if flat.shape[1] > _MOST_WHITENED:
        return None
    steps, total = 1e-4 * flat.std(axis=0), np.zeros((flat.shape[1],) * 2)
    for point in flat[np.linspace(0, len(flat) - 1, _AVERAGED).astype(int)]:
        slopes = survey.surface(np.vstack([point, point + np.diag(steps)]))[1]
        total += (slopes[0] - slopes[1:]) / steps[:, None]
    try:
        # Upper triangular, so that the first coordinates, which are the least Gaussian, are not mixed with others.
        root = np.linalg.cholesky((total + total.T)[::-1, ::-1] / (2 * _AVERAGED))[::-1, ::-1]
    except np.linalg.LinAlgError:
        return None
    return root if np.isfinite(root).all() else None


def _unsummed(draws: Draws, rng: np.random.Generator) -> Evidence:
    """Each whole number is spread evenly over a unit interval, which leaves the total mass as it is."""
    bound = draws.layout.bound
    coordinates = coordinates_of(bound, plain=False, with_layers=False)
    discrete = [variable for variable in bound.unknowns.values() if variable.law.discrete]
    wholes = np.hstack([draws.pooled[variable.name].reshape(draws.count, -1) for variable in discrete])
    points = np.hstack([coordinates.unconstrain(draws.pooled, {}, draws.count), wholes + rng.random(wholes.shape)])
    point, start = g.unknown(POINT, points.shape[1:]), coordinates.size
    known, density = {}, g.number(0)
    for variable in discrete:
        stop = start + prod(variable.shape)
        known[variable.name] = g.apply("floor", g.reshape(g.part(point, start, stop), variable.shape))
        start = stop
    for piece in coordinates.pieces:
        known[piece.z.detail] = g.reshape(g.part(point, piece.place.start, piece.place.stop), piece.z.shape)
        known[piece.name], jacobian = g.substitute(piece.value_at(), known)
        density += jacobian
    density += g.substitute([bound.log_prior() + bound.log_likelihood()], known)[0]
    code = compiled([density], point.size, gradient=False).bind({})
    # A value outside an unknown's range could index past the end of a table.
    ranges = [(v.states[0], v.states[-1] + 1) if v.states else (-np.inf, np.inf) for v in discrete]
    low, high = np.repeat(ranges, [prod(variable.shape) for variable in discrete], axis=0).T

    def log_density(trial: Array) -> Array:
        inside = ((trial[:, coordinates.size :] >= low) & (trial[:, coordinates.size :] < high)).all(axis=1)
        return np.where(inside, code.map(np.where(inside[:, None], trial, points[0]))[0], -np.inf)

    return bridge(points.reshape(*draws.shape, -1), log_density, rng)
