"""A walk along one coordinate, finding at each place the others' peak and their shape around it."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from bayes_pp.graph import Array
from bayes_pp.mcmc.frames import Surface

_REACH = 0.01
_FIRST_ROUNDS = 60
_ROUNDS = 6
_SETTLED = 0.01
_SURPRISE = 0.5
"""How far, in its own sds, a section may be from what those before it foretold. Between two, far less is missed."""
_MOST_STEPS = 400
_FAINT = 17.0
"""The fall in log mass at which a walk ends: past five sds of a Normal."""
FARTHEST = 1e8
"""In widths of the first section."""


@dataclass(frozen=True, eq=False)
class Section:
    """Where one coordinate is `place`, the others are about Normal, with covariance `root` times its transpose."""

    place: float
    centre: Array
    root: Array
    """Lower triangular."""
    log_mass: float = np.nan
    """For each unit of `place`, by Laplace's approximation."""

    @property
    def numbers(self) -> Array:
        """Those that change smoothly along a ridge: the centre, log widths, and each coordinate's slope on the last."""
        widths = np.diag(self.root)
        return np.concatenate([self.centre, np.log(widths), (self.root / widths).ravel()])


def _foretold(before: list[Section], place: float) -> Section:
    known, size = before[-3:], len(before[0].centre)
    shares = [prod((place - b.place) / (a.place - b.place) for b in known if b is not a) for a in known]
    centre, logs, slopes = np.split(np.dot(shares, [section.numbers for section in known]), [size, 2 * size])
    log_mass = np.dot(shares, [section.log_mass for section in known])
    return Section(place, centre, slopes.reshape(size, size) * np.exp(logs), log_mass)


def _settled(surface: Surface, axis: int, guess: Section, rounds: int) -> tuple[Section, float] | None:
    """By Newton's method, in the section's own coordinates. Also how wrong the guess was."""
    centre, root, size = guess.centre, guess.root, len(guess.centre)
    others, surprise = np.arange(size + 1) != axis, 0.0
    for _ in range(rounds):
        points = np.full((2 * size + 1, size + 1), guess.place)
        points[:, others] = centre + _REACH * np.vstack([np.zeros(size), -root.T, root.T])
        heights, gradients = surface(points)
        slopes = gradients[:, others] @ root
        if not (np.isfinite(heights).all() and np.isfinite(slopes).all()):
            return None
        bend = (slopes[1 : size + 1] - slopes[size + 1 :]) / (2 * _REACH)
        curvatures, vectors = np.linalg.eigh((bend + bend.T) / 2)
        covariance = (vectors / np.clip(np.abs(curvatures), 1e-4, 1e8)) @ vectors.T
        move = covariance @ slopes[0]
        length = np.sqrt(abs(move @ slopes[0]))
        error = length + np.abs(np.log(np.clip(curvatures, 1e-4, None))).max() / 2
        centre, root = centre + root @ move / max(1, length / 2), root @ np.linalg.cholesky(covariance)
        surprise = surprise or error
        if error < _SETTLED:
            return Section(guess.place, centre, root, heights[0] + np.log(np.diag(root)).sum()), surprise
        if rounds == _ROUNDS and surprise > 2 * _SURPRISE:
            return None
    return None


def walk(surface: Surface, axis: int, start: Array, widths: Array) -> list[tuple[list[Section], bool]]:
    """Downwards and upwards from near a ridge: the sections, and whether the mass had died away by the last.

    `widths` are each coordinate's, given the others. A walk ends early where the ridge folds back or meets a wall.
    """
    guess = Section(start[axis], np.delete(start, axis), np.diag(np.delete(widths, axis)))
    if (first := _settled(surface, axis, guess, _FIRST_ROUNDS)) is None:
        return []
    return [_onwards(surface, axis, first[0], sign * widths[axis]) for sign in (-1, 1)]


def _onwards(surface: Surface, axis: int, first: Section, step: float) -> tuple[list[Section], bool]:
    sections, width, top = [first], abs(step), -np.inf
    for _ in range(_MOST_STEPS):
        guess = _foretold(sections, sections[-1].place + step)
        distance = abs(guess.place - first.place)
        if not 1e-6 * min(width, abs(guess.place)) < abs(step) or distance > FARTHEST * (width + abs(first.place)):
            break
        found = _settled(surface, axis, guess, _ROUNDS)
        surprise = found[1] + abs(found[0].log_mass - guess.log_mass) if found else np.inf
        if not (found and surprise < 2 * _SURPRISE):
            step /= 3
            continue
        sections.append(found[0])
        step *= min(2, (_SURPRISE / 2 / max(surprise, 1e-3)) ** (1 / 3))
        # A heavy tail has more mass ahead of it the further out it is.
        ahead = found[0].log_mass + np.log(distance + width)
        if ahead < (top := max(top, ahead)) - _FAINT:
            return sections, True
    return sections, False
