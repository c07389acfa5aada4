"""Bad programs and bad data, each with its message. Semicolons end lines here."""

import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp import limits

A = "a ~ Normal(0, sd=1); "

PROGRAMS = [
    ("", "no unknown"),
    ("a ~ Normal(0, sd=1", "( is never closed"),
    ("a ~ Normal(0, sd=1; b ~ Flat()", "line 1, column 11: this ( is never closed"),
    ("models/coin.bpp", "Model.from_file"),
    ("a ~", "ends too soon"),
    (A + "b = a +; 2", "put the expression in brackets"),
    (A + "b <- a", "Write = in place of <-"),
    (A + "b = 2 a", "A product needs *"),
    (A + "b = a + x y", "A product needs *"),
    (A + "b = a(1 + x)", "A product needs *"),
    (A + "b = a; + x", "put the expression in brackets"),
    (A + "b = a + or", "like a keyword"),
    (A + "b = a // slope", "A comment starts with #"),
    (A + "b = 0·05 * a", "decimal point"),
    (A + "b = 10² * a", "power with ^"),
    (A + "b = X %*% a", "matrices with @"),
    (A + "b = X' * a", "transpose(X)"),
    (A + "b = |a|", "abs(x)"),
    (A + "b = probit(a)", "on the other side"),
    (A + "b[1] = a", "a whole vector"),
    (A + "logit(p[i]) <- a", "p = inv_logit(...)"),
    (A + "observe y[i] ~ Normal(a, sd=1)", "Leave out the index"),
    (A + "y ~ Normal(a, sd=1, observed=y)", "Start the line with `observe`"),
    ("model {; a ~ dnorm(0, 1); }", "no blocks"),
    ("a ~ Normal(0, sd=1) T(0,)", "Truncate with lower="),
    ("a ~ pm.Normal(0, sd=1)", "Write Normal(...)"),
    ("a = Normal(0, sd=1)", "with ~ and not ="),
    ("a ~ Uniform[0, 1]", "needs round brackets"),
    ("a ~ Half-Cauchy(5)", "Did you mean HalfCauchy?"),
    ("a ~ double_exponential(0, 1)", "Did you mean Laplace?"),
    ("a ~ LogitNormal(0, 1)", "its logit a line of its own, with the family Normal"),
    (A + "b = Sepal.Length", "backticks"),
    (A + 'b = "x', "second quote"),
    (A + "b = a & 1", "Write `and`"),
    (A + "b = 1e999", "too large"),
    (A + "for i in 1:3", "no loops"),
    (A + "observe y | a ~ Normal(a, sd=1)", "did not expect |"),
    (A + "observe log(y) ~ Normal(a, sd=1)", "log_y = log(y)"),
    (A + 'b = {"x": 1, "x": 2}', "x is in this table twice"),
    (A + "b = {a: 1}", "key must be a label"),
    ("a ~ Normal(0, 2)", "Normal(mean, sd=) or Normal(mean, var=) or Normal(mean, precision=)"),
    ("a ~ Gamma(2, 3)", "must be named"),
    ("a ~ Beta(1, 2, 3, 4, 5)", "this argument of Beta is one too many"),
    ("a ~ Normal(0, sd=1, var=1)", "cannot take sd together with var"),
    ("a ~ Normal(0)", "needs sd, or var, or precision"),
    ("a ~ Normal(0, sd=0,5)", "without a name follows a named one"),
    ("a ~ Normal(0, sd=1, sigma=1)", "sd is given twice"),
    ("a ~ HalfNormal(sigma=1)", "Write HalfNormal(scale=)"),
    ("a ~ Nromal(0, sd=1)", "Did you mean Normal?"),
    ("a ~ dnorm(0, 1)", "Did you mean Normal?"),
    ("a ~ Flat", "needs round brackets"),
    ("a ~ 3", "write = and not ~"),
    (A + "b = Normal(0, sd=1)", "is a family, not a value"),
    (A + "b = lg(a)", "Did you mean log?"),
    (A + "b = sigmoid(a)", "Did you mean inv_logit?"),
    (A + "logit(p) = a", "p = inv_logit(...)"),
    (A + "b = a % 2", "a remainder"),
    (A + "observe y ~ Normal(a if x else 0, sd=1)", "Write where("),
    (A + "observe y ~ Normal(2 a, sd=1)", "A product needs *"),
    (A + "b = log(a, 2)", "Write log(x)"),
    (A + 'b = __import__("os")', "no function named __import__"),
    ("a ~ Normal(0, sd=1, weights=2)", "belongs on the outermost family of an `observe` line"),
    (A + "observe y ~ Normal(a, sd=1, size=3)", "belongs on the outermost family of an unknown"),
    (A + "a = 2", "already defined on line 1"),
    (A + "observe y ~ Poisson(1); observe y ~ Poisson(2)", "already observed on line 2"),
    ("a ~ Normal(b, sd=1); b = 2 * a", "a → b → a"),
    (A + "observe a ~ Normal(0, sd=1)", "makes it depend on unknowns"),
    (A + "observe y ~ Normal(0, sd=1, weights=a)", "weights= cannot depend on the unknown a"),
    (A + "b ~ Density(exp(-a * b), lower=0)", "a Density cannot depend on the unknown a"),
    ("draw ~ Flat()", "Choose another name"),
    ("a ~ Normal(0, sd=-2)", "sd must be positive, but is -2"),
    ("a ~ Normal(log(0), sd=1)", "must be finite"),
    ("a ~ Binomial(2.5, 0.5)", "whole number"),
    ("a ~ Uniform(2, 1)", "lower must be below upper"),
    ("a ~ Beta(2, 2, lower=3)", "no value is both at least 3 and at most 1"),
    ("a ~ VonMises(0, concentration=1, lower=0)", "cannot be truncated"),
    ('H ~ Table({"A": 0.5, "B": 0.3})', "sum 0.8"),
    ("H ~ Table([0.5, 0.5])", "Table takes labels"),
    ('H ~ Table({"A": 0.5, "B": 0.5}); b = {"A": 1}[H]', "B is not a label"),
    ('H ~ Table({"A": 0.5, "B": 0.5}); b = H + 1', "not a label such as A"),
    ('H ~ Table({"A": 0.5, "B": 0.5}); b = H == "C"', "C is not a label"),
    ("k ~ Bernoulli(0.5); b ~ Bernoulli([0.5, 1.5][k])", "for every value of k"),
    ("k ~ DiscreteUniform(0, 2); b = [1, 2][k]", "this can be 2"),
    (A + "b = [1, 2][a]", "could be anything"),
    (A + "b = a[0]", "cannot be indexed"),
    (A + "b = [1, 2] + [1, 2, 3]", "lengths differ"),
    (A + "b = [1, 2][::0]", "step cannot be 0"),
    (A + "b = a @ a", "Use * for single numbers"),
    ("a ~ Categorical(logit=1)", "must be a list"),
    ("a ~ Normal(0, sd=1, size=0)", "size= must be from 1"),
    ("a ~ Normal(0, sd=1, size=1.5)", "one whole number"),
    ("a ~ Normal(0, sd=1, ordered=true)", "Give its length"),
    ("a ~ Normal([0, 1], sd=1, ordered=true)", "identically distributed"),
    ("a ~ Mixture([0.5, 0.5], [Poisson(1), Normal(0, sd=1)])", "of one kind"),
    ("a ~ Mixture([0.5, 0.5], [Normal(0, sd=1), MvNormal(0, cov=identity(2))])", "of one kind"),
    ("a ~ Mixture([0.5, 0.5], [Poisson(1)])", "2 weights for 1"),
    ("a ~ MvNormal([0, 0], cov=[[1, 2], [2, 1]])", "positive definite"),
    ("a ~ MvNormal([0, 0], cov=1)", "must be a matrix"),
    ("a ~ LKJ([1, 2], size=3)", "eta must be a single number"),
    ("a ~ LKJ(2)", "Give its length with size="),
    ("a ~ Wishart(1, scale=identity(3))", "df must exceed"),
    ("a ~ Autoregression([0.5, 0.1], sd=1, size=5)", "Give start_sd="),
    ("a ~ OrderedLogistic(0, [1, 0])", "must be increasing"),
]

