"""Draws and data under xarray's labels, in ArviZ's schema."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from bayes_pp.graph import Array
from bayes_pp.model.axes import Axes, storable
from bayes_pp.model.bound import BoundModel, Variable, label_values
from bayes_pp.model.draws import Draws
from bayes_pp.model.forward import require_room
from bayes_pp.model.values import Dims, shape_of
from bayes_pp.posterior import pointwise
from bayes_pp.posterior.asking import at_draws
from bayes_pp.posterior.predicting import Named, from_posterior, whole_if_possible, with_rows

SAMPLE_DIMS = ("chain", "draw")


def key_of(name: str) -> str:
    """What a value is called in a dataset."""
    return storable(name) + "_" * (name.rstrip("_") in SAMPLE_DIMS)


def _dataset(arrays: Mapping[str, tuple[Dims, Any]], axes: Axes, sampled: bool = True) -> xr.Dataset:
    variables, coords = {}, dict[str, Array]()
    for name, (dims, array) in arrays.items():
        own = dict(zip(SAMPLE_DIMS, map(np.arange, array.shape), strict=False)) if sampled else {}
        for title, values in axes.coords(name, dims).items():
            # Fitted groups, and the same groups with unseen ones after them, cannot share a dimension.
            while title in coords and not np.array_equal(coords[title], values):
                title += "_"
            own[title] = values
        coords |= own
        variables[key_of(name)] = tuple(own), array
    return xr.Dataset(variables, coords)


def predictions(named: Named, bound: BoundModel) -> xr.Dataset:
    rows = [dims[0].size for dims, _ in named.values() if dims and dims[0].kind == "rows"]
    return _dataset(named, Axes(bound, rows))


def _fitted_axes(bound: BoundModel) -> Axes:
    firsts = [with_rows(variable.value).dims[0] for variable in bound.observed.values()]
    return Axes(bound, [dim.size for dim in firsts if dim.kind == "rows"])


def _with_labels(dataset: xr.Dataset, labels: Mapping[str, tuple[str, ...] | None]) -> xr.Dataset:
    for name, own in labels.items():
        if own is not None:
            dataset[key_of(name)].attrs["labels"] = json.dumps(label_values(own), ensure_ascii=False)
    return dataset


def kept_groups(draws: Draws, sample_stats: Mapping[str, Array]) -> dict[str, xr.Dataset]:
    """Those that are held in memory, and saved."""
    bound = draws.layout.bound
    axes, values, seen = _fitted_axes(bound), {}, {}
    for name, value in bound.reported.items():
        whole = value.labels is not None or (name in bound.unknowns and bound.unknowns[name].law.discrete)
        values[name] = value.dims, whole_if_possible(draws[name]) if whole else draws[name]
    for name, variable in bound.observed.items():
        assert variable.observed is not None
        dims = with_rows(variable.value).dims
        array = variable.observed.array.reshape(shape_of(dims))
        seen[name] = dims, whole_if_possible(array) if variable.law.discrete else array
    groups = {
        "posterior": _with_labels(_dataset(values, axes), {n: value.labels for n, value in bound.reported.items()}),
        "sample_stats": _dataset({name: ((), array) for name, array in sample_stats.items()}, axes),
        "observed_data": _with_labels(_dataset(seen, axes, False), {n: v.labels for n, v in bound.observed.items()}),
    }
    return {name: group.assign_attrs(inference_library="bayes_pp") for name, group in groups.items() if group}


@dataclass(eq=False)
class _OnRequest(xr.backends.BackendArray):
    """An array that is computed when its values are first read."""

    shape: tuple[int, ...]
    compute: Callable[[], Array]
    values: Array | None = None
    dtype = np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        if self.values is None:
            self.values = self.compute().astype(self.dtype, copy=False).reshape(self.shape)
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.values.__getitem__)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_OnRequest":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _OnRequest, (self.shape, np.empty, self.compute() if self.values is None else self.values)


def groups_on_request(draws: Draws, seed: int) -> dict[str, xr.Dataset]:
    """Those that may be of size draws × rows, and cost nothing until they are read."""
    bound = draws.layout.bound
    axes = _fitted_axes(bound)

    def lazy(dims: Dims, compute: Callable[[], Array], dtype: type = float) -> tuple[Dims, Any]:
        array = _OnRequest((*draws.shape, *shape_of(dims)), compute)
        array.dtype = np.dtype(dtype)
        return dims, indexing.LazilyIndexedArray(array)

    def replicates(name: str) -> Array:
        return from_posterior(draws, None, [name], None, seed, decode=False)[name][1]

    predictive, likelihood = {}, {}
    for name, variable in bound.observed.items():
        dims, whole = with_rows(variable.value).dims, variable.observed and not np.isnan(variable.observed.array).any()
        predictive[name] = lazy(dims, partial(replicates, name), np.int64 if whole and variable.law.discrete else float)
        terms = dims[: pointwise.term_dims(variable) or int(not variable.dims)]
        likelihood[name] = lazy(terms, partial(_log_likelihood, variable, terms, draws))
    prior = {name: lazy((), partial(at_draws, v.log_prior(), draws)) for name, v in bound.unknowns.items()}
    groups = {"posterior_predictive": predictive, "log_likelihood": likelihood, "log_prior": prior}
    return {name: _dataset(arrays, axes) for name, arrays in groups.items() if arrays}


def _log_likelihood(variable: Variable, dims: Dims, draws: Draws) -> Array:
    """Zero for an observation that is missing."""
    size, rows, done = int(np.prod(shape_of(dims))), pointwise.used_rows(variable), 0
    require_room("the pointwise log likelihood", draws.count * size)
    result = np.zeros((*draws.shape, size))
    for terms in pointwise.log_likelihood(variable, draws):
        result[:, :, rows[done : done + terms.shape[2]]] = terms
        done += terms.shape[2]
    return result
