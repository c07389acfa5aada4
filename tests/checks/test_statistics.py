import subprocess
import sys

import arviz_stats as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import stats

from bayes_pp.checks.statistics import ess_of, interval, measure, share
from bayes_pp.errors import SettingError

pytestmark = pytest.mark.filterwarnings("error:::bayes_pp", "ignore:::arviz_stats", "ignore:::numpy")

ARVIZ = {
    "mean": np.mean,
    "sd": lambda row: np.std(row, ddof=1),
    "median": np.median,
    "r_hat": az.rhat,
    "ess_mean": lambda row: az.ess(row, method="mean"),
    "ess_bulk": lambda row: az.ess(row, method="bulk"),
    "ess_tail": lambda row: az.ess(row, method="tail", prob=(0.05, 0.95)),
    "mcse_mean": lambda row: az.mcse(row, method="mean"),
    "mcse_sd": lambda row: az.mcse(row, method="sd"),
}


def assert_as_arviz(draws, names=ARVIZ, rtol=1e-9):
    found = measure(draws)
    for name in names:
        assert_allclose(getattr(found, name), [ARVIZ[name](row) for row in draws], rtol=rtol, err_msg=name)


@pytest.mark.parametrize("shape", [(4, 1000), (3, 501), (1, 400), (2, 37), (2, 32), (4, 9), (2, 5), (2, 4), (2, 3)])
def test_numbers_are_arviz_numbers(chains, shape):
    rows = [chains(correlation, shape) for correlation in (-0.9, -0.4, 0, 0.3, 0.6, 0.8, 0.95, 0.999)]
    rows += [chains(0.5, shape, stats.cauchy()), np.exp(chains(0.2, shape)), np.round(chains(0.7, shape), 1)]
    rows += [chains(0, shape) + np.arange(shape[0])[:, None], chains(0, shape) * (1 + np.arange(shape[0])[:, None])]
    assert_as_arviz(np.stack(rows))


def test_ties_and_constants(chains):
    repeated = np.repeat(chains(0, (4, 250)), 4, axis=1)
    discrete = [chains(0.5, marginal=each) for each in (stats.poisson(3), stats.bernoulli(0.4), stats.bernoulli(0.01))]
    assert_as_arviz(np.stack([repeated, *discrete, np.full((4, 1000), 2.5), repeated]))


def test_a_constant_that_floats_cannot_average_has_no_spread():
    found = measure(np.full((1, 3, 1001), 0.1))
    assert (found.mean[0], found.sd[0], found.mcse_mean[0], found.frozen[0]) == (0.1, 0, 0, True)


def test_non_finite_draws_stay_in_their_own_rows(chains):
    draws = chains(0.3, (4, 4, 200))
    draws[0, 1, 7], draws[2, 0, 0], draws[3] = np.nan, np.inf, np.nan
    assert_as_arviz(draws, [name for name in ARVIZ if name != "ess_mean"])
    assert measure(draws).finite.tolist() == [False, True, False, False]


def test_far_from_zero(chains):
    # ArviZ's own chain means carry the rounding of numbers near 1e9.
    assert_as_arviz(1e9 + chains(0.5, (3, 4, 500)), ["r_hat", "ess_bulk", "ess_tail", "mean", "sd", "median"])
    assert_as_arviz(1e9 + chains(0.5, (3, 4, 500)), ["mcse_mean", "mcse_sd"], rtol=1e-6)


@pytest.mark.parametrize("unit", [2.0**-30, 2.0**-500, 2.0**500])
def test_units_change_nothing(chains, unit):
    draws = chains(0.7, (2, 4, 500))
    found = measure(draws * unit)
    for name, function in ARVIZ.items():
        factor = 1 if name.startswith(("ess", "r_hat")) else unit
        assert_allclose(getattr(found, name) / factor, [function(row) for row in draws], rtol=1e-9, err_msg=name)


