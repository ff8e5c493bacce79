"""Files as people save them give the clean table's model."""

import bz2
import gzip
import json
import lzma
import os
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

import ogive
from ogive.read import delimited
from ogive.read.source import Source, read_table


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def below_header(frame, line):
    return csv(frame).replace("\n", f"\n{line}\n", 1)


def amounts(frame, form):
    return frame.assign(amount=frame.amount.map(form))


def european(amount):
    return f"{amount:,.2f}".translate(str.maketrans(",.", ".,"))


def dated(frame, form):
    return csv(frame.assign(day=frame.day.dt.strftime(form)))


SAVED = {
    "plain": csv,
    "tabs": lambda f: csv(f, sep="\t"),
    "pipes": lambda f: csv(f, sep="|"),
    "spaces": lambda f: csv(f, sep=" ", na_rep="NA"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands points": lambda f: csv(amounts(f, european), sep=";", decimal=","),
    "currency": lambda f: csv(amounts(f, "${:,.2f}".format)),
    "unit": lambda f: csv(amounts(f, "{} kg".format)),
    "byte-order mark": lambda f: csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "Windows-1252": lambda f: csv(f).encode("cp1252"),
    "mixed line ends": lambda f: csv(f).replace("\n", "\r", 30).replace("\n", "\r\n", 30),
    "blank lines": lambda f: "\n" + below_header(f, "\n  ") + ",,,,,\n\n",
    "title": lambda f: "Orders,,,,,\nExported,2024-01-01\n,,,,,\n" + csv(f),
    "two headers": lambda f: "Order,,Customer,,,\n" + csv(f),
    "units row": lambda f: below_header(f, ",EUR,years,,,"),
    "rule under the header": lambda f: below_header(f, "-,-,--,-,-,-"),
    "dashes for units": lambda f: below_header(f, ",-,-,,,"),
    "repeated header": lambda f: csv(f[:50]) + csv(f[50:]),
    "padded": lambda f: csv(f).replace(",", " , "),
    "padded quotes": lambda f: csv(f, quoting=1).replace('","', '", "'),
    "trailing separator": lambda f: csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "some trailing separators": lambda f: csv(f).replace("yes\n", "yes,\n", 3),
    "a trailing separator far down": lambda f: csv(f).rstrip() + ",\n",
    "comments": lambda f: "# a, b\n" * 200 + "# " + csv(f),
    "row names": lambda f: f.to_csv().removeprefix(","),
    "letter case": lambda f: csv(f).replace("Oslo", "OSLO", 5).replace("bought", "Bought"),
    "gap marks": lambda f: csv(f, na_rep="n/a").replace("n/a", "?", 1),
    "day first": lambda f: dated(f, "%d/%m/%Y"),
    "month first": lambda f: dated(f, "%m/%d/%y"),
    "month names": lambda f: dated(f, "%b %d, %Y"),
    "date numbers": lambda f: dated(f, "%Y%m%d"),
    "date serials": lambda f: csv(f.assign(day=(f.day - pd.Timestamp("1899-12-30")).dt.days)),
    "JSON Lines": lambda f: f.to_json(orient="records", lines=True, date_format="iso"),
    "JSON": lambda f: f.to_json(orient="records", date_format="iso"),
    "JSON of mixed types": lambda f: SAVED["JSON Lines"](f).replace("null", '"NA"'),
    "Parquet": lambda f: f.set_axis(f.index[::-1].tolist()).to_parquet(),
}


@pytest.mark.parametrize("way", SAVED)
def test_saved_file_gives_the_clean_model_and_predictions(way, orders, model, write):
    path = write(SAVED[way](orders))
    expected = model.decision_function(orders)
    assert ogive.fit(path, "bought", alpha=0.02).decision_function(orders) == pytest.approx(
        expected
    )
    if way != "unit":
        assert model.decision_function(path) == pytest.approx(expected)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda f: pl.from_pandas(f).with_columns(pl.col("city").cast(pl.Categorical)).lazy(),
        pa.Table.from_pandas,
        lambda f: f.convert_dtypes(),
        lambda f: f.astype({"city": "category", "amount": object}),
        lambda f: f.assign(day=f.day.dt.tz_localize("Asia/Tokyo")),
        lambda f: f.to_dict("records"),
        lambda f: f.to_dict("list"),
    ],
)
def test_frames_agree(convert, orders, model):
    assert ogive.fit(convert(orders), "bought", alpha=0.02).coef == pytest.approx(model.coef)


