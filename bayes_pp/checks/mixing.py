"""R-hat and effective sample size, as ArviZ computes them, for many rows at once.

ArviZ loops over rows in Python and takes over a second to import, which is longer than most fits. The
estimators are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

FEWEST_DRAWS = 4
"""In each chain. With fewer, R-hat and ESS are NaN."""
_DIRECT_LAGS = 16
"""NUTS rarely needs more, and this many dot products cost a quarter of one FFT."""
_ROUNDING = 64 * np.finfo(float).eps


def split(draws: np.ndarray) -> np.ndarray:
    """Each chain of (k, chain, draw) as two, without the middle draw of an odd length."""
    rows, chains, length = draws.shape
    if length % 2:
        draws = np.delete(draws, length // 2, axis=2)
    return draws.reshape(rows, 2 * chains, length // 2)


@lru_cache(maxsize=2)
def _score_table(size: int) -> np.ndarray:
    """Normal scores of the ranks 1, 1.5, 2, ..., size: a tie's average rank is a multiple of a half."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def normal_scores(ordered: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The normal score of each value's rank in its row, tied values sharing their average rank.

    `ordered` is (k, size) with each row sorted, and `places` holds the flat index that each value came from.
    """
    size = ordered.shape[1]
    table = _score_table(size)
    scores = np.empty(ordered.size)
    scores[places] = table[::2]
    repeats = np.zeros(ordered.shape, dtype=bool)
    np.equal(ordered[:, :-1], ordered[:, 1:], out=repeats[:, :-1])
    tied = np.flatnonzero(repeats)
    if tied.size:
        # A run of ties covers consecutive entries of `tied` and the value after the last of them.
        starts = np.flatnonzero(np.diff(tied, prepend=-2) > 1)
        lengths = np.diff(starts, append=tied.size)
        first = tied[starts]
        shared = table[2 * (first % size) + lengths]
        flat_places = places.reshape(-1)
        scores[flat_places[first]] = shared
        scores[flat_places[tied + 1]] = np.repeat(shared, lengths)
    return scores.reshape(ordered.shape)


def scale_reduction(halves: np.ndarray) -> np.ndarray:
    """R-hat of split chains (k, half, draw)."""
    length = halves.shape[2]
    means = halves.mean(axis=2)
    centred = halves - means[..., None]
    within = np.vecdot(centred, centred).mean(axis=1) / (length - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(means.var(axis=1, ddof=1) / within + (length - 1) / length)


def effective_sizes(*series: np.ndarray) -> np.ndarray:
    """The ESS for the mean of each row, in each of several arrays of split chains (k, half, draw).

    A constant row counts every draw, as in ArviZ. Here constant is judged against the row's own size, where
    ArviZ's absolute limit would take any quantity in small enough units for constant.
    """
    rows, chains, length = series[0].shape
    lags = min(_DIRECT_LAGS, length)
    padded = np.empty((len(series), rows, chains, length + lags - 1))
    padded[..., length:] = 0
    for target, values in zip(padded, series, strict=True):
        target[..., :length] = values
    padded = padded.reshape(len(series) * rows, chains, length + lags - 1)
    centred = padded[..., :length]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        means = np.einsum("ijk->ij", centred) / length
        centred -= means[..., None]
        shifted = sliding_window_view(padded, length, axis=2)
        covariances = np.vecdot(centred[:, :, None], shifted).sum(axis=1) / (chains * length)
        total = covariances[:, 0] + means.var(axis=1, ddof=1)
        constant = total <= (_ROUNDING * means[:, 0]) ** 2
        times, ended = _autocorrelation_time(covariances, total, length)
        slow = np.flatnonzero(~ended & ~constant)
        if slow.size:
            times[slow], _ = _autocorrelation_time(_autocovariances(centred[slow]), total[slow], length)
    size = chains * length
    sizes = np.where(constant, size, size / np.maximum(times, 1 / np.log10(size)))
    return np.where(np.isfinite(total), sizes, np.nan).reshape(len(series), rows)


def _autocovariances(centred: np.ndarray) -> np.ndarray:
    """At every lag, averaged over chains."""
    from scipy.fft import irfft, next_fast_len, rfft

    _, chains, length = centred.shape
    width = next_fast_len(2 * length, real=True)
    spectrum = rfft(centred, width)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
    return irfft(power, width)[:, :length] / (chains * length)


def _autocorrelation_time(covariances: np.ndarray, total: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Geyer's initial monotone sequence, and whether it ended within the lags given."""
    within = covariances[:, :1] * length / (length - 1)
    allowed = max(1, (length - 1) // 2)
    count = min(allowed, covariances.shape[1] // 2)
    correlations = 1 - (within - covariances[:, : 2 * count]) / total[:, None]
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    stops = ~(pairs > 0)
    if count == allowed:
        stops[:, -1] = True
    row, last = np.arange(len(pairs)), stops.argmax(axis=1)
    kept = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=np.arange(count) < last[:, None])
    even = correlations[row, 2 * last]
    extra = np.where((even > 0) | (pairs[row, last] >= 0), even, 0)
    return 2 * kept - 1 + extra, stops[row, last]
