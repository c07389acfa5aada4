"""Rows that some nodes cannot tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data.column import factorize
from bayes_pp.graph import Array, Node
from bayes_pp.model.bound import Factor


@dataclass(frozen=True, eq=False)
class Cells:
    """Their number is rounded up with empty cells, so that similar data share compiled code."""

    codes: Array
    """Each row's cell."""
    first: Array
    """A row of each cell; any row for an empty one."""

    def total(self, values: Array) -> Array:
        if len(self.first) == 1:
            return np.sum(values, keepdims=True)
        return np.bincount(self.codes, values, minlength=len(self.first))

    def mean(self, values: Array, weights: Array) -> Array:
        total = self.total(weights)
        return np.where(total > 0, self.total(weights * values) / np.where(total > 0, total, 1), values[self.first])

    def select(self, node: Node) -> Node:
        return g.select([(node, 0)], g.data(self.first))[0] if node.size > 1 else node


def weights_of(factor: Factor) -> Array:
    return np.broadcast_to(1.0 if factor.weight is None else factor.weight.array, factor.shape)


def _rounded(count: int) -> int:
    step = max(4, 2 ** (count.bit_length() - 3))
    return count if count <= 2 else -(-count // step) * step


def cells_of(nodes: Sequence[Node], rows: int, gain: float = 1.5) -> Cells | None:
    """None unless there are `gain` times fewer cells than rows. The nodes' first axis is the rows, or is absent."""
    codes, count = np.zeros(rows, dtype=np.int64), 1
    for leaf, axis in g.row_leaves([(node, 0) for node in nodes if node.shape[:1] == (rows,)])[1]:
        if not leaf.is_constant:
            return None
        for column in np.moveaxis(leaf.array, axis, 0).reshape(rows, -1).T:
            distinct, own = factorize(column)
            if count > 1 and len(distinct) * gain <= rows:
                distinct, own = factorize((codes * len(distinct) + own).astype(float))
            codes, count = own, len(distinct)
            if count * gain > rows:
                return None
    first = np.zeros(_rounded(count), dtype=np.int64)
    first[codes] = np.arange(rows)
    return Cells(codes, first)
