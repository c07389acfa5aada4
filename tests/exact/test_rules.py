"""Each conjugate rule, at random parameters and data, against numerical integration of SciPy's densities."""

from fractions import Fraction

import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp import graph as g

UNIT = np.concatenate([[0], np.geomspace(1e-12, 0.5, 60), 1 - np.geomspace(0.5, 1e-12, 60)[1:], [1]])
POSITIVE = np.geomspace(1e-12, 1e9, 200)
LINE = np.linspace(-40, 40, 161)

# The prior, the likelihood, the kind of data, the range, and the posterior's family.
RULES = [
    ("Beta(A, B)", "Bernoulli(t)", "flags", UNIT, "Beta"),
    ("Beta(A, B)", "Binomial(12, 1 - t)", "counts", UNIT, "Beta"),
    ("Uniform(0, 1)", "Geometric(t)", "counts", UNIT, "Beta"),
    ("Beta(A, B)", "NegativeBinomial(successes=C, p=t)", "counts", UNIT, "Beta"),
    ("Density(t^A * (2 - 2 * t), lower=0, upper=1)", "Binomial(12, t)", "counts", UNIT, "Beta"),
    ("Density(t - t^2, lower=0, upper=1)", "Categorical([t, 1 - t])", "flags", UNIT, "Beta"),
    ("Beta(A, B, lower=0.5)", "Binomial(12, t)", "counts", UNIT[60:], "Beta"),
    ("Mixture([0.2, 0.8], [Beta(A, B), Beta(B, C)])", "Binomial(12, t)", "counts", UNIT, "Mixture"),
    ("Gamma(A, rate=B)", "Poisson(t * w)", "counts", POSITIVE, "Gamma"),
    ("Exponential(scale=B)", "Poisson(log_rate=log(t) + w)", "counts", POSITIVE, "Gamma"),
    ("Gamma(A, scale=B)", "Exponential(scale=w / t, right_censored=c)", "sizes", POSITIVE, "Gamma"),
    ("Gamma(A, mean=B)", "Gamma(C, rate=t)", "sizes", POSITIVE, "Gamma"),
    ("Gamma(A, rate=B)", "InverseGamma(C, scale=t)", "sizes", POSITIVE, "Gamma"),
    ("Gamma(A, rate=B)", "Pareto(shape=t, minimum=0.1, right_censored=c)", "sizes", POSITIVE, "Gamma"),
    ("Gamma(A, rate=B)", "Exponential(rate=t, lower=0.1)", "sizes", POSITIVE, "Gamma"),
    ("Gamma(A, rate=B)", "Normal(C, precision=t * w)", "reals", POSITIVE, "Gamma"),
    ("Gamma(A, rate=B)", "Normal(C, var=1 / t)", "reals", POSITIVE, "Gamma"),
    ("Gamma(A, rate=B)", "LogNormal(0, sdlog=t^-0.5)", "sizes", POSITIVE, "Gamma"),
    ("Density(t^2 * exp(-A * t), lower=0)", "Poisson(t)", "counts", POSITIVE, "Gamma"),
    ("Gamma(A, rate=B, upper=3)", "Poisson(t)", "counts", np.geomspace(1e-12, 3, 90), "Gamma"),
    ("InverseGamma(A, scale=B)", "Normal(C, var=t)", "reals", POSITIVE, "InverseGamma"),
    ("InverseGamma(A, scale=B)", "LogNormal(0, varlog=t)", "sizes", POSITIVE, "InverseGamma"),
    ("InverseGamma(A, scale=B)", "Exponential(scale=t)", "sizes", POSITIVE, "InverseGamma"),
    ("InverseGamma(A, scale=B)", "Laplace(C, scale=t)", "reals", POSITIVE, "InverseGamma"),
    ("Flat(lower=0)", "Normal(C, sd=t)", "reals", POSITIVE, "GeneralisedGamma"),
    ("Pareto(shape=A, minimum=20)", "Uniform(0, t)", "sizes", np.geomspace(20, 1e6, 90), "Pareto"),
    ("Normal(A, var=B)", "Normal(C - t * w, sd=w)", "reals", LINE, "Normal"),
    ("Flat()", "LogNormal(t, sdlog=B)", "sizes", LINE, "Normal"),
    ("Density(exp(-(t - A)^2 / B))", "Normal(t, precision=C)", "reals", LINE, "Normal"),
    ("Exponential(rate=A)", "Normal(t, sd=B)", "reals", LINE[80:], "Normal"),
    ("Uniform(-1, 2)", "Normal(t, sd=B)", "reals", LINE[78:85], "Normal"),
]

