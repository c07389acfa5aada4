"""Array expressions with static shapes. Whatever depends on no unknown is computed as it is built."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from bayes_pp.graph.operations import (
    DENSITIES,
    ELEMENTWISE,
    LINEAR_ALGEBRA,
    REDUCTIONS,
    TESTS,
    Array,
    Shape,
    compute,
)

type Operand = Node | float | Array


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    """One value. A constant has `value`; it keeps `op` and `args` only so that an error can say where it came from."""

    op: str
    args: tuple[Node, ...]
    shape: Shape
    detail: Any = None
    value: Array | None = None
    unknowns: frozenset[str] = frozenset()
    from_data: bool = False
    """Whether other data could change it, as they cannot change a number in the model's text."""

    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    @property
    def array(self) -> Array:
        """The value of a node known to be constant."""
        assert self.value is not None
        return self.value

    def is_number(self, number: float) -> bool:
        """Whether the model's text alone fixes it to this one number."""
        return self.value is not None and not self.from_data and not self.shape and self.value == number

    def __repr__(self) -> str:
        return f"<{'constant' if self.is_constant else self.op} {self.shape} of {sorted(self.unknowns)}>"

    def __add__(self, other: Operand) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Node:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Node:
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return apply("divide", other, self)

    def __pow__(self, other: Operand) -> Node:
        return apply("power", self, other)

    def __neg__(self) -> Node:
        return apply("negative", self)


def number(value: Any) -> Node:
    """A constant that is part of the model itself."""
    array = np.asarray(value, dtype=float)
    return Node("number", (), array.shape, value=array)


def data(value: Any, origin: Any = None) -> Node:
    """A constant that other data would change. `origin` is the column it is, if any."""
    array = np.asarray(value, dtype=float)
    return Node("data", (), array.shape, origin, array, from_data=True)


def unknown(name: str, shape: Shape) -> Node:
    return Node("unknown", (), shape, name, unknowns=frozenset({name}))


