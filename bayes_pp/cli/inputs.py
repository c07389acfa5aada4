"""Data from a file and from `--set`, and the places that results may be written to."""

import json
import os
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from bayes_pp.data import Data, read
from bayes_pp.data.dataset import snapshot
from bayes_pp.data.spelling import clean
from bayes_pp.errors import SettingError, did_you_mean
from bayes_pp.files import path_of

_PATHS = ("model", "fit", "data", "out", "plot")
PICTURES = ("png", "svg", "pdf")


def data_of(options: Namespace, wanted: Sequence[str]) -> Data:
    if options.data and options.data.partition("=")[0] in wanted and not os.path.exists(options.data):
        raise SettingError(f"there is no file {options.data}", fix="To give a value, write --set NAME=VALUE.")
    values: dict[str, Any] = {}
    for setting in options.set:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (name and equals and text):
            raise SettingError(f"--set takes NAME=VALUE, as in --set x=5, but was given {setting}")
        if name not in wanted:
            fix = did_you_mean(name, wanted, "names that it takes")
            raise SettingError(f"--set gives {name}, but the model takes no data of that name", fix=fix)
        if name in values:
            raise SettingError(f"--set gives {name} twice", fix=f"For several values, write --set {name}=1,2,3.")
        values[name] = _value(name, text)
    # Spelled as a file's cells are, so that True or 1.0 is the same label in both.
    columns = filter(None, map(read(values).find, values))
    given = snapshot((clean(column, ".") if column.texts else column for column in columns), ())
    return read(options.data, [name for name in wanted if name not in values]).merged(given)


def _value(name: str, text: str) -> Any:
    if text[0] in '["':
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise SettingError(f"--set {name}= is not valid JSON", fix="Write a list as 1,2,3 or [1,2,3].") from None
    return [cell.strip() for cell in text.split(",")] if "," in text else text


def check_outputs(options: Namespace) -> None:
    """Before the work, so that none is done in vain and no input is overwritten."""
    given = {key: path_of(path) for key, path in vars(options).items() if key in _PATHS and path is not None}
    for key in ("out", "plot"):
        if (path := given.get(key)) is None:
            continue
        if any(other != key and os.path.realpath(path) == os.path.realpath(given[other]) for other in given):
            raise SettingError(f"--{key} would overwrite {path}, which this command also uses")
        if os.path.isdir(path) or not (os.path.isdir(path.parent) and os.access(path.parent, os.W_OK)):
            cause = "it is a folder" if os.path.isdir(path) else "its folder does not exist, or is read-only"
            raise SettingError(f"cannot write {path}: {cause}")
    if "plot" in given and given["plot"].suffix[1:].lower() not in PICTURES:
        raise SettingError(f"--plot takes a file that ends in .{', .'.join(PICTURES)}, but was given {given['plot']}")
