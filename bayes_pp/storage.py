"""A fit as one netCDF file. The format is described in docs/saved-fits.md."""

import hashlib
import io
import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import xarray as xr

from bayes_pp.api import Model
from bayes_pp.data import from_arrays, to_arrays
from bayes_pp.errors import DataError, Error
from bayes_pp.files import path_of, write_whole
from bayes_pp.fit import Fit
from bayes_pp.graph import Array
from bayes_pp.interrupts import safely_interrupted
from bayes_pp.mcmc.sampled import Sampled
from bayes_pp.mcmc.settings import Settings, cores_of
from bayes_pp.model.draws import Draws
from bayes_pp.posterior.trees import kept_groups, key_of

FORMAT_VERSION = 1
_GROUP = "bayes_pp"
_SEAL = re.compile(rb"\nbayes_pp format (\d{1,6}) sha256 ([0-9a-f]{64})\n\Z")
"""After the netCDF content, where its readers never look. HDF5 misses a changed byte, or hangs on one."""
_SEAL_BYTES = 128


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    sampled, bound = fit._sampled, fit._bound
    arrays, description = to_arrays(bound.data)
    manifest = json.dumps(
        {
            "model": fit.model.text,
            "data": description,
            "settings": asdict(fit.settings),
            "notes": sampled.notes,
            "problems": sampled.problems,
            "versions": fit.versions,
        }
    )
    groups = kept_groups(sampled.draws, sampled.sample_stats)
    groups[_GROUP] = xr.Dataset({key: (f"{key}_cell", array) for key, array in arrays.items()})
    groups[_GROUP].attrs = {"format_version": FORMAT_VERSION, "manifest": manifest}
    # Built in memory, because HDF5 does not survive a disk that fills under it.
    content = io.BytesIO()
    xr.DataTree.from_dict(groups).to_netcdf(content, engine="h5netcdf")
    digest = hashlib.sha256(content.getbuffer()).hexdigest()
    content.seek(0, os.SEEK_END)
    content.write(f"\nbayes_pp format {FORMAT_VERSION} sha256 {digest}\n".encode())
    write_whole(path, content.getbuffer())


@safely_interrupted()
def load(path: str | os.PathLike[str]) -> Fit:
    """A fit that `Fit.save` wrote."""
    source = path_of(path)
    try:
        with source.open("rb") as file:
            _require_seal(file, source)
            return _restored(file)
    except Error:
        raise
    except Exception as error:  # HDF5 has many ways to say that it is lost
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {source}: {cause}") from error


def _require_seal(file: BinaryIO, path: Path) -> None:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _SEAL_BYTES))
    if not (seal := _SEAL.search(file.read(_SEAL_BYTES))):
        message = f"{path} is not a fit saved by bayes_pp, or is damaged: cut short, or rewritten by another program"
        raise DataError(message, fix="If it is a netCDF file, ArviZ or xarray may open it.")
    if (found := int(seal[1])) > FORMAT_VERSION:
        message = f"{path} is in format version {found}, which is newer than the {FORMAT_VERSION} that is read here"
        raise DataError(message, fix="Upgrade bayes_pp.")
    digest, length = hashlib.sha256(), size - len(seal[0])
    file.seek(0)
    for start in range(0, length, 2**20):
        digest.update(file.read(min(2**20, length - start)))
    if digest.hexdigest() != seal[2].decode():
        raise DataError(f"{path} is damaged, or was changed after it was saved: it does not match its checksum")
    file.seek(0)


def _restored(file: BinaryIO) -> Fit:
    with xr.open_datatree(file, engine="h5netcdf", decode_times=False, decode_timedelta=False) as opened:
        tree = opened.load()
    manifest = json.loads(tree[_GROUP].attrs["manifest"])

    def arrays(group: str) -> dict[str, Array]:
        return {str(key): array.values for key, array in tree[group].data_vars.items()} if group in tree else {}

    model, posterior = Model(manifest["model"]), arrays("posterior")
    bound = model._bind(from_arrays(arrays(_GROUP), manifest["data"]))
    draws = Draws.of(bound, {name: posterior[key_of(name)] for name in bound.unknowns})
    # The draws are read by position, so their labels must be where the model now expects them.
    expected = kept_groups(draws, {})["posterior"]
    for key in map(key_of, bound.unknowns):
        ours, theirs = expected[key], tree["posterior"].to_dataset()[key]
        if _labels(ours) != _labels(theirs):
            raise ValueError(f"the labels of {key} are not those of its model and data")
    sampled = Sampled.judged(draws, arrays("sample_stats"), manifest["notes"], manifest["problems"], cores_of())
    return Fit(model, Settings.checked(**manifest["settings"]), sampled, manifest["versions"])


def _labels(array: xr.DataArray) -> list[Any]:
    return [array.attrs.get("labels"), *(array[dim].values.tolist() for dim in array.dims[2:])]
