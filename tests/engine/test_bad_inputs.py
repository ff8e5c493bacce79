import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse

from ogive import InputError, LinearRegression, LogisticRegression

X, Y = oracle.sample(20, 3)
BOTH = pytest.mark.parametrize("estimator", [LogisticRegression, LinearRegression])


def spoiled(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


@BOTH
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, spoiled(Y, 4, np.nan)), "y contains NaN at row 4"),
        ((X, Y[:-1]), "y has 19 rows, but X has 20"),
        ((X[:0], Y[:0]), "X has no rows"),
        ((X[:, 0], Y), "2-dimensional"),
        (([["a"]] * 20, Y), "X must hold numbers"),
        ((np.ma.masked_greater(X, 1), Y), "X contains NaN"),
        ((X * 1e200, Y), "too large"),
        ((X * 1e-200, Y), "too small"),
        ((X, Y, spoiled(np.ones(20), 7, -1)), "sample_weight is negative at row 7"),
        ((X, Y, spoiled(np.ones(20), 7, np.inf)), "sample_weight contains infinity at row 7"),
        ((X, Y, np.zeros(20)), "sample_weight is zero for all rows"),
        ((X, Y, np.ones(3)), "sample_weight has 3 rows"),
        ((X, Y, None, spoiled(Y, 2, np.nan)), "offset contains NaN at row 2"),
        ((X, Y, None, X), r"offset must have shape \(20, 1\)"),
    ],
)
def test_bad_arrays_are_named(estimator, arguments, message):
    with pytest.raises(InputError, match=message):
        estimator(alpha=0).fit(*arguments)


@BOTH
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((20, 3), np.asarray),
        ((20, 3), scipy.sparse.csc_array),
        ((20, 300), np.asarray),
        ((200_000, 30), np.asfortranarray),
    ],
)
def test_a_bad_cell_is_located(estimator, value, shape, layout):
    X, y = oracle.sample(*shape)
    bad = layout(spoiled(X, (len(X) - 2, 1), value))
    message = f"X contains {'NaN' if np.isnan(value) else 'infinity'} at row {len(X) - 2}, column 1"
    with pytest.raises(InputError, match=message):
        estimator().fit(bad, y)
    with pytest.raises(InputError, match=message):
        estimator().fit(X, y).predict(bad)


@BOTH
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_cell_in_wide_sparse_rows_is_located(estimator, value):
    X, y = oracle.words()
    X.data[-1] = value
    with pytest.raises(InputError, match=f"row 399, column {X.indices[-1]}"):
        estimator(alpha=0.01).fit(X, y)


@pytest.mark.parametrize(
    ("layout", "array", "place", "value", "message"),
    [
        ("csr", "indices", 4, 3, "row 1 has a column index outside 0 to 2"),
        ("csr", "indices", 4, -1, "row 1 has a column index outside 0 to 2"),
        ("csr", "indptr", 5, 0, "indptr decreases at row 4"),
        ("csr", "indptr", -1, 99, "indptr ends at 99"),
        ("csc", "indices", 4, 20, "entry 4 has the row index 20"),
        ("coo", "col", 4, 3, "entry 4 has the column index 3"),
    ],
)
def test_malformed_sparse_structure(layout, array, place, value, message):
    matrix = scipy.sparse.csr_array(X).asformat(layout)
    getattr(matrix, array)[place] = value
    with pytest.raises(InputError, match=message):
        LogisticRegression().fit(matrix, Y)
    with pytest.raises(InputError, match=message):
        LogisticRegression().fit(X, Y).predict(matrix)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["spam"] * 20, "only one class, 'spam'"),
        (["a", "b", None, "a"] * 5, "missing label .* at row 2"),
        (["a", "b", float("nan"), "a"] * 5, "missing label .* at row 2"),
        (pd.Series(["a", "b", None, "a"] * 5, dtype="string"), "missing label .* at row 2"),
        (np.array(["a", 1] * 10, object), "cannot be sorted"),
        ([0.5, 1.5] * 10, "1.5 at row 1 is not a probability"),
        (np.full((20, 3), 0.5), "row 0 is not a distribution"),
        (np.eye(3)[Y], "class 2 has no weight"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(InputError, match=message):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 1, "alpha": 1}, "not both"),
        ({"C": 0}, "C must be positive"),
        ({"alpha": -1}, "alpha must be"),
        ({"solver": "fast"}, "solver must be"),
        ({"solver": "dual"}, "needs sparse rows"),
        ({"max_iter": -1}, "max_iter"),
        ({"class_weight": {"0": 2}}, "class_weight names '0'"),
        ({"class_weight": {0: -2}}, r"class_weight\[0\]"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        LogisticRegression(**options).fit(X, Y)


def test_a_failed_fit_leaves_the_earlier_model():
    model = LogisticRegression().fit(X, Y)
    before = model.predict_proba(X)
    with pytest.raises(InputError):
        model.fit(spoiled(X, (0, 0), np.nan)[:, :2], np.arange(20) % 3)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_ids_given_as_classes_are_refused():
    with pytest.raises(InputError, match="40,000 classes, and the limit is 30,000"):
        LogisticRegression().fit(np.ones((40_000, 1)), np.arange(40_000))
