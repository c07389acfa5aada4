import datetime
import json
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from bayes_pp.data import from_arrays, label_text, read, to_arrays
from bayes_pp.errors import DataError

NAN = np.nan


def column(value):
    return read({"x": value}).find("x")


def decoded(column):
    labels = column.labels()
    return [labels.names[code] if code >= 0 else None for code in labels.codes.flat]


@pytest.mark.parametrize(
    "value",
    [
        [1, None, 0],
        (1.0, NAN, 0.0),
        [True, None, False],
        ["1", "", " 0 "],
        ["TRUE", "NA", "false"],
        [np.int8(1), pd.NA, Decimal(0)],
        [1, np.ma.masked, 0],
        np.array([1, NAN, 0], dtype=np.float32),
        np.array([1, None, 0], dtype=object),
        np.ma.array([1, 99, 0], mask=[0, 1, 0]),
        np.ma.array(["1", "junk", "0"], mask=[0, 1, 0]),
        np.ma.array([True, True, False], mask=[0, 1, 0]),
        *(pd.Series([1, None, 0], dtype=kind) for kind in ("Int64", "Float64", "boolean", "category", "int8[pyarrow]")),
        pd.Series([True, None, False], dtype="bool[pyarrow]"),
        pd.Series(["1", None, "0"], index=[9, 3, 5]),
        pd.Index([1, NAN, 0]),
        pd.array([1, None, 0]),
        pd.Categorical([1, None, 0], categories=[1, 0, "unused"]),
        pd.arrays.SparseArray([1, NAN, 0]),
        pl.Series([1, None, 0]),
        pl.Series([True, None, False]),
        pl.Series([Decimal(1), None, Decimal(0)]),
        pa.array([1, None, 0]),
        pa.chunked_array([[True], [None, False]]),
    ],
)
def test_every_container_gives_the_same_numbers(value):
    x = column(value)
    assert x.is_numeric
    assert x.numbers().dtype == np.float64
    assert not x.numbers().flags.writeable
    assert_array_equal(x.numbers(), [1, NAN, 0])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3, 3),
        (np.float32(0.5), 0.5),
        (np.array(True), 1),
        ("2.5", 2.5),
        (None, NAN),
        (pa.scalar(4), 4),
        ([], []),
        (range(3), [0, 1, 2]),
        ([[1], [2]], [[1], [2]]),
        ([np.array([1, 2]), pd.Series([3, 4])], [[1, 2], [3, 4]]),
        ([np.array(1), np.array(2)], [1, 2]),
        ([[[1, 2]], [[3, None]]], [[[1, 2]], [[3, NAN]]]),
        (pl.Series([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (pd.Series([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
    ],
)
def test_shapes_are_kept(value, expected):
    assert column(value).shape == np.shape(expected)
    assert_array_equal(column(value).numbers(), expected)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, "two", "3"], 'x must hold numbers, but row 2 is "two"'),
        (["1_000"], '"1_000"'),
        (["1,5"], '"1,5"'),
        (["none"], '"none"'),
        ("abc", 'the value is "abc"'),
        ([[1, 2], [3, "?"]], "row 2, column 2"),
        (pd.DataFrame({"a": [1], "b": ["no"]}), "row 1, column b"),
        (np.array([1 + 2j]), r"1\+2j"),
        (np.array(["2024-01-02"], dtype="datetime64[ns]"), '"2024-01-02"'),
        (np.array([5], dtype="timedelta64[ns]"), "must hold numbers"),
        ([[1, 2], [3]], "row 1 has a list of 2, row 2 has a list of 1"),
        ([1, [2]], "row 1 has a single value"),
        ({0: 1.5}, "x is a dict"),
        ({1, 2}, "x is a set"),
        ([{"a": 1}], "holds a dict"),
        ([10**400], "too large"),
        (range(10**12), "the limit"),
        (np.broadcast_to(0.0, (10**6, 10**6)), "the limit"),
    ],
)
def test_bad_values_are_named_only_when_used(value, message):
    data = read({"x": value, "y": 1})
    assert data.select(["y", "absent"]).names == ("y",)
    with pytest.raises(DataError, match=message):
        data.find("x").numbers()


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(DataError, match="nested"):
        column(loop)


