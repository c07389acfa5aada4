"""ArviZ's own plots of traces, ranks and forests, and the ranks of a calibration."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from bayes_pp.errors import SettingError
from bayes_pp.graph import Array
from bayes_pp.report.markup import plot_text
from bayes_pp.report.plots import canvas
from bayes_pp.report.plots.canvas import BLUE, FILL, GREY, Picture
from bayes_pp.report.results import worst_calibrated

if TYPE_CHECKING:
    from bayes_pp.checks.calibration import Calibration

_DASHES = ["-", "--", ":", "-."]


def _untied(draws: Array) -> Array:
    """Ranks with ties broken at random. ArviZ breaks them by chain, so that discrete draws would look unmixed."""
    order = np.lexsort([np.random.default_rng(0).random(draws.size), draws.ravel()])
    return np.argsort(order).reshape(draws.shape).astype(float)


def by_arviz(kind: str, draws: Mapping[str, Array], diverging: Array, total: int) -> Figure:
    import arviz as az
    import xarray as xr
    from arviz_base.labels import NoVarLabeller
    from matplotlib import pyplot

    # As coordinates, names may hold any character, and ArviZ does not read them as filters.
    chains, length = diverging.shape
    axes = {"chain": range(chains), "draw": range(length)}
    shown = map(_untied, draws.values()) if kind == "rank" else draws.values()
    values = (("chain", "draw", "name"), np.stack(list(shown), axis=-1))
    posterior = xr.Dataset({"draws": values}, axes | {"name": list(map(plot_text, draws))})
    statistics = xr.Dataset({"diverging": (("chain", "draw"), diverging)}, axes)
    tree = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})
    across = min(len(draws), 1 if kind == "trace" and len(draws) < 4 else 3)
    size = (max(6.4, 3.6 * across), 0.6 + 2.2 * np.ceil(len(draws) / across))
    dashes = {"aes": {"linestyle": ["chain"]}, "linestyle": (_DASHES * chains)[:chains], "col_wrap": across}
    options: dict[str, Any] = dashes | (
        {"envelope_prob": 0.99} if kind == "rank" else {"visuals": {"trace": {"linewidth": 0.7}}}
    )
    if kind == "forest":
        options = {"combined": True, "ci_kind": "eti", "ci_probs": (0.5, 0.95), "point_estimate": "median"}
        options["labels"], size = ["name"], (6.4, 1 + 0.28 * len(draws))
    with warnings.catch_warnings():
        # About how ArviZ calls xarray, which a user can do nothing about.
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
        collection = getattr(az, f"plot_{kind}")(
            tree,
            sample_dims=["chain", "draw"],
            backend="matplotlib",
            labeller=NoVarLabeller(),
            figure_kwargs={"FigureClass": Picture, "figsize": size, "layout": "constrained"},
            **options,
        )
    figure = collection.viz["figure"].item()
    pyplot.close(figure)
    if kind == "forest":
        figure.axes[0].set_axis_off()
        figure.axes[-1].margins(y=0.6 / len(draws))
        figure.axes[-1].set_xlabel("median, with 50% and 95% intervals")
    return canvas.finished(figure, len(draws), total)


def calibration_plot(calibration: Calibration, names: Any) -> Picture:
    """Histograms of the true values' ranks, over their ECDF differences. Unless told, the least even names."""
    if not calibration.rounds:
        raise SettingError("there are no ranks to plot, since no round succeeded")
    shown, total = canvas.chosen(names, calibration.names, 6)
    rows = sorted(worst_calibrated(calibration)[:6]) if names is None else list(map(calibration.names.index, shown))
    figure, places = canvas.panels(len(rows), strip=True, height=2.2)
    bins = int(np.clip(calibration.rounds // 10, 4, 20))
    for row, (main, strip) in zip(rows, places, strict=True):
        counts, edges = np.histogram(calibration.ranks[:, row], bins, (0, 1))
        main.stairs(counts, edges, fill=True, facecolor=FILL, edgecolor=BLUE, linewidth=0.6, label="ranks")
        main.axhline(calibration.rounds / bins, color="black", linestyle="--", label="uniform")
        main.set_title(plot_text(f"{calibration.names[row]}: {calibration.findings[row]}"), fontsize=10)
        main.set(ylabel="rounds", xlim=(0, 1))
        strip.fill_between(calibration.grid, calibration.lower, calibration.upper, color=GREY, label="band of chance")
        strip.plot(calibration.grid, calibration.curves[row], color=BLUE, label="ECDF − uniform")
        strip.set(xlabel="rank of the true value among the draws", ylabel="difference")
    return canvas.finished(figure, len(rows), total)
