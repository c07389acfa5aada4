"""Models and data for the benchmarks: generated ones, the examples, or those of a cases file."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

EXAMPLES = Path(__file__).parents[1] / "models"


def conjugate(rng):
    return "p ~ Beta(2, 3)\nobserve y ~ Binomial(20, p)", {"y": 13}


def linear(rng, rows=2000, width=8):
    text = """
        a ~ Normal(0, sd=5)
        b ~ Normal(0, sd=5, size={width})
        sigma ~ HalfNormal(scale=2)
        observe y ~ Normal(a + X @ b, sd=sigma)
    """
    X = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    return text.format(width=width), {"X": X, "y": 1 + X @ rng.normal(size=width) + rng.normal(size=rows)}


def logistic(rng, rows=2000, width=6):
    text = "a ~ Normal(0, sd=5)\nb ~ Normal(0, sd=2.5, size={width})\nobserve y ~ Bernoulli(logit=a + X @ b)"
    X = rng.normal(size=(rows, width))
    return text.format(width=width), {"X": X, "y": rng.binomial(1, expit(X @ rng.normal(size=width) / 2))}


def student_errors(rng, rows=500):
    text = """
        a ~ Normal(0, sd=100)
        b ~ Normal(0, sd=10)
        sigma ~ HalfNormal(scale=10)
        nu ~ Gamma(2, rate=0.1)
        observe y ~ StudentT(nu, a + b * x, scale=sigma)
    """
    x = rng.uniform(20, 80, rows)
    return text, {"x": x, "y": 10 + 0.7 * x + 4 * rng.standard_t(4, rows)}


def poisson(rng, rows=1000):
    text = """
        b ~ Normal(0, sd=2, size=3)
        observe y ~ Poisson(exposure * exp(b[0] + b[1] * x + b[2] * treated))
    """
    x, treated, exposure = rng.normal(size=rows), rng.integers(2, size=rows), rng.uniform(0.5, 3, rows)
    y = rng.poisson(exposure * np.exp(0.5 + 0.4 * x - 0.3 * treated))
    return text, {"x": x, "treated": treated, "exposure": exposure, "y": y}


def varying_intercepts(rng, groups=100, rows=3000):
    text = """
        mu ~ Normal(0, sd=5)
        tau ~ HalfNormal(scale=2)
        a[group] ~ Normal(mu, sd=tau)
        b ~ Normal(0, sd=5)
        sigma ~ HalfNormal(scale=2)
        observe y ~ Normal(a[group] + b * x, sd=sigma)
    """
    group, x = rng.permutation(np.arange(rows) % groups), rng.normal(size=rows)
    return text, {"group": group, "x": x, "y": rng.normal(1, 0.7, groups)[group] + 0.5 * x + rng.normal(size=rows)}


def varying_slopes(rng, groups=40, rows=1200):
    text = """
        mu ~ Normal(0, sd=5, size=2)
        tau ~ HalfNormal(scale=1, size=2)
        a[group] ~ Normal(mu[0], sd=tau[0])
        b[group] ~ Normal(mu[1], sd=tau[1])
        sigma ~ HalfNormal(scale=2)
        observe y ~ Normal(a[group] + b[group] * x, sd=sigma)
    """
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    expected = rng.normal(1, 0.7, groups)[group] + rng.normal(0.5, 0.3, groups)[group] * x
    return text, {"group": group, "x": x, "y": expected + rng.normal(size=rows)}


def hierarchical_logistic(rng, groups=50, rows=2500):
    text = """
        mu ~ Normal(0, sd=2)
        tau ~ HalfNormal(scale=1)
        a[group] ~ Normal(mu, sd=tau)
        b ~ Normal(0, sd=2)
        observe y ~ Bernoulli(logit=a[group] + b * x)
    """
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    return text, {"group": group, "x": x, "y": rng.binomial(1, expit(rng.normal(-0.5, 0.6, groups)[group] + x))}


GENERATED = (
    conjugate, linear, logistic, student_errors, poisson, varying_intercepts, varying_slopes, hierarchical_logistic,
)  # fmt: skip


def models(source):
    """Text and data by name, from "generated", "examples" or the path of a cases file."""
    if source == "generated":
        return {make.__name__: make(np.random.default_rng(1)) for make in GENERATED}
    if source == "examples":
        tables = sorted(EXAMPLES.glob("*.csv"))
        return {path.stem: (path.with_suffix(".bpp").read_text(encoding="utf-8"), _read(path)) for path in tables}
    found = {}
    for case in tomllib.loads(Path(source).read_text(encoding="utf-8"))["case"]:
        data = case["data"]
        found[case["name"]] = (
            case["model"],
            _read(Path(source).parent / "data" / data) if isinstance(data, str) else data,
        )
    return found


def _read(path):
    columns = pd.read_csv(path) if path.suffix == ".csv" else json.loads(path.read_text(encoding="utf-8"))
    return {name: np.asarray(values) for name, values in columns.items()}
