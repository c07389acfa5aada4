"""Integrating out, together, all the Normal and Flat unknowns that enter Normal means linearly."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import ImproperPosteriorError
from bayes_pp.exact.conditional import ONE, ZERO
from bayes_pp.exact.conjugate import NoMatch
from bayes_pp.exact.expansion import monomial, summed
from bayes_pp.exact.forms import LOG_ROOT_TAU
from bayes_pp.exact.points import Batched, Reading
from bayes_pp.exact.problem import Problem, Unknown
from bayes_pp.exact.record import Step
from bayes_pp.exact.rows import ROUNDING, Block, Residuals, at_zero, compressed, layered, slopes, without_locals
from bayes_pp.exact.separation import separate
from bayes_pp.exact.triangular import Triangle, factorise
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import Known, power, safe_log
from bayes_pp.graph.structure import NOBODY, SEVERAL, owners, tangents
from bayes_pp.model.bound import Factor

_MOST_CELLS = 60_000_000
_MOST_COLUMNS = 4000
_MOST_LAYERS = 50
_MANY_ROWS = 200
_WORTH_TURNING, _MOST_TURNED = 30, 2000
_CHUNK_CELLS = 2**18


def is_affine(nodes: Sequence[Node], unknowns: Mapping[str, Node]) -> bool:
    moving = [node for node in nodes if not node.unknowns.isdisjoint(unknowns)]
    changes = {name: g.unknown("~change", node.shape) for name, node in unknowns.items()}
    return set(moving) <= tangents(moving, changes).keys()


def linear_unknowns(problem: Problem, known: Known, kept: frozenset[str]) -> tuple[list[Unknown], list[Residuals]]:
    """The largest first, for as long as every term that has them stays Normal."""
    read: dict[Factor | None, Residuals | None] = {None: None}
    chosen: dict[str, Node] = {}
    used: dict[Residuals, None] = {}
    for unknown in sorted(problem.unknowns.values(), key=lambda each: -each.size):
        terms = problem.terms_with(unknown.name)
        if unknown.name in kept or unknown.discrete or np.isfinite([unknown.lower, unknown.upper]).any():
            continue
        read |= {t.factor: Residuals.of(t.factor, known) for t in terms if t.factor and t.factor not in read}
        own = [rows for factor in dict.fromkeys(term.factor for term in terms) if (rows := read[factor])]
        if any(term.is_limit or not read[term.factor] for term in terms):
            continue
        if any(unknown.name in node.unknowns for rows in own for node in (rows.sd, *rows.rest)):
            continue
        if is_affine([rows.residual for rows in own], {**chosen, unknown.name: unknown.node}):
            chosen[unknown.name] = unknown.node
            used |= dict.fromkeys(own)
    return [unknown for name, unknown in problem.unknowns.items() if name in chosen], list(used)


def integrate_out(
    problem: Problem, unknowns: Sequence[Unknown], residuals: Sequence[Residuals], known: Known
) -> tuple[Step, Problem]:
    names = tuple(unknown.name for unknown in unknowns)
    scale, residuals = _common_scale(residuals, problem, known)
    gaussian = Gaussian(unknowns, residuals, scale)
    log_det, squares = (g.take(gaussian.summary, i) for i in range(2))
    if log_det.is_constant and not np.isfinite(log_det.array):
        raise NoMatch("the data and the prior tell its elements apart too little for floating point")
    left = [-log_det, -squares / 2 * power(scale, -2), g.number(sum(u.size for u in unknowns) * LOG_ROOT_TAU)]
    freedom = -sum((g.number(unknown.size) for unknown in unknowns), ZERO)
    for rows in residuals:
        left += [*rows.rest, g.broadcast(-rows.weight * safe_log(rows.sd, known), rows.residual.shape)]
        freedom += summed(g.broadcast(rows.weight, rows.residual.shape))
    if scale is not ONE:
        left.append(-freedom * safe_log(scale, known))
    factors = {rows.factor for rows in residuals}
    used = [term for term in problem.terms if term.factor in factors and not term.is_limit]
    description = f"{', '.join(names)} {'is' if len(names) == 1 else 'are jointly'} Normal"
    step = Step("gaussian", names, gaussian.summary.unknowns | scale.unknowns, description, gaussian=gaussian)
    return step, problem.without(names, used, left)


def _common_scale(residuals: Sequence[Residuals], problem: Problem, known: Known) -> tuple[Node, Sequence[Residuals]]:
    """Take out of every sd a power of one unknown, which may then be conjugate."""
    shared = frozenset.intersection(*(rows.sd.unknowns for rows in residuals)) if residuals else frozenset()
    for name in sorted(shared.difference(*(rows.residual.unknowns for rows in residuals)) & problem.unknowns.keys()):
        unknown = problem.unknowns[name]
        found = [each for rows in residuals if (each := monomial(rows.sd, name, known))]
        if (
            unknown.size == 1
            and known[name][0] >= 0
            and len(found) == len(residuals)
            and len({p for _, p in found}) == 1
        ):
            sds = [g.broadcast(sd, rows.sd.shape) for (sd, _), rows in zip(found, residuals, strict=True)]
            scale = g.reshape(unknown.node, ()) ** found[0][1]
            return scale, [replace(rows, sd=sd) for rows, sd in zip(residuals, sds, strict=True)]
    return ONE, residuals


class Gaussian:
    """The joint Normal posterior of some unknowns, given the others.

    Each unknown with a plain Normal prior is taken as its distance from its prior mean. That makes nested groups
    crossed ones, and lets a group's sd reach zero without cancellation.
    """

    def __init__(self, unknowns: Sequence[Unknown], residuals: Sequence[Residuals], scale: Node = ONE) -> None:
        self.unknowns = {unknown.name: unknown.node for unknown in unknowns}
        self.scale = scale
        """Multiplies every sd, and is left out of the factorisation."""
        self._shifts: dict[str, Node] = {}
        roots = dict.fromkeys(self.unknowns, ZERO)
        others = list(residuals)
        for unknown in unknowns:
            own = [
                rows for rows in others if rows.factor.value is unknown.node and rows.factor.law.family.name == "Normal"
            ]
            if own:
                others.remove(own[0])
                self._shifts[unknown.name] = self._shifted(own[0].factor.law["mean"]) + unknown.node
                roots[unknown.name] = 1 / own[0].sd
        shifted = [self._shifted(rows.residual) for rows in others]
        scales = [g.sqrt(rows.weight) / rows.sd for rows in others]
        self.local, groups = _local(unknowns, shifted)
        varies = any(node.unknowns for node in (*scales, *roots.values()))
        largest = max(unknowns, key=lambda each: each.size, default=None) if varies else None
        if (
            largest
            and largest.name not in self.local
            and not roots[largest.name].shape
            and self._turn(largest, shifted, scales)
        ):
            self.local, groups = _local(unknowns, shifted)
        self.groups = self.unknowns[self.local[0]].size if self.local else 1
        self.dense = sorted(
            set(self.unknowns) - set(self.local), key=lambda n: (roots[n] is not ZERO, list(roots).index(n))
        )
        self._require_room(max([1, *(node.size for node in shifted)]))
        blocks = [self._block(*each) for each in zip(shifted, scales, groups, strict=True)]
        blocks = [each for block in blocks for each in compressed(block, len(self.local), self.groups)]
        deepest = max((int(np.bincount(block.group).max()) for block in blocks if block.group is not None), default=0)
        if deepest > _MOST_LAYERS and self.groups * len(self.local) <= _MOST_LAYERS:
            blocks = [without_locals(block, len(self.local), self.groups) for block in blocks]
            self.local, self.dense, self.groups = [], [*self.local, *self.dense], 1
        self.blocks = [each for block in blocks for each in layered(block)]
        priors = [
            g.concatenate([g.number(np.zeros(0)), *(g.broadcast(roots[n], (self.unknowns[n].size,)) for n in names)])
            for names in (self.local, self.dense)
        ]
        self._nodes = [g.reshape(priors[0], (len(self.local), self.groups)), priors[1]]
        self._nodes += [node for block in self.blocks for node in block.nodes]
        self._require_rank(unknowns)
        # Under a common scale the residuals have no unit, and an exact fit must be seen as one.
        harmless = 0.01 if scale is ONE else 0 if any(node.unknowns for node in self._nodes) else np.inf
        self.summary = self._call([], (2,), lambda triangle: triangle.summary(harmless))
        """The log determinant of the precision's root, and the least sum of squares."""

    def _turn(self, unknown: Unknown, residuals: list[Node], scales: list[Node]) -> bool:
        """Independent Normals stay so when rotated; along their design's singular vectors, each row has only one.

        Changes the residual and scale of the one factor that has the unknown, if that saves work.
        """
        name, size = unknown.name, unknown.size
        own = [i for i, node in enumerate(residuals) if name in node.unknowns]
        if len(own) != 1 or name not in self._shifts or size < _WORTH_TURNING:
            return False
        residual, weights = residuals[own[0]], separate(scales[own[0]]) or {}
        if len(weights) != 1 or max(size, residual.size) > _MOST_TURNED:
            return False
        slope = slopes(residual, unknown.node, each=True)
        if slope is None or not slope.is_constant:
            return False
        ((scales[own[0]], weight),) = weights.items()
        left, sizes, right = np.linalg.svd((slope.array * weight).T)
        sizes = np.pad(np.where(sizes > ROUNDING * sizes[0], sizes, 0), (0, residual.size - len(sizes)))
        rest = g.apply("matvec", g.data(left.T), at_zero(residual, {name: unknown.node}) * g.data(weight))
        flat = g.reshape(unknown.node, (size,))
        residuals[own[0]] = rest + g.take(flat, np.arange(residual.size) % size) * g.data(sizes)
        turned = {name: g.reshape(g.apply("matvec", g.data(right.T), flat), unknown.node.shape)}
        self._shifts = dict(zip(self._shifts, g.substitute(list(self._shifts.values()), turned), strict=True))
        return True

    def _shifted(self, node: Node) -> Node:
        return g.substitute([node], self._shifts)[0]

    @property
    def _width(self) -> int:
        return 1 + sum(self.unknowns[name].size for name in self.dense)

    def _require_room(self, rows: int) -> None:
        if self._width > _MOST_COLUMNS or self._width * rows > _MOST_CELLS:
            raise NoMatch(f"{self._width - 1:,} crossed coefficients for {rows:,} rows are too many")

    def _columns(self, node: Node, names: Sequence[str], start: int, each: bool) -> list[tuple[int, Node]]:
        starts = accumulate((self.unknowns[name].size if each else 1 for name in names), initial=start)
        found = [
            (at, slopes(node, self.unknowns[n], each))
            for n, at in zip(names, starts, strict=False)
            if n in node.unknowns
        ]
        return [(at, slope) for at, slope in found if slope is not None]

    def _block(self, residual: Node, scale: Node, group: Array | None) -> Block:
        own = len(self.local)
        columns = [*self._columns(residual, self.local, 0, False), *self._columns(residual, self.dense, own, True)]
        offset = own + self._width - 1, g.expand(at_zero(residual, self.unknowns), 0)
        return Block((*columns, offset), scale, residual.size, group)

    def _factorise(self, values: Sequence[Array], count: int) -> Triangle:
        return factorise(self.blocks, values[2 : len(self._nodes)], values[0], values[1], count)

    def _require_rank(self, unknowns: Sequence[Unknown]) -> None:
        """Flat unknowns have no posterior unless the rows pin down each one, whatever the sds are."""
        flat = [unknown for unknown in unknowns if unknown.variable and not unknown.variable.law.proper]
        scales = {
            block.scale: g.data(block.scale.array != 0) if block.scale.is_constant else ONE for block in self.blocks
        }
        if not flat or any(node.unknowns for block in self.blocks for _, node in block.columns[:-1]):
            return
        proper = {name: float(name in self._shifts) for name in self.unknowns}
        values: list[Array] = [
            np.repeat([proper[n] for n in names], [self.unknowns[n].size for n in names])
            for names in (self.local, self.dense)
        ]
        values[0] = values[0].reshape(len(self.local), self.groups)
        for block in self.blocks:
            values += [
                scales[block.scale].array,
                *(np.zeros(n.shape) if n.unknowns else n.array for _, n in block.columns),
            ]
        with np.errstate(all="ignore"):
            triangle = self._factorise([value[None] for value in values], 1)
        starts = accumulate((self.unknowns[name].size for name in self.dense), initial=0)
        weak = {
            name: triangle.weak(1e-14)[0, at : at + self.unknowns[name].size]
            for name, at in zip(self.dense, starts, strict=False)
        }
        weak |= {name: row[0, 0] == 0 for name, row in zip(self.local, triangle.local, strict=True)}
        for unknown in flat:
            if weak[unknown.name].any():
                name = unknown.element_name(int(np.argmax(weak[unknown.name])))
                raise ImproperPosteriorError(
                    f"there is no posterior: {name} can go to infinity, alone or with other Flat unknowns, "
                    "without changing the likelihood",
                    fix=f"Give {name} a proper prior, or take it out of the model.",
                )

    def _call(self, more: Sequence[Node], shape: g.Shape, read: Callable[..., Array], cells: int = 0) -> Node:
        """What `read` makes of the factor and the values of `more` nodes, as a node in the other unknowns."""
        batched = Batched([*self._nodes, *more])
        rows, own = self._width + sum(block.count for block in self.blocks), len(self.local)
        step = max(1, _CHUNK_CELLS // max(rows * (self._width + own), cells))

        def compute(*arrays: Array) -> Array:
            shapes = batched.leaves.values()
            lead = np.broadcast_shapes(*(a.shape[: a.ndim - len(s)] for a, s in zip(arrays, shapes, strict=True)))
            flat = [np.broadcast_to(a, lead + s).reshape(-1, *s) for a, s in zip(arrays, shapes, strict=True)]
            result = np.empty((int(np.prod(lead)), *shape))
            for start in range(0, len(result), step):
                part = result[start : start + step]
                values = batched.chunk(
                    {n: a[start : start + step] for n, a in zip(batched.leaves, flat, strict=True)}, len(part)
                )
                part[...] = read(self._factorise(values, len(part)), *values[len(self._nodes) :])
            return result.reshape(lead + shape)

        if not batched.leaves:
            with np.errstate(all="ignore"):
                return g.data(compute())
        cost = batched.cost + 1000 + 5 * cells + rows * self._width * (6 + self._width / 5 + 8 * own**2)
        routine = Reading(compute, tuple(map(len, batched.leaves.values())), shape, cost, tuple(self._nodes))
        return g.apply("call", *(g.unknown(*leaf) for leaf in batched.leaves.items()), detail=routine)

    def moments(self, node: Node) -> Node:
        """The means, then the sds before `scale`, of a flat node that is affine in the unknowns."""
        node = self._shifted(node)
        group = _group(node, self.local)
        local = [slopes(node, self.unknowns[name], group is None) or ZERO for name in self.local]
        dense = [slopes(node, self.unknowns[name], True) or ZERO for name in self.dense]
        places = np.tile(np.arange(self.groups), (node.size, 1)) if group is None else group[:, None]
        more = [
            g.stack([g.transpose(slope) for slope in local]) if local else g.number(np.zeros((0, *places.shape))),
            g.concatenate([g.number(np.zeros((0, node.size))), *dense]),
            at_zero(node, self.unknowns),
        ]

        def read(triangle: Triangle, local: Array, dense: Array, offset: Array) -> Array:
            found = triangle.moments(local, places, dense)
            found[:, 0] += offset
            return found

        spread = places.size if len(local) > 1 or more[0].unknowns else node.size
        return self._call(more, (2, node.size), read, spread * (self._width + len(local)))


def _group(node: Node, names: Sequence[str]) -> Array | None:
    """The one position in these unknowns that each element uses; None if some element uses several."""
    found = owners(node, names)
    return None if (found == SEVERAL).any() else np.where(found == NOBODY, 0, found)


def _local(unknowns: Sequence[Unknown], residuals: Sequence[Node]) -> tuple[list[str], list[Array | None]]:
    """The largest set of unknowns of one size of which each row uses one position; and those positions."""
    best: tuple[int, list[str], list[Array | None]] = (4, [], [None] * len(residuals))
    for size in sorted({unknown.size for unknown in unknowns if unknown.size > 2}, reverse=True):
        names: list[str] = []
        for name in (unknown.name for unknown in unknowns if unknown.size == size):
            touched = [not node.unknowns.isdisjoint([*names, name]) for node in residuals]
            groups = [_group(node, [*names, name]) if t else None for node, t in zip(residuals, touched, strict=True)]
            if all(group is not None for group, t in zip(groups, touched, strict=True) if t):
                names = [*names, name]
                best = max(best, (size * len(names), names, groups), key=lambda each: each[0])
    return best[1], best[2]


def with_fewer_rows(problem: Problem) -> Problem:
    """Long Normal likelihoods through their sufficient statistics, though their means have other priors."""
    for factor in dict.fromkeys(term.factor for term in problem.terms):
        if factor is None or factor.law.event_ndim or np.prod(factor.shape) < _MANY_ROWS:
            continue
        rows = Residuals.of(factor, problem.known)
        if rows and not rows.residual.is_constant and Gaussian([], [rows]).blocks[0].count < _MANY_ROWS:
            problem = integrate_out(problem, [], [rows], problem.known)[1]
    return problem
