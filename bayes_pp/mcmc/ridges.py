"""Coordinates that follow a curved ridge or a funnel, which no linear frame can make round.

The first z sets one coordinate, by its quantile. The others are standardised given it, by splines through the sections
of a walk. Separate ridges are laid on top of each other as modes are, each with its own range of that coordinate.
However rough the sections are, it is a change of variables.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from bayes_pp import graph as g
from bayes_pp import jit
from bayes_pp.graph import Array, Node
from bayes_pp.mcmc import propriety
from bayes_pp.mcmc.frames import Surface
from bayes_pp.mcmc.lowering import POINT, compiled
from bayes_pp.mcmc.modes import Overlay, joined
from bayes_pp.mcmc.sections import Section, walk
from bayes_pp.mcmc.summation import choose, defined
from bayes_pp.mcmc.survey import Survey
from bayes_pp.mcmc.warps import Warp, clamped

_MOST_COORDINATES = 200
_MOST_AXES = 6
_MOST_RIDGES = 4
_MOST_WORK = 5e7
"""Operations in one section's curvature."""
_KNOTS = 321
"""Enough for a narrow peak with a hundredth of the mass."""
_BETWEEN = 128
"""Points from one section to the next, for quantiles."""
_WIDE = 8.0
"""In a section's sds, how far from the crest a point may be and still be on the ridge."""
_TRIALS = 256
_MARGIN = 0.2
"""In favour of a ridge, which knows tails that trial points and earlier draws hardly reach."""
_LOST = 10.0
"""A trial point with this much less log weight than most counts the same however much less it has."""


@dataclass(frozen=True, eq=False)
class Ridge:
    axis: int
    places: Array
    cubics: Array
    """Of `Section.numbers`: by interval, then by power of the distance into it, highest first."""
    warp: Warp

    @staticmethod
    def through(sections: list[Section], axis: int) -> Ridge | None:
        from scipy.interpolate import CubicSpline

        places = np.array([section.place for section in sections])
        fine = np.interp(np.arange(0, len(places) - 1, 1 / _BETWEEN), np.arange(len(places)), places)
        logs = CubicSpline(places, [section.log_mass for section in sections])(fine) + np.log(np.gradient(fine))
        cubics = CubicSpline(places, [section.numbers for section in sections]).c.transpose(1, 0, 2)
        warp = Warp.of_masses(fine, logs, _KNOTS)
        return Ridge(axis, places, np.ascontiguousarray(cubics), warp) if warp else None

    def _section(self, place: Node, size: int) -> tuple[Node, Node, Node]:
        """The centre, log widths and slopes. Past either end they stay as they were there."""
        inside = clamped(place, g.data(self.places[0]), g.data(self.places[-1]))
        index = g.total(g.less(g.data(self.places[1:-1]), inside))
        powers, distance = g.take(g.data(self.cubics), index), inside - g.take(g.data(self.places), index)
        numbers = g.take(powers, 0)
        for power in (1, 2, 3):
            numbers = numbers * distance + g.take(powers, power)
        centre, logs, slopes = (g.part(numbers, *ends) for ends in pairwise([0, size, 2 * size, numbers.size]))
        return centre, logs, g.reshape(slopes, (size, size))

    def nodes(self, z: Node) -> tuple[Node, Node]:
        """The point, and the log Jacobian."""
        settings = {name: g.data(value) for name, value in self.warp.settings().items()}
        place, log_slope = g.substitute(self.warp.nodes(g.part(z, 0, 1)), settings)
        centre, logs, slopes = self._section(g.reshape(place, ()), z.size - 1)
        others = centre + g.apply("matvec", slopes, g.exp(logs) * g.part(z, 1, z.size))
        order = np.insert(np.arange(1, z.size), self.axis, 0)
        return g.take(g.concatenate([place, others]), order), log_slope + g.total(logs)

    def holds(self, surface: Surface, points: Array) -> Array:
        """Which of these are within its range and its sections, and joined to its crest."""
        place, others = points[:, self.axis], np.delete(points, self.axis, axis=1)
        section = self._section(g.unknown("place", ()), others.shape[1])
        centre, logs, slopes = g.evaluate_draws(section, {"place": place}, len(place))
        z = np.linalg.solve(slopes, (others - centre)[..., None])[..., 0] / np.exp(logs)
        within = (self.places[0] < place) & (place < self.places[-1]) & (np.abs(z).max(axis=1) < _WIDE)
        crest = np.insert(centre, self.axis, place, axis=1)
        below = surface(points)[0] < surface(crest)[0] + 0.5  # or else the walk has stepped over a peak
        return within & below & joined(surface, points, crest)


