"""The commands, and the page that `report` writes."""

import gzip
import io
import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import ogive
from ogive.cli import main

pytestmark = pytest.mark.filterwarnings("default::ogive.errors.OgiveWarning")

HOSTILE = "<script>document.title='run'</script>"


@pytest.fixture
def files(orders, model, write, tmp_path):
    model.save(tmp_path / "m.ogive")
    return tmp_path / "m.ogive", write(orders.to_csv(index=False))


def test_fit_says_how_it_read_the_table(files, run, model):
    saved, table = files
    code, out, err = run("fit", table, "--target", "bought", "--alpha", 0.02, "-o", saved)
    assert (code, f"Saved {saved}" in err) == (0, True)
    assert "'yes' against 'no'" in out.splitlines()[0]
    assert "--loss" in out.splitlines()[0]
    assert "a row id" in out
    assert "Held-out" not in out
    assert ogive.load(saved).coef == pytest.approx(model.coef)


def test_json_is_alone_on_standard_output(files, run, model, orders):
    fitted = json.loads(
        run("fit", files[1], "-t", "bought", "--alpha", 1, "--ignore", "age,day", "--json")[1]
    )
    assert [c["name"] for c in fitted["columns"] if c["role"] != "ignored"] == ["amount", "city"]
    assert json.loads(run("evaluate", *files, "--json")[1]) == model.evaluate(orders)
    assert json.loads(run("explain", files[0], "--json")[1]) == model.weights().to_dict("records")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.tsv", pd.read_table),
        ("out.parquet", pd.read_parquet),
        ("out.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_predictions_are_written_row_for_row(name, read, files, run, model, orders, tmp_path):
    assert run("predict", *files, "-o", tmp_path / name)[0] == 0
    written = read(tmp_path / name).astype({"order_id": int})
    pd.testing.assert_frame_equal(written, model.predict_frame(orders), check_dtype=False)


def test_no_rows_give_a_header_alone(files, run, write, orders):
    empty = write(orders[:0].to_csv(index=False), "empty.csv")
    assert run("predict", files[0], empty)[:2] == (0, "order_id,prediction,p_no,p_yes\n")


def test_explain_rows(files, run, model, orders):
    parts = pd.read_csv(io.StringIO(run("explain", *files)[1]))
    assert parts.score.to_numpy() == pytest.approx(model.decision_function(orders))
    records = pd.DataFrame(json.loads(run("explain", *files, "--json")[1]))
    pd.testing.assert_frame_equal(records.astype({"order_id": int}), parts, check_dtype=False)
    assert "odds ratio" in run("explain", files[0])[1]


def test_mistakes_get_a_message_and_touch_nothing(files, run, tmp_path):
    saved, table = files
    before = saved.read_bytes(), table.read_bytes()
    (tmp_path / "link").symlink_to(table)
    for cause, *arguments in [
        ("did you mean 'bought'", "fit", table, "-t", "bougth", "-o", saved),
        ("which column is the target", "fit", table),
        ("is an input", "fit", table, "-t", "bought", "-o", tmp_path / "link"),
        ("is an input", "predict", saved, table, "-o", saved),
        ("is an input", "report", saved, table, "-o", table),
        ("no folder", "fit", table, "-t", "bought", "-o", tmp_path / "absent" / "m"),
        ("no file", "evaluate", saved, tmp_path / "absent.csv"),
        ("not an ogive model", "predict", table, saved),
        ("alpha", "fit", table, "-t", "bought", "--alpha", "-1"),
    ]:
        code, out, err = run(*arguments)
        assert (code, out, cause in err) == (1, "", True), err
    assert (saved.read_bytes(), table.read_bytes()) == before
    assert len(list(tmp_path.iterdir())) == 3


def test_a_fit_with_no_optimum_has_its_own_exit_code(write, run):
    code, out, err = run("fit", write("x,y\n0,0\n1,0\n2,1\n3,1\n"), "-t", "y", "--alpha", 0)
    assert (code, "NOT converged" in out, "separated" in err) == (3, True, True)


def test_cells_stay_text_in_csv_and_terminals(write, run, tmp_path):
    rows = pd.DataFrame({"=name": ["@a", "\x1b[2Jb,c"] * 3, "y": ["=1+1", "-2"] * 3})
    table, saved = write(rows.to_csv(index=False)), tmp_path / "m"
    shown = run("fit", table, "-t", "y", "--alpha", 0.1, "-o", saved)[1] + run("explain", saved)[1]
    assert "\x1b" not in shown
    out = pd.read_csv(io.StringIO(run("predict", saved, table, "--keep", "=name")[1]))
    assert out["'=name"][:2].tolist() == ["'@a", "\x1b[2Jb,c"]
    assert out.prediction[:2].tolist() == ["'=1+1", "-2"]


def test_standard_input_and_light_imports(orders, tmp_path):
    script = """if True:
        import sys
        from ogive.cli import main
        assert "numpy" not in sys.modules
        assert main(["fit", "-", "-t", "bought", "-o", sys.argv[1]]) == 0
        assert not {"pandas", "sklearn", "matplotlib", "scipy.stats"} & set(sys.modules)
    """
    command = [sys.executable, "-c", script, tmp_path / "m"]
    subprocess.run(command, input=gzip.compress(orders.to_csv(index=False).encode()), check=True)
    assert ogive.load(tmp_path / "m").report.rows == len(orders)


def test_a_model_without_text_is_used_without_numba(files, tmp_path):
    script = """if True:
        import sys
        from ogive.cli import main
        for command in ("predict", "evaluate", "explain", "report"):
            output = ["-o", sys.argv[3]] * (command != "evaluate")
            assert main([command, *sys.argv[1:3], *output]) == 0
        assert not {"numba", "scipy", "pandas"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, *files, tmp_path / "out"], check=True)


@pytest.fixture
def hostile(shop):
    rows = shop.assign(
        city=shop.city.replace("Oslo", HOSTILE), tier=shop.tier.replace("a", HOSTILE)
    )
    return rows.rename(columns={"age": "<img src=x>"})


@pytest.mark.parametrize(
    ("target", "plots"), [("bought", "ROC"), ("tier", "Calibration"), ("spend", "Residuals")]
)
def test_page_and_notebook_card_escape_the_users_text(target, plots, hostile, tmp_path):
    model = ogive.fit(hostile, target, alpha=0.02)
    model.write_report(hostile, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert plots in page
    for html in (page, model._repr_html_()):
        assert "&lt;img" in html
        assert not any(part in html for part in ("<script", "<img", "://", "nan"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_page_in_a_browser(hostile, tmp_path):
    model = ogive.fit(hostile, "bought", alpha=0.02)
    model.write_report(hostile, tmp_path / "page.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    assert "<title>bought: ogive report</title>" in dom
    assert f"{model.evaluate(hostile)['accuracy']:.4f}" in dom
    assert (dom.count("<figure>"), "<script" in dom) == (2, False)


def test_the_process_flushes_its_output_and_keeps_its_exit_code(files, orders):
    def process(*arguments):
        command = [sys.executable, "-m", "ogive", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert len(process("predict", *files).stdout.splitlines()) == len(orders) + 1
    failed = process("predict", files[1], files[1])
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)


def test_a_dash_names_no_file(orders, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orders.to_csv("rows.csv", index=False)
    assert run("fit", "rows.csv", "-t", "bought", "--alpha", 1, "-o", "-")[0] == 1
    assert not (tmp_path / "-").exists()


def test_no_arguments_list_the_commands(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert "evaluate" in capsys.readouterr().out
