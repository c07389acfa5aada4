"""The tables of a fit and of its predictions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayes_pp.checks.statistics import Statistics, blocks, interval, quantile
from bayes_pp.checks.tails import weigh_tails
from bayes_pp.model.draws import Draws
from bayes_pp.posterior.predicting import Part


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


def summarise_predictions(parts: Iterable[Part], probability: float) -> pd.DataFrame:
    """A row for each element of numbers, and for each element and label of labelled ones."""
    tables = []
    for elements, array, labels in parts:
        rows = np.moveaxis(array, 2, 0)
        if labels is not None:
            shares = np.column_stack([(rows == code).mean(axis=(1, 2)) for code in range(len(labels))])
            shares[np.isnan(rows).any(axis=(1, 2))] = np.nan
            index = [f"{element} = {label}" for element in elements for label in labels]
            tables.append(pd.DataFrame({"probability": shares.ravel()}, index=index))
        else:
            described = [_describe(block, probability) for block in blocks(rows)]
            columns = ["mean", "sd", "median", "lower", "upper"]
            tables.append(pd.DataFrame(np.vstack(described), index=elements, columns=columns))
    return pd.concat(tables)


@np.errstate(all="ignore")
def _describe(rows: np.ndarray, probability: float) -> np.ndarray:
    ordered = np.sort(rows.reshape(len(rows), -1), axis=1)
    median = quantile(ordered, 0.5)
    _, no_mean, no_sd = weigh_tails(ordered, median)
    mean, sd = np.where(no_mean, np.nan, ordered.mean(axis=1)), np.where(no_mean | no_sd, np.nan, ordered.std(axis=1))
    return np.column_stack([mean, sd, median, *interval(ordered[:, None], probability)])
