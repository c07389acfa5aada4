"""The density that NUTS follows: the model as written, after exact sums and changes of variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import MOVES, extent
from bayes_pp.graph.structure import split_product
from bayes_pp.mcmc.layers import Layer, Settings, layer_of
from bayes_pp.mcmc.lowering import POINT
from bayes_pp.mcmc.reduction import Reduced, reduce
from bayes_pp.mcmc.rounding import computable
from bayes_pp.mcmc.summation import Choice, sum_out
from bayes_pp.mcmc.supports import Ends, Supports, find_supports, own_ends, reaches
from bayes_pp.mcmc.thresholds import Threshold, as_intervals
from bayes_pp.mcmc.transforms import Transform, transform_of
from bayes_pp.model.bound import BoundModel, Factor, Variable, log_total

_ALWAYS_DENSE = 64
_MOST_SHARED = 1000
_CHEAP_MATRIX = 300**2
_SPARE_ROWS = 2

type Values = dict[str, Array]
"""Arrays by name, each with the points along its first axis."""


@dataclass(frozen=True, eq=False)
class Piece:
    """One continuous unknown, and its part of the sampler's point. Its nodes speak of z and of other unknowns."""

    variable: Variable
    transform: Transform
    z: Node
    layer: Layer | None
    noise: Node
    """The sd of the observations under a layer, if they share one. The layer's settings are in units of it."""
    start: int = 0

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def place(self) -> slice:
        return slice(self.start, self.start + self.z.size)

    @property
    def settings(self) -> tuple[str, str]:
        return f"~information {self.name}", f"~pull {self.name}"

    def value_at(self, nudge: Node | None = None) -> tuple[Node, Node]:
        if self.layer is None:
            return self.transform.forward(self.z)
        return self.transform.forward(self.layer.unconstrained(self.layer.natural + (nudge or 0)))

    @cached_property
    def value(self) -> Node:
        return self.value_at()[0]

    @cached_property
    def inverse(self) -> Node:
        return g.broadcast(self.layer.z if self.layer else self.transform.inverse(self.variable.node), self.z.shape)

    def log_density(self, with_prior: bool) -> Node:
        """Of z given the parents or, without the prior, just the log Jacobian."""
        if self.layer and self.layer.with_prior:
            return self.layer.log_density
        value, total = self.value_at()
        if with_prior:
            total += g.substitute([log_total(self.variable.prior)], {self.name: value})[0]
        return total + self.variable.log_orderings + (self.layer.log_density if self.layer else 0)

    def element(self, index: int) -> str:
        """The name of what one coordinate of the point stands for."""
        own = self.transform.kind != "other" and not (self.layer and self.layer.turned)
        return self.variable.element_names()[index - self.start] if own else self.name


@dataclass(frozen=True, eq=False)
class Coordinates:
    """How the continuous unknowns are laid out in the sampler's point."""

    bound: BoundModel
    supports: Supports
    pieces: tuple[Piece, ...]
    """Each after those it needs."""
    shared: int
    """How many coordinates come first, and may be correlated with any other."""

    @property
    def size(self) -> int:
        return sum(piece.z.size for piece in self.pieces)

    @property
    def layers(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.layer]

    def uninformed(self) -> Values:
        """Settings that leave every layer non-centred."""
        return {name: np.zeros(piece.z.shape) for piece in self.layers for name in piece.settings}

    def evaluate(self, nodes: Sequence[Node], values: Values, settings: Values, count: int) -> list[Array]:
        fixed = g.substitute(nodes, {name: g.data(value) for name, value in settings.items()}) if settings else nodes
        return g.evaluate_draws(fixed, values, count)

    def constrain(self, points: Array, settings: Values) -> Values:
        """The value, and the z, of each continuous unknown."""
        values: Values = {}
        for piece in self.pieces:
            z = values[piece.z.detail] = points[:, piece.place].reshape(len(points), *piece.z.shape)
            values[piece.name] = (
                z if piece.value is piece.z else self.evaluate([piece.value], values, settings, len(z))[0]
            )
        return values

    def unconstrain(self, values: Values, settings: Values, count: int) -> Array:
        points = np.empty((count, self.size))
        for piece in self.pieces:
            points[:, piece.place] = self.evaluate([piece.inverse], values, settings, count)[0].reshape(count, -1)
        return points

    def resettled(self, points: Array, before: Values, after: Values) -> Array:
        """The same values under other settings. A z that its value has rounded away is too small to feel them."""
        values = self.constrain(points, before)
        again, moved = (self.unconstrain(values, settings, len(points)) for settings in (before, after))
        return np.where(np.abs(again - points) < 1e-3 * (1 + np.abs(points)), moved, points)

    def piece_at(self, index: int) -> Piece:
        return next(piece for piece in self.pieces if piece.place.start <= index < piece.place.stop)

    def element(self, index: int) -> str:
        return self.piece_at(index).element(index)


