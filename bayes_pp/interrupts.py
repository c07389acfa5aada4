"""Ctrl-C, held back for the moments at which it would do lasting harm."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# A library stopped half way through its import stays broken, and LLVM's callbacks swallow exceptions.
_FRAGILE = ("importlib._bootstrap", "llvmlite.binding.executionengine")
_RETRY_SECONDS = 0.02


def _fragile_frames(frame: FrameType | None) -> int:
    return sum(outer.f_globals.get("__name__") in _FRAGILE for outer, _ in traceback.walk_stack(frame))


@contextmanager
def safely_interrupted() -> Iterator[None]:
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    # The caller may itself be a module that is being imported.
    around, retries = _fragile_frames(sys._getframe()), list[threading.Timer]()

    def settle() -> bool:
        """Whether an interrupt was waiting."""
        for retry in retries:
            retry.cancel()
        waiting = bool(retries)
        retries.clear()
        return waiting

    def handle(number: int, frame: FrameType | None) -> None:
        settle()
        if _fragile_frames(frame) > around:
            retries.append(threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]))
            retries[-1].start()
        else:
            usual(number, frame)

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        waiting = settle()
        signal.signal(signal.SIGINT, usual)
        if waiting:
            usual(signal.SIGINT, None)
