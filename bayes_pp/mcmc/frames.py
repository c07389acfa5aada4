"""Linear changes of coordinates that make a density round, found from its curvature."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp import jit
from bayes_pp.graph import Array, Node

_PROBES = 12
_SCALING_ROUNDS = 14
_SOLVER_ROUNDS = 25

type Slopes = Callable[[Array], Array]
"""The gradient at each of several offsets from where we stand; NaN where there is no density."""


@dataclass(frozen=True, eq=False)
class Frame:
    """point = shift + scale z + basis z[:shared]. The scale is zero for those shared coordinates."""

    shift: Array
    scale: Array
    basis: Array

    @staticmethod
    def of(shift: Array, scale: Array, shared: int) -> Frame:
        basis = np.eye(len(shift), shared) * scale[:, None]
        return Frame(shift, np.where(np.arange(len(shift)) < shared, 0, scale), basis)

    @property
    def shared(self) -> int:
        return self.basis.shape[1]

    def offsets(self, z: Array) -> Array:
        result = z[..., : self.shared] @ self.basis.T
        if self.shared < len(self.shift):
            result += self.scale * z
        return result

    def points(self, z: Array) -> Array:
        result = self.offsets(z)
        result += self.shift
        return result

    def standardise(self, points: Array) -> Array:
        offsets, top = points - self.shift, self.basis[: self.shared]
        lengths = np.linalg.norm(top, axis=1)
        first = np.linalg.solve(top / lengths[:, None], (offsets[:, : self.shared] / lengths).T).T
        rest = (offsets - first @ self.basis.T)[:, self.shared :] / self.scale[self.shared :]
        return np.hstack([first, rest])

    def holds(self, point: Array) -> bool:
        """Whether the point is no further out than a typical draw, give or take."""
        z = self.standardise(point[None])[0]
        return bool(np.square(z).mean() < 2 and np.abs(z[: self.shared]).max(initial=0) < 3)

    def slopes(self, gradients: Array) -> Array:
        """Gradients by the point as gradients by z."""
        result = gradients * self.scale
        result[:, : self.shared] = gradients @ self.basis
        return result

    @property
    def widths(self) -> Array:
        """Each coordinate's sd when z is standard."""
        return np.sqrt(self.scale**2 + (self.basis**2).sum(axis=1))

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.basis[: self.shared])[1] + np.log(self.scale[self.shared :]).sum())

    def settings(self) -> dict[str, Array]:
        return {"~shift": self.shift, "~scale": self.scale, "~basis": self.basis}


def framed(z: Node, shared: int, frames: tuple[int, ...] = ()) -> Node:
    """`Frame.points` as a graph, with the frame (or that many frames) as settings."""
    point = g.unknown("~shift", (*frames, z.size))
    if shared < z.size:
        point += g.unknown("~scale", point.shape) * z
    if shared:
        point += g.apply("matvec", g.unknown("~basis", (*point.shape, shared)), g.part(z, 0, shared))
    return point


@dataclass(frozen=True)
class Surface:
    """A compiled log density at many points."""

    density: jit.Bound

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Heights and gradients; minus infinity where either is not finite."""
        heights, gradients = self.density.map(points)
        return np.where(np.isfinite(heights + gradients.sum(axis=1)), heights, -np.inf), gradients

    def around(self, points: Array, part: slice = slice(None)) -> Slopes:
        """Averaged over these points, moving and watching only one part of the coordinates."""

        def slopes(offsets: Array) -> Array:
            total = np.zeros(offsets.shape)
            for point in points:
                moved = np.tile(point, (len(offsets), 1))
                moved[:, part] += offsets
                heights, gradients = self(moved)
                total += np.where(np.isfinite(heights)[:, None], gradients[:, part], np.nan)
            return total / len(points)

        return slopes


def _bend(slopes: Slopes, offsets: Array) -> Array:
    """Minus the Hessian times each offset, by a secant, which also copes with a kink."""
    both = slopes(np.vstack([-offsets, offsets]))
    return (both[: len(offsets)] - both[len(offsets) :]) / 2


def probes_for(blocks: Sequence[Array], size: int, rng: np.random.Generator) -> Array:
    """Directions that reveal a Hessian's diagonal: each axis of a small block, or random signs across a large one."""
    rows = []
    for block in blocks:
        part = np.eye(len(block)) if len(block) <= 2 * _PROBES else rng.choice([-1.0, 1.0], (_PROBES, len(block)))
        rows.append(np.zeros((len(part), size)))
        rows[-1][:, block] = part
    return np.vstack(rows)


