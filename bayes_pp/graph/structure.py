"""What is linear in what, and which element depends on which."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bayes_pp.graph.nodes import Node, apply, broadcast, cores, number
from bayes_pp.graph.operations import REDUCTIONS, SCANS, Array, compute
from bayes_pp.graph.rewriting import walk

NOBODY, SEVERAL = -1, -2
_ALL = slice(None)
# The arguments that each operation is linear in, all together.
_ADDITIVE = {
    **dict.fromkeys(("add", "subtract", "negative", "reshape", "broadcast", "transpose", "concatenate"), _ALL),
    **dict.fromkeys(("sum", "cumsum", "take", "scatter", "divide"), slice(0, 1)),
    "where": slice(1, 3),
    "solve_lower": slice(1, 2),
}
_BILINEAR = ("multiply", "matvec", "matmul")


def linear_arguments(node: Node) -> list[int]:
    """Those that it is linear in, all together."""
    return list(range(len(node.args))[_ADDITIVE.get(node.op, slice(0))])


def tangents(roots: Sequence[Node], changes: Mapping[str, Node]) -> dict[Node, Node]:
    """For each node that is affine in the named unknowns: how it changes when they change by that much."""
    found: dict[Node, Node] = {}
    for node in walk(roots, lambda node: node.unknowns.isdisjoint(changes)):
        if node.unknowns.isdisjoint(changes):
            continue
        if node.op == "unknown":
            found[node] = changes[node.detail]
            continue
        moving = [i for i, arg in enumerate(node.args) if not arg.unknowns.isdisjoint(changes)]
        linear = moving[:1] if node.op in _BILINEAR else linear_arguments(node)
        if all(i in linear and node.args[i] in found for i in moving):
            args = list(node.args)
            for i in linear:
                still = broadcast(number(0), args[i].shape) if node.op == "concatenate" else number(0)
                args[i] = found.get(args[i], still)
            found[node] = broadcast(apply(node.op, *args, detail=node.detail), node.shape)
    return found


def owners(root: Node, names: Collection[str]) -> Array:
    """For each element, the flat position that it uses in the named unknowns; else NOBODY or SEVERAL."""
    # The greatest position used, and the greatest negated one: both merge by taking the maximum.
    sides = []
    for sign in (1, -1):
        known: dict[Node, Array] = {}
        for node in walk([root], lambda node: node.unknowns.isdisjoint(names)):
            if node.unknowns.isdisjoint(names):
                result = np.array(-np.inf)
            elif node.op == "unknown":
                result = sign * np.arange(node.size, dtype=float).reshape(node.shape)
            else:
                result = _greatest(node, [known[arg] for arg in node.args])
            known[node] = np.broadcast_to(result, node.shape)
        sides.append(known[root])
    return np.where(sides[0] == -sides[1], sides[0], np.where(np.isinf(sides[0]), NOBODY, SEVERAL)).astype(np.intp)


def _greatest(node: Node, args: list[Array]) -> Array:
    if (core := cores(node.op, node.detail, len(args))) is not None:
        merged = np.array(-np.inf)
        for arg, c in zip(args, core, strict=True):
            merged = np.maximum(merged, arg.max(axis=tuple(range(-c, 0))) if c else arg)
        return merged.reshape(merged.shape + (1,) * (node.ndim - merged.ndim))
    if node.op in REDUCTIONS or node.op in SCANS:
        return args[0].max(axis=node.detail, keepdims=True) if node.op in SCANS else args[0].max(axis=node.detail)
    if node.op == "scatter":
        return args[0].max()
    if node.op != "take":
        return compute(node.op, node.detail, *args)
    source, index = node.args
    if index.is_constant:
        return compute("take", node.detail, args[0], index.array)
    any_slice = compute("take", node.detail, args[0].max(axis=node.detail, keepdims=True), np.zeros(index.shape))
    return np.maximum(any_slice, args[1].reshape(index.shape + (1,) * (source.ndim - node.detail - 1)))


def split_product(node: Node) -> tuple[Node, Node]:
    """As a constant times the rest, with as much in the constant as can be."""
    constant = number(1)
    while not node.is_constant:
        if node.op == "multiply" and node.args[0].is_constant:
            constant, node = constant * node.args[0], node.args[1]
        elif node.op in ("multiply", "divide") and node.args[1].is_constant:
            constant, node = apply(node.op, constant, node.args[1]), node.args[0]
        else:
            return constant, node
    return constant * node, number(1)
