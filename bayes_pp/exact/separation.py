"""An array as a few unknown numbers times constant arrays, so that sums over rows can be taken once."""

import numpy as np

from bayes_pp import graph as g
from bayes_pp.exact.conditional import ONE, ZERO
from bayes_pp.exact.expansion import summed
from bayes_pp.graph import Array, Node
from bayes_pp.graph.structure import linear_arguments

type Separated = dict[Node, Node]
"""From each number to its array; the constant part is under `ONE`."""

_SMALL = 4
_MOST_TERMS = 16


def separate(root: Node) -> dict[Node, Array] | None:
    """None if it has no such form. Arrays have the root's shape, and none is all zeros."""
    found: dict[Node, Separated | None] = {}
    for node in g.walk([root], lambda node: node.size == 1):
        if node.is_constant:
            terms: Separated | None = {ONE: node}
        elif node.size == 1:
            terms = {g.reshape(node, ()): ONE}
        else:
            args = [found[arg] for arg in node.args]
            terms = _operated(node, [arg for arg in args if arg is not None]) if args and None not in args else None
            if terms is None and node.size <= _SMALL:
                flat, basis = g.reshape(node, (node.size,)), np.eye(node.size)
                terms = {g.take(flat, i): g.number(basis[i].reshape(node.shape)) for i in range(node.size)}
        if terms is not None and len(terms) <= _MOST_TERMS:
            found[node] = {key: g.broadcast(array, node.shape) for key, array in terms.items() if array.array.any()}
        else:
            found[node] = None
    result = found[root]
    return None if result is None else {number: array.array for number, array in result.items()}


def _operated(node: Node, args: list[Separated]) -> Separated | None:
    terms: Separated = {}

    def add(number: Node, array: Node) -> None:
        terms[number] = terms[number] + array if number in terms else array

    linear = linear_arguments(node)
    moving = [i for i, arg in enumerate(node.args) if not arg.is_constant]
    if node.op in ("multiply", "matvec", "matmul"):
        for left, first in args[0].items():
            for right, second in args[1].items():
                add(left * right, g.apply(node.op, first, second))
    elif all(i in linear for i in moving):
        for position in linear:
            for number, array in args[position].items():
                operands = [g.broadcast(ZERO, arg.shape) if i in linear else arg for i, arg in enumerate(node.args)]
                operands[position] = array
                add(number, g.apply(node.op, *operands, detail=node.detail))
    elif node.op == "divide" and len(args[1]) == 1:
        ((below, divisor),) = args[1].items()
        for number, array in args[0].items():
            add(number / below, array / divisor)
    elif len(args[0]) == 1 and (node.op == "sqrt" or (node.op == "power" and node.args[1].size == 1 and moving == [0])):
        ((number, array),) = args[0].items()
        if (array.array < 0).any():
            return None
        exponent = [g.reshape(arg, ()) for arg in node.args[1:]]
        add(g.apply(node.op, number, *exponent), g.apply(node.op, array, *exponent))
    else:
        return None
    return terms


def collapsed(term: Node) -> Node:
    """The sum of a term's elements, through sufficient statistics if it has them."""
    if term.is_constant or term.size <= 8 * _SMALL or (terms := separate(term)) is None:
        return summed(term)
    totals = {number: array.sum() for number, array in terms.items()}
    if not np.isfinite(list(totals.values())).all():
        return summed(term)
    return sum((number * g.data(total) for number, total in totals.items()), ZERO)
