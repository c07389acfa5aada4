import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_pp as bp
from bayes_pp.cli import main

MODELS = Path(__file__).parents[2] / "models"
GROUPS = """
mu ~ Normal(0, sd=2)
a[city] ~ Normal(mu, sd=1)
expected = a[city] + x
observe y ~ Normal(expected, sd=0.5)
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    shutil.copytree(MODELS, folder, dirs_exist_ok=True)
    files = {
        "groups.bpp": GROUPS,
        "groups.csv": "city,x,y\noslo,0,1\napia,1,-1\noslo,2,3.5\n",
        "new.csv": "x;city\n1,5;oslo\n0;Oslo\n",
        "typo.bpp": "theta ~ Normal(0, 2)",
        "greek.bpp": "θ ~ Normal(0, sd=1)\nobserve x ~ Normal(θ, sd=1)",
        "text.csv": "x\n1\nhigh\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    bp.Model(GROUPS).fit(folder / "groups.csv", seed=1).save(folder / "groups.nc")
    return folder


@pytest.fixture
def run(prepared, monkeypatch, capfd):
    monkeypatch.chdir(prepared)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run


def document(result, status=0):
    assert (result[0], result[2]) == (status, "")
    return json.loads(result[1], parse_constant=pytest.fail)


def process(folder, line, **options):
    command = [sys.executable, "-m", "bayes_pp", *line.split()]
    return subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, text=True, **options)


def test_check_gives_the_verdict_first(run):
    status, out, _ = run("check coin.bpp --set x=2 --seed 1")
    assert status == 0 and out.startswith("PASS")
    found = document(run("check coin.bpp --set x=2 --seed 1 --json"))
    assert found["verdict"] == "pass" and found["exact"]["log_evidence"] == pytest.approx(np.log(1 / 7))


def test_exact(run):
    found = document(run("exact hypotheses.bpp --set x=1 --json"))
    assert found["posterior"]["H"]["probabilities"] == pytest.approx({"A": 8 / 41, "B": 15 / 41, "C": 18 / 41})
    assert found["prior_predictive"]["x"]["probabilities"]["1"] == pytest.approx(0.41)
    theta = document(run("exact normal_mean.bpp --set x=5,2 --json"))["posterior"]["theta"]
    assert (theta["mean"], theta["upper"]) == pytest.approx((3, stats.norm(3, 3**-0.5).ppf(0.975)))
    status, out, _ = run("exact hypotheses.bpp --set x=1")
    assert status == 0 and "0.41" in out and "numerator" in out


def test_exact_of_vectors_and_of_rows_that_differ(run):
    assert list(document(run("exact covariance.bpp covariance.csv --json"))["predictive"]) == [
        "size[length]",
        "size[width]",
    ]
    assert "unavailable" in document(run("exact groups.bpp groups.csv --json"))["predictive"]["y"]
    assert run("exact groups.bpp groups.csv")[0] == 0


def test_fit_is_the_python_fit_unrounded(run):
    found = document(run("fit groups.bpp --seed 1 groups.csv --json --out again.nc"))
    assert found["summary"] == bp.load("groups.nc").summary().to_dict("index")
    assert bp.load("again.nc").summary().to_dict("index") == found["summary"]


def test_set_replaces_a_column(run):
    found = document(run("exact normal_mean.bpp text.csv --set x=[5] --json"))
    assert found["posterior"]["theta"]["mean"] == pytest.approx(3.5)


def test_poor_draws_give_status_1_wherever_they_are_used(run):
    assert not document(run("fit greek.bpp --set x=1 --draws 20 --json --out poor.nc"), 1)["diagnostics"]["ok"]
    assert document(run("check greek.bpp --set x=1 --draws 20 --seed 1 --json"), 1)["verdict"] == "inconclusive"
    status, out, _ = run("predict poor.nc --rows 2")
    assert status == 1 and out.startswith("Do not trust")


def test_predict(run):
    found = document(run("predict groups.nc new.csv --seed 3 --probability 0.8 --json --out table.csv"))
    draws = bp.load("groups.nc").predict("new.csv", seed=3)
    assert found["predictions"]["y[0]"]["upper"] == pytest.approx(np.quantile(draws["y"][..., 0], 0.9))
    assert " ".join(found["notes"]) == draws.attrs["notes"] and "city Oslo" in found["notes"][-1]
    assert pd.read_csv("table.csv", index_col="name").loc["y[1]"].to_dict() == pytest.approx(
        found["predictions"]["y[1]"]
    )
    assert "expected[1]" in run("predict groups.nc new.csv --names expected")[1]


def test_long_predictions_go_a_few_rows_at_a_time(run, monkeypatch):
    monkeypatch.setattr("bayes_pp.posterior.predicting._PART_CELLS", 2 * 4000)
    found = document(
        run("predict groups.nc --set x=0,10,20,30,40 --set city=new,oslo,oslo,apia,new --names y expected --json")
    )
    table, fit = pd.DataFrame(found["predictions"]).T, bp.load("groups.nc")
    y, expected = table.iloc[:5], table.iloc[5:]
    assert expected["mean"].iloc[3] == pytest.approx(30 + fit.draws("a[apia]").mean())
    assert expected["mean"].iloc[4] - expected["mean"].iloc[0] == pytest.approx(40)
    assert y["mean"].tolist() == pytest.approx(expected["mean"].tolist(), abs=6 * 0.5 / np.sqrt(4000))
    assert y["sd"].tolist() == pytest.approx(np.hypot(expected["sd"], 0.5).tolist(), rel=6 / np.sqrt(8000))


def test_predict_gives_each_label_its_probability(run):
    run("fit ordinal.bpp ordinal.csv --out ordinal.nc --seed 1")
    found = document(run("predict ordinal.nc --set dose=50 --json"))["predictions"]
    assert list(found) == [f"rating[0] = {level}" for level in ("poor", "fair", "good", "great")]
    assert sum(row["probability"] for row in found.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("command", "file", "start"),
    [("check", "a.png", b"\x89PNG"), ("fit", "a.PDF", b"%PDF"), ("exact", "a.svg", b"<?xml")],
)
def test_plot(run, command, file, start):
    seed = "" if command == "exact" else "--seed 1"
    document(run(f"{command} coin.bpp --set x=2 --json --plot {file} {seed}"))
    assert Path(file).read_bytes().startswith(start)


def test_examples_overwrite_nothing(run, tmp_path):
    (tmp_path / "coin.bpp").write_text("mine")
    assert run(f"examples {tmp_path}")[0] == 0
    assert (tmp_path / "coin.bpp").read_text() == "mine"
    assert (tmp_path / "eight_schools.csv").read_bytes() == (MODELS / "eight_schools.csv").read_bytes()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "usage"),
        ("fit", "MODEL"),
        ("fit absent.bpp", "absent.bpp"),
        ("fit .", "cannot read"),
        ("fit groups.nc", "UTF-8"),
        ("fit groups.csv groups.bpp", "line 1"),
        ("exact typo.bpp", "sd="),
        ("fit groups.bpp", "city"),
        ("fit groups.bpp absent.csv", "absent.csv"),
        ("fit greek.bpp text.csv", 'line 3 of text.csv) is "high"'),
        ("fit coin.bpp --set x=7", "at most 5"),
        ("fit coin.bpp x=2", "write --set"),
        ("fit coin.bpp --set x", "NAME=VALUE"),
        ("fit coin.bpp --set X=2", "Did you mean x"),
        ("fit coin.bpp --set x=1 --set x=2", "twice"),
        ("fit coin.bpp --set x=[1,", "JSON"),
        ("fit coin.bpp --set x=2 --draws 0", "draws="),
        ("fit coin.bpp --set x=2 --seed -1", "seed="),
        ("fit coin.bpp --set x=2 --target-accept nan", "target_accept="),
        ("fit coin.bpp --set x=2 --out coin.bpp", "overwrite"),
        ("fit coin.bpp --set x=2 --out absent/fit.nc", "cannot write"),
        ("fit coin.bpp --set x=2 --out coin.bpp/fit.nc", "cannot write"),
        ("fit coin.bpp --set x=2 --plot a.docx", ".png"),
        ("check unknown_variance.bpp --set x=0 --json", "theta"),
        ("exact unknown_variance.bpp --set x=0", "theta"),
        ("predict groups.csv new.csv", "not a fit"),
        ("predict groups.nc text.csv", "city"),
        ("predict groups.nc new.csv --names why", "why"),
        ("predict groups.nc new.csv --probability 95", "between 0 and 1"),
        ("predict groups.nc new.csv --rows 5", "rows=5"),
        ("examples coin.bpp", "cannot make"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(run, line, words):
    status, out, err = run(line)
    assert (status, out) == (2, "") and words in err


def test_an_ascii_terminal(prepared):
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = process(prepared, "exact greek.bpp --set x=1", stdout=subprocess.PIPE, env=ascii_only)
    assert (done.returncode, done.stderr) == (0, "") and "\\u03b8" in done.stdout and done.stdout.isascii()


def test_a_closed_pipe_changes_neither_the_files_nor_the_status(prepared):
    reader, writer = os.pipe()
    os.close(reader)
    done = process(prepared, "fit greek.bpp --set x=1 --draws 20 --out piped.nc", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")
    assert bp.load(prepared / "piped.nc").settings.draws == 20


def test_help_imports_nothing_heavy():
    code = "import sys, bayes_pp.cli as c; c.main(['--version']); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split()[-1] == "False"
