"""Files that are streamed: formats, the budget, and what can go wrong on the way."""

import errno
import gzip
import io
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ogive
from ogive.cli import main
from ogive.core.design import Design
from ogive.errors import OgiveError, OgiveWarning
from ogive.fitting.packing import Packed, PackedDesign
from ogive.model.metrics import Ranking
from ogive.read import files, plain
from ogive.read.source import read_table
from ogive.sources import sampling, spill, tables

OPTIONS = {"target": "yes", "features": ["size", "gappy", "colour"], "alpha": 0.01}


@pytest.fixture
def path(mixed, tmp_path):
    mixed.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def with_line(frame, line, at=2000):
    lines = frame.to_csv(index=False).splitlines(keepends=True)
    return "".join([*lines[:at], line(lines), *lines[at:]]).encode()


def as_parquet(frame):
    frame.to_parquet(file := io.BytesIO(), row_group_size=500)
    return file.getvalue()


SAVED = {
    "windows": lambda f: f.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "utf-16": lambda f: f.to_csv(index=False, sep="\t").encode("utf-16"),
    "commas": lambda f: f.to_csv(index=False, sep=";", decimal=",").encode(),
    "as R writes": lambda f: f.to_csv(index=False, quoting=2, na_rep="NA").encode(),
    "other gaps": lambda f: f.to_csv(index=False, na_rep="?").encode().rstrip(),
    "gzip, a blank line": lambda f: gzip.compress(with_line(f, lambda _: "\n")),
    "header again": lambda f: with_line(f, lambda lines: lines[0]),
    "two lines in a cell": lambda f: with_line(f, lambda _: '1,2,"a\n""b""",,,,,,1,,\n'),
    "a total": lambda f: with_line(f, lambda _: "Total,1,,,,,,,,,\n", len(f) + 1),
    "parquet": as_parquet,
    "keys that come late": lambda f: "\n".join(
        json.dumps({k: v for k, v in row.items() if v == v and (k != "gappy" or place > 900)})
        for place, row in enumerate(f.to_dict("records"))
    ).encode(),
}


@pytest.mark.filterwarnings("ignore:rows of totals")
@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(saved, mixed, tmp_path, on_disk, monkeypatch):
    monkeypatch.setattr("ogive.read.formats._LINES_BYTES", 50_000)
    (path := tmp_path / ("rows.gz" if "gzip" in saved else "rows")).write_bytes(SAVED[saved](mixed))
    options = {"target": "yes", "ignore": ["amount", "share", "kind"], "alpha": 0.01}
    with on_disk():
        ours = ogive.fit(path, **options)
    theirs = ogive.fit(path, **options)
    assert ours.report.rows == theirs.report.rows
    assert ours.report.objective == pytest.approx(theirs.report.objective, rel=1e-9)
    assert set(theirs.report.notes) < set(ours.report.notes)


@given(
    st.lists(st.floats(-1e100, 1e100).filter(lambda x: not 0 < abs(x) < 1e-100), min_size=1),
    st.sampled_from(["{!r}", "{:.18e}", "{:.6G}", "{:.3f}", "{:.0f}"]),
)
def test_numbers_are_read_as_python_reads_them(values, style):
    cells = [style.format(value) for value in values]
    text = "".join(f"{cell},x\n" for cell in cells).encode()
    data = np.frombuffer(bytearray(text + bytes(8)), np.uint8)[:-8]
    columns, _ = plain._columns(["a", "b"], ord(","), True, np.array([True, False]), (data, False))
    read = columns["a"].to_pylist()
    assert list(map(float, read)) == list(map(float, cells))
    assert isinstance(read[0], float) or max(map(len, cells)) > 19  # longer ones stay strings


@given(
    st.lists(st.floats(-1e150, 1e150) | st.just(np.nan) | st.integers(-(2**31), 2**31), min_size=1),
    st.sampled_from([None, 0, 2, 6, "float32"]),
)
def test_packing_loses_nothing(values, digits):
    values = np.array(values, float)
    if digits == "float32":
        values = np.clip(values, -1e38, 1e38).astype(np.float32).astype(float)
    elif digits is not None:
        values = np.round(np.fmod(values, 2000), digits)
    packed = Packed.of(values)
    assert digits is None or packed.stored.itemsize == 4
    columns = [packed._replace(mean=3.0, scale=2.0), packed.gaps()]
    design = PackedDesign.beside(columns, Design(np.empty((len(values), 0)), None))
    expected = np.c_[np.nan_to_num((values - 3) / 2), np.isnan(values)]
    np.testing.assert_array_equal(design.take(slice(1, None, 2)).dense, expected[1::2])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(design)).dense, expected)


