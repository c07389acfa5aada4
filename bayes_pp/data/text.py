"""The rules for one cell: its label, its number, and the order of labels."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np

MISSING_WORDS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"})
TRUTH_VALUES = {"false": 0.0, "true": 1.0}

_DECIMAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
# A hyphen is a sign only where no word or number precedes it, and a dot a decimal point only if it is the only one.
_NUMBER_IN_LABEL = re.compile(r"((?:(?<![\w)\]])-)?(?:(?<![0-9.])[0-9]+\.[0-9]+(?!\.?[0-9])|[0-9]+))")


def label_text(value: Any) -> str:
    """The label that a Python value stands for: 9, 9.0 and "9" are all "9"."""
    if isinstance(value, Enum):
        return label_text(value.value if isinstance(value, str | int) else value.name)
    if isinstance(value, str):
        # An accent can be stored in two ways that look the same. Half of a surrogate pair can be stored nowhere.
        return unicodedata.normalize("NFC", str(value)).encode(errors="backslashreplace").decode()
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return f"{value.to_integral_value():f}"
    if isinstance(value, float | np.floating | Decimal):
        number = float(value)
        if number.is_integer():
            return str(int(number)) if abs(number) < 1e21 else repr(number)
        # The 0.1 of a float32 column is 0.10000000149 once it is widened.
        return repr(short if as_float32(short := float(f"{number:.6g}")) == number else number)
    if isinstance(value, np.datetime64):
        return label_text(value.astype("datetime64[us]").item())
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_float32(number: float) -> float:
    return float(np.float32(number)) if abs(number) < 1e38 else number


def number_in(text: str) -> float | None:
    """The number that a cell spells: NaN if it is marked as missing, None if it is no number."""
    word = text.strip().lower()
    if word in MISSING_WORDS:
        return math.nan
    if word in TRUTH_VALUES:
        return TRUTH_VALUES[word]
    try:
        # Python reads 1_2 as 12, which no author of a table means.
        return None if "_" in word else float(word)
    except ValueError:
        return None


def natural_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then other text with the numbers inside it by value."""
    return sorted(labels, key=_natural_key)


def _natural_key(label: str) -> tuple[list[Any], str]:
    parts: list[Any] = ["", label, ""] if _DECIMAL.fullmatch(label) else _NUMBER_IN_LABEL.split(label.casefold())
    parts[1::2] = map(Decimal, parts[1::2])
    return parts, label
