"""The log likelihood of each observation at each draw, a few observations at a time."""

from collections.abc import Callable
from functools import partial
from math import log, pi, prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.graph import Array, Node
from bayes_pp.model.bound import Factor, Variable
from bayes_pp.model.draws import Draws
from bayes_pp.posterior.asking import Evaluator, at_draws

_CELLS = 2**18


def used_rows(variable: Variable) -> Array:
    """The flat positions of the observations that have a term of their own, in order."""
    if _is_one_vector(variable):
        assert variable.observed is not None
        return np.flatnonzero(~np.isnan(variable.observed.array))
    return np.sort(np.concatenate([np.empty(0, dtype=np.intp), *map(_rows, variable.likelihood)]))


def term_dims(variable: Variable) -> int:
    """How many of its dimensions the terms run along."""
    return 1 if _is_one_vector(variable) else len(variable.dims) if variable.is_series else len(variable.batch_shape)


def log_likelihood(variable: Variable, draws: Draws, evaluate: Evaluator = at_draws) -> list[Callable[[], Array]]:
    """Jobs, each of which gives an array by chain, draw and some of `used_rows`."""
    if _is_one_vector(variable):
        return [lambda: at_draws(_each_given_the_rest(variable.likelihood[0]), draws)]
    used, step = used_rows(variable), max(1, _CELLS // draws.count)
    factors = [(factor, _rows(factor)) for factor in variable.likelihood]
    # Blocks that mix kinds of censoring differ in shape, and each would be compiled anew.
    evaluate = evaluate if len(factors) == 1 else at_draws

    def job(block: Array) -> Array:
        terms = np.empty((len(block), draws.count))
        for factor, rows in factors:
            first, stop = np.searchsorted(rows, [block[0], block[-1] + 1])
            if stop > first:
                part = factor if stop - first == len(rows) else factor.select(np.arange(first, stop))
                found = evaluate(part.log_density(), draws)
                terms[np.searchsorted(block, rows[first:stop])] = found.reshape(draws.count, -1).T
        return terms.T.reshape(*draws.shape, -1)

    return [partial(job, used[start : start + step]) for start in range(0, len(used), step)]


def _rows(factor: Factor) -> Array:
    return np.arange(prod(factor.shape)) if factor.rows is None else factor.rows


def _is_one_vector(variable: Variable) -> bool:
    """Whether all its rows are one multivariate Normal, as under a Gaussian process."""
    is_vector = variable.law.family.name == "MvNormal" and len(variable.dims) == 1
    return is_vector and variable.dims[0].kind == "rows" and bool(variable.likelihood)


def _each_given_the_rest(factor: Factor) -> Node:
    assert factor.value is not None
    precision = g.apply("inverse", factor.law["cov"])
    pull, own = g.apply("matvec", precision, factor.value - factor.law["mean"]), g.diagonal(precision)
    return (g.log(own) - log(2 * pi) - pull * pull / own) / 2
