"""A user's own `Density`: its normalising constant and its quantiles."""

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import ModelError, Span
from bayes_pp.families import OWN, Law
from bayes_pp.graph import Array, Node
from bayes_pp.graph.operations import ELEMENTWISE


def normalised(formula: Node, lower: Node | None, upper: Node | None, span: Span) -> Node:
    """The logarithm of the formula, less that of its integral."""
    from scipy.integrate import quad

    if any(node.unknowns and node.op != "unknown" and node.op not in ELEMENTWISE for node in g.walk([formula])):
        raise ModelError("a Density is a formula in one number at a time", span)
    ends = (-np.inf if lower is None else float(lower.array), np.inf if upper is None else float(upper.array))
    area = quad(lambda x: float(g.evaluate([formula], {OWN: np.array(x)})[0]), *ends)[0]
    return g.log(formula) - g.data(np.log(area))


def quantile(law: Law, chances: Array) -> Array:
    """`chances` broadcasts against the law's nodes, which are constants."""
    x = np.linspace(
        -50 if law.lower is None else law.lower.array.item(), 50 if law.upper is None else law.upper.array.item(), 20001
    )
    mass = np.cumsum(np.exp(g.evaluate_batch(law.parameters, {OWN: (x[1:] + x[:-1]) / 2})[0]))
    return np.interp(chances, np.append(0, mass / mass[-1]), x)
