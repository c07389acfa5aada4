"""NUTS on the course examples in models/, against values worked out by hand."""

from math import comb

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayes_pp as bp


def hypotheses(fit, assert_mean):
    # Numerators 0.1 × 0.8, 0.3 × 0.5 and 0.6 × 0.3, out of 0.41.
    for label, numerator in zip("ABC", (0.08, 0.15, 0.18), strict=True):
        yield lambda label=label, numerator=numerator: assert_mean(fit.draws("H") == label, numerator / 0.41)
    yield lambda: assert_mean(fit.predict(seed=1)["x"][..., 0] == 1, (0.08 * 0.8 + 0.15 * 0.5 + 0.18 * 0.3) / 0.41)


def coin(fit, assert_mean):
    # 2θ × θ²(1 − θ)³ is the kernel of Beta(4, 4), whose variance is 1/36.
    theta, x = fit.draws("theta"), fit.predict(seed=1)["x"][..., 0]
    yield lambda: assert_mean(theta, 1 / 2)
    yield lambda: assert_mean((theta - 1 / 2) ** 2, 1 / 36)
    yield lambda: [assert_mean(x == k, comb(5, k) * 140 * special.beta(4 + k, 9 - k)) for k in range(6)]


def normal_mean(fit, assert_mean):
    # Precisions 1 + 1 give Normal(3.5, variance 1/2); a further x has variance 3/2.
    theta, x = fit.draws("theta"), fit.predict(seed=1)["x"][..., 0]
    yield lambda: assert_mean(theta, 3.5)
    yield lambda: assert_mean((theta - 3.5) ** 2, 1 / 2)
    yield lambda: [assert_mean(x, 3.5), assert_mean((x - 3.5) ** 2, 3 / 2)]


def unknown_variance(fit, assert_mean):
    # θ^(-5/4) exp(-θ - 1/(8θ)) is a generalised inverse Gaussian, whose mean is a ratio of Bessel functions.
    law = stats.geninvgauss(-1 / 4, np.sqrt(1 / 2), scale=np.sqrt(1 / 8))
    mean = np.sqrt(1 / 8) * special.kv(3 / 4, np.sqrt(1 / 2)) / special.kv(1 / 4, np.sqrt(1 / 2))
    near = integrate.quad(lambda v: law.pdf(v) * special.erf(0.25 / np.sqrt(2 * v)), 0, np.inf)[0]
    theta, x = fit.draws("theta"), fit.predict(seed=1)["x"][..., 0]
    yield lambda: assert_mean(theta, mean)
    yield lambda: assert_mean(theta < law.median(), 1 / 2)
    yield lambda: [assert_mean(x**2, mean), assert_mean(abs(x) < 0.25, near)]


# The data, and a slip that makes the posterior wrong.
EXAMPLES = {
    hypotheses: ({"x": 1}, ('"A": 0.1, "B": 0.3, "C": 0.6', '"A": 0.6, "B": 0.1, "C": 0.3')),
    coin: ({"x": 2}, ("2 * theta", "2 - 2 * theta")),
    normal_mean: ({"x": 5}, ("Normal(theta, var=1)", "Normal(theta, var=2)")),
    unknown_variance: ({"x": 0.5}, ("var=theta", "sd=theta")),
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_posterior_and_predictive_draws(example, models, assert_mean):
    fit = bp.Model.from_file(models / f"{example.__name__}.bpp").fit(EXAMPLES[example][0], seed=1, draws=4000)
    assert fit.diagnostics.ok and fit.check().verdict == "pass"
    for assertion in example(fit, assert_mean):
        assertion()


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_of_those_assertions_fails_for_a_wrong_posterior(example, models, assert_mean):
    (data, slip), model = EXAMPLES[example], bp.Model.from_file(models / f"{example.__name__}.bpp")
    fit = bp.Model(model.text.replace(*slip)).fit(data, seed=1, draws=4000)
    assert bp.check(fit, model.exact(data)).verdict == "fail"
    for assertion in example(fit, assert_mean):
        with pytest.raises(AssertionError, match="should be"):
            assertion()


def test_the_posterior_that_does_not_exist(models):
    with pytest.raises(bp.ImproperPosteriorError, match="theta"):
        bp.Model.from_file(models / "unknown_variance.bpp").fit({"x": 0}, seed=1)
