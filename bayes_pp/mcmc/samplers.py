"""Three ways to get draws, with one shape: NUTS, direct draws of discrete unknowns, and PyMC's compound step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bayes_pp import graph as g
from bayes_pp import jit
from bayes_pp.checks.diagnostics import APART, Diagnostics
from bayes_pp.graph import Array
from bayes_pp.mcmc import nuts
from bayes_pp.mcmc.lowering import POINT, compiled
from bayes_pp.mcmc.modes import Overlay
from bayes_pp.mcmc.preparing import Prepared, dispersed_chains, prepare, prepare_plainly, refitted
from bayes_pp.mcmc.progress import Progress
from bayes_pp.mcmc.ridges import Ridges, roundest
from bayes_pp.mcmc.settings import Settings
from bayes_pp.mcmc.starts import no_start
from bayes_pp.mcmc.summation import Choice, choose
from bayes_pp.mcmc.target import Target, Values
from bayes_pp.mcmc.thresholds import Threshold
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.draws import Layout

_CHUNK_CELLS = 2**19
_ACCEPTANCES = (0.95, 0.99, 0.999)
_FEW_DIVERGENCES = 10
_HELD = 25
"""Draws of each chain that a ridge must hold."""


@dataclass(frozen=True, eq=False)
class Batch:
    table: Array
    statistics: dict[str, Array] = field(default_factory=dict)
    work: float = 0.0
    """Roughly how many operations it took."""

    @property
    def length(self) -> int:
        return self.table.shape[1]

    def followed_by(self, more: Batch) -> Batch:
        statistics = {name: np.hstack([values, more.statistics[name]]) for name, values in self.statistics.items()}
        return Batch(np.concatenate([self.table, more.table], axis=1), statistics, self.work + more.work)


class Sampler(Protocol):
    notes: tuple[str, ...]
    problems: tuple[str, ...]

    def advance(self, draws: int) -> Batch:
        """Further draws of the same chains."""

    def restart(self, found: Diagnostics) -> str | None:
        """How the steps will differ from now on, to mend what was found; None if nothing is left to try.

        Chains that are apart get no second try at the same task: that would favour the runs in which all lose a mode.
        """

    def describe(self) -> str:
        """The next batch's method, for the notes."""


@dataclass(frozen=True, eq=False)
class Chooser:
    """Draws one choice's unknowns, with weights from PyMC's density."""

    choice: Choice
    bound: BoundModel

    @cached_property
    def _given(self) -> list[str]:
        return sorted(self.choice.log_weights.unknowns)

    @cached_property
    def _weights(self) -> jit.Bound:
        variables = [self.bound.unknowns[name] for name in self._given]
        starts = np.cumsum([0, *(variable.node.size for variable in variables)]).tolist()
        point = g.unknown(POINT, (max(1, starts[-1]),))
        parts = {
            v.name: g.reshape(g.part(point, a, b), v.shape)
            for v, a, b in zip(variables, starts, starts[1:], strict=False)
        }
        return compiled(g.substitute([self.choice.log_weights], parts), point.size, gradient=False).bind({})

    def log_weights(self, values: Values) -> Array:
        points = np.hstack([values[name].reshape(len(values[name]), -1) for name in self._given] or [np.zeros((1, 1))])
        return self._weights.map(points)[0]

    def draw(self, values: Values, count: int, rng: np.random.Generator) -> Values:
        chosen = choose(self.log_weights(values), count, rng)
        if chosen.ndim == 1:
            return {name: states[chosen] for name, states in self.choice.states.items()}
        return {
            name: states.reshape(len(states), -1)[chosen, 0].reshape(count, *states.shape[1:])
            for name, states in self.choice.states.items()
        }


