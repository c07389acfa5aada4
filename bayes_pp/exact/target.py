"""What is left to sum and integrate numerically: a log density over joint discrete states and up to three lines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp import limits
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.exact.conditional import ZERO
from bayes_pp.exact.points import Batched, Points, Reading
from bayes_pp.exact.problem import Problem, Unknown
from bayes_pp.exact.separation import collapsed
from bayes_pp.families.constraints import REAL
from bayes_pp.graph import Array
from bayes_pp.graph.axes import FAR, Axis

MOST_DIMENSIONS = 3
_WORK = 2.5e10
"""For the posterior, in estimated nanoseconds. It is counted, not timed, so that no answer depends on load."""
_LEAST_WORK = 3e9
"""For one question about it."""
_MOST_POINTS = 6_000_000
_TYPICAL_POINTS = (1, 600, 6000, 80_000)

type Function = Callable[[Points], Array]
"""Gives a row of values for each point."""


class Unsure(NoExactAnswerError):
    """The integrator cannot vouch for its result."""


class _Spent(Exception):
    """Not an `Unsure`, so that nothing remembers it as a reason to decline."""


_ALLOWED: ContextVar[float] = ContextVar("allowed work", default=np.inf)


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Leaves the block quietly once its integrals have taken about this long, by counted work."""
    token = _ALLOWED.set(1e9 * seconds)
    try:
        with suppress(_Spent):
            yield
    finally:
        _ALLOWED.reset(token)


def state_count(unknowns: list[Unknown]) -> float:
    with np.errstate(over="ignore"):
        return float(np.prod([np.prod(each.upper - each.lower + 1) for each in unknowns if each.discrete]))


def _is_constrained(unknown: Unknown) -> bool:
    """Whether its elements are bound to each other, as those of a simplex are."""
    values = unknown.variable.law.family.values if unknown.variable else REAL
    return bool(values.ndim) and values.words != REAL.words and not unknown.discrete


def dimensions(problem: Problem) -> float:
    return sum(
        np.inf if _is_constrained(each) else each.size for each in problem.unknowns.values() if not each.discrete
    )


def require_small(problem: Problem) -> None:
    unknowns = list(problem.unknowns.values())
    continuous = [each for each in unknowns if not each.discrete]
    if (count := sum(each.size for each in continuous)) > MOST_DIMENSIONS:
        names = ", ".join(each.name.lstrip("~") for each in continuous)
        raise Unsure(f"{count:,} continuous numbers remain ({names}), and the limit is {MOST_DIMENSIONS}")
    for each in unknowns:
        if each.variable and _is_constrained(each):
            raise Unsure(f"{each.name} is a {each.variable.law.family.name}, which is not integrated numerically")
        if each.discrete and not np.isfinite(each.range).all():
            raise Unsure(f"{each.name.lstrip('~')} has infinitely many values; give it an upper= bound")
    if state_count(unknowns) > limits.DISCRETE_STATES:
        names = ", ".join(each.name for each in unknowns if each.discrete)
        raise Unsure(f"there are more than {limits.DISCRETE_STATES:,} joint values of {names}")


