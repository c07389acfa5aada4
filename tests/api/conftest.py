from pathlib import Path
from types import SimpleNamespace

import arviz as az
import numpy as np
import pytest
from scipy import stats

import bayes_pp as bp


@pytest.fixture(scope="session")
def models():
    return Path(__file__).parents[2] / "models"


@pytest.fixture(scope="session")
def assert_mean():
    """That draws by chain average to a value, within 4.5 of their own Monte Carlo errors."""

    def check(draws, expected):
        draws = np.asarray(draws, dtype=float)
        error = draws.std() / np.sqrt(az.ess(draws, method="mean"))
        assert abs(draws.mean() - expected) <= 4.5 * error, f"{draws.mean()} should be {expected} ± {error}"

    return check


@pytest.fixture(scope="session")
def line():
    """A regression with known noise, fitted, and its posterior by the textbook's matrix formulas."""
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, 30)
    y = 1 + 0.1 * x + rng.normal(0, 0.5, 30)
    model = bp.Model("""
        a ~ Normal(0, sd=2)
        b ~ Normal(0, sd=2)
        expected = a + b * x
        observe y ~ Normal(expected, sd=0.5)
    """)
    design = np.column_stack([np.ones(30), x])
    cov = np.linalg.inv(np.eye(2) / 4 + design.T @ design / 0.25)
    marginal = stats.multivariate_normal(np.zeros(30), 4 * design @ design.T + 0.25 * np.eye(30))
    data = {"x": x, "y": y}
    return SimpleNamespace(
        model=model, data=data, fit=model.fit(data, seed=1), mean=cov @ design.T @ y / 0.25, cov=cov, marginal=marginal
    )
