"""Two references that share nothing with the exact engine but the model's SciPy densities."""

import numpy as np
import pytest
from scipy.special import logsumexp

from bayes_pp import graph as g
from bayes_pp.data import read
from bayes_pp.model.bound import label_values
from bayes_pp.model.forward import Simulation
from bayes_pp.model.prediction import one_more
from bayes_pp.model.values import element_names


class Weighted:
    """Draws from the prior, weighted by the likelihood."""

    def __init__(self, model, data, new, count):
        bound = model._bind(data)
        values = dict(bound.reported)
        variables = list(bound.unknowns.values())
        name = next(iter(bound.observed))
        prediction = one_more(bound, name, read(new))
        values["~new"] = prediction.targets[name]
        outputs = [bound.log_likelihood(), *(value.node for value in values.values())]
        seed = np.random.SeedSequence(7)
        logs, *arrays = Simulation([*variables, *prediction.fresh], outputs, {}, count, seed).collect()
        self.weights = np.exp(logs - logsumexp(logs))
        self.log_evidence = logsumexp(logs) - np.log(count)
        self.error = np.sqrt(max((self.weights**2).sum() - 1 / count, 0))
        self.draws = {}
        for (key, value), array in zip(values.items(), arrays, strict=True):
            names = element_names(name, value.dims[1:]) if key == "~new" else element_names(key, value.dims)
            for element, column in zip(names, array.reshape(count, -1).T, strict=True):
                labels = value.labels and label_values(value.labels)
                numeric = labels and not isinstance(labels[0], str)
                self.draws["~" * (key == "~new") + element] = (
                    np.array(labels)[column.astype(int)] if numeric else column
                )

    def require(self, marginal, key, weights=None):
        """Within five standard errors."""
        draws, weights = self.draws[key], self.weights if weights is None else weights
        cuts = marginal.ppf([0.1, 0.45, 0.9])
        if cuts.dtype.kind == "U":
            checks = [(draws == code, marginal.pmf(label)) for code, label in enumerate(marginal.labels)]
        else:
            checks = [(draws <= cut + 1e-12, marginal.cdf(cut)) for cut in cuts]
            if marginal.discrete:
                checks.append((np.isclose(draws, cuts[1]), marginal.pmf(cuts[1])))
            else:
                assert marginal.cdf(cuts) == pytest.approx([0.1, 0.45, 0.9], abs=1e-6), key
                step = 1e-3 * (cuts[2] - cuts[1]) if cuts[1] < cuts[0] + 10 * (cuts[1] - cuts[0]) else 0
                step = min(step, 1e-3 * (cuts[1] - cuts[0]))
                slope = np.diff(marginal.cdf(cuts[1] + np.array([-step, step])))[0] / (2 * step)
                assert marginal.pdf(cuts[1]) == pytest.approx(slope, rel=3e-3), key
            # The draws' own error in a moment is trustworthy only for light tails.
            if np.isfinite(marginal.std()) and marginal.std() < cuts[2] - cuts[0]:
                checks += [(draws, marginal.mean()), ((draws - marginal.mean()) ** 2, marginal.var())]
        for values, expected in checks:
            found = weights @ values
            error = np.sqrt(weights**2 @ (values - found) ** 2)
            assert abs(found - expected) <= 5 * error + 3 * weights.max() * (error == 0) + 1e-9, (key, found, expected)


@pytest.fixture
def weighted():
    return Weighted


@pytest.fixture
def on_a_grid():
    """The log evidence and normalised masses of scalar unknowns, by Gauss-Legendre panels between given breaks."""

    def integrate(model, data, **breaks):
        bound = model._bind(data)
        nodes, weights = np.polynomial.legendre.leggauss(20)
        axes = []
        for ends in map(np.asarray, breaks.values()):
            half = np.diff(ends)[:, None] / 2
            axes.append(((ends[:-1, None] + half * (nodes + 1)).ravel(), np.log(half * weights).ravel()))
        points = dict(zip(breaks, (x.ravel() for x in np.meshgrid(*(x for x, _ in axes), indexing="ij")), strict=True))
        logs = sum(np.meshgrid(*(w for _, w in axes), indexing="ij")).ravel()
        logs = logs + g.evaluate_draws([bound.log_prior() + bound.log_likelihood()], points, len(logs))[0]
        return logsumexp(logs), points, np.exp(logs - logsumexp(logs))

    return integrate