@dataclass(frozen=True, eq=False)
class Target:
    coordinates: Coordinates
    likelihood: tuple[Factor, ...]
    """With as few terms as give the same total."""
    rest: Node
    """All of the density that the pieces do not bring themselves, in terms of the continuous unknowns."""
    choices: tuple[Choice, ...]
    thresholds: tuple[Threshold, ...]
    notes: tuple[str, ...]

    def log_density(self, point: Node, nudges: Mapping[str, Node] | None = None) -> Node:
        """A layer's nudge moves its value as the rest of the model sees it, which shows what they know of it."""
        discrete = {name for name, variable in self.coordinates.bound.unknowns.items() if variable.law.discrete}
        known: dict[str, Node] = {}
        total = g.number(0)
        for piece in self.coordinates.pieces:
            known[piece.z.detail] = g.reshape(g.part(point, piece.place.start, piece.place.stop), piece.z.shape)
            own = piece.log_density(with_prior=discrete.isdisjoint(piece.variable.law.unknowns))
            own, known[piece.name] = g.substitute([own, piece.value_at((nudges or {}).get(piece.name))[0]], known)
            total += own
        return total + g.substitute([self.rest], known)[0]

    @property
    def point(self) -> Node:
        return g.unknown(POINT, (self.coordinates.size,))


def target_of(bound: BoundModel, plain: bool) -> Target:
    bound, thresholds = (bound, ()) if plain else as_intervals(bound)
    coordinates = coordinates_of(bound, plain)
    reduced = Reduced(bound.likelihood, 0, ()) if plain else reduce(bound.likelihood)
    discrete = {name: variable for name, variable in bound.unknowns.items() if variable.law.discrete}
    linked = [v for v in bound.unknowns.values() if v.law.discrete or not v.law.unknowns.isdisjoint(discrete)]
    factors = [*reduced.factors, *(factor for variable in linked for factor in variable.prior)]
    summed = sum_out(discrete, [*(factor.log_density() for factor in factors), *(t.log_odds for t in thresholds)])
    notes = list(reduced.notes)
    if thresholds:
        names = ", ".join(threshold.variable.name for threshold in thresholds)
        notes.append(f"Only compared with data, so drawn as an interval and then a place within it: {names}.")
    if discrete and coordinates.pieces:
        notes.append(f"Summed out for NUTS, then drawn back exactly: {', '.join(discrete)}.")
    if layers := [piece.name for piece in coordinates.layers]:
        notes.append(f"Centred element by element, as far as the data say: {', '.join(layers)}.")
    if moved := [name for name in coordinates.supports.moved if name not in discrete]:
        notes.append(f"Sampled within the bounds that other lines and their data imply: {', '.join(moved)}.")
    rest = summed.log_density + (g.data(reduced.constant) if reduced.notes else 0)
    if not plain:
        rest += computable(bound, reduced.factors)
    return Target(coordinates, reduced.factors, rest, summed.choices, thresholds, tuple(notes))


def coordinates_of(bound: BoundModel, plain: bool, with_layers: bool = True) -> Coordinates:
    unknowns = bound.unknowns
    supports = Supports({n: own_ends(v, unknowns) for n, v in unknowns.items()}, ()) if plain else find_supports(bound)
    continuous = {name: variable for name, variable in unknowns.items() if not variable.law.discrete}
    needs = {name: _needs(variable, supports.ends[name]) & continuous.keys() for name, variable in continuous.items()}
    pieces = {}
    for name, variable in continuous.items():
        transform = transform_of(variable, supports.ends[name])
        piece = Piece(variable, transform, g.unknown(f"~z {name}", transform.shape), None, g.number(1))
        if with_layers and not plain and name not in supports.moved and variable.law.unknowns <= continuous.keys():
            noise, gain, design = _noise(name, bound, needs), _gain(variable, bound, needs), _design(variable, bound)
            information, pull = (g.unknown(setting, transform.shape) / (noise * noise) for setting in piece.settings)
            # With hardly more rows than values their sd is vague, and the data make a funnel of their own.
            rows = sum(prod(factor.shape) for factor in bound.likelihood)
            funnel = (
                bool(noise.unknowns)
                and rows <= piece.z.size + _SPARE_ROWS
                and (_is_local(variable) or design is not None)
            )
            if layer := layer_of(variable, transform, piece.z, Settings(information, pull), gain, funnel, design):
                piece = replace(piece, layer=layer, noise=noise)
                needs[name] |= noise.unknowns | (gain.unknowns if gain else set())
        pieces[name] = piece
    # The small unknowns come first, and so does as much else as a dense matrix can afford.
    size, start, shared = sum(piece.z.size for piece in pieces.values()), 0, 0
    for piece in sorted(
        pieces.values(), key=lambda piece: (piece.layer is not None and piece.z.size > 1, piece.z.size)
    ):
        pieces[piece.name] = replace(piece, start=start)
        start += piece.z.size
        if not plain and (size <= _ALWAYS_DENSE or _shares(piece, start, size, bound)):
            shared = start if shared == start - piece.z.size else shared
    order = TopologicalSorter({name: sorted(needed) for name, needed in needs.items()}).static_order()
    return Coordinates(bound, supports, tuple(pieces[name] for name in order), shared)


