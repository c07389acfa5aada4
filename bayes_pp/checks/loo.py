"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, and the ranking of models.

The numbers are ArviZ's. Its own routine sorts every row's draws in a Python loop and keeps a weight for each
draw and row; here only the tails are sorted, many rows at a time, and nothing of that size is kept.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp, softmax

from bayes_pp.checks.statistics import blocks
from bayes_pp.checks.tails import fit_pareto, tail_length
from bayes_pp.checks.wording import counted, listing
from bayes_pp.errors import DataError, SettingError
from bayes_pp.report.sheet import Sheet, Shown

if TYPE_CHECKING:
    import pandas as pd

    from bayes_pp.checks.bridge import Evidence

_FEWEST_DRAWS = 25
_FEWEST_WEIGHTS = 100
"""The effective number of unsmoothed weights that is trusted where ties leave no tail to fit."""
_NO_ESTIMATE = "Its evidence may be off by any amount. Try more draws."


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Shown):
    elpd: float
    """The expected log predictive density, summed over rows: higher is better."""
    se: float
    p: float
    """The effective number of parameters."""
    pointwise: np.ndarray
    pareto_k: np.ndarray
    """NaN for a row whose likelihood takes too few values to have a tail."""
    good_k: float
    """The largest k that this many draws can be trusted with."""
    draws: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def _sheet(self, whole: bool) -> Sheet:
        from bayes_pp.report.results import loo_sheet

        return loo_sheet(self)


def loo(
    jobs: Iterable[Callable[[], np.ndarray]],
    *,
    efficiency: float = 1.0,
    name_row: Callable[[int], str] = "row {}".format,
    cores: int = 1,
) -> Loo:
    """LOO from pointwise log likelihoods. Each job gives an array of (chain, draw, some rows).

    `efficiency` is ArviZ's `reff`: the unknowns' average ESS for the mean, over the number of draws.
    `name_row` names a row in a message, from its position across all the jobs.
    """
    if not 0 < efficiency < np.inf:
        efficiency = 1.0
    size = 0

    @np.errstate(all="ignore")
    def smoothed(job: Callable[[], np.ndarray]) -> np.ndarray:
        nonlocal size
        chunk = job()
        size = chunk.shape[0] * chunk.shape[1]
        if size < _FEWEST_DRAWS:
            raise SettingError(f"Leave-one-out needs at least {_FEWEST_DRAWS} draws; there are {size}.")
        return np.hstack([_smooth(b.reshape(len(b), size), efficiency) for b in blocks(chunk.transpose(2, 0, 1))])

    with ThreadPoolExecutor(cores) as pool:
        parts = list(pool.map(smoothed, jobs))
    if not sum(part.size for part in parts):
        raise DataError("Leave-one-out needs at least one observation.")
    pointwise, fitted, pareto_k, weights = np.concatenate(parts, axis=1)
    good_k = float(min(1 - 1 / np.log10(size), 0.7))
    doubt = np.where(np.isnan(pareto_k) & (weights < min(_FEWEST_WEIGHTS, size / 4)), np.inf, pareto_k)
    with np.errstate(invalid="ignore"):
        return Loo(
            elpd=float(pointwise.sum()),
            se=float(np.sqrt(pointwise.size * pointwise.var(ddof=1))) if pointwise.size > 1 else 0.0,
            p=float((fitted - pointwise).sum()),
            pointwise=pointwise,
            pareto_k=pareto_k,
            good_k=good_k,
            draws=size,
            problems=tuple(_problems(pointwise, doubt, good_k, name_row)),
        )


def _smooth(log_likelihood: np.ndarray, efficiency: float) -> np.ndarray:
    """For each row: its left-out and its fitted log predictive density, Pareto k, and how many weights count."""
    size = log_likelihood.shape[1]
    length = max(5, tail_length(size, efficiency))
    # The least likely draws have the largest weights.
    arranged = np.partition(log_likelihood, length, axis=1)
    arranged[:, :length].sort(axis=1)
    least, most = arranged[:, :1], arranged.max(axis=1, keepdims=True)
    raw = least - arranged[:, length - 1 :: -1]
    body = np.exp(least - arranged[:, length:])
    cutoff = body[:, :1]
    k, scale = (each[:, None] for each in fit_pareto(np.exp(raw) - cutoff))
    quantiles = cutoff + scale * np.expm1(-k * np.log1p(-(np.arange(length) + 0.5) / length)) / k
    smoothed = np.where(np.isfinite(k), np.minimum(np.log(quantiles), 0), raw)
    tail = np.exp(smoothed)
    total = body.sum(axis=1) + tail.sum(axis=1)
    # Outside the tail, weight times likelihood is the same for every draw.
    left_out = least[:, 0] + np.logaddexp(np.log(size - length), logsumexp(smoothed - raw, axis=1)) - np.log(total)
    fitted = most[:, 0] + np.log(np.exp(arranged - most).mean(axis=1))
    left_out = np.where(np.isneginf(least[:, 0]), -np.inf, np.where(np.isfinite(most[:, 0]), left_out, np.nan))
    return np.stack([left_out, fitted, k[:, 0], total**2 / (np.vecdot(body, body) + np.vecdot(tail, tail))])