DATA = {"y": [1, 2, 4], "x": [0.5, 0, -1], "two": [1, 2], "gappy": [1, None, 2], "g": list("nns"), "none": [None] * 3}
DATA |= {"day": ["31/01/2024", "01/02/2024"], "left": ["a, b", "a"], "right": ["c", "b, c"]}
FITS = [
    (A + "observe Y ~ Normal(a, sd=1)", "Did you mean y?"),
    (A + "y ~ Normal(a, sd=1)", "write `observe y ~ ...`"),
    (A + "observe x ~ Poisson(exp(a))", "x is 0.5 in row 1"),
    (A + "observe y ~ Binomial(3, inv_logit(a))", "y is 4 in row 3, but as Binomial data, y must be at most 3"),
    (A + "observe x ~ LogNormal(a, sdlog=1)", "x is 0 in row 2, but as LogNormal data, x must be above 0"),
    (A + "observe x ~ HurdlePoisson(exp(a), p_zero=0.5)", "as HurdlePoisson data, x must be a whole number"),
    (A + "observe y ~ Normal(a, sd=1, lower=2)", "must be at least 2"),
    (A + "observe y ~ Normal(a, sd=x)", "x is 0 in row 2, but Normal's sd must be positive"),
    (A + "z = log(x); observe z ~ Normal(a, sd=1)", "x is 0 in row 2"),
    (A + "observe y ~ Normal(a * gappy, sd=1)", "gappy is missing in row 2"),
    (A + "observe y ~ Normal(a * (gappy > 1), sd=1)", "gappy is missing in row 2"),
    (A + "observe y ~ Normal(a * g, sd=1)", 'g must hold numbers, but row 1 is "n"'),
    (A + "observe y ~ Normal(a * two, sd=1)", "3 rows (y) against 2 rows (two)"),
    (A + 'observe y ~ Normal(a * (g == "N"), sd=1)', "Did you mean n?"),
    (A + 'observe y ~ Normal({"n": a}[g], sd=1)', "g is s in row 3"),
    (A + 'observe y ~ Normal({"n": a}[none], sd=1)', "none is missing in row 1"),
    (A + "observe y ~ Flat()", "needs a proper family"),
    (A + "observe y ~ Normal(a, sd=1, weights=x)", "x is -1 in row 3, but weights= must be zero or more"),
    (A + "observe y ~ Normal(a, sd=1, right_censored=y)", "must be 0 or 1"),
    (A + "observe y ~ Normal(a, sd=1, right_censored=1, left_censored=1)", "only one way"),
    (A + "observe y ~ Normal(a, sd=1, censored_up_to=x)", "must not be below y"),
    (A + "observe y ~ Multinomial(6, softmax([a, 0, 0]))", "must sum to n"),
    (A + "observe g ~ OrderedLogistic(a, [0])", 'levels=["n", "s", ...]'),
    (A + 'observe g ~ OrderedLogistic(a, [0], levels=["n", "e"])', "s is not a label of g"),
    (A + "observe y ~ OrderedLogistic(a, [0])", "y has 3 levels, but its family is given 2"),
    (A + "observe y ~ Autoregression(a, sd=1, intercept=x)", "cannot change from row to row"),
    (A + "observe y ~ GaussianProcess(a, cov=exp_quad(gappy, sd=1, length=1))", "gappy is missing in row 2"),
    (A + "observe y ~ Normal(bspline(x, size=5) @ [a, a, a, a, a], sd=1)", "as many distinct points"),
    ("a[g] ~ Normal(x, sd=1)", "x must be constant within each g, but varies in n"),
    ("a[g] ~ Normal(two, sd=1)", "Give it as a column beside g"),
    ("a[g] ~ Flat(); observe y ~ Normal(a, sd=1)", "Index it by label"),
    ("a[g] ~ Flat(); observe y ~ Normal(a[0], sd=1)", "0 is not a label"),
    ("a[gappy] ~ Flat(); observe y ~ Normal(a[gappy], sd=1)", "gappy is missing in row 2"),
    ("a[none] ~ Flat()", "every label of none is missing"),
    ("a[g, y] ~ Flat(); observe x ~ Normal(a[g], sd=1)", "indexed by 2 labels together"),
    ("a[g, y] ~ RandomWalk(sd=1)", "one column of times"),
    ("a[g] ~ RandomWalk(sd=1)", "not times in order"),
    ("a[day] ~ RandomWalk(sd=1)", "not times in order"),
    ("a[left, right] ~ Flat()", "read the same"),
    ("a[y] ~ RandomWalk(sd=1)", "goes from 1 to 2, but from 2 to 4"),
    ("a[g] ~ Flat(size=2); observe y ~ Normal([x, x] @ a[g], sd=1)", "sum(X * b[group], axis=1)"),
    (
        "a ~ Flat(size=4); observe x ~ Normal(a[y], sd=1)",
        "y is 4 in row 3, but an index of a must be a whole number from 0 to 3",
    ),
]

