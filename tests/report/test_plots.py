"""What is drawn is read back from the figure and held to SciPy."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import integrate, stats

import bayes_pp as bp
from bayes_pp.checks.calibration import judge


def drawn(figure, label, panel=0):
    artist = next(each for each in figure.axes[panel].get_children() if each.get_label() == label)
    return artist.get_data() if hasattr(artist, "get_data") else artist


def test_update(coin, normal):
    figure = coin.exact({"x": 2}).plot()
    for label, law in {"prior": (2, 1), "likelihood, scaled": (3, 4), "posterior": (4, 4)}.items():
        x, y = drawn(figure, label)
        assert y == pytest.approx(stats.beta.pdf(x, *law), abs=1e-3)
    assert drawn(figure, "data")[0] == pytest.approx([0.4])
    assert len({line.get_linestyle() for line in figure.axes[0].lines}) == 4
    figure = normal.exact({"x": 5}).plot()
    x, y = drawn(figure, "likelihood, scaled")
    assert y == pytest.approx(stats.norm.pdf(x, 5), abs=1e-3)
    assert drawn(figure, "data")[0] == [5]


def test_update_of_hypotheses(dice):
    figure = dice.exact({"x": 1}).plot()
    assert drawn(figure, "likelihood, scaled")[1] == pytest.approx(np.array([8, 5, 3]) / 16)
    assert drawn(figure, "posterior")[1] == pytest.approx(np.array([8, 15, 18]) / 41)


def test_likelihood_is_averaged_over_other_unknowns():
    model = bp.Model("a ~ Normal(0, sd=2)\nb ~ Normal(1, sd=1)\nobserve x ~ Normal(a + b, sd=1)")
    x, y = drawn(model.exact({"x": 2}).plot(names="a"), "likelihood, scaled")
    assert y == pytest.approx(stats.norm.pdf(x, 1, 2**0.5), abs=1e-3)


def test_predictives(coin):
    figure = coin.exact({"x": 2}).plot("predictive")
    assert drawn(figure, "prior predictive")[1] == pytest.approx(np.arange(1, 7) / 21)
    assert drawn(figure, "posterior predictive")[1] == pytest.approx(stats.betabinom.pmf(range(6), 5, 4, 4))


def test_sequence_follows_the_rows():
    model = bp.Model("r ~ Gamma(2, rate=1)\nobserve t ~ Exponential(rate=r, right_censored=alive)")
    figure = model.exact({"t": [3, np.nan, 1, 2], "alive": [1, 0, 0, 0]}).plot("sequence")
    for label, (shape, rate) in {"prior": (2, 1), "after 1": (2, 4), "after 2": (3, 5), "after 3": (4, 7)}.items():
        x, y = drawn(figure, label)
        assert y == pytest.approx(stats.gamma.pdf(x, shape, scale=1 / rate))


def test_draws_over_the_exact_density(normal_fit):
    figure, draws = normal_fit.plot(), normal_fit.draws("theta")
    x, y = drawn(figure, "exact")
    assert y == pytest.approx(stats.norm.pdf(x, 3.5, 0.5**0.5))
    heights, edges, _ = drawn(figure, "draws")
    assert heights @ np.diff(edges) == pytest.approx(((draws >= edges[0]) & (draws < edges[-1])).mean())
    x, y = drawn(figure, "ECDF − exact CDF", 1)
    assert y == pytest.approx((draws.ravel() <= x[:, None]).mean(axis=1) - stats.norm.cdf(x, 3.5, 0.5**0.5))
    x, y = drawn(normal_fit.plot("predictive"), "exact")
    assert y == pytest.approx(stats.norm.pdf(x, 3.5, 1.5**0.5))


def test_error_against_draws(normal_fit):
    figure = normal_fit.plot("error")
    count, error = drawn(figure, "error of the estimate")
    draws = normal_fit.draws("theta")
    assert error == pytest.approx([abs(draws[:, : n // 4].mean() - 3.5) for n in count])
    _, line = drawn(figure, "sd / √ESS")
    assert line[-1] * draws.std(ddof=1) / 0.5**0.5 == pytest.approx(normal_fit.summary().loc["theta", "mcse_mean"])
    assert line * np.sqrt(count) == pytest.approx(line[-1] * np.sqrt(count[-1]))


def test_contours_hold_their_shares():
    fit = bp.Model("a ~ Normal(1, sd=2)\nb ~ Normal(a, sd=0.5)").fit(seed=1)
    (contours,) = fit.plot("pair").axes[0].collections
    for path, mass in zip(contours.get_paths(), (0.99, 0.9, 0.5), strict=True):
        a, b = path.vertices.T
        assert stats.chi2.cdf(((a - 1) / 2) ** 2 + ((b - a) / 0.5) ** 2, 2) == pytest.approx(mass, abs=0.006)


def test_divergences_are_marked():
    with pytest.warns(bp.DiagnosticWarning):
        fit = bp.Model("v ~ Normal(0, sd=3)\nx ~ Normal(0, sd=exp(v / 2))").fit(seed=1, plain=True, target_accept=0.5)
    diverging = fit.idata["sample_stats"]["diverging"].values
    assert drawn(fit.plot("pair"), f"divergences ({diverging.sum():,})")[0] == pytest.approx(fit.draws("v")[diverging])


def test_without_an_exact_answer():
    model = bp.Model("a ~ StudentT(5, 0, scale=1, size=8)\nobserve y ~ StudentT(5, sum(a), scale=1)")
    fit = model.fit({"y": [1, 2, np.nan, 4]}, seed=1)
    figure = fit.plot()
    assert [axes.get_xlabel() for axes in figure.axes] == [f"a[{i}]" for i in range(6)]
    assert figure.get_supxlabel().startswith("6 of 8")
    assert len(fit.plot(names="a").axes) == 8
    x, y = drawn(fit.plot("replicates"), "observed")
    assert y == pytest.approx((np.array([1, 2, 4]) <= x[:, None]).mean(axis=1))
    heights, edges, _ = drawn(fit.plot("predictive"), "draws")
    assert 0.95 < integrate.trapezoid(heights, edges[1:]) <= 1
    with pytest.raises(bp.NoExactAnswerError):
        fit.plot("error")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [None, "marginals", "trace", "rank", "forest"])
def test_labels_stay_text_and_nothing_global_changes(awkward_fit, labels, kind):
    pyplot.close(pyplot.figure())
    settings, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    figure = awkward_fit.plot(kind)
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (settings, figures)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file := io.StringIO(), format="svg")
    texts = "".join(part.partition("</text>")[0] for part in file.getvalue().split("<text")[1:])
    assert all(label.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") in texts for label in labels)


def test_ties_do_not_look_like_bad_mixing(awkward_fit):
    curves = [line.get_ydata() for line in awkward_fit.plot("rank").axes[0].lines]
    # Five standard errors of a share of 1,000 independent draws.
    assert 0 < max(np.abs(curve).max() for curve in curves) < 5 * 0.5 / np.sqrt(1000)


def test_calibration_shows_the_worst_names():
    ranks = np.tile((np.arange(100)[:, None] + 0.5) / 100, 9) ** np.array([1] * 8 + [3])
    figure = judge(list("abcdefghi"), ranks).plot()
    assert figure.axes[-2].get_title() == "i: the draws are too high"
    assert drawn(figure, "ranks", -2)[0].tolist() == np.histogram(ranks[:, -1], 10, (0, 1))[0].tolist()
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("theta",), "names="),
        ((None, "thta"), "Did you mean theta"),
        ((None, []), "names="),
        (("pair",), "two numbers"),
    ],
)
def test_bad_arguments(normal_fit, arguments, message):
    with pytest.raises(bp.Error, match=message):
        normal_fit.plot(*arguments)
