"""How much each posterior moves when the prior, or the likelihood, is raised to a power near one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import softmax

from bayes_pp.errors import SamplingError, SettingError

THRESHOLD = 0.05
_POWERS = (0.99, 1.01)
_FEWEST_DRAWS = 25
_DIAGNOSES = {
    (True, True): "the prior and the data both matter, and may be in conflict",
    (True, False): "the prior decides this; the data say little",
    (False, True): "not sensitive to the prior",
    (False, False): "not sensitive to the prior",
}


def sensitivity(
    names: Sequence[str], draws: np.ndarray, log_prior: np.ndarray, log_likelihood: np.ndarray
) -> pd.DataFrame:
    """ArviZ's power-scaling sensitivity of each row of (k, chain, draw), from log totals of (chain, draw)."""
    if log_prior.size < _FEWEST_DRAWS:
        raise SettingError(f"Sensitivity needs at least {_FEWEST_DRAWS} draws; there are {log_prior.size}.")
    columns = {"prior": _sense(draws, log_prior, "prior"), "likelihood": _sense(draws, log_likelihood, "likelihood")}
    diagnosis = [
        "cannot be judged: some draws are not finite"
        if np.isnan(prior + likelihood)
        else _DIAGNOSES[prior >= THRESHOLD, likelihood >= THRESHOLD]
        for prior, likelihood in zip(*columns.values(), strict=True)
    ]
    return pd.DataFrame(columns, index=list(names)).assign(diagnosis=diagnosis)


def _sense(draws: np.ndarray, log_total: np.ndarray, what: str) -> np.ndarray:
    if not np.isfinite(log_total).all():
        raise SamplingError(f"Sensitivity cannot be measured: the log {what} is not finite in some draws.")
    finite = np.isfinite(draws).all(axis=(1, 2))
    found = np.where(finite, 0.0, np.nan)
    # Every power of a flat prior is the same prior, and a constant has nowhere to move.
    if np.ptp(log_total):
        lower, upper = (_weights(log_total, power) for power in _POWERS)
        for row in np.flatnonzero(finite & (draws != draws[:, :1, :1]).any(axis=(1, 2))):
            found[row] = array_stats.power_scale_sense(draws[row], lower, upper, *_POWERS)
    return found


def _weights(log_total: np.ndarray, power: float) -> np.ndarray:
    try:
        log_weights = array_stats.power_scale_lw(log_total.ravel(), alpha=power)
    except ValueError:
        # ArviZ refuses to smooth a tail of ties, as discrete unknowns give. Bounded weights need no smoothing.
        log_weights = (power - 1) * log_total
    return softmax(log_weights).reshape(log_total.shape)
