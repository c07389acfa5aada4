import runpy
from pathlib import Path

import numpy as np
import pytest

import bayes_pp as bp

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "notation.md").read_text(encoding="utf-8")


def test_the_tables_are_those_of_the_records():
    current = runpy.run_path(str(DOCS / "notation_tables.py"))["current"]
    assert current(PAGE) == PAGE, "run python docs/notation_tables.py"


@pytest.mark.parametrize(
    "text",
    [
        "p ~ Beta(1, 1); any = y > 0; observe any ~ Bernoulli(p); observe y ~ Gamma(2, rate=p, weights=y > 0)",
        "a ~ Flat(); later = y[1:]; observe later ~ Normal(a * y[:-1] + x[1:], sd=1)",
        "w ~ Dirichlet(1, size=3); z ~ Categorical(w, size=len(y)); observe y ~ Normal([0, 1, 2][z], sd=1)",
        "r ~ Beta(1, 1); u ~ MvNormal(0, precision=diag(sum(W, axis=1)) - r * W); observe y ~ Normal(u, sd=1)",
        "level[g] ~ RandomWalk(sd=1, size=12); observe y ~ Normal(level[g, x], sd=1)",
        "a ~ Flat(); d ~ Exponential(rate=1, size=3); c = a + cumsum(d); observe x ~ OrderedLogistic(y, c)",
    ],
)
def test_the_suggested_ways_round_can_be_written(text):
    data = {"y": [0, 1.5, 2], "x": [0, 1, 3], "g": list("aab"), "W": 1 - np.eye(3)}
    assert bp.Model(text.replace("; ", "\n"))._bind(data).likelihood
