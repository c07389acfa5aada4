"""A graph's values, by NumPy and SciPy."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayes_pp.graph.nodes import Node, unknown
from bayes_pp.graph.operations import Array, compute
from bayes_pp.graph.rewriting import lift, walk

_CHUNK_CELLS = 2**18
"""Small enough for a chunk's intermediate values to stay in cache."""


def evaluate(roots: Sequence[Node], values: Mapping[str, Array]) -> list[Array]:
    """The roots at one point: each value has its unknown's shape."""
    order = walk(roots)
    uses = Counter(arg for node in order if node.value is None for arg in node.args)
    uses.update(roots)
    known: dict[Node, Array] = {}
    with np.errstate(all="ignore"):
        for node in order:
            if node.value is not None:
                known[node] = node.value
            elif node.op == "unknown":
                known[node] = np.asarray(values[node.detail], dtype=float)
            else:
                known[node] = compute(node.op, node.detail, *(known[arg] for arg in node.args))
                for arg in node.args:
                    uses[arg] -= 1
                    if not uses[arg]:
                        del known[arg]
    return [known[root] for root in roots]


def evaluate_batch(roots: Sequence[Node], values: Mapping[str, Array]) -> list[Array]:
    """The roots at many points at once: values have one more axis in front, and so do the results.

    That axis has length one in a result that uses none of the values.
    """
    used = frozenset().union(*(root.unknowns for root in roots))
    return evaluate(lift(roots, {name: unknown(name, values[name].shape) for name in used}), values)


def chunks(roots: Sequence[Node], count: int, cells: int = 1) -> Iterator[slice]:
    """Split `count` points so that no value of these roots, nor one of `cells` elements, is large for a whole chunk."""
    widest = max([cells, 1, *(node.size for node in walk(roots) if node.unknowns)])
    step = max(1, _CHUNK_CELLS // widest)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def evaluate_draws(roots: Sequence[Node], values: Mapping[str, Array], count: int) -> list[Array]:
    """As `evaluate_batch`, in bounded memory; every result has all `count` points."""
    results = [np.empty((count, *root.shape)) for root in roots]
    for chunk in chunks(roots, count):
        parts = evaluate_batch(roots, {name: value[chunk] for name, value in values.items()})
        for result, part in zip(results, parts, strict=True):
            result[chunk] = part
    return results
