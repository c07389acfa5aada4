"""Products, running sums, Cholesky factors and triangular solves.

Small cases are written out as expressions, so they fuse and differentiate like any other. Large ones
call a routine of `routines.py` on arrays in C order, and carry their own gradient.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import nan, prod

from bayes_pp.jit.algebra import add, apply, combine, div, mul, neg, sub, switch
from bayes_pp.jit.expr import POINT, Expr, const, node
from bayes_pp.jit.indexing import take
from bayes_pp.jit.tensor import (
    TINY,
    Computed,
    Index,
    Shape,
    Stored,
    Tensor,
    Terms,
    broadcast_shape,
    elementwise,
    filled,
    pattern_of,
    reduce_dims,
    reshape,
    row_major,
    shuffle,
    total,
)

_SMALLEST_FOR_BLAS = 17
_LARGEST_UNROLLED_SOLVE = 8
_BEYOND_CACHE = 1_000_000
_MOST_UNROLLED_COLUMNS = 48


@dataclass(frozen=True)
class Routine:
    """A call `name(result, *arrays, *sizes)`, and the cotangents of its inputs given its result and cotangent."""

    name: str
    sizes: tuple[int, ...]
    shape: Shape
    gradient: Callable[[Tensor, Tensor], Sequence[Tensor]]

    def pull_back(self, result: Expr, cotangent: Expr) -> list[Terms]:
        """What to add to the cotangent of each input array."""
        parts = self.gradient(Stored(self.shape, result), Stored(self.shape, cotangent))
        return [part.terms(row_major(part.shape)) for part in parts]

    def __call__(self, *inputs: Tensor) -> Tensor:
        arrays = tuple(x.dense() for x in inputs)
        return Stored(self.shape, node("routine", arrays, (prod(self.shape), self), (), POINT))


def transpose(x: Tensor) -> Tensor:
    """Swap the last two dimensions."""
    ndim = len(x.shape)
    return shuffle(x, [*range(ndim - 2), ndim - 1, ndim - 2])


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product of matrices, or of stacks of them."""
    (rows, inner), (same, columns) = a.shape[-2:], b.shape[-2:]
    if inner != same:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
    if prod(batch) == 1 and min(rows, inner, columns) >= _SMALLEST_FOR_BLAS:

        def gradient(result: Tensor, cotangent: Tensor) -> list[Tensor]:
            return [matmul(cotangent, transpose(b)), matmul(transpose(a), cotangent)]

        return Routine("matmul", (rows, inner, columns), (*batch, rows, columns), gradient)(a, b)

    def term(index: Index) -> Expr:
        return mul(a.broadcast_at(index[:-1]), b.broadcast_at(index[:-3] + index[-2:]))

    products = Tensor((*batch, rows, inner, columns), term)
    if products.size == rows * inner >= _BEYOND_CACHE and inner <= _MOST_UNROLLED_COLUMNS:
        # Value and gradient then share one pass over the matrix.
        products.pattern = (*pattern_of((*batch, rows)), None, None)
    return reduce_dims(products, [len(batch) + 1], total)


def cumsum(x: Tensor, dim: int) -> Tensor:
    """Running sums along `dim`."""
    ndim = len(x.shape)
    if x.pattern[dim] is None:

        def element(index: Index) -> Expr:
            before = range(int(index[dim].attr) + 1)
            return combine("add", (x.at((*index[:dim], const(at), *index[dim + 1 :])) for at in before))

        return Computed(x.shape, element, x.pattern)
    order = [*(other for other in range(ndim) if other != dim), dim]
    return shuffle(_running_sums(shuffle(x, order), backwards=False), [order.index(other) for other in range(ndim)])


def _running_sums(x: Tensor, backwards: bool) -> Tensor:
    sizes = (prod(x.shape[:-1]), x.shape[-1], int(backwards))
    return Routine("cumsum", sizes, x.shape, lambda _, cotangent: [_running_sums(cotangent, not backwards)])(x)


def _lower(x: Tensor, diagonal: float) -> Tensor:
    """The lower triangle, with the diagonal scaled."""

    def element(index: Index) -> Expr:
        row, column = index[-2:]
        weight = switch(apply("eq", row, column), diagonal, apply("lt", column, row))
        return switch(weight, mul(weight, x.at(index)), 0)

    return Computed(x.shape, element)


def _entry(x: Tensor, *position: int) -> Tensor:
    """One element of each matrix in a stack."""
    return Tensor(x.shape[:-2], lambda index: x.at((*index, *map(const, position))))


