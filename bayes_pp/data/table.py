"""Rows of text, from a text file or a sheet, to columns: the header, the body, and what belongs to neither."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, compress, count, islice, pairwise
from operator import itemgetter

import numpy as np

from bayes_pp.data.column import Column, encode
from bayes_pp.data.dataset import Data, Entry, folded
from bayes_pp.data.spelling import clean, decimal_mark, rough_number, rough_numbers
from bayes_pp.errors import DataError

TITLE_ROWS = 200
"""How far down the header is looked for."""
_FOOTER_ROWS = 10
_SAMPLED_CELLS = 20_000
_TOTAL = re.compile(r"((grand|overall|sub)[ -]?)?totals?( ?[:(].*)?|(sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\s*[+−-]?[\d. ]+,\d+([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class Grid:
    file: str
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    """The line that each row starts on."""
    delimiter: str | None
    """None for a sheet."""

    @cached_property
    def mark(self) -> str | None:
        return decimal_mark(islice(chain.from_iterable(self.rows), _SAMPLED_CELLS), self.delimiter)

    @cached_property
    def line_numbers(self) -> np.ndarray:
        return np.array(self.lines, dtype=np.int64)

    def cells(self, position: int) -> list[str]:
        return list(map(itemgetter(position), self.rows))

    def only(self, indexes: Sequence[int]) -> "Grid":
        if indexes and len(indexes) == indexes[-1] + 1 - indexes[0]:
            run = slice(indexes[0], indexes[-1] + 1)
            return replace(self, rows=self.rows[run], lines=self.lines[run])
        return replace(self, rows=[self.rows[i] for i in indexes], lines=[self.lines[i] for i in indexes])

    def name_row(self, index: int) -> str:
        shown = (self.delimiter or ", ").join(self.rows[index])
        return f'Line {self.lines[index]} of {self.file} ("{shown[:60]}{"..." if len(shown) > 60 else ""}")'


def find_header(rows: Sequence[Sequence[str]], wanted: Iterable[str]) -> tuple[int, set[str]]:
    """The header's position, and the wanted names in it."""
    names = set(map(folded, wanted))
    top = [(index, row) for index, row in enumerate(rows[:TITLE_ROWS]) if _extent(row)]
    best, found = 0, set[str]()
    for index, row in top:
        if not (matches := names.intersection(map(folded, row))):
            continue
        # A title may mention a name and a label may equal one, so a later row must be plainly better.
        is_wider = len(matches) >= len(found) and _extent(row) > _extent(rows[best]) and not has_number(row)
        if matches > found or is_wider or (len(matches) > len(found) and has_number(rows[best])):
            best, found = index, matches
    if found or not top:
        return best, found
    # Ties go to the later rows, since titles come first.
    usual = Counter(_extent(row) for _, row in reversed(top)).most_common(1)[0][0]
    first = next(position for position, (_, row) in enumerate(top) if _extent(row) >= usual)
    # If the first full row holds numbers, it is data under a short header, unless what is above is a mere title.
    if first and has_number(top[first][1]) and (usual <= 2 or _extent(top[first - 1][1]) > 1):
        first -= 1
    return top[first][0], found


def read_table(grid: Grid, wanted: Iterable[str], notes: Iterable[str] = ()) -> Data:
    filled = list(compress(count(), map(str.strip, map("".join, grid.rows))))
    if not filled:
        raise DataError(f"{grid.file} is empty.")
    start, found = find_header(grid.rows, wanted)
    header = grid.rows[start]
    if not found and all(has_number([cell]) for cell in header if cell.strip()):
        raise DataError(f"{grid.name_row(start)} holds numbers, not names.", fix="Add a first line of column names.")
    titles = filled.index(start)
    below = filled[titles + 1 :]
    notes = [*notes]
    if titles and not below:
        raise DataError(f"{grid.name_row(start)} is taken for the header, but no rows follow it.")
    if titles:
        notes.append(f"The header of {grid.file} is on line {grid.lines[start]}; the lines above it were skipped.")
    if below and (blanks := below[-1] - below[0] + 1 - len(below)):
        is_double_spaced = len(below) > 2 and all(b - a > 1 for a, b in pairwise([start, *below]))
        # In a lone column a missing value is an empty line, and dropping it would shift every lag.
        are_gaps = sum(bool(cell.strip()) for cell in header) == 1 and not is_double_spaced
        are_gaps = are_gaps and all(_extent(grid.rows[index]) >= _extent(header) for index in below)
        fate = "read as missing values" if are_gaps else "skipped"
        notes.append(f"Empty lines among the rows of {grid.file} were {fate} ({blanks} in all).")
        if are_gaps:
            grid = replace(grid, rows=[row if _extent(row) else [""] * len(header) for row in grid.rows])
            below = list(range(below[0], below[-1] + 1))
    body = grid.only(below)
    if len(header) == 1 and grid.delimiter == ",":
        body = _with_decimal_commas(body)
    _check_widths(body, header)
    _check_footer(body, header)
    entries = [
        Entry(name, partial(_column, body, name, position), in_file=True)
        for position, name in enumerate(header)
        if name.strip()
    ]
    return Data(entries, notes=notes)


