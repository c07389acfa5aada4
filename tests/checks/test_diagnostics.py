import numpy as np
import pytest
from arviz_stats.base import array_stats

from bayes_pp.checks.diagnostics import diagnose
from bayes_pp.checks.statistics import measure

pytestmark = pytest.mark.filterwarnings("error:::bayes_pp")


def verdict(rows, sample_stats=None, discrete=False, derived=False):
    statistics = measure(np.stack(list(rows.values())))
    flags = {"discrete": np.full(len(rows), discrete), "derived": np.full(len(rows), derived)}
    return diagnose(list(rows), statistics, sample_stats or {}, **flags)


def test_a_good_run(chains):
    energy = chains(0.4)
    none = np.zeros((4, 1000), bool)
    found = verdict({"a": chains(0.2)}, {"energy": energy, "diverging": none, "reached_max_treedepth": none})
    assert (found.ok, found.problems, found.kinds, found.divergences) == (True, (), frozenset(), 0)
    assert found.min_bfmi == pytest.approx(array_stats.bfmi(energy).min())


def test_chains_apart_are_named_worst_first(chains):
    rows = {f"a[{index}]": chains() + 0.5 * index * np.arange(4)[:, None] for index in range(6)}
    found = verdict(rows)
    assert found.kinds == {"r_hat", "ess"}
    assert "a[5], a[4], a[3] and 2 more" in found.problems[0]
    assert "modes" in found.problems[0]
    assert found.max_r_hat == pytest.approx(array_stats.rhat(rows["a[5]"]))


def test_too_few_effective_draws(chains):
    found = verdict({"quick": chains(), "slow": chains(0.95)})
    assert "ess" in found.kinds
    assert "slow" in found.problems[-1]
    assert "quick" not in " ".join(found.problems)


@pytest.mark.parametrize("stuck", [slice(None), slice(1)])
def test_frozen_chains_fail(chains, stuck):
    draws = chains()
    draws[stuck] = 0.1
    assert "never moved in a" in verdict({"a": draws}).problems[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("flags", [{}, {"discrete": True}, {"derived": True}])
def test_non_finite_draws_fail(value, flags):
    draws = np.ones((4, 1000))
    draws[2, 5] = value
    assert verdict({"a": draws}, **flags).kinds == {"non_finite"}


def test_certainty_is_no_fault(rng):
    nearly = np.zeros((4, 1000))
    nearly[0, 100:130] = 1
    assert verdict({"certain": np.ones((4, 1000)), "nearly": nearly}, discrete=True).ok
    assert verdict({"coin": np.where(nearly, 2, rng.integers(2, size=(4, 1000)))}, discrete=True).ok
    rounding = 1 + np.finfo(float).eps * np.arange(4)[:, None] * np.ones(1000)
    assert verdict({"total": rounding, "zero": np.zeros((4, 1000)), "event": nearly}, derived=True).ok


@pytest.mark.parametrize("flags", [{"discrete": True}, {"derived": True}])
def test_chains_certain_of_different_values_fail(flags):
    assert "r_hat" in verdict({"z": np.repeat([[0.0], [0], [0], [1]], 1000, axis=1)}, **flags).kinds


def test_the_samplers_own_warnings(chains):
    once = np.arange(4000).reshape(4, 1000) == 5
    rows = {"a": chains()}
    found = verdict(rows, {"diverging": once})
    assert (found.kinds, found.divergences) == ({"divergences"}, 1)
    assert verdict(rows, {"reached_max_treedepth": once}).kinds == {"depth"}
    assert verdict(rows, {"tree_depth": 3 + 7 * once}).kinds == {"depth"}
    assert verdict(rows, {"tree_depth": 3 + 7 * once, "reached_max_treedepth": once & False}).ok
    assert verdict(rows, {"energy": chains(0.95)}).kinds == {"bfmi"}
    assert verdict(rows, {"energy": np.where(once, np.nan, chains())}).kinds == {"bfmi"}


def test_runs_that_cannot_be_judged(chains):
    assert "only one" in verdict({"a": chains(0, (1, 2000))}).problems[0]
    assert "too short" in verdict({"a": chains(0, (4, 1))}).problems[0]


def test_with_problem_and_control_characters(chains):
    found = verdict({"a\x1b[2J": chains(0.99)})
    assert "\x1b" not in " ".join(found.problems)
    worse = found.with_problem("A mode was lost.")
    assert worse.problems == ("A mode was lost.", *found.problems)
    assert worse.kinds == found.kinds | {"other"}
