"""Small differences in spelling, and questions that have no answer, never give a quietly wrong number."""

import json

import pytest

import bayes_pp as bp
from bayes_pp import cli

GROUPS = "a[g] ~ Normal(0, sd=10)\nobserve y ~ Normal(a[g], sd=1)"


@pytest.mark.parametrize("label", ["1.0", "TRUE", "oslo "])
def test_a_label_keeps_its_meaning_outside_its_file(label, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(f"g,y\n{label},3\n{label},4\n")
    model = bp.Model(GROUPS)
    assert model.exact("data.csv").predictive("y").mean() == pytest.approx(7 / 2.01)
    model.fit("data.csv", seed=1).save("fit.nc")
    assert cli.main(["predict", "fit.nc", "--set", f"g={label}", "--json", "--seed", "1"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["predictions"].values()
    # The predictive sd is 1.22, and there are over 1,000 effective draws.
    assert row["mean"] == pytest.approx(7 / 2.01, abs=4.5 * 1.22 / 1000**0.5)


def test_spaces_inside_a_quoted_label_are_kept(tmp_path):
    (tmp_path / "data.csv").write_text('g,y\n"say ""a"" , b" ,3\n"say ""a"", b",4\n')
    assert set(bp.Model(GROUPS).exact(tmp_path / "data.csv").posterior) == {'a[say "a" , b]', 'a[say "a", b]'}


def test_a_mistyped_label_has_no_probability():
    marginal = bp.Model('H ~ Table({"A": 0.5, "B": 0.5})').exact().posterior["H"]
    with pytest.raises(bp.UnknownNameError, match="Did you mean A"):
        marginal.pmf("a")


def test_an_undefined_condition_is_not_false():
    with pytest.raises(bp.ModelError, match="not a number in some draws"):
        bp.Model("a ~ Normal(1, sd=1)").fit(seed=1).probability("log(a) < 0")


def test_bad_draws_spoil_loo_and_the_evidence():
    with pytest.warns(bp.DiagnosticWarning):
        fit = bp.Model(GROUPS).fit({"g": [1] * 9, "y": [3, 4, 3.5] * 3}, draws=60, chains=1, seed=1)
    assert "should not be trusted" in fit.loo().problems[0]
    with pytest.warns(bp.DiagnosticWarning):
        fit.evidence()


def test_labels_cannot_drive_a_terminal():
    exact = bp.Model(GROUPS).exact({"g": ["x\x1b[2J"], "y": [1]})
    assert "\x1b" not in f"{exact.posterior} {exact} {exact.explain()}"
