"""The trapezoid rule in two or three dimensions, on a lattice that is sheared and stretched to fit a peak.

For a smooth density its error falls exponentially with the step. What is controlled is the spectrum at the
lattice's highest frequencies, which bounds the error of the cdf and, far more than enough, that of the total.
Only the cells that are joined to a peak by cells with mass are evaluated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import sici

from bayes_pp.exact.lines import weighted
from bayes_pp.exact.modes import Mode
from bayes_pp.exact.points import Points
from bayes_pp.exact.target import Function, Target, Unsure
from bayes_pp.graph import Array

_STRETCH = 2.0
"""In sds: beyond it, the steps grow geometrically."""
_FIRST_STEP = 0.2
_FURTHEST = 30
_FRINGE = np.exp(-19.5)
_MOST_CELLS = {2: 400_000, 3: 5_000_000}


def _spread(mask: Array) -> Array:
    """To every neighbour, diagonal ones too."""
    for axis in range(mask.ndim):
        before, mask = np.moveaxis(mask, axis, 0), mask.copy()
        view = np.moveaxis(mask, axis, 0)
        view[1:] |= before[:-1]
        view[:-1] |= before[1:]
    return mask


@dataclass(frozen=True, eq=False)
class Lattice:
    target: Target
    mode: Mode
    shear: Array
    """Triangular, in the order that puts the axis whose margin is wanted first."""
    steps: Array
    corner: Array
    """The index of the first cell, the mode's being zero."""
    logs: Array
    """Each cell's mass. NaN where not evaluated; plus infinity where it cannot be."""
    foreign: Sequence[Mode] = ()
    """Peaks that another lattice counts."""

    def u(self, cells: Array) -> Array:
        return self.mode.at + _STRETCH * np.sinh((cells + self.corner) * self.steps) @ self.shear.T

    def t(self, u: Array) -> Array:
        return np.arcsinh(np.linalg.solve(self.shear, (u - self.mode.at).T).T / _STRETCH)

    def _evaluated(self, cells: Array) -> Array:
        t, u = (cells + self.corner) * self.steps, self.u(cells)
        low, high = np.array([axis.limits() for axis in self.target.axes]).T
        inside = ((u >= low) & (u <= high) & (np.abs(t) < _FURTHEST)).all(axis=1)
        logs = np.full(len(cells), np.inf)
        logs[inside] = self.target(np.full(inside.sum(), self.mode.state), u[inside])
        return logs + np.log(_STRETCH * self.steps * np.cosh(t)).sum(axis=1) + np.linalg.slogdet(self.shear)[1]

    def grown(self, wanted: Array) -> Lattice:
        """With these cells and their neighbours evaluated."""
        pads = [[6 * bool(np.take(wanted, end, axis).any()) for end in (0, -1)] for axis in range(wanted.ndim)]
        logs = np.pad(self.logs, pads, constant_values=np.nan)
        if logs.size > _MOST_CELLS[logs.ndim]:
            raise Unsure(f"the density of {self.target.names} is too rough or too widely spread for a lattice")
        grown = replace(self, logs=logs, corner=self.corner - np.array(pads)[:, 0])
        fresh = _spread(np.pad(wanted, pads)) & np.isnan(logs)
        cells = np.argwhere(fresh)
        for mode in self.foreign:
            if (np.abs(cells + grown.corner - self.t(mode.at) / self.steps) < 2).all(axis=1).any():
                raise Unsure(f"the peaks of {self.target.names} are neither apart nor one")
        logs[fresh] = grown._evaluated(cells)
        return grown

    @cached_property
    def known(self) -> Array:
        return np.isfinite(self.logs)

    @cached_property
    def log_total(self) -> float:
        logs = self.logs[self.known]
        return float(logs.max() + np.log(np.exp(logs - logs.max()).sum())) if len(logs) else -np.inf

    @cached_property
    def shares(self) -> Array:
        return np.exp(np.where(self.known, self.logs - self.log_total, -np.inf))

    def beside(self, cells: Array) -> Array:
        """The known cells that touch these or, if these are the unevaluated ones, the edge of the box."""
        padded = np.pad(cells, 1, constant_values=np.isnan(self.logs[cells]).all())
        return _spread(padded)[(slice(1, -1),) * cells.ndim] & self.known

    @cached_property
    def fringe(self) -> Array:
        return self.beside(np.isnan(self.logs))

    @cached_property
    def walls(self) -> Array:
        blocked = np.isposinf(self.logs)
        return self.beside(blocked) if blocked.any() else blocked

    def flooded(self) -> Lattice:
        lattice = self
        while (wanted := lattice.fringe & (lattice.shares > _FRINGE * lattice.shares.max())).any():
            if lattice.shares[lattice.walls].sum() > 1e-8:
                break
            lattice = lattice.grown(wanted)
        if not lattice.shares[lattice.walls].sum() <= 1e-8 or not lattice.known.any():
            raise Unsure(f"the tails of {self.target.names} are too heavy for a lattice")
        return lattice

    def roughness(self) -> Array:
        """Along each axis."""
        spectrum = np.abs(np.fft.fftn(self.shares, [n + n % 2 for n in self.shares.shape], range(self.shares.ndim)))
        return np.array(
            [np.take(spectrum, n // 2 + np.arange(-1, 2), axis).max() for axis, n in enumerate(spectrum.shape)]
        )

    def finer(self, factors: Array) -> Lattice:
        corner = np.floor(self.corner * factors).astype(int)
        shape = np.ceil(np.array(self.logs.shape) * factors).astype(int) + 1
        if shape.prod() > _MOST_CELLS[len(shape)]:
            raise Unsure(f"the density of {self.target.names} is too rough for a lattice")
        nearest = [
            np.clip(np.round((np.arange(n) + c) / f).astype(int) - old, 0, m - 1)
            for n, c, f, old, m in zip(shape, corner, factors, self.corner, self.logs.shape, strict=True)
        ]
        wanted = (self.shares > _FRINGE * self.shares.max())[np.ix_(*nearest)]
        return (
            replace(self, steps=self.steps / factors, corner=corner, logs=np.full(shape, np.nan))
            .grown(wanted)
            .flooded()
        )

    def seeded(self, modes: Sequence[Mode]) -> Lattice:
        cells = np.round(self.t(np.array([mode.at for mode in modes])) / self.steps).astype(int) - self.corner
        before, after = np.maximum(-cells.min(axis=0), 0), np.maximum(cells.max(axis=0) + 1 - self.logs.shape, 0)
        if np.prod(before + after + self.logs.shape, dtype=float) > _MOST_CELLS[len(before)]:
            raise Unsure(f"the peaks of {self.target.names} are too far apart for a lattice")
        logs = np.pad(self.logs, np.column_stack([before, after]), constant_values=np.nan)
        wanted = np.zeros(logs.shape, dtype=bool)
        wanted[*(cells + before).T] = True
        return replace(self, logs=logs, corner=self.corner - before).grown(wanted).flooded()

    def coarseness(self, modes: Sequence[Mode]) -> Array:
        """Along each axis, the longest step at any of these peaks, in that peak's sds."""
        cells = [self.shear * (_STRETCH * self.steps * np.cosh(self.t(mode.at))) for mode in modes]
        return np.max([mode.distance(mode.at + cell.T) for mode, cell in zip(modes, cells, strict=True)], axis=0)

    @cached_property
    def cells(self) -> Array:
        return np.argwhere(self.known)

    @cached_property
    def points(self) -> Points:
        return self.target.points(np.full(len(self.cells), self.mode.state), self.u(self.cells))

    @cached_property
    def _signs(self) -> tuple[Array, Array]:
        """Each set of axes, and the wave that alternates along them all."""
        sets = np.array(list(product((0, 1), repeat=self.logs.ndim))[1:])
        return sets, 1.0 - 2 * (sets @ self.cells.T % 2)

    def expect(self, function: Function, floor: Array, tolerance: float) -> tuple[Array, Array, Lattice]:
        """A function's mean, its error, and the lattice that was needed."""
        lattice = self
        while True:
            terms = weighted(lattice.logs[lattice.known] - lattice.log_total, function(lattice.points))
            sizes, total = np.abs(terms), terms.sum(axis=0)
            scale = sizes.sum(axis=0) + floor
            beyond = sizes[lattice.walls[lattice.known]].sum(axis=0)
            if (endless := beyond > 1e-3 * scale).any():
                at_walls = terms[lattice.walls[lattice.known]]
                total = np.where(
                    endless, (np.inf * np.sign(at_walls)).sum(axis=0, where=np.abs(at_walls) > 1e-9 * scale), total
                )
            scale = np.where(np.isfinite(total), scale, np.inf)
            edge = lattice.fringe[lattice.known]
            if (sizes[edge].sum(axis=0) > tolerance / 10 * scale).any():
                wanted = np.zeros(lattice.logs.shape, dtype=bool)
                wanted[*lattice.cells[edge][(sizes[edge] > tolerance / 100 / edge.sum() * scale).any(axis=1)].T] = True
                lattice = lattice.grown(_spread(wanted))
                continue
            sets, signs = lattice._signs
            waves = np.where(np.isfinite(total), np.abs(signs @ terms), 0)
            excess = (waves / (10 * tolerance * scale + 1e-300)).max(axis=1)
            if (excess <= 1).all():
                return total, np.where(np.isfinite(total), waves.max(axis=0) / 10 + beyond, 0), lattice
            # A wave along several axes is tamed by a finer step along them all, unless one alone is to blame.
            alone = (excess > 1) & (sets.sum(axis=1) == 1)
            lattice = lattice.finer(np.where(sets[alone if alone.any() else excess > 1].any(axis=0), 1.6, 1))

    def margin(self, axis: int, u: Array) -> tuple[Array, Array] | None:
        """The cdf and pdf of one axis, by sinc interpolation; None unless it moves with a single index."""
        if len(moving := np.flatnonzero(self.shear[axis])) > 1:
            return None
        k = moving[0]
        masses = self.shares.sum(axis=tuple(i for i in range(self.logs.ndim) if i != k))
        scale = _STRETCH * self.shear[axis, k]
        t = np.clip(np.arcsinh((u - self.mode.at[axis]) / scale), -2 * _FURTHEST, 2 * _FURTHEST)
        gaps = (t / self.steps[k] - self.corner[k])[:, None] - np.arange(len(masses))
        inside = (gaps[:, 0] > 0) & (gaps[:, -1] < 0)
        cdf = np.where(inside, (0.5 + sici(np.pi * gaps)[0] / np.pi) @ masses, gaps[:, 0] > 0)
        return np.clip(cdf, 0, 1), np.maximum(np.sinc(gaps) @ masses, 0) * inside / (scale * self.steps[k] * np.cosh(t))


def fit_lattice(
    target: Target, modes: Sequence[Mode], first: int, tolerance: float, foreign: Sequence[Mode]
) -> tuple[Lattice, float]:
    """Around the peaks of one state, the heaviest first; and its error."""
    mode, d = modes[0], len(target.axes)
    order = [first, *(k for k in range(d) if k != first)]
    sds = np.linalg.norm(mode.basis, axis=1)
    if not np.isfinite(mode.log_mass):
        raise Unsure(f"the density of {target.names} has no smooth peak")
    shear = np.diag(sds)[:, order]
    if np.linalg.svd(mode.basis / sds[:, None], compute_uv=False).min() < 0.6:
        triangle = np.linalg.qr(mode.basis[order].T, mode="r").T
        shear = (triangle * np.sign(np.diag(triangle)))[np.argsort(order)]
    start = np.full((13,) * d, np.nan)
    lattice = Lattice(target, mode, shear, np.full(d, _FIRST_STEP), np.full(d, -6), start, foreign)
    lattice = lattice.grown(np.linalg.norm(np.indices(start.shape) - 6, axis=0) < 5.5).seeded(modes)
    while True:
        rough, coarse = lattice.roughness(), lattice.coarseness(modes)
        if (rough <= tolerance).all() and (coarse < 2).all():
            return lattice, float(rough.max() + lattice.shares[lattice.fringe | lattice.walls].sum())
        needed = np.clip(1.1 * np.log(tolerance) / np.log(np.clip(rough, 1e-300, 0.5)), 1.25, 2)
        lattice = lattice.finer(np.where(coarse >= 2, 2, np.where(rough > tolerance, needed, 1))).seeded(modes)
