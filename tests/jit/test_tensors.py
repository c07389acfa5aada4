"""Tensor operations and random graphs, at sizes that are unrolled, looped over and vectorised."""

import numpy as np
import pytensor.tensor as pt
import pytest

from bayes_pp.jit import Target
from bayes_pp.jit.machine import host


def rows(graph, rng, x, count=13):
    return graph.data(rng.integers(-x.type.shape[0], x.type.shape[0], count))


def columns(graph, rng, x, count=13):
    return rows(graph, rng, x.T, count)


def definite(x):
    return x @ x.T / x.type.shape[1] + pt.eye(x.type.shape[0])


OPERATIONS = {
    "sums": lambda g, r, x: x.sum(0) * x.mean(1)[:, None] + x.sum(),
    "extremes": lambda g, r, x: x.max(0) * x.min(1)[:, None] + x.max(),
    "products": lambda g, r, x: x.prod(0) + x.prod(1)[:, None],
    "flags": lambda g, r, x: x * (x > 1).any(0) + x**2 * (x > -1).all(1)[:, None] + (x > 0).sum(),
    "cumsum": lambda g, r, x: x.cumsum(0) * x.cumsum(1) + pt.cumsum(x)[-1],
    "softmax": lambda g, r, x: pt.special.softmax(x, axis=0) + pt.special.log_softmax(x, axis=1),
    "logsumexp": lambda g, r, x: pt.logsumexp(x, axis=0) + pt.log(pt.exp(x).sum(1))[:, None] + pt.logsumexp(x),
    "slices": lambda g, r, x: pt.sin(x)[::-1, ::2] * x[-1, ::2] + x[1:].sum() + x[:, :0].sum(),
    "reshape": lambda g, r, x: pt.sin(x).T.reshape(x.shape) * x + x.T.ravel()[::3].sum(),
    "regroup": lambda g, r, x: pt.split_dims(pt.join_dims(pt.sin(x).T, 0, 2), shape=x.type.shape, axis=0),
    "repeat": lambda g, r, x: pt.repeat(pt.repeat(x, 2, axis=0), 1 + np.arange(x.type.shape[1]) % 3, axis=1),
    "gathers": lambda g, r, x: pt.sin(x)[rows(g, r, x)][:, columns(g, r, x, (2, 3))],
    "pairs": lambda g, r, x: pt.sin(x)[rows(g, r, x, 41), columns(g, r, x, 41)],
    "apart": lambda g, r, x: pt.stack([x, x**2], axis=1)[rows(g, r, x), :, columns(g, r, x)],
    "one a row": lambda g, r, x: pt.sin(x)[pt.arange(x.shape[0]), columns(g, r, x, x.type.shape[0])],
    "join": lambda g, r, x: pt.concatenate([x, pt.exp(x[:, :1]), pt.ones_like(x)], axis=1).cumsum(1),
    "stack": lambda g, r, x: pt.concatenate([pt.stack([x[0, 0], x.sum()]), x[0], x[:, 0]]) ** 2,
    "set": lambda g, r, x: x[1:, ::2].set(x[0, 0] ** 2)[np.array([0]), :].set(pt.sin(x[-1])),
    "increment": lambda g, r, x: x[rows(g, r, x)].inc(x[0] ** 2)[:, -1].inc(x[:, 0])[np.zeros(9, int)].inc(x[-1]),
    "diagonals": lambda g, r, x: pt.diag(pt.diagonal(x)) + pt.diagonal(x, 1).sum() + pt.tril(x).sum(),
    "matmul": lambda g, r, x: (x @ x.T) @ (x @ x[0]) + (x.T @ g.data(r.normal(size=x.type.shape))).sum(),
    "cholesky": lambda g, r, x: pt.linalg.cholesky(definite(x)) + pt.linalg.cholesky(definite(x), lower=False),
    "solves": lambda g, r, x: (
        pt.linalg.solve_triangular(definite(x), x, lower=True)
        + pt.linalg.solve_triangular(definite(x), x.T, lower=False, b_ndim=1).T
        + pt.linalg.cho_solve((definite(x), True), x[:, 0])[:, None]
    ),
    "stacked matrices": lambda g, r, x: pt.linalg.solve_triangular(
        pt.linalg.cholesky(pt.stack([definite(x), definite(x**2)])), x, lower=True
    ),
}
SHAPES = [(1, 1), (2, 2), (7, 5), (37, 3), (6, 40), (19, 19)]


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_match_pytensor(graph_of, rng, name):
    for shape in SHAPES:
        graph = graph_of(shape[0] * shape[1])
        x = pt.specify_shape(graph.point.reshape(shape), shape)
        tensor = OPERATIONS[name](graph, rng, x)
        at = rng.normal(size=shape).ravel()
        (found,) = graph.outputs([tensor])(at)
        ((expected,),) = graph.expected([tensor], at)
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12, strict=True)
        # Central differences are far quicker than building PyTensor's gradient. They err by about the square
        # of the step, plus the rounding error of the sum divided by the step.
        weights = rng.normal(size=found.shape)
        bound = graph.gradient((tensor * graph.data(weights)).sum())
        steps = 1e-6 * np.eye(at.size)
        differences = (bound.map(at + steps)[0] - bound.map(at - steps)[0]) / 2e-6
        np.testing.assert_allclose(bound(at)[1], differences, atol=1e-9 * (1 + np.abs(found * weights).sum()))


