"""Before sampling: where the posterior is, what its layers know, and its shape there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp.graph import Array
from bayes_pp.mcmc.climbing import climb
from bayes_pp.mcmc.frames import Frame, Surface, find_steps, framed, probes_for, whiten
from bayes_pp.mcmc.lowering import POINT, Compiled, compiled
from bayes_pp.mcmc.target import Piece, Target, Values

_ROUNDS = 12
_ROUNDS_WITH_LAYERS = 6
_SETTLED_WITH_LAYERS = 0.2
_FARTHEST_LOG = 300
_SETTLED = 0.02
"""A gain in log density that no sampler would notice."""


@dataclass(frozen=True, eq=False)
class Peak:
    frame: Frame
    """Centred on it."""
    height: float
    collapsed: bool
    """Whether there was no top: the climb ended only because floating point, or patience, did."""

    @property
    def log_mass(self) -> float:
        """By Laplace's approximation, up to a constant."""
        return self.height + self.frame.log_volume


@dataclass(frozen=True, eq=False)
class Survey:
    """A target, compiled, with settings for its layers."""

    target: Target
    code: Compiled
    settings: Values
    rng: np.random.Generator
    nudged: Compiled | None

    @staticmethod
    def of(target: Target, rng: np.random.Generator) -> Survey:
        coordinates = target.coordinates
        code = compiled([target.log_density(framed(target.point, coordinates.shared))], coordinates.size, gradient=True)
        return Survey(target, code, coordinates.uninformed(), rng, _nudged(target) if coordinates.layers else None)

    def unit_frame(self, point: Array) -> Frame:
        return Frame.of(point, np.ones(len(point)), self.target.coordinates.shared)

    @cached_property
    def surface(self) -> Surface:
        return Surface(
            self.code.bind(self.settings | self.unit_frame(np.zeros(self.target.coordinates.size)).settings())
        )

    @cached_property
    def probes(self) -> Array:
        coordinates = self.target.coordinates
        blocks = [
            block
            for piece in coordinates.pieces
            if piece.start >= coordinates.shared
            for block in _blocks(piece, piece.start)
        ]
        return probes_for([*np.arange(coordinates.shared)[:, None], *blocks], coordinates.size, self.rng)

    def widths_at(self, point: Array) -> Array:
        """Each coordinate's, given the others."""
        return find_steps(self.surface.around(point[None]), self.probes, np.ones(len(point)))[0]

    def shape_at(self, points: Array, steps: Array, reach: float = 0.5, rounds: int = 4) -> tuple[Frame, Array]:
        """A frame for the curvature averaged over these points, and each coordinate's width given the others."""
        slopes = self.surface.around(points)
        steps = find_steps(slopes, self.probes, steps)[0]
        frame = by_axes = Frame.of(points.mean(axis=0), steps, self.target.coordinates.shared)
        for _ in range(rounds):
            frame, change = whiten(slopes, frame, reach)
            if change < 1:
                break
        # No coordinate is narrower than it is given the others: if one seems so, a secant has struck a wall.
        return frame if (frame.widths > steps / 30).all() and np.isfinite(frame.log_volume) else by_axes, steps

    def informed(self, points: Array) -> tuple[Survey, Array]:
        """With layers set for what the data say of them near these points; and those points in the new coordinates."""
        if self.nudged is None:
            return self, points
        coordinates, count = self.target.coordinates, len(points)
        layers, values = coordinates.layers, coordinates.constrain(points, self.settings)
        starts = np.cumsum([0, *(piece.z.size for piece in layers)])

        def flat(part: str) -> Array:
            nodes = [
                g.broadcast(piece.noise if part == "noise" else getattr(piece.layer, part), piece.z.shape)
                for piece in layers
            ]
            return np.hstack([a.reshape(count, -1) for a in coordinates.evaluate(nodes, values, self.settings, count)])

        precisions, spread = flat("noise") ** -2, np.median(flat("spread"), axis=0)
        # Weighted as the slopes below are, which makes the settings exact for Normal observations.
        variance = 1 / precisions.mean(axis=0)
        natural = (flat("natural") * precisions).mean(axis=0) * variance
        surface = Surface(self.nudged.bind(self.settings))
        slopes = surface.around(np.hstack([points, np.zeros(precisions.shape)]), slice(coordinates.size, None))
        blocks = [block for piece, start in zip(layers, starts, strict=False) for block in _blocks(piece, start)]
        known = np.concatenate([self.settings[piece.settings[0]].ravel() for piece in layers]) / variance
        floor = spread**-2
        information = np.maximum(
            find_steps(slopes, probes_for(blocks, starts[-1], self.rng), (known + floor) ** -0.5, floor)[1], 0
        )
        pull = information * natural + np.where(information > 0, slopes(np.zeros((1, starts[-1])))[0], 0)
        settings = {
            name: np.nan_to_num(setting * variance)[start : start + piece.z.size].reshape(piece.z.shape)
            for piece, start in zip(layers, starts, strict=False)
            for name, setting in zip(piece.settings, (information, pull), strict=True)
        }
        survey, moved = replace(self, settings=settings), coordinates.resettled(points, self.settings, settings)
        return (survey, moved) if np.isfinite(survey.surface(moved)[0]).all() else (self, points)

    def locate(self, start: Array, inform: bool = False) -> tuple[Survey, Peak]:
        """Climb to a peak, rescaling on the way so that no scale or correlation can stall it."""
        survey, point, steps = self, start[None], np.ones(len(start))
        settled = _SETTLED_WITH_LAYERS if inform else _SETTLED
        for attempt in range(_ROUNDS_WITH_LAYERS if inform else _ROUNDS):
            if inform:
                survey, point = survey.informed(point)
            before = survey.surface(point)[0]
            frame, steps = survey.shape_at(point, steps, reach=1e-2, rounds=1 + bool(attempt))
            point, (height,) = climb(survey.surface, frame, point, 40 + 20 * attempt, 1e-4 if inform else 1e-6)
            if height - before[0] < settled and np.abs(survey.surface(point)[1] * steps).max() > 0.5:
                # Along a level stretch there is no curvature, and strides made for that only meet its end.
                point, (height,) = climb(survey.surface, Frame.of(point[0], steps, frame.shared), point, 40, 1e-4)
            collapsed = survey.is_collapsed(point[0], steps)
            if collapsed or height - before[0] < settled:
                break
        else:
            collapsed = inform  # the layers and the peak keep moving each other
        if not collapsed:
            frame = survey.narrowed(survey.shape_at(point, steps)[0], height)
        return survey, Peak(replace(frame, shift=point[0]), float(height), collapsed)

    def narrowed(self, frame: Frame, height: float) -> Frame:
        """Slopes alone take a spike for the wider hill that it stands on. Heights tell them apart."""
        axes, widths = np.eye(frame.shared, len(frame.shift)), np.ones(frame.shared)
        steep = np.arange(frame.shared)
        for _ in range(_ROUNDS):
            if not len(steep):
                break
            z = axes[steep] * widths[steep, None]
            falls = height - self.surface(frame.points(np.vstack([z, -z])))[0].reshape(2, -1).max(axis=0)
            # The first look allows for a peak that is only pointed.
            steep = steep[falls > np.where(widths[steep] == 1, 2, 1)]
            widths[steep] /= 3
        return replace(frame, basis=frame.basis * widths)

    def is_collapsed(self, point: Array, steps: Array) -> bool:
        logs = [
            point[piece.place] for piece in self.target.coordinates.pieces if piece.transform.kind in ("above", "below")
        ]
        return bool((steps < 2e-15 * np.abs(point)).any()) or any((np.abs(log) > _FARTHEST_LOG).any() for log in logs)


def _blocks(piece: Piece, start: int) -> list[Array]:
    """Coordinates that seldom share a row: the groups of one component."""
    places = start + np.arange(piece.z.size).reshape(
        -1, piece.z.shape[-1] if piece.z.ndim > 1 and piece.z.shape[-1] <= 8 else 1
    )
    return list(places.T)


def _nudged(target: Target) -> Compiled:
    size = start = target.coordinates.size
    point = g.unknown(POINT, (size + sum(piece.z.size for piece in target.coordinates.layers),))
    nudges = {}
    for piece in target.coordinates.layers:
        nudges[piece.name] = g.reshape(g.part(point, start, start + piece.z.size), piece.z.shape)
        start += piece.z.size
    return compiled([target.log_density(g.part(point, 0, size), nudges)], point.size, gradient=True)
