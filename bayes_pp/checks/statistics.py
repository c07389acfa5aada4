"""Summaries of draws with their Monte Carlo errors: ArviZ's numbers, for thousands of rows at once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from bayes_pp.checks.mixing import FEWEST_DRAWS, effective_sizes, normal_scores, scale_reduction, split
from bayes_pp.checks.tails import weigh_tails
from bayes_pp.checks.wording import with_error
from bayes_pp.errors import SettingError, require_probability

_BLOCK = 2**16
"""Draws worked on together: few enough to stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """Each array has one entry for each row of the draws."""

    chains: int
    draws: int
    """In each chain."""
    mean: np.ndarray
    sd: np.ndarray
    median: np.ndarray
    mcse_mean: np.ndarray
    mcse_sd: np.ndarray
    ess_mean: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    """The smaller of the ESS at the 5% and the 95% quantile."""
    r_hat: np.ndarray
    """Rank-normalised, split and folded. NaN for one chain or a constant."""
    pareto_k: np.ndarray
    """Of the heavier tail. NaN where both are so plainly light, or so discrete, that they were not fitted."""
    unsupported_mean: np.ndarray
    unsupported_sd: np.ndarray
    finite: np.ndarray
    frozen: np.ndarray
    """Some chain holds a single value throughout."""
    share_at_median: np.ndarray
    """Near 1 for a discrete quantity that is all but certain."""
    share_in_tail: np.ndarray
    """Above the 95% quantile: 0.05, unless ties swallow the tail."""

    @property
    def constant(self) -> np.ndarray:
        """Up to rounding, as a sum of proportions is."""
        return self.sd <= 16 * np.finfo(float).eps * np.abs(self.mean)


class Estimate(float):
    """A number that also knows its Monte Carlo standard error."""

    error: float

    def __new__(cls, value: float, error: float = 0.0) -> "Estimate":
        self = super().__new__(cls, value)
        self.error = float(error)
        return self

    @property
    def value(self) -> float:
        return float(self)

    def __repr__(self) -> str:
        return with_error(self.value, self.error)


