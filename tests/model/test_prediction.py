"""Predictions for new rows, with the unknowns held fixed, against hand formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_pp as bp
from bayes_pp.families.series import run_on
from bayes_pp.model import forward

LINE = "b ~ Normal(0, sd=1); observe y ~ Normal({}, sd=1)"


def test_the_check_of_moments_rejects_wrong_ones(has_moments):
    draws = np.random.default_rng(0).normal(size=(40_000, 2))
    assert has_moments(draws, [0, 0], [1, 1])
    assert not has_moments(draws, [0, 0.05], [1, 1])
    assert not has_moments(draws, [0, 0], [[1, 0.05], [0.05, 1]])


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        ("b * x", [20, 24]),
        ("b * center(x)", [16, 20]),
        ("b * (x - mean(x)) / sd(x)", [8, 10]),
        ("b * x / max(x) + len(x)", [8, 9]),
        ("b * max(x, 11)", [22, 24]),
        ("b * x / unit", [2, 2.4]),
        ("b * (x - x[0])", [20, 24]),
        ("b * x / x[-1] + [x, x][1, 0]", [7, 8]),
        ("b * x / (x @ x)", [1, 1.2]),
        ("b * cumsum(x)", [32, 56]),
    ],
)
def test_summaries_and_settings_keep_their_fitted_values(bind, forecast, has_moments, mean, expected):
    bound = bind(LINE.format(mean), x=[0, 2, 4], y=[1, 2, 3], unit=10)
    assert has_moments(forecast(bound, {"x": [10, 12]}, {"b": 2})["y"], expected, [1, 1])


def test_a_summary_in_a_density_keeps_its_fitted_value(bind, forecast, has_moments):
    bound = bind("b ~ Flat(); observe y ~ Density(exp(-(y - x + mean(x))^2 / 2))", x=[0, 2, 4], y=[1, 2, 3])
    assert has_moments(forecast(bound, {"x": [10, 12]}, {"b": 0})["y"], [8, 10], [1, 1])


def test_a_matrix_is_matched_by_its_columns(bind, forecast, has_moments):
    bound = bind(
        "b[X] ~ Normal(0, sd=1); observe y ~ Normal(X @ b, sd=1)", X=pd.DataFrame({"u": [1, 2], "v": [0, 1]}), y=[1, 2]
    )
    new = {"X": pd.DataFrame({"v": [1], "u": [3]})}
    assert has_moments(forecast(bound, new, {"b": [10, 1]})["y"], [31], [1])


def test_a_dummy_response_is_ignored_but_counts_rows(bind, forecast, has_moments):
    bound = bind("m ~ Flat(); t ~ Normal(m, sd=2, size=len(y)); observe y ~ Normal(t, sd=1)", y=[1, 2, 3])
    point = {"m": 5, "t": [0, 0, 0]}
    assert has_moments(forecast(bound, {"y": [99, None, 99]}, point)["y"], [5] * 3, [5] * 3)
    assert has_moments(forecast(bound, None, point, rows=2)["y"], [5] * 2, [5] * 2)
    assert has_moments(forecast(bound, None, point)["y"], [0] * 3, [1] * 3)


def test_an_unseen_group_is_drawn_once_for_its_rows_through_nested_groups(bind, forecast, has_moments):
    text = (
        "d[district] ~ Normal(1, sd=3); a[school] ~ Normal(d[district] + rich, sd=2); "
        "observe y ~ Normal(a[school], sd=1)"
    )
    bound = bind(text, school=[1, 2], district=["n", "s"], rich=[0, 1], y=[0, 0])
    new = {"school": ["2", "7", "7", "8", "9"], "district": list("swwwn"), "rich": [1, 4, 4, 0, 0]}
    cov = np.diag([1, 0, 0, 0, 5]) + np.pad([[14, 13, 9], [13, 14, 9], [9, 9, 14]], 1)
    assert has_moments(forecast(bound, new, {"d": [10, 20], "a": [30, 40]})["y"], [40, 5, 5, 1, 10], cov)


def test_an_unseen_group_gets_correlated_effects(bind, forecast, has_moments):
    text = (
        "R ~ LKJ(2, size=2); e[g] ~ MvNormal([1, 2], sd=[2, 3], corr=R); "
        "observe y ~ Normal(e[g, 0] + e[g][1] * x, sd=1)"
    )
    bound = bind(text, g=["a", "a"], x=[0, 1], y=[0, 0])
    draws = forecast(bound, {"g": ["b", "b", "a"], "x": [0, 1, 2]}, {"R": [[1, 0.5], [0.5, 1]], "e": [[5, 7]]})["y"]
    assert has_moments(draws, [1, 3, 19], [[5, 7, 0], [7, 20, 0], [0, 0, 1]])


def test_an_unseen_pair_of_seen_labels(bind, forecast, has_moments):
    text = (
        "s[state] ~ Normal(0, sd=3); a[state, year] ~ Normal(s[state], sd=2); observe y ~ Normal(a[state, year], sd=1)"
    )
    bound = bind(text, state=["A", "B"], year=[1, 2], y=[0, 0])
    draws = forecast(bound, {"state": list("ABC"), "year": [2, 2, 2]}, {"s": [10, 20], "a": [30, 40]})["y"]
    assert has_moments(draws, [10, 40, 0], [5, 1, 14])


def test_an_unseen_player_is_the_same_in_either_column(bind, forecast, has_moments):
    bound = bind("s[h | a] ~ Normal(0, sd=2); observe y ~ Normal(s[h] - s[a], sd=1)", h=["p"], a=["q"], y=[0])
    draws = forecast(bound, {"h": ["r", "p"], "a": ["q", "r"]}, {"s": [3, 1]})["y"]
    assert has_moments(draws, [-1, 3], [[5, -4], [-4, 5]])


def test_a_walk_along_labels_is_forecast_across_skipped_times(bind, forecast, has_moments):
    bound = bind("w[year] ~ RandomWalk(sd=2, drift=1); observe y ~ Normal(w[year], sd=1)", year=[2000, 2005], y=[0, 0])
    draws = forecast(bound, {"year": [2020, 2000, 2010]}, {"w": [4, 7]})["y"]
    assert has_moments(draws, [10, 4, 8], [[13, 0, 4], [0, 1, 0], [4, 0, 5]])


def test_a_walk_along_dates_goes_only_forward(bind, forecast, has_moments):
    bound = bind("w[t] ~ RandomWalk(sd=2); observe y ~ Normal(w[t], sd=1)", t=["2023-12", "2024-01"], y=[0, 0])
    assert has_moments(forecast(bound, {"t": ["2024-02"]}, {"w": [4, 7]})["y"], [7], [5])
    with pytest.raises(bp.DataError, match="not times in order"):
        forecast(bound, {"t": ["2023-11"]}, {"w": [4, 7]})


@pytest.mark.parametrize(
    "times",
    [
        ["week 8", "week 9", "week 10", "week 14"],
        ["2023-10", "2023-11", "2023-12", "2024-04"],
        ["2023Q2", "2023Q3", "2023Q4", "2024Q4"],
        ["2020-W50", "2020-W51", "2020-W52", "2021-W03"],
        ["1995/96", "1996/97", "1997/98", "2001/02"],
        ["2024-02-25", "2024-02-26", "2024-02-27", "2024-03-02"],
        ["2023-10-01", "2023-11-01", "2023-12-01", "2024-04-01"],
        ["2023-10-31", "2023-11-30", "2023-12-31", "2024-04-30"],
        list(pd.to_datetime(["2024-01-01 00:00", "2024-01-01 06:00", "2024-01-01 12:00", "2024-01-02 12:00"])),
    ],
)
def test_times_written_as_text_count_their_steps(bind, forecast, has_moments, times):
    text = "w[t] ~ RandomWalk(sd=2); observe y ~ Normal(w[t], sd=1)"
    draws = forecast(bind(text, t=times[:3], y=[0] * 3), {"t": times[3:]}, {"w": [0, 0, 7]})["y"]
    assert has_moments(draws, [7], [4 * 2**2 + 1])
    with pytest.raises(bp.DataError, match="even steps"):
        bind(text, t=times, y=[0] * 4)


def test_an_unseen_label_never_changes_a_fitted_one(bind, forecast, has_moments):
    text = "a[g] ~ Normal(0, sd=1); d = {}(a); observe y ~ Normal(d[g], sd=1)"
    sums, shares = (bind(text.format(name), g=[1, 2], y=[0, 0]) for name in ("cumsum", "softmax"))
    assert has_moments(forecast(sums, {"g": [2, 3]}, {"a": [3, 4]})["y"], [7, 7], [1, 2])
    for bound, label in ((sums, 0), (shares, 3)):
        with pytest.raises(bp.DataError, match=f"no value for {label}"):
            forecast(bound, {"g": [2, label]}, {"a": [3, 4]})


def test_a_derived_value_of_a_fitted_label_reads_the_new_columns(bind, forecast, has_moments):
    text = "a[g] ~ Normal(0, sd=1); m[g] = a[g] + 2 * u; observe y ~ Normal(m[g], sd=1)"
    bound, point = bind(text, g=["p", "q"], u=[1, 2], y=[0, 0]), {"a": [3, 4]}
    assert has_moments(forecast(bound, {"g": ["q", "new"], "u": [10, 5]}, point)["y"], [24, 10], [1, 2])
    assert has_moments(forecast(bound, {"g": ["q"]}, point)["y"], [8], [1])


def test_a_forecast_does_not_ignore_a_changed_setting(bind, forecast):
    bound = bind("s ~ HalfNormal(scale=1); observe y ~ RandomWalk(sd=s, drift=d)", y=[1, 2], d=1)
    with pytest.raises(bp.DataError, match="d is a setting"):
        forecast(bound, {"d": 10}, {"s": 1})


def test_a_derived_outcome_that_another_line_uses_is_drawn(bind, forecast, has_moments):
    text = "b ~ Flat(); z = log(m); observe z ~ Normal(x, sd=1); observe y ~ Normal(b * z, sd=1)"
    bound = bind(text, x=[1, 2], m=[1, 2], y=[1, 2])
    assert has_moments(forecast(bound, {"x": [10]}, {"b": 3})["y"], [30], [10])
    assert has_moments(forecast(bound, {"x": [10], "m": [1]}, {"b": 3})["y"], [0], [1])


@pytest.mark.parametrize(("fitted", "new"), [([False, True], [1]), ([0, 1], [True]), (["0", "1"], [1.0])])
def test_one_label_in_two_types_is_no_unseen_group(bind, forecast, has_moments, fitted, new):
    bound = bind("a[g] ~ Normal(0, sd=1); observe y ~ Normal(a[g], sd=1)", g=fitted, y=[0, 0])
    assert has_moments(forecast(bound, {"g": new}, {"a": [4, 7]})["y"], [7], [1])


def test_the_prior_of_an_observed_series_starts_from_given_values():
    model = bp.Model("s ~ HalfNormal(scale=1)\nobserve y ~ RandomWalk(sd=s)")
    drawn = model.prior_predictive({"y": [3, None, None]}, draws=5, seed=1).y
    assert (drawn[..., 0] == 3).all()
    assert np.isfinite(drawn).all()
    with pytest.raises(bp.DataError, match="given its first values"):
        model.prior_predictive({})


def test_a_walk_along_rows_goes_on_from_its_last_value(bind, forecast, has_moments):
    bound = bind("w ~ RandomWalk(sd=2, size=len(y)); observe y ~ Normal(w, sd=1)", y=[0, 0, 0])
    assert has_moments(forecast(bound, None, {"w": [1, 4, 7]}, rows=2)["y"], [7, 7], [[5, 4], [4, 9]])


def test_an_observed_autoregression_is_forecast(bind, forecast, has_moments):
    bound = bind("p ~ Flat(size=2); observe y ~ Autoregression(p, sd=2, intercept=1)", y=[9, 9, 4, 2])
    assert has_moments(forecast(bound, None, {"p": [0.5, 0.25]}, rows=2)["y"], [3, 3], [[4, 2], [2, 5]])


@pytest.mark.parametrize(("count", "steps"), [(50, 6), (2, 50)])
def test_long_and_many_series_follow_the_recursion(count, steps):
    past, coefficients = np.random.default_rng(0).uniform(-0.5, 0.5, (2, count, 3))
    later = run_on(np.random.default_rng(0), past, steps, coefficients, np.zeros(count), np.ones(count))
    path = np.c_[past, later]
    assert later == pytest.approx(1 + sum(coefficients[:, [k]] * path[:, 2 - k : -1 - k] for k in range(3)))


def kernel(a, b):
    return 4 * np.exp(-(np.subtract.outer(a, b) ** 2) / (2 * 1.5**2))


X, NEW, F = np.array([0.0, 1, 3]), np.array([2.0, 5, 1]), np.array([1.0, 2, -1])
PROCESS = "GaussianProcess(0.5 * x, cov=exp_quad(x, sd=2, length=l){})"


def conditional(x, f, noise):
    gain = kernel(NEW, x) @ np.linalg.inv(kernel(x, x) + noise * np.eye(len(x)))
    return 0.5 * NEW + gain @ (f - 0.5 * x), kernel(NEW, NEW) - gain @ kernel(x, NEW) + 0.25 * np.eye(3)


@pytest.mark.parametrize("f", ["f", "f[x]"])
def test_a_latent_process_at_new_points(bind, forecast, has_moments, f):
    bound = bind(f"l ~ HalfCauchy(1); {f} ~ {PROCESS.format('')}; observe y ~ Normal({f}, sd=0.5)", x=X, y=F)
    assert has_moments(forecast(bound, {"x": NEW}, {"l": 1.5, "f": F})["y"], *conditional(X, F, 0))


@pytest.mark.parametrize("known", [[0, 1, 2], [0, 2]])
def test_an_observed_process_at_new_points(bind, forecast, has_moments, known):
    y = [F[i] if i in known else None for i in range(3)]
    bound = bind(f"l ~ HalfCauchy(1); observe y ~ {PROCESS.format(' + white_noise(x, sd=0.5)')}", x=X, y=y)
    assert has_moments(forecast(bound, {"x": NEW}, {"l": 1.5})["y"], *conditional(X[known], F[known], 0.25))


def test_a_spline_keeps_its_knots_and_goes_on_straight(bind, forecast):
    bound = bind("w ~ Flat(size=4); m = bspline(x, size=4) @ w; observe y ~ Normal(m, sd=1)", x=[0, 1, 3, 4], y=[0] * 4)
    # With no inner knot, the last basis function is (x / 4)³.
    curve = forecast(bound, {"x": [2, 4, 8]}, {"w": [0, 0, 0, 1]}, ["m"])["m"]
    assert curve[0] == pytest.approx([1 / 8, 1, 4])


MEASURED = "t ~ {}; observe x ~ Normal(t, sd=e); observe y ~ Normal(2 * t, sd=1)"


def test_a_new_measurement_informs_its_true_value(bind, forecast, has_moments):
    bound = bind(MEASURED.format("Normal(1, sd=2, size=len(x))"), x=[0, 1], e=[1, 1], y=[0, 0])
    draws = forecast(bound, {"x": [5, None], "e": [2, 1]}, {"t": [0, 0]})
    assert list(draws) == ["y"]
    assert has_moments(draws["y"], [6, 2], [9, 17])
    draws = forecast(bound, {"e": [2]}, {"t": [0, 0]})
    assert has_moments(np.c_[draws["x"], draws["y"]], [1, 2], [[8, 8], [8, 17]])


def test_a_measurement_that_cannot_be_used_is_refused(bind, forecast):
    bound = bind(MEASURED.format("Gamma(2, rate=1, size=len(x))"), x=[0, 1], e=[1, 1], y=[0, 0])
    with pytest.raises(bp.DataError, match="can inform t only if"):
        forecast(bound, {"x": [5], "e": [2]}, {"t": [1, 1]})


def test_a_gap_in_a_new_covariate_is_imputed(bind, forecast, has_moments):
    bound = bind("impute x ~ Normal(z, sd=2); " + LINE.format("b * x"), x=[1, None], z=[0, 0], y=[0, 0])
    draws = forecast(bound, {"x": [None, 4], "z": [5, 5]}, {"b": 3, "x": [100]})["y"]
    assert has_moments(draws, [15, 12], [37, 1])


def test_an_outcome_that_another_line_uses_is_drawn_unless_given(bind, forecast, has_moments):
    bound = bind("observe m ~ Normal(x, sd=2); " + LINE.format("b * m"), x=[1, 2], m=[1, 2], y=[0, 0])
    assert has_moments(forecast(bound, {"x": [1]}, {"b": 3})["y"], [3], [37])
    assert has_moments(forecast(bound, {"x": [1], "m": [5]}, {"b": 3})["y"], [15], [1])


@pytest.mark.parametrize(
    ("text", "point", "chances"),
    [
        (
            'b ~ Flat(); observe y ~ OrderedProbit(b * x, [0, 1], levels=["c", "a", "b"])',
            0.4,
            np.diff(stats.norm.cdf([-np.inf, -0.8, 0.2, np.inf])),
        ),
        ("b[y] ~ Normal(0, sd=1); observe y ~ Categorical(logit=b * x)", [0.5, 0, -0.2], special.softmax([1, 0, -0.4])),
    ],
)
def test_labelled_outcomes(bind, forecast, text, point, chances):
    bound = bind(text, x=[0, 1, 2], y=list("abc"))
    draws = forecast(bound, {"x": [2], "y": ["?"]}, {"b": point})["y"]
    assert stats.chisquare(np.bincount(draws.ravel().astype(int)), chances * len(draws)).pvalue > 1e-6


def test_flags_and_weights_are_not_needed_and_do_not_censor(bind, forecast, has_moments):
    bound = bind("b ~ Flat(); observe y ~ Normal(b, sd=1, right_censored=c, weights=w)", y=[1, 2], c=[0, 1], w=[2, 3])
    assert has_moments(forecast(bound, {"c": [1, 1, 1]}, {"b": 4})["y"], [4] * 3, [1] * 3)


def test_new_draws_obey_truncation_far_in_a_tail(bind, forecast):
    bound = bind("b ~ Flat(); observe y ~ Normal(b, sd=1, lower=least)", y=[1, 2], least=[0, 0])
    draws = forecast(bound, {"least": [9]}, {"b": 0})["y"]
    assert stats.kstest(draws.ravel(), stats.truncnorm(9, np.inf).cdf).pvalue > 1e-6


def test_an_unseen_group_is_ordered(bind, forecast, has_moments):
    bound = bind("c[g] ~ Normal(0, sd=1, size=2, ordered=true); observe y ~ Normal(c[g, 1], sd=1)", g=["a"], y=[0])
    draws = forecast(bound, {"g": ["b"]}, {"c": [[0, 1]]}, ["c"])["c"][:, 1]
    assert (draws[:, 0] < draws[:, 1]).all()


@pytest.mark.parametrize(
    ("text", "point", "new", "message"),
    [
        (LINE.format("b * x"), 0, {"X": [1]}, "the new data have no x"),
        (LINE.format("b * x"), 0, {"x": [1, None]}, "x is missing in row 2"),
        (LINE.format("b * log(x)"), 0, {"x": [-1]}, "x is -1 in row 1"),
        ("b[x] ~ Normal(0, sd=1); observe y ~ Normal(b[x], sd=1)", [0, 0], {"x": [None]}, "x is missing in row 1"),
        ("b[x] ~ ZeroSumNormal(sd=1); observe y ~ Normal(b[x], sd=1)", [0, 0], {"x": [3]}, "no value for 3"),
        ("b[x] ~ Flat(); observe y ~ Normal(b[x], sd=1)", [0, 0], {"x": [3]}, "improper prior"),
        ("b[x] ~ RandomWalk(sd=1); observe y ~ Normal(b[x], sd=1)", [0, 0], {"x": [0]}, "not times in order"),
        ("b[x] ~ RandomWalk(sd=1); observe y ~ Normal(b[x], sd=1)", [0, 0], {"x": [1e12]}, "even steps"),
        ("b ~ Flat(size=3); observe y ~ Normal(b[x], sd=1)", [0, 0, 0], {"x": [3]}, "from 0 to 2"),
        ("b ~ Flat(size=2); observe y ~ Normal(b, sd=x)", [0, 0], {"x": [3]}, r"size=len\(column\)"),
        ("b ~ Flat(); observe y ~ Normal(0, sd=b * x)", 1, {"x": [-1]}, "sd must be positive"),
        ("b ~ Flat(); observe y ~ Binomial(x, b)", 0.5, {"x": [1e300]}, "too large"),
    ],
)
def test_refusals(bind, forecast, text, point, new, message):
    with pytest.raises(bp.Error, match=message):
        forecast(bind(text, x=[1, 2], y=[0, 1]), new, {"b": point})


def test_a_result_too_large_for_this_machine_is_refused(monkeypatch):
    monkeypatch.setattr(forward, "_memory", lambda: 2**30)
    with pytest.raises(bp.SettingError, match=r"0\.6 GiB; the limit is 0\.5 GiB, half of this machine's memory"):
        bp.Model("a ~ Normal(0, sd=1, size=20000)").prior_predictive({})


def test_a_group_may_be_called_chain(tmp_path):
    model = bp.Model("a[chain] ~ Normal(0, sd=1)\nobserve y ~ Normal(a[chain], sd=1)")
    model.fit({"chain": ["Aldi", "Lidl"], "y": [0, 1]}, seed=1).save(tmp_path / "fit.nc")
    fit = bp.load(tmp_path / "fit.nc")
    a = fit.idata.posterior.a
    assert (a.sizes["chain"], list(a[a.dims[2]])) == (4, ["Aldi", "Lidl"])
    assert fit.predict({"chain": ["Spar"]}).y.sizes["row"] == 1
