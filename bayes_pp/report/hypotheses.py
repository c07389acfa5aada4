"""The hypotheses and outcomes that a table lists, and their probabilities by the exact engine's densities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError, UnknownNameError, did_you_mean
from bayes_pp.exact.densities import factor_formula
from bayes_pp.exact.elements import element_law
from bayes_pp.families import Law
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import Range, extent
from bayes_pp.model.bound import BoundModel, Factor, Variable, label_values
from bayes_pp.model.states import joint_count, joint_states, states_of

if TYPE_CHECKING:
    from bayes_pp.answer import Exact

MOST_STATES = 4096
_MOST_OUTCOMES = 13


def log_product(factors: Sequence[Factor]) -> Node:
    """As `log_total`, but without waiting for scipy.stats to load."""
    result = g.number(0)
    for found in (factor_formula(factor, {}) for factor in factors):
        result = sum(map(g.total, found.terms), result)
        for low, high in found.limits:
            result = g.where(g.total(g.less(high, low)), -np.inf, result)
    return result


def log_values(node: Node, values: Mapping[str, Array]) -> Array:
    """At each of the points that these give along their first axis."""
    logs = g.evaluate_draws([node], values, len(next(iter(values.values()))))[0]
    return np.where(np.isnan(logs), -np.inf, logs)


def is_general(bound: BoundModel) -> bool:
    """Whether the observations were left out, so that the answer is a formula in them."""
    return bool(bound.observed) and not bound.likelihood and all(v.observed is None for v in bound.observed.values())


def range_of(law: Law) -> Range:
    lower, upper = law.bounds()
    return extent(lower or g.number(-np.inf), {})[0], extent(upper or g.number(np.inf), {})[1]


def spelled(variable: Variable, value: float) -> str:
    return variable.labels[int(value)] if variable.labels else f"{value:.0f}"


@dataclass(frozen=True)
class Hypotheses:
    """Each array has an entry for each. They may not be all that there are."""

    title: str
    names: list[str]
    log_prior: Array
    log_likelihood: Array
    states: dict[str, Array] | None
    """The unknowns' values under each; None if some unknowns are averaged over."""
    complete: bool

    def likeliest(self, count: int) -> Hypotheses:
        if len(self.names) <= count:
            return self
        kept = np.sort(np.argsort(-(self.log_prior + self.log_likelihood), kind="stable")[:count])
        states = self.states and {name: values[kept] for name, values in self.states.items()}
        names = [self.names[i] for i in kept]
        return Hypotheses(self.title, names, self.log_prior[kept], self.log_likelihood[kept], states, False)


def hypotheses(exact: Exact, name: str | None) -> Hypotheses | None:
    """The joint states of the unknowns, or the values of one of them; None if no unknown is discrete."""
    bound = exact._bound
    variables = list(bound.unknowns.values())
    discrete = {element: v for v in variables if v.law.discrete for element in v.element_names()}
    if name is not None and name not in discrete:
        raise UnknownNameError(
            f"there is no discrete unknown called {name}", fix=did_you_mean(str(name), discrete, "discrete unknowns")
        )
    if not discrete:
        return None
    alone = len(variables) == len(discrete) == 1
    if (name is None or alone) and joint_count(variables) <= MOST_STATES:
        return _joint(bound, joint_states(variables), complete=True)
    if name is None and len(discrete) > 1:
        fix = f'Choose one, as in table(name="{next(iter(discrete))}").'
        raise NoExactAnswerError("the discrete unknowns have too many joint states for one table", fix=fix)
    name = name or next(iter(discrete))
    variable, marginal = discrete[name], exact.posterior[name]
    complete = variable.states is not None and len(variable.states) <= MOST_STATES
    values = np.array(variable.states, dtype=float) if complete else _likely(marginal, variable)
    if alone:
        return _joint(bound, {variable.name: values.reshape(-1, *variable.shape)}, complete)
    if exact.log_evidence is None:
        raise NoExactAnswerError(f"under an improper prior, {name} has no likelihood of its own")
    asked: Any = [label_values(variable.labels)[int(value)] for value in values] if variable.labels else values
    with np.errstate(all="ignore"):
        log_prior = np.log(exact.prior[name].pmf(asked))
        log_likelihood = np.log(marginal.pmf(asked)) + exact.log_evidence - log_prior
    possible = np.flatnonzero(log_prior > -np.inf)
    names = [spelled(variable, value) for value in values[possible]]
    return Hypotheses(name, names, log_prior[possible], log_likelihood[possible], None, complete)


def _likely(marginal: Any, variable: Variable) -> Array:
    if variable.labels:
        return np.sort(np.argsort(-marginal.pmf(list(label_values(variable.labels))))[:MOST_STATES]).astype(float)
    low, middle, high = marginal.ppf([1e-4, 0.5, 1 - 1e-4])
    return np.arange(max(low, middle - MOST_STATES // 2), min(high, middle + MOST_STATES // 2) + 1)


def _joint(bound: BoundModel, states: dict[str, Array], complete: bool) -> Hypotheses:
    variables = list(bound.unknowns.values())
    prior = bound.log_prior() if any(variable.ordered for variable in variables) else log_product(bound.prior)
    columns = [
        [spelled(variable, value) for value in column]
        for variable in variables
        for column in states[variable.name].reshape(len(states[variable.name]), -1).T
    ]
    title = ", ".join(element for variable in variables for element in variable.element_names())
    names = [", ".join(row) for row in zip(*columns, strict=True)]
    likelihood = log_values(log_product(bound.likelihood), states)
    return Hypotheses(title, names, log_values(prior, states), likelihood, states, complete)


@dataclass(frozen=True)
class Outcomes:
    """What one observation could have been."""

    variable: Variable
    law: Law
    """Of its first row."""
    values: Array | None
    """None if it is continuous."""
    complete: bool

    @staticmethod
    def of(bound: BoundModel, name: str | None) -> Outcomes:
        if not bound.observed:
            raise NoExactAnswerError("a model with no observe line has no likelihood")
        name = next(iter(bound.observed)) if name is None else name
        variable = bound.observation(name)
        if variable.law.event_ndim or variable.is_series:
            raise NoExactAnswerError(f"one observation of {name} is several numbers, which a table cannot list")
        law = element_law(variable, 0)
        if not law.discrete:
            return Outcomes(variable, law, None, True)
        states = states_of(law, bound.unknowns)
        if states is not None and (len(states) <= _MOST_OUTCOMES or variable.labels):
            return Outcomes(variable, law, np.array(states, dtype=float), True)
        # Of too many to list: those around what was seen.
        least, most = (states[0], states[-1]) if states else range_of(law)
        seen = np.nan if variable.observed is None else variable.observed.array.flat[0]
        start = np.fmax(least, np.fmin(np.nan_to_num(seen) - _MOST_OUTCOMES // 2, most - _MOST_OUTCOMES + 1))
        return Outcomes(variable, law, start + np.arange(_MOST_OUTCOMES), False)

    @property
    def headings(self) -> list[str]:
        return [
            f"{self.variable.name} = {spelled(self.variable, x)}" for x in (() if self.values is None else self.values)
        ]

    def factor(self, value: Node) -> Factor:
        return Factor(self.variable.name, self.law, (), value)

    def log_masses(self, states: dict[str, Array]) -> Array:
        """By hypothesis and outcome."""
        assert self.values is not None
        return np.transpose([log_values(log_product([self.factor(g.data(x))]), states) for x in self.values])

    @property
    def notes(self) -> list[str]:
        several = self.variable.node.size > 1
        return [f"This is for one observation: the first of {self.variable.name}."] * several
