"""A model bound to its data: checked, with every shape known. Both the exact answer and the sampler start here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, prod
from typing import TYPE_CHECKING

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data import Data
from bayes_pp.errors import Span, UnknownNameError, did_you_mean
from bayes_pp.families import Law, series
from bayes_pp.graph import Array, Node, Shape
from bayes_pp.model.program import Program
from bayes_pp.model.values import Dims, Value, element_names, label_numbers, shape_of

if TYPE_CHECKING:
    from bayes_pp.model.binding import Binder


@dataclass(frozen=True, eq=False)
class Factor:
    """Independent terms of prior × likelihood: a law at `value` or, if that is None, between `low` and `high`."""

    name: str
    """The variable it belongs to."""
    law: Law
    shape: Shape
    """One term for each element. Every node broadcasts against this, before its own last axes."""
    value: Node | None
    low: Node | None = None
    high: Node | None = None
    weight: Node | None = None
    """Multiplies each term's log density."""
    rows: Array | None = None
    """Where its terms are among all the variable's, flattened; None if it has them all."""

    def nodes(self) -> list[tuple[Node, int]]:
        """Every node in it, with the number of its last axes that belong to one term."""
        own = zip((self.value, self.low, self.high, self.weight), (self.law.event_ndim, 0, 0, 0), strict=True)
        return [*((node, core) for node, core in own if node is not None), *self.law.nodes()]

    def with_nodes(self, nodes: Sequence[Node], shape: Shape | None = None, rows: Array | None = None) -> Factor:
        new = iter(nodes)
        value, low, high, weight = (
            n if n is None else next(new) for n in (self.value, self.low, self.high, self.weight)
        )
        kept = (self.shape, self.rows) if shape is None else (shape, rows)
        return Factor(self.name, self.law.with_nodes(new), kept[0], value, low, high, weight, kept[1])

    def substitute(self, replacements: g.rewriting.Replacements) -> Factor:
        return self.with_nodes(g.substitute([node for node, _ in self.nodes()], replacements))

    @cached_property
    def unknowns(self) -> frozenset[str]:
        return self.law.unknowns | (self.value.unknowns if self.value else frozenset())

    def log_density(self) -> Node:
        """Of each term, with all constants."""
        result = self.law.log_mass(self.low, self.high) if self.value is None else self.law.log_density(self.value)
        return g.broadcast(result if self.weight is None else result * self.weight, self.shape)

    def select(self, terms: Array) -> Factor:
        """Only these terms, by flat position. The result has one axis."""
        size, nodes = prod(self.shape), self.nodes()
        varying = {}
        for i, (node, core) in enumerate(nodes):
            event = node.shape[node.ndim - core :]
            if node.size > prod(event):
                varying[i] = g.reshape(g.broadcast(node, (*self.shape, *event)), (size, *event))
            else:
                nodes[i] = (g.reshape(node, event), core)
        chosen = dict(zip(varying, g.select([(node, 0) for node in varying.values()], g.data(terms)), strict=True))
        rows = terms if self.rows is None else self.rows[terms]
        return self.with_nodes([chosen.get(i, node) for i, (node, _) in enumerate(nodes)], (len(terms),), rows)


