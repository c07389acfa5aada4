"""Elementwise functions: accuracy, special values and derivatives."""

import functools
import platform

import mpmath
import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special

from bayes_pp.jit import Target
from bayes_pp.jit.machine import host

EDGES = [0.0, 5e-324, 1e-310, 2.3e-308, 1e-200, 1e-17, 0.5, 1.0, 2.0, 2.5, 8.0, 26.5, 27.0, 709.7, 709.9, 745.0, 746.0]
SPECIAL = np.array([np.nan, *(sign * x for x in [*EDGES, 1e15 + 0.5, 1e300, 1.7e308, np.inf] for sign in (1, -1))])
TARGETS = [host(), Target(host().triple, "x86-64" if platform.machine() == "x86_64" else "generic")]


def log1mexp(x):
    return np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def gammaln(x):
    # SciPy overflows for subnormal arguments, and gives -inf at -inf where C gives inf.
    return np.where(np.abs(x) < 1e-300, -np.log(np.abs(x)), np.where(np.isinf(x), np.inf, special.gammaln(x)))


def psi(x):
    # SciPy loses digits for negative arguments, since it multiplies by pi before reducing them.
    reflected = special.psi(1 - x) - np.pi / np.tan(np.pi * (x - np.rint(x)))
    return np.where((x < 0) & (x != np.rint(x)), reflected, special.psi(x))


# name: (oracle, largest error in ulps, absolute error allowed near a root)
FUNCTIONS = {
    "exp": (np.exp, 2, 0),
    "log": (np.log, 2, 0),
    "log1p": (np.log1p, 2, 0),
    "expm1": (np.expm1, 3, 0),
    "log10": (np.log10, 3, 0),
    "sqrt": (np.sqrt, 0, 0),
    "tanh": (np.tanh, 4, 0),
    "sin": (np.sin, 2, 0),
    "cos": (np.cos, 2, 0),
    "sigmoid": (lambda x: np.where(x < -40, np.exp(x), special.expit(x)), 4, 0),
    "softplus": (lambda x: np.logaddexp(0, x), 4, 0),
    "log1mexp": (log1mexp, 4, 0),
    "erf": (special.erf, 4, 0),
    # SciPy rounds x^2, which costs it up to 700 ulps, and flushes subnormal results.
    "erfc": (special.erfc, 750, 1e-308),
    "erfcx": (special.erfcx, 750, 1e-308),
    "gammaln": (gammaln, 8, 1e-14),
    "psi": (psi, 8, 1e-14),
    "sign": (np.sign, 0, 0),
    "floor": (np.floor, 0, 0),
}


def assert_within_ulps(found, expected, ulps, slack=0.0):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    error = np.abs(found[finite] - expected[finite])
    np.testing.assert_array_less(error, (ulps + 0.5) * np.spacing(np.abs(expected[finite])) + slack + 5e-324)


