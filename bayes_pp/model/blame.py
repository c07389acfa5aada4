"""From a bad number back to the cell of the data that caused it."""

from collections.abc import Iterable

import numpy as np

from bayes_pp.errors import Error, Span
from bayes_pp.graph import Array, Node, walk
from bayes_pp.graph.operations import ELEMENTWISE, STRUCTURAL, compute
from bayes_pp.model.values import fault


def _inputs(node: Node, at: int) -> list[tuple[Node, int]]:
    """The elements of its arguments that one element of a constant is made from."""
    ids = [np.arange(arg.size).reshape(arg.shape) for arg in node.args]
    if node.op in ELEMENTWISE:
        return [(arg, int(np.broadcast_to(i, node.shape).flat[at])) for arg, i in zip(node.args, ids, strict=True)]
    if node.op == "take":
        source, index = node.args
        position = np.unravel_index(at, node.shape)[node.detail : node.detail + index.ndim]
        element = compute("take", node.detail, ids[0], np.nan_to_num(index.array)).flat[at]
        found = [(source, element), (index, int(ids[1][position]))]
        return found[1:] if np.isnan(index.array[position]) else found
    if node.op in STRUCTURAL and node.op != "scatter":
        starts = np.cumsum([0, *(arg.size for arg in node.args)])
        element = compute(node.op, node.detail, *(i + start for i, start in zip(ids, starts, strict=False))).flat[at]
        which = int(np.searchsorted(starts, element, side="right")) - 1
        return [(node.args[which], element - starts[which])]
    return [(arg, int(bad)) for arg in node.args for bad in np.flatnonzero(~np.isfinite(arg.array))[:1]]


def cell(node: Node, at: int) -> str | None:
    """Such as "wage is 0 in row 2": the data behind one element of a constant."""
    while node.args:
        inputs = [(arg, i) for arg, i in _inputs(node, at) if arg.from_data]
        if not inputs:
            return None
        node, at = min(inputs, key=lambda pair: (np.isfinite(pair[0].array.flat[pair[1]]), not pair[0].shape))
    if (column := node.detail) is None:
        return None
    found = "missing" if np.isnan(node.array.flat[at]) else column.text(int(at))
    return f"{column.name} is {found}" + (f" in {column.place(int(at))}" if column.shape else "")


def missing(node: Node) -> Array:
    """Where a constant is NaN because a cell is empty, and not because of something like log(-1)."""
    masks: dict[Node, Array] = {}
    pending = [node]
    while pending:
        top = pending[-1]
        gaps = np.isnan(top.array)
        if not top.args or not gaps.any():
            masks[pending.pop()] = gaps
        elif waiting := [arg for arg in top.args if arg not in masks]:
            pending.extend(waiting)
        else:
            if top.op in ELEMENTWISE:
                gaps &= np.any([np.broadcast_to(masks[arg], top.shape) for arg in top.args], axis=0)
            elif any((np.isnan(arg.array) & ~masks[arg]).any() for arg in top.args):
                gaps = np.zeros(top.shape, dtype=bool)
            masks[pending.pop()] = gaps
    return masks[node]


def refuse(node: Node, bad: Array, rule: str, span: Span, fix: str | None = None, core: int = 0) -> Error:
    """The error for the first number, vector or matrix (of `core` axes) that `bad` marks in a constant."""
    event = node.shape[node.ndim - core :]
    width = int(np.prod(event))
    first = int(np.flatnonzero(bad)[0]) * width
    wide = (*np.shape(bad), *event)
    ids = np.broadcast_to(np.arange(node.size).reshape(node.shape), wide).flat[first : first + width]
    numbers = node.array.flat[ids]
    source = cell(node, int(ids[np.argmax(~np.isfinite(numbers))]))
    shown = ", ".join(f"{number:.12g}" for number in numbers[:8]) + (", ..." if width > 8 else "")
    if "whole" in rule and not core and shown.isdigit() and numbers[0] % 1:
        shown, fix = repr(float(numbers[0])), fix or "To round x, write floor(x + 0.5)."
    if core:
        shown = f"[{shown}]" + (f" (sum {numbers.sum():.8g})" if core == 1 and "sum" in rule else "")
    if source and not core and (not node.args or "is missing" in source):
        return fault(node)(f"{source}, but {rule}", span, fix)
    return fault(node)(f"{rule}, but is {shown}" + (f", where {source}" if source else ""), span, fix)


def require_finite(roots: Iterable[Node], what: str, span: Span, bounds: Iterable[Node] = ()) -> None:
    """No gap or infinity may enter a density; only `bounds`, and a number that `where` picks, may be infinite."""
    nodes = walk(roots)
    choices = [arg for node in nodes if node.op == "where" for arg in node.args]
    allowed = {*bounds, *(arg for arg in choices if arg.op == "number" or (arg.op == "log" and not arg.from_data))}
    for node in nodes:
        if node.op == "divide" and not choices and (below := node.args[1]).is_constant and not below.array.any():
            fix = "A column that never varies has an sd of 0." if below.op == "sqrt" else None
            raise fault(below)(f"{what} divides by zero", span, fix)
        if node.is_constant and (bad := np.isnan(node.array) if node in allowed else ~np.isfinite(node.array)).any():
            gap = missing(node)[bad].flat[0]
            fix = "Drop the row, or model the column with `impute name ~ Family(...)`." if gap else None
            raise refuse(
                node, bad, f"{what} needs a value there" if gap else f"each value in {what} must be finite", span, fix
            )
