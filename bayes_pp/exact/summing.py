"""Summing out a vector of discrete unknowns one element at a time, such as each row's class in a mixture."""

import numpy as np

from bayes_pp import graph as g
from bayes_pp.exact import forms
from bayes_pp.exact.conditional import ZERO, Part, unknowns_of
from bayes_pp.exact.conjugate import NoMatch
from bayes_pp.exact.expansion import gathered
from bayes_pp.exact.problem import Problem
from bayes_pp.exact.record import Step
from bayes_pp.graph.structure import NOBODY, SEVERAL, owners

_MOST_STATES = 200


def sum_out(problem: Problem, name: str) -> tuple[Step, Problem]:
    unknown, terms = problem.unknowns[name], problem.terms_with(name)
    low, high = unknown.range
    whose = [owners(term.node, [name]) for term in terms]
    if high - low >= _MOST_STATES or any((each == SEVERAL).any() for each in whose):
        raise NoMatch("its elements cannot be summed over one at a time")
    states, logs = np.arange(low, high + 1), []
    for state in states:
        nodes = g.substitute([term.node for term in terms], {name: g.number(np.full(unknown.node.shape, state))})
        total = g.number(np.where((unknown.lower <= state) & (state <= unknown.upper), 0, -np.inf))
        for node, each in zip(nodes, whose, strict=True):
            total += gathered(g.where(each != NOBODY, node, 0), g.data(np.maximum(each, 0)), node.shape, unknown.size)
        logs.append(
            g.where(g.apply("equal", total, total), total, -np.inf)
            if total.unknowns
            else g.data(np.nan_to_num(total.array, nan=-np.inf, neginf=-np.inf))
        )
    rest = [
        g.where(each == NOBODY, node, ZERO) for node, each in zip(nodes, whose, strict=True) if (each == NOBODY).any()
    ]
    weights = g.exp(g.along("log_softmax", g.stack(logs), 0))
    parts = tuple(Part(forms.POINT, (g.number(state),), weight=g.take(weights, k)) for k, state in enumerate(states))
    step = Step("sum", (name,), unknowns_of(parts), f"each element of {name} is summed out by itself", {name: parts})
    return step, problem.without([name], terms, [*rest, g.along("logsumexp", g.stack(logs), 0)])
