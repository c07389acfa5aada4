"""Our graphs as PyTensor's, and as machine code that is kept for the next data of the same shape."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayes_pp import graph as g
from bayes_pp import jit
from bayes_pp.graph import Array, Node
from bayes_pp.graph.operations import DENSITIES
from bayes_pp.mcmc import densities
from bayes_pp.mcmc.densities import Tensor

POINT = "~point"
"""The name of the unknown that compiled code is a function of."""

_KEPT_KERNELS = 64
_INLINE_SIZE = 16
_kernels: OrderedDict[Hashable, jit.Kernel] = OrderedDict()
# PyTensor and PyMC change global settings while they build a graph.
building = threading.RLock()


def _truth(test: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *args: test(*args).astype("float64")


def _matvec(matrix: Tensor, vector: Tensor) -> Tensor:
    return pt.dot(vector, matrix.T) if matrix.ndim == 2 < vector.ndim + 1 else pt.matvec(matrix, vector)


_PLAIN: dict[str, Callable[..., Tensor]] = {
    **{
        name: getattr(pt, name) for name in ("add", "abs", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh")
    },
    **{name: getattr(pt, name) for name in ("floor", "minimum", "maximum", "softplus", "log1mexp", "erfc", "matmul")},
    "subtract": pt.sub,
    "multiply": pt.mul,
    "divide": pt.true_div,
    "power": pt.pow,
    "negative": pt.neg,
    "inv_logit": pt.sigmoid,
    "lgamma": pt.gammaln,
    "where": pt.switch,
    "less": _truth(pt.lt),
    "less_equal": _truth(pt.le),
    "equal": _truth(pt.eq),
    "and": _truth(lambda a, b: pt.neq(a, 0) & pt.neq(b, 0)),
    "or": _truth(lambda a, b: pt.neq(a, 0) | pt.neq(b, 0)),
    "not": _truth(lambda a: pt.eq(a, 0)),
    "matvec": _matvec,
    "cholesky": densities.cholesky,
    "inverse": densities.inverse,
    "solve_lower": lambda factor, vector: pt.linalg.solve_triangular(factor, vector, lower=True, b_ndim=1),
}
_ALONG: dict[str, Callable[..., Tensor]] = {
    "sum": pt.sum,
    "max": pt.max,
    "cumsum": pt.cumsum,
    "logsumexp": pt.logsumexp,
    "log_softmax": pt.special.log_softmax,
}


def _run(node: Node) -> slice | None:
    """An index that the model's shapes alone fix to consecutive positions."""
    if node.op != "number" or node.ndim != 1 or not node.size:
        return None
    start = int(node.array[0])
    return slice(start, start + node.size) if np.array_equal(node.array, np.arange(start, start + node.size)) else None


def _reshape(x: Tensor, before: g.Shape, after: g.Shape) -> Tensor:
    if [n for n in before if n != 1] != [n for n in after if n != 1]:
        return x.reshape(after)
    axes = iter(axis for axis, n in enumerate(before) if n != 1)
    return x.dimshuffle(["x" if n == 1 else next(axes) for n in after])


def _operation(node: Node, tensors: Mapping[Node, Tensor], index: Callable[[Node, int], Any]) -> Tensor:
    op, detail, x = node.op, node.detail, tensors[node.args[0]]
    if op == "take":
        return x[(*(slice(None),) * detail, index(node.args[1], node.args[0].shape[detail]))]
    if op == "scatter":
        return pt.zeros(node.shape)[(*(slice(None),) * detail[0], index(node.args[1], detail[1]))].inc(x)
    args = [tensors[arg] for arg in node.args]
    if op in _PLAIN:
        return _PLAIN[op](*args)
    if op in _ALONG:
        return _ALONG[op](x, axis=detail)
    if op in DENSITIES:
        result = densities.log_density(op, detail, x, args[1:])
        return result if result.ndim == node.ndim and 1 not in result.type.shape else result + pt.zeros(node.shape)
    if op == "concatenate":
        return pt.concatenate(args, axis=detail)
    if op == "transpose":
        return x.transpose(detail)
    return _reshape(x, node.args[0].shape, detail) if op == "reshape" else pt.broadcast_to(x, detail)


class _Tensors(dict[Node, Tensor]):
    """Leaves become tensors when first used, since an index wants whole numbers instead."""

    def __init__(self, leaf: Callable[[Node, str], Tensor]) -> None:
        self._leaf = leaf

    def __missing__(self, node: Node) -> Tensor:
        self[node] = self._leaf(node, "float64")
        return self[node]

    def index(self, node: Node, length: int) -> Any:
        if node.is_constant:
            return _run(node) or (int(node.array) if _inline(node) and not node.shape else self._leaf(node, "int64"))
        # Metropolis proposes values that the prior rules out, and they must not index past the end.
        return pt.clip(self[node], 0, length - 1).astype("int64")


