import numpy as np
import pytest
from scipy import special, stats

from bayes_pp.checks.bridge import bridge
from bayes_pp.errors import SamplingError, SettingError

pytestmark = pytest.mark.filterwarnings("error:::bayes_pp")

LOG_EVIDENCE = -1234.5


def normal(x):
    return -(x**2) / 2 - np.log(2 * np.pi) / 2


def independent(family):
    return lambda z: family.ppf(special.ndtr(z)), lambda x: family.logpdf(x).sum(axis=1)


def two_modes(z):
    return z[..., 1:] + 500 * (z[..., :1] > stats.norm.ppf(0.2)) * (np.arange(z.shape[-1] - 1) == 1)


def two_modes_density(x):
    far = x - 500 * (np.arange(x.shape[1]) == 1)
    return np.logaddexp(np.log(0.2) + normal(x).sum(axis=1), np.log(0.8) + normal(far).sum(axis=1))


def funnel(z):
    return np.concatenate([z[..., :1], z[..., 1:] * np.exp(1.5 * z[..., :1])], axis=-1)


def funnel_density(x):
    return normal(x[:, 0]) + (normal(x[:, 1:] * np.exp(-1.5 * x[:, :1])) - 1.5 * x[:, :1]).sum(axis=1)


def shared_factor_density(x):
    """Of z + 20 * mean(z): one direction is 21 times as wide as the rest."""
    return normal(x - 20 / 21 * x.mean(axis=1, keepdims=True)).sum(axis=1) - np.log(21)


# Standard normal coordinates needed, the map from them to the target, and its normalised log density.
TARGETS = {
    "skewed": (3, *independent(stats.gumbel_l())),
    "heavy": (5, *independent(stats.cauchy())),
    "bounded": (2, *independent(stats.expon())),
    "far and narrow": (2, *independent(stats.norm(1e9, 1e-2))),
    "two modes": (5, two_modes, two_modes_density),
    "funnel": (9, funnel, funnel_density),
    "400 dimensions": (400, lambda z: z, lambda x: normal(x).sum(axis=1)),
    "400 correlated": (400, lambda z: z + 20 * z.mean(axis=-1, keepdims=True), shared_factor_density),
}


def estimate(target, chains, rng, correlation=0.4, length=1000):
    dimensions, transform, log_density = TARGETS[target]
    draws = transform(chains(correlation, (dimensions, 4, length)).transpose(1, 2, 0))
    return bridge(draws, lambda x: log_density(x) + LOG_EVIDENCE, rng)


@pytest.mark.parametrize("target", TARGETS)
def test_the_evidence_is_found(chains, rng, target):
    found = estimate(target, chains, rng)
    assert abs(found.log - LOG_EVIDENCE) < min(0.05, 4 * found.error)
    assert found.error < 0.025


def test_the_error_is_honest_under_autocorrelation(chains, rng):
    runs = [estimate("skewed", chains, rng, 0.9, 300) for _ in range(20)]
    squares = sum(((run.log - LOG_EVIDENCE) / run.error) ** 2 for run in runs)
    # It may err on the safe side, by up to a factor of two.
    assert stats.chi2.ppf(0.001, 20) / 4 < squares < stats.chi2.isf(0.001, 20)


def test_nan_counts_as_zero_density(chains, rng):
    found = bridge(np.abs(chains())[..., None], lambda x: np.where(x > 0, normal(x), np.nan)[:, 0], rng)
    assert abs(found.log - np.log(0.5)) < 4 * found.error < 0.05


def test_no_overlap_gives_no_finite_error(chains, rng):
    draws = chains(0.9, (1500, 2, 50)).transpose(1, 2, 0)
    assert bridge(draws, lambda x: normal(x).sum(axis=1), rng).error == np.inf


def test_draws_that_cannot_serve(chains, rng):
    def density(x):
        return normal(x).sum(axis=1)

    with pytest.raises(SettingError, match="at least 50"):
        bridge(chains(0, (4, 10, 1)), density, rng)
    with pytest.raises(SamplingError, match="never move"):
        bridge(np.ones((4, 100, 1)), density, rng)
    with pytest.raises(SamplingError, match="not finite"):
        bridge(chains()[..., None], lambda x: np.where(x[:, 0] > 0, 0, -np.inf), rng)
    assert bridge(np.empty((4, 100, 0)), lambda x: np.full(len(x), -2.0), rng).log == -2
