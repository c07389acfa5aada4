"""Distributions in closed form, on arrays of parameters. Only those that no rule produces need `scipy.stats`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special as sp

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.families import Family
from bayes_pp.graph import Array

type Function = Callable[..., Any]

LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)
_SUMMED_CELLS = 2e8


@dataclass(frozen=True, eq=False)
class Form:
    """Each function takes the parameters last, and values that lie in the support."""

    name: str
    parameters: tuple[str, ...]
    support: Function
    log_density: Function
    cdf: Function
    sf: Function | None = None
    ppf: Function | None = None
    moments: Function | None = None
    """The mean and the variance."""
    discrete: bool = False

    def survival(self, x: Array, *parameters: Array) -> Array:
        return self.sf(x, *parameters) if self.sf else 1 - self.cdf(x, *parameters)


def log_rising(a: Array, n: Array) -> Array:
    """log Γ(a + n) − log Γ(a), which keeps its digits however large a is."""

    def correction(x: Array) -> Array:
        return (1 / 12 - 1 / (360 * x * x)) / x

    large = np.minimum(a, a + n) > 300
    plain = sp.gammaln(a + n) - sp.gammaln(a)
    if not np.any(large):
        return plain
    stirling = (a - 0.5) * np.log1p(n / a) + n * (np.log(a + n) - 1) + correction(a + n) - correction(a)
    return np.where(large, stirling, plain)


def log_beta(a: Array, b: Array) -> Array:
    small = np.minimum(a, b)
    return sp.gammaln(small) - log_rising(np.maximum(a, b), small)


def log_choose(n: Array, k: Array) -> Array:
    return -np.log1p(n) - log_beta(k + 1, n - k + 1)


def _log_gamma_density(x: Array, shape: Array) -> Array:
    """Of log x, for a Gamma of rate 1. About its peak, so that a large shape cancels nothing."""
    gap = (x - shape) / shape
    peak = 0.5 * np.log(shape) - LOG_ROOT_TAU - (1 / 12 - 1 / (360 * shape * shape)) / shape
    near = (shape > 300) & (np.abs(gap) < 0.5)
    return np.where(near, peak + shape * (np.log1p(gap) - gap), sp.xlogy(shape, x) - x - sp.gammaln(shape))


def _power_gamma_density(x: Array, shape: Array, rate: Array, power: Array) -> Array:
    inside = _log_gamma_density(rate * x**power, shape) + np.log(np.abs(power) / x)
    at_zero = sp.xlogy(shape * power - 1, 0) + shape * np.log(rate) + np.log(np.abs(power)) - sp.gammaln(shape)
    return np.where(x > 0, inside, np.where(power > 0, at_zero, -np.inf))


def _power_gamma_moments(shape: Array, rate: Array, power: Array) -> tuple[Array, Array]:
    step = 1 / power
    mean = np.where(shape + step > 0, np.exp(log_rising(shape, step) - step * np.log(rate)), np.inf)
    # A second difference of log Γ, which for a large shape is its second derivative.
    bend = np.where(
        shape > 1e4 * np.abs(step),
        step**2 * sp.polygamma(1, shape + step),
        log_rising(shape + step, step) - log_rising(shape, step),
    )
    return mean, np.where(shape + 2 * step > 0, mean**2 * np.expm1(bend), np.inf)


def _summed(log_mass: Function) -> Function:
    """A cdf from the masses at 0, 1, ..."""

    def cdf(x: Array, *parameters: Array) -> Array:
        shape = np.broadcast_shapes(*(np.shape(p) for p in parameters))
        top = int(np.max(x, initial=0))
        if (top + 1) * np.prod(shape) > _SUMMED_CELLS:
            raise NoExactAnswerError(f"this cdf is a sum of {top:,} terms, which is too many")
        result, before = np.zeros(np.broadcast_shapes(x.shape, shape)), np.zeros(shape)
        step = max(1, 2**20 // before.size)
        for start in range(0, top + 1, step):
            counts = np.arange(start, min(start + step, top + 1), dtype=float)
            masses = np.nan_to_num(np.exp(log_mass(counts, *(np.asarray(p)[..., None] for p in parameters))))
            running = before[..., None] + np.cumsum(masses, axis=-1)
            place = np.broadcast_to(np.clip(x - start, 0, len(counts) - 1).astype(np.intp), result.shape)
            found = np.take_along_axis(np.broadcast_to(running, (*result.shape, len(counts))), place[..., None], -1)
            result, before = np.where(x >= start, found[..., 0], result), running[..., -1]
        return result

    return cdf


def _beta_binomial(x: Array, n: Array, a: Array, b: Array) -> Array:
    logs = log_choose(n, x) + log_rising(a, x) + log_rising(b, n - x) - log_rising(a + b, n)
    return np.where(x <= n, logs, -np.inf)


def _beta_negative_binomial(x: Array, r: Array, a: Array, b: Array) -> Array:
    return log_choose(x + r - 1, x) + log_rising(a, r) + log_rising(b, x) - log_rising(a + b, r + x)


def _positive(*_: Array) -> tuple[float, float]:
    return 0.0, np.inf


def _line(*_: Array) -> tuple[float, float]:
    return -np.inf, np.inf


NORMAL = Form(
    "Normal",
    ("mean", "sd"),
    _line,
    lambda x, mean, sd: -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + LOG_ROOT_TAU),
    lambda x, mean, sd: sp.ndtr((x - mean) / sd),
    lambda x, mean, sd: sp.ndtr((mean - x) / sd),
    lambda q, mean, sd: mean + sd * sp.ndtri(q),
    lambda mean, sd: (mean, sd**2),
)
STUDENT_T = Form(
    "StudentT",
    ("df", "loc", "scale"),
    _line,
    lambda x, df, loc, scale: (
        -(df + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 / df)
        - log_beta(df / 2, 0.5 + 0 * df)
        - np.log(scale * df**0.5)
    ),
    lambda x, df, loc, scale: sp.stdtr(df, (x - loc) / scale),
    lambda x, df, loc, scale: sp.stdtr(df, (loc - x) / scale),
    lambda q, df, loc, scale: loc + scale * sp.stdtrit(df, q),
    lambda df, loc, scale: (np.where(df > 1, loc, np.nan), np.where(df > 2, scale**2 * df / (df - 2), np.inf)),
)
BETA = Form(
    "Beta",
    ("a", "b"),
    lambda a, b: (0.0, 1.0),
    lambda x, a, b: sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - log_beta(a, b),
    lambda x, a, b: sp.betainc(a, b, x),
    lambda x, a, b: sp.betaincc(a, b, x),
    lambda q, a, b: sp.betaincinv(a, b, q),
    lambda a, b: (a / (a + b), a / (a + b) * b / (a + b) / (a + b + 1)),
)
GAMMA = Form(
    "Gamma",
    ("shape", "rate"),
    _positive,
    lambda x, shape, rate: _power_gamma_density(x, shape, rate, np.array(1.0)),
    lambda x, shape, rate: sp.gammainc(shape, rate * x),
    lambda x, shape, rate: sp.gammaincc(shape, rate * x),
    lambda q, shape, rate: sp.gammaincinv(shape, q) / rate,
    lambda shape, rate: (shape / rate, shape / rate / rate),
)
INVERSE_GAMMA = Form(
    "InverseGamma",
    ("shape", "scale"),
    _positive,
    lambda x, shape, scale: _power_gamma_density(x, shape, scale, np.array(-1.0)),
    lambda x, shape, scale: sp.gammaincc(shape, scale / x),
    lambda x, shape, scale: sp.gammainc(shape, scale / x),
    lambda q, shape, scale: scale / sp.gammainccinv(shape, q),
    lambda shape, scale: (
        np.where(shape > 1, scale / (shape - 1), np.inf),
        np.where(shape > 2, (scale / (shape - 1)) ** 2 / (shape - 2), np.inf),
    ),
)
POWER_GAMMA = Form(
    # The value to this power is Gamma(shape, rate).
    "GeneralisedGamma",
    ("shape", "rate", "power"),
    _positive,
    _power_gamma_density,
    lambda x, shape, rate, power: (sp.gammainc if np.all(power > 0) else sp.gammaincc)(shape, rate * x**power),
    lambda x, shape, rate, power: (sp.gammaincc if np.all(power > 0) else sp.gammainc)(shape, rate * x**power),
    lambda q, shape, rate, power: (
        ((sp.gammaincinv if np.all(power > 0) else sp.gammainccinv)(shape, q) / rate) ** (1 / power)
    ),
    _power_gamma_moments,
)
PARETO = Form(
    "Pareto",
    ("shape", "minimum"),
    lambda shape, minimum: (minimum, np.inf),
    lambda x, shape, minimum: np.log(shape / x) - shape * np.log1p((x - minimum) / minimum),
    lambda x, shape, minimum: -np.expm1(-shape * np.log1p((x - minimum) / minimum)),
    lambda x, shape, minimum: (minimum / x) ** shape,
    lambda q, shape, minimum: minimum * np.exp(-np.log1p(-q) / shape),
    lambda shape, minimum: (
        np.where(shape > 1, shape * minimum / (shape - 1), np.inf),
        np.where(shape > 2, (minimum / (shape - 1)) ** 2 * shape / (shape - 2), np.inf),
    ),
)
POWER = Form(
    "Power",
    ("shape", "maximum"),
    lambda shape, maximum: (0.0, maximum),
    lambda x, shape, maximum: np.log(shape / maximum) + sp.xlogy(shape - 1, x / maximum),
    lambda x, shape, maximum: (x / maximum) ** shape,
    lambda x, shape, maximum: -np.expm1(shape * np.log(x / maximum)),
    lambda q, shape, maximum: maximum * q ** (1 / shape),
    lambda shape, maximum: (shape * maximum / (shape + 1), (maximum / (shape + 1)) ** 2 * shape / (shape + 2)),
)
UNIFORM = Form(
    "Uniform",
    ("lower", "upper"),
    lambda lower, upper: (lower, upper),
    lambda x, lower, upper: -np.log(upper - lower) + 0 * x,
    lambda x, lower, upper: (x - lower) / (upper - lower),
    ppf=lambda q, lower, upper: lower + q * (upper - lower),
    moments=lambda lower, upper: ((lower + upper) / 2, (upper - lower) ** 2 / 12),
)
BETA_PRIME = Form(
    "BetaPrime",
    ("a", "b", "scale"),
    _positive,
    lambda x, a, b, scale: sp.xlogy(a - 1, x / scale) - (a + b) * np.log1p(x / scale) - log_beta(a, b) - np.log(scale),
    lambda x, a, b, s: np.where(x < s, sp.betainc(a, b, x / (x + s)), sp.betaincc(b, a, s / (x + s))),
    lambda x, a, b, s: np.where(x < s, sp.betaincc(a, b, x / (x + s)), sp.betainc(b, a, s / (x + s))),
    lambda q, a, b, scale: scale * sp.betaincinv(a, b, q) / sp.betainccinv(b, a, q),
    lambda a, b, scale: (
        np.where(b > 1, scale * a / (b - 1), np.inf),
        np.where(b > 2, (scale / (b - 1)) ** 2 * a * (a + b - 1) / (b - 2), np.inf),
    ),
)
BINOMIAL = Form(
    "Binomial",
    ("n", "p"),
    lambda n, p: (0.0, n),
    lambda x, n, p: log_choose(n, x) + sp.xlogy(x, p) + sp.xlog1py(n - x, -p),
    lambda x, n, p: np.where(x < n, 1 - sp.betainc(x + 1, n - x, p), 1),
    lambda x, n, p: np.where(x < n, sp.betainc(x + 1, n - x, p), 0),
    moments=lambda n, p: (n * p, n * p * (1 - p)),
    discrete=True,
)
POISSON = Form(
    "Poisson",
    ("rate",),
    _positive,
    lambda x, rate: np.where(rate > 0, _log_gamma_density(rate, x + 1) - np.log(rate), sp.xlogy(x, 0)),
    lambda x, rate: sp.gammaincc(x + 1, rate),
    lambda x, rate: sp.gammainc(x + 1, rate),
    moments=lambda rate: (rate, rate),
    discrete=True,
)
NEGATIVE_BINOMIAL = Form(
    "NegativeBinomial",
    ("mean", "shape"),
    _positive,
    lambda x, mean, shape: (
        log_choose(x + shape - 1, x) - shape * np.log1p(mean / shape) - sp.xlog1py(x, shape / mean)
        if np.all((shape > 1) & (shape < 1e6))
        else log_rising(shape, x) - sp.gammaln(x + 1) - shape * np.log1p(mean / shape) - sp.xlog1py(x, shape / mean)
    ),
    lambda x, m, r: np.where(m < r, 1 - sp.betainc(x + 1, r, m / (m + r)), sp.betainc(r, x + 1, r / (m + r))),
    lambda x, m, r: np.where(m < r, sp.betainc(x + 1, r, m / (m + r)), sp.betaincc(r, x + 1, r / (m + r))),
    moments=lambda mean, shape: (mean, mean + mean**2 / shape),
    discrete=True,
)
BETA_BINOMIAL = Form(
    "BetaBinomial",
    ("n", "a", "b"),
    lambda n, a, b: (0.0, n),
    _beta_binomial,
    _summed(_beta_binomial),
    moments=lambda n, a, b: (n * a / (a + b), n * a / (a + b) * b / (a + b) * (a + b + n) / (a + b + 1)),
    discrete=True,
)
BETA_NEGATIVE_BINOMIAL = Form(
    "BetaNegativeBinomial",
    ("successes", "a", "b"),
    _positive,
    _beta_negative_binomial,
    _summed(_beta_negative_binomial),
    moments=lambda r, a, b: (
        np.where(a > 1, r * b / (a - 1), np.inf),
        np.where(a > 2, r * b * (r + a - 1) * (b + a - 1) / ((a - 2) * (a - 1) ** 2), np.inf),
    ),
    discrete=True,
)
POINT = Form(
    "Point",
    ("at",),
    lambda at: (at, at),
    lambda x, at: 0 * (x + at),
    lambda x, at: 1 + 0 * (x + at),
    moments=lambda at: (at, 0 * at),
    discrete=True,
)


def _exponentiated(form: Form, name: str, parameters: tuple[str, ...], moments: Function) -> Form:
    quantile = form.ppf
    assert quantile is not None
    return Form(
        name,
        parameters,
        _positive,
        lambda x, *p: form.log_density(np.log(x), *p) - np.log(x),
        lambda x, *p: form.cdf(np.log(x), *p),
        lambda x, *p: form.survival(np.log(x), *p),
        lambda q, *p: np.exp(quantile(q, *p)),
        moments,
    )


LOG_NORMAL = _exponentiated(
    NORMAL,
    "LogNormal",
    ("meanlog", "sdlog"),
    lambda mean, sd: (np.exp(mean + sd**2 / 2), np.exp(2 * mean + sd**2) * np.expm1(sd**2)),
)
LOG_STUDENT_T = _exponentiated(STUDENT_T, "LogStudentT", STUDENT_T.parameters, lambda *p: (sum(p) + np.inf,) * 2)

_OWN = {form.name: form for form in (NORMAL, STUDENT_T, BETA, GAMMA, INVERSE_GAMMA, PARETO, UNIFORM)}
_OWN |= {form.name: form for form in (LOG_NORMAL, BINOMIAL, POISSON, BETA_BINOMIAL)}


@cache
def form_of(family: Family) -> Form | None:
    """With the same parameters; None for a family that SciPy lacks."""
    if family.name in _OWN or family.scipy is None:
        return _OWN.get(family.name)

    def method(name: str) -> Function:
        return lambda x, *parameters: family.scipy_call(name, x, *parameters)

    def support(*parameters: Array) -> tuple[Array, Array]:
        ends = family.support(*map(g.number, parameters))
        lower, upper = (g.as_node(far if end is None else end).array for end, far in zip(ends, _line(), strict=True))
        return lower, upper

    def moments(*parameters: Array) -> tuple[Array, Array]:
        import scipy.stats

        assert family.scipy is not None
        name, *arguments = family.scipy(*parameters)
        return getattr(scipy.stats, name).stats(*arguments)

    def log_density(x: Array, *parameters: Array) -> Array:
        return family.evaluate("logpdf", x, *parameters)

    functions = (support, log_density, method("cdf"), method("sf"), None if family.discrete else method("ppf"))
    # SciPy's von Mises is not kept to one turn of the circle.
    return (
        None
        if family.name == "VonMises"
        else Form(family.name, family.parameters, *functions, moments, family.discrete)
    )


@cache
def moved(form: Form) -> Form:
    """Of shift + factor × the value. A discrete form may only be shifted, by a whole number."""

    def support(shift: Array, factor: Array, *p: Array) -> tuple[Array, Array]:
        first, second = (shift + factor * end for end in form.support(*p))
        return np.minimum(first, second), np.maximum(first, second)

    def back(x: Array, shift: Array, factor: Array, p: tuple[Array, ...]) -> Array:
        return np.clip((x - shift) / factor, *form.support(*p))

    def cdf(x: Array, shift: Array, factor: Array, *p: Array) -> Array:
        below = form.cdf(back(x, shift, factor, p), *p)
        return np.where(factor > 0, below, 1 - below)

    def moments(shift: Array, factor: Array, *p: Array) -> tuple[Array, Array]:
        assert form.moments is not None
        mean, variance = form.moments(*p)
        return shift + factor * mean, factor**2 * variance

    def ppf(q: Array, shift: Array, factor: Array, *p: Array) -> Array:
        assert form.ppf is not None
        return shift + factor * form.ppf(np.where(factor > 0, q, 1 - q), *p)

    return Form(
        f"Moved{form.name}",
        ("shift", "factor", *form.parameters),
        support,
        lambda x, shift, factor, *p: form.log_density(back(x, shift, factor, p), *p) - np.log(np.abs(factor)),
        cdf,
        None,
        ppf if form.ppf else None,
        moments if form.moments else None,
        form.discrete,
    )
