"""A workbook to the rows of text of one sheet."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from bayes_pp import limits
from bayes_pp.data.dataset import Data
from bayes_pp.data.spelling import StoredNumber
from bayes_pp.data.table import Grid, find_header, read_table
from bayes_pp.data.text import label_text
from bayes_pp.errors import DataError

_DAMAGE = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError, RuntimeError, ValueError, EOFError)
_ERROR_CELL = re.compile(rb'<c (?=[^>]*\bt="e")[^>]*\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?:<f.*?)?<v>([^<]*)')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)><[vif]')


def read_workbook(content: bytes, file: str, wanted: Sequence[str]) -> Data:
    tables = {name: rows for name, rows in _visible_sheets(content, file).items() if rows}
    if not tables:
        raise DataError(f"{file} is empty.")
    scores = {name: len(find_header(rows, wanted)[1]) for name, rows in tables.items()}
    best, *rivals = [name for name, score in scores.items() if score == max(scores.values())]
    if scores[best] and any(tables[name] != tables[best] for name in rivals):
        raise DataError(
            f"Several sheets of {file} have the model's columns: {', '.join([best, *rivals])}.",
            fix="Hide the others, or load the sheet that you mean and pass the DataFrame.",
        )
    notes = [f"The data are from sheet {best} of {file}."] if len(tables) > 1 else []
    return read_table(Grid(file, tables[best], range(1, len(tables[best]) + 1), delimiter=None), wanted, notes)


def _visible_sheets(content: bytes, file: str) -> dict[str, list[list[str]]]:
    import python_calamine as calamine

    sheets = {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > limits.FILE_BYTES:
                raise DataError(f"Unpacked, {file} has more than the limit of {limits.FILE_BYTES:,} bytes.")
        book = calamine.load_workbook(io.BytesIO(content))
        for sheet in book.sheets_metadata:
            if sheet.visible != calamine.SheetVisibleEnum.Visible or sheet.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            xml = _sheet_xml(content, sheet.name)
            _check_area(xml, f"Sheet {sheet.name} of {file}")
            cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
            sheets[sheet.name] = rows = [list(map(_cell_text, row)) for row in cells]
            # calamine gives #DIV/0! and its kin as empty cells, which would pass for missing values.
            for letters, row, error in _ERROR_CELL.findall(xml) if b't="e"' in xml else ():
                rows[int(row) - 1][_column_number(letters) - 1] = error.decode()
    except (calamine.CalamineError, *_DAMAGE) as error:
        raise DataError(f"{file} cannot be read as a workbook ({error}).") from None
    return sheets


def _cell_text(cell: Any) -> str:
    return StoredNumber(label_text(cell)) if isinstance(cell, float) else label_text(cell)


def _sheet_xml(content: bytes, name: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}")) for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        sheet = {sheet.get("name"): sheet for sheet in book.iterfind(".//{*}sheet")}[name]
        identifiers = [value for key, value in sheet.attrib.items() if key.endswith("}id")]
        target = {link.get("Id"): link.attrib["Target"] for link in links}[identifiers[0]]
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _check_area(xml: bytes, sheet: str) -> None:
    """calamine holds a sheet as a full rectangle, and aborts the process if one stray cell makes that too large."""
    if cells := _FILLED_CELL.findall(xml):
        rows, columns = int(cells[-1][1]), max(map(_column_number, {letters for letters, _ in cells}))
        if rows * columns > limits.CELLS // 10:
            raise DataError(
                f"{sheet} spans {rows:,} rows and {columns:,} columns; the limit is {limits.CELLS // 10:,} cells.",
                fix="Delete any stray cells far from the table.",
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