PAST_LIMITS = {
    "characters": "#" * (limits.MODEL_CHARACTERS + 1),
    "lines": "".join(f"a{i} ~ Flat()\n" for i in range(limits.MODEL_LINES + 1)),
    "brackets": A + "b = " + "exp(" * 20_000 + "a" + ")" * 20_000,
    "signs": A + "b = " + "-" * 50_000 + "a",
    "definitions": "a0 ~ Flat(); " + "".join(f"a{i + 1} = a{i} + a{i}; " for i in range(900)),
    "size": "a ~ Flat(size=1e12)",
    "sizes": "a ~ Flat(size=[10000, 10000])",
    "matrix": "a ~ LKJ(1, size=1000000)",
    "identity": A + "b = identity(1e9)",
    "kernel": A + "b = exp_quad(long, sd=a, length=1)",
    "spline": A + "b = bspline(long, size=50000)",
    "groups": "a[long] ~ Flat(); b = a * long",
}


def message(text, data):
    with pytest.raises(bp.Error) as caught:
        model = bp.Model(text.replace("; ", "\n"))
        if data is not None:
            model._bind(data)
    return caught.value


@pytest.mark.parametrize(("text", "words"), PROGRAMS)
def test_a_bad_program_needs_no_data_to_be_refused(text, words):
    error = message(text, None)
    assert isinstance(error, bp.ModelError)
    assert words in str(error)