def test_the_sample_stays_small_where_the_first_file_misleads(mixed):
    head = read_table(mixed[["size"]])
    sampled = sampling.sampler(tables.Tables(head, 10_000, None))
    parts = (replace(head, positions=range(k, k + 3000)) for k in range(0, 10**6, 3000))
    assert sum(len(sampled(part)) for part in parts) < 50_000


def test_files_whose_columns_differ_in_order_and_case(mixed, tmp_path, on_disk):
    mixed[:0].to_csv(tmp_path / "0.csv", index=False)
    mixed[:1700].to_csv(tmp_path / "1.csv", index=False)
    mixed.iloc[1700:, ::-1].rename(columns=str.title).to_csv(tmp_path / "2.csv", index=False)
    with on_disk():
        ours = ogive.fit(tmp_path / "?.csv", **OPTIONS)
        scores = ours.decision_function(tmp_path / "?.csv")
    expected = ogive.fit(mixed, **OPTIONS).decision_function(mixed)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_parts_leave_room_for_the_scores_of_many_classes(tmp_path, on_disk, monkeypatch):
    classes = np.arange(3000) // 30  # the first rows show a tenth of them
    frame = pd.DataFrame({"x": classes + np.random.default_rng(0).normal(size=3000), "y": classes})
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    lengths, cut = [], tables._cut

    def noting(*arguments):
        parts = list(cut(*arguments))
        lengths.append([length for _, length in parts])
        yield from parts

    monkeypatch.setattr(tables, "_cut", noting)
    with on_disk(batch=1e6):
        model = ogive.fit(path, "y", loss="softmax", alpha=0.1)
        scores = model.evaluate(path)
    assert all(24 * 100 * max(own) < 1.5e6 for own in lengths[-2:])
    assert scores["log_loss"] == pytest.approx(model.evaluate(frame)["log_loss"])


def test_a_ragged_row_is_placed(mixed, path, on_disk):
    path.write_bytes(with_line(mixed, lambda _: "1,2,3\n"))
    with on_disk(), pytest.raises(ogive.InputError, match=r"line 2001, .* has 3 cells"):
        ogive.fit(path, **OPTIONS)


def test_threads_change_nothing(path, on_disk):
    with on_disk():
        one, several = (ogive.fit(path, threads=count, **OPTIONS) for count in (1, 3))
    np.testing.assert_array_equal(one.coef, several.coef)


def test_commands(mixed, path, tmp_path, on_disk, capsysbinary, monkeypatch):
    model = str(tmp_path / "m.ogive")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    with on_disk():
        assert main(["fit", "-", "-t", "yes", "--features", "size,colour", "-o", model]) == 0
    assert b"passes over them" in capsysbinary.readouterr().out
    for command in (
        ["predict", model, str(path), "--keep", "size"],
        ["evaluate", model, str(path)],
        ["infer", str(path), "amount ~ size + colour"],
    ):
        with on_disk():
            assert main(command) == 0
        streamed = capsysbinary.readouterr().out
        main(command)
        whole = capsysbinary.readouterr().out
        if command[0] == "predict":
            pd.testing.assert_frame_equal(*(pd.read_csv(io.BytesIO(o)) for o in (streamed, whole)))
        else:
            assert streamed == whole
    with on_disk():
        main(["predict", model, str(path), "-o", str(tmp_path / "out.parquet")])
    predictions = pd.read_parquet(tmp_path / "out.parquet").prediction
    np.testing.assert_array_equal(predictions, ogive.load(model).predict(mixed))


def test_commands_with_a_scheduler(mixed, workers, tmp_path, capsys):
    for number, start in enumerate(range(0, len(mixed), 1000)):
        mixed[start : start + 1000].to_csv(tmp_path / f"{number}.csv", index=False)
    pattern, model, out = (str(tmp_path / name) for name in ("?.csv", "m", "out.csv"))
    flags = ["--scheduler", workers.scheduler_address]
    fit = ["fit", pattern, "-t", "yes", "--features", "size,gappy,colour", "--alpha", "0.01"]
    assert main([*fit, "-o", model, *flags]) == 0
    assert "passes over them" in capsys.readouterr().out
    theirs = ogive.fit(mixed, **OPTIONS)
    np.testing.assert_allclose(ogive.load(model).coef, theirs.coef, atol=1e-5)
    assert main(["predict", model, pattern, "-o", out, *flags]) == 0
    np.testing.assert_allclose(pd.read_csv(out).p_1, theirs.predict_proba(mixed)[:, 1], atol=1e-5)


