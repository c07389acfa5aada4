"""CSV and its kin to rows of text.

DuckDB sniffs the delimiter. The csv module splits the rows, since it knows their lines and keeps empty ones.
"""

import csv
import io
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from bayes_pp.data.table import TITLE_ROWS, Grid, find_header, has_number
from bayes_pp.errors import DataError

_SNIFFED_LINES = 50
_DUCKDB_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
}


def split(text: str, file: str, wanted: Sequence[str]) -> Grid:
    delimiter = _sniff(text, file, wanted)
    # Strict parsing catches a stray quote that would swallow rows, but does not allow spaces after a closing one.
    if '" ' in text:
        text = re.sub(rf'("[^"]*")(?: +(?=[{re.escape(delimiter)}\r\n]|\Z))?', r"\1", text)
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True, "strict": True}
    reader = csv.reader(io.StringIO(text, newline=""), **dialect)
    with suppress(csv.Error):
        # The garbage collector stops tracking tuples of text, but would walk a million lists again and again.
        rows = list(map(tuple, reader))
        if len(rows) == reader.line_num:
            return Grid(file, rows, range(1, len(rows) + 1), delimiter)
    # Some cell runs over several lines, or some line is at fault.
    reader, lines = csv.reader(io.StringIO(text, newline=""), **dialect), [1]
    try:
        for _ in reader:
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise DataError(
            f"Line {lines[-1]} of {file} cannot be split into cells ({error}).",
            fix='Look for a quote that is never closed. Inside a quoted cell, a quote is written twice: "".',
        ) from None
    return Grid(file, rows, lines[:-1], delimiter)


def _sniff(text: str, file: str, wanted: Sequence[str]) -> str:
    import duckdb

    lines = [line.rstrip("\n") for line in islice(io.StringIO(text, newline=None), TITLE_ROWS + _SNIFFED_LINES)]
    # Titles mislead the sniffer, so its sample starts where the table seems to, whatever the delimiter.
    rows = [re.split(r"[,;\t|]", line.replace('"', "")) for line in lines]
    start, found = find_header(rows, wanted)
    if not found and _is_spaced(lines, wanted):
        return " "
    if not found:
        start = max(start, next((index - 1 for index, row in enumerate(rows) if has_number(row)), 0))
    sample = [line for line in lines[start:] if line.strip()][:_SNIFFED_LINES]
    if not sample:
        return ","
    # DuckDB never sees the user's path, which it would expand as a glob or fetch as a URL.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_DUCKDB_SETTINGS) as connection:
        path = Path(folder, "sample.csv")
        path.write_text("\n".join(sample) + "\n", encoding="utf-8")
        query = "SELECT Delimiter FROM sniff_csv(?, skip=0, header=true, all_varchar=true, ignore_errors=true)"
        try:
            return connection.execute(query, [str(path)]).fetchall()[0][0]
        except duckdb.Error:
            raise DataError(
                f"{file} does not read as a table from line {start + 1} on.",
                fix="Separate cells with commas, semicolons or tabs, and close every quote.",
            ) from None


def _is_spaced(lines: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether spaces alone make it a table, with a wanted name in its header."""
    rows = [re.findall(r'"[^"]*"|[^ ]+', line) for line in lines if line.strip()]
    start, found = find_header([[cell.strip('"') for cell in row] for row in rows], wanted)
    table = rows[start:]
    has_others = any(re.search(r"[,;\t|]", cell) for row in table for cell in row if cell[0] != '"')
    return bool(found) and len(table) > 1 and len(table[0]) == len(table[1]) and not has_others
