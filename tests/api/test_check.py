"""Draws from our sampler, and from others, against the exact answer."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayes_pp as bp
from bayes_pp.testing import assert_matches_exact

RATES = bp.Model("rate[site] ~ Gamma(2, rate=1)\nobserve n ~ Poisson(rate[site])")
SITES = {"site": [10, 2, 10, 1], "n": [9, 3, 7, 0]}
POSTERIORS = {1: stats.gamma(2, scale=1 / 2), 2: stats.gamma(5, scale=1 / 2), 10: stats.gamma(18, scale=1 / 3)}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def metropolis(log_density, rng, step=1.5, length=6000):
    chains, here = np.empty((length, 4)), rng.normal(size=4)
    for index in range(length):
        there = here + step * rng.normal(size=4)
        chains[index] = here = np.where(np.log(rng.random(4)) < log_density(there) - log_density(here), there, here)
    return chains[500:].T


def test_a_students_metropolis(rng):
    exact = bp.Model("rate ~ Gamma(2, rate=1)\nobserve n ~ Poisson(rate)").exact({"n": 3})
    right = np.exp(metropolis(lambda u: 5 * u - 2 * np.exp(u), rng))
    no_jacobian = np.exp(metropolis(lambda u: 4 * u - 2 * np.exp(u), rng))
    timid = np.exp(metropolis(lambda u: 5 * u - 2 * np.exp(u), rng, step=0.05))
    verdicts = [bp.check({"rate": draws}, exact).verdict for draws in (right, right[0], no_jacobian, timid)]
    assert verdicts == ["pass", "pass", "fail", "inconclusive"]
    assert assert_matches_exact({"rate": right, "n": rng.poisson(right)}, exact).worst is not None
    for draws, words in (
        ({"rate": timid}, "INCONCLUSIVE"),
        ({"rate": right, "n": rng.poisson(2.5, right.shape)}, "FAIL"),
    ):
        with pytest.raises(AssertionError, match=words):
            assert_matches_exact(draws, exact)


def test_pymcs_own_draws():
    import pymc as pm

    quiet = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
    tree = pm.sample(model=RATES.to_pymc(SITES), chains=2, tune=300, **quiet)
    found = bp.check(tree, RATES.exact(SITES))
    assert (found.verdict, list(found.detectable)) == ("pass", ["rate[1]", "rate[2]", "rate[10]"])
    tree["sample_stats"]["diverging"].values[0, :5] = True
    assert bp.check(tree, RATES.exact(SITES)).verdict == "inconclusive"


def test_groups_are_matched_by_label(rng):
    exact, draws = RATES.exact(SITES), {site: law.rvs((4, 1000), rng) for site, law in POSTERIORS.items()}

    def dataset(sites, labels):
        array = np.stack([draws[site].T for site in sites])
        return xr.Dataset({"rate": (("place", "draw", "chain"), array)}, {"place": labels})

    for source in (
        dataset([10, 1, 2], [10, 1, 2]),
        dataset([1, 10, 2], ["1", "10", "2"]),
        dataset([1, 2, 10], [0, 1, 2]),
        {"rate": np.stack(list(draws.values()), axis=-1)},
        pd.DataFrame({f"rate[{site}]": draws[site].ravel() for site in (10, 2, 1)}),
    ):
        assert bp.check(source, exact).verdict == "pass"
    assert bp.check(dataset([1, 2, 10], [10, 1, 2]), exact).verdict == "fail"
    with pytest.raises(bp.DataError, match="labelled"):
        bp.check(dataset([1, 2, 10], [1, 2, 11]), exact)


def test_labels_as_text_or_as_codes_in_their_own_order(models, rng):
    model = bp.Model.from_file(models / "hypotheses.bpp")
    exact, codes = model.exact({"x": 1}), rng.choice(3, (4, 1000), p=np.array([8, 15, 18]) / 41)
    reordered = bp.Model(model.text.replace('"A": 0.1, "B": 0.3, "C": 0.6', '"C": 0.6, "A": 0.1, "B": 0.3'))
    other = reordered.fit({"x": 1}, seed=1)
    for source in ({"H": codes}, {"H": np.array(list("ABC"))[codes]}, other, other.idata):
        assert bp.check(source, exact).verdict == "pass"
    assert bp.check({"H": 2 - codes}, exact).verdict == "fail"


def test_what_was_left_out_is_said(line):
    exact, some = line.model.exact(line.data), {"a": line.fit.draws("a")}
    for draws, verdict in ((some, "pass"), (some | {"B": line.fit.draws("b")}, "inconclusive")):
        found = bp.check(draws, exact)
        assert found.verdict == verdict and "no draws of b" in found.reason


def test_a_fit_is_checked_with_its_predictive(line):
    found = line.fit.check()
    assert (found.verdict, list(found.detectable)) == ("pass", ["a", "b", "predictive y"])
    assert found.table().loc[("b", "mean"), "exact"] == pytest.approx(line.mean[1])


def test_no_exact_answer_is_inconclusive():
    fit = bp.Model("b ~ Laplace(0, scale=1, size=5)\nobserve y ~ Cauchy(sum(b), 1)").fit({"y": [0.5, 1]}, seed=1)
    assert fit.check().verdict == "inconclusive" and "nothing to compare" in fit.check().reason


@pytest.mark.parametrize(
    "draws",
    [
        np.zeros((4, 100)),
        {},
        {"rat": np.ones((4, 9, 3))},
        {"rate": np.ones((4, 9, 2))},
        {"rate[1]": [[1, 2], [3]]},
        None,
    ],
)
def test_draws_that_cannot_be_read(draws):
    with pytest.raises(bp.DataError):
        bp.check(draws, RATES.exact(SITES))
