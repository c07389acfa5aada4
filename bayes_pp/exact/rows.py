"""Normal terms as rows of a least-squares problem, and fewer rows with the same sum of squares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.exact.conditional import ONE, ZERO
from bayes_pp.exact.forms import LOG_ROOT_TAU
from bayes_pp.exact.separation import separate
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import Known, safe_log
from bayes_pp.graph.structure import tangents
from bayes_pp.model.bound import Factor

ROUNDING = 8 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Residuals:
    """A factor's log density: the `rest`, and for each row, weight × (−log sd − (residual / sd)² / 2)."""

    factor: Factor
    residual: Node
    sd: Node
    weight: Node
    """It and the sd are single numbers, or flat as the residual is."""
    rest: list[Node]

    @staticmethod
    def of(factor: Factor, known: Known) -> Residuals | None:
        law, value, weight = factor.law, factor.value, factor.weight or ONE
        if value is None or law.truncated or not weight.is_constant:
            return None
        if law.family.name == "MvNormal":
            scale, cov = _common_factor(law["cov"])
            root, shape = g.apply("cholesky", cov), (*factor.shape, value.shape[-1])
            residual = g.apply("solve_lower", root, g.broadcast(value - law["mean"], shape))
            sd, rest = g.sqrt(scale), -g.log(g.diagonal(root))
            weight = g.expand(weight, -1) if weight.shape else weight
        elif law.family.name in ("Normal", "LogNormal"):
            (mean, sd), shape = law.parameters, factor.shape
            plain = law.family.name == "Normal"
            value = value if plain else safe_log(value, known)
            residual, rest = value - mean, ZERO if plain else -value
        else:
            return None

        def flat(node: Node) -> Node:
            return g.reshape(g.broadcast(node, shape), (int(np.prod(shape)),))

        sd, weights = (g.reshape(node, ()) if node.size == 1 else flat(node) for node in (sd, weight))
        return Residuals(factor, flat(residual), sd, weights, [g.broadcast((rest - LOG_ROOT_TAU) * weight, shape)])


def _common_factor(matrix: Node) -> tuple[Node, Node]:
    terms = None if matrix.is_constant else separate(matrix)
    if terms is None or len(terms) != 1:
        return ONE, matrix
    ((number, array),) = terms.items()
    return number, g.data(array)


def slopes(node: Node, unknown: Node, each: bool) -> Node | None:
    """Of a flat node against an unknown: a row for `each` element, or for all moving together. None if not affine."""
    name = unknown.detail
    if name not in node.unknowns:
        return g.broadcast(ZERO, (unknown.size if each else 1, node.size))
    change = g.unknown("~change", unknown.shape)
    if (tangent := tangents([node], {name: change}).get(node)) is None:
        return None
    changes = (np.eye(unknown.size) if each else np.ones((1, unknown.size))).reshape(-1, *unknown.shape)
    return g.broadcast(g.lift([tangent], {"~change": g.number(changes)})[0], (len(changes), node.size))


def at_zero(node: Node, unknowns: Mapping[str, Node]) -> Node:
    """An affine node where these unknowns are zero."""
    found: dict[Node, Node] = {}
    for each in g.walk([node], lambda each: each.unknowns.isdisjoint(unknowns)):
        args = [found.get(arg, arg) for arg in each.args]
        if each.unknowns.isdisjoint(unknowns):
            continue
        vanishing = [arg is ZERO for arg in args]
        if each.op in ("multiply", "matvec", "matmul"):
            vanishes = any(vanishing)
        else:
            vanishes = all(vanishing[:1] if each.op in ("take", "divide", "scatter") else vanishing)
        if vanishes:
            found[each] = ZERO
        else:
            full = [
                new if each.op in ("add", "subtract") else g.broadcast(new, old.shape)
                for new, old in zip(args, each.args, strict=True)
            ]
            found[each] = g.broadcast(g.apply(each.op, *full, detail=each.detail), each.shape)
    return g.broadcast(found.get(node, node), node.shape)


