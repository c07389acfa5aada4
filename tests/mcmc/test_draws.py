"""Default fits where plain NUTS goes wrong, against SciPy's distributions or a sum over a grid."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, gammaln, softmax

import bayes_pp as bp
from bayes_pp.mcmc.ridges import followed
from bayes_pp.mcmc.survey import Survey
from bayes_pp.mcmc.target import target_of

LEVELS = (0.02, 0.25, 0.5, 0.75, 0.98)
SCHOOLS = {"y": np.array([28, 8, -3, 7, -1, 1, 18, 12]), "se": np.array([15, 10, 16, 11, 9, 11, 10, 18])}
FAR = np.array([-30, -30.5, -30, 24, 25, 26])
TWO_MODES = "m ~ Normal(0, sd=40); observe y ~ Cauchy(m, 1)"


def on_grid(log_density, low, high):
    """The quantile function of a density."""
    grid = np.linspace(low, high, 400_001)
    return lambda level: np.interp(level, np.cumsum(softmax(log_density(grid))), grid)


def two_modes(m):
    return stats.norm.logpdf(m, 0, 40) + stats.cauchy.logpdf(FAR[:, None], m).sum(axis=0)


def schools_tau(tau):
    """With mu and the effects integrated out by hand."""
    variances = SCHOOLS["se"][:, None] ** 2 + tau**2
    precision, pull = 1 / 25 + (1 / variances).sum(axis=0), (SCHOOLS["y"][:, None] / variances).sum(axis=0)
    squares = (SCHOOLS["y"][:, None] ** 2 / variances).sum(axis=0) - pull**2 / precision
    return stats.cauchy.logpdf(tau, 0, 5) - (np.log(variances).sum(axis=0) + np.log(precision) + squares) / 2


def step_in_time(c):
    """Of counts 1, 0, 2, 7, 6, 9 at times 1 to 6, with both Exponential(1/4) rates integrated out."""
    counts, before = np.array([1, 0, 2, 7, 6, 9]), np.arange(1, 7)[:, None] < c
    return sum(
        gammaln(counts @ side + 1) - (counts @ side + 1) * np.log(side.sum(0) + 0.25) for side in (before, ~before)
    )


def on_log_grid(log_density, low, high):
    """For a density of the logarithm."""
    quantile = on_grid(log_density, low, high)
    return lambda level: np.exp(quantile(level))


def given_scale(y, design, prior_sd, sd):
    """The log density of y = design b + noise, with b ~ Normal(0, prior_sd) integrated out by hand."""
    variances, axes = np.linalg.eigh(design @ design.T)
    total = np.clip(variances, 0, None)[:, None] * prior_sd**2 + sd**2
    return stats.norm.logpdf((y @ axes)[:, None], 0, np.sqrt(total)).sum(axis=0)


DOSE = np.linspace(0.1, 2, 12)
RESPONSE = 10 * DOSE / (8 + DOSE) + 0.1 * np.sin(40 * DOSE)
WIDE = np.random.default_rng(0).normal(size=(8, 15))
GROUP = np.arange(24) % 6
GROUPED = np.array([1.2, -1, 0.1, 0.6, -0.7, 0])[GROUP] + np.sin(np.arange(24) ** 2)


def half_dose(log_k):
    """With the top of the curve integrated out."""
    shape = DOSE[:, None] / (np.exp(log_k) + DOSE[:, None])
    precision, pull = 1e-4 + (shape**2).sum(axis=0) / 0.01, RESPONSE @ shape / 0.01
    return stats.norm.logpdf(log_k, 0, 2) + (pull**2 / precision - np.log(precision)) / 2


QUANTILES = 0.2 + stats.norm.ppf((np.arange(60) + 0.5) / 60)


def spare_weight():
    """With the spare component's mean summed over a grid, which is fine where the data are."""
    angles, m = (np.arange(600) + 0.5) / 600 * np.pi / 2, 0.5 * np.sinh(np.linspace(-7.5, 7.5, 400))
    w, ratios = np.sin(angles)[:, None, None] ** 2, np.exp(np.outer(m, QUANTILES) - m[:, None] ** 2 / 2)
    masses = (w * ratios + 1 - w).prod(axis=2) @ (stats.norm.pdf(m, 0, 100) * np.gradient(m))
    return lambda level: np.interp(level, (np.cumsum(masses) - masses / 2) / masses.sum(), w.ravel())


