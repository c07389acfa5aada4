"""A model bound to data that were drawn from its own prior, in the shape of the real data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.data import Column, read
from bayes_pp.data.dataset import snapshot
from bayes_pp.errors import ModelError
from bayes_pp.graph import Array
from bayes_pp.model.binding import Binder
from bayes_pp.model.bound import BoundModel, Factor, Variable
from bayes_pp.model.forward import Simulation
from bayes_pp.model.prediction import predict
from bayes_pp.posterior.asking import decoded


def is_censored(variable: Variable) -> bool:
    return any(factor.value is None for factor in variable.likelihood)


def simulate(bound: BoundModel, seed: int) -> tuple[BoundModel, dict[str, Array]]:
    """The new model, and the unknowns' values that made its data."""
    for variable in (*bound.observed.values(), *bound.imputed.values()):
        if any(factor.weight is not None for factor in variable.likelihood):
            message = f"the model does not say how the rows of {variable.name} come to be weighted"
            raise ModelError(f"{message}, so such data cannot be simulated", variable.span)
    values: dict[str, Array] = {}
    seeds = np.random.SeedSequence(seed)

    def draw(variables: Sequence[Variable]) -> dict[str, Array]:
        given = {name: value[None] for name, value in values.items()}
        drawn = Simulation(variables, [v.node for v in variables], given, 1, seeds.spawn(1)[0]).collect()
        return {variable.name: array[0] for variable, array in zip(variables, drawn, strict=True)}

    # Later lines hold an imputed column's known cells as constants, so the model is bound anew after each.
    for name in bound.program.definitions:
        if name in bound.imputed:
            cells = draw([replace(bound.imputed[name], name=f"~{name}", observed=None)])[f"~{name}"]
            bound = _with_cells(bound, bound.imputed[name], cells)
        if name in bound.unknowns:
            values |= draw([bound.unknowns[name]])
    made = dict(zip(bound.observed, draw(predict(bound, None).fresh).values(), strict=True))
    return _with_observations(bound, made), values


def _with_cells(bound: BoundModel, imputed: Variable, cells: Array) -> BoundModel:
    assert imputed.observed is not None
    gaps, labels = np.isnan(imputed.observed.array), imputed.labels
    if labels is None:
        column = Column(imputed.name, np.where(gaps, np.nan, cells))
    else:
        column = Column(imputed.name, np.where(gaps, -1, cells).astype(np.int64), labels, levels=labels)
    data = bound.data.merged(snapshot([column], ()))
    return Binder(bound.program, data, data.names).bound(False)


def _with_observations(bound: BoundModel, made: dict[str, Array]) -> BoundModel:
    absent = {
        name: made[name] if variable.labels is None else decoded(made[name], variable.labels)
        for name, variable in bound.observed.items()
        if variable.observed is None
    }
    censored = [name for name, variable in bound.observed.items() if is_censored(variable)]
    data = bound.data.merged(read(absent))
    new = Binder(bound.program, data, data.names).bound(True, {n: made[n] for n in made if n not in censored})
    observed = dict(new.observed)
    for name in censored:
        factors = tuple(part for factor in observed[name].likelihood for part in _recensored(factor, made[name]))
        observed[name] = replace(observed[name], observed=g.data(made[name]), likelihood=factors)
    return replace(new, observed=observed)


def _recensored(factor: Factor, made: Array) -> Iterator[Factor]:
    """A censored row keeps its range, and is censored again if its new value falls there; else the value is seen."""
    own = made if factor.rows is None else made.ravel()[factor.rows]
    seen = replace(factor, value=g.data(own), low=None, high=None)
    low, high = factor.low.array if factor.low else -np.inf, factor.high.array if factor.high else np.inf
    hidden = (low <= own) & (own <= high) & (factor.value is None)
    for part, rows in ((factor, hidden), (seen, ~hidden)):
        if rows.any():
            yield part if rows.all() else part.select(np.flatnonzero(rows))
