"""Summaries, exports, plots and the command."""

import io
import json
import subprocess
import sys
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib import pyplot

import ogive
from ogive.cli import main

matplotlib.use("Agg")
ODD = r"<b>a|_b_ & $1$ \x %"


@pytest.fixture(scope="module")
def odd(sample):
    return ogive.infer(sample.replace({"a": {"q": "q" + ODD, "r": "r\x1b[2J"}}), "t ~ x + a")


@pytest.fixture
def run(capfd):
    return lambda *arguments: (main(["infer", *map(str, arguments)]), *capfd.readouterr())


def test_summary(gappy):
    result = ogive.infer(gappy, "y ~ x + I(2 * x) + a", weight="w", cluster="g")
    text = repr(result)
    for fact in ("87 (3 incomplete left out)", "precision", "15 clusters of g", "t on 14 degrees"):
        assert fact in text
    rows = {line.split("  ")[0]: line.split() for line in text.splitlines()}
    assert rows["I(2 * x)"][-1] == "aliased"
    assert float(rows["x"][1]) == pytest.approx(result.table().estimate[1], rel=1e-5)


def test_labels_stay_text(odd):
    name = f"a[T.q{ODD}]"
    assert name in odd.summary()
    assert "\x1b" not in odd.summary() + odd.to_markdown() + odd.to_latex() + odd._repr_html_()
    rendered = MarkdownIt().enable("table").render(odd.to_markdown())
    for page in (rendered, odd._repr_html_().replace("<br>", "")):
        rows = ElementTree.fromstring(f"<div>{page}</div>").findall(".//tbody/tr")
        assert [len(row) for row in rows] == [8] * 4
        assert rows[2][0].text == name
    line = next(line for line in odd.to_latex().splitlines() if "T.q" in line)
    assert r"a\textbar{}\_b\_ \& \$1\$ \textbackslash{}x \%" in line
    assert line.count(" & ") == 7
    assert r"\resizebox{\ifdim\width>\linewidth" in odd.to_latex()


def test_json_is_strict(sample):
    with pytest.warns(ogive.ConvergenceWarning):
        result = ogive.infer(sample, "I(x > 0) ~ x + z")
    found = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert (found["converged"], found["separated"]) == (False, ["Intercept", "x", "z"])
    assert found["coefficients"][1]["p_value"] is None


def test_plots_show_the_tables(odd, sample):
    ax = ogive.plots.coefficients(odd, odds=True)
    ratios = odd.odds_ratios()[1:]
    assert np.allclose(ax.lines[1].get_xdata(), ratios.odds_ratio)
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert np.allclose(ends, ratios[["conf_low", "conf_high"]])
    for response in "yt":
        table = ogive.infer(sample, f"{response} ~ x + a").diagnostics(sample)
        panels = ogive.plots.diagnostics(table).ravel()
        assert [len(panel.collections[0].get_offsets()) for panel in panels] == [87] * 4
        assert panels[3].texts[0].get_text() == str(table.cooks_distance.idxmax())
    pyplot.close("all")


def test_command(run, sample_path):
    flags = "--weight", "k", "--frequency", "--tests", "--effects", "--vif", "--odds"
    code, out, _ = run(sample_path, "t ~ x + a", *flags, "--json")
    result = ogive.infer(sample_path, "t ~ x + a", weight="k", weight_type="frequency")
    found = json.loads(out)
    assert code == 0
    assert found["coefficients"] == result.to_dict()["coefficients"]
    assert found["lr_tests"] == result.lr_tests(sample_path).to_dict("records")
    for style, mark in [((), "std. error"), (["--markdown"], "| :-- |"), (["--latex"], "toprule")]:
        code, out, _ = run(sample_path, "t ~ x + a", *flags, *style)
        assert (code, mark in out, "Average marginal effects" in out) == (0, True, True)


@pytest.mark.filterwarnings("default::ogive.errors.OgiveWarning")
def test_command_failures(run, sample_path):
    code, out, error = run(sample_path, "y ~ nothing")
    assert (code, out) == (1, "")
    assert "no column 'nothing'" in error
    code, out, error = run(sample_path, "I(z > 5) ~ z", "--json")
    assert (code, json.loads(out)["converged"]) == (3, False)
    assert "separated by z" in error


def test_a_file_as_a_spreadsheet_saves_it(gappy, sample_path, tmp_path):
    path = tmp_path / "saved.csv"
    text = gappy.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, na_rep="n/a")
    path.write_text("Results\n\n" + text, encoding="utf-16")
    one, other = (ogive.infer(p, "y ~ x * a + C(k)", cluster="g") for p in (path, sample_path))
    assert one.summary() == other.summary()


def test_other_commands_do_not_load_inference():
    code = "import sys, ogive.cli.commands, ogive.fitting.tables; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"formulaic", "pandas", "scipy.stats", "scipy.optimize"} & set(loaded)


def test_models_side_by_side(gappy):
    crude = ogive.infer(gappy, "t ~ a", cov="HC3")
    full = ogive.infer(gappy, "t ~ x * C(a, ref='p') + C(k)", cluster="g")
    table = ogive.RegressionTable({"crude": crude, "full": full}, labels={"x": "Dose"}, omit=["k"])
    lines = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.to_markdown().split("\n")
    ]
    rows = {cells[0]: (cells[1:], below[1:]) for cells, below in pairwise(lines) if cells}
    own = [result.table().iloc[place] for result, place in ((crude, 2), (full, 3))]
    estimates, errors = rows["a: r vs p"]
    assert [float(cell.strip("\\*")) for cell in estimates] == [round(r.estimate, 3) for r in own]
    assert errors == [f"({row.std_error:.3f})" for row in own]
    assert rows["Dose \N{MULTIPLICATION SIGN} a: q vs p"][0][0] == ""
    assert (rows["k"][0], rows["Clusters"][0]) == (["", "yes"], ["", "15 g"])
    assert rows["Observations"][0] == [str(crude.n_obs), str(full.n_obs)]
    assert not any(name.startswith("k:") for name in rows)
    with pytest.raises(ogive.InputError, match="no model has 'dose'"):
        ogive.RegressionTable(full, omit=["dose"])


def test_stars_and_separation_in_a_table_of_odds(sample):
    result = ogive.infer(pd.concat([sample] * 20), "t ~ x")
    row = result.odds_ratios().iloc[1]
    latex = ogive.RegressionTable(result, odds=True).to_latex()
    assert f"${row.odds_ratio:.3f}^{{***}}$" in latex
    assert f"$[{row.conf_low:.3f}, {row.conf_high:.3f}]$" in latex
    with pytest.warns(ogive.ConvergenceWarning):
        broken = ogive.infer(sample, "I(x > 0) ~ x")
    assert "x separated" in " ".join(ogive.RegressionTable(broken).summary().split())


def test_several_formulas_as_csv(run, gappy, tmp_path):
    frame = gappy.rename(columns={"x": "=x"})
    frame.to_csv(path := tmp_path / "OLD~1.csv", index=False)
    code, out, _ = run(path, path, "t ~ z", "t ~ `=x` + z", "--odds", "--csv")
    found = pd.read_csv(io.StringIO(out))
    assert (code, found.model.tolist()) == (0, ["(1)"] * 2 + ["(2)"] * 3)
    assert found.term[3] == "'=x"
    expected = ogive.infer(frame, "t ~ `=x` + z").odds_ratios().odds_ratio
    assert np.allclose(found.odds_ratio[2:], expected, rtol=1e-9)
