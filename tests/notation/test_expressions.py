"""What expressions mean, against Python and NumPy."""

import numpy as np
import pytest
from scipy import special

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.model.functions import FUNCTIONS

x, p, X = np.array([0.5, 2.0, 3.5, 1.0]), np.array([0.2, 0.7, 0.4, 0.9]), np.array([[1.0, 2], [0, 5], [3, 1], [2, 2]])
DATA = {"x": x, "p": p, "X": X, "k": [1, 0, 0, 1], "site": list("nsns"), "gappy": [1, None, 5, 3], "Body mass (g)": 7}
d = np.abs(np.subtract.outer(x, x))


def value(expression, data=DATA):
    bound = bp.Model(f"a ~ Flat()\nresult = {expression}")._bind(data)
    return g.evaluate([bound.scope.defined(bound.program.definitions["result"]).node], {"a": 1.0})[0]


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "-2**2",
            "2**-1",
            "2**3**2",
            "-x**2",
            "1 - 2 - 3",
            "8 / 4 / 2",
            "2 + 3 * 4",
            "(2 + 3) * 4",
            "2 * -3",
            "- - +2",
        ),
        *("1 < 2 < 2", "3 > 2 >= 2", "1 + 1 == 2", "not 1 == 2", "1 or 0 and 0", "not 0 and 0", "2 != 2", "1 <= 0"),
        *("1_000 + .5 + 1e-2 + 2.", "x[1:]", "x[:-1]", "x[::-2]", "x[-1]", "X[2, 1]", "X[:, 0]", "X[1]", "X[1][0]"),
        *("x @ X", "x @ p", "X @ [1, 2]", "2 * X @ [1, 2] + 1", "x[[2, 0]]"),
    ],
)
def test_as_in_python(expression):
    expected = eval(expression, {"x": x, "p": p, "X": X})
    assert value(expression) == pytest.approx(np.array(expected, dtype=float))
    assert value(expression.replace("**", "^")) == pytest.approx(np.array(expected, dtype=float))


CALLS = {
    **{
        f"{name}(x)": getattr(np, name)(x)
        for name in ["exp", "expm1", "log", "log10", "log1p", "sqrt", "floor", "sin", "cos", "tan", "tanh", "cumsum"]
    },
    **{f"{name}(X)": getattr(np, name)(X) for name in ("sum", "mean", "min", "max", "transpose")},
    "abs(1 - x)": abs(1 - x),
    "logit(p)": special.logit(p),
    "inv_logit(x)": special.expit(x),
    "inv_probit(x)": special.ndtr(x),
    "softplus(x)": np.logaddexp(0, x),
    "lgamma(x)": special.gammaln(x),
    "softmax(X)": special.softmax(X, axis=1),
    "where(x > 1, p, 0)": np.where(x > 1, p, 0),
    "sum(X, axis=1)": X.sum(axis=1),
    "sd(X, axis=0)": X.std(axis=0, ddof=1),
    "min(x, 1)": np.minimum(x, 1),
    "len(X)": 4,
    "center(X)": X - X.mean(axis=0),
    "diag(x)": np.diag(x),
    "var(gappy)": 4,
    "median(gappy)": 3,
    "inverse(transpose(X) @ X)": np.linalg.inv(X.T @ X),
    "diag(transpose(X) @ X)": (X**2).sum(axis=0),
    "identity(3)": np.eye(3),
    "bspline(x, size=2, degree=1)": np.c_[3.5 - x, x - 0.5] / 3,
    "exp_quad(x, sd=2, length=3)": 4 * np.exp(-(d**2) / 18),
    "exp_quad(X, sd=2, length=[3, 2 * a])": 4 * np.exp(-(((X[:, None] - X) / [3, 2]) ** 2).sum(axis=-1) / 2),
    "matern12(X, sd=2, length=3)": 4 * np.exp(-np.linalg.norm(X[:, None] - X, axis=-1) / 3),
    "matern32(x, sd=2, length=3)": 4 * (1 + 3**0.5 * d / 3) * np.exp(-(3**0.5) * d / 3),
    "matern52(x, sd=2, length=3)": 4 * (1 + 5**0.5 * d / 3 + 5 * d**2 / 27) * np.exp(-(5**0.5) * d / 3),
    "periodic(x, sd=2, length=3, period=5)": 4 * np.exp(-2 * np.sin(np.pi * d / 5) ** 2 / 9),
    "white_noise(x, sd=p)": np.diag(p**2),
}
OTHERS = {
    "[mean(gappy), sum(gappy), sd(gappy), min(gappy), max(gappy), len(gappy)]": [3, 9, 2, 1, 5, 4],
    "[true, false, pi]": [1, 0, np.pi],
    "`Body mass (g)` + (1 +  # a comment\n 2)": 10,
    'site == "s"': [0, 1, 0, 1],
    "site != 'n' and k": [0, 0, 0, 1],
    'k == "1"': [1, 0, 0, 1],
    '{"s": 5, "n": 7}[site]': [7, 5, 7, 5],
    '{"s": x, "n": p}[site]': np.where([0, 1, 0, 1], x, p),
    '({"s": 5, "n": 7} - {"n": 1, "s": 2})["s"]': 3,
    "{1: 5, 0: 7}[k]": [5, 7, 7, 5],
    "[5, 7][k]": [7, 5, 5, 7],
    "[x, 1]": np.c_[x, np.ones(4)],
    "X * x": X * x[:, None],
    "X * [2, 3]": X * [2, 3],
    "−2 × x – 6 ÷ 3·p": -2 * x - 2 * p,
    "[1 ≤ 1, 1 ≥ 2, 1 ≠ 1, 1 < ∞]": [1, 0, 0, 1],
    "(site == “s”) + 2 * (site == ‘n’)": [2, 1, 2, 1],
    '{"18–25": 1, "18-25": 2, "men’s": 4}[“18–25”] + {"men’s": 4}[‘men’s’]': 5,
}


def test_every_function_has_a_row():
    assert {call.partition("(")[0] for call in CALLS} == set(FUNCTIONS)


@pytest.mark.parametrize(("expression", "expected"), (CALLS | OTHERS).items(), ids=list(CALLS | OTHERS))
def test_value(expression, expected):
    assert value(expression) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("call", [call for call in CALLS if call.endswith(("(x)", "(p)", "(X)")) and "@" not in call])
def test_a_function_of_unknowns_is_the_same(call):
    assert value(call.replace("(", "(a * ")) == pytest.approx(CALLS[call])


def test_names_of_functions_and_of_python_are_ordinary_names():
    bound = bp.Model("θ ~ Normal(lambda, sd=sd)\r\nlambda = mean + mean(x)")._bind({"sd": 2, "mean": 1, "x": [2, 4]})
    assert [node.array for node in bound.unknowns["θ"].law.parameters] == [4, 2]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\v", "\u2028"])
def test_pasted_text(end):
    lines = ["\ufeffx̄ ∼\u200b Normal(0,\tsd=`a–b`)  # Ann's prior", "observe\u00a0y ~ Normal(x̄, sd=1)", ""]
    posterior = bp.Model(end.join(lines)).exact({"y": 5, "a–b": 2}).posterior
    assert posterior["x̄"].mean() == pytest.approx(4)


def test_a_long_sum_is_not_deep():
    assert value(" + ".join(["a"] * 3000)) == 3000
