"""Draws from any sampler, read into the rows of a model's summary."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.checks.diagnostics import diagnose
from bayes_pp.checks.statistics import measure
from bayes_pp.checks.wording import listing
from bayes_pp.data import label_text
from bayes_pp.errors import DataError, did_you_mean
from bayes_pp.graph import Array
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.values import Value, element_names, label_numbers
from bayes_pp.posterior.asking import decoded
from bayes_pp.posterior.trees import key_of


@dataclass(frozen=True, eq=False)
class Foreign:
    elements: dict[str, Array]
    """By chain and draw, under names such as "a[oslo]", with labels as labels."""
    predictions: dict[str, Array]
    """Of one further observation, by its name."""
    problems: tuple[str, ...]
    """What the sampler's own statistics show."""
    strangers: tuple[str, ...]
    """Names that the model does not have."""


def read_draws(source: Any, bound: BoundModel) -> Foreign:
    """From a tree or dataset in ArviZ's schema, or from arrays by name."""
    problems: tuple[str, ...] = ()
    if "posterior" in getattr(source, "children", ()):
        problems = _sampler_problems(source["sample_stats"]) if "sample_stats" in source.children else ()
        source = source["posterior"]
    coded = hasattr(source, "data_vars")
    arrays = source.data_vars if coded else source
    if not (isinstance(arrays, Mapping) or hasattr(arrays, "columns")):
        fix = 'Give a DataTree, or arrays of (chain, draw) by name, as in {"theta": draws}.'
        raise DataError(f"draws cannot be read from something of type {type(source).__name__}", fix=fix)
    whole = {key: name for name in bound.reported for key in (key_of(name), name)}
    single = {key: value for name, value in bound.reported.items() for key in element_names(name, value.dims)}
    elements, predictions, strangers = {}, {}, []
    for key, array in arrays.items():
        if key in single:
            elements[key] = _labelled(_array(key, array), _labels(array, single[key].labels), coded, key)
        elif key in whole:
            elements |= _elements(whole[key], bound.reported[whole[key]], array, coded)
        elif key in bound.observed:
            predictions[key] = _labelled(_array(key, array), _labels(array, bound.observed[key].labels), coded, key)
        else:
            strangers.append(str(key))
    if not elements and not predictions:
        fix = did_you_mean(strangers[0] if strangers else "", bound.reported, "model's names")
        raise DataError("none of the draws has the name of anything in the model", fix=fix)
    return Foreign(elements, predictions, problems, tuple(strangers))


def _sampler_problems(group: Any) -> tuple[str, ...]:
    statistics = {name: array.values for name, array in group.data_vars.items() if array.ndim == 2}
    if "maxdepth_reached" in statistics:  # nutpie's name for it
        statistics["reached_max_treedepth"] = statistics["maxdepth_reached"]
    nothing = np.empty(0, dtype=bool)
    return diagnose([], measure(np.empty((0, 2, 100))), statistics, discrete=nothing, derived=nothing).problems


def _array(name: str, array: Any) -> Array:
    if {"chain", "draw"} <= set(getattr(array, "dims", ())):
        array = array.transpose("chain", "draw", ...)
    try:
        return np.asarray(array)
    except ValueError:
        raise DataError(f"the chains of {name} differ in length") from None


def _elements(name: str, value: Value, array: Any, coded: bool) -> dict[str, Array]:
    values, shape = _array(name, array), value.node.shape
    if values.shape[values.ndim - len(shape) :] != shape or not 1 <= values.ndim - len(shape) <= 2:
        wanted = ", ".join(["chain", "draw", *map(str, shape)])
        raise DataError(f"the draws of {name} have shape {values.shape}, but should be ({wanted})")
    titles = [title for title in getattr(array, "dims", ()) if title not in ("chain", "draw")]
    for axis, (dim, title) in enumerate(zip(value.dims, titles, strict=False)):
        # Another program may have the same groups in another order.
        theirs = {label_text(label): place for place, label in enumerate(array[title].values.tolist())}
        if dim.labels and theirs.keys() == set(dim.labels):
            values = values.take([theirs[label] for label in dim.labels], axis - len(shape))
        elif dim.labels and not any(list(theirs) == [str(i + first) for i in range(dim.size)] for first in (0, 1)):
            message = f"the draws of {name} are labelled {listing(list(theirs))}"
            raise DataError(f"{message}, but the model's are {listing(dim.labels)}")
    values = _labelled(values, _labels(array, value.labels), coded, name)
    flat = values.reshape(*values.shape[: values.ndim - len(shape)], -1)
    return {key: flat[..., place] for place, key in enumerate(element_names(name, value.dims))}


def _labels(array: Any, ours: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """What an array's codes stand for: one of our fits says so itself."""
    theirs = getattr(array, "attrs", {}).get("labels")
    try:
        return tuple(map(label_text, json.loads(theirs))) if ours and isinstance(theirs, str) else ours
    except (TypeError, ValueError):
        raise DataError(f"the labels attribute of the draws must be a JSON list, but is {theirs}") from None


def _labelled(values: Array, labels: tuple[str, ...] | None, coded: bool, name: str) -> Array:
    """Numbers stand for positions among the labels in ArviZ's schema, and wherever the labels are text."""
    if labels is None or values.dtype.kind not in "iuf" or (label_numbers(labels) and not coded):
        return values
    if not np.isin(values, np.arange(len(labels))).all():
        raise DataError(f"the draws of {name} must be its labels, or their positions from 0 to {len(labels) - 1}")
    return decoded(values, labels)
