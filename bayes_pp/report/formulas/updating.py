"""Bayes' rule for one model, in formulas: prior, likelihood, numerator, evidence and posterior."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from bayes_pp import graph as g
from bayes_pp.errors import Error
from bayes_pp.exact.compounds import compound
from bayes_pp.exact.conditional import Conditional, conditional_of
from bayes_pp.exact.elements import element_law
from bayes_pp.exact.expansion import LOG, LOG_REST
from bayes_pp.exact.record import Step, Update
from bayes_pp.model.bound import Factor, Variable
from bayes_pp.model.prediction import one_more
from bayes_pp.report.formulas.laws import Named, density, named, part_density
from bayes_pp.report.formulas.printing import written
from bayes_pp.report.formulas.translation import (
    MOST_CELLS,
    Expr,
    NoFormula,
    Translator,
    indicator,
    is_indicator,
    number,
    power,
)
from bayes_pp.report.hypotheses import is_general, log_product, range_of

if TYPE_CHECKING:
    from bayes_pp.answer import Exact

_LONGEST = 32
"""Operations in a formula that is still worth reading."""
_MOST_SQUARES = 2


def gathered(factors: Sequence[Expr], unknowns: Sequence[Expr]) -> Expr:
    """Their product, with one power of each base and one exponential. A long sum of squares is completed."""
    constants, exponents = [], defaultdict(list)
    for factor in (each for whole in factors for each in sp.Mul.make_args(whole)):
        base, exponent = (sp.E, factor.args[0]) if isinstance(factor, sp.exp) else factor.as_base_exp()
        if factor.is_number and base is not sp.E:
            constants.append(factor)
            continue
        # SymPy multiplies 5 (1 - θ) out.
        if base.is_Add and (split := base.primitive())[0].is_Integer:
            constants.append(power(split[0], exponent))
            base = split[1]
        for each in sp.Mul.make_args(base) if all(each.is_positive for each in base.args if base.is_Mul) else (base,):
            exponents[each].append(exponent)
    inside = sp.Add(*exponents.pop(sp.E, []))
    if len(terms := sp.Add.make_args(inside)) > 1 and len(unknowns) == 1 and inside.free_symbols == set(unknowns):
        inside = _completed(inside, unknowns[0], sum(term.has(*unknowns) for term in terms) > _MOST_SQUARES)
    outside, inside = inside.as_independent(*inside.free_symbols, as_Add=True)
    powers = [b if is_indicator(b) else power(b, sp.Add(*each)) for b, each in exponents.items()]
    # Apart, so that the constant can be shown as one decimal.
    return sp.Mul(*constants, sp.exp(outside), *powers, sp.exp(inside))


def _completed(exponent: Expr, x: Expr, crowded: bool) -> Expr:
    if not crowded or not exponent.is_polynomial(x) or (polynomial := sp.Poly(exponent, x)).degree() != 2:
        return exponent
    a, b, _ = polynomial.all_coeffs()
    centre = sp.expand(-b / (2 * a))
    return a * (x - centre) ** 2 + sp.expand(exponent.subs(x, centre))


def symbol(name: str, variable: Variable) -> Expr:
    least = range_of(variable.law)[0]
    if variable.law.discrete:
        return sp.Symbol(name, integer=True, **{"nonnegative": True} if least >= 0 else {})
    return sp.Symbol(name, positive=True) if least >= 0 else sp.Symbol(name, real=True)


class Updating:
    """Where no formula is worth reading, a prior is f(θ) and a likelihood L(θ)."""

    def __init__(self, exact: Exact) -> None:
        self.exact, self.bound = exact, exact._bound
        self.general = is_general(self.bound)
        variables = {**self.bound.unknowns, **(self.bound.observed if self.general else {})}
        self.symbols = {
            name: np.reshape(np.array([symbol(e, v) for e in v.element_names()], dtype=object), v.shape)
            for name, v in variables.items()
            if prod(v.shape) <= MOST_CELLS
        }
        flags = [n for n in self.symbols if variables[n].law.discrete and range_of(variables[n].law) == (0, 1)]
        self.translator = Translator(self.symbols, frozenset(s for name in flags for s in self.symbols[name].flat))
        self.unknowns = [s for name in self.bound.unknowns if name in self.symbols for s in self.symbols[name].flat]
        left_out = tuple(factor for variable in self.bound.observed.values() for factor in variable.prior)
        self.factors = left_out if self.general else self.bound.likelihood

    @cached_property
    def step(self) -> Step | None:
        """The conjugate update, if the model has one unknown number and that has one."""
        steps = self.exact.derivation.steps
        alone = len(self.bound.unknowns) == len(self.unknowns) == len(steps) == 1
        return steps[0] if alone and steps[0].kind == "kernel" and steps[0].names[0] in self.symbols else None

    def product(self, factors: Sequence[Factor], translator: Translator) -> Expr:
        terms = []
        for factor in factors:
            if factor.value is None or factor.law.event_ndim > 1 or prod(factor.shape) > MOST_CELLS // 2:
                raise NoFormula
            event = factor.value.shape[factor.value.ndim - factor.law.event_ndim :]
            values = np.broadcast_to(translator.array(factor.value), (*factor.shape, *event)).reshape(-1, *event)
            weights = np.broadcast_to(translator.array(factor.weight or g.number(1)), factor.shape).ravel()
            for row, (x, weight) in enumerate(zip(values, weights, strict=True)):
                terms.append(power(density(factor.law, x, translator, factor.shape, row), weight))
        found = gathered([*terms, *self._limits(factors, translator)], self.unknowns)
        if sp.count_ops(found.as_independent(*found.free_symbols, as_Add=False)[1]) > _LONGEST:
            raise NoFormula
        return found

    def _limits(self, factors: Sequence[Factor], translator: Translator) -> list[Expr]:
        """Where a support moves with an unknown, as that of Uniform(0, θ) does."""
        found = []
        for factor in factors:
            for end, extreme, holds in zip(factor.law.bounds(), (np.min, np.max), (sp.Le, sp.Ge), strict=True):
                if end is not None and end.unknowns:
                    value = factor.value
                    if value is None or end.size > 1 or not (value.is_constant or value.size == 1):
                        raise NoFormula
                    x = number(extreme(value.array)) if value.is_constant else translator.one(value)
                    found.append(indicator(holds(translator.one(end), x)))
        return found

    @cached_property
    def prior(self) -> Expr:
        with suppress(NoFormula):
            if not any(variable.ordered for variable in self.bound.unknowns.values()):
                return self.product(self.bound.prior, self.translator)
        return sp.Function("f")(*self.unknowns)

    @cached_property
    def likelihood(self) -> Expr:
        with suppress(NoFormula):
            return self.product(self.factors, self.translator)
        with suppress(NoFormula):
            if self.step and not self.general:
                return self._from_statistics(self.step.updates[0])
        return sp.Function("L")(*self.unknowns)

    def _from_statistics(self, update: Update) -> Expr:
        """However many rows there are, the likelihood is the kernel that the update read off it, times a constant."""
        (x,), (variable,) = self.unknowns, self.bound.unknowns.values()
        gained = {key: self.translator.one(node) for key, node in update.gained.items()}
        if "mean" in gained:
            if 1 in gained:
                raise NoFormula
            kernel = [sp.exp(-gained["precision"] * (x - gained["mean"]) ** 2 / 2)]
        else:
            bases: dict[float | str, Expr] = {LOG: x, LOG_REST: 1 - x}
            kernel = [
                power(bases[key], value) if isinstance(key, str) else sp.exp(value * x ** number(key))
                for key, value in gained.items()
            ]
        at = self._middle
        log_likelihood = g.evaluate([log_product(self.factors)], {variable.name: np.full(variable.shape, at)})[0]
        log_constant = float(log_likelihood - sp.log(sp.Mul(*kernel).subs(x, sp.Float(at, 20))))
        close = abs(log_constant) < 1e-12 * (1 + abs(log_likelihood))
        constant = sp.S.One if close else sp.exp(sp.Float(log_constant, 20))
        return gathered([constant, *kernel, *self._limits(self.factors, self.translator)], self.unknowns)

    @cached_property
    def _middle(self) -> float:
        return float(self.exact.posterior[self.unknowns[0].name].ppf(0.5))

    @cached_property
    def numerator(self) -> Expr:
        return gathered([self.prior, self.likelihood], self.unknowns)

    @cached_property
    def _closed(self) -> Expr | None:
        """The posterior's density, if it is one closed form."""
        with suppress(NoFormula):
            if self.step and len(parts := self.step.laws[self.step.names[0]]) == 1:
                return gathered([part_density(parts[0], self.unknowns[0], self.translator)], self.unknowns)
        return None

    @cached_property
    def _cuts(self) -> list[Expr]:
        return [each for each in sp.Mul.make_args(self.numerator) if is_indicator(each)]

    @cached_property
    def evidence(self) -> Expr:
        """The numerator's integral. Under an improper prior that is no probability."""
        if self._closed is not None and not self.numerator.atoms(sp.core.function.AppliedUndef):
            (x,) = self.unknowns
            ratio = gathered([self.numerator.subs(dict.fromkeys(self._cuts, 1)), 1 / self._closed], [])
            ratio = ratio.replace(sp.exp, lambda inside: sp.exp(sp.factor(sp.expand(inside))))
            if not ratio.has(x) and (self.general or not ratio.has(sp.Float)):
                return ratio
        if self.general:
            return self.unwritten_evidence
        return sp.exp(sp.Float(self.exact._inference.solution.log_evidence, 20))

    @property
    def unwritten_evidence(self) -> Expr:
        return sp.Function("f")(*map(sp.Symbol, self.bound.observed))

    @property
    def notes(self) -> list[str]:
        """Where the formulas hold, and what stands for those that are not written out."""
        spans = []
        for name, variable in self.bound.unknowns.items():
            low, high = (number(end) for end in range_of(variable.law))
            if low.is_finite or high.is_finite:
                ends = [written(low)] * low.is_finite, [written(sp.Symbol(name))], [written(high)] * high.is_finite
                spans.append(" ≤ ".join(each.text for part in ends for each in part))
        notes = [f"These hold for {' and '.join(spans)}."] * bool(spans)
        shares = [name for name, variable in self.bound.unknowns.items() if variable.law.family.name == "Dirichlet"]
        notes += [f"The elements of {name} sum to 1." for name in shares]
        for part, meaning in (
            (self.prior, "the prior density"),
            (
                self.likelihood,
                f"the product of every term of {' and '.join(dict.fromkeys(f.name for f in self.factors))}",
            ),
            (self.evidence, "the integral of the numerator"),
        ):
            notes += [f"{written(part)} stands for {meaning}."] * isinstance(part, sp.core.function.AppliedUndef)
        return notes + ["A prior is improper, so the numerator's total is no evidence."] * (not self.bound.proper)

    @cached_property
    def posterior(self) -> Expr:
        if self._closed is not None:
            return sp.Mul(self._closed, *self._cuts)
        return gathered([self.numerator, 1 / self.evidence], self.unknowns)

    def predictive(self, name: str, parts: Conditional) -> Named | None:
        """Of one more observation when the one unknown has this law, by the rule that gives the numbers."""
        (unknown,) = self.bound.unknowns.values()
        with suppress(NoFormula, Error):
            *others, variable = one_more(self.bound, name, None).fresh
            if not others and variable.node.size == 1 and not unknown.shape:
                laws = [law.rewritten(lambda nodes: [g.reshape(node, ()) for node in nodes]) for law in parts]
                known = {unknown.name: range_of(unknown.law)}
                own = conditional_of(element_law(variable, 0))
                found = [compound(part, unknown.name, law, known) for part in own for law in laws]
                if all(found) and variable.labels is None:
                    return named(tuple(filter(None, found)), self.translator)
        return None
