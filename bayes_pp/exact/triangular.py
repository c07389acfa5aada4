"""The triangular factor of a least-squares problem, at many points at once.

Unknowns that are local to a group are rotated out group by group, and the few others by a QR factorisation.
Nothing is squared, so data near 1e9 and variances near zero keep their digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_pp.exact.rows import ROUNDING, Block
from bayes_pp.graph import Array

_TRUSTED = 1e-11
"""A pivot that is a smaller share of its column than this may be mostly rounding error."""


@dataclass(frozen=True)
class Triangle:
    """The rows R and offsets r of a sum of squares |R z + r|², with the points along the first axis."""

    local: list[Array]
    """For each local unknown, its row in each group: by point, column from its own on, and group."""
    dense: Array
    lengths: Array
    """Of the dense columns, before anything was taken out of them."""

    @cached_property
    def pivots(self) -> Array:
        return np.abs(np.diagonal(self.dense, axis1=1, axis2=2))

    def weak(self, share: float = _TRUSTED) -> Array:
        """By point, the columns that the others all but account for."""
        return self.pivots[:, :-1] <= share * self.lengths[:, :-1]

    def summary(self, harmless: float) -> Array:
        """The log determinant of R, or minus infinity if it is not known; and the least sum of squares.

        An error of `harmless` in the latter's root does not matter. If that is infinite, a root that is all rounding
        is taken for zero.
        """
        log_det = np.log(self.pivots[:, :-1]).sum(axis=1) + sum(np.log(row[:, 0]).sum(axis=1) for row in self.local)
        log_det = np.where(log_det == np.inf, np.nan, log_det)
        left, noise = self.pivots[:, -1], ROUNDING * self.lengths[:, -1]
        lost = self.weak().any(axis=1) | (noise > np.maximum(harmless, 1e-4 * left))
        left = np.where((left < noise) & (harmless == np.inf), 0, left)
        return np.stack([np.where(lost, -np.inf, log_det), left**2], axis=1)

    def moments(self, local: Array, group: Array, dense: Array) -> Array:
        """By point: the means, then the sds, of linear functions of z.

        `local` is by point, local unknown, function and place; `group` by function and place; `dense` by point,
        column and function.
        """
        count, width = len(self.dense), self.dense.shape[1] - 1
        dense = np.concatenate([np.broadcast_to(dense, (count, *dense.shape[1:])), np.zeros((count, 1, len(group)))], 1)
        own, variance = list(np.moveaxis(local, 1, 0)), np.zeros((count, len(group)))
        if len(self.local) == 1 and group.shape[1] > 1:
            # Every function uses every group, so the sums are matrix products.
            (row,), across = self.local, own[0].mT
            variance += (row[:, :1] ** -2 @ across**2)[:, 0]
            dense -= row[:, 1:] / row[:, :1] @ across
        for i, row in enumerate(self.local if len(self.local) > 1 or group.shape[1] == 1 else ()):
            row, later = row[:, :, group], len(own) - i - 1
            weight = own[i] / row[:, 0]
            variance += (weight**2).sum(axis=-1)
            for j in range(1, later + 1):
                own[i + j] = own[i + j] - weight * row[:, j]
            dense -= (weight[:, None] * row[:, later + 1 :]).sum(axis=-1)
        weights = _forward(self.dense[:, :width, :width], dense[:, :width])
        mean = dense[:, width] - (self.dense[:, None, :width, width] @ weights)[:, 0]
        return np.stack([mean, np.sqrt(variance + (weights**2).sum(axis=1))], axis=1)


def _forward(upper: Array, right: Array) -> Array:
    """Solve with the transposes."""
    solved = np.empty(right.shape)
    for i in range(upper.shape[1]):
        solved[:, i] = (right[:, i] - (upper[:, None, :i, i] @ solved[:, :i])[:, 0]) / upper[:, i, i, None]
    return solved


def factorise(blocks: Sequence[Block], values: Sequence[Array], local: Array, dense: Array, count: int) -> Triangle:
    """`values` are those of the blocks' nodes. `local` and `dense` are the priors' 1 / sd, by point and column."""
    (_, own, groups), width = local.shape, dense.shape[1] + 1
    rows = [np.zeros((count, own - i + width, groups)) for i in range(own)]
    for i, row in enumerate(rows):
        row[:, 0] = local[:, i]
    tall = np.zeros((count, width, width + sum(block.count for block in blocks)))
    lengths, at, arrays = np.zeros((count, width)), 0, iter(values)
    for block in blocks:
        scale, place = next(arrays), tall[:, :, at : at + block.count]
        skipped = own * (block.group is None)
        matrix = place if block.group is None else np.zeros((count, own + width, block.count))
        for start, node in block.columns:
            columns = slice(start - skipped, start - skipped + node.shape[0])
            np.multiply(next(arrays), scale.reshape(len(scale), 1, -1), out=matrix[:, columns])
        lengths += np.vecdot(matrix[:, -width:], matrix[:, -width:])
        if block.group is not None:
            _rotate(rows, matrix, block.group, min(start for start, _ in block.columns))
            place[...] = matrix[:, own:]
        at += block.count
    tall[:, np.arange(width - 1), at + np.arange(width - 1)] = dense
    return Triangle(rows, np.linalg.qr(tall.mT, mode="r"), np.sqrt(np.minimum(lengths, 1e300)))


def _rotate(rows: list[Array], matrix: Array, group: Array, first: int) -> None:
    """Givens rotations that clear the local columns of one more row for each of these groups."""
    where = slice(None) if len(group) == rows[0].shape[2] and (np.diff(group) > 0).all() else group
    for i in range(first, len(rows)):
        kept, new = rows[i][:, :, where], matrix[:, i + 1 :]
        length = np.hypot(kept[:, :1], matrix[:, i : i + 1])
        empty = length == 0
        cos, sin = (kept[:, :1] + empty) / (length + empty), matrix[:, i : i + 1] / (length + empty)
        turned = cos * kept[:, 1:] + sin * new
        new *= cos
        new -= sin * kept[:, 1:]
        rows[i][:, :1, where], rows[i][:, 1:, where] = length, turned
