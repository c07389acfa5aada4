"""How often a run is wrong while its diagnostics are good, over many seeds, beside PyMC's defaults.

Both sides are judged alike, by `bp.check` against the exact answer and by the same limits on R-hat, ESS and
divergences.
"""

import argparse
import logging
import warnings
from collections import Counter
from functools import partial

import numpy as np
import nutpie
import pymc as pm
from generated import EXAMPLES, models

import bayes_pp as bp

OUTCOMES = ("Good, and passes", "Flagged", "Good, but fails")


def built_in():
    days = np.arange(90)
    rates = np.where((days >= 30) & (days < 60), 9, 3)
    change = """
        cut ~ DiscreteUniform(1, 89)
        early ~ Exponential(rate=0.2)
        late ~ Exponential(rate=0.2)
        observe y ~ Poisson(where(day < cut, early, late))
    """
    vague = """
        mu ~ Normal(0, sd=10)
        tau ~ Gamma(0.001, rate=0.001)
        sigma ~ HalfNormal(scale=3)
        a[group] ~ Normal(mu, sd=tau)
        observe y ~ Normal(a[group], sd=sigma)
    """
    group, effects = np.arange(40) % 8, np.linspace(-1, 1, 8)
    return {
        "two modes": ("m ~ Normal(0, sd=40)\nobserve y ~ Cauchy(m, 1)", {"y": [-30, -30.5, -30, 24, 25, 26]}),
        "change point with two modes": (change, {"day": days, "y": rates + days % 3 - 1}),
        "eight schools": ((EXAMPLES / "eight_schools.bpp").read_text(), EXAMPLES / "eight_schools.csv"),
        "plateau under a vague prior": (vague, {"group": group, "y": effects[group] + np.sin(np.arange(40) ** 2)}),
    }


def peer_sampler(model):
    """What `pm.sample` does by default, compiled only once where nutpie can be used."""
    if model.discrete_value_vars:
        return lambda seed: pm.sample(model=model, chains=4, cores=2, random_seed=seed, progressbar=False)
    compiled = nutpie.compile_pymc_model(model)
    return lambda seed: nutpie.sample(compiled, chains=4, seed=seed, progress_bar=False)


def outcome(check):
    return OUTCOMES[1] if check.problems else OUTCOMES[2] if check.verdict == "fail" else OUTCOMES[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", help="a cases file; by default, four built-in models")
    parser.add_argument("-k", default="", help="only models whose name contains this")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    print(f"| Model | Sampler | {' | '.join(OUTCOMES)} |\n{'| --- ' * 5}|")
    for name, (text, data) in (models(options.cases) if options.cases else built_in()).items():
        if options.k in name:
            model = bp.Model(text)
            exact, sides = model.exact(data), {"bayes_pp": partial(model.fit, data)}
            if not options.no_peer:
                sides["PyMC"] = peer_sampler(model.to_pymc(data))
            for side, sample in sides.items():
                counts = Counter(outcome(bp.check(sample(seed=seed), exact)) for seed in range(options.seeds))
                print(f"| {name} | {side} | {' | '.join(str(counts[each]) for each in OUTCOMES)} |", flush=True)


if __name__ == "__main__":
    main()
