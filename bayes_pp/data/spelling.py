"""How files spell numbers, truth values and gaps."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat

import numpy as np

from bayes_pp.data.column import Column
from bayes_pp.data.text import MISSING_WORDS, TRUTH_VALUES, number_in
from bayes_pp.errors import DataError

_SPACERS = " '’\u00a0\u202f\u2009"
_OTHER = {".": ",", ",": "."}
# For each decimal mark: a number, perhaps with its thousands set apart.
_NUMBER = {
    mark: re.compile(
        rf"[+−-]?(?:[1-9]\d{{0,2}}([{other}{_SPACERS}])\d{{3}}(?:\1\d{{3}})*|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
_PLAIN = {mark: str.maketrans(mark + "−", ".-", other + _SPACERS) for mark, other in _OTHER.items()}
_WHOLE = re.compile(r"(-?[1-9]\d*|0)\.0+")
# Fewer than among numbers: "null" and "Nan" are plausible labels.
_MISSING_LABELS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL"})
_CODE = re.compile(r"[A-Z][A-Z0-9]{1,4}")


class StoredNumber(str):
    """The text of a cell that a workbook holds as a number, so that its spelling is beyond doubt."""


def decimal_mark(cells: Iterable[str], delimiter: str | None) -> str | None:
    """The mark by which a file's 1.234 or 1,234 is a decimal, when its own column does not say.

    Cells such as 1,5 and 1.234,5 prove a comma. Semicolons, and numbers typed as text in a workbook, hint at one.
    """
    shown = {_marks_that_fit(cell.strip()) for cell in cells if not isinstance(cell, StoredNumber)} & {".", ","}
    if len(shown) == 1:
        return shown.pop()
    return "." if delimiter == "," or (not shown and delimiter not in (";", None)) else None


def rough_number(cell: str, mark: str | None) -> float | None:
    """A cell's likeliest number, for judging a table's layout and never for its values."""
    fits = _marks_that_fit(cell.strip())
    return float(cell.translate(_PLAIN[mark if mark and mark in fits else fits[0]])) if fits else None


def rough_numbers(cells: Sequence[str], mark: str | None) -> list[float]:
    """Of those cells that have one."""
    if mark == "." and _are_bare(cells):
        with suppress(ValueError):
            return list(map(float, filter(None, cells)))
    return [number for cell in cells if (number := rough_number(cell, mark)) is not None]


def _are_bare(cells: Iterable[str]) -> bool:
    """Whether they hold nothing but the characters of a number that a program wrote."""
    return not "".join(cells).encode(errors="replace").translate(None, b"0123456789.+-eE")


def clean(column: Column, mark: str | None) -> Column:
    """Give a file's column of text its plain spelling. `mark` is the file's decimal mark, if known."""
    texts = column.texts or ()
    stored = list(map(isinstance, texts, repeat(StoredNumber)))
    words = list(map(str.strip, texts))
    if any(stored):
        column = replace(column, texts=tuple(map(str, texts)))
    filled = words if _are_bare(words) else ["" if word.lower() in MISSING_WORDS else word for word in words]
    if all(not word or word.lower() in TRUTH_VALUES for word in filled):
        # Alone, "NA" may be the one group that a prediction is asked for. As a number it is still missing.
        return with_words(column, [word.lower() for word in filled] if any(filled) else _label_words(words))
    joined = "".join(filled)
    if any(sign in joined for sign in ",−" + _SPACERS) or (mark != "." and "." in joined):
        filled, unclear = _plain_numbers(filled, stored, mark)
        if unclear is not None:
            return replace(with_words(column, filled), doubt=_doubt(column, unclear))
    whole = [match[1] if word[-1:] == "0" and (match := _WHOLE.fullmatch(word)) else word for word in filled]
    numeric = with_words(column, whole)
    try:
        numeric.numbers()
    except DataError as error:
        # Labels keep their spelling, but the blame goes to a cell that is no number in any spelling.
        return replace(with_words(column, _label_words(words)), doubt=error.message)
    return numeric


def with_words(column: Column, words: list[str]) -> Column:
    return column if tuple(words) == (column.texts or ()) else replace(column, cleaned=tuple(words))


def _label_words(words: list[str]) -> list[str]:
    """Blank out gaps. Among codes such as EU and APAC, NA is one more code."""
    among_codes = all(_CODE.fullmatch(word) for word in words if word and word not in _MISSING_LABELS)
    missing = _MISSING_LABELS - {"NA"} if among_codes else _MISSING_LABELS
    return ["" if word in missing else word for word in words]


def _marks_that_fit(word: str) -> str:
    return ("." if _NUMBER["."].fullmatch(word) else "") + ("," if _NUMBER[","].fullmatch(word) else "")


def _plain_numbers(words: list[str], stored: list[bool], file_mark: str | None) -> tuple[list[str], int | None]:
    """The words with their numbers respelled or, with the words unchanged, the position of one that is unclear."""
    fits = ["" if is_stored else _marks_that_fit(word) for word, is_stored in zip(words, stored, strict=True)]
    shown = set(fits) & {".", ","}
    if len(shown) == 2:
        return words, None
    mark = next(iter(shown), file_mark)
    if not any(fit == mark and _OTHER[fit] in word for word, fit in zip(words, fits, strict=True)):
        # No cell such as 1,234.5 or 1,234,567 proves that thousands are set apart.
        for position, (word, fit) in enumerate(zip(words, fits, strict=True)):
            if fit == ".," and any(sign in word for sign in ".," if sign != mark):
                return words, position
    plain = _PLAIN[mark or "."]
    return [word.translate(plain) if fit else word for word, fit in zip(words, fits, strict=True)], None


def _doubt(column: Column, position: int) -> str:
    index = int(np.argmax(column.values == position))
    text = column.text(index).strip()
    decimal, whole = (text.translate(_PLAIN[mark]) for mark in (".," if "." in text else ",."))
    return (
        f'{column.name} is ambiguous: {column.place(index)} is "{text}", which could be {number_in(decimal)} or '
        f"{whole}.\nSave the file with commas between cells, decimal points and no thousands separators."
    )
