"""Each example in models/ against the same model written by hand in PyMC, and through the whole product."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats
from scipy.interpolate import BSpline

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.data import read
from bayes_pp.model.updating import with_more

MODELS = Path(__file__).parents[2] / "models"
MODE = pytensor.compile.Mode("py", "fast_compile")
pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link")


def codes(column):
    return pd.factorize(column, sort=True)[0]


def varying_slopes(d):
    mu, tau = pm.Normal("mu", [250, 10], [50, 10]), pm.HalfNormal("tau", [50, 10])
    # Of two variables, LKJ(2) is a Beta(2, 2) stretched over -1 to 1.
    rho = pm.Flat("rho", shape=(2, 2))
    pm.Potential("lkj", pm.logp(pm.Beta.dist(2, 2), (rho[0, 1] + 1) / 2) - np.log(2))
    effect = pm.MvNormal("effect", mu, cov=rho * pt.outer(tau, tau), shape=(12, 2))[
        d.subject.str[1:].astype(int).values - 1
    ]
    pm.Normal("reaction", effect[:, 0] + effect[:, 1] * d.day.values, pm.HalfNormal("sigma", 50), observed=d.reaction)


def covariance(d):
    sigma = pm.Flat("Sigma", shape=(2, 2))
    # The textbook's density, with its constant from SciPy at the identity.
    kernel = -3.5 * pt.log(pt.linalg.det(sigma)) - pt.trace(pt.linalg.inv(sigma)) / 2
    pm.Potential("wishart", kernel + 1 + stats.invwishart(4, np.eye(2)).logpdf(np.eye(2)))
    pm.MvNormal("size", pm.MvNormal("mu", np.zeros(2), cov=10 * sigma), cov=sigma, observed=d.values)


def two_column_groups(d):
    by_state = pm.Normal("by_state", 0, pm.HalfNormal("sd_state", 1), shape=8)
    cell = pm.Normal("by_cell", by_state.repeat(3), pm.HalfNormal("sd_cell", 0.5))[3 * codes(d.state) + codes(d.year)]
    slopes = d[["income", "age"]].values @ pm.Normal("beta", 0, 1, shape=2)
    mean = pm.Normal("alpha", 0, 2) + pm.ZeroSumNormal("by_year", 1, shape=3)[codes(d.year)] + cell + slopes
    pm.Normal("score", mean, pm.HalfNormal("sigma", 1), observed=d.score)


def random_walk(d):
    level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("step", 0.3), init_dist=pm.Normal.dist(3, 1), steps=29)
    pm.Poisson("count", pt.exp(level), observed=d["count"])


def autoregression(d):
    phi, y = pm.Normal("phi", 0, 0.5, shape=2), d.y.values
    pm.Normal("y", pm.Normal("c", 0, 2) + phi[0] * y[1:-1] + phi[1] * y[:-2], pm.HalfNormal("sigma", 1), observed=y[2:])


def gaussian_process(d):
    cov = pm.HalfNormal("amplitude", 2) ** 2 * pm.gp.cov.ExpQuad(1, ls=pm.InverseGamma("reach", 5, 5))
    pm.gp.Marginal(cov_func=cov).marginal_likelihood(
        "y", d[["x"]].values, d.y.values, pm.HalfNormal("noise", 1), jitter=0
    )


def latent_process(d):
    cov = pm.HalfNormal("amplitude", 1) ** 2 * pm.gp.cov.Matern32(1, ls=pm.InverseGamma("reach", 5, 10))
    f = pm.gp.Latent(cov_func=cov).prior("f", d[["x"]].values, reparameterize=False, jitter=0)
    pm.Poisson("count", pt.exp(pm.Normal("alpha", 2, 1) + f), observed=d["count"])


def spline(d):
    knots = [*[d.x.min()] * 3, *np.quantile(d.x.unique(), np.linspace(0, 1, 6)), *[d.x.max()] * 3]
    basis = BSpline.design_matrix(d.x.values, knots, 3).toarray()
    pm.Normal("y", basis @ pm.Normal("w", 0, 2, shape=8), pm.HalfNormal("sigma", 1), observed=d.y)


def _regression(x, y):
    pm.Normal("y", pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x, pm.HalfNormal("sigma", 1), observed=y)


def measurement_error(d):
    true_x = pm.Normal("true_x", pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 2), shape=len(d))
    pm.Normal("x", true_x, d.x_error.values, observed=d.x)
    _regression(true_x, d.y)


def missing_covariate(d):
    gaps = d.x.isna().values
    mean, tau = pm.Normal("c", 0, 2) + pm.Normal("d", 0, 2) * d.z.values, pm.HalfNormal("tau", 2)
    pm.Normal("known", mean[~gaps], tau, observed=d.x.dropna())
    _regression(pt.as_tensor(d.x.fillna(0).values)[gaps].set(pm.Normal("x", mean[gaps], tau)), d.y)


def ordinal(d):
    pm.Potential("orderings", pt.log(pt.constant(6.0, dtype="float64")))
    level = d.rating.map({"poor": 0, "fair": 1, "good": 2, "great": 3}).astype(int)
    pm.OrderedLogistic("rating", pm.Normal("b", 0, 2) * d.dose.values, pm.Normal("cuts", 0, 2, shape=3), observed=level)


def softmax(d):
    logit = pm.ZeroSumNormal("a", 2, shape=3) + pm.ZeroSumNormal("b", 1, shape=3) * d[["distance"]].values
    pm.Categorical("mode", logit_p=logit, observed=codes(d["mode"]))


def zero_inflated(d):
    rate = pt.exp(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 1) * d.hours.values)
    pm.ZeroInflatedPoisson("fish", psi=1 - pm.Beta("never", 2, 2), mu=rate, observed=d.fish)


def hurdle(d):
    eta = pm.Normal("a", 0, 2, shape=2) + pm.Normal("b", 0, 1, shape=2) * d[["age"]].values
    shape = pm.Gamma("shape", 2, 0.5)
    pm.HurdleNegativeBinomial(
        "visits", psi=pt.sigmoid(-eta[:, 1]), mu=pt.exp(eta[:, 0]), alpha=shape, observed=d.visits
    )


def survival(d):
    scale = pt.exp(pm.Normal("a", 2, 2) + pm.Normal("b", 0, 1) * d.treated.values)
    times = pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale)
    pm.Censored("time", times, lower=None, upper=np.where(d.died, np.inf, d.time), observed=d.time)


def interval_censored(d):
    onset = pm.LogNormal.dist(pm.Normal("mu", 1, 1), pm.HalfNormal("sigma", 1))
    after, before = (pt.exp(pm.logcdf(onset, end.clip(1e-9, 1e9).values)) for end in (d.after, d.before))
    pm.Potential("between", pt.log(before - after))


def weighted(d):
    d = d.loc[d.index.repeat(d.copies)]
    mean = pt.sigmoid(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * d.x.values)
    pm.Beta("share", mu=mean, nu=pm.Gamma("kappa", 2, 0.1), observed=d.share)


EXAMPLES = runpy.run_path(str(MODELS / "generate.py"))
NAMES = [example.__name__ for example in EXAMPLES["EXAMPLES"]]


@pytest.fixture(scope="module", params=NAMES)
def example(request):
    name = request.param
    model, data = bp.Model.from_file(MODELS / f"{name}.bpp"), pd.read_csv(MODELS / f"{name}.csv")
    return name, model, data, model.fit(data, seed=1, progress=False)


def test_the_data_are_the_generators(example):
    name, _, data, _ = example
    pd.testing.assert_frame_equal(data, EXAMPLES["simulated"](EXAMPLES[name]), check_dtype=False, atol=2e-3)


def log_density(model, point):
    for variable in model.free_RVs:
        model.set_initval(variable, None)
    plain = remove_value_transforms(model)
    return plain.compile_logp(mode=MODE)({plain.rvs_to_values[rv].name: point[rv.name] for rv in plain.free_RVs})


def test_the_density_is_that_of_a_pymc_model_written_by_hand(example):
    name, model, data, fit = example
    bound = model._bind(data)
    point = {unknown: fit.draws(unknown)[0, 0] for unknown in bound.unknowns}
    with pm.Model() as by_hand:
        globals()[name](data)
    expected = pytest.approx(log_density(by_hand, point), rel=1e-6)
    assert g.evaluate([bound.log_prior() + bound.log_likelihood()], point)[0] == expected

    # PyMC has these two matrices in other coordinates.
    jacobian = 0
    if "rho" in point:
        point["rho_cholesky"] = np.linalg.cholesky(point["rho"])
    if "Sigma" in point:
        point["Sigma_inverse"], jacobian = np.linalg.inv(point["Sigma"]), 3 * np.log(np.linalg.det(point["Sigma"]))
    assert log_density(model.to_pymc(data), point) - jacobian == expected


def test_pymc_can_start(example):
    model = example[1].to_pymc(example[2])
    start = model.initial_point()
    values = model.compile_fn([model.logp(), model.dlogp()], inputs=model.value_vars, mode=MODE)(start)
    assert all(np.isfinite(value).all() for value in values)


def test_the_draws_pass(example):
    assert not example[3].diagnostics.problems


def test_predictive_draws_have_the_shape_of_the_data(example):
    _, model, data, fit = example
    prior, posterior = model.prior_predictive(data, draws=20, seed=1), fit.predict(seed=1)
    for name, observed in fit.idata.observed_data.items():
        assert prior[name].shape == (1, 20, *observed.shape)
        assert posterior[name].shape == (*fit.draws(next(iter(fit._bound.unknowns))).shape[:2], *observed.shape)
        assert posterior[name].notnull().all()


def test_a_loaded_fit_predicts_and_scores_alike(example, tmp_path):
    _, _, data, fit = example
    fit.save(tmp_path / "fit.nc")
    loaded = bp.load(tmp_path / "fit.nc")
    predicted = fit.predict(data.tail(3), seed=2)
    assert predicted.sizes["row"] == 3
    assert loaded.predict(data.tail(3), seed=2).identical(predicted)
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)


def test_an_update_is_one_batch(example):
    _, model, data, fit = example
    updated = model._bind(with_more(model._bind(data[:-5]), read(data[-5:])))
    point = {unknown: fit.draws(unknown)[0, 0] for unknown in updated.unknowns}
    ours, batch = (g.evaluate([b.log_prior() + b.log_likelihood()], point)[0] for b in (updated, fit._bound))
    assert ours == pytest.approx(batch, rel=1e-12)