@pytest.mark.filterwarnings("error::DeprecationWarning:ogive")
@pytest.mark.parametrize("name", ["book.xlsx", "book.ods"])
def test_workbook_sheet_with_the_target_is_read(name, orders, model, tmp_path):
    with pd.ExcelWriter(tmp_path / name) as book:
        pd.DataFrame({"About": ["Orders of 2024"]}).to_excel(book, sheet_name="Cover", index=False)
        orders.to_excel(book, sheet_name="Orders", startrow=2, startcol=1, index=False)
    assert ogive.fit(tmp_path / name, "bought", alpha=0.02).coef == pytest.approx(model.coef)


@pytest.mark.filterwarnings("error::DeprecationWarning:ogive")
def test_xls_workbook(orders, model, tmp_path):
    book, date = xlwt.Workbook(), xlwt.easyxf(num_format_str="D-MMM-YY")
    sheet = book.add_sheet("Orders")
    for i, row in enumerate([orders.columns, *orders.itertuples(index=False)]):
        for j, cell in enumerate(row):
            if not pd.isna(cell):
                sheet.write(i, j, cell, *[date] * isinstance(cell, pd.Timestamp))
    book.save(tmp_path / "book.xls")
    assert ogive.fit(tmp_path / "book.xls", "bought", alpha=0.02).coef == pytest.approx(model.coef)


