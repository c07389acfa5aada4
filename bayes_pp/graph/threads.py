"""NumPy code that runs in threads of our own."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@lru_cache(maxsize=1)
def _blas(loaded_modules: int) -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def numerics() -> Iterator[None]:
    """BLAS's own threads would fight ours for the cores; and far-out points overflow by design."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas(len(sys.modules)).limit(limits=1, user_api="blas"))
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _blas_lock:
            if first := _blas_limits.pop():
                first.restore_original_limits()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
