"""Mass that lies far out on a low, wide shelf, where a vague prior goes on and the likelihood has levelled off.

No dip parts it from the peak, so it is no mode; yet chains tuned to the peak may never cross to it, and seem fine.
Stretching the axis makes a mode of it, about as wide as the peak.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from bayes_pp.graph import Array
from bayes_pp.mcmc.climbing import climb
from bayes_pp.mcmc.frames import Frame
from bayes_pp.mcmc.survey import Survey
from bayes_pp.mcmc.target import Target
from bayes_pp.mcmc.transforms import stretched

_DISTANCES = 2.5 ** np.arange(1, 19)
"""In the peak's widths."""
_MOST_AXES = 24
_HOPELESS = 40.0
"""In log mass, before the other unknowns have adjusted."""
_LEAST_SHARE = 1e-3
_MISSED_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Plateau:
    axis: int
    name: str
    edge: float
    """Where it begins."""
    rate: float
    """Of the stretch, with the sign of its side."""
    start: Array
    """A point on it, once it is stretched."""
    share: float
    """Of the posterior, roughly."""
    cut: bool
    """Whether its mass is still growing where the density can no longer be computed."""

    def count(self, points: Array) -> int:
        return int(((points[:, self.axis] - self.edge) * self.rate > 0).sum())

    def problem(self, seen: float) -> str | None:
        """With draws that have this share on it."""
        if self.cut:
            return f"The mass of {self.name} runs on past where its density can be computed. Try a firmer prior."
        if self.share > max(_MISSED_SHARE, 10 * seen):
            return f"The chains hardly reached the mass in the far tail of {self.name}. Try a firmer prior."
        return None


def find_plateaus(survey: Survey, frame: Frame, log_share: float) -> Iterator[Plateau]:
    """Out from a peak with this share of the known mass, along the axes of the small unknowns."""
    coordinates, widths = survey.target.coordinates, frame.widths
    if coordinates.size == 1:  # a lone coordinate is warped by its whole profile
        return
    # Under a flat prior a plateau has no end, which is for the screen of improper posteriors to find.
    pieces = sorted((p for p in coordinates.pieces if p.variable.law.proper), key=lambda piece: piece.z.size)
    axes = [i for p in pieces if not p.layer and p.z.size <= _MOST_AXES for i in range(p.place.start, p.place.stop)]
    top = survey.surface(frame.shift[None])[0][0]
    for axis in axes[:_MOST_AXES]:
        rays = np.tile(frame.shift, (2, len(_DISTANCES), 1))
        rays[..., axis] += np.outer([-widths[axis], widths[axis]], _DISTANCES)
        falls = top - np.array([_heights(survey, points, top) for points in rays])
        if falls[:, 1].max() < 0.5:  # the frame is far too narrow to go by
            continue
        for points, masses in zip(rays, np.log(_DISTANCES / np.sqrt(2 * np.pi)) - falls, strict=True):
            # In an ordinary tail each further stretch holds less than the last, though it is longer.
            if not len(rises := np.flatnonzero((masses[1:] > masses[:-1]) & (masses[1:] > -_HOPELESS))):
                continue
            best, edge = rises[0] + int(np.argmax(masses[rises[0] :])), points[rises[0], axis]
            start, gain = _adjusted(survey, frame, axis, points[best])
            rate = 2 / (edge - frame.shift[axis])
            start[axis] = edge + np.log1p((start[axis] - edge) * rate) / rate
            cut = bool(np.isinf(masses[best + 1 : best + 2]).any())
            if (share := expit(masses[best] + gain + log_share)) > _LEAST_SHARE:
                yield Plateau(axis, coordinates.element(axis), edge, rate, start, share, cut)


def _heights(survey: Survey, points: Array, top: float) -> Array:
    """Most rays have fallen past all hope within three points, and are followed no further."""
    near = survey.surface(points[:3])[0]
    hopeless = near[2] < top - 2 * _HOPELESS
    return np.append(near, np.full(len(points) - 3, near[2]) if hopeless else survey.surface(points[3:])[0])


def _adjusted(survey: Survey, frame: Frame, axis: int, start: Array) -> tuple[Array, float]:
    """The top with one coordinate held, and the log mass that the others gain by their height and room there."""
    free = np.arange(len(start)) != axis
    held = replace(frame, scale=frame.scale * free, basis=frame.basis * free[:, None])
    (point,), (height,) = climb(survey.surface, held, start[None], 60, 1e-3)
    room = np.log(survey.widths_at(point) / survey.widths_at(frame.shift))[free].sum()
    return point, height - survey.surface(start[None])[0][0] + room


def with_stretches(target: Target, plateaus: tuple[Plateau, ...]) -> Target:
    pieces = {piece.name: piece for piece in target.coordinates.pieces}
    for plateau in plateaus:
        piece = pieces[target.coordinates.piece_at(plateau.axis).name]
        own = (np.arange(piece.z.size) == plateau.axis - piece.start).reshape(piece.z.shape)
        transform = stretched(piece.transform, own * plateau.edge, own * plateau.rate)
        pieces[piece.name] = replace(piece, transform=transform)
    names = ", ".join(dict.fromkeys(plateau.name for plateau in plateaus))
    note = f"Mass lies far out in a tail, which is drawn in for NUTS: {names}."
    coordinates = replace(target.coordinates, pieces=tuple(pieces.values()))
    return replace(target, coordinates=coordinates, notes=(*target.notes, note))
