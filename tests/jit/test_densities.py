"""PyMC's densities, as it builds them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

ROWS = 37
REAL, POSITIVE = np.linspace(-2, 2.5, ROWS), np.linspace(0.1, 4, ROWS)
UNIT, COUNTS = np.linspace(0.02, 0.98, ROWS), np.arange(ROWS) % 4
SHARES = np.column_stack([UNIT / 3, 1 - UNIT, 2 * UNIT / 3])
TALLIES = np.column_stack([COUNTS, 4 - COUNTS, np.ones(ROWS, int)])


class Parameters:
    def __init__(self, graph):
        x = graph.point
        self.eta = x[0] + x[1] * graph.data(np.cos(np.arange(ROWS)))
        self.a, self.b, self.rate, self.p = pt.exp(x[2]), pt.exp(x[3]), pt.exp(self.eta), pt.sigmoid(self.eta)
        self.vector, self.cuts = x[4:7], pt.exp(x[4:7]).cumsum()
        self.shares = pt.special.softmax(self.eta[:, None] * self.vector, axis=-1)
        factor = x[:9].reshape((3, 3))
        self.cov = factor @ factor.T + pt.eye(3)
        scale = pt.sqrt(pt.diagonal(self.cov))
        self.corr = self.cov / scale / scale[:, None]


FAMILIES = {
    "Normal": (lambda q: {"mu": q.eta, "sigma": q.a}, REAL),
    "StudentT": (lambda q: {"nu": q.b, "mu": q.eta, "sigma": q.a}, REAL),
    "Cauchy": (lambda q: {"alpha": q.eta, "beta": q.a}, REAL),
    "Laplace": (lambda q: {"mu": q.eta, "b": q.a}, REAL),
    "Logistic": (lambda q: {"mu": q.eta, "s": q.a}, REAL),
    "SkewNormal": (lambda q: {"mu": q.eta, "sigma": q.a, "alpha": q.b}, REAL),
    "Gumbel": (lambda q: {"mu": q.eta, "beta": q.a}, REAL),
    "VonMises": (lambda q: {"mu": q.eta, "kappa": q.a}, REAL),
    "HalfNormal": (lambda q: {"sigma": q.rate}, POSITIVE),
    "HalfCauchy": (lambda q: {"beta": q.rate}, POSITIVE),
    "HalfStudentT": (lambda q: {"nu": q.a, "sigma": q.rate}, POSITIVE),
    "LogNormal": (lambda q: {"mu": q.eta, "sigma": q.a}, POSITIVE),
    "Exponential": (lambda q: {"lam": q.rate}, POSITIVE),
    "Gamma": (lambda q: {"alpha": q.a, "beta": q.rate}, POSITIVE),
    "InverseGamma": (lambda q: {"alpha": q.a, "beta": q.rate}, POSITIVE),
    "Weibull": (lambda q: {"alpha": q.a, "beta": q.rate}, POSITIVE),
    "Pareto": (lambda q: {"alpha": q.a, "m": q.p / 10}, POSITIVE),
    "Wald": (lambda q: {"mu": q.rate, "lam": q.a}, POSITIVE),
    "Uniform": (lambda q: {"lower": -q.rate, "upper": 1 + q.a}, UNIT),
    "Triangular": (lambda q: {"lower": -q.a, "c": q.p, "upper": 1 + q.b}, UNIT),
    "Beta": (lambda q: {"alpha": q.rate, "beta": q.a}, UNIT),
    "Bernoulli": (lambda q: {"p": q.p}, COUNTS % 2),
    "Binomial": (lambda q: {"n": 5, "p": q.p}, COUNTS),
    "BetaBinomial": (lambda q: {"n": 5, "alpha": q.rate, "beta": q.a}, COUNTS),
    "Poisson": (lambda q: {"mu": q.rate}, COUNTS),
    "Geometric": (lambda q: {"p": q.p}, COUNTS + 1),
    "NegativeBinomial": (lambda q: {"mu": q.rate, "alpha": q.a}, COUNTS),
    "DiscreteUniform": (lambda q: {"lower": 0, "upper": 5 + q.a.astype("int64")}, COUNTS),
    "HyperGeometric": (lambda q: {"N": 20 + q.a.astype("int64"), "k": 8, "n": 6}, COUNTS),
    "Categorical": (lambda q: {"p": q.shares}, COUNTS % 3),
    "OrderedLogistic": (lambda q: {"eta": q.eta, "cutpoints": q.cuts}, COUNTS),
    "OrderedProbit": (lambda q: {"eta": q.eta, "cutpoints": q.cuts}, COUNTS),
    "Dirichlet": (lambda q: {"a": pt.exp(q.vector)}, SHARES),
    "Multinomial": (lambda q: {"n": 5, "p": q.shares}, TALLIES),
    "DirichletMultinomial": (lambda q: {"n": 5, "a": q.shares * q.a}, TALLIES),
    "MvNormal": (lambda q: {"mu": q.vector, "cov": q.cov}, SHARES),
    "MvStudentT": (lambda q: {"nu": q.a, "mu": q.vector, "scale": q.cov}, SHARES),
    "ZeroSumNormal": (lambda q: {"sigma": q.a, "shape": ROWS}, lambda q: q.eta - q.eta.mean()),
    "Wishart": (lambda q: {"nu": 3 + q.a, "V": q.corr}, lambda q: q.cov),
    "LKJCorr": (lambda q: {"n": 3, "eta": q.a}, lambda q: pt.linalg.cholesky(q.corr)),
}
CENSORED = "Normal Cauchy Laplace Logistic Gumbel HalfNormal HalfCauchy LogNormal Exponential Weibull Pareto Wald"


def term(graph, name, function=pm.logp, values=None):
    arguments, observed = FAMILIES[name]
    parameters = Parameters(graph)
    value = observed(parameters) if callable(observed) else graph.data(observed if values is None else values)
    return function(getattr(pm, name).dist(**arguments(parameters)), value)


@pytest.mark.parametrize("name", FAMILIES)
def test_density_and_gradient(graph_of, rng, name):
    graph = graph_of(9)
    graph.check(term(graph, name), rng.normal(size=9) / 2)


@pytest.mark.parametrize("name", [*CENSORED.split(), "Uniform", "Triangular", "Geometric"])
def test_both_tails(graph_of, rng, name):
    graph = graph_of(9)
    graph.check_gradient(
        (term(graph, name, pm.logcdf) + 2 * term(graph, name, pm.logccdf)).sum(), rng.normal(size=9) / 2
    )


@pytest.mark.parametrize("name", [name for name, (_, value) in FAMILIES.items() if np.ndim(value) == 1])
def test_values_at_and_beyond_the_edge_of_the_support(graph_of, rng, name):
    whole = FAMILIES[name][1].dtype.kind == "i"
    values = np.resize([-1, 0, 1, 5, 6, 1000] if whole else [-1, 0, 1, 1e-310, 1e30, np.inf, -np.inf, np.nan], ROWS)
    graph, at = graph_of(9), rng.normal(size=9) / 2
    density = term(graph, name, values=values)
    np.testing.assert_allclose(graph.outputs([density])(at)[0], graph.expected([density], at)[0][0], rtol=1e-10)


@pytest.mark.parametrize(
    ("family", "mean"),
    [(pm.Poisson, {"mu": None}), (pm.Gamma, {"beta": None, "alpha": 2.5}), (pm.StudentT, {"mu": None, "nu": 4})],
)
def test_censoring_with_incomplete_functions(graph_of, family, mean):
    graph = graph_of(1)
    arguments = {name: pt.exp(graph.point[0]) if value is None else value for name, value in mean.items()}
    graph.check_gradient(pm.logcdf(family.dist(**arguments), graph.data(COUNTS + 1)).sum(), [0.3])


@pytest.mark.parametrize("rows", [1, 7, 300])
@pytest.mark.parametrize("gathered", [False, True])
@pytest.mark.parametrize("eta", [-800.0, 800.0])
def test_extreme_linear_predictors(graph_of, rows, gathered, eta):
    graph = graph_of(9)
    x = graph.point[0]

    def linked(link):
        return link(x + graph.data(np.zeros(40)))[graph.data(np.arange(rows) % 40)] if gathered else link(x)

    def counts(value):
        return graph.data(np.full(rows, value))

    def logits(eta):
        return pt.special.softmax(pt.stack([eta, 0 * eta, -eta], axis=-1), axis=-1)

    high = float(eta > 0)
    cases = [
        (pm.Bernoulli.dist(linked(pt.sigmoid)), counts(int(eta < 0)), -800, 1 - 2 * high),
        (pm.Binomial.dist(5, linked(pt.sigmoid)), counts(2), np.log(10) - 800 * (2 + high), 2 - 5 * high),
        (pm.Poisson.dist(linked(lambda x: pt.exp(-abs(x)))), counts(2), -1600 - np.log(2), 2 - 4 * high),
        (pm.NegativeBinomial.dist(mu=linked(pt.exp), alpha=1), counts(2), -800 * (2 - high), 2 - 3 * high),
        (pm.Categorical.dist(linked(logits)), counts(1), -800, 1 - 2 * high),
    ]
    for distribution, observed, value, slope in cases:
        found, slopes = graph.gradient(pm.logp(distribution, observed).mean())(np.full(9, eta))
        np.testing.assert_allclose([found, slopes[0]], [value, slope], rtol=1e-12)


def test_other_spellings_of_stable_logarithms(graph_of):
    graph = graph_of(2)
    x = graph.point[0]
    outputs = [
        pt.log1p(-pt.sigmoid(x)),
        pt.log(1 - 1 / (1 + pt.exp(-x))),
        -pt.log(1 + pt.exp(x)),
        -pt.log(pt.exp(x) + pt.exp(-x)),
        -pt.log(pt.exp(graph.point + graph.data(np.zeros((20, 1)))).mean(0))[0],
        pt.log(3 * pt.exp(-x)[None] / 3)[0],
    ]
    for output in outputs:
        value, slopes = graph.gradient(output)([800.0, 0.0])
        np.testing.assert_allclose([value, *slopes], [-800, -1, 0], rtol=1e-14)
    (tail,) = graph.outputs([pt.log(pt.erfc(x / np.sqrt(2)))])([800.0, 0.0])
    assert tail == pytest.approx(np.log(2) + special.log_ndtr(-800), rel=1e-14)


@pytest.mark.parametrize("rows", [1, 300])
def test_a_failed_check_gives_minus_infinity(graph_of, rows):
    graph = graph_of(2)
    scales = graph.point[1] + graph.data(np.arange(rows))
    density = pm.logp(pm.Normal.dist(graph.point[0], scales), graph.data(np.zeros(rows)))
    for scale in (-0.5, 0.0, np.nan):
        assert (graph.outputs([density])([1.0, scale])[0] == -np.inf).all()
        np.testing.assert_equal(graph.gradient(2 * density.sum())([1.0, scale]), [-np.inf, [0, 0]])


def test_a_component_that_fails_its_check_drops_out_of_a_mixture(graph_of):
    graph = graph_of(2)
    parts = [pm.logp(pm.Normal.dist(0, graph.point[at]), graph.data(REAL)) for at in range(2)]
    value, slopes = graph.gradient(pt.logsumexp(pt.stack(parts), axis=0).sum())([1.0, 0.0])
    np.testing.assert_allclose([value, *slopes], [stats.norm.logpdf(REAL).sum(), (REAL**2 - 1).sum(), 0])


@pytest.mark.parametrize("rows", [2, 300])
def test_the_branch_not_taken_leaves_the_gradient_alone(graph_of, rows):
    graph = graph_of(2)
    a, b = graph.point
    y = graph.data(np.resize([4.0, np.nan], rows))
    value = pt.switch(pt.isnan(y), a, pt.sqrt(a * y)) + pt.switch(b > 0, pt.sqrt(b) * y, 3 * b)
    np.testing.assert_allclose(graph.gradient(value.mean())([1.0, -1.0])[1], [1, 3])
