"""What users ask of an answer and its marginals."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import bayes_pp as bp

HYPOTHESES = 'H ~ Table({"A": 0.1, "B": 0.3, "C": 0.6})\nobserve x ~ Bernoulli({"A": 0.8, "B": 0.5, "C": 0.3}[H])'
COIN = "p ~ Beta(2, 3)\nobserve y ~ Binomial(n, p)"


def test_labels():
    exact = bp.Model(HYPOTHESES).exact({"x": 1})
    marginal = exact.posterior["H"]
    assert (marginal.discrete, marginal.labels) == (True, ("A", "B", "C"))
    assert marginal.pmf(["C", "A"]) == pytest.approx(np.array([18, 8]) / 41)
    assert (marginal.median(), marginal.cdf("B")) == ("B", pytest.approx(23 / 41))
    assert np.isnan(marginal.mean())
    assert exact.summary()["mean"].to_dict() == pytest.approx({"H = A": 8 / 41, "H = B": 15 / 41, "H = C": 18 / 41})
    assert exact.prior["H"].pmf("B") == pytest.approx(0.3)
    assert exact.predictive("x").pmf(1) == pytest.approx((8 * 0.8 + 15 * 0.5 + 18 * 0.3) / 41)


def test_functions_keep_the_shape_they_are_given():
    marginal = bp.Model(COIN).exact({"y": 1, "n": 4}).posterior["p"]
    x = np.array([[-1, 0.3], [np.nan, np.inf]])
    assert marginal.cdf(x) == pytest.approx(stats.beta.cdf(x, 3, 6), nan_ok=True)
    assert marginal.pdf(x) == pytest.approx(stats.beta.pdf(x, 3, 6), nan_ok=True)
    assert isinstance(marginal.ppf(0.2), float)


def test_mistakes_are_named():
    exact = bp.Model(COIN).exact({"y": [1, 2], "n": [4, 5]})
    for mistake, error, words in [
        (lambda: exact.posterior["P"], bp.UnknownNameError, "Did you mean p"),
        (lambda: exact.predictive("z"), bp.UnknownNameError, "not observed"),
        (lambda: exact.predictive("y"), bp.DataError, "no n"),
        (lambda: exact.posterior["p"].pmf(0.5), bp.SettingError, "continuous"),
        (lambda: exact.posterior["p"].ppf(95), bp.SettingError, "between 0 and 1"),
        (lambda: exact.summary(95), bp.SettingError, "between 0 and 1"),
        (lambda: bp.Model(COIN).exact({"Y": 1, "n": 4}), bp.DataError, "Y"),
    ]:
        with pytest.raises(error, match=words):
            mistake()


def test_derived_values():
    text = "m ~ Normal(0, sd=1)\nsquare = m^2\nsize = exp(2 * m)\ninverse = 1 / m\nfloored = where(m > 0, m, 0)\n"
    posterior = bp.Model(text + "observe y ~ Normal(m, sd=1)").exact({"y": 2}).posterior
    square, x = stats.ncx2(1, 2, scale=0.5), np.array([0.01, 0.7, 4])
    assert posterior["square"].cdf(x) == pytest.approx(square.cdf(x), abs=1e-7)
    assert posterior["square"].pdf(x) == pytest.approx(square.pdf(x), rel=1e-6)
    assert (posterior["square"].mean(), posterior["square"].var()) == pytest.approx(square.stats())
    assert repr(posterior["size"]) == "LogNormal(meanlog=2, sdlog=1.41421)"
    m = stats.norm(1, np.sqrt(0.5))
    assert posterior["inverse"].cdf([-2, 0.8]) == pytest.approx(
        [m.cdf(0) - m.cdf(-0.5), m.cdf(0) + m.sf(1.25)], abs=1e-7
    )
    assert np.isnan(posterior["inverse"].mean())
    assert "floored" not in posterior


def test_a_vector_has_a_joint_predictive():
    exact = bp.Model("p ~ Dirichlet([1, 2, 3])\nobserve y ~ Multinomial(4, p)").exact({"y": [1, 1, 2]})
    expected = stats.dirichlet_multinomial([2, 3, 5], 4)
    assert exact.predictive("y").pmf([[0, 1, 3], [1, 1, 1]]) == pytest.approx([expected.pmf([0, 1, 3]), 0])
    assert exact.predictive("y").var() == pytest.approx(expected.var())


def test_a_closed_form_loads_nothing_heavy():
    program = f"""
import sys, bayes_pp as bp
for text, data in [({COIN!r}, dict(y=1, n=4)), ({HYPOTHESES!r}, dict(x=1))]:
    exact = bp.Model(text).exact(data)
    [each.ppf(0.3) for each in (*exact.posterior.values(), exact.predictive(next(iter(data))))]
