import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp.checks.statistics import ess_of


@pytest.fixture
def fit():
    """Fits a model whose lines are joined by semicolons."""
    return lambda text, data=None, **options: bp.Model(text.replace("; ", "\n")).fit(data, **{"seed": 1} | options)


@pytest.fixture
def assert_share():
    """The share of hits is within 4.5 Monte Carlo errors of its probability."""

    def check(hits, probability):
        error = np.sqrt(probability * (1 - probability) / ess_of(hits[None])[0])
        assert abs(hits.mean() - probability) < 4.5 * error

    return check
