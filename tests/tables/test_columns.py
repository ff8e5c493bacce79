"""Roles, encodings and the target rule."""

from decimal import Decimal
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ogive
from ogive.encode.column import merge
from ogive.encode.encoder import Encoder
from ogive.encode.roles import Choices, assign_roles
from ogive.read.dates import parse_dates, read_date
from ogive.read.numbers import read_number
from ogive.read.source import read_table

SIZE = 200
RANDOM = np.random.default_rng(1)
BASE = {"z": RANDOM.normal(size=SIZE), "y": np.arange(SIZE) % 2}
AMOUNTS = RANDOM.normal(50, 9, SIZE).round(2).astype(str).tolist()


def cycle(*values):
    return list(np.resize(np.array(values, object), SIZE))


def column(name, values, **options):
    return ogive.fit({name: values, **BASE}, "y", alpha=1, **options).encoder.columns[0]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("area", cycle("02134", "10001", "94105"), "category"),
        ("ZipCode", cycle(12134, 10001, 94105), "category"),
        ("billingzip", cycle(12134, 10001, 94105), "category"),
        ("zip5", cycle(12134, 10001, 94105), "category"),
        ("PINCODE", cycle(110001, 560034), "category"),
        ("customer_no", cycle(17, 40012, 977), "category"),
        ("accountid", cycle(17, 40012, 977), "category"),
        ("lines_of_code", np.arange(SIZE) ** 2, "number"),
        ("store_id", cycle(1, 2, 3), "category"),
        ("account", RANDOM.integers(4e11, 9e11, SIZE), "ignored"),
        ("card", [str(4 * 10**21 + 7**n % 10**20) for n in range(30, 30 + SIZE)], "ignored"),
        ("Obs", np.arange(SIZE) + 1, "ignored"),
        ("ref", [f"A{n}x" for n in range(SIZE)], "ignored"),
        ("same", cycle(0.1), "ignored"),
        ("time", np.arange(SIZE), "number"),
        ("stamp", RANDOM.integers(1.6e9, 1.7e9, SIZE), "number"),
        ("paid", RANDOM.integers(0, 1e10, SIZE), "number"),
        ("gross_us", RANDOM.integers(1e8, 9e8, SIZE), "number"),
        ("number", RANDOM.integers(0, 1e5, SIZE), "number"),
        ("period", cycle("1981 Q1", "1960 Jan", "May 2001"), "date"),
        ("share", cycle("5%", "12.5 %", "-"), "number"),
        ("ratio", cycle("1", "2", "Inf", "#DIV/0!"), "number"),
        ("children", cycle("0", "1", "2", "3+"), "category"),
        ("school", cycle("9th", "11th", "Masters"), "category"),
        ("version", cycle("1.2.10", "1.3.11"), "category"),
        ("when", cycle("2024-03-01T10:00:00+01:00", "5 May 2023 1:30 PM"), "date"),
    ],
)
@pytest.mark.filterwarnings("ignore:cells of 'ratio'")
def test_role(name, values, role):
    assert column(name, values).role == role


def test_roles_can_be_set():
    assert column("rank", cycle(1, 2, 3), categorical="Rank").levels == ["1", "2", "3"]
    assert column("id", np.arange(SIZE), numeric=["id"]).role == "number"
    assert column("a", AMOUNTS, ignore=["a"]).role == "ignored"
    assert column("a", AMOUNTS, features=["z"]).role == "ignored"
    with pytest.raises(ogive.InputError, match="both ignore and numeric"):
        column("a", AMOUNTS, ignore="a", numeric="a")
    with pytest.raises(ogive.InputError, match="did you mean 'amount'"):
        column("amount", AMOUNTS, ignore="amuont")


@pytest.mark.parametrize("cell", ["about 5", "#DIV/0!", "inf", "1.5k", "12..5"])
def test_one_bad_cell_is_named_and_makes_no_category(cell):
    with pytest.warns(ogive.DataWarning, match=f"'a' .*: 1 .*'{cell}' in data row 8"):
        found = column("a", [*AMOUNTS[:7], cell, *AMOUNTS[8:]])
    assert found.mean == pytest.approx(np.delete(np.array(AMOUNTS, float), 7).mean())


