"""The Numba route: PyTensor's own rewrites, gradient and back end, behind the same C function."""

import warnings
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from bayes_pp.jit.program import Program, Shapes
from bayes_pp.jit.translate import perform


def _checks_as_switches(outputs: Sequence[Variable]) -> list[Variable]:
    @node_rewriter([CheckAndRaise])
    def rewrite(graph: Any, node: Any) -> list[Variable] | None:
        value, *conditions = node.inputs
        if "float" not in value.type.dtype:
            return None
        return [pt.switch(pt.all([pt.as_tensor(x) for x in conditions]), value, -np.inf).astype(value.type.dtype)]

    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    dfs_rewriter(rewrite).rewrite(graph)
    return list(graph.outputs)


def _varying(point: Variable, outputs: Sequence[Variable]) -> set[Variable]:
    varying = {point}
    for node in toposort(outputs):
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return varying


def _with_clamped_indices(point: Variable, outputs: list[Variable]) -> list[Variable]:
    """Numba does not check indices, and one that comes from the point may be anything."""
    varying = _varying(point, outputs)
    rebuilt: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        inputs = [rebuilt.get(x, x) for x in node.inputs]
        if isinstance(node.op, Subtensor | AdvancedSubtensor | IncSubtensor | AdvancedIncSubtensor):
            first = 2 if isinstance(node.op, IncSubtensor | AdvancedIncSubtensor) else 1
            for dim, entry in enumerate(node.op.idx_list):
                if isinstance(entry, int) and node.inputs[first + entry] in varying:
                    index, length = inputs[first + entry], inputs[0].shape[dim]
                    if index.type.dtype != "bool":
                        clamped = pt.clip(pt.as_tensor(index), -length, length - 1).astype(index.type.dtype)
                        is_tensor = isinstance(index.type, pt.TensorType)
                        inputs[first + entry] = clamped if is_tensor else pt.scalar_from_tensor(clamped)
        if any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            rebuilt.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return [rebuilt.get(x, x) for x in outputs]


def _inlined(outputs: Sequence[Variable]) -> list[Variable]:
    """Without graphs inside ops, which would be compiled when first performed."""
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    dfs_rewriter(node_rewriter([OpFromGraph])(lambda _, node: inline_ofg_node(node))).rewrite(graph)
    return list(graph.outputs)


def _evaluate(outputs: Sequence[Variable], given: dict[Variable, Any]) -> list[Any]:
    values = dict(given)

    def value_of(x: Variable) -> Any:
        return x.data if isinstance(x, Constant) else values[x]

    for node in toposort(outputs, blockers=list(given)):
        values.update(zip(node.outputs, perform(node, [value_of(x) for x in node.inputs]), strict=True))
    return [value_of(x) for x in outputs]


def _c_function(jitted: Any, dim: int) -> Any:
    def body(data: Any, work: Any) -> None:
        size, count = int(data[0]), int(data[1])
        cells = numba.carray(work, (dim + count,))
        try:
            cells[dim:] = jitted(cells[:dim], numba.carray(data, (size,)))[0]
        except Exception:
            cells[dim:] = np.nan

    pointer = numba.types.CPointer(numba.types.double)
    return numba.cfunc(numba.types.void(pointer, pointer))(body)


def through_numba(point: Variable, data: Sequence[Variable], outputs: Sequence[Variable], gradient: bool) -> Program:
    """Compile the outputs and, if asked, the gradient of the first.

    The data block starts with its own size and the results' count, then the shape of each array in it.
    """
    (dim,) = point.type.shape
    outputs = _with_clamped_indices(point, _checks_as_switches(outputs))
    graph = FunctionGraph([point, *data], outputs, clone=True, copy_inputs=False)
    outputs = list(rewrite_graph(graph, include=("canonicalize", "stabilize")).outputs)
    if gradient:
        outputs.append(pytensor.grad(outputs[0], point, disconnected_inputs="ignore", null_gradients="raise"))

    varying = _varying(point, outputs)
    fixed = [x for y in ancestors(outputs) if y in varying and y.owner for x in y.owner.inputs] + outputs
    from_data = {x for source in data for x in _varying(source, outputs)}
    hoisted = [x for x in dict.fromkeys(fixed) if x not in varying and x in from_data]

    block = pt.vector("block", dtype="float64")
    header, start = 2, pt.constant(2 + sum(x.type.ndim for x in hoisted), dtype="int64")
    stand_ins = {}
    for x in hoisted:
        static = getattr(x.type, "shape", ())
        shape = [block[header + at].astype("int64") if n is None else n for at, n in enumerate(static)]
        size = pt.as_tensor(np.prod(shape, dtype=object) if shape else 1).astype("int64")
        value = block[start : start + size].reshape(shape) if shape else block[start]
        value = pt.specify_shape(value, static).astype(x.type.dtype)
        stand_ins[x] = value if isinstance(x.type, pt.TensorType) else pt.scalar_from_tensor(value)
        header, start = header + len(shape), start + size
    replaced = clone_replace(outputs, stand_ins)
    flat = pt.concatenate([pt.as_tensor(x).astype("float64").ravel() for x in replaced] or [pt.zeros(0)])
    with warnings.catch_warnings():
        # Neither slower code nor code that cannot be cached is the caller's concern.
        warnings.filterwarnings("ignore", "Numba will use object mode|Cannot cache compiled function")
        function = pytensor.function([point, block], [flat], mode="NUMBA", on_unused_input="ignore")
        compiled = _c_function(function.vm.jit_fn, dim)
    sizes = FunctionGraph([point, *data], [pt.as_tensor(x).shape for x in outputs], clone=True, copy_inputs=False)
    lengths = rewrite_graph(sizes, include=("ShapeOpt", "canonicalize")).outputs
    at_bind = _inlined([*hoisted, *lengths])

    def pack(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, Shapes]:
        given = dict(zip(data, arrays, strict=True)) | {point: np.zeros(dim)}
        values = _evaluate(at_bind, given)
        shapes = [tuple(map(int, shape)) for shape in values[len(hoisted) :]]
        values = values[: len(hoisted)]
        head = [0, sum(np.prod(shape) for shape in shapes), *(n for value in values for n in np.shape(value))]
        packed = np.concatenate([np.array(head, dtype=np.float64), *map(np.ravel, values)], dtype=np.float64)
        packed[0] = packed.size
        return packed, shapes

    return Program(compiled, compiled.address, 0, dim, pack)
