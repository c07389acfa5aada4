"""Simulation-based calibration: a value drawn from the prior ranks uniformly among right posterior draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtr, chdtrc, ndtr, ndtri

from bayes_pp.checks.bands import simultaneous_band
from bayes_pp.checks.statistics import measure
from bayes_pp.checks.wording import Verdict, counted, listing
from bayes_pp.errors import printable
from bayes_pp.report.sheet import Sheet, Shown

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FALSE_ALARMS = 0.006
"""Shared equally among the names and three tests."""
FEWEST_ROUNDS = 50
MOST_FAILURES = 0.1
"""As a share of all rounds."""
FEWEST_EFFECTIVE = 20
_GRID = np.linspace(0, 1, 41)
_CALIBRATED = "calibrated"


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Shown):
    verdict: Verdict
    reason: str
    names: tuple[str, ...]
    ranks: np.ndarray
    """(round, name), between 0 and 1, for the rounds that gave every rank."""
    failures: int
    """Rounds that failed, or mixed too poorly to be ranked."""
    shift: np.ndarray
    """By name, how far the draws lie above the truth on average, in their own sds: 0 when right."""
    width: np.ndarray
    """By name, the draws' spread over that of their errors: 1 when right, less when too narrow."""
    findings: tuple[str, ...]
    """By name, in plain words."""
    grid: np.ndarray
    curves: np.ndarray
    """(name, grid): the share of ranks at or below each point, less the point."""
    lower: np.ndarray
    upper: np.ndarray
    """With `lower`, the band on the grid that the curves of all names stay inside when right."""

    @property
    def rounds(self) -> int:
        return len(self.ranks)

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"shift": self.shift, "width": self.width, "finding": self.findings}, index=self.names)

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """The ranks of the true values, which are uniform if the draws are right."""
        from bayes_pp.report.plots.chains import calibration_plot

        return calibration_plot(self, names)

    def _sheet(self, whole: bool) -> Sheet:
        from bayes_pp.report.results import calibration_sheet

        return calibration_sheet(self, whole)


def rank(draws: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where each true value falls among its row of (k, chain, draw): uniform on (0, 1) if the draws are right.

    Draws are thinned until they are nearly independent. Spreading each rank at random over its own step, and over
    ties, makes rounds with different ESS comparable. NaN where the chains mixed too poorly to rank anything.
    """
    statistics = measure(draws)
    ess = np.minimum(statistics.ess_bulk, statistics.ess_tail)
    ranks = np.full(len(draws), np.nan)
    for row in np.flatnonzero((ess >= FEWEST_EFFECTIVE) & ~np.isnan(truth)):
        values = draws[row].ravel()
        kept = values[:: int(np.ceil(2 * values.size / ess[row]))]
        # A constant may be rounded one way in the truth and another in the draws.
        tied = np.isclose(kept, truth[row], rtol=1e-15, atol=0)
        below = np.count_nonzero((kept < truth[row]) & ~tied)
        ranks[row] = (below + rng.random() * (tied.sum() + 1)) / (kept.size + 1)
    return ranks


def judge(names: Sequence[str], ranks: np.ndarray, failures: int = 0) -> Calibration:
    """The verdict on `ranks`, (round, name), from the rounds that ran; `failures` counts those that did not.

    Leaving rounds out is safe, since a rank is uniform given its data and a failure depends on the data alone.
    """
    ranks = np.asarray(ranks, dtype=float).reshape(len(ranks), len(names))
    usable = ~np.isnan(ranks).any(axis=1)
    ranks, failures = ranks[usable], failures + int((~usable).sum())
    rounds = len(ranks)
    if not ranks.size:
        blank, flat = np.full(len(names), np.nan), np.zeros_like(_GRID)
        reason = f"There are no ranks to judge: {counted(failures, 'round')} failed or mixed too poorly."
        unjudged, curves = ("not judged",) * len(names), np.zeros((len(names), _GRID.size))
        return Calibration(
            "inconclusive", reason, tuple(names), ranks, failures, blank, blank, unjudged, _GRID, curves, flat, flat
        )

    level = FALSE_ALARMS / 3 / len(names)
    counts = np.array([np.searchsorted(np.sort(column), _GRID, side="right") for column in ranks.T])
    fewest, most = simultaneous_band(rounds, _GRID[1:-1], level)
    uneven = ((counts[:, 1:-1] < fewest) | (counts[:, 1:-1] > most)).any(axis=1)
    # The band sees any departure; the normal scores' mean and spread see the usual ones much sooner.
    scores = ndtri(np.clip(ranks, 1e-12, 1 - 1e-12))
    shift = -scores.mean(axis=0)
    squares = scores.var(axis=0) * rounds
    tests = {
        "the draws are too high": ndtr(-shift * np.sqrt(rounds)) < level / 2,
        "the draws are too low": ndtr(shift * np.sqrt(rounds)) < level / 2,
        "the draws are too narrow": (chdtrc(rounds - 1, squares) < level / 2) & (rounds > 1),
        "the draws are too wide": (chdtr(rounds - 1, squares) < level / 2) & (rounds > 1),
        "the ranks are not uniform": uneven,
    }
    findings = tuple(np.select(list(tests.values()), list(tests), _CALIBRATED).tolist())
    verdict, reason = _decide(names, findings, rounds, failures)
    return Calibration(
        verdict=verdict,
        reason=reason,
        names=tuple(names),
        ranks=ranks,
        failures=failures,
        shift=shift,
        width=np.sqrt((rounds - 1) / np.where(squares > 0, squares, np.nan)),
        findings=findings,
        grid=_GRID,
        curves=counts / rounds - _GRID,
        lower=np.r_[0, fewest, rounds] / rounds - _GRID,
        upper=np.r_[0, most, rounds] / rounds - _GRID,
    )


def _decide(names: Sequence[str], findings: Sequence[str], rounds: int, failures: int) -> tuple[Verdict, str]:
    lost = f" {failures:,} of {counted(rounds + failures, 'round')} failed or mixed too poorly." if failures else ""
    if wrong := [row for row, finding in enumerate(findings) if finding != _CALIBRATED]:
        return "fail", (
            f"The draws of {listing(wrong, names.__getitem__)} are not calibrated over {counted(rounds, 'round')}. "
            f"For {printable(names[wrong[0]])}, {findings[wrong[0]]}.{lost}"
        )
    if failures > MOST_FAILURES * (rounds + failures):
        return "inconclusive", f"No fault was found, but too many rounds are missing.{lost} Try firmer priors."
    if rounds < FEWEST_ROUNDS:
        return (
            "inconclusive",
            f"No fault was found in {counted(rounds, 'round')}, but a pass needs {FEWEST_ROUNDS}.{lost}",
        )
    return "pass", f"The true values rank uniformly among the draws over {counted(rounds, 'round')}.{lost}"
