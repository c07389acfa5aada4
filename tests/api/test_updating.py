"""Further data must be used, or refused."""

import pytest

import bayes_pp as bp

COIN = bp.Model("p ~ Beta(1, 1)\nobserve k ~ Binomial(n, p)")


@pytest.mark.parametrize("first", [{"n": 10}, {"n": 10, "k": None}, {"n": [10], "k": [None]}])
def test_an_answer_without_observations_takes_all_of_the_further_data(first):
    assert COIN.exact(first).update({"n": 20, "k": 5}).posterior["p"].mean() == pytest.approx(6 / 22)


def test_a_number_in_a_shared_prior_stays_a_setting():
    exact = bp.Model("m ~ Normal(0, sd=s)\nobserve y ~ Normal(m, sd=s)").exact({"y": [1, 2], "s": 1})
    assert exact.update({"y": 5, "s": 1}).posterior["m"].mean() == pytest.approx(2)
    with pytest.raises(bp.DataError, match="s is a setting"):
        exact.update({"y": 5, "s": 2})


def test_a_setting_in_the_wrong_letter_case_is_refused():
    exact = COIN.exact({"n": 10, "k": 3})
    for step in (exact.update, lambda new: exact.predictive("k", new_data=new)):
        with pytest.raises(bp.DataError, match="have N, but the model uses n"):
            step({"N": 20, "k": 5})
