"""Build expressions, folding constants and simplifying on the way."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from bayes_pp.jit.evaluate import FUNCTIONS
from bayes_pp.jit.expr import (
    BOOLEAN,
    POINT,
    Axes,
    Axis,
    Expr,
    affine,
    const,
    is_const,
    joint_axes,
    linear_form,
    node,
    span,
    terms_of,
    volume,
)

type Operand = Expr | float

IDENTITY = {"add": 0.0, "mul": 1.0, "maximum": -math.inf}
_WORTH_SHARING = frozenset({"neg", "exp", "log", "log1p", "softplus", "sigmoid", "erfc", "erfcx", "gammaln"})
_LARGEST_MULTIPLIED_POWER = 8


def apply(op: str, *operands: Operand) -> Expr:
    """The elementwise function `op` of the operands."""
    args = tuple(x if isinstance(x, Expr) else const(x) for x in operands)
    for arg in args:
        if arg.op != "const":
            rule = _RULES.get(op)
            return (rule and rule(*args)) or node(op, args)
    with np.errstate(all="ignore"):
        return const(FUNCTIONS[op](*(np.float64(arg.attr) for arg in args)))


def add(a: Operand, b: Operand) -> Expr:
    return apply("add", a, b)


def sub(a: Operand, b: Operand) -> Expr:
    return apply("sub", a, b)


def mul(a: Operand, b: Operand) -> Expr:
    return apply("mul", a, b)


def div(a: Operand, b: Operand) -> Expr:
    return apply("div", a, b)


def neg(x: Operand) -> Expr:
    return apply("neg", x)


def exp(x: Operand) -> Expr:
    return apply("exp", x)


def switch(condition: Expr, a: Operand, b: Operand) -> Expr:
    return apply("switch", truth(condition), a, b)


def truth(x: Expr) -> Expr:
    """Whether `x` is not zero."""
    if x.op == "mul" and all(arg.op in BOOLEAN for arg in x.args):
        return apply("and", *x.args)
    return x if x.op in BOOLEAN else apply("ne", x, 0)


def combine(op: str, values: Iterable[Expr]) -> Expr:
    """The sum, product or maximum of any number of values."""
    values = list(values)
    return reduce(lambda a, b: apply(op, a, b), values) if values else const(IDENTITY[op])


def reduce_along(op: str, x: Expr, axes: Axes) -> Expr:
    """The sum, product or maximum of `x` along `axes`."""
    if not axes:
        return x
    if op == "add" and x.op == "guard":
        return apply("guard", x.args[0], reduce_along(op, x.args[1], axes), reduce_along(op, x.args[2], axes))
    if op == "add" and x.op == "neg":
        return neg(reduce_along(op, x.args[0], axes))
    if op == "add" and x.op == "chain" and not set(x.args[1].axes) & set(axes):
        return apply("chain", reduce_along(op, x.args[0], axes), x.args[1])
    along = tuple(axis for axis in x.axes if axis in axes)
    if along:
        x = node("reduce", (x,), (op, along), tuple(axis for axis in x.axes if axis not in along))
    repeats = volume(axes) // volume(along)
    return x if op == "maximum" else apply("mul" if op == "add" else "pow", x, repeats)


def address(index: Sequence[Expr], strides: Sequence[int], offset: int = 0) -> Expr:
    """`offset + sum(index * strides)`, kept in linear form as far as possible."""
    steps: dict[Axis, int] = {}
    rest = []
    for entry, stride in zip(index, strides, strict=True):
        form = linear_form(entry)
        if form is None:
            rest.append(mul(entry, stride))
            continue
        offset += form[0] * stride
        for axis, step in form[1]:
            steps[axis] = steps.get(axis, 0) + step * stride
    return combine("add", [*rest, affine(offset, steps)])


def load(source: Expr, position: Expr) -> Expr:
    """An element of an array; where it is plain what was put there, that value itself."""
    if source.op == "array" and linear_form(position) is not None:
        low, high = span(position)
        terms = terms_of(source)
        same = [value for value, where in terms if where is position]
        if same and source.attr[1] == "set":
            return same[0]
        others = (span(where) for _, where in terms if where is not position)
        if all(end < low or start > high for start, end in others) and _visits_once(position):
            return combine("add", same)
    return node("load", (source, position))


def _visits_once(position: Expr) -> bool:
    reach = 0
    for step, length in sorted((abs(step), axis.length) for axis, step in position.attr[1]) if position.axes else ():
        if step <= reach:
            return False
        reach += step * (length - 1)
    return True


def _through_guard(op: str, a: Expr, b: Expr) -> Expr | None:
    """Move a check outwards, so that a loop over rows need not wait for a check on those rows."""
    if a.op == "guard" and b.level < POINT:
        return apply("guard", a.args[0], apply(op, a.args[1], b), apply(op, a.args[2], b))
    if b.op == "guard" and a.level < POINT:
        return apply("guard", b.args[0], apply(op, a, b.args[1]), apply(op, a, b.args[2]))
    return None


def _add(a: Expr, b: Expr) -> Expr | None:
    for x, y in ((a, b), (b, a)):
        if is_const(y, 0):
            return x
        if y.op == "neg":
            return sub(x, y.args[0])
    return _through_guard("add", a, b)


def _without(x: Expr, term: Expr, depth: int = 2) -> Expr | None:
    """The sum `x` with `term` left out, if it is there."""
    if x.op not in ("add", "sub") or not depth:
        return None
    a, b = x.args
    if x.op == "add" and term in x.args:
        return b if a is term else a
    rest = _without(a, term, depth - 1)
    return rest and apply(x.op, rest, b)


def _sub(a: Expr, b: Expr) -> Expr | None:
    if is_const(b, 0):
        return a
    if b.op == "neg":
        return add(a, b.args[0])
    if is_const(a, 1) and b.op == "sigmoid":
        return apply("sigmoid", neg(b.args[0]))
    if is_const(b, 1) and a.op == "exp":
        return apply("expm1", a.args[0])
    # Binomial coefficients hold (y + n - 1) - y, which is the same for every row.
    rest = _without(a, b) if b.level < POINT and b.axes else None
    return rest or _through_guard("sub", a, b)


def _mul(a: Expr, b: Expr) -> Expr | None:
    for x, y in ((a, b), (b, a)):
        if is_const(y, 1):
            return x
        if is_const(y, -1):
            return neg(x)
    return _through_guard("mul", a, b)


def _div(a: Expr, b: Expr) -> Expr | None:
    if b.op == "const" and abs(math.frexp(b.attr)[0]) == 0.5 and abs(b.attr) > 1e-300:
        return mul(a, 1 / b.attr)
    if b.op == "add":
        for one, power in (b.args, b.args[::-1]):
            if is_const(one, 1) and power.op == "exp" and (a is one or a is power):
                return apply("sigmoid", power.args[0] if a is power else neg(power.args[0]))
    return None


def _chain(cotangent: Expr, slope: Expr) -> Expr | None:
    if is_const(cotangent, 0) or is_const(slope, 0):
        return const(0)
    if cotangent.op == "const" or (slope.op == "const" and math.isfinite(slope.attr)):
        return mul(cotangent, slope)
    if cotangent.op == "neg":
        return neg(apply("chain", cotangent.args[0], slope))
    return None


def _pow(x: Expr, power: Expr) -> Expr | None:
    if power.op != "const":
        return None
    if power.attr == 0.5:
        return apply("sqrt", x)
    if not power.attr.is_integer() or abs(power.attr) > _LARGEST_MULTIPLIED_POWER:
        return None
    if power.attr < 0:
        return apply("pow", div(1, x), -power.attr)
    if power.attr < 2:
        return x if power.attr else const(1)
    half = apply("pow", x, power.attr // 2)
    return mul(mul(half, half), x if power.attr % 2 else 1)


def _switch(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if condition.op == "const":
        return a if condition.attr else b
    if a is b:
        return a
    if a.op == b.op and a.op in _WORTH_SHARING and a.axes == b.axes == joint_axes((condition, a)):
        return apply(a.op, switch(condition, a.args[0], b.args[0]))
    return None


def _guard(passed: Expr, value: Expr, failed: Expr) -> Expr | None:
    return (value if passed.attr else failed) if passed.op == "const" else None


def _le(a: Expr, b: Expr) -> Expr | None:
    """Bounds that only NaN can break are tested without computing the function."""
    if is_const(a, 0) and b.op in ("exp", "sigmoid"):
        inner = b.args[0]
    elif is_const(b, 1) and a.op == "sigmoid":
        inner = a.args[0]
    else:
        return None
    return apply("eq", inner, inner)


def _logical(absorbing: bool) -> Callable[[Expr, Expr], Expr | None]:
    def rule(a: Expr, b: Expr) -> Expr | None:
        for x, y in ((a, b), (b, a)):
            if y.op == "const":
                return y if bool(y.attr) == absorbing else x
        return a if a is b else None

    return rule


_RULES: dict[str, Callable[..., Expr | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "pow": _pow,
    "chain": _chain,
    "switch": _switch,
    "guard": _guard,
    "le": _le,
    "and": _logical(absorbing=False),
    "or": _logical(absorbing=True),
    "neg": lambda x: x.args[0] if x.op == "neg" else None,
    "not": lambda x: x.args[0] if x.op == "not" else None,
    "abs": lambda x: x if x.op in ("exp", "abs") else None,
}
