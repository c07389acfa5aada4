"""`to_pymc` on the laws that PyMC has no class for, starts badly, or broadcasts wrongly."""

import numpy as np
import pytensor
import pytest
from scipy import stats

import bayes_pp as bp

MODE = pytensor.compile.Mode("py", "fast_compile")
DATA = {"y": [0.5, 1.5, 2.5], "k": [1, 2, 1], "site": ["n", "s", "n"], "Y": [[1, 2], [0.5, 3], [2, 2]]}
pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link")


@pytest.mark.parametrize(
    "text",
    [
        "a ~ Cauchy(0, 1, lower=0)",
        "a ~ Flat(lower=0)",
        "a ~ Flat(upper=-3)",
        "a ~ Beta(2, 2, lower=0.6)",
        "a ~ Density(2 * a, lower=0, upper=1)",
        "b ~ Normal(5, sd=3)\na ~ Logistic(0, 1, lower=b, upper=b + 0.1)",
        "b ~ Gamma(2, rate=1, size=3, ordered=true)\na = b[0]",
        "n ~ ZeroInflatedPoisson(2, p_zero=0.3, lower=1)\nb ~ Normal(0, sd=1)\na = b + n",
        "n ~ HurdleNegativeBinomial(mean=y, shape=2, p_zero=Y / 4)\nb ~ Flat()\na = b + sum(n)",
        "b ~ Normal(0, sd=1)\na ~ Flat(lower=b, size=3)",
        "p ~ Beta(2, 2)\nn ~ Geometric(p, lower=k)\na = n * p",
        "S ~ Wishart([3, 4], scale=identity(2))\na = sum(S)",
        "S ~ InverseWishart([3, 4], scale=identity(2))\na = sum(S)",
        "R[site] ~ LKJ(2, size=3)\na = R[site, 0, 1]",
        "S[site] ~ InverseWishart(4, scale=identity(2))\na = S[site, 0, 1]",
        "w[site] ~ RandomWalk(sd=1, size=3)\na = w[site, k]",
    ],
)
def test_pymc_can_start(text):
    model = bp.Model(f"{text}\nobserve y ~ Normal(a, sd=1)").to_pymc(DATA)
    start = model.initial_point()
    values = model.compile_fn([model.logp(), model.dlogp()], inputs=model.value_vars, mode=MODE)(start)
    assert all(np.isfinite(value).all() for value in values)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "Y ~ Weibull(shape=2, scale=y + a, weights=2)",
            2 * stats.weibull_min(2, 0, np.c_[DATA["y"]]).logpdf(DATA["Y"]),
        ),
        ("y ~ SkewNormal(a, scale=1, skew=-20, weights=2)", 2 * stats.skewnorm(-20).logpdf(DATA["y"])),
        ("y ~ Exponential(rate=a - 1, right_censored=true)", -np.inf),
    ],
)
def test_density(line, expected):
    model = bp.Model(f"a ~ Flat()\nobserve {line}").to_pymc(DATA)
    assert model.compile_logp(mode=MODE)({"a": 0.0}) == pytest.approx(np.sum(expected))


def test_groups_are_dimensions():
    model = bp.Model("a[site] ~ Normal(0, sd=1)\nobserve y ~ Normal(a[site], sd=1)").to_pymc(DATA)
    assert model.coords["site"] == ("n", "s")
    assert dict(model.named_vars_to_dims) == {"a": ("site",), "y": ("row",)}
