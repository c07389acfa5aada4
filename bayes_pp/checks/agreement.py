"""The calibrated check: do the draws agree with the exact answer?"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from bayes_pp.checks.comparisons import IMPOSSIBLE, Comparison, Exact, Quantity, compare
from bayes_pp.checks.diagnostics import MIN_ESS, diagnose
from bayes_pp.checks.statistics import ess_of, measure
from bayes_pp.checks.wording import Verdict, counted, listing
from bayes_pp.errors import DataError, NoExactAnswerError, printable
from bayes_pp.report.sheet import Sheet, Shown

if TYPE_CHECKING:
    import pandas as pd

FALSE_ALARMS = 0.003
"""Shared equally among all comparisons. With room for approximation, the true rate stays under 0.005."""
_POWER = 0.95
_BAND_POINTS = 100


@dataclass(frozen=True, repr=False)
class Check(Shown):
    verdict: Verdict
    reason: str
    comparisons: tuple[Comparison, ...]
    threshold: float
    """A gap larger than this fails. It grows with the number of comparisons."""
    detectable: Mapping[str, float]
    """By name, the smallest shift, in posterior sds, that would be caught 95 times in 100."""
    problems: tuple[str, ...]
    """The sampler's, and those found in the draws. Any one rules out a pass."""
    skipped: tuple[str, ...]
    """Names with no exact counterpart."""

    @property
    def worst(self) -> Comparison | None:
        return max(self.comparisons, key=lambda each: np.nan_to_num(abs(each.gap)), default=None)

    def table(self) -> "pd.DataFrame":
        """A row for each comparison, indexed by name and what was compared."""
        import pandas as pd

        frame = pd.DataFrame(map(astuple, self.comparisons), columns=[field.name for field in fields(Comparison)])
        frame["agrees"] = frame["gap"].abs() <= self.threshold
        return frame.set_index(["name", "what"])

    def _sheet(self, whole: bool) -> Sheet:
        from bayes_pp.report.results import check_sheet

        return check_sheet(self, whole)


@dataclass(frozen=True, eq=False)
class EcdfBand:
    x: np.ndarray
    """Increasing values; for text labels, their positions."""
    difference: np.ndarray
    """The share of draws at or below x, less its exact probability."""
    lower: np.ndarray
    upper: np.ndarray
    probability: float
    """That right draws stay between `lower` and `upper` at every x."""
    ess: float


def compare_draws(
    items: Mapping[str, tuple[np.ndarray, Exact]], *, problems: Iterable[str] = (), skipped: Iterable[str] = ()
) -> Check:
    """Compare draws, (chain, draw) or one chain, with their exact distributions."""
    problems = tuple(problems)
    quantities = [_quantity(name, draws, exact) for name, (draws, exact) in items.items()]
    by_shape = defaultdict(list)
    for quantity in quantities:
        by_shape[quantity.values.shape].append(quantity)

    results: dict[str, tuple[list[Comparison], float]] = {}
    mixing: list[str] = []
    for (chains, length), group in by_shape.items():
        statistics = measure(np.stack([quantity.values for quantity in group]))
        for row, quantity in enumerate(group):
            with suppress(NoExactAnswerError):  # a numerical marginal may decline only when it is evaluated
                results[quantity.name] = compare(quantity, statistics, row)
        discrete = np.array([quantity.exact.discrete for quantity in group])
        # Draws are right to stand still where the exact answer is a single point.
        still = zip(statistics.constant & ~discrete, group, strict=True)
        fixed = np.array([constant and quantity.exact.std() == 0 for constant, quantity in still])
        names = [quantity.name for quantity in group]
        found = diagnose(names, statistics, {}, discrete=discrete, derived=fixed).problems
        if not found and chains * length < MIN_ESS:
            found = (f"There are only {counted(chains * length, 'draw')} of {listing(names)}; {MIN_ESS} are needed.",)
        mixing += found

    skipped = (*skipped, *(name for name in items if name not in results))
    names = [name for name in items if name in results]
    comparisons = tuple(each for name in names for each in results[name][0])
    threshold = float(-ndtri(FALSE_ALARMS / 2 / max(1, len(comparisons))))
    detectable = {name: float((threshold + ndtri(_POWER)) / np.sqrt(results[name][1])) for name in names}
    problems = tuple(dict.fromkeys([*problems, *mixing]))
    verdict, reason = _decide(comparisons, threshold, detectable, problems)
    if skipped:
        reason += f" Not compared, for want of an exact answer: {listing(skipped)}."
    return Check(verdict, reason, comparisons, threshold, detectable, problems, skipped)


