"""Every spelling of every family against SciPy: our density, PyMC's, the tails and random draws."""

import numpy as np
import pytensor
import pytest
from scipy import special, stats

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.families import FAMILIES
from bayes_pp.mcmc import lowering
from bayes_pp.mcmc.pymc_model import to_pymc
from bayes_pp.model import forward

DRAWS = 20_000
# The Dvoretzky-Kiefer-Wolfowitz bound, which a right law exceeds once in a million.
CDF_GAP = np.sqrt(np.log(2e6) / (2 * DRAWS))


def chances(p, first=0):
    return stats.rv_discrete(values=(first + np.arange(len(p)), np.array(p) / np.sum(p)))


def zeros(base, p_zero, hurdle=False):
    p = base.pmf(np.arange(400))
    p[0] *= not hurdle
    return chances((1 - p_zero) * p / p.sum() + p_zero * (np.arange(400) == 0))


def levels(cdf):
    return chances(np.diff([0, *cdf(np.array([-0.7, 0.4, 1.9]) - 0.6), 1]))


class Scalar:
    """One of SciPy's newer distributions, with the names of the older ones."""

    def __init__(self, law):
        self.logpdf, self.cdf, self.sf, self.ppf = law.logpdf, law.cdf, law.ccdf, law.icdf


SINGLE = {
    "Normal(1.5, sd=2.5)": stats.norm(1.5, 2.5),
    "Normal(mu=1.5, sigma=2.5)": stats.norm(1.5, 2.5),
    "Normal(1.5, var=6.25)": stats.norm(1.5, 2.5),
    "Normal(1.5, precision=0.16)": stats.norm(1.5, 2.5),
    "StudentT(4.5, 1.5, scale=2.5)": stats.t(4.5, 1.5, 2.5),
    "Cauchy(1.5, 2.5)": stats.cauchy(1.5, 2.5),
    "Laplace(1.5, scale=2.5)": stats.laplace(1.5, 2.5),
    "Logistic(1.5, 2.5)": stats.logistic(1.5, 2.5),
    "SkewNormal(1.5, scale=2.5, skew=-3)": stats.skewnorm(-3, 1.5, 2.5),
    "Gumbel(1.5, 2.5)": stats.gumbel_r(1.5, 2.5),
    "Flat(lower=-2, upper=3)": stats.uniform(-2, 5),
    "HalfNormal(scale=2.5)": stats.halfnorm(0, 2.5),
    "HalfCauchy(2.5)": stats.halfcauchy(0, 2.5),
    "HalfStudentT(4.5, scale=2.5)": Scalar(abs(2.5 * stats.make_distribution(stats.t)(df=4.5))),
    "LogNormal(0.7, sdlog=0.5)": stats.lognorm(0.5, scale=np.exp(0.7)),
    "LogNormal(0.7, varlog=0.25)": stats.lognorm(0.5, scale=np.exp(0.7)),
    "LogNormal(0.7, precisionlog=4)": stats.lognorm(0.5, scale=np.exp(0.7)),
    "Exponential(rate=2.5)": stats.expon(scale=0.4),
    "Exponential(scale=2.5)": stats.expon(scale=2.5),
    "Gamma(3.5, rate=2.5)": stats.gamma(3.5, scale=0.4),
    "Gamma(3.5, scale=2.5)": stats.gamma(3.5, scale=2.5),
    "Gamma(3.5, mean=7)": stats.gamma(3.5, scale=2),
    "InverseGamma(3.5, scale=2.5)": stats.invgamma(3.5, scale=2.5),
    "ChiSquared(5)": stats.chi2(5),
    "ScaledInverseChiSquared(5, var=3)": stats.invgamma(2.5, scale=7.5),
    "Weibull(shape=1.7, scale=2.5)": stats.weibull_min(1.7, scale=2.5),
    "Wald(1.5, shape=2.5)": stats.invgauss(1.5 / 2.5, scale=2.5),
    "Pareto(shape=3.5, minimum=2.5)": stats.pareto(3.5, scale=2.5),
    "Uniform(-2, 3)": stats.uniform(-2, 5),
    "Beta(2.5, 4)": stats.beta(2.5, 4),
    "Beta(mean=0.3, concentration=8)": stats.beta(2.4, 5.6),
    "Triangular(lower=-2, mode=2, upper=3)": stats.triang(0.8, -2, 5),
    "VonMises(0.001, concentration=2.5)": stats.vonmises(2.5, 0.001),
    "Bernoulli(0.3)": stats.bernoulli(0.3),
    "Bernoulli(logit=-0.8)": stats.bernoulli(special.expit(-0.8)),
    "Binomial(12, 0.3)": stats.binom(12, 0.3),
    "Binomial(12, logit=-0.8)": stats.binom(12, special.expit(-0.8)),
    "BetaBinomial(12, 2.5, 4)": stats.betabinom(12, 2.5, 4),
    "BetaBinomial(12, mean=0.3, concentration=8)": stats.betabinom(12, 2.4, 5.6),
    "Poisson(4.5)": stats.poisson(4.5),
    "Poisson(log_rate=1.7)": stats.poisson(np.exp(1.7)),
    "Geometric(0.2)": stats.geom(0.2),
    "NegativeBinomial(successes=3.5, p=0.4)": stats.nbinom(3.5, 0.4),
    "NegativeBinomial(mean=6, shape=2)": stats.nbinom(2, 0.25),
    "DiscreteUniform(-2, 7)": stats.randint(-2, 8),
    "Hypergeometric(population=20, marked=14, draws=9)": stats.hypergeom(20, 14, 9),
    "ZeroInflatedPoisson(4.5, p_zero=0.2)": zeros(stats.poisson(4.5), 0.2),
    "ZeroInflatedPoisson(log_rate=1.7, p_zero=0.2)": zeros(stats.poisson(np.exp(1.7)), 0.2),
    "ZeroInflatedBinomial(12, 0.3, p_zero=0.2)": zeros(stats.binom(12, 0.3), 0.2),
    "ZeroInflatedBinomial(12, logit=-0.8, p_zero=0.2)": zeros(stats.binom(12, special.expit(-0.8)), 0.2),
    "ZeroInflatedNegativeBinomial(successes=3.5, p=0.4, p_zero=0.2)": zeros(stats.nbinom(3.5, 0.4), 0.2),
    "ZeroInflatedNegativeBinomial(mean=6, shape=2, p_zero=0.2)": zeros(stats.nbinom(2, 0.25), 0.2),
    "HurdlePoisson(2.5, p_zero=0.2)": zeros(stats.poisson(2.5), 0.2, hurdle=True),
    "HurdlePoisson(log_rate=0.7, p_zero=0.2)": zeros(stats.poisson(np.exp(0.7)), 0.2, hurdle=True),
    "HurdleNegativeBinomial(successes=3.5, p=0.4, p_zero=0.2)": zeros(stats.nbinom(3.5, 0.4), 0.2, hurdle=True),
    "HurdleNegativeBinomial(mean=6, shape=2, p_zero=0.2)": zeros(stats.nbinom(2, 0.25), 0.2, hurdle=True),
    "Categorical([0.2, 0.5, 0.3])": chances([0.2, 0.5, 0.3]),
    "Categorical(logit=[0.3, -0.4, 1.2])": chances(np.exp([0.3, -0.4, 1.2])),
    "Table({0: 0.2, 1: 0.5, 2: 0.3})": chances([0.2, 0.5, 0.3]),
    "OrderedLogistic(0.6, [-0.7, 0.4, 1.9])": levels(stats.logistic.cdf),
    "OrderedProbit(0.6, [-0.7, 0.4, 1.9])": levels(stats.norm.cdf),
    "Density(y^1.5 * exp(-2 * y), lower=0)": stats.gamma(2.5, scale=0.5),
    "Mixture([0.3, 0.7], [Normal(-2, sd=0.5), Normal(1.5, sd=2.5)])": Scalar(
        stats.Mixture([stats.Normal(mu=-2.0, sigma=0.5), stats.Normal(mu=1.5, sigma=2.5)], weights=[0.3, 0.7])
    ),
}