@dataclass(frozen=True, eq=False)
class Variable:
    """An unknown, or something observed."""

    name: str
    dims: Dims
    law: Law
    span: Span
    labels: tuple[str, ...] | None = None
    """If present, its values are positions in this."""
    ordered: bool = False
    """Increasing along its last axis."""
    states: range | None = None
    """Every value that an element of a finite discrete unknown could take."""
    observed: Node | None = None
    """A constant, NaN where missing."""
    likelihood: tuple[Factor, ...] = ()
    """Of what is observed: without missing rows, and with censored rows in factors of their own."""
    past: Node | None = None
    """The series that this one continues."""

    @property
    def shape(self) -> Shape:
        return shape_of(self.dims)

    @property
    def batch_shape(self) -> Shape:
        return self.shape[: len(self.dims) - self.law.event_ndim]

    @cached_property
    def node(self) -> Node:
        return g.unknown(self.name, self.shape)

    @property
    def value(self) -> Value:
        return Value(self.node, self.dims, self.labels)

    @property
    def is_series(self) -> bool:
        return self.law.family is series.AUTOREGRESSION

    @cached_property
    def prior(self) -> tuple[Factor, ...]:
        """Of an unknown. If it is ordered, see `log_prior`."""
        if self.is_series:
            return tuple(Factor(self.name, law, value.shape, value) for value, law in series.steps(self.law, self.node))
        return (Factor(self.name, self.law, self.batch_shape, self.node),)

    @property
    def log_orderings(self) -> float:
        """What sorting adds to the log density: log n! for each ordered vector."""
        return prod(self.shape[:-1]) * lgamma(self.shape[-1] + 1) if self.ordered else 0.0

    def log_prior(self) -> Node:
        result = log_total(self.prior) + self.log_orderings
        if self.ordered and (n := self.shape[-1]) > 1:
            disorder = g.total(g.less(g.part(self.node, 1, n, -1), g.part(self.node, 0, n - 1, -1)))
            return g.where(disorder, -np.inf, result)
        return result

    def element_names(self) -> list[str]:
        return element_names(self.name, self.dims)


def log_total(factors: Sequence[Factor]) -> Node:
    return sum((g.total(factor.log_density()) for factor in factors), g.number(0))


def label_values(labels: Sequence[str]) -> tuple[str | int | float, ...]:
    """Labels as users meet them in results: numbers if they all are, else text."""
    return label_numbers(labels) or tuple(labels)


@dataclass(frozen=True, eq=False)
class BoundModel:
    program: Program
    data: Data
    """A snapshot of just the names that the model uses."""
    unknowns: Mapping[str, Variable]
    """Each after those that its law uses."""
    observed: Mapping[str, Variable]
    """The `observe` lines. One that was left out of the data has no `observed` and no `likelihood`."""
    imputed: Mapping[str, Variable]
    """The known cells of `impute` columns. Their gaps are in `unknowns`, under the same name."""
    derived: Mapping[str, Value]
    """The derived values that are reported with the posterior."""
    row_columns: frozenset[str]
    """The data that new rows have to bring, as opposed to settings and tables."""
    notes: tuple[str, ...]
    scope: Binder
    """Reads further expressions against this model."""

    @property
    def likelihood(self) -> tuple[Factor, ...]:
        return tuple(f for variable in (*self.imputed.values(), *self.observed.values()) for f in variable.likelihood)

    @property
    def prior(self) -> tuple[Factor, ...]:
        return tuple(factor for variable in self.unknowns.values() for factor in variable.prior)

    @property
    def elements(self) -> list[str]:
        """Of the unknowns, as the summary names them."""
        return [element for variable in self.unknowns.values() for element in variable.element_names()]

    def observation(self, name: str) -> Variable:
        if not isinstance(name, str) or name not in self.observed:
            fix = did_you_mean(str(name), self.observed, "observed names")
            raise UnknownNameError(f"{name} is not observed in this model", fix=fix)
        return self.observed[name]

    @property
    def proper(self) -> bool:
        return all(variable.law.proper for variable in self.unknowns.values())

    def log_prior(self) -> Node:
        return sum((variable.log_prior() for variable in self.unknowns.values()), g.number(0))

    def log_likelihood(self) -> Node:
        return log_total(self.likelihood)

    @cached_property
    def reported(self) -> dict[str, Value]:
        """Unknowns and derived values, in the order they are written."""
        values = {name: variable.value for name, variable in self.unknowns.items()} | dict(self.derived)
        return {s.name: values[s.name] for s in self.program.statements if s.kind != "observe" and s.name in values}
