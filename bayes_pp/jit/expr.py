"""The compiler's representation: shared scalar expressions over loop axes.

An expression stands for one float64 at each position of its `axes`; flat arrays appear only where
positions are rearranged. Equal expressions are one object, so comparing them is `is`.

    const, affine            a number; an integer that is linear in the axes
    point, data, table       arrays: the inputs, and a constant
    array                    (value, address) pairs, stored ("set") or summed into zeros ("add")
    perform, routine         an array made from arrays, by Python at bind time or by machine code
    load                     an array's element
    reduce                   a sum, maximum or product along some axes
    spread, index            a value at every position of more axes; "index" is stored as an integer
    anything else            elementwise, as listed in `evaluate.FUNCTIONS`
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from typing import Any, NamedTuple

# When a value becomes known: while compiling, while binding, or at each call.
CONSTANT, DATA, POINT = range(3)
BOOLEAN = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})


class UnsupportedError(Exception):
    """The graph needs something that only Numba's back end has."""


class Axis(NamedTuple):
    """A loop variable. Axes of one length share names, which is what lets their loops fuse."""

    length: int
    name: int


type Axes = tuple[Axis, ...]


class Expr:
    """One node. `serial` exceeds that of every argument."""

    __slots__ = ("args", "attr", "axes", "level", "op", "serial")

    def __init__(self, op: str, args: tuple["Expr", ...], attr: Any, axes: Axes, level: int, serial: int) -> None:
        self.op = op
        self.args = args
        self.attr = attr
        self.axes = axes
        self.level = level
        self.serial = serial

    def __repr__(self) -> str:
        return f"#{self.serial} {self.op}{[arg.serial for arg in self.args]} {self.attr}"


_shared: ContextVar[dict[Any, Any]] = ContextVar("expressions")


@contextmanager
def fresh_graph() -> Iterator[None]:
    """Share expressions within one compilation, and with no other."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def once_per_graph[T](function: Callable[[Expr], T]) -> Callable[[Expr], T]:
    """Remember a recursive function's results, so that shared arguments are visited once."""

    def remembered(x: Expr) -> T:
        shared = _shared.get()
        if (function, x) not in shared:
            shared[function, x] = function(x)
        return shared[function, x]

    return remembered


def joint_axes(args: Iterable[Expr]) -> Axes:
    """All the axes of `args`, the longest last."""
    axes: Axes = ()
    for arg in args:
        if arg.axes and arg.axes != axes:
            axes = tuple(sorted({*axes, *arg.axes})) if axes else arg.axes
    return axes


def node(op: str, args: tuple[Expr, ...], attr: Any = None, axes: Axes | None = None, level: int = CONSTANT) -> Expr:
    """The expression exactly as given, with no simplification."""
    shared = _shared.get()
    key = (op, args, attr)
    found = shared.get(key)
    if found is None:
        for arg in args:
            if arg.level > level:
                level = arg.level
        found = shared[key] = Expr(op, args, attr, joint_axes(args) if axes is None else axes, level, len(shared))
    return found


def const(value: float) -> Expr:
    """A number."""
    shared = _shared.get()
    value = float(value)
    # As text, NaN equals itself and the two zeros differ.
    key = value.hex()
    found = shared.get(key)
    if found is None:
        found = shared[key] = Expr("const", (), value, (), CONSTANT, len(shared))
    return found


def is_const(x: Expr, value: float) -> bool:
    """Whether `x` is that very number."""
    return x.op == "const" and x.attr == value


def affine(offset: int, steps: dict[Axis, int]) -> Expr:
    """The integer `offset + sum(step * axis)`."""
    pairs = tuple(sorted(pair for pair in steps.items() if pair[1]))
    return node("affine", (), (offset, pairs), tuple(axis for axis, _ in pairs)) if pairs else const(offset)


def counter(axis: Axis) -> Expr:
    """The position along `axis`."""
    return node("affine", (), (0, ((axis, 1),)), (axis,))


def linear_form(x: Expr) -> tuple[int, tuple[tuple[Axis, int], ...]] | None:
    """The offset and steps of an address, if it has that form."""
    if x.op == "const":
        return int(x.attr), ()
    return x.attr if x.op == "affine" else None


def span(address: Expr) -> tuple[float, float]:
    """The least and greatest value that an address may take."""
    form = linear_form(address)
    if form is None:
        return -float("inf"), float("inf")
    reaches = [step * (axis.length - 1) for axis, step in form[1]]
    return form[0] + sum(min(reach, 0) for reach in reaches), form[0] + sum(max(reach, 0) for reach in reaches)


def volume(axes: Axes) -> int:
    """How many positions the axes have."""
    return prod(axis.length for axis in axes)


def array(size: int, mode: str, terms: Iterable[tuple[Expr, Expr]], level: int = CONSTANT) -> Expr:
    """An array of (value, address) terms. In "set" mode they must cover each element once."""
    return node("array", tuple(part for term in terms for part in term), (size, mode), (), level)


def terms_of(x: Expr) -> list[tuple[Expr, Expr]]:
    """The (value, address) terms of an `array`."""
    return list(zip(x.args[::2], x.args[1::2], strict=True))


def size_of(x: Expr) -> int:
    """The length of any kind of array."""
    return x.attr[0]


def ancestors(roots: Iterable[Expr], follow: Callable[[Expr], Sequence[Expr]] = lambda x: x.args) -> list[Expr]:
    """The roots and all that they need, arguments first."""
    seen = set(roots)
    stack = list(seen)
    while stack:
        for arg in follow(stack.pop()):
            if arg not in seen:
                seen.add(arg)
                stack.append(arg)
    return sorted(seen, key=lambda x: x.serial)
