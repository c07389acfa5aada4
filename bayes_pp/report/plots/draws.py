"""Draws against an exact distribution: over its density, and as an error that shrinks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayes_pp.checks.agreement import ecdf_band
from bayes_pp.checks.comparisons import Quantity
from bayes_pp.checks.statistics import measure
from bayes_pp.graph import Array
from bayes_pp.report.markup import plot_text
from bayes_pp.report.plots import canvas
from bayes_pp.report.plots.canvas import BLUE, FILL, GREY, LEVELS, MOST_BARS, Picture

type Pairs = Mapping[str, tuple[Array, Any]]
"""By name: draws by chain and draw, and their exact distribution or None."""

_BINS = 40


def overlays(pairs: Pairs, labels: Mapping[str, Sequence[Any]], total: int = 0) -> Picture:
    """`labels` has the possible values of each name that takes labels."""
    any_exact = any(exact is not None for _, exact in pairs.values())
    figure, places = canvas.panels(len(pairs), strip=any_exact, height=2.6)
    for (name, (draws, exact)), (main, *strip) in zip(pairs.items(), places, strict=True):
        own = labels.get(name)
        if own is not None and any(isinstance(label, str) for label in own):
            _shares(main, draws, exact, own)
        elif own is not None or draws.dtype.kind in "iu" or (exact is not None and exact.discrete):
            _counts(main, draws, exact, own)
        else:
            _histogram(main, draws, exact)
        if exact is not None:
            _difference(strip[0], draws, exact)
        elif strip:
            strip[0].set_yticks([])
            strip[0].text(0.5, 0.5, "no exact answer", ha="center", va="center", transform=strip[0].transAxes)
        last = [main, *strip][-1]
        if own is not None and any(isinstance(label, str) for label in own):
            canvas.name_ticks(last, own)
        last.set_xlabel(plot_text(name))
    return canvas.finished(figure, len(pairs), total)


def _range(draws: Array, exact: Any) -> tuple[float, float]:
    finite = draws[np.isfinite(draws)]
    quantiles = [np.quantile(finite, LEVELS, method="inverted_cdf")] if finite.size else []
    quantiles += [] if exact is None else [np.asarray(exact.ppf(LEVELS), dtype=float)]
    return canvas.window(*quantiles)


def _histogram(axes: Axes, draws: Array, exact: Any) -> None:
    ends = _range(draws, exact)
    # Separate modes leave most of the range empty, and need narrower bars.
    used = np.count_nonzero(np.diff(np.searchsorted(np.sort(draws, axis=None), np.linspace(*ends, _BINS + 1))))
    bins = _BINS if used > _BINS / 2 else min(10 * _BINS, _BINS**2 // 2 // max(int(used), 1))
    heights = _steps(axes, draws, np.linspace(*ends, bins + 1))
    if exact is not None:
        x = canvas.points(ends, exact)
        density = exact.pdf(x)
        axes.plot(x, density, color="black", label="exact")
        # A density may be infinite at an end of its range.
        axes.set_ylim(0, 1.08 * max(heights.max(), min(np.nanmax(density), 2.5 * heights.max())) or None)
    margin = (ends[1] - ends[0]) / 50
    axes.set(xlim=(ends[0] - margin, ends[1] + margin), ylabel="density")


def _steps(axes: Axes, draws: Array, edges: Array) -> Array:
    """Draws beyond the edges still count, so that the heights are the density's own."""
    counts = np.diff(np.searchsorted(np.sort(draws, axis=None), edges))
    heights = counts / draws.size / np.where(np.diff(edges) > 0, np.diff(edges), np.inf)
    axes.stairs(heights, edges, fill=True, facecolor=FILL, edgecolor=BLUE, linewidth=0.6, label="draws")
    return heights


def _bars(axes: Axes, x: Array, shares: Array, masses: Array | None) -> None:
    width = 0.7 * np.diff(np.sort(x)).min(initial=np.ptp(x) or 1)
    axes.bar(x, shares, width, facecolor=FILL, edgecolor=BLUE, linewidth=0.6, label="draws")
    if masses is not None:
        axes.plot(x, masses, "o", color="black", markersize=5 if len(x) < 25 else 3, label="exact probability")
    axes.set_ylabel("probability")


