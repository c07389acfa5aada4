"""PyTensor's scalar operations, by class name, as expressions."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from bayes_pp.jit.algebra import add, apply, combine, div, exp, mul, sub, switch, truth
from bayes_pp.jit.expr import Expr, UnsupportedError
from bayes_pp.jit.logarithms import log, log1p

_SAME_NAME = (
    "Sub Neg Abs Sign Exp Expm1 Sqrt Pow Sin Cos Tan Sinh Cosh Tanh Floor Ceil Trunc Sigmoid Softplus Log1mexp "
    "GammaLn Psi Erf Erfc Erfcx I0e I1e GammaInc GammaIncC BetaInc LT LE EQ"
)
_RENAMED = {
    "TrueDiv": "div",
    "NEQ": "ne",
    "RoundHalfToEven": "rint",
    "ArcSin": "asin",
    "ArcCos": "acos",
    "ArcTan": "atan",
    "ArcSinh": "asinh",
    "ArcCosh": "acosh",
    "ArcTanh": "atanh",
    "ArcTan2": "atan2",
}


def _folded(op: str, *args: Expr) -> Expr:
    return reduce(partial(apply, op), args)


def _on_flags(op: str, *args: Expr) -> Expr:
    return _folded(op, *map(truth, args))


def _modulo(a: Expr, b: Expr) -> Expr:
    rest = apply("fmod", a, b)
    return switch(apply("lt", mul(apply("sign", rest), b), 0), add(rest, b), rest)


_ARITHMETIC: dict[str, Callable[..., Expr]] = {
    **{name: partial(apply, name.lower()) for name in _SAME_NAME.split()},
    **{name: partial(apply, op) for name, op in _RENAMED.items()},
    "Add": lambda *args: combine("add", args),
    "Mul": lambda *args: combine("mul", args),
    "Maximum": partial(_folded, "maximum"),
    "Minimum": partial(_folded, "minimum"),
    "GT": lambda a, b: apply("lt", b, a),
    "GE": lambda a, b: apply("le", b, a),
    "IsNan": lambda x: apply("ne", x, x),
    "IsInf": lambda x: apply("eq", apply("abs", x), math.inf),
    "Switch": switch,
    "Clip": lambda x, low, high: switch(apply("lt", x, low), low, switch(apply("lt", high, x), high, x)),
    "Second": lambda _, x: x,
    "Identity": lambda x: x,
    "Sqr": lambda x: mul(x, x),
    "Reciprocal": lambda x: div(1, x),
    "Mod": _modulo,
    "IntDiv": lambda a, b: apply("rint", div(sub(a, _modulo(a, b)), b)),
    "Log": log,
    "Log1p": log1p,
    "Log2": lambda x: div(log(x), math.log(2)),
    "Log10": lambda x: div(log(x), math.log(10)),
    "Exp2": lambda x: apply("pow", 2, x),
    "I0": lambda x: mul(apply("i0e", x), exp(apply("abs", x))),
}
_LOGIC: dict[str, Callable[..., Expr]] = {
    "AND": partial(_on_flags, "and"),
    "OR": partial(_on_flags, "or"),
    "XOR": lambda a, b: apply("ne", a, b),
    "Invert": lambda x: apply("not", truth(x)),
}
_LOGIC.update(Add=_LOGIC["OR"], Mul=_LOGIC["AND"], Cast=truth)


def scalar_function(op: Any, inputs: list[str], output: str) -> Callable[..., Expr]:
    """What a scalar op does to elements of the given dtypes. Integers are carried as float64."""
    name = type(op).__name__
    if output == "bool" and name in _LOGIC:
        return _LOGIC[name]
    if name == "Cast":
        return partial(apply, "trunc") if "float" in inputs[0] and "int" in output else _ARITHMETIC["Identity"]
    if name not in _ARITHMETIC:
        raise UnsupportedError(name)
    return _ARITHMETIC[name]
