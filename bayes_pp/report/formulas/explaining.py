"""An exact answer, step by step."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sympy as sp

from bayes_pp.checks.wording import listing
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.exact import conjugate
from bayes_pp.exact.record import Declined, Step, Update
from bayes_pp.report.answers import closed_forms
from bayes_pp.report.formulas.laws import DENSITIES, Named, named, simplified
from bayes_pp.report.formulas.printing import Formula, bracketed, formula, joined, words, written
from bayes_pp.report.formulas.translation import Expr, NoFormula
from bayes_pp.report.formulas.updating import Updating, gathered
from bayes_pp.report.markup import Math
from bayes_pp.report.sheet import Block, Bullets, Equation, Grid, Headline, Paragraph, Sheet
from bayes_pp.report.tables import MOST_NUMBERS

if TYPE_CHECKING:
    from bayes_pp.answer import Exact

_MOST_ELEMENTS = 12
_GIVEN = Math(" | ", r" \mid ")
_FOLLOWS = Math(" ~ ", r" \sim ")
_PROPORTIONAL = Math(" ∝ ", r" \propto ")


@dataclass(frozen=True, repr=False)
class Explanation:
    """Text when printed, and typeset in a notebook. It also holds the closed forms that it arrives at."""

    _sheet: Sheet
    posterior: Mapping[str, Named]
    """By the names of a summary's rows."""
    predictive: Mapping[str, Named]
    """By observed name."""
    evidence: Formula | None

    def __repr__(self) -> str:
        return self._sheet.text()

    def _repr_markdown_(self) -> str:
        return self._sheet.markdown()


def _line(*parts: Math | str) -> Equation:
    return Equation(joined((words(part) if isinstance(part, str) else part for part in parts), ""))


def _equal(*sides: Math | str) -> Equation:
    return Equation(joined((words(side) if isinstance(side, str) else side for side in sides), " = ", "="))


def _posteriors(updating: Updating) -> dict[str, Named]:
    """Each element that a conjugate update leaves in closed form."""
    found = {}
    for step in updating.exact.derivation.steps:
        if step.kind != "kernel" or step.given & updating.bound.unknowns.keys():
            continue
        for name in step.laws.keys() & updating.bound.unknowns.keys():
            for i, element in enumerate(updating.bound.unknowns[name].element_names()[:_MOST_ELEMENTS]):
                with suppress(NoFormula):
                    found[element] = named(step.laws[name], updating.translator, i)
    return found


def _statement(updating: Updating, name: str, law: Named) -> Equation:
    observed = joined(map(written, map(sp.Symbol, updating.bound.observed)), ", ")
    return _line(written(sp.Symbol(name)), *(_GIVEN, observed) * bool(observed.text), _FOLLOWS, law.math)


def _predictives(updating: Updating) -> dict[str, Named]:
    if (step := updating.step) is None:
        return {}
    found = {name: updating.predictive(name, step.laws[step.names[0]]) for name in updating.bound.observed}
    return {name: law for name, law in found.items() if law is not None}


def general_answer(exact: Exact) -> list[Block]:
    """The posterior as a formula in the observations; empty if there is none."""
    updating = Updating(exact)
    if found := _posteriors(updating):
        return [
            *(_statement(updating, *each) for each in found.items()),
            *_predictive(updating, _predictives(updating)),
        ]
    with suppress(NoExactAnswerError):
        if exact.method == "enumeration":
            table = exact.table(rows=_MOST_ELEMENTS)
            return [table._grid, *map(Paragraph, table.notes)]
    return []


def explain(exact: Exact) -> Explanation:
    updating, bound = Updating(exact), exact._bound
    posterior, predictive = _posteriors(updating), _predictives(updating)
    few = sum(variable.node.size for variable in bound.unknowns.values()) <= MOST_NUMBERS
    in_formulas = few and not any(variable.law.discrete for variable in bound.unknowns.values())
    sections = {
        "Multiply the prior by the likelihood.": _numerator(updating, in_formulas),
        "Recognise the kernel.": _kernel(updating) if updating.step else _steps(exact),
        "Read off the posterior.": _posterior(updating, posterior),
        "Add up what is left." if exact.derivation.steps else "Add up the numerator.": _left_over(exact),
        "The evidence is the numerator's total.": _evidence(updating, in_formulas),
        "Predict, by averaging the likelihood over the posterior.": _predictive(updating, predictive),
    }
    blocks: list[Block] = []
    for i, (title, own) in enumerate(((t, own) for t, found in sections.items() if (own := list(found))), 1):
        blocks += [Headline(f"{i}. {title}"), *own]
    evidence = formula(updating.evidence) if bound.proper and (in_formulas or not updating.general) else None
    return Explanation(Sheet(*blocks), posterior, predictive, evidence)


