"""The table of a fit."""

import numpy as np
import pandas as pd

from bayes_pp.checks.statistics import Statistics, interval
from bayes_pp.model.draws import Draws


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
