"""Predictive draws and densities, from the prior or from a posterior's draws."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_pp import graph as g
from bayes_pp.checks.statistics import Estimate, ess_of
from bayes_pp.data import Data, label_text
from bayes_pp.errors import DataError, did_you_mean
from bayes_pp.families import series
from bayes_pp.graph import Array
from bayes_pp.model.bound import BoundModel, Variable
from bayes_pp.model.draws import Draws
from bayes_pp.model.forward import Simulation
from bayes_pp.model.prediction import Prediction, one_more, predict
from bayes_pp.model.values import Dim, Dims, Value
from bayes_pp.posterior.asking import decoded

type Named = dict[str, tuple[Dims, Array]]
"""Arrays by name, each by chain, draw and those dimensions."""


def with_rows(value: Value) -> Value:
    """A lone observation as one row."""
    return value if value.dims else replace(value, node=g.reshape(value.node, (1,)), dims=(Dim("rows", 1),))


def from_posterior(
    draws: Draws, new: Data | None, names: Sequence[str] | None, rows: int | None, seed: int, decode: bool = True
) -> Named:
    bound = draws.layout.bound
    prediction = predict(bound, new, names, rows=rows)
    return _simulated(bound, prediction, draws.pooled, draws.shape, seed, decode)


def from_prior(bound: BoundModel, count: int, seed: int) -> Named:
    observations = predict(bound, None)
    everything = Prediction((*bound.unknowns.values(), *observations.fresh), {**bound.reported, **observations.targets})
    return _simulated(bound, everything, {}, (1, count), seed, decode=True)


def _simulated(
    bound: BoundModel, prediction: Prediction, given: Mapping[str, Array], shape: g.Shape, seed: int, decode: bool
) -> Named:
    targets = {n: with_rows(value) if n in bound.observed else value for n, value in prediction.targets.items()}
    nodes = [value.node for value in targets.values()]
    arrays = Simulation(prediction.fresh, nodes, given, shape[0] * shape[1], np.random.SeedSequence(seed)).collect()
    result = {}
    for (name, value), array in zip(targets.items(), arrays, strict=True):
        variable = bound.observed.get(name) or bound.unknowns.get(name)
        if value.labels is not None and decode:
            array = decoded(array, value.labels)
        elif variable and variable.law.discrete:
            array = whole_if_possible(array)
        result[name] = value.dims, array.reshape(*shape, *value.node.shape)
    return result


def whole_if_possible(counts: Array) -> Array:
    """As integers, unless some are missing or too large."""
    return counts.astype(np.int64) if counts.min() > -(2**62) and counts.max() < 2**62 else counts


def density(draws: Draws, name: str, at: Any, new: Data | None, seed: int) -> Estimate | Array:
    """The density of one more observation given the unknowns, averaged over the draws."""
    *earlier, variable = one_more(draws.layout.bound, name, new).fresh
    law, event = variable.law, variable.shape[len(variable.batch_shape) :]
    # One more step of a series, or one more point of a process, is a vector of one number.
    is_step = variable.shape == event == (1,)
    points = as_values(at, variable, name)
    points = points[..., None] if is_step else points
    shape = points.shape[: points.ndim - len(event)]
    if points.shape[len(shape) :] != event:
        raise DataError(f"one observation of {name} has shape {event}, but at= has shape {points.shape}")
    if (variable.is_series and not is_step) or np.prod(variable.batch_shape) != 1:
        raise DataError(f"a further {name} is not a single draw from one family", fix="Use predict() for its draws.")
    values = g.data(points.reshape(-1, *(1,) * len(variable.batch_shape), *event))
    if variable.past is not None:
        law = series.steps(law, g.concatenate([variable.past, g.number([0])]))[1][1]
    node = g.exp(law.log_density(values))
    simulation = Simulation(earlier, [node], draws.pooled, draws.count, np.random.SeedSequence(seed))
    if shape:
        sizes = (chunk.stop - chunk.start for chunk in simulation.chunks)
        total = sum(part.mean(axis=0) * size for (part,), size in zip(simulation, sizes, strict=True))
        return np.reshape(total, shape) / draws.count
    each = simulation.collect()[0].reshape(draws.shape)
    return Estimate(each.mean(), each.std() / np.sqrt(ess_of(each[None])[0]) if np.ptp(each) else 0)


def as_values(at: Any, variable: Variable, name: str) -> Array:
    if (labels := variable.labels) is None:
        try:
            numbers = np.asarray(at, dtype=float)
        except (TypeError, ValueError):
            numbers = np.empty(0)
        if not numbers.size or np.isnan(numbers).any():
            raise DataError(f"at= must be a number or an array of them, but is {reprlib.repr(at)}")
        return numbers
    wanted = np.asarray(at, dtype=object)
    texts = [label_text(label) for label in wanted.ravel()]
    if strangers := [text for text in texts if text not in labels]:
        raise DataError(f"{name} is never {strangers[0]}", fix=did_you_mean(strangers[0], labels, "labels"))
    return np.reshape([labels.index(text) for text in texts], wanted.shape).astype(float)
