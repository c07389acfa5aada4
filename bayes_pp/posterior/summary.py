"""The tables of a fit and of its predictions."""

import numpy as np
import pandas as pd

from bayes_pp.checks.statistics import Statistics, blocks, interval, quantile
from bayes_pp.checks.tails import weigh_tails
from bayes_pp.model.draws import Draws
from bayes_pp.model.values import element_names
from bayes_pp.posterior.predicting import Named


def summarise(draws: Draws, statistics: Statistics, probability: float, kind: str) -> pd.DataFrame:
    lower, upper = interval(draws.rows, probability, kind)
    no_mean, no_sd = statistics.unsupported_mean, statistics.unsupported_mean | statistics.unsupported_sd
    columns = {
        "mean": np.where(no_mean, np.nan, statistics.mean),
        "sd": np.where(no_sd, np.nan, statistics.sd),
        "median": statistics.median,
        "lower": lower,
        "upper": upper,
        "mcse_mean": np.where(no_mean, np.nan, statistics.mcse_mean),
        "mcse_sd": np.where(no_sd, np.nan, statistics.mcse_sd),
        "ess_bulk": statistics.ess_bulk,
        "ess_tail": statistics.ess_tail,
        "r_hat": statistics.r_hat,
    }
    return pd.DataFrame(np.column_stack(list(columns.values())), index=draws.layout.names, columns=list(columns))


def summarise_predictions(named: Named, probability: float) -> pd.DataFrame:
    """A row for each element or, where the values are text, for each element and label."""
    tables = []
    for name, (dims, array) in named.items():
        elements, rows = element_names(name, dims), np.moveaxis(array.reshape(*array.shape[:2], -1), 2, 0)
        if array.dtype.kind in "UO":
            labels = [label for label in sorted(pd.unique(array.ravel()), key=str) if label is not None]
            shares = np.column_stack([(rows == label).mean(axis=(1, 2)) for label in labels]).ravel()
            index = [f"{element} = {label}" for element in elements for label in labels]
            tables.append(pd.DataFrame({"probability": shares}, index=index))
        else:
            parts = [_describe(block, probability) for block in blocks(rows)]
            columns = ["mean", "sd", "median", "lower", "upper"]
            tables.append(pd.DataFrame(np.vstack(parts), index=elements, columns=columns))
    return pd.concat(tables)


@np.errstate(all="ignore")
def _describe(rows: np.ndarray, probability: float) -> np.ndarray:
    ordered = np.sort(rows.reshape(len(rows), -1), axis=1)
    median = quantile(ordered, 0.5)
    _, no_mean, no_sd = weigh_tails(ordered, median)
    mean, sd = np.where(no_mean, np.nan, ordered.mean(axis=1)), np.where(no_mean | no_sd, np.nan, ordered.std(axis=1))
    return np.column_stack([mean, sd, median, *interval(ordered[:, None], probability)])
