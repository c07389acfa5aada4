"""What is known of a value without computing it: its range, and the logarithms that this makes safe."""

from collections.abc import Mapping
from functools import cache, reduce

import numpy as np

from bayes_pp.graph.nodes import Node, apply, inv_logit, less, number, where
from bayes_pp.graph.operations import ELEMENTWISE, TESTS
from bayes_pp.graph.rewriting import walk

type Range = tuple[float, float]
type Known = Mapping[str, Range]

ANYTHING: Range = (-np.inf, np.inf)
MOVES = ("reshape", "broadcast", "transpose", "take", "concatenate")
"""The operations that only move values about."""

_RISING = ("exp", "expm1", "tanh", "floor", "inv_logit", "softplus")
_RISING_FROM = {"log": 0.0, "sqrt": 0.0, "log1p": -1.0}
_FIXED = {"sin": (-1.0, 1.0), "cos": (-1.0, 1.0), "erfc": (0.0, 2.0), "log_softmax": (-np.inf, 0.0)}
_PRODUCTS = ("multiply", "divide")
_STEPS = (*TESTS, "minimum", "maximum", "floor")


def extent(root: Node, known: Known) -> Range:
    """Bounds on every element that is a number, given those on the unknowns. They need not be tight."""
    return _extent(root, known, {})


def _extent(root: Node, known: Known, ranges: dict[Node, Range]) -> Range:
    with np.errstate(all="ignore"):
        for node in walk([root], ranges.__contains__):
            if node in ranges:
                continue
            if node.value is not None:
                low, high = (end.reduce(node.value, axis=None, initial=np.nan) for end in (np.fmin, np.fmax))
            elif node.op == "unknown":
                low, high = known.get(node.detail, ANYTHING)
            else:
                low, high = _range(node, [ranges[arg] for arg in node.args])
            ranges[node] = (float(low) if low == low else -np.inf, float(high) if high == high else np.inf)
    return ranges[root]


def _product(left: Range, right: Range) -> Range:
    corners = [a * b if a and b else 0.0 for a in left for b in right]
    return min(corners), max(corners)


def _size(of: Range) -> Range:
    return max(of[0], -of[1], 0.0), max(-of[0], of[1])


def _reciprocal(of: Range) -> Range:
    if of[0] < 0 < of[1]:
        return ANYTHING
    return 1 / of[1] if of[1] else -np.inf, 1 / of[0] if of[0] else np.inf


def _range(node: Node, args: list[Range]) -> Range:
    op, first, last = node.op, args[0], args[-1]
    if op in _RISING or op in _RISING_FROM:
        low, high = ELEMENTWISE[op](np.maximum(first, _RISING_FROM.get(op, -np.inf)))
        return low, high
    if op in _FIXED or op in TESTS:
        return _FIXED.get(op, (0.0, 1.0))
    if op in MOVES or op in ("where", "max"):
        sources = args[1:] if op == "where" else args[:1] if op == "take" else args
        return min(low for low, _ in sources), max(high for _, high in sources)
    match op:
        case "add":
            return first[0] + last[0], first[1] + last[1]
        case "subtract":
            return first[0] - last[1], first[1] - last[0]
        case "negative":
            return -first[1], -first[0]
        case "abs":
            return _size(first)
        case "multiply":
            return _product(_size(first), _size(first)) if node.args[0] is node.args[1] else _product(first, last)
        case "divide":
            return _product(first, _reciprocal(last))
        case "minimum" | "maximum":
            low, high = ELEMENTWISE[op](first, last)
            return low, high
        case "power" if first[0] >= 0 or (last[0] == last[1] and last[0] % 2 == 0):
            corners = np.power.outer(_size(first), last)
            return corners.min(), corners.max()
        case "sum" | "cumsum" | "scatter":
            return _product(first, (0.0, float(node.args[0].size)))
        case "matvec" | "matmul":
            return _product(_product(first, last), (0.0, float(node.args[0].shape[-1])))
    return ANYTHING


def _inside(x: Node, parts: list[Node]) -> Node:
    """A move, made on other values."""
    return apply(x.op, *parts, *x.args[len(parts) :], detail=x.detail)


def _moved(x: Node) -> tuple[Node, ...]:
    return x.args[:1] if x.op == "take" else x.args


