"""A term of the log density as a sum of coefficients times statistics of one unknown."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.exact.conditional import ONE, ZERO
from bayes_pp.graph import Node
from bayes_pp.graph.ranges import MOVES, Known, extent, safe_log

type Statistic = float | str
"""A number is that power of x; so 0 is what does not depend on x."""

LOG, LOG_REST, SQUARE = "log x", "log(1 - x)", "(slope x + offset)^2"
_MOST_PIECES = 64


@dataclass(frozen=True, eq=False)
class Piece:
    """Its nodes are free of x, and broadcast against the node that it is a piece of."""

    statistic: Statistic
    coefficient: Node
    which: Node = ZERO
    """The flat position of the element of x that each element uses."""
    line: tuple[Node, ...] = ()
    """The slope and offset of a square, which is never multiplied out: that would cancel near 1e9."""

    def scaled(self, change: Callable[[Node], Node]) -> "Piece":
        return replace(self, coefficient=change(self.coefficient))


type Pieces = list[Piece]


def expand(root: Node, name: str, known: Known) -> Pieces | None:
    """None if it has no such form."""
    found: dict[Node, Pieces] = {}
    for node in g.walk([root], lambda node: name not in node.unknowns):
        if name not in node.unknowns:
            pieces: Pieces | None = [Piece(0, node)]
        elif node.op == "unknown":
            pieces = [Piece(1, ONE, g.number(np.arange(node.size).reshape(node.shape)) if node.size > 1 else ZERO)]
        else:
            pieces = _operated(node, [found[arg] for arg in node.args], name, known)
        if pieces is None or len(pieces) > _MOST_PIECES:
            return None
        found[node] = _merged(pieces)
    return found[root]


def monomial(root: Node, name: str, known: Known) -> tuple[Node, float] | None:
    """As a coefficient times a power of a single unknown number."""
    match expand(root, name, known):
        case [Piece(statistic=int() | float() as exponent, coefficient=coefficient)]:
            return coefficient, exponent
    return None


def affine(root: Node, name: str, known: Known) -> tuple[Node, Node, Node] | None:
    """The slope, the offset and which element is used."""
    pieces = expand(root, name, known)
    return None if pieces is None else _line(pieces)


def _line(pieces: Pieces) -> tuple[Node, Node, Node] | None:
    moving = [piece for piece in pieces if piece.statistic != 0]
    if len(moving) != 1 or moving[0].statistic != 1:
        return None
    return moving[0].coefficient, next((p.coefficient for p in pieces if p.statistic == 0), ZERO), moving[0].which


def _alike(first: Node, second: Node) -> bool:
    return first is second or (first.is_constant and second.is_constant and bool((first.array == second.array).all()))


def _merged(pieces: Pieces) -> Pieces:
    kept: Pieces = []
    for piece in pieces:
        for i, other in enumerate(kept):
            if other.statistic == piece.statistic != SQUARE and (
                not piece.statistic or _alike(other.which, piece.which)
            ):
                kept[i] = replace(other, coefficient=other.coefficient + piece.coefficient)
                break
        else:
            kept.append(piece)
    return [piece for piece in kept if not piece.coefficient.is_number(0)] or [Piece(0, ZERO)]


def _product(left: Piece, right: Piece) -> Piece | None:
    coefficient = left.coefficient * right.coefficient
    if left.statistic == 0 or right.statistic == 0:
        return replace(right if left.statistic == 0 else left, coefficient=coefficient)
    if isinstance(left.statistic, str) or isinstance(right.statistic, str) or not _alike(left.which, right.which):
        return None
    return Piece(left.statistic + right.statistic, coefficient, left.which)


def _raised(pieces: Pieces, exponent: float, is_positive: bool) -> Pieces | None:
    if len(pieces) == 1 and not isinstance(before := pieces[0].statistic, str):
        if is_positive or (exponent % 1 == 0 and before % 1 == 0):
            return [Piece(before * exponent, pieces[0].coefficient ** exponent, pieces[0].which)]
    elif exponent == 2 and (line := _line(pieces)):
        return [Piece(SQUARE, ONE, line[2], line[:2])]
    return None


def _logarithm(pieces: Pieces, known: Known) -> Pieces | None:
    """Of c x^k, or of c x^k (1 - x)."""
    if len(pieces) > 2 or any(isinstance(piece.statistic, str) for piece in pieces):
        return None
    first, *more = sorted(pieces, key=lambda piece: piece.statistic)
    if extent(first.coefficient, known)[0] < 0:
        return None
    found = [Piece(0, safe_log(first.coefficient, known)), Piece(LOG, g.number(first.statistic), first.which)]
    for second in more:
        same = first.statistic == 0 or _alike(first.which, second.which)
        if (
            not same
            or second.statistic != float(first.statistic) + 1
            or not _alike(-first.coefficient, second.coefficient)
        ):
            return None
        found.append(Piece(LOG_REST, ONE, second.which))
    return found


def _exponential(pieces: Pieces) -> Pieces | None:
    """Of c + k log x."""
    moving = [piece for piece in pieces if piece.statistic != 0]
    if (
        len(moving) != 1
        or moving[0].statistic != LOG
        or not (k := moving[0].coefficient).is_constant
        or np.ptp(k.array)
    ):
        return None
    constant = sum((piece.coefficient for piece in pieces if piece.statistic == 0), ZERO)
    return [Piece(float(k.array.flat[0]), g.exp(constant), moving[0].which)]


def _moved(node: Node, position: int, piece: Piece) -> Piece:
    def move(inner: Node) -> Node:
        if not inner.shape and (node.op != "concatenate" or inner is ZERO):
            return inner
        args = [g.broadcast(ZERO, arg.shape) if node.op == "concatenate" else arg for arg in node.args]
        args[position] = g.broadcast(inner, node.args[position].shape)
        return g.apply(node.op, *args, detail=node.detail)

    return Piece(piece.statistic, move(piece.coefficient), move(piece.which), tuple(map(move, piece.line)))


def _chosen(test: Node, then: Pieces, otherwise: Pieces) -> Pieces:
    found = [piece.scaled(lambda c: g.where(test, c, 0)) for piece in then if piece.coefficient is not ZERO]
    found += [piece.scaled(lambda c: g.where(test, 0, c)) for piece in otherwise if piece.coefficient is not ZERO]
    return [piece for piece in found if not piece.coefficient.is_constant or piece.coefficient.array.any()]


def _added(node: Node, piece: Piece) -> Piece | None:
    """A sum is of this kind only if all that it adds up uses one element."""
    if piece.line or not piece.which.is_constant:
        return None

    def add(inner: Node) -> Node:
        return g.apply(node.op, g.broadcast(inner, node.args[0].shape), *node.args[1:], detail=node.detail)

    if not piece.which.array.any():
        return Piece(piece.statistic, add(piece.coefficient))
    count, first, second = (add(power).array for power in (ONE, piece.which, piece.which**2))
    if (count * second != first**2).any() or (count * second).max() > 2**53:
        return None
    return Piece(piece.statistic, add(piece.coefficient), g.data(first / np.maximum(count, 1)))


def _operated(node: Node, args: list[Pieces], name: str, known: Known) -> Pieces | None:
    first, last, is_positive = args[0], args[-1], known[name][0] >= 0
    match node.op:
        case "add":
            return first + last
        case "subtract" | "negative":
            return (first if node.op == "subtract" else []) + [piece.scaled(lambda c: -c) for piece in last]
        case "divide" if name not in node.args[1].unknowns:
            return [piece.scaled(lambda c: c / node.args[1]) for piece in first]
        case "multiply" | "divide":
            others = last if node.op == "multiply" else _raised(last, -1, is_positive)
            products = [_product(left, right) for left in first for right in others or ()]
            return None if not products or None in products else [piece for piece in products if piece]
        case "exp":
            return _exponential(first)
        case "sqrt":
            return _raised(first, 0.5, is_positive)
        case "power" if node.args[1].is_constant and (node.args[1].array == node.args[1].array.flat[0]).all():
            return _raised(first, float(node.args[1].array.flat[0]), is_positive)
        case "log" | "log1p" if is_positive:
            return _logarithm(_merged([*first, Piece(0, ONE)]) if node.op == "log1p" else first, known)
        case "where" if name not in node.args[0].unknowns:
            return _chosen(node.args[0], args[1], last)
        case "where" if is_positive and len(first) == 1 and not isinstance(first[0].statistic, str):
            # A power of a positive number is zero only where its coefficient is.
            return _chosen(first[0].coefficient, args[1], last)
        case "sum" | "scatter":
            sums = [_added(node, piece) for piece in first]
            return None if None in sums else [piece for piece in sums if piece]
        case "take" if name in node.args[1].unknowns:
            return None
        case op if op in MOVES:
            sources = args if op == "concatenate" else args[:1]
            return [_moved(node, position, piece) for position, pieces in enumerate(sources) for piece in pieces]
    return None


def gathered(values: Node, which: Node, shape: g.Shape, size: int) -> Node:
    """For each of an unknown's `size` elements, the sum of the values that belong to it in a term of this shape."""
    values = g.broadcast(values, shape)
    if size == 1:
        return g.reshape(summed(values), (1,))
    values, which = g.reshape(values, (values.size,)), g.reshape(g.broadcast(which, shape), (values.size,))
    if which.is_constant:
        in_order = values.size == size and (which.array == np.arange(size)).all()
        return values if in_order else g.scatter(values, which, size)
    return g.along("sum", g.where(g.apply("equal", which, np.arange(size)[:, None]), values, 0))


def summed(node: Node) -> Node:
    if node.op == "broadcast":
        return g.total(node.args[0]) * (node.size // node.args[0].size)
    return g.total(node)
