"""Generated models and data: the only outcomes are a result or a `bp.Error`. FUZZ_ROUNDS asks for a longer run.

As a script, `test_fuzz.py FIRST LAST` takes those seeds through the whole product, and prints each fault.
"""

import faulthandler
import os
import random
import re
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import bayes_pp as bp
from bayes_pp import graph as g
from bayes_pp.data import read
from bayes_pp.families import FAMILIES
from bayes_pp.model.forward import Simulation
from bayes_pp.model.functions import FUNCTIONS
from bayes_pp.model.prediction import predict
from bayes_pp.model.updating import with_more
from bayes_pp.notation import read_question

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1500"))
STEP_SECONDS, MEMORY = 40, 6 * 2**30
EXAMPLES = [path.read_text() for path in sorted((Path(__file__).parents[2] / "models").glob("*.bpp"))]
COLUMNS = {
    "x": [0.5, -1.0, 2.0, 0.1, 1.5, -0.3],
    "y": [0.2, 0.9, 0.4, 0.7, 0.1, 0.6],
    "k": [0, 2, 1, 1, 0, 2],
    "t": [1, 2, 3, 4, 5, 6],
    "flag": [True, False, False, True, False, True],
    "gaps": [1.0, None, 0.0, 1.0, None, 1.0],
    "site": ["n", "s", "n", "e", "s", "e"],
    "X": [[1, 2], [3, 0], [2, 1], [0, 3], [1, 2], [2, 1]],
    "n": 3,
}
PRIORS = [
    "a ~ Normal(0, sd=1)",
    "s ~ HalfNormal(scale=1)",
    "p ~ Beta(2, 2)",
    "v ~ Normal(0, sd=1, size=2)",
    "w ~ Dirichlet([2, 2])",
    "c ~ Categorical([0.4, 0.6])",
    'H ~ Table({"n": 0.2, "s": 0.5, "e": 0.3})',
    "R ~ LKJ(2, size=2)",
    "u[site] ~ Normal(0, sd=1)",
    "e[site] ~ MvNormal([0, 0], cov=identity(2))",
    "z ~ Normal(0, sd=1, size=len(x))",
    "walk[t] ~ RandomWalk(sd=1)",
    "impute gaps ~ Bernoulli(0.5)",
]
ATOMS = [*COLUMNS, *"aspvwcHRuez", "u[site]", "e[site]", "walk[t]", "0", "1", "2", "-1", "0.5", "1e300", "inf", '"n"']
SUITABLE = {
    "finite": ["a", "x", "a + x", "u[site]", "0", "z", "walk[t]", "gaps"],
    "positive": ["s", "2", "3.5", "y", "exp(a * x)"],
    "whole": ["n", "3", "t + 2"],
    "sum to 1": ["w", "[0.5, 0.5]", "softmax([a, x, 0])"],
    "matrix": ["R", "identity(2)", "exp_quad(x, sd=s, length=1)"],
    "increasing": ["[0, 1]", "[a, a + s]"],
    "": ["p", "0.5", "y"],
}
CELLS = [None, np.nan, np.inf, -1, 0, 1e300, 0.5, "", "new", [], [1, 2], True]


def expression(rng, depth):
    def inner():
        return expression(rng, depth - 1)

    if depth <= 0 or rng.random() < 0.25:
        return rng.choice(ATOMS)
    match rng.randrange(8):
        case 0 | 1 | 2:
            return f"({inner()} {rng.choice(['+', '-', '*', '/', '^', '@', '<', '==', '!=', 'and'])} {inner()})"
        case 3 | 4:
            function = rng.choice(list(FUNCTIONS.values()))
            words = [word for word in function.signature.split(", ") if "?" not in word or rng.random() < 0.4]
            named = (
                word.partition("=")[0] + "=" + rng.choice(["1", "4", "0", "s", inner()]) if "=" in word else inner()
                for word in words
            )
            return f"{function.name}({', '.join(named)})"
        case 5:
            subscripts = (rng.choice([inner(), "0", "site", "1:", ":", "::-1"]) for _ in range(rng.choice([1, 1, 2])))
            return f"{inner()}[{', '.join(subscripts)}]"
        case 6:
            return f"[{inner()}, {inner()}]"
    return f'{{"n": {inner()}, "s": {inner()}, "e": 1}}' + rng.choice(["", "[site]", "[H]"])


def argument(rng, constraint):
    if rng.random() < 0.12:
        return expression(rng, 2)
    if constraint.ndim == 1 and constraint.words in ("finite", "positive"):
        return rng.choice(["[1, 2]", "[s, s]", "1", "exp(v)", "exp(e[site])"])
    return rng.choice(next(choices for words, choices in SUITABLE.items() if words in constraint.words))


def law(rng, modifiers):
    family = rng.choice(list(FAMILIES.values()))
    spelling = rng.choice(family.spellings)
    arguments = [
        f"{name}={argument(rng, rule)}" for name, rule in zip(spelling.names, spelling.constraints, strict=False)
    ]
    if family.name == "Mixture":
        arguments.append(f"components=[{law(rng, ['lower'])}, {law(rng, ['upper'])}]")
    if rng.random() < 0.35:
        arguments.append(f"{rng.choice(modifiers)}={rng.choice(['flag', '1', '2', 'len(x)', 't', expression(rng, 1)])}")
    return f"{family.name}({', '.join(arguments)})"


