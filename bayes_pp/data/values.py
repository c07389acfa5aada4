"""Python values, arrays, series and frames to columns. The cells are always copied."""

import sys
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_pp import limits
from bayes_pp.data.column import Column, encode, join
from bayes_pp.data.dataset import Entry
from bayes_pp.data.text import label_text
from bayes_pp.errors import DataError

_EXACT_INTEGERS = 2**53
_DIMENSIONS = 16
_CONTAINERS = (list, tuple, range, np.ndarray, Mapping, Set)


def to_column(name: str, value: Any) -> Column:
    if isinstance(value, np.ndarray):
        return _from_array(name, value)
    library = _library(value)
    if library in ("pandas", "polars", "pyarrow") and not _is_missing(value):
        if (entries := frame_entries(value, with_index=False)) is not None:
            return _matrix(name, entries)
        if hasattr(value, "__len__"):
            return _from_pandas(name, value) if library == "pandas" else _from_series(name, value)
        value = value.as_py() if library == "pyarrow" else value
    if isinstance(value, Mapping | Set | Iterator) or callable(value):
        raise DataError(
            f"{name} is a {type(value).__name__}, but must be a number, a label, a list, an array or a frame.",
            fix="Give its values as a list, in the order of the rows.",
        )
    if hasattr(value, "__array__"):
        return _from_array(name, np.asarray(value))
    if hasattr(value, "toarray"):
        _check_size(name, value.shape[0] * value.shape[-1])
        return _from_array(name, value.toarray())
    if hasattr(value, "__len__") and not isinstance(value, str | bytes):
        _check_size(name, len(value))
        return _from_cells(name, list(value), (len(value),))
    return _from_cells(name, [value], ())