def random_tensor(graph, rng, shape, depth):
    """A random expression of that shape."""

    def below(shape):
        return random_tensor(graph, rng, tuple(shape), depth - 1)

    size, dim = int(np.prod(shape)), int(rng.integers(len(shape))) if shape else 0
    other = int(rng.choice([1, 2, 3, 5, 9, 18, 35]))
    choice = rng.integers(15 if shape else 6) if depth else -1
    if choice == 0:
        return rng.choice([pt.tanh, pt.sigmoid, pt.softplus, pt.erf, pt.neg, lambda x: pt.exp(-(x**2))])(below(shape))
    if choice in (1, 2):
        smaller = [length if rng.random() < 0.6 else 1 for length in shape][rng.integers(len(shape) + 1) :]
        return rng.choice([pt.add, pt.sub, pt.mul, lambda a, b: a / (1 + b**2)])(below(shape), below(smaller))
    if choice == 3:
        return pt.switch(graph.data(rng.integers(2, size=shape)), below(shape), below(shape) * graph.data(rng.normal()))
    if choice in (4, 5) and size * other < 3000 and len(shape) < 3:
        reduction = rng.choice([pt.mean, pt.logsumexp])
        return reduction(below((*shape[:dim], other, *shape[dim:])), axis=dim)
    if choice == 6 and size * other < 3000:
        index = graph.data(rng.integers(other, size=shape[dim]))
        return pt.take(below((*shape[:dim], other, *shape[dim + 1 :])), index, axis=dim)
    if choice == 7:
        return below(shape[::-1]).T
    if choice == 8:
        return below(shape[::-1]).reshape(shape)
    if choice == 9 and shape[dim] > 1:
        cut = int(rng.integers(1, shape[dim]))
        return pt.concatenate([below((*shape[:dim], n, *shape[dim + 1 :])) for n in (cut, shape[dim] - cut)], axis=dim)
    if choice == 10 and len(shape) <= 2:
        return below((shape[0], other)) @ below((other, *shape[1:])) / other
    if choice == 11:
        return pt.flip(below(shape), dim).cumsum(dim) / shape[dim]
    if choice in (12, 13):
        index = graph.data(rng.integers(shape[0], size=other))
        if choice == 12:
            return below(shape)[index].inc(below((other, *shape[1:])))
        return below(shape)[:: int(rng.choice([-2, 1, 3]))].set(below(shape[1:]))
    if choice == 14:
        source = [int(length) for length in rng.choice([2, 6, 35], 2)]
        return below(source)[tuple(graph.data(rng.integers(length, size=shape)) for length in source)]
    start = int(rng.integers(50))
    if size > 150:
        return graph.point[graph.data(rng.integers(200, size=shape))]
    return graph.point[start : start + size].reshape(shape) if shape else graph.point[start]


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_match_pytensor(graph_of, seed):
    rng = np.random.default_rng(seed)
    graph = graph_of(200)
    shape = tuple(int(length) for length in rng.choice([1, 2, 4, 7, 18, 35], rng.integers(3)))
    target = host() if seed % 2 else Target(host().triple)
    graph.check(random_tensor(graph, rng, shape, 4), rng.normal(size=200), target=target)


@pytest.mark.parametrize("width", [3, 20])
def test_loops_that_run_in_blocks(graph_of, rng, width):
    graph = graph_of(width + 50)
    scaled = pt.tanh(graph.data(rng.normal(size=(9001, width))) * graph.point[:width])
    eta = scaled.sum(1) + graph.point[width:][graph.data(np.sort(rng.integers(50, size=9001)))]
    graph.check(pt.logsumexp(scaled * eta[:, None], axis=0) + eta.max(), rng.normal(size=width + 50))


def test_a_matrix_too_large_for_the_cache(graph_of, rng):
    graph = graph_of(20)
    eta = graph.data(rng.normal(size=(50_001, 20))) @ graph.point
    graph.check_gradient(pt.softplus(eta).sum(), rng.normal(size=20))