MEAN, COV = np.array([1.5, -2]), np.array([[4, -1.5], [-1.5, 2.25]])
P = np.array([0.2, 0.5, 0.3])


class Normal:
    """A linear map of independent Normals. SciPy's density is taken on its support, as ours is."""

    def __init__(self, mean, matrix):
        law = stats.multivariate_normal(mean, np.dot(matrix, np.transpose(matrix)), allow_singular=True)
        self.logpdf, self.mean, self.matrix = law.logpdf, mean, matrix

    def rvs(self, size, random_state):
        return self.mean + random_state.normal(size=(size, len(self.mean))) @ self.matrix.T


def autoregression(coefficients, sd, intercept, start, start_sd, length=4):
    lags = len(coefficients)
    later = np.arange(length) >= lags
    steps = np.linalg.inv(
        np.eye(length) - sum(c * np.eye(length, k=-k - 1) for k, c in enumerate(coefficients)) * later[:, None]
    )
    return Normal(steps @ np.where(later, intercept, start), steps * np.where(later, sd, start_sd))


class Lkj:
    """Of three variables, by their partial correlations, which are independent and Beta."""

    def __init__(self, eta):
        self.first, self.last = (stats.beta(a, a, -1, 2) for a in (eta + 0.5, eta))

    def logpdf(self, x):
        a, b = x[0, 1], x[0, 2]
        room = np.sqrt((1 - a * a) * (1 - b * b))
        return self.first.logpdf([a, b]).sum() + self.last.logpdf((x[1, 2] - a * b) / room) - np.log(room)

    def rvs(self, size, random_state):
        a, b, partial = (law.rvs(size, random_state) for law in (self.first, self.first, self.last))
        c, one = a * b + partial * np.sqrt((1 - a * a) * (1 - b * b)), np.ones(size)
        return np.array([[one, a, b], [a, one, c], [b, c, one]]).T