def _shares(axes: Axes, draws: Array, exact: Any, labels: Sequence[Any]) -> None:
    seen = dict(zip(*np.unique(draws, return_counts=True), strict=True))
    shares = np.array([seen.get(label, 0) for label in labels]) / draws.size
    _bars(axes, np.arange(len(labels)), shares, None if exact is None else exact.pmf(list(labels)))


def _counts(axes: Axes, draws: Array, exact: Any, labels: Sequence[Any] | None) -> None:
    if labels is None and not (draws == np.round(draws)).all():
        labels = np.unique(draws).tolist()
    if labels is None:
        canvas.count_ticks(axes)
    x = canvas.whole_numbers(_range(draws, exact)) if labels is None else np.array(labels, dtype=float)
    if labels is not None or len(x) <= MOST_BARS:
        ordered = np.sort(draws, axis=None)
        shares = (np.searchsorted(ordered, x, side="right") - np.searchsorted(ordered, x)) / draws.size
        _bars(axes, x, shares, None if exact is None else exact.pmf(x))
        return
    step = np.ceil((x[-1] - x[0] + 1) / _BINS)
    _steps(axes, draws, np.arange(x[0], x[-1] + step + 1, step) - 0.5)
    if exact is not None:
        axes.plot(x, exact.pmf(x), color="black", label="exact")
    axes.set_ylabel("probability")


def _difference(axes: Axes, draws: Array, exact: Any) -> None:
    band, ends = ecdf_band(draws, exact), axes.get_xlim()
    shape: dict[str, Any] = {"step": "mid"} if exact.discrete else {}
    # Each value gets a cell of the band as wide as its bar, even if it is the only one.
    reach = exact.discrete * np.diff(band.x).min(initial=np.ptp(band.x) or 1) / 2
    x, lower, upper = (np.r_[each[0], each, each[-1]] for each in (band.x, band.lower, band.upper))
    x[[0, -1]] += [-reach, reach]
    axes.fill_between(x, lower, upper, color=GREY, label=f"{band.probability:.0%} band", **shape)
    axes.axhline(0, color="black", linewidth=0.5)
    style = "D" if exact.discrete and band.x.size <= MOST_BARS else "-"
    axes.plot(band.x, band.difference, style, color=BLUE, linewidth=1.2, markersize=3, label="ECDF − exact CDF")
    axes.set_xlim(ends)
    axes.set_ylabel("difference")


def errors(pairs: Pairs, total: int = 0) -> Picture:
    """The error of each estimate from the first draws of every chain, against what its ESS leads one to expect."""
    figure, places = canvas.panels(len(pairs))
    for (name, (draws, exact)), (axes,) in zip(pairs.items(), places, strict=True):
        what, values, truth, sd = _estimated(name, draws, exact)
        chains, length = values.shape
        lengths = np.unique(np.geomspace(1, length, 300).round().astype(int))
        running = np.cumsum(values - truth, axis=1).sum(axis=0)[lengths - 1] / (chains * lengths)
        ess = measure(values[None]).ess_mean[0] * lengths / length
        axes.plot(chains * lengths, np.abs(running), color=BLUE, linewidth=1, label="error of the estimate")
        axes.plot(chains * lengths, sd / np.sqrt(ess), "--", color="black", label="sd / √ESS")
        axes.plot(chains * lengths, 3 * sd / np.sqrt(ess), ":", color="black", label="3 sd / √ESS")
        axes.set(xscale="log", xlabel="draws, all chains together", ylabel="absolute error", title=plot_text(what))
        if sd > 0 and running.any():
            axes.set(yscale="log")
            axes.set_ylim(bottom=sd / np.sqrt(values.size) / 30)
    return canvas.finished(figure, len(pairs), total)


def _estimated(name: str, draws: Array, exact: Any) -> tuple[str, Array, float, float]:
    """The mean or, where that has no finite error, a probability: its name, draws, exact value and exact sd."""
    quantity = Quantity.of(name, draws, exact)
    if quantity.labels is not None:
        assert quantity.masses is not None
        best = int(np.argmax(quantity.masses))
        what, hits, p = f"P({name} = {quantity.labels[best]})", quantity.values == best, quantity.masses[best]
    elif np.isfinite(exact.std()):
        return f"mean of {name}", quantity.values, float(exact.mean()), float(exact.std())
    else:
        median = float(exact.ppf(0.5))
        what, hits, p = f"P({name} ≤ {median:.3g})", quantity.values <= median, exact.cdf(median)
    return what, hits.astype(float), float(p), float(np.sqrt(p * (1 - p)))
