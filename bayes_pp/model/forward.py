"""Random values of a model's variables, each drawn given those before it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from bayes_pp import graph as g
from bayes_pp import limits
from bayes_pp.errors import ModelError, SettingError
from bayes_pp.families import FAMILIES, OWN, Law, series
from bayes_pp.families.constraints import CHANCE, NON_NEGATIVE, POSITIVE, Constraint
from bayes_pp.graph import Array, Node, Shape
from bayes_pp.graph.threads import available_cores, numerics
from bayes_pp.model import density
from bayes_pp.model.bound import Factor, Variable

_REJECTION_ROUNDS = 8
_MOST_LOG_ODDS = 18


def _memory() -> float:
    """The machine's bytes or, if fewer, its container's. Infinity where the system does not say."""
    sizes = [np.inf]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(size for size in sizes if size > 0)


def require_room(what: str, cells: int) -> None:
    # Half of the memory, since a result is copied on its way out.
    if 8 * cells > (room := min(limits.RESULT_BYTES, _memory() / 2)):
        limit = f"the limit is {room / 2**30:.3g} GiB" + ", half of this machine's memory" * (
            room < limits.RESULT_BYTES
        )
        message = f"{what} would take {8 * cells / 2**30:,.1f} GiB; {limit}"
        raise SettingError(message, fix="Ask for fewer draws, or for fewer rows at a time.")


class Simulation:
    """Draws `variables` for each of `count` points in `given`, a chunk at a time, and evaluates `outputs`.

    Each chunk has a random stream of its own, so the result does not depend on how many threads there are.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        outputs: Sequence[Node],
        given: Mapping[str, Array],
        count: int,
        seed: np.random.SeedSequence,
    ) -> None:
        self.variables, self.outputs, self.given, self.count = variables, outputs, given, count
        roots = [*outputs, *(node for v in variables for node in (v.node, *(node for node, _ in v.law.nodes())))]
        self.chunks = list(g.chunks(roots, count))
        self.seeds = seed.spawn(len(self.chunks))

    def _chunk(self, index: int) -> list[Array]:
        chunk, rng = self.chunks[index], np.random.Generator(np.random.SFC64(self.seeds[index]))
        values = {name: value[chunk] for name, value in self.given.items()}
        for variable in self.variables:
            values[variable.name] = draw(variable, values, chunk.stop - chunk.start, rng)
        return g.evaluate_batch(self.outputs, values)

    def __iter__(self) -> Iterator[list[Array]]:
        return map(self._chunk, range(len(self.chunks)))

    def collect(self) -> list[Array]:
        require_room("the result", self.count * sum(node.size for node in self.outputs))
        results = [np.empty((self.count, *node.shape)) for node in self.outputs]

        def fill(index: int) -> None:
            for result, part in zip(results, self._chunk(index), strict=True):
                result[self.chunks[index]] = part

        # The first chunk loads whatever BLAS it needs, so that the limit on threads reaches that too.
        fill(0)
        if len(self.chunks) == 1:
            return results
        pool = ThreadPoolExecutor(min(8, available_cores()))
        try:
            with numerics():
                list(pool.map(fill, range(1, len(self.chunks))))
        finally:
            pool.shutdown(cancel_futures=True)
        return results


def _with_digits(law: Law) -> Law:
    """A NegativeBinomial whose p would round to 1 is a Poisson, to eight digits, and so is one with the same mean."""
    if law.family.name == "NegativeBinomial" and law["p"].op == "inv_logit":
        excess = g.apply("maximum", (odds := law["p"].args[0]) - _MOST_LOG_ODDS, 0)
        return replace(law, parameters=(law["successes"] * g.exp(-excess), g.inv_logit(odds - excess)))
    return replace(law, components=tuple(map(_with_digits, law.components)))


def at_points(law: Law, values: Mapping[str, Array], rank: int) -> Law:
    """The law with constant nodes, which have an axis for the points in front of `rank` others."""
    nodes = list((law := _with_digits(law)).nodes())
    arrays = iter(g.evaluate_batch([node for node, _ in nodes if OWN not in node.unknowns], values))

    def constant(node: Node, core: int) -> Node:
        array = next(arrays)
        return g.data(array.reshape(len(array), *(1,) * (rank + core - node.ndim), *node.shape))

    return law.with_nodes(node if OWN in node.unknowns else constant(node, core) for node, core in nodes)


