"""What the pictures share: a figure, its panels, their range and the choice of names."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from io import BytesIO
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_pp.errors import SettingError, UnknownNameError, did_you_mean
from bayes_pp.graph import Array
from bayes_pp.report.markup import plot_text
from bayes_pp.report.results import abridged

BLUE, ORANGE, FILL, GREY = "#0b5394", "#c55a00", "#b9d3ea", "#dddddd"
LEVELS = np.array([0.001, 0.05, 0.95, 0.999])
"""The quantiles that decide how much of an axis is shown."""
MOST_BARS = 60
MOST_PANELS = 48
_POINTS = 300


class Picture(Figure):
    """Shows itself as a cell's value in a notebook, and with `show()` elsewhere."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := BytesIO(), format="png")
        return file.getvalue()

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot

        pyplot.close(self)
        pyplot.figure(self)
        pyplot.show()


def panels(count: int, strip: bool = False, height: float = 3.0) -> tuple[Picture, list[list[Axes]]]:
    """Each panel is an axes and, with `strip`, a low one under it that shares its x."""
    across = 2 if count == 4 else min(count, 3)
    down = ceil(count / across)
    size = (max(6.4, 3.6 * across), (height + strip + 0.4 * (count == 1)) * down + 0.4)
    figure = Picture(size, layout="constrained")
    grid = figure.add_gridspec(down * (1 + strip), across, height_ratios=[3, 1.2] * down if strip else None)
    found = []
    for row, column in (divmod(i, across) for i in range(count)):
        main = figure.add_subplot(grid[row * (1 + strip), column])
        found.append([main, figure.add_subplot(grid[2 * row + 1, column], sharex=main)] if strip else [main])
        main.tick_params(labelbottom=not strip)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(9 if count == 1 else 5, steps=[1, 2, 5, 10]))
    return figure, found


def finished(figure: Picture, shown: int = 0, total: int = 0) -> Picture:
    """With one legend for all its panels, and word of any names that were left out."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        lines = ceil(sum(len(label) + 8 for label in entries) / (13.5 * figure.get_figwidth()))
        across = ceil(len(entries) / lines)
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=across, frameon=False, fontsize=9)
    if shown < total:
        figure.supxlabel(f"{shown} of {total:,} are shown; choose others with names=", fontsize=9)
    return figure


def one_of(kind: Any, kinds: Collection[str]) -> str:
    if not isinstance(kind, str) or kind not in kinds:
        raise SettingError(
            f"there is no plot called {kind}", fix=f"The kinds are: {', '.join(kinds)}. Choose unknowns with names=."
        )
    return kind


def chosen(names: Any, available: Sequence[str], usual: int, most: int = MOST_PANELS) -> tuple[list[str], int]:
    """The names to draw, and how many there were to choose from. A vector's name stands for all its elements."""
    if names is None:
        return [available[i] for i in abridged(available, usual)], len(available)
    wanted = [names] if isinstance(names, str) else list(names) if isinstance(names, Collection) else []
    if not wanted or not all(isinstance(name, str) for name in wanted):
        raise SettingError(f"names= must be a name or a list of names, but is {names!r}")
    found: dict[str, None] = {}
    for name in wanted:
        if not (own := [each for each in available if each == name or each.startswith(f"{name}[")]):
            raise UnknownNameError(f"this plot has nothing called {name}", fix=did_you_mean(name, available, "names"))
        found |= dict.fromkeys(own)
    return list(found)[:most], len(found)


def window(*quantiles: Array) -> tuple[float, float]:
    """A range that shows each of these, given at `LEVELS`, without letting a heavy tail flatten it."""
    least, low, high, most = np.array([each for each in quantiles if np.isfinite(each[1:3]).all()] or [LEVELS]).T
    room = np.where(high > low, 0.6 * (high - low), np.inf)
    start, stop = float(np.fmax(least, low - room).min()), float(np.fmin(most, high + room).max())
    return (start, stop) if stop > start else (start - max(0.5, abs(start) / 100), stop + max(0.5, abs(stop) / 100))


def points(ends: tuple[float, float], marginal: Any) -> Array:
    """Across the range, and closer together where the mass is. A narrow peak cannot hide from the cdf."""
    x = np.linspace(*ends, _POINTS // 2)
    below = np.maximum.accumulate(marginal.cdf(x))
    busy = np.diff(below) > 2 / _POINTS
    thirds = (x[:-1][busy] + np.diff(x)[busy] * share for share in (1 / 3, 2 / 3))
    dense = np.interp(np.linspace(below[0], below[-1], _POINTS // 4)[1:-1], below, x)
    return np.unique(np.concatenate([x, *thirds, dense]))


def whole_numbers(ends: tuple[float, float]) -> Array:
    """Those in the range or, of very many, an even selection."""
    start, stop = np.floor(ends[0]), np.ceil(ends[1])
    return np.arange(start, stop + 1, np.ceil((stop - start + 1) / _POINTS))


def name_ticks(axes: Axes, labels: Sequence[Any]) -> None:
    words, step = [plot_text(str(label)) for label in labels], ceil(len(labels) / 20)
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(len(w) + 1 for w in words[::step]) > 36 else {}
    axes.set_xticks(range(0, len(words), step), words[::step], **slanted)


def count_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
