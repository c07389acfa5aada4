"""Evaluate with NumPy whatever does not depend on the point."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bayes_pp.jit.expr import Axes, Expr, ancestors, linear_form, terms_of


def _special(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return function


def _checked_index(index: Any, length: Any) -> Any:
    if np.any((index < -length) | (index >= length)):
        raise IndexError(f"an index is out of range for an axis of length {int(length)}")
    return np.where(index < 0, index + length, index)


_NUMPY = "exp log log1p expm1 sqrt sin cos tan sinh cosh tanh floor ceil trunc rint maximum minimum abs sign"
_SCIPY = "gammaln psi erf erfc erfcx i0e i1e gammainc gammaincc betainc"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY.split()},
    **{name: _special(name) for name in _SCIPY.split()},
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "atan": np.arctan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "atan2": np.arctan2,
    "fmod": np.fmod,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "switch": np.where,
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    "softplus": lambda x: np.logaddexp(0.0, x),
    "log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    # A parameter check: a switch on one flag, whose other branch is not finite.
    "guard": np.where,
    # A cotangent times a derivative: zero wins over infinity and NaN.
    "chain": lambda cotangent, slope: np.where(cotangent == 0, 0.0, cotangent * slope),
    # Its argument, taken as a constant by the gradient.
    "detach": lambda x: x,
    "checked_index": _checked_index,
}
_REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "maximum": np.maximum, "mul": np.multiply}


def _lengths(axes: Axes) -> list[int]:
    return [axis.length for axis in axes]


def _aligned(value: Any, own: Axes, axes: Axes) -> Any:
    """`value`, which runs along `own`, shaped to broadcast along `axes`."""
    if not own or own == axes:
        return value
    return value.reshape([axis.length if axis in own else 1 for axis in axes])


def _strided(flat: np.ndarray, address: Expr) -> np.ndarray:
    offset, steps = address.attr
    return as_strided(flat[offset:], _lengths(address.axes), [step * flat.strides[0] for _, step in steps])


def _assemble(x: Expr, values: dict[Expr, Any]) -> np.ndarray:
    size, mode = x.attr
    flat = np.zeros(size)
    for value, address in terms_of(x):
        source = _aligned(values[value], value.axes, address.axes)
        if mode == "set" and address.op == "affine":
            _strided(flat, address)[...] = source
        elif mode == "set":
            flat[_numbers(address, values).astype(np.intp)] = source
        else:
            np.add.at(flat, _numbers(address, values).astype(np.intp), source)
    return flat


def _numbers(x: Expr, values: dict[Expr, Any]) -> np.ndarray:
    """The value of `x` in float64. Affine values are made on demand: as addresses, they are never needed."""
    if x.op != "affine":
        return np.asarray(values[x], dtype=np.float64)
    offset, steps = x.attr
    return sum((_aligned(step * np.arange(float(axis.length)), (axis,), x.axes) for axis, step in steps), offset)


def _compute(x: Expr, values: dict[Expr, Any], data: Sequence[np.ndarray]) -> Any:
    match x.op:
        case "const":
            return x.attr
        case "affine":
            return None
        case "data":
            return data[x.attr[1]].reshape(-1)
        case "table" | "perform":
            return np.reshape(x.attr[1](*(values[arg] for arg in x.args)), x.attr[0])
        case "array":
            known = {value: _numbers(value, values) for value in x.args[::2]}
            return _assemble(x, {address: values[address] for address in x.args[1::2]} | known)
        case "load":
            flat, address = values[x.args[0]], x.args[1]
            if linear_form(address) is None:
                return flat[_numbers(address, values).astype(np.intp)]
            return _strided(flat, address) if address.axes else flat[int(address.attr)]
        case "reduce":
            kind, along = x.attr
            positions = tuple(x.args[0].axes.index(axis) for axis in along)
            return _REDUCTIONS[kind].reduce(_numbers(x.args[0], values), axis=positions)
        case "spread" | "index":
            return np.broadcast_to(_aligned(_numbers(x.args[0], values), x.args[0].axes, x.axes), _lengths(x.axes))
    return FUNCTIONS[x.op](*(_aligned(_numbers(arg, values), arg.axes, x.axes) for arg in x.args))


def evaluate(roots: Sequence[Expr], data: Sequence[np.ndarray] = ()) -> Iterator[tuple[Expr, Any]]:
    """Each root with its value. Intermediate values are dropped after their last use."""
    order = ancestors(roots)
    wanted = set(roots)
    uses = Counter(arg for x in order for arg in x.args)
    values: dict[Expr, Any] = {}
    for x in order:
        with np.errstate(all="ignore"):
            values[x] = _compute(x, values, data)
        if x in wanted:
            yield x, _numbers(x, values) if x.op == "affine" else values[x]
        for arg in x.args:
            uses[arg] -= 1
        for done in (x, *x.args):
            if not uses[done]:
                values.pop(done, None)