@dataclass(frozen=True, eq=False)
class Block:
    """Rows whose columns are the local unknowns of the row's group, then all other unknowns, then the offset."""

    columns: tuple[tuple[int, Node], ...]
    """Where each run of columns starts, and its entries by column and row. Other entries are zero."""
    scale: Node
    """Multiplies each row."""
    count: int
    group: Array | None = None
    """None if it has no local columns."""

    @property
    def nodes(self) -> list[Node]:
        return [self.scale, *(node for _, node in self.columns)]

    def rows(self, chosen: Array) -> Block:
        columns = tuple((start, g.select([(node, 1)], chosen)[0]) for start, node in self.columns)
        scale = g.select([(self.scale, 0)], chosen)[0] if self.scale.shape else self.scale
        return Block(columns, scale, len(chosen), None if self.group is None else self.group[chosen])


def compressed(block: Block, local: int, groups: int) -> list[Block]:
    """By orthogonal transformations, where the rows' unknown weights and entries are common factors."""
    scales, columns = separate(block.scale), [(start, separate(node)) for start, node in block.columns]
    separated = [(start, terms) for start, terms in columns if terms is not None]
    if (
        not scales
        or len(separated) < len(columns)
        or (sum(array != 0 for array in scales.values()) > np.ones(1)).any()
        or any(len(terms) > 1 for start, terms in separated if start < local)
    ):
        return [block]
    entries = [(start, number, array) for start, terms in separated for number, array in terms.items()]
    width = sum(len(array) for _, _, array in entries)
    if not width or block.count <= len(scales) * (width + (block.group is not None) * local * groups) // 2:
        return [block]
    result = []
    for scale, weights in scales.items():
        rows = np.flatnonzero(weights) if len(scales) > 1 else slice(None)
        matrix = np.concatenate([array[:, rows] for _, _, array in entries])
        matrix *= weights[rows] if weights.shape else weights
        noise = ROUNDING * np.sqrt(np.vecdot(matrix, matrix))[:, None]
        own = sum(start < local for start, _, _ in entries)
        for column in range(own):
            assert block.group is not None
            layer = _project_out(matrix[column:], block.group[rows], groups, noise[column, 0])
            result.append(Block(_columns(entries[column:], layer), scale, groups, np.arange(groups)))
        if own < width:
            triangle = _triangle(matrix[own:].T).T
            triangle[np.abs(triangle) < noise[own:]] = 0
            result.append(Block(_columns(entries[own:], triangle), scale, triangle.shape[1]))
    return result


def _triangle(tall: Array) -> Array:
    """In pieces, which keeps both the cache and the rounding error small."""
    if len(tall) > (step := max(4096, 4 * tall.shape[1])):
        pieces = [np.linalg.qr(tall[start : start + step], mode="r") for start in range(0, len(tall), step)]
        return _triangle(np.concatenate(pieces))
    return np.linalg.qr(tall, mode="r")


def _project_out(matrix: Array, group: Array, groups: int, noise: float) -> Array:
    """Within each group, take the first column's direction out of the others, in place; return what it held."""
    length = np.sqrt(np.bincount(group, matrix[0] ** 2, groups))
    direction = matrix[0] / np.where(length > noise, length, np.inf)[group]
    layer = np.zeros((len(matrix), groups))
    layer[0] = np.where(length > noise, length, 0)
    for held, column in zip(layer[1:], matrix[1:], strict=True):
        # The second pass takes out what the first one's sum lost to rounding.
        for _ in range(2):
            share = np.bincount(group, direction * column, groups)
            column -= direction * share[group]
            held += share
    return layer


def _columns(entries: Sequence[tuple[int, Node, Array]], matrix: Array) -> tuple[tuple[int, Node], ...]:
    found: dict[int, Node] = {}
    at = 0
    for start, number, array in entries:
        found[start] = found.get(start, ZERO) + number * g.data(matrix[at : at + len(array)])
        at += len(array)
    return tuple(found.items())


def layered(block: Block) -> list[Block]:
    """As blocks in which no group has two rows."""
    if block.group is None or np.bincount(block.group).max() == 1:
        return [block]
    order = np.argsort(block.group, kind="stable")
    rank = np.arange(block.count) - np.searchsorted(block.group[order], block.group[order])
    return [block.rows(order[rank == layer]) for layer in range(rank.max() + 1)]


def without_locals(block: Block, local: int, groups: int) -> Block:
    """With a column for every element of each local unknown."""
    marks = None if block.group is None else g.data(block.group == np.arange(groups)[:, None])
    columns = tuple(
        (start * groups, node * marks) if marks and start < local else (start + local * (groups - 1), node)
        for start, node in block.columns
    )
    return replace(block, columns=columns, group=None)