def spilled_files():
    folder = f"/proc/{os.getpid()}/fd"
    links = (os.path.realpath(f"{folder}/{name}") for name in os.listdir(folder))
    return [link for link in links if link.startswith(files.temporary_folder() + "/#")]


@pytest.mark.skipif(not psutil.LINUX, reason="it looks in /proc")
@pytest.mark.parametrize(
    ("fault", "expected", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), OgiveError, "No space left.*TMPDIR"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_nothing_is_left_behind(fault, expected, message, path, tmp_path, on_disk, monkeypatch):
    (folder := tmp_path / "spill").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    append, seen = spill._Segment.append, []

    def failing(segment, data, start):
        if start > 100_000:
            seen.extend(spilled_files())
            raise fault
        append(segment, data, start)

    monkeypatch.setattr(spill._Segment, "append", failing)
    with on_disk(), pytest.raises(expected, match=message):
        ogive.fit(path, **OPTIONS)
    assert seen
    assert not spilled_files()
    assert not list(folder.iterdir())


def test_a_file_that_changes_is_an_error(path, on_disk, monkeypatch):
    store = spill.Spill.store

    def meddling(self, item):
        os.truncate(path, 200_000)
        return store(self, item)

    monkeypatch.setattr(spill.Spill, "store", meddling)
    with on_disk(), pytest.raises(ogive.InputError, match="changed while it was being read"):
        ogive.fit(path, **OPTIONS)


def test_files_are_written_over_only_once_their_rows_are_unwanted(path, on_disk, monkeypatch):
    monkeypatch.setattr(spill, "_SEGMENT_BYTES", 1)
    with on_disk():
        ours = ogive.fit(path, **OPTIONS)
    np.testing.assert_allclose(ours.coef, ogive.fit(path, **OPTIONS).coef, atol=1e-5)


def test_budgets(path):
    with pytest.raises(ogive.InputError, match="memory must be a size"):
        ogive.fit(path, memory="lots", **OPTIONS)
    with pytest.warns(OgiveWarning, match="less than this process needs"):
        small = ogive.fit(path, memory="1MB", **OPTIONS)
    ample = ogive.fit(path, memory="1 TiB", **OPTIONS)
    assert small.report.notes
    assert not ample.report.notes
    np.testing.assert_allclose(small.coef, ample.coef, atol=1e-5)


@pytest.mark.skipif(not psutil.LINUX, reason="it looks in /proc")
def test_the_whole_process_keeps_to_the_budget(path, tmp_path, on_disk):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(10, size=(10_000, 20))).add_prefix("x")
    frame["y"] = (frame.x0 + random.logistic(size=len(frame)) > 5).astype(int)
    header, rows = frame.to_csv(index=False).split("\n", 1)
    path.write_text(f"{header}\n{rows * 300}")  # its design alone takes 480 MB
    script = (
        "import sys, ogive; model = ogive.fit(sys.argv[1], 'y', alpha=1e-4, memory='480MB');"
        "print(model.report.objective, model.report.passes, open('/proc/self/status').read())"
    )
    words = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert float(words[0]) == pytest.approx(ogive.fit(frame, "y", alpha=1e-4).report.objective)
    assert float(words[1]) <= 8
    assert int(words[words.index("VmHWM:") + 1]) * 1024 < 480e6


def test_ngrams_that_have_no_room_are_the_rarest():
    from ogive.encode.text import Analyzer, Census

    census = Census.of(Analyzer("word", (1, 2)), ["a b", "a b c", "a d"])
    assert not census.thin(3, min_df=2)
    assert census.thin(3)
    census.merge(Census.of(census.analyzer, ["a b e"]))
    vocabulary = census.vocabulary(census.choose(min_df=3))
    assert sorted(vocabulary.names(np.arange(vocabulary.width))) == ["a", "a b", "b"]


def test_auc_of_a_sorted_stream_with_pooled_scores():
    from sklearn.metrics import roc_auc_score

    truth = np.arange(200_000) > 150_000
    scores = np.random.default_rng(0).normal(size=len(truth)) + truth
    masses = 1.0 * np.array([~truth, truth])
    first, *others = (
        Ranking.of(scores[start : start + 5000], masses[:, start : start + 5000], 2000)
        for start in range(0, len(truth), 5000)
    )
    total = sum(others, first)
    assert len(total.scores) <= 2000
    assert total.area() == pytest.approx(roc_auc_score(truth, scores), abs=2 / 2000)