class _Filler:
    """Completes draws of the continuous unknowns with the discrete ones and the derived values."""

    def __init__(self, target: Target, layout: Layout) -> None:
        choosers = [Chooser(choice, target.coordinates.bound) for choice in target.choices]
        self._steps: list[Chooser | Threshold] = [*choosers, *target.thresholds]
        self._layout = layout
        weights = [choice.log_weights.size for choice in target.choices if choice.log_weights.unknowns]
        self._rows_at_once = max(1, _CHUNK_CELLS // max([layout.width, *weights]))

    def table(self, chains: int, draws: int, continuous: Callable[[slice], Values], rng: np.random.Generator) -> Array:
        table = self._layout.empty(chains, draws)
        rows = table.reshape(chains * draws, -1)
        for start in range(0, len(rows), self._rows_at_once):
            chunk = slice(start, start + self._rows_at_once)
            values = continuous(chunk)
            for step in self._steps:
                values |= step.draw(values, len(rows[chunk]), rng)
            self._layout.fill(rows[chunk], values)
        return table


class Direct:
    """For a model with only discrete unknowns."""

    problems: tuple[str, ...] = ()

    def __init__(self, target: Target, layout: Layout, settings: Settings, rng: np.random.Generator) -> None:
        self._filler, self._chains, self._rng = _Filler(target, layout), settings.chains, rng
        self.notes = target.notes
        if not np.isfinite(discrete_log_evidence(target)):
            raise no_start(target.coordinates, rng)

    def describe(self) -> str:
        return "drawn directly and independently"

    def restart(self, found: Diagnostics) -> None:
        return None

    def advance(self, draws: int) -> Batch:
        return Batch(self._filler.table(self._chains, draws, lambda chunk: {}, self._rng))


def discrete_log_evidence(target: Target) -> float:
    """Of a model with no continuous unknown."""
    return float(compiled([target.rest], 1, gradient=False).bind({})(np.zeros(1))[0])


class Nuts:
    def __init__(
        self, target: Target, layout: Layout, settings: Settings, rng: np.random.Generator, cores: int, progress: bool
    ) -> None:
        self._filler, self._rng, self._cores, self._progress = _Filler(target, layout), rng, cores, progress
        self._reshaped = self._walked = False
        prepared = (prepare_plainly if settings.plain else prepare)(target, settings.chains, rng)
        self._overlay, self._starts, self._z = prepared.overlay, prepared.starts, prepared.starts[:, None]
        self._known_problems, self._plateaus = prepared.problems, prepared.plateaus
        self._plan, self._settings = _first_plan(prepared, settings), settings
        self.notes, self.problems = (*prepared.overlay.survey.target.notes, *prepared.notes), prepared.problems

    def describe(self) -> str:
        return f"by NUTS after {self._plan.tune:,} tuning steps, aiming to accept {self._plan.target_accept:g}"

    def restart(self, found: Diagnostics) -> str | None:
        if ridges := self._ridges(found):
            self._overlay, self._starts, self._reshaped = ridges, dispersed_chains(ridges, len(self._starts)), True
            self._plan = _careful_plan(self._settings)
            return f"coordinates that follow the posterior's shape along {ridges.name}"
        if found.max_r_hat > APART:
            return None
        share, changes = self._plan.target_accept, []
        higher = [higher for higher in _ACCEPTANCES if higher > share]
        if found.divergences and higher and self._settings.target_accept is None:
            share = higher[0]
            changes.append(f"smaller steps, aiming to accept {share:g}")
        if isinstance(self._overlay, Overlay) and len(self._overlay.frames) == 1 and (changes or not self._reshaped):
            self._overlay, self._starts = refitted(self._overlay, self._z, warped=True)
            self._reshaped = True
            changes.append("coordinates fitted to those draws")
        if changes:
            self._plan = nuts.Plan(self._settings.tune or 500, 0, share)
        return ", and ".join(changes) or None

    def _ridges(self, found: Diagnostics) -> Ridges | None:
        """Sought once, when small changes will not do. They hold every chain and mode, so that none is lost."""
        overlay = self._overlay
        mild = found.kinds == {"divergences"} and found.divergences < _FEW_DIVERGENCES and not self._reshaped
        if mild or self._walked or not isinstance(overlay, Overlay):
            return None
        self._walked = True
        few = self._z[:, :: max(1, self._z.shape[1] // _HELD)]
        points = overlay.points(few.reshape(-1, few.shape[2]), self._rng)
        rival = refitted(overlay, self._z, warped=True)[0] if len(overlay.frames) == 1 else overlay
        peaks = [frame.shift for frame in overlay.frames if len(overlay.frames) > 1]
        return roundest(overlay.survey, np.vstack([points, *peaks]), rival)

    def advance(self, draws: int) -> Batch:
        plan, overlay, rng = replace(self._plan, draws=draws), self._overlay, self._rng
        survey, chains = overlay.survey, len(self._starts)
        with Progress("Sampling", chains * (plan.tune + draws)) as progress:
            seeds, report = rng.integers(2**63, size=chains), progress if self._progress else None
            run = nuts.run(overlay.density, self._starts, seeds, plan, self._cores, report)
        z = run.points.reshape(chains * draws, -1)

        coordinates, visits = survey.target.coordinates, np.zeros(len(self._plateaus))

        def continuous(chunk: slice) -> Values:
            points = overlay.points(z[chunk], rng)
            visits[:] += [plateau.count(points) for plateau in self._plateaus]
            return coordinates.constrain(points, survey.settings)

        table = self._filler.table(chains, draws, continuous, rng)
        missed = (plateau.problem(seen / len(z)) for plateau, seen in zip(self._plateaus, visits, strict=True))
        self.problems = (*self._known_problems, *filter(None, missed))
        step = min(1 + z.size // _CHUNK_CELLS, max(1, draws // 16))
        self._z = run.points[:, (draws - 1) % step :: step].copy()
        self._starts = self._z[:, -1]
        return Batch(table, run.statistics, overlay.cost * float(run.statistics["n_steps"].sum()))


def _careful_plan(settings: Settings) -> nuts.Plan:
    return nuts.Plan(settings.tune or 250, 0, settings.target_accept or 0.9)


def _first_plan(prepared: Prepared, settings: Settings) -> nuts.Plan:
    if settings.plain:
        return nuts.Plan(settings.tune or 1000, 0, settings.target_accept or 0.8)
    if not prepared.smooth:
        return _careful_plan(settings)
    # Three such steps cross a Normal. With one coordinate NUTS turns back early, so the first has to go further.
    longest = 2.0 if prepared.starts.shape[1] == 1 else 1.3
    return nuts.Plan(settings.tune or 100, 0, settings.target_accept or 0.8, longest_arc=longest)
