"""Whether the tails of some draws are too heavy for a mean or a standard deviation."""

import numpy as np

_MEAN_LIMIT = 0.7
"""Past this Pareto k an average converges too slowly to be of use, if the mean exists at all."""
_SD_LIMIT = 0.55
"""A variance ends at 0.5. The margin keeps LogNormal(0, 1), which looks nearly that heavy, from being marked."""
_BOTH_LIMIT, _BOTH_FIT_LIMIT = 0.65, 0.3
"""Skew cannot stretch both tails, so there Hill's estimate needs little backing."""
_SCREEN = 0.4
"""Hill's estimate is near 0.2 for Normal draws and 0.3 for Exponential ones."""
_FAR_LIMIT = 0.2
_FEWEST = 20
"""Draws in a tail. Fewer say nothing about its shape."""


def tail_length(size: int, efficiency: float = 1.0) -> int:
    """How many of `size` draws ArviZ takes as the tail; `efficiency` is ESS over the number of draws."""
    return int(3 * np.sqrt(size / efficiency)) if size * efficiency > 225 else size // 5


def fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape k and scale of a generalised Pareto for each row of increasing excesses over a cutoff.

    The estimate of Zhang and Stephens (2009) with ArviZ's weak prior on k; NaN where the lowest quarter is tied.
    """
    length = excess.shape[1]
    points = 30 + int(np.sqrt(length))
    quartile = excess[:, int(length / 4 - 0.5), None]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        grid = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
        shapes = np.stack([np.log1p(-point[:, None] * excess).mean(axis=1) for point in grid.T], axis=1)
        profile = length * (np.log(-grid / shapes) - shapes - 1)
        weights = np.exp(profile - profile.max(axis=1, keepdims=True))
        best = np.vecdot(grid, weights) / weights.sum(axis=1)
        shape = np.log1p(-best[:, None] * excess).mean(axis=1)
        scale = -shape / best
    shape = np.where(np.isnan(shape), np.inf, (length * shape + 5) / (length + 10))
    tied = quartile[:, 0] <= excess[:, 0]
    return np.where(tied, np.nan, shape), np.where(tied, np.nan, scale)


def weigh_tails(ordered: np.ndarray, median: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each sorted row: Pareto k (NaN if both tails are plainly light), and whether a mean and an sd are lost.

    A flag needs Hill's estimate to agree with the generalised Pareto fit. Hill's is cheap and steady but reads
    skew as weight; the fit does not, but is noisy, and reads low because NUTS seldom reaches the far tail.
    """
    rows, size = ordered.shape
    length = tail_length(size)
    shape, weight = np.full(2 * rows, np.nan), np.zeros(2 * rows)
    if length >= _FEWEST:
        tails = np.concatenate([ordered[:, -length - 1 :], -ordered[:, length::-1]])
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            reach = np.log(tails - np.concatenate([median, -median])[:, None])
            hill = _hill(reach)
        suspects = np.flatnonzero(np.isfinite(hill) & (hill > _SCREEN))
        if suspects.size:
            # A handful of distinct values is a discrete unknown, not a tail.
            suspects = suspects[np.count_nonzero(np.diff(tails[suspects]), axis=1) > length // 4]
            shape[suspects], _ = fit_pareto(tails[suspects, 1:] - tails[suspects, :1])
            # A small, distant mode stretches the tail but then ends it.
            goes_on = _hill(reach[suspects, -length // 4 :]) > _FAR_LIMIT
            weight[suspects] = np.where(goes_on, hill[suspects], 0)
    shape, weight = shape.reshape(2, rows), weight.reshape(2, rows)
    heavier = np.fmax(*shape)
    both = (weight > _BOTH_LIMIT).all(axis=0) & (heavier > _BOTH_FIT_LIMIT)
    backed = np.where(shape > _SD_LIMIT, weight, 0).max(axis=0)
    return heavier, both | (backed > _MEAN_LIMIT), both | (backed > _SD_LIMIT)


def _hill(log_reach: np.ndarray) -> np.ndarray:
    return log_reach[:, 1:].mean(axis=1) - log_reach[:, 0]
