"""Separation, against a linear programme over all the rows at once."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit

import ogive
from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.objective.objective import Objective
from ogive.solvers.separation import Search
from ogive.sources.memory import MemorySource


def separated(data, formula, by, **options):
    with pytest.warns(ogive.ConvergenceWarning, match=f"separated by {by}\\."):
        result = ogive.infer(data, formula, **options)
    assert not result.converged
    return result


def overlapping(n=500, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, 4)), columns=list("abcd"))
    return frame.assign(y=1 * (random.random(n) < expit(frame.a + frame.b)))


def test_complete():
    result = separated({"x": [0, 1, 2, 3], "y": [0, 0, 1, 1]}, "y ~ x", "x")
    table = result.table()
    assert table.estimate.tolist() == [-np.inf, np.inf]
    assert table.iloc[:, 2:].isna().all(axis=None)
    assert "firth" in result.summary()
    assert np.isnan(result.wald("x").p_value)


def test_quasi_complete_keeps_what_is_finite():
    result = separated({"x": [0, 0, 1, 1], "y": [0, 1, 1, 1]}, "y ~ x", "x")
    assert result.separated == ["x"]
    assert_allclose(result.table().iloc[0, 1:3].tolist(), [0, 2**0.5], atol=1e-9)
    assert np.isnan(result.table().p_value[1])
    with pytest.warns(ogive.DataWarning, match="does not determine"):
        predicted = result.predict({"x": [0, 1]})
    assert_allclose(predicted.estimate, [0.5, 1], atol=1e-9)
    assert predicted.conf_low.isna().tolist() == [False, True]


@pytest.mark.parametrize(("rule", "names"), [("c > 0.3", "c"), ("a + 2 * d > 1", "a, d")])
def test_only_the_columns_that_separate_are_blamed(rule, names):
    frame = overlapping(3000).eval(f"y = {rule}")
    separated(frame, "y ~ .", names)
    with pytest.warns(ogive.ConvergenceWarning) as caught:
        model = ogive.LogisticRegression(C=np.inf).fit(frame.drop(columns="y"), frame.y)
    blamed = str(caught[0].message).partition(" by ")[2].partition(", so")[0]
    assert sorted(blamed.split(", ")) == names.split(", ")
    with pytest.warns(ogive.ConvergenceWarning, match=f"separated by {blamed}, so"):
        ogive.fit(frame, "y", alpha=0)
    assert "penalty" in model.report_.message
    assert "Firth" in model.report_.message


def test_estimators_name_columns_of_arrays_and_levels_of_frames():
    model = ogive.LogisticRegression(C=np.inf)
    with pytest.warns(ogive.ConvergenceWarning, match="separated by x0, so"):
        model.fit(sparse.csr_array([[0.0], [0], [1], [1]]), [0, 1, 1, 1])
    frame = overlapping().assign(g=pd.Categorical(["p", "q"] * 245 + ["r"] * 10))
    frame.loc[490:, "y"] = 1
    with pytest.warns(ogive.ConvergenceWarning, match=r"separated by g\[r\], so"):
        model.fit(frame[["a", "g"]], frame.y)


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC3"])
@pytest.mark.parametrize("level", ["first", "zz"])
def test_other_terms_are_those_of_the_rows_that_overlap(level, cov):
    frame = overlapping().assign(g=["p", "q", "r", "s", level] * 100)
    frame.loc[frame.g == level, "y"] = 0
    result = separated(frame, "y ~ a + b + g", "g", cov=cov)
    assert len(result.separated) == (5 if level == "first" else 1)
    rest = ogive.infer(frame[frame.g != level], "y ~ a + b + g", cov=cov)
    assert_allclose(result.table().iloc[1:3, 1:], rest.table().iloc[1:3, 1:], rtol=1e-6)
    assert_allclose(result.deviance, rest.deviance)
    effects = result.marginal_effects(frame)
    assert effects.p_value.isna().tolist()[:3] == [False, False, level == "first"]


def test_a_combination_with_ties_and_a_timestamp():
    frame = overlapping().round(1)
    frame["t"] = 1.7e9 + (10 * frame.a).round()
    frame["u"] = (10 * frame.a).round() + 3 * frame.y * (frame.c > 1)
    result = separated(frame, "y ~ t + u + b", "t, u")
    assert result.separated == ["Intercept", "t", "u"]


@pytest.mark.parametrize("gap", [1e-2, 1e-6])
def test_the_least_overlap_is_no_separation(gap):
    result = ogive.infer({"x": [0, 1, 2 + gap, 2, 3, 4], "y": [0, 0, 0, 1, 1, 1]}, "y ~ x")
    assert result.converged
    assert result.table().p_value.notna().all()


@pytest.mark.parametrize("size", [50, 1e6, 1e12])
def test_an_outlier_that_is_fitted_exactly_is_no_separation(size):
    frame = overlapping()
    frame.loc[0, ["a", "y"]] = size, 1
    with_it, without = (ogive.infer(rows, "y ~ a + b").table() for rows in (frame, frame[1:]))
    assert_allclose(with_it.iloc[:, 1:3], without.iloc[:, 1:3], rtol=1e-6)


def test_proportions_between_0_and_1_pin_their_scores():
    data = {"x": [0, 1, 2, 3], "s": [0, 1, 2, 3], "f": [3, 2, 1, 0]}
    assert ogive.infer(data, "cbind(s, f) ~ x").converged
    separated(data | {"s": [0, 0, 2, 3]}, "cbind(s, f) ~ x", "x")


def test_multinomial(sample):
    frame = sample[~((sample.a == "r") & (sample.c == "top"))]
    result = separated(frame, "c ~ x + a", "a")
    assert result.separated == ["top:a[T.r]"]
    assert result.table().std_error.notna().sum() == 7


def test_a_census_in_which_many_classes_and_levels_never_meet(data):
    frame = pd.read_csv(data / "tables" / "adult.train.csv", nrows=4000)
    formula = "relationship ~ age + sex + `marital-status`"
    with pytest.warns(ogive.ConvergenceWarning):
        result = ogive.infer(frame.rename(columns=lambda c: c.replace("_", "-")), formula)
    table = result.table()
    assert table[table.term == "age"].std_error.notna().all()
    assert table.std_error.isna().sum() == len(result.separated)


def constraints(X, y, classes):
    own = np.eye(classes)[y][:, None] - np.eye(classes)
    return np.einsum("ikl,ij->iklj", own[..., 1:], np.c_[np.ones(len(X)), X]).reshape(
        len(X) * classes, -1
    )


def unbounded_by_brute_force(rows):
    """The coefficients that some direction with no negative slack can move."""
    ends = [
        linprog(cost, -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun
        for cost in np.r_[np.eye(rows.shape[1]), -np.eye(rows.shape[1])]
    ]
    return np.reshape(ends, (2, -1)).min(axis=0) < -1e-6


def small_problem(seed):
    random = np.random.default_rng(seed)
    classes, n, p = 2 + (seed % 3 == 0), random.integers(8, 30), random.integers(1, 4)
    X = random.integers(-1, 2, (n, p)) if seed % 2 else random.normal(size=(n, p)).round(1)
    y = (2 * X @ random.normal(size=(p, classes)) + random.gumbel(size=(n, classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return X, y, classes


@pytest.mark.parametrize("seed", range(40))
def test_random_tables(seed):
    X, y, classes = small_problem(seed)
    expected = unbounded_by_brute_force(constraints(X, y, classes))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ogive.ConvergenceWarning)
        result = ogive.infer(sparse.csr_array(X) if seed % 4 == 1 else X, y, loss="softmax")
    assert result.converged == (not expected.any())
    assert result.table().p_value.isna().tolist() == expected.tolist()
    # The programme reaches the same verdict with no help from a fit.
    loss = Loss.named("softmax", 3) if classes == 3 else Loss.named("logistic")
    objective = Objective(MemorySource(Block(Design.of(X), y[:, None])), loss)
    assert (Search(objective).widest() is None) == result.converged


def test_firth_adds_a_half_to_each_cell_of_a_table():
    data = {"x": [0, 1], "s": [3, 9], "f": [5, 0]}
    table = ogive.infer(data, "cbind(s, f) ~ x", firth=True).table()
    assert_allclose(table.estimate, np.log([3.5 / 5.5, 9.5 / 0.5 * 5.5 / 3.5]), rtol=1e-8)
    assert (table.conf_low[1] > 0) == (table.p_value[1] < 0.05)


def test_firths_intervals_end_where_its_tests_reject():
    frame = overlapping(40).eval("y = a > 0")
    result = ogive.infer(frame, "y ~ a + b", firth=True)
    table = result.table()
    assert result.converged
    assert_allclose(result.lr_tests(frame).p_value, table.p_value[1:], rtol=1e-6)
    at_level = ogive.infer(frame, "y ~ a + b", firth=True, level=1 - table.p_value[1]).table()
    assert abs(at_level.conf_low[1]) < 1e-4


def test_firths_interval_ends_where_a_profile_has_two_peaks():
    random = np.random.default_rng(64)
    X = random.normal(size=(random.choice([8, 15, 30, 100]), random.integers(1, 5)))
    scores = X @ random.normal(size=X.shape[1]) * random.choice([1, 5, 50])
    y = np.r_[0, 1, (scores + random.logistic(size=len(X)) > 0)[2:]]
    table = ogive.infer(X, y, firth=True).table()
    assert ((table.conf_low < table.estimate) & (table.estimate < table.conf_high)).all()