def test_many_rows_one_draw_and_none(chains):
    draws = chains(0.4, (50, 4, 1000))
    assert_allclose(measure(draws).r_hat[[0, 17, 49]], [az.rhat(draws[row]) for row in (0, 17, 49)], rtol=1e-12)
    assert np.array_equal(measure(draws, cores=2).ess_bulk, measure(draws).ess_bulk)
    assert measure(draws[:0]).mean.shape == ess_of(draws[:0]).shape == interval(draws[:0], 0.9)[0].shape == (0,)
    assert_allclose(measure(draws[:, :1, :1]).median, draws[:, 0, 0])


@pytest.mark.parametrize("probability", [0.5, 0.89, 0.999])
def test_intervals(chains, probability):
    draws = np.exp(chains(0.2, (20, 4, 999)))
    flat = draws.reshape(20, -1)
    assert_allclose(np.transpose(interval(draws, probability, "eti")), array_stats.eti(flat, probability))
    assert_allclose(np.transpose(interval(draws, probability, "hdi")), array_stats.hdi(flat, probability))


@pytest.mark.parametrize(("probability", "kind"), [(95, "eti"), (0, "hdi"), (np.nan, "eti"), (0.9, "hpd")])
def test_bad_intervals_are_refused(chains, probability, kind):
    with pytest.raises(SettingError):
        interval(chains()[None], probability, kind)


def test_ess_of_indicators_and_share(chains):
    hits = chains(0.8) > 1
    assert_allclose(ess_of(hits[None]), az.ess(hits.astype(float), method="mean"))
    found = share(hits)
    assert float(found) == hits.mean()
    assert_allclose(found.error, az.mcse(hits.astype(float), method="mean"))


def test_a_share_of_none_or_all_still_has_an_error():
    assert share(np.zeros((4, 1000), bool)).error == share(np.ones((4, 1000), bool)).error == 1 / 4000
    assert share(np.zeros((4, 1000), bool), ess=500).error == 1 / 500


@pytest.mark.parametrize("marginal", [stats.cauchy(), stats.halfcauchy(), stats.invgamma(0.75)])
def test_heavy_tails_are_marked(chains, marginal):
    draws = chains(0.3, (60, 4, 1000), marginal)
    found = measure(draws)
    assert found.unsupported_mean.mean() > 0.9
    assert found.unsupported_sd.mean() > 0.95
    assert_allclose(found.pareto_k[:5], array_stats.pareto_khat(draws[:5], r_eff=1.0), rtol=1e-9)


def test_a_cauchy_is_marked_though_its_far_tails_were_not_reached(chains):
    draws = np.tan(np.arctan(100) * (2 * stats.norm.cdf(chains(0.6, (40, 4, 1000))) - 1))
    assert measure(draws).unsupported_mean.mean() > 0.9


def test_a_mean_can_outlive_the_sd(rng):
    found = measure(stats.pareto(1.65).rvs((40, 4, 10_000), random_state=rng))
    assert found.unsupported_sd.mean() > 0.6
    assert found.unsupported_mean.mean() < 0.15


def test_ordinary_tails_are_not_marked(rng):
    shape = (40, 4, 1000)
    marginals = [stats.norm(), stats.gamma(0.25), stats.lognorm(1), stats.invgamma(4), stats.t(4), stats.poisson(0.06)]
    rows = [each.rvs(shape, random_state=rng) for each in [*marginals, stats.geom(0.01)]]
    rows.append(rng.choice([1, 10, 1000, 1e6], p=[0.94, 0.03, 0.02, 0.01], size=shape))
    rows.append(rng.standard_normal(shape) + 100 * (rng.random(shape) < 0.02))
    found = measure(np.concatenate(rows))
    assert not found.unsupported_mean.any()
    assert found.unsupported_sd.mean() < 0.01


def test_the_path_of_every_fit_imports_nothing_heavy():
    program = """
import sys, numpy as np
from bayes_pp.checks.diagnostics import diagnose
from bayes_pp.checks.statistics import measure
draws = np.random.default_rng(0).standard_cauchy((1, 4, 500)).cumsum(axis=2)
diagnose(["a"], measure(draws), {}, discrete=[False], derived=[False])
print([name for name in ("arviz", "arviz_stats", "scipy.stats", "pandas", "xarray") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
