"""Graph nodes as SymPy expressions: fractions where they are short, and floats where they are not."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from bayes_pp.graph import Array, Node
from bayes_pp.graph.operations import STRUCTURAL

type Expr = Any

MOST_CELLS = 64
_MOST_DEPTH = 60
_LARGEST_EXACT = 150
"""Beyond this, a whole number's factorials and powers are too long to be worth having."""


class NoFormula(Exception):
    """There is none that could be read."""


def number(value: float, tolerance: float = 4e-16) -> Expr:
    if not np.isfinite(value):
        return sp.sympify(float(value))
    for unit in (sp.S.One, sp.pi):
        ratio = float(value) / float(unit)
        fraction = Fraction(ratio).limit_denominator(1000)
        if abs(fraction.numerator) <= 10**5 and abs(fraction - ratio) <= tolerance * abs(ratio):
            return unit * sp.Rational(fraction.numerator, fraction.denominator)
    return sp.Float(float(value), 20)


def tame(value: Expr) -> Expr:
    """For an exponent or the argument of a factorial."""
    return sp.Float(value, 20) if value.is_Rational and abs(value) > _LARGEST_EXACT else value


def power(base: Expr, exponent: Expr) -> Expr:
    return sp.S.One if exponent.is_zero else base ** tame(exponent)


def indicator(condition: Expr) -> Expr:
    return sp.Piecewise((1, condition), (0, True))


def is_indicator(value: Expr) -> bool:
    return isinstance(value, sp.Piecewise) and [piece.expr for piece in value.args] == [1, 0]


def _holds(value: Expr) -> Expr:
    return value.args[0].cond if is_indicator(value) else sp.Ne(value, 0)


@np.errstate(all="ignore")
def _call(function: Callable[..., Expr], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


_ELEMENTWISE: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "power": power,
    "abs": sp.Abs,
    "exp": sp.exp,
    "expm1": lambda x: sp.exp(x) - 1,
    "log": sp.log,
    "log1p": lambda x: sp.log(1 + x),
    "sqrt": sp.sqrt,
    "sin": sp.sin,
    "cos": sp.cos,
    "tanh": sp.tanh,
    "floor": sp.floor,
    "minimum": sp.Min,
    "maximum": sp.Max,
    "inv_logit": lambda x: 1 / (1 + sp.exp(-x)),
    "softplus": lambda x: sp.log(1 + sp.exp(x)),
    "lgamma": lambda x: sp.log(sp.gamma(tame(x))),
    "less": lambda a, b: indicator(a < b),
    "less_equal": lambda a, b: indicator(a <= b),
    "equal": lambda a, b: indicator(sp.Eq(a, b)),
    "and": lambda a, b: indicator(_holds(a) & _holds(b)),
    "or": lambda a, b: indicator(_holds(a) | _holds(b)),
    "not": lambda a: indicator(~_holds(a)),
}


class Translator:
    def __init__(self, values: Mapping[str, Array], flags: frozenset[Expr] = frozenset()) -> None:
        """`values` has an array of expressions for each unknown; `flags` are the symbols that are 0 or 1."""
        self.values, self.flags = values, flags
        self._known: dict[Node, Array] = {}

    def given(self, more: Mapping[str, Any]) -> Translator:
        return Translator({**self.values, **{k: np.array(v, dtype=object) for k, v in more.items()}}, self.flags)

    def one(self, node: Node) -> Expr:
        return self.array(node).flat[0]

    def array(self, node: Node, depth: int = 0) -> Array:
        if node.size > MOST_CELLS:
            raise NoFormula
        if node not in self._known:
            try:
                found = self._worked_out(node, depth)
            except NoFormula:
                if not node.is_constant:
                    raise
                found = _call(number, node.array)
            self._known[node] = np.asarray(found, dtype=object)
        return self._known[node]

    def _worked_out(self, node: Node, depth: int) -> Any:
        if node.op == "unknown" and node.detail in self.values:
            return np.broadcast_to(self.values[node.detail], node.shape)
        if not node.args or depth > _MOST_DEPTH or (node.is_constant and not np.isfinite(node.array).all()):
            raise NoFormula
        args = [self.array(arg, depth + 1) for arg in node.args]
        if node.op == "where":
            return _call(self._where, *args)
        if node.op in _ELEMENTWISE:
            try:
                return _call(_ELEMENTWISE[node.op], *args)
            except (TypeError, ValueError):  # such as comparing the logarithm of zero, in a branch that is not taken
                raise NoFormula from None
        if node.op in ("take", "scatter") and not all(index.is_Number for index in args[1].flat):
            raise NoFormula
        match node.op:
            case "sum":
                return args[0].sum(axis=node.detail)
            case "matvec":
                return (args[0] * args[1][..., None, :]).sum(axis=-1)
            case "scatter":
                bins = np.eye(node.detail[1], dtype=int)[args[1].astype(int)].astype(object)
                return np.moveaxis(np.moveaxis(args[0], node.detail[0], -1) @ bins, -1, node.detail[0])
        if node.op in STRUCTURAL:
            return STRUCTURAL[node.op](node.detail, *args)
        raise NoFormula

    def _where(self, test: Expr, then: Expr, otherwise: Expr) -> Expr:
        if test in self.flags:
            return sp.expand(test * then + (1 - test) * otherwise)
        condition = _holds(test)
        if isinstance(condition, sp.Ne):
            condition, then, otherwise = ~condition, otherwise, then
        # The engine guards 0 × log 0 by a case that a formula does not need.
        if isinstance(condition, sp.Eq) and len(symbols := condition.free_symbols) == 1:
            gap, (x,) = condition.lhs - condition.rhs, symbols
            if (slope := gap.diff(x)).is_Number and otherwise.subs(x, x - gap / slope).expand() == then:
                return otherwise
        return sp.Piecewise((then, condition), (otherwise, True))