@dataclass(frozen=True, eq=False)
class Ridges:
    """The density of z. It has what a sampler needs of an `Overlay`."""

    survey: Survey
    ridges: tuple[Ridge, ...]
    """In order along their axis."""

    @property
    def name(self) -> str:
        return self.survey.target.coordinates.element(self.ridges[0].axis)

    @property
    def cost(self) -> float:
        size = self.survey.target.coordinates.size
        return len(self.ridges) * (self.survey.code.cost + 10 * size**2 + 400)

    @cached_property
    def _images(self) -> list[tuple[Node, Node]]:
        """For each ridge, the point and the log Jacobian; that is minus infinity in another ridge's range."""
        cuts = [(low.places[-1] + high.places[0]) / 2 for low, high in pairwise(self.ridges)]
        images = []
        for ridge, (low, high) in zip(self.ridges, pairwise([-np.inf, *cuts, np.inf]), strict=True):
            point, log_jacobian = ridge.nodes(self.survey.target.point)
            place = g.take(point, ridge.axis)
            images.append(
                (point, g.where(g.less(g.data(low), place) * g.less(place, g.data(high)), log_jacobian, -np.inf))
            )
        return images

    @cached_property
    def density(self) -> jit.Bound:
        target = self.survey.target
        terms = g.stack([target.log_density(point) + log_jacobian for point, log_jacobian in self._images])
        height = g.along("logsumexp", defined(terms))
        return compiled([height], target.coordinates.size, gradient=True).bind(self.survey.settings)

    def images(self, z: Array) -> tuple[Array, Array]:
        """By z and ridge: the point, and its part of the density of z."""
        values = g.evaluate_draws([node for image in self._images for node in image], {POINT: z}, len(z))
        points = np.stack(values[::2], axis=1)
        heights = self.survey.surface(points.reshape(-1, z.shape[1]))[0].reshape(len(z), -1)
        return points, heights + np.stack(values[1::2], axis=1)

    def points(self, z: Array, rng: np.random.Generator) -> Array:
        """The point that each z stands for."""
        points, heights = self.images(z)
        return points[np.arange(len(z)), choose(heights, len(z), rng)]


def _axes(survey: Survey, points: Array) -> Array:
    """Those worth a walk: the small unknowns, which come first, or with many of them the widest."""
    coordinates = survey.target.coordinates
    sizes = [coordinates.piece_at(axis).z.size for axis in range(coordinates.size)]
    order = np.lexsort(np.array([-points.std(axis=0), sizes]))[:_MOST_AXES]
    return order[np.take(sizes, order) <= _MOST_AXES]


def _through(survey: Survey, axis: int, start: Array) -> Ridge | None:
    """None if it cannot be followed to both its ends."""
    walks = walk(survey.surface, axis, start, survey.widths_at(start))
    for sections, faded in walks:
        if not faded:
            propriety.require_ending(survey, axis, sections)
    whole = walks and all(faded for _, faded in walks)
    return Ridge.through(walks[0][0][:0:-1] + walks[1][0], axis) if whole else None


def followed(survey: Survey, axis: int, points: Array) -> Ridges | None:
    """The ridges along an axis that hold all of these points, if there are such and they can be afforded."""
    size, found = survey.target.coordinates.size, list[Ridge]()
    if not 1 < size <= _MOST_COORDINATES or size * survey.code.cost > _MOST_WORK:
        return None
    while len(points):
        ridge = _through(survey, axis, points[np.argmax(survey.surface(points)[0])])
        if ridge is None or len(found) == _MOST_RIDGES:
            return None
        if any(other.places[0] < ridge.places[-1] and ridge.places[0] < other.places[-1] for other in found):
            return None
        found.append(ridge)
        points = points[~ridge.holds(survey.surface, points)]
    return Ridges(survey, tuple(sorted(found, key=lambda ridge: ridge.places[0])))


def roundest(survey: Survey, points: Array, rival: Overlay) -> Ridges | None:
    """Along the axis that leaves z closest to Normal; None if the rival's is clearly closer."""
    options = [ridges for axis in _axes(survey, points) if (ridges := followed(survey, int(axis), points))]
    z = survey.rng.standard_normal((_TRIALS, points.shape[1]))
    volume = rival.frames[0].log_volume if len(rival.frames) == 1 else 0  # a lone frame's density leaves it out
    heights = [*(logsumexp(ridges.images(z)[1], axis=1) for ridges in options), rival.density.map(z)[0] + volume]
    weights = np.nan_to_num(heights, nan=-np.inf) + np.square(z).sum(axis=1) / 2
    # Their mean is the log evidence, less the divergence of a Normal z from the posterior.
    scores = np.maximum(weights, np.median(weights, axis=1).max() - _LOST).mean(axis=1)
    scores[-1] -= _MARGIN
    return [*options, None][int(np.argmax(scores))]
