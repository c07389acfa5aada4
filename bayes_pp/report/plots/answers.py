"""The pictures of an exact answer."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from bayes_pp.errors import DataError, ImproperPosteriorError, NoExactAnswerError, SettingError
from bayes_pp.exact.inference import Inference
from bayes_pp.exact.marginals import Marginal
from bayes_pp.exact.mixtures import Mixture
from bayes_pp.exact.target import at_most
from bayes_pp.graph import Array
from bayes_pp.model.bound import BoundModel, Variable
from bayes_pp.model.values import Value, element_names
from bayes_pp.report.hypotheses import log_product, log_values
from bayes_pp.report.markup import plot_text
from bayes_pp.report.plots import canvas
from bayes_pp.report.plots.canvas import BLUE, FILL, LEVELS, MOST_BARS, ORANGE, Picture

if TYPE_CHECKING:
    from bayes_pp.answer import Exact

_USUAL = 6
_SECONDS = 2
"""For a curve that the picture can do without."""
_MOST_STEPS = 8
_MOST_TICKS = 500
_BEFORE: dict[str, Any] = {"color": "#666666", "linestyle": "--", "marker": "s"}
_LIKELIHOOD: dict[str, Any] = {"color": ORANGE, "linestyle": ":", "marker": "^", "linewidth": 2, "zorder": 3}
_AFTER: dict[str, Any] = {"color": BLUE, "linestyle": "-", "marker": "o", "linewidth": 2}


@dataclass(frozen=True)
class _Axis:
    """Where the distributions of one quantity are drawn."""

    x: Array
    labels: tuple[Any, ...] | None
    discrete: bool

    @staticmethod
    def of(main: Marginal, others: list[Marginal], marks: Array | None = None) -> _Axis:
        """All of `main`, and as much of the others and of the marks as leaves it a visible width."""
        if main.labels is not None:
            return _Axis(np.arange(len(main.labels)), main.labels, True)
        own = main.ppf(LEVELS)
        start, stop = canvas.window(own)
        room = 2.5 * (stop - start)
        wider = []
        for each in others:
            with suppress(NoExactAnswerError), at_most(_SECONDS):
                wider.append(canvas.window(each.ppf(LEVELS)))
        wider += [] if marks is None or not marks.size else [(marks.min() - room / 25, marks.max() + room / 25)]
        low, high = np.clip(
            [np.min([(start, stop), *wider]), np.max([(start, stop), *wider])], start - room, stop + room
        )
        least, most = np.min([m.support() for m in (main, *others)]), np.max([m.support() for m in (main, *others)])
        if most - least <= 1.5 * (high - low) and np.isfinite(most - least):
            low, high = least, most
        ends = (max(low, least), min(high, most)) if most > least else (low, high)
        if not main.discrete:
            return _Axis(canvas.points(ends, main), None, False)
        values = getattr(main, "values", np.zeros(1))
        return _Axis(canvas.whole_numbers(ends) if (values == np.round(values)).all() else values, None, True)

    def heights(self, marginal: Marginal) -> Array:
        if self.discrete:
            return marginal.pmf(list(self.labels or self.x))
        if isinstance(marginal, Mixture) and marginal.outer and len(marginal.outer.quadrature.target.axes) > 1:
            # Over many nodes, the slope of a cdf at fewer points is far cheaper, and good enough to draw.
            few = np.union1d(self.x[::4], self.x[[1, -2, -1]])
            return PchipInterpolator(few, marginal.cdf(few))(self.x, 1).clip(0)
        return marginal.pdf(self.x)

    def draw(self, axes: Axes, curves: Mapping[str, tuple[Array, Mapping[str, Any]]], name: str) -> None:
        """The last curve is the one that matters."""
        stems = self.discrete and len(self.x) <= MOST_BARS // 2
        step = np.diff(self.x).min(initial=np.ptp(self.x) or 1) * 0.6 / len(curves)
        for i, (label, (heights, style)) in enumerate(curves.items()):
            if stems:
                x = self.x + (i - (len(curves) - 1) / 2) * step
                axes.vlines(x, 0, heights, colors=style["color"], linestyles=style["linestyle"])
                axes.plot(x, heights, label=label, **{**style, "linestyle": "none"})
            else:
                axes.plot(self.x, heights, label=label, **{**style, "marker": ""})
        # A density may be infinite at an end of its range, so the very highest points do not set the scale.
        inner = [
            np.nan_to_num(each, posinf=0)[slice(None) if self.discrete else slice(4, -4)] for each, _ in curves.values()
        ]
        axes.set_ylim(0, 1.08 * max(inner[-1].max(), min(np.max(inner), 3 * inner[-1].max())) or None)
        if not stems:
            axes.fill_between(self.x, np.nan_to_num(heights, posinf=0), color=FILL, alpha=0.4, linewidth=0)
            axes.margins(x=0.01)
        if self.labels is not None:
            canvas.name_ticks(axes, self.labels)
        elif self.discrete and (self.x == np.round(self.x)).all():
            canvas.count_ticks(axes)
        axes.set(xlabel=plot_text(name), ylabel="probability" if self.discrete else "density")

    def mark(self, axes: Axes, data: Array | None) -> None:
        if data is not None and (inside := data[(data >= self.x[0]) & (data <= self.x[-1])]).size:
            shown = np.unique(inside)[:: -(-np.unique(inside).size // _MOST_TICKS)]
            style: dict[str, Any] = {"markersize": 16, "markeredgewidth": 2 if shown.size < 20 else 0.6}
            axes.plot(shown, 0 * shown, "|", color="black", clip_on=False, zorder=5, label="data", **style)


def exact_plot(exact: Exact, kind: str, names: Any) -> Picture:
    if canvas.one_of(kind, ("update", "predictive", "sequence")) == "predictive":
        return _predictives(exact, names)
    places = {
        element: (name, position)
        for name, value in exact._bound.reported.items()
        if names is not None or name in exact._bound.unknowns
        for position, element in enumerate(element_names(name, value.dims))
    }
    shown, total = canvas.chosen(names, list(places), _USUAL)
    figure, panels = canvas.panels(len(shown))
    stages = _stages(exact) if kind == "sequence" else {}
    for element, (axes,) in zip(shown, panels, strict=True):
        name, position = places[element]
        if stages:
            _sequence(axes, stages, element, exact._bound.reported[name], position)
        else:
            _update(axes, exact, element, name)
    return canvas.finished(figure, len(shown), total)


def _observations(variable: Variable) -> Array | None:
    """Those that are neither missing nor censored."""
    seen = [
        np.broadcast_to(f.value.array, f.shape).ravel() for f in variable.likelihood if f.value and not f.law.event_ndim
    ]
    return np.concatenate(seen) if seen else None


def _on_its_scale(bound: BoundModel, name: str) -> Array | None:
    """The observations that this unknown is the location, the mean or a bound of."""
    for variable in bound.observed.values():
        family, law = variable.law.family, variable.law
        places = {"Poisson": ("rate",), "Bernoulli": ("p",), "Uniform": ("lower", "upper"), "Pareto": ("minimum",)}
        for parameter in places.get(family.name, (family.location_scale or (None,))[:1]):
            node = law[parameter] if parameter else None
            while node is not None and node.op in ("reshape", "broadcast"):
                node = node.args[0]
            if node is not None and node.op == "unknown" and node.detail == name and not node.shape:
                return _observations(variable)
        if family.name == "Binomial" and law["p"].op == "unknown" and law["p"].detail == name and not law["p"].shape:
            factors = [f for f in variable.likelihood if f.value and f.law["n"].is_constant]
            with np.errstate(invalid="ignore"):
                return np.concatenate([[], *(np.ravel(f.value.array / f.law["n"].array) for f in factors if f.value)])
    return None


def _update(axes: Axes, exact: Exact, element: str, name: str) -> None:
    bound, posterior, prior = exact._bound, exact.posterior[element], None
    if not bound.likelihood:
        axis = _Axis.of(posterior, [])
        return axis.draw(axes, {"prior": (axis.heights(posterior), _AFTER)}, element)
    with suppress(NoExactAnswerError), at_most(_SECONDS):
        prior = exact.prior[element]
    data = None if posterior.labels is not None else _on_its_scale(bound, name)
    axis = _Axis.of(posterior, [prior] if prior else [], None if data is None else _with_room(data, bound))
    after, curves = axis.heights(posterior), {}
    with suppress(NoExactAnswerError), at_most(_SECONDS):
        if prior:
            curves["prior"] = (axis.heights(prior), _BEFORE)
    if (likelihood := _likelihood(bound, name, axis, curves.get("prior", (None,))[0], after)) is not None:
        curves["likelihood, scaled"] = (likelihood, _LIKELIHOOD)
    axis.draw(axes, curves | {"posterior": (after, _AFTER)}, element)
    return axis.mark(axes, data)


def _with_room(data: Array, bound: BoundModel) -> Array:
    """A lone observation's likelihood spreads on both sides of it."""
    laws = [v.law for v in bound.observed.values() if v.law.family.location_scale]
    scales = [law[law.family.location_scale[1]] for law in laws if law.family.location_scale]
    reach = 3 * scales[0].array.max() / np.sqrt(data.size) if scales and scales[0].is_constant and data.size else 0
    return np.r_[data, data.mean() - reach, data.mean() + reach] if reach else data[np.isfinite(data)]