def generated(rng):
    group = rng.choice(["", "", "[site]", "[t]", "[site, k]", "[X]", "[k | t]"])
    match rng.randrange(4):
        case 0:
            modifiers = ["lower", "upper", "right_censored", "left_censored", "censored_up_to", "weights", "levels"]
            text = f"observe {rng.choice(list(COLUMNS))} ~ {law(rng, modifiers)}"
        case 1:
            use = rng.choice(["q", f"q{group}", "sum(q)", "q[0]"])
            text = f"q{group} ~ {law(rng, ['size', 'size', 'lower', 'ordered'])}\nobserve y ~ Normal({use}, sd=1)"
        case 2:
            text = f"q{group} = {expression(rng, 2)}\nobserve y ~ Normal({rng.choice(['a', 'q', f'q{group}'])}, sd=1)"
        case _:
            text = f"observe y ~ Normal(a + {expression(rng, 3)}, sd=1)"
    used = {"a", *re.findall(r"\w+", text)}
    return "\n".join([*(line for line in PRIORS if re.findall(r"\w+", line.removeprefix("impute"))[0] in used), text])


def damaged(rng, columns, rows=slice(None)):
    data = {name: column[rows] if isinstance(column, list) else column for name, column in columns.items()}
    for name in rng.sample(list(data), rng.choice([0, 0, 1, 3])):
        column, cell = data.pop(name), rng.choice(CELLS)
        if isinstance(column, list) and column:
            data[name] = rng.choice([[cell, *column[1:]], column[1:], [cell] * len(column), cell, column[0]])
    return data


def simulate(bound, prediction):
    outputs = [*(value.node for value in prediction.targets.values()), bound.log_prior() + bound.log_likelihood()]
    Simulation([*bound.unknowns.values(), *prediction.fresh], outputs, {}, 2, np.random.SeedSequence(0)).collect()


def exercise(text, rng):
    """Whether it could be bound."""
    try:
        model = bp.Model(text)
        bound = model._bind(damaged(rng, COLUMNS))
    except bp.Error as error:
        assert str(error)
        return False
    new = damaged(rng, COLUMNS | {"site": ["w", "n", "w"] * 2, "t": [7, 9, 3, 8, 1, 2]}, slice(rng.choice([1, 2, 6])))
    for step in (
        lambda: simulate(bound, predict(bound, None)),
        lambda: simulate(bound, predict(bound, read(new))),
        lambda: simulate(bound, predict(bound, read(new), sorted(bound.program.random))),
        lambda: simulate(bound, predict(bound, None, rows=2)),
        lambda: model._bind(with_more(bound, read(new))),
        lambda: simulate(prior := model._bind(new, need_observations=False), predict(prior, None)),
        lambda: g.walk([bound.scope.value(read_question(expression(rng, 2))).node]),
    ):
        with suppress(bp.Error):
            step()
    return True


@pytest.mark.filterwarnings("error")
def test_generated_models():
    bound = 0
    for seed in range(ROUNDS):
        text = generated(rng := random.Random(seed))
        try:
            bound += exercise(text, rng)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{text}")
            raise
    assert bound > ROUNDS / 10


def test_damaged_text():
    pieces = [*"()[]{},:=~|\"'`#\n\t\\.-+*^@ \x00\ud800é∑", "observe ", "1e999", "9" * 5000, "not ", "size=", "٣", "²"]
    refused = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        tokens = re.findall(r"\w+|\W", re.sub("#.*", "", rng.choice(EXAMPLES)))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randrange(2)] = [rng.choice([*pieces, *rng.sample(tokens, 5), ""])]
        try:
            bp.Model("".join(tokens))
        except bp.ModelError as error:
            refused += bool(str(error))
    assert ROUNDS / 4 < refused < ROUNDS


def attempt(step, *arguments, **options):
    """A step's result once it has been shown, or None if it was refused."""
    signal.setitimer(signal.ITIMER_VIRTUAL, STEP_SECONDS)
    with suppress(bp.Error):
        result = step(*arguments, **options)
        assert str(result) and repr(result)
        if type(result).__module__.startswith("bayes_pp") and hasattr(result, "_repr_html_"):
            assert result._repr_html_()
        return result
    return None


def whole_product(model, data, new, path):
    """Whether it could be fitted."""
    attempt(model.prior_predictive, data, draws=5, seed=1)
    if exact := attempt(model.exact, data):
        for step in (exact.summary, exact.table, lambda: exact.predictive("y", new_data=new).mean()):
            attempt(step)
    if not (fit := attempt(model.fit, data, draws=20, tune=20, chains=2, cores=1, seed=1)):
        return False
    for step in (fit.summary, fit.loo, fit.evidence, fit.predict, fit.predictive_check, fit.sensitivity):
        attempt(step)
    if exact:
        attempt(fit.check)
    attempt(fit.predict, new)
    fit.save(path)
    assert bp.load(path).summary().equals(fit.summary())
    return True


def run(seeds, path):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    faulthandler.enable()
    # Processor time, so that a busy machine is no fault. This ends even a loop in compiled code.
    faulthandler.register(signal.SIGVTALRM, chain=True)
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", bp.DiagnosticWarning)
    for seed in seeds:
        text, data = generated(rng := random.Random(seed)), damaged(rng, COLUMNS)
        try:
            (model := bp.Model(text))._bind(data)
        except bp.Error:
            continue
        print("trying", seed, flush=True)
        new = damaged(rng, COLUMNS | {"site": ["w", "n", "w"] * 2, "t": [7, 9, 3, 8, 1, 2]}, slice(rng.choice([1, 6])))
        try:
            print("fitted" if whole_product(model, data, new, path) else "refused", flush=True)
        except Exception:
            print("fault", text, traceback.format_exc(), sep="\n", flush=True)


def test_whole_product():
    done = subprocess.run([sys.executable, __file__, "0", str(ROUNDS // 50)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "fault" not in done.stdout and "fitted" in done.stdout, done.stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run(range(int(sys.argv[1]), int(sys.argv[2])), Path(folder) / "fit.nc")
