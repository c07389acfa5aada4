"""Families of one whole number or one label."""

from collections.abc import Callable

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families.constraints import (
    CHANCE,
    COUNT,
    INCREASING,
    NON_NEGATIVE,
    OPEN_PROBABILITY,
    POSITIVE,
    PROBABILITY,
    REAL,
    SIMPLEX,
    WHOLE,
    vector_of,
)
from bayes_pp.families.continuous import beta_shapes
from bayes_pp.families.law import Law
from bayes_pp.families.record import Family, Requirement, Spelling
from bayes_pp.graph import Array, Node, Shape

_NORMAL_RATE = 1e18
"""NumPy draws no Poisson past this rate; a Normal differs from it there by less than rounding."""


def _whole(x: Array) -> Array:
    return x.astype(np.int64)


def _poisson(rng: np.random.Generator, size: Shape, rate: Array) -> Array:
    if (rate < _NORMAL_RATE).all():
        return rng.poisson(rate, size)
    small = rng.poisson(np.minimum(rate, _NORMAL_RATE), size)
    return np.where(rate < _NORMAL_RATE, small, rate + np.sqrt(rate) * rng.standard_normal(size))


def _categorical(rng: np.random.Generator, size: Shape, p: Array) -> Array:
    steps = np.cumsum(p, axis=-1)
    chances = rng.random(size) * steps[..., -1]
    if steps.size == steps.shape[-1]:
        return np.searchsorted(steps.ravel()[:-1], chances, side="right")
    return (steps[..., :-1] <= chances[..., None]).sum(axis=-1)


def _categorical_logpdf(x: Array, p: Array) -> Array:
    shape = np.broadcast_shapes(x.shape, p.shape[:-1])
    inside = (x >= 0) & (x < p.shape[-1]) & (x == np.floor(x)) & SIMPLEX.holds(p)
    index = np.broadcast_to(np.where(inside, x, 0).astype(np.intp), shape)
    chosen = np.take_along_axis(np.broadcast_to(p, (*shape, p.shape[-1])), index[..., None], axis=-1)[..., 0]
    return np.where(inside, np.log(chosen), -np.inf)


