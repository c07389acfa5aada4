"""Laws for new rows, given what is known of them: a process's fitted points, or a predictor's noisy measurement."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data import Data
from bayes_pp.errors import DataError
from bayes_pp.families import FAMILIES, Law
from bayes_pp.graph import Node
from bayes_pp.model.binding import Binder
from bayes_pp.model.blame import missing, require_finite
from bayes_pp.model.bound import BoundModel, Variable
from bayes_pp.model.program import Name, Statement
from bayes_pp.model.values import align, merge


def given_first(joint: Law, past: Node) -> Law:
    """The law of a Normal vector's last part, given its first, less any of that which is missing."""
    mean, cov = joint.parameters
    if past.is_constant and (gaps := np.isnan(past.array)).any():
        kept = g.data(np.flatnonzero(np.append(~gaps, np.ones(mean.size - past.size))))
        mean, cov = g.select([(mean, 0), (cov, 0)], kept)
        cov, past = g.select([(cov, 1)], kept)[0], g.data(past.array[~gaps])
    old, size = past.size, mean.size
    factor = g.apply("cholesky", cov)
    top, bottom = g.part(factor, 0, old), g.part(factor, old, size)
    surprise = g.apply("solve_lower", g.part(top, 0, old, 1), past - g.part(mean, 0, old))
    rest = g.part(bottom, old, size, 1)
    shifted = g.part(mean, old, size) + g.apply("matvec", g.part(bottom, 0, old, 1), surprise)
    return Law(joint.family, (shifted, g.apply("matmul", rest, g.transpose(rest))))


def measurements(fitted: BoundModel, new: Data, asked: Sequence[str]) -> dict[str, str]:
    """The observed columns in `new` that serve as predictors, each with the unknown that it measures.

    Such a line is `observe x ~ Normal(true_x, ...)`, where `true_x` runs along the rows and another line uses it.
    """
    program, found = fitted.program, {}
    for name, statement in program.observations.items():
        line = statement.distribution
        mean = line.arguments.get("mean") if line.family.name == "Normal" else None
        if isinstance(mean, Name) and (unknown := fitted.unknowns.get(mean.name)) and name not in asked:
            by_row = [dim.kind for dim in unknown.dims] == ["rows"] and not unknown.law.event_ndim
            if by_row and all(new.find(column) for column in program.data_behind([name])):
                found[name] = mean.name
    others = [use.name for name, line in program.observations.items() if name not in found for use in line.uses()]
    wanted = program.behind([*asked, *others])
    return {name: unknown for name, unknown in found.items() if unknown in wanted}


def measured(scope: Binder, statement: Statement, lines: Sequence[Statement]) -> Variable:
    """An unknown of new rows, given the lines that measure it."""
    variable = scope.unknown(statement, None)
    prior = variable.law
    if prior.family.name not in ("Normal", "Flat"):
        raise _refusal(variable, lines[0])
    precision = 1 / prior["sd"] ** 2 if prior.proper else g.number(0)
    weighted = prior["mean"] * precision if prior.proper else g.number(0)
    for line in lines:
        written = line.distribution
        key = written.spelling.names[1]
        uses = {name.name for name in written.arguments[key].names()}
        if written.modifiers or variable.name in scope.program.behind(uses):
            raise _refusal(variable, line)
        value, spread = scope.numbers(Name(line.span, line.name)), scope.numbers(written.arguments[key])
        dims = merge([variable.dims, value.dims, spread.dims], line.span)
        if len(dims) > 1:
            raise _refusal(variable, line)
        x, sd = align(value, dims), align(spread, dims)
        sd = written.spelling.to(x, sd)[1] if written.spelling.to else sd
        known = g.data(~missing(x))
        own = g.where(known, 1 / g.where(known, sd, 1) ** 2, 0)
        precision, weighted = precision + own, weighted + own * g.where(known, x, 0)
    parameters = (weighted / precision, 1 / g.sqrt(precision))
    require_finite(parameters, f"the measurement of {variable.name}", lines[0].span)
    return replace(variable, law=Law(FAMILIES["Normal"], parameters, (), prior.lower, prior.upper))


def _refusal(variable: Variable, line: Statement) -> DataError:
    return DataError(
        f"the new {line.name} can inform {variable.name} only if both have plain Normal lines",
        line.span,
        f"Leave {line.name} out to draw {variable.name} afresh, or fit these rows too, with their outcomes missing.",
    )
