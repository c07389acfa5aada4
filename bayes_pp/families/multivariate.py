"""Families of a vector or a matrix. SciPy's take one set of parameters at a time, so the densities are here."""

import numpy as np
from numpy.random import Generator

from bayes_pp import graph as g
from bayes_pp.families.constraints import (
    CORRELATION,
    COUNT,
    COVARIANCE,
    POSITIVE,
    REAL,
    SIMPLEX,
    SQUARE,
    ZERO_SUM,
    vector_of,
)
from bayes_pp.families.law import Law
from bayes_pp.families.record import Family, Requirement, Spelling
from bayes_pp.graph import Array, Node, Shape
from bayes_pp.graph.operations import ELEMENTWISE, compute

JITTER = 1e-8
"""The share by which a Gaussian process's variances are raised, so that close points leave it positive definite."""

_lgamma = ELEMENTWISE["lgamma"]
_REALS, _POSITIVES, _COUNTS = vector_of(REAL), vector_of(POSITIVE), vector_of(COUNT)


def _xlogy(x: Array, y: Array) -> Array:
    return np.where(x == 0, 0, x * np.log(y))


def _log_beta(a: Array) -> Array:
    return _lgamma(a).sum(axis=-1) - _lgamma(a.sum(axis=-1))


def _log_arrangements(x: Array, n: Array) -> Array:
    return np.where(_COUNTS.holds(x) & (x.sum(axis=-1) == n), _lgamma(n + 1) - _lgamma(x + 1).sum(axis=-1), -np.inf)


def _dirichlet(rng: Generator, size: Shape, concentration: Array) -> Array:
    # In logarithms, since Gamma draws of a small shape underflow.
    logs = np.log(rng.standard_gamma(concentration + 1, size)) - rng.standard_exponential(size) / concentration
    return np.exp(compute("log_softmax", -1, logs))


def _multinomial(rng: Generator, size: Shape, n: Array, p: Array) -> Array:
    return rng.multinomial(n.astype(np.int64), p / p.sum(axis=-1, keepdims=True), size[:-1])


def _log_det(matrix: Array) -> Array:
    return 2 * np.log(np.diagonal(compute("cholesky", None, matrix), axis1=-2, axis2=-1)).sum(axis=-1)


def _distance(x: Array, mean: Array, cov: Array) -> Array:
    """Mahalanobis', squared."""
    return (compute("solve_lower", None, compute("cholesky", None, cov), x - mean) ** 2).sum(axis=-1)


def _correlated(rng: Generator, size: Shape, cov: Array) -> Array:
    return compute("matvec", None, compute("cholesky", None, cov), rng.standard_normal(size))


def _mv_student_t_logpdf(x: Array, df: Array, loc: Array, scale: Array) -> Array:
    k = x.shape[-1]
    constant = _lgamma((df + k) / 2) - _lgamma(df / 2) - k / 2 * np.log(df * np.pi) - _log_det(scale) / 2
    return constant - (df + k) / 2 * np.log1p(_distance(x, loc, scale) / df)


def _zero_sum(rng: Generator, size: Shape, sd: Array) -> Array:
    free = rng.standard_normal(size)
    return sd[..., None] * (free - free.mean(axis=-1, keepdims=True))


def _wishart(rng: Generator, size: Shape, df: Array, scale: Array) -> Array:
    """By Bartlett's decomposition."""
    k = size[-1]
    roots = np.sqrt(rng.chisquare(df[..., None] - np.arange(k), size[:-1]))
    factor = compute("cholesky", None, scale) @ (np.tril(rng.standard_normal(size), -1) + roots[..., None] * np.eye(k))
    return factor @ factor.mT


def _wishart_logpdf(x: Array, df: Array, scale: Array) -> Array:
    k = x.shape[-1]
    log_gamma = k * (k - 1) / 4 * np.log(np.pi) + _lgamma((df[..., None] - np.arange(k)) / 2).sum(axis=-1)
    trace = (compute("inverse", None, scale) * x).sum(axis=(-2, -1))
    result = ((df - k - 1) * _log_det(x) - trace - df * (k * np.log(2) + _log_det(scale))) / 2 - log_gamma
    return np.where(df > k - 1, result, -np.inf)


