"""Every rewrite leaves the density as written: PyMC's compiled graph against SciPy's, a Jacobian and a plain sum."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.mcmc.frames import Frame
from bayes_pp.mcmc.modes import Overlay
from bayes_pp.mcmc.reduction import reduce
from bayes_pp.mcmc.ridges import Ridge, Ridges
from bayes_pp.mcmc.samplers import discrete_log_evidence
from bayes_pp.mcmc.sections import Section
from bayes_pp.mcmc.survey import Survey
from bayes_pp.mcmc.target import target_of
from bayes_pp.mcmc.transforms import stretched
from bayes_pp.mcmc.warps import Warp
from bayes_pp.model.bound import log_total

seeded = settings(max_examples=5, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 2**32 - 1)
SCALE = "s ~ HalfNormal(scale=2); "


def bind(text, data):
    return bp.Model(text.replace("; ", "\n"))._bind(data)


def table(rng, rows):
    return {
        "x": rng.normal(size=rows),
        "t": np.arange(rows),
        "flag": np.arange(rows) % 2,
        "g": np.arange(rows) % 3,
        "y": rng.normal(1, 2, rows),
        "positive": 1 + rng.gamma(2, size=rows),
        "count": rng.poisson(2, rows).clip(0, 6),
        "X": rng.normal(size=(rows, 3)),
    }


# The model, and a word of the note that says the rewrite was made.
REWRITES = {
    "normal layer": (SCALE + "m ~ Normal(1, sd=2); a[g] ~ Normal(m, sd=s); observe y ~ Normal(a[g], sd=2)", "Centred"),
    "student layer": (SCALE + "a[g] ~ StudentT(4, 1, scale=s); observe count ~ Poisson(exp(a[g]))", "Centred"),
    "lognormal layer": (SCALE + "a[g] ~ LogNormal(1, sdlog=s); observe count ~ Poisson(a[g])", "Centred"),
    "gamma layer": (SCALE + "a[g] ~ Gamma(s, rate=2); observe count ~ Poisson(a[g])", "Centred"),
    "beta layer": (SCALE + "a[g] ~ Beta(s, 2 * s); observe count ~ Binomial(6, a[g])", "Centred"),
    "non-centred by hand": (SCALE + "e[g] ~ Normal(0, sd=1); observe y ~ Normal(1 + s * e[g], sd=2)", "Centred"),
    "shared noise": (SCALE + "n ~ Gamma(2, rate=1); a[g] ~ Normal(0, sd=s); observe y ~ Normal(a[g], sd=n)", "Centred"),
    "coefficients": (SCALE + "b ~ Normal(1, sd=s, size=3); observe y ~ Normal(X @ b, sd=2)", "Centred"),
    "vectors": (
        "s ~ HalfNormal(scale=1, size=2); a[g] ~ MvNormal([1, 2], sd=s, corr=[[1, 0.4], [0.4, 1]]); "
        "observe y ~ Normal(a[g, 0] + a[g, 1] * x, sd=2)",
        "Centred",
    ),
    "process": (
        SCALE + "f ~ GaussianProcess(1, cov=matern32(t, sd=s, length=2)); observe count ~ Poisson(exp(f))",
        "Centred",
    ),
    "series": (SCALE + "h[t] ~ RandomWalk(sd=s, start=1, start_sd=2); observe y ~ Normal(h[t], sd=2)", "Centred"),
    "hypothesis": (SCALE + "k ~ Categorical([0.2, 0.5, 0.3]); observe y ~ Normal(k, sd=s)", "Summed"),
    "change point": (SCALE + "c ~ DiscreteUniform(1, 5); observe count ~ Poisson(where(t < c, s, 3))", "Summed"),
    "label for each row": (SCALE + "k ~ Bernoulli(0.3, size=len(y)); observe y ~ Normal(3 * k, sd=s)", "Summed"),
    "label for each group": (SCALE + "k[g] ~ Bernoulli(0.3); observe y ~ Normal(3 * k[g], sd=s)", "Summed"),
    "selection": (SCALE + "k ~ Bernoulli(0.3, size=3); observe y ~ Normal(X @ k, sd=s)", "Summed"),
    "upper end": ("b ~ Pareto(shape=3, minimum=1); observe positive ~ Uniform(0, b)", "bounds"),
    "both ends": ("a ~ Normal(0, sd=9); b ~ Normal(0, sd=9); observe y ~ Uniform(a, b)", "bounds"),
    "minimum": ("m ~ Gamma(2, rate=1); observe positive ~ Pareto(shape=2, minimum=m)", "bounds"),
    "truncation": ("m ~ Normal(0, sd=3); observe y ~ Normal(1, sd=2, lower=m)", "bounds"),
    "ordered": ("m ~ Gamma(2, rate=1, size=3, ordered=true); observe y ~ Normal(m[g], sd=2)", ""),
}


def as_written(bound, values):
    """Summed over every state of the discrete unknowns."""
    discrete = [variable for variable in bound.unknowns.values() if variable.law.discrete]
    cells = [variable.states for variable in discrete for _ in range(variable.node.size)]
    states, start = np.array(list(product(*cells)), dtype=float), 0
    values = {name: np.repeat(value, len(states), axis=0) for name, value in values.items()}
    for variable in discrete:
        values[variable.name] = states[:, start : start + variable.node.size].reshape(-1, *variable.shape)
        start += variable.node.size
    return logsumexp(g.evaluate_draws([bound.log_prior() + bound.log_likelihood()], values, len(states))[0])


def jacobian(function, point, step=1e-6):
    shifts = step * np.eye(len(point))
    return (function(point + shifts) - function(point - shifts)) / (2 * step)


@pytest.mark.parametrize("name", REWRITES)
@seeded
@given(SEEDS)
def test_the_density_is_as_written(name, seed):
    rng, (text, word) = np.random.default_rng(seed), REWRITES[name]
    bound = bind(text, table(rng, 6))
    target = target_of(bound, plain=False)
    coordinates = target.coordinates
    assert word in " ".join(target.notes)
    layers = {key: rng.gamma(1, size=zeros.shape) for key, zeros in coordinates.uninformed().items()}
    survey = Survey.of(target, rng)
    surface = Survey(target, survey.code, layers, rng, None).surface
    point = rng.normal(size=coordinates.size) / 2

    def flat(points):
        values = coordinates.constrain(points, layers)
        return np.hstack([values[piece.name].reshape(len(points), -1) for piece in coordinates.pieces])

    values = coordinates.constrain(point[None], layers)
    (height,), (gradient,) = surface(point[None])
    assert height == pytest.approx(as_written(bound, values) + np.linalg.slogdet(jacobian(flat, point))[1], abs=1e-6)
    assert gradient == pytest.approx(jacobian(lambda points: surface(points)[0], point), rel=1e-5, abs=1e-5)
    assert coordinates.unconstrain(values, layers, 1)[0] == pytest.approx(point, abs=1e-7)


TWO = "a ~ Normal(0, sd=2); b ~ Normal(0, sd=2); "
REDUCED = [
    TWO + SCALE + "observe y ~ Normal(a + b * x, sd=s)",
    TWO + SCALE + "far = y + 1e9; observe far ~ Normal(1e9 + a + b * x, sd=s)",
    TWO + SCALE + "observe y ~ Normal(a * b - x / s, sd=s * positive)",
    SCALE + "b ~ Normal(0, sd=2, size=3); observe y ~ Normal(center(X) @ b + 2, sd=s, weights=count)",
    SCALE + "a[g] ~ Normal(0, sd=2); b[g] ~ Normal(0, sd=2); observe y ~ Normal(a[g] + b[g] * x, sd=s)",
    TWO + "s[g] ~ HalfNormal(scale=1); observe y ~ Normal(a + b * x, sd=s[g])",
    TWO + SCALE + "observe positive ~ LogNormal(a + b * x, sdlog=s)",
    TWO + "observe count ~ Poisson(positive * exp(a + b * flag))",
    TWO + "observe count ~ Binomial(6, logit=a + b * g)",
    TWO + "observe flag ~ Bernoulli(logit=a + b * g)",
    TWO + "observe positive ~ Exponential(rate=exp(a + b * g))",
    TWO + SCALE + "observe positive ~ Gamma(s, rate=exp(a + b * g))",
    TWO + SCALE + "observe count ~ NegativeBinomial(mean=exp(a + b * flag), shape=s)",
]


@pytest.mark.parametrize("text", REDUCED)
@seeded
@given(SEEDS)
def test_fewer_terms_have_the_same_total(text, seed):
    rng = np.random.default_rng(seed)
    bound = bind(text, table(rng, 300))
    reduced = reduce(bound.likelihood)
    values = {name: rng.uniform(0.3, 1.2, variable.shape) for name, variable in bound.unknowns.items()}
    written, fewer = g.evaluate([bound.log_likelihood(), log_total(reduced.factors)], values)
    assert sum(np.prod(factor.shape) for factor in reduced.factors) < 40
    # Near 1e9 the written sum has itself lost seven digits.
    assert fewer + reduced.constant == pytest.approx(written, rel=1e-7 if "1e9" in text else 1e-11)


@seeded
@given(SEEDS)
def test_a_warp_rises_through_its_quantiles_with_the_stated_jacobian(seed):
    rng = np.random.default_rng(seed)
    warp = Warp(np.cumsum(rng.lognormal(0, 1, (2, 21)), axis=1))
    assert warp(np.tile(np.arange(-10, 11)[:, None] / 2, 2)) == pytest.approx(warp.quantiles.T)
    z = rng.normal(0, 4, 3)
    (stated,) = g.evaluate([warp.nodes(g.unknown("z", (3,)))[1]], warp.settings() | {"z": z})
    assert stated == pytest.approx(np.log(np.diag(jacobian(warp, z))).sum(), abs=1e-5)


@seeded
@given(SEEDS)
def test_overlaid_modes_keep_the_total_mass_whatever_their_frames(seed):
    rng = np.random.default_rng(seed)
    survey = Survey.of(target_of(bind("m ~ Normal(1, sd=2); observe y ~ Cauchy(m, 1)", {"y": [-3, 4]}), False), rng)
    frames = tuple(Frame.of(rng.normal(0, 3, 1), rng.uniform(0.5, 2, 1), 1) for _ in range(3))
    grid = np.linspace(-60, 60, 24_001)[:, None]
    overlaid = Overlay(survey, frames, rng.normal(size=3)).density.map(grid)[0]
    assert logsumexp(overlaid) == pytest.approx(logsumexp(survey.surface(grid)[0]), abs=1e-8)


@seeded
@given(SEEDS)
def test_ridges_keep_the_total_mass_whatever_their_sections(seed):
    rng = np.random.default_rng(seed)
    survey = Survey.of(target_of(bind("a ~ Normal(0, sd=1); b ~ Normal(a^2 / 4, sd=1)", None), False), rng)

    def ridge(places):
        sections = [
            Section(t, rng.normal(0, 0.3, 1), rng.uniform(1.5, 2, (1, 1)), -((t - places.mean()) ** 2) / 2)
            for t in places
        ]
        return Ridge.through(sections, survey.target.coordinates.pieces[0].start)

    # Far enough out, the cut between two ridges costs the grid nothing.
    ridges = Ridges(survey, (ridge(np.linspace(-8, 7, 6)), ridge(np.linspace(8, 22, 4))))
    z = np.stack(np.meshgrid(np.arange(-6, 6, 0.004), np.arange(-12, 12, 0.2)), axis=-1).reshape(-1, 2)
    heights = ridges.density.map(z)[0]
    assert logsumexp(heights) + np.log(0.004 * 0.2) == pytest.approx(0, abs=1e-4)
    assert logsumexp(ridges.images(z[::97])[1], axis=1) == pytest.approx(heights[::97])


@seeded
@given(SEEDS)
def test_a_stretch_has_the_stated_jacobian_and_inverse(seed):
    rng, u = np.random.default_rng(seed), g.unknown("u", (3,))
    (piece,) = target_of(bind("x ~ Gamma(2, rate=1, size=3)", None), False).coordinates.pieces
    transform = stretched(piece.transform, np.array([-1, 1, 0]), np.array([-0.5, 0.3, 0]))
    value, log_jacobian = transform.forward(u)
    point = rng.normal([-2, 2, 0], 1.5)
    stated, back = g.evaluate([log_jacobian, transform.inverse(value)], {"u": point})
    slopes = jacobian(lambda points: g.evaluate_batch([g.log(value)], {"u": points})[0], point)
    assert stated == pytest.approx(np.log(np.diag(slopes) * g.evaluate([value], {"u": point})[0]).sum(), abs=1e-6)
    assert back == pytest.approx(point)


MATRIX = [[1, 0.3, 0.1], [0.3, 1, -0.2], [0.1, -0.2, 1]]


@pytest.mark.parametrize("states", [2, 3, 4])
@pytest.mark.parametrize(
    ("law", "y"),
    [
        ("LKJ(eta=k^2)", MATRIX),
        ("Wishart(df=3 + k, scale=k * M)", MATRIX),
        ("InverseWishart(df=3 + k, scale=k * M)", MATRIX),
        ("MvStudentT(k, [0, 1, 2] * k, scale=M)", [1, 0, 2]),
        ("MvNormal([0, 1, 2] * k, cov=k * M)", [1, 0, 2]),
        ("MvNormal([0, 1, 2] * k, cov=M)", [[1, 0, 2], [3, 1, 0]]),
        ("MvStudentT(k, [0, 1, 2], scale=M)", [[1, 0, 2], [3, 1, 0]]),
        ("Multinomial(6, softmax([1, 2, 3] * k))", [1, 3, 2]),
        ("ZeroSumNormal(sd=k)", [1, -3, 2]),
        ("Dirichlet([1, 2, 3] * k)", [0.2, 0.3, 0.5]),
        ("DirichletMultinomial(6, [1, 2, 3] * k)", [1, 3, 2]),
        ("Triangular(lower=-k, mode=3, upper=3)", 3),
    ],
)
def test_states_are_never_mixed_up_with_a_family_s_own_axes(law, y, states):
    text = f"k ~ DiscreteUniform(1, {states}); observe y ~ {law}"
    bound = bind(f"M = {MATRIX}; {text}", {"y": y})
    assert discrete_log_evidence(target_of(bound, False)) == pytest.approx(as_written(bound, {}))


def test_new_data_of_the_same_shape_reuse_the_code_but_not_the_answer():
    rng, text = np.random.default_rng(0), TWO + "observe y ~ Laplace(a + b * x, scale=2)"
    first, second = (Survey.of(target_of(bind(text, table(rng, 30)), False), rng) for _ in range(2))
    assert first.code.kernel is second.code.kernel
    for survey in (first, second):
        written = as_written(survey.target.coordinates.bound, {"a": np.array([0.3]), "b": np.array([0.3])})
        assert survey.surface(np.full((1, 2), 0.3))[0][0] == pytest.approx(written)
