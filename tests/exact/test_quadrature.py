"""Hard integrals, infinite ones, and those that must be declined."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayes_pp as bp

RNG = np.random.default_rng(0)
X = RNG.normal(size=24)
Y = 1 + 2 * X + RNG.normal(size=24)
G = np.arange(24)
GROUPED = "m ~ Flat(); t ~ Flat(lower=0); a[g] ~ Normal(m, sd=t); "
FLAT = "a ~ Flat(); b ~ Flat(); "


def solve(text, **data):
    return bp.Model(text.replace("; ", "\n")).exact(data)


TWO_DIMENSIONS = {
    "smooth": (
        "a ~ Normal(0, sd=2); b ~ Normal(0, sd=3); observe y ~ Bernoulli(logit=a + b * x)",
        {"x": X + 3, "y": Y > 1},
    ),
    "kinked": (
        "a ~ Laplace(0, scale=1); b ~ Laplace(0, scale=1); observe y ~ Normal(a + b * x, sd=6)",
        {"x": X, "y": Y},
    ),
    "two peaks": (
        "a ~ Normal(0, sd=4); b ~ Normal(1, sd=4); observe y ~ Mixture([0.4, 0.6], [Normal(a, sd=1), Normal(b, sd=1)])",
        {"y": X[:8] + np.where(G[:8] % 2, -5, 5)},
    ),
}


@pytest.mark.parametrize("name", TWO_DIMENSIONS)
def test_two_dimensions_reach_the_aim(name, on_a_grid):
    text, data = TWO_DIMENSIONS[name]
    exact = solve(text, **data)
    cuts = {key: exact.posterior[key].ppf(0.2) for key in "ab"}
    breaks = np.concatenate([[-30, -20, -13], np.arange(-9, 10), [13, 20, 30]])
    log_total, points, masses = on_a_grid(
        exact.model, data, **{k: np.union1d(breaks, [cut]) for k, cut in cuts.items()}
    )
    assert abs(exact.log_evidence - log_total) <= exact.error + 1e-9 <= 1e-6
    for key, cut in cuts.items():
        mean = masses @ points[key]
        assert masses[points[key] < cut].sum() == pytest.approx(0.2, abs=1e-6)
        assert exact.posterior[key].mean() == pytest.approx(mean, abs=1e-6)
        assert exact.posterior[key].var() == pytest.approx(masses @ (points[key] - mean) ** 2, rel=2e-6)


def test_three_dimensions_reach_the_aim():
    # So many degrees of freedom make a Normal that no rule sees.
    text = "v ~ InverseGamma(3, scale=2); b ~ Normal(0, var=9 * v, size=2); observe y ~ "
    closed = solve(text + "Normal(b[0] + b[1] * x, var=v)", x=X + 4, y=Y)
    numeric = solve(text + "StudentT(1e12, b[0] + b[1] * x, scale=sqrt(v))", x=X + 4, y=Y)
    assert (closed.method, numeric.derivation.integrated) == ("conjugate", ("v", "b"))
    assert numeric.log_evidence == pytest.approx(closed.log_evidence, abs=1e-6)
    for key, marginal in closed.posterior.items():
        assert numeric.posterior[key].cdf(marginal.ppf([0.01, 0.4, 0.9])) == pytest.approx([0.01, 0.4, 0.9], abs=1e-6)
        assert numeric.posterior[key].std() == pytest.approx(marginal.std(), rel=2e-6)


def test_far_apart_peaks_in_three_dimensions_both_count():
    text = "a ~ Normal(0, sd=9); b ~ Normal(0, sd=9); w ~ Beta(2, 2); "
    y = X + np.where(G % 3, -8, 8)
    exact = solve(text + "observe y ~ Mixture([w, 1 - w], [Normal(a, sd=1), Normal(b, sd=1)])", y=y)
    clusters = sum(stats.multivariate_normal(cov=np.eye(len(c)) + 81).logpdf(c) for c in (y[y < 0], y[y > 0]))
    assert exact.log_evidence == pytest.approx(
        np.log(2) + clusters + special.betaln(18, 10) - special.betaln(2, 2), abs=1e-6
    )
    assert exact.posterior["a"].cdf(0) == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9), (-3e4, 1e-3), (0, 1e12)])
def test_a_peak_is_found_wherever_it_is(shift, scale):
    text = "m ~ Flat(); s ~ Flat(lower=0); observe y ~ StudentT(4, m, scale=s)"
    plain, moved = solve(text, y=Y).posterior, solve(text, y=shift + scale * Y).posterior
    assert moved["m"].cdf(shift + scale * plain["m"].ppf(0.3)) == pytest.approx(0.3, abs=2e-6)
    assert moved["s"].mean() == pytest.approx(scale * plain["s"].mean(), rel=2e-6)


@pytest.mark.parametrize(
    "noise", ["observe y ~ Normal(sin(w * x), sd=0.3)", "s ~ HalfNormal(scale=1); observe y ~ Normal(sin(w * x), sd=s)"]
)
def test_a_frequency_is_found_among_its_side_lobes(noise):
    x = np.random.default_rng(3).uniform(0, 30, 24)
    assert solve(f"w ~ Uniform(0, 50); {noise}", x=x, y=np.sin(31.7 * x) + 0.3 * X).posterior[
        "w"
    ].mean() == pytest.approx(31.7, abs=0.03)


def test_poles_at_both_ends():
    exact = solve("p ~ Beta(0.2, 0.3); observe y ~ Binomial(10, 0.1 + 0.8 * p)", y=9)
    area = integrate.quad(lambda p: stats.binom.pmf(9, 10, 0.1 + 0.8 * p), 0, 1, weight="alg", wvar=(-0.8, -0.7))[0]
    assert exact.log_evidence == pytest.approx(np.log(area) - special.betaln(0.2, 0.3), abs=1e-6)


def test_a_truncation_past_floating_point_is_integrated_numerically():
    exact = solve("p ~ Beta(2, 2, lower=0.5); observe y ~ Binomial(100000, p)", y=1000)
    # So near its bound, the posterior is exponential.
    assert exact.posterior["p"].mean() - 0.5 == pytest.approx(1 / (2 * (99001 - 1001)), rel=1e-4)


@pytest.mark.parametrize(
    "noise", ["observe y ~ Normal(a[g], sd=1)", "s ~ HalfNormal(scale=3); observe y ~ Normal(a[g], sd=s)"]
)
@pytest.mark.parametrize(("groups", "finite"), [(3, [False, False]), (4, [True, False]), (5, [True, True])])
def test_moments_exist_only_with_enough_groups(groups, finite, noise):
    # The density of t falls as t^-(groups - 1).
    posterior = solve(GROUPED + noise, g=G % groups, y=Y).posterior
    assert list(np.isfinite([posterior["t"].mean(), posterior["t"].std()])) == finite
    assert list(np.isfinite([posterior["m"].mean(), posterior["m"].std()])) == finite
    assert np.isfinite(posterior["a[0]"].std())


def test_a_tail_that_starts_far_below_the_peak_still_takes_the_mean_away():
    y = np.random.default_rng(1).standard_t(2, 300)
    assert (
        solve("m ~ Normal(0, sd=5); d ~ HalfCauchy(5); observe y ~ StudentT(d, m, scale=1)", y=y).posterior["d"].mean()
        == np.inf
    )


def test_a_shape_near_zero_leaves_a_scale_the_tail_of_its_prior():
    scale = solve("k ~ HalfCauchy(2); s ~ HalfCauchy(2); observe y ~ Gamma(k, mean=s)", y=Y**2).posterior["s"]
    assert np.isfinite(scale.mean())
    assert scale.std() == np.inf


IMPROPER = {
    "t goes to 0": ("t ~ Gamma(0.25, rate=1); observe y ~ Normal(0, var=t)", {"y": 0}),
    "s goes to 0": ("m ~ Normal(0, sd=1); s ~ HalfNormal(scale=1); observe y ~ Normal(m, sd=s)", {"y": [0.3] * 4}),
    "s goes to infinity": ("m ~ Flat(); s ~ Flat(lower=0); observe y ~ Normal(m, sd=s)", {"y": [0.3, 0.5]}),
    "t goes to infinity": (GROUPED + "s ~ HalfNormal(scale=1); observe y ~ Normal(a[g], sd=s)", {"g": G % 2, "y": Y}),
    "l goes to minus infinity": (
        "m ~ Flat(); l ~ Flat(); a[g] ~ Normal(m, sd=exp(l)); observe y ~ Normal(a[g], sd=1)", {"g": G % 8, "y": Y}
    ),
    "minus infinity, together": (FLAT + "observe y ~ Poisson(exp(a + b * x))", {"x": [0, 0, 1], "y": [0, 0, 3]}),
    "l goes to infinity": ("l ~ Flat(); observe y ~ StudentT(exp(l), 0, scale=1)", {"y": Y}),
    "d goes to infinity": ("m ~ Normal(0, sd=5); d ~ Flat(lower=0); observe y ~ StudentT(d, m, scale=1)", {"y": Y}),
    "r goes to infinity": ("k ~ Exponential(rate=1); r ~ Flat(lower=0); observe y ~ Gamma(k, mean=r)", {"y": Y**2}),
    "u goes to minus infinity": ("u ~ Flat(); observe y ~ Binomial(10, logit=u)", {"y": 0}),
    "v goes to infinity": ("v ~ Flat(); observe y ~ Binomial(10, logit=v)", {"y": 10}),
    r"a\[2\] goes to minus": ("a[g] ~ Flat(); observe y ~ Poisson(log_rate=a[g])", {"g": [1, 2, 1], "y": [1, 0, 3]}),
    "q goes to infinity": ("m ~ Normal(0, sd=1); q ~ Flat(); observe y ~ Normal(m, sd=1)", {"y": Y}),
    "b can go to infinity": (FLAT + "observe y ~ Normal(a + b * x, sd=1)", {"x": [2, 2], "y": [0, 1]}),
    "together with b": (FLAT + "c ~ Flat(); observe y ~ Poisson(log_rate=a + 2 * b + c * x)", {"x": X, "y": G}),
    "a goes to minus infinity, together": (FLAT + "observe y ~ Bernoulli(logit=a + b * x)", {"x": X + 3, "y": X > 0}),
}  # fmt: skip


@pytest.mark.parametrize("words", IMPROPER)
def test_an_improper_posterior_is_refused_with_where_its_mass_goes(words):
    text, data = IMPROPER[words]
    with pytest.raises(bp.ImproperPosteriorError, match=words):
        solve(text, **data)


def test_a_refusal_says_why_each_method_declined():
    with pytest.raises(bp.NoExactAnswerError, match=r"(?s)enumeration: b .*conjugate: for b.*quadrature: 4 continuous"):
        solve("b ~ Normal(0, sd=1, size=4); observe y ~ Poisson(log_rate=X @ b)", X=X.reshape(6, 4), y=G[:6])


def test_a_density_too_rough_to_vouch_for_is_declined():
    with pytest.raises(bp.NoExactAnswerError, match="error of"):
        solve("t ~ Uniform(0, 1); observe y ~ Normal(sin(1e9 * t), sd=1)", y=0.5)


@pytest.mark.parametrize(
    "text",
    ["t ~ Uniform(0, 1); observe y ~ Uniform(0, t)", "n ~ DiscreteUniform(0, 3); observe y ~ Binomial(2 * n, 0.5)"],
)
def test_impossible_data_are_refused(text):
    with pytest.raises(bp.DataError, match="probability zero"):
        solve(text, y=9)


def test_a_support_that_narrows_to_a_point():
    text = "c ~ Flat(); w ~ Flat(lower=0); observe y ~ Uniform(c - w, c + w)"
    # For five values with range 4, w has density in proportion to (w - 2) / w^5.
    exact = solve(text, y=[2.1, 3.3, 4, 2.5, 6.1])
    assert exact.posterior["w"].cdf(3) == pytest.approx(1 - 4 * (2 / 3) ** 3 + 3 * (2 / 3) ** 4, abs=1e-6)