def ecdf_band(draws: np.ndarray, exact: Exact, probability: float = 0.95) -> EcdfBand:
    """How far the draws' distribution function lies from the exact one, and how far chance alone would take it."""
    from bayes_pp.checks.bands import simultaneous_band

    quantity = _quantity("the draws", draws, exact)
    ordered = np.sort(quantity.values, axis=None)
    x = np.unique(ordered[((np.arange(_BAND_POINTS) + 0.5) / _BAND_POINTS * ordered.size).astype(int)])
    x = x[np.isfinite(x)]
    if not x.size:
        raise DataError("None of the draws is a finite number, so there is nothing to compare.")
    cuts = quantity.just_above(x)
    expected = np.maximum.accumulate(quantity.cdf(cuts))
    difference = np.searchsorted(ordered, cuts, side="right") / ordered.size - expected
    slowest = ess_of(quantity.values <= cuts[:: max(1, x.size // 10), None, None]).min()
    ess = int(np.clip(np.nan_to_num(slowest), 1, ordered.size))
    lower, upper = simultaneous_band(ess, expected, 1 - probability)
    return EcdfBand(x, difference, lower / ess - expected, upper / ess - expected, probability, ess)


def _quantity(name: str, draws: np.ndarray, exact: Exact) -> Quantity:
    try:
        draws = np.atleast_2d(draws)
        if draws.ndim != 2 or not draws.size:
            raise DataError(f"The draws of {name} have shape {draws.shape}.", fix="Give an array of (chain, draw).")
        if not any(isinstance(label, str) for label in exact.labels or ()):
            draws = draws.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"The draws of {name} are not numbers in chains of equal length: {error}") from error
    if len(draws) == 1 and draws.size > 1:
        # A lone chain's halves stand in for the two chains that R-hat needs.
        draws = draws[0, draws.size % 2 :].reshape(2, -1)
    return Quantity.of(name, draws, exact)


def _decide(
    comparisons: tuple[Comparison, ...], threshold: float, detectable: Mapping[str, float], problems: tuple[str, ...]
) -> tuple[Verdict, str]:
    if wrong := sorted((each for each in comparisons if abs(each.gap) > threshold), key=lambda each: -abs(each.gap)):
        worst = wrong[0]
        names = listing(list(dict.fromkeys(each.name for each in wrong)))
        digits = next((n for n in range(4, 17) if f"{worst.sampled:.{n}g}" != f"{worst.exact:.{n}g}"), 17)
        detail = (
            f"{worst.what} is {worst.sampled:.{digits}g} in the draws but should be {worst.exact:.{digits}g}, a gap "
            f"of {abs(worst.gap):.1f} Monte Carlo errors where {threshold:.1f} are allowed"
            if worst.what != IMPOSSIBLE
            else f"{100 * worst.sampled:.3g}% of the draws have values that the exact answer rules out"
        )
        return "fail", f"The draws disagree with the exact answer for {names}. For {printable(worst.name)}, {detail}."
    if problems:
        return "inconclusive", f"No disagreement was found, but the draws are not good enough to tell. {problems[0]}"
    if not comparisons:
        return "inconclusive", "There was nothing to compare."
    if unknown := list(dict.fromkeys(each.name for each in comparisons if np.isnan(each.gap))):
        return "inconclusive", f"The exact answer for {listing(unknown)} could not be evaluated at the draws."
    return "pass", (
        f"The draws agree with the exact answer in {counted(len(comparisons), 'comparison')}: the largest gap is "
        f"{max(abs(each.gap) for each in comparisons):.1f} Monte Carlo errors, where {threshold:.1f} are allowed. "
        f"A shift of {max(detectable.values()):.2f} posterior sd would have been seen."
    )