def translate(roots: Sequence[Node], leaf: Callable[[Node, str], Tensor]) -> list[Tensor]:
    """`leaf` gives the tensor, of that dtype, for a constant or an unknown."""
    tensors = _Tensors(leaf)
    order = g.walk(roots)
    # Densities that are not simply added up, such as those of the states of a discrete unknown.
    apart = set(g.walk([*(node for node in order if node.op == "logsumexp"), *(root for root in roots if root.shape)]))
    for node in order:
        if node.args and not node.is_constant:
            tensor = _operation(node, tensors, tensors.index)
            if node.op in DENSITIES and node in apart:
                value, *parameters = (tensors[arg] for arg in node.args)
                tensor = densities.checked_apart(tensor, node.detail, value, parameters)
            tensors[node] = tensor if tensor.type.shape == node.shape else pt.specify_shape(tensor, node.shape)
    return [tensors[root] for root in roots]


def constant(node: Node, dtype: str) -> Tensor:
    return pt.constant(np.array(node.array, dtype=dtype), dtype=dtype)


def _inline(node: Node) -> bool:
    return node.is_constant and not node.from_data and node.size <= _INLINE_SIZE


def _fingerprint(order: list[Node], roots: Sequence[Node]) -> Hashable:
    """Everything that compiled code depends on. All other constants are inputs, so no answer can be stale."""
    position = {node: i for i, node in enumerate(order)}

    def describe(node: Node) -> Hashable:
        if not node.is_constant:
            return node.op, node.detail, node.shape, tuple(position[arg] for arg in node.args)
        run = _run(node)
        return node.shape, node.array.tobytes() if _inline(node) else None, run and run.start

    return tuple(map(describe, order)), tuple(position[root] for root in roots)


@dataclass(frozen=True)
class Compiled:
    kernel: jit.Kernel
    inputs: tuple[tuple[Node, str], ...]
    cost: int
    """Roughly how many operations one call takes."""

    def bind(self, settings: Mapping[str, Array]) -> jit.Bound:
        """`settings` has a value for every unknown but the point."""
        arrays = (node.array if node.is_constant else settings[node.detail] for node, _ in self.inputs)
        return self.kernel.bind([np.asarray(a, dtype=dtype) for a, (_, dtype) in zip(arrays, self.inputs, strict=True)])


def _cost(node: Node) -> int:
    if node.op in ("matvec", "solve_lower"):
        return node.size * node.args[0].shape[-1] // 2
    if node.op in ("matmul", "cholesky", "inverse"):
        return node.size * node.args[0].shape[-1] // 4
    return node.size * (8 if node.op in DENSITIES else 1)


def compiled(roots: Sequence[Node], size: int, *, gradient: bool) -> Compiled:
    """As a function of `POINT`, which has `size` elements. With `gradient`, of one scalar root."""
    order = g.walk(roots)
    key = (_fingerprint(order, roots), size, gradient)
    indices = {node.args[1] for node in order if node.op in ("take", "scatter") and not node.is_constant}
    numbers = {
        arg
        for node in order
        if not node.is_constant
        for i, arg in enumerate(node.args)
        if i == 0 or node.op not in ("take", "scatter")
    }
    inputs = []
    for node in order:
        if (node.op == "unknown" and node.detail != POINT) or (node.is_constant and not _inline(node)):
            if node in numbers or node in roots or not node.is_constant:
                inputs.append((node, "float64"))
            if node in indices and node.is_constant and not _run(node):
                inputs.append((node, "int64"))
    with building:
        if key not in _kernels:
            _kernels[key] = _compile(roots, size, inputs, gradient)
            if len(_kernels) > _KEPT_KERNELS:
                _kernels.popitem(last=False)
        _kernels.move_to_end(key)
        return Compiled(_kernels[key], tuple(inputs), sum(_cost(node) for node in order if POINT in node.unknowns))


def _compile(roots: Sequence[Node], size: int, inputs: list[tuple[Node, str]], gradient: bool) -> jit.Kernel:
    point = pt.tensor(POINT, shape=(size,))
    data = {(node, dtype): pt.tensor(shape=node.shape, dtype=dtype) for node, dtype in inputs}

    def leaf(node: Node, dtype: str) -> Tensor:
        if (node, dtype) in data:
            return data[node, dtype]
        return constant(node, dtype) if node.is_constant else point

    outputs = translate(roots, leaf)
    if gradient:
        return jit.compile_gradient(point, list(data.values()), outputs[0])
    return jit.compile_graph(point, list(data.values()), outputs)
