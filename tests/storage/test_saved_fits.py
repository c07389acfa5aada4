import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pytest
import xarray as xr

import bayes_pp as bp
from bayes_pp.storage import FORMAT_VERSION

HERE = Path(__file__).parent
MODEL = """
mu ~ Normal(0, sd=5)
a[city] ~ Normal(mu, sd=1)
b ~ Normal(0, sd=5)
H ~ Table({"calm": 0.5, "wild": 0.5})
noise = {"calm": 0.8, "wild": 1.1}
double = 2 * b
observe y ~ Normal(a[city] + b * (x - mean(x)), sd=noise[H])
"""
NEW = {"city": ["Ω/1", "unseen"], "x": [0.5, 3.0]}


def generated():
    x = np.arange(12.0)
    y = np.round(0.5 * x + np.sin(5 * x), 2)
    y[4] = np.nan
    return {"city": ["oslo", "Ω/1", '"q"'] * 4, "x": x, "y": y}


@pytest.fixture(scope="module")
def fit():
    return bp.Model(MODEL).fit(generated(), seed=1)


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_another_process_predicts_the_same_without_pymc(fit, saved):
    code = f"""
import json, sys, bayes_pp as bp
fit = bp.load(sys.argv[1])
print(json.dumps([fit.predict({NEW!a}, seed=7)["y"].values.tolist(), fit.loo().elpd, "pymc" in sys.modules]))
"""
    predictions, elpd, has_pymc = json.loads(python(code, saved).stdout)
    assert predictions == fit.predict(NEW, seed=7)["y"].values.tolist()
    assert (elpd, has_pymc) == (fit.loo().elpd, False)


def test_a_loaded_fit_does_all_that_the_first_did(fit, saved):
    loaded = bp.load(saved)
    assert (loaded.model, loaded.settings, loaded.notes) == (fit.model, fit.settings, fit.notes)
    assert loaded.diagnostics == fit.diagnostics
    assert loaded.summary().equals(fit.summary())
    assert loaded.idata.identical(fit.idata)
    assert loaded.evidence() == fit.evidence()
    more = {"city": ["apia"], "x": [1.0], "y": [0.3]}
    assert loaded.update(more).summary().equals(fit.update(more).summary())


def test_arviz_opens_it_alone(fit, saved):
    tree = az.from_netcdf(saved)
    assert tree["posterior"]["a"].sel(city="Ω/1").values.tolist() == fit.draws("a[Ω/1]").tolist()
    assert json.loads(tree["posterior"]["H"].attrs["labels"]) == ["calm", "wild"]
    assert az.summary(tree, round_to="none").loc["b", "mean"] == pytest.approx(fit.draws("b").mean())
    assert tree["observed_data"]["y"].sel(row=5) == generated()["y"][5]


@pytest.mark.parametrize("name", ["a/b", "θ", ".", "row", "draw_", 'it\'s "so"', "a[0]", "posterior"])
def test_any_name_survives(name, tmp_path):
    lines = ["m[g] ~ Normal(0, sd=1)", "observe y ~ Normal(m[g], sd=1)"]
    for old in "mgy":
        text = "\n".join(lines).replace("Normal", "N").replace(old, f"`{name}`").replace(" N(", " Normal(")
        data = {"g": ["a", "b", "a"], "y": [0.1, 0.2, 0.4]}
        fit = bp.Model(text).fit({name if key == old else key: value for key, value in data.items()}, seed=1)
        fit.save(tmp_path / "fit.nc")
        assert bp.load(tmp_path / "fit.nc").summary().equals(fit.summary())


