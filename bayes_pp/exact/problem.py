"""Prior times likelihood as a list of terms, with the range of each unknown."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import DataError, NoExactAnswerError
from bayes_pp.exact.densities import Limit, factor_formula
from bayes_pp.exact.expansion import affine
from bayes_pp.families import Law
from bayes_pp.families.constraints import SIMPLEX
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import Known, Range, extent
from bayes_pp.model.bound import Factor, Variable


@dataclass(frozen=True, eq=False)
class Unknown:
    node: Node
    lower: Array
    upper: Array
    """For each element, flattened."""
    discrete: bool = False
    variable: Variable | None = None
    """None for one that stands in for part of another."""

    @property
    def name(self) -> str:
        return self.node.detail

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def range(self) -> Range:
        return float(self.lower.min()), float(self.upper.max())

    def element_name(self, position: int) -> str:
        return (self.variable.element_names()[position] if self.variable else self.name).lstrip("~")


@dataclass(frozen=True, eq=False)
class Term:
    """The sum of its node's elements is part of the log density."""

    node: Node
    factor: Factor | None = None
    """What it is the density of, unless a step made it."""
    is_limit: bool = False


def limit_term(smaller: Node, larger: Node, factor: Factor | None = None) -> Term:
    return Term(g.where(g.apply("less_equal", smaller, larger), 0, -np.inf), factor, is_limit=True)


@dataclass(frozen=True, eq=False)
class Problem:
    unknowns: Mapping[str, Unknown]
    terms: tuple[Term, ...]

    @cached_property
    def known(self) -> Known:
        return {name: unknown.range for name, unknown in self.unknowns.items()}

    def terms_with(self, name: str) -> list[Term]:
        return [term for term in self.terms if name in term.node.unknowns]

    def without(self, names: Collection[str], used: Iterable[Term], left: Iterable[Node]) -> Problem:
        """After these unknowns are integrated out of the `used` terms, which leaves others."""
        gone = set(used)
        terms = (*(term for term in self.terms if term not in gone), *map(Term, left))
        return Problem({name: each for name, each in self.unknowns.items() if name not in names}, terms)

    def groups(self) -> list[Problem]:
        """The parts that share no unknown. The first has the terms that have none."""
        parts = {name: frozenset({name}) for name in self.unknowns}
        # A factor's constant terms stay with its others, since a step takes a factor whole.
        uses = [(term.factor or term.node).unknowns.intersection(parts) for term in self.terms]
        for names in set(uses):
            joined = frozenset().union(*(parts[name] for name in names))
            parts |= dict.fromkeys(joined, joined)
        return [
            Problem(
                {name: each for name, each in self.unknowns.items() if name in names},
                tuple(
                    term for term, used in zip(self.terms, uses, strict=True) if (used & names if names else not used)
                ),
            )
            for names in (frozenset[str](), *dict.fromkeys(parts.values()))
        ]


def ancestors(names: Iterable[str], variables: Mapping[str, Variable]) -> list[Variable]:
    """These and all that their laws use, in the order of `variables`."""
    wanted = set(names)
    for variable in reversed(list(variables.values())):
        if variable.name in wanted:
            wanted |= variable.law.unknowns
    return [variable for variable in variables.values() if variable.name in wanted]