def complement(x: Node) -> Node:
    """1 - x, taken before a probability can round to 1."""
    if x.is_constant:
        return 1 - x
    first = x.args[0] if x.args else x
    if x.op == "inv_logit":
        return inv_logit(-first)
    if x.op == "subtract" and first.is_number(1):
        return x.args[1]
    if x.op == "exp":
        return -apply("expm1", first)
    if x.op == "multiply" and first.is_number(0.5) and x.args[1].op == "erfc":
        return 0.5 * apply("erfc", -x.args[1].args[0])
    if x.op == "where":
        return where(first, complement(x.args[1]), complement(x.args[2]))
    return _inside(x, [complement(part) for part in _moved(x)]) if x.op in MOVES else 1 - x


def power(x: Node, exponent: float) -> Node:
    """Of a positive value, taken inside roots, reciprocals and choices."""
    if x.is_constant:
        return x**exponent
    if x.op == "sqrt":
        return power(x.args[0], exponent / 2)
    if x.op == "divide" and x.args[0].is_number(1):
        return power(x.args[1], -exponent)
    if x.op == "where":
        return where(x.args[0], power(x.args[1], exponent), power(x.args[2], exponent))
    return _inside(x, [power(part, exponent) for part in _moved(x)]) if x.op in MOVES else x**exponent


def safe_log(root: Node, known: Known) -> Node:
    """The logarithm, taken factor by factor, so that a product's underflow is no loss."""
    ranges: dict[Node, Range] = {}

    def signed(x: Node) -> bool:
        return _extent(x, known, ranges)[0] < 0

    def of_product(x: Node) -> Node:
        logs, rest, gates = number(0), number(1), []
        for op, factor in _chain(x, _PRODUCTS):
            if signed(factor):
                rest = apply(op, rest, factor)
            else:
                logs = logs + log(factor) if op == "multiply" else logs - log(factor)
                gates += _gates(factor) if op == "multiply" else []
        if rest.is_number(1):
            return logs
        # Factors that may be negative stay together; where a gate makes the product zero, their sign is no matter.
        together = apply("log", rest) if rest.op in _PRODUCTS else log(rest)
        return logs + reduce(lambda inner, gate: where(gate, inner, 0), gates, together)

    @cache
    def log(x: Node) -> Node:
        if x.is_constant or not x.args:
            return number(-np.inf) if x.is_number(0) else apply("log", x)
        first, last = x.args[0], x.args[-1]
        match x.op:
            case "exp":
                return first
            case "inv_logit":
                return -apply("softplus", -first)
            case "sqrt":
                return 0.5 * log(first)
            case "multiply" | "divide":
                return of_product(x)
            case "power" if not signed(first):
                if last.is_constant and last.array.all():
                    return last * log(first)
                return where(apply("equal", last, 0), 0, last * log(first))
            case "subtract" if first.is_number(1):
                rest = complement(last)
                return apply("log1p", -last) if rest.op == "subtract" and rest.args[-1] is last else log(rest)
            case "add":
                terms = [term for _, term in _chain(x, ("add",))]
                if sum(map(_is_exponential, terms)) > 1 and not any(map(signed, terms)):
                    return reduce(_log_add, map(log, terms))
            case "where":
                return where(first, log(x.args[1]), log(last))
            case op if op in MOVES:
                return _inside(x, [log(part) for part in _moved(x)])
        return apply("log", x)

    return log(root)


def _chain(x: Node, ops: tuple[str, ...]) -> list[tuple[str, Node]]:
    """The operands of a run such as a * b / c, each with the operation that brings it in."""
    later = []
    while x.op in ops and not x.is_constant:
        later.append((x.op, x.args[1]))
        x = x.args[0]
    return [(ops[0], x), *reversed(later)]


def _leaves(x: Node, ops: tuple[str, ...]) -> list[Node]:
    return [node for node in walk([x], lambda node: node.op not in ops) if node.is_constant or node.op not in ops]


def _gates(x: Node) -> list[Node]:
    """The factors that may be zero in whole rows or regions, such as `t > start`."""

    def shuts(factor: Node) -> bool:
        if factor.is_constant:
            return not factor.array.all()
        return factor.op != "exp" and any(node.op in _STEPS for node in walk([factor]))

    return list(filter(shuts, _leaves(x, _PRODUCTS)))


def _log_add(left: Node, right: Node) -> Node:
    top = apply("maximum", left, right)
    return top + where(less(-np.inf, top), apply("softplus", -apply("abs", left - right)), 0)


def _is_exponential(x: Node) -> bool:
    return any(leaf.op == "exp" and not leaf.is_constant for leaf in _leaves(x, (*_PRODUCTS, "add")))
