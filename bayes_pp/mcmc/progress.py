"""A progress bar that appears only when a run is long, in a terminal or a notebook."""

import sys
import threading
import time
from typing import Any

_PATIENCE = 1.5
"""Seconds before it appears."""


def wanted(progress: bool | None) -> bool:
    if progress is None:
        return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    return bool(progress)


class Progress:
    """Several chains report to it from their own threads."""

    def __init__(self, words: str, total: int, unit: str = " steps") -> None:
        self._words, self._total, self._unit = words, total, unit
        self._done: dict[int, int] = {}
        self._due = time.monotonic() + _PATIENCE
        self._lock = threading.Lock()
        self._bar: Any = None

    def __call__(self, chain: int, done: int) -> None:
        with self._lock:
            self._done[chain] = done
            if self._bar is not None:
                self._bar.update(sum(self._done.values()) - self._bar.n)
            elif time.monotonic() > self._due:
                from tqdm import tqdm

                self._bar = tqdm(
                    desc=self._words, total=self._total, initial=sum(self._done.values()), unit=self._unit, leave=False
                )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._due = float("inf")
            if self._bar is not None:
                self._bar.close()
