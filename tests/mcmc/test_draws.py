"""Default fits where plain NUTS goes wrong, against SciPy's distributions or a sum over a grid."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, gammaln, softmax

import bayes_pp as bp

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


CASES = {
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
        ("b ~ Flat(); observe y ~ Poisson(exp(b))", {"y": [0, 0]}, "b"),
    ],
)
def test_a_posterior_that_does_not_exist_is_refused(text, data, words, fit):
    with pytest.raises(bp.ImproperPosteriorError, match=words):
        fit(text, data)


def test_more_unknowns_than_rows_fit_exactly_and_still_have_a_posterior(fit, assert_share):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 14)), rng.normal(0, 6, 8)
    text = "b ~ Normal(0, sd=1, size=14); s ~ LogNormal(1, sdlog=0.5); observe y ~ Normal(X @ b, sd=s)"
    variances, axes = np.linalg.eigh(X @ X.T)

    def log_density(s):
        rows = stats.norm.logpdf((y @ axes)[:, None], 0, np.sqrt(variances[:, None] + s**2))
        return stats.lognorm.logpdf(s, 0.5, scale=np.e) + rows.sum(axis=0)

    assert_share(fit(text, {"X": X, "y": y}).draws("s") < on_grid(log_density, 0.01, 40)(0.5), 0.5)
    with pytest.warns(bp.DiagnosticWarning):
        fit(text.replace("LogNormal(1, sdlog=0.5)", "HalfNormal(scale=1)"), {"X": X, "y": y / 6}, draws=10)


@pytest.mark.filterwarnings("ignore::bayes_pp.DiagnosticWarning")
@pytest.mark.parametrize("seed", range(100, 108))
def test_a_line_through_two_points_is_not_refused(seed, fit):
    text = "a ~ Normal(0, sd=10); b ~ Normal(0, sd=10); s ~ HalfNormal(scale=1); observe y ~ Normal(a + b * x, sd=s)"
    assert np.isfinite(fit(text, {"x": [1, 2], "y": [1, 3]}, seed=seed, draws=10, tune=10).draws("s")).all()


def test_impossible_data_are_named_with_their_line(fit):
    with pytest.raises(bp.DataError, match=r"at least 9 and at most 5, given y on line 2"):
        fit("b ~ Uniform(1, 5); observe y ~ Uniform(0, b)", {"y": [2, 9]})