def test_a_cell_merged_downwards_holds_for_its_rows(tmp_path):
    rows = pd.DataFrame({"g": list("aabb"), "i": list("uvuv"), "x": [1, 2, 3, 4]})
    rows.set_index(["g", "i"]).to_excel(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx")["g"].to_pylist() == list("aabb")


def test_strings_are_read_with_the_models_decimal_mark(write):
    model = ogive.fit(write("a;y\n1,5;0,1\n2,25;0,7\n4;0,9\n"), "y", alpha=0.1)
    assert model.predict({"a": "1,250"}) == pytest.approx(model.predict({"a": 1.25}))


def test_glob_matches_columns_by_name(orders, model, write, tmp_path):
    write(csv(orders[:70]), "part1.csv")
    write(csv(orders[70:].iloc[:, ::-1].rename(columns=str.upper)), "part2.csv")
    assert model.predict_proba(tmp_path / "part*.csv") == pytest.approx(model.predict_proba(orders))
    write(csv(orders.drop(columns="age")), "part3.csv")
    with pytest.raises(ogive.InputError, match="only one has the column 'age'"):
        model.predict(tmp_path / "part*.csv")


@pytest.mark.parametrize(
    "foot", ["Total,{},,,,", ",{},,,,", "Total,{}", "Source: the till", "Source: till,,,,,"]
)
def test_totals_and_notes_are_not_data(foot, orders, model, write):
    path = write(csv(orders) + foot.format(round(orders.amount.sum(), 2)) + "\n")
    with pytest.warns(ogive.DataWarning, match="totals or notes"):
        assert len(model.predict(path)) == len(orders)


@pytest.mark.parametrize(
    "sheet",
    [
        "a,1,2\na,2,3\nSubtotal,3,5\nb,4,1\nb,5,3\nb Total,9,4\nGrand total,12,9\n",
        "Total,12,9\na,1,2\na,2,3\nb,4,1\nb,5,3\n",
        "a,1,2\na,2,3\nb,4,1\nb,5,3\nMean,3,2\nStd Dev,2,1\nMin,1,1\nMax,5,3\n",
    ],
)
def test_totals_among_the_rows_are_known_by_their_sums(sheet, write):
    assert read_table(write("g,x,y\n" + sheet))["x"].to_pylist() == ["1", "2", "4", "5"]
    assert len(read_table(write("g,x,y\n" + "a,1,2\na,2,3\nTotal,4,1\nb,4,1\n"))) == 4


@pytest.mark.parametrize("size", [9, 1500])
def test_a_first_or_last_row_of_sums_needs_no_label(size, write):
    rows, sums = "a,1,2\n" * size, f"Germany,{size},{2 * size}\n"
    assert len(read_table(write("g,x,y\n" + sums + rows))) == size
    assert len(read_table(write("g,x,y\n" + rows + sums))) == size


@pytest.mark.parametrize("after", [3, 700_000])
def test_a_quote_far_down_that_swallows_rows_is_refused(after, write):
    path = write('y,a\n1,"two\nlines"\n' + "1,abcd\n" * 700_000 + '1,"open\n' + "1,abcd\n" * after)
    with pytest.raises(ogive.InputError, match="line 700004 opens a quote"):
        read_table(path)


def test_a_last_row_that_is_data_stays(write):
    assert len(read_table(write("kind,x\n" + "total,1\npart,2\n" * 3 + "total,3\n"))) == 7
    assert len(read_table(write("x,y\n" + "0,1\n" * 9 + "1,0\n1,1\n"))) == 11
    assert len(read_table(write("name,x\nAda,1\nBo,5\nMax,3\n"))) == 3


def test_unquoted_tabs_keep_their_rows(write):
    texts = ["plain", '"Open quote', "middle, of it", 'a 5" nail', '"Whole" and more']
    path = write("label\ttext\n" + "".join(f"a\t{text}\n" for text in texts))
    assert read_table(path)["text"].to_pylist() == texts


def test_one_column_is_not_split_at_its_commas(write):
    path = write("text\ngood, cheap\nbad, dear\nfine, really\n")
    assert read_table(path, ["text"])["text"].to_pylist()[0] == "good, cheap"


def test_file_without_a_header_keeps_its_first_row(write):
    table = read_table(write("5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,3.3,virginica\n"))
    assert (len(table), list(table.columns)) == (3, ["column1", "column2", "column3"])


def test_a_label_is_not_taken_for_a_header(write):
    with pytest.raises(ogive.InputError, match="no column 'spam'"):
        ogive.fit(write("label,size\nham,1\nspam,2\nham,3\nspam,4\n"), "spam", alpha=1)


@given(
    st.lists(st.text('ab ,;"\n\té', min_size=1, max_size=8), min_size=3, max_size=12),
    st.sampled_from(",;\t"),
)
def test_whatever_pandas_writes_is_read_back(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    pd.DataFrame({"x": 1.5, "text": texts, "y": 2}).to_csv(path, sep=separator, index=False)
    assert read_table(path, ["y"])["text"].to_pylist() == texts


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b,y\n", "no rows"),
        ("a,b,y\n" + "1,2,3\n" * 5 + "4,5\n", "line 7, '4, 5', has 2 cells"),
        ("a,b,y\n" + "1,2,3\n" * 5 + "4\n1,2,3\n", "line 7, '4', has 1 cell"),
        ('y,a\n1,"x, y"\n0,"open\n1,b\n0,c\n', "line 3 opens a quote"),
        ("a;y\n1,250;0\n3,500;1\n", "'1,250' in data row 1 can be read with a decimal comma"),
        ("d,y\n01/02/2024,0\n03/04/2024,1\n", "'01/02/2024' in data row 1 .* --day-first"),
        ("d,y\n13/02/2024,0\n03/14/2024,1\n", "mixes orders"),
        ('{"a": 1, "y": 0}\n{"a": \n', "line 2 is not valid JSON"),
        pytest.param("".join(f'{{"k{n}": 1}}\n' for n in range(9000)), "different keys", id="keys"),
        pytest.param("a," * 100_000 + "y\n", "100,001 columns", id="columns"),
        ("1 1:2\n0,1 2:3\n", "line 2"),
        (bytes(range(256)) * 20, "not a workbook, Parquet or text"),
        (lzma.compress(b"a,y\n1,0\n" * 99), "unpack it"),
        ("y,a,y\n1,2,1\n0,3,0\n", "2 columns are named 'y'"),
        (b"PAR1 cut short", "cannot read"),
        (b"PK\x03\x04 cut short", "not a workbook"),
    ],
)
def test_unreadable_or_ambiguous_file_names_the_cause(content, cause, write):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit(write(content), "y", alpha=1)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("A.CSV.GZ", gzip.compress),
        ("a.bz2", bz2.compress),
        ("a.csv", lambda raw: pa.compress(raw, "zstd", asbytes=True)),
        ("a", lambda raw: pa.compress(raw, "lz4", asbytes=True)),
    ],
)
def test_packed_files_are_read_whole_or_not_at_all(name, pack, orders, model, write):
    packed = pack(csv(orders).encode())
    assert model.predict_proba(write(packed, name)) == pytest.approx(model.predict_proba(orders))
    with pytest.raises(ogive.InputError, match="cannot read"):
        model.predict(write(packed[:-20], name))


