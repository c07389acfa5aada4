"""Update tables and likelihood tables. Those of numbers are made here; those of formulas need SymPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from bayes_pp.errors import NoExactAnswerError, SettingError
from bayes_pp.graph import Array
from bayes_pp.mcmc.settings import whole
from bayes_pp.report.hypotheses import MOST_STATES, Hypotheses, Outcomes, hypotheses, is_general
from bayes_pp.report.table import NO_SUM, UPDATE, Entry, Probability, Table

if TYPE_CHECKING:
    from bayes_pp.answer import Exact

MOST_NUMBERS = 3
_ONE = Probability(0.0)


def exact_table(exact: Exact, kind: str, name: str | None, dx: bool, digits: int, rows: int) -> Table:
    if kind not in ("update", "likelihood"):
        raise SettingError(f'a table is "update" or "likelihood", not {kind!r}', fix="Choose an unknown with name=.")
    if not isinstance(name, str | None):
        raise SettingError(f"name= must be a name in the model, but is {name!r}")
    digits, rows = whole("digits", digits, 1, 15), whole("rows", rows, 1, MOST_STATES)
    bound = exact._bound
    found = hypotheses(exact, name if kind == "update" else None)
    listed = found and found.likeliest(rows)
    if kind == "update" and listed and not is_general(bound):
        return _update(exact, listed, digits)
    if listed is None or listed.states is None:
        listed = None
        if (count := sum(variable.node.size for variable in bound.unknowns.values())) > MOST_NUMBERS:
            raise NoExactAnswerError(
                f"a row of formulas has room for {MOST_NUMBERS} unknown numbers, but this model has {count:,}",
                fix="Use explain() or summary().",
            )
    outcomes = Outcomes.of(bound, name) if kind == "likelihood" else _lone_observation(exact)
    if listed and listed.states and outcomes and outcomes.values is not None:
        masses = outcomes.log_masses(listed.states)
        if kind == "likelihood":
            return _likelihoods(listed, outcomes, masses, digits)
        if outcomes.complete and listed.complete:
            return _posteriors(listed, outcomes, masses, digits)

    from bayes_pp.report.formulas.tables import likelihood_table, update_table

    if kind == "likelihood":
        assert outcomes is not None
        return likelihood_table(exact, listed, outcomes, dx, digits)
    return update_table(exact, listed, dx, digits)


def _lone_observation(exact: Exact) -> Outcomes | None:
    sizes = [variable.node.size + variable.law.event_ndim for variable in exact._bound.observed.values()]
    return Outcomes.of(exact._bound, None) if sizes == [1] and is_general(exact._bound) else None


def _rest(log_shares: Array) -> float:
    """The logarithm of what these leave of 1."""
    left = -np.expm1(logsumexp(log_shares))
    return float(np.log(left)) if left > 1e-9 else -np.inf


def _update(exact: Exact, listed: Hypotheses, digits: int) -> Table:
    evidence = exact._inference.solution.log_evidence
    numerators = listed.log_prior + listed.log_likelihood
    columns = zip(listed.log_prior, listed.log_likelihood, numerators, numerators - evidence, strict=True)
    rows: list[list[Entry]] = [
        [name, *(Probability(float(log)) for log in logs)] for name, logs in zip(listed.names, columns, strict=True)
    ]
    if not listed.complete:
        prior, share = _rest(listed.log_prior), _rest(numerators - evidence)
        rows.append(["all others", Probability(prior), "", Probability(share + evidence), Probability(share)])
    rows.append(["total", _ONE, NO_SUM, Probability(evidence), _ONE])
    notes = ["Each likelihood is averaged over the prior of the other unknowns."] * (listed.states is None)
    if any(not factor.law.discrete and factor.value for factor in exact._bound.likelihood):
        notes.append("The data are continuous, so likelihoods, numerators and their total are densities.")
    return Table([f"hypothesis {listed.title}", *UPDATE], rows, True, digits, notes)


def _likelihoods(listed: Hypotheses, outcomes: Outcomes, masses: Array, digits: int) -> Table:
    rows: list[list[Entry]] = [
        [name, *map(Probability, logs.tolist()), *[Probability(_rest(logs))] * (not outcomes.complete)]
        for name, logs in zip(listed.names, masses, strict=True)
    ]
    header = [f"hypothesis {listed.title}", *outcomes.headings, *["any other"] * (not outcomes.complete)]
    notes = [*outcomes.notes, *["Less probable hypotheses are left out."] * (not listed.complete)]
    return Table(header, rows, False, digits, notes)


def _posteriors(listed: Hypotheses, outcomes: Outcomes, masses: Array, digits: int) -> Table:
    """The general answer: a posterior for each outcome that can happen."""
    numerators = listed.log_prior[:, None] + masses
    totals = logsumexp(numerators, axis=0)
    possible = np.flatnonzero(totals > -np.inf)
    shares = numerators[:, possible] - totals[possible]
    rows: list[list[Entry]] = [
        [name, *map(Probability, [float(prior), *logs.tolist()])]
        for name, prior, logs in zip(listed.names, listed.log_prior, shares, strict=True)
    ]
    rows.append(["total", *[_ONE] * (1 + len(possible))])
    header = [f"hypothesis {listed.title}", "prior", *(f"posterior if {outcomes.headings[i]}" for i in possible)]
    return Table(header, rows, True, digits)