@pytest.mark.parametrize("source", [[1, 2], np.ones(3), pd.Series([1]), pl.Series([1]), 5])
def test_values_need_a_name(source):
    with pytest.raises(DataError, match="mapping, a DataFrame"):
        read(source)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([9, 9.0, "9", "007", "7", True, 1, -0.0], ["9", "9", "9", "007", "7", "true", "1", "0"]),
        (np.array([2.5, NAN, 3]), ["2.5", None, "3"]),
        (np.array([True, True]), ["true", "true"]),
        (["NA", "", None], ["NA", None, None]),
        (["e\u0301", "é"], ["é", "é"]),
        ([2**53, 2**53 + 1], ["9007199254740992", "9007199254740993"]),
        (np.array([2**64 - 1], dtype=np.uint64), ["18446744073709551615"]),
        (pd.array([2**53 + 1, None]), ["9007199254740993", None]),
        (pl.Series([2**53 + 1, None]), ["9007199254740993", None]),
        (pa.array([2**53 + 1, None]), ["9007199254740993", None]),
        (pd.to_datetime(["2024-01-02 00:00", None, "2024-01-02 03:04"]), ["2024-01-02", None, "2024-01-02T03:04:00"]),
        (pl.Series([datetime.date(2024, 1, 2), None]), ["2024-01-02", None]),
    ],
)
def test_labels_are_text(value, expected):
    assert decoded(column(value)) == expected
    assert set(column(value).labels().names) == set(expected) - {None}


def test_label_text_agrees_with_columns():
    assert [label_text(v) for v in (9, 9.0, "9", np.int64(9), Decimal("9.00"))] == ["9"] * 5
    assert [label_text(v) for v in (np.True_, 0.1, datetime.datetime(2024, 1, 2))] == ["true", "0.1", "2024-01-02"]


@pytest.mark.parametrize(
    "names",
    [
        ("-10", "-2", "-0.5", "0.25", "0.3", "2", "007", "7", "10", "1e3"),
        ("a2", "A3", "a10", "b1"),
        ("site-1", "site-2", "site-10"),
        ("dose 0.25", "dose 0.5", "dose 10"),
        ("1.2.3", "1.2.10", "1.10.0"),
        ("2023-12-31", "2024-01-02", "2024-02-01"),
    ],
)
def test_labels_sort_naturally(names):
    labels = column(names[::-1]).labels()
    assert (labels.names, labels.declared) == (names, False)


@pytest.mark.parametrize(
    "value",
    [
        pd.Series(pd.Categorical(["high", None, "low"], categories=["low", "mid", "high"])),
        pl.Series(["high", None, "low"], dtype=pl.Enum(["low", "mid", "high"])),
        pa.DictionaryArray.from_arrays([2, None, 0], ["low", "mid", "high"], ordered=True),
    ],
)
def test_a_declared_order_is_kept(value):
    labels = column(value).labels()
    assert (labels.names, labels.codes.tolist(), labels.declared) == (("low", "mid", "high"), [2, -1, 0], True)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
def test_frames(make):
    data = read(make({"y": [1.5, None], "g": ["b", "a"]}))
    assert data.names == ("y", "g")
    assert data.find("Y") is None
    assert_array_equal(data.find("y").numbers(), [1.5, NAN])
    assert decoded(data.find("g")) == ["b", "a"]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_as_one_value_is_a_matrix(make):
    x = column(make({"a": [1.5, 2], "b": [True, False]}))
    assert x.headers == ("a", "b")
    assert_array_equal(x.numbers(), [[1.5, 1], [2, 0]])


