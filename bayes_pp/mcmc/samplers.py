"""Three ways to get draws, with one shape: NUTS, direct draws of discrete unknowns, and PyMC's compound step."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bayes_pp import graph as g
from bayes_pp import jit
from bayes_pp.graph import Array
from bayes_pp.mcmc import nuts
from bayes_pp.mcmc.lowering import POINT, compiled
from bayes_pp.mcmc.preparing import Prepared, prepare, prepare_plainly, refitted
from bayes_pp.mcmc.progress import Progress
from bayes_pp.mcmc.settings import Settings
from bayes_pp.mcmc.starts import no_start
from bayes_pp.mcmc.summation import Choice, choose
from bayes_pp.mcmc.target import Target, Values
from bayes_pp.model.draws import Layout

_CHUNK_CELLS = 2**19
_ACCEPTANCES = (0.95, 0.99, 0.999)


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

    def take_smaller_steps(self) -> str | None:
        """How the steps will be smaller from now on; None if they cannot be."""

    def describe(self) -> str:
        """The next batch's method, for the notes."""


@dataclass(frozen=True, eq=False)
class Chooser:
    """Draws one choice's unknowns, with weights from PyMC's density."""

    choice: Choice
    layout: Layout

    @cached_property
    def _given(self) -> list[str]:
        return sorted(self.choice.log_weights.unknowns)

    @cached_property
    def _weights(self) -> jit.Bound:
        variables = [self.layout.bound.unknowns[name] for name in self._given]
        starts = np.cumsum([0, *(variable.node.size for variable in variables)]).tolist()
        point = g.unknown(POINT, (max(1, starts[-1]),))
        parts = {
            v.name: g.reshape(g.part(point, a, b), v.shape)
            for v, a, b in zip(variables, starts, starts[1:], strict=False)
        }
        return compiled(g.substitute([self.choice.log_weights], parts), point.size, gradient=False).bind({})

    def log_weights(self, values: Values) -> Array:
        points = np.hstack([values[name].reshape(len(values[name]), -1) for name in self._given] or [np.zeros((1, 1))])
        weights = self._weights.map(points)[0]
        return np.where(np.isnan(weights), -np.inf, weights)

    def draw(self, values: Values, count: int, rng: np.random.Generator) -> Values:
        chosen = choose(self.log_weights(values), count, rng)
        if chosen.ndim == 1:
            return {name: states[chosen] for name, states in self.choice.states.items()}
        return {
            name: states.reshape(len(states), -1)[chosen, 0].reshape(count, *states.shape[1:])
            for name, states in self.choice.states.items()
        }


def _chunks(layout: Layout, choosers: list[Chooser], count: int) -> list[slice]:
    widest = max([layout.width, *(c.choice.log_weights.size for c in choosers if c.choice.log_weights.unknowns)])
    step = max(1, _CHUNK_CELLS // widest)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


class Direct:
    """For a model with only discrete unknowns."""

    problems: tuple[str, ...] = ()

    def __init__(self, target: Target, layout: Layout, settings: Settings, rng: np.random.Generator) -> None:
        self._layout, self._chains, self._rng = layout, settings.chains, rng
        self._choosers = [Chooser(choice, layout) for choice in target.choices]
        self.notes = target.notes
        if not np.isfinite(discrete_log_evidence(target)):
            raise no_start(target.coordinates, rng)

    def describe(self) -> str:
        return "drawn directly and independently"

    def take_smaller_steps(self) -> None:
        return None

    def advance(self, draws: int) -> Batch:
        table = self._layout.empty(self._chains, draws)
        rows = table.reshape(-1, table.shape[2])
        for chunk in _chunks(self._layout, self._choosers, len(rows)):
            values: Values = {}
            for chooser in self._choosers:
                values |= chooser.draw(values, chunk.stop - chunk.start, self._rng)
            self._layout.fill(rows[chunk], values)
        return Batch(table)


def discrete_log_evidence(target: Target) -> float:
    """Of a model with no continuous unknown."""
    return float(compiled([target.rest], 1, gradient=False).bind({})(np.zeros(1))[0])


class Nuts:
    def __init__(
        self, target: Target, layout: Layout, settings: Settings, rng: np.random.Generator, cores: int, progress: bool
    ) -> None:
        self._layout, self._rng, self._cores, self._progress = layout, rng, cores, progress
        self._choosers = [Chooser(choice, layout) for choice in target.choices]
        prepared = (prepare_plainly if settings.plain else prepare)(target, settings.chains, rng)
        self._overlay, self._starts, self._z = prepared.overlay, prepared.starts, prepared.starts[:, None]
        self._plan, self._settings = _first_plan(prepared, settings), settings
        self.notes, self.problems = (*target.notes, *prepared.notes), prepared.problems

    def describe(self) -> str:
        return f"by NUTS after {self._plan.tune:,} tuning steps, aiming to accept {self._plan.target_accept:g}"

    def take_smaller_steps(self) -> str | None:
        higher = [share for share in _ACCEPTANCES if share > self._plan.target_accept]
        if not higher or self._settings.target_accept is not None:
            return None
        self._overlay, self._starts = refitted(self._overlay, self._z)
        self._plan = replace(self._plan, target_accept=higher[0], tune=self._settings.tune or 500)
        return f"smaller steps, aiming to accept {higher[0]:g}"

    def advance(self, draws: int) -> Batch:
        plan, overlay, layout, rng = replace(self._plan, draws=draws), self._overlay, self._layout, self._rng
        survey, chains = overlay.survey, len(self._starts)
        table = layout.empty(chains, draws)
        with Progress("Sampling", chains * (plan.tune + draws)) as progress:
            seeds = rng.integers(2**63, size=chains)
            run = nuts.run(
                overlay.density, self._starts, seeds, plan, self._cores, progress if self._progress else None
            )
        rows, z = table.reshape(chains * draws, -1), run.points.reshape(chains * draws, -1)
        for chunk in _chunks(layout, self._choosers, len(rows)):
            values = survey.target.coordinates.constrain(overlay.points(z[chunk], rng), survey.settings)
            for chooser in self._choosers:
                values |= chooser.draw(values, chunk.stop - chunk.start, rng)
            layout.fill(rows[chunk], values)
        self._z = run.points[:, (draws - 1) % (step := max(1, draws // 16)) :: step].copy()
        self._starts = self._z[:, -1]
        cost = (survey.code.cost + 20 * z.shape[1] + 200) * len(overlay.frames)
        return Batch(table, run.statistics, cost * float(run.statistics["n_steps"].sum()))


def _first_plan(prepared: Prepared, settings: Settings) -> nuts.Plan:
    if settings.plain:
        return nuts.Plan(settings.tune or 1000, 0, settings.target_accept or 0.8)
    tune, acceptance = (100, 0.8) if prepared.smooth else (250, 0.9)
    return nuts.Plan(settings.tune or tune, 0, settings.target_accept or acceptance)
