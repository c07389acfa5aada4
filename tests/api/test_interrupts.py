"""Ctrl-C must leave the process usable."""

import importlib
import signal
import sys
import time

import pytest

from bayes_pp.interrupts import safely_interrupted


@pytest.mark.parametrize("work_after", [0, 60])
def test_an_import_is_finished_first(tmp_path, monkeypatch, work_after):
    (tmp_path / "fragile.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nwhole = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    before, finished = signal.signal(signal.SIGINT, signal.default_int_handler), False
    try:
        with pytest.raises(KeyboardInterrupt), safely_interrupted():
            importlib.import_module("fragile")
            for _ in range(100 * work_after):
                time.sleep(0.01)
            finished = work_after > 0
        assert sys.modules.pop("fragile").whole and not finished
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
