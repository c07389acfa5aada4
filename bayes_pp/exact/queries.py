"""The marginal of an element, of a derived value or of a new observation, from a solution."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.exact import forms
from bayes_pp.exact.compounds import compound
from bayes_pp.exact.conditional import Conditional, Part, conditional_of, unknowns_of
from bayes_pp.exact.elements import element_law
from bayes_pp.exact.expansion import affine
from bayes_pp.exact.inverting import inverted
from bayes_pp.exact.marginals import Marginal, Table
from bayes_pp.exact.margins import VALUE, Margin, Transformed, changed_variable, in_numbers
from bayes_pp.exact.mixtures import Mixture
from bayes_pp.exact.problem import Problem, Term, Unknown
from bayes_pp.exact.solution import Outer, Solution
from bayes_pp.exact.standins import StandIn, StandIns, scaled
from bayes_pp.exact.target import require_small
from bayes_pp.graph import Node
from bayes_pp.graph.operations import ELEMENTWISE, TESTS
from bayes_pp.graph.ranges import MOVES, extent
from bayes_pp.graph.structure import owners
from bayes_pp.model.bound import Variable

_JUMPS = (*TESTS, "where", "floor", "minimum", "maximum", "max")
"""Operations that can give a single value some probability."""
_EXPONENTIAL = {forms.NORMAL: forms.LOG_NORMAL, forms.STUDENT_T: forms.LOG_STUDENT_T}
_MOST_PARTS = 2000


class Queries:
    def __init__(self, solution: Solution, loose: Mapping[str, Variable]) -> None:
        self.solution = solution
        self.stand_ins = StandIns(solution, loose)
        self._extended: dict[frozenset[str], Outer] = {}

    def of_variable(self, variable: Variable, position: int) -> Marginal:
        """Of one that is yet to be drawn."""
        parts = self.stand_ins.parts(conditional_of(element_law(variable, position)))
        return self._mixture(self.stand_ins.settled(parts))

    def of_node(self, node: Node, position: int) -> Marginal:
        stand_ins = self.stand_ins
        found = stand_ins.in_block(node, position) or stand_ins.without_gaussians([stand_ins.pick(node, position)])[0]
        stand_ins.require_independence(found.unknowns)
        marginal = self._number(found)
        marginal.has_pole = not marginal.discrete and self._has_pole(found)
        return marginal

    def _has_pole(self, root: Node) -> bool:
        """Whether some fraction that it grows with has a denominator that crosses zero."""
        known, pending = self.stand_ins.known, [root]
        while pending:
            node = pending.pop()
            inverts = node.op == "power" and node.args[1].is_constant and node.args[1].array.max() <= -1
            if node.unknowns and (inverts or node.op == "divide"):
                below = node.args[not inverts]
                low, high = extent(below, known)
                pieces = [name for name in below.unknowns if not self._is_discrete(name) and affine(below, name, known)]
                if (
                    low < 0 < high
                    and pieces
                    and (len(below.unknowns) == 1 or np.isinf([known[n] for n in pieces]).all(axis=1).any())
                ):
                    return True
            if node.unknowns and node.op in ("add", "subtract", "multiply", "negative", "divide", "reshape"):
                pending += node.args[:1] if node.op == "divide" else node.args
        return False

    def _mixture(self, parts: Conditional) -> Marginal:
        parts = tuple(each for part in parts for each in self._compounded(part))
        if not (names := unknowns_of(parts)):
            parts = tuple(part.rewritten(lambda nodes: [g.data(v) for v in g.evaluate(nodes, {})]) for part in parts)
            if len(parts) == 1 and parts[0].form is forms.NORMAL and parts[0].parameters[1].array == 0:
                return Table(parts[0].parameters[0].array[None], np.ones(1))
            return Mixture(parts)
        self.stand_ins.require_independence(names)
        return Mixture(parts, self._outer(names))

    def _compounded(self, part: Part) -> list[Part]:
        """With as many stand-ins as can be integrated out, each once no other needs it."""
        pending, done = [part], list[Part]()
        while pending:
            part = pending.pop(0)
            if len(pending) + len(done) < _MOST_PARTS and (branches := self._branches(part)):
                pending += branches
                continue
            self.stand_ins.require_independence(unknowns_of([part]))
            for each in self._last(unknowns_of([part])):
                found = [compound(part, each.node.detail, law, self.stand_ins.known) for law in each.parts]
                if all(found) and len(pending) + len(done) + len(found) < _MOST_PARTS:
                    pending += filter(None, found)
                    break
            else:
                done.append(part)
        return done

    def _branches(self, part: Part) -> list[Part]:
        """Where other unknowns choose between stand-ins, as a change point does: a part for each choice."""
        names = self.stand_ins.all.keys()
        for node in reversed(g.walk(part.parameters)):
            if node.op == "where" and not node.shape and (node.unknowns - node.args[0].unknowns) & names:
                test, *choices = node.args
                found = [part.rewritten(partial(g.substitute, replacements={node: each})) for each in choices]
                weights = g.where(test, part.weight, 0), g.where(test, 0, part.weight)
                return [replace(each, weight=weight) for each, weight in zip(found, weights, strict=True)]
        return []

    def _last(self, names: Iterable[str]) -> list[StandIn]:
        used = self.stand_ins.behind(names)
        needed = frozenset().union(*(unknowns_of(each.parts) for each in used))
        return [each for each in used if each.node.detail not in needed]

    def _outer(self, names: Iterable[str]) -> Outer:
        """Over these outer unknowns and stand-ins."""
        used = self.stand_ins.behind(names := frozenset(names))
        names = names.union(*(unknowns_of(each.parts) for each in used))
        if not used:
            outer = self.solution.outer_of(names)
            require_small(outer.problem)
            return outer
        if names not in self._extended:
            plain = names & self.solution.outers.keys()
            origin = self.solution.outer_of(plain)
            base = origin.problem
            unknowns = {each.node.detail: self._unknown(each) for each in used}
            terms = [
                Term(g.along("logsumexp", g.stack([p.log_density(each.node) for p in each.parts]))) for each in used
            ]
            problem = Problem({**base.unknowns, **unknowns}, (*base.terms, *terms))
            require_small(problem)
            self._extended[names] = Outer(problem, origin)
        return self._extended[names]

    def _unknown(self, stand_in: StandIn) -> Unknown:
        low, high = self.stand_ins.known[stand_in.node.detail]
        discrete = stand_in.parts[0].form.discrete
        if discrete and high == np.inf:
            high = 2 * self._mixture(stand_in.parts).ppf(1 - 1e-11) + 10
        return Unknown(stand_in.node, np.array([low]), np.array([high]), discrete)

    def _is_discrete(self, name: str) -> bool:
        stand_in = self.stand_ins.all.get(name)
        unknown = self.solution.unknowns.get(name)
        return stand_in.parts[0].form.discrete if stand_in else bool(unknown and unknown.discrete)

    def _number(self, node: Node) -> Marginal:
        while node.op == "reshape":
            node = node.args[0]
        if node.op == "unknown" and node.detail in self.stand_ins.all:
            return self._mixture(self.stand_ins.all[node.detail].parts)
        if not node.unknowns:
            return Table(g.evaluate([node], {})[0].reshape(1), np.ones(1))
        if all(map(self._is_discrete, node.unknowns)):
            points, masses = self._outer(node.unknowns).quadrature.states()
            return Table(points.evaluate([g.reshape(node, ())])[0][:, 0], masses)
        if len(node.unknowns) == 1 and all(each.op in (*MOVES, "unknown") for each in g.walk([node]) if each.unknowns):
            (name,) = node.unknowns
            if name in self.solution.outers and (position := int(owners(node, [name]).flat[0])) >= 0:
                return Margin(self.solution.outers[name], name, position, g.reshape(node, ()))
        if node.op in ("less", "less_equal"):
            gap = self._number(node.args[0] - node.args[1])
            if not gap.discrete:
                return Table(np.array([0, 1]), np.array([1 - gap.cdf(0), gap.cdf(0)]))
        continuous = {name for name in node.unknowns if not self._is_discrete(name)}
        if any(each.op in _JUMPS and each.args[0].unknowns & continuous for each in g.walk([node]) if each.unknowns):
            raise NoExactAnswerError("it is neither discrete nor continuous")
        return self._linear(node) or self._transformed(node) or self._changed(node)

    def _steady(self, slope: Node) -> bool:
        """Whether it is zero with probability zero."""
        if slope.is_constant:
            return bool(slope.array.all())
        return not any(map(self._is_discrete, slope.unknowns)) and all(
            n.op not in _JUMPS for n in g.walk([slope]) if n.unknowns
        )

    def _linear(self, node: Node) -> Marginal | None:
        # The wider one is best left in closed form, but Normals first: they may all compound.
        last = sorted(self._last(node.unknowns), key=lambda each: each.parts[0].form is not forms.NORMAL)
        for each in last:
            line = affine(node, each.node.detail, self.stand_ins.known)
            if line and self._steady(line[0]) and (parts := scaled(each.parts, line[0], line[1])):
                return self._mixture(parts)
        return None

    def _transformed(self, node: Node) -> Marginal | None:
        """If all that is unknown passes through one number on the way."""
        for inner in g.walk([node]):
            if inner is node or inner.size > 1 or inner.unknowns != node.unknowns:
                continue
            (function,) = g.substitute([node], {inner: g.broadcast(VALUE, inner.shape)})
            moving = [each for each in g.walk([function]) if each.unknowns and each is not VALUE]
            if function.unknowns != VALUE.unknowns or any(each.op not in ELEMENTWISE for each in moving):
                continue
            if (
                node.op == "exp"
                and inner is not node.args[0]
                and affine(function.args[0], VALUE.detail, {VALUE.detail: (-1, 1)})
            ):
                continue
            base = self._number(inner)
            if isinstance(base, Table):
                return Table(g.evaluate([function], {VALUE.detail: base.values})[0], base.masses)
            if isinstance(base, Transformed):
                return Transformed(base.base, g.substitute([function], {VALUE.detail: base.node})[0])
            bell = isinstance(base, Mixture) and all(p.form in _EXPONENTIAL and not p.truncated for p in base.parts)
            if isinstance(base, Mixture) and bell and node.op == "exp" and inner is node.args[0]:
                return Mixture(tuple(replace(part, form=_EXPONENTIAL[part.form]) for part in base.parts), base.outer)
            return Transformed(base, function)
        return None

    def _changed(self, node: Node) -> Marginal:
        outer = self._outer(node.unknowns)
        problem, plain = in_numbers(outer.problem, node)
        names, support = sorted(plain.unknowns), extent(plain, problem.known)
        lines = {name: affine(plain, name, problem.known) for name in names if not problem.unknowns[name].discrete}
        straight = (
            changed_variable(problem, name, (VALUE - line[1]) / line[0], line[0], support)
            for name, line in lines.items()
            if line and self._steady(line[0])
        )
        for changed in filter(None, chain(straight, (inverted(problem, plain, name) for name in lines))):
            return Margin(Outer(changed, outer), VALUE.detail, 0, g.reshape(node, ()), outer)
        raise NoExactAnswerError("it neither rises nor falls over one fixed range with any of its unknowns")
