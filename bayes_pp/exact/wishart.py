"""A Wishart precision or an inverse Wishart covariance, with the Normal mean whose prior scales with it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import multigammaln

from bayes_pp import graph as g
from bayes_pp.exact import forms
from bayes_pp.exact.conditional import ONE, Part
from bayes_pp.exact.conjugate import NoMatch
from bayes_pp.exact.expansion import affine
from bayes_pp.exact.problem import Problem
from bayes_pp.exact.record import Step
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import ANYTHING
from bayes_pp.model.bound import Factor

MATRIX_PRIORS = ("Wishart", "InverseWishart")
INVERSE = "~inverse "
"""Before a Wishart unknown's name, it names the covariance that is its inverse."""


def multiple(node: Node, unknown: Node) -> Array | None:
    """The constants c for which each matrix or vector in a node is c × the unknown."""
    line = affine(node, unknown.detail, {unknown.detail: ANYTHING}) if node.unknowns == unknown.unknowns else None
    if line is None or not all(each.is_constant for each in line) or node.shape[-unknown.ndim :] != unknown.shape:
        return None
    slope, offset, which = (np.broadcast_to(each.array, node.shape).reshape(-1, unknown.size) for each in line)
    if offset.any() or (which != np.arange(unknown.size)).any() or (slope != slope[:, :1]).any():
        return None
    return slope[:, 0].reshape(node.shape[: -unknown.ndim])


def _precisions(factor: Factor, matrix: Node, is_precision: bool) -> Array:
    """Each row's precision, as a multiple of the unknown one."""
    if factor.law.family.name != "MvNormal" or factor.value is None or factor.weight is not None:
        raise NoMatch(f"{factor.name} is not a plain MvNormal")
    cov = factor.law["cov"]
    while cov.op == "reshape" and cov.args[0].shape[-2:] == cov.shape[-2:]:
        cov = cov.args[0]
    found = None if is_precision != (cov.op == "inverse") else multiple(cov.args[0] if is_precision else cov, matrix)
    if found is None or not (found > 0).all():
        raise NoMatch(f"it is not a multiple of the {'precision' if is_precision else 'covariance'} of {factor.name}")
    return np.broadcast_to(found if is_precision else 1 / found, factor.shape).ravel()


def _centres(factor: Factor, mean: Node | None) -> tuple[Array, bool]:
    """Its rows' residuals, but for the unknown mean; and whether they have that mean."""
    assert factor.value is not None
    value, centre = factor.value, factor.law["mean"]
    moving, fixed = (value, centre) if value.unknowns else (centre, value)
    if moving.is_constant:
        rows = value.array - centre.array
    elif mean is not None and fixed.is_constant and np.all(multiple(moving, mean) == 1):
        rows = fixed.array
    else:
        raise NoMatch(f"the mean of {factor.name} is neither known nor one vector with a conjugate prior")
    size = value.shape[-1]
    return np.broadcast_to(rows, (*factor.shape, size)).reshape(-1, size), not moving.is_constant


def integrate_out(problem: Problem, name: str) -> tuple[Step, Problem]:
    variable = problem.unknowns[name].variable
    assert variable is not None
    if variable.law.unknowns or variable.batch_shape:
        raise NoMatch("it is not one matrix with a known prior")
    is_precision, k = variable.law.family.name == "Wishart", variable.shape[-1]
    df, scale = float(variable.law["df"].array), variable.law["scale"].array
    spread = np.linalg.inv(scale) if is_precision else scale
    terms = problem.terms_with(name)
    names = frozenset().union(*(term.node.unknowns for term in terms))
    means = [problem.unknowns.get(other) for other in names - {name}]
    if len(means) > 1 or any(m is None or m.node.shape != (k,) or np.isfinite(m.range).any() for m in means):
        raise NoMatch("the Normals that it belongs to have other unknowns")
    mean = means[0].node if means and means[0] else None
    terms = [term for term in problem.terms if term.node.unknowns & names]
    factors = [f for f in dict.fromkeys(term.factor for term in terms) if f is not variable.prior[0]]
    if None in factors:
        raise NoMatch("the Normals that it belongs to have other unknowns")

    read = [(_precisions(f, variable.node, is_precision), *_centres(f, mean)) for f in factors if f]
    total = sum(weights.sum() for weights, _, has_mean in read if has_mean)
    centre = sum(weights @ rows for weights, rows, has_mean in read if has_mean) / (total or 1)
    after, count, log_gain = spread.copy(), -len(means), -k / 2 * np.log(total or 1)
    for weights, rows, has_mean in read:
        rows = rows - centre * has_mean
        after += (rows.T * weights) @ rows
        count, log_gain = count + len(rows), log_gain + k / 2 * np.log(weights).sum()
    if count < 0:
        raise NoMatch("its mean has no data")
    log_gain += multigammaln((df + count) / 2, k) - multigammaln(df / 2, k) - count * k / 2 * np.log(np.pi)
    log_gain += (df * np.linalg.slogdet(spread)[1] - (df + count) * np.linalg.slogdet(after)[1]) / 2

    cov = g.unknown(INVERSE + name, (k, k)) if is_precision else variable.node
    laws = {cov.detail: _inverse_wishart(df + count, after, g.diagonal(cov))}
    if is_precision:
        laws[name] = _wishart(df + count, np.linalg.inv(after), g.diagonal(variable.node))
    if mean is not None:
        laws[mean.detail] = (Part(forms.NORMAL, (g.data(centre), g.sqrt(g.diagonal(cov) / total))),)
    description = f"{name} is {variable.law.family.name} with df={df + count:g}"
    description += f", and given it {mean.detail} is MvNormal" if mean else ""
    step = Step("wishart", tuple(sorted(names)), frozenset(), description, laws, independent=False)
    return step, problem.without(names, terms, [g.data(log_gain)])


def _regressions(matrix: Array, diagonal: Node) -> tuple[Array, Array, Array, Node]:
    """For each element, flat: the earlier one's diagonal, and the later one's slope and residual on it."""
    first, second = (each.ravel() for each in np.sort(np.indices(matrix.shape), axis=0))
    own, slope = matrix[first, first], matrix[first, second] / matrix[first, first]
    return own, slope, matrix[second, second] - slope**2 * own, g.take(diagonal, first)


def _by_place(size: int, on: Part, off: Part) -> tuple[Part, ...]:
    eye = g.number(np.eye(size).ravel())
    return Part(on.form, on.parameters, weight=eye), Part(off.form, off.parameters, weight=ONE - eye)


def _data(*arrays: Array | float) -> Sequence[Node]:
    return [g.data(array) for array in arrays]


def _inverse_wishart(df: float, scale: Array, diagonal: Node) -> tuple[Part, ...]:
    """Each 2 by 2 block is inverse Wishart, and its slope is a Student t apart from its first variance."""
    own, slope, residual, variance = _regressions(scale, diagonal)
    pair = df - len(scale) + 2
    on = Part(forms.INVERSE_GAMMA, (*_data((pair - 1) / 2, own / 2),))
    off = Part(forms.STUDENT_T, (g.data(pair), variance * slope, variance * np.sqrt(np.abs(residual) / own / pair)))
    return _by_place(len(scale), on, off)


def _wishart(df: float, scale: Array, diagonal: Node) -> tuple[Part, ...]:
    own, slope, residual, square = _regressions(scale, diagonal)
    on = Part(forms.GAMMA, (*_data(df / 2, 1 / (2 * own)),))
    return _by_place(len(scale), on, Part(forms.NORMAL, (square * slope, g.sqrt(square * np.abs(residual)))))