def _column(body: Grid, name: str, position: int) -> Column:
    cells = body.cells(position)
    # Measurements seldom repeat, and looking for those that do would take longer than reading them all.
    all_differ = len(set(cells[:_SAMPLED_CELLS])) > 0.9 * _SAMPLED_CELLS
    codes, texts = (np.arange(len(cells)), tuple(cells)) if all_differ else encode(cells)
    column = Column(name.strip(), codes, texts, file=body.file, lines=body.line_numbers)
    return clean(column, body.mark)


def _extent(row: Sequence[str]) -> int:
    """A row's length without its empty cells at the end."""
    return next((length for length in range(len(row), 0, -1) if row[length - 1].strip()), 0)


def has_number(row: Iterable[str]) -> bool:
    return any(rough_number(cell, None) is not None for cell in row)


def _with_decimal_commas(body: Grid) -> Grid:
    """A lone column has no delimiter, so its decimal commas were taken for one."""
    split = [row for row in body.rows if _extent(row) > 1]
    if split and all(_DECIMAL_COMMA.fullmatch(",".join(row)) for row in split):
        return replace(body, rows=[[",".join(row)] for row in body.rows], delimiter=";")
    return body


def _check_widths(body: Grid, header: Sequence[str]) -> None:
    width = _extent(header)
    if set(map(len, body.rows)) == {len(header)} and header not in body.rows:
        return
    for index, row in enumerate(body.rows):
        if len(row) < width or (len(row) > len(header) and _extent(row) > len(header)):
            fix = (
                "If it is a note or a footer, delete it. If values are missing, leave their cells empty."
                if len(row) < width
                else "Give every column a name, and put quotes around any cell that holds the delimiter."
            )
            cells = "1 cell" if len(row) == 1 else f"{len(row)} cells"
            raise DataError(f"{body.name_row(index)} has {cells}, but the header has {width}.", fix=fix)
        if row == header and width > 1:
            raise DataError(f"{body.name_row(index)} repeats the header.", fix="Delete that line.")


def _check_footer(body: Grid, header: Sequence[str]) -> None:
    """Refuse totals and notes under the table, which would otherwise be fitted as data."""
    length = len(body.rows)
    for index in range(max(1, length - _FOOTER_ROWS), length):
        row = body.rows[index]
        cells = [(position, cell.strip()) for position, cell in enumerate(row[: _extent(header)]) if cell.strip()]
        if not cells:
            continue
        position, first = cells[0]
        is_last = index == length - 1
        if _TOTAL.fullmatch(first) and _is_unique(body, index, position):
            kind = "a row of totals"
        elif is_last and len(cells) == 1 and _is_note(body, position, _extent(header)):
            kind = "a note under the table"
        elif is_last and _sums_the_rest(body, cells):
            kind = "a row of totals or means"
        else:
            continue
        raise DataError(
            f"{body.name_row(index)} looks like {kind}, not like data.",
            fix="Delete that line. If it is data, load the file yourself and pass the DataFrame.",
        )


def _is_unique(body: Grid, index: int, position: int) -> bool:
    return body.cells(position).count(body.rows[index][position]) == 1


def _is_note(body: Grid, position: int, width: int) -> bool:
    """Whether the last row's only cell is prose, rather than a label whose values are missing."""
    text = body.rows[-1][position].strip()
    if has_number([text]) or not _is_unique(body, -1, position):
        return False
    above = [row[position].strip() for row in body.rows[-TITLE_ROWS:-1]]
    usual_words = sorted(len(cell.split()) for cell in above)[len(above) // 2]
    extra_words = len(text.split()) - usual_words
    stands_apart = body.lines[-1] - body.lines[-2] > 1 or not above[-1]
    is_marked = any(mark in text and mark not in above[0] for mark in (": ", "#", "*", "©"))
    return is_marked or (extra_words > 0 and stands_apart) or extra_words >= (1 if width > 2 else 3)


def _sums_the_rest(body: Grid, cells: list[tuple[int, str]]) -> bool:
    """Whether each number in the last row is its column's sum or, in a row so labelled, its mean."""
    is_mean = folded(cells[0][1]).rstrip(":") in ("mean", "average", "avg")
    numbers = [(position, n) for position, cell in cells if (n := rough_number(cell, body.mark)) is not None]
    # One sum may be chance, unless the row also lacks its label.
    if len(numbers) < (1 if is_mean or cells[0][0] > 0 else 2) or (is_mean and not _is_unique(body, -1, cells[0][0])):
        return False
    for position, claimed in numbers:
        known = rough_numbers(body.cells(position)[:-1], body.mark)
        if np.count_nonzero(known) < 3:
            return False
        if not math.isclose(sum(known) / (len(known) if is_mean else 1), claimed, rel_tol=0.01 if is_mean else 1e-6):
            return False
    return True
