"""Many fits of one model, here or on an executor: over several datasets, or over simulated ones for calibration."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from bayes_pp.api import Model
from bayes_pp.checks.calibration import FEWEST_EFFECTIVE, Calibration, judge, rank
from bayes_pp.checks.wording import counted
from bayes_pp.data import Data, label_text, read
from bayes_pp.errors import DataError, DiagnosticWarning, Error, ModelError, SamplingError, SettingError
from bayes_pp.fit import Fit
from bayes_pp.graph import Array
from bayes_pp.mcmc.progress import Progress, wanted
from bayes_pp.mcmc.settings import Settings, cores_of
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.draws import Draws, Layout
from bayes_pp.posterior.asking import at_draws, decoded
from bayes_pp.posterior.foreign import read_draws
from bayes_pp.posterior.predicting import as_values
from bayes_pp.posterior.simulated import is_censored, simulate

type OtherSampler = Callable[[dict[str, Any], int], Any]

_ROUND_DRAWS = 500
_LIKELIHOOD_CELLS = 2_000_000
"""Draws times observations, past which the draws are thinned before the likelihood is ranked."""


def _attempt[T](job: Callable[[], T]) -> T | Error:
    try:
        return job()
    except Error as error:
        return error
    except Exception as error:  # whatever befalls one job must not cost the others
        failure = SamplingError(f"the job failed: {error!r}")
        failure.__cause__ = error
        return failure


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
            futures = {}
            try:
                for index, job in enumerate(jobs):
                    try:
                        futures[executor.submit(_attempt, job)] = index
                    except RuntimeError as error:
                        record(index, SamplingError(f"no worker could take the job: {error!r}"))
                for future in as_completed(futures):
                    record(futures[future], _attempt(future.result))
            finally:
                for future in futures:
                    future.cancel()
    return [results[index] for index in range(len(jobs))]


def _checked(executor: Any) -> Executor | None:
    if executor is None or isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):  # Dask's Client
        return executor.get_executor()
    raise SettingError(f"executor= must be a concurrent.futures executor or a Dask client, but is {executor!r}")


def _each(settings: Settings, count: int) -> list[Settings]:
    """Seeds go by position, so no result depends on where or when its job runs."""
    seeds = np.random.SeedSequence(settings.seed).generate_state(count, np.uint64) >> np.uint64(1)
    return [replace(settings, seed=int(seed)) for seed in seeds]


def fit_many(
    model: Model, datasets: Iterable[Any], settings: Settings, executor: Executor | None, progress: bool | None
) -> list[Fit | Error] | dict[Any, Fit | Error]:
    is_one = isinstance(datasets, str) or hasattr(datasets, "columns") or not isinstance(datasets, Iterable)
    if is_one or (isinstance(datasets, Mapping) and _is_one_dataset(datasets, model)):
        raise DataError("fit_many takes several datasets", fix="Put them in a list, or in a dict by name.")
    keys = list(datasets) if isinstance(datasets, Mapping) else None
    datasets = list(datasets.values() if isinstance(datasets, Mapping) else datasets)
    # A frame's groups come as pairs of a key and a frame.
    if keys is None and datasets and all(map(_is_group, datasets)):
        keys, datasets = [pair[0] for pair in datasets], [pair[-1] for pair in datasets]
    executor = _checked(executor)
    # Read here, since a worker may not see this machine's files.
    checked = [_attempt(lambda data=data: model._bind(data).data) for data in datasets]  # type: ignore[misc]
    cores, each = 1 if executor else cores_of(), _each(settings, len(checked))
    jobs = [partial(_fit, model, data, own, cores) for data, own in zip(checked, each, strict=True)]
    results = _run(jobs, executor, progress)
    if bad := sum(isinstance(result, Error) or not result.diagnostics.ok for result in results):
        warnings.warn(
            f"{bad:,} of {counted(len(results), 'fit')} failed or should not be trusted.", DiagnosticWarning, 4
        )
    return results if keys is None else dict(zip(keys, results, strict=True))


def _is_group(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and hasattr(item[1], "columns")


def _is_one_dataset(mapping: Mapping[Any, Any], model: Model) -> bool:
    return any(
        isinstance(_attempt(partial(read, mapping[n])), Error) for n in model._program.data_names if n in mapping
    )


def _fit(model: Model, data: Data | Error, settings: Settings, cores: int) -> Fit:
    if isinstance(data, Error):
        raise data
    return Fit._drawn(model, model._bind(data), settings, cores, False)


def calibrate(
    model: Model,
    bound: BoundModel,
    rounds: int,
    settings: Settings,
    sampler: OtherSampler | None,
    executor: Executor | None,
    progress: bool | None,
) -> Calibration:
    executor = _checked(executor)
    if sampler is not None and not callable(sampler):
        raise SettingError(f"sampler= must be a function of the observations and a seed, but is {sampler!r}")
    if sampler is not None and any(map(is_censored, bound.observed.values())):
        raise SettingError("sampler= is given plain observations, so it cannot be used with censored ones")
    if improper := [variable for variable in bound.unknowns.values() if not variable.law.proper]:
        message = f"calibration draws from the prior, and that of {improper[0].name} is improper"
        raise ModelError(message, improper[0].span, "Give it a proper prior.")
    each, cores = _each(replace(settings, draws=_ROUND_DRAWS), rounds), 1 if executor else cores_of()
    results = _run([partial(_round, model, bound.data, own, sampler, cores) for own in each], executor, progress)
    ranked = [result for result in results if not isinstance(result, Error)]
    failed = [result for result in results if isinstance(result, Error)]
    if not ranked:
        raise failed[0]
    names = list(ranked[0])
    found = judge(names, np.array([[ranks.get(name, np.nan) for name in names] for ranks in ranked]), len(failed))
    return replace(found, reason=f"{found.reason} The first error was: {failed[0].message}") if failed else found


def _round(model: Model, data: Data, settings: Settings, sampler: OtherSampler | None, cores: int) -> dict[str, float]:
    rng = np.random.default_rng([settings.seed, 1])
    bound, values = simulate(model._bind(data, need_observations=False), int(rng.integers(2**63)))
    truth = Draws.of(bound, {name: values[name][None, None] for name in bound.unknowns})
    draws: Draws | None
    if sampler is None:
        fit = Fit._drawn(model, bound, settings, cores, False)
        if min(fit.diagnostics.min_ess_bulk, fit.diagnostics.min_ess_tail) < FEWEST_EFFECTIVE and not settings.plain:
            fit = Fit._drawn(model, bound, replace(settings, draws=8 * _ROUND_DRAWS), cores, False)
        names, rows, draws = truth.layout.names, fit._draws.rows, fit._draws
    else:
        elements = read_draws(sampler(_observations(bound), settings.seed), bound).elements
        (names, rows), draws = _rows(elements, truth.layout), _whole(elements, bound)
    true = dict(zip(truth.layout.names, truth.table[0, 0], strict=False))
    ranks = dict(zip(names, rank(rows, np.array([true[name] for name in names]), rng).tolist(), strict=True))
    return ranks | (_rank_densities(draws, truth, rng) if draws else {})


def _rank_densities(draws: Draws, truth: Draws, rng: np.random.Generator) -> dict[str, float]:
    """Draws that ignore the data or the prior, or lose a correlation, may rank each unknown uniformly; not these."""
    bound = truth.layout.bound
    cells = draws.count * sum(prod(factor.shape) for factor in bound.likelihood)
    thinned = replace(draws, table=draws.table[:, :: max(1, min(cells // _LIKELIHOOD_CELLS, draws.shape[1] // 50))])
    nodes = {"log prior": bound.log_prior(), "log likelihood": bound.log_likelihood()}
    # Rounded, so that a density that is constant is tied.
    found, true = (np.round([at_draws(node, each) for node in nodes.values()], 9) for each in (thinned, truth))
    return dict(zip(nodes, rank(found, true.ravel(), rng).tolist(), strict=True))


def _observations(bound: BoundModel) -> dict[str, Array]:
    arrays = {n: (v.observed.array, v.labels) for n, v in {**bound.imputed, **bound.observed}.items() if v.observed}
    return {
        name: array.copy() if labels is None else decoded(array, labels) for name, (array, labels) in arrays.items()
    }


def _whole(elements: dict[str, Array], bound: BoundModel) -> Draws | None:
    """Another sampler's draws as ours, if it gave every unknown."""
    values = {}
    for name, variable in bound.unknowns.items():
        if not elements.keys() >= set(keys := variable.element_names()):
            return None
        array = np.stack([np.atleast_2d(elements[key]) for key in keys], axis=-1)
        codes = as_values(array, variable, name) if variable.labels else array
        values[name] = codes.reshape(*array.shape[:2], *variable.shape)
    return Draws.of(bound, values)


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
