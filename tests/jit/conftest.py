"""The oracle for all these tests: PyTensor's own gradient, evaluated by each op's Python implementation."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter

from bayes_pp.jit import compile_gradient, compile_graph


class Graph:
    """A point, and data inputs with their values."""

    def __init__(self, dim):
        self.point = pt.tensor("point", shape=(dim,), dtype="float64")
        self.inputs, self.arrays = [], []

    def data(self, value):
        self.arrays.append(np.asarray(value))
        self.inputs.append(pt.tensor(shape=self.arrays[-1].shape, dtype=self.arrays[-1].dtype))
        return self.inputs[-1]

    def outputs(self, outputs, backend="llvm", **options):
        return compile_graph(self.point, self.inputs, outputs, backend=backend, **options).bind(self.arrays)

    def gradient(self, value, backend="llvm", **options):
        return compile_gradient(self.point, self.inputs, value, backend=backend, **options).bind(self.arrays)

    def expected(self, outputs, at, gradient=False):
        graph = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False)
        dfs_rewriter(local_check_parameter_to_ninf_switch).rewrite(graph)
        outputs = list(graph.outputs)
        if gradient:
            outputs.append(pytensor.grad(outputs[0], self.point, disconnected_inputs="ignore"))
        # An op that holds a graph would have it compiled by Numba.
        graph = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False)
        dfs_rewriter(node_rewriter([OpFromGraph])(lambda _, node: inline_ofg_node(node))).rewrite(graph)
        inputs = [self.point, *self.inputs]
        function = pytensor.function(inputs, graph.outputs, mode=Mode("py", None), on_unused_input="ignore")
        with np.errstate(all="ignore"):
            return [function(x, *self.arrays) for x in np.atleast_2d(at)]

    def check(self, tensor, at, **options):
        """Compare a tensor, and the gradient of a weighted sum of it, with the oracle."""
        ((expected,),) = self.expected([tensor], at)
        (found,) = self.outputs([tensor], **options)(at)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
        self.check_gradient(
            (tensor * self.data(np.random.default_rng(0).normal(size=found.shape))).sum(), at, **options
        )

    def check_gradient(self, value, at, **options):
        ((expected, slopes),) = self.expected([value], at, gradient=True)
        assert np.isfinite(expected)
        assert np.isfinite(slopes).all()
        bound = self.gradient(value, **options)
        # Whatever an earlier call leaves in the workspace must not matter.
        bound(np.full(len(at), np.nan))
        found = bound(at)
        np.testing.assert_allclose(found[0], expected, rtol=1e-10, atol=1e-11)
        np.testing.assert_allclose(found[1], slopes, rtol=1e-9, atol=1e-11 * np.abs(slopes).max(initial=1))


@pytest.fixture
def graph_of():
    return Graph


@pytest.fixture
def rng():
    return np.random.default_rng(1)
