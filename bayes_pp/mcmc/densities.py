"""Each family's density and tails as PyMC's graph. Our keywords never reach PyMC, which drops unknown ones."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.math import All

from bayes_pp.families import Family
from bayes_pp.families.constraints import CHANCE, COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, WHOLE

type Tensor = Any


def counterpart(family: Family, parameters: list[Tensor], event: tuple[int, ...]) -> tuple[Any, dict[str, Any]]:
    """PyMC's class, and its keywords."""
    assert family.pymc is not None
    rules = family.spellings[0].constraints
    whole = [p.astype("int64") if rule in (WHOLE, COUNT) else p for p, rule in zip(parameters, rules, strict=True)]
    name, keywords = family.pymc(*whole)
    return getattr(pm, name), keywords | ({"support_shape": event} if name == "ZeroSumNormal" else {})


def inverse(matrix: Tensor) -> Tensor:
    root = pt.linalg.solve_triangular(cholesky(matrix), np.eye(matrix.type.shape[-1]), lower=True, b_ndim=2)
    return root.mT @ root


def cholesky(matrix: Tensor) -> Tensor:
    return pt.specify_shape(pt.linalg.cholesky(matrix), matrix.type.shape)


def _log_determinant(matrix: Tensor) -> Tensor:
    return 2 * pt.log(pt.diagonal(cholesky(matrix), axis1=-2, axis2=-1)).sum(axis=-1)


# PyMC's LKJ and Wishart take several values of eta or df for the matrix's own rows.
def _lkj(value: Tensor, eta: Tensor) -> Tensor:
    halves = np.arange(value.type.shape[-1] - 1) / 2
    logs = pt.gammaln(eta[..., None] + halves[-1] + 0.5) - pt.gammaln(eta[..., None] + halves)
    constant = (logs - (halves + 0.5) * np.log(np.pi)).sum(axis=-1)
    return pt.switch(eta > 0, constant + (eta - 1) * _log_determinant(value), -np.inf)


def _wishart(value: Tensor, df: Tensor, top: Tensor, bottom: Tensor) -> Tensor:
    """The Wishart has its value on top and its scale at the bottom; the inverse Wishart, the other way up."""
    size = value.type.shape[-1]
    halves = np.arange(size) / 2
    constant = (pt.gammaln(df[..., None] / 2 - halves) + halves * np.log(np.pi)).sum(axis=-1)
    ratio = pt.linalg.solve_triangular(cholesky(bottom), cholesky(top), lower=True, b_ndim=2)
    powers = df * (_log_determinant(top) - _log_determinant(bottom) - size * np.log(2))
    twice = powers - (size + 1) * _log_determinant(value) - (ratio**2).sum(axis=(-2, -1))
    return pt.switch(df > size - 1, twice / 2 - constant, -np.inf)


def _triangular(value: Tensor, lower: Tensor, mode: Tensor, upper: Tensor) -> Tensor:
    corner = pt.eq(value, mode) & pt.eq(mode, upper) & (lower < upper)  # where PyMC's is 0 / 0
    return pt.switch(corner, pt.log(2 / (upper - lower)), pm.Triangular.logp(value, lower, mode, upper))


# PyMC lacks these, or gets them wrong in places.
_OWN: dict[tuple[str, str], Callable[..., Tensor]] = {
    ("logpdf", "LKJ"): _lkj,
    # By way of `dist`, these two cannot have more values than laws.
    ("logpdf", "MvStudentT"): pm.MvStudentT.logp,
    ("logpdf", "DirichletMultinomial"): pm.DirichletMultinomial.logp,
    ("logpdf", "Wishart"): lambda x, df, scale: _wishart(x, df, x, scale),
    ("logpdf", "InverseWishart"): lambda x, df, scale: _wishart(x, df, scale, x),
    ("logpdf", "Triangular"): _triangular,
    # Past that, it differs less from the Normal than its log gamma functions do from their true values.
    ("logpdf", "StudentT"): lambda x, df, loc, scale: pm.StudentT.logp(x, pt.minimum(df, 1e8), loc, scale),
    ("logpdf", "SkewNormal"): lambda x, loc, scale, skew: (
        np.log(2) + pm.Normal.logp(x, loc, scale) + pm.Normal.logcdf(skew * (x - loc) / scale, 0, 1)
    ),
    ("logcdf", "Cauchy"): lambda x, loc, scale: pt.log(pt.arctan2(scale, loc - x) / np.pi),
    ("logsf", "HalfCauchy"): lambda x, scale: pt.log(pt.arctan2(scale, x) * (2 / np.pi)),
    ("logsf", "HalfNormal"): lambda x, scale: np.log(2) + pm.Normal.logccdf(x, 0, scale),
    ("logsf", "LogNormal"): lambda x, mean, sd: pm.Normal.logccdf(pt.log(x), mean, sd),
    ("logsf", "Exponential"): lambda x, rate: -rate * x,
    ("logsf", "Weibull"): lambda x, shape, scale: -((x / scale) ** shape),
    ("logsf", "Pareto"): lambda x, shape, minimum: shape * pt.log(minimum / x),
    ("logsf", "Gamma"): lambda x, shape, rate: pt.log(pt.gammaincc(shape, rate * x)),
    ("logsf", "InverseGamma"): lambda x, shape, scale: pt.log(pt.gammainc(shape, scale / x)),
    ("logsf", "Beta"): lambda x, a, b: pt.log(pt.betainc(b, a, 1 - x)),
    ("logsf", "Poisson"): lambda x, rate: pt.log(pt.gammainc(x + 1, rate)),
    ("logsf", "Geometric"): lambda x, p: x * pt.log1p(-p),
    ("logsf", "Binomial"): lambda x, n, p: pt.log(pt.betainc(x + 1, n - x, p)),
    ("logsf", "NegativeBinomial"): lambda x, successes, p: pt.log(pt.betainc(x + 1, successes, 1 - p)),
}