def _likelihood(bound: BoundModel, name: str, axis: _Axis, prior: Array | None, posterior: Array) -> Array | None:
    """With any other unknowns averaged out, scaled to a total of 1 over the axis."""
    if list(bound.unknowns) == [name] and not bound.unknowns[name].shape:
        logs = log_values(log_product(bound.likelihood), {name: axis.x.astype(float)})
    elif prior is not None:
        with np.errstate(all="ignore"):
            # Far in the tails, both densities are too small for their ratio to mean anything.
            logs = np.where(prior > 1e-6 * prior[np.isfinite(prior)].max(), np.log(posterior / prior), np.nan)
    else:
        return None
    if not (known := np.isfinite(logs)).any():
        return None
    heights = np.exp(logs - logs[known].max())
    widths = (
        np.ones(len(axis.x)) if axis.labels or (axis.discrete and len(axis.x) <= MOST_BARS) else np.gradient(axis.x)
    )
    return heights / (heights * widths)[known].sum()


def _predictives(exact: Exact, names: Any) -> Picture:
    from bayes_pp.comparing import first_row

    bound = exact._bound
    if not bound.observed:
        raise SettingError("this plot needs a model with an observe line")
    shown, total = canvas.chosen(names, list(bound.observed), _USUAL)
    figure, panels = canvas.panels(len(shown))
    for name, (axes,) in zip(shown, panels, strict=True):
        row, found = first_row(bound, bound.observed[name]), {}
        if not isinstance(after := exact.predictive(name, row), Marginal):
            raise SettingError(f"one observation of {name} is several numbers, which one axis cannot show")
        with suppress(NoExactAnswerError, DataError):
            found["prior predictive"] = (exact.prior_predictive(name, row), _BEFORE)
        if bound.likelihood:
            found["posterior predictive"] = (after, _AFTER)
        data = None if row.names else _observations(bound.observed[name])
        axis = _Axis.of(after, [marginal for marginal, _ in found.values()], data)
        curves = {label: (axis.heights(marginal), style) for label, (marginal, style) in found.items()}
        axis.draw(axes, curves, f"a further {name}" + ", in a row like the first" * bool(row.names))
        axis.mark(axes, data)
    return canvas.finished(figure, len(shown), total)