BERNOULLI = Family(
    "Bernoulli",
    "0 or 1.",
    (Spelling("p", (PROBABILITY,)), Spelling("logit=", (REAL,), lambda logit: (g.inv_logit(logit),))),
    lambda p: (0, 1),
    scipy=lambda p: ("bernoulli", p),
    pymc=lambda p: ("Bernoulli", {"p": p}),
    draw=lambda rng, size, p: rng.random(size) < p,
    values=WHOLE,
    discrete=True,
)
BINOMIAL = Family(
    "Binomial",
    "Successes in n trials.",
    (
        Spelling("n, p", (COUNT, PROBABILITY)),
        Spelling("n, logit=", (COUNT, REAL), lambda n, logit: (n, g.inv_logit(logit))),
    ),
    lambda n, p: (0, n),
    scipy=lambda n, p: ("binom", n, p),
    pymc=lambda n, p: ("Binomial", {"n": n, "p": p}),
    draw=lambda rng, size, n, p: rng.binomial(_whole(n), p, size),
    values=WHOLE,
    discrete=True,
)
BETA_BINOMIAL = Family(
    "BetaBinomial",
    "Binomial, with p drawn from Beta(a, b).",
    (
        Spelling("n, a, b", (COUNT, POSITIVE, POSITIVE)),
        Spelling(
            "n, mean=, concentration=",
            (COUNT, OPEN_PROBABILITY, POSITIVE),
            lambda n, mean, concentration: (n, *beta_shapes(mean, concentration)),
        ),
    ),
    lambda n, a, b: (0, n),
    scipy=lambda n, a, b: ("betabinom", n, a, b),
    pymc=lambda n, a, b: ("BetaBinomial", {"n": n, "alpha": a, "beta": b}),
    draw=lambda rng, size, n, a, b: rng.binomial(_whole(n), rng.beta(a, b, size)),
    values=WHOLE,
    discrete=True,
    has_cdf=False,
)
POISSON = Family(
    "Poisson",
    "Its mean is the rate.",
    (Spelling("rate", (NON_NEGATIVE,)), Spelling("log_rate=", (REAL,), lambda log_rate: (g.exp(log_rate),))),
    lambda rate: (0, None),
    scipy=lambda rate: ("poisson", rate),
    pymc=lambda rate: ("Poisson", {"mu": rate}),
    draw=_poisson,
    values=WHOLE,
    discrete=True,
)
GEOMETRIC = Family(
    "Geometric",
    "Trials up to and including the first success: 1, 2, ...",
    (Spelling("p", (CHANCE,)),),
    lambda p: (1, None),
    scipy=lambda p: ("geom", p),
    pymc=lambda p: ("Geometric", {"p": p}),
    draw=lambda rng, size, p: 1 + np.floor(-rng.standard_exponential(size) / np.log1p(-p)),
    values=WHOLE,
    discrete=True,
)
NEGATIVE_BINOMIAL = Family(
    "NegativeBinomial",
    "Failures before that many successes: 0, 1, ... The variance is mean + mean² / shape.",
    (
        Spelling("successes=, p=", (POSITIVE, CHANCE)),
        # Through the log odds, 1 - p keeps its digits when the shape is large.
        Spelling(
            "mean=, shape=", (POSITIVE, POSITIVE), lambda mean, shape: (shape, g.inv_logit(g.log(shape) - g.log(mean)))
        ),
    ),
    lambda successes, p: (0, None),
    scipy=lambda successes, p: ("nbinom", successes, p),
    pymc=lambda successes, p: ("NegativeBinomial", {"n": successes, "p": p}),
    draw=lambda rng, size, successes, p: _poisson(rng, size, rng.standard_gamma(successes, size) * (1 - p) / p),
    values=WHOLE,
    discrete=True,
)
DISCRETE_UNIFORM = Family(
    "DiscreteUniform",
    "Both ends are included.",
    (Spelling("lower, upper", (WHOLE, WHOLE)),),
    lambda lower, upper: (lower, upper),
    scipy=lambda lower, upper: ("randint", lower, upper + 1),
    pymc=lambda lower, upper: ("DiscreteUniform", {"lower": lower, "upper": upper}),
    draw=lambda rng, size, lower, upper: rng.integers(_whole(lower), _whole(upper), size, endpoint=True),
    values=WHOLE,
    discrete=True,
    requires=Requirement("lower must not be above upper", lambda lower, upper: lower <= upper),
)
HYPERGEOMETRIC = Family(
    "Hypergeometric",
    "Marked items among the draws, taken without replacement.",
    (Spelling("population=, marked=, draws=", (COUNT, COUNT, COUNT)),),
    lambda population, marked, draws: (
        g.apply("maximum", 0, draws + marked - population),
        g.apply("minimum", marked, draws),
    ),
    scipy=lambda population, marked, draws: ("hypergeom", population, marked, draws),
    pymc=lambda population, marked, draws: ("HyperGeometric", {"N": population, "k": marked, "n": draws}),
    draw=lambda rng, size, population, marked, draws: rng.hypergeometric(
        _whole(marked), _whole(population - marked), _whole(draws), size
    ),
    values=WHOLE,
    discrete=True,
    has_cdf=False,
    requires=Requirement(
        "marked and draws must not exceed the population",
        lambda population, marked, draws: (marked <= population) & (draws <= population),
    ),
)
CATEGORICAL = Family(
    "Categorical",
    "0, 1, ..., or the labels that its argument runs along. `logit=` is softmax regression.",
    (Spelling("p", (SIMPLEX,)), Spelling("logit=", (vector_of(REAL),), lambda logit: (g.softmax(logit),))),
    lambda p: (0, p.shape[-1] - 1),
    pymc=lambda p: ("Categorical", {"p": p}),
    draw=_categorical,
    logpdf=_categorical_logpdf,
    values=WHOLE,
    discrete=True,
    has_cdf=False,
)
TABLE = Family(
    "Table",
    "One of the labels in `{label: probability}`. Labels that are all numbers can be used as numbers.",
    (Spelling("probabilities", (SIMPLEX,), lambda p: Law(CATEGORICAL, (p,))),),
)


