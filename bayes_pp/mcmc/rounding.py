"""Where PyMC's densities are only rounding error.

Many subtract log gamma functions of a shape or a concentration. At 1e17 that difference is off by hundreds, which
makes peaks far higher than the real one. Chains and searches are kept to where the total is off by less than a half.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families import Law
from bayes_pp.graph import Node
from bayes_pp.model.bound import BoundModel, Factor

_SHAPES = ("df", "shape", "a", "b", "successes", "concentration", "eta")
_LARGEST_TOTAL = 5e13
"""Of a shape times the number of terms."""
_FINEST_STEPS = 1e13
"""A series' steps are differences of its values, which can be only so many times larger."""
_ROUNDS_UNTIL = {"Wald": 0, "StudentT": 0, "NegativeBinomial": 1e10}
"""Past this shape a density needs no log gamma of it: it has none, or takes its limit instead."""


def computable(bound: BoundModel, likelihood: Sequence[Factor]) -> Node:
    """Zero, or minus infinity. `likelihood` is the model's, perhaps in fewer terms."""
    continuous = {name for name, variable in bound.unknowns.items() if not variable.law.discrete}
    too_large = g.number(0)
    for factor in (*likelihood, *bound.prior):
        terms = sum(prod(written.shape) for written in (*bound.likelihood, *bound.prior) if written.name == factor.name)
        largest = _LARGEST_TOTAL / max(terms, 1)
        for shape in _shapes(factor.law, largest):
            if shape.unknowns and shape.unknowns <= continuous:
                too_large += g.total(g.less(g.data(largest), shape))
    for series in bound.unknowns.values():
        if series.is_series and (sd := series.law["sd"]).unknowns and sd.unknowns <= continuous:
            too_large += g.total(g.less(g.expand(sd, -1) * _FINEST_STEPS, g.apply("abs", series.node)))
    return g.where(too_large, -np.inf, 0) if too_large.unknowns else too_large


def _shapes(law: Law, largest: float) -> Iterator[Node]:
    if _ROUNDS_UNTIL.get(law.family.name, np.inf) > largest:
        yield from (law[name] for name in law.family.parameters if name in _SHAPES)
    for component in law.components:
        yield from _shapes(component, largest)
