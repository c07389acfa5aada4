"""Each family's density and tails as PyMC's graph. Our keywords never reach PyMC, which drops unknown ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_pp.families import Family

type Tensor = Any


def counterpart(family: Family, parameters: list[Tensor], event: tuple[int, ...]) -> tuple[Any, dict[str, Any]]:
    """PyMC's class, and its keywords."""
    assert family.pymc is not None
    rules = family.spellings[0].constraints
    whole = [p.astype("int64") if "whole" in rule.words else p for p, rule in zip(parameters, rules, strict=True)]
    name, keywords = family.pymc(*whole)
    return getattr(pm, name), keywords | ({"support_shape": event} if name == "ZeroSumNormal" else {})


def inverse(matrix: Tensor) -> Tensor:
    root = pt.linalg.solve_triangular(cholesky(matrix), np.eye(matrix.type.shape[-1]), lower=True, b_ndim=2)
    return root.mT @ root


def cholesky(matrix: Tensor) -> Tensor:
    return pt.specify_shape(pt.linalg.cholesky(matrix), matrix.type.shape)


def _log_diagonal(factor: Tensor) -> Tensor:
    return pt.log(pt.diagonal(factor, axis1=-2, axis2=-1))


def _lkj(value: Tensor, eta: Tensor) -> Tensor:
    # PyMC's LKJ is a density for the Cholesky factor; ours is for the correlations themselves.
    size, factor = value.type.shape[-1], cholesky(value)
    return pm.LKJCorr.logp(factor, size, eta) - (_log_diagonal(factor) * np.arange(size)[::-1]).sum(axis=-1)


def _inverse_wishart(value: Tensor, df: Tensor, scale: Tensor) -> Tensor:
    jacobian = 2 * (value.type.shape[-1] + 1) * _log_diagonal(cholesky(value)).sum(axis=-1)
    return pm.Wishart.logp(inverse(value), df, cholesky(inverse(scale))) - jacobian


def _positive(x: Tensor) -> Tensor:
    return pt.maximum(x, 0)


# PyMC lacks these, or takes one minus a cdf that has rounded to one.
_OWN: dict[tuple[str, str], Callable[..., Tensor]] = {
    ("logpdf", "LKJ"): _lkj,
    ("logpdf", "InverseWishart"): _inverse_wishart,
    ("logsf", "Exponential"): lambda x, rate: -rate * _positive(x),
    ("logsf", "Weibull"): lambda x, shape, scale: pt.switch(x > 0, -((x / scale) ** shape), 0),
    ("logsf", "Pareto"): lambda x, shape, minimum: pt.switch(x > minimum, shape * pt.log(minimum / x), 0),
    ("logsf", "Gamma"): lambda x, shape, rate: pt.switch(x > 0, pt.log(pt.gammaincc(shape, rate * x)), 0),
    ("logsf", "Poisson"): lambda x, rate: pt.switch(x >= 0, pt.log(pt.gammainc(x + 1, rate)), 0),
    ("logsf", "Geometric"): lambda x, p: _positive(x) * pt.log1p(-p),
    ("logsf", "LogNormal"): lambda x, mean, sd: pt.switch(x > 0, pm.Normal.logccdf(pt.log(x), mean, sd), 0),
    ("logsf", "HalfNormal"): lambda x, scale: np.log(2) + pm.Normal.logccdf(_positive(x), 0, scale),
}


def log_density(op: str, family: Family, value: Tensor, parameters: list[Tensor]) -> Tensor:
    """`op` is "logpdf", "logcdf" or "logsf"."""
    if own := _OWN.get((op, family.name)):
        return own(value, *parameters)
    if op == "logsf" and family.symmetric:
        centre = parameters[family.parameters.index((family.location_scale or ("",))[0] or "")]
        op, value = "logcdf", 2 * centre - value
    kind, keywords = counterpart(family, parameters, value.type.shape[value.ndim - family.values.ndim :])
    if op == "logpdf":
        return pm.logp(kind.dist(**keywords), value.astype("int64") if family.name == "Categorical" else value)
    # A row may have an infinite bound, which PyMC's formulas turn into NaN.
    at_infinity = pt.switch(value > 0 if op == "logcdf" else value < 0, 0, -np.inf)
    tail = (pm.logcdf if op == "logcdf" else pm.logccdf)(kind.dist(**keywords), value)
    return pt.switch(pt.isinf(value), at_infinity, tail)
