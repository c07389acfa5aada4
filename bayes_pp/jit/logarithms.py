"""Take logarithms without first forming a value that overflows or underflows."""

import math
from collections.abc import Callable, Sequence

from bayes_pp.jit.algebra import add, apply, combine, div, exp, load, mul, neg, reduce_along, sub, switch
from bayes_pp.jit.expr import Axes, Expr, array, const, is_const, once_per_graph, terms_of

_FAR = 1e-250
"""A tail this small is over 30 sds out, where a few terms of its continued fraction give seven decimals."""


def log(x: Expr) -> Expr:
    """The logarithm of `x`."""
    try:
        return _simplified_log(x) or apply("log", x)
    except RecursionError:
        # A chain of hundreds of sums and products is left as it was written.
        return apply("log", x)


def log1p(x: Expr) -> Expr:
    """The logarithm of `1 + x`."""
    if x.op == "neg":
        return _log_complement(x.args[0]) or apply("log1p", x)
    return apply("softplus", log(x)) if _is_exponential(x) and x.op != "const" else apply("log1p", x)


def shift_for_exp(values: Sequence[Expr], axes: Axes) -> Expr:
    """The largest of the values where that is finite, else zero. It cancels, so it needs no gradient."""
    largest = reduce_along("maximum", combine("maximum", values), axes)
    return apply("detach", switch(apply("lt", apply("abs", largest), math.inf), largest, 0))


def log_sum_exp(values: Sequence[Expr], axes: Axes = ()) -> Expr:
    """The logarithm of the sum of `exp(value)` over the values and along `axes`."""
    shift = shift_for_exp(values, axes)
    total = reduce_along("add", combine("add", (exp(sub(value, shift)) for value in values)), axes)
    return add(apply("log", total), shift)


def _is_rearranged(x: Expr) -> bool:
    return x.op == "load" and x.args[0].op == "array" and x.args[0].attr[1] == "set"


def _in_each_source(x: Expr, rule: Callable[[Expr], Expr | None], plain: Callable[[Expr], Expr]) -> Expr | None:
    """Apply `rule` before a switch or a gather picks a value, if it suits all that may be picked."""
    if x.op == "switch":
        sources = x.args[1:]
    elif _is_rearranged(x):
        sources = x.args[0].args[::2]
    else:
        return None
    results = []
    for source in sources:
        result = plain(source) if source.op == "const" else rule(source)
        if result is None:
            return None
        results.append(result)
    if x.op == "switch":
        return switch(x.args[0], *results)
    stored, position = x.args
    return load(array(stored.attr[0], "set", zip(results, stored.args[1::2], strict=True)), position)


@once_per_graph
def _is_exponential(x: Expr) -> bool:
    """Whether `x` is never negative, and has a logarithm that needs no `exp`."""
    if x.op == "const":
        return x.attr > 0
    if x.op in ("add", "mul", "div") or (x.op == "reduce" and x.attr[0] == "add"):
        return all(map(_is_exponential, x.args))
    if x.op == "switch":
        return all(map(_is_exponential, x.args[1:]))
    if _is_rearranged(x):
        return all(_is_exponential(value) for value, _ in terms_of(x.args[0]))
    return x.op in ("exp", "sigmoid")


def _addends(x: Expr) -> list[Expr]:
    return [term for arg in x.args for term in _addends(arg)] if x.op == "add" else [x]


def _is_shifted(x: Expr) -> bool:
    """Whether `x` is a term of a sum that `shift_for_exp` has made safe already."""
    return x.op == "exp" and x.args[0].op == "sub" and x.args[0].args[1].op == "detach"


def _lower_fraction(a: Expr, factor: Callable[[int], Expr]) -> Expr:
    """The continued fraction that the lower tails of the gamma and the beta function share."""
    fraction = add(a, 5)
    for step in reversed(range(5)):
        m = (step + 1) // 2
        above = mul(m, factor(-m)) if step % 2 else neg(mul(add(a, m), factor(m)))
        fraction = add(add(a, step), div(above, fraction))
    return fraction


def _log_far_gamma(x: Expr) -> Expr:
    a, z = x.args[0], apply("minimum", x.args[1], 1e300)
    if x.op == "gammainc":
        fraction = _lower_fraction(a, lambda m: z)
    else:
        gap = sub(z, a)
        fraction = add(add(gap, 1), div(sub(a, 1), add(add(gap, 3), div(mul(2, sub(a, 2)), add(gap, 5)))))
    return sub(sub(mul(a, log(z)), z), add(apply("gammaln", a), apply("log", fraction)))


def _log_far_beta(x: Expr) -> Expr:
    a, b, z = x.args
    fraction = _lower_fraction(a, lambda m: mul(add(b if m < 0 else add(a, b), m), z))
    log_beta = sub(add(apply("gammaln", a), apply("gammaln", b)), apply("gammaln", add(a, b)))
    return sub(add(mul(a, log(z)), mul(b, log1p(neg(z)))), add(log_beta, apply("log", fraction)))


@once_per_graph
def _simplified_log(x: Expr) -> Expr | None:
    match x.op, x.args:
        case "exp", (power,):
            return power
        case "sigmoid", (odds,):
            return neg(apply("softplus", neg(odds)))
        case "erfc", (z,):
            tail = sub(apply("log", apply("erfcx", z)), mul(z, z))
            return switch(apply("lt", 1, z), tail, apply("log", x))
        case "gammainc" | "gammaincc" | "betainc", _:
            tail = _log_far_beta(x) if x.op == "betainc" else _log_far_gamma(x)
            return switch(apply("lt", x, _FAR), tail, apply("log", x))
        case "sub", (one, other) if is_const(one, 1):
            return log1p(neg(other))
        case "add", (a, b) if is_const(a, 1) or is_const(b, 1):
            return log1p(b if is_const(a, 1) else a)
        case "add" | "reduce", _ if _is_exponential(x):
            terms, axes = (_addends(x), ()) if x.op == "add" else (_addends(x.args[0]), x.attr[1])
            return None if all(map(_is_shifted, terms)) else log_sum_exp([log(term) for term in terms], axes)
        case "mul" | "div", (a, b):
            # One factor must be positive, or two negative ones would give NaN.
            if any(_is_exponential(factor) for factor in x.args) and (_simplified_log(a) or _simplified_log(b)):
                return apply("add" if x.op == "mul" else "sub", log(a), log(b))
            return None
    return _in_each_source(x, _simplified_log, lambda value: apply("log", value))


@once_per_graph
def _log_complement(x: Expr) -> Expr | None:
    """The logarithm of `1 - x`, where there is a better way than subtracting."""
    if x.op == "sigmoid":
        return neg(apply("softplus", x.args[0]))
    if x.op == "exp":
        return apply("log1mexp", x.args[0])
    return _in_each_source(x, _log_complement, lambda value: apply("log", sub(const(1), value)))
