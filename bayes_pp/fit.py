"""A fitted model as users hold it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_pp import limits
from bayes_pp.checks.diagnostics import Diagnostics
from bayes_pp.checks.statistics import Estimate
from bayes_pp.checks.wording import listing
from bayes_pp.data import Data, read
from bayes_pp.errors import DataError, DiagnosticWarning
from bayes_pp.graph import Array
from bayes_pp.interrupts import safely_interrupted
from bayes_pp.mcmc.progress import wanted
from bayes_pp.mcmc.sampled import Sampled
from bayes_pp.mcmc.settings import Settings, cores_of, seed_of, whole
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.draws import Draws, Layout
from bayes_pp.model.updating import with_more
from bayes_pp.posterior import asking, criticism, predicting
from bayes_pp.report.sheet import Sheet, Shown

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from bayes_pp.answer import Exact
    from bayes_pp.api import Model
    from bayes_pp.checks.agreement import Check
    from bayes_pp.checks.bridge import Evidence
    from bayes_pp.checks.loo import Loo

_LIBRARIES = ("bayes_pp", "pymc", "pytensor", "nutpie", "arviz", "llvmlite", "numpy", "scipy", "xarray")
_WORTH_COMPILING = 50_000_000
"""Draws times observations."""

UNTRUSTED = "Its draws should not be trusted."


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Shown):
    """Draws from a posterior, with the verdict on them. Made by `Model.fit` or `load`."""

    model: Model
    settings: Settings
    _sampled: Sampled
    _versions: dict[str, str] | None = field(default=None)
    """Of the libraries that drew it, if those were not this process's."""

    @staticmethod
    def _drawn(model: Model, bound: BoundModel, settings: Settings, cores: int, progress: bool | None) -> Fit:
        from bayes_pp.mcmc.sampling import sample

        return Fit(model, settings, sample(bound, settings, cores, wanted(progress)))

    def _warned(self) -> Fit:
        """Itself, after a warning to the user's caller if the draws should not be trusted."""
        if not self.diagnostics.ok:
            warnings.warn("\n".join(["Do not trust these draws.", *self.diagnostics.problems]), DiagnosticWarning, 4)
        return self

    @property
    def _draws(self) -> Draws:
        return self._sampled.draws

    @property
    def _bound(self) -> BoundModel:
        return self._draws.layout.bound

    @cached_property
    def _exact(self) -> Exact:
        from bayes_pp.answer import Exact

        return Exact.of(self.model, self._bound)

    @property
    def diagnostics(self) -> Diagnostics:
        return self._sampled.diagnostics

    @property
    def versions(self) -> dict[str, str]:
        """Of the libraries that made the draws."""
        from importlib.metadata import version

        return dict(self._versions or {name: version(name) for name in _LIBRARIES})

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data and the model, and each attempt at sampling."""
        statistics, names, heavy = self._sampled.statistics, self._draws.layout.names, []
        for moment, marked in (
            ("a mean", statistics.unsupported_mean),
            ("an sd", statistics.unsupported_sd & ~statistics.unsupported_mean),
        ):
            if rows := np.flatnonzero(marked).tolist():
                heavy.append(
                    f"The tails of {listing(rows, names.__getitem__)} are too heavy for the draws to give {moment} "
                    f"(Pareto k {statistics.pareto_k[rows].max():.2f}). Use the median and the interval."
                )
        return (*self._bound.notes, *self._sampled.notes, *heavy)

    @cached_property
    @safely_interrupted()
    def idata(self) -> xr.DataTree:
        """For ArviZ. Its predictive draws and log densities are computed when they are first read."""
        import xarray as xr

        from bayes_pp.posterior.trees import groups_on_request, kept_groups

        kept = kept_groups(self._draws, self._sampled.sample_stats)
        copies = {name: group.copy(deep=True) for name, group in kept.items()}
        return xr.DataTree.from_dict(copies | groups_on_request(self._draws, self.settings.seed))

    @safely_interrupted()
    def summary(self, probability: float = 0.95, interval: str = "eti") -> pd.DataFrame:
        """`lower` and `upper` hold this probability: with equal tails ("eti"), or where density is highest ("hdi")."""
        from bayes_pp.posterior.summary import summarise

        return summarise(self._draws, self._sampled.statistics, probability, interval)

    def draws(self, name: str) -> Array:
        """By chain and draw, for a row of the summary; for a whole vector, by its own axes after those."""
        return self._draws.decoded(str(name))

    def evaluate(self, expression: str) -> Array:
        """An expression in the model's notation, by chain and draw."""
        return asking.evaluate(expression, self._draws)

    def probability(self, condition: str) -> Estimate:
        """That a condition in the model's notation holds. Its Monte Carlo error is `.error`."""
        return asking.probability(condition, self._draws, self.diagnostics.min_ess_tail)

    def _new(self, data: Any) -> Data | None:
        return None if data is None else read(data, self._bound.program.data_names)

    @safely_interrupted()
    def predict(
        self,
        new_data: Any = None,
        *,
        names: str | Sequence[str] | None = None,
        rows: int | None = None,
        seed: int | None = None,
    ) -> xr.Dataset:
        """Posterior predictive draws for new rows or, with neither `new_data` nor `rows`, for the fitted ones.

        `names` asks for other things than those observed, such as an expected value. `rows` is how many to draw
        from a model that needs no new data.
        """
        from bayes_pp.posterior.trees import predictions

        request = self._request(new_data, names, rows)
        found = predictions(self._predicted(*request, seed), self._bound)
        notes = predicting.notes_on(self._bound, *request)
        return found.assign_attrs(notes=" ".join(notes)) if notes else found

    def _predicted(self, new_data: Any, names: Any, rows: int | None, seed: int | None) -> predicting.Named:
        return predicting.from_posterior(self._draws, *self._request(new_data, names, rows), seed_of(seed))

    def _request(self, new_data: Any, names: Any, rows: int | None) -> tuple[Data | None, list[str] | None, int | None]:
        if not self._bound.observed and (names is None or not np.size(names)):
            raise DataError("this model observes nothing, so there is nothing to predict")
        if names is not None:
            names = list(map(str, names if isinstance(names, Iterable) and not isinstance(names, str) else [names]))
        rows = None if rows is None else whole("rows", rows, 1, limits.SIZE)
        return self._new(new_data), names, rows

    def predictive_density(self, name: str, at: Any, new_data: Any = None) -> Estimate | Array:
        """The density, or probability, of one more observation. Where rows differ, `new_data` gives one."""
        return predicting.density(self._draws, name, at, self._new(new_data), self.settings.seed)

    @safely_interrupted()
    def check(self) -> Check:
        """The draws against the exact answer; "inconclusive" if there is none."""
        from bayes_pp.comparing import check_fit

        return check_fit(self)

    @safely_interrupted()
    def evidence(self) -> Evidence:
        """The log marginal likelihood, by bridge sampling."""
        from bayes_pp.mcmc.evidence import evidence

        return evidence(self._warned()._draws, np.random.default_rng([self.settings.seed, 1]))

    @safely_interrupted()
    def loo(self, name: str | None = None) -> Loo:
        """Leave-one-out cross-validation over every observation, or over those of one name."""
        found = criticism.leave_one_out(self._draws, self._sampled.statistics, name, self._evaluator(), cores_of())
        return found if self.diagnostics.ok else replace(found, problems=(UNTRUSTED, *found.problems))

    @safely_interrupted()
    def predictive_check(
        self, name: str | None = None, *, probability: float = 0.9, seed: int | None = None
    ) -> pd.DataFrame:
        """Statistics of the data beside those of data simulated from the fit."""
        seed = self.settings.seed if seed is None else seed_of(seed)
        return criticism.predictive_check(self._draws, name, probability, seed)

    @safely_interrupted()
    def sensitivity(self) -> pd.DataFrame:
        """How much each posterior depends on the priors, and on the data, by power scaling."""
        return criticism.prior_sensitivity(self._draws, self._evaluator())

    def _evaluator(self) -> asking.Evaluator:
        """What computes the likelihood at every draw soonest."""
        if self._draws.count * sum(prod(factor.shape) for factor in self._bound.likelihood) < _WORTH_COMPILING:
            return asking.at_draws
        from bayes_pp.mcmc.terms import compiled_at_draws

        return compiled_at_draws

    @safely_interrupted()
    def update(
        self, more_data: Any, *, seed: int | None = None, cores: int | None = None, progress: bool | None = None
    ) -> Fit:
        """The posterior given these data too, with this fit's settings. It equals one batch of all the data."""
        settings = self.settings if seed is None else replace(self.settings, seed=seed_of(seed))
        bound = self.model._bind(with_more(self._bound, self._new(more_data) or Data()))
        return Fit._drawn(self.model, bound, settings, cores_of(cores), progress)._warned()

    @safely_interrupted()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `load` and ArviZ both open. An older file is replaced only by a whole one."""
        from bayes_pp.storage import save

        save(self, path)

    @safely_interrupted()
    def plot(self, kind: str | None = None, names: str | Sequence[str] | None = None) -> Figure:
        """The draws over the exact density if that is quick to get, else alone.

        The other kinds are "exact", "marginals", "predictive", "replicates", "error", "pair", "trace", "rank" and
        "forest". `names` chooses among unknowns, their elements or, for predictions, observed names.
        """
        from bayes_pp.report.plots.fitted import fit_plot

        return fit_plot(self, kind, names)

    def _sheet(self, whole: bool) -> Sheet:
        from bayes_pp.report.results import fit_sheet

        return fit_sheet(self, whole)

    def __reduce__(self) -> tuple[Any, ...]:
        """For executors, which send results between processes."""
        sampled = self._sampled
        run = (sampled.draws.table, sampled.sample_stats, sampled.notes, sampled.problems)
        return _received, (self.model, self._bound.data, self.settings, self._versions, *run)


def _received(model: Model, data: Data, settings: Settings, versions: Any, table: Array, *run: Any) -> Fit:
    sample_stats, notes, problems = run
    draws = Draws(Layout(model._bind(data)), table)
    return Fit(model, settings, Sampled.judged(draws, sample_stats, notes, problems, 1), versions)
