"""The exact answer as users hold it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_pp.data import read
from bayes_pp.errors import ImproperPosteriorError, NoExactAnswerError, require_probability
from bayes_pp.exact.inference import Inference, Marginals, general_derivation
from bayes_pp.exact.joint import Joint
from bayes_pp.exact.marginals import Marginal
from bayes_pp.exact.record import Derivation, Method
from bayes_pp.interrupts import safely_interrupted
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.draws import Layout
from bayes_pp.model.prediction import one_more
from bayes_pp.model.updating import with_more
from bayes_pp.report.sheet import Sheet, Shown

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from bayes_pp.api import Model
    from bayes_pp.report.formulas.explaining import Explanation
    from bayes_pp.report.table import Table


def exact_answer(model: Model, data: Any) -> Exact:
    names = model._program.data_names
    given = read(data, names)
    # Beside columns that the model does not use, an absent observation is more likely misspelt than left out.
    return Exact.of(model, model._bind(given, need_observations=len(given.select(names).names) < len(given.names)))


@dataclass(frozen=True, eq=False, repr=False)
class Exact(Shown):
    """A posterior found without random draws. With the observations left out of the data, it is the prior."""

    model: Model
    _bound: BoundModel
    log_evidence: float | None
    """None under an improper prior."""
    error: float
    """An estimate of the largest error in the log evidence and in the integrated unknowns' cdfs."""
    _inference: Inference = field(compare=False)

    @staticmethod
    def of(model: Model, bound: BoundModel, quick: bool = False) -> Exact:
        """If `quick`, it declines at once what would take more than about a second."""
        inference = Inference(bound.unknowns, bound.likelihood, quick=quick)
        try:
            solution = inference.solution
        except ImproperPosteriorError:
            if not bound.proper or not all(factor.law.discrete for factor in bound.likelihood):
                raise
            # A proper prior times probabilities has a finite total, however level a tail looks.
            raise NoExactAnswerError("a tail of this posterior falls too slowly to be integrated") from None
        return Exact(model, bound, solution.log_evidence if bound.proper else None, solution.error, inference)

    @cached_property
    def general(self) -> Derivation:
        """The derivation with each observation left as an unknown of its own name; see `bayes_pp.exact.record`."""
        return general_derivation(self._bound)

    @property
    def derivation(self) -> Derivation:
        return self._inference.solution.derivation if self._bound.likelihood else self.general

    @property
    def method(self) -> Method:
        """The last of "enumeration", "conjugate" and "quadrature" that it used."""
        return self.derivation.method

    @property
    def notes(self) -> tuple[str, ...]:
        absent = [name for name, variable in self._bound.observed.items() if variable.observed is None]
        notes = [*self._bound.notes, *(f"{name} is not in the data, so nothing is learnt from it." for name in absent)]
        if self.error > 2e-6:
            notes.append(f"With numbers of this size, rounding may leave an error of {self.error:.0e} in the answer.")
        return tuple(notes)

    @cached_property
    def posterior(self) -> Marginals:
        return Marginals(self._bound, self._inference)

    @cached_property
    def _before(self) -> Inference:
        return Inference(self._bound.unknowns, ()) if self._bound.likelihood else self._inference

    @cached_property
    def prior(self) -> Marginals:
        """Without whatever has an improper prior behind it."""
        return Marginals(self._bound, self._before)

    def predictive(self, name: str, new_data: Any = None) -> Any:
        """Of one more observation, or a derived value in its row: a `Marginal` or, for a vector, a `Joint`."""
        return self._one_more(self._inference, name, new_data)

    def prior_predictive(self, name: str, new_data: Any = None) -> Any:
        return self._one_more(self._before, name, new_data)

    def _one_more(self, inference: Inference, name: str, new_data: Any) -> Marginal | Joint:
        new = None if new_data is None else read(new_data, self._bound.program.data_names)
        prediction = one_more(self._bound, name, new, derived=True)
        inference, value = inference.with_new(prediction.fresh), prediction.targets[name]
        try:
            if name not in self._bound.observed:
                return inference.marginal(value, 0)
            variable = prediction.fresh[-1]
            return Joint(name, variable, inference) if variable.node.size > 1 else inference.drawn(variable, 0)
        except NoExactAnswerError as reason:
            raise NoExactAnswerError(f"a new {name} has no exact distribution: {reason.message}") from None

    def update(self, more: Any) -> Exact:
        """Given these data too. It equals the answer for all the data at once."""
        new = read(more, self._bound.program.data_names)
        begun = any(variable.observed is not None for variable in self._bound.observed.values())
        return exact_answer(self.model, with_more(self._bound, new) if begun else self._bound.data.merged(new))

    @safely_interrupted()
    def summary(self, probability: float = 0.95) -> pd.DataFrame:
        """The mean, sd, median and equal-tailed interval of each row that has an exact marginal.

        A moment that the integrator cannot vouch for is NaN here; asking the marginal itself says why.
        """
        import pandas as pd

        require_probability(probability)
        levels = np.array([0.5, (1 - probability) / 2, (1 + probability) / 2])
        rows = {}
        for name in Layout(self._bound).names:
            if name in self.posterior:
                with suppress(NoExactAnswerError):
                    marginal = self.posterior[name]
                    rows[name] = row = [np.nan, np.nan, *marginal.ppf(levels)]
                    row[0] = marginal.mean()
                    row[1] = marginal.std()
        return pd.DataFrame.from_dict(rows, orient="index", columns=["mean", "sd", "median", "lower", "upper"])

    @safely_interrupted()
    def table(
        self, kind: str = "update", name: str | None = None, *, dx: bool = False, digits: int = 3, rows: int = 40
    ) -> Table:
        """The "update" table, from prior to posterior, or the "likelihood" table, of hypotheses by outcomes.

        `name` picks the discrete unknown of the one, or the observed name of the other. `dx` writes continuous data
        with their dx. Of more hypotheses than `rows`, the least probable share a row.
        """
        from bayes_pp.report.tables import exact_table

        return exact_table(self, kind, name, dx, digits, rows)

    @safely_interrupted()
    def explain(self) -> Explanation:
        """How this answer follows from the model, step by step and in formulas."""
        from bayes_pp.report.formulas.explaining import explain

        return explain(self)

    @safely_interrupted()
    def plot(self, kind: str = "update", names: str | Sequence[str] | None = None) -> Figure:
        """Prior, scaled likelihood and posterior; or "predictive"; or "sequence", one observation at a time."""
        from bayes_pp.report.plots.answers import exact_plot

        return exact_plot(self, kind, names)

    def _sheet(self, whole: bool) -> Sheet:
        from bayes_pp.report.answers import exact_sheet

        return exact_sheet(self, whole)
