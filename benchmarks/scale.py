"""Large fits, each in a process of its own: time, peak memory and rate. With --peer, PyMC + nutpie's rate too."""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from generated import linear, logistic, varying_intercepts
from sides import CORES, WARM_UP, peer, timed

CASES = {
    "Linear, 20 predictors, 1,000,000 rows": (linear, 1_000_000, 20),
    "Linear, 20 predictors, 10,000,000 rows": (linear, 10_000_000, 20),
    "Logistic, 10 predictors, 100,000 rows": (logistic, 100_000, 10),
    "Logistic, 10 predictors, 1,000,000 rows": (logistic, 1_000_000, 10),
    "10,000 groups, 100,000 rows": (varying_intercepts, 10_000, 100_000),
    "10,000 groups, 1,000,000 rows": (varying_intercepts, 10_000, 1_000_000),
}
WITH_PEER = "Logistic, 10 predictors, 100,000 rows"


def made(name):
    make, *sizes = CASES[name]
    return make(np.random.default_rng(1), *sizes)


def ours(name):
    import bayes_pp as bp

    bp.Model(WARM_UP[0]).fit(WARM_UP[1]).summary()
    text, data = made(name)
    seconds, summary = timed(lambda: bp.Model(text).fit(data, seed=1, cores=CORES).summary())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return seconds, peak, summary["ess_bulk"].min() / seconds


def theirs(name):
    return peer(*made(name), with_prediction=False)["rate"]


def alone(job, name):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(job, name).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="store_true")
    with_peer = parser.parse_args().peer
    print("| Model | Wait, s | Peak memory, GiB | ESS a second |\n| --- | --- | --- | --- |")
    for name in CASES:
        seconds, peak, rate = alone(ours, name)
        beside = f" ({rate / alone(theirs, name):.0f} times the peer's)" if with_peer and name == WITH_PEER else ""
        print(f"| {name} | {seconds:.1f} | {peak:.1f} | {rate:,.0f}{beside} |", flush=True)
