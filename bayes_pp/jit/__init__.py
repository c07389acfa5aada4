"""Compile a PyTensor graph, and its gradient, to vectorised machine code."""

from bayes_pp.jit.expr import UnsupportedError
from bayes_pp.jit.kernel import Bound, Entry, Kernel, compile_gradient, compile_graph
from bayes_pp.jit.machine import Target, host

__all__ = ["Bound", "Entry", "Kernel", "Target", "UnsupportedError", "compile_gradient", "compile_graph", "host"]
