"""Everything the package raises or warns about on purpose."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real

_EXCERPT_WIDTH = 100


@dataclass(frozen=True)
class Span:
    """A place in a model's text. Lines and columns count from 1."""

    line: int
    column: int
    width: int
    source: str
    """The whole line that the place starts on."""

    def excerpt(self) -> str:
        start = max(0, self.column - 1 - _EXCERPT_WIDTH // 2) if len(self.source) > _EXCERPT_WIDTH else 0
        shown = printable(self.source[start : start + _EXCERPT_WIDTH].replace("\t", " "))
        indent = self.column - 1 - start
        return f"    {shown}\n    {' ' * indent}{'^' * max(1, min(self.width, len(shown) - indent))}"


class Error(Exception):
    """The base of every error that bad input can cause."""

    def __init__(self, message: str, span: Span | None = None, fix: str | None = None) -> None:
        super().__init__(message, span, fix)
        self.message = message
        self.span = span
        self.fix = fix

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    @property
    def column(self) -> int | None:
        return self.span.column if self.span else None

    @property
    def excerpt(self) -> str | None:
        return self.span.excerpt() if self.span else None

    def __str__(self) -> str:
        parts = ["\n".join(printable(line) for line in self.message.split("\n"))]
        if self.span:
            parts = [f"line {self.line}, column {self.column}: {parts[0]}", self.span.excerpt()]
        if self.fix:
            parts.append(printable(self.fix))
        return "\n".join(parts)


class ModelError(Error):
    """The model's text is at fault."""


class DataError(Error):
    """The data, or a file, do not fit the model."""


class SettingError(Error, ValueError):
    """An argument such as `draws=` is not allowed."""


class UnknownNameError(Error, KeyError):
    """A result was asked for something that it does not hold."""


class ImproperPosteriorError(Error):
    """Prior times likelihood has no finite total, so there is no posterior."""


class NoExactAnswerError(Error):
    """Every exact method declined; the message says why."""


class SamplingError(Error):
    """The sampler could not produce draws."""


class DiagnosticWarning(UserWarning):
    """The draws should not be trusted."""


def require_probability(probability: object) -> None:
    if not (isinstance(probability, Real) and 0 < float(probability) < 1):
        raise SettingError(f"An interval's probability lies between 0 and 1, such as 0.9; got {probability!r}.")


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def closest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` is most likely a slip for, whatever its letter case."""
    by_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(name.lower(), by_case, n=1, cutoff=0.7)
    return by_case[matches[0]] if matches else None


def did_you_mean(name: str, choices: Iterable[str], what: str = "choices") -> str:
    """A likely fix: the nearest choice or, failing that, a list of them."""
    choices = list(choices)
    if match := closest(name, choices):
        return f"Did you mean {match}?"
    if not choices:
        return f"There are no {what}."
    return f"The {what} are: {', '.join(choices[:40])}{', ...' if len(choices) > 40 else ''}."
