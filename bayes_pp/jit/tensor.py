"""Tensors of static shape, as functions from an index to an expression.

Beside a long axis, short ones are unrolled: rows x 3 becomes three expressions along the rows, and all
work on a row lands in one vectorised loop. A computed tensor read in any other way goes through an array.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, product
from math import prod

from bayes_pp.jit.algebra import address, apply, combine, load, mul, reduce_along, switch
from bayes_pp.jit.expr import Axes, Axis, Expr, array, const, counter

type Shape = tuple[int, ...]
type Index = tuple[Expr, ...]
# For each dimension its loop axis, or None where it is unrolled.
type Pattern = tuple[Axis | None, ...]
type Terms = list[tuple[Expr, Expr]]

TINY = 4
_LONG = 32
_MOST_UNROLLED = 16


@lru_cache(maxsize=1024)
def pattern_of(shape: Shape) -> Pattern:
    """Which dimensions of that shape are loops."""
    if prod(shape) <= TINY:
        return (None,) * len(shape)
    budget = _MOST_UNROLLED if max(shape) >= _LONG else 1
    pattern: list[Axis | None] = [None] * len(shape)
    for dim in sorted(range(len(shape)), key=shape.__getitem__):
        if shape[dim] <= budget:
            budget //= shape[dim]
        else:
            pattern[dim] = Axis(shape[dim], sum(axis is not None and axis.length == shape[dim] for axis in pattern))
    return tuple(pattern)


def indices(shape: Shape, pattern: Pattern | None = None) -> Iterator[Index]:
    """Indices that together cover the shape once."""
    pairs = zip(shape, pattern_of(shape) if pattern is None else pattern, strict=True)
    return product(*([counter(axis)] if axis else [const(at) for at in range(length)] for length, axis in pairs))


def row_major(shape: Shape) -> Shape:
    """The strides of C order."""
    return tuple(prod(shape[dim + 1 :]) for dim in range(len(shape)))


def longest_last(shape: Shape) -> Shape:
    """Strides under which the vectorised dimension is contiguous."""
    order = sorted(range(len(shape)), key=shape.__getitem__)
    strides = dict(zip(order, row_major(tuple(shape[dim] for dim in order)), strict=True))
    return tuple(strides[dim] for dim in range(len(shape)))


class Tensor:
    """A view: nothing is built until an element is asked for."""

    def __init__(self, shape: Sequence[int], element: Callable[[Index], Expr]) -> None:
        self.shape = tuple(shape)
        self.size = prod(self.shape)
        self.at = element
        self.pattern = pattern_of(self.shape)

    def terms(self, strides: Shape, offset: int = 0) -> Terms:
        """Every element with its address."""
        return [(self.at(index), address(index, strides, offset)) for index in indices(self.shape, self.pattern)]

    def dense(self) -> Expr:
        """The elements as an array in C order."""
        return array(self.size, "set", self.terms(row_major(self.shape)))

    def broadcast_at(self, index: Index) -> Expr:
        """The element that broadcasting puts at `index`."""
        own = index[len(index) - len(self.shape) :]
        return self.at(tuple(const(0) if length == 1 else at for at, length in zip(own, self.shape, strict=True)))


class Stored(Tensor):
    """An array read in C order."""

    def __init__(self, shape: Sequence[int], source: Expr) -> None:
        strides = row_major(tuple(shape))
        super().__init__(shape, lambda index: load(source, address(index, strides)))
        self.source = source

    def dense(self) -> Expr:
        return self.source


class Computed(Tensor):
    """A tensor whose elements are built at once, and once only."""

    def __init__(self, shape: Shape, element: Callable[[Index], Expr], pattern: Pattern | None = None) -> None:
        pattern = pattern_of(shape) if pattern is None else pattern
        cells = {index: element(index) for index in indices(shape, pattern)}
        distinct = set(cells.values())
        uniform = len(distinct) == 1 and not next(iter(distinct)).axes
        stored: list[Expr] = []

        def at(index: Index) -> Expr:
            if index in cells:
                return cells[index]
            if uniform:
                return next(iter(distinct))
            strides = longest_last(shape)
            if not stored:
                stored.append(array(prod(shape), "set", ((x, address(key, strides)) for key, x in cells.items())))
            return load(stored[0], address(index, strides))

        super().__init__(shape, at)
        self.pattern = pattern


def filled(shape: Sequence[int], value: Expr) -> Tensor:
    """One value everywhere."""
    return Tensor(shape, lambda index: value)


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape of an elementwise result."""
    ndim = max(map(len, shapes))
    columns = [set(lengths) - {1} for lengths in zip(*((1,) * (ndim - len(s)) + s for s in shapes), strict=True)]
    if any(len(lengths) > 1 for lengths in columns):
        raise ValueError(f"shapes {list(shapes)} do not broadcast together")
    return tuple(lengths.pop() if lengths else 1 for lengths in columns)


