"""`fit.idata` in the hands of ArviZ and xarray."""

import pickle
import tracemalloc

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayes_pp as bp

pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")


@pytest.fixture(scope="module")
def gappy(line):
    y = np.where(np.isin(np.arange(30), [3, 17]), np.nan, line.data["y"])
    return line.model.fit({"x": line.data["x"], "y": y}, seed=1)


def test_the_summary_is_arviz_summary(line):
    theirs, ours = az.summary(line.fit.idata, round_to="none"), line.fit.summary()
    shared = ["mean", "sd", "mcse_mean", "mcse_sd", "ess_bulk", "r_hat"]
    assert np.allclose(theirs.loc[ours.index, shared].to_numpy(float), ours[shared])


def test_log_densities_are_scipy_densities(line):
    a, b, tree = line.fit.draws("a"), line.fit.draws("b"), line.fit.idata
    expected = stats.norm(a[..., None] + b[..., None] * line.data["x"], 0.5).logpdf(line.data["y"])
    assert np.allclose(tree["log_likelihood"]["y"].isel(row=[7, 2], draw=slice(5, 9)), expected[:, 5:9, [7, 2]])
    assert np.allclose(tree.sel(chain=[1])["log_likelihood"]["y"], expected[[1]])
    assert np.allclose(tree["log_prior"]["b"], stats.norm(0, 2).logpdf(b))


def test_loo_is_arviz_loo_with_missing_rows_too(line, gappy):
    for fit, rows in ((line.fit, 30), (gappy, 28)):
        ours, theirs = fit.loo(), az.loo(fit.idata, pointwise=True)
        assert ours.pointwise.size == rows
        assert (ours.elpd, ours.p) == pytest.approx((theirs.elpd, theirs.p))
        assert np.allclose(ours.pareto_k, theirs.pareto_k)
    for group in ("observed_data", "posterior_predictive", "log_likelihood"):
        assert gappy.idata[group]["y"]["row"].values.tolist() == [row for row in range(30) if row not in (3, 17)]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize(
    ("line_text", "y", "terms"),
    [
        ("Autoregression([m], sd=1)", [0.1, 0.5, 0.2, -0.3], 3),
        ("Normal(m, sd=1)", [[0.1, None], [0.3, 0.4], [None, None]], 3),
        ("MvNormal([m, m], cov=[[1, 0], [0, 1]])", [[0.1, 0.2], [None, None], [0.3, 0.4]], 2),
    ],
)
def test_only_terms_of_the_likelihood_reach_loo(line_text, y, terms):
    fit = bp.Model(f"m ~ Normal(0, sd=0.3)\nobserve y ~ {line_text}").fit({"y": y}, seed=1)
    theirs = az.loo(fit.idata)
    assert (theirs.n_data_points, theirs.elpd) == (terms, pytest.approx(fit.loo().elpd))
    assert fit.idata["posterior_predictive"]["y"].values.shape[2:] == fit.idata["observed_data"]["y"].shape


def test_sensitivity_is_arviz_sensitivity(line):
    for group in ("prior", "likelihood"):
        theirs = az.psense(line.fit.idata, group=group)
        assert line.fit.sensitivity()[group].tolist() == pytest.approx([float(theirs["a"]), float(theirs["b"])])


@pytest.mark.parametrize("plot", ["plot_trace", "plot_ppc_dist", "plot_energy", "plot_lm"])
def test_plots_take_it(gappy, plot):
    figure = getattr(az, plot)(gappy.idata, backend="matplotlib").viz["figure"].item()
    assert any(axes.has_data() for axes in figure.axes)
    plt.close(figure)


def test_it_can_be_pickled_and_written(tmp_path):
    tree = bp.Model("r ~ Gamma(2, rate=1)\nobserve n ~ Poisson(r)").fit({"n": [1, None, 4]}, seed=1).idata
    copy = pickle.loads(pickle.dumps(tree))
    tree.to_netcdf(tmp_path / "tree.nc")
    assert copy.identical(tree) and az.from_netcdf(tmp_path / "tree.nc").equals(tree)
    assert copy["posterior_predictive"]["n"].dtype == np.int64


def test_changing_it_does_not_change_the_fit(line):
    fit = pickle.loads(pickle.dumps(line.fit))
    fit.idata["posterior"]["a"].values[:] = 0
    assert np.array_equal(fit.draws("a"), line.fit.draws("a"))


def test_nothing_of_size_draws_by_rows_is_kept_unless_read(line):
    fit = line.model.fit({name: np.tile(column, 200) for name, column in line.data.items()}, seed=1)
    tracemalloc.start()
    az.rhat(fit.idata.sel(draw=slice(100, None)).copy())
    repr(fit.idata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 6000 / 10
