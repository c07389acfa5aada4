"""The same model in other unknowns, which the rules or the integrator can take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.exact.conditional import ONE, ZERO
from bayes_pp.exact.elements import element_law
from bayes_pp.families import FAMILIES, Law
from bayes_pp.graph import Node
from bayes_pp.graph.structure import NOBODY, SEVERAL, owners
from bayes_pp.model.bound import Factor, Variable
from bayes_pp.model.values import Dim

_MOST_GROUPS = 100
_MOST_STATES = 1024
_LONG_WALK = 30


@dataclass(frozen=True)
class Statement:
    variables: Sequence[Variable]
    likelihood: Sequence[Factor]
    aliases: Mapping[str, Node] = field(default_factory=dict)
    """Unknowns of the model as written, in terms of `variables`."""

    def replaced(self, old: Variable, new: Sequence[Variable], node: Node | None = None) -> Statement:
        """`node` is the old variable in terms of the new ones, unless it is among them."""
        change = {} if node is None else {old.name: node}
        variables: list[Variable] = []
        for each in self.variables:
            if each.name == old.name:
                variables += new
            else:
                variables.append(replace(each, law=each.law.rewritten(lambda nodes: g.substitute(nodes, change))))
        aliases = dict(zip(self.aliases, g.substitute(list(self.aliases.values()), change), strict=True))
        return Statement(variables, [factor.substitute(change) for factor in self.likelihood], aliases | change)


def uncentred(statement: Statement) -> Statement:
    """Each ZeroSumNormal as independent Normals less their mean."""
    for name in [each.name for each in statement.variables if each.law.family.name == "ZeroSumNormal"]:
        old = next(each for each in statement.variables if each.name == name)
        sd = old.law["sd"]
        law = Law(FAMILIES["Normal"], (ZERO, g.expand(sd, -1) if sd.shape else sd))
        raw = replace(old, name=f"{name} before centring", law=law)
        statement = statement.replaced(old, [raw], raw.node - g.expand(g.along("sum", raw.node), -1) / raw.shape[-1])
    return statement


def as_steps(statement: Statement) -> Statement:
    """Each long random walk as its first value and independent steps."""
    for name in [each.name for each in statement.variables if each.is_series and len(each.dims) == 1]:
        old = next(each for each in statement.variables if each.name == name)
        coefficients, sd, drift, start, start_sd = old.law.parameters
        if coefficients.is_constant and coefficients.array.tolist() == [1] and old.shape[0] > _LONG_WALK:
            first = Variable(f"{name}'s start", (), Law(FAMILIES["Normal"], (start, start_sd)), old.span)
            dims = (Dim("position", old.shape[0] - 1),)
            steps = Variable(f"{name}'s steps", dims, Law(FAMILIES["Normal"], (drift, sd)), old.span)
            path = first.node + g.concatenate([g.number([0]), g.along("cumsum", steps.node)])
            statement = statement.replaced(old, [first, steps], path)
    return statement


def restated(statement: Statement, left: Sequence[str]) -> Statement | None:
    """Given the continuous unknowns that had no closed form; None if there is nothing to try."""
    result = _apart(statement, left) or statement
    for name in left:
        old = next((each for each in result.variables if each.name == name), None)
        if old and old.law.family.name == "Dirichlet" and old.shape in ((2,), (3,), (4,)):
            result = _as_sticks(result, old)
        elif old and old.law.family.name == "LKJ" and old.shape == (2, 2):
            share = Variable(f"{name}'s share", (), Law(FAMILIES["Beta"], old.law.parameters * 2), old.span)
            result = result.replaced(old, [share], (2 * share.node - 1) * (1 - np.eye(2)) + np.eye(2))
        elif old and old.law.components and not old.ordered and _is_of_normals(old):
            result = _with_indicator(result, old)
    return None if result is statement else result


def _as_sticks(statement: Statement, old: Variable) -> Statement:
    """Each element takes a Beta share of what those before it leave."""
    (size,) = old.shape
    concentration, sticks, shares, rest = g.broadcast(old.law.parameters[0], old.shape), [], [], ONE
    for i, name in enumerate(old.element_names()[:-1]):
        law = Law(FAMILIES["Beta"], (g.take(concentration, i), g.total(g.part(concentration, i + 1, size))))
        sticks.append(Variable(f"{name}'s share", (), law, old.span))
        shares.append(rest * sticks[-1].node)
        rest = rest * (1 - sticks[-1].node)
    return statement.replaced(old, sticks, g.stack([*shares, rest]))


def _is_of_normals(variable: Variable) -> bool:
    components = variable.law.components
    few = variable.node.size * np.log(len(components)) <= np.log(_MOST_STATES)
    return few and all(each.family.name == "Normal" and not each.truncated for each in components)


def _with_indicator(statement: Statement, old: Variable) -> Statement:
    """Given its component, it is Normal."""
    first, *others = old.law.components
    law = Law(FAMILIES["Categorical"], old.law.parameters)
    indicator = Variable(f"{old.name}'s component", old.dims, law, old.span, states=range(len(others) + 1))
    parameters = first.parameters
    for k, other in enumerate(others, 1):
        chosen = g.apply("equal", indicator.node, k)
        parameters = tuple(g.where(chosen, new, node) for new, node in zip(other.parameters, parameters, strict=True))
    return statement.replaced(old, [indicator, replace(old, law=Law(first.family, parameters))])


def _apart(statement: Statement, left: Sequence[str]) -> Statement | None:
    """Groups that share no unknown, each as a model of its own."""
    variables, shape = statement.variables, statement.variables[0].shape
    names, size = [each.name for each in variables], int(np.prod(shape))
    plain = all(each.shape == shape and not each.law.event_ndim and not each.ordered for each in variables)
    if not plain or not left or not 1 < size <= _MOST_GROUPS or statement.aliases:
        return None
    whose = [owners(factor.log_density(), names).ravel() for factor in statement.likelihood]
    priors = [owners(each.prior[0].log_density(), names).ravel() for each in variables]
    if any((each == SEVERAL).any() for each in (*whose, *priors)):
        return None
    new, likelihood = {}, []
    for i in range(size):
        own = {each.name: g.broadcast(g.unknown(each.element_names()[i], ()), shape) for each in variables}
        for each in variables:
            law = element_law(each, i).rewritten(lambda nodes, own=own: g.substitute(nodes, own))  # type: ignore[misc]
            new[each.name, i] = replace(each, name=each.element_names()[i], dims=(), law=law)
        for factor, owner in zip(statement.likelihood, whose, strict=True):
            if len(rows := np.flatnonzero((owner == i) | ((owner == NOBODY) & (i == 0)))):
                likelihood.append(factor.select(rows).substitute(own))
    aliases = {name: g.reshape(g.stack([new[name, i].node for i in range(size)]), shape) for name in names}
    return Statement(list(new.values()), likelihood, aliases)
