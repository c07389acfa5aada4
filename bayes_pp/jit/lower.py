"""The LLVM route, from PyTensor's graph to a program."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Variable

from bayes_pp.jit.algebra import load, switch
from bayes_pp.jit.emit import Emitter, Layout, stored_count, stored_kind
from bayes_pp.jit.evaluate import evaluate
from bayes_pp.jit.expr import POINT, array, const, fresh_graph
from bayes_pp.jit.gradient import differentiate
from bayes_pp.jit.machine import MachineCode, Target
from bayes_pp.jit.program import Program, aligned_zeros
from bayes_pp.jit.tensor import Tensor, row_major
from bayes_pp.jit.translate import translate

_DTYPES = {"double": np.float64, "i64": np.int64, "i8": np.int8}


def write_body(
    point: Variable, data: Sequence[Variable], outputs: Sequence[Variable], gradient: bool, lanes: int
) -> tuple[Emitter, list[tuple[int, ...]]]:
    """The function that computes the outputs, one after another in one array, and their shapes."""
    with fresh_graph():
        source, tensors = translate(point, data, outputs)
        if gradient:
            slopes, valid = differentiate(tensors[0].at(()), source)
            tensors.append(Tensor(point.type.shape, lambda index: switch(valid, load(slopes, index[0]), const(0))))
        terms, count = [], 0
        for tensor in tensors:
            terms += tensor.terms(row_major(tensor.shape), count) if tensor.size else []
            count += tensor.size
        results = array(count, "set", terms, POINT)
        return Emitter(source, results, lanes), [tensor.shape for tensor in tensors]


def _pack(layout: Layout, arrays: Sequence[np.ndarray]) -> np.ndarray:
    block = aligned_zeros(layout.size)
    for x, value in evaluate(list(layout.starts), arrays):
        cells = block[layout.starts[x] :].view(_DTYPES[stored_kind(x)])[: stored_count(x)]
        cells.reshape(np.shape(value))[...] = value
    return block


def lower(
    point: Variable, data: Sequence[Variable], outputs: Sequence[Variable], gradient: bool, target: Target
) -> Program:
    """Compile the outputs and, if asked, the gradient of the first."""
    emitter, shapes = write_body(point, data, outputs, gradient, target.lanes)
    code, layout = MachineCode(emitter.code, target), emitter.data
    _, results_start, *_ = emitter.work.starts.values()
    return Program(code, code.address, emitter.work.size, results_start, lambda arrays: (_pack(layout, arrays), shapes))
