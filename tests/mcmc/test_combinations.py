"""Features that each work alone, used together: against densities written out with SciPy."""

import numpy as np
import pytensor
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayes_pp as bp

pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link")
REWRITING = pytensor.compile.Mode("py", "fast_run")


def model(text):
    return bp.Model(text.replace("; ", "\n"))


def log_evidence(text, data):
    return model(text).fit(data, seed=1, draws=1000).evidence().log


def pymc_density(text, data, **point):
    compiled = model(text).to_pymc(data).compile_logp(mode=REWRITING)
    return np.nan_to_num(compiled(point), nan=-np.inf, neginf=-np.inf)


def test_rows_of_counts_under_a_summed_out_concentration():
    y, a = [[1, 3, 2], [0, 2, 4]], np.array([1, 2, 3])
    terms = [stats.dirichlet_multinomial(a * k, 6).logpmf(y).sum() for k in (1, 2, 3)]
    found = log_evidence("k ~ DiscreteUniform(1, 3); observe y ~ DirichletMultinomial(6, [1, 2, 3] * k)", {"y": y})
    assert found == pytest.approx(logsumexp(terms, b=1 / 3))


@pytest.mark.parametrize(
    ("law", "term"),
    [
        ("Binomial(k / 2, 0.4)", lambda n: stats.binom(n, 0.4).pmf(2)),
        ("Binomial(k / 2, 0.4, right_censored=true)", lambda n: stats.binom(n, 0.4).sf(1)),
        ("DiscreteUniform(0, k / 2)", lambda n: 1 / (n + 1)),
    ],
)
def test_a_fractional_count_is_not_rounded(law, term):
    text = f"k ~ DiscreteUniform(4, 7); observe y ~ {law}"
    assert log_evidence(text, {"y": 2}) == pytest.approx(np.log((term(2) + term(3)) / 4))
    assert pymc_density(text, {"y": 2}, k=5) == -np.inf


@pytest.mark.parametrize(
    ("law", "terms"),
    [
        ("Gumbel(0, k)", [0, stats.gumbel_r.sf(0.7)]),
        ("Wald(k, shape=1)", [0, stats.wald.sf(0.7)]),
        ("Uniform(1, 2 * k)", [0, 1]),
        ("Exponential(rate=k)", [1, np.exp(-0.7)]),
        ("Gamma(2, rate=k)", [1, stats.gamma(2).sf(0.7)]),
    ],
)
def test_a_censored_row_under_a_scale_or_a_rate_of_zero(law, terms):
    found = log_evidence(f"k ~ Bernoulli(0.5); observe y ~ {law[:-1]}, right_censored=true)", {"y": 0.7})
    assert found == pytest.approx(np.log(np.mean(terms)))


@pytest.mark.parametrize("weight", ["", ", weights=1"])
def test_truncation_gives_no_density_to_an_impossible_argument(weight):
    text, law = f"n ~ Poisson(3); observe y ~ Gamma(n, rate=1, upper=5{weight})", stats.gamma(2)
    assert pymc_density(text, {"y": 1}, n=0) == -np.inf
    assert pymc_density(text, {"y": 1}, n=2) == pytest.approx(
        stats.poisson(3).logpmf(2) + law.logpdf(1) - law.logcdf(5)
    )


def test_a_component_that_truncation_empties_rules_nothing_out():
    text = "a ~ Flat(); observe y ~ Mixture([0.5, 0.5], [Uniform(0, a), Exponential(rate=1)], lower=2)"
    assert pymc_density(text, {"y": 3}, a=1.0) == pytest.approx(-1)


def test_arguments_that_are_always_allowed_need_no_potential():
    text = "s ~ Gamma(2, rate=1); n ~ Poisson(9); observe y ~ Gamma(s, rate=2 * s, upper=5); "
    text += "observe k ~ Binomial(n + 1, 0.5)"
    assert not model(text).to_pymc({"y": 1, "k": 2}).potentials


@pytest.mark.filterwarnings("ignore::bayes_pp.DiagnosticWarning")
def test_the_compound_step_with_an_index_and_a_slash():
    text = "`n/2` ~ Poisson(3); k ~ DiscreteUniform(0, 2); observe y ~ Normal([1, 2, 4][k] + `n/2`, sd=2)"
    fit, n = model(text).fit({"y": 4}, seed=1, draws=1000, chains=2), np.arange(30)[:, None]
    joint = stats.poisson(3).pmf(n) * stats.norm(np.array([1, 2, 4]) + n, 2).pdf(4)
    found = fit.probability("k == 0")
    assert found == pytest.approx(joint[:, 0].sum() / joint.sum(), abs=4 * found.error)