@pytest.mark.parametrize(("text", "words"), FITS)
def test_data_that_do_not_fit(text, words):
    error = message(text, DATA)
    assert words in str(error)
    assert isinstance(error, bp.DataError) or " in row " not in words
    assert error.line


@pytest.mark.parametrize("case", PAST_LIMITS)
def test_limits(case):
    error = message(PAST_LIMITS[case], {"long": np.arange(100_000)})
    assert any(words in error.message for words in ("the limit is", f"more than {limits.NESTING}", "from 1 to"))


def test_an_error_points_at_its_place():
    error = message("# A comment; a ~ Normal(0, sdd=1)", None)
    assert (error.line, error.column) == (2, 15)
    assert error.excerpt == "    a ~ Normal(0, sdd=1)\n" + " " * 18 + "^^^"
    assert error.fix.startswith("Did you mean sd=?")


def test_nesting_just_within_the_limit_is_read():
    depth = limits.NESTING - 2
    for opening, closing in (("abs(", ")"), ("(1 + ", ")"), ("v[", "]"), ("sum(", ")"), ("(0 <= ", " < 2)")):
        text = f"a ~ Bernoulli(0.5)\nb ~ Normal({opening * depth}a{closing * depth}, sd=1)"
        assert list(bp.Model(text)._bind({"v": [0, 1]}).unknowns) == ["a", "b"]
