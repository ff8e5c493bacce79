"""Published answers: NIST's certified values, UCLA's admissions and logistf's endometrial fit."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ogive

NIST = {
    "Norris": "y ~ x",
    "Pontius": "y ~ x + I(x^2)",
    "NoInt1": "y ~ x - 1",
    "NoInt2": "y ~ x - 1",
    "Filip": "y ~ poly(x, 10, raw=True)",
    "Longley": "y ~ .",
} | {f"Wampler{k}": "y ~ poly(x, 5, raw=True)" for k in range(1, 6)}


def read_nist(path):
    text = path.read_text()
    rows = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:])
    names = ["y", "x"] if rows.shape[1] == 2 else ["y", *(f"x{k}" for k in range(1, 7))]
    certified = np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)", text, re.M), float)
    sigma, r_squared = (
        float(re.search(rf"{label} +([\d.][\d.E+-]*)", text)[1])
        for label in ("Standard Deviation", "R-Squared")
    )
    return pd.DataFrame(rows, columns=names), certified, sigma, r_squared


@pytest.mark.parametrize("name", NIST)
def test_nist(name, data):
    frame, certified, sigma, r_squared = read_nist(data / "nist" / f"{name}.dat")
    result = ogive.infer(frame, NIST[name], loss="squared")
    assert not result.aliased
    digits = 5e-7 if name == "Filip" else 1e-9
    rounding = 0 if sigma else 1e-15 * frame.y.abs().max()
    assert_allclose(result.table().estimate, certified[:, 0], rtol=digits)
    assert_allclose(result.table().std_error, certified[:, 1], rtol=digits, atol=rounding)
    assert_allclose(result.sigma, sigma, rtol=digits, atol=rounding)
    assert_allclose(result.r_squared, r_squared, rtol=digits)


def test_robust_errors_keep_their_digits_on_filip(data):
    """Orthogonal polynomials are the same model, so they give the same predictions and tests."""
    frame = read_nist(data / "nist" / "Filip.dat")[0]
    raw, orthogonal = (
        ogive.infer(frame, f"y ~ poly(x, 10, raw={raw})", cov="HC3") for raw in (True, False)
    )
    assert_allclose(raw.predict(frame), orthogonal.predict(frame), rtol=1e-5)
    assert_allclose(raw.model_test, orthogonal.model_test, rtol=1e-3)


def test_a_column_aliased_among_filips_is_the_one_named(data):
    frame = read_nist(data / "nist" / "Filip.dat")[0]
    result = ogive.infer(frame, "y ~ poly(x, 10, raw=True) + I(x^3 - 5 * x + 1)")
    assert result.aliased == ["I(x ** 3 - 5 * x + 1)"]


@pytest.mark.parametrize("name", ["ucla_binary.csv", "ucla_binary.mixed_eol.csv"])
def test_ucla(name, data):
    result = ogive.infer(data / "tables" / name, "admit ~ gre + gpa + C(rank)")
    table = result.table().set_index("term")[["estimate", "std_error"]]
    expected = [[-3.989979, 1.139951], [0.804038, 0.331819]]
    assert_allclose(table.loc[["Intercept", "gpa"]], expected, rtol=0, atol=5e-7)
    assert_allclose([result.deviance, result.aic], [458.5175, 470.5175], rtol=0, atol=5e-5)


def test_endometrial(data):
    path = data / "tables" / "endometrial.csv"
    with pytest.warns(ogive.ConvergenceWarning, match="separated by NV.*firth"):
        assert ogive.infer(path, "HG ~ NV + PI + EH").separated == ["NV"]
    table = ogive.infer(path, "HG ~ NV + PI + EH", firth=True).table()
    expected = [
        [3.77455951, 1.0825371, 7.20928050],
        [2.92927330, 0.6097244, 7.85463171],
        [-0.03475175, -0.1244587, 0.04045547],
        [-2.60416387, -4.3651832, -1.23272106],
    ]
    assert_allclose(table[["estimate", "conf_low", "conf_high"]], expected, rtol=0, atol=2e-5)
