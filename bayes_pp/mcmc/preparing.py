"""From a target to a place where chains can start, in coordinates that are easy for them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import factorial

import numpy as np

from bayes_pp.errors import SamplingError
from bayes_pp.graph import Array
from bayes_pp.mcmc import modes, nuts, propriety
from bayes_pp.mcmc.frames import Frame
from bayes_pp.mcmc.modes import Overlay
from bayes_pp.mcmc.starts import dispersed, no_start
from bayes_pp.mcmc.survey import Peak, Survey
from bayes_pp.mcmc.target import Target

_SEARCH_WORK = 600_000
"""Operations in one step of the search from all starts, which keeps it a small part of a fit."""
_TRIES = 4
_PILOT = nuts.Plan(tune=64, draws=64, most_depth=7)
_MOST_PILOTS = 5
_AVERAGED = 8
"""Points at which curvature is measured, once there are draws."""


@dataclass(frozen=True, eq=False)
class Prepared:
    overlay: Overlay
    starts: Array
    """Each chain's z."""
    smooth: bool = False
    """Whether the posterior is close enough to Normal for a short warm-up and long steps."""
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()


def _usable_starts(survey: Survey, count: int) -> Array:
    """The first is the highest."""
    coordinates = survey.target.coordinates
    for tried in (count, int(np.clip(2e8 // (survey.code.cost + 50 * coordinates.size), count, 4000))):
        points = dispersed(coordinates, tried, survey.rng)[0]
        heights = survey.surface(points)[0]
        if (usable := np.isfinite(heights)).any():
            return points[np.argsort(-heights, kind="stable")[: min(count, usable.sum())]]
    raise no_start(coordinates, survey.rng)


def _spread_out(overlay: Overlay, chains: int, draw: Callable[[tuple[int, int]], Array]) -> Array:
    """Random z, drawn in towards the centre where there is no density."""
    density, z = overlay.density, draw((chains, len(overlay.frames[0].shift)))
    for _ in range(40):
        heights, gradients = density.map(z)
        if not (lost := ~np.isfinite(heights + gradients.sum(axis=1))).any():
            return z
        z[lost] *= -0.6
    raise SamplingError("no chain could be started: the density vanishes all around the best point found")


def prepare_plainly(target: Target, chains: int, rng: np.random.Generator) -> Prepared:
    """As PyMC does: the middle of the prior, with a jitter of up to 1."""
    survey = Survey.of(target, rng)
    centre = np.median(dispersed(target.coordinates, 201, rng)[0], axis=0)
    for piece in target.coordinates.pieces:
        centre[piece.place] *= piece.variable.law.proper
    if not np.isfinite(survey.surface(centre[None])[0][0]):
        centre = _usable_starts(survey, 64)[0]
    overlay = Overlay(survey, (survey.unit_frame(centre),), [0])
    return Prepared(overlay, _spread_out(overlay, chains, lambda size: rng.uniform(-1, 1, size)))


def prepare(target: Target, chains: int, rng: np.random.Generator) -> Prepared:
    coordinates, survey = target.coordinates, Survey.of(target, rng)
    count = int(np.clip(_SEARCH_WORK // (survey.code.cost + 100 * coordinates.size), 8, 96))
    starts = _usable_starts(survey, count)
    values = coordinates.constrain(starts, survey.settings)
    propriety.require_pinned(target, values, at_peak=False)
    located, peak = _first_peak(survey, starts)
    if peak.collapsed and not coordinates.layers and (error := propriety.collapse(located, peak)):
        raise error
    if peak.collapsed:
        # With many latent values the joint density may have no top, though the posterior is fine.
        survey, start = survey.informed(starts[:1])
        frame = Frame.of(start[0], survey.shape_at(start, np.ones(coordinates.size), rounds=0)[1], coordinates.shared)
        overlay = _piloted(Overlay(survey, (frame,), [0]), 2)
        _require_proper(overlay.survey, overlay.frames[0])
        return Prepared(overlay, _dispersed_chains(overlay, chains))

    survey = located
    _require_proper(survey, peak.frame)
    if coordinates.layers:
        starts = coordinates.unconstrain(values, survey.settings, len(starts))
        for piece in coordinates.layers:
            starts[:, piece.place] = 0
    found = modes.search(survey, peak, starts[1:])
    top = found.peaks[0]
    overlay = Overlay(survey, tuple(p.frame for p in found.peaks), [p.log_mass - top.log_mass for p in found.peaks])
    if len(found.peaks) > 1:
        return Prepared(overlay, _dispersed_chains(overlay, chains), False, *_on_modes(target, found))
    smooth = _is_smooth(survey, top)
    if coordinates.layers and not smooth:
        overlay = _piloted(overlay, 1)
    return Prepared(overlay, _dispersed_chains(overlay, chains), smooth)


def _require_proper(survey: Survey, frame: Frame) -> None:
    values = survey.target.coordinates.constrain(frame.shift[None], survey.settings)
    propriety.require_pinned(survey.target, values, at_peak=True)
    propriety.require_tails(survey, frame)


def _dispersed_chains(overlay: Overlay, chains: int) -> Array:
    shared, rng = overlay.frames[0].shared, overlay.survey.rng
    return _spread_out(
        overlay, chains, lambda size: rng.standard_normal(size) * (1 + (np.arange(size[1]) < shared) / 2)
    )


def _piloted(overlay: Overlay, least: int) -> Overlay:
    """Short runs show where the mass is, which a peak may not. They go on while their trees are deep."""
    rng = overlay.survey.rng
    start = _spread_out(overlay, 1, lambda size: rng.standard_normal(size) / 2)
    for count in range(1, _MOST_PILOTS + 1):
        run = nuts.run(overlay.density, start, rng.integers(2**63, size=1), _PILOT, 1)
        overlay, start = refitted(overlay, run.points)
        if count >= least and run.statistics["reached_max_treedepth"].mean() < 0.2:
            break
    return overlay


def _first_peak(survey: Survey, starts: Array) -> tuple[Survey, Peak]:
    """A mixture's component can shrink onto tied points, so one climb that finds no top proves nothing."""
    for start in starts[: 1 if survey.nudged else _TRIES]:
        located = survey.locate(start, inform=bool(survey.nudged))
        if not located[1].collapsed:
            break
    return located


def _is_smooth(survey: Survey, peak: Peak) -> bool:
    frame = peak.frame
    if not frame.shared:
        return False
    z = 3 * np.eye(frame.shared, len(frame.shift))
    falls = (peak.height - survey.surface(frame.points(np.vstack([z, -z])))[0]) / 4.5
    return bool((falls > 0.6).all() and (falls < 1.6).all())


def refitted(overlay: Overlay, z: Array) -> tuple[Overlay, Array]:
    """With layers and frame set from draws, and each chain's last draw in the new coordinates."""
    if len(overlay.frames) > 1:
        return overlay, z[:, -1]
    survey, frame, chains = overlay.survey, overlay.frames[0], len(z)
    coordinates, pooled = survey.target.coordinates, z.reshape(-1, z.shape[2])
    chosen = pooled[np.linspace(0, len(pooled) - 1, min(len(pooled), 64)).astype(int)]
    points = frame.points(np.vstack([z[:, -1], chosen]))
    informed = survey.informed(points[chains :: len(chosen) // _AVERAGED or 1])[0]
    if informed is not survey:
        points = coordinates.unconstrain(coordinates.constrain(points, survey.settings), informed.settings, len(points))
        if not np.isfinite(informed.surface(points)[0]).all():
            return overlay, z[:, -1]
    shaped = informed.shape_at(points[chains :: len(chosen) // _AVERAGED or 1], np.maximum(points.std(axis=0), 1e-300))[
        0
    ]
    shaped = Frame(points[chains:].mean(axis=0), shaped.scale, shaped.basis)
    return Overlay(informed, (shaped,), [0]), shaped.standardise(points[:chains])


def _on_modes(target: Target, found: modes.Found) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Notes and problems."""
    peaks = found.peaks
    notes = [f"Found {len(peaks)} separate modes; every chain moves among them, with their exact weights."]
    problems = []
    if not found.complete:
        problems.append(
            f"The posterior has more separate modes than the {modes.MOST_MODES} that can be sampled together, so some "
            "of its mass may be missing. Narrow the priors, or remove a symmetry with bounds or ordered=true."
        )
    counts = [len(factor.law.components) for factor in target.likelihood if factor.law.components]
    counts += [choice.log_weights.shape[0] for choice in target.choices if choice.log_weights.ndim == 2]
    if counts:
        advice = "Give the components' means ordered=true to tell them apart."
        twins = sum(abs(peak.height - peaks[0].height) < 0.01 for peak in peaks)
        if twins > 1 and all(twins % factorial(count) for count in counts if count <= 20):
            problems.append(
                f"The mixture's components switch labels, and only {twins} of the labellings were found. {advice}"
            )
        elif twins > 1:
            notes.append(
                f"This is label switching: the components swap places, so each one's summary blends them all. {advice}"
            )
        else:
            notes.append(f"The modes may be the mixture's components with their labels switched. {advice}")
    return tuple(notes), tuple(problems)