def find_steps(slopes: Slopes, probes: Array, steps: Array, floor: Array | float = 0.0) -> tuple[Array, Array]:
    """For each coordinate, the distance over which the density falls by about a half, and the curvature over it.

    `floor` is curvature that is known besides.
    """
    counts = np.abs(probes).sum(axis=0)
    too_short, too_long = np.zeros(len(steps)), np.full(len(steps), np.inf)
    for _ in range(_SCALING_ROUNDS):
        curvature = np.where(probes != 0, _bend(slopes, probes * steps) * probes, 0).sum(axis=0) / counts / steps
        ratio = np.sqrt(np.abs(curvature) + floor) * steps
        settled = (ratio > 0.6) & (ratio < 1.7)
        if (settled | (too_long < 1.5 * too_short)).all():
            return np.where(settled, steps / ratio, steps), curvature
        too_short, too_long = np.where(ratio <= 0.6, steps, too_short), np.where(ratio < 1.7, too_long, steps)
        guess = steps / np.clip(np.nan_to_num(ratio, nan=30), 1e-3, 1e12)
        # Against a wall the guesses swing; bisect what they have bracketed.
        inside = (guess > too_short * 1.1) & (guess < too_long / 1.1)
        steps = np.where(settled, steps, np.where(inside, guess, np.sqrt(too_short * too_long)))
    return np.where(too_short > 0, too_short, steps), np.nan_to_num(curvature)


def whiten(slopes: Slopes, frame: Frame, reach: float) -> tuple[Frame, float]:
    """A frame in which the Hessian is about the identity, and how far this one was from that, as a log ratio.

    Shared coordinates get a full matrix. Each other one gets its slope on those, and keeps its own scale.
    """
    shared, size = frame.shared, len(frame.shift)

    def bend(z: Array) -> Array:
        lengths = np.maximum(np.abs(z).max(axis=1, keepdims=True), 1e-300)
        result = np.full(z.shape, np.nan)
        for step in reach * 0.1 ** np.arange(0, 8, 1.5):
            if (failed := ~np.isfinite(result).all(axis=1)).any():
                result[failed] = frame.slopes(_bend(slopes, frame.offsets(z[failed] * step / lengths[failed]))) / step
        return np.where(np.isfinite(result), result * lengths, z)

    if not shared:
        return frame, 0.0
    directions = np.eye(shared, size)
    bent = bend(directions)
    if shared < size:
        _follow(bend, directions, bent)
    hessian = (directions @ bent.T + bent @ directions.T) / 2
    lengths = np.sqrt(np.clip(np.abs(np.diag(hessian)), 1e-8, None))
    eigenvalues, vectors = np.linalg.eigh(hessian / np.outer(lengths, lengths))
    eigenvalues = np.clip(np.abs(eigenvalues), 1e-10, None)
    # The symmetric root keeps each axis close to one unknown, which suits the sampler's own diagonal scaling.
    root = (vectors / np.sqrt(eigenvalues)) @ vectors.T / lengths[:, None]
    change = np.abs(np.log(eigenvalues)).max() / 2 + np.abs(np.log(lengths)).max()
    return replace(frame, basis=frame.offsets(directions).T @ root), float(change)


def _follow(bend: Callable[[Array], Array], directions: Array, bent: Array) -> None:
    """Let the other coordinates follow each shared one down the ridge, by conjugate gradients, in place."""
    shared = len(directions)
    search, before = np.zeros(directions.shape), np.ones((shared, 1))
    for _ in range(_SOLVER_ROUNDS):
        residual = -bent
        residual[:, :shared] = 0
        size = (residual**2).sum(axis=1, keepdims=True)
        own = (directions * bent).sum(axis=1, keepdims=True)
        if (size <= 1e-4 * np.abs(own)).all():
            return
        search, before = residual + size / before * search, np.maximum(size, 1e-300)
        turned = bend(search)
        curvature = (search * turned).sum(axis=1, keepdims=True)
        # Away from a peak the density need not curve down; then stop short of a ridge that is not there.
        step = np.where((curvature > 0) & (size**2 < curvature * own), size / np.maximum(curvature, 1e-300), 0)
        if not step.any():
            return
        directions += step * search
        bent += step * turned