def frame_entries(frame: Any, with_index: bool = True) -> list[Entry] | None:
    """The columns of a frame, or None if it is no frame."""
    if isinstance(frame, np.ndarray):
        names = frame.dtype.names
        return [_entry(name, frame[name]) for name in names] if names else None
    if _library(frame) == "pandas":
        return _pandas_entries(frame, with_index) if getattr(frame, "ndim", 0) == 2 else None
    if _library(frame) == "pyarrow":
        # Unlike narwhals, this takes record batches and repeated names.
        return list(map(_entry, frame.column_names, frame.columns)) if hasattr(frame, "column_names") else None
    import narwhals as nw

    frame = nw.from_native(frame, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    return [_entry(series.name, series.to_native()) for series in frame.iter_columns()]


def is_frame_row(value: Any) -> bool:
    """Whether it is a pandas series whose index holds names, as `frame.iloc[0]` is."""
    is_series = _library(value) == "pandas" and getattr(value, "ndim", 0) == 1 and hasattr(value, "index")
    return is_series and value.index.inferred_type == "string" and value.index.is_unique


def mapping_entries(mapping: Mapping[Any, Any]) -> list[Entry]:
    return [_entry(_name(key), value) for key, value in mapping.items()]


def _name(key: Any) -> str:
    return key if type(key) is str else label_text(key)


def _entry(name: str, value: Any) -> Entry:
    return Entry(name, partial(to_column, name, value))


def _library(value: Any) -> str:
    """The package of a value's class or its bases, found without importing anything."""
    packages = [kind.__module__.partition(".")[0] for kind in type(value).__mro__]
    return next((package for package in packages if package in ("pandas", "polars", "pyarrow")), packages[0])


def _pandas_entries(frame: Any, with_index: bool) -> list[Entry]:
    def column(name: str, position: int) -> Column:
        return _from_pandas(name, frame.iloc[:, position])

    names = [_name(header) for header in frame.columns]
    entries = [Entry(name, partial(column, name, position)) for position, name in enumerate(names)]
    # groupby and set_index move columns into the index.
    for level, name in enumerate(frame.index.names if with_index else ()):
        if name is not None and _name(name) not in names:
            entries.append(_entry(_name(name), frame.index.get_level_values(level)))
    return entries


def _matrix(name: str, entries: Sequence[Entry]) -> Column:
    if not entries:
        raise DataError(f"{name} is a frame without columns.")
    columns = [entry.column for entry in entries]
    if nested := next((column for column in columns if len(column.shape) != 1), None):
        raise DataError(f"Column {nested.name} of {name} holds lists, but each cell of a matrix must be one value.")
    # Indicator columns beside numbers are common, and must not turn the whole matrix into text.
    if any(column.texts is None for column in columns):
        columns = [Column(c.name, c.numbers()) if c.texts and {*c.texts} <= {"false", "true"} else c for c in columns]
    matrix = join(name, [replace(column, values=column.values[:, None]) for column in columns], axis=1)
    return replace(matrix, headers=tuple(entry.name for entry in entries))


def _from_pandas(name: str, series: Any) -> Column:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(series)
        levels = tuple(map(label_text, categorical.categories))
        return Column(
            name, categorical.codes.astype(np.int64), levels, levels=levels, unordered=not categorical.ordered
        )
    if isinstance(series.dtype, np.dtype):
        return _from_array(name, series.to_numpy())
    if series.dtype.kind in "biuf":
        values = series.to_numpy(dtype=getattr(series.dtype, "numpy_dtype", None), na_value=series.dtype.type(0))
        return _from_array(name, np.ma.array(values, mask=np.asarray(pd.isna(series))))
    if isinstance(series.dtype, pd.StringDtype):
        codes, texts = series.factorize()
        return Column(name, codes.astype(np.int64), tuple(texts.tolist()))
    return _from_cells(name, series.tolist(), series.shape)


def _from_series(name: str, native: Any) -> Column:
    """A Polars or Arrow column."""
    import narwhals as nw

    if _library(native) == "pyarrow":
        import pyarrow as pa

        native = pa.chunked_array([native]) if isinstance(native, pa.Array) else native
    series = nw.from_native(native, series_only=True)
    if series.dtype.is_integer() or series.dtype.is_float() or series.dtype == nw.Boolean:
        values = series.fill_null(False if series.dtype == nw.Boolean else 0) if series.null_count() else series
        return _from_array(name, np.ma.array(values.to_numpy(), mask=series.is_null().to_numpy()))
    if _library(native) == "polars" and series.dtype in (nw.String, nw.Categorical, nw.Enum):
        text = series.cast(nw.String).fill_null("")
        distinct = tuple(text.unique(maintain_order=True).to_list())
        codes = text.cast(nw.Enum(distinct)).to_native().to_physical().to_numpy()
        column = Column(name, codes.astype(np.int64), distinct)
    else:
        column = _from_cells(name, series.to_list(), series.shape)
    if isinstance(series.dtype, nw.Enum):
        return replace(column.as_text(), levels=tuple(map(label_text, series.dtype.categories)))
    if getattr(getattr(native, "type", None), "ordered", False):
        levels = native.combine_chunks().dictionary.to_pylist()
        return replace(column.as_text(), levels=tuple(map(label_text, levels)))
    return column


def _from_array(name: str, array: np.ndarray) -> Column:
    _check_size(name, array.size)
    if array.dtype.names:
        return _matrix(name, frame_entries(array) or [])
    gaps = np.asarray(getattr(array, "mask", False))
    values = np.asarray(array)
    kind = values.dtype.kind
    if gaps.any():
        return _with_gaps(_from_array(name, values[~gaps]), gaps)
    if kind == "b":
        texts = tuple(text for text, used in (("false", not values.all()), ("true", values.any())) if used)
        return Column(name, values.astype(np.int64) if len(texts) == 2 else np.zeros(values.shape, np.int64), texts)
    if kind == "f" or (kind in "iu" and _is_exact(values)):
        return Column(name, values.astype(np.float64, order="C"))
    if kind in "Mm":
        distinct, codes = np.unique(values, return_inverse=True)
        known = distinct[~np.isnat(distinct)]
        return Column(name, np.where(np.isnat(values), -1, codes.reshape(values.shape)), tuple(map(label_text, known)))
    return _from_cells(name, values.ravel().tolist(), values.shape)


def _with_gaps(present: Column, gaps: np.ndarray) -> Column:
    values = np.full(gaps.shape, np.nan if present.texts is None else -1, dtype=present.values.dtype)
    values[~gaps] = present.values
    return replace(present, values=values)


def _from_cells(name: str, cells: list[Any], shape: tuple[int, ...]) -> Column:
    kinds = set(map(type, cells))
    if any(issubclass(kind, _CONTAINERS) or hasattr(kind, "to_list") for kind in kinds):
        return _from_rows(name, cells, shape)
    kinds.discard(type(None))
    if all(issubclass(kind, int | float | np.integer | np.floating) and kind is not bool for kind in kinds):
        try:
            numbers = np.array(cells, dtype=np.float64)
        except OverflowError:
            raise DataError(f"{name} holds an integer that is too large to be a number.") from None
        if all(issubclass(kind, float | np.floating) for kind in kinds) or _is_exact(numbers):
            return Column(name, numbers.reshape(shape))
    if kinds != {str}:
        # Equal values of different types, such as True and 1, are different labels.
        cells = [None if _is_missing(cell) else label_text(cell) for cell in cells]
    codes, texts = encode(cells)
    return Column(name, codes.reshape(shape), tuple(text or "" for text in texts))


def _from_rows(name: str, rows: list[Any], shape: tuple[int, ...]) -> Column:
    """Lists inside a list."""
    if len(shape) >= _DIMENSIONS:
        raise DataError(f"{name} has lists nested more than {_DIMENSIONS} deep.")
    cells: list[Any] = []
    width = None
    for index, row in enumerate(rows):
        if isinstance(row, Mapping | Set):
            raise DataError(f"{name} must hold numbers or labels, but holds a {type(row).__name__}.")
        if not isinstance(row, list):
            row = row.tolist() if isinstance(row, np.ndarray) and row.dtype.kind not in "Mm" else row
            row = list(row) if hasattr(row, "__len__") and not isinstance(row, str | bytes) else row
        length = len(row) if isinstance(row, list) else -1
        if width is None:
            width = length
            _check_size(name, len(rows) * width)
        if length != width:
            found, expected = (f"a list of {n}" if n >= 0 else "a single value" for n in (length, width))
            number = np.unravel_index(index, shape)[0] + 1
            raise DataError(f"The rows of {name} differ in length: row 1 has {expected}, row {number} has {found}.")
        cells.extend(row if length >= 0 else [row])
    return _from_cells(name, cells, shape if width is None or width < 0 else (*shape, width))


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    pandas = sys.modules.get("pandas")
    return cell is None or (pandas is not None and (cell is pandas.NA or cell is pandas.NaT))


def _is_exact(numbers: np.ndarray) -> bool:
    return not ((numbers >= _EXACT_INTEGERS) | (numbers <= -_EXACT_INTEGERS)).any()


def _check_size(name: str, cells: int) -> None:
    if cells > limits.CELLS:
        raise DataError(f"{name} has {cells:,} cells; the limit is {limits.CELLS:,}.")
