"""A bound model given some likelihood: solved for the unknowns that this bears on, and for others when asked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError, UnknownNameError, did_you_mean, printable
from bayes_pp.exact.elements import as_next_step
from bayes_pp.exact.marginals import Marginal, Table
from bayes_pp.exact.problem import ancestors, pose
from bayes_pp.exact.queries import Queries
from bayes_pp.exact.record import Derivation
from bayes_pp.exact.restating import Statement
from bayes_pp.exact.solution import Solution, derivation_of, plan_for
from bayes_pp.graph.ranges import extent
from bayes_pp.model.bound import BoundModel, Factor, Variable, label_values
from bayes_pp.model.values import Value, element_names


class Inference:
    def __init__(
        self,
        variables: Mapping[str, Variable],
        likelihood: Sequence[Factor],
        base: Inference | None = None,
        quick: bool = False,
    ) -> None:
        """`base` is the same but for variables on which the likelihood does not bear."""
        self.variables, self.likelihood, self._base = variables, likelihood, base
        self._quick = quick
        improper = [name for name, variable in variables.items() if likelihood and not variable.law.proper]
        used = frozenset(improper).union(*(factor.unknowns for factor in likelihood))
        self._needed = frozenset(variable.name for variable in ancestors(used, variables))
        self._queries: dict[tuple[frozenset[str], frozenset[str]], Queries] = {}

    def _solved(self, more: frozenset[str] = frozenset(), kept: frozenset[str] = frozenset()) -> Queries:
        names = self._needed | {variable.name for variable in ancestors(more, self.variables)}
        if (names, kept) not in self._queries:
            if self._base and names <= self._base.variables.keys():
                solution = self._base._solved(names, kept).solution
            else:
                with np.errstate(all="ignore"):
                    solution = Solution(Statement(ancestors(names, self.variables), self.likelihood), kept, self._quick)
            loose = {name: variable for name, variable in self.variables.items() if name not in names}
            self._queries[names, kept] = Queries(solution, loose)
        return self._queries[names, kept]

    @property
    def solution(self) -> Solution:
        return self._solved().solution

    def with_new(self, fresh: Sequence[Variable]) -> Inference:
        return Inference({**self.variables, **{each.name: as_next_step(each) for each in fresh}}, self.likelihood, self)

    def improper_behind(self, names: frozenset[str]) -> str | None:
        found = [v.name for v in ancestors(names, self.variables) if not v.law.proper and v.name not in self._needed]
        return found[0] if found else None

    def require_proper(self, names: frozenset[str]) -> None:
        if name := self.improper_behind(names):
            raise NoExactAnswerError(f"the prior of {name.lstrip('~')} is improper")

    @np.errstate(all="ignore")
    def _asked(self, names: frozenset[str], ask: Callable[[Queries], Marginal]) -> Marginal:
        """By stand-ins if that works; else with more in the solution, or with less of it in closed form."""
        self.require_proper(names)
        try:
            return ask(self._solved())
        except NoExactAnswerError:
            small = [v.name for v in ancestors(names, self.variables) if v.node.size <= 3 and v.name in names]
            for kept in (frozenset[str](), *(frozenset({name}) for name in small[:3]), frozenset(small)):
                with suppress(NoExactAnswerError):
                    return ask(self._solved(names, kept))
            raise

    def marginal(self, value: Value, position: int) -> Marginal:
        found = self._asked(value.node.unknowns, lambda queries: queries.of_node(value.node, position))
        return _labelled(found, value.labels)

    def drawn(self, variable: Variable, position: int) -> Marginal:
        """Of one of `variables` on which no other depends."""
        variable = self.variables[variable.name]
        if not variable.law.event_ndim and variable.law.family.name in ("Density", "VonMises"):
            return self.marginal(variable.value, position)
        found = self._asked(variable.law.unknowns, lambda queries: queries.of_variable(variable, position))
        if variable.law.family.name == "Categorical" and variable.labels is None:
            codes = np.arange(variable.law["p"].shape[-1])
            return Table(codes, found.pmf(codes))
        return _labelled(found, variable.labels)


def _labelled(marginal: Marginal, labels: tuple[str, ...] | None) -> Marginal:
    if labels is None:
        return marginal
    codes = np.arange(len(labels))
    return Table(codes, marginal.pmf(codes), label_values(labels))


def general_derivation(bound: BoundModel) -> Derivation:
    """The closed-form steps with every observation left as an unknown of its own name. Nothing is integrated."""
    known = dict(pose(list(bound.unknowns.values()), ()).known)
    factors = list(bound.likelihood if bound.imputed else ())
    for name, variable in ({} if bound.imputed else bound.observed).items():
        lower, upper = variable.law.bounds()
        known[name] = (extent(lower or g.number(-np.inf), known)[0], extent(upper or g.number(np.inf), known)[1])
        factors += variable.prior
    given = {name: known[name] for name in bound.observed if name in known}
    return derivation_of(
        [plan_for(group, given) for group in pose(list(bound.unknowns.values()), factors, given).groups()]
    )


class Marginals(Mapping[str, Marginal]):
    """By the names of a summary's rows, and a labelled unknown by its own name too. Each is worked out when asked for.

    A derived value that has no exact marginal is left out.
    """

    def __init__(self, bound: BoundModel, inference: Inference) -> None:
        self._bound, self._inference = bound, inference
        self._found: dict[str, Marginal] = {}
        self._possible: dict[str, bool] = {}

    @cached_property
    def _places(self) -> dict[str, tuple[str, int, int | None]]:
        """The value, the flat position in it and, for a label's own row, that label."""
        places: dict[str, tuple[str, int, int | None]] = {}
        for name, value in self._bound.reported.items():
            for position, key in enumerate(element_names(name, value.dims)):
                places[key] = name, position, None
                places |= {f"{key} = {label}": (name, position, code) for code, label in enumerate(value.labels or ())}
        return places

    def _has(self, name: str) -> bool:
        if name not in self._possible:
            value = self._bound.reported[name]
            self._possible[name] = not self._inference.improper_behind(value.node.unknowns)
            if name in self._bound.derived:
                try:
                    self[element_names(name, value.dims)[0]]
                except NoExactAnswerError:
                    self._possible[name] = False
        return self._possible[name]

    def __iter__(self) -> Iterator[str]:
        return (key for key, (name, _, _) in self._places.items() if self._has(name))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._places and self._has(self._places[key][0])

    def get(self, key: str, default: Marginal | None = None) -> Marginal | None:  # type: ignore[override]
        return default if key not in self else self[key]  # noqa: SIM401

    def __getitem__(self, key: str) -> Marginal:
        if key not in self._places:
            raise UnknownNameError(
                f"there is nothing called {key} here", fix=did_you_mean(str(key), self._places, "names")
            )
        if key not in self._found:
            name, position, code = self._places[key]
            value = self._bound.reported[name]
            if code is None:
                try:
                    self._found[key] = self._inference.marginal(value, position)
                except NoExactAnswerError as reason:
                    raise NoExactAnswerError(f"{key} has no exact marginal: {reason.message}") from None
            else:
                labels = value.labels or ()
                share = self[key.removesuffix(f" = {labels[code]}")].pmf(label_values(labels)[code])
                self._found[key] = Table(np.array([0, 1]), np.array([1 - share, share]))
        return self._found[key]

    def __repr__(self) -> str:
        keys = list(self)
        return f"<marginals of {printable(', '.join(keys[:8]))}{', ...' * (len(keys) > 8)}>"
