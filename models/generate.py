"""Writes the simulated data beside the examples: `python models/generate.py`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

type Columns = dict[str, Any]


def varying_slopes(rng: Generator) -> Columns:
    subject, day = np.divmod(np.arange(12 * 8), 8)
    effect = rng.multivariate_normal([250, 10], [[625, 60], [60, 36]], 12)[subject]
    reaction = rng.normal(effect[:, 0] + effect[:, 1] * day, 20)
    return {"subject": [f"s{i + 1}" for i in subject], "day": day, "reaction": reaction}


def covariance(rng: Generator) -> Columns:
    length, width = rng.multivariate_normal([5, 3], [[1, 0.4], [0.4, 0.5]], 40).T
    return {"length": length, "width": width}


def two_column_groups(rng: Generator) -> Columns:
    state, year = np.divmod(np.arange(144) % 24, 3)
    income, age = rng.normal(size=(2, 144))
    cell = rng.normal(0, 0.8, 8)[:, None] + rng.normal(0, 0.5, (8, 3)) + np.array([-0.4, 0.1, 0.3])
    score = rng.normal(1 + cell[state, year] + 0.5 * income - 0.3 * age, 0.6)
    names = np.array(["Idaho", "Iowa", "Kansas", "Maine", "Ohio", "Oregon", "Texas", "Utah"])
    return {"state": names[state], "year": 2020 + year, "income": income, "age": age, "score": score}


def random_walk(rng: Generator) -> Columns:
    return {"year": np.arange(1990, 2020), "count": rng.poisson(np.exp(3 + rng.normal(0, 0.2, 30).cumsum()))}


def autoregression(rng: Generator) -> Columns:
    y = [1.0, 1.0]
    for _ in range(78):
        y.append(rng.normal(0.7 + 0.6 * y[-1] - 0.3 * y[-2], 0.5))
    return {"y": y}


def gaussian_process(rng: Generator) -> Columns:
    x = np.sort(rng.uniform(0, 8, 30))
    return {"x": x, "y": rng.normal(np.sin(1.3 * x) + 0.1 * x, 0.25)}


def latent_process(rng: Generator) -> Columns:
    x = np.linspace(0, 9.5, 20)
    return {"x": x, "count": rng.poisson(np.exp(2 + 0.8 * np.sin(x)))}


def spline(rng: Generator) -> Columns:
    x = rng.uniform(0, 10, 80)
    return {"x": x, "y": rng.normal(2 * np.sin(x) * np.exp(-x / 8), 0.3)}


def measurement_error(rng: Generator) -> Columns:
    true_x, error = rng.normal(1, 1.2, 50), rng.uniform(0.2, 0.5, 50)
    return {"x": rng.normal(true_x, error), "x_error": error, "y": rng.normal(0.5 + 0.8 * true_x, 0.7)}


def missing_covariate(rng: Generator) -> Columns:
    z = rng.normal(size=60)
    x = rng.normal(1 + 0.7 * z, 0.8)
    return {"z": z, "x": np.where(np.arange(60) % 7 == 3, np.nan, x), "y": rng.normal(0.5 + 1.2 * x, 0.6)}


def ordinal(rng: Generator) -> Columns:
    dose = rng.normal(size=100)
    level = np.searchsorted([-1.2, 0.2, 1.5], rng.logistic(1.1 * dose))
    return {"dose": dose, "rating": np.array(["poor", "fair", "good", "great"])[level]}


def softmax(rng: Generator) -> Columns:
    distance = rng.normal(size=120)
    utility = rng.gumbel(np.array([0.4, 0, -0.4]) + np.outer(distance, [0.2, 1, -1.2]))
    return {"distance": distance, "mode": np.array(["bus", "car", "walk"])[utility.argmax(axis=1)]}


def zero_inflated(rng: Generator) -> Columns:
    hours = rng.uniform(0, 3, 100)
    return {"hours": hours, "fish": rng.poisson(np.exp(0.3 + 0.5 * hours)) * (rng.random(100) > 0.3)}


def hurdle(rng: Generator) -> Columns:
    age = rng.normal(size=120)
    tries = rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.4 * age)), (60, 120))
    positive = tries[(tries > 0).argmax(axis=0), np.arange(120)]
    return {"age": age, "visits": positive * (rng.random(120) > expit(-0.5 - 0.8 * age))}


def survival(rng: Generator) -> Columns:
    treated = np.arange(80) % 2
    time, study = rng.weibull(1.5, 80) * np.exp(2 + 0.5 * treated), rng.uniform(5, 20, 80)
    return {"treated": treated, "time": np.minimum(time, study), "died": time <= study}


def interval_censored(rng: Generator) -> Columns:
    visits = np.array([0, 1, 2, 3, 5, 8, np.inf])
    later = np.searchsorted(visits, rng.lognormal(1.1, 0.7, 80))
    return {"after": visits[later - 1], "before": visits[later]}


def weighted(rng: Generator) -> Columns:
    x = rng.normal(size=40)
    mean = expit(-0.4 + 0.7 * x)
    return {"x": x, "share": rng.beta(25 * mean, 25 * (1 - mean)), "copies": rng.integers(1, 4, 40)}


EXAMPLES: tuple[Callable[[Generator], Columns], ...] = (
    *(varying_slopes, covariance, two_column_groups, random_walk, autoregression, gaussian_process, latent_process),
    *(spline, measurement_error, missing_covariate, ordinal, softmax, zero_inflated, hurdle, survival),
    *(interval_censored, weighted),
)


def simulated(example: Callable[[Generator], Columns]) -> pd.DataFrame:
    return pd.DataFrame(example(np.random.default_rng(crc32(example.__name__.encode())))).round(3)


if __name__ == "__main__":
    for example in EXAMPLES:
        simulated(example).to_csv(Path(__file__).with_name(f"{example.__name__}.csv"), index=False)
