"""Distributions with their parameters named, and their densities as formulas."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod

import numpy as np
import sympy as sp
from sympy import exp, log, pi, sqrt

from bayes_pp import graph as g
from bayes_pp.exact.conditional import Conditional, Part, conditional_of
from bayes_pp.families import OWN, Law
from bayes_pp.report.formulas.printing import DIGITS, applied, joined, words, written
from bayes_pp.report.formulas.translation import Expr, NoFormula, Translator, number, power, tame
from bayes_pp.report.markup import Math, latex_text


def _gamma(x: Expr) -> Expr:
    return sp.factorial(x - 1) if x.free_symbols and x.is_integer else sp.gamma(tame(x))


def _beta(a: Expr, b: Expr) -> Expr:
    return _gamma(a) * _gamma(b) / _gamma(a + b)


def _choose(n: Expr, k: Expr) -> Expr:
    return sp.binomial(n, k) if k.free_symbols else _gamma(n + 1) / _gamma(k + 1) / _gamma(n - k + 1)


def _bell(x: Expr, mean: Expr, sd: Expr) -> Expr:
    gap = mean - x if x.is_number else x - mean
    return exp(-(gap**2) / (2 * sd**2)) / (sqrt(2 * pi) * sd)


def _chances(p: Expr, hits: Expr, misses: Expr, ways: Expr = sp.S.One) -> Expr:
    odds = 1 / p - 1
    rest = 1 / (1 + 1 / odds) if isinstance(odds, sp.exp) else 1 - p
    return sp.Mul(ways, power(p, hits), power(rest, misses))


def _failures(x: Expr, successes: Expr, p: Expr) -> Expr:
    return _chances(p, successes, x, _gamma(x + successes) / _gamma(successes) / _gamma(x + 1))


def _gamma_density(x: Expr, shape: Expr, rate: Expr) -> Expr:
    return power(rate, shape) * power(x, shape - 1) * exp(-(rate * x)) / _gamma(shape)


def _student(x: Expr, df: Expr, loc: Expr, scale: Expr) -> Expr:
    return power(1 + (x - loc) ** 2 / (df * scale**2), -(df + 1) / 2) / (_beta(df / 2, sp.S.Half) * sqrt(df) * scale)


# Each takes the value, then the parameters of the family or closed form of that name. Tests hold them to SciPy's.
DENSITIES: dict[str, Callable[..., Expr]] = {
    "Flat": lambda x: sp.S.One,
    "Normal": _bell,
    "HalfNormal": lambda x, scale: 2 * _bell(x, sp.S.Zero, scale),
    "LogNormal": lambda x, meanlog, sdlog: _bell(log(x), meanlog, sdlog) / x,
    "StudentT": _student,
    "Cauchy": lambda x, loc, scale: 1 / (1 + (x - loc) ** 2 / scale**2) / (pi * scale),
    "HalfCauchy": lambda x, scale: 2 / (1 + x**2 / scale**2) / (pi * scale),
    "Laplace": lambda x, loc, scale: exp(-abs(x - loc) / scale) / (2 * scale),
    "Logistic": lambda x, loc, scale: exp((loc - x) / scale) / (1 + exp((loc - x) / scale)) ** 2 / scale,
    "Gumbel": lambda x, loc, scale: exp((loc - x) / scale - exp((loc - x) / scale)) / scale,
    "Exponential": lambda x, rate: rate * exp(-(rate * x)),
    "Gamma": _gamma_density,
    "InverseGamma": lambda x, shape, scale: _gamma_density(1 / x, shape, scale) / x**2,
    "GeneralisedGamma": lambda x, shape, rate, k: _gamma_density(x**k, shape, rate) * abs(k) * x ** (k - 1),
    "Weibull": lambda x, shape, scale: shape / scale * power(x / scale, shape - 1) * exp(-power(x / scale, shape)),
    "Pareto": lambda x, shape, minimum: shape * power(minimum, shape) * power(x, -shape - 1),
    "Power": lambda x, shape, maximum: shape * power(maximum, -shape) * power(x, shape - 1),
    "Uniform": lambda x, lower, upper: 1 / (upper - lower),
    "Beta": lambda x, a, b: _chances(x, a - 1, b - 1, 1 / _beta(a, b)),
    "Bernoulli": lambda x, p: _chances(p, x, 1 - x),
    "Binomial": lambda x, n, p: _chances(p, x, n - x, _choose(n, x)),
    "BetaBinomial": lambda x, n, a, b: _choose(n, x) * _beta(a + x, b + n - x) / _beta(a, b),
    "Poisson": lambda x, rate: power(rate, x) * exp(-rate) / _gamma(x + 1),
    "Geometric": lambda x, p: _chances(p, sp.S.One, x - 1),
    "NegativeBinomial": _failures,
    "DiscreteUniform": lambda x, lower, upper: 1 / (upper - lower + 1),
}


def density(law: Law, x: Expr, translator: Translator, shape: g.Shape = (), row: int = 0) -> Expr:
    """Within its support, for one element of a law that broadcasts against `shape`."""

    def own(node: g.Node, core: int = 0, by: Translator = translator) -> Expr:
        event = node.shape[node.ndim - core :]
        return np.broadcast_to(by.array(node), (*shape, *event)).reshape(prod(shape), *event)[row]

    name = law.family.name
    if name == "Dirichlet":
        a = own(law.parameters[0], 1)
        return sp.Mul(_gamma(sum(a)), *(power(each, k - 1) / _gamma(k) for each, k in zip(x, a, strict=True)))
    if name == "Multinomial":
        shares = (power(p, k) / _gamma(k + 1) for p, k in zip(own(law["p"], 1), x, strict=True))
        return sp.Mul(_gamma(own(law["n"]) + 1), *shares)
    if law.event_ndim:
        raise NoFormula
    if law.components:
        ends = {tuple(None if end is None else own(end) for end in each.bounds()) for each in law.components}
        if len(ends) > 1:
            raise NoFormula
        terms = (density(each, x, translator, shape, row) for each in law.components)
        return sp.Add(*(weight * term for weight, term in zip(own(law.parameters[0], 1), terms, strict=True)))
    if name == "Density":
        logs, area = law.parameters[0], sp.S.One
        if logs.op == "subtract" and logs.args[1].op in ("number", "data"):
            # The area was found numerically, so it is a fraction only to within that error.
            logs, height = logs.args[0], np.broadcast_to(logs.args[1].array, shape).flat[row]
            area = number(np.exp(height), 1e-9) if abs(height) < 50 else exp(sp.Float(height, 20))
        found = exp(sp.expand_mul(own(logs, 0, translator.given({OWN: x})), deep=False))
        return sp.piecewise_fold(found) / area
    if name == "Categorical" and x.is_Integer:
        return own(law.parameters[0], 1)[x]
    if name not in DENSITIES:
        raise NoFormula
    found = DENSITIES[name](x, *map(own, law.parameters))
    if not law.truncated or name == "Flat":
        return found
    if law.unknowns:
        raise NoFormula
    with np.errstate(all="ignore"):
        return found / own(g.number(conditional_of(law)[0].fixed().mass()))


@dataclass(frozen=True, repr=False)
class Named:
    """A distribution, spelled as the notation would have it. Its parameters are SymPy expressions."""

    family: str
    parameters: Mapping[str, Expr] = field(default_factory=dict)
    components: tuple[tuple[Expr, Named], ...] = ()
    """Of a mixture, each with its weight."""

    @property
    def math(self) -> Math:
        if self.components:
            return joined((joined([written(w), each.math], " ", r"\,") for w, each in self.components), " + ")
        spread = self.parameters.get("var", self.parameters.get("scale", sp.S.One) ** 2)
        named = []
        for name, value in self.parameters.items():
            # A location keeps the digits that its spread makes worth having.
            far = abs(value) / sqrt(spread) if name in ("mean", "loc") else sp.S.One
            digits = min(15, DIGITS + len(f"{float(far):.0f}") - 1) if far.is_number and far.is_finite else DIGITS
            named.append(
                joined(
                    [words(name), written(value.n(20) if value.is_irrational and value.is_number else value, digits)],
                    "=",
                    "{=}",
                )
            )
        return applied(Math(self.family, latex_text(self.family, "mathrm")), named)

    def __repr__(self) -> str:
        return str(self.math)

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.math.latex}$"


def simplified(value: Expr) -> Expr:
    """A parameter as a sum, if it is a polynomial, and else as it comes."""
    return sp.expand(value) if value.is_polynomial() else min(value, sp.cancel(value), key=sp.count_ops)


def named(parts: Conditional, translator: Translator, element: int = 0) -> Named:
    def own(node: g.Node) -> Expr:
        return translator.one(node if node.size == 1 else g.take(node, element))

    found = []
    for part in parts:
        values = dict(zip(part.form.parameters, map(own, part.parameters), strict=True))
        values |= {key: own(end) for key, end in (("lower", part.lower), ("upper", part.upper)) if end is not None}
        if part.form.name == "Normal":
            values = {"var" if key == "sd" else key: v**2 if key == "sd" else v for key, v in values.items()}
        found.append((own(part.weight), Named(part.form.name, {key: simplified(v) for key, v in values.items()})))
    return found[0][1] if len(found) == 1 else Named("Mixture", components=tuple(found))


def part_density(part: Part, x: Expr, translator: Translator) -> Expr:
    """Of a posterior's component, with its weight."""
    if part.form.name not in DENSITIES or part.form.discrete:
        raise NoFormula
    parameters = [simplified(translator.one(node)) for node in part.parameters]
    mass = number(part.fixed().mass().item()) if part.truncated else 1
    return sp.Mul(translator.one(part.weight) / mass, DENSITIES[part.form.name](x, *parameters))
