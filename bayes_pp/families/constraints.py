"""What an argument or an observation may be."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_pp.graph import Array
from bayes_pp.graph.operations import compute

_SLACK = 1e-6
"""Room for the rounding in probabilities and matrices that people type."""


@dataclass(frozen=True)
class Constraint:
    words: str
    """Completes "must be ..."."""
    holds: Callable[[Array], Array]
    """True or false for each number, vector or matrix."""
    ndim: int = 0


def _whole(x: Array) -> Array:
    return np.isfinite(x) & (x == np.floor(x))


@np.errstate(all="ignore")
def _positive_definite(x: Array) -> Array:
    sd = np.sqrt(np.abs(np.diagonal(x, axis1=-2, axis2=-1)))
    symmetric = np.abs(x - x.mT) <= _SLACK * sd[..., None] * sd[..., None, :]
    return (symmetric & np.isfinite(compute("cholesky", None, x))).all(axis=(-2, -1))


def _correlation(x: Array) -> Array:
    return _positive_definite(x) & (np.abs(np.diagonal(x, axis1=-2, axis2=-1) - 1) <= _SLACK).all(axis=-1)


def vector_of(each: Constraint) -> Constraint:
    return Constraint(each.words, lambda x: each.holds(x).all(axis=-1), 1)


REAL = Constraint("finite", np.isfinite)
POSITIVE = Constraint("positive", lambda x: (x > 0) & (x < np.inf))
NON_NEGATIVE = Constraint("zero or more", lambda x: (x >= 0) & (x < np.inf))
PROBABILITY = Constraint("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
OPEN_PROBABILITY = Constraint("above 0 and below 1", lambda x: (x > 0) & (x < 1))
CHANCE = Constraint("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
WHOLE = Constraint("a whole number", _whole)
COUNT = Constraint("a whole number, zero or more", lambda x: _whole(x) & (x >= 0))
FLAG = Constraint("0 or 1 (false or true)", lambda x: (x == 0) | (x == 1))
SIMPLEX = Constraint(
    "probabilities that sum to 1", lambda x: (x >= 0).all(axis=-1) & (np.abs(x.sum(axis=-1) - 1) <= _SLACK), 1
)
ZERO_SUM = Constraint("numbers that sum to 0", lambda x: np.abs(x.sum(axis=-1)) <= _SLACK * np.abs(x).sum(axis=-1), 1)
INCREASING = Constraint("increasing", lambda x: np.isfinite(x).all(axis=-1) & (np.diff(x) > 0).all(axis=-1), 1)
COVARIANCE = Constraint("a symmetric, positive definite matrix", _positive_definite, 2)
CORRELATION = Constraint("a correlation matrix", _correlation, 2)
SQUARE = Constraint("a square matrix", lambda x: np.isfinite(x).all(axis=(-2, -1)), 2)