@pytest.mark.parametrize(
    "labels",
    [["a\0b", "c\n"], ["\ud800", "é"], ["007", "7"], [1.5, 2], [True, False], [2**60, 2**60 + 1], ["nan", "NA"]],
)
def test_any_label_survives(labels, tmp_path):
    fit = bp.Model("p[g] ~ Dirichlet(1)\nobserve g ~ Categorical(p)").fit({"g": [*labels, labels[0]]}, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bp.load(tmp_path / "fit.nc")
    assert len(fit.summary()) == 2 and loaded.summary().equals(fit.summary())
    assert loaded.predict(rows=2, seed=1).identical(fit.predict(rows=2, seed=1))


def test_names_that_would_be_stored_as_one_are_refused(tmp_path):
    fit = bp.Model("`a/b` ~ Normal(0, sd=1)\n`a∕b` ~ Normal(5, sd=1)").fit(seed=1)
    with pytest.raises(bp.ModelError, match="both be stored"):
        fit.save(tmp_path / "fit.nc")


@pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")
def test_a_full_disk_and_a_kill_leave_the_old_file_whole(saved):
    before = saved.read_bytes()
    code = """
import os, resource, signal, sys, bayes_pp as bp
fit = bp.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    fit.save(sys.argv[1])
except bp.DataError as error:
    print(error, os.listdir(os.path.dirname(sys.argv[1])), flush=True)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # now the same write kills the process halfway
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
fit.save(sys.argv[1])
"""
    done = python(code, saved)
    assert "cannot write" in done.stdout and "['fit.nc']" in done.stdout
    assert done.returncode == -signal.SIGXFSZ
    assert saved.read_bytes() == before


def test_places_that_cannot_be_written(fit, tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "fit.nc", tmp_path / ("x" * 300), "", None, "a\0"):
        with pytest.raises(bp.Error):
            fit.save(path)
    assert not list(tmp_path.iterdir())


def test_files_that_are_no_saved_fit(fit, saved, tmp_path):
    content, other = saved.read_bytes(), tmp_path / "other.nc"
    foreign = bytes(xr.Dataset({"x": ("t", [1.0])}).to_netcdf(engine="h5netcdf"))
    for broken in (b"", b"x,y\n1,2\n", foreign, content[:100], content[: len(content) // 2], content[:-1]):
        other.write_bytes(broken)
        with pytest.raises(bp.DataError, match="not a fit saved by bayes_pp, or is damaged"):
            bp.load(other)
    for path in (tmp_path, tmp_path / "absent.nc"):
        with pytest.raises(bp.DataError, match="cannot read"):
            bp.load(path)


def test_damage_anywhere_is_noticed_before_hdf5_can_hang_on_it(fit, saved):
    content = saved.read_bytes()
    in_a_draw, in_the_heap = content.index(fit.draws("b")[2, 500].tobytes()), content.index(b"GCOL") + 200
    for start, length in ((in_a_draw + 7, 1), (in_the_heap, 200), (0, 8)):
        saved.write_bytes(content[:start] + bytes(length) + content[start + length :])
        with pytest.raises(bp.DataError, match="checksum"):
            bp.load(saved)


def test_groups_that_a_later_version_would_order_otherwise_are_noticed(saved, monkeypatch):
    monkeypatch.setattr("bayes_pp.data.column.natural_order", lambda labels: sorted(labels, reverse=True))
    with pytest.raises(bp.DataError, match="labels of a"):
        bp.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    now, later = (f"bayes_pp format {version} ".encode() for version in (FORMAT_VERSION, FORMAT_VERSION + 1))
    saved.write_bytes(saved.read_bytes().replace(now, later))
    with pytest.raises(bp.DataError, match=r"newer(.|\n)*Upgrade"):
        bp.load(saved)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_file_of_each_format_opens_whole(version, tmp_path):
    """Each was saved from MODEL and generated(), with seed=1, chains=2 and draws=50, and is never written again."""
    path = HERE / f"format_{version}.nc"
    fit = bp.load(path)
    assert fit.model.text == MODEL
    assert (fit.settings.seed, fit.settings.chains, fit.settings.draws) == (1, 2, 50)
    assert "1 missing value of y left out." in fit.notes and not fit.diagnostics.ok
    with h5py.File(path) as file:
        a, b, codes = (file["posterior"][name][:] for name in ("a", "b", "H"))
        a = a[:, :, file["posterior/city"].asstr()[:].tolist().index("Ω/1")]
        versions = json.loads(file["bayes_pp"].attrs["manifest"])["versions"]
    assert np.array_equal(fit.draws("a[Ω/1]"), a) and np.array_equal(fit.draws("double"), 2 * b)
    assert np.array_equal(fit.draws("H") == "wild", codes == 1)
    assert np.array_equal(fit.evaluate("y")[0, 0], generated()["y"], equal_nan=True)
    assert fit.predict(NEW, seed=1)["y"].shape == (2, 50, 2)
    assert fit.versions == versions
    fit.save(tmp_path / "again.nc")
    assert bp.load(tmp_path / "again.nc").versions == versions
