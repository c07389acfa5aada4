"""From a target to a place where chains can start, in coordinates that are easy for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import factorial

import numpy as np

from bayes_pp.errors import SamplingError
from bayes_pp.graph import Array
from bayes_pp.mcmc import modes, nuts, propriety
from bayes_pp.mcmc.frames import Frame, Surface
from bayes_pp.mcmc.modes import Overlay
from bayes_pp.mcmc.plateaus import Plateau, find_plateaus, with_stretches
from bayes_pp.mcmc.ridges import Ridges, roundest
from bayes_pp.mcmc.starts import dispersed, no_start
from bayes_pp.mcmc.survey import Peak, Survey
from bayes_pp.mcmc.target import Target, Values
from bayes_pp.mcmc.warps import Warp

_SEARCH_WORK = 600_000
"""Operations in one step of the search from all starts, which keeps it a small part of a fit."""
_OVERSAMPLING = 10
_TRIES = 4
_FEW_COORDINATES = 12
_PILOT = nuts.Plan(tune=64, draws=64, most_depth=7)
_MOST_PILOTS = 5
_MOST_SURVEYED = 4
_ACROSS = np.linspace(-4, 4, 401)[:, None]
_STEEP = 10
_AVERAGED = 8
"""Points at which curvature is measured, once there are draws."""


@dataclass(frozen=True, eq=False)
class Prepared:
    overlay: Overlay | Ridges
    starts: Array
    """Each chain's z."""
    smooth: bool = False
    """Whether the posterior is close enough to Normal for a short warm-up and long steps."""
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    plateaus: tuple[Plateau, ...] = ()


