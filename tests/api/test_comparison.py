"""LOO, evidence, comparison and criticism of whole fits."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayes_pp as bp

FLAT_LINE = bp.Model("a ~ Normal(0, sd=2)\nobserve y ~ Normal(a, sd=0.5)")


def test_loo_is_near_refitting_without_each_row(line):
    precision, y = np.linalg.inv(line.marginal.cov), line.data["y"]
    own = np.diag(precision)
    refitted = stats.norm(y - precision @ y / own, own**-0.5).logpdf(y)
    assert line.fit.loo().pointwise == pytest.approx(refitted, abs=0.05)


def test_compiled_densities_give_the_same_numbers(line, monkeypatch):
    loo, sensitivity = line.fit.loo(), line.fit.sensitivity()
    monkeypatch.setattr("bayes_pp.fit._WORTH_COMPILING", 0)
    monkeypatch.setattr("bayes_pp.posterior.pointwise._CELLS", 4000 * 7)
    assert line.fit.loo().pointwise == pytest.approx(loo.pointwise)
    assert line.fit.sensitivity()["likelihood"].tolist() == pytest.approx(sensitivity["likelihood"].tolist())


def test_loo_names_an_outlier_by_its_row():
    y = [0.1, None, -0.2, 0.3, 0.0, 30.0, 0.2, -0.1]
    found = bp.Model("s ~ HalfCauchy(1)\nobserve y ~ Normal(0, sd=s)").fit({"y": y}, seed=1).loo()
    assert not found.ok and "(y[5])" in found.problems[0]


def schools_evidence(y, error):
    def given(tau):
        cov = 25 + np.diag(tau**2 + np.square(error))
        return stats.multivariate_normal(np.zeros(len(y)), cov).pdf(y) * stats.halfnorm(scale=5).pdf(tau)

    return np.log(integrate.quad(given, 0, 60, epsabs=0)[0])


SCHOOLS = {"school": list("abcd"), "y": [12, -3, 7, 1], "error": [4, 3, 5, 2]}
EVIDENCES = {
    "two modes": (
        "m ~ Normal(0, sd=3)\nobserve y ~ Normal(abs(m), sd=0.3)",
        {"y": 4.0},
        np.log(2 * stats.norm(0, np.sqrt(9.09)).pdf(4)),
    ),
    "hierarchy": (
        """mu ~ Normal(0, sd=5)
        tau ~ HalfNormal(scale=5)
        a[school] ~ Normal(mu, sd=tau)
        observe y ~ Normal(a[school], sd=error)""",
        SCHOOLS,
        schools_evidence(SCHOOLS["y"], SCHOOLS["error"]),
    ),
    "discrete and continuous": (
        "k ~ Bernoulli(0.3)\np ~ Beta(2 + 6 * k, 2)\nobserve x ~ Binomial(10, p)",
        {"x": 8},
        np.log(0.7 * stats.betabinom(10, 2, 2).pmf(8) + 0.3 * stats.betabinom(10, 8, 2).pmf(8)),
    ),
    "unbounded count": ("n ~ Poisson(9)\nobserve x ~ Binomial(n, 0.4)", {"x": 5}, stats.poisson(3.6).logpmf(5)),
    "many correlated": (
        "c ~ Normal(0, sd=10)\na[group] ~ Normal(0, sd=10)\nobserve y ~ Normal(c + a[group], sd=0.1)",
        {"group": np.arange(200), "y": np.sin(np.arange(200))},
        stats.multivariate_normal(np.zeros(200), 100 + 100.01 * np.eye(200)).logpdf(np.sin(np.arange(200))),
    ),
    "many rows": (
        "p ~ Beta(1, 1)\nobserve x ~ Bernoulli(p)",
        {"x": np.arange(5000) % 5 == 0},
        special.betaln(1001, 4001),
    ),
}


@pytest.mark.parametrize("case", EVIDENCES)
def test_evidence(case):
    text, data, expected = EVIDENCES[case]
    found = bp.Model(text).fit(data, seed=1).evidence()
    assert abs(found.log - expected) < 4.5 * found.error + 1e-6 < 0.05


def test_evidence_where_half_the_draws_round_to_zero():
    fit = bp.Model("r ~ Gamma(0.001, rate=0.001)\nobserve n ~ Poisson(r)").fit({"n": [0, 0, 0]}, seed=1)
    found = fit.evidence()
    assert abs(found.log - 0.001 * np.log(0.001 / 3.001)) < 4.5 * found.error
    assert found.error == pytest.approx(1 / np.sqrt(fit.diagnostics.min_ess_bulk), rel=0.5)


def test_no_evidence_under_an_improper_prior():
    with pytest.raises(bp.ModelError, match="improper prior"):
        bp.Model("a ~ Flat()\nobserve y ~ Normal(a, sd=0.5)").fit({"y": [1, 2]}, seed=1).evidence()


def test_compare(line):
    fits = {"line": line.fit, "flat": FLAT_LINE.fit(line.data, seed=1)}
    table = bp.compare(fits)
    assert table["elpd"].to_dict() == {name: fit.loo().elpd for name, fit in fits.items()}
    assert table["elpd"].is_monotonic_decreasing
    y = line.data["y"]
    odds = line.marginal.logpdf(y) - stats.multivariate_normal(np.zeros(30), 4 + 0.25 * np.eye(30)).logpdf(y)
    table = bp.compare(fits, by="evidence")
    assert table.index.tolist() == ["flat", "line"]
    assert table.loc["line", "log_bayes_factor"] == pytest.approx(odds, abs=4.5 * np.hypot(*table["error"]))


@pytest.mark.parametrize("by", ["loo", "evidence"])
def test_compare_refuses_other_observations(line, by):
    y = line.data["y"]
    censored = bp.Model("a ~ Normal(0, sd=2)\nobserve y ~ Normal(a, sd=0.5, right_censored=y > 1.5)")
    others = [FLAT_LINE.fit({"y": other}, seed=1) for other in (y[:-1], y[::-1], np.exp(y), np.r_[np.nan, y[1:]])]
    for other in (*others, censored.fit({"y": y}, seed=1)):
        with pytest.raises(bp.DataError, match="different observed data"):
            bp.compare({"line": line.fit, "other": other}, by=by)


def test_evidence_with_an_imputed_column_is_of_other_data(line):
    imputing = bp.Model(f"impute x ~ Normal(2, sd=1)\n{line.model.text}")
    fits = {"line": line.fit, "imputed": imputing.fit(line.data | {"x": np.r_[np.nan, line.data["x"][1:]]}, seed=1)}
    assert len(bp.compare(fits)) == 2
    with pytest.raises(bp.DataError, match="29 of x"):
        bp.compare(fits, by="evidence")


def test_compare_refuses_what_is_no_set_of_fits(line):
    for fits, by in (([line.fit], "loo"), ({}, "loo"), ({"a": line.fit.idata}, "loo"), ({"a": line.fit}, "waic")):
        with pytest.raises(bp.SettingError):
            bp.compare(fits, by=by)


def test_compare_says_which_draws_are_poor(line):
    with pytest.warns(bp.DiagnosticWarning):
        poor = line.model.fit(line.data, seed=1, draws=40)
    warnings = bp.compare({"good": line.fit, "poor": poor})["warning"]
    assert warnings["good"] == "" and "not be trusted" in warnings["poor"]


def test_predictive_check_sees_extra_zeros(line, monkeypatch):
    assert set(line.fit.predictive_check()["diagnosis"]) == {"as the model predicts"}
    monkeypatch.setattr("bayes_pp.posterior.criticism._MOST_REPLICATED_CELLS", 1)
    fit = bp.Model("r ~ Gamma(1, rate=1)\nobserve n ~ Poisson(r)").fit({"n": [0, 8] * 20 + [None]}, seed=1)
    zeros = fit.predictive_check().loc["share of zeros"]
    assert (zeros["observed"], zeros["diagnosis"]) == (0.5, "higher than the model predicts")


def test_predictive_check_of_labels_and_of_vectors():
    labelled = bp.Model('p ~ Beta(1, 1)\nobserve c ~ Table({"red": p / 2, "green": p / 2, "blue": 1 - p})')
    table = labelled.fit({"c": ["red"] * 30 + ["green", "blue"] * 5}, seed=1).predictive_check()
    assert table["observed"].to_dict() == {"share of red": 0.75, "share of green": 0.125, "share of blue": 0.125}
    assert table.loc["share of green", "diagnosis"] == "lower than the model predicts"
    vectors = bp.Model("m ~ Normal(0, sd=9)\nobserve y ~ MvNormal([m, m], cov=[[1, 0], [0, 1]])")
    table = vectors.fit({"y": [[0, 4], [1, 5], [-1, 3]]}, seed=1).predictive_check()
    assert table.loc["mean of y[1]", ["observed", "diagnosis"]].tolist() == [4, "higher than the model predicts"]


def test_sensitivity_sees_a_prior_at_odds_with_the_data(line):
    assert set(line.fit.sensitivity()["diagnosis"]) == {"not sensitive to the prior"}
    assert "conflict" in FLAT_LINE.fit({"y": [60.0]}, seed=1).sensitivity().loc["a", "diagnosis"]
