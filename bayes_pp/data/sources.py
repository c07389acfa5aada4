"""The one way in."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from bayes_pp.data.dataset import Data
from bayes_pp.data.values import frame_entries, is_frame_row, mapping_entries
from bayes_pp.errors import DataError


def read(source: Any, wanted: Iterable[str] = ()) -> Data:
    """Named columns from None, a mapping, a frame, a row of one, a list of records or a file's path.

    `wanted` are the names that the model uses. They help to find a file's header and sheet.
    """
    if isinstance(source, Data):
        return source
    if source is None:
        return Data()
    if isinstance(source, Mapping):
        return Data(mapping_entries(source))
    if isinstance(source, str | os.PathLike):
        from bayes_pp.data.files import read_file

        return read_file(os.fsdecode(source), tuple(wanted))
    if isinstance(source, list | tuple) and source and all(isinstance(record, Mapping) for record in source):
        names = dict.fromkeys(name for record in source for name in record)
        return Data(mapping_entries({name: [record.get(name) for record in source] for name in names}))
    if is_frame_row(source):
        return Data(mapping_entries(source.to_dict()))
    if (entries := frame_entries(source)) is not None:
        return Data(entries)
    raise DataError(
        f"Data must be a mapping, a DataFrame or a file's path, but this is of type {type(source).__name__}.",
        fix='Give the values a name, as in {"y": values}.',
    )
