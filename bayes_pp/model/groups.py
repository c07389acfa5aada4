"""Groups: their labels, and columns read once for each label."""

from dataclasses import replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data.text import natural_order
from bayes_pp.errors import DataError, ModelError, Span
from bayes_pp.model.blame import cell
from bayes_pp.model.expressions import Expressions, Group
from bayes_pp.model.labels import joined, positions
from bayes_pp.model.program import Statement
from bayes_pp.model.values import Dim, Value, align, merge, shape_of


def natural(labels: set[str]) -> tuple[str, ...]:
    return tuple(natural_order(labels))


def codes_among(value: Value, labels: tuple[str, ...]) -> g.Array:
    codes = np.nan_to_num(np.atleast_1d(value.node.array), nan=-1).astype(np.intp)
    return np.append(positions(value.labels or (), labels), -1).astype(np.intp)[codes]


def declared(scope: Expressions, statement: Statement) -> Group:
    """The group on the left of a line."""
    name, span, first = statement.group_name, statement.span, statement.groups[0]
    if len(statement.groups) > 1 and any(len(columns) > 1 for columns in statement.groups):
        raise ModelError("a group has columns joined by | or by commas, not both", span)
    if name == first[0].name and len(dims := scope.value(first[0]).dims) == 2:
        return Group(replace(dims[1], name=name), None)  # one for each column of a matrix
    values = [scope.labels(column) for columns in statement.groups for column in columns]
    if any(len(value.dims) > 1 or (value.dims and value.dims[0].by_name) for value in values):
        raise DataError("a group's labels must be a column", span)
    sources = frozenset(scope.program.data_behind([column.name for columns in statement.groups for column in columns]))
    if len(first) > 1:
        lists = {value.labels or () for value in values}
        labels, codes = next(iter(lists)) if len(lists) == 1 else natural(set().union(*lists)), None
    else:
        value = joined(values, span)
        labels = value.labels or ()
        codes = codes_among(value, labels)
    if not labels:
        raise DataError(f"every label of {name} is missing", span)
    return Group(Dim("group", len(labels), name, labels, sources, len(statement.groups)), codes)


def per_label(value: Value, group: Group, name: str, span: Span) -> Value:
    dim, node = group.dim, value.node
    for axis, own in enumerate(value.dims):
        if own.kind == "group" and own.name == dim.name and own.labels != dim.labels:
            node = g.take(node, positions(dim.labels or (), own.labels or ()), axis)
            value = Value(node, (*value.dims[:axis], dim, *value.dims[axis + 1 :]), value.labels)
    if group.codes is None or not value.dims or value.dims[0].kind != "rows" or value.dims[0].size != len(group.codes):
        return value
    if not node.is_constant:
        raise ModelError(f"{name} has a value for each row, so it cannot be read once for each {dim.name}", span)
    table = node.array.reshape(len(group.codes), -1)
    gaps = np.isnan(table).any(axis=1)
    rows = np.flatnonzero(group.codes >= 0)
    # Assigned last, each label's first complete row wins.
    rows = np.concatenate([rows[gaps[rows]][::-1], rows[~gaps[rows]][::-1]])
    first = np.full(dim.size, -1)
    first[group.codes[rows]] = rows
    if (first < 0).any():
        raise DataError(f"{dim.name} {(dim.labels or ())[int(np.argmin(first))]} has no row to read {name} from", span)
    differs = (table != table[first[group.codes]]) & (~gaps & (group.codes >= 0))[:, None]
    if differs.any():
        row, column = np.argwhere(differs)[0]
        cells = [cell(node, r * table.shape[1] + column) for r in (first[group.codes[row]], row)]
        message = (
            f"{name} must be constant within each {dim.name}, but varies in {(dim.labels or ())[group.codes[row]]}"
        )
        fix = "Use it on the `observe` line instead, or give each label one value."
        raise DataError(message + (f": {cells[0]}, and {cells[1]}" if all(cells) else ""), span, fix)
    return Value(g.take(node, g.data(first)), (dim, *value.dims[1:]), value.labels)


def for_each_label(value: Value, group: Group, statement: Statement) -> Value:
    """The right side of `a[county] = ...`."""
    dims = merge([(group.dim,), value.dims], statement.span)
    if others := [dim for dim in dims if dim.kind in ("rows", "group") and dim.name != group.dim.name]:
        raise ModelError(
            f"{statement.name} has {group.dim.describe()}, but this has {others[0].describe()}", statement.right.span
        )
    return Value(g.broadcast(align(value, dims), shape_of(dims)), dims, value.labels)