def vague(log_x):
    return 0.01 * (log_x - np.exp(log_x))


CASES = {
    "a long curved ridge": (
        "top ~ Normal(0, sd=100); k ~ LogNormal(0, sdlog=2); observe y ~ Normal(top * x / (k + x), sd=0.1)",
        {"x": DOSE, "y": RESPONSE},
        "k",
        lambda: on_log_grid(half_dose, -5, 12),
    ),
    "two curved ridges": (
        "a ~ Normal(0, sd=10); b ~ Normal(1, sd=10); observe y ~ Normal(a * b, sd=0.2)",
        {"y": 5},
        "a",
        lambda: on_grid(
            lambda a: stats.norm.logpdf(a, 0, 10) + stats.norm.logpdf(5, a, np.hypot(0.2, 10 * a)), -60, 60
        ),
    ),
    "more coefficients than rows": (
        "b ~ Normal(0, sd=1, size=15); s ~ HalfNormal(scale=1); observe y ~ Normal(X @ b, sd=s)",
        {"X": WIDE, "y": WIDE[:, 0]},
        "s",
        lambda: on_grid(lambda s: given_scale(WIDE[:, 0], WIDE, 1, s) - s**2 / 2, 0, 8),
    ),
    "a plateau under a vague prior on a group sd": (
        "s ~ Gamma(0.01, rate=0.01); a[g] ~ Normal(0, sd=s); observe y ~ Normal(a[g], sd=0.8)",
        {"g": GROUP, "y": GROUPED},
        "s",
        lambda: on_log_grid(lambda u: vague(u) + given_scale(GROUPED, np.eye(6)[GROUP], np.exp(u), 0.8), -1500, 5),
    ),
    "a plateau with no dip before it": (
        "m ~ Normal(0, sd=1); v ~ Gamma(0.01, rate=0.01); observe y ~ Normal(m, var=v + 2)",
        {"y": GROUPED},
        "v",
        lambda: on_log_grid(
            lambda u: vague(u) + given_scale(GROUPED, np.ones((24, 1)), 1, (np.exp(u) + 2) ** 0.5), -1500, 5
        ),
    ),
    "a narrow peak across a long shelf": (
        "w ~ Beta(0.5, 0.5); m ~ Normal(0, sd=100); "
        "observe y ~ Mixture([w, 1 - w], [Normal(m, sd=1), Normal(0, sd=1)])",
        {"y": QUANTILES},
        "w",
        spare_weight,
    ),
    "a plateau in each of two rates": (
        "r ~ Gamma(0.01, rate=0.01, size=2); observe y ~ Poisson(r + 8)",
        {"y": [20, 22]},
        "r[1]",
        lambda: on_log_grid(lambda u: vague(u) + stats.poisson.logpmf(22, np.exp(u) + 8), -1500, 5),
    ),
    "two far modes": (TWO_MODES, {"y": FAR}, "m", lambda: on_grid(two_modes, -80, 80)),
    "modes far outside any start": (
        "m ~ Flat(); observe y ~ Cauchy(m, 1)",
        {"y": [1e3, 1e3 + 1, 5e3, 5e3 + 3]},
        "m",
        lambda: on_grid(lambda m: sum(stats.cauchy.logpdf(y, m) for y in (1e3, 1e3 + 1, 5e3, 5e3 + 3)), 0, 6e3),
    ),
    "a spike on a slab": (
        "b ~ Mixture([0.5, 0.5], [Normal(0, sd=0.01), Normal(0, sd=5)]); observe y ~ Normal(b, sd=1)",
        {"y": 2.2},
        "b",
        lambda: on_grid(lambda b: np.log(stats.norm.pdf(b, 0, [[0.01], [5]]).sum(0)) - (b - 2.2) ** 2 / 2, -6, 10),
    ),
    "a funnel": (
        "mu ~ Normal(0, sd=5); tau ~ HalfCauchy(5); a ~ Normal(mu, sd=tau, size=8); observe y ~ Normal(a, sd=se)",
        SCHOOLS,
        "tau",
        lambda: on_grid(schools_tau, 0, 200),
    ),
    "a change point in continuous time": (
        "c ~ Uniform(0, 8); r ~ Exponential(rate=1/4, size=2); observe y ~ Poisson(where(t < c, r[0], r[1]))",
        {"t": np.arange(1, 7), "y": [1, 0, 2, 7, 6, 9]},
        "c",
        lambda: on_grid(step_in_time, 0, 8),
    ),
    "a bound from the data": (
        "b ~ Pareto(shape=2, minimum=1); observe y ~ Uniform(0, b)",
        {"y": [3, 11, 7]},
        "b",
        lambda: stats.pareto(5, scale=11).ppf,
    ),
    "a vague prior and no events": (
        "r ~ Gamma(0.02, rate=0.02); observe y ~ Poisson(r)",
        {"y": [0, 0]},
        "r",
        lambda: stats.gamma(0.02, scale=1 / 2.02).ppf,
    ),
    "heavy tails": ("x ~ Cauchy(3, 2)", None, "x", lambda: stats.cauchy(3, 2).ppf),
    "one row for each group": (
        "a[g] ~ Normal(0, sd=3); s ~ Exponential(rate=1); observe y ~ Normal(a[g], sd=s)",
        {"g": np.arange(8), "y": np.arange(8) - 4},
        "s",
        lambda: on_grid(lambda s: stats.norm.logpdf(np.arange(8)[:, None] - 4, 0, np.hypot(3, s)).sum(0) - s, 0, 20),
    ),
    "a shape in the units of the data": (
        "k ~ Exponential(scale=1e14); observe y ~ Wald(mean=1e14, shape=k)",
        {"y": [0.5e14, 2e14]},
        "k",
        lambda: stats.gamma(2, scale=1e14 / 1.5).ppf,
    ),
    "a state with no density in places": (
        "t ~ Uniform(0, 2); k ~ Bernoulli(0.5); observe y ~ Binomial(4, where(k, 0.5, t), upper=3)",
        {"y": 1},
        "t",
        lambda: on_grid(
            lambda t: np.log(4 / 15 + np.where(t < 1, 4 * t * (1 - t) ** 2 / (1 + t) / (1 + t * t), 0)), 0, 2
        ),
    ),
    "tiny units": (
        "m ~ Normal(2e-9, sd=1e-9); observe x ~ Normal(m, sd=1e-9)",
        {"x": 4e-9},
        "m",
        lambda: stats.norm(3e-9, 1e-9 / 2**0.5).ppf,
    ),
    "far from zero": (
        "m ~ Flat(); s ~ Flat(lower=0); observe y ~ Normal(m, sd=s)",
        {"y": 1e9 + np.arange(11)},
        "m",
        lambda: stats.t(9, 1e9 + 5, (110 / 9 / 11) ** 0.5).ppf,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_default_draws_follow_the_posterior(name, fit, assert_share):
    text, data, unknown, reference = CASES[name]
    result, quantile = fit(text, data), reference()
    assert result.diagnostics.ok
    for level in LEVELS:
        assert_share(result.draws(unknown) <= quantile(level), level)


@pytest.mark.filterwarnings("ignore::bayes_pp.DiagnosticWarning")
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(("shape", "size"), [(3, 1), (30, 1), (30, 3)])
def test_long_runs_show_no_bias(shape, size, plain, fit, assert_share):
    """A small fault in the sampler's settings hides in 4,000 draws."""
    draws = fit(f"x ~ Gamma({shape}, rate=2, size={size})", draws=40_000, plain=plain).draws("x[0]")
    for level in (0.005, *LEVELS, 0.995):
        assert_share(draws <= stats.gamma.ppf(level, shape, scale=0.5), level)


def test_peaks_that_are_only_necks_of_a_funnel_are_not_taken_for_modes(fit):
    rng, day = np.random.default_rng(0), np.tile([8, 15, 22, 29, 36], 30)
    animal = np.repeat(np.arange(30), 5)
    weight = rng.normal(106, 10, 30)[animal] + rng.normal(6, 0.5, 30)[animal] * day + rng.normal(0, 6, 150)
    result = fit(
        "m ~ Normal(0, sd=1000, size=2); p ~ Gamma(0.001, rate=0.001, size=3); "
        "a[animal] ~ Normal(m[0], precision=p[0]); b[animal] ~ Normal(m[1], precision=p[1]); "
        "observe weight ~ Normal(a[animal] + b[animal] * day, precision=p[2])",
        {"animal": animal, "day": day, "weight": weight},
    )
    assert result.diagnostics.ok
    assert not any("separate modes" in note for note in result.notes)


@pytest.mark.parametrize(
    "line",
    [
        "observe y ~ BetaBinomial(20, m * k, (1 - m) * k)",
        "p ~ Beta(m * k, (1 - m) * k, size=len(y)); observe y ~ Binomial(20, p)",
    ],
)
def test_rounding_error_at_a_huge_concentration_is_not_taken_for_a_peak(line, fit, assert_share):
    y = np.random.default_rng(0).binomial(20, np.linspace(0.1, 0.6, 30))
    m, k = np.linspace(0.1, 0.7, 200)[:, None, None], np.exp(np.linspace(0, 16, 800))[:, None]
    weights = softmax(stats.betabinom.logpmf(y, 20, m * k, (1 - m) * k).sum(axis=2) - np.log(k.T) / 2).sum(axis=0)
    for seed in range(3):
        result = fit(f"m ~ Beta(1, 1); k ~ Pareto(shape=0.5, minimum=1); {line}", {"y": y}, seed=seed)
        assert_share(result.draws("k") < np.sqrt(k[120] * k[121]), weights[:121].sum())


def test_labels_for_each_row_are_drawn_back_with_their_weights(fit, assert_share):
    y = np.array([-1.0, 0.9, 1.6, 3.0])
    result = fit("u ~ Normal(0, sd=1); k ~ Bernoulli(0.3, size=len(y)); observe y ~ Normal(2 * k, sd=1)", {"y": y})
    for row, chance in enumerate(expit(np.log(0.3 / 0.7) + 2 * y - 2)):
        assert_share(result.draws(f"k[{row}]") == 1, chance)


def test_an_unbounded_count_takes_the_compound_step(fit, assert_share):
    result = fit("n ~ Poisson(30); observe y ~ Binomial(n, 0.4)", {"y": 45})
    assert any("compound step" in note for note in result.notes)
    for unseen in (13, 18, 23):
        assert_share(result.draws("n") <= 45 + unseen, stats.poisson.cdf(unseen, 18))


def test_a_series_keeps_its_whole_prior_when_part_of_it_is_summed_over(fit):
    text = "k ~ Bernoulli(0.5); h[t] ~ RandomWalk(sd=1, drift=k, start=0, start_sd=0.1); observe y ~ Normal(h[t], sd=1)"
    assert fit(text, {"t": [0, 1, 2], "y": [3, 3, 4]}).check().verdict == "pass"


def test_the_check_skips_a_predictive_that_has_no_next_row(fit):
    text = "a ~ Exponential(rate=1); p ~ Beta(a, 2, size=3); observe y ~ Binomial(20, p)"
    check = fit(text, {"y": [5, 7, 3]}).check()
    assert (check.verdict, check.skipped) == ("pass", ("predictive y",))


def test_the_check_skips_a_predictive_that_may_be_never(fit):
    text = "r ~ HalfCauchy(1); z ~ Bernoulli(0.5, size=len(y))\nobserve y ~ Exponential(rate=r * z, right_censored=c)"
    check = fit(text, {"y": [0.2, 0.5, 3, 3], "c": [0, 0, 1, 1]}).check()
    assert (check.verdict, check.skipped) == ("pass", ("predictive y",))


def test_label_switching_is_named(fit):
    y = np.random.default_rng(0).normal(np.repeat([-3, 3], 30))
    text = "m ~ Normal(0, sd=5, size=2); observe y ~ Mixture([0.5, 0.5], [Normal(m[0], sd=1), Normal(m[1], sd=1)])"
    assert any("label switching" in note and "ordered=true" in note for note in fit(text, {"y": y}).notes)


def test_plain_runs_lose_a_mode_and_the_check_never_passes_them(fit):
    with pytest.warns(bp.DiagnosticWarning):
        runs = [fit(TWO_MODES, {"y": FAR}, plain=True, seed=seed) for seed in range(6)]
    assert all(run.check().verdict != "pass" for run in runs)


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("v ~ Gamma(1/4, rate=1); observe x ~ Normal(0, var=v)", {"x": 0}, "v escapes to 0"),
        ("m ~ Flat(); s ~ Flat(lower=0); observe y ~ Normal(m, sd=s)", {"y": [1, 3]}, "s escapes to infinity"),
        ("m ~ Normal(0, sd=5); s ~ HalfNormal(scale=1); observe y ~ Normal(m, sd=s)", {"y": [1] * 3}, "s escapes to 0"),
        ("b ~ Flat(size=2); observe y ~ Normal(b[0] * x + b[1] * 2 * x, sd=1)", {"x": [1, 2], "y": [0, 1]}, "apart"),
        ("a ~ Flat(); b[g] ~ Flat(); observe y ~ Normal(a + b[g], sd=1)", {"g": [1, 2, 1], "y": [0, 1, 2]}, "apart"),
        (
            "a ~ Flat(); b ~ Flat(); observe y ~ Bernoulli(logit=a + b * x)",
            {"x": [0, 0, 1], "y": [0, 1, 1]},
            "separated",
        ),
        ("k ~ Flat(lower=0); observe y ~ StudentT(k, 0, scale=1)", {"y": [2, -8, 0.3]}, "k escapes to infinity"),
        ("c ~ Flat(lower=0, size=2); observe y ~ BetaBinomial(9, c[0], c[1])", {"y": [2, 8, 3]}, "to infinity"),
        ("a ~ Flat(); b ~ Flat(); observe y ~ Normal(a * b, sd=0.2)", {"y": 5}, "escapes to (minus )?infinity"),
        ("b ~ Flat(); observe y ~ Poisson(exp(b))", {"y": [0, 0]}, "b"),
    ],
)
def test_a_posterior_that_does_not_exist_is_refused(text, data, words, fit):
    with pytest.raises(bp.ImproperPosteriorError, match=words):
        fit(text, data)


