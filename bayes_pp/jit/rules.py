"""One rule for each of PyTensor's tensor operations, by class name."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.subtensor import unflatten_index_variables

from bayes_pp.jit import indexing, linalg
from bayes_pp.jit.algebra import address, apply, combine, div, exp, neg, reduce_along, sub, truth
from bayes_pp.jit.evaluate import evaluate
from bayes_pp.jit.expr import CONSTANT, Axes, Expr, UnsupportedError, const
from bayes_pp.jit.expr import node as raw_node
from bayes_pp.jit.logarithms import log_sum_exp, shift_for_exp
from bayes_pp.jit.scalars import scalar_function
from bayes_pp.jit.tensor import (
    Index,
    Stored,
    Tensor,
    broadcast_shape,
    concatenate,
    elementwise,
    filled,
    product_of,
    reduce_dims,
    reshape,
    shuffle,
    total,
)

type Rule = Callable[..., Tensor | Sequence[Tensor]]

# On data alone, these are left to their own implementation.
BETTER_IN_NUMPY = frozenset({"Dot", "CumOp", "Cholesky", "SolveTriangular", "CholeskySolve"})


def constant_tensor(value: Any) -> Tensor:
    """A NumPy value, with what is regular about it kept in sight."""
    value = np.array(value)
    if value.dtype.kind not in "biuf":
        raise UnsupportedError(f"a constant of type {value.dtype}")
    flat = value.reshape(-1)
    if flat.size <= 1 or (flat == flat[0]).all():
        return filled(value.shape, const(flat[0] if flat.size else 0))
    if value.ndim == 1 and value.dtype.kind == "i" and (np.diff(flat.astype(np.int64)) == 1).all():
        return Tensor(value.shape, lambda index: address(index, [1], int(flat[0])))
    stored = Stored(value.shape, raw_node("table", (), (flat.size, lambda: flat), ()))

    def element(index: Index) -> Expr:
        if all(at.op == "const" for at in index):
            return const(value[tuple(int(at.attr) for at in index)])
        return stored.at(index)

    return Tensor(value.shape, element)


def constant_value(x: Tensor) -> np.ndarray:
    """The value of a tensor that must be known while compiling, such as a shape or the end of a slice."""
    if not x.shape and x.at(()).op == "const":
        return np.array(x.at(()).attr)
    flat = x.dense()
    if flat.level != CONSTANT:
        raise UnsupportedError("a shape or slice that is not static")
    ((_, value),) = evaluate([flat])
    return value.reshape(x.shape)


def _integers(x: Tensor) -> list[int]:
    return [int(value) for value in constant_value(x).reshape(-1)]


def _stack(scalars: Sequence[Tensor]) -> Tensor:
    return concatenate([shuffle(x, ["x"]) for x in scalars], 0) if scalars else filled((0,), const(0))


def _elemwise(node: Apply, *inputs: Tensor) -> Tensor:
    dtype = node.outputs[0].type.dtype
    function = scalar_function(getattr(node.op, "scalar_op", node.op), [x.type.dtype for x in node.inputs], dtype)

    def rounded(*args: Expr) -> Expr:
        # PyTensor gives some literals, and so functions of them, a narrow type.
        result = function(*args)
        return const(np.dtype(dtype).type(result.attr)) if result.op == "const" else result

    return elementwise(rounded if dtype in ("float16", "float32") else function, *inputs)


def _any(values: Sequence[Expr], axes: Axes) -> Expr:
    found = const(0)
    for value in values:
        found = apply("or", found, truth(value))
    return truth(total([found], axes))


def _largest(values: Sequence[Expr], axes: Axes) -> Expr:
    return reduce_along("maximum", combine("maximum", values), axes)


_FOLDS: dict[str, Callable[[Sequence[Expr], Axes], Expr]] = {
    "Add": total,
    "Mul": product_of,
    "Maximum": _largest,
    "Minimum": lambda values, axes: neg(_largest([neg(x) for x in values], axes)),
    "OR": _any,
    "AND": lambda values, axes: apply("not", _any([apply("not", truth(x)) for x in values], axes)),
}


def _dims(node: Apply, x: Tensor) -> list[int]:
    ndim = len(x.shape)
    return list(range(ndim)) if node.op.axis is None else [dim % ndim for dim in node.op.axis]


def _reduce(node: Apply, x: Tensor) -> Tensor:
    name = type(node.op.scalar_op).__name__
    if name not in _FOLDS or (name in ("AND", "OR") and node.outputs[0].type.dtype != "bool"):
        raise UnsupportedError(str(node.op))
    return reduce_dims(x, _dims(node, x), _FOLDS[name])


def _softmax(node: Apply, x: Tensor, logarithm: bool) -> Tensor:
    dims = _dims(node, x)
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    restore: list[int | str] = [kept.index(dim) if dim in kept else "x" for dim in range(len(x.shape))]
    shifted = elementwise(sub, x, shuffle(reduce_dims(x, dims, shift_for_exp), restore))
    powers = elementwise(exp, shifted)
    sums = shuffle(reduce_dims(powers, dims, total), restore)
    if logarithm:
        return elementwise(sub, shifted, elementwise(partial(apply, "log"), sums))
    return elementwise(div, powers, sums)


def _check(node: Apply, x: Tensor, *conditions: Tensor) -> Tensor:
    passed = _FOLDS["AND"]([condition.at(()) for condition in conditions], ())
    if "float" in node.outputs[0].type.dtype:
        return elementwise(lambda value: apply("guard", passed, value, -math.inf), x)
    if passed.op == "const" and passed.attr:
        return x
    raise UnsupportedError(f"{node.op} on integers")


def _key(node: Apply, inputs: Sequence[Tensor]) -> indexing.Key:
    variables = node.inputs[len(node.inputs) - len(inputs) :]
    key: list[slice | Tensor] = []
    for entry in unflatten_index_variables(range(len(inputs)), node.op.idx_list):
        if isinstance(entry, slice):
            ends = (entry.start, entry.stop, entry.step)
            key.append(slice(*(None if at is None else int(constant_value(inputs[at])) for at in ends)))
        elif variables[entry].type.dtype == "bool":
            for positions in np.nonzero(constant_value(inputs[entry])):
                key.append(constant_tensor(positions))
        else:
            key.append(inputs[entry])
    return key


def _update(node: Apply, x: Tensor, y: Tensor, *rest: Tensor) -> Tensor:
    key = _key(node, rest)
    if node.op.set_instead_of_inc:
        return indexing.assign(x, key, y)
    if getattr(node.op, "ignore_duplicates", False):
        return indexing.assign(x, key, elementwise(partial(apply, "add"), indexing.take(x, key), y))
    return indexing.increment(x, key, y)


def _reshape(node: Apply, x: Tensor, shape: Tensor) -> Tensor:
    lengths = _integers(shape)
    rest = math.prod(length for length in lengths if length != -1)
    return reshape(x, tuple(x.size // rest if length == -1 else length for length in lengths))


def _join_dims(node: Apply, x: Tensor) -> Tensor:
    start, stop = node.op.start_axis, node.op.start_axis + node.op.n_axes
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def _split_dims(node: Apply, x: Tensor, lengths: Tensor) -> Tensor:
    return reshape(x, (*x.shape[: node.op.axis], *_integers(lengths), *x.shape[node.op.axis + 1 :]))


def _repeat(node: Apply, x: Tensor, repeats: Tensor) -> Tensor:
    positions = np.repeat(np.arange(x.shape[node.op.axis]), _integers(repeats))
    return indexing.take(x, [*[slice(None)] * node.op.axis, constant_tensor(positions)])


def _split(node: Apply, x: Tensor, sizes: Tensor) -> list[Tensor]:
    ends = [0, *accumulate(_integers(sizes))]
    before = [slice(None)] * (node.op.axis % len(x.shape))
    return [indexing.take(x, [*before, slice(start, stop)]) for start, stop in pairwise(ends)]


def _cumulative(node: Apply, x: Tensor) -> Tensor:
    if node.op.mode != "add":
        raise UnsupportedError("cumprod")
    if node.op.axis is None:
        return linalg.cumsum(reshape(x, (x.size,)), 0)
    return linalg.cumsum(x, node.op.axis % len(x.shape))


def _core(node: Apply) -> Any:
    return getattr(node.op, "core_op", node.op)


def _cholesky(node: Apply, x: Tensor) -> Tensor:
    if not x.size:
        return x
    return linalg.cholesky(x) if _core(node).lower else linalg.transpose(linalg.cholesky(linalg.transpose(x)))


def _solve(node: Apply, a: Tensor, b: Tensor) -> Tensor:
    op = _core(node)
    columns = reshape(b, (*b.shape, 1)) if op.b_ndim == 1 else b
    if not b.size:
        result = filled((*broadcast_shape([a.shape[:-2], columns.shape[:-2]]), *columns.shape[-2:]), const(0))
    elif type(op).__name__ == "CholeskySolve":
        factor = a if op.lower else linalg.transpose(a)
        half = linalg.solve_triangular(factor, columns, lower=True, unit_diagonal=False)
        result = linalg.solve_triangular(linalg.transpose(factor), half, lower=False, unit_diagonal=False)
    else:
        result = linalg.solve_triangular(a, columns, op.lower, op.unit_diagonal)
    return reshape(result, result.shape[:-1]) if op.b_ndim == 1 else result


def _same(node: Apply, x: Tensor, *rest: Tensor) -> Tensor:
    return x


def _lengths(shape: Sequence[Tensor]) -> list[int]:
    return [int(constant_value(length)) for length in shape]


# These take stacks as they take single matrices, so they also serve inside Blockwise.
_BATCHED: dict[str, Rule] = {
    "Dot": lambda node, a, b: linalg.matmul(a, b),
    "Cholesky": _cholesky,
    "SolveTriangular": _solve,
    "CholeskySolve": _solve,
}
_RULES: dict[str, Rule] = {
    **_BATCHED,
    "Elemwise": _elemwise,
    "ScalarOp": _elemwise,
    "CAReduce": _reduce,
    "CheckAndRaise": _check,
    "DimShuffle": lambda node, x: shuffle(x, node.op.new_order),
    "Reshape": _reshape,
    "JoinDims": _join_dims,
    "SplitDims": _split_dims,
    "Repeat": _repeat,
    "Shape": lambda node, x: _stack([filled((), const(length)) for length in x.shape]),
    "Shape_i": lambda node, x: filled((), const(x.shape[node.op.i])),
    "Alloc": lambda node, x, *shape: Tensor(_lengths(shape), x.broadcast_at),
    "AllocEmpty": lambda node, *shape: filled(_lengths(shape), const(0)),
    "MakeVector": lambda node, *scalars: _stack(scalars),
    "Join": lambda node, *parts: concatenate(parts, node.op.axis % len(parts[0].shape)),
    "Split": _split,
    "ExtractDiag": lambda node, x: indexing.diagonal(x, node.op.offset, node.op.axis1, node.op.axis2),
    "CumOp": _cumulative,
    "Softmax": partial(_softmax, logarithm=False),
    "LogSoftmax": partial(_softmax, logarithm=True),
    "LogSumExp": lambda node, x: reduce_dims(x, _dims(node, x), log_sum_exp),
    "LogAddExp": lambda node, *inputs: elementwise(lambda *values: log_sum_exp(values), *inputs),
    **dict.fromkeys(("Subtensor", "AdvancedSubtensor"), lambda node, x, *rest: indexing.take(x, _key(node, rest))),
    **dict.fromkeys(("IncSubtensor", "AdvancedIncSubtensor"), _update),
    **dict.fromkeys(("ZeroGrad", "DisconnectedGrad"), lambda node, x: elementwise(partial(apply, "detach"), x)),
    **dict.fromkeys(("SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "TypeCastingOp", "DeepCopyOp"), _same),
}


def rule_for(op: Any) -> Rule:
    """The rule for an op, or for the nearest class that it derives from."""
    table, core = (_BATCHED, op.core_op) if hasattr(op, "core_op") else (_RULES, op)
    for kind in type(core).__mro__:
        if kind.__name__ in table:
            return table[kind.__name__]
    raise UnsupportedError(str(op))
