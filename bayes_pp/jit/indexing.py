"""NumPy's indexing, for reading and for updating."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayes_pp.jit.algebra import add, address, apply, load, switch
from bayes_pp.jit.expr import POINT, Expr, UnsupportedError, array, const, linear_form, node, span
from bayes_pp.jit.tensor import (
    TINY,
    Computed,
    Index,
    Shape,
    Stored,
    Tensor,
    broadcast_shape,
    indices,
    longest_last,
    row_major,
)

type Key = Sequence[slice | Tensor]


def _in_range(index: Expr, length: int) -> Expr:
    """A position counted from the start. Data is checked when bound; an index from the point is clamped."""
    low, high = span(index)
    if low >= 0 and high < length:
        return index
    if index.level < POINT:
        return apply("checked_index", index, length)
    wrapped = switch(apply("lt", index, 0), add(index, length), index)
    return switch(apply("le", 0, wrapped), apply("minimum", wrapped, length - 1), 0)


def _selection(shape: Shape, key: Key) -> tuple[Shape, Callable[[Index], Index]]:
    """The shape of `x[key]`, and where in `x` each of its elements lies."""
    key = [*key, *[slice(None)] * (len(shape) - len(key))]
    ranges = {dim: range(shape[dim])[entry] for dim, entry in enumerate(key) if isinstance(entry, slice)}
    picks = {dim: entry for dim, entry in enumerate(key) if isinstance(entry, Tensor)}
    picked = broadcast_shape([(), *(entry.shape for entry in picks.values())])
    # The dimensions of index arrays stay in place if the arrays are adjacent, and otherwise come first.
    start = min(picks) if picks and max(picks) - min(picks) < len(picks) else 0
    lengths = [len(steps) for steps in ranges.values()]

    def source(index: Index) -> Index:
        inner = index[start : start + len(picked)]
        sliced = zip(ranges.items(), index[:start] + index[start + len(picked) :], strict=True)
        found = {dim: address([at], [steps.step], steps.start) for (dim, steps), at in sliced}
        found |= {dim: _in_range(entry.broadcast_at(inner), shape[dim]) for dim, entry in picks.items()}
        return tuple(found[dim] for dim in range(len(shape)))

    result = (*lengths[:start], *picked, *lengths[start:])
    if math.prod(result) and not math.prod(shape):
        raise IndexError("cannot index an empty axis")
    return result, source


def take(x: Tensor, key: Key) -> Tensor:
    """`x[key]`."""
    shape, source = _selection(x.shape, key)

    def element(outer: Index) -> Expr:
        index = source(outer)
        irregular = [dim for dim, at in enumerate(index) if linear_form(at) is None]
        if len(irregular) != 1:
            return x.at(index)
        (dim,) = irregular
        if x.shape[dim] > TINY and (x.pattern[dim] or not any(x.pattern)):
            return x.at(index)
        # Choosing among a few values keeps them in registers, and their gradient needs no scatter.
        choices = [x.at((*index[:dim], const(at), *index[dim + 1 :])) for at in range(x.shape[dim])]
        result = choices.pop()
        for at, choice in enumerate(choices):
            result = switch(apply("eq", index[dim], at), choice, result)
        return result

    return Tensor(shape, element)


def _scattered(shape: Shape, strides: Shape, key: Key, y: Tensor) -> list[tuple[Expr, Expr]]:
    selected, source = _selection(shape, key)
    terms = []
    for index in indices(selected):
        position = address(source(index), strides)
        axes = tuple(sorted({axis for at in index for axis in at.axes}))
        if position.axes != axes:
            # An index that repeats along an axis must still be visited at every position of that axis.
            position = node("spread", (position,), axes, axes)
        terms.append((y.broadcast_at(index), position))
    return terms


def increment(x: Tensor, key: Key, y: Tensor) -> Tensor:
    """`x` with `y` added at `key`, once for each time that an element is named."""
    strides = longest_last(x.shape)
    sums = array(x.size, "add", _scattered(x.shape, strides, key, y))
    return Computed(x.shape, lambda index: add(x.at(index), load(sums, address(index, strides))))


def assign(x: Tensor, key: Key, y: Tensor) -> Tensor:
    """`x` with `y` put at `key`. Where an element is named twice, the last value stays."""
    selected, source = _selection(x.shape, key)
    if not math.prod(selected):
        return x
    targets = Tensor(selected, lambda index: address(source(index), row_major(x.shape))).dense()
    if targets.level == POINT:
        raise UnsupportedError("set_subtensor at indices that depend on the point")
    size = x.size

    def invert(flat: np.ndarray) -> np.ndarray:
        origins = np.full(size, -1.0)
        origins[flat.astype(np.intp)] = np.arange(flat.size)
        return origins

    origins = Stored(x.shape, node("perform", (targets,), (size, invert), ()))
    values = Tensor(selected, y.broadcast_at).dense()

    def element(index: Index) -> Expr:
        origin = origins.at(index)
        return switch(apply("lt", origin, 0), x.at(index), load(values, apply("maximum", origin, 0)))

    return Computed(x.shape, element)


def diagonal(x: Tensor, offset: int, first: int, second: int) -> Tensor:
    """As `numpy.diagonal`."""
    starts = {first: max(-offset, 0), second: max(offset, 0)}
    others = [dim for dim in range(len(x.shape)) if dim not in starts]
    length = max(min(x.shape[dim] - start for dim, start in starts.items()), 0)

    def element(index: Index) -> Expr:
        found = dict(zip(others, index, strict=False))
        found |= {dim: address(index[-1:], [1], start) for dim, start in starts.items()}
        return x.at(tuple(found[dim] for dim in range(len(x.shape))))

    return Tensor([*(x.shape[dim] for dim in others), length], element)