def _stages(exact: Exact) -> dict[str, Inference]:
    """The answer after each of the first observations or, of many, after ever more of them."""
    bound = exact._bound
    places = [
        (list(bound.observed).index(f.name) if f.name in bound.observed else -1, row, i, term)
        for i, f in enumerate(bound.likelihood)
        for term, row in enumerate(range(prod(f.shape)) if f.rows is None else f.rows.tolist())
    ]
    if not places:
        raise SettingError("there are no observations to update on")
    order = np.array(sorted(places))[:, 2:]
    counts = np.arange(1, len(order) + 1) if len(order) <= _MOST_STEPS else np.geomspace(1, len(order), _MOST_STEPS)
    stages = {"prior": exact._before}
    for count in np.unique(counts.round().astype(int))[:-1]:
        terms = (order[:count][order[:count, 0] == i, 1] for i in range(len(bound.likelihood)))
        factors = [f.select(own) for f, own in zip(bound.likelihood, terms, strict=True) if own.size]
        stages[f"after {count:,}"] = Inference(bound.unknowns, factors, quick=True)
    return stages | {f"after {len(order):,}": exact._inference}


def _sequence(axes: Axes, stages: Mapping[str, Inference], element: str, value: Value, position: int) -> None:
    found = {}
    for label, inference in stages.items():
        # Under an improper prior, the first few observations may leave no posterior.
        with suppress(NoExactAnswerError, ImproperPosteriorError):
            found[label] = inference.marginal(value, position)
    if not found:
        raise NoExactAnswerError(f"{element} has no exact marginal")
    *earlier, last = found.values()
    axis = _Axis.of(last, earlier)
    shades = dict(zip(stages, colormaps["Blues"](np.linspace(0.3, 1, len(stages))), strict=True))
    widths = dict(zip(stages, np.linspace(0.8, 2.2, len(stages)), strict=True))
    curves = {
        label: (
            axis.heights(marginal),
            _BEFORE if label == "prior" else {**_AFTER, "color": shades[label], "linewidth": widths[label]},
        )
        for label, marginal in found.items()
    }
    axis.draw(axes, curves, element)
