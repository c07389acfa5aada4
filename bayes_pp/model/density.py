"""A user's own `Density`: its normalising constant and its quantiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import ModelError, Span
from bayes_pp.families import OWN, Law
from bayes_pp.graph import Array, Node, Shape
from bayes_pp.graph.axes import Axis
from bayes_pp.graph.operations import ELEMENTWISE
from bayes_pp.graph.panels import Panels, cover
from bayes_pp.graph.ranges import extent, safe_log

_ERROR = 1e-6
_AT_ONCE = 2000
_EVEN = np.linspace(0, 1, 65)[1:-1]


@dataclass(frozen=True)
class _Batch:
    """Some of the distinct densities that a formula with data in it stands for."""

    members: Array
    axis: Axis
    panels: Panels


class _Integrals:
    def __init__(self, log_formula: Node, lower: Node | None, upper: Node | None) -> None:
        self.root = log_formula
        self.leaves = [node for node in g.walk([log_formula]) if node.is_constant]
        ends = [-np.inf if lower is None else lower.array, np.inf if upper is None else upper.array]
        columns = np.broadcast_arrays(*ends, *(leaf.array for leaf in self.leaves))
        self.shape: Shape = columns[0].shape
        table = np.stack([column.ravel() for column in columns], axis=1)
        self.which: Array
        self.table, self.which = (
            np.unique(table, axis=0, return_inverse=True) if len(table) > 1 else (table, np.array([0]))
        )

    def at(self, root: Node, members: Array, x: Array) -> Array:
        """A node of the formula, with a row of points for each of these densities."""
        values = {f"~{i}": self.table[members, i + 2, None] for i in range(len(self.leaves))} | {OWN: x}
        names = {leaf: g.unknown(f"~{i}", ()) for i, leaf in enumerate(self.leaves) if leaf.shape}
        return np.broadcast_to(g.evaluate(g.substitute([root], names), values)[0], x.shape)

    def batches(self) -> Iterator[_Batch]:
        # A row with a gap in its data is refused later, if it is used at all.
        kinds = np.where(np.isnan(self.table).any(axis=1), -1, np.isfinite(self.table[:, :2]) @ [1, 2])
        for kind in np.unique(kinds[kinds >= 0]):
            alike = np.flatnonzero(kinds == kind)
            for start in range(0, len(alike), _AT_ONCE):
                yield self._integrated(alike[start : start + _AT_ONCE])

    def _integrated(self, members: Array) -> _Batch:
        lower, upper, numbers = np.hsplit(self.table[members], [1, 2])
        axis = Axis(lower, upper)

        def log_density(owner: Array, u: Array) -> Array:
            own = axis.rows(owner)
            x = own.x(u)
            # The slope is taken where x was rounded to, which matters beside a pole at an end.
            logs = self.at(self.root, members[owner], x) + own.log_slope(own.u(x))
            return np.where(logs < np.inf, logs, -np.inf)

        with np.errstate(all="ignore"):
            marks = [numbers, -numbers, *([lower + (upper - lower) * _EVEN] * (axis.has_lower and axis.has_upper))]
            panels = cover(log_density, axis, axis.scan(np.hstack(marks), len(members)))
            return _Batch(members, axis, panels.refined(1e-10, max(200, 20_000 // len(members))))


def normalised(formula: Node, lower: Node | None, upper: Node | None, span: Span) -> tuple[Node, list[Node | None]]:
    """The logarithm of the formula, less that of its integral; and its bounds."""
    if any(node.unknowns and node.op != "unknown" and node.op not in ELEMENTWISE for node in g.walk([formula])):
        raise ModelError("a Density is a formula in one number at a time", span)
    if any(end is not None and not end.is_constant for end in (lower, upper)):
        raise ModelError("a Density's bounds cannot depend on unknowns", span)
    known = {
        OWN: (-np.inf if lower is None else extent(lower, {})[0], np.inf if upper is None else extent(upper, {})[1])
    }
    log_formula = safe_log(formula, known)
    integrals, plain = _Integrals(log_formula, lower, upper), _Integrals(formula, lower, upper)
    log_areas = np.full(len(integrals.table), np.nan)
    from_data = any(node is not None and node.from_data for node in (formula, lower, upper))
    constant, ends = g.data if from_data else g.number, [lower, upper]
    for batch in integrals.batches():
        if extent(formula, known)[0] < 0 or not batch.panels.total.all():
            _require_no_negative(plain, integrals, batch, span)
        _require_area(batch, span)
        log_areas[batch.members] = batch.panels.log_total
        if not integrals.shape:
            ends = [end if at is None else constant(at) for end, at in zip(ends, _edges(integrals, batch), strict=True)]
    return log_formula - constant(log_areas[integrals.which].reshape(integrals.shape)), ends


def _edges(integrals: _Integrals, batch: _Batch) -> list[float | None]:
    """On each side, a number in the formula beyond which it is zero. A sampler needs such a wall as a bound."""
    panels, (lower, upper, *numbers) = batch.panels, integrals.table[0]
    x = batch.axis.rows(panels.owner).x(panels.points)[panels.logs > -np.inf]
    marks = [mark + 0.0 for number in numbers for mark in (number, -number) if lower < mark < upper]
    return [
        max((m for m in marks if m <= x.min()), default=None),
        min((m for m in marks if m >= x.max()), default=None),
    ]


def _require_no_negative(plain: _Integrals, integrals: _Integrals, batch: _Batch, span: Span) -> None:
    panels = batch.panels
    x = batch.axis.rows(panels.owner).x(panels.points)
    own = np.empty(len(integrals.table), dtype=int)
    own[integrals.which] = plain.which
    values = plain.at(plain.root, own[batch.members][panels.owner], x)
    # Rounding may leave a formula a hair below zero where it should be zero.
    slack = 1e-12 * np.where(np.isfinite(values) & (panels.values > 1e-3), values, 0).max()
    if (negative := values < -slack).any():
        at = x[negative][np.argmin(np.abs(panels.points[negative]))]
        fix = "Use lower= and upper= to keep to where it is not."
        raise ModelError(f"a Density cannot be negative, but this one is at {at:.6g}", span, fix)


def _require_area(batch: _Batch, span: Span) -> None:
    panels, axis = batch.panels, batch.axis
    if not panels.total.all():
        raise ModelError("this Density is zero, or undefined, wherever it was tried", span, "Check lower= and upper=.")
    if np.isinf(panels.tails).any():
        side, row = np.argwhere(np.isinf(panels.tails))[0]
        end = np.ravel(axis.upper if bool(side) == axis.rises else axis.lower)[row]
        fix = "Bound it with lower= and upper=. For an improper prior, use Flat(); 1/s is l ~ Flat() with s = exp(l)."
        raise ModelError(f"this Density has no finite integral: its area grows without end towards {end:g}", span, fix)
    if (panels.error > _ERROR).any():
        worst = np.argmax(panels.errors / panels.total[panels.owner])
        at = axis.rows(panels.owner[[worst]]).x(panels.points[[worst]])[0, 0]
        fix = "If it is infinite there, make that point one of its bounds."
        raise ModelError(
            f"this Density has no finite integral that can be found, because of its shape near {at:.6g}", span, fix
        )


def quantile(law: Law, chances: Array) -> Array:
    """`chances` broadcasts against the law's nodes, which are constants."""
    integrals = _Integrals(law.parameters[0], law.lower, law.upper)
    which, chances = np.broadcast_arrays(np.reshape(integrals.which, integrals.shape), chances)
    flat, wanted = which.ravel(), chances.ravel()
    result = np.full(prod(which.shape), np.nan)
    for batch in integrals.batches():
        cells = np.flatnonzero(np.isin(flat, batch.members))
        for start in range(0, len(cells), 2**15):
            part = cells[start : start + 2**15]
            owner = np.searchsorted(batch.members, flat[part])
            u = batch.panels.quantile(owner, wanted[part] if batch.axis.rises else 1 - wanted[part])
            with np.errstate(over="ignore"):
                result[part] = batch.axis.rows(owner).x(u[:, None])[:, 0]
    return result.reshape(which.shape)
