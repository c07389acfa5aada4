"""Reverse-mode differentiation."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from bayes_pp.jit.algebra import add, apply, combine, div, exp, load, mul, neg, reduce_along, sub, switch
from bayes_pp.jit.expr import (
    BOOLEAN,
    POINT,
    Axes,
    Expr,
    UnsupportedError,
    ancestors,
    array,
    const,
    is_const,
    size_of,
    terms_of,
)
from bayes_pp.jit.logarithms import log

_FLAT = BOOLEAN | {"floor", "ceil", "trunc", "rint", "sign", "detach"}
_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


def _square(x: Expr) -> Expr:
    return mul(x, x)


def _inverse_root(x: Expr) -> Expr:
    return div(1, apply("sqrt", x))


def _log_power(x: Expr, power: Expr) -> Expr:
    return apply("chain", power, log(x))


def _gamma_density(y: Expr, shape: Expr, x: Expr) -> Expr:
    return _flat_at_zero(x, exp(sub(sub(_log_power(x, sub(shape, 1)), x), apply("gammaln", shape))))


def _beta_density(y: Expr, a: Expr, b: Expr, x: Expr) -> Expr:
    log_beta = sub(add(apply("gammaln", a), apply("gammaln", b)), apply("gammaln", add(a, b)))
    return exp(sub(add(_log_power(x, sub(a, 1)), _log_power(sub(1, x), sub(b, 1))), log_beta))


def _tail_slope(tail: Callable[[Expr], Expr], shape: Expr) -> Expr:
    """The derivative of an incomplete gamma or beta function by a shape, which has no closed form.

    The logarithm of the smaller tail is so smooth that five-point differences give about ten digits.
    """
    step = mul(1e-3, apply("minimum", shape, apply("sqrt", shape)))
    near, far = (apply("log", div(tail(add(shape, mul(k, step))), tail(sub(shape, mul(k, step))))) for k in (1, 2))
    slope = mul(tail(shape), div(sub(mul(8, near), far), mul(12, step)))
    return switch(apply("lt", tail(shape), 1e-305), 0, slope)


def _gamma_by_shape(y: Expr, shape: Expr, x: Expr) -> Expr:
    lower = apply("lt", apply("gammainc", shape, x), 0.5)
    slope = _tail_slope(lambda a: switch(lower, apply("gammainc", a, x), apply("gammaincc", a, x)), shape)
    return switch(lower, slope, neg(slope))


def _beta_by_shape(y: Expr, a: Expr, b: Expr, x: Expr, first: bool) -> Expr:
    lower = apply("lt", y, 0.5)

    def tail(shape: Expr) -> Expr:
        left, right = (shape, b) if first else (a, shape)
        return apply("betainc", switch(lower, left, right), switch(lower, right, left), switch(lower, x, sub(1, x)))

    slope = _tail_slope(tail, a if first else b)
    return switch(lower, slope, neg(slope))


def _flat_at_zero(x: Expr, slope: Expr) -> Expr:
    """A root is infinitely steep at zero. But what is exactly zero mostly stays so, like `rate * dose` at no dose."""
    return switch(apply("eq", x, 0), 0, slope)


def _power_slope(y: Expr, x: Expr, power: Expr) -> Expr:
    slope = apply("chain", power, apply("pow", x, sub(power, 1)))
    return switch(apply("lt", power, 1), _flat_at_zero(x, slope), slope)


# The derivative by each argument, given the result `y` and the arguments.
_SLOPES: dict[str, tuple[Callable[..., Expr], ...]] = {
    "mul": (lambda y, a, b: b, lambda y, a, b: a),
    "pow": (_power_slope, lambda y, x, power: _log_power(x, y)),
    "fmod": (lambda y, a, b: const(1), lambda y, a, b: neg(apply("trunc", div(a, b)))),
    "abs": (lambda y, x: apply("sign", x),),
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: exp(x),),
    "log": (lambda y, x: div(1, x),),
    "log1p": (lambda y, x: div(1, add(1, x)),),
    "log1mexp": (lambda y, x: div(-1, apply("expm1", apply("abs", x))),),
    "sqrt": (lambda y, x: _flat_at_zero(x, div(0.5, y)),),
    "softplus": (lambda y, x: apply("sigmoid", x),),
    "sigmoid": (lambda y, x: mul(y, apply("sigmoid", neg(x))),),
    "sin": (lambda y, x: apply("cos", x),),
    "cos": (lambda y, x: neg(apply("sin", x)),),
    "tan": (lambda y, x: add(1, _square(y)),),
    "sinh": (lambda y, x: apply("cosh", x),),
    "cosh": (lambda y, x: apply("sinh", x),),
    "tanh": (lambda y, x: sub(1, _square(y)),),
    "asin": (lambda y, x: _inverse_root(sub(1, _square(x))),),
    "acos": (lambda y, x: neg(_inverse_root(sub(1, _square(x)))),),
    "atan": (lambda y, x: div(1, add(1, _square(x))),),
    "asinh": (lambda y, x: _inverse_root(add(_square(x), 1)),),
    "acosh": (lambda y, x: _inverse_root(sub(_square(x), 1)),),
    "atanh": (lambda y, x: div(1, sub(1, _square(x))),),
    "atan2": (
        lambda y, a, b: div(b, add(_square(a), _square(b))),
        lambda y, a, b: div(neg(a), add(_square(a), _square(b))),
    ),
    "gammaln": (lambda y, x: apply("psi", x),),
    "erf": (lambda y, x: mul(_TWO_OVER_ROOT_PI, exp(neg(_square(x)))),),
    "erfc": (lambda y, x: mul(-_TWO_OVER_ROOT_PI, exp(neg(_square(x)))),),
    "erfcx": (lambda y, x: sub(mul(mul(2, x), y), _TWO_OVER_ROOT_PI),),
    "i0e": (lambda y, x: sub(apply("i1e", x), mul(apply("sign", x), y)),),
    "gammainc": (_gamma_by_shape, _gamma_density),
    "gammaincc": (lambda *args: neg(_gamma_by_shape(*args)), lambda *args: neg(_gamma_density(*args))),
    "betainc": (partial(_beta_by_shape, first=True), partial(_beta_by_shape, first=False), _beta_density),
}


def _pull_back(y: Expr, position: int, cotangent: Expr) -> Expr:
    """What the cotangent of an elementwise `y` adds to that of one argument."""
    match y.op:
        case "add":
            return cotangent
        case "sub":
            return neg(cotangent) if position else cotangent
        case "neg":
            return neg(cotangent)
        case "div":
            scaled = apply("chain", cotangent, div(1, y.args[1]))
            return neg(apply("chain", scaled, y)) if position else scaled
        case "switch" | "guard":
            return switch(y.args[0], cotangent, 0) if position == 1 else switch(y.args[0], 0, cotangent)
        case "maximum" | "minimum":
            first = apply("le", *(y.args if y.op == "minimum" else y.args[::-1]))
            return switch(first, 0, cotangent) if position else switch(first, cotangent, 0)
        case "reduce" if y.attr[0] == "add":
            return cotangent
        case "reduce" if y.attr[0] == "maximum":
            # Ties share it: they may be one value, as in max(a[group]).
            tied = apply("eq", y, y.args[0])
            return switch(tied, div(cotangent, reduce_along("add", tied, y.attr[1])), 0)
        case "reduce":
            # `tensor.product_of` keeps zeros out of these factors.
            return apply("chain", cotangent, div(y, y.args[0]))
    if y.op not in _SLOPES:
        raise UnsupportedError(f"the derivative of {y.op}")
    return apply("chain", cotangent, _SLOPES[y.op][position](y, *y.args))


def _fatal_checks(value: Expr) -> list[Expr]:
    """The parameter checks whose failure is sure to leave `value` not finite."""

    def follow(x: Expr) -> Sequence[Expr]:
        if x.op in ("add", "sub", "neg", "mul") or (x.op == "reduce" and x.attr[0] == "add"):
            return x.args
        return x.args[1:2] if x.op == "guard" else ()

    return [x for x in ancestors([value], follow) if x.op == "guard"]


class _Cotangents:
    """What each expression has been handed so far by those that use it."""

    def __init__(self) -> None:
        self.parts: dict[Expr, dict[Axes, list[Expr]]] = defaultdict(dict)
        self.terms: dict[Expr, dict[Expr, list[Expr]]] = defaultdict(dict)

    def give(self, x: Expr, part: Expr, axes: Axes) -> None:
        """Add `part`, which runs along `axes`; those that `x` lacks are summed over."""
        if x.level == POINT and not is_const(part, 0):
            self.parts[x].setdefault(tuple(axis for axis in axes if axis not in x.axes), []).append(part)

    def give_element(self, source: Expr, part: Expr, position: Expr) -> None:
        if source.level == POINT:
            self.terms[source].setdefault(position, []).append(part)

    def total(self, x: Expr) -> Expr:
        groups = self.parts[x].items()
        return combine("add", (reduce_along("add", combine("add", parts), axes) for axes, parts in groups))

    def total_array(self, x: Expr) -> Expr:
        return array(size_of(x), "add", ((combine("add", parts), where) for where, parts in self.terms[x].items()))


def _varying(y: Expr) -> Iterator[tuple[int, Expr]]:
    first = 1 if y.op in ("switch", "guard") else 0
    return ((at, x) for at, x in enumerate(y.args) if at >= first and x.level == POINT and x.op not in _FLAT)


def differentiate(value: Expr, point: Expr) -> tuple[Expr, Expr]:
    """The gradient of a scalar as an array, and a flag without which that array means nothing.

    The gradient does not wait for checks that would spoil the value anyway, so that one loop serves both.
    """
    checks = _fatal_checks(value)
    fatal = set(checks)
    cotangents = _Cotangents()
    cotangents.give(value, const(1), ())
    for y in reversed(ancestors([value])):
        if y.op == "array" and y in cotangents.terms:
            total = cotangents.total_array(y)
            for element, position in terms_of(y):
                if element.level == POINT:
                    cotangents.give(element, load(total, position), position.axes)
        elif y.op == "routine" and y in cotangents.terms:
            for source, terms in zip(y.args, y.attr[1].pull_back(y, cotangents.total_array(y)), strict=True):
                for part, position in terms:
                    cotangents.give_element(source, part, position)
        elif y in cotangents.parts and y.op not in _FLAT:
            total = cotangents.total(y)
            if y.op == "load":
                cotangents.give_element(y.args[0], total, y.args[1])
            elif y in fatal:
                cotangents.give(y.args[1], total, y.axes)
            else:
                for at, x in _varying(y):
                    cotangents.give(x, _pull_back(y, at, total), y.axes)
    valid = const(1)
    for check in checks:
        valid = apply("and", valid, check.args[0])
    return cotangents.total_array(point), valid
