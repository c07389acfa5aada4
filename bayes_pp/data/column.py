"""One named array of cells, to be read as numbers or as labels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_pp.data.text import label_text, natural_order, number_in
from bayes_pp.errors import DataError

_SHOWN_CHARACTERS = 60


@dataclass(frozen=True, eq=False)
class Labels:
    codes: np.ndarray
    """Positions in `names`, in the column's shape; -1 where a cell is missing."""
    names: tuple[str, ...]
    declared: bool
    """Whether the order, and any unused names, come from a categorical type."""
    ordered: bool = False
    """Whether that type says that its order has a meaning."""


@dataclass(frozen=True, eq=False)
class Column:
    """Cells are held either as numbers or as codes for texts; each reading is worked out when first asked for."""

    name: str
    values: np.ndarray
    """float64 with NaN for a gap or, if there are `texts`, int64 positions in them with -1 for a gap."""
    texts: tuple[str, ...] | None = None
    """Cells as the user wrote them."""
    cleaned: tuple[str, ...] | None = None
    """`texts` without a file's habits, such as decimal commas; "" is a gap. None if there is nothing to clean."""
    levels: tuple[str, ...] | None = None
    """The labels that a categorical type declares, in order."""
    headers: tuple[str, ...] | None = None
    file: str | None = None
    lines: np.ndarray | None = None
    """The line of `file` that each row starts on."""
    doubt: str | None = None
    """Why these cells must not be read as numbers, though each looks like one."""
    unordered: bool = False
    """Whether the order of `levels` means nothing, as when pandas has merely sorted them."""

    def __post_init__(self) -> None:
        _read_only(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves the caches behind, and makes the copy read-only again.
        return Column, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return f"Column({self.name!r}, shape={self.shape})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def is_numeric(self) -> bool:
        return not isinstance(self._numbers, str)

    def numbers(self) -> np.ndarray:
        """A read-only float64 array, with NaN where a cell is missing."""
        if isinstance(self._numbers, str):
            raise DataError(self._numbers)
        return self._numbers

    def labels(self) -> Labels:
        return self._labels

    def place(self, index: int) -> str:
        """How a message names flat element `index`. Rows and columns count from 1, without the header."""
        if not self.shape:
            return "the value"
        row, *rest = (int(position) for position in np.unravel_index(index, self.shape))
        place = f"row {row + 1}"
        if self.headers:
            place += f", column {self.headers[rest[0]]}"
        elif rest:
            place += f", column {', '.join(str(position + 1) for position in rest)}"
        if self.lines is not None:
            return f"{place} (line {self.lines[row]} of {self.file})"
        return f"{place} (in {self.file})" if self.file else place

    def text(self, index: int) -> str:
        """Flat element `index` as the user wrote it; "" for a gap."""
        value = self.values.flat[index]
        if self.texts is None:
            return "" if np.isnan(value) else label_text(value)
        return "" if value < 0 else self.texts[value]

    def as_text(self) -> "Column":
        if self.texts is not None:
            return self
        return replace(self, values=self._labels.codes, texts=self._labels.names)

    @property
    def _words(self) -> tuple[str, ...]:
        return self.cleaned or self.texts or ()

    @cached_property
    def _numbers(self) -> np.ndarray | str:
        """The numbers, or else the reason why there are none."""
        if self.texts is None:
            return self.values
        if self.doubt:
            return self.doubt
        numbers, faulty = _parse(self._words)
        if faulty.any() and len(cells := np.flatnonzero(_look_up(faulty, self.values, False))):
            first = int(cells[0])
            text = self.text(first)
            shown = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."
            others = f" In all, {len(cells)} of its {self.values.size} cells are not numbers." if len(cells) > 1 else ""
            return f'{self.name} must hold numbers, but {self.place(first)} is "{shown}".{others}'
        return _look_up(numbers, self.values, np.nan)

    @cached_property
    def _labels(self) -> Labels:
        if self.texts is None:
            distinct, codes = factorize(self.values)
            merged, texts = encode(list(map(label_text, distinct.tolist())))
            return Labels(_look_up(merged, codes, -1), texts, declared=False)
        words = [word if word.isascii() else label_text(word) for word in self._words]
        names = dict.fromkeys(self.levels or ())
        names |= dict.fromkeys(natural_order({word for word in words if word not in names}))
        position = {name: code for code, name in enumerate(name for name in names if name.strip())}
        codes = np.array([position.get(word, -1) for word in words], dtype=np.int64)
        declared = self.levels is not None
        return Labels(_look_up(codes, self.values, -1), tuple(position), declared, declared and not self.unordered)


def factorize(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct numbers in order, and each element's position among them (-1 for NaN)."""
    present = ~np.isnan(numbers)
    known = numbers[present]
    codes = np.full(numbers.shape, -1, dtype=np.int64)
    if len(known) and (np.abs(known) < 2**53).all() and np.ptp(known) <= len(known) and (known == known.round()).all():
        # Group numbers are usually small integers, which can be counted instead of sorted.
        offsets = (known - known.min()).astype(np.int64)
        used = np.bincount(offsets) > 0
        codes[present] = (np.cumsum(used) - 1)[offsets]
        return np.flatnonzero(used) + known.min(), codes
    distinct, codes[present] = np.unique(known, return_inverse=True)
    return distinct, codes


def encode(cells: Sequence[Any]) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Each cell's position among the distinct cells, and those in order of first appearance."""
    position = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(position.__getitem__, cells), dtype=np.int64, count=len(cells)), tuple(position)


def join(name: str, parts: Sequence[Column], axis: int) -> Column:
    """Columns end to end along `axis`. Declared labels come first, in their order."""
    if all(part.texts is None for part in parts):
        return Column(name, np.concatenate([part.values for part in parts], axis))
    texts: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    codes = []
    for part in map(Column.as_text, parts):
        codes.append(np.where(part.values < 0, -1, part.values + len(texts)))
        texts += part.texts or ()
        words += part._words
    declared = [part.levels for part in parts if part.levels is not None]
    return Column(
        name,
        np.concatenate(codes, axis),
        texts,
        cleaned=None if words == texts else words,
        levels=tuple(dict.fromkeys(level for levels in declared for level in levels)) if declared else None,
        doubt=next((part.doubt for part in parts if part.doubt), None),
        unordered=next((part.unordered for part in parts if part.levels is not None), False),
    )


def _parse(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each word's number, and whether it is no number."""
    if "_" not in "".join(words):
        with suppress(ValueError):
            return np.array([float(word or "nan") for word in words]), np.zeros(len(words), dtype=bool)
    numbers = [number_in(word) for word in words]
    return np.array(numbers, dtype=float), np.array([number is None for number in numbers], dtype=bool)


def _look_up(table: np.ndarray, codes: np.ndarray, gap: float) -> np.ndarray:
    return _read_only(np.asarray(np.append(table, gap)[codes]))


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
