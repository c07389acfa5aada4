"""Formulas are held to the numbers twice: as expressions, and as the text that is printed."""

import re

import numpy as np
import pytest
import sympy as sp
from scipy import stats
from sympy.parsing.sympy_parser import implicit_multiplication, parse_expr, standard_transformations

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.exact import forms
from bayes_pp.families import FAMILIES
from bayes_pp.report.formulas.laws import DENSITIES
from bayes_pp.report.formulas.printing import written

MANY = np.random.default_rng(0).gamma(3, 1, 200).round(2)
CONJUGATE = [
    ("Normal(2, var=4)", "Normal(t, var=9)", 5),
    ("Normal(-1, sd=0.3)", "Normal(1 - 2 * t, precision=3)", -1.37),
    ("Normal(0, sd=2)", "LogNormal(t, sdlog=0.5)", 2),
    ("Density(2 * t, lower=0, upper=1)", "Binomial(5, t)", 2),
    ("Density(t^2 * (1 - t), lower=0, upper=1)", "Bernoulli(t)", 0),
    ("Beta(0.5, 0.5)", "Bernoulli(1 - t)", 1),
    ("Uniform(0, 1)", "Binomial(1000, t)", 420),
    ("Beta(2, 3)", "Geometric(t)", 4),
    ("Beta(2, 3)", "NegativeBinomial(successes=4, p=t)", 3),
    ("Gamma(2, scale=3)", "Poisson(2.5 * t)", 4),
    ("Exponential(rate=2)", "Exponential(rate=t)", 0.7),
    ("Gamma(3, rate=2)", "Gamma(2.5, rate=t)", 1.1),
    ("Gamma(3, rate=2)", "Normal(1, precision=t)", -0.4),
    ("InverseGamma(3, scale=2)", "Normal(0, var=t)", 1.5),
]
OTHERS = [
    ("Normal(0, sd=5)", "Normal(t, sd=2)", MANY[:7]),
    ("Normal(0, sd=5)", "Normal(t, sd=2)", MANY),
    ("Gamma(2, rate=1)", "Poisson(t)", MANY.round()),
    ("Gamma(2, rate=1)", "Exponential(rate=t, right_censored=x > 4)", MANY[:20]),
    ("Beta(2, 2)", "Bernoulli(t)", MANY > 3),
    ("Beta(2, 2, lower=0.5)", "Binomial(10, t)", 4),
    ("Mixture([0.3, 0.7], [Beta(2, 4), Beta(6, 3)])", "Binomial(10, t)", 4),
    ("Pareto(shape=2, minimum=1)", "Uniform(0, t)", [2.5, 3, 0.4]),
    ("Uniform(0, 10)", "Normal(t, sd=1)", 9),
    ("Gamma(1/4, rate=1)", "Normal(0, var=t)", 0.5),
    ("Cauchy(0, 2)", "StudentT(4, t, scale=1)", [1, 2.5]),
    ("Laplace(0, scale=1)", "Binomial(8, logit=t)", 6),
    ("HalfNormal(scale=2)", "Weibull(shape=2, scale=t)", 1.3),
    ("Density(sin(t)^2, lower=0, upper=pi)", "Poisson(t)", 2),
    ("Normal(0, sd=1)", "Table({1: inv_logit(t), 2: 1 - inv_logit(t)})", 2),
]


def model_of(prior, law):
    return bp.Model(f"t ~ {prior}\nobserve x ~ {law}")


