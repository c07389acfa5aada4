"""Simultaneous bands for an empirical distribution function (Säilynoja, Bürkner and Vehtari, 2022)."""

import numpy as np
from scipy import stats

_BISECTIONS = 12


def simultaneous_band(size: int, points: np.ndarray, miss: float) -> tuple[np.ndarray, np.ndarray]:
    """Fewest and most of `size` independent uniform draws at or below each of the increasing `points`.

    The counts leave these limits, at any point at all, with probability at most `miss`.
    """
    # The level for each point lies between Bonferroni's and no correction at all.
    safe, unsafe = miss / len(points), miss
    for _ in range(_BISECTIONS):
        level = np.sqrt(safe * unsafe)
        if _coverage(size, points, *_limits(size, points, level)) >= 1 - miss:
            safe = level
        else:
            unsafe = level
    return _limits(size, points, safe)


def _limits(size: int, points: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    counts = stats.binom(size, points)
    return counts.ppf(level / 2).astype(int), counts.isf(level / 2).astype(int)


def _coverage(size: int, points: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    """The counts are a Poisson process given its total, so each step is one convolution."""
    lower, upper = np.r_[0, lower, size], np.r_[0, upper, size]
    rates = size * np.diff(points, prepend=0, append=1)
    least, most = np.maximum(lower[1:] - upper[:-1], 0), upper[1:] - lower[:-1]
    jumps = stats.poisson.pmf(least[:, None] + np.arange((most - least).max() + 1), rates[:, None])
    inside = np.ones(1)
    for step, jump in enumerate(jumps):
        first = lower[step] + least[step]
        inside = np.convolve(inside, jump)[lower[step + 1] - first : upper[step + 1] - first + 1]
    return float(inside[0] / stats.poisson.pmf(size, size))
