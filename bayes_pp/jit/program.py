"""What both back ends produce, and the memory in which it runs."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.jit.routines import FRAME

type Shapes = list[tuple[int, ...]]

_CACHE_LINE = 64
_PADDING = 8


def aligned_zeros(size: int) -> np.ndarray:
    """Doubles that start on a cache line."""
    spare = np.zeros(size + _CACHE_LINE // 8)
    start = -spare.ctypes.data % _CACHE_LINE // 8
    return spare[start : start + size]


@dataclass(frozen=True)
class Program:
    """A C function `void body(double *data, double *work)`, kept alive by `owner`.

    It finds the point at the start of `work` and leaves the outputs, end to end, from `results_start`.
    `pack` makes `data` from the user's arrays, and gives the outputs' shapes.
    """

    owner: object
    address: int
    work_size: int
    results_start: int
    pack: Callable[[Sequence[np.ndarray]], tuple[np.ndarray, Shapes]]


class Workspace:
    """The memory for one thread's calls."""

    def __init__(self, program: Program, data: np.ndarray, dim: int, count: int) -> None:
        self._keep_alive = program, data
        work = aligned_zeros(max(program.work_size, program.results_start + count + _PADDING))
        self.point = work[:dim]
        self.results = work[program.results_start : program.results_start + count]
        start = work.ctypes.data
        self.arguments = ctypes.c_void_p(data.ctypes.data), ctypes.c_void_p(start)
        fields = {
            "body": program.address,
            "data": data.ctypes.data,
            "work": start,
            "results": start + 8 * program.results_start,
            "dim": dim,
            "count": count,
        }
        self._frame = np.array([fields[name] for name in FRAME], dtype=np.uint64)
        self.frame: int = self._frame.ctypes.data