def blocks(draws: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of (k, chain, draw), a few at a time, as contiguous floats."""
    return (np.ascontiguousarray(draws[rows], dtype=float) for rows in _slices(draws))


def _slices(draws: np.ndarray) -> list[slice]:
    step = max(1, _BLOCK // max(1, draws.shape[1] * draws.shape[2]))
    return [slice(start, start + step) for start in range(0, max(1, len(draws)), step)]


def measure(draws: np.ndarray, cores: int = 1) -> Statistics:
    """Summarise each row of `draws`, shaped (k, chain, draw). The numbers do not depend on `cores`."""
    pieces = [draws[rows] for rows in _slices(draws)]
    if cores > 1 and len(pieces) > 1:
        with ThreadPoolExecutor(cores) as pool:
            parts = list(pool.map(_measure_block, pieces))
    else:
        parts = [_measure_block(piece) for piece in pieces]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Statistics(chains=draws.shape[1], draws=draws.shape[2], **columns)


def ess_of(draws: np.ndarray) -> np.ndarray:
    """The effective sample size for the mean of each row of (k, chain, draw); indicators may be booleans."""
    if draws.shape[2] < FEWEST_DRAWS:
        return np.full(len(draws), np.nan)
    with np.errstate(invalid="ignore"):
        return np.concatenate([effective_sizes(split(block - block[:, :1, :1]))[0] for block in blocks(draws)])


def share(hits: np.ndarray, ess: float | None = None) -> Estimate:
    """The probability of an event, from whether it holds in each draw of (chain, draw).

    When no draw or every draw hits, the error is one effective draw's worth, so that three errors are the
    usual 95% bound. Such hits cannot show their own ESS: pass the fit's as `ess`, or every draw counts.
    """
    hits = np.atleast_2d(np.asarray(hits, dtype=bool))
    value = float(hits.mean())
    if value in (0, 1):
        return Estimate(value, 1 / (min(ess, hits.size) if ess and ess > 1 else hits.size))
    return Estimate(value, float(hits.std(ddof=1) / np.sqrt(ess_of(hits[None])[0])))


def interval(draws: np.ndarray, probability: float, kind: str = "eti") -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper ends, for each row of (k, chain, draw), of the equal-tailed or highest-density interval."""
    if kind not in ("eti", "hdi"):
        raise SettingError(f'An interval is "eti" (equal-tailed) or "hdi" (highest density), not {kind!r}.')
    require_probability(probability)
    size = draws.shape[1] * draws.shape[2]
    ends = []
    for block in blocks(draws):
        ordered = np.sort(block.reshape(len(block), size), axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            if kind == "eti":
                edge = (1 - probability) / 2
                found = [quantile(ordered, edge), quantile(ordered, 1 - edge)]
            else:
                span = int(probability * size)
                row, start = np.arange(len(block)), (ordered[:, span:] - ordered[:, : size - span]).argmin(axis=1)
                found = [ordered[row, start], ordered[row, start + span]]
        ends.append(np.where(np.isnan(ordered[:, -1]), np.nan, found))
    lower, upper = np.concatenate(ends, axis=1)
    return lower, upper


def quantile(ordered: np.ndarray, probability: float) -> np.ndarray:
    """`np.quantile` of rows that are sorted already."""
    last = ordered.shape[1] - 1
    index, fraction = divmod(last * probability, 1)
    below, above = ordered[:, int(index)], ordered[:, min(int(index) + 1, last)]
    # Rounded as NumPy rounds it, so that the same draws fall on each side.
    between = below + (above - below) * fraction if fraction < 0.5 else above - (above - below) * (1 - fraction)
    return np.where((below == above) | (fraction == 0), below, between)


def _median(ordered: np.ndarray) -> np.ndarray:
    size = ordered.shape[1]
    return (ordered[:, (size - 1) // 2] + ordered[:, size // 2]) / 2


def _sort(values: np.ndarray, stable: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each row in order, and the flat index that each value came from."""
    places = np.argsort(values, axis=1, stable=stable)
    places += np.arange(len(values))[:, None] * values.shape[1]
    return values.take(places), places


def _rank_statistics(ordered: np.ndarray, places: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores and R-hat, from the sorted draws of split chains of this shape."""
    scores = normal_scores(ordered, places).reshape(shape)
    # Distances from the median fall and then rise, and a stable sort merges two such runs in linear time.
    distances, steps = _sort(np.abs(ordered - _median(ordered)[:, None]), stable=True)
    folded = normal_scores(distances, places.take(steps)).reshape(shape)
    return scores, np.fmax(scale_reduction(scores), scale_reduction(folded))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _measure_block(draws: np.ndarray) -> dict[str, np.ndarray]:
    draws = np.ascontiguousarray(draws, dtype=float)
    rows, chains, length = draws.shape
    size = chains * length
    flat = draws.reshape(rows, size)
    halves = split(draws)
    ranked, places = _sort(halves.reshape(rows, 2 * chains * (length // 2)))
    ordered = np.sort(flat, axis=1) if length % 2 else ranked
    lowest, highest = ordered[:, 0], ordered[:, -1]
    missing = np.isnan(highest)
    median = np.where(missing, np.nan, _median(ordered))
    mean = np.where(lowest == highest, lowest, flat.mean(axis=1))

    # In units of the range, fourth powers neither overflow nor vanish.
    unit = np.where(highest > lowest, highest - lowest, 1)
    centred = flat - mean[:, None]
    centred /= unit[:, None]
    squares = centred * centred
    variance = squares.mean(axis=1)
    spread_of_squares = np.maximum(np.vecdot(squares, squares) / size - variance**2, 0)
    sd = unit * np.sqrt(variance * size / (size - 1))

    low, high = (draws <= quantile(ordered, probability)[:, None, None] for probability in (0.05, 0.95))
    sizes, r_hat = np.full((5, rows), np.nan), np.full(rows, np.nan)
    if length >= FEWEST_DRAWS and rows:
        scores, r_hat = _rank_statistics(ranked, places, halves.shape)
        sizes = effective_sizes(scores, *(split(each.reshape(draws.shape)) for each in (centred, squares, low, high)))
        sizes[:, missing] = np.nan
    ess_bulk, ess_mean, ess_squares, ess_low, ess_high = sizes
    pareto_k, unsupported_mean, unsupported_sd = weigh_tails(ordered, median)
    return {
        "mean": mean,
        "sd": sd,
        "median": median,
        "mcse_mean": sd / np.sqrt(ess_mean),
        "mcse_sd": unit * np.sqrt(spread_of_squares / ess_squares / variance / 4),
        "ess_mean": ess_mean,
        "ess_bulk": ess_bulk,
        "ess_tail": np.minimum(ess_low, ess_high),
        "r_hat": np.where(missing | (chains < 2), np.nan, r_hat),
        "pareto_k": pareto_k,
        "unsupported_mean": unsupported_mean,
        "unsupported_sd": unsupported_sd,
        "finite": np.isfinite(lowest) & np.isfinite(highest),
        "frozen": (draws == draws[..., :1]).all(axis=2).any(axis=1),
        "share_at_median": np.count_nonzero(ordered == median[:, None], axis=1) / size,
        "share_in_tail": 1 - np.count_nonzero(high, axis=(1, 2)) / size,
    }
