"""CmdStan and NumPyro on three generated models, for context. Neither is a dependency.

Install conda-forge's `cmdstan` and activate its environment, then:

    uv run --with cmdstanpy --with numpyro python benchmarks/context.py
"""

import logging
import tempfile
from pathlib import Path

import arviz as az
import cmdstanpy
import numpyro
import numpyro.distributions as dist
from generated import models
from sides import CORES, ours, timed

numpyro.set_host_device_count(4)
numpyro.enable_x64()

REGRESSION = """
data {{ int N; int K; matrix[N, K] X; {y}; }}
parameters {{ real a; vector[K] b; {extra} }}
model {{ a ~ normal(0, 5); {rest} }}
"""
STAN = {
    "linear": REGRESSION.format(
        y="vector[N] y",
        extra="real<lower=0> sigma;",
        rest="b ~ normal(0, 5); sigma ~ normal(0, 2); y ~ normal_id_glm(X, a, b, sigma);",
    ),
    "logistic": REGRESSION.format(
        y="array[N] int y", extra="", rest="b ~ normal(0, 2.5); y ~ bernoulli_logit_glm(X, a, b);"
    ),
    "varying_intercepts": """
data { int N; int K; array[N] int group; vector[N] x; vector[N] y; }
parameters { real mu; real<lower=0> tau; vector[K] a; real b; real<lower=0> sigma; }
model {
  mu ~ normal(0, 5); tau ~ normal(0, 2); a ~ normal(mu, tau); b ~ normal(0, 5); sigma ~ normal(0, 2);
  y ~ normal(a[group] + b * x, sigma);
}
""",
}


def linear(X, y):
    a, b = numpyro.sample("a", dist.Normal(0, 5)), numpyro.sample("b", dist.Normal(0, 5).expand(X.shape[1:]))
    numpyro.sample("y", dist.Normal(a + X @ b, numpyro.sample("sigma", dist.HalfNormal(2))), obs=y)


def logistic(X, y):
    a, b = numpyro.sample("a", dist.Normal(0, 5)), numpyro.sample("b", dist.Normal(0, 2.5).expand(X.shape[1:]))
    numpyro.sample("y", dist.Bernoulli(logits=a + X @ b), obs=y)


def varying_intercepts(group, x, y):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfNormal(2))
    a, b = numpyro.sample("a", dist.Normal(mu, tau).expand([100])), numpyro.sample("b", dist.Normal(0, 5))
    numpyro.sample("y", dist.Normal(a[group] + b * x, numpyro.sample("sigma", dist.HalfNormal(2))), obs=y)


def least_ess(draws):
    return az.summary(az.from_dict({"posterior": draws}), round_to="none")["ess_bulk"].min()


def with_stan(name, data, folder):
    path = folder / f"{name}.stan"
    path.write_text(STAN[name])
    sizes = {"K": data["X"].shape[1]} if "X" in data else {"K": 100, "group": data["group"] + 1}
    compiling, model = timed(lambda: cmdstanpy.CmdStanModel(stan_file=path))

    def summarised(seed):
        fit = model.sample(data | sizes | {"N": len(data["y"])}, parallel_chains=CORES, seed=seed, show_progress=False)
        return least_ess({key: value.reshape(4, 1000, -1) for key, value in fit.stan_variables().items()})

    return compiling + timed(summarised, 1)[0], timed(summarised, 2)


def with_numpyro(model, data):
    from jax import random

    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False
    )

    def summarised(seed):
        mcmc.run(random.key(seed), **data)
        return least_ess(mcmc.get_samples(group_by_chain=True))

    return timed(summarised, 1)[0], timed(summarised, 2)


def main():
    logging.disable(logging.WARNING)
    with_numpyro(lambda v: numpyro.sample("v", dist.Laplace(numpyro.sample("c", dist.Normal())), obs=v), {"v": 0.3})
    print("| Model | Sampler | Wait, s | ESS a second |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for model in (linear, logistic, varying_intercepts):
            name = model.__name__
            text, data = models("generated")[name]
            own = ours(text, data)
            rows = {"bayes_pp": (own["wait"], (1, own["rate"]))}
            rows |= {"CmdStan": with_stan(name, data, Path(folder)), "NumPyro": with_numpyro(model, data)}
            for sampler, (wait, (seconds, ess)) in rows.items():
                print(f"| {name} | {sampler} | {wait:.2f} | {ess / seconds:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
