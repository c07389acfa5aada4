import arviz_stats as az
import numpy as np
import pytest
from arviz_base import from_dict
from numpy.testing import assert_allclose
from scipy import stats

from bayes_pp.checks import loo as module
from bayes_pp.checks.bridge import Evidence
from bayes_pp.checks.loo import rank_by_evidence, rank_by_loo
from bayes_pp.errors import DataError, SettingError

pytestmark = pytest.mark.filterwarnings("error:::bayes_pp", "ignore:::arviz_stats")


def loo(chunks, **options):
    return module.loo([chunk.copy for chunk in chunks], cores=2, **options)


def fitted(y, chains, sd=1.0, length=1000):
    """A normal mean under a flat prior: its draws and pointwise log likelihood."""
    mean = y.mean() + sd / np.sqrt(len(y)) * chains(0.3, (4, length))
    return mean, stats.norm.logpdf(y, mean[..., None], sd)


def by_arviz(mean, log_likelihood, **options):
    tree = from_dict({"posterior": {"mean": mean}, "log_likelihood": {"y": log_likelihood}})
    return az.loo(tree, pointwise=True, **options)


@pytest.mark.parametrize(("length", "efficiency"), [(1000, 1.0), (333, 0.4), (30, 1.0)])
def test_numbers_are_arviz_numbers(chains, rng, length, efficiency):
    mean, log_likelihood = fitted(np.r_[rng.normal(size=39), 25], chains, length=length)
    found = loo(np.array_split(log_likelihood, 3, axis=2), efficiency=efficiency)
    expected = by_arviz(mean, log_likelihood, reff=efficiency)
    for name in ("elpd", "se", "p", "good_k", "pareto_k"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-8, err_msg=name)
    assert_allclose(found.pointwise, expected.elpd_i, rtol=1e-9)


def test_it_is_near_refitting_without_each_row(chains, rng):
    y = rng.normal(size=30)
    log_likelihood = fitted(y, chains)[1]
    found = loo([log_likelihood])
    refitted = stats.norm.logpdf(y, (y.sum() - y) / 29, np.sqrt(1 + 1 / 29))
    assert (np.abs(found.pointwise - refitted) < 4 * log_likelihood.std(axis=(0, 1)) / np.sqrt(2000)).all()
    assert found.ok


def test_an_outlier_is_named(chains, rng):
    y = np.r_[rng.normal(size=9), 30]
    found = loo(np.split(fitted(y, chains)[1], 2, axis=2), name_row=lambda row: f"y[{row}]")
    assert not found.ok
    assert "(y[9]" in found.problems[0]


def test_likelihoods_with_few_values(rng):
    likelihood = rng.choice([0.2, 0.5], (4, 1000, 1))
    found = loo([np.log(likelihood), np.full((4, 1000, 1), -3.0)])
    assert_allclose(found.pointwise, [-np.log(np.mean(1 / likelihood)), -3])
    assert found.ok
    likelihood[0, 0] = 1e-9
    assert not loo([np.log(likelihood)]).ok


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_likelihood_that_is_not_finite(chains, rng, value):
    log_likelihood = fitted(rng.normal(size=20), chains)[1]
    log_likelihood[0, 0, 4] = value
    found = loo([log_likelihood])
    assert "row 4 is not finite" in found.problems[0]
    with pytest.raises(DataError, match="not finite"):
        rank_by_loo({"a": found})


def test_ranking_is_arviz_ranking(chains, rng):
    y = rng.standard_t(4, size=80)
    fits = {f"sd {sd}": fitted(y, chains, sd, 250) for sd in (0.8, 1.2, 2.5)}
    found = rank_by_loo({name: loo([fit[1]]) for name, fit in fits.items()})
    expected = az.compare({name: by_arviz(*fit, reff=1.0) for name, fit in fits.items()}, round_to="none")
    assert list(found.index) == list(expected.index)
    columns = ["elpd", "se", "p", "elpd_diff", "dse"]
    assert_allclose(found[columns], expected[columns].astype(float), rtol=1e-8)
    # ArviZ's optimiser stops at about this precision.
    assert_allclose(found["weight"], expected["weight"], atol=2e-3)


def test_refusals(chains, rng):
    log_likelihood = fitted(rng.normal(size=20), chains)[1]
    with pytest.raises(DataError, match="a has 20 and b has 5"):
        rank_by_loo({"a": loo([log_likelihood]), "b": loo([log_likelihood[..., :5]])})
    with pytest.raises(SettingError, match="at least 25"):
        loo([log_likelihood[:, :3]])
    with pytest.raises(DataError, match="one observation"):
        loo([log_likelihood[..., :0]])


def test_bayes_factors():
    found = rank_by_evidence({"worse": Evidence(-5000 - np.log(3), 0.02), "better": Evidence(-5000, 0.01)})
    assert list(found.index) == ["better", "worse"]
    assert_allclose(found[["error", "bayes_factor", "probability"]], [[0.01, 1, 0.75], [0.02, 1 / 3, 0.25]])
