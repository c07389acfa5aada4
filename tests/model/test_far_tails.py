"""Draws and answers where a probability rounds to zero or to one."""

from contextlib import suppress

import numpy as np
import pytest
from scipy import stats

import bayes_pp as bp

DRAWS = 20_000


def is_near(draws, mean, sd):
    return abs(np.mean(draws) - mean) < 4.5 * sd / np.sqrt(np.size(draws))


@pytest.mark.parametrize(
    ("law", "mean", "sd"),
    [
        ("Normal(0, sd=1, lower=50)", stats.truncnorm.mean(50, np.inf), 1 / 50),
        ("Normal(0, sd=1, lower=-60.01, upper=-60)", stats.truncnorm.mean(-60.01, -60), 0.01 / 12**0.5),
        ("Exponential(rate=2, lower=500)", 500.5, 0.5),
        ("Geometric(0.5, lower=2000)", 2001, 2**0.5),
        ("NegativeBinomial(mean=4, shape=1e30)", 4, 2),
        ("ZeroInflatedNegativeBinomial(mean=4, shape=1e18, p_zero=0.5)", 2, 6**0.5),
    ],
)
def test_forward_draws(law, mean, sd):
    assert is_near(bp.Model(f"x ~ {law}").prior_predictive(draws=DRAWS, seed=1)["x"].values, mean, sd)


def test_a_threshold_can_lie_far_out_in_its_prior():
    t = np.arange(0, 100, 5)
    model = bp.Model("c ~ Normal(0, sd=1)\nobserve y ~ Normal(where(t < c, 0, 10), sd=0.1)")
    assert is_near(model.fit({"t": t, "y": 10 * (t > 52)}, seed=1).draws("c"), stats.truncnorm.mean(50, 55), 1 / 50)


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        ("Mixture([0.5, 0.5], [Normal(0, sd=1), Uniform(-3, -2)], lower=0)", stats.halfnorm.mean()),
        ("Mixture([0.5, 0.5], [Density(sqrt(1 - x^2)), Normal(-2, sd=1)])", -1),
    ],
)
def test_a_component_with_no_density_in_places_leaves_the_others_whole(law, mean):
    assert bp.Model(f"x ~ {law}").exact().posterior["x"].mean() == pytest.approx(mean, abs=1e-6)


def test_rounding_in_a_far_tail_does_not_make_a_posterior_improper():
    model = bp.Model("s ~ HalfNormal(scale=5)\na ~ Gamma(0.01, rate=0.01)\nobserve y ~ StudentT(1 / a, 0, scale=s)")
    y = stats.t.ppf((np.arange(60) + 0.5) / 60, 2.5)
    s, log_a = np.linspace(0.4, 2.5, 300)[:, None], np.linspace(-16, 2, 900)
    weights = np.exp(stats.t.logpdf(y[:, None, None], np.exp(-log_a), 0, s).sum(axis=0) - s**2 / 50)
    weights *= np.exp(0.01 * (log_a - np.exp(log_a)))
    weights[:, 0] /= 0.01 * (log_a[1] - log_a[0])  # the level stretch below the grid
    with suppress(bp.NoExactAnswerError):
        model.exact({"y": y})
    found = model.fit({"y": y}, seed=1).summary().loc["s"]
    assert abs(found["mean"] - (weights * s).sum() / weights.sum()) < 4.5 * found["mcse_mean"]


@pytest.mark.parametrize(
    ("ends", "low", "high"), [("lower=0", 0, np.inf), ("lower=0, upper=3", 0, 3), ("upper=3", -np.inf, 3)]
)
def test_a_truncated_normal_keeps_its_digits_however_far_its_mean_may_be(ends, low, high):
    y, angles = np.array([0.1, 0.3, 1.2, 2.9]), (np.arange(4000) + 0.5) / 4000 * np.pi - np.pi / 2
    m = 2 * np.tan(angles)[:, None]  # equal shares of the prior
    likelihood = stats.truncnorm.pdf(y, (low - m) / 1.5, (high - m) / 1.5, m, 1.5).prod(axis=1)
    exact = bp.Model(f"m ~ Cauchy(0, 2)\nobserve y ~ Normal(m, sd=1.5, {ends})").exact({"y": y})
    assert exact.log_evidence == pytest.approx(np.log(likelihood.mean()), abs=1e-6)


def test_a_density_truncated_to_a_tail_that_underflows():
    fit = bp.Model("r ~ Normal(1, sd=1e-6)\nobserve y ~ Gamma(2, rate=r, lower=1000)").fit({"y": 1000.5}, seed=1)
    assert fit.predictive_density("y", 1001) == pytest.approx(np.exp(-1), rel=1e-4)  # 1001 / e over 1 + 1000


def test_a_correlation_that_floats_cannot_follow_to_its_bound_is_not_called_improper():
    y = np.array([[1, 1.05], [-0.5, -0.45], [0.2, 0.1], [-1.4, -1.42], [2, 1.97], [0.7, 0.75]])
    text = "r ~ Uniform(-1, 1)\ns ~ Exponential(rate=1)\nobserve y ~ MvNormal(0, sd=[s, s], corr=[[1, r], [r, 1]])"
    r, s = np.tanh(np.arange(-8, 12, 0.02))[:, None], np.exp(np.arange(-4, 4, 0.02))
    squares = ((y**2).sum() - 2 * r * y.prod(axis=1).sum()) / (1 - r * r) / s**2
    joint = np.exp(-s - squares / 2) / 2 / (2 * np.pi * s * s * np.sqrt(1 - r * r)) ** len(y)
    evidence = (joint * s * (1 - r * r)).sum() * 0.02**2
    assert bp.Model(text).exact({"y": y}).log_evidence == pytest.approx(np.log(evidence), abs=1e-5)