def _shares(piece: Piece, stop: int, size: int, bound: BoundModel) -> bool:
    """Whether a matrix of `size` by `stop` is cheap beside the rest of a gradient, or is needed for a regression."""
    if stop <= 16:
        return True
    rows = sum(prod(factor.shape) for factor in bound.likelihood)
    nodes = g.walk([node for factor in bound.likelihood for node, _ in factor.nodes()])
    designs = sum(node.args[0].size for node in nodes if node.op == "matvec")
    affordable = 8 * rows if _is_local(piece.variable) else max(50 * rows, 2 * designs, _CHEAP_MATRIX)
    return stop <= _MOST_SHARED and stop * size <= affordable


def _is_local(variable: Variable) -> bool:
    """Whether each row has to do with just one of its elements, unlike the coefficients of a regression."""
    return not variable.dims or any(dim.kind in ("group", "rows") for dim in variable.dims)


def _design(variable: Variable, bound: BoundModel) -> Array | None:
    """The one matrix of data that multiplies a vector of Normal coefficients with one prior sd."""
    law = variable.law
    if law.family.name != "Normal" or law["sd"].size > 1 or len(variable.shape) != 1:
        return None
    nodes = g.walk([node for factor in bound.likelihood for node, _ in factor.nodes()])
    designs = [node.args[0] for node in nodes if node.op == "matvec" and node.args[1] is variable.node]
    return designs[0].array if len(designs) == 1 and designs[0].is_constant and designs[0].ndim == 2 else None


def _needs(variable: Variable, ends: Ends) -> set[str]:
    return set(variable.law.unknowns).union(*(end.unknowns for end in ends if end))


def _noise(name: str, bound: BoundModel, needs: Mapping[str, set[str]]) -> Node:
    scales = set()
    for factor in (*bound.likelihood, *bound.prior):
        if name in factor.unknowns and (factor.name != name or factor in bound.likelihood):
            family = factor.law.family
            scale = "sdlog" if family.name == "LogNormal" else family.location_scale and family.location_scale[1]
            scales.add(split_product(factor.law[scale])[1] if scale and factor in bound.likelihood else None)
    noise = next(iter(scales)) if len(scales) == 1 else None
    if noise is None or noise.shape or not noise.unknowns <= needs.keys():
        return g.number(1)
    return g.number(1) if reaches(noise.unknowns, name, needs) else noise


def _gain(variable: Variable, bound: BoundModel, needs: Mapping[str, set[str]]) -> Node | None:
    """The positive unknown scale that multiplies a vector wherever it is used, as in a layer non-centred by hand."""
    if variable.law.unknowns or prod(variable.shape) < 2 or variable.law.family.name != "Normal":
        return None
    name, carriers, gains = variable.name, set[Node](), set[Node | None]()
    for node in g.walk([node for factor in (*bound.likelihood, *bound.prior) for node, _ in factor.law.nodes()]):
        if (node.op, node.detail) == ("unknown", name) or (node.op in MOVES and node.args[0] in carriers):
            carriers.add(node)
        elif not carriers.isdisjoint(node.args):
            gains |= {arg for arg in node.args if arg not in carriers} if node.op == "multiply" else {None}
    gain = gains.pop() if len(gains) == 1 else None
    if gain is None or gain.shape or not gain.unknowns or not gain.unknowns <= needs.keys():
        return None
    lowest = {other: bound.unknowns[other].law.bounds()[0] for other in gain.unknowns}
    known = {other: (extent(low, {})[0] if low else -np.inf, np.inf) for other, low in lowest.items()}
    return None if extent(gain, known)[0] < 0 or reaches(gain.unknowns, name, needs) else gain
