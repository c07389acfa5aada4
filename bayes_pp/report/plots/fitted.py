"""The pictures of a fit."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_pp import graph as g
from bayes_pp.comparing import first_row, predictive_pair
from bayes_pp.errors import DataError, ImproperPosteriorError, NoExactAnswerError, SettingError
from bayes_pp.graph import Array
from bayes_pp.model.bound import BoundModel, label_values
from bayes_pp.model.draws import Draws
from bayes_pp.model.values import element_names
from bayes_pp.posterior import predicting
from bayes_pp.report.markup import plot_text
from bayes_pp.report.plots import canvas, chains, draws
from bayes_pp.report.plots.canvas import BLUE, FILL, LEVELS, ORANGE

if TYPE_CHECKING:
    from bayes_pp.answer import Exact
    from bayes_pp.fit import Fit

_USUAL = 6
_REPLICATES = 40
_MOST_DOTS = 4000
_MASSES = (0.99, 0.9, 0.5)
_CONTOUR_CELLS = 2e8
"""Grid points times rows that are worth the wait."""


def fit_plot(fit: Fit, kind: str | None, names: Any) -> Figure:
    kind = kind if kind is None else canvas.one_of(kind, _KINDS)
    if kind is None:
        return _overlays(fit, names, _quick_answer(fit))
    return _KINDS[kind](fit, names)


def _quick_answer(fit: Fit) -> Exact | None:
    from bayes_pp.answer import Exact

    with suppress(NoExactAnswerError, ImproperPosteriorError):
        exact, unknowns = Exact.of(fit.model, fit._bound, quick=True), fit._bound.unknowns
        sizes = (unknowns[name].node.size if name in unknowns else 1 for name in exact.derivation.integrated)
        # One integral in three dimensions is quick, but a curve takes hundreds.
        return exact if sum(sizes) < 3 else None
    return None


def _elements(bound: BoundModel) -> dict[str, tuple[Any, ...] | None]:
    """Each reported number, with its labels if it takes any."""
    return {
        element: None if value.labels is None else label_values(value.labels)
        for name, value in bound.reported.items()
        for element in element_names(name, value.dims)
    }


def _marginal(exact: Exact | None, name: str) -> Any:
    with suppress(KeyError, NoExactAnswerError):
        return None if exact is None else exact.posterior[name]
    return None


def _overlays(fit: Fit, names: Any, exact: Exact | None) -> Figure:
    elements = _elements(fit._bound)
    shown, total = canvas.chosen(names, list(elements), _USUAL)
    pairs = {name: (fit.draws(name), _marginal(exact, name)) for name in shown}
    return draws.overlays(pairs, {name: labels for name in shown if (labels := elements[name])}, total)


def _errors(fit: Fit, names: Any) -> Figure:
    bound, exact = fit._bound, fit._exact
    unknowns = bound.elements
    shown, total = canvas.chosen(names, unknowns if names is None else list(_elements(bound)), _USUAL)
    return draws.errors({name: (fit.draws(name), exact.posterior[name]) for name in shown}, total)


def _observed(fit: Fit, names: Any) -> tuple[list[str], int]:
    if not fit._bound.observed:
        raise SettingError("this plot needs a model with an observe line")
    return canvas.chosen(names, list(fit._bound.observed), _USUAL)


def _predictives(fit: Fit, names: Any) -> Figure:
    """Of one further observation, like the first where rows differ."""
    bound, exact, pairs, labels = fit._bound, _quick_answer(fit), {}, {}
    shown, total = _observed(fit, names)
    for name in shown:
        variable, title = bound.observed[name], f"a further {name}"
        row = first_row(bound, variable)
        title += ", in a row like the first" * bool(row.names)
        if variable.labels is not None:
            labels[title] = label_values(variable.labels)
        with suppress(KeyError, DataError, NoExactAnswerError):
            if exact is not None:
                pairs[title] = predictive_pair(fit, exact, name)
                continue
        values = predicting.from_posterior(fit._draws, row, [name], 1, fit.settings.seed)[name][1]
        if values.shape[2:] != (1,):
            raise SettingError(f"one observation of {name} is several numbers", fix='Try plot("replicates").')
        pairs[title] = values[:, :, 0], None
    return draws.overlays(pairs, labels, total)


def _replicates(fit: Fit, names: Any) -> Figure:
    """The data's distribution function among those of data simulated from the fit."""
    shown, total = _observed(fit, names)
    figure, places = canvas.panels(len(shown))
    table = fit._draws.table.reshape(fit._draws.count, -1)
    some = Draws(fit._draws.layout, table[np.linspace(0, len(table) - 1, _REPLICATES).astype(int)][None])
    simulated = predicting.from_posterior(some, None, shown, None, fit.settings.seed, decode=False)
    for name, (axes,) in zip(shown, places, strict=True):
        variable = fit._bound.observed[name]
        seen = np.empty(0) if variable.observed is None else variable.observed.array.ravel()
        if not (used := np.flatnonzero(~np.isnan(seen))).size:
            raise DataError(f"there are no observations of {name} to compare with")
        if any(factor.value is None or factor.weight is not None for factor in variable.likelihood):
            raise SettingError(f"{name} is censored or weighted, and simulated values are not: they cannot be compared")
        copies = simulated[name][1].reshape(_REPLICATES, -1)[:, used]
        ends = canvas.window(np.quantile(copies, LEVELS), np.quantile(seen[used], LEVELS))
        margin = (ends[1] - ends[0]) / 25
        x = np.linspace(ends[0] - margin, ends[1] + margin, 600)
        curves = [np.searchsorted(np.sort(each), x, side="right") / used.size for each in (seen[used], *copies)]
        axes.plot(x, np.transpose(curves[1:]), color=FILL, linewidth=0.8)[0].set_label("simulated from the fit")
        axes.plot(x, curves[0], color="black", label="observed")
        axes.set(xlabel=plot_text(name), ylabel="share at or below")
        if variable.labels is not None:
            canvas.name_ticks(axes, variable.labels)
    return canvas.finished(figure, len(shown), total)


