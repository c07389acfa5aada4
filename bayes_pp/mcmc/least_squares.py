"""Many Normal rows as a few, by orthogonal transformations that keep the sum of squares."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families import Law
from bayes_pp.graph import Array, Node
from bayes_pp.graph.structure import split_product
from bayes_pp.mcmc.cells import Cells, cells_of, weights_of
from bayes_pp.model.bound import Factor

_MOST_TERMS = 2000
_MOST_LOCAL_TERMS = 16
_BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class _Term:
    """Data times a value that depends on unknowns. A matrix of data multiplies a vector."""

    data: Array
    atom: Node | None

    @property
    def local(self) -> bool:
        """Whether the atom runs along the rows."""
        return self.atom is not None and self.data.ndim < 2 and self.atom.size > 1

    def times(self, other: "_Term") -> "_Term | None":
        if other.data.ndim == 2:
            return None if self.data.ndim == 2 else other.times(self)
        if self.data.ndim == 2 and other.local:
            return None
        atom = self.atom * other.atom if self.atom and other.atom else self.atom or other.atom
        return _Term(self.data * (other.data[..., None] if self.data.ndim == 2 else other.data), atom)


def _terms(mean: Node) -> list[_Term]:
    """The mean as a sum in which the data stand apart from the unknowns as far as they can."""
    known: dict[Node, list[_Term]] = {}

    def is_atom(node: Node) -> bool:
        return node.size == 1 or node.op not in ("add", "subtract", "negative", "multiply", "divide", "broadcast")

    for node in g.walk([mean], is_atom):
        args = [] if node.is_constant or is_atom(node) else [known[arg] for arg in node.args]
        known[node] = (args and _combine(node, args)) or [_single(node)]
    return known[mean]


def _single(node: Node) -> _Term:
    if node.is_constant:
        return _Term(node.array, None)
    if node.op == "matvec" and node.args[0].is_constant and node.size > 1:
        return _Term(node.args[0].array, node.args[1])
    return _Term(np.array(1.0), node)


def _combine(node: Node, args: list[list[_Term]]) -> list[_Term] | None:
    first, last = args[0], args[-1]
    match node.op:
        case "broadcast":
            return first
        case "add":
            return first + last
        case "subtract" | "negative":
            return (first if node.op == "subtract" else []) + [_Term(-term.data, term.atom) for term in last]
        case "divide":
            last = [_single(1 / node.args[1])]
    if len(first) * len(last) > _MOST_TERMS:
        return None
    products = [a.times(b) for a in first for b in last]
    return None if None in products else [term for term in products if term]


def _triangle(columns: list[Array], rows: int) -> Array:
    """R of the QR factorisation, a block of rows at a time so that the matrix is never whole in memory."""
    width = sum(column.shape[1] for column in columns)
    step, result = max(8 * width, _BLOCK_CELLS // width), np.zeros((width, width))
    for start in range(0, rows, step):
        block = np.hstack([column[start : start + step] for column in columns])
        result = np.linalg.qr(np.vstack([result, block]), mode="r")
    return result


def _project(columns: list[Array], cells: Cells) -> list[Array]:
    """One step of Gram-Schmidt in every cell: the components along the first column, which the others then lose."""
    length = np.sqrt(cells.total(columns[0] ** 2))
    direction = columns.pop(0) / np.where(length > 0, length, 1)[cells.codes]
    components = [length]
    for i, column in enumerate(columns):
        components.append(cells.total(direction * column))
        columns[i] = column - direction * components[-1][cells.codes]
    return components


def reduce_normal(factor: Factor) -> tuple[list[Factor], float] | None:
    assert factor.value is not None
    (rows,), weights = factor.shape, weights_of(factor)
    spread, sd = split_product(factor.law["sd"])
    terms = _terms(factor.law["mean"])
    if (spread.array <= 0).any():
        return None
    known = sum((term.data for term in terms if not term.atom), np.array(0.0))
    local = [term for term in terms if term.local]
    shared = [term for term in terms if term.atom and not term.local]
    width = sum(term.data.shape[1] if term.data.ndim == 2 else 1 for term in shared)
    # With an sd for each cell, nothing can be pooled across cells.
    steps = len(local) if sd.size == 1 else len(local) + width + 1
    if steps > _MOST_LOCAL_TERMS or 2 * width > rows or width > _MOST_TERMS:
        return None
    if not (cells := cells_of([sd, *(term.atom for term in local if term.atom)], rows, gain=1.5 * max(steps, 1))):
        return None

    root = np.sqrt(weights) / spread.array
    unweighted = factor.weight is None and spread.is_number(1)

    def scaled(data: Array) -> Array:
        table = data if data.ndim == 2 else np.broadcast_to(data, (rows,))[:, None]
        return table if unweighted else table * root[:, None]

    blocks = [*(scaled(term.data) for term in (*local, *shared)), scaled(factor.value.array - known)]
    atoms = [cells.select(term.atom) for term in local if term.atom]
    vector = g.concatenate([g.reshape(t.atom, (t.atom.size,)) for t in shared if t.atom]) if shared else None
    sd = cells.select(sd)

    def normal(value: Array, mean: Node, weight: Array | None = None) -> Factor:
        law = Law(factor.law.family, (mean, sd))
        return Factor(factor.name, law, value.shape, g.data(value), weight=None if weight is None else g.data(weight))

    def mean_of(parts: list[Node], table: Array) -> Node:
        return reduce(add, parts + ([g.apply("matvec", g.data(table), vector)] if vector else []), g.number(0))

    factors = []
    if steps:
        columns = [np.ascontiguousarray(column) for block in blocks for column in block.T]
        for step in range(steps):
            row = [*(np.zeros(len(cells.first)),) * step, *_project(columns, cells)]
            parts = [g.data(row[j]) * atoms[j] for j in range(step, len(atoms))]
            factors.append(normal(row[-1], mean_of(parts, np.array(row[len(atoms) : -1]).T)))
        blocks = [column[:, None] for column in columns]
    count = cells.total(weights) - steps
    if blocks:
        triangle = _triangle(blocks, rows)
        factors.append(normal(triangle[:, -1], mean_of([], triangle[:, :-1])))
        count = count.sum(keepdims=True) - len(triangle)
    # The rows that were transformed away fit exactly, and bring only their normalising constant.
    factors.append(normal(np.zeros(len(count)), g.number(0), count))
    return factors, -float(np.sum(weights * np.log(spread.array)))