def test_a_minus_may_follow_the_number():
    cells = ["0.23-", "1,204.50-", "7-", "$3.5-", "12,-", "12.-"]
    assert [read_number(cell).value() for cell in cells] == [-0.23, -1204.5, -7, -3.5, 12, 12]
    assert not any(map(read_number, ["-", "--", "-5-", "A-"]))


def test_shares_are_never_taken_for_percentages():
    model = ogive.fit({"a": cycle("45%", "12.5%", "0"), **BASE}, "y", alpha=1)
    for rows in ({"a": [0.45, 0.125], "z": [0, 0]}, {"a": 0.45, "z": 0}):
        with pytest.raises(ogive.InputError, match=r"like 45%, but it has '0\.45' in data row 1"):
            model.predict(rows)
    bare, signed = ({"a": cells, "z": [0, 0]} for cells in ([45, 0.5], ["45%", "0.5%"]))
    assert (model.decision_function(bare) == model.decision_function(signed)).all()


def test_one_leading_zero_far_down_shows_postcodes():
    rows = {"area": ["10001", "94105"] * 50_000 + ["02134"], "y": np.arange(100_001) % 2}
    assert ogive.fit(rows, "y", alpha=1).encoder.used[0].levels == ["02134", "10001", "94105"]


@pytest.mark.parametrize("never", ["9999-12-31", "0001-01-01", "31.12.9999"])
def test_a_date_that_stands_for_none_is_missing(never):
    with pytest.warns(ogive.DataWarning, match=never):
        found = column("ends", cycle("1970-01-02", "1970-01-04", never, "1970-01-03"))
    assert (found.mean, found.has_gaps) == (2, True)


@pytest.mark.parametrize("factor", [0, -1, "x"])
def test_a_bad_class_weight_names_the_label(factor, orders):
    with pytest.raises(ogive.InputError, match=r"class_weight\['yes'\]"):
        ogive.fit(orders, "bought", class_weight={"yes": factor})


def test_levels_merge_by_case_only_where_case_says_nothing():
    assert column("a", cycle("Male", "Male", "MALE ", "F", "F", "f", "?", "")).levels == [
        "",
        "F",
        "Male",
    ]
    assert column("a", cycle("male", "male", "male.", "1.", "1")).levels == ["1", "1.", "male"]
    assert column("a", cycle("AA", "Aa", "aa")).levels == ["AA", "Aa", "aa"]
    assert column("a", cycle("NA", "EU", "AS", "")).levels == ["", "AS", "EU", "NA"]


def coded(values):
    return pa.array(values).dictionary_encode(null_encoding="encode")


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(cycle(2**64 - 1, 2**64 - 2), pa.uint64()),
        pa.array(cycle(Decimal(2**62), Decimal(2**62 + 1)), pa.decimal128(38, 0)),
        pa.array(cycle(Decimal(10**30), Decimal(10**30 + 1)), pa.decimal128(38, 0)),
        pa.chunked_array([coded(cycle("a", None)[:100]), coded(cycle("b", None)[:100])]),
        pa.chunked_array([[], pa.array(["x", *cycle("a", "b")])[1:], []], pa.string()),
    ],
)
def test_levels_of_arrow_columns_stay_apart(ids):
    model = ogive.fit(rows := pa.table({"user_id": ids, "y": BASE["y"]}), "y", alpha=0.01)
    assert model.encoder.used[0].levels == sorted({str(v or "") for v in ids.to_pylist()})
    assert (model.predict(rows) == BASE["y"]).all()


def test_columns_that_cannot_be_read_are_left_out():
    gappy = BASE | {"y": cycle(0, 1, None)}
    keys = pa.array(cycle(b"a" * 16, b"b" * 16), pa.binary(16)).cast(pa.uuid())
    odd = {"bytes": cycle(b"a", b"b"), "tags": [["a"]] * SIZE}
    for rows in (pa.table({"key": keys} | gappy), pl.DataFrame(odd | gappy)):
        assert ogive.fit(rows, "y", alpha=1).encoder.names == ["z"]


def test_codes_match_after_another_program_made_them_numbers():
    model = ogive.fit({"zip": cycle("02134", "10001"), **BASE}, "y", alpha=0.1)
    assert model.predict({"zip": [2134.0, 10001.0], "z": [0, 0]}).tolist() == [0, 1]