def test_options_settle_what_is_ambiguous(write):
    path = write("a;d;y\n1,250;01/02/2024;0\n3,500;03/02/2024;1\n")
    number, date = ogive.fit(path, "y", alpha=1, decimal=",", day_first=True).encoder.used
    assert number.mean == 2.375
    assert np.datetime64(int(date.mean), "D") == np.datetime64("2024-02-02")


def test_batches_cover_the_file_and_grow_for_a_long_row(write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 200)
    texts = ["short"] * 100 + ["long " * 200] + ["short"] * 100
    batches = list(Source(write(csv(pd.DataFrame({"i": range(201), "t": texts})))).batches())
    assert len(batches) > 2
    assert [int(i) for batch in batches for i in batch["i"].to_pylist()] == list(range(201))
    assert [row for batch in batches for row in batch.positions] == list(range(201))


def test_libsvm_matches_the_same_numbers_as_lists(write, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 5)).round(3) * (random.random((60, 5)) < 0.4)
    y = np.where(X.sum(axis=1) > 0, 1, -1)
    dump_svmlight_file(X, y, str(tmp_path / "rows.txt"), comment="a comment")
    model = ogive.fit(tmp_path / "rows.txt", alpha=0.01)
    intercept, *weights = model.weights().weight
    assert model.decision_function(tmp_path / "rows.txt") == pytest.approx(X @ weights + intercept)
    lists = write("".join(json.dumps({"features": row}) + "\n" for row in X.tolist()))
    assert model.decision_function(lists) == pytest.approx(X @ weights + intercept)
    assert model.decision_function(write("1 2:1 99:5\n")) == pytest.approx(weights[2] + intercept)


@pytest.mark.parametrize(
    ("written", "cell"),
    [('"5"" nail"', '5" nail'), ('"two\nlines"', "two\nlines"), ('"open', '"open')],
)
def test_the_first_quote_of_a_file_with_tabs_may_be_far_down(written, cell, write):
    path = write("y\ta\n" + "1\tabcd\n" * 100_000 + f"1\t{written}\n" + "1\tend\n" * 2)
    assert read_table(path)["a"][-3:].to_pylist() == [cell, "end", "end"]


def test_a_slip_does_not_change_a_columns_decimal_mark(write):
    path = write("a,y\n" + "1.250,0\n2.750,1\n" * 400 + '"2,0",1\n')
    assert ogive.fit(path, "y", alpha=1).encoder.used[0].mean == pytest.approx(2)


def test_files_with_different_decimal_marks_are_not_mixed(write, tmp_path):
    write("a;y\n1,5;0\n2,250;1\n", "part1.csv")
    write("a,y\n1.5,0\n2.250,1\n", "part2.csv")
    with pytest.raises(ogive.InputError, match=r"part1\.csv has decimal commas and .*part2"):
        read_table(tmp_path / "part*.csv")


@pytest.mark.parametrize("value", ["2024-03-01T10:00:00+05:00", "2024-03-01", 2**64 - 1])
def test_json_values_stay_as_written(value, write):
    table = read_table(write(json.dumps({"a": value, "b": {"c": value}}) + "\n"))
    assert [str(column[0].as_py()) for column in table.columns.values()] == [str(value)] * 2


@pytest.mark.parametrize("first", [pa.array([1], pa.int32()), pa.array([2**64 - 1], pa.uint64())])
def test_ids_keep_their_digits_across_files_of_different_types(first, tmp_path):
    for number, ids in enumerate([first, pa.array([2**62 + 1])]):
        pq.write_table(pa.table({"id": ids}), tmp_path / f"{number}.parquet")
    found = read_table(tmp_path / "*.parquet")["id"].to_pylist()
    assert list(map(int, found)) == [first[0].as_py(), 2**62 + 1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8(write):
    assert len(read_table(write(gzip.compress(b"a,y\n1,0\n"), os.fsdecode(b"\xe9.gz")))) == 1


def test_a_file_that_starts_as_ascii_is_utf8(write, monkeypatch):
    monkeypatch.setattr("ogive.read.files._JUDGED_BYTES", 1000)
    table = read_table(write("x0,c0,y\n" + "51.25,level 1,no\n" * 200 + "1,é,no\n"))
    assert (table["c0"][-1].as_py(), table.notes.remarks) == ("é", [])
