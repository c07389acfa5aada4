"""Marginals of unknowns that were integrated numerically, and of functions of one continuous number."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp.exact.elements import picked
from bayes_pp.exact.marginals import Marginal, between
from bayes_pp.exact.mixtures import Mixture, Moments, integral_of, mixed_mean, mixed_variance, moments_of
from bayes_pp.exact.problem import Problem, Term, Unknown, limit_term
from bayes_pp.exact.quadrature import Quadrature
from bayes_pp.exact.solution import Outer
from bayes_pp.exact.target import Unsure
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import Range, extent

VALUE = g.unknown("~the value", ())
_LEVELS = np.array([1e-9, 1e-5, 0.003, 0.05, 0.25, 0.5])
_MOST_TURNS = 40


class Margin(Marginal):
    """Of one element of an outer unknown. Its moments may come from an easier integral, of `node` over `source`."""

    def __init__(self, outer: Outer, name: str, position: int, node: Node, source: Outer | None = None) -> None:
        self.outer, self.node, self.source = outer, node, source or outer
        self._unknown, self._position = outer.problem.unknowns[name], position

    @cached_property
    def _axis(self) -> int:
        slots = self.outer.quadrature.target.slots
        return [(each.name, i) for each, i in slots].index((self._unknown.name, self._position))

    def support(self) -> Range:
        return float(self._unknown.lower[self._position]), float(self._unknown.upper[self._position])

    def _cdf(self, x: Array) -> Array:
        return self.outer.quadrature.margin(self._axis, x, with_density=False)[0]

    def _density(self, x: Array) -> Array:
        return self._cdf_and_slope(x)[1]

    def _cdf_and_slope(self, x: Array) -> tuple[Array, Array]:
        return self.outer.quadrature.margin(self._axis, x, with_density=True)

    def _guess(self, q: Array) -> Array:
        return self.outer.quadrature.guess(self._axis, q)

    def _find_mean(self) -> float:
        return mixed_mean(self.source.quadrature, moments_of(self.node), self.support())

    def _find_variance(self) -> float:
        return mixed_variance(self.source.quadrature, moments_of(self.node), self._mean)


def _with_nodes(problem: Problem, nodes: list[Node]) -> tuple[Term, ...]:
    return tuple(Term(node, is_limit=term.is_limit) for term, node in zip(problem.terms, nodes, strict=True))


def in_numbers(problem: Problem, node: Node) -> tuple[Problem, Node]:
    """With each continuous vector as unknowns of one number."""
    unknowns, change = dict[str, Unknown](), {}
    for name, old in problem.unknowns.items():
        own = [old]
        if old.node.shape and not old.discrete:
            ends = zip(old.lower[:, None], old.upper[:, None], strict=True)
            own = [Unknown(g.unknown(old.element_name(i), ()), *each) for i, each in enumerate(ends)]
            change[name] = g.reshape(g.stack([each.node for each in own]), old.node.shape)
        unknowns |= {each.name: each for each in own}
    node, *nodes = g.substitute([node, *(term.node for term in problem.terms)], change)
    return Problem(unknowns, _with_nodes(problem, nodes)), picked(node, 0, lambda *_: None)


def changed_variable(problem: Problem, name: str, x: Node, slope: Node, support: Range) -> Problem:
    """With `VALUE` in place of a single number, which is `x` in terms of it. `slope` is of `VALUE` against x."""
    old = problem.unknowns[name]
    nodes = g.substitute([term.node for term in problem.terms], {name: g.reshape(x, old.node.shape)})
    limits = [limit_term(g.number(end), x) for end in old.lower if end > -np.inf]
    limits += [limit_term(x, g.number(end)) for end in old.upper if end < np.inf]
    terms = (*_with_nodes(problem, nodes), *limits, Term(-g.log(g.apply("abs", slope))))
    low, high = support
    new = replace(old, node=VALUE, lower=np.array([low]), upper=np.array([high]), variable=None)
    others: dict[str, Unknown] = {other: each for other, each in problem.unknowns.items() if other != name}
    return Problem({new.name: new, **others}, terms)


class Transformed(Marginal):
    """Of a continuous function of `VALUE`, which may turn a few times."""

    def __init__(self, base: Marginal, node: Node) -> None:
        self.base, self.node = base, node

    def _function(self, x: Array) -> Array:
        return g.evaluate([self.node], {VALUE.detail: x})[0]

    @cached_property
    def _breaks(self) -> Array:
        """Between each two, the function is monotonic wherever there is mass."""
        marks = np.unique(self.base.ppf(np.concatenate([_LEVELS, 1 - _LEVELS])))
        marks = marks[np.isfinite(marks)]
        grid = np.unique(np.interp(np.linspace(0, len(marks) - 1, 4001), np.arange(len(marks)), marks))
        values = self._function(grid)
        if np.isnan(values).any():
            raise Unsure("it is not a number for some values of what it is made from")
        moving = np.flatnonzero(np.abs(np.diff(values)) > 1e-15 * np.abs(values[1:]))
        rises = np.diff(values)[moving] > 0
        turns = np.flatnonzero(rises[1:] != rises[:-1])
        if len(turns) > _MOST_TURNS or not len(moving):
            raise Unsure("it turns too often, or not at all, as what it is made from varies")
        low, high, sign = grid[moving[turns]], grid[moving[turns + 1] + 1], np.where(rises[turns], 1, -1)
        for _ in range(120 * bool(len(turns))):
            left, right = low + (high - low) / 3, high - (high - low) / 3
            onward = sign * self._function(left) < sign * self._function(right)
            low, high = np.where(onward, left, low), np.where(onward, high, right)
        # Beside a pole the function jumps, so each turn is a gap between two stretches.
        return np.concatenate([grid[:1], np.column_stack([low, high]).ravel(), grid[-1:]]).reshape(-1, 2)

    def _crossings(self, t: Array) -> tuple[Array, Array]:
        """By stretch and value: where the function passes it, and whether it rises there."""
        start, end = (np.repeat(each[:, None], len(t), axis=1) for each in self._breaks.T)
        rises = self._function(end) > self._function(start)
        for _ in range(64):
            middle = between(start, end)
            before = (self._function(middle) <= t) == rises
            start, end = np.where(before, middle, start), np.where(before, end, middle)
        return start, rises

    def _cdf(self, t: Array) -> Array:
        x, rises = self._crossings(t)
        ends = self.base.cdf(self._breaks)
        below = np.where(rises, self.base.cdf(x) - ends[:, :1], ends[:, 1:] - self.base.cdf(x)).sum(axis=0)
        return below / np.diff(ends).sum()

    def _density(self, t: Array) -> Array:
        x, _ = self._crossings(t)
        start, end = np.hsplit(self._breaks, 2)
        # The step stays clear of the stretch's ends, where the slope may change fast.
        step = 1e-5 * np.minimum(x - start, end - x).clip(max=(end - start) / 10) + 1e-13 * np.abs(x)
        slope = np.abs(self._function(x + step) - self._function(x - step)) / ((x + step) - (x - step))
        crosses = (self._function(start) - t) * (self._function(end) - t) < 0
        return np.where(crosses, self.base.pdf(x) / slope, 0).sum(axis=0)

    def _guess(self, q: Array) -> Array:
        first, last = self._function(self._breaks[[0, -1], [0, 1]])
        return self._function(self.base.ppf(q if last > first else 1 - q))

    def _quantiles(self, q: Array) -> Array:
        return self._guess(q) if len(self._breaks) == 1 else super()._quantiles(q)

    def support(self) -> Range:
        return extent(self.node, {VALUE.detail: self.base.support()})

    @cached_property
    def _moments(self) -> tuple[Quadrature, Moments]:
        if isinstance(self.base, Margin):
            quadrature, x = self.base.source.quadrature, self.base.node
        else:
            assert isinstance(self.base, Mixture)
            quadrature, x = integral_of(self.base)
        return quadrature, moments_of(g.substitute([self.node], {VALUE.detail: x})[0])

    def _find_mean(self) -> float:
        return mixed_mean(*self._moments, self.support())

    def _find_variance(self) -> float:
        return mixed_variance(*self._moments, self._mean)
