"""Graphs at many values of the unknowns that are summed or integrated numerically."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp import graph as g
from bayes_pp.graph import Array, Node
from bayes_pp.graph.operations import DENSITIES, LINEAR_ALGEBRA, Routine

_CELLS = 2**17
_KEPT_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class Reading(Routine):
    """A routine that evaluates nodes of its own."""

    nodes: tuple[Node, ...] = ()


class Batched:
    """Lifts its roots once for each size of batch: integrators call it often, on few points."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.roots = roots
        moving = [node for node in g.walk(roots) if node.unknowns]
        self.leaves = {node.detail: node.shape for node in moving if node.op == "unknown"}
        self.cost = sum(map(_cost, moving))
        self.step = 2 ** int(np.log2(max(1, _CELLS // max([1, *(node.size for node in moving)]))))
        self._lifted: dict[int, list[Node]] = {}

    def chunk(self, values: Mapping[str, Array], count: int) -> list[Array]:
        """A root that is the same at every point has a first axis of length one."""
        size = count if self.cost > 2000 or count > self.step else min(self.step, 4 ** int(np.ceil(np.log2(count) / 2)))
        if size not in self._lifted:
            leaves = {name: g.unknown(name, (size, *shape)) for name, shape in self.leaves.items()}
            self._lifted[size] = g.lift(self.roots, leaves)
        rows = slice(None) if size == count else np.minimum(np.arange(size), count - 1)
        return [each[:count] for each in g.evaluate(self._lifted[size], {n: values[n][rows] for n in self.leaves})]

    def __call__(self, values: Mapping[str, Array], count: int) -> list[Array]:
        results = [np.empty((count, *root.shape)) for root in self.roots]
        for start in range(0, count, self.step):
            rows = slice(start, min(start + self.step, count))
            parts = self.chunk({name: values[name][rows] for name in self.leaves}, rows.stop - start)
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results


def _cost(node: Node) -> float:
    """Roughly, in nanoseconds for one point."""
    if node.op == "call":
        return node.detail.cost * (1 if node.detail.shape else node.size)
    if node.op in LINEAR_ALGEBRA:
        return node.size * (2 + node.args[0].shape[-1] / (8 if node.op != "solve_lower" else 1))
    if node.op in ("unknown", "reshape", "broadcast", "transpose"):
        return 0
    each = 100 if node.op in DENSITIES else {"softplus": 15, "power": 8, "lgamma": 25, "scatter": 8}.get(node.op, 2)
    return each * max(node.size, node.args[0].size)


class Points:
    """Remembers its last costly values, which the many elements of one unknown share."""

    def __init__(self, values: Mapping[str, Array], count: int) -> None:
        self.values, self.count = values, count
        self._kept: dict[Node, Array] = {}
        self.work = 0.0

    def evaluate(self, roots: Sequence[Node]) -> list[Array]:
        """Single numbers, as columns. A constant has one row."""
        if all(root.is_constant or root in self._kept for root in roots):
            return [np.reshape(root.array if root.is_constant else self._kept[root], (-1, 1)) for root in roots]
        calls = [node for node in g.walk(roots, _is_costly) if _is_costly(node)]
        if sum(each.size for each in self._kept.values()) > _KEPT_CELLS:
            self._kept = {node: self._kept[node] for node in calls if node in self._kept}
        for node in calls:
            if node not in self._kept:
                self._kept[node] = Batched([node])(self.values, self.count)[0]
                self.work += node.detail.cost * self.count
        names = {node: f"~call {i}" for i, node in enumerate(calls)}
        light = g.substitute(roots, {node: g.unknown(name, node.shape) for node, name in names.items()})
        values = {**self.values, **{name: self._kept[node] for node, name in names.items()}}
        found = g.evaluate_draws(light, values, self.count)
        self._kept |= {root: value for root, value in zip(roots, found, strict=True) if not root.is_constant}
        return self.evaluate(roots)


def _is_costly(node: Node) -> bool:
    return node.op == "call" and bool(node.detail.shape) and not node.is_constant
