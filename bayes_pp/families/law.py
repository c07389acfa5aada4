"""A family with its parameters: truncation and mixture are worked out here, once, as graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families.record import Family
from bayes_pp.graph import Node

OWN = "~value"
"""The name by which a `Density`'s formula knows the value it is taken at."""


@dataclass(frozen=True, eq=False)
class Law:
    """Parameters and bounds broadcast against the value by NumPy's rules."""

    family: Family
    parameters: tuple[Node, ...]
    components: tuple[Law, ...] = ()
    """Of a mixture, whose one parameter is their weights. A mixture is truncated through its components."""
    lower: Node | None = None
    upper: Node | None = None
    """Truncation, both ends included; for a `Density`, its support."""

    def __getitem__(self, name: str) -> Node:
        return self.parameters[self.family.parameters.index(name)]

    @property
    def discrete(self) -> bool:
        return self.components[0].discrete if self.components else self.family.discrete

    @property
    def event_ndim(self) -> int:
        return self.components[0].event_ndim if self.components else self.family.values.ndim

    @property
    def truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def proper(self) -> bool:
        return self.family.name != "Flat" and all(component.proper for component in self.components)

    @property
    def unknowns(self) -> frozenset[str]:
        return frozenset().union(*(node.unknowns for node, _ in self.nodes())) - {OWN}

    @property
    def centre(self) -> Node:
        """The location of a location-scale family."""
        assert self.family.location_scale is not None
        name = self.family.location_scale[0]
        return self[name] if name else g.number(0)

    def nodes(self) -> Iterator[tuple[Node, int]]:
        """Every node in it, with the number of its last axes that belong to one value."""
        yield from zip(self.parameters, self.family.cores[1:], strict=False)
        for component in self.components:
            yield from component.nodes()
        yield from ((bound, 0) for bound in (self.lower, self.upper) if bound is not None)

    def with_nodes(self, nodes: Iterator[Node]) -> Law:
        """The same law with other nodes, taken in the order of `nodes()`."""
        parameters = tuple(next(nodes) for _ in self.parameters)
        components = tuple(component.with_nodes(nodes) for component in self.components)
        lower, upper = (None if bound is None else next(nodes) for bound in (self.lower, self.upper))
        return Law(self.family, parameters, components, lower, upper)

    def rewritten(self, rewrite: Callable[[Sequence[Node]], Sequence[Node]]) -> Law:
        return self.with_nodes(iter(rewrite([node for node, _ in self.nodes()])))

    def truncate(self, lower: Node | None, upper: Node | None) -> Law:
        if lower is None and upper is None:
            return self
        if self.discrete:
            lower = None if lower is None else -g.apply("floor", -lower)
            upper = None if upper is None else g.apply("floor", upper)
        if self.components:
            masses = g.stack([component.log_mass(lower, upper) for component in self.components], -1)
            weights = g.softmax(g.log(self.parameters[0]) + masses)
            return Law(self.family, (weights,), tuple(c.truncate(lower, upper) for c in self.components))
        return replace(self, lower=tighter("maximum", self.lower, lower), upper=tighter("minimum", self.upper, upper))

    def bounds(self) -> tuple[Node | None, Node | None]:
        """The least and greatest possible value; None where there is no bound."""
        if self.components:
            lowers, uppers = zip(*(component.bounds() for component in self.components), strict=True)
            return _loosest("minimum", lowers), _loosest("maximum", uppers)
        lower, upper = (None if end is None else g.as_node(end) for end in self.family.support(*self.parameters))
        return tighter("maximum", lower, self.lower), tighter("minimum", upper, self.upper)

    def log_density(self, value: Node) -> Node:
        """For each number, vector or matrix in `value`, with all constants."""
        if self.components:
            return self._mix([component.log_density(value) for component in self.components])
        if self.family.name == "Density":
            (result,) = g.substitute(self.parameters, {OWN: value})
        elif self.family.name == "Flat":
            result = g.number(0)
        else:
            result = self._call("logpdf", value)
            if self.truncated:
                result = result - self._plain_mass(self.lower, self.upper)
        if self.lower is not None:
            result = g.where(g.less(value, self.lower), -np.inf, result)
        if self.upper is not None:
            result = g.where(g.less(self.upper, value), -np.inf, result)
        return g.broadcast(result, np.broadcast_shapes(result.shape, value.shape[: value.ndim - self.event_ndim]))

    def log_mass(self, low: Node | None, high: Node | None) -> Node:
        """The log probability of a value from `low` to `high`, both included."""
        if self.components:
            return self._mix([component.log_mass(low, high) for component in self.components])
        inside = self._plain_mass(tighter("maximum", low, self.lower), tighter("minimum", high, self.upper))
        return inside - self._plain_mass(self.lower, self.upper)

    def _mix(self, terms: list[Node]) -> Node:
        log_weights = g.log(self.parameters[0])
        return self.mixed([g.take(log_weights, k, -1) + term for k, term in enumerate(terms)])

    def mixed(self, parts: list[Node]) -> Node:
        """The logarithm of a sum, from that of each component's weighted part."""
        weighted = []
        for component, part in zip(self.components, parts, strict=True):
            # NaN must not spread: truncation may leave a component no mass, and a formula may be undefined in places.
            unsure = component.truncated or component.family.name == "Density"
            weighted.append(g.where(g.less(-np.inf, part), part, -np.inf) if unsure else part)
        return g.along("logsumexp", g.stack(weighted, 0), 0)

    def _call(self, op: str, value: Node) -> Node:
        return g.apply(op, value, *self.parameters, detail=self.family)

    def _plain_mass(self, low: Node | None, high: Node | None) -> Node:
        if low is None:
            return g.number(0) if high is None else self._call("logcdf", high)
        below = low - 1 if self.discrete else low
        if high is None:
            least = self.family.support(*self.parameters)[0]
            if self.discrete and isinstance(least, int) and below.is_number(least):
                return g.apply("log1mexp", self._call("logpdf", below))  # spares a hurdle the incomplete gamma function
            if self.family.symmetric and low.is_number(0) and self.centre.is_number(0):
                return g.number(np.log(0.5))
            return self._call("logsf", below)
        # Subtract in the nearer tail, where the two probabilities do not round to the same number.
        start = self._call("logcdf", below)
        on_left = g.less(start, np.log(0.5))
        larger = g.where(on_left, self._call("logcdf", high), self._call("logsf", below))
        smaller = g.where(on_left, start, self._call("logsf", high))
        some = g.less(smaller, larger)
        return g.where(some, larger + g.apply("log1mexp", g.where(some, smaller - larger, -1)), -np.inf)


def tighter(op: str, first: Node | None, second: Node | None) -> Node | None:
    """Two bounds on one side as one; `op` is "maximum" for lower bounds."""
    if first is None or second is None:
        return second if first is None else first
    return g.apply(op, first, second)


def _loosest(op: str, bounds: Sequence[Node | None]) -> Node | None:
    known = [bound for bound in bounds if bound is not None]
    return reduce(lambda a, b: g.apply(op, a, b), known) if len(known) == len(bounds) else None
