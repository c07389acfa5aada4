"""Data as plain arrays and a JSON-able description, for saving without pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_pp.data.column import Column
from bayes_pp.data.dataset import Data, snapshot
from bayes_pp.errors import DataError

_TEXT_LISTS = ("texts", "cleaned", "levels", "headers")
_TEXTS = ("name", "file", "doubt")


def to_arrays(data: Data) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Flat float64 and int64 arrays under keys that any file format allows, and everything else."""
    arrays = {}
    described = []
    for index, column in enumerate(filter(None, map(data.select(data.names).find, data.names))):
        arrays[f"values_{index}"] = column.values.ravel()
        if column.lines is not None:
            arrays[f"lines_{index}"] = column.lines
        described.append({key: getattr(column, key) for key in ("shape", "unordered", *_TEXTS, *_TEXT_LISTS)})
    return arrays, {"columns": described, "notes": data.notes}


def from_arrays(arrays: Mapping[str, Any], description: Mapping[str, Any]) -> Data:
    """The inverse of `to_arrays`."""
    try:
        columns = [_column(arrays, index, described) for index, described in enumerate(description["columns"])]
        return snapshot(columns, map(str, description["notes"]))
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"The saved data are damaged ({error}).") from error


def _column(arrays: Mapping[str, Any], index: int, described: Mapping[str, Any]) -> Column:
    parts: dict[str, Any] = {key: str(described[key]) for key in _TEXTS if described[key] is not None}
    parts |= {key: tuple(map(str, described[key])) for key in _TEXT_LISTS if described[key] is not None}
    texts = parts.get("texts")
    values = np.array(arrays[f"values_{index}"], dtype=float if texts is None else np.int64).reshape(described["shape"])
    if texts is not None and (
        ((values < -1) | (values >= len(texts))).any() or len(parts.get("cleaned", texts)) != len(texts)
    ):
        raise ValueError(f"the cells of {parts['name']} do not match its labels")
    if f"lines_{index}" in arrays:
        parts["lines"] = np.array(arrays[f"lines_{index}"], dtype=np.int64).reshape(values.shape[:1])
    return Column(values=values, unordered=bool(described.get("unordered")), **parts)