def _diverging(fit: Fit) -> Array:
    return np.asarray(fit._sampled.sample_stats.get("diverging", np.zeros(fit._draws.shape)), dtype=bool)


def _pair(fit: Fit, names: Any) -> Figure:
    numeric = [name for name, labels in _elements(fit._bound).items() if not labels or name in fit._draws.layout.names]
    unknowns = set(fit._bound.elements)
    shown, total = canvas.chosen(names, [n for n in numeric if names is not None or n in unknowns], 2)
    if len(shown) != 2:
        raise SettingError(f"a pair plot needs two numbers, but has {total}", fix='Write names=["a", "b[0]"].')
    figure, ((axes,),) = canvas.panels(1, height=4.2)
    x, y = (fit.draws(name).ravel().astype(float) for name in shown)
    diverging, step = _diverging(fit).ravel(), -(-len(x) // _MOST_DOTS)
    axes.plot(x[::step], y[::step], ".", color=BLUE, markersize=3.5, alpha=0.4, markeredgewidth=0, label="draws")
    if diverging.any():
        label = f"divergences ({diverging.sum():,})"
        axes.plot(x[diverging], y[diverging], "x", color=ORANGE, markersize=5, label=label)
    if unknowns == set(shown) and not any(variable.law.discrete for variable in fit._bound.unknowns.values()):
        _contours(axes, fit, shown, x, y)
    axes.set(xlabel=plot_text(shown[0]), ylabel=plot_text(shown[1]))
    return canvas.finished(figure, 2, total)


def _contours(axes: Axes, fit: Fit, shown: list[str], *values: Array) -> None:
    """Of prior × likelihood by SciPy's densities, around the regions that hold given shares of the posterior."""
    bound = fit._bound
    density = bound.log_prior() + bound.log_likelihood()
    side = int(min(200, np.sqrt(_CONTOUR_CELLS / max(node.size for node in g.walk([density])))))
    try:
        exact = fit._exact
        marginals = [exact.posterior[name] for name in shown]
    except (NoExactAnswerError, ImproperPosteriorError):
        return
    edges = []
    for marginal, own, limit in zip(marginals, values, ("xlim", "ylim"), strict=True):
        quantiles = marginal.ppf(np.linspace(0.0005, 0.9995, side // 2))
        start, stop = canvas.window(marginal.ppf(LEVELS), np.quantile(own, LEVELS))
        start, stop = start - (stop - start) / 12, stop + (stop - start) / 12
        axes.set(**{limit: (start, stop)})
        # Quantiles crowd where the mass is, as in a funnel's neck; even steps cover the rest.
        edges.append(np.unique(np.r_[quantiles, np.linspace(start, stop, side // 2)]))
    centres = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges))
    by_name = dict(zip(shown, centres, strict=True))
    at = {
        name: np.stack([by_name[element].ravel() for element in variable.element_names()], -1).reshape(
            -1, *variable.shape
        )
        for name, variable in bound.unknowns.items()
    }
    logs = g.evaluate_draws([density], at, centres[0].size)[0].reshape(centres[0].shape)
    if not np.isfinite(logs).any():
        return
    logs = np.where(np.isfinite(logs), logs - logs[np.isfinite(logs)].max(), -700).clip(-700)
    order = np.argsort(-logs, axis=None)
    held = np.cumsum((np.exp(logs) * np.outer(np.diff(edges[1]), np.diff(edges[0]))).ravel()[order])
    levels = np.unique(logs.ravel()[order][np.searchsorted(held, held[-1] * np.array(_MASSES))])
    axes.contour(*centres, logs, levels, colors="black", linewidths=0.9, linestyles="solid")
    axes.plot([], [], color="black", linewidth=0.9, label="exact: 50%, 90%, 99%")


def _arviz(kind: str) -> Callable[[Fit, Any], Figure]:
    def plot(fit: Fit, names: Any) -> Figure:
        rows = fit._draws.layout.names
        if names is not None:
            # A labelled unknown stands for the rows of its labels.
            wanted = canvas.chosen(names, list(dict.fromkeys([*_elements(fit._bound), *rows])), 0, len(rows))[0]
            names = [row for name in wanted for row in rows if row == name or row.startswith(f"{name} = ")]
        shown, total = canvas.chosen(names, rows, *((40, 400) if kind == "forest" else (_USUAL,)))
        return chains.by_arviz(
            kind, {name: fit._draws.rows[rows.index(name)] for name in shown}, _diverging(fit), total
        )

    return plot


_KINDS: dict[str, Callable[[Fit, Any], Figure]] = {
    "exact": lambda fit, names: _overlays(fit, names, fit._exact),
    "marginals": lambda fit, names: _overlays(fit, names, None),
    "predictive": _predictives,
    "replicates": _replicates,
    "error": _errors,
    "pair": _pair,
    **{kind: _arviz(kind) for kind in ("trace", "rank", "forest")},
}