NEAR_MISSES = [
    ("Gamma(A, rate=B)", "Poisson(t + 1)", "counts", POSITIVE),
    ("Gamma(A, rate=B)", "Poisson(t^2)", "counts", POSITIVE),
    ("Gamma(A, rate=B)", "Poisson(t, lower=1)", "counts", POSITIVE),
    ("Gamma(A, rate=B)", "Exponential(scale=t)", "sizes", POSITIVE),
    ("Gamma(A, rate=B)", "Exponential(rate=t, left_censored=c)", "sizes", POSITIVE),
    ("Gamma(A, rate=B)", "Gamma(t, rate=C)", "sizes", POSITIVE),
    ("Gamma(A, rate=B)", "Normal(0, var=t)", "reals", POSITIVE),
    ("Gamma(A, rate=B)", "Normal(t, precision=t)", "reals", POSITIVE),
    ("InverseGamma(A, scale=B)", "Normal(0, sd=t)", "reals", POSITIVE),
    ("InverseGamma(A, scale=B)", "Normal(0, var=t + w)", "reals", POSITIVE),
    ("Beta(A, B)", "Binomial(12, t / 2)", "counts", UNIT),
    ("Beta(A, B)", "Binomial(12, t^2)", "counts", UNIT),
    ("Beta(A, B)", "Binomial(12, 0.1 + 0.8 * t)", "counts", UNIT),
    ("Beta(A, B)", "Poisson(t)", "counts", UNIT),
    ("Density(t * (2 - t), lower=0, upper=1)", "Bernoulli(t)", "flags", UNIT),
    ("Normal(A, sd=B)", "Normal(t, sd=C, lower=0)", "sizes", LINE),
    ("Normal(A, sd=B)", "Normal(abs(t), sd=C)", "reals", LINE),
    ("Normal(A, sd=B)", "Normal(t, sd=C, right_censored=c)", "reals", LINE),
]


def random_case(prior, likelihood, kind, seed):
    rng = np.random.default_rng(seed)
    text = f"t ~ {prior}\nobserve y ~ {likelihood}"
    for letter in "ABC":
        for before, after in [(a, b) for a in "(= ^-" for b in ",) "]:
            text = text.replace(before + letter + after, f"{before}{rng.uniform(1.2, 4):.3f}{after}")
    n = rng.integers(5, 12)
    y = {
        "flags": rng.integers(0, 2, n),
        "counts": rng.integers(1, 9, n),
        "sizes": rng.uniform(0.2, 6, n),
        "reals": rng.normal(1, 2, n),
    }[kind]
    return bp.Model(text), {"y": y, "w": rng.uniform(0.5, 2, n), "c": np.arange(n) % 3 == 0}


def require_agreement(model, data, breaks, on_a_grid, tolerance):
    exact = model.exact(data)
    marginal = exact.posterior["t"]
    cut = marginal.ppf(0.3)
    log_total, points, masses = on_a_grid(model, data, t=np.union1d(breaks, [cut]))
    mean = masses @ points["t"]
    sd = np.sqrt(masses @ (points["t"] - mean) ** 2)
    assert exact.log_evidence is None or exact.log_evidence == pytest.approx(log_total, abs=tolerance)
    assert masses[points["t"] < cut].sum() == pytest.approx(0.3, abs=tolerance)
    assert (marginal.mean(), marginal.std()) == pytest.approx((mean, sd), abs=10 * tolerance * sd)
    (joint,) = g.evaluate([exact._bound.log_prior() + exact._bound.log_likelihood()], {"t": np.array(cut)})
    assert marginal.pdf(cut) == pytest.approx(np.exp(joint - log_total), rel=10 * tolerance)
    return exact


