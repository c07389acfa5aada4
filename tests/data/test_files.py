import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayes_pp.data import read
from bayes_pp.errors import DataError

NAN = np.nan
CLEAN = "city,y,n\nOslo,1.5,3\nSão Tomé,,40\nOslo,-2.25,1200\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, wanted=("y",), name="d.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name, wanted)

    return load


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "d.xlsx")
        return read(tmp_path / "d.xlsx", ["city", "y", "n"])

    return workbook


def decoded(column):
    labels = column.labels()
    return [labels.names[code] if code >= 0 else None for code in labels.codes]


def assert_is_the_sample(data):
    assert decoded(data.find("city")) == ["Oslo", "São Tomé", "Oslo"]
    assert_array_equal(data.find("y").numbers(), [1.5, NAN, -2.25])
    assert decoded(data.find("n")) == ["3", "40", "1200"]


@pytest.mark.parametrize("wanted", [("city", "y", "n"), ("y",), ()])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace("1200", "1.200,0"),
        "sep=;\n" + SEMICOLONS,
        "Survey, second wave, all sites, final\n\n" + SEMICOLONS,
        CLEAN.replace(",", "|"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("city,y,n", " City , Y,N"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",#N/A,"),
        CLEAN.replace("1.5", ' "1.5" ').replace("-", "−"),
        CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
        CLEAN.replace("1200", "1\u00a0200"),
        CLEAN.replace("1200", '"1,200.00"').replace("40", "40.0"),
        CLEAN.replace("é", "e\u0301"),
        "Survey,,\ny,measured in metres,\nYear,2024,\n,,\n" + CLEAN,
        "# exported by the lab\n" + CLEAN.rstrip(),
        ",city,y,n\n0,Oslo,1.5,3\n1,São Tomé,,40\n2,Oslo,-2.25,1200\n",
    ],
)
def test_a_file_as_people_save_it(load, text, wanted):
    assert_is_the_sample(load(text, wanted))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1\n2\n\n\n", [1, 2]),
        ("y\n1\n\n3\n4\n", [1, NAN, 3, 4]),
        ("y\r\r\n1\r\r\n2\r\r\n3\r\r\n", [1, 2, 3]),
        ("Title\ny\n1,5\n2\n-3,25\n", [1.5, 2, -3.25]),
        ("y\nTRUE\nfalse\nNA\n", [1, 0, NAN]),
        ("y\n", []),
        ("y,x\n1.234,1\n", [1.234]),
        ("y\tx\n1.234\t1\n", [1.234]),
        ("y;x\n1,234;0,5\n", [1.234]),
        ("y;x\n1.234;0.5\n", [1.234]),
        ('y\n"1,234"\n"1,234,567"\n', [1234, 1234567]),
        ("g,y\ny,1\nb,2\n", [1, 2]),
        ("g,y\na,1\nb,2\nc,3\nd,6\n", [1, 2, 3, 6]),
        ("g,y\ntotal,1\npartial,2\ntotal,3\n", [1, 2, 3]),
        ("g,y\ngood,1\npoor,2\ngood,2\naverage,9\n", [1, 2, 2, 9]),
        ("g,y\nOslo,1\nNew York,\n", [1, NAN]),
        ("Y,y,a,a\n1,2,3,4\n", [2]),
    ],
)
def test_numbers(load, text, expected):
    assert_array_equal(load(text).find("y").numbers(), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("007 7 7.0 NA", ["007", "7", "7", None]),
        ("1.1 1.10", ["1.1", "1.10"]),
        ("EU NA APAC", ["EU", "NA", "APAC"]),
        ("NA", ["NA"]),
        ("male NA female", ["male", None, "female"]),
        ("M NA F", ["M", None, "F"]),
        ("None null low", ["None", "null", "low"]),
        ("TRUE False", ["true", "false"]),
        ("9007199254740993 9007199254740992", ["9007199254740993", "9007199254740992"]),
    ],
)
def test_labels(load, cells, expected):
    assert decoded(load("g,y\n" + "".join(f"{cell},1\n" for cell in cells.split())).find("g")) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('Title\ng,y\n"two\nlines",1\n\nb,<5\n', r'y must hold numbers, but row 2 \(line 6 of d.csv\) is "<5"'),
        ("g;y\na;1,5\nb;about 2\n", '"about 2"'),
        ("g;y\na;1,5\nb;2.5\n", '"1,5"'),
        ('g,y\na,987\nb,"1,234"\n', "row 2 .* could be 1.234 or 1234"),
        ("g;y\na;1.234\n", "could be 1.234 or 1234"),
        ('x,y\n"0,5",1.234\n', "could be 1.234 or 1234"),
        ("y\n1,234\n", "could be 1.234 or 1234"),
        (CLEAN + "Apia,1,5,3\n", "Line 5 .* 4 cells, but the header has 3"),
        (CLEAN + "Apia,1\n", "Line 5 .* 2 cells, but the header has 3"),
        (SEMICOLONS + "Source: the lab\n", "Line 5 .* 1 cell"),
        (CLEAN + "Source: the lab,,\n", "Line 5 .* a note"),
        (CLEAN + "Total,-0.75,1243\n", "Line 5 .* totals"),
        ("g,y\na,1\nb,2\nc,4\n,7\n", "Line 5 .* totals"),
        ("x,y\n1,1\n2,5\n4,4\n7,10\n", "Line 5 .* totals"),
        ("g,y\na,1\nb,2\nc,4\nMean,2.33\n", "Line 5 .* means"),
        (CLEAN + CLEAN, "Line 5 .* repeats the header"),
        ('g,y\n"a,1\nb,2\n', "quote"),
        ('g,y\n"a,1\nb,2\n"c,3\n', "quote"),
        ("Y,y \n1,2\n", "2 columns that could be y"),
        ("1,2\n3,4\n", "numbers, not names"),
        ("1\n2\ny\n", "no rows follow"),
        (" \n", "empty"),
        (CLEAN.encode("cp1252"), r"not UTF-8 text \(see line 3"),
        ("y\n1\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(load, content, message):
    with pytest.raises(DataError, match=message):
        load(content).find("y").numbers()


def test_notes(load):
    assert load(CLEAN).select(["city", "y"]).notes == ()
    assert "line 2" in load("Title\n" + CLEAN).notes[0]
    assert '"OSLO" and "Oslo"' in load(CLEAN + "OSLO,1,1\n").select(["city"]).notes[0]


def test_file_columns_answer_to_the_name_asked_for(load):
    data = load("Y;G\n1,5;007\n")
    assert (data.names, data.select(["y"]).names) == (("Y", "G"), ("y",))
    assert read({"y": 5}).merged(data).find("y").numbers() == [1.5]
    longer = data.appended(read({"y": 2, "g": 7}), ["y", "g"])
    assert (longer.find("y").numbers().tolist(), decoded(longer.find("g"))) == ([1.5, 2], ["007", "7"])


def test_a_path_is_only_a_path(load, tmp_path):
    load("y\n9\n", name="d1.csv")
    assert load("y\n1\n", name="d[1].csv").find("y").numbers() == [1]
    for path in (tmp_path / "d*.csv", tmp_path, "a\0b"):
        with pytest.raises(DataError, match="Cannot read"):
            read(path)
    with pytest.raises(DataError, match="URL"):
        read((tmp_path / "d1.csv").as_uri())


def test_nothing_is_written_to_home(load, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    assert_is_the_sample(load(CLEAN))
    assert not list(home.iterdir())


def test_a_file_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("bayes_pp.limits.FILE_BYTES", 10)
    with pytest.raises(DataError, match="the limit is 10"):
        load(CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"City": ["Oslo", "São Tomé", " Oslo"], "y": ["1.5", null, -2.25], "n": [3, 40.0, 1200], "about": {}}',
        '[{"city": "Oslo", "y": 1.5, "n": 3}, {"n": 40, "city": "São Tomé"}, {"city": "Oslo", "y": -2.25, "n": 1200}]',
    ],
)
def test_json(load, text):
    assert_is_the_sample(load(text, name="d.json"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.json", '{"y": [1,]}', "not valid JSON"),
        pytest.param("d.json", "[" * 100_000, "not valid JSON", id="deep"),
        ("d.json", "[1, 2]", "must hold an object"),
        ("d.json", '{"y": 1, "y": 2}', "more than once"),
        ("d.json", '[{"y": 1, "y": 2}]', "more than once"),
        ("d.json", '[{"y": 1}, {"Y": 2}]', 'Row 2 of d.json has "Y"'),
        ("d.json", '{"y": [1, "x"]}', r"row 2 \(in d.json\)"),
        ("d.parquet", CLEAN, "cannot be read as Parquet"),
        ("d.xlsx", CLEAN, "cannot be read as a workbook"),
    ],
)
def test_bad_files_of_other_formats(load, name, content, message):
    with pytest.raises(DataError, match=message):
        load(content, name=name).find("y").numbers()


