"""The names and labels of dimensions, as xarray and PyMC want them."""

from collections.abc import Sequence

import numpy as np

from bayes_pp.graph import Array
from bayes_pp.model.bound import BoundModel, label_values
from bayes_pp.model.values import Dims


def storable(name: str) -> str:
    """Neither a tree of datasets nor a netCDF file can have a slash in a name."""
    return name.replace("/", "∕")


class Axes:
    def __init__(self, bound: BoundModel, row_counts: Sequence[int] | None = None) -> None:
        """`row_counts` are those of the observations or, in a prediction, of what is predicted."""
        self._taken = {*bound.reported, *bound.observed, "chain", "draw"}
        if row_counts is None:
            row_counts = [v.shape[0] for v in bound.observed.values() if v.dims and v.dims[0].kind == "rows"]
        self._rows = set(row_counts)

    def coords(self, name: str, dims: Dims) -> dict[str, Array]:
        """A group's dimension has its column's name. Rows are "row", unless there are rows of several lengths."""
        found: dict[str, Array] = {}
        for axis, dim in enumerate(dims):
            if dim.name and dim.labels:
                title = dim.name
            elif dim.kind == "rows" and not axis and dim.size in self._rows:
                title = "row" if len(self._rows) == 1 else f"{name}_row"
            else:
                title = f"{name}_dim_{axis}"
            while title in self._taken or storable(title) in found:
                title += "_"
            found[storable(title)] = np.arange(dim.size) if dim.labels is None else _coordinates(dim.labels)
        return found


def _coordinates(labels: Sequence[str]) -> Array:
    """Whole numbers stay numbers, so that `sel(county=9)` works; anything else is text."""
    values = label_values(labels)
    return np.array(values if all(isinstance(value, int) and abs(value) < 2**53 for value in values) else labels)