def log_density(op: str, family: Family, value: Tensor, parameters: list[Tensor]) -> Tensor:
    """`op` is "logpdf", "logcdf" or "logsf"."""
    if family.values.ndim:
        # With fewer axes than the laws, PyMC measures a vector against the first law only.
        cores = family.cores
        rank = max(x.ndim - core for x, core in zip(parameters, cores[1:], strict=True))
        value, *parameters = (pt.atleast_Nd(x, n=rank + n) for x, n in zip([value, *parameters], cores, strict=True))
    if op == "logpdf":
        return _checked(_formula(op, family, value, parameters), family, op, parameters)
    # At an end of the support a formula, or its gradient, may be NaN; so those rows take it somewhere inside.
    lower, upper = family.support(*parameters)
    under = pt.eq(value, -np.inf) if lower is None else value < lower if family.discrete else value <= lower
    over = pt.eq(value, np.inf) if upper is None else value >= upper
    inside = 0.0 if lower is None else lower + 1 if upper is None else (lower + upper) / 2
    tail = _formula(
        op, family, pt.switch(under | over, pt.floor(inside) if family.discrete else inside, value), parameters
    )
    everything, nothing = (over, under) if op == "logcdf" else (under, over)
    return _checked(pt.switch(everything, 0, pt.switch(nothing, -np.inf, tail)), family, op, parameters)


def checked_apart(density: Tensor, family: Family, value: Tensor, parameters: list[Tensor]) -> Tensor:
    """With PyMC's checks made for each element. As they come, one bad argument takes the density from all."""
    rules = family.spellings[0].constraints
    batches = [x.type.shape[: x.ndim - rule.ndim] for x, rule in zip(parameters, rules, strict=True)]
    if all(length == 1 for batch in batches for length in batch):
        return density
    own_axes = max(map(len, batches)) if any(rule.ndim for rule in rules) else density.ndim

    def tests(condition: Tensor) -> list[Tensor]:
        if condition.owner is None or not isinstance(condition.owner.op, All | MakeVector | ScalarFromTensor):
            return [condition.all(tuple(range(own_axes, condition.ndim))) if condition.ndim > own_axes else condition]
        return [test for part in condition.owner.inputs for test in tests(part)]

    rebuilt: dict[Tensor, Tensor] = {}
    for node in toposort([density], blockers=[value, *parameters]):
        checked, *others = arguments = [rebuilt.get(x, x) for x in node.inputs]
        if isinstance(node.op, CheckParameterValue):
            passed = reduce(pt.and_, (test for condition in others for test in tests(condition)))
            rebuilt[node.outputs[0]] = pt.switch(passed, checked, -np.inf)
        elif any(x in rebuilt for x in node.inputs):
            rebuilt.update(zip(node.outputs, node.op.make_node(*arguments).outputs, strict=True))
    return rebuilt.get(density, density)


def _formula(op: str, family: Family, value: Tensor, parameters: list[Tensor]) -> Tensor:
    if op == "logsf" and family.symmetric:
        centre = parameters[family.parameters.index((family.location_scale or ("",))[0] or "")]
        op, value = "logcdf", 2 * centre - value
    if own := _OWN.get((op, family.name)):
        return own(value, *parameters)
    kind, keywords = counterpart(family, parameters, value.type.shape[value.ndim - family.values.ndim :])
    function = {"logpdf": pm.logp, "logcdf": pm.logcdf, "logsf": pm.logccdf}[op]
    law = kind.dist(**keywords)
    if isinstance(law.owner.op, SymbolicRandomVariable) and law.ndim and not family.values.ndim:
        # These force their density into the parameters' shape, though the value may be larger.
        law = kind.dist(**keywords, shape=pt.broadcast_shape(law, value))
    return function(law, value.astype("int64") if family.name == "Categorical" else value)


def _checked(result: Tensor, family: Family, op: str, parameters: list[Tensor]) -> Tensor:
    """Arguments that are not allowed have no density. PyMC rounds a count, and may take a tail for certain."""
    everything = op != "logpdf" or (op, family.name) in _OWN
    tests = [family.requires.holds(*parameters)] if family.requires and op != "logpdf" else []
    for name, parameter, rule in zip(family.parameters, parameters, family.spellings[0].constraints, strict=True):
        if rule in (WHOLE, COUNT):
            tests.append(pt.eq(parameter, pt.floor(abs(parameter) if rule is COUNT else parameter)))
        elif (op, name) == ("logsf", "rate"):
            tests.append(NON_NEGATIVE.holds(parameter))  # at no rate, as for the cured, the event never comes
        elif everything and rule in (POSITIVE, NON_NEGATIVE, PROBABILITY, CHANCE):
            tests.append(rule.holds(parameter))
    return pt.switch(reduce(pt.and_, tests), result, -np.inf) if tests else result
