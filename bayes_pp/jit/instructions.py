"""The instructions for each elementwise operation."""

import operator
from collections.abc import Callable

from bayes_pp.jit.builder import Value
from bayes_pp.jit.routines import IN_C
from bayes_pp.jit.vector_math import INLINE

# Beyond this many in one loop, functions are called: writing them out would slow the compiler too much.
MOST_INLINED = 6


def as_number(x: Value) -> Value:
    return x.select(1.0, 0.0) if x.kind == "i1" else x


def as_flag(x: Value) -> Value:
    return x if x.kind == "i1" else x.differs(0.0)


def _fusable(name: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: a.derive(f"{name} contract {a}, {b.name}")


# All of these pass NaN on.
ARITHMETIC: dict[str, Callable[..., Value]] = {
    "add": _fusable("fadd"),
    "sub": _fusable("fsub"),
    "mul": _fusable("fmul"),
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "lt": operator.lt,
    "le": operator.le,
    "eq": Value.equals,
    "ne": Value.differs,
    "maximum": lambda a, b: a.differs(a).select(a, (a > b).select(a, b)),
    "minimum": lambda a, b: a.differs(a).select(a, (a < b).select(a, b)),
    "sign": lambda x: (x > 0.0).select(1.0, (x < 0.0).select(-1.0, x)),
    "chain": lambda cotangent, slope: cotangent.differs(0.0).select(cotangent * slope, 0.0),
    "index": lambda x: x.cast("fptosi", "i64"),
    **dict.fromkeys(("detach", "spread"), lambda x: x),
    **{name: operator.methodcaller("intrinsic", name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
}
_LOGIC: dict[str, Callable[..., Value]] = {"and": operator.and_, "or": operator.or_, "not": operator.invert}


class Instructions:
    """Writes the operations of one loop, or of the code between loops."""

    def __init__(self, inline: int = 0) -> None:
        self._inline = inline
        self._results: dict[tuple[str, ...], Value] = {}
        self._negations: dict[str, Value] = {}

    def write(self, op: str, args: list[Value]) -> Value:
        """The result of `op`."""
        if op in _LOGIC:
            return _LOGIC[op](*map(as_flag, args))
        if op in ("switch", "guard"):
            return as_flag(args[0]).select(as_number(args[1]), as_number(args[2]))
        args = [as_number(x) for x in args]
        if op == "neg":
            self._negations[(-args[0]).name] = args[0]
        if op in ("softplus", "sigmoid"):
            return self._logistic(op, args[0])
        return ARITHMETIC[op](*args) if op in ARITHMETIC else self._function(op, *args)

    def _logistic(self, op: str, x: Value) -> Value:
        """Softplus and sigmoid, of `x` and of `-x`, all share one exponential."""
        negated = x.name in self._negations
        x = self._negations.get(x.name, x)
        small = self._function("decay", x)
        rising = x < 0.0 if negated else x > 0.0
        if op == "sigmoid":
            return rising.select(1.0, small) * (1.0 / (small + 1.0))
        return rising.select(abs(x), 0.0) + self._function("log1p_of_fraction", small)

    def _function(self, name: str, *args: Value) -> Value:
        key = (name, *(x.name for x in args))
        if key not in self._results:
            first = args[0]
            if name in INLINE and self._inline:
                self._inline -= 1
                self._results[key] = INLINE[name](*args)
            else:
                in_c = first.lanes == 1 and name in IN_C
                symbol = IN_C[name] if in_c else f"shared.{name}.{len(args)}.{first.lanes}"
                self._results[key] = first.code.call(symbol, args, first)
        return self._results[key]
