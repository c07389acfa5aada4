import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

import bayes_pp as bp


def cells(table):
    lines = str(table).split("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.split("  ") if cell] for line in lines if not line.startswith("--")]


def test_discrete_update(dice):
    table = dice.exact({"x": 1}).table()
    assert cells(table) == [
        ["hypothesis H", "prior", "likelihood", "Bayes numerator", "posterior"],
        ["A", "0.1", "0.8", "0.08", "0.195"],
        ["B", "0.3", "0.5", "0.15", "0.366"],
        ["C", "0.6", "0.3", "0.18", "0.439"],
        ["total", "1", "no sum", "0.41", "1"],
    ]
    frame = table.to_frame()
    assert frame["posterior"].tolist() == pytest.approx([8 / 41, 15 / 41, 18 / 41, 1], rel=1e-12)
    assert np.isnan(frame.loc["total", "likelihood"])
    assert r"\text{A} & \displaystyle 0.1 & \displaystyle 0.8" in table.to_latex()
    assert table.to_html().count("<tr>") == 5


def test_discrete_likelihoods_and_general_answer(dice):
    exact = dice.exact()
    assert cells(exact.table("likelihood"))[:2] == [["hypothesis H", "x = -1", "x = 1"], ["A", "0.2", "0.8"]]
    frame = exact.table().to_frame()
    assert frame["posterior if x = -1"].tolist() == pytest.approx([2 / 59, 15 / 59, 42 / 59, 1])
    assert frame["posterior if x = 1"].tolist() == pytest.approx([8 / 41, 15 / 41, 18 / 41, 1])


def test_continuous_unknown_with_discrete_data(coin):
    exact = coin.exact({"x": 2})
    assert cells(exact.table())[1:] == [
        ["θ", "2θ dθ", "10θ²(1 − θ)³", "20θ³(1 − θ)³ dθ", "140θ³(1 − θ)³ dθ"],
        ["total", "1", "no sum", "1/7", "1"],
    ]
    assert r"\frac{1}{7}" in exact.table().to_latex()
    row = exact.table("likelihood").to_frame().loc["θ"]
    assert [row[f"x = {x}"].at(theta=0.3) for x in range(6)] == pytest.approx(stats.binom.pmf(range(6), 5, 0.3))


def test_dx_is_written_on_request(normal):
    exact = normal.exact({"x": 5})
    assert "dx" not in str(exact.table())
    frame = exact.table(dx=True).to_frame().map(str)
    assert frame.loc["θ"].tolist() == [
        "exp(−(θ − 2)²/2)/√(2π) dθ",
        "exp(−(θ − 5)²/2)/√(2π) dx",
        "exp(−(θ − 5)²/2 − (θ − 2)²/2)/(2π) dθ dx",
        "exp(−(θ − 7/2)²)/√π dθ",
    ]
    assert frame.loc["total", "Bayes numerator"] == "exp(−9/4)/√(4π) dx"


def test_likelihoods_too_small_for_a_float():
    x = np.random.default_rng(1).normal(0.5, 1, 3000)
    table = bp.Model("m ~ Table({0: 0.5, 1: 0.5})\nobserve x ~ Normal(m, sd=1)").exact({"x": x}).table()
    expected = np.array([stats.norm.logpdf(x, m).sum() for m in (0, 1)])
    assert table.to_frame(log=True)["likelihood"][:2].tolist() == pytest.approx(expected, rel=1e-12)
    head, power = cells(table)[1][2].translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")).split("×10")
    assert np.log(float(head)) + int(power) * np.log(10) == pytest.approx(expected[0], abs=0.005)


def test_discrete_hypotheses_with_a_continuous_observation_left_out():
    exact = bp.Model("m ~ Table({0: 0.25, 2: 0.75})\nobserve x ~ Normal(m, sd=3)").exact()
    assert exact.table().to_frame().loc["2", "Bayes numerator"].at(x=1.2) == pytest.approx(
        0.75 * stats.norm.pdf(1.2, 2, 3)
    )
    assert exact.table("likelihood").to_frame().loc["0", "any x"].at(x=1.2) == pytest.approx(stats.norm.pdf(1.2, 0, 3))


@pytest.mark.parametrize("prior", ["DiscreteUniform(1, 300)", "DiscreteUniform(1, 100000)", "Poisson(40)"])
def test_hypotheses_that_are_left_out_still_count(prior):
    frame = bp.Model(f"n ~ {prior}\nobserve x ~ Poisson(n)").exact({"x": 30}).table(rows=5).to_frame()
    assert list(frame.index[5:]) == ["all others", "total"]
    assert frame["likelihood"][:5].tolist() == pytest.approx(stats.poisson.pmf(30, frame.index[:5].astype(int)))
    summed = frame.drop(columns="likelihood")
    assert summed[:6].sum().tolist() == pytest.approx(summed.loc["total"].tolist())


def test_other_unknowns_are_averaged_over():
    model = bp.Model("""
        M ~ Table({"a": 0.2, "b": 0.8})
        theta ~ Beta({"a": 2, "b": 9}[M], 3)
        observe x ~ Binomial(5, theta)
    """)
    frame = model.exact({"x": 2}).table().to_frame()
    assert frame["likelihood"][:2].tolist() == pytest.approx(stats.betabinom.pmf(2, 5, [2, 9], 3))


def test_joint_states_and_one_of_them():
    model = bp.Model("a ~ Bernoulli(0.2)\nb ~ Bernoulli(0.5)\nobserve x ~ Bernoulli(0.1 + 0.5 * a + 0.3 * b)")
    exact = model.exact({"x": 1})
    numerators = exact.table().to_frame()["Bayes numerator"]
    assert numerators.to_dict() == pytest.approx(
        {"0, 0": 0.04, "0, 1": 0.16, "1, 0": 0.06, "1, 1": 0.09, "total": 0.35}
    )
    assert exact.table(name="a").to_frame()["likelihood"][:2].tolist() == pytest.approx([0.25, 0.75])


def test_unbounded_outcomes_end_with_the_rest():
    exact = bp.Model("r ~ Table({2: 0.5, 9: 0.5})\nobserve x ~ Poisson(r)").exact({"x": 3})
    assert exact.table("likelihood").to_frame()["any other"].tolist() == pytest.approx(stats.poisson.sf(12, [2, 9]))


def test_improper_prior_has_no_sum():
    table = bp.Model("p ~ Flat(lower=0)\nobserve x ~ Poisson(2 * p)").exact({"x": 3}).table()
    assert cells(table)[-1][:3] == ["total", "no sum", "no sum"]
    assert table.to_frame().loc["p", "posterior"].at(p=1.5) == pytest.approx(
        16 * 1.5**3 * np.exp(-3) / special.gamma(4)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "H"}, "name="),
        ({"name": "h"}, "Did you mean H"),
        ({"kind": "likelihood", "name": "H"}, "not observed"),
        ({"name": 3}, "name="),
        ({"digits": 0}, "digits"),
        ({"rows": 10**9}, "rows"),
    ],
)
def test_bad_arguments(dice, arguments, message):
    with pytest.raises(bp.Error, match=message):
        dice.exact({"x": 1}).table(**arguments)


def test_too_many_unknowns():
    with pytest.raises(bp.NoExactAnswerError, match="this model has 5"):
        bp.Model("a ~ Normal(0, sd=1, size=5)").exact().table()


def test_text_needs_no_heavy_library():
    script = """
import sys, bayes_pp as bp
heavy = {"sympy", "pandas", "matplotlib", "scipy.stats", "pymc"}
listed = bp.Model("p ~ Table({0.2: 0.5, 0.6: 0.5})\\nobserve x ~ Binomial(5, p)").exact({"x": 2})
closed = bp.Model("p ~ Beta(2, 1)\\nobserve x ~ Binomial(5, p)").exact({"x": [2] * 99})
str(listed), str(listed.table()), str(closed)
print(sorted(heavy & set(sys.modules)))
str(closed.table())
print(sorted(heavy & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["[]", "['sympy']"]
