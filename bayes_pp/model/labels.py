"""Labels in expressions. They match by their text, and are held as positions in a list."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data import label_text
from bayes_pp.data.column import encode
from bayes_pp.errors import DataError, ModelError, Span, did_you_mean
from bayes_pp.graph import Node
from bayes_pp.model.blame import cell
from bayes_pp.model.values import Value, align, combine, fault, label_numbers, merge

_TRUTHS = {"true": "1", "false": "0"}
_SYNONYMS = _TRUTHS | {number: word for word, number in _TRUTHS.items()}


def _numbers_of(labels: Sequence[str]) -> tuple[float, ...] | None:
    return label_numbers([_TRUTHS.get(label, label) for label in labels])


def as_numbers(value: Value, span: Span) -> Value:
    if value.labels is None:
        return value
    if (numbers := _numbers_of(value.labels)) is not None:
        table = g.data(numbers) if value.node.from_data else g.number(numbers)
        return Value(g.take(table, value.node), value.dims)
    fix = 'Compare labels (name == "label"), or use them to index a table or a grouped unknown.'
    source = value.node
    while source.is_constant and source.args:
        source = source.args[0]
    if source.op == "data" and source.detail is not None:
        try:
            source.detail.numbers()
        except DataError as error:
            raise DataError(error.message, span, error.fix or fix) from None
    raise ModelError(f"a number belongs here, not a label such as {value.labels[0]}", span, fix)


def as_labels(value: Value, span: Span) -> Value:
    if value.labels is not None:
        return value
    if not value.node.is_constant:
        raise ModelError("a label belongs here, not a number that depends on unknowns", span)
    numbers = value.node.array
    distinct = np.unique(numbers[~np.isnan(numbers)])
    merged, labels = encode(list(map(label_text, distinct.tolist())))
    # Adding nothing times the numbers keeps their gaps, and the way back to their cells.
    codes = value.node * 0 + np.append(merged, 0)[np.searchsorted(distinct, numbers)]
    return Value(codes, value.dims, labels)


def positions(labels: Sequence[str], among: Sequence[str]) -> g.Array:
    """Where each label is; -1 where it is not."""
    place = {label: code for code, label in enumerate(among)}
    return np.array([place.get(label, place.get(_SYNONYMS.get(label, label), -1)) for label in labels], dtype=float)


def recode(value: Value, among: Sequence[str], whose: str, span: Span, *others: Node) -> Node:
    """A labelled value as positions in other labels, which must hold every one that it takes.

    `others` share the blame if they do not.
    """
    assert value.labels is not None
    if value.labels == tuple(among):
        return value.node
    places = positions(value.labels, among)
    codes = g.take(g.number(places), value.node)
    if (strange := codes.array < 0 if codes.is_constant else places < 0).any():
        at = int(np.flatnonzero(strange)[0])
        label = value.labels[int(value.node.array.flat[at]) if codes.is_constant else at]
        source = cell(value.node, at) if codes.is_constant else None
        error = DataError if source or whose.startswith("the group") else fault(value.node, *others)
        message = f"{label} is not a label of {whose}" + (f" ({source})" if source else "")
        raise error(message, span, did_you_mean(label, among, "labels"))
    return codes


def joined(parts: Sequence[Value], span: Span) -> Value:
    """Several labels as one, such as "Ohio, 2001": only the combinations that occur."""
    if len(parts) == 1:
        return parts[0]
    if not all(part.node.is_constant for part in parts):
        raise ModelError("the labels of a group of several columns must all be data", span)
    dims = merge([part.dims for part in parts], span)
    sizes = [len(part.labels or ()) for part in parts]
    if prod(sizes) > 2**52:
        raise DataError("these columns have too many combinations of labels", span)
    flat = g.number(0)
    for part, size in zip(parts, sizes, strict=True):
        flat = flat * size + align(part, dims)
    numbered = as_labels(Value(flat, dims), span)
    indices = np.unravel_index(np.array(numbered.labels, dtype=np.int64), sizes)
    columns = [np.array(part.labels, dtype=object)[index] for part, index in zip(parts, indices, strict=True)]
    labels = tuple(map(", ".join, zip(*columns, strict=True)))
    if len(set(labels)) < len(labels):
        raise DataError("two combinations of these labels read the same", span, "Take the commas out of the labels.")
    return Value(numbered.node, dims, labels)


def same_label(values: Sequence[Value], reread: Callable[[int], Value], span: Span, strict: bool) -> Value | None:
    """Whether two sides have the same label; None if both are numbers, to be compared as such."""
    textual = [v.labels is not None and (v.node.is_constant or _numbers_of(v.labels) is None) for v in values]
    if not any(textual):
        return None
    left, right = sorted((reread(0), reread(1)), key=lambda value: value.node.op == "number")
    assert left.labels is not None and right.labels is not None
    if strict and right.node.op == "number":
        codes = recode(right, left.labels, "what it is compared with", span, left.node)
    else:
        codes = g.take(g.number(positions(right.labels, left.labels)), right.node)
    return combine("equal", [Value(left.node, left.dims), Value(codes, right.dims)], span)