def _problems(pointwise: np.ndarray, doubt: np.ndarray, good_k: float, name_row: Callable[[int], str]) -> Iterator[str]:
    if broken := np.flatnonzero(~np.isfinite(pointwise)).tolist():
        yield (
            f"The log likelihood of {listing(broken, name_row)} is not finite in some draws, so there is no "
            "estimate. Look for values that the model holds impossible."
        )
    rows = np.flatnonzero((doubt > good_k) & np.isfinite(pointwise))
    if rows.size:
        rows = rows[np.argsort(-doubt[rows], stable=True)]
        worst = doubt[rows[0]]
        advice = (
            "More draws may be enough."
            if worst <= 0.7
            else "Such a row moves the posterior a lot by itself, and the elpd is probably too high. Check it for a "
            "mistake, or try a likelihood with heavier tails; a group with a single row has the same effect."
        )
        found = f"reaches {worst:.2f}" if np.isfinite(worst) else "is too large to estimate"
        yield (
            f"The estimate is unreliable for {rows.size:,} of {counted(pointwise.size, 'row')} "
            f"({listing(rows.tolist(), name_row)}): Pareto k {found}, and should be at most {good_k:.2f}. {advice}"
        )


def rank_by_loo(results: Mapping[str, Loo]) -> "pd.DataFrame":
    """Models of the same rows, best first. `elpd_diff` is each one's less the best's, and `dse` its error."""
    import pandas as pd

    if len({result.pointwise.size for result in results.values()}) != 1:
        sizes = listing([f"{name} has {result.pointwise.size:,}" for name, result in results.items()])
        raise DataError(f"Models are compared on the same rows, but {sizes or 'no model was given'}.")
    if broken := [name for name, result in results.items() if not np.isfinite(result.elpd)]:
        raise DataError(f"The elpd of {listing(broken)} is not finite. {results[broken[0]].problems[0]}")
    names = sorted(results, key=lambda name: -results[name].elpd)
    pointwise = np.stack([results[name].pointwise for name in names])
    differences = pointwise - pointwise[0]
    columns = {field: [getattr(results[name], field) for name in names] for field in ("elpd", "se", "p")}
    return pd.DataFrame(columns, index=names).assign(
        elpd_diff=differences.sum(axis=1),
        dse=np.sqrt(differences.shape[1] * differences.var(axis=1)),
        weight=_stacking_weights(pointwise),
        warning=[" ".join(results[name].problems) for name in names],
    )


def _stacking_weights(pointwise: np.ndarray) -> np.ndarray:
    """The mixture of the models that predicts left-out rows best."""
    from scipy.optimize import minimize

    densities = np.exp(pointwise - pointwise.max(axis=0))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # The added total makes the best weights sum to one, so bounds are the only constraint.
        mixed = weights @ densities
        return weights.sum() - np.log(mixed).mean(), 1 - (densities / mixed).mean(axis=1)

    count = len(pointwise)
    options = {"ftol": 1e-15, "gtol": 1e-10}
    best = minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(1e-12, None)] * count, options=options).x
    best[best <= 1e-12] = 0
    return best / best.sum()


def rank_by_evidence(results: Mapping[str, "Evidence"]) -> "pd.DataFrame":
    """Models best first, with Bayes factors against the best and probabilities from equal prior odds."""
    import pandas as pd

    if not results:
        raise DataError("Models are compared by their evidence, but no model was given.")
    names = sorted(results, key=lambda name: -results[name].log)
    logs = np.array([results[name].log for name in names])
    columns = {
        "log_evidence": logs,
        "error": [results[name].error for name in names],
        "log_bayes_factor": logs - logs[0],
        "bayes_factor": np.exp(logs - logs[0]),
        "probability": softmax(logs),
        "warning": ["" if np.isfinite(results[name].error) else _NO_ESTIMATE for name in names],
    }
    return pd.DataFrame(columns, index=names)
