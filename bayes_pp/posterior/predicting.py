"""Predictive draws and densities, from the prior or from a posterior's draws."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_pp import graph as g
from bayes_pp.checks.statistics import Estimate, ess_of
from bayes_pp.checks.wording import listing
from bayes_pp.data import Data, label_text
from bayes_pp.errors import DataError, did_you_mean
from bayes_pp.families import series
from bayes_pp.graph import Array, Node
from bayes_pp.model.bound import BoundModel, Factor, Variable
from bayes_pp.model.draws import Draws
from bayes_pp.model.forward import Simulation
from bayes_pp.model.prediction import Prediction, one_more, predict
from bayes_pp.model.values import Dim, Dims, Value, element_names
from bayes_pp.posterior.asking import decoded

type Named = dict[str, tuple[Dims, Array]]
"""Arrays by name, each by chain, draw and those dimensions."""
type Part = tuple[list[str], Array, tuple[str, ...] | None]
"""The names of some elements; their values by chain, draw and element; and the labels, if those are codes."""

_PART_CELLS = 2**23


def with_rows(value: Value) -> Value:
    """A lone observation as one row."""
    return value if value.dims else replace(value, node=g.reshape(value.node, (1,)), dims=(Dim("rows", 1),))


def from_posterior(
    draws: Draws, new: Data | None, names: Sequence[str] | None, rows: int | None, seed: int, decode: bool = True
) -> Named:
    bound = draws.layout.bound
    prediction = predict(bound, new, names, rows=rows)
    return _simulated(bound, prediction, draws.pooled, draws.shape, seed, decode)


def in_parts(
    draws: Draws, new: Data | None, names: Sequence[str] | None, rows: int | None, seed: int
) -> Iterator[Part]:
    """As `from_posterior`, but a long result comes a few rows at a time, so that it need never be held whole."""
    prediction = predict(draws.layout.bound, new, names, rows=rows)
    targets = {n: with_rows(v) if n in draws.layout.bound.observed else v for n, v in prediction.targets.items()}
    seeds, given = np.random.SeedSequence(seed), dict(draws.pooled)
    step = max(1, _PART_CELLS // draws.count)
    long = {name: value for name, value in targets.items() if len(value.dims) == 1 and value.node.size > step}
    last = _independent_rows(prediction, [value.node for value in long.values()])
    first = [variable for variable in prediction.fresh if variable.node not in last]
    short = {name: value for name, value in targets.items() if name not in long}
    nodes = [value.node for value in short.values()] + [variable.node for variable in first if long]
    arrays = Simulation(first, nodes, given, draws.count, seeds).collect()
    given |= {variable.name: array for variable, array in zip(first, arrays[len(short) :], strict=False)}
    for (name, value), array in zip(short.items(), arrays, strict=False):
        yield element_names(name, value.dims), array.reshape(*draws.shape, -1), value.labels
    for name, value in long.items():
        elements = element_names(name, value.dims)
        for start in range(0, len(elements), step):
            places, fresh = np.arange(start, min(start + step, len(elements))), []
            if variable := last.get(value.node):
                law = Factor(name, variable.law, variable.shape, None).select(places).law
                fresh = [replace(variable, dims=(Dim("rows", len(places)),), law=law, observed=None)]
            node = fresh[0].node if fresh else g.select([(value.node, 0)], g.data(places))[0]
            (array,) = Simulation(fresh, [node], given, draws.count, seeds.spawn(1)[0]).collect()
            yield elements[start : start + step], array.reshape(*draws.shape, -1), value.labels


def _independent_rows(prediction: Prediction, among: list[Node]) -> dict[Node, Variable]:
    """Those whose rows can be drawn apart and then forgotten."""
    own = {variable.node: variable for variable in prediction.fresh}
    others = [value.node for value in prediction.targets.values() if value.node not in own]
    needed = set[str]().union(*(v.law.unknowns for v in prediction.fresh), *(node.unknowns for node in others))
    return {
        node: v
        for node, v in own.items()
        if node in among and v.name not in needed and not (v.law.event_ndim or v.ordered)
        if v.observed is None or not np.isnan(v.observed.array).any()
    }


def notes_on(bound: BoundModel, new: Data | None, names: Sequence[str] | None, rows: int | None) -> list[str]:
    """How the new data were read, and which of their labels are new: one may be a slip for a fitted label."""
    if new is None:
        return []
    fresh = predict(bound, new, names, rows=rows).fresh
    groups = [v.dims[0] for v in fresh if v.dims and v.dims[0].kind == "group" and v.name[1:] not in bound.imputed]
    unseen = {dim.name: dim.labels or () for dim in groups}
    found = [f"Not fitted, so drawn from the model: {name} {listing(labels)}." for name, labels in unseen.items()]
    return [*new.select(bound.program.data_names).notes, *found]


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
        elif variable and variable.law.discrete and fits_integers(array):
            array = _to_integers(array)
        result[name] = value.dims, array.reshape(*shape, *value.node.shape)
    return result


def fits_integers(counts: Array) -> bool:
    """Whether none is missing or too large."""
    return bool(counts.min() > -(2**62) and counts.max() < 2**62)


def _to_integers(counts: Array) -> Array:
    """In the same memory, since a copy of a large prediction may not fit."""
    flat = counts.reshape(-1)
    for start in range(0, flat.size, 2**16):
        part = flat[start : start + 2**16]
        part.view(np.int64)[:] = part.astype(np.int64)
    return flat.view(np.int64).reshape(counts.shape)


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
