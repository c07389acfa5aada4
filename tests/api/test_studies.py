"""Many fits, and calibration, here and on executors."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import bayes_pp as bp
from bayes_pp import jit
from bayes_pp.posterior.simulated import simulate

MEAN = bp.Model("m ~ Normal(0, sd=2)\nobserve y ~ Normal(m, sd=1)")
DATASETS = [{"y": ["high"] if index == 2 else [index, index + 1.0, 0.5]} for index in range(8)]
SHAPE = {"y": [0.0, 0.0, 0.0]}


def study(executor):
    with pytest.warns(bp.DiagnosticWarning, match="1 of 8 fits"):
        fits = MEAN.fit_many(DATASETS, executor=executor, seed=1)
    ranks = MEAN.calibrate(SHAPE, rounds=12, executor=executor, seed=1).ranks
    return [str(fit) if isinstance(fit, bp.Error) else fit.draws("m").tolist() for fit in fits], ranks.tolist()


@pytest.fixture(scope="module")
def serial():
    return study(None)


def test_one_bad_dataset_loses_no_other(serial, assert_mean):
    for data, found in zip(DATASETS, serial[0], strict=True):
        if data["y"] == ["high"]:
            assert '"high"' in found
        else:
            assert_mean(found, sum(data["y"]) / 3.25)


def test_datasets_by_name_keep_their_names_and_differ_in_seed():
    fits = MEAN.fit_many({"north": SHAPE, "south": SHAPE}, seed=1)
    assert list(fits) == ["north", "south"]
    assert not np.array_equal(fits["north"].draws("m"), fits["south"].draws("m"))
    assert np.array_equal(MEAN.fit(SHAPE, seed=fits["south"].settings.seed).draws("m"), fits["south"].draws("m"))


def test_the_groups_of_a_frame_are_datasets_by_name():
    frame = pd.DataFrame({"site": ["b", "a", "b"], "y": [1.0, 2.0, 3.0]})
    fits = MEAN.fit_many(frame.groupby("site"), seed=1)
    assert {site: fit.idata["observed_data"]["y"].values.tolist() for site, fit in fits.items()} == {
        "a": [2],
        "b": [1, 3],
    }


def test_threads_and_processes_give_the_serial_results(serial):
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))):
        with executor:
            assert study(executor) == serial


def test_dask_gives_them_too_though_a_worker_is_killed(serial, tmp_path):
    from distributed import Client, LocalCluster
    from distributed.diagnostics.plugin import SchedulerPlugin

    killed = threading.Event()

    class Killer(SchedulerPlugin):
        def transition(self, key, start, finish, *_, **details):
            if finish == "memory" and not killed.is_set():
                os.kill(pids[details["worker"]], signal.SIGKILL)
                killed.set()

    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path), "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        pids = client.run(os.getpid)
        cluster.scheduler.add_plugin(Killer())
        assert study(client) == serial
        assert killed.is_set()


def conjugate(observations, seed, shift=0.0, scale=1.0):
    noise = np.random.default_rng(seed).normal(shift, scale, (2, 200))
    return {"m": observations["y"].sum() / 3.25 + noise / np.sqrt(3.25)}


@pytest.mark.parametrize(
    ("sampler", "verdict", "words"),
    [
        (conjugate, "pass", "uniformly"),
        (lambda seen, seed: conjugate(seen, seed, scale=3.25**-0.5), "fail", "For m, the draws are too narrow"),
        (lambda seen, seed: conjugate(seen, seed, shift=0.6), "fail", "For m, the draws are too high"),
        (lambda _, seed: {"m": np.random.default_rng(seed).normal(0, 2, 400)}, "fail", "of log likelihood are not"),
        (lambda seen, seed: conjugate(seen, seed, 0 // (seed % 3)), "inconclusive", "ZeroDivisionError"),
    ],
    ids=["right", "variance for sd", "shifted", "ignores the data", "often fails"],
)
def test_another_sampler_is_judged(sampler, verdict, words):
    found = MEAN.calibrate(SHAPE, rounds=100, sampler=sampler, seed=1)
    assert found.verdict == verdict and words in found.reason


def test_eight_schools_is_calibrated_without_compiling_again(models, monkeypatch):
    model, data = bp.Model.from_file(models / "eight_schools.bpp"), models / "eight_schools.csv"
    model.calibrate(data, rounds=1, seed=2)
    for name in ("compile_gradient", "compile_graph"):
        monkeypatch.delattr(jit, name)
    found = model.calibrate(data, rounds=50, seed=1)
    assert (found.verdict, found.failures, len(found.names)) == ("pass", 0, 12)


def test_an_imputed_column_is_simulated_before_what_uses_it(assert_mean):
    model = bp.Model("c ~ Normal(0, sd=3)\nimpute x ~ Normal(c, sd=1)\nobserve y ~ Normal(2 * x, sd=0.5)")
    bound, misses = model._bind({"x": [50, None, 70], "y": [0, 0, 0]}), []
    for seed in range(200):
        new, truth = simulate(bound, seed)
        x = new.imputed["x"].observed.array.copy()
        assert np.isnan(x).tolist() == [False, True, False]
        x[1] = truth["x"][0]
        misses.append([*(x - truth["c"]), *(new.observed["y"].observed.array - 2 * x) / 0.5])
    for miss in np.transpose(misses):
        assert_mean(miss[None] ** 2, 1)


def test_censored_rows_are_calibrated():
    model = bp.Model("r ~ Gamma(3, rate=3)\nobserve t ~ Exponential(rate=r, right_censored=lost)")
    assert model.calibrate({"t": [0.3, 0.3, 5.0], "lost": [1, 1, 0]}, rounds=50, seed=1).verdict == "pass"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: MEAN.fit_many("data.csv"), "several datasets"),
        (lambda: MEAN.fit_many(SHAPE), "several datasets"),
        (lambda: MEAN.fit_many([SHAPE], executor=4), "executor="),
        (lambda: MEAN.calibrate(SHAPE, rounds=0), "rounds="),
        (lambda: MEAN.calibrate(SHAPE, sampler="nuts"), "sampler="),
        (lambda: MEAN.calibrate(SHAPE, rounds=2, sampler=lambda seen, seed: {"mu": np.ones(9)}), "name of anything"),
        (lambda: bp.Model("m ~ Flat()\nobserve y ~ Normal(m, sd=1)").calibrate(SHAPE), "improper"),
        (lambda: bp.Model(MEAN.text[:-1] + ", weights=y + 2)").calibrate(SHAPE), "weighted"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(bp.Error, match=words):
        call()
