"""Draws and data under xarray's labels, in ArviZ's schema."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from bayes_pp.errors import ModelError, printable
from bayes_pp.graph import Array
from bayes_pp.model.axes import Axes, storable
from bayes_pp.model.bound import BoundModel, Variable, label_values
from bayes_pp.model.draws import Draws
from bayes_pp.model.forward import require_room
from bayes_pp.model.values import Dim, Dims, shape_of
from bayes_pp.posterior import pointwise
from bayes_pp.posterior.asking import at_draws
from bayes_pp.posterior.predicting import Named, fits_integers, from_posterior, with_rows

SAMPLE_DIMS = ("chain", "draw")


def key_of(name: str) -> str:
    """What a value is called in a dataset."""
    return printable(storable(name)) + "_" * (name.rstrip("_") in (*SAMPLE_DIMS, "."))


def _dataset(
    arrays: Mapping[str, tuple[Dims, Any]], axes: Axes, sampled: bool = True, rows: Mapping[str, Array] | None = None
) -> xr.Dataset:
    """An array that is named in `rows` has only those along its first dimension."""
    variables, coords = {}, dict[str, Array]()
    for name, (dims, array) in arrays.items():
        own = dict(zip(SAMPLE_DIMS, map(np.arange, array.shape), strict=False)) if sampled else {}
        for axis, (title, values) in enumerate(axes.coords(name, dims).items()):
            title, values = key_of(title), rows[name] if rows and name in rows and not axis else _writable(values)
            # Fitted groups, and the same groups with unseen ones after them, cannot share a dimension.
            while title in coords and not np.array_equal(coords[title], values):
                title += "_"
            own[title] = values
        coords |= own
        if key_of(name) in variables:
            raise ModelError(f"two names would both be stored as {key_of(name)}", fix="Rename one of them.")
        variables[key_of(name)] = tuple(own), array
    return xr.Dataset(variables, coords)


def _writable(labels: Array) -> Array:
    """netCDF cannot hold a zero byte."""
    if labels.dtype.kind != "U" or "\0" not in "".join(labels.tolist()):
        return labels
    return np.array([label.replace("\0", printable("\0")) for label in labels.tolist()])


def predictions(named: Named, bound: BoundModel) -> xr.Dataset:
    rows = [dims[0].size for dims, _ in named.values() if dims and dims[0].kind == "rows"]
    return _dataset(named, Axes(bound, rows))


def _fitted_axes(bound: BoundModel) -> Axes:
    firsts = [with_rows(variable.value).dims[0] for variable in bound.observed.values()]
    return Axes(bound, [dim.size for dim in firsts if dim.kind == "rows"])


def _with_labels(dataset: xr.Dataset, labels: Mapping[str, tuple[str, ...] | None]) -> xr.Dataset:
    for name, own in labels.items():
        if own is not None:
            dataset[key_of(name)].attrs["labels"] = json.dumps(label_values(own))
    return dataset


def _present_rows(bound: BoundModel) -> dict[str, Array]:
    """For each observed name that lacks some rows, the others. ArviZ's functions fail on gaps."""
    found = {}
    for name, variable in bound.observed.items():
        if variable.observed is not None and variable.dims:
            present = ~np.isnan(variable.observed.array).reshape(variable.shape[0], -1).all(axis=1)
            if not present.all():
                found[name] = np.flatnonzero(present)
    return found


def _whole_if_possible(counts: Array) -> Array:
    return counts.astype(np.int64) if counts.size and fits_integers(counts) else counts


def kept_groups(draws: Draws, sample_stats: Mapping[str, Array]) -> dict[str, xr.Dataset]:
    """Those that are held in memory, and saved."""
    bound = draws.layout.bound
    axes, values, seen, rows = _fitted_axes(bound), {}, {}, _present_rows(bound)
    for name, value in bound.reported.items():
        whole = value.labels is not None or (name in bound.unknowns and bound.unknowns[name].law.discrete)
        values[name] = value.dims, _whole_if_possible(draws[name]) if whole else draws[name]
    for name, variable in bound.observed.items():
        assert variable.observed is not None
        dims = with_rows(variable.value).dims
        array = variable.observed.array.reshape(shape_of(dims))[rows.get(name, ...)]
        seen[name] = dims, _whole_if_possible(array) if variable.law.discrete else array
    groups = {
        "posterior": _with_labels(_dataset(values, axes), {n: value.labels for n, value in bound.reported.items()}),
        "sample_stats": _dataset({name: ((), array) for name, array in sample_stats.items()}, axes),
        "observed_data": _with_labels(
            _dataset(seen, axes, False, rows), {n: v.labels for n, v in bound.observed.items()}
        ),
    }
    return {name: group.assign_attrs(inference_library="bayes_pp") for name, group in groups.items() if group}


