"""Named columns, each converted only when it is asked for."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from bayes_pp.data.column import Column, join
from bayes_pp.errors import DataError, did_you_mean


@dataclass(frozen=True, eq=False)
class Entry:
    """A name on offer."""

    name: str
    source: Column | Callable[[], Column]
    in_file: bool = False
    """Whether it also answers to its name in another letter case."""

    @cached_property
    def column(self) -> Column:
        return self.source if isinstance(self.source, Column) else self.source()


def folded(name: str) -> str:
    """What is left of a header when letter case and surrounding spaces are ignored."""
    return unicodedata.normalize("NFC", name).strip().casefold()


class Data:
    def __init__(self, *layers: Iterable[Entry], notes: Iterable[str] = ()) -> None:
        """A name in a later layer hides that name in earlier ones."""
        self._layers = tuple(tuple(layer) for layer in layers)
        self.notes = tuple(dict.fromkeys(notes))
        self.names = tuple(dict.fromkeys(entry.name for layer in self._layers for entry in layer))

    def __repr__(self) -> str:
        return f"Data({', '.join(self.names)})"

    def find(self, name: str) -> Column | None:
        """The column of that name or, in a file, the one that differs only in letter case or surrounding spaces."""
        for layer in reversed(self._layers):
            matches = [entry for entry in layer if entry.name == name] or [
                entry for entry in layer if entry.in_file and folded(entry.name) == folded(name)
            ]
            if len(matches) > 1:
                headers = ", ".join(f'"{entry.name}"' for entry in matches)
                raise DataError(
                    f"The data have {len(matches)} columns that could be {name}: {headers}.",
                    fix="Rename or remove all but one.",
                )
            if matches:
                return matches[0].column
        return None

    def select(self, names: Iterable[str]) -> "Data":
        """A snapshot of those of `names` that are present. It can be pickled."""
        found = ((name, self.find(name)) for name in dict.fromkeys(names))
        columns = [_named(column, name) for name, column in found if column is not None]
        return snapshot(columns, [*self.notes, *filter(None, map(_note_on_slips, columns))])

    def merged(self, other: "Data") -> "Data":
        """Every name of both; where they share one, `other` wins."""
        return Data(*self._layers, *other._layers, notes=self.notes + other.notes)

    def appended(self, more: "Data", names: Iterable[str]) -> "Data":
        """These data with the rows of `more` under each of `names`. Other names stay as they are."""
        columns = [_stack(name, self._require(name, "earlier"), more._require(name, "new")) for name in names]
        longer = {column.name: column for column in columns}
        kept = ([entry for entry in layer if entry.name not in longer] for layer in self._layers)
        return Data(*kept, notes=self.notes).merged(snapshot(longer.values(), more.notes))

    def _require(self, name: str, which: str) -> Column:
        if (column := self.find(name)) is None:
            raise DataError(f"The {which} data have no {name}.", fix=did_you_mean(name, self.names, "columns"))
        return column


def snapshot(columns: Iterable[Column], notes: Iterable[str]) -> Data:
    return Data([Entry(column.name, column) for column in columns], notes=notes)


def _named(column: Column, name: str) -> Column:
    return column if column.name == name else replace(column, name=name)


def _note_on_slips(column: Column) -> str | None:
    """Point out labels in a file that may be one label typed twice. They stay apart, as genotypes AA and Aa must."""
    if column.file is None or column.is_numeric:
        return None
    seen: dict[str, str] = {}
    for label in column.labels().names:
        if (other := seen.setdefault(folded(unicodedata.normalize("NFKC", label)).rstrip("."), label)) != label:
            return f'In {column.name}, "{other}" and "{label}" are different labels.'
    return None


def _stack(name: str, top: Column, bottom: Column) -> Column:
    if top.headers and bottom.headers and top.headers != bottom.headers:
        if sorted(top.headers) != sorted(set(bottom.headers)):
            raise DataError(
                f"{name} had the columns {', '.join(top.headers)}, but now has {', '.join(bottom.headers)}."
            )
        bottom = replace(bottom, values=bottom.values[:, [bottom.headers.index(header) for header in top.headers]])
    dimensions = max(len(top.shape), len(bottom.shape), 1)
    row_shape = max(top.shape, bottom.shape, key=len)[1:]
    parts = []
    for part in (top, bottom):
        is_one_row = len(part.shape) < dimensions and part.shape == row_shape
        is_flat_column = len(part.shape) == 1 and row_shape == (1,)
        if not (is_one_row or is_flat_column or (len(part.shape) == dimensions and part.shape[1:] == row_shape)):
            raise DataError(f"The new rows of {name}, of shape {bottom.shape}, do not fit under shape {top.shape}.")
        rows = 1 if is_one_row else part.shape[0]
        parts.append(replace(part, values=part.values.reshape(rows, *row_shape)))
    return replace(join(name, parts, axis=0), headers=top.headers or bottom.headers)