class DirichletMultinomial:
    def __init__(self, n, concentration):
        self.n, self.concentration = n, concentration
        self.logpmf = stats.dirichlet_multinomial(concentration, n).logpmf

    def rvs(self, size, random_state):
        return random_state.multinomial(self.n, random_state.dirichlet(self.concentration, size))


JOINT = {
    "Dirichlet([2.5, 0.7, 4])": stats.dirichlet([2.5, 0.7, 4]),
    "Multinomial(9, [0.2, 0.5, 0.3])": stats.multinomial(9, P),
    "Multinomial(9, logit=[0.3, -0.4, 1.2])": stats.multinomial(9, special.softmax([0.3, -0.4, 1.2])),
    "DirichletMultinomial(9, [2.5, 0.7, 4])": DirichletMultinomial(9, [2.5, 0.7, 4]),
    f"MvNormal([1.5, -2], cov={COV.tolist()})": stats.multivariate_normal(MEAN, COV),
    f"MvNormal([1.5, -2], precision={np.linalg.inv(COV).tolist()})": stats.multivariate_normal(MEAN, COV),
    "MvNormal([1.5, -2], sd=[2, 1.5], corr=[[1, -0.5], [-0.5, 1]])": stats.multivariate_normal(MEAN, COV),
    f"MvStudentT(4.5, [1.5, -2], scale={COV.tolist()})": stats.multivariate_t(MEAN, COV, 4.5),
    "ZeroSumNormal(sd=2.5, size=3)": Normal(np.zeros(3), 2.5 * (np.eye(3) - 1 / 3)),
    "LKJ(2.5, size=3)": Lkj(2.5),
    f"Wishart(4.5, scale={COV.tolist()})": stats.wishart(4.5, COV),
    f"InverseWishart(4.5, scale={COV.tolist()})": stats.invwishart(4.5, COV),
    f"GaussianProcess([1.5, -2], cov={COV.tolist()})": stats.multivariate_normal(MEAN, COV),
    "RandomWalk(sd=0.5, drift=0.3, start=2, start_sd=3, size=4)": autoregression([1], 0.5, 0.3, 2, 3),
    "RandomWalk(sd=0.5, drift=0.3, start=2, size=4)": autoregression([1], 0.5, 0.3, 2.3, 0.5),
    "Autoregression([0.6, -0.3], sd=0.5, intercept=0.4, start=2, start_sd=3, size=4)": autoregression(
        [0.6, -0.3], 0.5, 0.4, 2, 3
    ),
    "Autoregression(0.6, sd=0.4, intercept=0.8, size=4)": autoregression([0.6], 0.4, 0.8, 2, 0.5),
}
ROWS = SINGLE | JOINT


