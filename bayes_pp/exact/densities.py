"""Log densities spelled out term by term, so that a kernel can be read off them. Tests hold them to SciPy's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special as sp

from bayes_pp import graph as g
from bayes_pp.exact import forms
from bayes_pp.exact.conditional import ONE, ZERO, call, conditional_of
from bayes_pp.exact.forms import LOG_ROOT_TAU
from bayes_pp.exact.rows import Residuals
from bayes_pp.families import OWN, Law, constraints
from bayes_pp.graph import Node
from bayes_pp.graph.ranges import Known, complement, power, safe_log
from bayes_pp.model.bound import Factor

type Limit = tuple[Node, Node]
"""The first may not exceed the second."""

_SIGNS = (constraints.POSITIVE, constraints.NON_NEGATIVE, constraints.COUNT)
_CHANCES = (constraints.PROBABILITY, constraints.CHANCE)


@dataclass(frozen=True)
class Formula:
    """The sum of the terms where every limit holds; elsewhere there is no density."""

    terms: list[Node]
    limits: list[Limit]

    def whole(self) -> Node:
        result = sum(self.terms, ZERO)
        for low, high in self.limits:
            result = g.where(g.apply("less_equal", low, high), result, -np.inf)
        return result


def lgamma(x: Node) -> Node:
    return g.apply("lgamma", x)


def times(count: Node, logs: Node) -> Node:
    """Zero times an infinite logarithm is zero."""
    if count.is_constant and count.array.all():
        return count * logs
    return g.where(g.apply("equal", count, 0), 0, count * logs)


def _spelled(name: str, x: Node, parameters: tuple[Node, ...], log: Callable[[Node], Node]) -> list[Node] | None:
    def binomial(k: Node, rest: Node, p: Node) -> list[Node]:
        return [times(k, log(p)), times(rest, log(complement(p)))]

    def normal(z: Node, sd: Node) -> list[Node]:
        return [-0.5 * power(sd, -2) * z**2, -log(sd) - LOG_ROOT_TAU]

    match name, parameters:
        case "Flat", _:
            return []
        case "Density", _:
            return g.substitute(parameters, {OWN: x})
        case "Normal", (mean, sd):
            return normal(x - mean, sd)
        case "HalfNormal", (scale,):
            return [*normal(x, scale), g.log(2)]
        case "LogNormal", (mean, sd):
            return [*normal(log(x) - mean, sd), -log(x)]
        case "StudentT", (df, loc, scale):
            bell = -(df + 1) / 2 * g.apply("log1p", ((x - loc) / scale) ** 2 / df)
            return [bell, -log(scale), -call(forms.log_beta, df / 2, 0.5) - log(df) / 2]
        case "Cauchy", (loc, scale):
            return [-g.apply("log1p", ((x - loc) / scale) ** 2), -log(scale) - g.log(np.pi)]
        case "HalfCauchy", (scale,):
            return [-g.apply("log1p", (x / scale) ** 2), g.log(2 / np.pi) - log(scale)]
        case "Laplace", (loc, scale):
            return [-g.apply("abs", x - loc) * power(scale, -1), -log(scale) - g.log(2)]
        case "Exponential", (rate,):
            return [log(rate), -rate * x]
        case "Gamma", (shape, rate) if shape.is_constant:
            return [shape * log(rate), times(shape - 1, log(x)), -rate * x, -lgamma(shape)]
        case "Gamma", (shape, rate):
            return [call(forms.GAMMA.log_density, x, shape, rate, cost=60)]
        case "InverseGamma", (shape, scale) if shape.is_constant:
            return [shape * log(scale), -(shape + 1) * log(x), -scale * power(x, -1), -lgamma(shape)]
        case "InverseGamma", (shape, scale):
            return [call(forms.INVERSE_GAMMA.log_density, x, shape, scale, cost=60)]
        case "Weibull", (shape, scale):
            return [log(shape) - shape * log(scale), times(shape - 1, log(x)), -((x / scale) ** shape)]
        case "Pareto", (shape, minimum):
            return [log(shape), shape * (log(minimum) - log(x)), -log(x)]
        case "Uniform", (lower, upper):
            return [-log(upper - lower)]
        case "Beta", (a, b):
            return [*binomial(a - 1, b - 1, x), -call(forms.log_beta, a, b)]
        case "Bernoulli", (p,):
            return [g.where(x, log(p), log(complement(p)))]
        case "Binomial", (n, p):
            return [*binomial(x, n - x, p), call(forms.log_choose, n, x)]
        case "BetaBinomial", _:
            return [call(forms.BETA_BINOMIAL.log_density, x, *parameters, cost=150)]
        case "Poisson", (rate,):
            return [times(x, log(rate)), -rate, -lgamma(x + 1)]
        case "Geometric", (p,):
            return binomial(ONE, x - 1, p)
        case "NegativeBinomial", (successes, p):
            return [*binomial(successes, x, p), call(forms.log_rising, successes, x, cost=50), -lgamma(x + 1)]
        case "DiscreteUniform", (lower, upper):
            return [-log(upper - lower + 1)]
        case "Categorical", (p,):
            starts = np.arange(0, p.size, p.shape[-1]).reshape(p.shape[:-1])
            return [g.take(g.reshape(log(p), (p.size,)), x + starts)]
    return None


def _log_survival(law: Law, x: Node, log: Callable[[Node], Node]) -> Node | None:
    """Of x or more, where that can stay conjugate."""
    match law.family.name, law.parameters:
        case "Exponential", (rate,):
            return -rate * g.apply("maximum", x, 0)
        case "Weibull", (shape, scale):
            return -((g.apply("maximum", x, 0) / scale) ** shape)
        case "Pareto", (shape, minimum) if minimum.is_constant:
            return shape * (log(minimum) - log(g.apply("maximum", x, minimum)))
        case "Geometric", (p,):
            return times(g.apply("maximum", x - 1, 0), log(complement(p)))
    return None


def _log_mass(law: Law, low: Node | None, high: Node | None, known: Known) -> Node:
    """Under the law without its truncation."""
    plain = replace(law, lower=None, upper=None)
    if low is not None and high is None and (found := _log_survival(plain, low, lambda x: safe_log(x, known))):
        return found
    if not plain.unknowns and all(end is None or end.is_constant for end in (low, high)):
        with np.errstate(all="ignore"):
            mass = replace(conditional_of(plain)[0], lower=low, upper=high).fixed().mass()
        if (mass > 1e-250).all():
            return g.log(g.data(mass))
    return plain.log_mass(low, high)


def _normal_tail(law: Law, x: Node, known: Known) -> list[Node]:
    """Measured from the nearest value to the mean. If that is far, the density and the mass are both all rounding."""
    (mean, sd), lower, upper = law.parameters, law.lower or g.number(-np.inf), law.upper or g.number(np.inf)
    nearest = g.apply("minimum", g.apply("maximum", mean, lower), upper)
    bell = -0.5 * power(sd, -2) * (x - nearest) * (x + nearest - 2 * mean)
    mass = call(_log_scaled_mass, (lower - mean) / sd, (upper - mean) / sd, (upper - lower) / sd)
    return [bell, -safe_log(sd, known) - LOG_ROOT_TAU - mass]


def _log_scaled_mass(low: g.Array, high: g.Array, width: g.Array) -> g.Array:
    """Of a standard Normal between these, plus half the square of the point nearest to zero."""
    near, far = np.where(high < 0, -high, low) / np.sqrt(2), np.where(high < 0, -low, high) / np.sqrt(2)
    ratio = np.log(sp.erfcx(far) / sp.erfcx(near)) - width * (near + far) / np.sqrt(2)
    aside = np.log(sp.erfcx(near)) + np.log(-np.expm1(ratio))
    return np.where(near > 0, aside, np.log(sp.erf(far) - sp.erf(near))) - np.log(2)


def _parameter_limits(law: Law) -> list[Limit]:
    found = []
    for node, rule in zip(law.parameters, law.family.spellings[0].constraints, strict=False):
        if not node.is_constant:
            found += [(ZERO, node)] * (rule in (*_SIGNS, *_CHANCES, constraints.SIMPLEX))
            found += [(node, ONE)] * (rule in _CHANCES)
            found += [(node, g.apply("floor", node))] * (rule in (constraints.COUNT, constraints.WHOLE))
    return found


def formula(law: Law, x: Node, known: Known) -> Formula:
    """One term for each number, vector or matrix in x."""
    if law.event_ndim:
        return Formula([law.log_density(x)], [])
    if law.components:
        logs = safe_log(law.parameters[0], known)
        parts = [g.take(logs, k, -1) + formula(each, x, known).whole() for k, each in enumerate(law.components)]
        return Formula([law.mixed(parts)], [])
    lower, upper = law.bounds()
    limits = [(lower, x)] if lower is not None else []
    limits += [(x, upper)] if upper is not None else []
    if law.family.name == "Normal" and law.truncated and x.is_constant and law["mean"].unknowns:
        return Formula(_normal_tail(law, x, known), limits + _parameter_limits(law))
    terms = _spelled(law.family.name, x, law.parameters, lambda node: safe_log(node, known))
    if terms is None:
        return Formula([law.log_density(x)], limits)
    if law.truncated and law.family.name not in ("Flat", "Density"):
        terms.append(-_log_mass(law, law.lower, law.upper, known))
    return Formula(terms, limits + ([] if law.family.name == "Density" else _parameter_limits(law)))


def factor_formula(factor: Factor, known: Known) -> Formula:
    """Each term has an element for every row, and perhaps more axes: they are to be summed."""
    law, x, weight = factor.law, factor.value, factor.weight or ONE
    if x is None:
        if law.components or law.truncated:
            return Formula([factor.log_density()], [])
        found = Formula([_log_mass(law, factor.low, factor.high, known)], _parameter_limits(law))
    elif law.family.name == "Multinomial" and law["n"].is_constant and law["p"].unknowns:
        counts = g.broadcast(times(x, safe_log(law["p"], known)), (*factor.shape, x.shape[-1]))
        ways = g.broadcast(lgamma(law["n"] + 1) - g.along("sum", lgamma(x + 1)), factor.shape)
        whole = g.along("sum", x)
        limits = [*_parameter_limits(law), (whole, law["n"]), (law["n"], whole)]
        return Formula([counts * g.expand(weight, -1) if factor.weight else counts, ways * weight], limits)
    elif law.family.name == "MvNormal" and (rows := Residuals.of(factor, known)) and rows.sd.unknowns:
        logs = -safe_log(rows.sd, known) - 0.5 * power(rows.sd, -2) * rows.residual**2
        return Formula([*rows.rest, rows.weight * logs], [])
    else:
        found = formula(law, x, known)
    terms = [times(weight, term) if factor.weight else term for term in found.terms]
    return Formula([g.broadcast(term, factor.shape) for term in terms], found.limits)
