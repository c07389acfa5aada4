"""Predictions and questions, against hand formulas."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_pp as bp

GROUPS = """
mu ~ Normal(0, sd=2)
a[city] ~ Normal(mu, sd=1.5)
observe y ~ Normal(a[city], sd=0.5)
"""
CITIES = {"city": ["oslo", "apia", "oslo", "lima"], "y": [1.0, -1.0, 1.4, 0.2]}


@pytest.fixture(scope="module")
def groups():
    return bp.Model(GROUPS).fit(CITIES, seed=1)


def test_new_rows_follow_the_predictive(line, assert_mean):
    new = pd.DataFrame({"other": ["p", "q"], "x": [-4.0, 9.0]})
    found = line.fit.predict(new, names=["y", "expected"], seed=1)
    assert found["y"].dims == ("chain", "draw", "row")
    for row, x in enumerate(new["x"]):
        point = np.array([1, x])
        mean, variance = point @ line.mean, point @ line.cov @ point
        assert_mean(found["y"][:, :, row], mean)
        assert_mean((found["y"][:, :, row] - mean) ** 2, variance + 0.25)
        assert np.allclose(found["expected"][:, :, row], line.fit.draws("a") + x * line.fit.draws("b"))


def test_a_seed_fixes_predictions(line):
    first, again, other = (line.fit.predict(seed=seed)["y"] for seed in (1, 1, 2))
    assert first.shape == (4, 1000, 30) and first.equals(again) and not first.equals(other)


def test_an_unseen_group_is_drawn_once_for_all_its_rows(groups, assert_mean):
    y = groups.predict({"city": ["rome", "rome", "bern", "oslo"]}, seed=1)["y"].values
    assert_mean((y[..., 0] - y[..., 1]) ** 2, 2 * 0.25)
    assert_mean((y[..., 0] - y[..., 2]) ** 2, 2 * (0.25 + 2.25))
    assert_mean((y[..., 3] - groups.draws("a[oslo]")) ** 2, 0.25)


def test_predictive_density(line):
    point = np.array([1, 6.0])
    law = stats.norm(point @ line.mean, np.sqrt(point @ line.cov @ point + 0.25))
    singles = [line.fit.predictive_density("y", at=at, new_data={"x": 6.0}) for at in (1.0, 2.5)]
    for at, found in zip((1.0, 2.5), singles, strict=True):
        each = stats.norm(line.fit.draws("a") + 6 * line.fit.draws("b"), 0.5).pdf(at)
        assert found.error == pytest.approx(az.mcse(each, method="mean"), rel=1e-3)
        assert abs(found - law.pdf(at)) < 4.5 * found.error
    assert line.fit.predictive_density("y", at=[1.0, 2.5], new_data={"x": 6.0}) == pytest.approx(singles)


def test_predictive_density_of_the_next_step_of_a_series():
    model = bp.Model("phi ~ Normal(0, sd=0.5, size=2)\nobserve y ~ Autoregression(phi, sd=0.7, intercept=0.2)")
    fit = model.fit({"y": [0.1, 0.9, 1.3, 0.4, -0.8, 2.0]}, seed=1)
    expected = stats.norm(0.2 + fit.draws("phi") @ [2.0, -0.8], 0.7).pdf(0.5).mean()
    assert fit.predictive_density("y", at=0.5) == pytest.approx(expected)


def test_predictive_density_of_a_process_at_a_new_point():
    text = (
        "m ~ Normal(0, sd=1)\nobserve y ~ GaussianProcess(m, cov=exp_quad(x, sd=1, length=2) + white_noise(x, sd=0.3))"
    )
    x, y = np.array([0, 1, 3, 2.0]), np.array([0.3, 0.8, -0.2])
    cov = 1 + np.exp(-(np.subtract.outer(x, x) ** 2) / 8) + 0.09 * np.eye(4)
    weights = np.linalg.solve(cov[:3, :3], cov[3, :3])
    found = bp.Model(text).fit({"x": x[:3], "y": y}, seed=1).predictive_density("y", at=0.1, new_data={"x": 2.0})
    expected = stats.norm(weights @ y, np.sqrt(cov[3, 3] - weights @ cov[3, :3])).pdf(0.1)
    assert abs(found - expected) < 4.5 * found.error < 0.01


def test_probability_and_its_error(line):
    found, hits = line.fit.probability("b > 0"), (line.fit.draws("b") > 0).astype(float)
    assert abs(found - stats.norm(line.mean[1], np.sqrt(line.cov[1, 1])).sf(0)) < 4.5 * found.error
    assert found.error == pytest.approx(az.mcse(hits, method="mean"), rel=1e-3)
    never = line.fit.probability("b > 100")
    assert never == 0 < never.error < 0.01


def test_evaluate_reads_labels_and_data(groups):
    difference = groups.draws("a[oslo]") - groups.draws("a[apia]")
    assert np.array_equal(groups.evaluate("a['oslo'] - a['apia']"), difference)
    assert np.allclose(groups.evaluate("y - a[city]")[..., 2], 1.4 - groups.draws("a[oslo]"))
    assert (
        groups.probability("a['oslo'] > a['apia'] and mu > 0") == ((difference > 0) & (groups.draws("mu") > 0)).mean()
    )


def test_a_condition_is_a_mask(groups):
    mu = groups.draws("mu")
    for condition, expected in (("mu > 0", mu > 0), ("mu != 0", mu != 0), ("0 <= mu < 1", (mu >= 0) & (mu < 1))):
        assert np.array_equal(mu[groups.evaluate(condition)], mu[expected])


def test_a_bare_label_is_told_to_take_quotes(groups):
    with pytest.raises(bp.DataError, match='quotes: "oslo"'):
        groups.probability("a[oslo] > 0")


def test_new_rows_as_records_or_as_a_row_of_a_frame(groups):
    expected = groups.predict({"city": ["lima"]}, seed=1)
    for new in ([{"city": "lima", "other": 1}], pd.DataFrame(CITIES).iloc[3]):
        assert groups.predict(new, seed=1).identical(expected)


def test_intervals_of_a_skewed_posterior():
    fit = bp.Model("r ~ Gamma(1, rate=1)\nobserve n ~ Poisson(r)").fit({"n": 0}, seed=1, draws=4000)
    law, error = stats.expon(scale=0.5), 4.5 * np.sqrt(0.16 / fit.diagnostics.min_ess_tail)
    for kind, ends in (("eti", [0.1, 0.9]), ("hdi", [0, 0.8])):
        assert law.cdf(fit.summary(0.8, kind).loc["r", ["lower", "upper"]]) == pytest.approx(ends, abs=error)


def test_a_mean_that_does_not_exist_is_not_given():
    fit = bp.Model("x ~ Cauchy(0, 1)").fit(seed=1)
    assert fit.summary().loc["x", ["mean", "sd"]].isna().all()
    assert any("too heavy" in note for note in fit.notes)


def test_update_is_one_batch(line, assert_mean):
    first, rest = ({name: column[part] for name, column in line.data.items()} for part in np.split(np.arange(30), [8]))
    fit = line.model.fit(first, seed=1).update(rest)
    assert fit.summary().equals(line.fit.summary())
    assert_mean((fit.draws("a") - line.mean[0]) * (fit.draws("b") - line.mean[1]), line.cov[0, 1])


def test_update_takes_new_groups(groups):
    both = {"city": [*CITIES["city"], "bern"], "y": [*CITIES["y"], 3.0]}
    assert groups.update({"city": "bern", "y": 3.0}).summary().equals(bp.Model(GROUPS).fit(both, seed=1).summary())


def test_prior_predictive_needs_no_observations(line, assert_mean):
    found = line.model.prior_predictive({"x": [0.0, 3.0]}, seed=1)
    assert found["y"].shape == (1, 4000, 2)
    assert_mean(found["y"][..., 1] ** 2, 4 + 9 * 4 + 0.25)
    assert_mean(found["y"][..., 1] * found["b"], 3 * 4)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.draws("bb"), "nothing called bb"),
        (lambda fit: fit.draws(["b"]), "nothing called"),
        (lambda fit: fit.evaluate("c + 1"), "c is neither"),
        (lambda fit: fit.evaluate(5), "text"),
        (lambda fit: fit.probability("b"), "true or false"),
        (lambda fit: fit.probability("expected > 0"), "one condition"),
        (lambda fit: fit.summary(95), "between 0 and 1"),
        (lambda fit: fit.summary("hdi"), "between 0 and 1"),
        (lambda fit: fit.summary(0.9, "widest"), "widest"),
        (lambda fit: fit.predict({"X1": [1.0]}), "no x"),
        (lambda fit: fit.predict({"x": [1.0, None]}), "row 2"),
        (lambda fit: fit.predict({"x": ["high"]}), "high"),
        (lambda fit: fit.predict(names=5), "nothing called 5"),
        (lambda fit: fit.predict({"x": np.zeros(300_000)}), "GiB"),
        (lambda fit: fit.predictive_density("y", at=1.0), "no x"),
        (lambda fit: fit.predictive_density("y", at=None, new_data={"x": 1}), "at="),
        (lambda fit: fit.predictive_density("y", at=1.0, new_data={"x": [1, 2]}), "one row"),
        (lambda fit: fit.update({"y": [1.0]}), "no x"),
        (lambda fit: fit.update(None), "no y"),
        (lambda fit: fit.loo("b"), "not observed"),
    ],
)
def test_bad_requests(line, ask, words):
    with pytest.raises(bp.Error, match=words):
        ask(line.fit)