def elementwise(function: Callable[..., Expr], *tensors: Tensor) -> Tensor:
    """`function` of each element, with broadcasting."""
    shape = broadcast_shape([x.shape for x in tensors])
    return Computed(shape, lambda index: function(*(x.broadcast_at(index) for x in tensors)))


def shuffle(x: Tensor, order: Sequence[int | str]) -> Tensor:
    """Reorder dimensions, insert one for each "x", and drop those of length 1 that are not named."""
    sources = [order.index(dim) if dim in order else None for dim in range(len(x.shape))]
    shape = [x.shape[dim] if isinstance(dim, int) else 1 for dim in order]
    return Tensor(shape, lambda index: x.at(tuple(const(0) if at is None else index[at] for at in sources)))


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The same elements in C order, under another shape."""
    if prod(shape) != x.size:
        raise ValueError(f"cannot reshape {x.shape} to {shape}")
    kept = [dim for dim, length in enumerate(x.shape) if length != 1]
    if [x.shape[dim] for dim in kept] == [length for length in shape if length != 1]:
        return shuffle(x, ["x" if length == 1 else kept.pop(0) for length in shape])
    if len(x.shape) == 1:
        return Tensor(shape, lambda index: x.at((address(index, row_major(shape)),)))
    return Stored(shape, x.dense())


def concatenate(parts: Sequence[Tensor], dim: int) -> Tensor:
    """The parts, one after another along `dim`."""
    parts = [part for part in parts if part.size] or parts
    starts = [0, *accumulate(part.shape[dim] for part in parts)]
    shape = (*parts[0].shape[:dim], starts[-1], *parts[0].shape[dim + 1 :])
    strides = longest_last(shape)
    stored: list[Expr] = []

    def at(index: Index) -> Expr:
        if index[dim].op == "const":
            start, part = next(
                (a, x) for a, x in zip(starts, parts, strict=False) if index[dim].attr < a + x.shape[dim]
            )
            return part.at((*index[:dim], const(index[dim].attr - start), *index[dim + 1 :]))
        if not stored:
            terms = (x.terms(strides, start * strides[dim]) for start, x in zip(starts, parts, strict=False))
            stored.append(array(prod(shape), "set", (term for group in terms for term in group)))
        return load(stored[0], address(index, strides))

    joined = Tensor(shape, at)
    if len(parts) == joined.size:
        # A stack of scalars is mostly reduced at once, and then needs no array.
        joined.pattern = (None,) * len(shape)
    return parts[0] if len(parts) == 1 else joined


def reduce_dims(x: Tensor, dims: Sequence[int], fold: Callable[[list[Expr], Axes], Expr]) -> Tensor:
    """Remove `dims` by `fold`, which is given the unrolled elements and the axes that they run along."""
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    groups: dict[Index, list[Expr]] = {}
    for index in indices(x.shape, x.pattern):
        groups.setdefault(tuple(index[dim] for dim in kept), []).append(x.at(index))
    axes = tuple(axis for dim in dims if (axis := x.pattern[dim]))
    shape = tuple(x.shape[dim] for dim in kept)
    pattern = tuple(x.pattern[dim] for dim in kept) if x.size else None
    return Computed(shape, lambda index: fold(groups.get(index, []), axes), pattern)


def total(values: Sequence[Expr], axes: Axes) -> Expr:
    """A sum."""
    return reduce_along("add", combine("add", values), axes)


def product_of(values: Sequence[Expr], axes: Axes) -> Expr:
    """A product, arranged so that its gradient is right when a factor is zero."""
    factor = combine("mul", values)
    if not axes:
        return factor
    zero = apply("eq", factor, 0)
    zeros = total([zero], axes)
    lone_zero = switch(apply("eq", zeros, 1), total([switch(zero, factor, 0)], axes), 0)
    return mul(reduce_along("mul", switch(zero, 1, factor), axes), switch(zeros, lone_zero, 1))
