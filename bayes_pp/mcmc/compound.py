"""PyMC's compound step, where discrete unknowns cannot be summed out: Metropolis for them, NUTS for the rest."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm

from bayes_pp import graph as g
from bayes_pp.checks.diagnostics import APART, Diagnostics
from bayes_pp.errors import SamplingError
from bayes_pp.mcmc.lowering import building
from bayes_pp.mcmc.progress import Progress
from bayes_pp.mcmc.pymc_model import to_pymc
from bayes_pp.mcmc.samplers import Batch
from bayes_pp.mcmc.settings import Settings
from bayes_pp.mcmc.starts import dispersed, no_start
from bayes_pp.mcmc.target import Coordinates
from bayes_pp.mcmc.terms import compiled_at_draws
from bayes_pp.model.axes import storable
from bayes_pp.model.draws import Draws

# PyMC's names for what ArviZ knows by these. Energies are left out: the other steps change them too.
_STATISTICS = {"diverging": "diverging", "tree_depth": "depth", "reached_max_treedepth": "reached_max_treedepth"}
_WORK_PER_DRAW = 1e6
"""These steps run in Python; in operations of compiled code, one costs about this much."""


@contextmanager
def _quietly() -> Iterator[None]:
    """The verdict is ours, so PyMC's own remarks would only repeat or contradict it."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


class Compound:
    problems: tuple[str, ...] = ()

    def __init__(
        self, coordinates: Coordinates, why: str, settings: Settings, rng: np.random.Generator, progress: bool
    ) -> None:
        self._bound, self._settings, self._rng, self._progress = coordinates.bound, settings, rng, progress
        self._acceptance, self._tune = settings.target_accept or 0.8, settings.tune or 1000
        self.notes: tuple[str, ...] = (why,)
        density = self._bound.log_prior() + self._bound.log_likelihood()
        count = int(np.clip(5_000_000 // max(node.size for node in g.walk([density])), 16, 400))
        values = dispersed(coordinates, count, rng)[1]
        # By PyMC's formulas: Metropolis never leaves a start to which they give no density.
        (heights,) = compiled_at_draws(density, Draws.of(self._bound, {n: v[None] for n, v in values.items()}))
        if not len(usable := np.flatnonzero(np.isfinite(heights))):
            raise no_start(coordinates, rng)
        # The better half: far apart, but none of them hopeless.
        best = usable[np.argsort(-heights[usable], kind="stable")][: max(1, len(usable) // 2)]
        chosen = np.resize(rng.permutation(best), settings.chains)
        self._starts = {name: values[name][chosen] for name in self._bound.unknowns}
        self._model = to_pymc(self._bound)

    def describe(self) -> str:
        return f"by PyMC's compound step after {self._tune:,} tuning steps"

    def restart(self, found: Diagnostics) -> str | None:
        fixed = self._acceptance >= 0.99 or self._settings.target_accept is not None
        if fixed or not found.divergences or found.max_r_hat > APART:
            return None
        self._acceptance = 0.95 if self._acceptance < 0.95 else 0.99
        return f"smaller steps, aiming to accept {self._acceptance:g}"

    def advance(self, draws: int) -> Batch:
        chains, free = self._settings.chains, {rv.name: rv for rv in self._model.free_RVs}
        starts = [
            {key: v[chain].astype(free[key].dtype) for n, v in self._starts.items() if (key := storable(n)) in free}
            for chain in range(chains)
        ]
        continuous = [rv for rv in free.values() if rv.dtype.startswith("float")]
        with building, _quietly(), self._model, Progress("Sampling", chains * (self._tune + draws)) as progress:
            steps_left = chains * (self._tune + draws)

            def report(trace: object, draw: pm.sampling.parallel.Draw) -> None:
                nonlocal steps_left
                if steps_left != (chains - draw.chain) * (self._tune + draws) - draw.draw_idx:
                    raise KeyboardInterrupt  # PyMC took Ctrl-C to end only the chain before
                steps_left -= 1
                if self._progress:
                    progress(draw.chain, draw.draw_idx + 1)

            try:
                result = pm.sample(
                    draws,
                    tune=self._tune,
                    chains=chains,
                    cores=1,
                    step=[pm.NUTS(continuous, target_accept=self._acceptance)] if continuous else None,
                    initvals=starts,
                    random_seed=int(self._rng.integers(2**31)),
                    callback=report,
                    progressbar=False,
                    compute_convergence_checks=False,
                    return_inferencedata=False,
                )
            except (pm.exceptions.SamplingError, ValueError) as error:
                if "Not enough samples" not in str(error):  # what it says after an early Ctrl-C
                    raise SamplingError(f"PyMC could not sample the model: {str(error).splitlines()[0]}") from error
        if steps_left:
            raise KeyboardInterrupt  # PyMC swallows it, and returns what it has
        values = {
            name: np.stack(result.get_values(storable(name), combine=False, squeeze=False))
            for name in self._bound.unknowns
        }
        self._starts = {name: value[:, -1] for name, value in values.items()}
        known = result.stat_names if continuous else ()
        statistics = {
            ours: np.stack(result.get_sampler_stats(theirs, combine=False, squeeze=False)).reshape(chains, draws)
            for ours, theirs in _STATISTICS.items()
            if theirs in known
        }
        return Batch(Draws.of(self._bound, values).table, statistics, _WORK_PER_DRAW * chains * draws)