def test_mass_past_what_can_be_computed_is_a_problem(fit):
    text = "m ~ Beta(1, 1); a ~ Gamma(0.01, rate=0.01); observe y ~ BetaBinomial(20, m / a, (1 - m) / a)"
    with pytest.warns(bp.DiagnosticWarning, match="past where its density can be computed"):
        fit(text, {"y": [0, 1, 2, 2, 4, 5, 9, 3, 1, 6]}, draws=1000)


def test_a_ridge_is_not_followed_if_it_would_lose_a_mode():
    bound = bp.Model("a ~ Normal(0, sd=1)\nb ~ Normal(0, sd=3)\nobserve y ~ Normal(b^2 - a / 9, sd=1)")._bind({"y": 4})
    survey = Survey.of(target_of(bound, False), np.random.default_rng(0))
    with np.errstate(all="ignore"):
        assert followed(survey, 0, np.array([[0.0, 2], [1, 2.1]]))
        assert followed(survey, 0, np.array([[0.0, 2], [1, -2.1]])) is None


@pytest.mark.filterwarnings("ignore::bayes_pp.DiagnosticWarning")
@pytest.mark.parametrize("seed", range(100, 108))
def test_a_line_through_two_points_is_not_refused(seed, fit):
    text = "a ~ Normal(0, sd=10); b ~ Normal(0, sd=10); s ~ HalfNormal(scale=1); observe y ~ Normal(a + b * x, sd=s)"
    assert np.isfinite(fit(text, {"x": [1, 2], "y": [1, 3]}, seed=seed, draws=10, tune=10).draws("s")).all()


def test_impossible_data_are_named_with_their_line(fit):
    with pytest.raises(bp.DataError, match=r"at least 9 and at most 5, given y on line 2"):
        fit("b ~ Uniform(1, 5); observe y ~ Uniform(0, b)", {"y": [2, 9]})
