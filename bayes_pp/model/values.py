"""Values whose axes have meanings, and how two of them line up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Literal

import numpy as np

from bayes_pp import graph as g
from bayes_pp import limits
from bayes_pp.data import label_text
from bayes_pp.errors import DataError, Error, ModelError, Span
from bayes_pp.graph import Node


@dataclass(frozen=True)
class Dim:
    """Groups and tables line up by name, whatever their length; rows and positions line up by position."""

    kind: Literal["rows", "group", "table", "position"]
    size: int
    name: str = ""
    """Of a group: its column."""
    labels: tuple[str, ...] | None = None
    """Of a group or a table, or of positions that are a matrix's named columns."""
    sources: frozenset[str] = frozenset()
    """The data that run along it."""
    keys: int = 1
    """How many columns make up one label."""

    @property
    def by_name(self) -> bool:
        return self.kind in ("group", "table")

    def describe(self) -> str:
        if self.by_name:
            return f"one value for each {self.name or 'label'}"
        return f"{self.size} {'row' if self.kind == 'rows' else 'value'}{'s' * (self.size != 1)}" + (
            f" ({', '.join(sorted(self.sources))})" if self.sources else ""
        )


type Dims = tuple[Dim, ...]


@dataclass(frozen=True)
class Value:
    node: Node
    dims: Dims = ()
    labels: tuple[str, ...] | None = None
    """If present, the node holds positions in this."""

    def whole(self, what: str, span: Span) -> int:
        """As one whole number that is known before any draw."""
        node = self.node
        if self.labels is not None or node.shape or not node.is_constant or not float(node.array).is_integer():
            raise fault(node)(f"{what} must be one whole number, fixed by the model or the data", span)
        return int(node.array)


def fault(*nodes: Node) -> type[Error]:
    """Whose mistake a bad value is."""
    return DataError if any(node.from_data for node in nodes) else ModelError


def shape_of(dims: Dims) -> g.Shape:
    return tuple(dim.size for dim in dims)


def label_numbers(labels: Sequence[str]) -> tuple[int | float, ...] | None:
    """The labels as numbers, if each is a number's own text."""
    try:
        numbers = [float(label) for label in labels]
    except ValueError:
        return None
    if any(not np.isfinite(n) or label_text(n) != label for n, label in zip(numbers, labels, strict=True)):
        return None
    return tuple(int(n) if n.is_integer() else n for n in numbers)


def element_names(name: str, dims: Dims) -> list[str]:
    """As the rows of a summary: "theta", "beta[0]", "a[oslo]"."""
    axes = [dim.labels or [str(i) for i in range(dim.size)] for dim in dims]
    return [f"{name}[{', '.join(index)}]" for index in product(*axes)] if dims else [name]


def unify(first: Dim, second: Dim, span: Span) -> Dim:
    """Two dimensions that have to be one."""
    if first is second:
        return first
    error = DataError if first.sources or second.sources else ModelError
    if first.size != second.size:
        sized = {first.kind, second.kind} == {"rows", "position"} and not (first.sources and second.sources)
        fix = "An unknown with a value for each row is declared with size=len(column)." if sized else None
        raise error(f"lengths differ: {first.describe()} against {second.describe()}", span, fix)
    if first.labels and second.labels and first.labels != second.labels:
        shown = [", ".join(labels[:8]) for labels in (first.labels, second.labels)]
        raise error(f"labels differ, or their order: {shown[0]} against {shown[1]}", span)
    best = max(first, second, key=lambda dim: (dim.by_name, dim.kind == "rows", dim.labels is not None))
    # A matrix whose columns are paired with rows does not thereby run along those rows.
    across = {dim.name for dim in (first, second) if dim.kind == "position" and best.kind == "rows"}
    return replace(best, sources=best.sources | (first.sources | second.sources) - across)


def _same_name(first: Dim, second: Dim) -> bool:
    if first.kind == "table" and second.kind == "table":
        return set(first.labels or ()) == set(second.labels or ())
    return first.kind == second.kind and first.name == second.name


def _crossed(*dims: Dim) -> bool:
    """Whether they are the rows and the columns of one matrix, as persons and items are."""
    return any(a.kind == "rows" and b.kind == "position" and b.name in a.sources for a, b in (dims, dims[::-1]))


