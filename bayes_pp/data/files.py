"""Local files to named columns, by the file's extension."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from bayes_pp import limits
from bayes_pp.data import delimited
from bayes_pp.data.column import Column
from bayes_pp.data.dataset import Data, Entry, folded
from bayes_pp.data.spelling import with_words
from bayes_pp.data.table import read_table
from bayes_pp.data.values import frame_entries, to_column
from bayes_pp.data.workbook import read_workbook
from bayes_pp.errors import DataError

_REPEATED = object()


def read_file(path: str, wanted: Sequence[str]) -> Data:
    if "://" in path:
        raise DataError(f"{path} is a URL, and only local files are read.", fix="Download it first.")
    try:
        file = Path(path).expanduser()
        if (size := file.stat().st_size) > limits.FILE_BYTES:
            raise DataError(
                f"{path} has {size:,} bytes; the limit is {limits.FILE_BYTES:,}.",
                fix="Load the columns that you need and pass the DataFrame.",
            )
        with file.open("rb") as stream:
            # A pipe has no size until it is read.
            content = b"".join(islice(iter(partial(stream.read, 2**20), b""), limits.FILE_BYTES // 2**20 + 1))
    except (OSError, ValueError, RuntimeError) as error:
        raise DataError(f"Cannot read {path[:200]}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > limits.FILE_BYTES:
        raise DataError(f"{path} has more than the limit of {limits.FILE_BYTES:,} bytes.")
    return _READERS.get(file.suffix.lower(), _read_delimited)(content, file.name, wanted)


def _decode(content: bytes, file: str) -> str:
    fix = 'Save it as UTF-8 ("CSV UTF-8" in Excel). A workbook must end in .xlsx, and a Parquet file in .parquet.'
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{file} is not UTF-8 text (see line {line}).", fix=fix) from None
    if "\0" in text:
        raise DataError(f"{file} is not UTF-8 text (it holds zero bytes).", fix=fix)
    return text


def _read_delimited(content: bytes, file: str, wanted: Sequence[str]) -> Data:
    return read_table(delimited.split(_decode(content, file), file, wanted), wanted)


def _read_parquet(content: bytes, file: str, wanted: Sequence[str]) -> Data:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(name: str) -> Column:
        try:
            return (frame_entries(parquet.read([name])) or [])[0].column
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"Column {name} of {file} is damaged ({error}).") from None

    try:
        parquet = pq.ParquetFile(pa.BufferReader(content))
        return Data([_entry(name, file, partial(column, name)) for name in parquet.schema_arrow.names])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{file} cannot be read as Parquet ({error}).") from None


def _read_json(content: bytes, file: str, wanted: Sequence[str]) -> Data:
    try:
        value = json.loads(_decode(content, file), object_pairs_hook=_json_object)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file} is not valid JSON ({error}).") from None
    if isinstance(value, dict):
        return Data([_entry(name, file, partial(_json_value, name, file, value[name])) for name in value])
    if isinstance(value, list) and all(isinstance(record, dict) for record in value):
        names = dict.fromkeys(name for record in value for name in record)
        return Data([_entry(name, file, partial(_json_field, name, file, value)) for name in names])
    raise DataError(f'{file} must hold an object, as in {{"y": [1, 2]}}, or a list of records, as in [{{"y": 1}}].')


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object in which a repeated key does not quietly lose a value."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[key] = _REPEATED if key in members else value
    return members


def _json_value(name: str, file: str, value: Any) -> Column:
    if value is _REPEATED:
        raise DataError(f"{file} gives {name} more than once.", fix="Remove all but one.")
    return to_column(name, value)


def _json_field(name: str, file: str, records: list[dict[str, Any]]) -> Column:
    for row, record in enumerate(records, 1):
        if record.get(name) is _REPEATED:
            raise DataError(f"Row {row} of {file} gives {name} more than once.", fix="Remove all but one.")
        if name not in record and (other := next((key for key in record if folded(key) == folded(name)), None)):
            raise DataError(f'Row {row} of {file} has "{other}" where others have "{name}".', fix="Spell them alike.")
    return to_column(name, [record.get(name) for record in records])


def _entry(name: str, file: str, convert: Callable[[], Column]) -> Entry:
    def column() -> Column:
        typed = convert()
        if typed.levels is not None:
            return replace(typed, file=file)
        return with_words(replace(typed, file=file), [text.strip() for text in typed.texts or ()])

    return Entry(name, column, in_file=True)


_READERS = {
    ".json": _read_json,
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
}