def _numerator(updating: Updating, in_formulas: bool) -> Iterator[Block]:
    if not in_formulas:
        yield Paragraph("That is the Bayes numerator. The posterior is the numerator over its total.")
        return
    yield _equal("prior", written(updating.prior))
    yield _equal("likelihood", written(updating.likelihood))
    yield _equal("Bayes numerator", written(updating.numerator))
    yield from map(Paragraph, updating.notes)


def _kernel(updating: Updating) -> Iterator[Block]:
    step, (x,) = updating.step, updating.unknowns
    assert step is not None
    update, letter = step.updates[0], written(x)
    if len(step.updates) > 1:
        yield Paragraph(
            f"The prior is a mixture, and each of its {len(step.updates)} parts is updated as if it stood alone. "
            "Each weight is then multiplied by that part's own evidence, and the weights are scaled to sum to 1."
        )
        return
    try:
        prior, after = (
            [simplified(updating.translator.one(n)) for n in each] for each in (update.prior, update.posterior)
        )
        gained = {key: simplified(updating.translator.one(node)) for key, node in update.gained.items()}
    except NoFormula:
        yield from _steps(updating.exact)
        return
    family = update.kernel.form.name
    if update.kernel is conjugate.NORMAL:
        yield from _square(x, prior, gained, after)
    elif not after:
        yield Paragraph(
            "The numerator is constant in ", letter, " wherever it is not zero, so the posterior is Uniform."
        )
    else:
        yield Paragraph("Factors without ", letter, f" do not change the shape. What remains has that of a {family}:")
        letters = [sp.Symbol(name, positive=True) for name in update.kernel.parameters]
        shapes = (written(_shape(step, update, x, each, updating)) for each in (after, letters))
        yield _line("numerator", _PROPORTIONAL, joined(shapes, " = ", "="))
        yield Paragraph("So each parameter is the prior's, plus what the data add:")
        for name, before, now in zip(update.kernel.parameters, prior, after, strict=True):
            yield _equal(name, _plus(before, sp.expand(now - before)), written(now))
    if step.laws[step.names[0]][0].truncated:
        yield Paragraph("Only part of its range is allowed, so it is cut off there and scaled up to a total of 1.")


def _plus(first: Expr, second: Expr) -> Math:
    shown = written(second)
    plain = not second.is_Add and not shown.text.startswith("−")
    return joined([written(first), shown if plain else bracketed(shown)], " + ")


def _shape(step: Step, update: Update, x: Expr, parameters: list[Expr], updating: Updating) -> Expr:
    """The kernel's density, less its constant."""
    fixed = [updating.translator.one(node) for node in step.laws[step.names[0]][0].parameters[len(parameters) :]]
    whole = gathered([DENSITIES[update.kernel.form.name](x, *parameters, *fixed)], [])
    return whole.as_independent(x, as_Add=False)[1]


def _square(x: Expr, prior: list[Expr], gained: Mapping[Any, Expr], after: list[Expr]) -> Iterator[Block]:
    pairs = [(prior[1], prior[0]), (gained["precision"], gained["mean"])]
    tilt = gained.get(1, sp.S.Zero)
    exponent = sp.Add(*(-precision * (x - mean) ** 2 / 2 for precision, mean in pairs), tilt * x)
    yield Paragraph("The exponent is a quadratic in ", written(x), ", so the posterior is Normal. Complete the square:")
    completed = written(-after[1] * (x - after[0]) ** 2 / 2)
    yield _equal(written(exponent), joined([completed, words("a constant")], " + "))
    yield Paragraph("Precisions (one over the variances) add, and they weigh the prior's mean against the data's:")
    yield _equal("precision", _plus(prior[1], gained["precision"]), written(after[1]))
    products = [joined(map(_factor, pair), " × ", r"\times") for pair in pairs if pair[0] != 0]
    top, bottom = joined([*products, *[_factor(tilt)] * (tilt != 0)], " + "), _factor(after[1])
    share = Math(f"({top.text})/{bottom.text}", f"\\frac{{{top.latex}}}{{{written(after[1]).latex}}}")
    yield _equal("mean", share, written(after[0]))


