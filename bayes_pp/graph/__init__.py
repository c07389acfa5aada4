"""The array expressions that a bound model is made of. Knows nothing of statistics, PyMC or the notation."""

from bayes_pp.graph.evaluation import chunks, evaluate, evaluate_batch, evaluate_draws
from bayes_pp.graph.nodes import (
    Node,
    Operand,
    along,
    apply,
    as_node,
    broadcast,
    concatenate,
    data,
    diagonal,
    exp,
    expand,
    inv_logit,
    less,
    log,
    number,
    part,
    reshape,
    scatter,
    softmax,
    sqrt,
    stack,
    take,
    total,
    transpose,
    unknown,
    where,
)
from bayes_pp.graph.operations import Array, Shape
from bayes_pp.graph.rewriting import lift, row_leaves, select, substitute, walk

__all__ = [
    "Array", "Node", "Operand", "Shape", "along", "apply", "as_node", "broadcast", "chunks", "concatenate", "data",
    "diagonal", "evaluate", "evaluate_batch", "evaluate_draws", "exp", "expand", "inv_logit", "less", "lift", "log",
    "number", "part", "reshape", "row_leaves", "scatter", "select", "softmax", "sqrt", "stack", "substitute", "take",
    "total", "transpose", "unknown", "walk", "where",
]  # fmt: skip