@pytest.mark.parametrize("target", TARGETS, ids=["host", "generic"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy_in_long_loops_short_loops_and_scalars(graph_of, rng, name, target):
    oracle, ulps, slack = FUNCTIONS[name]
    wide = np.exp(rng.uniform(-700, 700, 1000)) * rng.choice([-1, 1], 1000)
    x = np.concatenate([SPECIAL, wide, *(rng.uniform(-scale, scale, 1000) for scale in (1, 3, 30, 750))])
    graph, function = graph_of(x.size), getattr(pt, name)
    parts = [graph.point, graph.point[: SPECIAL.size], graph.point[0]]
    bound = graph.outputs([function(part) for part in parts], target=target)
    with np.errstate(all="ignore"):
        expected = oracle(x)
    long, short, _ = bound(x)
    scalars = np.array([bound(np.roll(x, -at))[2] for at in range(SPECIAL.size)])
    for found in (long, short, scalars):
        assert_within_ulps(found, expected[: found.size], ulps, slack)


def test_functions_of_two_arguments_at_special_values(graph_of):
    a, b = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    graph = graph_of(2 * a.size)
    names = {"pow": np.power, "maximum": np.maximum, "minimum": np.minimum, "true_div": np.divide, "le": np.less_equal}
    outputs = [getattr(pt, name)(graph.point[: a.size], graph.point[a.size :]) for name in names]
    with np.errstate(all="ignore"):
        for found, oracle in zip(graph.outputs(outputs)(np.concatenate([a, b])), names.values(), strict=True):
            np.testing.assert_allclose(found, oracle(a, b), rtol=2e-13, atol=1e-320)


def test_division_by_a_scalar_holds_at_special_values(graph_of):
    x = np.resize(SPECIAL, 1000)
    graph = graph_of(1)
    (found,) = graph.outputs([graph.data(x) / graph.point[0]]).map(SPECIAL[:, None])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, x / SPECIAL[:, None], rtol=1e-15, atol=1e-323)


def test_a_quotient_that_is_rounded_is_exact(graph_of):
    graph = graph_of(1)
    (found,) = graph.outputs([pt.floor(graph.data(49.0 * np.arange(1000)) / graph.point[0])])([49.0])
    np.testing.assert_array_equal(found, np.arange(1000))


UNARY = (
    "exp log log1p expm1 log2 log10 exp2 sqrt sqr reciprocal abs neg sin cos tan sinh cosh tanh arcsin arccos arctan "
    "arcsinh arctanh sigmoid softplus gammaln erf erfc erfcx i0 ceil round"
)
OTHERS = {
    "log1mexp": lambda a, b: pt.log1mexp(-a),
    "arccosh": lambda a, b: pt.arccosh(1 + a),
    "arctan2": pt.arctan2,
    "pow": pt.pow,
    "whole powers": lambda a, b: (a - b) ** 3 + b**-2 + a**0.5 + a**0 + (-a) ** 11,
    "maximum": pt.maximum,
    "minimum": pt.minimum,
    "clip": lambda a, b: pt.clip(a, b / 2, b),
    "mod": lambda a, b: (a - 0.5) % b + (a - 0.5) // b,
    "logic": lambda a, b: pt.switch(~(a > b) | ((a < 0.5) & (b >= 0.2)), a * (b > 0.5), (10 * b).astype("int64")),
    "logaddexp": pt.logaddexp,
    "xlogy": pt.special.xlogy,
    "gammainc": lambda a, b: pt.gammainc(2.5, a) * pt.gammaincc(0.5, b),
    "betainc": lambda a, b: pt.betainc(2.5, 0.7, a),
}


@pytest.mark.parametrize("name", [*UNARY.split(), *OTHERS])
def test_derivatives_match_pytensor(graph_of, rng, name):
    graph = graph_of(22)
    function = OTHERS.get(name) or (lambda a, b: getattr(pt, name)(a))
    a, b = graph.point[:11], graph.point[11:]
    value = (function(a, b) * graph.data(rng.normal(size=11))).sum() + function(a[0], b[1])
    graph.check_gradient(value, rng.uniform(0.05, 0.95, 22))


@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize("power", [0.3, 1.0, 2.5])
def test_roots_of_a_row_that_is_always_zero(graph_of, rows, power):
    graph = graph_of(2)
    x = graph.point[0] * graph.data(np.resize([0.0, 2.0], rows))
    value = 2 * (x ** graph.point[1] + pt.sqrt(x) + x**0.25).mean()
    by_rate = 2 * (power * 4 ** (power - 1) + 0.5 * 4**-0.5 + 0.25 * 4**-0.75)
    np.testing.assert_allclose(graph.gradient(value)([2.0, power])[1], [by_rate, 4**power * np.log(4)])


@pytest.mark.parametrize("shape", [0.01, 0.7, 3.0, 40.0, 900.0])
def test_incomplete_functions_by_their_shapes(graph_of, shape):
    """Against mpmath's derivatives, from far in one tail to far in the other."""
    graph = graph_of(3)
    a, b, x = graph.point
    lower, upper = graph.gradient(pt.gammainc(a, x)), graph.gradient(pt.gammaincc(a, x))
    beta = graph.gradient(pt.betainc(a, b, x))
    for share in (1e-3, 0.4, 0.999, 1 - 1e-12):
        at = special.gammaincinv(shape, share)
        slope = float(mpmath.diff(lambda s, at=at: mpmath.gammainc(s, 0, at, regularized=True), shape))
        np.testing.assert_allclose([lower([shape, 0, at])[1][0], -upper([shape, 0, at])[1][0]], slope, rtol=1e-9)
        at = special.betaincinv(shape, 2.5, share)
        function = functools.partial(mpmath.betainc, x1=0, x2=at, regularized=True)
        slopes = [float(mpmath.diff(function, (shape, 2.5), order)) for order in ((1, 0), (0, 1))]
        np.testing.assert_allclose(beta([shape, 2.5, at])[1][:2], slopes, rtol=1e-9)
