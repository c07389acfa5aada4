"""The one place that speaks to nutpie. It takes a C function through an interface that is not public."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import llvmlite.binding as llvm
import numpy as np
import pyarrow

from bayes_pp import jit
from bayes_pp.errors import SamplingError
from bayes_pp.graph import Array
from bayes_pp.mcmc.frames import Surface

# nutpie's names for what ArviZ knows by these.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "energy_error": "energy_error",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
    "lp": "logp",
}
_POLL_SECONDS = 0.05
_FIX = "Check that the posterior exists, and is not narrower than floating point can resolve."
_loading = threading.Lock()


@dataclass(frozen=True)
class Plan:
    tune: int
    draws: int
    target_accept: float = 0.8
    most_depth: int = 10
    longest_arc: float | None = None
    """If given, each step follows a standard Normal's orbit by at most this angle, and corrects for the rest."""


@dataclass(frozen=True, eq=False)
class Run:
    points: Array
    """By chain, draw and coordinate."""
    statistics: dict[str, Array]
    """By chain and draw, under ArviZ's names."""


@cache
def _library() -> Any:
    """nutpie's compiled part alone: the package around it imports ArviZ, which takes longer than most fits."""
    if loaded := sys.modules.get("nutpie._lib"):
        return loaded
    package = find_spec("nutpie")
    spec = package and PathFinder.find_spec("nutpie._lib", package.submodule_search_locations)
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _nothing_to_expand() -> Any:
    """nutpie wants a C function that turns a point into named values. We read its points instead."""
    context = llvm.create_context()
    module = llvm.parse_assembly("define i64 @expand(i64, i64, ptr, ptr, ptr) { ret i64 0 }", context)
    engine = llvm.create_mcjit_compiler(module, jit.host().machine())
    engine.finalize_object()
    return engine.get_function_address("expand"), engine, context


def _start(density: jit.Bound, start: Array, seed: int, plan: Plan, report: Callable[[Any], None] | None) -> Any:
    with _loading:
        library, expand = _library(), _nothing_to_expand()[0]
    settings = library.PyNutsSettings.Diag(seed)
    settings.update(
        {
            "num_tune": plan.tune,
            "num_draws": plan.draws,
            "num_chains": 1,
            "target_accept": plan.target_accept,
            # "mindepth" must stay 0: it skips U-turn checks on one side only, which biases the draws.
            "maxdepth": plan.most_depth,
            "store_unconstrained": True,
        }
    )
    if plan.longest_arc:
        settings.update({"exact_normal_trajectory": True, "max_step_size": plan.longest_arc})
    entry, size = density.entry(), len(start)
    functions = library.LogpFunc(entry.address, entry.user_data, entry), library.ExpandFunc(size, 0, expand, 0, None)
    model = library.PyMcModel(*functions, [], size, {}, {}, lambda seed: np.array(start), None)
    quiet = library.ProgressType.none()
    return library.PySampler.from_pymc(settings, 1, model, quiet, report, 100, library.PyStorage.arrow())


def _report(progress: Callable[[int, int], None], index: int, chains: Sequence[Any]) -> None:
    progress(index, chains[0].finished_draws)


def run(
    density: jit.Bound,
    starts: Array,
    seeds: Sequence[int] | Array,
    plan: Plan,
    cores: int,
    progress: Callable[[int, int], None] | None = None,
) -> Run:
    """One sampler for each chain, so that each has its own start, seed and workspace however many run at once.

    `progress` is told a chain and how many steps it has taken.
    """
    points = np.empty((len(starts), plan.draws, starts.shape[1]))
    stopping = threading.Event()
    # nutpie panics at a start with no slope along some axis.
    starts = starts + 1e-6 * (density.map(starts)[1] == 0)
    heights, gradients = Surface(density)(starts)
    if not (np.isfinite(heights).all() and gradients.all()):
        raise SamplingError("the density has no usable slope where a chain would start", fix=_FIX)

    def chain(index: int) -> dict[str, Array]:
        report = partial(_report, progress, index) if progress else None
        sampler = _start(density, starts[index], int(seeds[index]), plan, report)
        while not stopping.is_set():
            try:
                sampler.wait(_POLL_SECONDS)
            except TimeoutError:
                continue
            except BaseException as error:  # a Rust panic is no Exception
                raise SamplingError(f"the sampler stopped: {str(error).partition(chr(10))[0]}", fix=_FIX) from None
            table = pyarrow.record_batch(sampler.take_results().get_arrow_trace()[1][0]).slice(plan.tune)
            points[index] = table["unconstrained_draw"].flatten().to_numpy().reshape(points.shape[1:])
            return {ours: np.array(table[theirs]) for ours, theirs in _STATISTICS.items()}
        sampler.abort()
        return {}

    pool = ThreadPoolExecutor(min(cores, len(starts)))
    try:
        chains = list(pool.map(chain, range(len(starts))))
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
    statistics = {name: np.stack([one[name] for one in chains]) for name in _STATISTICS}
    return Run(points, {name: v.astype(np.int64) if v.dtype.kind == "u" else v for name, v in statistics.items()})
