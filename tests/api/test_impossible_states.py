"""A state of a discrete unknown that is ruled out must leave the other states as they are."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayes_pp as bp


def test_exact_margins():
    model = bp.Model("k ~ DiscreteUniform(0, 3)\ns ~ HalfCauchy(1)\nobserve y ~ Binomial(k, inv_logit(s))")

    def mass(upper):
        def density(s):
            return stats.halfcauchy.pdf(s) * stats.binom.pmf(2, [2, 3], stats.logistic.cdf(s)).sum()

        return integrate.quad(density, 0, upper)[0]

    assert model.exact({"y": 2}).posterior["s"].cdf(1) == pytest.approx(mass(1) / mass(np.inf), abs=1e-6)


@pytest.mark.parametrize("size", ["", ", size=len(y)"])
def test_draws_where_an_argument_is_out_of_range_in_one_state(size):
    model = bp.Model(f"z ~ Bernoulli(0.5{size})\ns ~ Uniform(0, 2)\nobserve y ~ Normal(0, sd=s - z)")
    fit = model.fit({"y": [0.8]}, seed=1)

    def mass(upper):
        return integrate.quad(lambda sd: stats.norm.pdf(0.8, 0, sd), 0, upper)[0]

    chance = fit.probability("s < 1")
    assert chance == pytest.approx(mass(1) / (mass(2) + mass(1)), abs=4.5 * chance.error)


def test_draws_where_probabilities_are_out_of_range_in_one_state():
    model = bp.Model("k ~ DiscreteUniform(1, 2)\nt ~ Uniform(0, 1)\nobserve y ~ Categorical([1 - k * t, k * t])")
    # The density is 1 - t up to 1, plus 1 - 2t up to a half.
    chance = model.fit({"y": [0]}, seed=1).probability("t > 0.5")
    assert chance == pytest.approx((1 / 8) / (1 / 2 + 1 / 4), abs=4.5 * chance.error)