def bound(written):
    return bp.Model(f"y ~ {written}")._bind({})


def log_density(reference, x):
    return (getattr(reference, "logpmf", None) if is_discrete(reference) else reference.logpdf)(x)


def is_discrete(reference):
    law = getattr(reference, "dist", reference)
    return hasattr(law, "logpmf") and not isinstance(law, stats.rv_continuous)


def points(written):
    if written in JOINT:
        return JOINT[written].rvs(size=3, random_state=np.random.default_rng(0))
    return np.asarray(SINGLE[written].ppf(np.array([0.02, 0.3, 0.6, 0.97])), dtype=float)


def both(nodes, shape, xs):
    """Graphs in `y` at each point: by SciPy, and by PyMC."""
    y = pytensor.tensor.tensor("y", shape=shape)
    tensors = lowering.translate(nodes, lambda node, dtype: lowering.constant(node, dtype) if node.is_constant else y)
    function = pytensor.function([y], tensors, mode=pytensor.compile.Mode("py", None), on_unused_input="ignore")
    with np.errstate(all="ignore"):
        return [
            np.array([run(np.asarray(x, dtype=float)) for x in xs]).T
            for run in (lambda x: g.evaluate(nodes, {"y": x}), function)
        ]


def test_every_spelling_has_a_row():
    parsed = (bp.Model(f"y ~ {written}")._program.statements[0].distribution for written in ROWS)
    covered = {(part.family.name, part.spelling.signature) for part in parsed}
    assert covered == {(name, s.signature) for name, family in FAMILIES.items() for s in family.spellings}


@pytest.mark.parametrize("written", ROWS)
def test_density(written):
    model, xs = bound(written), points(written)
    for (found,) in both([model.log_prior()], model.unknowns["y"].shape, xs):
        assert found == pytest.approx([float(log_density(ROWS[written], x)) for x in xs], rel=1e-6)


@pytest.mark.parametrize("written", SINGLE)
def test_no_density_outside_the_support(written):
    model = bound(written)
    ends = zip(model.unknowns["y"].law.bounds(), (-1, 1), strict=True)
    outside = [end.array + step for end, step in ends if end is not None]
    if not outside:
        assert np.isfinite(log_density(SINGLE[written], np.array([-10, 10]))).all()
    for x in outside:
        assert written.startswith("VonMises") or log_density(SINGLE[written], x) == -np.inf
        assert np.ravel(both([model.log_prior()], (), [x])).tolist() == [-np.inf] * 2


@pytest.mark.parametrize("written", SINGLE)
def test_observed_in_a_pymc_model(written):
    xs = points(written)
    model = to_pymc(bp.Model(f"u ~ Flat()\nobserve y ~ {written}")._bind({"y": xs}))
    found = model.compile_logp(mode=pytensor.compile.Mode("py", "fast_compile"))({"u": 0.0})
    assert found == pytest.approx(log_density(SINGLE[written], xs).sum(), rel=1e-6)


def has_cdf(law):
    return law.family.has_cdf and all(map(has_cdf, law.components))


WITH_TAILS = [written for written in SINGLE if has_cdf(bound(written).unknowns["y"].law)]