print([name for name in ("scipy.stats", "pandas", "xarray", "sympy", "pytensor", "pymc") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.parametrize("more", ["observe y ~ Poisson(r)", "s ~ Gamma(3, rate=r)\nobserve y ~ Cauchy(0, s)"])
def test_a_prior_that_breaks_an_argument_has_no_predictive(more):
    exact = bp.Model(f"r ~ Normal(1, sd=1)\n{more}").exact({"y": [1, 2, 2]})
    assert exact.posterior["r"].ppf(0) == 0
    with pytest.raises(bp.NoExactAnswerError, match="out of range"):
        exact.prior_predictive("y").cdf(1)


def test_probabilities_that_need_not_sum_to_one_are_declined():
    with pytest.raises(bp.NoExactAnswerError, match="do not sum to 1"):
        bp.Model("a ~ Beta(1, 1)\nb ~ Beta(1, 1)\nobserve y ~ Categorical([a, b])").exact({"y": [0, 1]})


def test_rounding_in_huge_counts_is_reported():
    exact = bp.Model("p ~ Uniform(0, 1)\nobserve y ~ Binomial(n, p)").exact({"y": 3 * 10**10, "n": 10**11})
    assert abs(exact.log_evidence + np.log(10**11 + 1)) <= exact.error
    assert "rounding" in exact.notes[-1]


def test_an_odds_ratio():
    text = "p ~ Beta(1, 1)\nq ~ Beta(1, 1)\nratio = p / (1 - p) / (q / (1 - q))\ngap = logit(p) - logit(q)\n"
    text += "observe x ~ Binomial(12, p)\nobserve y ~ Binomial(15, q)"
    posterior, p, q = bp.Model(text).exact({"x": 3, "y": 9}).posterior, stats.betaprime(4, 10), stats.betaprime(10, 7)
    t = np.array([0.03, 0.3, 2])
    expected = [q.expect(lambda odds, each=each: p.cdf(each * odds)) for each in t]
    assert posterior["ratio"].cdf(t) == pytest.approx(expected, abs=1e-6)
    assert posterior["gap"].sf(np.log(t)) == pytest.approx(1 - np.array(expected), abs=1e-6)
    assert posterior["ratio"].mean() == pytest.approx(4 / 9 * 7 / 9)


def test_a_share_of_variance():
    text = "a ~ HalfNormal(scale=1)\nv ~ Gamma(3, scale=2)\nshare = a^2 / (a^2 + v)\nturning = (a - v)^2 * a^2\n"
    # Of two Gammas with one scale, the share is independent of the total, which is all that the data speak of.
    posterior = bp.Model(text + "observe y ~ Normal(0, var=a^2 + v)").exact({"y": [1, -2]}).posterior
    t = np.array([0.01, 0.4, 0.95])
    assert posterior["share"].cdf(t) == pytest.approx(stats.beta.cdf(t, 0.5, 3), abs=1e-6)
    assert "turning" not in posterior


def test_the_tails_of_small_concentrations_are_not_rounded_away():
    model = bp.Model("p ~ Dirichlet([1e-18, 1e-18, 0.02])\nrest = 1 - p[2]\nobserve y ~ Categorical(p)")
    assert model.exact({"y": [2, 2]}).posterior["p[2]"].cdf(0.5) == pytest.approx(
        stats.beta.cdf(0.5, 2.02, 2e-18), rel=1e-9, abs=0
    )
    model = bp.Model("p ~ Dirichlet([0.02, 0.02])\nrest = 100 * (1 - p[0])\nobserve y ~ Categorical(p)")
    x = np.array([1e-100, 1e-20, 50])
    assert model.exact({"y": [0, 0]}).posterior["rest"].cdf(x) == pytest.approx(stats.beta.cdf(x / 100, 0.02, 2.02))


def test_a_proper_prior_with_counts_is_never_called_improper():
    with pytest.raises(bp.NoExactAnswerError):
        bp.Model("p ~ Beta(1e-8, 1)\nobserve y ~ Bernoulli(0.2 + 0.5 * p)").exact({"y": [0, 0]})


def test_a_derived_value_in_a_new_row():
    text = "b ~ Normal(0, sd=1)\na[g] ~ Normal(0, sd=2)\nmu = a[g] + b * x\nobserve y ~ Normal(mu, sd=1)"
    exact = bp.Model(text).exact({"g": ["u"], "x": [1], "y": [3]})
    line = exact.predictive("mu", {"g": "new", "x": 6})
    assert (line.mean(), line.var()) == pytest.approx((3, 4 + 36 * 5 / 6))
    with pytest.raises(bp.DataError, match="one row"):
        exact.predictive("mu", {"g": "u", "x": [1, 2]})


def test_printing_leaves_out_what_is_slow_and_forgets_nothing(monkeypatch):
    exact = bp.Model("m ~ Cauchy(0, 1)\ns ~ HalfCauchy(1)\nd = m / s\nobserve y ~ Cauchy(m, s)").exact({"y": [1, 2, 4]})
    monkeypatch.setattr("bayes_pp.report.answers._SECONDS", 0)
    assert "Left out to save time" in str(exact)
    assert list(exact.summary().index) == ["m", "s", "d"]