def _ordered(cdf: Callable[[Node], Node]) -> Callable[[Node, Node], Law]:
    def law(location: Node, cutpoints: Node) -> Law:
        z = cutpoints - g.expand(location, -1)
        count = z.shape[-1]
        parts = [cdf(g.part(z, 0, 1, -1)), cdf(-g.part(z, count - 1, count, -1))]
        if count > 1:
            low, high = g.part(z, 0, count - 1, -1), g.part(z, 1, count, -1)
            # Reflect into the left tail, where two probabilities do not round to the same number.
            side = g.where(g.less(0, low), -1, 1)
            parts.insert(1, side * (cdf(side * high) - cdf(side * low)))
        return Law(CATEGORICAL, (g.concatenate(parts, -1),))

    return law


def normal_cdf(z: Node) -> Node:
    return 0.5 * g.apply("erfc", z * -np.sqrt(0.5))


ORDERED_LOGISTIC = Family(
    "OrderedLogistic",
    "One of K ordered levels, given K − 1 increasing cutpoints. A larger location means a higher level.",
    (Spelling("location, cutpoints", (REAL, INCREASING), _ordered(g.inv_logit)),),
)
ORDERED_PROBIT = Family(
    "OrderedProbit",
    "As `OrderedLogistic`, with a standard Normal error.",
    (Spelling("location, cutpoints", (REAL, INCREASING), _ordered(normal_cdf)),),
)

MIXTURE = Family(
    "Mixture",
    "`Mixture([weights], [families])`. The components are all continuous or all discrete.",
    (Spelling("weights, components", (SIMPLEX,)),),
)


def _with_zeros(name: str, about: str, base: Family, least: int | None) -> Family:
    """`base` mixed with a point mass at zero, in each of its spellings."""

    def spelled(spelling: Spelling) -> Spelling:
        def law(*arguments: Node) -> Law:
            *rest, p_zero = arguments
            counts = Law(base, spelling.to(*rest) if spelling.to else tuple(rest))
            zero = Law(DISCRETE_UNIFORM, (g.number(0), g.number(0)))
            counts = counts.truncate(None if least is None else g.number(least), None)
            return Law(MIXTURE, (g.stack([p_zero, 1 - p_zero], -1),), (zero, counts))

        return Spelling(f"{spelling.signature}, p_zero=", (*spelling.constraints, PROBABILITY), law)

    return Family(name + base.name, about, tuple(spelled(spelling) for spelling in base.spellings))


_ZERO_INFLATED = tuple(
    _with_zeros("ZeroInflated", "An extra zero with probability `p_zero`, else the count.", base, None)
    for base in (POISSON, BINOMIAL, NEGATIVE_BINOMIAL)
)
_HURDLE = tuple(
    _with_zeros("Hurdle", "Zero with probability `p_zero`, else the count given that it is above zero.", base, 1)
    for base in (POISSON, NEGATIVE_BINOMIAL)
)

COUNT_FAMILIES = (
    *(BERNOULLI, BINOMIAL, BETA_BINOMIAL, POISSON, GEOMETRIC, NEGATIVE_BINOMIAL, DISCRETE_UNIFORM, HYPERGEOMETRIC),
    *_ZERO_INFLATED,
    *_HURDLE,
)
LABEL_FAMILIES = (CATEGORICAL, TABLE, ORDERED_LOGISTIC, ORDERED_PROBIT)
