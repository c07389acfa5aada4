"""Separate modes: a search for them, and a change of variables that lays them all on top of each other.

Each mode k has a frame T_k, and a share r_k of the density p at every point; the shares sum to one. NUTS samples z
from the sum over k of p(T_k z) r_k(T_k z) |T_k|, which has a single peak. Then k is drawn in proportion to those
terms, and T_k z follows p exactly, whatever the frames and shares are. No chain has a barrier to cross.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp import jit
from bayes_pp.graph import Array, Node
from bayes_pp.mcmc.climbing import climb
from bayes_pp.mcmc.frames import Frame, Surface, framed
from bayes_pp.mcmc.lowering import POINT, compiled
from bayes_pp.mcmc.summation import choose, defined
from bayes_pp.mcmc.survey import Peak, Survey
from bayes_pp.mcmc.warps import Warp

MOST_MODES = 24
_BARRIER = 1.0
"""A dip in log density that NUTS crosses with ease."""
_NEGLIGIBLE = 9.0
"""A mode with this much less log mass than the largest would get no draw."""
_HOPELESS = 25.0
"""A climb that ends this far below the top is not followed up."""
_HIGH = 12.0
"""A ridge that is within this of the top may be long or wide enough to hold mass."""
_NEAR = 1.5
_SEARCH_STEPS = 60
_TAILS = (8.0, 2.0, 1e6)
"""Degrees of freedom of the shares. Heavy tails keep a wide mode from claiming the far reaches of a narrow one."""
_TRIALS = 256


@dataclass(frozen=True, eq=False)
class Found:
    peaks: tuple[Peak, ...]
    """Those that carry mass, largest first."""
    complete: bool
    """False if the search was still finding more when it stopped."""
    strays: tuple[Array, ...]
    """High points whose only way to a peak is round a bend."""


def _scattered(peak: Peak, count: int, rng: np.random.Generator) -> Array:
    """Around a peak at many distances, and with signs flipped, as a mirror-image mode would have them."""
    frame = peak.frame
    z = rng.standard_normal((count, len(frame.shift))) * 10 ** rng.uniform(0.3, 2.5, (count, 1))
    z[:, frame.shared :] = 0
    points = frame.points(z)
    flips = rng.random((count // 4, len(frame.shift))) < rng.choice([0.5, 1], (count // 4, 1))
    points[: count // 4] = np.where(flips, -frame.shift, frame.shift)
    return points


def joined(surface: Surface, points: Array, tops: Array) -> Array:
    """Whether the straight path from each point to its top, or to the one top, has no dip worth the name."""
    shares = np.linspace(0, 1, 11)[:, None, None]
    path = surface((shares * points + (1 - shares) * tops).reshape(-1, points.shape[1]))[0].reshape(len(shares), -1)
    return path.min(axis=0) > np.minimum(path[0], path[-1]) - _BARRIER


def search(survey: Survey, first: Peak, starts: Array) -> Found:
    frame = first.frame
    starts = np.vstack([starts, _scattered(first, len(starts) // 2, survey.rng)])
    widths, reach = frame.widths, _NEAR**2 * len(frame.shift)

    def arrived(points: Array) -> Array:
        near = (((points - frame.shift) / widths) ** 2).sum(axis=1) < reach
        if near.any():
            near[near] = (frame.standardise(points[near]) ** 2).sum(axis=1) < reach
        return near

    points, heights = climb(survey.surface, frame, starts, _SEARCH_STEPS, 1e-3, arrived)
    waiting = np.flatnonzero(np.isfinite(heights) & ~arrived(points))
    waiting = waiting[np.argsort(-heights[waiting], kind="stable")]
    peaks, newest, strays = [first], first, []
    for _ in range(MOST_MODES + 8):
        waiting = waiting[heights[waiting] > max(peak.height for peak in peaks) - _HOPELESS - 2 * np.sqrt(len(widths))]
        if len(waiting):
            waiting = waiting[~joined(survey.surface, points[waiting], newest.frame.shift)]
        if not len(waiting):
            break
        newest, start, waiting = survey.locate(points[waiting[0]])[1], waiting[0], waiting[1:]
        if newest.collapsed or not np.isfinite(newest.log_mass):
            continue
        if not any(joined(survey.surface, newest.frame.shift[None], peak.frame.shift)[0] for peak in peaks):
            peaks.append(newest)
        elif (
            heights[start] > max(peak.height for peak in peaks) - _HIGH
            and not joined(survey.surface, points[[start]], newest.frame.shift)[0]
        ):
            strays.append(points[start])
    peaks.sort(key=lambda peak: -peak.log_mass)
    kept = [peak for peak in peaks if not peak.log_mass < peaks[0].log_mass - _NEGLIGIBLE]
    unfinished = len(waiting) and len(kept) > MOST_MODES // 2
    return Found(tuple(kept[:MOST_MODES]), len(kept) <= MOST_MODES and not unfinished, tuple(strays))


@dataclass(frozen=True, eq=False)
class Overlay:
    """The density of z, for one frame or several."""

    survey: Survey
    frames: tuple[Frame, ...]
    log_masses: Sequence[float]
    warp: Warp | None = None
    """Comes before the frames."""
    tails: float = _TAILS[0]

    @property
    def cost(self) -> float:
        """Roughly, the operations in one step."""
        return len(self.frames) * (self.survey.code.cost + 20 * len(self.frames[0].shift) + 200)

    @cached_property
    def density(self) -> jit.Bound:
        survey, frames = self.survey, self.frames
        if len(frames) == 1 and not self.warp:
            return survey.code.bind(survey.settings | frames[0].settings())
        point = survey.target.point
        z, height = self.warp.nodes(point) if self.warp else (point, g.number(0))
        if len(frames) == 1:
            height += survey.target.log_density(framed(z, frames[0].shared))
            settings = frames[0].settings()
        else:
            points = framed(z, frames[0].shared, (len(frames),))
            terms = g.lift([survey.target.log_density(point)], {POINT: points})[0] + self._log_shares(points)
            # One mode's image may lie where there is no density, which must not spoil the others'.
            height += g.along("logsumexp", defined(terms))
            settings = {name: np.stack([frame.settings()[name] for frame in frames]) for name in frames[0].settings()}
        code = compiled([height], z.size, gradient=True)
        return code.bind(survey.settings | settings | (self.warp.settings() if self.warp else {}))

    def smoothest(self) -> "Overlay":
        """With the tails for the shares that leave the density of z least rough."""
        z = self.survey.rng.standard_normal((_TRIALS, len(self.frames[0].shift)))

        def roughness(overlay: Overlay) -> float:
            errors = np.square(overlay.density.map(z)[1] + z).sum(axis=1)
            return np.log1p(errors[np.isfinite(errors)]).mean() if np.isfinite(errors).any() else np.inf

        return min((replace(self, tails=tails) for tails in _TAILS), key=roughness)

    def _log_shares(self, points: Node) -> Node:
        """For the point of each mode: that mode's share of it, and the log volume of its frame."""
        frames, shared = self.frames, self.frames[0].shared
        gaps = g.expand(points, 1) - g.data([frame.shift for frame in frames])
        first, rest = g.part(gaps, 0, shared, -1), g.part(gaps, shared, points.shape[1], -1)
        distances = g.number(0)
        if shared:
            first = g.apply("matvec", g.data([np.linalg.inv(frame.basis[:shared]) for frame in frames]), first)
            distances += g.along("sum", first**2)
        if shared < points.shape[1]:
            if shared:
                rest -= g.apply("matvec", g.data([frame.basis[shared:] for frame in frames]), first)
            distances += g.along("sum", (rest / g.data([frame.scale[shared:] for frame in frames])) ** 2)
        volumes = g.data([frame.log_volume for frame in frames])
        df = g.data(self.tails)
        claims = g.data(self.log_masses) - volumes - (points.shape[1] + df) / 2 * g.apply("log1p", distances / df)
        return g.diagonal(g.along("log_softmax", claims)) + volumes

    def points(self, z: Array, rng: np.random.Generator) -> Array:
        """The point that each z stands for."""
        z = self.warp(z) if self.warp else z
        if len(self.frames) == 1:
            return self.frames[0].points(z)
        images = g.unknown("~images", (len(self.frames), z.shape[1]))
        shares, points = self._log_shares(images), np.empty(z.shape)
        for chunk in g.chunks([shares], len(z)):
            candidates = np.stack([frame.points(z[chunk]) for frame in self.frames], axis=1)
            heights = self.survey.surface(candidates.reshape(-1, z.shape[1]))[0].reshape(candidates.shape[:2])
            modes = choose(heights + g.evaluate_batch([shares], {images.detail: candidates})[0], len(heights), rng)
            points[chunk] = candidates[np.arange(len(heights)), modes]
        return points
