"""Choosing what to integrate out in closed form, and integrating the rest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp import limits
from bayes_pp.errors import ImproperPosteriorError, NoExactAnswerError
from bayes_pp.exact import conjugate, gaussian, summing, wishart
from bayes_pp.exact.conditional import conditional_of
from bayes_pp.exact.conjugate import NoMatch
from bayes_pp.exact.problem import Problem, Unknown, impossible, pose
from bayes_pp.exact.quadrature import Quadrature
from bayes_pp.exact.record import Declined, Derivation, Method, Step
from bayes_pp.exact.regions import AIM
from bayes_pp.exact.restating import Statement, as_steps, restated, uncentred
from bayes_pp.exact.target import MOST_DIMENSIONS, Target, Unsure, dimensions, state_count
from bayes_pp.graph.ranges import Known

_FEW_STATES = 4096
_LOST_MASS = 1e-11
_QUICK_WORK = 3e8


@dataclass(frozen=True)
class Plan:
    """The steps so far, and what they leave."""

    rest: Problem
    steps: tuple[Step, ...] = ()
    declined: tuple[Declined, ...] = ()

    def then(self, step: Step, rest: Problem) -> Plan:
        return Plan(rest, (*self.steps, step), self.declined)

    def without(self, name: str, reason: NoMatch, method: Method = "conjugate") -> Plan:
        return replace(self, declined=(*self.declined, Declined(method, name, str(reason))))

    @property
    def dimensions(self) -> int:
        return sum(each.size for each in self.rest.unknowns.values() if not each.discrete)


def _by_kernels(plan: Plan, known: Known, kept: frozenset[str]) -> Plan:
    """Large unknowns first and, among equals, those that others do not depend on."""
    for unknown in sorted(plan.rest.unknowns.values(), key=lambda each: each.size)[::-1]:
        variable, name = unknown.variable, unknown.name
        if variable is None or unknown.discrete or name in kept or name not in plan.rest.unknowns:
            continue
        try:
            if variable.law.family.name in wishart.MATRIX_PRIORS:
                plan = plan.then(*wishart.integrate_out(plan.rest, name))
            else:
                has_prior = not any(variable.law.unknowns.intersection(step.names) for step in plan.steps)
                plan = plan.then(*conjugate.integrate_out(plan.rest, name, known, has_prior))
        except NoMatch as reason:
            plan = plan.without(name, reason)
    return plan


def _by_sums(plan: Plan, kept: frozenset[str]) -> Plan:
    for unknown in sorted(plan.rest.unknowns.values(), key=lambda each: -each.size):
        most = _FEW_STATES / 4**plan.dimensions if plan.dimensions else limits.DISCRETE_STATES
        crowded = state_count(list(plan.rest.unknowns.values())) > most
        if crowded and unknown.discrete and unknown.size > 1 and unknown.name not in kept:
            try:
                plan = plan.then(*summing.sum_out(plan.rest, unknown.name))
            except NoMatch as reason:
                plan = plan.without(unknown.name, reason, "enumeration")
    return plan


def plan_for(problem: Problem, given: Known | None = None, kept: frozenset[str] = frozenset()) -> Plan:
    """For unknowns that hang together. Those in `kept` are left to be integrated numerically."""
    known, start = {**(given or {}), **problem.known}, Plan(problem)
    if state_count(list(problem.unknowns.values())) > limits.DISCRETE_STATES:
        start = _by_sums(start, kept)
    continuous = [each for each in start.rest.unknowns.values() if not each.discrete]
    has_matrix = any(each.variable and each.variable.law.family.name in wishart.MATRIX_PRIORS for each in continuous)
    plans = []
    if start.dimensions == 1 or has_matrix:
        plans.append(_by_kernels(start, known, kept))
    if not plans or plans[0].dimensions:
        linear, residuals = gaussian.linear_unknowns(start.rest, known, kept)
        if linear:
            try:
                plans.append(
                    _by_kernels(start.then(*gaussian.integrate_out(start.rest, linear, residuals, known)), known, kept)
                )
            except NoMatch as reason:
                start = start.without(", ".join(each.name for each in linear), reason)
    if not plans or (len(continuous) > 1 and min(plan.dimensions for plan in plans) > 1):
        # Such as one mean, and a precision for each group.
        with suppress(NoMatch):
            plans.append(_by_kernels(start, known, kept))
    return _by_sums(min(plans, key=lambda plan: plan.dimensions), kept)


def derivation_of(plans: Sequence[Plan]) -> Derivation:
    left = [each for plan in plans for each in plan.rest.unknowns.values()]
    done = {name for plan in plans for step in plan.steps for name in step.names}
    return Derivation(
        tuple(step for plan in plans for step in plan.steps),
        tuple(each.name for each in left if each.discrete),
        tuple(each.name for each in left if not each.discrete),
        tuple(each for plan in plans for each in plan.declined if each.name not in done),
    )


class Outer:
    """Unknowns with no closed form. They are integrated when first asked about.

    `origin` is another whose total this must have: it adds only normalised densities to that, or changes variables.
    """

    def __init__(self, problem: Problem, origin: Outer | None = None) -> None:
        self.problem, self._origin = problem, origin

    @cached_property
    def quadrature(self) -> Quadrature:
        try:
            found = Quadrature(gaussian.with_fewer_rows(self.problem))
        except ImproperPosteriorError:
            if self._origin is None:
                raise
            raise Unsure("its tails reach further than the integrator can follow") from None
        if self._origin is not None:
            before = self._origin.quadrature
            if abs(gap := found.log_total - before.log_total) > max(AIM, 3 * (found.error + before.error)):
                raise Unsure(
                    f"the integral over {found.target.names} is off by {gap:.1g}: "
                    "some argument is out of range for part of the prior, or a peak was missed"
                )
        return found


def _planned(statement: Statement, kept: frozenset[str]) -> tuple[Problem, list[Plan], float]:
    """With the most dimensions that any one integral has."""
    problem = pose(statement.variables, statement.likelihood)
    plans = [plan_for(group, kept=kept) for group in problem.groups()]
    return problem, plans, max(dimensions(group) for plan in plans for group in plan.rest.groups())


class Solution:
    """The posterior as that of a few outer unknowns, and closed forms given those."""

    def __init__(self, statement: Statement, kept: frozenset[str] = frozenset(), quick: bool = False) -> None:
        statement = as_steps(uncentred(statement))
        problem, plans, most = _planned(statement, kept)
        if most and (other := restated(statement, derivation_of(plans).integrated)):
            attempt = _planned(other, kept)
            if attempt[2] < most and attempt[2] <= MOST_DIMENSIONS:
                statement, (problem, plans, _) = other, attempt
        self.unknowns, self.aliases = problem.unknowns, statement.aliases
        self.derivation = derivation_of(plans)
        self.steps = {name: step for step in self.derivation.steps for name in (*step.names, *step.laws)}
        self.outers: dict[str, Outer] = {}
        self._joined: dict[frozenset[Outer], Outer] = {}
        groups = [(group, plan) for plan in plans for group in plan.rest.groups()]
        # Terms with no unknown may still hold a density, which is never folded.
        with np.errstate(all="ignore"):
            fixed = g.evaluate([term.node for group, _ in groups if not group.unknowns for term in group.terms], {})
            self.log_evidence = float(sum(term.sum() for term in fixed))
            self.error = float(np.finfo(float).eps * sum(np.abs(term).sum() for term in fixed))
        if not self.log_evidence > -np.inf:
            raise impossible(", ".join(problem.unknowns))
        if self.log_evidence == np.inf:
            raise NoExactAnswerError("the data have an infinite density, whatever the unknowns are")
        for group, plan in groups:
            if group.unknowns:
                self._integrate(Outer(group), plan, quick)

    def _integrate(self, outer: Outer, plan: Plan, quick: bool) -> None:
        try:
            outer = _made_finite(outer)
            if quick and Target(outer.problem).expected_work > _QUICK_WORK:
                raise Unsure("it would take more than a moment")
            quadrature = outer.quadrature
        except Unsure as reason:
            raise _no_answer(derivation_of([plan]), reason.message) from None
        self.outers |= dict.fromkeys(outer.problem.unknowns, outer)
        self.log_evidence += quadrature.log_total
        self.error += quadrature.error

    def outer_of(self, names: Iterable[str]) -> Outer:
        """The joint posterior of these outer unknowns, and of all that hang together with them."""
        key = frozenset(self.outers[name] for name in names)
        if len(key) == 1:
            return next(iter(key))
        if key not in self._joined:
            unknowns = {name: outer.problem.unknowns[name] for name, outer in self.outers.items() if outer in key}
            terms = (
                term for outer in dict.fromkeys(self.outers.values()) if outer in key for term in outer.problem.terms
            )
            self._joined[key] = Outer(Problem(unknowns, tuple(terms)))
        return self._joined[key]


def _made_finite(outer: Outer) -> Outer:
    """Counts with no upper bound are cut off where the last three quarters of their range hold no mass."""
    unknowns = outer.problem.unknowns
    endless = [each for each in unknowns.values() if each.discrete and np.isinf(each.upper).any()]
    if not endless or not all(np.isfinite(each.lower).all() for each in endless):
        return outer
    spans = {each.name: _first_span(each) for each in endless}
    while True:
        cut = {each.name: replace(each, upper=each.lower + spans[each.name]) for each in endless}
        if state_count(list(cut.values())) > limits.DISCRETE_STATES:
            raise Unsure(f"the posterior of {', '.join(spans)} reaches too far to be summed; give it an upper= bound")
        outer = Outer(replace(outer.problem, unknowns={**unknowns, **cut}))
        points, masses = outer.quadrature.states()
        places = {name: (points.values[name].reshape(len(masses), -1) - each.lower) for name, each in cut.items()}
        short = [name for name, place in places.items() if masses @ (place > spans[name] / 4).any(axis=1) > _LOST_MASS]
        if not short:
            return outer
        spans |= {name: 4 * spans[name] for name in short}


def _first_span(unknown: Unknown) -> float:
    """It covers the prior, where that is known, so that no second peak of the prior is missed."""
    law = unknown.variable.law if unknown.variable else None
    if law is None or law.unknowns or law.event_ndim:
        return 128
    span = 16.0
    with np.errstate(all="ignore"):
        parts = [part.fixed() for part in conditional_of(law)]
        while span < limits.DISCRETE_STATES and min(p.cdf(unknown.lower.min() + span).min() for p in parts) < 1 - 1e-9:
            span *= 2
    return span


def _no_answer(derivation: Derivation, reason: str) -> NoExactAnswerError:
    lines: dict[str, list[str]] = {"enumeration": [], "conjugate": [], "quadrature": []}
    for each in dict.fromkeys(derivation.declined):
        lines[each.method].append(f"for {each.name}, {each.reason}")
    if derivation.integrated:
        lines["enumeration"].append(f"{', '.join(derivation.integrated)} can take a continuum of values")
    lines["quadrature" if derivation.integrated else "enumeration"].append(reason)
    said = "\n".join(
        f"  {method}: {'; '.join(reasons) or 'no continuous unknown is left'}" for method, reasons in lines.items()
    )
    return NoExactAnswerError(f"there is no exact answer for this model:\n{said}", fix="Use fit() to draw from it.")