@dataclass(eq=False)
class _OnRequest(xr.backends.BackendArray):
    """An array that is computed when its values are first read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    compute: Callable[[], Array]

    @cached_property
    def values(self) -> Array:
        return self.compute().astype(self.dtype, copy=False).reshape(self.shape)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.values.__getitem__)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_OnRequest":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _OnRequest, (self.shape, self.dtype, partial(np.asarray, self.values))


def groups_on_request(draws: Draws, seed: int) -> dict[str, xr.Dataset]:
    """Those that may be of size draws × rows, and cost nothing until they are read."""
    bound = draws.layout.bound
    axes, present = _fitted_axes(bound), _present_rows(bound)

    def lazy(dims: Dims, rows: Array | None, compute: Callable[[], Array], dtype: type = float) -> tuple[Dims, Any]:
        shape = shape_of(dims) if rows is None else (len(rows), *shape_of(dims)[1:])
        return dims, indexing.LazilyIndexedArray(_OnRequest((*draws.shape, *shape), np.dtype(dtype), compute))

    def replicates(name: str) -> Array:
        return from_posterior(draws, None, [name], None, seed, decode=False)[name][1][:, :, present.get(name, ...)]

    predictive, likelihood, used = {}, {}, {}
    for name, variable in bound.observed.items():
        assert variable.observed is not None
        dims, rows = with_rows(variable.value).dims, present.get(name)
        whole = variable.law.discrete and not np.isnan(variable.observed.array[present.get(name, ...)]).any()
        predictive[name] = lazy(dims, rows, partial(replicates, name), np.int64 if whole else float)
        terms = dims[: pointwise.term_dims(variable) or int(not variable.dims)]
        if len(own := pointwise.used_rows(variable)) < prod(shape_of(terms)):
            # Cells of a matrix with gaps no longer make a matrix.
            used[name], terms = own, terms if len(terms) == 1 else (Dim("position", len(own)),)
        likelihood[name] = lazy(terms, used.get(name), partial(_log_likelihood, variable, draws))
    prior = {name: lazy((), None, partial(at_draws, v.log_prior(), draws)) for name, v in bound.unknowns.items()}
    groups = {
        "posterior_predictive": _with_labels(
            _dataset(predictive, axes, rows=present), {n: v.labels for n, v in bound.observed.items()}
        ),
        "log_likelihood": _dataset(likelihood, axes, rows=used),
        "log_prior": _dataset(prior, axes),
        "constant_data": _covariates(bound, axes, present),
    }
    return {name: group for name, group in groups.items() if group}


def _covariates(bound: BoundModel, axes: Axes, present: Mapping[str, Array]) -> xr.Dataset:
    """The columns of numbers beside a lone observed name, for plots of a regression."""
    if len(bound.observed) != 1:
        return xr.Dataset()
    ((name, variable),) = bound.observed.items()
    arrays = {
        column.name: (variable.dims[:1], column.numbers()[present.get(name, ...)].copy())
        for column in filter(None, map(bound.data.find, sorted(bound.row_columns - {name})))
        if column.shape and column.shape == variable.shape[:1] and column.is_numeric and column.name != "row"
    }
    return _dataset(arrays, axes, False, dict.fromkeys(arrays, present[name]) if present else None)


def _log_likelihood(variable: Variable, draws: Draws) -> Array:
    size, done = len(pointwise.used_rows(variable)), 0
    require_room("the pointwise log likelihood", draws.count * size)
    result = np.empty((*draws.shape, size))
    for job in pointwise.log_likelihood(variable, draws):
        terms = job()
        result[:, :, done : done + terms.shape[2]] = terms
        done += terms.shape[2]
    return result
