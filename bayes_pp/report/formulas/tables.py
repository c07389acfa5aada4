"""Update tables and likelihood tables whose cells are formulas."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.report.formulas.printing import Formula, formula, joined, words, written
from bayes_pp.report.formulas.translation import Expr, NoFormula, Translator, number
from bayes_pp.report.formulas.updating import Updating, gathered, symbol
from bayes_pp.report.hypotheses import Hypotheses, Outcomes
from bayes_pp.report.markup import Math
from bayes_pp.report.table import NO_SUM, UPDATE, Entry, Table

if TYPE_CHECKING:
    from bayes_pp.answer import Exact

_ONE = formula(sp.S.One)


def _continuous(updating: Updating) -> list[Expr]:
    """The last of a Dirichlet's shares follows from the others."""
    own = updating.bound.unknowns.items()
    last = [s for name, v in own if v.law.family.name == "Dirichlet" for s in updating.symbols[name][..., -1].flat]
    return [each for each in updating.unknowns if not each.is_integer and each not in last]


def _data_differentials(updating: Updating) -> list[Expr]:
    """One dx stands for all the rows of a name."""
    names = (factor.name for factor in updating.factors if factor.value is not None and not factor.law.discrete)
    return [sp.Symbol(name) for name in dict.fromkeys(names)]


def _under_each(updating: Updating, listed: Hypotheses) -> Iterator[Translator]:
    assert listed.states is not None
    for i in range(len(listed.names)):
        own = {name: np.frompyfunc(number, 1, 1)(values[i]) for name, values in listed.states.items()}
        yield updating.translator.given(own)


def update_table(exact: Exact, listed: Hypotheses | None, dx: bool, digits: int) -> Table:
    updating = Updating(exact)
    data = _data_differentials(updating) if dx else []
    if listed is not None:
        return _by_hypothesis(updating, listed, data, digits)
    own = _continuous(updating)
    row: list[Entry] = [
        joined(map(written, updating.unknowns), ", "),
        formula(updating.prior, own),
        formula(updating.likelihood, data),
        formula(updating.numerator, [*own, *data]),
        formula(updating.posterior, own),
    ]
    total: list[Entry] = [
        "total",
        _ONE if exact._bound.proper else NO_SUM,
        NO_SUM,
        formula(updating.evidence, data),
        _ONE,
    ]
    return Table(["hypothesis", *UPDATE], [row, total], True, digits, updating.notes)


def _by_hypothesis(updating: Updating, listed: Hypotheses, data: list[Expr], digits: int) -> Table:
    """Discrete hypotheses, with the observation left as a symbol."""
    try:
        likelihoods = [updating.product(updating.factors, each) for each in _under_each(updating, listed)]
    except NoFormula:
        raise NoExactAnswerError("this likelihood has no short formula", fix="Give the observations.") from None
    priors = [number(np.exp(log), 1e-12) for log in listed.log_prior]
    numerators = [gathered(pair, []) for pair in zip(priors, likelihoods, strict=True)]
    evidence = updating.unwritten_evidence
    rows: list[list[Entry]] = [
        [name, formula(prior), formula(likelihood, data), formula(numerator, data), formula(numerator / evidence)]
        for name, prior, likelihood, numerator in zip(listed.names, priors, likelihoods, numerators, strict=True)
    ]
    rows.append(["total", _ONE, NO_SUM, formula(evidence, data), _ONE])
    notes = [f"{written(evidence)} is the sum of the numerators."]
    notes += ["Less probable hypotheses are left out."] * (not listed.complete)
    return Table([f"hypothesis {listed.title}", *UPDATE], rows, True, digits, notes)


def likelihood_table(exact: Exact, listed: Hypotheses | None, outcomes: Outcomes, dx: bool, digits: int) -> Table:
    updating, name = Updating(exact), outcomes.variable.name
    x = symbol(name, outcomes.variable)
    values = [] if outcomes.values is None else [g.data(value) for value in outcomes.values]
    header: list[str | Math] = [*outcomes.headings]
    if outcomes.values is None or not outcomes.complete:
        values.append(g.unknown("~outcome", ()))
        header.append(joined([words("any "), written(x)], ""))

    def cells(translator: Translator) -> list[Formula]:
        products = (updating.product([outcomes.factor(v)], translator.given({"~outcome": x})) for v in values)
        try:
            return [formula(each, [x] * (dx and outcomes.values is None)) for each in products]
        except NoFormula:
            raise NoExactAnswerError(f"the likelihood of {name} has no short formula") from None

    if listed is None:
        row: list[Entry] = [joined(map(written, updating.unknowns), ", "), *cells(updating.translator)]
        return Table(["hypothesis", *header], [row], False, digits, outcomes.notes)
    rows: list[list[Entry]] = [
        [each, *cells(under)] for each, under in zip(listed.names, _under_each(updating, listed), strict=True)
    ]
    return Table([f"hypothesis {listed.title}", *header], rows, False, digits, outcomes.notes)
