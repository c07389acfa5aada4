import re
from html.parser import HTMLParser

import numpy as np
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import bayes_pp as bp
from bayes_pp.checks.calibration import judge
from bayes_pp.report.markup import from_log, latex_name, latex_text
from bayes_pp.report.results import supported
from bayes_pp.report.sheet import columns


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.pieces.append(data)


def row_of(result, name):
    return next(line for line in str(result).splitlines() if line.startswith(f"{name}  "))[len(name) :].split()


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(3.14159, 0.02, "3.14"), (0.0003, 0.02, "0.00"), (-0.0003, 0.02, "0.00"), (1e9 + 0.123, 0.01, "1000000000.12"),
     (1234.5, 3, "1234"), (2.5, 0, "2.5"), (np.nan, 1, "nan")],
)  # fmt: skip
def test_rounding_follows_the_error(value, error, text):
    assert supported(value, error) == text


@pytest.mark.parametrize(
    ("value", "text"), [(0.41, "0.41"), (1, "1"), (9.9996e-8, "1×10⁻⁷"), (1.234e30, "1.23×10³⁰"), (1234, "1230")]
)
def test_numbers_from_logarithms(value, text):
    assert from_log(np.log(value), 3).text == text


def test_columns_line_up():
    text = columns({"name": ["東京", "a\x1b[2J"], "n": [1_000_000, 2], "mean": [0.123456, None]}).text()
    assert text.splitlines() == [
        "name            n    mean",
        "--------  -------  ------",
        "東京      1000000  0.1235",
        "a\\x1b[2J        2",
    ]


def test_fit_shows_its_verdict_and_supported_digits(normal_fit):
    assert str(normal_fit).startswith("Diagnostics are good. 4 chains of 1,000 draws")
    summary, shown = normal_fit.summary().loc["theta"], row_of(normal_fit, "theta")
    unit = 10.0 ** -len(shown[0].partition(".")[2])
    assert unit <= summary["mcse_mean"] < 10 * unit
    assert float(shown[0]) == pytest.approx(summary["mean"], abs=unit / 2)
    assert list(map(float, shown[2:5])) == pytest.approx(summary[["lower", "median", "upper"]].tolist(), abs=0.005)


def test_bad_fit_leads_with_its_problems(normal):
    with pytest.warns(bp.DiagnosticWarning):
        fit = normal.fit({"x": 5}, seed=1, draws=20)
    assert str(fit).startswith("Do not trust these draws.")
    assert str(fit).index(fit.diagnostics.problems[0]) < str(fit).index("ess_bulk")
    assert fit.diagnostics.problems[0] in repr(fit.diagnostics)


def test_long_results_are_abridged_but_print_whole():
    model = bp.Model("a ~ Normal(0, sd=1, size=60)\nz ~ Normal(0, sd=1)")
    fit = model.fit(seed=1)
    for result in fit, model.exact(), fit.check():
        for brief in repr(result), result._repr_html_():
            assert "a[59]" not in brief
            assert re.search(r"[\n>]z[ <]", brief)
            assert "24 of 61 rows" in brief
        assert "a[59]" in str(result)


def test_check_shows_exact_beside_sampled(normal, normal_fit):
    assert str(normal_fit.check()).startswith("PASS.")
    draws = normal_fit.draws("theta") + 0.5
    check = bp.check({"theta": draws}, normal.exact({"x": 5}))
    assert str(check).startswith(f"FAIL. {check.reason}")
    what, exact, sampled, *rest = row_of(check, "theta")
    assert (what, float(exact), float(sampled)) == ("mean", 3.5, pytest.approx(draws.mean(), abs=0.005))
    assert rest[:3] == ["too", "large:", f"{abs(check.worst.gap):.1f}"]
    assert rest[-2] == f"{check.detectable['theta']:.2f}"


def test_exact_shows_named_parameters(coin):
    text = str(coin.exact({"x": 2}))
    assert text.startswith("Exact, by conjugate updating. The evidence is 0.1429")
    assert row_of(text, "theta") == ["0.5000", "0.1667", "0.1841", "0.5000", "0.8159", "Beta(a=4,", "b=4)"]
    assert "BetaBinomial(n=5, a=4, b=4)" in text


