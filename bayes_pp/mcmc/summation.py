"""Finite discrete unknowns, summed out of the density and then drawn back exactly."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.graph import Array, Node
from bayes_pp.graph.structure import NOBODY, SEVERAL, owners
from bayes_pp.model.bound import Variable
from bayes_pp.model.states import joint_count, joint_states

_MOST_CELLS = 50_000_000
"""States times terms, in one gradient."""


@dataclass(frozen=True, eq=False)
class Choice:
    """Unknowns that are drawn together, given the continuous ones and those of earlier choices."""

    states: Mapping[str, Array]
    """Each has the states along its first axis."""
    log_weights: Node
    """For each state or, where every element chooses for itself, for each state and element."""


@dataclass(frozen=True, eq=False)
class Summed:
    log_density: Node
    choices: tuple[Choice, ...]


class TooManyStatesError(Exception):
    """Names the unknowns."""


def _linked(names: Iterable[str], terms: Sequence[Node]) -> list[list[str]]:
    """The names, in sets that share no term."""
    sets = [[name] for name in names]
    for term in terms:
        joined = [name for members in sets if term.unknowns.intersection(members) for name in members]
        sets = [members for members in sets if not term.unknowns.intersection(members)] + ([joined] if joined else [])
    return sets


def _total(terms: Iterable[Node]) -> Node:
    return sum(map(g.total, terms), g.number(0))


def sum_out(variables: Mapping[str, Variable], terms: Sequence[Node]) -> Summed:
    """`terms` are log densities of any shape, which add up to the whole."""
    density = _total(term for term in terms if term.unknowns.isdisjoint(variables))
    choices: list[Choice] = []
    for names in _linked(variables, terms):
        own = [term for term in terms if term.unknowns.intersection(names)]
        whole = [name for name in names if prod(variables[name].shape) == 1]
        by_element = []
        for members in _linked([name for name in names if name not in whole], own):
            if found := _by_element([variables[name] for name in members], own):
                by_element.append(found)
                own = [term for term in own if term.unknowns.isdisjoint(members)] + [found.log_density]
            else:
                whole += members
        if whole:
            choice = _jointly([variables[name] for name in whole], own)
            choices.append(choice)
            own = [g.along("logsumexp", choice.log_weights)]
        density += _total(own)
        choices += [choice for found in by_element for choice in found.choices]
    return Summed(density, tuple(choices))


def _require_room(variables: Sequence[Variable], count: float, terms: Sequence[Node]) -> None:
    names = {variable.name for variable in variables}
    widest = max((node.size for node in g.walk(terms) if node.unknowns & names), default=1)
    if count * widest > _MOST_CELLS:
        raise TooManyStatesError(", ".join(variable.name for variable in variables))


def _by_element(variables: list[Variable], terms: Sequence[Node]) -> Summed | None:
    """When no term uses two positions, as with a label for each row, each position is summed out alone."""
    names, size = {variable.name for variable in variables}, prod(variables[0].shape)
    terms = [term for term in terms if term.unknowns & names]
    if any(prod(variable.shape) != size for variable in variables):
        return None
    positions = [owners(term, names).ravel() for term in terms]
    if any((position == SEVERAL).any() for position in positions):
        return None
    _require_room(variables, joint_count(variables, alike=True), terms)
    states = joint_states(variables, alike=True)
    count = len(states[variables[0].name])
    weights, others = g.number(0), g.number(0)
    for term, position in zip(g.lift(terms, {name: g.data(s) for name, s in states.items()}), positions, strict=True):
        table = g.reshape(term, (count, len(position)))
        if (position == NOBODY).any():
            others += g.total(g.take(g.take(table, 0), g.data(np.flatnonzero(position == NOBODY))))
            table, position = g.take(table, g.data(np.flatnonzero(position >= 0)), 1), position[position >= 0]
        weights += table if np.array_equal(position, np.arange(size)) else g.scatter(table, g.data(position), size, 1)
    weights = defined(weights)
    return Summed(g.total(g.along("logsumexp", weights, 0)) + others, (Choice(states, weights),))


def _jointly(variables: list[Variable], terms: Sequence[Node]) -> Choice:
    _require_room(variables, joint_count(variables), [])
    states = joint_states(variables)
    count = len(states[variables[0].name])
    constants = {name: g.data(values) for name, values in states.items()}
    weights = g.broadcast(g.number(0), (count,))
    for term in terms:
        if (switched := _switching(term, constants)) is None:
            _require_room(variables, count, [term])
            (switched,) = g.lift([g.total(term)], constants)
        weights += switched
    return Choice(states, defined(weights))


def defined(log_weights: Node) -> Node:
    """A state in which the density is not a number is impossible, and must not spoil the others."""
    return g.where(g.less(-np.inf, log_weights), log_weights, -np.inf)


def _switching(term: Node, states: Mapping[str, Node]) -> Node | None:
    """A change point only compares itself with a column, so running sums give every state's total in linear time."""
    tests = [
        node
        for node in g.walk([term])
        if node.op in ("less", "less_equal") and node.unknowns and node.unknowns <= states.keys()
        if term.ndim == 1 and node.shape == term.shape
        if sorted((arg.is_constant, arg.shape) for arg in node.args) == [(False, ()), (True, term.shape)]
    ]
    if not tests:
        return None
    test = tests[0]
    marker = g.unknown("~test", test.shape)
    (general,) = g.substitute(
        [term], {other: marker for other in tests if other.op == test.op and _same_args(other, test)}
    )
    if not general.unknowns.isdisjoint(states):
        return None
    used = owners(general, [marker.detail])
    if not ((used == np.arange(term.size)) | (used == NOBODY)).all():
        return None
    column_first = test.args[0].is_constant
    column, threshold = test.args if column_first else test.args[::-1]
    order = np.argsort(column.array, kind="stable")
    side = "left" if (test.op == "less") == column_first else "right"
    cuts = np.searchsorted(column.array[order], g.lift([threshold], states)[0].array, side)  # type: ignore[call-overload]

    def running(holds: bool, rows: Array, counts: Array) -> Node:
        (fixed,) = g.substitute([general], {marker: g.broadcast(g.number(holds), test.shape)})
        sums = g.along("cumsum", g.take(fixed, g.data(rows)))
        return g.take(g.concatenate([g.number([0]), sums]), g.data(counts))

    return running(column_first, order, cuts) + running(not column_first, order[::-1], term.size - cuts)


def _same_args(first: Node, second: Node) -> bool:
    return all(a is b for a, b in zip(first.args, second.args, strict=True))


def choose(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """A state for each of `count` points. The weights have the points (or one for all) first, then the states."""
    weights = np.cumsum(np.exp(log_weights - log_weights.max(axis=1, keepdims=True)), axis=1)
    chances = rng.random((count, *weights.shape[2:])) * weights[:, -1]
    if weights.ndim == 2 and len(weights) == 1:
        return np.searchsorted(weights[0, :-1], chances, side="right")
    return (weights[:, :-1] <= chances[:, None]).sum(axis=1)
