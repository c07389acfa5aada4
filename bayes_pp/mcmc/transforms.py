"""Maps from unconstrained numbers onto each kind of support, with their Jacobians and inverses."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families.constraints import CORRELATION, COVARIANCE, SIMPLEX, ZERO_SUM
from bayes_pp.graph import Array, Node, Shape
from bayes_pp.mcmc.supports import Ends
from bayes_pp.model.bound import Variable


@dataclass(frozen=True)
class Transform:
    kind: Literal["real", "above", "below", "between", "other"]
    shape: Shape
    """Of the unconstrained numbers."""
    forward: Callable[[Node], tuple[Node, Node]]
    """The value, and the total log Jacobian."""
    inverse: Callable[[Node], Node]


def transform_of(variable: Variable, ends: Ends) -> Transform:
    law = variable.law
    while law.components:
        law = law.components[0]
    shape, values = variable.shape, law.family.values
    if values in _SPECIAL:
        return _SPECIAL[values](shape)
    single = _bounded(shape, *ends)
    return _increasing(single) if variable.ordered and shape[-1] > 1 else single


def _bounded(shape: Shape, lower: Node | None, upper: Node | None) -> Transform:
    if lower is not None and upper is not None:
        width = upper - lower

        def between(u: Node) -> tuple[Node, Node]:
            share = g.inv_logit(u)
            return lower + width * share, g.total(g.log(width) + g.log(share) + g.log(1 - share))

        return Transform("between", shape, between, lambda x: g.log(x - lower) - g.log(upper - x))
    if lower is not None:
        return Transform("above", shape, lambda u: (lower + g.exp(u), g.total(u)), lambda x: g.log(x - lower))
    if upper is not None:
        return Transform("below", shape, lambda u: (upper - g.exp(-u), -g.total(u)), lambda x: -g.log(upper - x))
    return Transform("real", shape, lambda u: (u, g.number(0)), lambda x: x)


def stretched(transform: Transform, edge: Array, rate: Array) -> Transform:
    """Past an edge, on the side of its rate's sign, equal steps go exponentially further. Zero does nothing."""
    divisor = g.data(np.where(rate == 0, 1, rate))

    def beyond(u: Node) -> Node:
        return g.apply("maximum", (u - g.data(edge)) * g.data(rate), g.number(0))

    def forward(u: Node) -> tuple[Node, Node]:
        value, jacobian = transform.forward(u + (g.apply("expm1", beyond(u)) - beyond(u)) / divisor)
        return value, jacobian + g.total(beyond(u))

    def inverse(value: Node) -> Node:
        x = transform.inverse(value)
        return g.where(beyond(x), g.data(edge) + g.apply("log1p", beyond(x)) / divisor, x)

    return Transform("other", transform.shape, forward, inverse)


def _first_and_rest(x: Node) -> tuple[Node, Node]:
    return g.part(x, 0, 1, -1), g.part(x, 1, x.shape[-1], -1)


def _increasing(single: Transform) -> Transform:
    def forward(u: Node) -> tuple[Node, Node]:
        first, steps = _first_and_rest(u)
        value, jacobian = single.forward(g.along("cumsum", g.concatenate([first, g.exp(steps)], -1)))
        return value, jacobian + g.total(steps)

    def inverse(x: Node) -> Node:
        free = single.inverse(x)
        first, rest = _first_and_rest(free)
        return g.concatenate([first, g.log(rest - g.part(free, 0, rest.shape[-1], -1))], -1)

    return Transform("other", single.shape, forward, inverse)


def _zero_sum(shape: Shape) -> Transform:
    """A reflection, so that lengths are kept."""
    size = shape[-1]
    root = np.sqrt(size)

    def forward(u: Node) -> tuple[Node, Node]:
        total = g.expand(g.along("sum", u), -1)
        return g.concatenate([-total / root, u - total / (size + root)], -1), g.number(0)

    def inverse(x: Node) -> Node:
        first, rest = _first_and_rest(x)
        return rest - first / (root + 1)

    return Transform("other", (*shape[:-1], size - 1), forward, inverse)


def _simplex(shape: Shape) -> Transform:
    centred = _zero_sum(shape)

    def forward(u: Node) -> tuple[Node, Node]:
        value = g.softmax(centred.forward(u)[0])
        return value, g.total(g.log(value)) + prod(shape[:-1]) * np.log(shape[-1]) / 2

    def inverse(x: Node) -> Node:
        return centred.inverse(g.log(x) - g.expand(g.along("sum", g.log(x)), -1) / shape[-1])

    return Transform("other", centred.shape, forward, inverse)


def _correlation(shape: Shape) -> Transform:
    """Each row of the Cholesky factor is (sinh u, 1), scaled to length one."""
    batch, size = shape[:-2], shape[-1]
    rows, columns = np.tril_indices(size, -1)
    places = np.zeros((size, size))
    places[rows, columns] = 2 + np.arange(len(rows))

    def forward(u: Node) -> tuple[Node, Node]:
        entries = g.concatenate([g.broadcast(g.number([0, 1]), (*batch, 2)), (g.exp(u) - g.exp(-u)) / 2], -1)
        raw = g.take(entries, places + np.eye(size), -1)
        squares = g.along("sum", raw * raw)
        factor = raw / g.expand(g.sqrt(squares), -1)
        value = g.where(np.eye(size), 1, g.apply("matmul", factor, g.transpose(factor)))
        log_cosh = u + g.apply("softplus", -2 * u) - np.log(2)
        return value, g.total(log_cosh) - (size + 1) / 2 * g.total(g.log(squares))

    def inverse(x: Node) -> Node:
        factor = g.apply("cholesky", x)
        raw = g.reshape(factor / g.expand(g.diagonal(factor), -1), (*batch, size * size))
        sinh = g.take(raw, rows * size + columns, -1)
        return g.where(g.less(sinh, 0), -1, 1) * g.log(g.apply("abs", sinh) + g.sqrt(1 + sinh * sinh))

    return Transform("other", (*batch, len(rows)), forward, inverse)


def _covariance(shape: Shape) -> Transform:
    """Log sds, then correlations."""
    size, correlation = shape[-1], _correlation(shape)
    length = size + correlation.shape[-1]

    def outer(sd: Node) -> Node:
        return g.expand(sd, -1) * g.expand(sd, -2)

    def forward(u: Node) -> tuple[Node, Node]:
        log_sd = g.part(u, 0, size, -1)
        corr, jacobian = correlation.forward(g.part(u, size, length, -1)) if size > 1 else (g.number(1), g.number(0))
        return outer(g.exp(log_sd)) * corr, jacobian + g.total((size + 1) * log_sd + np.log(2))

    def inverse(x: Node) -> Node:
        sd = g.sqrt(g.diagonal(x))
        return g.concatenate([g.log(sd), correlation.inverse(x / outer(sd))], -1) if size > 1 else g.log(sd)

    return Transform("other", (*shape[:-2], length), forward, inverse)


_SPECIAL = {SIMPLEX: _simplex, ZERO_SUM: _zero_sum, CORRELATION: _correlation, COVARIANCE: _covariance}
