"""Processor seconds for what an analyst asks of a fit, by the number of rows.

python benchmarks/analysis.py [ROWS ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_pp as bp

MODEL = bp.Model("""
mu ~ Normal(0, sd=2)
tau ~ HalfNormal(scale=1)
a[group] ~ Normal(mu, sd=tau)
b ~ Normal(0, sd=2)
observe y ~ Bernoulli(logit=a[group] + b * x)
""")


def measure(rows, folder):
    rng = np.random.default_rng(rows)
    group, x = rng.integers(20, size=rows), rng.normal(size=rows)
    data = pd.DataFrame({"group": group, "x": x, "y": rng.logistic(size=rows) < rng.normal(size=20)[group] + x})
    data.to_csv(folder / "data.csv", index=False)
    fit = MODEL.fit(data, seed=1)
    steps = {
        "read a CSV file": lambda: MODEL.prior_predictive(folder / "data.csv", draws=1),
        "`predict`, all rows": lambda: fit.predict(data),
        "`loo`": fit.loo,
        "`evidence`": fit.evidence,
        "`predictive_check`": fit.predictive_check,
        "`sensitivity`": fit.sensitivity,
        "`save`": lambda: fit.save(folder / "fit.nc"),
        "`bp.load`": lambda: bp.load(folder / "fit.nc"),
        "`update`": lambda: fit.update(data.head(10)),
    }
    seconds = {}
    for name, step in steps.items():
        start = time.process_time()
        step()
        seconds[name] = time.process_time() - start
    return seconds


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [1000, 100, 100_000]  # the first pays for the imports
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame({rows: measure(rows, Path(folder)) for rows in sizes})
    print(table.sort_index(axis=1).round(2).to_string())
