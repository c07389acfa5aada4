"""One side of one comparison, in a process of its own: `sides.py MEASURE MODEL DATA [ADAPTATION]` prints JSON."""

import json
import logging
import sys
import warnings
from pathlib import Path
from time import perf_counter

CORES = 2
# Fitted first, so that both sides have done their imports and their one-off set-up.
WARM_UP = "c ~ Normal(0, sd=3)\nw ~ Exponential(rate=1)\nobserve v ~ Laplace(c, scale=w)", {"v": [0.3, 1.2, -0.4, 2]}


def timed(job, *arguments):
    start = perf_counter()
    result = job(*arguments)
    return perf_counter() - start, result


def ours(text, data):
    import bayes_pp as bp

    def summarised(model, data, seed):
        fit = model.fit(data, seed=seed, draws=1000, cores=CORES, progress=False)
        return fit, fit.summary()["ess_bulk"].min()

    summarised(bp.Model(WARM_UP[0]), WARM_UP[1], 0)[0].predict()
    wait, (fit, _) = timed(lambda: summarised(bp.Model(text), data, 1))
    predict, _ = timed(fit.predict)
    again = [timed(summarised, fit.model, data, seed) for seed in (2, 3, 4)]
    rate = sorted(ess / seconds for seconds, (_, ess) in again)[1]
    return {"wait": wait, "rate": rate, "predict": predict, "ess": again[0][1][1]}


def _peer_summary(compiled, model, adaptation, seed, patience=None):
    import arviz as az
    import nutpie

    settings = {"chains": 4, "draws": 1000, "cores": CORES, "seed": seed, "progress_bar": False, "save_warmup": False}
    sampler = nutpie.sample(compiled, adaptation=adaptation, blocking=False, **settings)
    try:
        trace = sampler.wait(timeout=patience)
    except TimeoutError:
        sampler.cancel()
        return None, 0.0
    names = [variable.name for variable in model.free_RVs]
    return trace, az.summary(trace, var_names=names, round_to="none")["ess_bulk"].min()


def _peer_model(text, data):
    """The PyMC model, and a job that builds it: reading our notation is not charged to the peer."""
    import bayes_pp as bp
    from bayes_pp.mcmc.pymc_model import to_pymc

    bound = bp.Model(text)._bind(data)
    return lambda: to_pymc(bound)


def peer(text, data, with_prediction=True):
    import nutpie
    import pymc as pm

    def predicted(trace, model):
        return pm.sample_posterior_predictive(trace, model=model, progressbar=False)

    model = _peer_model(*WARM_UP)()
    predicted(_peer_summary(nutpie.compile_pymc_model(model), model, "diag", 0)[0], model)
    if text is None:
        return {}
    building, model = timed(_peer_model(text, data))
    compiling, compiled = timed(nutpie.compile_pymc_model, model)
    runs = {"diag": timed(_peer_summary, compiled, model, "diag", 1)}
    runs["low_rank"] = timed(_peer_summary, compiled, model, "low_rank", 1, max(10, 3 * runs["diag"][0]))
    finished = {name: (seconds, ess) for name, (seconds, (trace, ess)) in runs.items() if trace is not None}
    quickest = min(finished, key=lambda name: finished[name][0])
    best = max(finished, key=lambda name: finished[name][1] / finished[name][0])
    again = [timed(_peer_summary, compiled, model, best, seed) for seed in (2, 3, 4)[: 3 if runs[best][0] < 2 else 1]]
    return {
        "wait": building + compiling + finished[quickest][0],
        "rate": sorted(ess / seconds for seconds, (_, ess) in again)[len(again) // 2],
        "predict": timed(predicted, runs["diag"][1][0], model)[0] if model.observed_RVs and with_prediction else None,
        "ess": finished[best][1],
        "quickest": quickest,
        "best": best,
    }


def peer_script(text, data, adaptation):
    """What a user's script would do. It reports the time that such a script would not spend."""
    import nutpie
    import pymc  # noqa: F401

    not_charged, build = timed(_peer_model, text, data)
    model = build()
    _peer_summary(nutpie.compile_pymc_model(model), model, adaptation, 1)
    return {"not_charged": not_charged}


if __name__ == "__main__":
    import numpy as np

    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    measure, *files = sys.argv[1:4]
    text = Path(files[0]).read_text(encoding="utf-8") if files else None
    data = json.loads(Path(files[1]).read_text(encoding="utf-8")) if files else {}
    job = {"ours": ours, "peer": peer, "peer_script": peer_script}[measure]
    print(json.dumps(job(text, {name: np.array(values) for name, values in data.items()}, *sys.argv[4:])))