def _factor(value: Expr) -> Math:
    shown = written(value)
    return bracketed(shown) if any(sign in shown.text for sign in "+−/") else shown


def _steps(exact: Exact) -> Iterator[Block]:
    lines = []
    for step in exact.derivation.steps:
        given = sorted(step.given & exact._bound.unknowns.keys())
        line = f"Given {listing(given)}, {step.description}" if given else step.description
        if step.kind == "gaussian":
            line += ": the logarithm of the numerator is a quadratic, and completing its square integrates it out"
        elif step.kind == "kernel":
            line += f", {step.updates[0].kernel.shape}, whose integral over x is known"
        lines.append(f"{line}.")
    if lines:
        yield Bullets(lines)


def _posterior(updating: Updating, found: Mapping[str, Named]) -> Iterator[Block]:
    yield from (_statement(updating, name, law) for name, law in found.items())
    if found and any(u.kernel is conjugate.DIRICHLET for s in updating.exact.derivation.steps for u in s.updates):
        yield Paragraph("Together, shares are Dirichlet, with each one's a as its concentration.")
    if updating.step and found and len(updating.step.updates) == 1:
        yield _equal("posterior", written(updating.posterior))
    if updating.general or not updating.exact.derivation.steps:
        return
    done = {name for step in updating.exact.derivation.steps if step.kind != "sum" for name in step.names}
    elements = [
        e for name, variable in updating.bound.unknowns.items() if name in done for e in variable.element_names()
    ]
    others = [name for name in elements[:_MOST_ELEMENTS] if name not in found]
    if rows := [[name, form] for name, form in closed_forms(updating.exact, others).items()]:
        yield Grid(["", "posterior"], rows, (0, 1))
    if len(elements) > _MOST_ELEMENTS:
        yield Paragraph(f"The other {len(elements) - _MOST_ELEMENTS:,} elements follow in the same way.")


def _reason(declined: Declined) -> str:
    """The engine lists statistics of "x", which here would be taken for the data."""
    start, mixes, statistics = declined.reason.partition(" mixes ")
    own = re.sub(r"\bx\b(\^1\b(?!\.))?", lambda _: declined.name, statistics)
    return f"For {declined.name}, {start}{mixes}{own}."


def _left_over(exact: Exact) -> Iterator[Block]:
    derivation, done = exact.derivation, bool(exact._bound.likelihood)
    if derivation.integrated:
        yield Paragraph(f"There is no closed form for {listing(derivation.integrated)}.")
        if reasons := dict.fromkeys(map(_reason, derivation.declined)):
            yield Bullets(list(reasons))
        names = listing([*derivation.integrated, *derivation.summed])
        yield Paragraph(
            f"So the numerator was integrated over {names} numerically, by quadrature, with no random draws. "
            f"Its error is estimated at {exact.error:.0e}."
            if done
            else f"Given the observations, the numerator would be integrated over {names} numerically, by quadrature."
        )
    elif derivation.summed:
        yield Paragraph(f"The values of {listing(derivation.summed)} can be listed, so the total is a sum over them.")
        with suppress(NoExactAnswerError):
            table = exact.table(rows=_MOST_ELEMENTS)
            yield table._grid
            yield from map(Paragraph, table.notes)


def _evidence(updating: Updating, in_formulas: bool) -> Iterator[Block]:
    exact = updating.exact
    if exact.log_evidence is None:
        yield Paragraph("But a prior is improper, so that total is no probability, and there is no evidence.")
    elif not updating.general:
        shown = written(updating.evidence)
        decimal = written(updating.evidence.n(20))
        yield _equal("evidence", *dict.fromkeys([shown, decimal]))
        yield Paragraph(f"Its logarithm is {exact.log_evidence:.6g}.")
    elif in_formulas and updating.evidence != updating.unwritten_evidence:
        yield _equal("evidence", written(updating.evidence))
        yield Paragraph("As a function of the observation, this is the prior predictive distribution.")


def _predictive(updating: Updating, found: Mapping[str, Named]) -> Iterator[Block]:
    for name, law in found.items():
        yield _line("a further ", written(sp.Symbol(name)), _FOLLOWS, law.math)
    for name in updating.bound.observed:
        if name not in found and not updating.general:
            yield Paragraph(f"predictive() gives that average for a further {name}.")
