"""Draw, judge the draws and, within a budget, mend what more or smaller steps can mend."""

import numpy as np

from bayes_pp import limits
from bayes_pp.checks.diagnostics import APART, MIN_ESS, Diagnostics
from bayes_pp.checks.wording import counted
from bayes_pp.graph.threads import numerics
from bayes_pp.mcmc.sampled import Sampled
from bayes_pp.mcmc.samplers import Batch, Direct, Nuts, Sampler
from bayes_pp.mcmc.settings import Settings
from bayes_pp.mcmc.summation import TooManyStatesError
from bayes_pp.mcmc.target import coordinates_of, target_of
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.draws import Draws, Layout
from bayes_pp.model.forward import require_room

FIRST_DRAWS = 1000
MOST_DRAWS = 16_000
_MOST_WORK = 3e11
"""Operations spent on mending, beyond as much again as the first attempt took: a minute or two."""


def _sampler(bound: BoundModel, layout: Layout, settings: Settings, cores: int, progress: bool) -> Sampler:
    rng = np.random.default_rng(settings.seed)
    discrete = [variable for variable in bound.unknowns.values() if variable.law.discrete]
    if unbounded := [variable.name for variable in discrete if variable.states is None]:
        why = f"Not summed out, having no upper bound: {', '.join(unbounded)}."
    elif settings.plain and 0 < len(discrete) < len(bound.unknowns):
        why = "Nothing is summed out, since plain=True."
    else:
        try:
            target = target_of(bound, settings.plain)
        except TooManyStatesError as error:
            why = f"Not summed out, having too many joint states: {error}."
        else:
            if target.coordinates.pieces:
                return Nuts(target, layout, settings, rng, cores, progress)
            return Direct(target, layout, settings, rng)
    from bayes_pp.mcmc.compound import Compound

    return Compound(coordinates_of(bound, plain=False, with_layers=False), why, settings, rng, progress)


def sample(bound: BoundModel, settings: Settings, cores: int, progress: bool) -> Sampled:
    layout, length = Layout(bound), settings.draws or FIRST_DRAWS
    require_room("the draws", settings.chains * length * layout.width)
    with numerics():
        sampler = _sampler(bound, layout, settings, cores, progress)
        notes = [*sampler.notes, f"{settings.chains} × {length:,} draws {sampler.describe()}."]
        kept = last = sampler.advance(length)
        allowance = _MOST_WORK + last.work
        while True:
            result = Sampled.judged(Draws(layout, kept.table), kept.statistics, notes, sampler.problems, cores)
            found = result.diagnostics
            if found.ok or settings.draws or settings.plain or allowance < last.work / last.length * FIRST_DRAWS:
                return result
            if found.kinds & {"divergences", "depth", "bfmi"} and (how := sampler.restart(found)):
                cause = counted(found.divergences, "divergence") if found.divergences else "slow progress in the tails"
                notes.append(f"After {cause}, began again with {how}.")
                kept = last = sampler.advance(FIRST_DRAWS)
            elif more := _shortfall(found, kept, allowance):
                least = min(found.min_ess_bulk, found.min_ess_tail)
                state = f"R-hat {found.max_r_hat:.3f} and ESS {least:.0f}"
                notes.append(f"At {state}, lengthened the same chains to {kept.length + more:,} draws each.")
                last = sampler.advance(more)
                kept = kept.followed_by(last)
            else:
                return result
            allowance -= last.work


def _shortfall(diagnostics: Diagnostics, kept: Batch, allowance: float) -> int:
    """How many more draws of each chain to take."""
    chains, length, width = kept.table.shape
    if not diagnostics.kinds & {"ess", "r_hat"} or "non_finite" in diagnostics.kinds:
        return 0
    if not diagnostics.max_r_hat <= APART and chains > 1 and length >= 4 * FIRST_DRAWS:
        return 0
    least = np.nan_to_num(min(diagnostics.min_ess_bulk, diagnostics.min_ess_tail), nan=MIN_ESS)
    wanted = length * np.clip(1.5 * MIN_ESS / max(least, 1) - 1, 1, 3)
    room = min(MOST_DRAWS, limits.RESULT_BYTES // (32 * chains * width)) - length
    return max(0, int(min(wanted, room, allowance / max(kept.work, 1) * length)) // FIRST_DRAWS * FIRST_DRAWS)
