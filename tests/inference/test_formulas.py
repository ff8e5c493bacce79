"""A formula means what it means in R, where formulaic or Python would read it otherwise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ogive


def estimates(data, formula):
    return ogive.infer(data, formula).table().estimate


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I((x - 1)^2)", lambda d: (d.x - 1) ** 2),
        ("I((-x)^2)", lambda d: d.x**2),
        ("I((x * z)^2 + 1)", lambda d: (d.x * d.z) ** 2 + 1),
        ("I(2^(x + 1))", lambda d: 2 ** (d.x + 1)),
        ("I((x - mean(x))^2)", lambda d: (d.x - d.x.mean()) ** 2),
        ("I(scale(x) * scale(x))", lambda d: (d.x - d.x.mean()) ** 2 / d.x.var()),
        ("I((x > 0) + (a == 'q'))", lambda d: 1 * (d.x > 0) + (d.a == "q")),
        ("log(z, 2)", lambda d: np.log2(d.z)),
        ("I(x * (a == 'q'))", lambda d: d.x * (d.a == "q")),
    ],
)
def test_arithmetic_in_the_fit_and_in_predictions(term, column, sample):
    result = ogive.infer(sample, f"y ~ {term}")
    slope, intercept = np.polyfit(column(sample), sample.y, 1)
    assert_allclose(result.table().estimate, [intercept, slope])
    assert_allclose(result.predict(sample[:3]).estimate, intercept + slope * column(sample)[:3])


def test_a_dot_takes_columns_whose_names_are_numbers(sample):
    frame = pd.DataFrame(sample[["x", "z", "w"]].to_numpy()).assign(y=sample.y.to_numpy())
    assert_allclose(estimates(frame, "y ~ ."), estimates(sample, "y ~ x + z + w"))
    assert_allclose(estimates(frame, "y ~ . - `1`"), estimates(sample, "y ~ x + w"))


@pytest.mark.parametrize("name", ["it's", 'a "b"', "class", "np", "log", "x^2", "2nd", "größe"])
def test_any_name_in_backticks(name, sample):
    frame = sample.rename(columns={"z": name})
    result = ogive.infer(frame, f"y ~ `{name}` + np.sqrt(`{name}`) + log(w)")
    assert result.table().term[1] == name
    assert_allclose(result.table().estimate, estimates(sample, "y ~ z + sqrt(z) + log(w)"))


def test_true_and_false_are_a_factor_in_frames_and_files(sample, tmp_path):
    frame = sample.assign(flag=sample.b == sample.b.max(), never=False)
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    for data in (frame, path):
        for terms in ("{} - 1", "x:{}"):
            ours = estimates(data, "y ~ " + terms.format("flag"))
            assert_allclose(ours, estimates(sample, "y ~ " + terms.format("b")))
        slope = np.polyfit(frame.x * frame.flag, frame.y, 1)[0]
        assert_allclose(estimates(data, "y ~ I(x * flag)")[1], slope)
        linear = ogive.infer(data, "flag ~ 1", loss="squared")
        assert_allclose(linear.table().estimate, frame.flag.mean())
    predicted = ogive.infer(frame, "y ~ flag").predict({"flag": [1]})
    assert_allclose(predicted.estimate, frame.y[frame.flag].mean())
    assert ogive.infer(frame, "y ~ x + never").aliased == ["never[T.True]"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("(x + z - 1)", "x + z - 1"),
        ("relevel(as.factor(k), ref='2')", "C(k, ref=2)"),
        ("factor(a, levels=c('r', 'p', 'q'))", "C(a, ref='r')"),
        ("poly(x, 2, raw=TRUE)", "x + I(x^2)"),
    ],
)
def test_rs_spellings(written, meant, sample):
    assert_allclose(estimates(sample, f"y ~ {written}"), estimates(sample, f"y ~ {meant}"))


def test_a_rank_is_fitted_but_not_predicted(sample):
    result = ogive.infer(sample, "y ~ I(x.rank())")
    assert_allclose(result.table().estimate[1], np.polyfit(sample.x.rank(), sample.y, 1)[0])
    assert len(result.diagnostics(sample)) == len(sample)
    with pytest.raises(ogive.InputError, match="depends on other rows"):
        result.predict(sample[:3])


@pytest.mark.parametrize("response", ["y", "t", "c"])
def test_exact_slopes_agree_with_differences(response, sample):
    plain, wrapped = (
        ogive.infer(sample, f"{response} ~ {x} + a", cov="HC0").marginal_effects(sample)
        for x in ("x", "I(x)")
    )
    pd.testing.assert_frame_equal(plain, wrapped, rtol=1e-5)


def test_a_threshold_on_a_number_has_no_marginal_effect(sample):
    effects = ogive.infer(sample, "y ~ z + I(x > 0)").marginal_effects(sample)
    assert effects.estimate.isna().tolist() == [False, True]
