"""Draws against an exact answer, and fits against each other."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_pp.checks.agreement import Check, compare_draws
from bayes_pp.checks.loo import rank_by_evidence, rank_by_loo
from bayes_pp.checks.wording import listing
from bayes_pp.data import Data
from bayes_pp.data.dataset import snapshot
from bayes_pp.errors import (
    DataError,
    DiagnosticWarning,
    ImproperPosteriorError,
    ModelError,
    NoExactAnswerError,
    SettingError,
)
from bayes_pp.fit import UNTRUSTED, Fit
from bayes_pp.graph import Array
from bayes_pp.model.bound import BoundModel, Variable
from bayes_pp.posterior import criticism, pointwise
from bayes_pp.posterior.asking import decoded

if TYPE_CHECKING:
    import pandas as pd

    from bayes_pp.answer import Exact


def check(draws: Any, exact: Exact) -> Check:
    """Do these draws agree with the exact answer?

    They may come from any sampler: a Fit, a DataTree in ArviZ's schema, or arrays of (chain, draw) by name.
    An array under an observed name is taken for predictive draws of one further observation.
    """
    from bayes_pp.answer import Exact
    from bayes_pp.posterior.foreign import read_draws

    if not isinstance(exact, Exact):
        raise SettingError("check takes the draws first, and then the result of model.exact(data)")
    if isinstance(draws, Fit):
        return _own(draws, exact)
    given = read_draws(draws, exact._bound)
    items = {f"predictive {name}": (array, exact.predictive(name)) for name, array in given.predictions.items()}
    absent = [name for name in exact._bound.elements if name not in given.elements]
    left_out, problems = f"There are no draws of {listing(absent)}", given.problems
    if absent and given.strangers:  # likelier a slip in a name than a choice
        problems += (f"{left_out}, and the model has no {listing(given.strangers)}.",)
    found = _compared(given.elements, items, exact, problems, given.strangers)
    return replace(found, reason=f"{found.reason} {left_out}.") if absent and left_out not in found.reason else found


def check_fit(fit: Fit) -> Check:
    try:
        return _own(fit, fit._exact)
    except NoExactAnswerError as error:
        verdict, reason = "inconclusive", f"There is nothing to compare the draws with: {_in_one_line(error.message)}"
    except ImproperPosteriorError as error:
        verdict, reason = "fail", f"No draws can be right: {error.message}"
    return replace(compare_draws({}, problems=fit.diagnostics.problems), verdict=verdict, reason=reason)  # type: ignore[arg-type]


def _in_one_line(message: str) -> str:
    first, *reasons = (line.strip() for line in message.splitlines())
    return " ".join([first.removesuffix(":") + ".", *(f"By {reason.rstrip('.')}." for reason in reasons)])


def _compared(
    elements: Mapping[str, Array],
    predictives: Mapping[str, tuple[Array, Any]],
    exact: Exact,
    problems: Sequence[str],
    skipped: Sequence[str],
) -> Check:
    items, skipped = {}, list(skipped)
    for name, array in elements.items():
        try:
            items[name] = array, exact.posterior[name]
        except (KeyError, NoExactAnswerError):
            skipped.append(name)
    return compare_draws(items | dict(predictives), problems=problems, skipped=skipped)


def _own(fit: Fit, exact: Exact) -> Check:
    bound, predictives, skipped = fit._bound, {}, []
    elements = {name: fit.draws(name) for name in bound.elements}
    for name in bound.observed:
        try:
            predictives[f"predictive {name}"] = predictive_pair(fit, exact, name)
        except (KeyError, DataError, ModelError, NoExactAnswerError):
            skipped.append(f"predictive {name}")
    return _compared(elements, predictives, exact, fit.diagnostics.problems, skipped)


def predictive_pair(fit: Fit, exact: Exact, name: str) -> tuple[Array, Any]:
    """Draws of one further observation like the first, and its exact distribution."""
    row = first_row(fit._bound, fit._bound.observed[name])
    marginal = exact.predictive(name, new_data=row)
    draws = fit._predicted(row, name, 1, fit.settings.seed)[name][1]
    if draws.shape[2:] != (1,):
        raise NoExactAnswerError(f"one observation of {name} is several numbers")
    if (np.abs(draws) > 1e280).any():  # a stand-in for "never", as under a rate of zero
        raise NoExactAnswerError(f"some draws of {name} are beyond any number")
    return draws[:, :, 0], marginal


def first_row(bound: BoundModel, variable: Variable) -> Data:
    """The covariates of the first observation that is not missing."""
    used = pointwise.used_rows(variable)
    row = int(np.unravel_index(used[0], variable.batch_shape)[0]) if len(used) and variable.batch_shape else 0
    columns = filter(None, map(bound.data.find, sorted(bound.row_columns - set(bound.observed))))
    return snapshot(
        (replace(c, values=c.values[min(row, c.shape[0] - 1)][None], lines=None) for c in columns if c.shape), ()
    )


def compare(fits: Mapping[str, Fit], by: str = "loo", *, name: str | None = None) -> pd.DataFrame:
    """Fits of the same observations, best first: by "loo", or by "evidence" with Bayes factors.

    By LOO, `name` picks one of several observed names.
    """
    if by not in ("loo", "evidence") or (by == "evidence" and name is not None):
        raise SettingError(f'by= must be "loo" or, without name=, "evidence", but is {by!r}')
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise SettingError("compare takes fits by name", fix='Write bp.compare({"pooled": a, "by county": b}).')
    # The evidence is also of the known cells of an imputed column.
    (first, expected), *others = (
        (key, [*criticism.observed(fit._bound, name), *(_by_name(fit._bound.imputed) if by == "evidence" else ())])
        for key, fit in fits.items()
    )
    for key, variables in others:
        if len(variables) != len(expected) or not all(map(_same_observations, variables, expected)):
            shown = [
                ", ".join(f"{len(pointwise.used_rows(v)):,} of {v.name}" for v in vs) for vs in (expected, variables)
            ]
            raise DataError(
                f"{first} and {key} were fitted to different observed data ({shown[0]} against {shown[1]})",
                fix="Observe the same values, in the same order and on the same scale: LogNormal on y, not log(y).",
            )
    if by == "loo":
        return rank_by_loo({key: fit.loo(name) for key, fit in fits.items()})
    with warnings.catch_warnings(action="ignore", category=DiagnosticWarning):
        table = rank_by_evidence({key: fit.evidence() for key, fit in fits.items()})
    doubts = ["" if fits[key].diagnostics.ok else f"{UNTRUSTED} " for key in table.index]
    return table.assign(warning=[(doubt + own).strip() for doubt, own in zip(doubts, table["warning"], strict=True)])


def _by_name(variables: Mapping[str, Variable]) -> list[Variable]:
    return [variables[name] for name in sorted(variables)]


def _same_observations(first: Variable, second: Variable) -> bool:
    return len(first.likelihood) == len(second.likelihood) and all(
        np.array_equal(one, other) for one, other in zip(_facts(first), _facts(second), strict=True)
    )


def _facts(variable: Variable) -> list[Any]:
    """All that was observed: values, which rows are censored and where, and weights."""
    used = pointwise.used_rows(variable)
    facts: list[Any] = []
    for factor in variable.likelihood:
        event = factor.value.shape[factor.value.ndim - factor.law.event_ndim :] if factor.value else ()
        for node, own in ((factor.value, event), (factor.low, ()), (factor.high, ()), (factor.weight, ())):
            array = np.broadcast_to(node.array, (*factor.shape, *own)).ravel() if node else np.empty(0)
            facts.append(decoded(array, variable.labels) if variable.labels and node is factor.value else array)
        facts.append(np.arange(len(used)) if factor.rows is None else np.searchsorted(used, factor.rows))
    return facts
