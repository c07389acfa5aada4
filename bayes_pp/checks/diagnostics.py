"""The verdict on a run: can these draws be trusted and, if not, what should be tried?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from bayes_pp.checks.mixing import FEWEST_DRAWS
from bayes_pp.checks.statistics import Statistics
from bayes_pp.checks.wording import counted, listing
from bayes_pp.report.sheet import Sheet, Shown

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
_USUAL_DEPTH = 10
"""The limit of nutpie, PyMC and Stan alike, assumed when a sampler gives depths but not whether it hit its limit."""
_ALL_BUT_CERTAIN = 0.99
APART = 1.1
"""An R-hat that longer chains are unlikely to mend."""

type _Problem = tuple[str, str]
"""A kind and a sentence."""


@dataclass(frozen=True, repr=False)
class Diagnostics(Shown):
    """The extremes are over the rows that were judged, and NaN when there is nothing to measure."""

    problems: tuple[str, ...]
    """In plain words, worst first."""
    kinds: frozenset[str]
    """Among "r_hat", "ess", "divergences", "depth", "bfmi", "non_finite" and "other"."""
    max_r_hat: float
    min_ess_bulk: float
    min_ess_tail: float
    divergences: int
    min_bfmi: float

    @property
    def ok(self) -> bool:
        return not self.problems

    def _sheet(self, whole: bool) -> Sheet:
        from bayes_pp.report.results import diagnostics_sheet

        return diagnostics_sheet(self)

    def with_problem(self, text: str) -> "Diagnostics":
        """A copy with one more problem, put first."""
        return replace(self, problems=(text, *self.problems), kinds=self.kinds | {"other"})


def diagnose(
    names: Sequence[str],
    statistics: Statistics,
    sample_stats: Mapping[str, np.ndarray],
    *,
    discrete: np.ndarray,
    derived: np.ndarray,
) -> Diagnostics:
    """Judge a run from the statistics of its rows and the sampler's own, (chain, draw) under ArviZ's names."""
    discrete, derived = np.asarray(discrete, dtype=bool), np.asarray(derived, dtype=bool)
    constant = derived & statistics.constant
    certain = (discrete | derived) & (statistics.share_at_median >= _ALL_BUT_CERTAIN)
    judged = ~statistics.finite | ~(constant | certain)
    # Where ties leave only a few stray draws above the quantile, its ESS is noise.
    has_tail = judged & ~((discrete | derived) & (statistics.share_in_tail < 1 - _ALL_BUT_CERTAIN))
    frozen = statistics.frozen & statistics.finite & ~discrete & ~derived & (statistics.draws >= FEWEST_DRAWS)
    moving = judged & statistics.finite & ~frozen

    diverging = np.asarray(sample_stats.get("diverging", ()), dtype=bool)
    bfmi = _bfmi(sample_stats)
    problems = [
        *_broken_rows(names, ~statistics.finite, frozen),
        *_disagreement(names, statistics, moving),
        *_divergences(diverging),
        *_few_effective_draws(names, statistics, moving, has_tail),
        *_low_energy(bfmi),
        *_deep_trees(sample_stats),
    ]
    return Diagnostics(
        problems=tuple(text for _, text in problems),
        kinds=frozenset(kind for kind, _ in problems),
        max_r_hat=-_least(-statistics.r_hat[judged]),
        min_ess_bulk=_least(statistics.ess_bulk[judged]),
        min_ess_tail=_least(statistics.ess_tail[has_tail] if has_tail.any() else statistics.ess_tail[judged]),
        divergences=int(diverging.sum()),
        min_bfmi=_least(bfmi),
    )


def _least(values: np.ndarray) -> float:
    return float(values.min()) if values.size else np.nan


def _worst_first(chosen: np.ndarray, goodness: np.ndarray) -> list[int]:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(goodness[rows], stable=True)].tolist()


def _broken_rows(names: Sequence[str], non_finite: np.ndarray, frozen: np.ndarray) -> Iterator[_Problem]:
    if rows := np.flatnonzero(non_finite).tolist():
        yield (
            "non_finite",
            f"Some draws of {listing(rows, names.__getitem__)} are infinite or not a number. Look for a division by "
            "zero, the log or root of a negative number, or a prior so wide that values overflow.",
        )
    if rows := np.flatnonzero(frozen).tolist():
        yield (
            "r_hat",
            f"At least one chain never moved in {listing(rows, names.__getitem__)}: all its draws are the same. "
            "Look for a density with a jump or a spike, or for unknowns on very different scales.",
        )


def _disagreement(names: Sequence[str], statistics: Statistics, moving: np.ndarray) -> Iterator[_Problem]:
    if statistics.draws < FEWEST_DRAWS:
        return
    if statistics.chains < 2:
        if moving.any():
            yield "other", "R-hat compares chains, and there is only one. Run at least 2 chains, or better 4."
    elif rows := _worst_first(moving & ~(statistics.r_hat <= MAX_R_HAT), -statistics.r_hat):
        worst = statistics.r_hat[rows[0]]
        # Rounded up, so that the figure shown is itself past the limit.
        found = f"reaches {ceil(worst * 1000) / 1000:g}" if worst < 1000 else "is beyond measure"
        advice = (
            "Try more draws."
            if worst < APART
            else "They may sit in different modes, or the data may not pin these down: look at the traces, and "
            "try firmer priors or a constraint such as ordered=true."
        )
        yield (
            "r_hat",
            f"The chains disagree about {listing(rows, names.__getitem__)}: R-hat {found}, "
            f"and should be at most {MAX_R_HAT}. {advice}",
        )


def _few_effective_draws(
    names: Sequence[str], statistics: Statistics, moving: np.ndarray, has_tail: np.ndarray
) -> Iterator[_Problem]:
    if statistics.draws < FEWEST_DRAWS:
        yield "ess", f"Chains of {counted(statistics.draws, 'draw')} are too short to judge. Try 1,000 draws."
        return
    ess = np.where(has_tail, np.minimum(statistics.ess_bulk, statistics.ess_tail), statistics.ess_bulk)
    if rows := _worst_first(moving & ~(ess >= MIN_ESS), ess):
        worst = rows[0]
        part = "bulk" if ess[worst] == statistics.ess_bulk[worst] else "tail"
        yield (
            "ess",
            f"There are too few effective draws of {listing(rows, names.__getitem__)}: {part} ESS falls to "
            f"{np.floor(ess[worst]):.0f}, and should be at least {MIN_ESS}. Try more draws, or centre and scale "
            "the predictors.",
        )


def _divergences(diverging: np.ndarray) -> Iterator[_Problem]:
    if diverging.any():
        yield (
            "divergences",
            f"{diverging.sum():,} of {diverging.size:,} draws ended in a divergence, so part of the posterior may "
            "have been missed. Try a higher target_accept, firmer priors on scales, or group effects written as "
            "a scale times a standard normal.",
        )


def _bfmi(sample_stats: Mapping[str, np.ndarray]) -> np.ndarray:
    """Of each chain; empty when the sampler has no energies."""
    energy = np.atleast_2d(np.asarray(sample_stats.get("energy", ()), dtype=float))
    if energy.shape[1] < FEWEST_DRAWS:
        return np.empty(0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.square(np.diff(energy, axis=1)).mean(axis=1) / energy.var(axis=1, ddof=1)


def _low_energy(bfmi: np.ndarray) -> Iterator[_Problem]:
    if low := np.count_nonzero(~(bfmi >= MIN_BFMI)):
        found = "cannot be computed" if np.isnan(bfmi).any() else f"falls to {np.floor(bfmi.min() * 100) / 100:.2f}"
        yield (
            "bfmi",
            f"The sampler moved too slowly between energy levels in {low} of {counted(bfmi.size, 'chain')}: BFMI "
            f"{found}, and should be at least {MIN_BFMI}. The tails may be unexplored. Try priors with lighter "
            "tails, or group effects written as a scale times a standard normal.",
        )


def _deep_trees(sample_stats: Mapping[str, np.ndarray]) -> Iterator[_Problem]:
    if "reached_max_treedepth" in sample_stats:
        cut_short = np.asarray(sample_stats["reached_max_treedepth"], dtype=bool)
    else:
        cut_short = np.asarray(sample_stats.get("tree_depth", ())) >= _USUAL_DEPTH
    if cut_short.any():
        yield (
            "depth",
            f"{cut_short.sum():,} of {cut_short.size:,} draws hit the limit on tree depth, so the sampler explores "
            "slowly. Centre and scale the predictors, or put firmer priors on unknowns that the data hardly pin down.",
        )
