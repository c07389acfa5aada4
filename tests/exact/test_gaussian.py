"""Linear-Gaussian models against dense linear algebra."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayes_pp as bp


def solve(text, **data):
    return bp.Model(text.replace("; ", "\n")).exact(data)


def dense(design, prior_mean, prior_cov, sd, y):
    total = design @ prior_cov @ design.T + np.diag(np.broadcast_to(sd, y.shape) ** 2)
    gain = np.linalg.solve(total, design @ prior_cov).T
    log_evidence = stats.multivariate_normal(design @ prior_mean, total).logpdf(y)
    return log_evidence, prior_mean + gain @ (y - design @ prior_mean), prior_cov - gain @ design @ prior_cov


@pytest.mark.parametrize("rows", [9, 40, 400])
def test_nested_crossed_and_sloped_groups(rows):
    rng = np.random.default_rng(rows)
    g, h = np.arange(rows) % 8, np.append(np.arange(3), rng.integers(3, size=rows - 3))
    x, y, s = rng.normal(size=rows), rng.normal(2, 1, rows), rng.uniform(0.5, 2, rows)
    exact = solve(
        "top[d] ~ Normal(1, sd=2); a[g] ~ Normal(top[d], sd=0.7); b[g] ~ Normal(-1, sd=0.4); c[h] ~ Normal(0, sd=1.5); "
        "mix = a[1] - 2 * a[6] + b[2] + c[0]; observe y ~ Normal(a[g] + b[g] * x + c[h] + 3, sd=s)",
        g=g,
        d=g // 4,
        h=h,
        x=x,
        y=y,
        s=s,
    )
    root = np.diag([2] * 2 + [0.7] * 8 + [0.4] * 8 + [1.5] * 3)
    root[2:10, :2] = 2 * np.eye(2)[np.arange(8) // 4]
    design = np.hstack([np.zeros((rows, 2)), np.eye(8)[g], np.eye(8)[g] * x[:, None], np.eye(3)[h]])
    log_evidence, mean, cov = dense(design, np.repeat([1.0, -1, 0], [10, 8, 3]), root @ root.T, s, y - 3)
    mix = np.bincount([3, 8, 12, 18], [1, -2, 1, 1], 21)
    summary = exact.summary()
    assert exact.method == "conjugate"
    assert exact.log_evidence == pytest.approx(log_evidence, abs=1e-8)
    assert summary["mean"].to_numpy() == pytest.approx([*mean, mix @ mean], abs=1e-9)
    assert summary["sd"].to_numpy() == pytest.approx(np.sqrt([*np.diag(cov), mix @ cov @ mix]), rel=1e-9)


def test_a_group_effect_mixed_over_its_sd():
    y, se = np.array([2.8, 0.8, -0.3, 0.7, -0.1, 1.8]), np.array([1.5, 1, 1.6, 1.1, 0.9, 1])
    text = "m ~ Normal(0, sd=5); t ~ HalfCauchy(1); a ~ Normal(m, sd=t, size=len(y)); observe y ~ Normal(a, sd=se)"
    exact = solve(text, y=y, se=se)

    def integrand(t):
        log_evidence, mean, cov = dense(np.eye(6), np.zeros(6), 25 + t**2 * np.eye(6), se, y)
        own = [1, stats.norm.cdf(1.5, mean[0], np.sqrt(cov[0, 0])), mean[0]]
        return np.exp(log_evidence - exact.log_evidence) * stats.halfcauchy.pdf(t) * np.array(own)

    found = [1, exact.posterior["a[0]"].cdf(1.5), exact.posterior["a[0]"].mean()]
    assert found == pytest.approx(integrate.quad_vec(integrand, 0, 300, points=[1, 3, 10])[0], abs=1e-7)


def test_data_and_covariates_near_a_billion_lose_nothing():
    rng = np.random.default_rng(2)
    # Sixty-fourths are still exact beside 1e9.
    x, y = np.round(rng.normal(size=(2, 5000)) * 64) / 64
    text = "a[g] ~ Flat(); b ~ Flat(); s ~ HalfCauchy(1); observe y ~ Normal(a[g] + b * x, sd=s)"
    near, far = (solve(text, g=np.arange(5000) % 7, x=x + shift, y=y + shift).posterior for shift in (0, 1e9))
    for key in "bs":
        assert far[key].cdf(near[key].ppf([0.1, 0.7])) == pytest.approx([0.1, 0.7], abs=1e-6)


def test_flat_regression_has_the_classical_intervals():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(2, 12))
    exact = solve("a ~ Flat(); b ~ Flat(); v ~ Flat(lower=0); observe y ~ Normal(a + b * x, var=v)", x=x, y=y)
    line = stats.linregress(x, y)
    # A flat prior on the variance costs two degrees of freedom.
    expected = stats.t(8, line.slope, line.stderr * np.sqrt(10 / 8))
    assert exact.posterior["b"].interval(0.9) == pytest.approx(expected.interval(0.9))
    assert exact.log_evidence is None
    assert "b" not in exact.prior


def test_updating_equals_one_batch_and_gaps_are_left_out():
    text = "m ~ Normal(0, sd=2); t ~ HalfNormal(scale=1); a[g] ~ Normal(m, sd=t); observe y ~ Normal(a[g], sd=1)"
    updated = solve(text, g=list("aabb"), y=[1, 2, None, 0.5]).update({"g": ["c", "a"], "y": [3, 0]})
    whole = solve(text, g=list("aabca"), y=[1, 2, 0.5, 3, 0])
    assert updated.log_evidence == pytest.approx(whole.log_evidence, abs=1e-8)
    assert updated.summary().to_numpy() == pytest.approx(whole.summary().to_numpy(), abs=1e-6)
    assert any("missing" in note for note in updated.notes)


def test_a_long_walk_seen_through_noise():
    rng = np.random.default_rng(4)
    y = np.cumsum(rng.normal(0, 0.3, 60)) + rng.normal(0, 0.3, 60)
    text = "s ~ HalfNormal(scale=1); e ~ HalfNormal(scale=1); h ~ RandomWalk(sd=s, start_sd=2, size=len(y)); "
    exact = solve(text + "observe y ~ Normal(h, sd=e)", y=y)
    nodes, weights = np.polynomial.legendre.leggauss(48)
    sds, weights = 0.5 * (nodes + 1), 0.5 * weights * stats.halfnorm.pdf(0.5 * (nodes + 1))
    steps, totals = np.minimum.outer(np.arange(60), np.arange(60)), np.zeros(2)
    for s, outer in zip(sds, weights, strict=True):
        values, vectors = np.linalg.eigh(4 + s**2 * steps)
        variances, turned = values + sds[:, None] ** 2, vectors.T @ y
        masses = outer * weights * np.exp(stats.norm.logpdf(turned, 0, np.sqrt(variances)).sum(axis=1))
        totals += [masses.sum(), masses @ ((values * turned / variances) @ vectors[40])]
    assert exact.log_evidence == pytest.approx(np.log(totals[0]), abs=1e-6)
    assert exact.posterior["h[40]"].mean() == pytest.approx(totals[1] / totals[0], abs=1e-6)