CORNERS = {
    "constant": lambda g, x: pt.as_tensor(np.arange(3.0)),
    "integer data": lambda g, x: 2 * g.data(np.arange(5)),
    "one index from data": lambda g, x: pt.exp(x.reshape((2, 20)))[g.data(np.int64(-1))],
    "indices from the point": lambda g, x: x[abs(x).astype("int64")].inc(pt.sin(x)[abs(3 * x).astype("int64")]),
    "one index many times": lambda g, x: x[pt.alloc(g.data(np.int64(2)), 20)].inc(x[:20]),
    "mask": lambda g, x: x[np.arange(40) % 3 == 0],
    "triangle": lambda g, x: pt.zeros((8, 8))[np.tril_indices(8)].set(x[:36]),
    "counts of data": lambda g, x: x * pt.zeros(40)[g.data(np.arange(90) % 7)].inc(1.0),
    "many small factors": lambda g, x: pt.linalg.cholesky(pt.eye(3) * pt.exp(x)[:, None, None] + 1),
    "unit diagonal": lambda g, x: pt.linalg.solve_triangular(x[:36].reshape((6, 6)), x[:6], unit_diagonal=True),
    "empty sides": lambda g, x: (g.data(np.zeros((0, 40))) * x).sum(0) + g.data(np.zeros((40, 0))) @ x[:0],
}


@pytest.mark.parametrize("name", CORNERS)
def test_corners_match_pytensor(graph_of, rng, name):
    graph = graph_of(40)
    graph.check(CORNERS[name](graph, graph.point), rng.normal(size=40))


def test_empty_arrays(graph_of):
    graph = graph_of(3)
    eta = graph.data(np.zeros((0, 3))) @ graph.point + graph.point[graph.data(np.zeros(0, int))]
    value = pt.exp(eta).sum() + eta.prod() * (graph.point**2).sum()
    np.testing.assert_equal(graph.gradient(value)([1.0, 2.0, 3.0]), [14.0, [2.0, 4.0, 6.0]])
    assert graph.outputs([eta]).map(np.ones((2, 3)))[0].shape == (2, 0)
    nothing = graph_of(0)
    np.testing.assert_equal(nothing.gradient(nothing.data([1.0, 2.0]).sum())([]), [3.0, []])


@pytest.mark.parametrize("zeros", [1, 2])
def test_the_gradient_of_a_product_with_zeros(graph_of, zeros):
    at = np.array([0.0] * zeros + [2.0] * 8)
    graph = graph_of(at.size)
    expected = [np.delete(at, position).prod() for position in range(at.size)]
    np.testing.assert_array_equal(graph.gradient(graph.point.prod())(at)[1], expected)


@pytest.mark.parametrize("rows", [3, 300])
def test_ties_share_the_slope_of_a_maximum(graph_of, rows):
    graph = graph_of(1)
    x = graph.point[0] * graph.data(np.resize([2.0, 2.0, -1.0], (2, rows)))
    assert graph.gradient(x.max(1).sum() + 10 * x.min())([1.5])[1] == pytest.approx(2 * 2 - 10)


@pytest.mark.parametrize("order", [2, 9])
def test_a_matrix_that_is_not_definite_has_no_factor(graph_of, order):
    graph = graph_of(order)
    (factor,) = graph.outputs([pt.linalg.cholesky(pt.diag(graph.point))])([1.0] * (order - 1) + [-1.0])
    assert np.isnan(factor).all()


@pytest.mark.parametrize("length", [3, 20])
def test_an_index_from_the_point_is_clamped(graph_of, length):
    graph = graph_of(6)
    table = graph.data(np.arange(length, dtype=float))
    index = graph.point.astype("int64")
    many, one = graph.outputs([table[index], table[index[0]]])([1e18, -1e18, 1.9, -1.0, np.inf, np.nan])
    np.testing.assert_array_equal(many, [length - 1, 0, 1, length - 1, length - 1, 0])
    assert one == length - 1


def test_a_very_deep_graph(graph_of):
    graph = graph_of(9)
    x = graph.point
    for _ in range(1200):
        x = x[::-1]
    np.testing.assert_array_equal(graph.gradient((x**2).sum())(np.arange(9.0))[1], 2 * np.arange(9.0))


def test_the_logarithm_of_a_very_long_sum(graph_of):
    graph = graph_of(1)
    total = x = graph.point[0]
    for _ in range(1200):
        total = total + x
    np.testing.assert_allclose(graph.gradient(pt.log(total))([2.0])[1], 0.5)
