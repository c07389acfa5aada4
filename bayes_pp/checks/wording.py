"""Phrases that the checks' messages share."""

from collections.abc import Callable, Sequence
from math import floor, isfinite, log10
from typing import Any, Literal

from bayes_pp.errors import printable

type Verdict = Literal["pass", "fail", "inconclusive"]

_SHOWN = 3


def listing(things: Sequence[Any], name: Callable[[Any], str] = str) -> str:
    """The first few of `things` by name: "a", "a and b" or "a, b, c and 12 more"."""
    words = [printable(name(thing)) for thing in things[:_SHOWN]]
    if len(things) > _SHOWN:
        words.append(f"{len(things) - _SHOWN:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rounded(value: float, error: float) -> str:
    """To the first digit that its error leaves in doubt."""
    if not (isfinite(value) and isfinite(error) and error > 0 and value):
        return f"{value:.6g}"
    place = floor(log10(error))
    digits = min(15, max(2, floor(log10(abs(value))) - place + 1))
    if 1e-4 <= abs(value) < 1e15 and place < 4:
        return f"{value:.{max(0, digits - 1 - floor(log10(abs(value))))}f}"
    return f"{value:.{digits - 1}e}"


def with_error(value: float, error: float) -> str:
    return f"{rounded(value, error)} ± {error:.1g}" if error < 1 else f"{rounded(value, error)} ± {error:.2g}"
