"""Labels as times. A series takes one step from each label to the next, so they must leave no time out."""

import re
from calendar import monthrange
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np

from bayes_pp import limits
from bayes_pp.errors import DataError, ModelError, Span
from bayes_pp.model.values import Dim, label_numbers

type _Fields = Sequence[int]
"""The numbers in a label, such as its year and month."""
type _Calendar = tuple[Callable[[_Fields], int], Callable[[int], _Fields]]
"""From fields to a tick, and back to the leading fields."""

_SECOND = timedelta(seconds=1)


class _Clock(NamedTuple):
    ticks: Sequence[int | float]
    """Each label's time, in a unit that makes the steps of a regular series equal."""
    label: Callable[[int], str]


def require_even_steps(dim: Dim, span: Span, ordered: bool = False) -> None:
    """Text that is not `ordered` by its type must be of a form that tells the time."""
    if dim.keys > 1:
        fix = "For a series in each group, write name[group] ~ RandomWalk(..., size=steps), and index it by position."
        raise ModelError("a series runs along one column of times, not several", span, fix)
    labels = dim.labels or ()
    if dim.kind != "group" or (ordered and not label_numbers(labels)):
        return
    clock = _clock(labels)
    if clock is None or not (ordered or (np.diff(clock.ticks) > 0).all()):
        fix = "Use numbers, dates such as 2024-03, or an ordered categorical column. A forecast follows the last time."
        raise DataError(f"the labels of {dim.name} are not times in order", span, fix)
    gaps = np.diff(clock.ticks).astype(float)
    if (uneven := ~np.isclose(gaps, gaps[:1], atol=0)).any():
        at = int(np.argmax(uneven))
        message = f"{dim.name} goes from {labels[0]} to {labels[1]}, but from {labels[at]} to {labels[at + 1]}"
        fix = "Add the times between, with missing observations. If each time is one step, number them 1, 2, ..."
        raise DataError(f"a series needs even steps: {message}", span, fix)


def steps_up_to(dim: Dim, wanted: set[str]) -> set[str]:
    """The times after a series' last, up to the latest one wanted, so that a forecast may skip some."""
    clock = _clock([*(dim.labels or ()), *wanted])
    if not wanted or clock is None or not all(isinstance(tick, int) for tick in clock.ticks):
        return wanted
    fitted, later = clock.ticks[: dim.size], set(clock.ticks[dim.size :])
    last, latest, step = int(fitted[-1]), int(max(later)), int(fitted[1] - fitted[0])
    if not 0 < latest - last <= limits.FORECAST_STEPS * step:
        return wanted
    return wanted | {clock.label(tick) for tick in range(last + step, latest, step) if tick not in later}


def _clock(labels: Sequence[str]) -> _Clock | None:
    """For numbers, and for text such as "week 9", "2024-Q1" or "2024-03-31", but not "March" or "01/03/2024"."""
    if numbers := label_numbers(labels):
        return _Clock(numbers, str)
    # A date and time at midnight is labelled by its date alone.
    timed = any(re.fullmatch(r"[-\d]{10}T[:\d]{8}", label) for label in labels)
    labels = [f"{label}T00:00:00" if timed and "T" not in label else label for label in labels]
    parts = [re.split(r"([0-9]{1,18})", label) for label in labels]
    words, *others = {tuple(part[::2]) for part in parts}
    if others or len(words) < 2 or (len(words) > 2 and any(len(part[1]) != 4 for part in parts)):
        return None
    widths = [min(map(len, column)) for column in zip(*(part[1::2] for part in parts), strict=True)]
    times = [[int(field) for field in part[1::2]] for part in parts]
    with suppress(ValueError, OverflowError):
        tick, fields = _calendar(times, "".join(words[1:2]).strip("-/ ").upper())

        def label(at: int) -> str:
            numbers = [*fields(at), *times[-1][len(fields(at)) :]]
            return "".join(f"{word}{n:0{w}}" for word, n, w in zip(words, numbers, widths, strict=False)) + words[-1]

        return _Clock([tick(time) for time in times], label)
    return None


def _calendar(times: Sequence[_Fields], unit: str) -> _Calendar:
    """`unit` is the letter after the year, if any."""
    count = len(times[0])
    if count == 1:
        return lambda time: time[0], lambda tick: [tick]
    if count > 2:
        return _dates(times)
    modulus = 100 if times[0][1] < 100 else 10_000
    if not unit and all(second == (year + 1) % modulus for year, second in times):  # seasons, such as 2023/24
        return lambda time: time[0], lambda tick: [tick, (tick + 1) % modulus]
    if unit in ("W", "WEEK"):
        return (
            lambda time: date.fromisocalendar(time[0], time[1], 1).toordinal(),
            lambda tick: date.fromordinal(tick).isocalendar()[:2],
        )
    return _parts_of_years(times, {"Q": 4, "H": 2}.get(unit, 12))


def _parts_of_years(times: Sequence[_Fields], parts: int) -> _Calendar:
    if not all(1 <= time[1] <= parts for time in times):
        raise ValueError("no part of a year")
    return lambda time: time[0] * parts + time[1] - 1, lambda tick: [tick // parts, tick % parts + 1]


def _dates(times: Sequence[_Fields]) -> _Calendar:
    def seconds(time: _Fields) -> int:
        year, month, day, hour, minute, second = [*time, 0, 0, 0][:6]
        return (datetime(year, month, day, hour, minute, second) - datetime.min) // _SECOND

    month_ends = all(time[2] == monthrange(time[0], time[1])[1] for time in times)
    if len({tuple(time[3 if month_ends else 2 : 6]) for time in times}) > 1:
        return seconds, lambda tick: (datetime.min + tick * _SECOND).timetuple()[: min(len(times[0]), 6)]
    months, fields = _parts_of_years(times, 12)
    return months, (lambda tick: [*fields(tick), monthrange(*fields(tick))[1]]) if month_ends else fields