def test_pandas_index_and_repeated_headers():
    data = read(pd.DataFrame([[1, 2, 3]], columns=["a", "a", 0], index=pd.Index(["oslo"], name="city")))
    assert decoded(data.find("city")) == ["oslo"]
    assert data.find("0").numbers() == [3]
    with pytest.raises(DataError, match="2 columns that could be a"):
        data.find("a")


def test_a_selection_is_a_snapshot():
    array, frame = np.array([1.0, 2.0]), pd.DataFrame({"a": [1.0], "g": pd.Categorical(["u"], ["u", "v"])})
    data = read({"x": array}).merged(read(frame)).select(["x", "a", "g"])
    array[0] = 9
    frame.loc[0] = [9, "v"]
    for copy in (data, pickle.loads(pickle.dumps(data))):
        assert [decoded(copy.find(name)) for name in copy.names] == [["1", "2"], ["1"], ["u"]]
        assert not copy.find("x").numbers().flags.writeable


def test_later_names_win():
    data = read({"x": 1, "y": 2}).merged(read({"x": 5}))
    assert (data.names, data.find("x").numbers(), data.find("y").numbers()) == (("x", "y"), 5, 2)


def test_appending_keeps_labels_order_and_gaps():
    old = {"y": 1, "g": pd.Categorical(["z"], ["z", "m"]), "id": [7], "X": pd.DataFrame({"a": [1], "b": [2]}), "k": 3}
    new = {"y": [None, 2], "g": ["a", None], "id": ["007", "7"], "X": pd.DataFrame({"b": [4, 6], "a": [3, 5]})}
    data = read(old).appended(read(new), new)
    assert_array_equal(data.find("y").numbers(), [1, NAN, 2])
    assert (data.find("g").labels().names, decoded(data.find("g"))) == (("z", "m", "a"), ["z", "a", None])
    assert decoded(data.find("id")) == ["7", "007", "7"]
    assert_array_equal(data.find("X").numbers(), [[1, 2], [3, 4], [5, 6]])
    assert data.find("k").shape == ()


@pytest.mark.parametrize(
    ("more", "message"),
    [({}, "new data have no X"), ({"X": [[1, 2, 3]]}, "do not fit"), ({"X": pd.DataFrame({"c": [1]})}, "now has c")],
)
def test_rows_that_do_not_fit_are_refused(more, message):
    with pytest.raises(DataError, match=message):
        read({"X": pd.DataFrame({"a": [1], "b": [2]})}).appended(read(more), ["X"])


def test_round_trip_through_plain_arrays(tmp_path):
    (tmp_path / "d.csv").write_text("Y;g\n1,5;007\n\nNA;7\n")
    values = {"n": 3, "a/b": [], "c": pd.Categorical(["a"], ["z", "a"]), "X": pd.DataFrame({"u": [1], "v": [2]})}
    data = read(tmp_path / "d.csv").merged(read(values)).select(["y", "g", *values])
    arrays, description = to_arrays(data)
    assert {(array.dtype.name, array.ndim) for array in arrays.values()} == {("float64", 1), ("int64", 1)}
    copy = from_arrays(arrays, json.loads(json.dumps(description)))
    assert (copy.names, copy.notes) == (data.names, data.notes)
    for name in data.names:
        before, after = (
            (c.shape, c.headers, c.labels().names, c.labels().declared, decoded(c))
            for c in (data.find(name), copy.find(name))
        )
        assert before == after
    assert_array_equal(copy.find("y").numbers(), [1.5, NAN])
    assert (copy.find("y").text(0), copy.find("y").place(1)) == ("1,5", "row 2 (line 4 of d.csv)")
    with pytest.raises(DataError, match="damaged"):
        from_arrays(arrays | {"values_1": np.array([0, 5])}, description)


def test_a_mapping_needs_only_numpy():
    script = (
        "import sys, numpy; from bayes_pp.data import read;"
        "read({'a': [1, None], 'b': numpy.ones(2), 'c': ['x']}).select('abc').find('c').labels();"
        "print({'pandas', 'narwhals', 'duckdb', 'pyarrow', 'polars'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "set()"
