"""Prior sensitivity and posterior predictive checks."""

import arviz_stats as az
import numpy as np
import pytest
from arviz_base import from_dict
from numpy.testing import assert_allclose
from scipy import stats

from bayes_pp.checks.predictive import check_predictions
from bayes_pp.checks.sensitivity import sensitivity
from bayes_pp.errors import DataError

pytestmark = pytest.mark.filterwarnings("error:::bayes_pp")


@pytest.mark.parametrize(
    ("prior_sd", "y", "words"), [(100, 1, "not sensitive"), (1, 6, "conflict"), (0.02, 0, "the prior decides")]
)
def test_sensitivity_is_arviz_sensitivity(chains, prior_sd, y, words):
    variance = 1 / (1 + prior_sd**-2)
    theta = y * variance + np.sqrt(variance) * chains(0.3)
    log_prior, log_likelihood = stats.norm.logpdf(theta, 0, prior_sd), stats.norm.logpdf(y, theta)
    found = sensitivity(["theta"], theta[None], log_prior, log_likelihood).loc["theta"]
    groups = {"posterior": theta, "log_prior": log_prior, "log_likelihood": log_likelihood[..., None]}
    tree = from_dict({group: {"theta": values} for group, values in groups.items()})
    for group in ("prior", "likelihood"):
        assert_allclose(found[group], az.psense(tree, group=group)["theta"], rtol=1e-5)
    assert words in found["diagnosis"]


def test_flat_priors_constants_and_discrete_unknowns(rng):
    z = rng.integers(2, size=(4, 500)).astype(float)
    found = sensitivity(["z", "one", "broken"], np.stack([z, z * 0 + 1, z * np.nan]), z * 0, -3 * z)
    assert found.loc["z", "prior"] == found.loc["one", "likelihood"] == 0
    assert found.loc["z", "likelihood"] > 0
    assert "not finite" in found.loc["broken", "diagnosis"]


def test_predictive_statistics_by_hand():
    replicates = np.array([[0, 9, 0, 3], [2, 9, 1, 0], [5, 9, 5, 5], [0, 9, 0, 0]])
    found = check_predictions([0, np.nan, 1, 2], np.split(replicates, 2), counts=True, probability=0.5)
    assert_allclose(found["observed"], [1, 1, 0, 0.5, 1, 1.5, 2, 1 / 3])
    assert_allclose(found.loc[["mean", "sd", "max", "share of zeros"], "tail_probability"], [0.5, 0.375, 0.625, 0.625])
    assert_allclose(found.loc["mean", ["lower", "predicted", "upper"]].astype(float), [0.75, 1, 2])


def test_overdispersion_is_seen(rng):
    observed = rng.negative_binomial(1, 0.25, 300)
    found = check_predictions(observed, [rng.poisson(observed.mean(), (1000, 300))], counts=True)["diagnosis"]
    assert found["mean"] == "as the model predicts"
    assert found["sd"] == found["share of zeros"] == "higher than the model predicts"


def test_one_observation_and_none(rng):
    assert list(check_predictions([1.0], [rng.normal(size=(100, 1))]).index) == ["mean"]
    with pytest.raises(DataError):
        check_predictions([np.nan], [np.zeros((5, 1))])
