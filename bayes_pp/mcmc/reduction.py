"""Fewer terms with the same total, constants included: merged rows and sufficient statistics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families import Law
from bayes_pp.families.continuous import NORMAL
from bayes_pp.graph import Array, Node
from bayes_pp.graph.operations import ELEMENTWISE
from bayes_pp.graph.structure import split_product
from bayes_pp.mcmc.cells import Cells, cells_of, weights_of
from bayes_pp.mcmc.least_squares import reduce_normal
from bayes_pp.model.bound import Factor

_FEWEST_ROWS = 48
"""Below this a gradient costs less than the sampler's own step."""


@dataclass(frozen=True)
class Reduced:
    factors: tuple[Factor, ...]
    constant: float
    """What the factors' total lacks."""
    notes: tuple[str, ...]


def reduce(factors: Sequence[Factor]) -> Reduced:
    kept: list[Factor] = []
    constant, notes = 0.0, []
    for factor in factors:
        rows = prod(factor.shape)
        result = (
            _reduce(factor if len(factor.shape) == 1 else factor.select(np.arange(rows)))
            if rows >= _FEWEST_ROWS
            else None
        )
        if result:
            terms = sum(prod(part.shape) for part in result[0])
            notes.append(f"The {rows:,} terms for {factor.name} are computed exactly from {terms:,}.")
        kept += result[0] if result else [factor]
        constant += result[1] if result else 0
    return Reduced(tuple(kept), constant, tuple(notes))


type _Result = tuple[list[Factor], float] | None


def _reduce(factor: Factor) -> _Result:
    rule = None if factor.value is None or factor.law.truncated else _RULES.get(factor.law.family.name)
    return (rule and rule(factor)) or _merge(factor)


def _varying(factor: Factor) -> list[Node]:
    return [node for node, core in factor.nodes() if node.ndim > core and node is not factor.weight]


def _merge(factor: Factor) -> _Result:
    """Rows that are alike in everything count once, with a weight."""
    if not (cells := cells_of(_varying(factor), factor.shape[0])):
        return None
    return [replace(factor.select(cells.first), weight=g.data(cells.total(weights_of(factor))))], 0.0


def _observed(factor: Factor) -> Array:
    assert factor.value is not None
    return np.broadcast_to(factor.value.array, factor.shape)


def _in_cells(factor: Factor, cells: Cells, parameters: Sequence[Node], value: Array, weight: Array) -> Factor:
    chosen = [cells.select(node) for node in parameters]
    return Factor(factor.name, Law(factor.law.family, tuple(chosen)), value.shape, g.data(value), weight=g.data(weight))


def _lognormal(factor: Factor) -> _Result:
    logs = np.log(_observed(factor))
    result = reduce_normal(replace(factor, law=Law(NORMAL, factor.law.parameters), value=g.data(logs)))
    return result and (result[0], result[1] - float(weights_of(factor) @ logs))


def _poisson(factor: Factor) -> _Result:
    """Counts with one rate, whatever their exposures, add up to one count."""
    exposure, rate = split_product(factor.law["rate"])
    times, counts, weights = np.broadcast_to(exposure.array, factor.shape), _observed(factor), weights_of(factor)
    if factor.weight is not None or (times <= 0).any() or not (cells := cells_of([rate], len(counts))):
        return None
    used = cells.total(weights) > 0
    total, time = cells.total(counts), np.where(used, cells.total(times), 1)
    merged = _in_cells(factor, cells, [rate], total, used)
    merged = replace(merged, law=Law(factor.law.family, (merged.law["rate"] * g.data(time),)))
    return [merged], _log_powers(counts, times) - _log_powers(total, time)


def _log_powers(counts: Array, times: Array) -> float:
    return float(np.sum(counts * np.log(times) - ELEMENTWISE["lgamma"](counts + 1)))


def _binomial(factor: Factor) -> _Result:
    """Trials with one chance add up to one Binomial."""
    n, p = factor.law.parameters
    if factor.weight is not None or not n.is_constant or not (cells := cells_of([p], factor.shape[0])):
        return None
    trials, successes = np.broadcast_to(n.array, factor.shape), _observed(factor)
    all_trials, all_successes = cells.total(trials), cells.total(successes)
    law = Law(factor.law.family, (g.data(all_trials), cells.select(p)))
    merged = Factor(factor.name, law, all_trials.shape, g.data(all_successes))
    return [merged], _log_choices(trials, successes) - _log_choices(all_trials, all_successes)


def _log_choices(n: Array, k: Array) -> float:
    lgamma = ELEMENTWISE["lgamma"]
    return float(np.sum(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)))


def _exponential(factor: Factor) -> _Result:
    """The log density is linear in the value, so the mean stands for all."""
    if not (cells := cells_of(list(factor.law.parameters), factor.shape[0])):
        return None
    weights = weights_of(factor)
    return [
        _in_cells(factor, cells, factor.law.parameters, cells.mean(_observed(factor), weights), cells.total(weights))
    ], 0.0


def _gamma(factor: Factor) -> _Result:
    """The log density is linear in the value and its logarithm: two points with the right means stand for all."""
    if not (cells := cells_of(list(factor.law.parameters), factor.shape[0], gain=4)):
        return None
    values, weights = _observed(factor), weights_of(factor)
    mean = cells.mean(values, weights)
    # Their product is the squared geometric mean.
    log_ratio = np.minimum(
        2 * cells.total(weights * np.log(values / mean[cells.codes])) / np.maximum(cells.total(weights), 1e-300), 0
    )
    above = 1 + np.sqrt(-np.expm1(log_ratio))
    if log_ratio.min() < -600:
        return None
    points = (mean * above, mean * np.exp(log_ratio) / above)
    return [_in_cells(factor, cells, factor.law.parameters, point, cells.total(weights) / 2) for point in points], 0.0


_RULES: dict[str, Callable[[Factor], _Result]] = {
    "Normal": reduce_normal,
    "LogNormal": _lognormal,
    "Poisson": _poisson,
    "Binomial": _binomial,
    "Exponential": _exponential,
    "Gamma": _gamma,
}