def draw(variable: Variable, values: Mapping[str, Array], count: int, rng: np.random.Generator) -> Array:
    if not variable.law.proper:
        fix = "Give it a proper prior, or both lower= and upper=."
        raise ModelError(
            f"{variable.name.lstrip('~')} has an improper prior, which cannot be drawn from", variable.span, fix
        )
    if variable.observed is not None and (complete := _complete_rows(variable)) is not None:
        # Fitted rows that lack a covariate cannot be predicted.
        rest = variable.shape[len(variable.batch_shape) :]
        law = Factor(variable.name, variable.law, variable.batch_shape, None).select(complete).law
        result = np.full((count, prod(variable.batch_shape), *rest), np.nan)
        result[:, complete] = _checked_sample(at_points(law, values, 1), variable, (count, len(complete), *rest), rng)
        return result.reshape(count, *variable.shape)
    if variable.law.family.name == "MvNormal" and len(variable.dims) == 1 and (root := _root(variable.law["cov"])):
        mean, factor = g.evaluate_batch([variable.law["mean"], root], values)
        if np.isfinite(drawn := mean + (factor @ rng.standard_normal((count, *variable.shape, 1)))[..., 0]).all():
            return drawn
    law = at_points(variable.law, values, len(variable.batch_shape))
    if variable.is_series and (variable.past is not None or variable.observed is not None):
        return _continue(variable, law, values, count, rng)
    result = _checked_sample(law, variable, (count, *variable.shape), rng)
    return np.sort(result, axis=-1) if variable.ordered else result


def _root(cov: Node) -> Node | None:
    """L, where a covariance is L Lᵀ, as a process's is at new points: that spares forming and factoring it."""
    if cov.op != "matmul" or cov.ndim != 2 or cov.args[0].shape != cov.shape:
        return None
    left, right = cov.args
    return left if right.op == "transpose" and right.args[0] is left else None


def _complete_rows(variable: Variable) -> Array | None:
    assert variable.observed is not None
    if variable.is_series or not variable.batch_shape or not np.isnan(variable.observed.array).any():
        return None
    complete = np.ones(variable.batch_shape[0], dtype=bool)
    roots = [(node, 0) for node, core in variable.law.nodes() if node.ndim > core and node.shape[0] == len(complete)]
    for leaf, axis in g.row_leaves(roots)[1]:
        if leaf.is_constant:
            complete &= ~np.isnan(np.moveaxis(leaf.array, axis, 0)).reshape(len(complete), -1).any(axis=1)
    return None if complete.all() else np.flatnonzero(np.repeat(complete, prod(variable.batch_shape[1:])))


@np.errstate(all="ignore")
def _continue(variable: Variable, law: Law, values: Mapping[str, Array], count: int, rng: np.random.Generator) -> Array:
    # Going on from known values, it needs no law for its first ones, and may be explosive.
    law = _allowed(replace(law, parameters=(*law.parameters[:3], g.number(0), g.number(1))), variable)
    coefficients, sd, intercept = (node.array for node in law.parameters[:3])
    lags = coefficients.shape[-1]
    known = variable.past or g.part(variable.observed or variable.node, 0, lags, -1)
    past = np.broadcast_to(g.evaluate_batch([known], values)[0], (count, *known.shape))
    if variable.past is not None:
        return series.run_on(rng, past, variable.shape[-1], coefficients, sd, intercept)
    return np.concatenate(
        [past, series.run_on(rng, past, variable.shape[-1] - lags, coefficients, sd, intercept)], axis=-1
    )


@np.errstate(all="ignore")
def _allowed(law: Law, variable: Variable) -> Law:
    """The sampler rules out arguments such as a negative sd; a forward draw cannot, so it must stop."""
    family, spelling = law.family, law.family.spellings[0]
    if family.name == "Density":
        return law
    arrays = list(map(_representable, (node.array for node in law.parameters), spelling.constraints))
    broken = [
        f"its {name} must be {rule.words}"
        for name, rule, array in zip(spelling.names, spelling.constraints, arrays, strict=False)
        if not rule.holds(array).all()
    ]
    if family.requires and not family.requires.holds(*arrays).all():
        broken.append(family.requires.words)
    if broken:
        fix = "Bound the priors behind it with lower= or upper=, or use a link such as exp."
        raise _undrawable(variable, f"{broken[0]}, and in some draws it is not", fix)
    components = tuple(_allowed(component, variable) for component in law.components)
    return replace(law, parameters=tuple(map(g.data, arrays)), components=components)