@pytest.mark.filterwarnings("ignore::bayes_pp.DiagnosticWarning")
def test_each_chain_of_the_compound_step_starts_from_one_possible_point():
    text = "n ~ Poisson(30); k ~ DiscreteUniform(n, n + 1)"
    fit = model(text).fit(None, seed=1, draws=10, tune=10, chains=8)
    assert np.isin(fit.evaluate("k - n"), [0, 1]).all()


@pytest.mark.parametrize(
    ("law", "family", "y", "kept"),
    [
        ("Binomial(600 * k, 0.5, upper=10)", lambda k: stats.binom(600 * k, 0.5), 9, range(11)),
        ("Binomial(900, 0.1 / k, lower=400)", lambda k: stats.binom(900, 0.1 / k), 401, range(400, 901)),
        ("Poisson(500 * k, upper=3)", lambda k: stats.poisson(500 * k), 2, range(4)),
        ("Poisson(1 / k^3, lower=130)", lambda k: stats.poisson(k**-3), 131, range(130, 200)),
        ("Poisson(9000 - 400 * k, lower=12000)", lambda k: stats.poisson(9000 - 400 * k), 12002, range(12000, 12200)),
        ("Poisson(9000 + 400 * k, upper=6500)", lambda k: stats.poisson(9000 + 400 * k), 6498, range(6300, 6501)),
        ("Binomial(40000, 0.6 + k / 99, upper=20000)", lambda k: stats.binom(40000, 0.6 + k / 99), 19998, range(20001)),
        ("NegativeBinomial(successes=3, p=k / 4, lower=900)", lambda k: stats.nbinom(3, k / 4), 901, range(900, 1100)),
    ],
)
def test_truncation_to_a_tail_too_far_for_floating_point(law, family, y, kept):
    terms = [family(k).logpmf(y) - logsumexp(family(k).logpmf(kept)) for k in (1, 2, 3)]
    found = log_evidence(f"k ~ DiscreteUniform(1, 3); observe y ~ {law}", {"y": y})
    assert found == pytest.approx(logsumexp(terms, b=1 / 3), abs=1e-7)


def test_a_posterior_that_lies_where_the_normaliser_underflows():
    y, rate = 1000 + np.array([0.2, 1.1, 0.6, 2.4, 0.7]), np.linspace(1e-4, 8, 8000)
    fit = model("r ~ Exponential(rate=1); observe y ~ Gamma(2, rate=r, lower=1000)").fit({"y": y}, seed=1)
    weights = (rate**2 / (1 + 1000 * rate)) ** len(y) * np.exp(-rate * (1 + sum(y - 1000)))
    found = fit.summary().loc["r"]
    assert fit.diagnostics.ok
    assert found["mean"] == pytest.approx(np.average(rate, weights=weights), abs=4 * found["mcse_mean"])


def test_a_cured_share_whose_rate_is_zero():
    text = "s ~ Exponential(rate=1); z ~ Bernoulli(0.5, size=len(y)); "
    text += "observe y ~ Gamma(0.5, rate=s * z, right_censored=c)"
    fit, rate = model(text).fit({"y": [0.4, 3], "c": [0, 1]}, seed=1), np.linspace(1e-4, 20, 20_000)
    law = stats.gamma(0.5, scale=1 / rate)
    weights, cured = np.exp(-rate) * law.pdf(0.4), fit.probability("z[1] == 0")
    assert cured == pytest.approx(weights.sum() / (weights @ (1 + law.sf(3))), abs=4 * cured.error)


@pytest.mark.filterwarnings("ignore::bayes_pp.DiagnosticWarning")
def test_a_bound_from_data_that_one_group_lacks_beside_a_bound_that_is_summed_over():
    text = "k ~ Bernoulli(0.5); s ~ Uniform(0, 1); b[g] ~ Normal(9, sd=1, lower=k * s); observe y ~ Uniform(0, b[g])"
    found = model(text).fit({"g": ["seen", "unseen"], "y": [1, None]}, seed=1, draws=500).summary().loc["b[unseen]"]
    assert found["mean"] == pytest.approx(9, abs=4 * found["mcse_mean"])