def read_back(text, **values):
    """The printed text as a number."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda found: f"**({found[0]})", re.sub(r"\s*\bd[tx]\b", "", text) or "1")
    text = re.sub(r"√([\d.]+|[tπx])", r"√(\1)", text)
    text = re.sub(r"\|(.*?)\|", r" Abs(\1)", text)
    text = re.sub(r"1\[(.*?)\]", r" holds(\1)", text)
    text = re.sub(r"(?<=[\w)!]) (?=\()", "*", text)
    signs = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−×·", "0123456789--**", strict=True))
    text = text.translate(str.maketrans(signs | {"^": "**", "√": " sqrt", "π": " pi", "≥": ">=", "≤": "<="}))
    names = {name: sp.Symbol(name) for name in values}
    names |= {"C": sp.binomial, "Γ": sp.gamma, "holds": lambda test: sp.Piecewise((1, test), (0, True))}
    return float(parse_expr(text, names, (*standard_transformations, implicit_multiplication)).subs(values))


def assert_equal(formula, expected, **values):
    assert formula.at(**values) == pytest.approx(expected, rel=1e-6, abs=0)
    # Four digits in an exponent's coefficients leave fewer in its value.
    assert read_back(formula.text, **values) == pytest.approx(expected, rel=0.01, abs=0), formula.text


def assert_table_holds(table, exact, **given):
    (_, row), (_, total) = table.to_frame().iterrows()
    for t in exact.posterior["t"].ppf([0.2, 0.9]):
        prior = exact.prior["t"].pdf(t)
        likelihood = np.exp(g.evaluate([exact._bound.log_likelihood()], {"t": t})[0])
        assert_equal(row["prior"], prior, t=t, **given)
        assert_equal(row["likelihood"], likelihood, t=t, **given)
        assert_equal(row["Bayes numerator"], prior * likelihood, t=t, **given)
        assert_equal(row["posterior"], exact.posterior["t"].pdf(t), t=t, **given)
    assert_equal(total["Bayes numerator"], np.exp(exact.log_evidence), **given)


@pytest.mark.parametrize(("prior", "law", "x"), [*CONJUGATE, *OTHERS])
def test_update_table_holds(prior, law, x):
    exact = model_of(prior, law).exact({"x": x})
    assert_table_holds(exact.table(), exact)
    assert exact.explain().evidence.at() == pytest.approx(np.exp(exact.log_evidence), rel=1e-6, abs=0)


@pytest.mark.parametrize(("prior", "law", "x"), CONJUGATE)
def test_general_answer_holds(prior, law, x):
    model = model_of(prior, law)
    general, exact = model.exact(), model.exact({"x": x})
    assert_table_holds(general.table(), exact, x=x)
    steps = general.explain()
    for named, marginal in (steps.posterior["t"], exact.posterior["t"]), (steps.predictive["x"], exact.predictive("x")):
        ((_, family, numbers),) = marginal.closed_form
        found = {
            key: float(value.subs(dict.fromkeys(value.free_symbols, x))) for key, value in named.parameters.items()
        }
        if "var" in found:
            found["sd"] = found.pop("var") ** 0.5
        assert (named.family, found) == (family, pytest.approx(numbers))


@pytest.mark.parametrize("name", sorted(set(DENSITIES) - {"Flat"}))
def test_densities_are_scipys(name):
    whole = {"Binomial": (2, 7, 0.3), "BetaBinomial": (2, 7, 1.5, 2.5), "Bernoulli": (0, 0.3), "Geometric": (3, 0.3)}
    whole |= {"Poisson": (3, 1.7), "NegativeBinomial": (3, 2.5, 0.3), "DiscreteUniform": (3, 2, 8)}
    own = {"Power": forms.POWER, "GeneralisedGamma": forms.POWER_GAMMA}.get(name)
    count = len((own or FAMILIES[name]).parameters)
    values = (whole | {"Pareto": (3, 2.5, 1.2), "Uniform": (1, 0.5, 3)}).get(name, (0.4, 2.5, 1.3, 0.7)[: count + 1])
    arrays = [np.array(value, dtype=float) for value in values]
    expected = own.log_density(*arrays) if own else FAMILIES[name].evaluate("logpdf", *arrays)
    assert float(DENSITIES[name](*map(sp.nsimplify, values))) == pytest.approx(np.exp(expected))


def test_normal_is_explained_by_completing_the_square(normal):
    assert "θ | x ~ Normal(mean=1 + x/2, var=1/2)" in str(normal.exact())
    text = str(normal.exact({"x": 5}).explain())
    steps = ["Bayes numerator =", "= −(θ − 7/2)² + a constant", "precision = 1 + 1 = 2", "(1 × 2 + 1 × 5)/2 = 7/2"]
    steps += ["Normal(mean=7/2, var=1/2)", "0.02973", "a further x ~ Normal(mean=7/2, var=3/2)"]
    places = [text.index(step) for step in steps]
    assert places == sorted(places)


def test_kernel_is_recognised(coin):
    steps = coin.exact({"x": 2}).explain()
    for line in "θ³(1 − θ)³ = θ^(a − 1) (1 − θ)^(b − 1)", "a = 2 + 2 = 4", "b = 1 + 3 = 4", "Beta(a=4, b=4)":
        assert line in str(steps)
    assert r"\frac{1}{7}" in steps._repr_markdown_()


def test_quadrature_says_why():
    text = str(model_of("Gamma(1/4, rate=1)", "Normal(0, var=t)").exact({"x": 0.5}).explain())
    assert "no closed form for t" in text
    assert "mixes log t, t^-1, t," in text
    assert "by quadrature" in text


def test_each_group_is_explained():
    model = bp.Model("p[city] ~ Beta(2, 2)\nobserve y ~ Binomial(n, p[city])")
    steps = model.exact({"city": ["oslo", "apia", "oslo"], "n": [5, 8, 4], "y": [1, 7, 2]}).explain()
    assert {name: repr(law) for name, law in steps.posterior.items()} == {
        "p[apia]": "Beta(a=9, b=3)",
        "p[oslo]": "Beta(a=5, b=8)",
    }


def test_long_likelihood_is_named_and_not_written():
    text = str(model_of("Cauchy(0, 1)", "Cauchy(t, 1)").exact({"x": MANY}).table())
    assert "L(t) stands for the product of every term of x" in text


def test_location_keeps_its_digits():
    exact = model_of("Normal(1e9, sd=1)", "Normal(t, sd=1)").exact({"x": 1e9 + 0.123})
    assert "mean=1000000000.06" in str(exact.explain())
    assert "1000000000.06" in str(exact)


@pytest.mark.parametrize(
    "source",
    ["-(t + 1)**2", "1/(2*t)", "(t/3)**x", "t**(-x)", "2**t * 3**x", "1 - (t - x)/5", "exp(t)**2/t", "(-t)**3",
     "t**(1/t)", "1e-7**t", "x/(1e-7 + t)", "t*(x + 1)/(x*(t + 1))", "sqrt(t + 1)*sqrt(2)/3", "1e20*t - x/7",
     "2*2**t"],
)  # fmt: skip
def test_printed_text_means_the_expression(source):
    expression, values = sp.sympify(source), {"t": 0.7, "x": 1.9}
    assert read_back(written(expression).text, **values) == pytest.approx(float(expression.subs(values)), rel=1e-3)


def test_shares():
    exact = bp.Model("p ~ Dirichlet([1, 2, 3])\nobserve x ~ Multinomial(5, p)").exact({"x": [1, 0, 4]})
    row, p = exact.table().to_frame().iloc[0], [0.2, 0.3, 0.5]
    at = {f"p[{i}]": share for i, share in enumerate(p)}
    assert row["likelihood"].at(**at) == pytest.approx(stats.multinomial.pmf([1, 0, 4], 5, p))
    assert row["posterior"].at(**at) == pytest.approx(stats.dirichlet.pdf(p, [2, 2, 7]))
    assert row["posterior"].text.endswith("d(p[0]) d(p[1])")


def test_density_in_pieces():
    exact = model_of("Density(where(t < 1, t, 2 - t), lower=0, upper=2)", "Poisson(t)").exact({"x": 1})
    row = exact.table().to_frame().iloc[0]
    assert [row["posterior"].at(t=t) for t in (0.5, 1.7)] == pytest.approx(exact.posterior["t"].pdf([0.5, 1.7]))


def test_missing_observations_are_not_symbols():
    exact = model_of("Normal(0, sd=1)", "Normal(t, sd=1)").exact({"x": [np.nan, np.nan]})
    assert exact.table().to_frame().iloc[0]["likelihood"].text == "1"
    assert "x[0]" not in str(exact) + str(exact.explain())


@pytest.mark.parametrize(
    "text",
    [
        "m ~ Normal(0, sd=1, size=3)\nobserve x ~ Normal(m, sd=1)",
        "m ~ RandomWalk(sd=1, start_sd=2, size=len(x))\nobserve x ~ Normal(m, sd=1)",
        "v ~ InverseGamma(3, scale=2)\nm ~ Normal(0, var=v)\nobserve x ~ Normal(m, var=v)",
    ],
)
def test_several_unknowns_are_explained(text):
    exact = bp.Model(text).exact({"x": [0.5, 1, 3]})
    assert "Normal" in str(exact.explain())
    assert f"{exact.log_evidence:.6g}" in str(exact.explain())
    assert f"{exact.log_evidence:.6g}" in str(exact)