def _from_entries(shape: Shape, entry: Callable[[int, int], Tensor]) -> Tensor:
    def element(index: Index) -> Expr:
        return entry(int(index[-2].attr), int(index[-1].attr)).broadcast_at(index[:-2])

    return Computed(shape, element, (*pattern_of(shape[:-2]), None, None))


def _minus_product(x: Expr, a: Expr, b: Expr) -> Expr:
    return sub(x, mul(a, b))


def cholesky(x: Tensor) -> Tensor:
    """The lower factor, from the lower triangle. A matrix that is not positive definite gives NaN."""
    order = x.shape[-1]

    @cache
    def entry(row: int, column: int) -> Tensor:
        rest = _entry(x, row, column)
        for at in range(column):
            rest = elementwise(_minus_product, rest, entry(row, at), entry(column, at))
        if row == column:
            return elementwise(lambda pivot: apply("sqrt", switch(apply("lt", 0, pivot), pivot, nan)), rest)
        return elementwise(div, rest, entry(column, column))

    def checked(row: int, column: int) -> Tensor:
        # A failure anywhere reaches the last pivot.
        value = entry(row, column) if column <= row else filled((), const(0))
        return elementwise(lambda a, last: switch(apply("eq", last, last), a, nan), value, entry(order - 1, order - 1))

    def gradient(factor: Tensor, cotangent: Tensor) -> list[Tensor]:
        # Murray (2016), "Differentiation of the Cholesky decomposition".
        middle = _lower(matmul(transpose(factor), _lower(cotangent, 1)), 0.5)
        half = _solve_rows(factor, middle, transposed=True)
        whole = _solve_rows(factor, transpose(half), transposed=True)
        return [_lower(elementwise(add, whole, transpose(whole)), 0.5)]

    if order <= TINY:
        return _from_entries(x.shape, checked)
    return Routine("cholesky", (prod(x.shape[:-2]), order), x.shape, gradient)(x)


def _solve_rows(lower: Tensor, rows: Tensor, transposed: bool) -> Tensor:
    """Solve for each row of `rows` as a right-hand side. Both stacks have one shape."""

    def gradient(solution: Tensor, cotangent: Tensor) -> list[Tensor]:
        back = _solve_rows(lower, cotangent, not transposed)
        left, right = (solution, back) if transposed else (back, solution)
        return [_lower(elementwise(neg, matmul(transpose(left), right)), 1), back]

    sizes = (prod(rows.shape[:-2]), rows.shape[-1], rows.shape[-2], int(transposed))
    return Routine("solve", sizes, rows.shape, gradient)(lower, rows)


def _substitute(lower: Tensor, rows: Tensor, transposed: bool) -> Tensor:
    """As `_solve_rows`, written out."""
    order = rows.shape[-1]
    solved: dict[int, Tensor] = {}

    def coefficient(row: int, column: int) -> Tensor:
        entry = _entry(lower, max(row, column), min(row, column))
        return reshape(entry, (*entry.shape, 1))

    for row in reversed(range(order)) if transposed else range(order):
        rest = take(rows, [*[slice(None)] * (len(rows.shape) - 1), filled((), const(row))])
        for column, known in solved.items():
            rest = elementwise(_minus_product, rest, coefficient(row, column), known)
        solved[row] = elementwise(div, rest, coefficient(row, row))
    return Computed(rows.shape, lambda index: solved[int(index[-1].attr)].at(index[:-1]), (*solved[0].pattern, None))


def solve_triangular(a: Tensor, b: Tensor, lower: bool, unit_diagonal: bool) -> Tensor:
    """Solve `a @ x = b` for matrices, or stacks of them."""
    if unit_diagonal:
        given = a
        a = Computed(a.shape, lambda index: switch(apply("eq", *index[-2:]), 1, given.at(index)))
    factor = a if lower else transpose(a)
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
    order, count = b.shape[-2:]
    rows = Tensor((*batch, count, order), transpose(b).broadcast_at)
    if order <= TINY or (order <= _LARGEST_UNROLLED_SOLVE and rows.pattern[-1] is None):
        return transpose(_substitute(factor, rows, not lower))
    if prod(a.shape[:-2]) == 1:
        together = reshape(rows, (rows.size // order, order))
        return transpose(reshape(_solve_rows(reshape(factor, (order, order)), together, not lower), rows.shape))
    return transpose(_solve_rows(Tensor((*batch, order, order), factor.broadcast_at), rows, not lower))
