"""Whole models against weighted draws from their priors: evidence, every marginal and both predictives."""

# ruff: noqa: E501  (a table with a model on each line)

import numpy as np
import pytest

import bayes_pp as bp

X = [-1.0, -0.3, 0.2, 0.9, 1.4, 2.0]
Y = [-0.4, 0.5, 0.1, 1.6, 1.2, 2.3]
G = ["a", "b", "c", "a", "b", "a"]
LINE = {"x": X, "y": Y}
GROUPS = {"g": G, "x": X, "y": Y}
SIX = {"g": list("abcdefabc"), "h": list("uuuvvvwww"), "x": [*X, 0.5, -0.7, 1.0], "y": [*Y, 0.3, -0.2, 0.8]}
COUNTS = {"g": G, "n": [5, 8, 4, 6, 3, 7], "y": [1, 5, 2, 2, 3, 1]}
TIMES = {"y": [0.4, 1.7, 0.9, 2.5]}
PAIRS = {"y": [[0.3, 0.5], [-0.8, -0.2], [1.1, 0.4]]}
EYE = "[[1, 0.3], [0.3, 2]]"

# The method, the model with ; between lines, its data, and a new row.
MODELS = {
    "two tables": ("enumeration", 'H ~ Table({"a": 0.3, "b": 0.7}); k ~ DiscreteUniform(1, 4); r = k * {"a": 1, "b": 0.5}[H]; observe y ~ Poisson(r)', {"y": [1, 3]}, {}),
    "numbers as labels": ("enumeration", "p ~ Table({0: 0.2, 0.5: 0.5, 0.9: 0.3}); observe y ~ Binomial(3, p)", {"y": 0}, {}),
    "how many tanks": ("enumeration", "n ~ DiscreteUniform(1, 60); observe y ~ DiscreteUniform(1, n)", {"y": [7, 19]}, {}),
    "an unbounded count": ("enumeration", "n ~ Poisson(12); observe y ~ Binomial(n, 0.4)", {"y": [7, 5]}, {}),
    "a class for each row": ("quadrature", "w ~ Beta(2, 2); z ~ Bernoulli(w, size=len(y)); observe y ~ Normal(z + 0.3, sd=1.5)", {"y": Y * 5}, {}),
    "a choice of model": ("conjugate", "z ~ Bernoulli(0.5); p ~ Beta(1, 1); observe y ~ Binomial(10, where(z, p, 0.5))", {"y": 8}, {}),
    "rates by regime": ("conjugate", "c ~ DiscreteUniform(1, 5); r ~ Gamma(2, rate=1, size=2); observe y ~ Poisson(r[t >= c])", {"y": [1, 0, 2, 4, 5, 3], "t": range(6)}, {"t": 3}),
    "a change at any time": ("quadrature", "c ~ Uniform(0, 5); r ~ Gamma(2, rate=1); s ~ Gamma(3, rate=1); observe y ~ Poisson(where(t < c, r, s))", {"y": [1, 0, 2, 4, 5, 3], "t": range(6)}, {"t": 2.5}),
    "a late start": ("quadrature", "t ~ Normal(0, sd=1); r ~ Gamma(6, rate=6); observe y ~ Exponential(rate=r, lower=t)", TIMES, {}),
    "a step in a mean": ("quadrature", "c ~ DiscreteUniform(1, 5); a ~ Normal(0, sd=1); b ~ Normal(1, sd=1); s ~ HalfNormal(scale=1); observe y ~ Normal(where(t < c, a, b), sd=s)", {"y": Y, "t": range(6)}, {"t": 2}),
    "a and b": ("conjugate", "p ~ Beta(1, 1); q ~ Beta(2, 1); d = p - q; r = p / q; wins = p > q; odds = p / (1 - p); observe y ~ Binomial(9, p); observe z ~ Binomial(7, 1 - q)", {"y": 3, "z": 2}, {}),
    "geometric": ("conjugate", "p ~ Beta(4, 3); observe y ~ Geometric(p, right_censored=c)", {"y": [1, 4, 2], "c": [0, 1, 0]}, {"c": 0}),
    "failures": ("conjugate", "p ~ Beta(4, 3); observe y ~ NegativeBinomial(successes=2.5, p=1 - p)", {"y": [1, 4]}, {}),
    "weighted rows": ("conjugate", "r ~ Exponential(scale=2); m = 1 / r; l = log(r); observe y ~ Poisson(r, weights=w)", {"y": [1, 4], "w": [2, 0.5]}, {"w": 1}),
    "laplace scale": ("conjugate", "s ~ InverseGamma(5, scale=4); observe y ~ Laplace(1, scale=s)", TIMES, {}),
    "weibull scale": ("conjugate", "v ~ InverseGamma(5, scale=8); observe y ~ Weibull(shape=2, scale=sqrt(v))", TIMES, {}),
    "pareto shape": ("conjugate", "a ~ Gamma(6, rate=4); observe y ~ Pareto(shape=a, minimum=0.3)", TIMES, {}),
    "pareto minimum": ("conjugate", "m ~ Uniform(0, 2); observe y ~ Pareto(shape=1.5, minimum=m)", TIMES, {}),
    "uniform bound": ("conjugate", "t ~ Pareto(shape=3, minimum=2); observe y ~ Uniform(0, t)", TIMES, {}),
    "uniform window": ("conjugate", "t ~ Normal(1, sd=1); observe y ~ Uniform(t - 1.5, t + 1.5)", TIMES, {}),
    "log-normal": ("conjugate", "t ~ Gamma(4, rate=3); m ~ Normal(0, precision=2 * t); observe y ~ LogNormal(m, precisionlog=t)", TIMES, {}),
    "positive mean": ("conjugate", "m ~ HalfNormal(scale=1); square = (m - 0.7)^2; observe y ~ Normal(m, sd=1)", {"y": Y}, {}),
    "exponential mean": ("conjugate", "m ~ Exponential(rate=2); observe y ~ Normal(m * x, sd=1)", LINE, {"x": 2}),
    "two humps": ("conjugate", "m ~ Mixture([0.4, 0.6], [Normal(-1, sd=0.5), Normal(1, sd=2)]); observe y ~ Normal(m, sd=3)", {"y": Y}, {}),
    "a rate for each group": ("conjugate", "r[g] ~ Mixture([0.5, 0.5], [Gamma(2, rate=4), Gamma(6, rate=8, upper=1)]); observe y ~ Poisson(r[g] * n)", COUNTS, {"g": "b", "n": 4}),
    "normal-gamma in groups": ("conjugate", "t[g] ~ Gamma(5, rate=4); m[g] ~ Normal(0.5, precision=t[g]); observe y ~ Normal(m[g], precision=t[g])", GROUPS, {"g": "b"}),
    "counts of kinds": ("conjugate", "p ~ Dirichlet([1, 2, 3]); observe y ~ Multinomial(6, p)", {"y": [[1, 3, 2], [0, 2, 4]]}, {}),
    "kinds": ("conjugate", "p ~ Dirichlet([1, 2, 3]); observe y ~ Categorical(p)", {"y": [0, 2, 2]}, {}),
    "conjugate regression": ("conjugate", f"v ~ InverseGamma(5, scale=3); b ~ MvNormal([0, 0.5], cov=v * {EYE}); at = b[0] + 2 * b[1]; observe y ~ Normal(b[0] + b[1] * x, var=v)", LINE, {"x": 3}),
    "a mean vector": ("conjugate", f"m ~ Normal(0, sd=1, size=2); observe y ~ MvNormal(m, cov={EYE})", PAIRS, {}),
    "inverse wishart": ("conjugate", f"S ~ InverseWishart(9, scale=5 * {EYE}); m ~ MvNormal([0, 1], cov=S / 2); observe y ~ MvNormal(m, cov=S)", PAIRS, {}),
    "wishart": ("conjugate", f"P ~ Wishart(8, scale={EYE} / 6); m ~ MvNormal([0, 1], precision=3 * P); observe y ~ MvNormal(m, precision=P)", PAIRS, {}),
    "known mean, wishart": ("conjugate", f"P ~ Wishart(8, scale={EYE} / 6); observe y ~ MvNormal([0, 0.2], precision=P)", PAIRS, {}),
    "a scaled covariance": ("conjugate", f"v ~ InverseGamma(5, scale=3); observe y ~ MvNormal([0, 0.2], cov=v * {EYE})", PAIRS, {}),
    "a correlation": ("quadrature", "R ~ LKJ(2, size=2); observe y ~ MvNormal([0, 0], sd=[1, 2], corr=R)", PAIRS, {}),
    "a walk": ("quadrature", "s ~ HalfNormal(scale=1); w ~ RandomWalk(sd=s, size=len(y)); observe y ~ Normal(w, sd=1)", {"y": Y}, {}),
    "a series": ("quadrature", "r ~ Uniform(-1, 1); s ~ Gamma(3, rate=3); observe y ~ Autoregression([r], sd=s)", {"y": Y}, {}),
    "a new group": ("quadrature", "m ~ Normal(0, sd=1); t ~ HalfNormal(scale=1); a[g] ~ Normal(m, sd=t); b ~ Normal(0, sd=1); e = exp(b); gap = a['a'] - a['b']; observe y ~ Normal(a[g] + b * x, sd=1)", GROUPS, {"g": "new", "x": 1}),
    "not centred": ("quadrature", "m ~ Normal(0, sd=1); t ~ HalfNormal(scale=1); z[g] ~ Normal(0, sd=1); a[g] = m + t * z[g]; s ~ Gamma(20, rate=15); observe y ~ Normal(a[g], sd=s)", SIX, {"g": "new"}),
    "slopes by group": ("quadrature", "t ~ HalfNormal(scale=0.5); u ~ HalfNormal(scale=0.5); s ~ Gamma(6, rate=6); m ~ Normal(0, sd=1); a[g] ~ Normal(m, sd=t); b[g] ~ Normal(0.5, sd=u); observe y ~ Normal(a[g] + b[g] * x, sd=s)", SIX, {"g": "a", "x": 1}),
    "crossed": ("quadrature", "t ~ HalfNormal(scale=0.5); a[g] ~ Normal(0, sd=t); b[h] ~ Normal(0.5, sd=0.6); observe y ~ Normal(a[g] + b[h], sd=exp(x / 4))", SIX, {"g": "a", "h": "v", "x": 1}),
    "sum to zero": ("quadrature", "t ~ HalfNormal(scale=1); m ~ Normal(0, sd=1); a[g] ~ ZeroSumNormal(sd=t); observe y ~ Normal(m + a[g], sd=1)", GROUPS, {"g": "a"}),
    "growing noise": ("quadrature", "k ~ Normal(0, sd=0.4); m ~ Normal(0, sd=1); a[g] ~ Normal(m, sd=0.5); observe y ~ Normal(a[g], sd=exp(k * x))", SIX, {"g": "f", "x": 1}),
    "a variance for each group": ("quadrature", "m ~ Normal(0, sd=1); v[g] ~ InverseGamma(5, scale=4); observe y ~ Normal(m, var=v[g])", SIX, {"g": "a"}),
    "a curve": ("quadrature", "k ~ Gamma(3, rate=4); a ~ Normal(0.5, sd=0.5); observe y ~ Normal(a * exp(k * x), sd=0.8)", LINE, {"x": 1}),
    "a ratio": ("conjugate", "a ~ Normal(0, sd=1); b ~ Normal(1, sd=0.5); both = a * b; observe y ~ Normal(a + b * x, sd=1)", LINE, {"x": 1}),
    "spike and slab": ("any", "a ~ Normal(0, sd=1); b ~ Mixture([0.5, 0.5], [Normal(0, sd=0.01), Normal(0, sd=1)]); observe y ~ Normal(a + b * x, sd=1.5)", LINE, {"x": 1}),
    "lasso": ("quadrature", "a ~ Laplace(0, scale=1); b ~ Laplace(0, scale=1); s = a + b; observe y ~ Normal(a + b * x, sd=1)", LINE, {"x": 1}),
    "gamma-poisson": ("quadrature", "a ~ Gamma(3, rate=1); b ~ Gamma(4, rate=1); r[g] ~ Gamma(a, rate=b); observe y ~ Poisson(r[g] * n)", COUNTS, {"g": "new", "n": 5}),
    "beta-binomial": ("quadrature", "m ~ Beta(2, 2); k ~ Gamma(3, rate=0.5); p[g] ~ Beta(mean=m, concentration=k); observe y ~ Binomial(n, p[g])", COUNTS, {"g": "a", "n": 5}),
    "logistic": ("quadrature", "b ~ Normal(0, sd=1.5, size=2); at = inv_logit(b[0] + b[1]); observe y ~ Bernoulli(logit=b[0] + b[1] * x)", {"x": X, "y": [0, 0, 1, 0, 1, 1]}, {"x": 1}),
    "robust": ("quadrature", "m ~ Normal(1, sd=0.5); s ~ Gamma(6, rate=6); d ~ Gamma(3, rate=0.3); observe y ~ StudentT(d, m, scale=s)", {"y": Y}, {}),
    "extra zeros": ("quadrature", "z ~ Beta(1, 2); r ~ Gamma(3, rate=1); observe y ~ ZeroInflatedPoisson(r, p_zero=z)", {"y": [0, 0, 3, 5, 0, 2]}, {}),
    "overdispersed": ("quadrature", "m ~ Gamma(3, rate=1); k ~ HalfCauchy(3); observe y ~ NegativeBinomial(mean=m, shape=k)", {"y": [0, 1, 3, 7, 0, 2]}, {}),
    "truncated data": ("quadrature", "m ~ Normal(0, sd=1); observe y ~ Normal(m, sd=1, lower=0)", TIMES, {}),
    "truncated counts": ("quadrature", "r ~ Gamma(3, rate=1); observe y ~ Poisson(r, lower=1)", {"y": [1, 3]}, {}),
    "censored normal": ("quadrature", "m ~ Normal(0, sd=1); s ~ Gamma(4, rate=4); observe y ~ Normal(m, sd=s, left_censored=c)", {**TIMES, "c": [1, 0, 0, 0]}, {"c": 0}),
    "both ends": ("quadrature", "a ~ Uniform(-2, 1); w ~ Gamma(6, rate=2); observe y ~ Uniform(a, a + w)", TIMES, {}),
    "in order": ("quadrature", "m ~ Normal(0, sd=1, size=2, ordered=true); observe y ~ Mixture([0.5, 0.5], [Normal(m[0], sd=1), Normal(m[1], sd=1)])", {"y": Y}, {}),
    "mixing weights": ("quadrature", "w ~ Dirichlet([2, 1, 1]); observe y ~ Mixture(w, [Normal(0, sd=1), Normal(1, sd=1), Normal(3, sd=1)])", {"y": Y}, {}),
    "levels": ("quadrature", "b ~ Normal(0, sd=1); observe y ~ OrderedLogistic(b * x, [-0.5, 1])", {"x": X, "y": [0, 1, 0, 2, 1, 2]}, {"x": 1}),
    "apart": ("quadrature", "m[g] ~ Cauchy(0, 1); observe y ~ Normal(m[g], sd=1)", SIX | {"y": [0.2] * 9}, {"g": "a"}),
    "a process": ("quadrature", "l ~ Gamma(4, rate=4); f ~ GaussianProcess(0, cov=exp_quad(x, length=l, sd=1)); observe y ~ Normal(f, sd=0.8)", LINE, {"x": 0.5}),
    "unseen": ("conjugate", "m ~ Normal(0, sd=1); next ~ Cauchy(m, 1); k ~ Poisson(exp(m)); observe y ~ Normal(m, sd=1)", {"y": Y}, {}),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_against_weighted_prior_draws(name, weighted):
    method, text, data, new = MODELS[name]
    model = bp.Model(text.replace("; ", "\n"))
    exact, reference = model.exact(data), weighted(model, data, new, 50_000)
    assert reference.error < 0.07, "too few effective draws to be a reference"
    assert method in (exact.method, "any")
    assert abs(exact.log_evidence - reference.log_evidence) < 5 * reference.error + 1e-9
    even = np.full(len(reference.weights), 1 / len(reference.weights))
    observed = next(iter(exact._bound.observed))
    keys = [key for key in reference.draws if not key.startswith("~")]
    for key in keys if len(keys) < 10 else keys[:3] + keys[3::7]:
        reference.require(exact.posterior[key], key)
        reference.require(exact.prior[key], key, even)
    for marginal, weights in ((exact.predictive(observed, new), None), (exact.prior_predictive(observed, new), even)):
        for key, each in marginal.items() if hasattr(marginal, "items") else [(observed, marginal)]:
            reference.require(each, f"~{key}", weights)
