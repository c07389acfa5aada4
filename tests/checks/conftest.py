import numpy as np
import pytest
from scipy import signal, special


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def chains(rng):
    """Stationary chains with a given marginal (standard normal if none) and lag-one correlation of normal scores."""

    def make(correlation=0.0, shape=(4, 1000), marginal=None):
        noise = rng.standard_normal(shape)
        noise[..., 1:] *= np.sqrt(1 - correlation**2)
        scores = signal.lfilter([1], [1, -correlation], noise)
        return scores if marginal is None else marginal.ppf(special.ndtr(scores))

    return make
