"""How often the check and simulation-based calibration raise a false alarm, and how often they catch a fault.

    python benchmarks/check_rates.py [--effort 1] [--seed 0]

Chains are simulated, so that their distribution and their autocorrelation are known exactly.
"""

import argparse
from collections import Counter
from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy import signal, special, stats

from bayes_pp.checks.agreement import compare_draws
from bayes_pp.checks.calibration import judge, rank

SHAPE = (4, 1000)
ESS_1500 = 5 / 11
"""The lag-one correlation at which 4,000 draws are worth 1,500."""
SCORES = np.linspace(-7, 7, 14_001)
TARGETS = {
    "Normal": stats.norm(),
    "Gamma(0.5)": stats.gamma(0.5),
    "LogNormal(0, 1.5)": stats.lognorm(1.5),
    "Beta(4, 4)": stats.beta(4, 4),
    "StudentT(3)": stats.t(3),
    "Cauchy": stats.cauchy(),
    "Poisson(3)": stats.poisson(3),
    "Bernoulli(0.002)": stats.bernoulli(0.002),
}


def autoregressive(correlation, shape=SHAPE):
    def scores(rng):
        noise = rng.standard_normal(shape)
        noise[..., 1:] *= np.sqrt(1 - correlation**2)
        return signal.lfilter([1], [1, -correlation], noise)

    return scores


def sticky_tails(rng):
    """Like a sampler that rejects more often in the tails: it stays 1 + z²/2 steps on average at score z."""
    size = SHAPE[0] * SHAPE[1]
    offered = rng.standard_normal(3 * size)
    # Visits are made rarer by as much as they are longer, so the draws are still standard normal.
    visited = offered[rng.random(offered.size) < 1 / (1 + offered**2 / 2)]
    return np.repeat(visited, rng.geometric(1 / (1 + visited**2 / 2)))[size : 2 * size].reshape(SHAPE)


MIXING = {
    "independent": autoregressive(0),
    "antithetic": autoregressive(-0.6),
    "ESS 1,500": autoregressive(ESS_1500),
    "ESS 600": autoregressive(0.74),
    "sticky tails": sticky_tails,
    "ESS 60": autoregressive(0.97),
}


@cache
def prepared(target):
    """The exact distribution, and its quantile at each of SCORES."""
    family = TARGETS[target]
    mean, sd, discrete = family.mean(), family.std(), hasattr(family, "pmf")
    exact = SimpleNamespace(discrete=discrete, labels=None, mean=lambda: mean, std=lambda: sd)
    exact.cdf, exact.ppf, exact.pmf = family.cdf, family.ppf, family.pmf if discrete else None
    return exact, family.ppf(special.ndtr(SCORES))


def item(target, scores, shift=0.0, scale=1.0):
    exact, quantiles = prepared(target)
    draws = np.interp(scores, SCORES, quantiles)
    if exact.discrete:
        return np.round(draws), exact
    if shift or scale != 1:
        draws = exact.mean() + scale * (draws - exact.mean()) + shift * exact.std()
    return draws, exact


def report(label, verdicts):
    counts = Counter(verdicts)
    runs = counts.total()
    shares = "".join(f"{100 * counts[each] / runs:14.2f}%" for each in ("fail", "inconclusive", "pass"))
    print(f"{label:44}{runs:7}{shares}", flush=True)


def false_alarms(rng, effort):
    for mixing, scores in MIXING.items():
        # An unknown that is all but certain may pass however slowly it mixes, so it is kept out of that row.
        slow = mixing == "ESS 60"
        targets = [each for each in TARGETS if not (slow and each == "Bernoulli(0.002)")] * round(300 * effort)
        report(f"right, 1 unknown, {mixing}", (compare_draws({"x": item(t, scores(rng))}).verdict for t in targets))
    kinds = [(target, MIXING[mixing]) for mixing in list(MIXING)[:3] for target in TARGETS]
    for count, runs in ((20, 300), (400, 30)):
        chosen = (kinds * count)[:count]
        models = (
            {f"x{at}": item(target, scores(rng)) for at, (target, scores) in enumerate(chosen)}
            for _ in range(round(runs * effort))
        )
        report(f"right, {count} unknowns", (compare_draws(model).verdict for model in models))


def power(rng, effort):
    faults = {"shift 0.2 sd": {"shift": 0.2}, "15% too wide": {"scale": 1.15}, "15% too narrow": {"scale": 0.85}}
    for target in ("Normal", "Beta(4, 4)", "Gamma(0.5)", "StudentT(3)"):
        for label, fault in faults.items():
            items = (item(target, MIXING["ESS 1,500"](rng), **fault) for _ in range(round(300 * effort)))
            report(f"{target}, {label}", (compare_draws({"x": each}).verdict for each in items))


def calibration(rng, effort, rounds=200, names=10):
    """Studies are resampled from a pool of ranks, which costs far less than ranking afresh for each."""
    scores = autoregressive(0.6, (1000, 2, 200))
    faults = {"right": (0, 1), "shift 0.4 sd": (0.4, 1), "30% too wide": (0, 1.3), "25% too narrow": (0, 0.75)}
    pools = {}
    for label, (shift, scale) in faults.items():
        batches = range(max(1, round((40 if label == "right" else 10) * effort)))
        pools[label] = np.concatenate([rank(shift + scale * scores(rng), rng.normal(size=1000), rng) for _ in batches])
        verdicts = []
        for _ in range(round((3000 if label == "right" else 150) * effort)):
            ranks = rng.choice(pools["right"], (rounds, names))
            ranks[:, 0] = rng.choice(pools[label], rounds)
            verdicts.append(judge([f"x{at}" for at in range(names)], ranks).verdict)
        report(f"calibration, {label}", verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the number of runs")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{'':44}{'runs':>7}{'fail':>15}{'inconclusive':>15}{'pass':>15}")
    for study in (false_alarms, power, calibration):
        study(np.random.default_rng(arguments.seed), arguments.effort)
