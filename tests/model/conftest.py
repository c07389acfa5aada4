import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.data import read
from bayes_pp.model.forward import Simulation
from bayes_pp.model.prediction import predict

DRAWS = 40_000


@pytest.fixture
def bind():
    """Semicolons end lines here."""
    return lambda text, **data: bp.Model(text.replace("; ", "\n"))._bind(data)


@pytest.fixture
def likelihood():
    return lambda bound, **point: float(g.evaluate([bound.log_likelihood()], point)[0])


@pytest.fixture
def forecast():
    """Draws for new rows, with the unknowns held at one point."""

    def draws(bound, new, point, names=None, rows=None):
        prediction = predict(bound, None if new is None else read(new), names, rows=rows)
        given = {name: np.broadcast_to(value, (DRAWS, *np.shape(value))) for name, value in point.items()}
        outputs = [value.node for value in prediction.targets.values()]
        arrays = Simulation(prediction.fresh, outputs, given, DRAWS, np.random.SeedSequence(0)).collect()
        return dict(zip(prediction.targets, arrays, strict=True))

    return draws


@pytest.fixture
def has_moments():
    """Whether Normal draws are within five Monte Carlo errors of this mean and covariance."""

    def check(draws, mean, cov):
        cov = np.diag(cov) if np.ndim(cov) == 1 else np.array(cov)
        variance = np.diag(cov)
        means = np.abs(draws.mean(axis=0) - mean) < 5 * np.sqrt(variance / DRAWS)
        covs = np.abs(np.cov(draws.T) - cov) < 5 * np.sqrt((np.outer(variance, variance) + cov**2) / DRAWS)
        return draws.shape[1] == len(cov) and means.all() and covs.all()

    return check
