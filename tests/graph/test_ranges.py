"""Ranges and logarithms, against the values themselves."""

from functools import reduce

import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.graph.ranges import extent, safe_log

a, b, t = g.unknown("a", ()), g.unknown("b", ()), g.data([0, 1, 2, 3])
KNOWN = {"b": (0, np.inf)}
POINTS = {"a": np.array([-1.5, 0.5, 1.5, 4]), "b": np.array([0.3, 2, 1, 5])}

VALUES = {
    "a test times a difference": b * g.less(a, t) * (t - a),
    "the test last": (t - a) * (b * g.less(a, t) / 2),
    "a hinge": g.apply("maximum", t - a, 0) * (t - a),
    "rows of zeros": g.data([0, 0, 1, 1]) * (t - a),
    "two signs": (t - a) * b / (1 - a * b),
    "a reciprocal": b / (t - a),
    "a sum that is zero": t * g.exp(a) + t * g.exp(-a) + t,
    "a power": (t * b) ** t,
}


@pytest.mark.parametrize("name", VALUES)
def test_logarithm_and_range(name):
    values, logs = g.evaluate_draws([VALUES[name], safe_log(VALUES[name], KNOWN)], POINTS, 4)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(logs, np.log(values), atol=1e-14)
    low, high = extent(VALUES[name], KNOWN)
    assert low <= values.min() <= values.max() <= high


def test_a_logarithm_outlasts_its_value():
    logs = safe_log(b * g.exp(a) * g.inv_logit(a) + g.exp(2 * a), KNOWN)
    assert g.evaluate([logs], {"a": -800.0, "b": 2.0})[0] == pytest.approx(np.log(3) - 1600)


def test_long_products_and_shared_values_stay_small():
    product = reduce(lambda x, _: x * g.exp(a), range(3000), b)
    assert g.evaluate([safe_log(product, KNOWN)], {"a": -1.0, "b": 1.0})[0] == -3000
    stepped = reduce(lambda x, _: g.where(g.less(1, x), x / 2, x * 3), range(40), b)
    assert len(g.walk([safe_log(stepped, KNOWN)])) < 1000


def test_the_range_of_no_rows():
    assert extent(g.exp(a * g.data([])), {})[0] == 0


def test_a_component_that_is_switched_off_leaves_the_others():
    model = bp.Model("x ~ Mixture([0.5, 0.5], [Density((x < 1) * (1 - x), lower=0), Exponential(rate=1)])")
    assert model.exact({}).posterior["x"].mean() == pytest.approx((1 / 3 + 1) / 2)
