"""Many fits of one model, here or on an executor: over several datasets, or over simulated ones for calibration."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_pp.api import Model
from bayes_pp.checks.calibration import Calibration, judge, rank
from bayes_pp.checks.wording import counted
from bayes_pp.data import Data, label_text, read
from bayes_pp.errors import DataError, DiagnosticWarning, Error, ModelError, SamplingError
from bayes_pp.fit import Fit
from bayes_pp.graph import Array
from bayes_pp.mcmc.progress import Progress, wanted
from bayes_pp.mcmc.settings import Settings, cores_of
from bayes_pp.model.binding import Binder
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.draws import Draws, Layout
from bayes_pp.model.forward import Simulation
from bayes_pp.model.prediction import predict
from bayes_pp.posterior.asking import decoded
from bayes_pp.posterior.foreign import read_draws

type OtherSampler = Callable[[dict[str, Any], int], Any]

_ROUND_DRAWS = 500


def _attempt[T](job: Callable[[], T]) -> T | Error:
    try:
        return job()
    except Error as error:
        return error


def _run[T](jobs: Sequence[Callable[[], T]], executor: Executor | None, progress: bool | None) -> list[T | Error]:
    results: dict[int, T | Error] = {}
    with Progress("Fitting", len(jobs), " fits") as bar:

        def record(index: int, result: T | Error) -> None:
            results[index] = result
            if wanted(progress):
                bar(0, len(results))

        if executor is None:
            for index, job in enumerate(jobs):
                record(index, _attempt(job))
        else:
            futures = {executor.submit(_attempt, job): index for index, job in enumerate(jobs)}
            try:
                for future in as_completed(futures):
                    lost = future.exception()
                    record(futures[future], SamplingError(f"its worker failed: {lost!r}") if lost else future.result())
            finally:
                for future in futures:
                    future.cancel()
    return [results[index] for index in range(len(jobs))]


def _each(settings: Settings, count: int) -> list[Settings]:
    """Seeds go by position, so no result depends on where or when its job runs."""
    seeds = np.random.SeedSequence(settings.seed).generate_state(count, np.uint64) >> np.uint64(1)
    return [replace(settings, seed=int(seed)) for seed in seeds]


def fit_many(
    model: Model, datasets: Iterable[Any], settings: Settings, executor: Executor | None, progress: bool | None
) -> list[Fit | Error]:
    if isinstance(datasets, str) or hasattr(datasets, "columns") or not isinstance(datasets, Iterable):
        raise DataError("fit_many takes several datasets", fix="Put them in a list, or in a dict by name.")
    # Read here, since a worker may not see this machine's files.
    checked = [_attempt(lambda data=data: model._bind(data).data) for data in datasets]  # type: ignore[misc]
    cores, each = 1 if executor else cores_of(), _each(settings, len(checked))
    jobs = [partial(_fit, model, data, own, cores) for data, own in zip(checked, each, strict=True)]
    results = _run(jobs, executor, progress)
    if bad := sum(isinstance(result, Error) or not result.diagnostics.ok for result in results):
        warnings.warn(
            f"{bad:,} of {counted(len(results), 'fit')} failed or should not be trusted.", DiagnosticWarning, 3
        )
    return results


def _fit(model: Model, data: Data | Error, settings: Settings, cores: int) -> Fit:
    if isinstance(data, Error):
        raise data
    return Fit.drawn(model, model._bind(data), settings, cores, False)


def calibrate(
    model: Model,
    bound: BoundModel,
    rounds: int,
    settings: Settings,
    sampler: OtherSampler | None,
    executor: Executor | None,
    progress: bool | None,
) -> Calibration:
    for variable in bound.observed.values():
        if any(factor.value is None or factor.weight is not None for factor in variable.likelihood):
            message = f"the model does not say how {variable.name} comes to be censored or weighted"
            raise ModelError(f"{message}, so such data cannot be simulated", variable.span)
    simulate(bound, settings.seed)  # what every round would refuse is refused once
    each, cores = _each(replace(settings, draws=_ROUND_DRAWS), rounds), 1 if executor else cores_of()
    results = _run([partial(_round, model, bound.data, own, sampler, cores) for own in each], executor, progress)
    ranked = [result for result in results if not isinstance(result, Error)]
    if not ranked:
        raise next(result for result in results if isinstance(result, Error))
    names = list(ranked[0])
    return judge(names, np.array([[ranks[name] for name in names] for ranks in ranked]), rounds - len(ranked))


def simulate(bound: BoundModel, seed: int) -> tuple[BoundModel, dict[str, Array]]:
    """The model bound to data drawn from its prior, and the unknowns' values that made them."""
    if bound.imputed:
        raise ModelError("a model with impute cannot be calibrated", next(iter(bound.imputed.values())).span)
    variables = [*bound.unknowns.values(), *predict(bound, None).fresh]
    drawn = Simulation(variables, [v.node for v in variables], {}, 1, np.random.SeedSequence(seed)).collect()
    values = dict(zip([*bound.unknowns, *bound.observed], (array[0] for array in drawn), strict=True))
    absent = {
        name: values[name] if variable.labels is None else decoded(values[name], variable.labels)
        for name, variable in bound.observed.items()
        if variable.observed is None
    }
    data = bound.data.merged(read(absent))
    return Binder(bound.program, data, data.names).bound(True, values), values


def _round(model: Model, data: Data, settings: Settings, sampler: OtherSampler | None, cores: int) -> dict[str, float]:
    rng = np.random.default_rng([settings.seed, 1])
    bound, values = simulate(model._bind(data, need_observations=False), int(rng.integers(2**63)))
    truth = Draws.of(bound, {name: values[name][None, None] for name in bound.unknowns})
    if sampler is None:
        names, rows = truth.layout.names, Fit.drawn(model, bound, settings, cores, False)._draws.rows
    else:
        seen = {
            name: variable.observed.array if variable.labels is None else decoded(values[name], variable.labels)
            for name, variable in bound.observed.items()
            if variable.observed
        }
        names, rows = _rows(read_draws(sampler(seen, settings.seed), bound).elements, truth.layout)
    true = dict(zip(truth.layout.names, truth.table[0, 0], strict=False))
    return dict(zip(names, rank(rows, np.array([true[name] for name in names]), rng).tolist(), strict=True))


def _rows(elements: dict[str, Array], layout: Layout) -> tuple[list[str], Array]:
    """Another sampler's draws as rows of the summary."""
    rows = {name: np.atleast_2d(array) for name, array in elements.items() if name in layout.names}
    for name, array in elements.items():
        if name not in rows:
            texts = np.vectorize(label_text)(np.atleast_2d(array))
            shares = [row for row in layout.names if row.startswith(f"{name} = ")]
            rows |= {row: texts == row.removeprefix(f"{name} = ") for row in shares}
    if len({array.shape for array in rows.values()}) != 1:
        raise DataError("the sampler must return arrays of (chain, draw), all of one shape")
    return list(rows), np.array(list(rows.values()), dtype=float)
