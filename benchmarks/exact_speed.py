"""Processor time, on one thread, of `model.exact` and the marginals that a check asks for, on simulated data.

uv run python benchmarks/exact_speed.py [WORD]
"""

import sys
import time
import tracemalloc

import numpy as np

import bayes_pp as bp
from bayes_pp.graph.threads import numerics

GROUPED = "mu ~ Normal(0, sd=10); tau ~ HalfNormal(scale=1); a[g] ~ Normal(mu, sd=tau); sigma ~ HalfNormal(scale=1); "
LINE = "a ~ Normal(0, sd=10); b ~ Normal(0, sd=10); "


def simulated(rows, groups=10, others=20):
    rng = np.random.default_rng(1)
    x, g, h = rng.normal(size=rows), rng.integers(groups, size=rows), rng.integers(others, size=rows)
    mean = rng.normal(1, 0.5, groups)[g] + rng.normal(0.3, 0.2, groups)[g] * x + rng.normal(0, 0.3, others)[h]
    y = mean + rng.normal(size=rows)
    return {"x": x, "g": g, "h": h, "y": y, "hit": (y > 1).astype(int), "count": rng.poisson(np.exp(mean / 2))}


MODELS = {
    "Beta, Bernoulli": ("p ~ Beta(2, 3); observe hit ~ Bernoulli(p)", (100,), (10**6,)),
    "Gamma, Poisson by group": ("r[g] ~ Gamma(2, rate=1); observe count ~ Poisson(r[g])", (100,), (10**6,)),
    "Normal mean": ("m ~ Normal(0, sd=10); observe y ~ Normal(m, sd=1)", (100,), (10**6,)),
    "Conjugate regression": (
        "v ~ InverseGamma(2, scale=1); b ~ Normal(0, var=9 * v, size=2); observe y ~ Normal(b[0] + b[1] * x, var=v)",
        (100,),
        (10**6,),
    ),
    "Cauchy location (1)": ("m ~ Normal(0, sd=10); observe y ~ Cauchy(m, 1)", (100,), (10_000,)),
    "Regression, any noise (1)": (LINE + "s ~ HalfCauchy(2); observe y ~ Normal(a + b * x, sd=s)", (100,), (10**6,)),
    "Logistic regression (2)": (LINE + "observe hit ~ Bernoulli(logit=a + b * x)", (100,), (3000,)),
    "Gamma-Poisson hierarchy (2)": (
        "a ~ Gamma(2, rate=0.1); b ~ Gamma(2, rate=0.1); r[g] ~ Gamma(a, rate=b); observe count ~ Poisson(r[g])",
        (1000, 50),
    ),
    "Varying intercepts (2)": (
        GROUPED + "b ~ Normal(0, sd=10); observe y ~ Normal(a[g] + b * x, sd=sigma)",
        (12_573, 386),
    ),
    "Robust regression (3)": (LINE + "s ~ HalfNormal(scale=2); observe y ~ StudentT(4, a + b * x, scale=s)", (200,)),
    "Varying slopes (3)": (
        GROUPED + "m ~ Normal(0, sd=10); t ~ HalfNormal(scale=1); b[g] ~ Normal(m, sd=t); "
        "observe y ~ Normal(a[g] + b[g] * x, sd=sigma)",
        (919, 85),
    ),
    "Crossed effects (3)": (
        GROUPED + "t ~ HalfNormal(scale=1); b[h] ~ Normal(0, sd=t); observe y ~ Normal(a[g] + b[h], sd=sigma)",
        (1000, 40, 20),
    ),
}


def ask(exact):
    for marginal in exact.posterior.values():
        marginal.cdf(marginal.mean() + marginal.std() * np.linspace(-3, 3, 13))


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def main(word=""):
    print("| Model (dimensions integrated) | Rows | `exact` | Every marginal | Peak memory | Error |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, (text, *sizes) in MODELS.items():
        model = bp.Model(text.replace("; ", "\n"))
        for size in sizes if word in name else ():
            data = simulated(*size)
            first, exact = min((timed(model.exact, data) for _ in range(3)), key=lambda pair: pair[0])
            second, _ = timed(ask, exact)
            tracemalloc.start()
            ask(model.exact(data))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            rows = f"{size[0]:,}" + (f" in {' × '.join(map(str, size[1:]))} groups" if size[1:] else "")
            print(f"| {name} | {rows} | {first:.2g} s | {second:.2g} s | {peak / 2**20:.0f} MiB | {exact.error:.0e} |")


if __name__ == "__main__":
    with numerics():
        main(*sys.argv[1:])
