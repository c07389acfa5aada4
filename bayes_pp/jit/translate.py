"""From PyTensor's graph to tensors of expressions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort

from bayes_pp.jit.expr import CONSTANT, DATA, POINT, Expr, UnsupportedError, const, node
from bayes_pp.jit.rules import BETTER_IN_NUMPY, constant_tensor, constant_value, rule_for
from bayes_pp.jit.tensor import Computed, Shape, Stored, Tensor, filled

# Views call the views that they are made from, so very long chains are cut.
_DEEPEST_VIEW = 40


def perform(apply: Apply, values: Sequence[Any]) -> list[Any]:
    """Run an op's own Python implementation."""
    storage: list[list[Any]] = [[None] for _ in apply.outputs]
    # Left to itself, Blockwise would compile its core op.
    apply.op.prepare_node(apply, None, None, "py")
    with np.errstate(all="ignore"):
        apply.op.perform(apply, list(values), storage)
    return [cell[0] for cell in storage]


def _typed(variable: Variable, value: np.ndarray) -> Any:
    value = value.astype(variable.type.dtype)
    return value if isinstance(variable.type, pt.TensorType) else value[()]


class Translator:
    """Translates the variables of one graph, each once."""

    def __init__(self, tensors: dict[Variable, Tensor], levels: dict[Variable, int]) -> None:
        self.tensors = tensors
        self.levels = levels
        self.depths: dict[Variable, int] = {}

    def translate(self, outputs: Sequence[Variable]) -> list[Tensor]:
        """The tensor for each of `outputs`."""
        for apply in toposort(outputs, blockers=list(self.tensors)):
            level = max((self.levels.get(x, CONSTANT) for x in apply.inputs), default=CONSTANT)
            results = self._apply(apply, level)
            depth = 1 + max((self.depths.get(x, 0) for x in apply.inputs), default=0)
            for variable, result in zip(apply.outputs, results, strict=True):
                if not result.size:
                    result = filled(result.shape, const(0))
                elif depth > _DEEPEST_VIEW and not isinstance(result, Computed):
                    result = Computed(result.shape, result.at)
                self.tensors[variable] = result
                self.depths[variable] = 0 if isinstance(result, Computed) else depth
                self.levels[variable] = CONSTANT if type(apply.op).__name__ in ("Shape", "Shape_i") else level
        return [self._tensor(x) for x in outputs]

    def _tensor(self, variable: Variable) -> Tensor:
        if variable not in self.tensors:
            if not isinstance(variable, Constant):
                raise ValueError(f"the graph needs {variable}, which is neither the point nor data")
            self.tensors[variable] = constant_tensor(0 if variable.data is None else variable.data)
        return self.tensors[variable]

    def _apply(self, apply: Apply, level: int) -> Sequence[Tensor]:
        inputs = [self._tensor(x) for x in apply.inputs]
        if any("complex" in getattr(x.type, "dtype", "complex") for x in apply.outputs):
            raise UnsupportedError(f"{apply.op}, whose result is not a real number")
        op = getattr(apply.op, "core_op", apply.op)
        try:
            if level == POINT or type(op).__name__ not in BETTER_IN_NUMPY:
                result = rule_for(apply.op)(apply, *inputs)
                return [result] if isinstance(result, Tensor) else result
        except UnsupportedError:
            if isinstance(apply.op, OpFromGraph):
                inner = apply.op.inner_inputs
                levels = {x: self.levels.get(outer, CONSTANT) for x, outer in zip(inner, apply.inputs, strict=True)}
                return Translator(dict(zip(inner, inputs, strict=True)), levels).translate(apply.op.inner_outputs)
            if level == POINT:
                raise
        return self._in_python(apply, inputs, level)

    def _in_python(self, apply: Apply, inputs: list[Tensor], level: int) -> list[Tensor]:
        """Leave an op that does not depend on the point to its own implementation."""
        shapes = [x.shape for x in inputs]

        def run(*arrays: np.ndarray) -> list[Any]:
            given = zip(apply.inputs, arrays, shapes, strict=True)
            values = [x.data if isinstance(x, Constant) else _typed(x, flat.reshape(shape)) for x, flat, shape in given]
            return perform(apply, values)

        def output(position: int) -> Callable[..., Any]:
            return lambda *arrays: run(*arrays)[position]

        if level == CONSTANT:
            return [constant_tensor(value) for value in run(*map(constant_value, inputs))]
        arrays = tuple(x.dense() for x in inputs)
        return [
            Stored(shape, node("perform", arrays, (math.prod(shape), output(position)), (), DATA))
            for position, shape in enumerate(self._output_shapes(apply, shapes))
        ]

    def _output_shapes(self, apply: Apply, shapes: list[Shape]) -> list[Shape]:
        static = [getattr(x.type, "shape", ()) for x in apply.outputs]
        if all(None not in shape for shape in static):
            return static
        try:
            symbolic = apply.op.infer_shape(apply, [tuple(pt.constant(n, dtype="int64") for n in s) for s in shapes])
        except (AttributeError, NotImplementedError, pt.exceptions.ShapeError):
            raise UnsupportedError(f"{apply.op}, whose shape is not static") from None
        lengths = [self.translate([pt.as_tensor(length) for length in shape]) for shape in symbolic]
        return [tuple(int(constant_value(length)) for length in shape) for shape in lengths]


def translate(point: Variable, data: Sequence[Variable], outputs: Sequence[Variable]) -> tuple[Expr, list[Tensor]]:
    """The array that stands for the point, and the outputs."""
    source = node("point", (), point.type.shape, (), POINT)
    tensors: dict[Variable, Tensor] = {point: Stored(point.type.shape, source)}
    for position, variable in enumerate(data):
        shape = variable.type.shape
        tensors[variable] = Stored(shape, node("data", (), (math.prod(shape), position), (), DATA))
    return source, Translator(tensors, {point: POINT} | dict.fromkeys(data, DATA)).translate(outputs)