@pytest.mark.parametrize("written", WITH_TAILS)
def test_tails(written):
    reference, variable, xs = SINGLE[written], bound(written).unknowns["y"], points(written)
    law, y, step = variable.law, variable.node, is_discrete(reference)
    masses = [law.log_mass(None, y), law.log_mass(y, None), law.log_mass(y, y + 1)]
    expected = [reference.cdf(xs), reference.sf(xs - step), reference.cdf(xs + 1) - reference.cdf(xs - step)]
    for found in both(masses, (), xs):
        assert np.exp(found) == pytest.approx(np.array(expected), rel=1e-6)


@pytest.mark.parametrize("written", [w for w in WITH_TAILS if hasattr(SINGLE[w], "dist")])
def test_a_value_censored_far_out_keeps_its_digits(written):
    reference, variable = SINGLE[written], bound(written).unknowns["y"]
    x = reference.median()
    while reference.sf(x) > 1e-25 and reference.sf(2 * x + 2) > 0:
        x = 2 * x + 2
    for found in both([variable.law.log_mass(variable.node, None)], (), [x]):
        assert found.item() == pytest.approx(np.log(reference.sf(x - is_discrete(reference))), rel=1e-6)


@pytest.mark.parametrize(
    "written",
    [w for w in WITH_TAILS if "lower=" not in w and not w.startswith("Uniform") and not w.startswith("DiscreteU")],
)
def test_truncation(written):
    reference, (_, low, high, beyond) = SINGLE[written], points(written)
    model = bound(f"{written[:-1]}, lower={low}, upper={high})")
    below = reference.cdf(low - is_discrete(reference))
    mass = reference.cdf(high) - below
    xs = np.array([low, high, beyond + 1])
    for (found,) in both([model.log_prior()], (), xs):
        assert found == pytest.approx([*(log_density(reference, xs[:2]) - np.log(mass)), -np.inf], rel=1e-6, abs=1e-12)
    drawn = forward.draw(model.unknowns["y"], {}, DRAWS, np.random.default_rng(0))
    assert low <= drawn.min() <= drawn.max() <= high
    assert cdf_gap(drawn, lambda x: (reference.cdf(x) - below) / mass) < CDF_GAP


@pytest.mark.parametrize("formula", ["sqrt(1 - y^2)", "where(abs(y) < 1, sqrt(1 - y^2), 0)"])
def test_a_formula_with_no_density_in_places_leaves_the_other_components(formula):
    model, xs = bound(f"Mixture([0.3, 0.7], [Density({formula}), Normal(-2, sd=1)])"), np.array([-3, 0.5, 2])
    for (found,) in both([model.log_prior()], (), xs):
        assert np.exp(found) == pytest.approx(0.3 * stats.semicircular.pdf(xs) + 0.7 * stats.norm.pdf(xs, -2))


def cdf_gap(drawn, cdf):
    at = np.quantile(drawn, np.linspace(0.01, 0.99, 25), method="lower")
    return np.abs((drawn[:, None] <= at).mean(axis=0) - cdf(at)).max()


@pytest.mark.parametrize("written", SINGLE)
def test_draws(written):
    drawn = forward.draw(bound(written).unknowns["y"], {}, DRAWS, np.random.default_rng(0))
    assert cdf_gap(drawn, SINGLE[written].cdf) < CDF_GAP


@pytest.mark.parametrize("written", JOINT)
def test_joint_draws(written):
    rng = np.random.default_rng(0)
    drawn = forward.draw(bound(written).unknowns["y"], {}, DRAWS, rng).reshape(DRAWS, -1)
    expected = JOINT[written].rvs(size=DRAWS, random_state=rng).reshape(DRAWS, -1)
    # Two laws are the same if all their projections are.
    for direction in rng.normal(size=(6, drawn.shape[1])):
        ordered = np.sort(expected @ direction)
        assert cdf_gap(drawn @ direction, lambda x, o=ordered: np.searchsorted(o, x + 1e-9) / DRAWS) < 2 * CDF_GAP


def test_the_draws_test_rejects_a_variance_read_as_an_sd():
    drawn = forward.draw(bound("Normal(0, var=1.44)").unknowns["y"], {}, DRAWS, np.random.default_rng(0))
    assert cdf_gap(drawn, stats.norm(0, 1.44).cdf) > CDF_GAP
