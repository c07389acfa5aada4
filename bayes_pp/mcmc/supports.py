"""Bounds that the data, or the lines that use an unknown, put on it. In the transform, they are no wall to run into."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families import Law
from bayes_pp.families.constraints import CHANCE, NON_NEGATIVE, POSITIVE, PROBABILITY
from bayes_pp.families.law import tighter
from bayes_pp.graph import Node
from bayes_pp.graph.structure import NOBODY, SEVERAL, owners, tangents
from bayes_pp.model.bound import BoundModel, Factor, Variable
from bayes_pp.model.states import probe

type Ends = tuple[Node | None, Node | None]


@dataclass(frozen=True)
class Supports:
    ends: Mapping[str, Ends]
    moved: tuple[str, ...]
    """The unknowns whose bounds are tighter than their prior's."""


def own_ends(variable: Variable, unknowns: Mapping[str, Variable]) -> Ends:
    """Its prior's bounds; where they depend on a discrete unknown, the widest that they can be."""

    def widest(bound: Node | None, extreme: np.ufunc) -> Node | None:
        if bound is None or not any(unknowns[name].law.discrete for name in bound.unknowns):
            return bound
        values = probe(bound, unknowns)
        return None if values is None else g.data(extreme.reduce(values))

    lower, upper = variable.law.bounds()
    return widest(lower, np.minimum), widest(upper, np.maximum)


def find_supports(bound: BoundModel) -> Supports:
    unknowns = dict(bound.unknowns)
    ends = {name: own_ends(variable, unknowns) for name, variable in unknowns.items()}
    before = dict(ends)
    needs = {name: set(variable.law.unknowns) for name, variable in unknowns.items()}

    def require(room: Node, alone: bool = False) -> None:
        """Make `room` non-negative by a bound on one of its unknowns."""
        if len(room.unknowns) > 1 and (alone or any(unknowns[name].law.discrete for name in room.unknowns)):
            return
        names = [name for name in reversed(unknowns) if name in room.unknowns]
        # A width is bounded in preference to a centre, which would be left no room when the width is small.
        for name in sorted(names, key=lambda name: (before[name][0] is None) == (before[name][1] is None)):
            others = room.unknowns - {name}
            if not reaches(others, name, needs) and (found := _solve(room, unknowns[name], before[name])):
                ends[name] = (
                    _tighten("maximum", ends[name][0], found[0]),
                    _tighten("minimum", ends[name][1], found[1]),
                )
                needs[name] |= others
                return

    for factor in (*bound.likelihood, *bound.prior):
        for room in _parameter_room(factor.law):
            require(room, alone=True)
    for factor in bound.likelihood:
        for room in _data_room(factor):
            require(room)
    for name, variable in reversed(unknowns.items()):
        # Its own range must not be empty: a fixed bound on one side holds the parent on the other side back.
        (lower, upper), (own_lower, own_upper) = ends[name], variable.law.bounds()
        for low in _constants(lower, "maximum"):
            for high in _parts(own_upper, "minimum"):
                require(high - low, alone=True)
        for high in _constants(upper, "minimum"):
            for low in _parts(own_lower, "maximum"):
                require(high - low, alone=True)
    moved = [name for name in unknowns if any(a is not b for a, b in zip(ends[name], before[name], strict=True))]
    return Supports(ends, tuple(moved))


def _parts(bound: Node | None, op: str) -> list[Node]:
    if bound is None:
        return []
    return (
        [part for arg in bound.args for part in _parts(arg, op)]
        if bound.op == op and not bound.is_constant
        else [bound]
    )


def _constants(bound: Node | None, op: str) -> list[Node]:
    return [part for part in _parts(bound, op) if part.is_constant]


def _tighten(op: str, old: Node | None, new: Node | None) -> Node | None:
    if old is not None and new is not None and new.is_constant:
        sign = 1 if op == "maximum" else -1
        if any((sign * part.array >= sign * new.array).all() for part in _constants(old, op)):
            return old
    return tighter(op, old, new)


def reaches(names: frozenset[str], goal: str, needs: Mapping[str, set[str]]) -> bool:
    """Whether `goal` is one of these unknowns, or is needed by one, however indirectly."""
    seen, pending = set(names), list(names)
    while pending:
        fresh = needs[pending.pop()] - seen
        seen |= fresh
        pending.extend(fresh)
    return goal in seen


def _data_room(factor: Factor) -> Iterator[Node]:
    lower, upper = factor.law.bounds()
    if (least := factor.value or factor.low) is not None:
        yield from (high - least for high in _parts(upper, "minimum") if high.unknowns)
    if (most := factor.value or factor.high) is not None:
        yield from (most - low for low in _parts(lower, "maximum") if low.unknowns)


def _parameter_room(law: Law) -> Iterator[Node]:
    for component in law.components:
        yield from _parameter_room(component)
    for node, rule in zip(law.parameters, law.family.spellings[0].constraints, strict=True):
        if rule in (PROBABILITY, CHANCE):
            yield from (node, 1 - node)
        elif rule in (POSITIVE, NON_NEGATIVE):
            while node.op == "sqrt" or (node.op == "divide" and node.args[0].is_number(1)):
                node = node.args[-1]
            yield node


def _solve(room: Node, variable: Variable, own: Ends) -> Ends | None:
    """The bounds on an unknown that keep `room` non-negative, if each element of that is linear in one of its own."""
    name, shape = variable.name, variable.shape
    if variable.law.event_ndim or variable.ordered:
        return None
    slope = tangents([room], {name: g.broadcast(g.number(1), shape)}).get(room)
    if slope is None or not slope.is_constant or ((owner := owners(room, [name])) == SEVERAL).any():
        return None
    (offset,) = g.substitute([room], {name: g.broadcast(g.number(0), shape)})
    edge = g.reshape(g.broadcast(-offset / slope, room.shape), (room.size,))
    found: list[Node | None] = []
    for sign in (1, -1):
        rows = np.flatnonzero((sign * slope.array > 0) & (owner != NOBODY))
        if len(rows) and edge.is_constant:
            extreme = np.full(prod(shape), -np.inf)
            np.maximum.at(extreme, owner.flat[rows], sign * edge.array[rows])
            found.append(_everywhere(sign * extreme.reshape(shape), own[sign < 0]))
        else:
            found.append(sign * g.along("max", sign * g.take(edge, g.data(rows))) if len(rows) and not shape else None)
    return (found[0], found[1]) if any(found) else None


def _everywhere(edge: g.Array, own: Node | None) -> Node | None:
    """An element with no data keeps its prior's bound; if it has none, the transform cannot take the others'."""
    if np.isfinite(edge).all() or own is not None:
        return g.number(0) if not edge.any() else g.data(edge)
    return None
