"""Series in which each value is Normal given those before it."""

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families.constraints import POSITIVE, REAL, vector_of
from bayes_pp.families.continuous import NORMAL
from bayes_pp.families.law import Law
from bayes_pp.families.record import Family, Spelling
from bayes_pp.graph import Array, Node, Shape


def run_on(
    rng: np.random.Generator, past: Array, steps: int, coefficients: Array, sd: Array, intercept: Array
) -> Array:
    """The next `steps` values after `past`, whose last axis is time."""
    lags = coefficients.shape[-1]
    shocks = intercept[..., None] + sd[..., None] * rng.standard_normal((*past.shape[:-1], steps))
    path = np.concatenate([past[..., -lags:], shocks], axis=-1)
    coefficients = np.broadcast_to(coefficients, (*path.shape[:-1], lags))
    # Loop over whichever are fewer: the steps or the series.
    if steps * steps <= shocks.size:
        for t in range(steps):
            path[..., t + lags] += np.vecdot(path[..., t : t + lags], coefficients[..., ::-1])
    else:
        for one in np.ndindex(path.shape[:-1]):
            path[one] = _recursion(path[one], coefficients[one])
    return path[..., lags:]


def _recursion(shocks: Array, coefficients: Array) -> Array:
    """One series, after its first values, as a banded triangular system."""
    from scipy.linalg.blas import dtbsv

    lags = len(coefficients)
    bands = np.tile(np.append(1, -coefficients), (len(shocks), 1)).T
    for lag in range(1, lags):
        bands[lag, : lags - lag] = 0
    return dtbsv(lags, bands, shocks, lower=1, diag=1)


def _draw(
    rng: np.random.Generator,
    size: Shape,
    coefficients: Array,
    sd: Array,
    intercept: Array,
    start: Array,
    start_sd: Array,
) -> Array:
    lags = coefficients.shape[-1]
    first = start[..., None] + start_sd[..., None] * rng.standard_normal((*size[:-1], lags))
    return np.concatenate([first, run_on(rng, first, size[-1] - lags, coefficients, sd, intercept)], axis=-1)


def _stationary(coefficients: Node, sd: Node, intercept: Node) -> tuple[Node, ...]:
    first = g.take(coefficients, 0, -1)
    return coefficients, sd, intercept, intercept / (1 - first), sd / g.sqrt(1 - first * first)


def steps(law: Law, value: Node) -> tuple[tuple[Node, Law], tuple[Node, Law]]:
    """The first values and the later ones, each with its Normal law."""
    coefficients, sd, intercept, start, start_sd = law.parameters
    lags, length = coefficients.shape[-1], value.shape[-1]

    def over_time(x: Node) -> Node:
        return g.expand(x, -1) if x.shape else x

    expected = over_time(intercept)
    for lag in range(1, lags + 1):
        expected += over_time(g.take(coefficients, lag - 1, -1)) * g.part(value, lags - lag, length - lag, -1)
    return (
        (g.part(value, 0, lags, -1), Law(NORMAL, (over_time(start), over_time(start_sd)))),
        (g.part(value, lags, length, -1), Law(NORMAL, (expected, over_time(sd)))),
    )


_LAGS = vector_of(REAL)
AUTOREGRESSION = Family(
    "Autoregression",
    "Each value is `intercept`, plus `coefficients[0]` times the one before and so on, plus Normal noise. "
    "An observed series is taken given its first values. In an unknown one they are Normal(start, sd=start_sd) "
    "or, with one coefficient and no `start_sd=`, stationary.",
    (
        Spelling("coefficients, sd=, intercept=0, start=0, start_sd=", (_LAGS, POSITIVE, REAL, REAL, POSITIVE)),
        Spelling("coefficients, sd=, intercept=0", (_LAGS, POSITIVE, REAL), _stationary),
    ),
    pymc=lambda coefficients, sd, intercept, start, start_sd: ("AR", {"rho": coefficients, "sigma": sd}),
    draw=_draw,
    values=vector_of(REAL),
    has_cdf=False,
)
RANDOM_WALK = Family(
    "RandomWalk",
    "Each value is the one before, plus `drift` and Normal noise. The first is Normal(start, sd=start_sd) or, "
    "with no `start_sd=`, one step from `start`. An observed walk is taken given its first value.",
    (
        Spelling(
            "sd=, drift=0, start=0, start_sd=",
            (POSITIVE, REAL, REAL, POSITIVE),
            lambda sd, drift, start, start_sd: Law(AUTOREGRESSION, (g.number([1]), sd, drift, start, start_sd)),
        ),
        Spelling(
            "sd=, drift=0, start=0",
            (POSITIVE, REAL, REAL),
            lambda sd, drift, start: Law(AUTOREGRESSION, (g.number([1]), sd, drift, start + drift, sd)),
        ),
    ),
    values=vector_of(REAL),
)
