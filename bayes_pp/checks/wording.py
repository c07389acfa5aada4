"""Phrases that the checks' messages share."""

from collections.abc import Callable, Sequence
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
