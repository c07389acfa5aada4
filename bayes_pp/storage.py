"""A fit as one netCDF file. The format is described in docs/saved-fits.md."""

import hashlib
import io
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayes_pp.api import Model
from bayes_pp.data import from_arrays, to_arrays
from bayes_pp.errors import DataError, Error
from bayes_pp.files import path_of, write_whole
from bayes_pp.fit import Fit
from bayes_pp.graph import Array
from bayes_pp.mcmc.sampled import Sampled
from bayes_pp.mcmc.settings import Settings, cores_of
from bayes_pp.model.draws import Draws
from bayes_pp.model.forward import require_room
from bayes_pp.posterior.trees import kept_groups, key_of

FORMAT_VERSION = 1
_GROUP = "bayes_pp"
_LIBRARIES = ("bayes_pp", "pymc", "pytensor", "nutpie", "arviz", "llvmlite", "numpy", "scipy", "xarray")


def _checksum(manifest: str, groups: Mapping[str, Any]) -> str:
    """HDF5 does not notice a changed byte in an array."""
    digest = hashlib.sha256(manifest.encode())
    for group in ("posterior", "sample_stats", _GROUP):
        for _, array in sorted(groups[group].data_vars.items()) if group in groups else ():
            digest.update(np.ascontiguousarray(array.values, dtype="<f8"))
    return digest.hexdigest()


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
            "versions": fit._versions or {name: version(name) for name in _LIBRARIES},
        }
    )
    groups = kept_groups(sampled.draws, sampled.sample_stats)
    groups[_GROUP] = xr.Dataset({key: (f"{key}_cell", array) for key, array in arrays.items()})
    groups[_GROUP].attrs = {
        "format_version": FORMAT_VERSION,
        "manifest": manifest,
        "sha256": _checksum(manifest, groups),
    }
    # Built in memory, because HDF5 does not survive a disk that fills under it.
    content = io.BytesIO()
    xr.DataTree.from_dict(groups).to_netcdf(content, engine="h5netcdf")
    write_whole(path, content.getbuffer())


def load(path: str | os.PathLike[str]) -> Fit:
    """A fit that `Fit.save` wrote."""
    file = path_of(path)
    tree = _read(file)
    attributes = tree[_GROUP].attrs
    try:
        if _checksum(attributes["manifest"], tree.children) != attributes["sha256"]:
            raise ValueError("its contents do not match their checksum")
        return _restored(tree, json.loads(attributes["manifest"]))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{file} is damaged, or was changed after it was saved: {error}") from error


def _read(path: Path) -> xr.DataTree:
    try:
        file = path.open("rb")
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file, xr.open_datatree(file, engine="h5netcdf", decode_times=False, decode_timedelta=False) as tree:
            if _GROUP not in tree.children:
                message = f"{path} is a netCDF file, but not a fit saved by bayes_pp"
                raise DataError(message, fix="ArviZ or xarray may open it.")
            if (found := tree[_GROUP].attrs["format_version"]) > FORMAT_VERSION:
                message = (
                    f"{path} is in format {found}, which is newer than the {FORMAT_VERSION} that this bayes_pp reads"
                )
                raise DataError(message, fix="Upgrade bayes_pp.")
            require_room(f"the draws in {path}", tree["posterior"].to_dataset().nbytes // 8)
            return tree.load()
    except Error:
        raise
    except Exception as error:  # HDF5 has many ways to say that it is lost
        raise DataError(f"{path} is not a saved fit, or is damaged: it cannot be read as netCDF") from error


def _restored(tree: xr.DataTree, manifest: dict[str, Any]) -> Fit:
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
