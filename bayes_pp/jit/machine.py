"""Turn LLVM's text into machine code that lives as long as its owner."""

import ctypes
import importlib
import threading
import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from bayes_pp.jit.builder import Function
from bayes_pp.jit.routines import shared_function

# Each module has a context of its own, and llvmlite locks each call, so Numba may compile meanwhile.
_lock = threading.RLock()
_shared: dict[tuple[str, "Target"], "MachineCode"] = {}


@dataclass(frozen=True)
class Target:
    """A processor, and how many doubles a loop handles at a time."""

    triple: str
    cpu: str = "generic"
    features: str = ""
    lanes: int = 4

    def machine(self) -> Any:
        _initialise()
        # The text is vectorised and simplified already; LLVM only selects instructions and registers.
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, self.features, opt=1, jit=True)


@cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


@cache
def host() -> Target:
    """This processor."""
    features = llvm.get_host_cpu_features()
    lanes = 8 if features.get("avx512f") else 4
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten(), lanes)


def _scipy_address(symbol: str) -> int:
    module, _, name = symbol.rpartition(".")
    capsule = importlib.import_module(module).__pyx_capi__[name]
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, label(capsule))


def shared_address(symbol: str, target: Target) -> int:
    """Where a function of `routines.py` is."""
    with _lock:
        if (symbol, target) not in _shared:
            _shared[symbol, target] = MachineCode(shared_function(symbol), target)
        return _shared[symbol, target].address


def _release(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


class MachineCode:
    """One compiled function. Its memory is freed with this object."""

    def __init__(self, code: Function, target: Target) -> None:
        addresses = {name: shared_address(name, target) for name in code.callees if name.startswith("shared.")}
        addresses |= {name: _scipy_address(name) for name in code.callees if name.startswith("scipy.")}
        with _lock:
            context = llvm.create_context()
            module = llvm.parse_assembly(code.text(), context)
            module.triple = target.triple
            engine = llvm.create_mcjit_compiler(module, target.machine())
            # A sampler's thread may still be running this code while Python exits.
            weakref.finalize(self, _release, engine, context).atexit = False
            for name, address in addresses.items():
                engine.add_global_mapping(module.get_function(name), address)
            engine.finalize_object()
            self.address: int = engine.get_function_address(code.name)
