"""A fit's draws, handed to the checks that ask whether the model suits its data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayes_pp.checks.loo import Loo, loo
from bayes_pp.checks.statistics import Statistics
from bayes_pp.errors import DataError, UnknownNameError
from bayes_pp.model.bound import BoundModel, Variable
from bayes_pp.model.draws import Draws
from bayes_pp.model.forward import Simulation
from bayes_pp.model.prediction import predict
from bayes_pp.model.values import element_names
from bayes_pp.posterior import pointwise
from bayes_pp.posterior.asking import Evaluator, at_draws

if TYPE_CHECKING:
    import pandas as pd

_FEWEST_REPLICATES = 1000
_MOST_REPLICATED_CELLS = 40_000_000
_MOST_PARTS = 50


def observed(bound: BoundModel, name: str | None) -> list[Variable]:
    """The one of that name or, without a name, all of them."""
    if not bound.observed:
        raise DataError("this model observes nothing")
    return [bound.observation(key) for key in (sorted(bound.observed) if name is None else [name])]


def leave_one_out(draws: Draws, statistics: Statistics, name: str | None, evaluate: Evaluator, cores: int) -> Loo:
    variables = observed(draws.layout.bound, name)
    rows = [pointwise.used_rows(variable) for variable in variables]
    starts = np.cumsum([0, *map(len, rows)])

    def name_row(position: int) -> str:
        which = int(np.searchsorted(starts, position, side="right")) - 1
        variable = variables[which]
        shape = variable.shape[: pointwise.term_dims(variable)]
        index = np.unravel_index(rows[which][position - starts[which]], shape)
        return f"{variable.name}[{', '.join(map(str, index))}]" if shape else variable.name

    sizes = statistics.ess_mean[~draws.layout.derived & np.isfinite(statistics.ess_mean)]
    jobs = [job for variable in variables for job in pointwise.log_likelihood(variable, draws, evaluate)]
    return loo(jobs, efficiency=sizes.mean() / draws.count if sizes.size else 1, name_row=name_row, cores=cores)


def predictive_check(draws: Draws, name: str | None, probability: float, seed: int) -> pd.DataFrame:
    from bayes_pp.checks.predictive import check_predictions

    variable, *others = observed(draws.layout.bound, name)
    if others:
        names = ", ".join(each.name for each in (variable, *others))
        raise UnknownNameError("this model observes several things", fix=f"Name one of them: {names}.")
    if any(factor.value is None or factor.weight is not None for factor in variable.likelihood):
        message = (
            f"{variable.name} is censored or weighted and its replicates are not, so their statistics would differ"
        )
        raise DataError(message, fix="Compare predict() with the data yourself.")
    assert variable.observed is not None
    prediction = predict(draws.layout.bound, None, [variable.name])
    target = prediction.targets[variable.name].node
    step = max(1, draws.count // max(_FEWEST_REPLICATES, _MOST_REPLICATED_CELLS // target.size))
    given = {key: values[::step] for key, values in draws.pooled.items()}
    count = len(range(0, draws.count, step))
    simulation = Simulation(prediction.fresh, [target], given, count, np.random.SeedSequence(seed))
    # The parts of a vector are different measurements, whose pooled mean and sd would say nothing.
    parts = element_names(variable.name, variable.dims[1:]) if variable.law.event_ndim else []
    shape = (-1, len(parts)) if 1 < len(parts) <= _MOST_PARTS else (-1,)
    return check_predictions(
        variable.observed.array.reshape(shape),
        (made.reshape(len(made), *shape) for (made,) in simulation),
        counts=variable.law.discrete,
        labels=variable.labels,
        parts=parts,
        probability=probability,
    )


def prior_sensitivity(draws: Draws, evaluate: Evaluator) -> pd.DataFrame:
    from bayes_pp.checks.sensitivity import sensitivity

    bound = draws.layout.bound
    # A layer of a hierarchy is part of the model of the data; scaling it would not say how much the priors matter.
    priors = [variable.log_prior() for variable in bound.unknowns.values() if not variable.law.unknowns]
    log_prior = sum(at_draws(prior, draws) for prior in priors)
    return sensitivity(draws.layout.names, draws.rows, np.asarray(log_prior), evaluate(bound.log_likelihood(), draws))