def _representable(array: Array, rule: Constraint) -> Array:
    """Under a vague prior, a positive number may round to zero or to infinity."""
    if rule.words not in (POSITIVE.words, NON_NEGATIVE.words, CHANCE.words) or POSITIVE.holds(array).all():
        return array
    return np.where(array == 0, 0 if rule is NON_NEGATIVE else 1e-300, np.minimum(array, 1e300))


def _undrawable(variable: Variable, reason: str, fix: str) -> ModelError:
    return ModelError(f"{variable.name.lstrip('~')} cannot be drawn: {reason}", variable.span, fix)


def _checked_sample(law: Law, variable: Variable, size: Shape, rng: np.random.Generator) -> Array:
    law = _allowed(law, variable)
    try:
        return _sample(law, size, rng)
    except (ValueError, OverflowError) as error:  # NumPy's generators have limits, such as counts below 2^63
        raise _undrawable(variable, f"an argument is too large ({error})", "Use narrower priors.") from error


def _sample(law: Law, size: Shape, rng: np.random.Generator) -> Array:
    with np.errstate(all="ignore"):
        if law.components:
            chosen = _sample(Law(FAMILIES["Categorical"], law.parameters), size[: len(size) - law.event_ndim], rng)
            chosen = chosen.reshape(*chosen.shape, *(1,) * law.event_ndim)
            result = np.empty(size)
            for k, component in enumerate(law.components):
                np.copyto(result, _sample(component, size, rng), where=chosen == k)
            return result
        if law.family.name == "Density":
            return density.quantile(law, rng.random(size))
        assert law.family.draw is not None
        result = np.asarray(law.family.draw(rng, size, *(node.array for node in law.parameters)), dtype=float)
        return _truncate(result, law, rng) if law.truncated else result


def _truncate(result: Array, law: Law, rng: np.random.Generator) -> Array:
    """Redraw what fell outside; what still does after a few rounds comes from the inverse cdf."""
    ends = (-np.inf if law.lower is None else law.lower.array, np.inf if law.upper is None else law.upper.array)
    low, high, *parameters = (
        np.broadcast_to(a, result.shape) for a in (*ends, *(node.array for node in law.parameters))
    )
    outside = np.nonzero((result < low) | (result > high))
    plain = replace(law, lower=None, upper=None)
    for _ in range(_REJECTION_ROUNDS):
        again = _sample(plain.with_nodes(g.data(p[outside]) for p in parameters), outside[0].shape, rng)
        result[outside] = again
        still = (again < low[outside]) | (again > high[outside])
        outside = tuple(index[still] for index in outside)
        if not still.any():
            return result
    low, high, parameters = low[outside], high[outside], [p[outside] for p in parameters]
    call, chances = law.family.scipy_call, rng.random(len(low))
    below = low - law.discrete
    left, right = call("cdf", below, *parameters), call("sf", below, *parameters)
    from_left = call("ppf", left + chances * (call("cdf", high, *parameters) - left), *parameters)
    from_right = call("isf", right - chances * (right - call("sf", high, *parameters)), *parameters)
    drawn = np.where(left < 0.5, from_left, from_right)
    if not np.isfinite(drawn).all():
        drawn = np.where(np.isfinite(drawn), drawn, _far_out(law, low, high, left < 0.5, chances, parameters))
    result[outside] = np.clip(drawn, low, high)
    return result


def _far_out(law: Law, low: Array, high: Array, leftwards: Array, chances: Array, parameters: list[Array]) -> Array:
    """Where a tail's probability underflows, its log density is all but a straight line from the nearer bound."""
    start, sign = np.where(leftwards, high, low), np.where(leftwards, -1, 1)
    rate = law.family.decay(start, sign, *parameters)[1]
    distance = -np.log1p(chances * np.expm1(-rate * (high - low + law.discrete))) / rate
    return start + sign * np.where(np.isfinite(distance), np.floor(distance) if law.discrete else distance, 0)
