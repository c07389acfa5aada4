"""The draws and PyMC's density in coordinates where bridge sampling can estimate the evidence."""

from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.checks.bridge import Evidence, bridge
from bayes_pp.checks.wording import listing
from bayes_pp.errors import ModelError
from bayes_pp.graph import Array
from bayes_pp.graph.threads import numerics
from bayes_pp.mcmc.lowering import POINT, compiled
from bayes_pp.mcmc.samplers import discrete_log_evidence
from bayes_pp.mcmc.summation import TooManyStatesError
from bayes_pp.mcmc.survey import Survey
from bayes_pp.mcmc.target import Target, coordinates_of, target_of
from bayes_pp.model.draws import Draws

_AVERAGED = 8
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
    few = {name: values[:: max(1, draws.count // _AVERAGED)][:_AVERAGED] for name, values in draws.pooled.items()}
    for _ in range(2 if coordinates.layers else 0):
        survey = survey.informed(coordinates.unconstrain(few, survey.settings, min(_AVERAGED, draws.count)))[0]
    points = coordinates.unconstrain(draws.pooled, survey.settings, draws.count)
    return bridge(
        points.reshape(*draws.shape, -1), lambda trial: survey.surface(trial)[0], rng, survey.code.cost > _COSTLY
    )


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