def _usable_starts(survey: Survey, count: int) -> Array:
    """Highest first: the best of many, which lie near narrow peaks, and as many again whatever their height."""
    coordinates = survey.target.coordinates
    most = int(np.clip(2e8 // (survey.code.cost + 50 * coordinates.size), count, 4000))
    for tried in (min(most, _OVERSAMPLING * count), most):
        points = dispersed(coordinates, tried, survey.rng)[0]
        heights = survey.surface(points)[0]
        if len(usable := np.flatnonzero(np.isfinite(heights))):
            order = usable[np.argsort(-heights[usable], kind="stable")]
            return points[order[(np.arange(len(order)) < count // 3) | np.isin(order, usable[: 2 * count // 3])]]
    raise no_start(coordinates, survey.rng)


def _spread_out(overlay: Overlay | Ridges, chains: int, draw: Callable[[tuple[int, int]], Array]) -> Array:
    """Random z, drawn in towards the centre where there is no density."""
    density, z = overlay.density, draw((chains, overlay.survey.target.coordinates.size))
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


def prepare(target: Target, chains: int, rng: np.random.Generator, known: Sequence[Array] = ()) -> Prepared:
    """`known` are the starts for a target that has been stretched, on its plateaus and off them."""
    coordinates, survey = target.coordinates, Survey.of(target, rng)
    count = int(np.clip(_SEARCH_WORK // (survey.code.cost + 100 * coordinates.size), 8, 96))
    starts = np.array(known) if known else _usable_starts(survey, count)
    values = coordinates.constrain(starts, survey.settings)
    propriety.require_pinned(target, values, at_peak=False)
    hierarchical = any(piece.variable.law.unknowns or piece.z.size > 1 for piece in coordinates.layers)
    if not hierarchical:
        located, peak = _first_peak(survey, starts, inform=False)
        if peak.collapsed:
            propriety.require_bounded(located, peak.frame.shift)
        elif coordinates.layers:
            _require_proper(located, peak.frame)
    if coordinates.layers:
        located, peak = _first_peak(survey, starts, inform=True)
    propriety.require_within_reach(located, peak.frame.shift)
    if peak.collapsed:
        # With many latent values the joint density may have no top, though the posterior is fine.
        survey, start = survey.informed(starts[:1])
        frame = Frame.of(start[0], survey.shape_at(start, np.ones(coordinates.size), rounds=0)[1], coordinates.shared)
        overlay = _piloted(Overlay(survey, (frame,), [0]), 2)
        _require_proper(overlay.survey, overlay.frames[0])
        stretched = None if known else _stretched(overlay.survey, {overlay.frames[0]: 0}, values, chains)
        return stretched or Prepared(overlay, dispersed_chains(overlay, chains))

    survey = located
    _require_proper(survey, peak.frame)
    if coordinates.layers:
        starts = coordinates.unconstrain(values, survey.settings, len(starts))
        for piece in coordinates.layers:
            starts[:, piece.place] = 0
    found = modes.search(survey, peak, starts[1:])
    for other in found.peaks:
        if other.height > peak.height - 1:  # a lower one that far out is only rounding on a plateau
            propriety.require_within_reach(survey, other.frame.shift)
    highest = sorted(found.peaks[:_MOST_SURVEYED], key=lambda peak: -peak.height)
    log_shares = {peak.frame: peak.log_mass - found.peaks[0].log_mass for peak in highest}
    if not known and (stretched := _stretched(survey, log_shares, values, chains)):
        return stretched
    # A short run would drain off a plateau, whose mass is known to count.
    if len(found.peaks) > 1 and not known and (coordinates.layers or coordinates.size > _FEW_COORDINATES):
        found = replace(found, peaks=_where_the_mass_is(survey, found.peaks))
    return _around(survey, found, chains)


def _around(survey: Survey, found: modes.Found, chains: int) -> Prepared:
    """The easiest coordinates for what the search found."""
    target, coordinates, top = survey.target, survey.target.coordinates, found.peaks[0]
    overlay = Overlay(survey, tuple(p.frame for p in found.peaks), [p.log_mass - top.log_mass for p in found.peaks])
    several = len(found.peaks) > 1
    overlay = overlay.smoothest() if several else overlay
    notes, problems = _on_modes(target, found) if several else ((), ())
    held = np.array([*(peak.frame.shift for peak in found.peaks), *found.strays])
    if (found.strays or not found.complete) and (ridges := roundest(survey, held, overlay)):
        notes += (f"Sampled in coordinates that follow the posterior's shape along {ridges.name}.",)
        return Prepared(ridges, dispersed_chains(ridges, chains), False, notes, problems)
    smooth = not several and not found.strays and _is_smooth(overlay)
    if coordinates.size == 1 and not smooth:
        warped = replace(overlay, warp=Warp.of_profile(Surface(overlay.density)))
        # A warp squeezes a tail's small bumps into cliffs.
        if not several or np.abs(warped.density.map(_ACROSS)[1] + _ACROSS).max() < _STEEP:
            overlay, smooth = warped, _is_smooth(warped)
    elif coordinates.layers and not smooth and not several:
        overlay = _piloted(overlay, 1)
    return Prepared(overlay, dispersed_chains(overlay, chains), smooth, notes, problems)


def _stretched(survey: Survey, peaks: dict[Frame, float], starts: Values, chains: int) -> Prepared | None:
    """Prepared anew, if there are plateaus. Each peak comes with its log share of the mass, the highest first."""
    sides: dict[tuple[int, bool], Plateau] = {}
    for frame, log_share in peaks.items():
        for plateau in find_plateaus(survey, frame, log_share):
            sides.setdefault((plateau.axis, plateau.rate > 0), plateau)
    if not (plateaus := tuple(sides.values())):
        return None
    target = with_stretches(survey.target, plateaus)
    tops = survey.target.coordinates.constrain(np.array([frame.shift for frame in peaks]), survey.settings)
    first, rest = (
        target.coordinates.unconstrain(values, target.coordinates.uninformed(), len(next(iter(values.values()))))
        for values in (tops, starts)
    )
    known = np.vstack([first, *(plateau.start for plateau in plateaus), rest])
    known = np.where(np.isfinite(known), known, 0)
    return replace(prepare(target, chains, survey.rng, list(known)), plateaus=plateaus)


def _require_proper(survey: Survey, frame: Frame) -> None:
    values = survey.target.coordinates.constrain(frame.shift[None], survey.settings)
    propriety.require_pinned(survey.target, values, at_peak=True)
    propriety.require_within_reach(survey, frame.shift)
    propriety.require_tails(survey, frame)


def dispersed_chains(overlay: Overlay | Ridges, chains: int) -> Array:
    shared, rng = overlay.frames[0].shared if isinstance(overlay, Overlay) else 1, overlay.survey.rng
    return _spread_out(
        overlay, chains, lambda size: rng.standard_normal(size) * (1 + (np.arange(size[1]) < shared) / 2)
    )


def _where_the_mass_is(survey: Survey, peaks: Sequence[Peak]) -> tuple[Peak, ...]:
    """Among many coordinates a peak may be a narrow neck with the mass elsewhere, and two may lead to one place."""
    fixed, kept = replace(survey, nudged=None), list[Peak]()
    for peak in peaks:
        frame = _piloted(Overlay(fixed, (peak.frame,), [0]), 2).frames[0]
        if not any(frame.holds(other.frame.shift) or other.frame.holds(frame.shift) for other in kept):
            kept.append(Peak(frame, float(survey.surface(frame.shift[None])[0][0]), False))
    return tuple(sorted(kept, key=lambda peak: -peak.log_mass))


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


def _first_peak(survey: Survey, starts: Array, inform: bool) -> tuple[Survey, Peak]:
    """A mixture's component can shrink onto tied points, so one climb that finds no top proves nothing."""
    for start in starts[: 1 if inform else _TRIES]:
        located = survey.locate(start, inform)
        if not located[1].collapsed:
            break
    return located


def _is_smooth(overlay: Overlay) -> bool:
    """Whether, out along each shared axis, the density falls about as a Normal one does."""
    frame = overlay.frames[0]
    # A lone coordinate is given longer steps, which would stick in a tail that is only a little too heavy.
    reaches, least = ((2, 3, 4.5), 0.75) if len(frame.shift) == 1 else ((3,), 0.6)
    z = np.vstack([sign * reach * np.eye(frame.shared, len(frame.shift)) for reach in reaches for sign in (1, -1)])
    heights = overlay.density.map(np.vstack([np.zeros(len(frame.shift)), z]))[0]
    falls = (heights[0] - heights[1:]) / np.square(z).sum(axis=1) * 2
    return bool(falls.size and (falls > least).all() and (falls < 1.6).all())


def refitted(overlay: Overlay, z: Array, warped: bool = False) -> tuple[Overlay, Array]:
    """With layers and a lone frame set from draws, and each chain's last draw in the new coordinates."""
    survey, chains = overlay.survey, len(z)
    coordinates, points = survey.target.coordinates, overlay.points(z.reshape(-1, z.shape[2]), survey.rng)
    few = slice(None, None, max(1, len(points) // _AVERAGED))
    informed = survey.informed(points[few])[0]
    if informed is not survey:
        points = coordinates.resettled(points, survey.settings, informed.settings)
    last = points.reshape(chains, -1, coordinates.size)[:, -1]
    if not (np.isfinite(points).all() and np.isfinite(informed.surface(np.vstack([points[few], last]))[0]).all()):
        return overlay, z[:, -1]
    shaped, steps = informed.shape_at(points[few], spread := np.maximum(points.std(axis=0), 1e-300))
    if (shaped.widths > 1e3 * np.maximum(spread, steps)).any():  # a level stretch has no curvature to go by
        shaped = Frame.of(shaped.shift, steps, shaped.shared)
    frame = replace(shaped, shift=points.mean(axis=0))
    warp = Warp.of_draws(frame.standardise(points)[:, : frame.shared]) if warped else None
    starts = frame.standardise(last)
    return Overlay(informed, (frame,), [0], warp), warp.roughly_undone(starts) if warp else starts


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