def pose(variables: Sequence[Variable], likelihood: Sequence[Factor], given: Known | None = None) -> Problem:
    """`given` has the range of anything else that the factors use, such as an observation left as a symbol."""
    known = dict(given or {})
    unknowns = {}
    for variable in variables:
        lower, upper = variable.law.bounds()
        ends = (
            -np.inf if lower is None else extent(lower, known)[0],
            np.inf if upper is None else extent(upper, known)[1],
        )
        ends = (np.ceil(ends[0]), np.floor(ends[1])) if variable.law.discrete else ends
        known[variable.name] = (variable.states.start, variable.states.stop - 1) if variable.states else ends
        low, high = (np.full(variable.node.size, float(end)) for end in known[variable.name])
        unknowns[variable.name] = Unknown(variable.node, low, high, variable.law.discrete, variable)

    terms: list[Term] = []
    limits: list[tuple[Limit, Factor | None]] = []
    for factor in (*(factor for variable in variables for factor in variable.prior), *likelihood):
        _require_probabilities(factor.name, factor.law, unknowns)
        formula = factor_formula(factor, known)
        terms += [Term(node, factor) for node in formula.terms]
        limits += [(limit, factor) for limit in formula.limits]
    for variable in variables:
        if variable.ordered and (n := variable.shape[-1]) > 1:
            limits.append(((g.part(variable.node, 0, n - 1, -1), g.part(variable.node, 1, n, -1)), None))
            terms.append(Term(g.number(variable.log_orderings)))

    limits = [(limit, factor) for limit, factor in limits if not _tightens(limit, unknowns, known)]
    known |= {name: unknown.range for name, unknown in unknowns.items()}
    for (smaller, larger), source in limits:
        # A limit on what is only given says which data are possible, not what the unknowns are.
        only_given = (used := smaller.unknowns | larger.unknowns) and used.isdisjoint(unknowns)
        if not only_given and extent(smaller, known)[1] > extent(larger, known)[0]:
            terms.append(limit_term(smaller, larger, source))
    return Problem(unknowns, tuple(terms))


def _require_probabilities(name: str, law: Law, unknowns: Mapping[str, Unknown]) -> None:
    """The spelled densities trust them to sum to 1; binding could check that only for discrete unknowns."""
    for component in law.components:
        _require_probabilities(name, component, unknowns)
    for node, rule in zip(law.parameters, law.family.spellings[0].constraints, strict=False):
        if (
            rule is SIMPLEX
            and node.unknowns <= unknowns.keys()
            and not all(unknowns[n].discrete for n in node.unknowns)
        ):
            totals = g.evaluate([node], {n: _typical(unknowns[n], i) for i, n in enumerate(sorted(node.unknowns))})[0]
            if (np.abs(totals.sum(axis=-1) - 1) > 1e-6).any():
                raise NoExactAnswerError(f"the probabilities of {name} do not sum to 1 for all values of the unknowns")


def _typical(unknown: Unknown, turn: int) -> Array:
    shares = 0.1 + 0.8 * ((np.arange(unknown.size) + 0.37 * turn + 1) * 0.618 % 1)
    low = np.where(np.isfinite(unknown.lower), unknown.lower, np.minimum(unknown.upper, 1) - 1)
    values = (low + shares * np.minimum(unknown.upper - low, 1) * (not unknown.discrete)).reshape(unknown.node.shape)
    is_simplex = unknown.variable and unknown.variable.law.event_ndim and unknown.range == (0, 1)
    return values / values.sum(axis=-1, keepdims=True) if is_simplex else values


def _tightens(limit: Limit, unknowns: dict[str, Unknown], known: Known) -> bool:
    """Make a limit on single elements of one unknown into their bounds."""
    names = limit[0].unknowns | limit[1].unknowns
    if len(names) != 1 or (unknown := unknowns.get(next(iter(names)))) is None:
        return False
    if extent(limit[0], known)[1] <= extent(limit[1], known)[0]:
        return True
    line = affine(limit[1] - limit[0], unknown.name, known)
    if line is None or not all(node.is_constant for node in line):
        return False
    slope, offset, which = (array.ravel() for array in np.broadcast_arrays(*(node.array for node in line)))
    if (offset[slope == 0] < 0).any() or (unknown.discrete and (np.abs(slope) != 1).any()):
        return False
    lower, upper = unknown.lower.copy(), unknown.upper.copy()
    for ends, tighten, rows in ((lower, np.maximum, slope > 0), (upper, np.minimum, slope < 0)):
        tighten.at(ends, which[rows].astype(np.intp), -offset[rows] / slope[rows] + 0.0)
    if unknown.discrete:
        lower, upper = np.ceil(lower), np.floor(upper)
    if (empty := lower >= upper + unknown.discrete).any():
        raise impossible(unknown.element_name(int(np.argmax(empty))))
    unknowns[unknown.name] = replace(unknown, lower=lower, upper=upper)
    return True


def impossible(names: str) -> DataError:
    where = f" for every value of {names} that the prior allows" if names else ""
    return DataError(f"the data have probability zero{where}, so there is no posterior")