@given(st.decimals(-1e9, 1e9, places=2), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_grouped_numbers(value, marks):
    text = f"{value:,}".translate(str.maketrans(",.", marks))
    assert read_number(text).values == {marks[1]: float(value)}


@given(
    st.datetimes(pd.Timestamp("1970").to_pydatetime(), pd.Timestamp("2060").to_pydatetime()),
    st.sampled_from(
        ["%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%a, %d %b %Y %H:%M", "%B %d, %Y %I:%M %p"]
    ),
)
def test_written_dates(moment, form):
    seconds = pd.Timestamp(moment).floor("min").timestamp()
    assert read_date(moment.strftime(form)) == {True: seconds, False: seconds}


def test_times_are_read_by_the_clock_they_were_written_by():
    cells = ["2024-03-01T10:00:00.5+01:00", "1 Mar 2024, 10:00 AM", "NA", "2024-03-01 25:00", None]
    seconds, bad, _ = parse_dates(read_table({"at": cells}), "at")
    np.testing.assert_equal(seconds, [1709287200, 1709287200, np.nan, np.nan, np.nan])
    assert bad.tolist() == [3]


def test_stored_order_of_day_and_month_is_held_to():
    model = ogive.fit({"d": cycle("25/01/2024", "01/02/2024"), **BASE}, "y", alpha=0.1)
    rows = {"d": ["01/02/2024", "2024-02-01"], "z": [0, 0]}
    assert np.ptp(model.decision_function(rows)) == 0
    with pytest.raises(ogive.InputError, match=r"read day first, which '01/25/2024'"):
        model.predict({"d": "01/25/2024", "z": 0})


def test_scans_of_batches_merge_to_the_whole(orders):
    table = read_table(orders.sort_values("city"))
    draft = Encoder(assign_roles(table, Choices(), ["bought"]))
    batches = [table.take(rows) for rows in np.array_split(np.arange(len(table)), 7)]
    merged = draft.freeze(reduce(merge, (draft.scan(draft.parse(b), None) for b in batches)))
    for ours, whole in zip(merged.state(), draft.learn(table, None)[0].state(), strict=True):
        for key, value in whole.items():
            assert ours[key] == (pytest.approx(value) if isinstance(value, float) else value)


@pytest.mark.parametrize(
    ("values", "loss", "classes"),
    [
        (cycle(2.5, -1.0), "logistic", [-1.0, 2.5]),
        (cycle(2**60 + 1, 2**60 + 2), "logistic", [2**60 + 1, 2**60 + 2]),
        (cycle(True, False), "logistic", [False, True]),
        (cycle("b", "a", "c", None), "softmax", ["a", "b", "c"]),
        (cycle("1", "2", "10"), "softmax", ["1", "10", "2"]),
        (cycle(*range(0, 100, 5)), "softmax", list(range(0, 100, 5))),
        (pd.Categorical(cycle(*range(30))), "softmax", list(range(30))),
        (cycle(*range(0, 105, 5)), "squared", None),
        (cycle(0.5, 1.0, 2.0), "squared", None),
        (AMOUNTS, "squared", None),
    ],
)
def test_target_rule(values, loss, classes):
    model = ogive.fit({"z": BASE["z"], "y": values}, "y", alpha=1)
    assert model.loss == loss
    assert repr(None if model.classes is None else model.classes.tolist()) == repr(classes)


def test_labels_keep_their_type(write):
    frame = pd.DataFrame(BASE).astype({"y": "int8"})
    assert ogive.fit(frame, "y", alpha=1).predict(frame).dtype == np.int8
    path = write("z,y\n1,10\n2,9.0\n3,9\n4,10\n")
    assert repr(ogive.fit(path, "y", alpha=1).classes.tolist()) == "[9, 10]"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (cycle(*range(1, 31)), "--loss squared or --loss softmax"),
        (cycle("a"), "only one value"),
        (cycle(None), "no values"),
        ([*AMOUNTS[:-1], "high"], "'high' in data row 200"),
        ([f"n{n}" for n in range(SIZE)], "nearly one for each row"),
    ],
)
def test_doubtful_target_is_refused(values, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit({"z": BASE["z"], "y": values}, "y", alpha=1)