def places(dims: Dims, among: Dims) -> list[int | None]:
    """The axis of `among` that each of `dims` is, if any."""
    found: list[int | None] = [None] * len(dims)
    for axis, dim in enumerate(dims):
        if dim.by_name:
            found[axis] = next((a for a, other in enumerate(among) if _same_name(dim, other) and a not in found), None)
    mine = [axis for axis, dim in enumerate(dims) if not dim.by_name]
    theirs = [axis for axis, dim in enumerate(among) if not dim.by_name]
    if len(mine) == 1 < len(theirs):
        # A column goes down a matrix's rows; any other vector goes across.
        own, first, last = dims[mine[0]], among[theirs[0]], among[theirs[-1]]
        if own.kind == first.kind == "rows" and (own.size == first.size or own.size != last.size):
            theirs = theirs[:1]
    elif len(mine) == len(theirs) == 1 and _crossed(dims[mine[0]], among[theirs[0]]):
        return found
    for axis, other in zip(reversed(mine), reversed(theirs), strict=False):
        found[axis] = other
    return found


def merge(all_dims: Sequence[Dims], span: Span) -> Dims:
    """The dimensions of a result that has all of these."""
    ranked = sorted(all_dims, key=lambda dims: -sum(not dim.by_name for dim in dims))
    merged = list(ranked[0]) if ranked else []
    for dims in ranked[1:]:
        for dim, axis in zip(dims, places(dims, tuple(merged)), strict=True):
            if axis is None:
                merged.append(dim)
            else:
                other = merged[axis]
                merged[axis] = other if other.kind == "table" else unify(other, dim, span)
    if ranked and len(merged) > len(ranked[0]):
        merged.sort(key=lambda dim: {"rows": 0, "group": 1}.get(dim.kind, 2))
    return within_limit(tuple(merged), span)


def within_limit(dims: Dims, span: Span) -> Dims:
    if (cells := prod(shape_of(dims))) > limits.CELLS:
        fix = next(
            (f"To use one value in each row, index by label: name[{d.name}]." for d in dims if d.kind == "group"), None
        )
        raise ModelError(f"this has {cells:,} elements; the limit is {limits.CELLS:,}", span, fix)
    return dims


def align(value: Value, dims: Dims, core: int = 0) -> Node:
    """The node with an axis for each of `dims`, of length one where it lacks it, before its last `core` axes."""
    node, own = value.node, value.dims[: len(value.dims) - core]
    if not own:
        return node
    axes = [axis for axis in places(own, dims) if axis is not None]
    for axis, (dim, place) in enumerate(zip(own, axes, strict=True)):
        if dim.kind == "table" and dim.labels != dims[place].labels:
            node = g.take(node, np.array([(dim.labels or ()).index(label) for label in dims[place].labels or ()]), axis)
    node = g.transpose(node, (*np.argsort(axes).tolist(), *range(len(own), node.ndim)))
    return g.reshape(node, (*(dim.size if a in axes else 1 for a, dim in enumerate(dims)), *node.shape[len(own) :]))


def combine(op: str, values: Sequence[Value], span: Span) -> Value:
    """An elementwise operation."""
    dims = merge([value.dims for value in values], span)
    return Value(g.apply(op, *(align(value, dims) for value in values)), dims)


def stack(values: Sequence[Value], dim: Dim, span: Span) -> Value:
    """The new axis goes inside rows and groups, so that a list of columns is a matrix with those columns."""
    dims = merge([value.dims for value in values], span)
    axis = next((a for a, other in enumerate(dims) if other.kind not in ("rows", "group")), len(dims))
    result = within_limit((*dims[:axis], dim, *dims[axis:]), span)
    return Value(g.stack([align(value, dims) for value in values], axis), result)


def gather(value: Value, indices: dict[int, Value], span: Span) -> Value:
    """Index these axes together. Rows or groups that both the value and an index have are taken one for one."""
    index_dims = merge([index.dims for index in indices.values()], span)
    indices = dict(indices)
    for axis, dim in enumerate(value.dims):
        twin = next((d for d in index_dims if dim.kind in ("rows", "group") and _same_name(d, dim)), None)
        if axis not in indices and twin:
            indices[axis] = Value(g.number(np.arange(dim.size)), (unify(twin, dim, span),))
    index_dims = merge([index.dims for index in indices.values()], span)
    rest = [axis for axis in range(len(value.dims)) if axis not in indices]
    flat, length = g.number(0), 1
    for axis in reversed(indices):
        flat, length = flat + align(indices[axis], index_dims) * length, length * value.dims[axis].size
    source = g.reshape(g.transpose(value.node, (*indices, *rest)), (length, *(value.dims[a].size for a in rest)))
    dims = within_limit((*index_dims, *(value.dims[axis] for axis in rest)), span)
    node = g.take(source, flat)
    order = sorted(range(len(dims)), key=lambda axis: dims[axis].kind != "rows")
    return Value(g.transpose(node, order), tuple(dims[axis] for axis in order), value.labels)