def test_parquet(load):
    city = pd.Categorical(["Oslo", "São Tomé", "Oslo"], ["São Tomé", "Oslo"], ordered=True)
    frame = pd.DataFrame({"city": city, "Y": [1.5, None, -2.25], "n": [3, 40, 1200], "other": [{"a": 1}] * 3})
    data = load(frame.to_parquet(), name="d.parquet")
    assert_is_the_sample(data)
    assert data.find("city").labels().names == ("São Tomé", "Oslo")


def test_a_workbook_with_a_cover_sheet_and_a_title(workbook):
    rows = [["City", "y", "n"], ["Oslo", 1.5, 3], [], ["São Tomé", "#N/A", "40"], ["Oslo", "-2,25", 1200]]
    data = workbook(about=[["y", "height"]], results=[["Survey"], [], *([None, *row] for row in rows)])
    assert_is_the_sample(data)
    assert "sheet results" in data.notes[0]
    assert data.find("y").place(2) == "row 3 (line 7 of d.xlsx)"


def test_typed_cells_of_a_workbook(workbook):
    data = workbook(s=[["city", "y", "n"], ["007", 1.234, datetime.datetime(2024, 1, 2)], [7, 2.345, True]])
    assert [decoded(data.find(name)) for name in ("city", "n")] == [["007", "7"], ["2024-01-02", "true"]]
    assert_array_equal(data.find("y").numbers(), [1.234, 2.345])


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"s": [["n", "y"], [1, 2], [1, "#DIV/0!"]]}, 'line 3 of d.xlsx. is "#DIV/0!"'),
        ({"s": [["y"], ["12.000"], ["987"]]}, "could be 12.0 or 12000"),
        ({"a": [["y"], [1]], "b": [["y"], [2]]}, "Several sheets"),
        ({"s": [["y"], *[[]] * 5000, {"XFD": 1}]}, "stray cells"),
        ({}, "empty"),
    ],
)
def test_doubtful_workbooks(workbook, sheets, message):
    with pytest.raises(DataError, match=message):
        workbook(**sheets).find("y").numbers()


def test_a_long_column_whose_cells_seldom_repeat(load):
    cells = [f"{row}.{row % 7}0" for row in range(25_000)] + ["1.1", "1.10", "", "3.00"]
    lines = ["y,n", *(f"{cell},1" for cell in cells)]
    column = load("\n".join(lines)).find("y")
    assert_array_equal(column.numbers(), [float(cell or "nan") for cell in cells])
    assert column.labels().codes[1] == column.labels().codes[-3] != column.labels().codes[-4]
    with pytest.raises(DataError, match=r"row 25005 \(line 25006"):
        load("\n".join([*lines, "1.2.3,1"])).find("y").numbers()
    with pytest.raises(DataError, match="totals"):
        load("\n".join([*lines, f"{np.nansum(column.numbers())},{len(cells)}"]))


def test_spaces_may_separate_cells(load):
    assert_is_the_sample(load('city   y  n\nOslo  1.5 3 \n"São Tomé" NA 40\n  Oslo -2.25 1200\n'))
    assert load("mean y\n1\n2\n").names == ("mean y",)
