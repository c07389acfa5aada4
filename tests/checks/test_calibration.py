import numpy as np
import pytest
from scipy import special, stats

from bayes_pp.checks.calibration import judge, rank

pytestmark = pytest.mark.filterwarnings("error:::bayes_pp")


@pytest.mark.parametrize("family", [stats.norm(), stats.bernoulli(0.3), stats.bernoulli(1)])
def test_ranks_are_uniform_under_autocorrelation_and_ties(chains, rng, family):
    ranks = rank(chains(0.7, (1500, 2, 300), family), family.rvs(1500, random_state=rng), rng)
    assert np.isnan(ranks).mean() < 0.02
    ranks = ranks[~np.isnan(ranks)]
    assert stats.kstest(ranks, "uniform").pvalue > 0.001
    assert stats.binomtest(int((np.abs(ranks - 0.5) > 0.49).sum()), ranks.size, 0.02).pvalue > 0.001


def test_chains_that_did_not_mix_give_no_rank(chains, rng):
    draws = np.stack([chains() + 10 * np.arange(4)[:, None], chains() * np.nan, chains()])
    assert np.isnan(rank(draws, np.zeros(3), rng)).tolist() == [True, True, False]


def test_false_alarms_are_rare(rng):
    verdicts = [judge(list("abcdefghij"), rng.random((200, 10))).verdict for _ in range(150)]
    assert len(verdicts) - verdicts.count("pass") <= stats.binom.isf(0.001, len(verdicts), 0.01)


@pytest.mark.parametrize(
    ("shift", "scale", "finding"), [(0.6, 1, "high"), (-0.6, 1, "low"), (0, 0.6, "narrow"), (0, 1.6, "wide")]
)
def test_a_wrong_sampler_is_caught(chains, rng, shift, scale, finding):
    wrong = rank(shift + scale * chains(0.3, (200, 2, 300)), rng.normal(size=200), rng)
    found = judge(["right", "wrong"], np.column_stack([rng.random(200), wrong]))
    assert found.verdict == "fail"
    assert found.findings == ("calibrated", f"the draws are too {finding}")
    row = found.table().loc["wrong"]
    assert row["shift"] == pytest.approx(shift / scale, abs=4 / scale / np.sqrt(200))
    assert row["width"] == pytest.approx(scale, rel=4 / np.sqrt(400))


def test_the_band_sees_what_the_moments_miss(rng):
    found = judge(["a"], special.ndtr(rng.choice([-1, 1], (200, 1))))
    assert found.findings == ("the ranks are not uniform",)
    assert ((found.curves < found.lower) | (found.curves > found.upper)).any()
    assert found.curves[0] == pytest.approx((found.ranks <= found.grid).mean(axis=0) - found.grid)


def test_too_little_is_inconclusive(rng):
    ranks = rng.random((200, 1))
    assert judge(["a"], ranks, 5).verdict == "pass"
    assert judge(["a"], ranks, 50).verdict == "inconclusive"
    for rounds in (0, 1, 20):
        assert judge(["a"], ranks[:rounds], 0).verdict == "inconclusive"
    assert len(judge(["a"], [], 9).table()) == 1
    ranks[:40] = np.nan
    found = judge(["a"], ranks, 2)
    assert (found.verdict, found.rounds, found.failures) == ("inconclusive", 160, 42)
