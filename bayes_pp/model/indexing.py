"""Indexing by label and by position. Every index is checked here, because compiled code checks none."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data import label_text
from bayes_pp.errors import DataError, ModelError, Span, did_you_mean
from bayes_pp.graph import Array, Node
from bayes_pp.graph.operations import TESTS
from bayes_pp.model.blame import refuse, require_finite
from bayes_pp.model.labels import as_labels, as_numbers, joined, recode
from bayes_pp.model.program import Expression, Slice, Text
from bayes_pp.model.values import Dim, Value, gather, unify

type Possible = Callable[[Node, Span], Array]


def index(
    value: Value,
    name: str,
    subscripts: Sequence[Expression],
    read: Callable[[Expression, bool], Value | slice],
    possible: Possible,
    span: Span,
) -> Value:
    has_table = any(dim.kind == "table" for dim in value.dims)
    # Labels are addressed first, though rows are stored first.
    axes = sorted(
        range(len(value.dims)),
        key=lambda a: (value.dims[a].kind != "group", has_table and value.dims[a].kind == "rows"),
    )
    pending, indices = list(subscripts), {}
    for axis in axes:
        if not pending:
            break
        dim = value.dims[axis]
        wanted = 1 if isinstance(pending[0], Slice) else dim.keys
        taken, pending = pending[:wanted], pending[wanted:]
        by_label = dim.by_name or (dim.labels is not None and isinstance(taken[0], Text))
        parts = [read(subscript, by_label) for subscript in taken]
        keys = [part for part in parts if isinstance(part, Value)]
        if isinstance(parts[0], slice):
            value = _slice(value, axis, parts[0], name, span)
        elif len(keys) < dim.keys:
            raise ModelError(f"{name} is indexed by {dim.keys} labels together", span)
        elif by_label:
            indices[axis] = _by_label(keys, dim, name, possible, taken[0].span)
        else:
            indices[axis] = _by_position(as_numbers(keys[0], taken[0].span), dim, name, possible, taken[0].span)
    if pending:
        problem = "has too many indices" if value.dims else "is a single value, so it cannot be indexed"
        raise ModelError(
            f"{name} {problem}", span, f"Declare a vector with size=, or one for each label with {name}[column] ~ ..."
        )
    return gather(value, indices, span) if indices else value


def _slice(value: Value, axis: int, cut: slice, name: str, span: Span) -> Value:
    dim = value.dims[axis]
    if cut == slice(None):
        return value
    if dim.by_name:
        raise ModelError(f"{name} is indexed by label, so it cannot be sliced", span)
    if cut.step == 0:
        raise ModelError("a slice's step cannot be 0", span)
    rows = np.array(range(dim.size)[cut])
    if not len(rows):
        raise (DataError if dim.sources else ModelError)(f"this slice of {dim.describe()} is empty", span)
    sliced = replace(dim, size=len(rows), labels=dim.labels and dim.labels[cut])
    return Value(g.take(value.node, rows, axis), (*value.dims[:axis], sliced, *value.dims[axis + 1 :]), value.labels)


def is_filter(key: Value, rows: Dim, name: str, span: Span) -> bool:
    """Whether it is a condition that picks rows, as in `y[sex == "F"]`, and does not choose between two values."""
    if len(key.dims) != 1 or key.dims[0].kind != "rows":
        return False
    source = key.node.args[0] if key.node.op == "reshape" else key.node
    column = source.detail if source.op == "data" else None
    if source.op not in TESTS and not (column and column.texts and {*column.labels().names} <= {"false", "true"}):
        return False
    if rows.size == 2 == key.dims[0].size:
        message = f"{name} has two rows, so this condition could pick rows or choose between its two values"
        raise DataError(message, span, "Pick rows with weights= on the observe line, or choose with where().")
    return rows.size != 2


def filtered(value: Value, condition: Value, name: str, span: Span) -> Value:
    if not condition.node.is_constant:
        raise ModelError(f"the rows of {name} can be picked only by a condition on data", span, "Use where().")
    require_finite([condition.node], "this condition", span)
    dim, rows = unify(value.dims[0], condition.dims[0], span), np.flatnonzero(condition.node.array)
    if not len(rows):
        raise DataError(f"this condition holds in no row of {name}", span)
    picked = replace(dim, size=len(rows), labels=None)
    return Value(g.take(value.node, g.data(rows)), (picked, *value.dims[1:]), value.labels)


def _by_label(keys: list[Value], dim: Dim, name: str, possible: Possible, span: Span) -> Value:
    assert dim.labels is not None
    key = keys[0]
    if len(keys) > 1 or key.labels is not None or key.node.is_constant:
        key = joined([as_labels(part, span) for part in keys], span)
        return Value(recode(key, dim.labels, f"the group of {name}" if dim.kind == "group" else name, span), key.dims)
    taken = possible(key.node, span)
    for label in map(label_text, taken.tolist()):
        if label not in dim.labels:
            raise ModelError(
                f"this can be {label}, which is not a label of {name}", span, did_you_mean(label, dim.labels, "labels")
            )
    codes = g.number(0)
    for number in taken.tolist():
        codes += g.apply("equal", key.node, number) * dim.labels.index(label_text(number))
    return Value(codes, key.dims)


def _by_position(key: Value, dim: Dim, name: str, possible: Possible, span: Span) -> Value:
    node, last = key.node, dim.size - 1
    if node.op == "number" and not node.shape and -dim.size <= node.array < 0:
        node = node + dim.size
    numbers = node.array if node.is_constant else possible(node, span)
    if (bad := (numbers < 0) | (numbers > last) | (numbers > np.floor(numbers))).any():
        rule = f"an index of {name} must be a whole number from 0 to {last}"
        fix = f"Positions count from 0. For labels, declare one unknown for each: {name}[column] ~ ..."
        if node.is_constant:
            raise refuse(node, bad, rule, span, fix)
        raise ModelError(f"{rule}, but this can be {numbers[bad][0]:g}", span, fix)
    return Value(node, key.dims)
