"""The sheet of an exact answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_pp.checks.wording import listing, rounded
from bayes_pp.errors import Error, NoExactAnswerError
from bayes_pp.exact.marginals import Marginal
from bayes_pp.exact.target import at_most
from bayes_pp.model.draws import Layout
from bayes_pp.report.hypotheses import is_general
from bayes_pp.report.markup import from_log
from bayes_pp.report.results import QUANTILES, abridged, left_out
from bayes_pp.report.sheet import Block, Grid, Headline, Paragraph, Sheet, bullets, figure

if TYPE_CHECKING:
    from bayes_pp.answer import Exact

_METHODS = {"enumeration": "enumeration", "conjugate": "conjugate updating", "quadrature": "quadrature"}
_LONGEST_FORM = 90
_SECONDS = 5


def _form(marginal: Marginal) -> str:
    """Its family and named parameters, if it has them."""
    return shown if getattr(marginal, "closed_form", None) and len(shown := repr(marginal)) <= _LONGEST_FORM else ""


def closed_forms(exact: Exact, names: Sequence[str]) -> dict[str, str]:
    found = {}
    for name in names:
        with suppress(NoExactAnswerError):
            found[name] = _form(exact.posterior[name])
    return {name: form for name, form in found.items() if form}


def _probability_row(name: str, probability: float) -> list[str]:
    return [f"P({name})", figure(probability), *[""] * (len(QUANTILES) + 2)]


def _row(name: str, marginal: Marginal) -> list[str]:
    ends = marginal.ppf(np.array(list(QUANTILES.values())))

    def cell(value: float) -> str:
        # Four digits of the spread, however far from zero it lies.
        spread = float(ends[-1] - ends[0]) or abs(value)
        return "0" if abs(value) < 1e-9 * spread < np.inf else rounded(value, spread / 4000)

    quantiles = [figure(end, 6) if marginal.discrete else cell(end) for end in ends]
    try:
        moments = [cell(marginal.mean()), figure(marginal.std())]
    except NoExactAnswerError:
        moments = ["", ""]
    return [name, *moments, *quantiles, _form(marginal)]


def _prediction_rows(title: str, find: Callable[[str], Any], name: str, brief: bool) -> list[list[str]]:
    with suppress(Error):  # rows differ, or a prior is improper
        if isinstance(marginal := find(name), Marginal):
            if marginal.labels is None:
                return [_row(f"{title} {name}", marginal)]
            labels = marginal.labels[: 6 if brief else None]
            return [_probability_row(f"{title} {name} = {label}", marginal.pmf(label)) for label in labels]
    return []


def exact_sheet(exact: Exact, whole: bool) -> Sheet:
    bound = exact._bound
    layout, general = Layout(bound), is_general(bound)
    shown = range(len(layout.names)) if whole else abridged(layout.names)
    shares = layout.share_rows
    found, lacking = {}, []
    with at_most(_SECONDS):
        for row in dict.fromkeys([*abridged(layout.names), *shown]):
            name = layout.names[row]
            try:
                marginal = exact.posterior[name]
                found[row] = _probability_row(name, marginal.mean()) if row in shares else _row(name, marginal)
            except NoExactAnswerError:
                lacking.append(name)
    rows = [found[row] for row in sorted(found)]
    slow = [layout.names[row] for row in shown if row not in found and layout.names[row] not in lacking]
    with at_most(_SECONDS):
        for name in bound.observed:
            rows += _prediction_rows("prior predictive" if general else "predictive", exact.predictive, name, not whole)
    notes = [f"There is no exact marginal of {listing(lacking)}."] if lacking else []
    notes += [f"Left out to save time, but given by summary() or --json: {listing(slow)}."] if slow else []
    header = ["", "mean", "sd", *QUANTILES, "closed form"]
    grid = Grid(header, rows, (0, len(header) - 1)).filled() if rows else None
    return Sheet(
        *(_general(exact) if general else [Headline(f"Exact, by {_METHODS[exact.method]}.", _evidence(exact), "pass")]),
        grid,
        left_out(len(shown), len(layout.names)),
        bullets([*exact.notes, *notes]),
    )


def _evidence(exact: Exact) -> str:
    words = "A prior is improper, so there is no evidence."
    if exact.log_evidence is not None:
        words = f"The evidence is {from_log(exact.log_evidence, 4)}, and its logarithm {exact.log_evidence + 0.0:.6g}."
    return words + f" The numerical error is about {exact.error:.0e}." * (exact.method == "quadrature")


def _general(exact: Exact) -> list[Block]:
    from bayes_pp.report.formulas.explaining import general_answer

    blocks = general_answer(exact)
    detail = f"For any {listing(list(exact._bound.observed))}:" if blocks else "No formula covers every observation."
    headline = Headline(f"The general answer, by {_METHODS[exact.method]}.", detail, "pass" if blocks else None)
    return [headline, *blocks, Paragraph("Before anything is observed:")]