def test_loo_and_calibration(normal):
    loo = normal.fit({"x": np.linspace(1, 4, 30)}, seed=1).loo()
    assert str(loo).startswith("The estimate is reliable.")
    assert float(row_of(loo, "expected log predictive density")[0]) == pytest.approx(loo.elpd, abs=0.5)
    even = (np.arange(100) + 0.5) / 100
    calibration = judge(["a", "b"], np.c_[even, even**3])
    assert str(calibration).startswith("FAIL.")
    assert row_of(calibration, "a")[2:] == ["calibrated"]
    assert " ".join(row_of(calibration, "b")[2:]) == "the draws are too high"


def test_labels_stay_text(awkward, awkward_fit, labels):
    exact = awkward.exact({"x": 1})
    pages = [each._repr_html_() for each in (exact, exact.table(), awkward_fit, awkward.exact())]
    # Markdown passes tags and entities on as HTML.
    markdown = re.sub(r"\$[\d.]+\$|\$\$.*\$\$", "", exact.explain()._repr_markdown_())
    assert "*z*" not in markdown
    for page in map(Page, [*pages, markdown]):
        assert all(label in "".join(page.pieces) for label in labels)
        assert "b" not in page.tags
        assert all(piece in "$\\" or not re.search(r"[$\\]", piece) for piece in page.pieces)
    for latex, form in (awkward._repr_latex_(), "“{}”"), (exact.table().to_latex(), "{}"):
        assert not re.search(r"(?<!\\)[$%#]|<b|\\\(", latex[1:-1])
        assert all(latex_text(form.format(label)) in latex for label in labels)


@pytest.mark.parametrize(
    ("name", "latex"),
    [("theta", r"\theta"), ("θ", r"\theta"), ("sigma_y", r"{\sigma_{y}}"), ("b12", "{b_{12}}"),
     ("log_radon", r"\text{log}{\_}\text{radon}"), ("a}$", r"\text{a}{\}}{\$}")],
)  # fmt: skip
def test_names_as_mathematics(name, latex):
    assert latex_name(name) == latex


@pytest.mark.parametrize(
    ("source", "latex"),
    [
        ("-x^2", "-{x}^{2}"),
        ("(-x)^2", r"{\left(-x\right)}^{2}"),
        ("x - (y - 1)", r"x - \left(y - 1\right)"),
        ("(x + 1) * -2", r"\left(x + 1\right) \cdot \left(-2\right)"),
        ("x / (y * 2)", r"\frac{x}{y \cdot 2}"),
        ("x / (y * 2) * 3", r"x / \left(y \cdot 2\right) \cdot 3"),
        ("(x^2)^3", r"{\left({x}^{2}\right)}^{3}"),
        ("sqrt(x[1:]) * 1e-7", r"\sqrt{{x}_{1{:}}} \cdot \left(1 \times 10^{-7}\right)"),
    ],
)
def test_brackets_keep_the_meaning(source, latex):
    assert f"z &= {latex} \\\\" in bp.Model(f"z = {source}\nm ~ Normal(z, sd=1)")._repr_latex_()


def test_model_names_its_parameters(normal):
    assert r"\theta &\sim \mathrm{Normal}\!\left(\text{mean}{=}2,\ \text{var}{=}1\right)" in normal._repr_latex_()
    assert bp.Model(str(normal)) == normal


def test_magic(tmp_path):
    shell = InteractiveShell(ipython_dir=str(tmp_path), config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_line_magic("load_ext", "bayes_pp")
    shown = shell.run_cell_magic("bayes", "coin", "p ~ Beta(1, 1)  # {p} and $p stay as they are\n")
    assert shell.user_ns["coin"] is shown
    assert shown.exact().posterior["p"].mean() == 0.5
    with pytest.raises(bp.ModelError, match="must be named") as caught:
        shell.run_cell_magic("bayes", "coin", "p ~ Normal(0, 1)")
    assert caught.value._render_traceback_() == [f"ModelError: {caught.value}"]
    assert shell.user_ns["coin"] is shown
    with pytest.raises(UsageError, match="one Python name"):
        shell.run_cell_magic("bayes", "a b", "p ~ Beta(1, 1)")
