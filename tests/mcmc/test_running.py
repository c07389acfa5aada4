"""Seeds, budgets, interruptions and long-lived processes."""

import _thread
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp import jit
from bayes_pp.mcmc import lowering, nuts, progress, ridges, sampling

GROUPS = "t ~ HalfNormal(scale=2); a[g] ~ Normal(0, sd=t); observe y ~ StudentT(4, a[g], scale=1)"
DATA = {"g": np.arange(20) % 5, "y": np.sin(np.arange(20))}
NORMAL = "x ~ Normal(3, sd=2, size=2)"


def test_one_seed_gives_one_result_on_any_cores_and_in_any_thread(fit):
    alone = [fit(GROUPS, DATA, seed=seed, cores=1).draws("a") for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda seed: fit(GROUPS, DATA, seed=seed, cores=3).draws("a"), (1, 2)))
    assert np.array_equal(alone, together)
    assert not np.array_equal(*alone)


def test_given_draws_are_all_that_is_drawn_and_a_bad_run_warns(fit):
    with pytest.warns(bp.DiagnosticWarning, match="effective draws") as caught:
        result = fit(NORMAL, draws=20, chains=3)
    assert result.draws("x").shape == (3, 20, 2)
    assert not result.diagnostics.ok
    assert caught[0].filename.endswith("conftest.py")


def test_short_chains_are_lengthened_not_replaced(fit, monkeypatch):
    monkeypatch.setattr(sampling, "FIRST_DRAWS", 40)
    with pytest.warns(bp.DiagnosticWarning):
        first = fit(NORMAL, draws=40)
    longer = fit(NORMAL)
    assert longer.diagnostics.ok
    assert np.array_equal(longer.draws("x")[:, :40], first.draws("x"))
    assert any("lengthened the same chains" in note for note in longer.notes)


@pytest.mark.parametrize(("largest", "remedy"), [(200, "coordinates that follow"), (0, "smaller steps")])
def test_divergences_bring_better_coordinates_or_else_smaller_steps(largest, remedy, fit, monkeypatch):
    monkeypatch.setattr(ridges, "_MOST_COORDINATES", largest)
    result = fit(
        "m ~ Normal(0, sd=10); s ~ HalfNormal(scale=5); observe y ~ Normal(m, sd=s, lower=1)", {"y": [1.1, 2, 4, 1.5]}
    )
    assert any(f"began again with {remedy}" in note for note in result.notes)
    assert result.diagnostics.ok


@pytest.mark.parametrize(
    "setting",
    [{"tune": 0}, {"draws": 0}, {"draws": 1.5}, {"chains": 10**6}, {"target_accept": 1.5}, {"seed": -1}, {"cores": 0}],
)
def test_settings_that_nutpie_would_mishandle_are_refused(setting, fit):
    with pytest.raises(bp.SettingError, match=next(iter(setting))):
        fit(NORMAL, **setting)


def test_too_many_draws_are_refused_before_any_work(fit):
    with pytest.raises(bp.SettingError, match="GiB"):
        fit("x ~ Normal(0, sd=1, size=100000)", draws=1_000_000)


def test_an_interrupt_stops_the_chains_and_returns_nothing(fit, monkeypatch):
    started, real = threading.Event(), nuts._start

    def start(*arguments):
        sampler = real(*arguments)
        if not started.is_set():
            started.set()
            _thread.interrupt_main()
        return sampler

    monkeypatch.setattr(nuts, "_start", start)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        fit(NORMAL, tune=10_000_000, cores=1)
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


def test_progress_shows_only_on_long_runs(fit, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 1e6)
    fit(NORMAL, progress=True)
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    fit(NORMAL, progress=True)
    assert "Sampling" in capsys.readouterr().err


def test_compiled_code_is_let_go(fit, monkeypatch):
    def alive():
        gc.collect()
        return sum(type(thing) is jit.Kernel for thing in gc.get_objects())

    monkeypatch.setattr(lowering, "_KEPT_KERNELS", 2)
    monkeypatch.setattr(lowering, "_kernels", type(lowering._kernels)())
    before = alive()
    kept = [fit(f"x ~ Normal(0, sd=1, size={size})") for size in range(2, 8)]
    assert len(kept) > alive() - before == 2


def test_nutpie_follows_the_density_it_is_handed():
    """The contract with an interface that is not public: points, statistics and their names."""
    from bayes_pp import graph as g

    point = g.unknown(lowering.POINT, (2,))
    density = lowering.compiled([-g.total((point - 5) ** 2) / 2], 2, gradient=True).bind({})
    run = nuts.run(density, np.zeros((2, 2)), [1, 2], nuts.Plan(tune=50, draws=30), cores=2)
    assert run.points.shape == (2, 30, 2)
    assert run.statistics["lp"] == pytest.approx(-np.square(run.points - 5).sum(axis=2) / 2)
    assert run.statistics["diverging"].dtype == bool


def test_a_failure_inside_pymc_keeps_its_cause(fit, monkeypatch):
    def broken(*arguments, **options):
        raise ValueError("no luck")

    monkeypatch.setattr("pymc.sample", broken)
    with pytest.raises(bp.SamplingError, match="no luck"):
        fit("n ~ Poisson(3)")


def test_an_interrupt_stops_every_chain_of_the_compound_step(fit, monkeypatch):
    steps = []

    def report(self, chain, done):
        steps.append(done)
        if len(steps) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "__call__", report)
    with pytest.raises(KeyboardInterrupt):
        fit("n ~ Poisson(3)", progress=True)
    assert len(steps) == 5
