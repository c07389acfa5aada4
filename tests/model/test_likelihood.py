"""Modifiers, gaps, labels and updates, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.data import read
from bayes_pp.model.updating import with_more

N, P = stats.norm(1.5, 2), stats.poisson(1.5)
DATA = {"y": [1, 2, 4], "flag": [False, True, False], "top": [1, 3, np.inf], "w": [2, 0, 0.5], "gappy": [1, None, 4]}
DATA |= {"Y": [[1, 2], [None, None], [3, 1]], "x": [0.0, 1.0, 3.0]}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("y ~ Normal(a, sd=2, right_censored=flag)", [N.pdf(1), N.sf(2), N.pdf(4)]),
        ("y ~ Normal(a, sd=2, left_censored=y < 2, right_censored=y > 3)", [N.cdf(1), N.pdf(2), N.sf(4)]),
        ("y ~ Normal(a, sd=2, censored_up_to=top)", [N.pdf(1), N.cdf(3) - N.cdf(2), N.sf(4)]),
        ("y ~ Poisson(a, right_censored=flag)", [P.pmf(1), P.sf(1), P.pmf(4)]),
        ("y ~ Poisson(a, censored_up_to=top)", [P.pmf(1), P.pmf(2) + P.pmf(3), P.sf(3)]),
        ("y ~ Normal(a, sd=2, weights=w)", [N.pdf(1) ** 2, N.pdf(4) ** 0.5]),
        ("y ~ Normal(a, sd=2, weights=w, right_censored=y > 3)", [N.pdf(1) ** 2, N.sf(4) ** 0.5]),
        ("y ~ Normal(a, sd=2, lower=0, left_censored=flag)", [N.pdf(1), N.cdf(2) - N.cdf(0), N.pdf(4), N.sf(0) ** -3]),
        ("y ~ Normal(a, sd=2, upper=top)", [*N.pdf([1, 2, 4]), 1 / N.cdf(1), 1 / N.cdf(3)]),
        ("y ~ Poisson(a, lower=0.5)", P.pmf([1, 2, 4]) / P.sf(0)),
        ("y ~ ZeroInflatedPoisson(a, p_zero=0.3, lower=0.5)", P.pmf([1, 2, 4]) / P.sf(0)),
        ("gappy ~ Normal(a, sd=2)", N.pdf([1, 4])),
        ("gappy ~ Normal(a * gappy / gappy, sd=2)", N.pdf([1, 4])),
        ("Y ~ MvNormal(a, cov=4 * identity(2))", N.pdf([1, 2, 3, 1])),
        ("Y ~ Normal(a * x, sd=2)", stats.norm([0, 0, 4.5, 4.5], 2).pdf([1, 2, 3, 1])),
        ("gappy ~ GaussianProcess(a, cov=white_noise(x, sd=2))", N.pdf([1, 4])),
        ("y ~ RandomWalk(sd=2, drift=a)", N.pdf([1, 2])),
        ("x ~ Gamma(a, rate=2, weights=x > 0)", stats.gamma(1.5, scale=0.5).pdf([1, 3])),
    ],
)
def test_likelihood(bind, likelihood, line, expected):
    assert likelihood(bind(f"a ~ Flat(); observe {line}", **DATA), a=1.5) == pytest.approx(np.log(expected).sum())


def test_gaps_are_counted_and_do_not_shift_lags(bind, likelihood):
    bound = bind(
        "a ~ Flat(); later = y[1:]; observe later ~ Normal(a * x[:-1], sd=2)", y=[0, 1, None, 4], x=[1, 9, 2, 9]
    )
    assert likelihood(bound, a=1.5) == pytest.approx(stats.norm([1.5, 3], 2).logpdf([1, 4]).sum())
    assert bound.notes == ("1 missing value of later left out.",)


def test_an_ordered_vector_keeps_its_factorial(bind):
    prior = bind("c ~ Normal(1.5, sd=2, size=3, ordered=true)").log_prior()
    assert g.evaluate([prior], {"c": [0, 1, 2]})[0] == pytest.approx(np.log(6) + N.logpdf([0, 1, 2]).sum())
    assert g.evaluate([prior], {"c": [0, 2, 1]})[0] == -np.inf


@pytest.mark.parametrize(
    ("y", "levels"),
    [
        ([2, 0, 0], [2, 0, 0]),
        ([3, 1, 2], [2, 0, 1]),
        ([1, -1, 0], [2, 0, 1]),
        ([10, 0, 5], [2, 0, 1]),
        (pd.Categorical(["10", "2", "5"]), [2, 0, 1]),
        (pd.Categorical(["high", "low", "low"], ["low", "middle", "high"], ordered=True), [2, 0, 0]),
    ],
)
def test_ordinal_levels(bind, likelihood, y, levels):
    chances = np.diff([0, *special.expit([-1.5, -0.5]), 1])
    bound = bind("a ~ Flat(); observe y ~ OrderedLogistic(a, [0, 1])", y=y)
    assert likelihood(bound, a=1.5) == pytest.approx(np.log(chances[levels]).sum())


@pytest.mark.parametrize("text", ["a ~ Flat(); observe y ~ OrderedLogistic(a, [0, 1])", "a[y] ~ RandomWalk(sd=1)"])
def test_the_alphabet_is_no_declared_order(bind, text):
    with pytest.raises(bp.DataError, match="order"):
        bind(text, y=pd.Series(["low", "middle", "high"], dtype="category"))


@pytest.mark.parametrize("logit", ["X @ b", '{"v": X @ b["v"], "u": X @ b["u"]}', '[X @ b["u"], X @ b["v"]]'])
def test_softmax_with_a_vector_for_each_outcome(bind, likelihood, logit):
    x, b = np.array([[1, 2], [0.5, -1]]), np.array([[0.3, 0.1], [-0.2, 0.7]])
    bound = bind(f"b[y] ~ Normal(0, sd=1, size=2); observe y ~ Categorical(logit={logit})", X=x, y=["v", "u"])
    assert likelihood(bound, b=b) == pytest.approx(special.log_softmax(x @ b.T, axis=1)[[0, 1], [1, 0]].sum())


def test_rows_and_columns_of_a_square_matrix_cross(bind, likelihood):
    text = "able ~ Flat(size=len(Y)); hard[Y] ~ Flat(); observe Y ~ Normal(able - hard, sd=1)"
    expected = stats.norm([[1, -2], [2, -1]]).logpdf([[1, 2], [3, 4]]).sum()
    assert likelihood(bind(text, Y=[[1, 2], [3, 4]]), able=[1, 2], hard=[0, 3]) == pytest.approx(expected)


def test_the_columns_of_a_matrix_pair_with_other_data(bind, likelihood):
    bound = bind("b[X] ~ Flat(); observe y ~ Normal(b, sd=1)", X=np.ones((3, 2)), y=[1, 2])
    assert likelihood(bound, b=[0, 3]) == pytest.approx(stats.norm.logpdf([1, -1]).sum())


def test_groups_of_one_size_are_told_apart_by_name(bind, likelihood):
    bound = bind(
        "a[g] ~ Flat(); b[h] ~ Flat(); c = a + b; observe y ~ Normal(c[g, h], sd=1)", g=[10, 9], h=["u", "v"], y=[0, 0]
    )
    assert bound.unknowns["a"].element_names() == ["a[9]", "a[10]"]
    assert likelihood(bound, a=[1, 2], b=[3, 5]) == pytest.approx(stats.norm.logpdf([5, 6]).sum())


def test_coefficients_are_labelled_by_their_columns(bind):
    bound = bind("X = [age, dose]; b[X] ~ Flat(); observe y ~ Normal(X @ b, sd=1)", age=[1, 2], dose=[0, 1], y=[0, 0])
    assert bound.unknowns["b"].element_names() == ["b[age]", "b[dose]"]


def test_a_label_is_imputed(bind, likelihood):
    text = 'impute g ~ Table({"u": 0.2, "v": 0.8}); a[g] ~ Flat(); observe y ~ Normal(a[g], sd=1)'
    bound = bind(text.replace("a[g] ~ Flat()", 'b ~ Flat(); a = {"u": 0, "v": b}'), g=["u", None], y=[0, 0])
    assert likelihood(bound, b=3, g=[1]) == pytest.approx(np.log(0.2) + stats.norm.logpdf([0, 3]).sum())


def test_only_values_that_do_not_run_along_rows_are_reported(bind):
    bound = bind(
        "a ~ Flat(); twice = 2 * a; m = a * x; c = mean(x); observe y ~ Normal(m + c, sd=1)", x=[1, 2], y=[0, 0]
    )
    assert list(bound.reported) == ["a", "twice"]


@pytest.mark.parametrize(
    ("line", "first", "more", "batch"),
    [
        ("y ~ Normal(a, sd=1)", {"y": 1}, {"y": [2, 3]}, {"y": [1, 2, 3]}),
        ("y ~ Binomial(n, a)", {"y": 1, "n": 4}, {"y": 2, "n": 9}, {"y": [1, 2], "n": [4, 9]}),
        ("y ~ Binomial(n, a)", {"y": 1, "n": 4}, {"y": 2}, {"y": [1, 2], "n": 4}),
        ("y ~ Normal(a * center(x), sd=1)", {"y": [1], "x": [1]}, {"y": 2, "x": 5}, {"y": [1, 2], "x": [1, 5]}),
        ("y ~ Normal(a, sd=1, weights=w)", {"y": [1], "w": [2]}, {"y": [2], "w": [3]}, {"y": [1, 2], "w": [2, 3]}),
        ("y ~ Poisson(a, right_censored=c)", {"y": 1, "c": 0}, {"y": 2, "c": 1}, {"y": [1, 2], "c": [0, 1]}),
        ("y ~ Multinomial(3, [a, 1 - a])", {"y": [1, 2]}, {"y": [3, 0]}, {"y": [[1, 2], [3, 0]]}),
        ("y ~ Multinomial(3, [a, 1 - a])", {"y": [[1, 2]]}, {"y": [3, 0]}, {"y": [[1, 2], [3, 0]]}),
        ("y ~ Autoregression(a, sd=1)", {"y": [1, 2]}, {"y": 5}, {"y": [1, 2, 5]}),
        ("y ~ Normal(a, sd=1); observe z ~ Poisson(a)", {"y": [1], "z": [2]}, {"z": [0]}, {"y": [1], "z": [2, 0]}),
    ],
)
def test_an_update_is_one_batch(bind, likelihood, line, first, more, batch):
    text = f"a ~ Beta(2, 2); observe {line}"
    updated = bp.Model(text.replace("; ", "\n"))._bind(with_more(bind(text, **first), read(more)))
    assert likelihood(updated, a=0.3) == pytest.approx(likelihood(bind(text, **batch), a=0.3))


@pytest.mark.parametrize(
    ("more", "message"),
    [({"x": [1]}, "have no y"), ({"y": [1]}, "have no x"), ({"y": [1], "x": [1], "s": 9}, "s is a setting")],
)
def test_an_update_is_refused(bind, more, message):
    with pytest.raises(bp.DataError, match=message):
        with_more(bind("a ~ Normal(0, sd=s); observe y ~ Normal(a * x, sd=1)", x=[1], y=[1], s=2), read(more))


ARMS = {"y": [1, 2, 7, 4], "x": [3, 1, 0, 2], "arm": ["a", "b", "a", "a"], "kept": [True, False, True, True]}


@pytest.mark.parametrize("condition", ['arm == "a"', "kept", "x > 1 or y == 7"])
def test_a_condition_picks_rows(bind, likelihood, forecast, condition):
    bound = bind(f"b ~ Flat(); c = {condition}; own = y[c]; observe own ~ Normal(b * x[c], sd=1)", **ARMS)
    assert likelihood(bound, b=0.5) == pytest.approx(stats.norm.logpdf([1, 7, 4], [1.5, 0, 1]).sum())
    new = {"x": [0, 50], "y": [0, 0], "arm": ["b", "a"], "kept": [False, True]}
    assert forecast(bound, new, {"b": 2.0})["own"].mean(axis=0) == pytest.approx([100], abs=0.03)


def test_a_condition_chooses_between_two_values(bind, likelihood, forecast):
    bound = bind("b ~ Flat(); observe y ~ Normal(b * pair[x > 1], sd=1)", **ARMS, pair=[2, 5])
    assert likelihood(bound, b=1) == pytest.approx(stats.norm.logpdf(ARMS["y"], [5, 2, 2, 5]).sum())
    assert forecast(bound, {"x": [9, 0]}, {"b": 1.0})["y"].mean(axis=0) == pytest.approx([5, 2], abs=0.03)


@pytest.mark.parametrize(
    ("line", "data", "message"),
    [
        ("v = y[x > 5]", {}, "holds in no row"),
        ("v = y[x > b]", {}, "condition on data"),
        ("v = y[x > 0]", {"x": [1, None, 1, 1]}, "x is missing in row 2"),
        ("v = y[x > 0]", {"x": [1, 0, 1]}, "lengths differ"),
        ("v = y[x > 0]", {"x": [1, 0], "y": [1, 2]}, "could pick rows or choose"),
        ("observe y ~ Normal(b * x / sd(x), sd=1)", {"x": [2] * 4}, "divides by zero"),
        ("k = x * 100; observe k ~ Poisson(b)", {"x": [0.07]}, r"7\.000000000000001"),
        ("observe x ~ Categorical([b, 1 - b])", {"x": [1, 2]}, "count from 0"),
    ],
)
def test_slips_in_reading_columns_are_named(bind, line, data, message):
    with pytest.raises(bp.Error, match=message):
        bind(f"b ~ Beta(1, 1); {line}", **ARMS | data)


def test_a_length_that_counts_gaps_is_noted(bind):
    text = "p ~ Beta(1, 1); k = sum(y); observe k ~ Binomial(len(y), p)"
    assert "len counts" in bind(text, y=[1, None, 0]).notes[0]
    assert not bind(text, y=[1, 0]).notes


@pytest.mark.parametrize("form", [np.asarray, pd.Categorical, lambda x: x.tolist()])
def test_float32_matches_the_decimals_that_it_prints_as(bind, likelihood, forecast, form):
    text = "a[g] ~ Flat(); observe y ~ Normal(a[g] + (g == 0.1) + 2 * (g <= 0.3), sd=1)"
    bound = bind(text, g=form(np.array([0.1, 0.3], np.float32)), y=[0, 0])
    assert likelihood(bound, a=np.zeros(2)) == pytest.approx(stats.norm.logpdf([3, 2]).sum())
    point = {"a": np.array([10.0, 20.0])}
    assert forecast(bound, {"g": [0.3, 0.1]}, point)["y"].mean(axis=0) == pytest.approx([22, 13], abs=0.03)
    assert with_more(bound, read({"g": [0.1], "y": [0]})).find("g").labels().names == ("0.1", "0.3")


def test_a_density_may_be_zero_on_one_branch():
    model = bp.Model("p ~ Density(where(p < 0.5, 0, 1), lower=0, upper=1)\nobserve w ~ Binomial(9, p)")
    whole = stats.beta(7, 4)
    assert model.exact({"w": 6}).posterior["p"].cdf(0.7) == pytest.approx(1 - whole.sf(0.7) / whole.sf(0.5), abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "ends"),
    [
        ("where(p < 0.5, 0, 1), lower=0, upper=1", (0.5, 1)),
        ("(p > 0.2) * (p < 0.6)", (0.2, 0.6)),
        ("max(0, 1 - abs(p))", (-1, 1)),
        ("(p < 0.2) + (p > 0.6), lower=0, upper=1", (0, 1)),
        ("exp(-1e6 * (p - 3)^2)", (-np.inf, np.inf)),
    ],
)
def test_a_density_is_bounded_where_it_ends(formula, ends):
    assert bp.Model(f"p ~ Density({formula})").exact().prior["p"].support() == ends


def test_a_g_prior_shrinks_least_squares_by_a_known_share():
    X, y = np.array([[1, 0], [1, 1], [1, 2], [1, 5]]), np.array([1, 2, 2, 7])
    model = bp.Model("b ~ MvNormal(0, cov=3 * inverse(transpose(X) @ X))\nobserve y ~ Normal(X @ b, sd=1)")
    posterior = model.exact({"X": X, "y": y}).posterior
    assert [posterior[f"b[{i}]"].mean() for i in (0, 1)] == pytest.approx(0.75 * np.linalg.lstsq(X, y)[0])
    with pytest.raises(bp.DataError, match="positive definite"):
        model.exact({"X": X[:, [1, 1]] * [0.1, 0.3], "y": y})


def test_median_and_variance_skip_gaps_and_keep_their_fitted_values():
    model = bp.Model("a ~ Normal(median(y), var=var(y))\nobserve y ~ Normal(a * (x - median(x)), sd=1)")
    exact = model.exact({"y": [1, None, 2, 9], "x": [0, 1, 3, 8]})
    assert (exact.prior["a"].mean(), exact.prior["a"].var()) == pytest.approx((2, 19))
    assert exact.prior_predictive("y", {"x": 5}).mean() == pytest.approx(2 * (5 - 2))