def as_node(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else number(operand)


def cores(op: str, detail: Any, count: int) -> tuple[int, ...] | None:
    """For an operation that broadcasts: how many last axes of each argument it consumes."""
    if op in ELEMENTWISE:
        return (0,) * count
    if op in DENSITIES or op == "call":
        return detail.cores
    return LINEAR_ALGEBRA[op].cores if op in LINEAR_ALGEBRA else None


def _shape(op: str, detail: Any, args: tuple[Node, ...]) -> Shape:
    first = args[0].shape
    if (core := cores(op, detail, len(args))) is not None:
        outer = {arg.shape[: arg.ndim - c] for arg, c in zip(args, core, strict=True)} - {()}
        batch = np.broadcast_shapes(*outer) if len(outer) > 1 else next(iter(outer), ())
        if op in LINEAR_ALGEBRA:
            return batch + LINEAR_ALGEBRA[op].result(*(arg.shape[-c:] for arg, c in zip(args, core, strict=True)))
        return batch + detail.shape if op == "call" else batch
    match op:
        case "reshape" | "broadcast":
            return detail
        case "transpose":
            return tuple(first[axis] for axis in detail)
        case "take":
            return first[:detail] + args[1].shape + first[detail + 1 :]
        case "concatenate":
            return (*first[:detail], sum(arg.shape[detail] for arg in args), *first[detail + 1 :])
        case "scatter":
            return (*first[: detail[0]], detail[1], *first[detail[0] + 1 :])
    return first[:detail] + first[detail + 1 :] if op in REDUCTIONS else first


def _fold(op: str, detail: Any, args: tuple[Node, ...]) -> Array:
    arrays = [arg.array for arg in args]
    with np.errstate(all="ignore"):
        result = compute(op, detail, *arrays)
    # A missing value must stay missing through the operations that would make a number of it.
    deciding = arrays if op in TESTS else arrays[:1] if op == "where" else arrays[1:] if op == "take" else []
    for array in deciding:
        if (gaps := np.isnan(array)).any():
            after = args[0].ndim - detail - 1 if op == "take" else 0
            result = np.where(gaps.reshape(gaps.shape + (1,) * after), np.nan, result)
    return result


def _identity(op: str, args: tuple[Node, ...]) -> Node | None:
    if op in ("add", "subtract") and args[1].is_number(0):
        return args[0]
    if op in ("multiply", "divide", "power") and args[1].is_number(1):
        return args[0]
    if (op == "add" and args[0].is_number(0)) or (op == "multiply" and args[0].is_number(1)):
        return args[1]
    return None


def apply(op: str, *operands: Operand, detail: Any = None) -> Node:
    args = tuple(as_node(operand) for operand in operands)
    if (same := _identity(op, args)) is not None:
        return same
    constant = op not in DENSITIES and all(arg.value is not None for arg in args)
    return Node(
        op,
        args,
        _shape(op, detail, args),
        detail,
        _fold(op, detail, args) if constant else None,
        frozenset().union(*(arg.unknowns for arg in args)),
        any(arg.from_data for arg in args),
    )


def reshape(x: Node, shape: Sequence[int]) -> Node:
    if x.op == "reshape" and not x.is_constant:
        x = x.args[0]
    return x if x.shape == tuple(shape) else apply("reshape", x, detail=tuple(shape))


def expand(x: Node, axis: int) -> Node:
    """Insert an axis of length one."""
    axis %= x.ndim + 1
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def broadcast(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else apply("broadcast", x, detail=tuple(shape))


def transpose(x: Node, axes: Sequence[int] | None = None) -> Node:
    """Permute the axes; by default, swap the last two."""
    axes = tuple(axes) if axes is not None else (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
    return x if axes == tuple(range(x.ndim)) else apply("transpose", x, detail=axes)


def take(x: Node, index: Operand, axis: int = 0) -> Node:
    """Replace one axis by the axes of `index`, whose values are whole numbers in range."""
    return apply("take", x, index, detail=axis % x.ndim)


def part(x: Node, start: int, stop: int, axis: int = 0) -> Node:
    return x if (start, stop) == (0, x.shape[axis]) else take(x, np.arange(start, stop), axis)


def scatter(x: Node, index: Operand, size: int, axis: int = 0) -> Node:
    """Add the slices of `x` along an axis into `size` bins."""
    return apply("scatter", x, index, detail=(axis % x.ndim, size))


def concatenate(parts: Sequence[Node], axis: int = 0) -> Node:
    return parts[0] if len(parts) == 1 else apply("concatenate", *parts, detail=axis % parts[0].ndim)


def stack(parts: Sequence[Node], axis: int = 0) -> Node:
    shape = np.broadcast_shapes(*(p.shape for p in parts))
    return concatenate([expand(broadcast(p, shape), axis) for p in parts], axis)


def along(op: str, x: Node, axis: int = -1) -> Node:
    """A reduction or a scan."""
    return apply(op, x, detail=axis % x.ndim)


def total(x: Node) -> Node:
    return along("sum", reshape(x, (x.size,))) if x.shape else x


def diagonal(x: Node) -> Node:
    n = x.shape[-1]
    return take(reshape(x, (*x.shape[:-2], n * n)), np.arange(n) * (n + 1), -1)


def exp(x: Operand) -> Node:
    return apply("exp", x)


def sqrt(x: Operand) -> Node:
    return apply("sqrt", x)


def inv_logit(x: Operand) -> Node:
    return apply("inv_logit", x)


def softmax(x: Node) -> Node:
    return exp(along("log_softmax", x))


def where(condition: Operand, then: Operand, otherwise: Operand) -> Node:
    return apply("where", condition, then, otherwise)


def less(left: Operand, right: Operand) -> Node:
    return apply("less", left, right)


def log(operand: Operand) -> Node:
    """The logarithm, taken before a probability can round to 0 or 1."""
    x = as_node(operand)
    if x.is_constant:
        return apply("log", x)
    if x.op == "exp":
        return x.args[0]
    if x.op == "inv_logit":
        return -apply("softplus", -x.args[0])
    if x.op == "subtract" and x.args[0].is_number(1) and x.args[1].op == "inv_logit":
        return -apply("softplus", x.args[1].args[0])
    if x.op in ("reshape", "broadcast", "transpose", "concatenate"):
        return apply(x.op, *(log(arg) for arg in x.args), detail=x.detail)
    if x.op == "take" and x.args[0].size <= x.size:
        return take(log(x.args[0]), x.args[1], x.detail)
    return apply("log", x)