@pytest.mark.parametrize(
    ("prior", "likelihood", "kind", "breaks", "family"), RULES, ids=[f"{r[0]} {r[1]}" for r in RULES]
)
def test_a_rule_agrees_with_integration(prior, likelihood, kind, breaks, family, on_a_grid):
    for seed in range(4):
        exact = require_agreement(*random_case(prior, likelihood, kind, seed), breaks, on_a_grid, 1e-8)
        assert exact.method == "conjugate"
        assert repr(exact.posterior["t"]).startswith(f"{family}(")


@pytest.mark.parametrize(
    ("prior", "likelihood", "kind", "breaks"), NEAR_MISSES, ids=[f"{r[0]} {r[1]}" for r in NEAR_MISSES]
)
def test_a_near_miss_is_integrated_numerically(prior, likelihood, kind, breaks, on_a_grid):
    exact = require_agreement(*random_case(prior, likelihood, kind, 0), breaks, on_a_grid, 1e-7)
    assert exact.method == "quadrature"
    assert [each.name for each in exact.derivation.declined] == ["t"]


@pytest.mark.parametrize(("prior", "likelihood", "kind"), [r[:3] for r in RULES if "censored" not in r[1]])
def test_a_predictive_is_a_ratio_of_evidences(prior, likelihood, kind):
    model, data = random_case(prior.replace("Flat()", "Normal(0, sd=3)"), likelihood, kind, 9)
    if "Flat" in model.text:
        model = bp.Model(model.text.replace("Flat(lower=0)", "Pareto(shape=2, minimum=0.5)"))
    first, last = ({name: column[rows] for name, column in data.items()} for rows in (slice(-1), slice(-1, None)))
    before, alone = model.exact(first), model.exact(last)
    for marginal, log_ratio in (
        (before.predictive("y", {"w": last["w"]}), before.update(last).log_evidence - before.log_evidence),
        (before.prior_predictive("y", {"w": last["w"]}), alone.log_evidence),
    ):
        density = marginal.pmf if marginal.discrete else marginal.pdf
        assert density(last["y"][0]) == pytest.approx(np.exp(log_ratio), rel=1e-6)


def test_the_record_has_the_prior_as_a_kernel_and_its_update_runs_on_fractions():
    exact = bp.Model("theta ~ Density(2 * theta, lower=0, upper=1)\nobserve x ~ Binomial(5, theta)").exact({"x": 2})
    ((update,),) = (step.updates for step in exact.derivation.steps)
    prior = [Fraction(node.array.item()) for node in update.prior]
    gained = {statistic: Fraction(node.array.item()) for statistic, node in update.gained.items()}
    assert prior == [2, 1]
    assert update.kernel.update(*prior, gained) == (Fraction(4), Fraction(4))
    assert repr(exact.posterior["theta"]) == "Beta(a=4, b=4)"
    assert repr(exact.predictive("x")) == "BetaBinomial(n=5, a=4, b=4)"


def test_with_no_observation_the_update_is_a_formula_in_it():
    exact = bp.Model("theta ~ Normal(2, var=1)\nobserve x ~ Normal(theta, sd=1)").exact()
    (update,) = exact.general.steps[0].updates
    for x in (-3.0, 5.0):
        assert np.hstack(g.evaluate(update.posterior, {"x": np.array(x)})) == pytest.approx([1 + x / 2, 2])
    assert (exact.method, exact.log_evidence, repr(exact.posterior["theta"])) == (
        "conjugate",
        0,
        "Normal(mean=2, sd=1)",
    )
    assert exact.prior_predictive("x").var() == pytest.approx(2)