class Target:
    def __init__(self, problem: Problem) -> None:
        require_small(problem)
        self.unknowns = list(problem.unknowns.values())
        self.slots = [(each, i) for each in self.unknowns if not each.discrete for i in range(each.size)]
        self.axes = [Axis(float(each.lower[i]), float(each.upper[i])) for each, i in self.slots]
        self.count = int(state_count(self.unknowns))
        self.problem = problem
        self._terms = [collapsed(term.node) for term in problem.terms]
        self.constant = sum(float(term.array) for term in self._terms if term.is_constant)
        self._density = Batched([sum((term for term in self._terms if not term.is_constant), ZERO)])
        self.has_limits = any(term.is_limit for term in problem.terms)
        self.cost = self._density.cost + 150
        self._work_left, self._patience = _WORK, 1.0
        self.expected_work = self.cost * self.count * _TYPICAL_POINTS[len(self.axes)]
        if self.expected_work > _WORK or self.count * _TYPICAL_POINTS[len(self.axes)] > _MOST_POINTS:
            raise Unsure(f"summing and integrating over {self.names} would take too long for data of this size")

    @property
    def names(self) -> str:
        return ", ".join(each.name.lstrip("~") for each in self.unknowns)

    def label(self, axis: int) -> str:
        unknown, position = self.slots[axis]
        return unknown.element_name(position)

    def points(self, states: Array, u: Array) -> Points:
        """`states` are flat positions in the table of joint states, the last unknown's changing fastest."""
        values, stride = {}, self.count
        x = iter([axis.x(u[:, k]) for k, axis in enumerate(self.axes)])
        for each in self.unknowns:
            columns = []
            for low, high in zip(each.lower, each.upper, strict=True):
                if each.discrete:
                    stride //= int(high - low + 1)
                columns.append(low + states // stride % int(high - low + 1) if each.discrete else next(x))
            values[each.name] = np.stack(columns, axis=1).reshape(len(states), *each.node.shape)
        return Points(values, len(states))

    @cached_property
    def _exponents(self) -> Batched:
        """Where one of these is large, a NaN comes from overflow, and need not mean that there is no density."""
        nodes = g.walk(self._terms)
        nodes += g.walk(inner for node in nodes if isinstance(node.detail, Reading) for inner in node.detail.nodes)
        powers = [
            n.args[0] for n in nodes if n.op == "exp" and n.unknowns and n.unknowns <= self.problem.unknowns.keys()
        ]
        return Batched([g.along("max", g.reshape(g.apply("abs", node), (node.size,))) for node in powers])

    def begin_question(self) -> None:
        self._work_left = self._patience * min(_WORK, max(_LEAST_WORK, 5 * self.expected_work))

    def spend(self, work: float) -> None:
        _ALLOWED.set(allowed := _ALLOWED.get() - work)
        if allowed < 0:
            raise _Spent
        self._work_left -= work
        if self._work_left < 0:
            # A model may have hundreds of elements, all as hard as this one.
            self._patience = max(self._patience / 2, 0.1)
            raise Unsure(f"the integral over {self.names} did not settle within the limit on work")

    @cached_property
    def _excess(self) -> Batched:
        """By how much the worst limit is broken; negative if all hold with room."""
        tests = [term.node.args[0] for term in self.problem.terms if term.is_limit and term.node.unknowns]
        gaps = [g.reshape(test.args[0] - test.args[1], (test.size,)) for test in tests]
        return Batched([g.along("max", g.concatenate([g.number([-FAR]), *gaps]))])

    def nearness(self, states: Array, u: Array) -> Array:
        """Where there is no density, this still rises towards the middle of where every limit holds."""
        self.spend((self._excess.cost + 150) * len(states))
        (excess,) = self._excess(self.points(states, u).values, len(states))
        return np.nan_to_num(-np.sign(excess) * 1e3 * (np.log(np.abs(excess) + 1e-300) + 700), nan=-np.inf)

    def __call__(self, states: Array, u: Array) -> Array:
        """Against u, less `constant`. Never NaN; plus infinity where it is infinite or cannot be computed."""
        self.spend(self.cost * len(states))
        values = self.points(states, u).values
        logs = self._density(values, len(states))[0]
        if self._exponents.roots and (lost := np.isnan(logs)).any():
            sizes = self._exponents({name: value[lost] for name, value in values.items()}, lost.sum())
            logs[lost] = np.where(np.max(sizes, axis=0) > np.log(FAR), np.inf, -np.inf)
        for k, axis in enumerate(self.axes):
            # The slope is taken where x was rounded to, which matters beside a pole at an end.
            logs += 0 if axis.is_line else axis.log_slope(axis.u(axis.x(u[:, k])))
        return np.where(np.isnan(logs), -np.inf, logs)

    def rounding(self, state: int, u: Array, spread: Array) -> tuple[float, float]:
        """The error that floating point leaves in the log density at a point: in all, and in what varies."""
        values = self.points(np.array([state]), u[None]).values
        sizes = [abs(float(value[0])) for value in g.evaluate_batch(self._terms, values)]
        varying = sum(size for size, term in zip(sizes, self._terms, strict=True) if not term.is_constant)
        # An unknown that is known to many digits moves in visible steps.
        steps = sum(
            abs(axis.x(at)) / np.exp(axis.log_slope(at)) / s for axis, at, s in zip(self.axes, u, spread, strict=True)
        )
        return float(np.finfo(float).eps * (sum(sizes) + steps)), float(np.finfo(float).eps * (varying + steps))

    @cached_property
    def landmarks(self) -> Array:
        """Numbers in the model and its data, near which a narrow peak may stand."""
        nodes = g.walk([term.node for term in self.problem.terms if term.node.unknowns])
        arrays = [node.array.ravel() for node in nodes if node.is_constant]
        numbers = np.concatenate([np.zeros(1), *(array[:: 1 + len(array) // 2000] for array in arrays)])
        return np.unique(numbers[np.isfinite(numbers)])

    def scan(self, k: int, fineness: int) -> Array:
        """Values of u at every scale, with about `fineness` each at the landmarks, among them and near zero."""
        axis = self.axes[k]
        inside = self.landmarks[(self.landmarks > axis.lower) & (self.landmarks < axis.upper)]
        marks = [inside[np.unique(np.linspace(0, len(inside) - 1, fineness).astype(int))]] if len(inside) else []
        ends = (
            (axis.lower, axis.upper)
            if axis.has_lower and axis.has_upper
            else inside[[0, -1]]
            if len(inside)
            else (0, 0)
        )
        marks.append(np.linspace(ends[0], ends[1], fineness + 1))
        near = np.linspace(-5.1, 5, fineness)
        marks.append(np.sinh(near) if axis.is_line else axis.x(near))
        return axis.scan(np.concatenate(marks))[0]
