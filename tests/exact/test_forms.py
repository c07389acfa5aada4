"""The engine's own densities and distributions against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from bayes_pp import graph as g
from bayes_pp.exact import forms
from bayes_pp.exact.conditional import Part
from bayes_pp.exact.densities import formula
from bayes_pp.exact.mixtures import Mixture
from bayes_pp.families import FAMILIES, Law

PARAMETERS = {
    "Normal": (0.7, 1.9), "HalfNormal": (1.9,), "LogNormal": (0.7, 1.9), "StudentT": (3.5, 0.7, 1.9),
    "Cauchy": (0.7, 1.9), "HalfCauchy": (1.9,), "Laplace": (0.7, 1.9), "Exponential": (1.9,), "Gamma": (2.5, 1.9),
    "InverseGamma": (2.5, 1.9), "Weibull": (2.5, 1.9), "Pareto": (2.5, 0.4), "Uniform": (0.2, 2.5), "Beta": (2.5, 0.7),
    "Bernoulli": (0.3,), "Binomial": (4, 0.3), "BetaBinomial": (4, 2.5, 0.7), "Poisson": (1.9,), "Geometric": (0.3,),
    "NegativeBinomial": (2.5, 0.3), "DiscreteUniform": (1, 3),
}  # fmt: skip

FORMS = [
    (forms.NORMAL, (0.7, 1.9), stats.norm(0.7, 1.9)),
    (forms.LOG_NORMAL, (0.7, 0.9), stats.lognorm(0.9, 0, np.exp(0.7))),
    (forms.STUDENT_T, (3.5, 0.7, 1.9), stats.t(3.5, 0.7, 1.9)),
    (forms.BETA, (2.5, 0.7), stats.beta(2.5, 0.7)),
    (forms.GAMMA, (0.4, 1.9), stats.gamma(0.4, 0, 1 / 1.9)),
    (forms.GAMMA, (4000, 1.9), stats.gamma(4000, 0, 1 / 1.9)),
    (forms.INVERSE_GAMMA, (2.5, 1.9), stats.invgamma(2.5, 0, 1.9)),
    (forms.POWER_GAMMA, (2.5, 4, -2), stats.gengamma(2.5, -2, 0, 2)),
    (forms.POWER_GAMMA, (2.5, 4, 2), stats.gengamma(2.5, 2, 0, 0.5)),
    (forms.PARETO, (2.5, 0.4), stats.pareto(2.5, 0, 0.4)),
    (forms.POWER, (2.5, 3), stats.powerlaw(2.5, 0, 3)),
    (forms.UNIFORM, (0.2, 2.5), stats.uniform(0.2, 2.3)),
    (forms.BETA_PRIME, (2.5, 3.5, 1.9), stats.betaprime(2.5, 3.5, 0, 1.9)),
    (forms.BINOMIAL, (40, 0.3), stats.binom(40, 0.3)),
    (forms.POISSON, (1900,), stats.poisson(1900)),
    (forms.NEGATIVE_BINOMIAL, (7.5, 2.5), stats.nbinom(2.5, 0.25)),
    (forms.BETA_BINOMIAL, (40, 2.5, 0.7), stats.betabinom(40, 2.5, 0.7)),
    (forms.BETA_NEGATIVE_BINOMIAL, (3, 4.5, 2.5), stats.betanbinom(3, 4.5, 2.5)),
    (forms.moved(forms.GAMMA), (1, 2, 2.5, 1), stats.gamma(2.5, 1, 2)),
]


@pytest.mark.parametrize("unknown", [False, True])
@pytest.mark.parametrize("name", PARAMETERS)
def test_a_spelled_density_is_scipys(name, unknown):
    family = FAMILIES[name]
    given = {f"p{i}": np.array(float(p)) for i, p in enumerate(PARAMETERS[name])}
    law = Law(family, tuple(g.unknown(key, ()) if unknown else g.number(p) for key, p in given.items()))
    x = g.data([-1, 0, 1, 2, 3, 5] if family.discrete else [-1.2, 0.1, 0.5, 0.9, 2.2, 7])
    own, scipys = g.evaluate([formula(law, x, {}).whole(), law.log_density(x)], given)
    assert own == pytest.approx(scipys, rel=1e-12)


@pytest.mark.parametrize(("form", "parameters", "expected"), FORMS, ids=[row[0].name for row in FORMS])
def test_a_closed_form_is_scipys(form, parameters, expected):
    marginal = Mixture((Part(form, tuple(map(g.number, parameters))),))
    levels = np.array([0.001, 0.3, 0.77, 0.999])
    x = np.append(expected.ppf(levels), -3)
    assert marginal.ppf(levels) == pytest.approx(x[:-1], rel=1e-9)
    assert marginal.ppf([0, 1]) == pytest.approx(expected.support())
    assert marginal.cdf(x) == pytest.approx(expected.cdf(x), rel=1e-9)
    density = "pmf" if form.discrete else "pdf"
    assert getattr(marginal, density)(x) == pytest.approx(getattr(expected, density)(x), rel=1e-9)
    assert (marginal.mean(), marginal.var()) == pytest.approx(expected.stats(), rel=1e-9)


def test_a_rising_factorial_keeps_its_digits():
    for a in (1e-100, 0.3, 299, 301, 1e9, 1e100):
        assert forms.log_rising(np.array(a), np.array(7.0)) == pytest.approx(np.log(a + np.arange(7)).sum(), rel=1e-12)