def _inverse(matrix: Array) -> Array:
    return compute("inverse", None, matrix)


def _lkj(rng: Generator, size: Shape, eta: Array) -> Array:
    """The correlations of a Wishart matrix with 2 eta + k - 1 degrees of freedom are LKJ(eta)."""
    cov = _wishart(rng, size, 2 * eta + size[-1] - 1, np.eye(size[-1]))
    sd = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
    return cov / sd[..., None] / sd[..., None, :]


def _lkj_logpdf(x: Array, eta: Array) -> Array:
    k = x.shape[-1]
    i = np.arange(1, k)
    log_volume = (i / 2 * np.log(np.pi) + _lgamma(eta[..., None] + (k - 1 - i) / 2)).sum(axis=-1)
    return np.where(eta > 0, (eta - 1) * _log_det(x) - log_volume + (k - 1) * _lgamma(eta + (k - 1) / 2), -np.inf)


def _scaled(sd: Node, corr: Node) -> Node:
    return g.expand(sd, -1) * corr * g.expand(sd, -2)


DIRICHLET = Family(
    "Dirichlet",
    "Probabilities that sum to 1.",
    (Spelling("concentration", (_POSITIVES,)),),
    lambda concentration: (0, 1),
    pymc=lambda concentration: ("Dirichlet", {"a": concentration}),
    draw=_dirichlet,
    logpdf=lambda x, a: np.where(
        SIMPLEX.holds(x) & _POSITIVES.holds(a), _xlogy(a - 1, x).sum(axis=-1) - _log_beta(a), -np.inf
    ),
    values=SIMPLEX,
    has_cdf=False,
    open_support=True,
)
MULTINOMIAL = Family(
    "Multinomial",
    "Counts that sum to n.",
    (
        Spelling("n, p", (COUNT, SIMPLEX)),
        Spelling("n, logit=", (COUNT, _REALS), lambda n, logit: (n, g.softmax(logit))),
    ),
    lambda n, p: (0, g.expand(n, -1)),
    pymc=lambda n, p: ("Multinomial", {"n": n, "p": p}),
    draw=_multinomial,
    logpdf=lambda x, n, p: np.where(SIMPLEX.holds(p), _log_arrangements(x, n) + _xlogy(x, p).sum(axis=-1), -np.inf),
    values=_COUNTS,
    discrete=True,
    has_cdf=False,
)
DIRICHLET_MULTINOMIAL = Family(
    "DirichletMultinomial",
    "Multinomial, with p drawn from a Dirichlet.",
    (Spelling("n, concentration", (COUNT, _POSITIVES)),),
    lambda n, concentration: (0, g.expand(n, -1)),
    pymc=lambda n, concentration: ("DirichletMultinomial", {"n": n, "a": concentration}),
    draw=lambda rng, size, n, concentration: _multinomial(rng, size, n, _dirichlet(rng, size, concentration)),
    logpdf=lambda x, n, a: np.where(
        _POSITIVES.holds(a), _log_arrangements(x, n) + _log_beta(x + a) - _log_beta(a), -np.inf
    ),
    values=_COUNTS,
    discrete=True,
    has_cdf=False,
)
MV_NORMAL = Family(
    "MvNormal",
    "With `sd=` and `corr=`, the usual law of correlated group effects.",
    (
        Spelling("mean, cov=", (_REALS, COVARIANCE)),
        Spelling(
            "mean, precision=", (_REALS, COVARIANCE), lambda mean, precision: (mean, g.apply("inverse", precision))
        ),
        Spelling(
            "mean, sd=, corr=", (_REALS, _POSITIVES, CORRELATION), lambda mean, sd, corr: (mean, _scaled(sd, corr))
        ),
    ),
    pymc=lambda mean, cov: ("MvNormal", {"mu": mean, "cov": cov}),
    draw=lambda rng, size, mean, cov: mean + _correlated(rng, size, cov),
    logpdf=lambda x, mean, cov: -(x.shape[-1] * np.log(2 * np.pi) + _log_det(cov) + _distance(x, mean, cov)) / 2,
    values=_REALS,
    has_cdf=False,
)
MV_STUDENT_T = Family(
    "MvStudentT",
    "`scale=` is a matrix; the covariance is df / (df − 2) times it.",
    (Spelling("df, loc, scale=", (POSITIVE, _REALS, COVARIANCE)),),
    pymc=lambda df, loc, scale: ("MvStudentT", {"nu": df, "mu": loc, "scale": scale}),
    draw=lambda rng, size, df, loc, scale: (
        loc + _correlated(rng, size, scale) * np.sqrt(df / rng.chisquare(df, size[:-1]))[..., None]
    ),
    logpdf=_mv_student_t_logpdf,
    values=_REALS,
    has_cdf=False,
)
ZERO_SUM_NORMAL = Family(
    "ZeroSumNormal",
    "Independent Normals with this sd, less their mean. It runs along `size=` or the labels of a grouped unknown.",
    (Spelling("sd=", (POSITIVE,)),),
    pymc=lambda sd: ("ZeroSumNormal", {"sigma": sd[..., None]}),
    draw=_zero_sum,
    logpdf=lambda x, sd: -(x.shape[-1] - 1) * np.log(np.sqrt(2 * np.pi) * sd) - (x**2).sum(axis=-1) / (2 * sd**2),
    values=ZERO_SUM,
    has_cdf=False,
)
LKJ = Family(
    "LKJ",
    "A correlation matrix with `size=` rows. At eta = 1 all are equally likely; a larger eta favours weak ones.",
    (Spelling("eta", (POSITIVE,)),),
    lambda eta: (-1, 1),
    draw=_lkj,
    logpdf=_lkj_logpdf,
    values=CORRELATION,
    has_cdf=False,
)
_ENOUGH_DF = Requirement("df must exceed the number of rows less one", lambda df, scale: df > scale.shape[-1] - 1)
WISHART = Family(
    "Wishart",
    "A positive definite matrix with mean df × scale.",
    (Spelling("df, scale=", (POSITIVE, COVARIANCE)),),
    pymc=lambda df, scale: ("Wishart", {"nu": df, "V": scale}),
    draw=_wishart,
    logpdf=_wishart_logpdf,
    values=COVARIANCE,
    has_cdf=False,
    requires=_ENOUGH_DF,
)
INVERSE_WISHART = Family(
    "InverseWishart",
    "Its inverse is Wishart with the inverse of this scale.",
    (Spelling("df, scale=", (POSITIVE, COVARIANCE)),),
    draw=lambda rng, size, df, scale: _inverse(_wishart(rng, size, df, _inverse(scale))),
    logpdf=lambda x, df, scale: _wishart_logpdf(_inverse(x), df, _inverse(scale)) - (x.shape[-1] + 1) * _log_det(x),
    values=COVARIANCE,
    has_cdf=False,
    requires=_ENOUGH_DF,
)
GAUSSIAN_PROCESS = Family(
    "GaussianProcess",
    "One value for each row; `cov=` is a sum or product of kernels. Variances are raised by one part in 10⁸.",
    (
        Spelling(
            "mean, cov=",
            (_REALS, SQUARE),
            lambda mean, cov: Law(MV_NORMAL, (mean, cov * g.data(1 + JITTER * np.eye(cov.shape[-1])))),
        ),
    ),
    values=_REALS,
)

VECTOR_FAMILIES = (DIRICHLET, MULTINOMIAL, DIRICHLET_MULTINOMIAL, MV_NORMAL, MV_STUDENT_T, ZERO_SUM_NORMAL)
MATRIX_FAMILIES = (LKJ, WISHART, INVERSE_WISHART)
