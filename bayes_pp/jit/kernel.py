"""The public interface: compile a graph, bind data to it, and call it."""

import ctypes
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from pytensor.graph.basic import Variable

from bayes_pp.jit.expr import UnsupportedError
from bayes_pp.jit.lower import lower
from bayes_pp.jit.machine import Target, host, shared_address
from bayes_pp.jit.program import Program, Workspace

type Backend = Literal["llvm", "numba"]

# Calls through these release the GIL.
_BODY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_MAP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
# About how long `map` stays in machine code, where Ctrl-C is not seen.
_CHUNK_SECONDS = 0.02


@dataclass(frozen=True)
class Entry:
    """A C function `int64 f(uint64 dim, double *x, double *gradient, double *value, void *user_data)`.

    It returns 0, or 3 for a gradient that is not finite, 4 for such a value, and -1 for a wrong `dim`.
    It serves one thread at a time, for as long as this object lives.
    """

    address: int
    user_data: int
    _workspace: Workspace = field(repr=False)


@dataclass(frozen=True)
class Kernel:
    """A compiled graph. `reason` says why it went to Numba, if it had to."""

    backend: Backend
    reason: str | None
    dim: int
    _program: Program = field(repr=False)
    _data_types: tuple[Any, ...] = field(repr=False)
    _dtypes: tuple[str, ...] = field(repr=False)
    _has_gradient: bool = field(repr=False)

    def bind(self, arrays: Sequence[Any]) -> "Bound":
        """Fix the data, and compute all that depends on data alone. The arrays are not kept."""
        if len(arrays) != len(self._data_types):
            raise ValueError(f"expected {len(self._data_types)} data arrays, got {len(arrays)}")
        checked = []
        for position, (given, kind) in enumerate(zip(arrays, self._data_types, strict=True)):
            value = np.asarray(given)
            if value.shape != kind.shape:
                raise ValueError(f"data array {position} has shape {value.shape}, not {kind.shape}")
            checked.append(value.astype(kind.dtype, casting="same_kind", copy=False))
        return Bound(self, *self._program.pack(checked))


class Bound:
    """A kernel with its data. Any number of threads may call it."""

    def __init__(self, kernel: Kernel, data: np.ndarray, shapes: list[tuple[int, ...]]) -> None:
        self.kernel = kernel
        self._data = data
        self._body = _BODY(kernel._program.address)
        ends = [0, *accumulate(map(math.prod, shapes))]
        self._count = ends[-1]
        self._outputs = list(zip(map(slice, ends, ends[1:]), shapes, map(np.dtype, kernel._dtypes), strict=True))
        self._idle: list[Workspace] = []

    def _new_workspace(self) -> Workspace:
        return Workspace(self.kernel._program, self._data, self.kernel.dim, self._count)

    def _borrow(self) -> Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_workspace()

    def __call__(self, x: Any) -> list[np.ndarray]:
        """The outputs at one point."""
        x = np.asarray(x)
        if x.shape != (self.kernel.dim,):
            raise ValueError(f"the point has shape {x.shape}, not {(self.kernel.dim,)}")
        space = self._borrow()
        space.point[:] = x
        self._body(*space.arguments)
        outputs = [space.results[part].reshape(shape).astype(dtype) for part, shape, dtype in self._outputs]
        self._idle.append(space)
        return outputs

    def map(self, xs: Any) -> list[np.ndarray]:
        """The outputs at each row of `xs`, along a new first axis. They are views of one new array."""
        xs = np.ascontiguousarray(xs, dtype=np.float64)
        if xs.shape[1:] != (self.kernel.dim,):
            raise ValueError(f"the points have shape {xs.shape}, not (n, {self.kernel.dim})")
        run = _MAP(shared_address("shared.map", host()))
        results = np.empty((len(xs), self._count))
        space = self._borrow()
        done, chunk = 0, 1
        while done < len(xs):
            rows, started = min(chunk, len(xs) - done), time.perf_counter()
            run(space.frame, xs[done:].ctypes.data, results[done:].ctypes.data, rows)
            done += rows
            if time.perf_counter() - started < _CHUNK_SECONDS:
                chunk *= 4
        self._idle.append(space)
        return [
            results[:, part].reshape(len(xs), *shape).astype(dtype, copy=False) for part, shape, dtype in self._outputs
        ]

    def entry(self) -> Entry:
        """The value and gradient as a C function, with a workspace of its own."""
        if not self.kernel._has_gradient:
            raise ValueError("only a kernel from compile_gradient has an entry")
        space = self._new_workspace()
        return Entry(shared_address("shared.entry", host()), space.frame, space)


def _compile(
    point: Variable,
    data: Sequence[Variable],
    outputs: Sequence[Variable],
    gradient: bool,
    backend: Backend | None,
    target: Target | None,
) -> Kernel:
    if backend not in (None, "llvm", "numba"):
        raise ValueError(f"backend must be 'llvm' or 'numba', not {backend!r}")
    if point.type.ndim != 1 or point.type.dtype != "float64":
        raise ValueError(f"the point must be a vector of float64, not {point.type}")
    for variable in (point, *data):
        if None in variable.type.shape:
            raise ValueError(f"input {variable} has no static shape: {variable.type.shape}")
    dtypes = ("float64", "float64") if gradient else tuple(x.type.dtype for x in outputs)
    signature = tuple(x.type for x in data), dtypes, gradient
    reason = None
    if backend != "numba":
        try:
            program = lower(point, data, outputs, gradient, target or host())
            return Kernel("llvm", None, point.type.shape[0], program, *signature)
        except UnsupportedError as error:
            if backend == "llvm":
                raise
            reason = str(error)

    from bayes_pp.jit.fallback import through_numba

    return Kernel("numba", reason, point.type.shape[0], through_numba(point, data, outputs, gradient), *signature)


def compile_graph(
    point: Variable,
    data: Sequence[Variable],
    outputs: Sequence[Variable],
    *,
    backend: Backend | None = None,
    target: Target | None = None,
) -> Kernel:
    """Compile `outputs` as functions of `point`. All inputs must have static shapes.

    By default LLVM is tried first and Numba takes what it cannot do; `backend` insists on one of them.
    """
    return _compile(point, data, outputs, False, backend, target)


def compile_gradient(
    point: Variable,
    data: Sequence[Variable],
    value: Variable,
    *,
    backend: Backend | None = None,
    target: Target | None = None,
) -> Kernel:
    """As `compile_graph`, with two outputs: the scalar `value` and its gradient by `point`."""
    if value.type.ndim:
        raise ValueError(f"the value must be a scalar, not {value.type}")
    return _compile(point, data, [value], True, backend, target)
