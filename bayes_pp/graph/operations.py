"""What each operation of the graph means, stated once as NumPy code. Every value is a float64 array."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Shape = tuple[int, ...]


def _special(name: str) -> Callable[..., Array]:
    def call(*arrays: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(*arrays)

    return call


def _truth(test: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *arrays: test(*arrays).astype(float)


TESTS: dict[str, Callable[..., Array]] = {
    "less": _truth(np.less),
    "less_equal": _truth(np.less_equal),
    "equal": _truth(np.equal),
    "and": _truth(np.logical_and),
    "or": _truth(np.logical_or),
    "not": _truth(np.logical_not),
}

ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "negative": np.negative,
    "abs": np.abs,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "floor": np.floor,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "where": np.where,
    "inv_logit": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "erfc": _special("erfc"),
    "lgamma": _special("gammaln"),
    **TESTS,
}


def _matvec(matrix: Array, vector: Array) -> Array:
    # One matrix for many vectors is a single BLAS call.
    return vector @ matrix.T if matrix.ndim == 2 else (matrix @ vector[..., None])[..., 0]


def _cholesky(matrix: Array) -> Array:
    """NaN, not an exception, for a matrix that is not positive definite: it is a point of no density."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan) if matrix.ndim == 2 else np.stack([_cholesky(m) for m in matrix])


def _solve_lower(factor: Array, vector: Array) -> Array:
    if factor.size == factor.shape[-1] ** 2:
        from scipy.linalg import solve_triangular

        size = factor.shape[-1]
        solved = solve_triangular(
            factor.reshape(size, size), vector.reshape(-1, size).T, lower=True, check_finite=False
        )
        return solved.T.reshape(np.broadcast_shapes(factor.shape[:-1], vector.shape))
    # Forward substitution, for every matrix at once.
    solved = np.zeros(np.broadcast_shapes(factor.shape[:-1], vector.shape))
    for i in range(factor.shape[-1]):
        solved[..., i] = (vector[..., i] - np.vecdot(factor[..., i, :i], solved[..., :i])) / factor[..., i, i]
    return solved


def _inverse(matrix: Array) -> Array:
    root = _solve_lower(_cholesky(matrix)[..., None, :, :], np.eye(matrix.shape[-1]))
    return root @ root.mT


@dataclass(frozen=True)
class Linear:
    """A matrix operation on the last axes of its arguments, broadcast over the rest."""

    compute: Callable[..., Array]
    cores: tuple[int, ...]
    result: Callable[..., Shape]


LINEAR_ALGEBRA = {
    "matvec": Linear(_matvec, (2, 1), lambda matrix, vector: matrix[:1]),
    "matmul": Linear(np.matmul, (2, 2), lambda left, right: (left[0], right[1])),
    "cholesky": Linear(_cholesky, (2,), lambda matrix: matrix),
    "solve_lower": Linear(_solve_lower, (2, 1), lambda factor, vector: vector),
    # Of a positive definite matrix.
    "inverse": Linear(_inverse, (2,), lambda matrix: matrix),
}


@dataclass(frozen=True, eq=False)
class Routine:
    """The detail of a "call": NumPy code that broadcasts as a `Linear` does. No bound model holds one."""

    compute: Callable[..., Array]
    cores: tuple[int, ...]
    shape: Shape = ()
    cost: float = 1
    """Of one result, in elementwise operations."""


def _logsumexp(x: Array, axis: int, keepdims: bool = False) -> Array:
    top = np.max(x, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    total = np.log(np.sum(np.exp(x - top), axis=axis, keepdims=True)) + top
    return total if keepdims else np.squeeze(total, axis)


REDUCTIONS: dict[str, Callable[..., Array]] = {"sum": np.sum, "max": np.max, "logsumexp": _logsumexp}
"""Each drops the axis given as its detail."""

SCANS: dict[str, Callable[..., Array]] = {
    "cumsum": np.cumsum,
    "log_softmax": lambda x, axis: x - _logsumexp(x, axis, keepdims=True),
}
"""Each keeps the axis given as its detail."""

DENSITIES = ("logpdf", "logcdf", "logsf")
"""A family (the detail) at a value, given its parameters. SciPy or PyMC supplies the meaning, so they never fold."""


def _take(axis: int, x: Array, index: Array) -> Array:
    if not x.shape[axis]:  # the labels of a column that is all gaps
        x = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), np.nan)
    return np.take(x, index.astype(np.intp), axis=axis, mode="clip")


def _scatter(x: Array, index: Array, axis: int, size: int) -> Array:
    total = np.zeros((size, *x.shape[:axis], *x.shape[axis + 1 :]))
    np.add.at(total, index.astype(np.intp), np.moveaxis(x, axis, 0))
    return np.moveaxis(total, 0, axis)


STRUCTURAL: dict[str, Callable[..., Array]] = {
    "reshape": lambda shape, x: np.reshape(x, shape),
    "broadcast": lambda shape, x: np.broadcast_to(x, shape),
    "transpose": lambda axes, x: np.transpose(x, axes),
    "take": _take,
    "concatenate": lambda axis, *parts: np.concatenate(parts, axis=axis),
    "scatter": lambda detail, x, index: _scatter(x, index, *detail),
}


def compute(op: str, detail: Any, *arrays: Array) -> Array:
    """One operation on arrays. Callers silence NumPy's warnings: NaN and infinity are values here."""
    if op in ELEMENTWISE:
        result = ELEMENTWISE[op](*arrays)
    elif op in STRUCTURAL:
        result = STRUCTURAL[op](detail, *arrays)
    elif op in LINEAR_ALGEBRA:
        result = LINEAR_ALGEBRA[op].compute(*arrays)
    elif op == "call":
        result = detail.compute(*arrays)
    elif op in DENSITIES:
        result = detail.evaluate(op, *arrays)
    else:
        result = (REDUCTIONS.get(op) or SCANS[op])(arrays[0], axis=detail)
    return np.asarray(result)
