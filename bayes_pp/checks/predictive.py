"""Posterior predictive checks: does the data look like data that the fitted model makes?"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_pp.checks.statistics import interval, quantile
from bayes_pp.errors import DataError

_SURPRISING = 0.01
"""In each direction: small, because several statistics are looked at."""
_QUANTILES = {"min": 0.0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "max": 1.0}


def check_predictions(
    observed: np.ndarray,
    replicates: Iterable[np.ndarray],
    *,
    counts: bool = False,
    labels: Sequence[str] | None = None,
    parts: Sequence[str] = (),
    probability: float = 0.9,
) -> pd.DataFrame:
    """Statistics of `observed` (rows,) among those of replicates, given as arrays of (some draws, rows).

    With `labels`, the values are positions among them. If the arrays have one more axis, `parts` names its places.
    `predicted` is the replicates' median, and `lower` and `upper` hold `probability` of them. `tail_probability`
    is the share above the observed value, ties counting half: near 0 or 1 is surprising. Missing rows are left out.
    """
    observed = np.asarray(observed, dtype=float)
    present = ~np.isnan(observed).reshape(len(observed), -1).any(axis=1)
    if not present.any():
        raise DataError("A predictive check needs at least one observation.")

    def describe(datasets: np.ndarray) -> dict[str, np.ndarray]:
        kept = np.asarray(datasets if present.all() else datasets[:, present], dtype=float)
        if labels is not None:
            return {f"share of {label}": (kept == code).mean(axis=1) for code, label in enumerate(labels)}
        if kept.ndim == 2:
            return _describe(kept, counts)
        each = ((part, _describe(kept[:, :, place], counts)) for place, part in enumerate(parts))
        return {f"{what} of {part}": values for part, found in each for what, values in found.items()}

    seen, chunks = describe(observed[None]), [list(describe(chunk).values()) for chunk in replicates]
    if not chunks:
        raise DataError("A predictive check needs at least one replicate.")
    made, actual = np.concatenate(chunks, axis=1), np.array(list(seen.values()))
    tied = np.isclose(made, actual, rtol=1e-14, atol=0)
    tail = np.where(np.isnan(made), np.nan, np.where(tied, 0.5, made > actual)).mean(axis=1)
    lower, upper = interval(made[:, None], probability)
    diagnosis = np.select(
        [np.isnan(tail), tail < _SURPRISING, tail > 1 - _SURPRISING],
        ["the replicates are not finite", "higher than the model predicts", "lower than the model predicts"],
        "as the model predicts",
    )
    columns = {"observed": actual[:, 0], "predicted": np.median(made, axis=1), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index=list(seen)).assign(tail_probability=tail, diagnosis=diagnosis)


def _describe(datasets: np.ndarray, counts: bool) -> dict[str, np.ndarray]:
    # Sorted first, so that the same values in another order give the same sums to the last bit.
    ordered = np.sort(np.ascontiguousarray(datasets), axis=1)
    with np.errstate(invalid="ignore", over="ignore"):
        found = {"mean": ordered.mean(axis=1)}
        if ordered.shape[1] > 1:
            found["sd"] = ordered.std(axis=1, ddof=1)
            found |= {name: quantile(ordered, level) for name, level in _QUANTILES.items()}
    if counts:
        found["share of zeros"] = (ordered == 0).mean(axis=1)
    return found
