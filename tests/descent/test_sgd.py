import pickle

import numpy as np
import pandas as pd
import pytest
from descent_cases import LAYOUTS, LOSSES, by_hand, estimator, excess, parameters, problem
from scipy import sparse

import ogive
from ogive import SGD

cut_short = pytest.mark.filterwarnings("ignore::ogive.errors.ConvergenceWarning")


@cut_short
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("schedule", "average"), [("constant", False), ("decaying", True)])
@pytest.mark.parametrize("alpha", [0.1, 18])
def test_steps_are_the_textbooks_down_to_the_short_last_batch(
    loss, layout, schedule, average, alpha
):
    X, y = problem(loss, 23, 9, density=0.4)
    method = SGD(0.05, batch_size=5, shuffle=False, schedule=schedule, average=average)
    model = estimator(loss, alpha=alpha, solver=method, max_iter=3, tol=0)
    model.fit(LAYOUTS[layout](X), y)
    batches = [slice(start, start + 5) for start in range(0, 23, 5)] * 3
    steps = 0.05 / np.sqrt(1 + (schedule == "decaying") * np.arange(15) / 100)
    iterates = by_hand(loss, X, y, batches, steps, alpha)
    expected = np.average(iterates, axis=0, weights=np.arange(1, 16)) if average else iterates[-1]
    np.testing.assert_allclose(np.vstack(parameters(model)), expected, rtol=1e-8, atol=1e-12)

    chunked = estimator(loss, alpha=alpha, solver=method)
    classes = {} if loss == "squared" else {"classes": np.unique(y)}
    for rows in batches:
        chunked.partial_fit(LAYOUTS[layout](X[rows]), y[rows], **classes)
    np.testing.assert_allclose(np.vstack(parameters(chunked)), expected, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("layout", "shape", "density"),
    [("dense", (300, 6), 1), ("fortran", (20_000, 4), 1), ("sparse", (300, 6), 1),
     ("sparse", (2000, 60), 0.05), ("dense", (30, 60), 1)],
)  # fmt: skip
def test_defaults_work_in_raw_units_on_sorted_rows(loss, layout, shape, density):
    X, y = problem(loss, *shape, raw=shape[0] > 100, density=density)
    model = estimator(loss, alpha=0.01, solver="sgd").fit(LAYOUTS[layout](X), y)
    assert excess(loss, model, X, y) < 0.005


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("solver", "promise"), [("gd", 1e-5), ("sgd", 5e-3)])
def test_weights_and_offsets(loss, fit_intercept, solver, promise):
    X, y = problem(loss, 600, 20, density=0.15)
    X[:, 0] = 1e4 + 1e3 * np.cos(np.arange(600))
    random = np.random.default_rng(0)
    weights = random.integers(0, 6, 600) * 100.0
    offset = random.normal(size=(600, 3 if loss == "softmax" else 1))
    model = estimator(loss, solver=solver, fit_intercept=fit_intercept)
    model.fit(sparse.csr_array(X), y, sample_weight=weights, offset=offset)
    assert excess(loss, model, X, y, weights, offset) < promise


def test_more_dense_columns_than_are_decorrelated():
    X, y = problem("logistic", 800, 1030)
    model = estimator("logistic", alpha=1.0, solver="sgd").fit(X, y)
    assert excess("logistic", model, X, y) < 0.005


def test_text(data):
    lines = (data / "text/mr.tsv").read_text("utf-8").split("\n")[1:-1]
    labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    X, y = ogive.BagOfWords().fit_transform(texts), (np.array(labels) == labels[0]).astype(int)
    model = estimator("logistic", alpha=1e-4, solver="sgd").fit(X, y)
    assert excess("logistic", model, X, y) < 0.005


def test_the_seed_decides_the_model_and_threads_do_not():
    X, y = problem("logistic", 60_000, 20)
    first, again, other = (
        estimator("logistic", solver="sgd", random_state=seed, n_jobs=jobs).fit(X, y).coef_
        for seed, jobs in [(1, 1), (1, 2), (2, 1)]
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_early_stopping_beats_the_overfitted_optimum():
    X, y = problem("squared", 3000, 150)
    train = np.arange(3000) % 15 == 0
    method = SGD(0.002, validation=0.2)
    stopped = estimator("squared", alpha=0, solver=method).fit(X[train], y[train] - 50)
    optimum = estimator("squared", alpha=0).fit(X[train], y[train] - 50)
    assert "held-out" in stopped.report_.message
    assert stopped.score(X, y - 50) > optimum.score(X, y - 50) + 0.2


@cut_short
def test_held_out_rows_are_never_stepped_on():
    model = estimator("squared", solver=SGD(0.1, validation=0.25), fit_intercept=False, max_iter=1)
    assert np.count_nonzero(model.fit(np.eye(20), np.ones(20)).coef_) == 15


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("size", [20, 2000])
def test_one_pass_of_chunks_in_raw_units_comes_close(loss, layout, size):
    X, y = problem(loss, 6000, raw=True)
    model, classes = estimator(loss), {} if loss == "squared" else {"classes": np.unique(y)}
    for rows in np.random.default_rng(0).permutation(6000).reshape(-1, size):
        model.partial_fit(LAYOUTS[layout](X[rows]), y[rows], **classes)
    assert excess(loss, model, X, y) < 0.01


@pytest.mark.parametrize("loss", LOSSES)
def test_one_row_at_a_time(loss):
    X, y = problem(loss, 600, 3, raw=True)
    model, classes = estimator(loss), {} if loss == "squared" else {"classes": np.unique(y)}
    for row in np.random.default_rng(0).permutation(600)[:, None]:
        model.partial_fit(X[row], y[row], **classes)
    assert excess(loss, model, X, y) < 0.05


def test_a_small_chunk_does_not_undo_a_large_fit():
    X, y = problem("logistic", 20_000, raw=True)
    model = estimator("logistic").fit(X, y).partial_fit(X[:50], y[:50])
    assert 0 < excess("logistic", model, X, y) < 1e-4


def test_a_stream_survives_pickling_and_a_bad_chunk():
    X, y = problem("logistic")
    model = ogive.LogisticRegression().partial_fit(X[::2], y[::2])
    copy = pickle.loads(pickle.dumps(model))
    with pytest.raises(ogive.InputError, match="label 7"):
        model.partial_fit(X[:2], [0, 7])
    with pytest.raises(ogive.InputError, match="NaN at row 0"):
        model.partial_fit(X * np.nan, y)
    with pytest.raises(ogive.InputError, match="same as before"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    assert np.array_equal(*(m.partial_fit(X[1::2], y[1::2]).coef_ for m in (model, copy)))
    assert [line.iteration for line in model.report_.history] == [1, 2]


def test_a_stream_with_too_large_a_step_says_so():
    X, y = problem("squared", raw=True)
    with pytest.warns(ogive.ConvergenceWarning, match="step is too large"):
        model = ogive.LinearRegression(solver=SGD(0.1)).partial_fit(X, y)
    assert not model.coef_.any()


def test_chunks_of_frames_with_categories_and_named_classes():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": pd.Categorical(random.choice(list("abc"), 4000))})
    frame["size"] = 1e6 + 100 * random.normal(size=4000)
    score = (frame["size"] - 1e6) / 100 + 2 * (frame["kind"] == "b")
    y = np.where(score + random.logistic(size=4000) > 0, "yes", "no")
    model, best = ogive.LogisticRegression(), ogive.LogisticRegression().fit(frame, y)
    for rows in np.arange(4000).reshape(8, -1):
        model.partial_fit(frame.iloc[rows], y[rows])
    assert np.abs(model.predict_proba(frame) - best.predict_proba(frame)).max() < 0.05
    whole = ogive.LogisticRegression(solver="sgd").fit(frame, y)
    assert whole.report_.objective < 1.005 * best.report_.objective


@pytest.mark.parametrize(("solver", "promise"), [("gd", 1e-5), ("sgd", 5e-3)])
def test_an_outlier_does_not_make_the_optimum_seem_near(solver, promise):
    X, y = problem("logistic", 12, 12, seed=97)
    X[3] *= 1e4
    assert excess("logistic", estimator("logistic", solver=solver).fit(X, y), X, y) < promise


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("noise", [1e-4, 1e-6])
def test_an_optimum_near_zero_is_still_reached(layout, noise):
    X = problem("squared", 40, 12)[0]
    y = X.sum(axis=1) + noise * np.cos(np.arange(40))
    model = estimator("squared", alpha=0, solver="sgd").fit(LAYOUTS[layout](X), y)
    least = np.linalg.lstsq(np.c_[X, np.ones(40)], y)[1][0]
    assert np.sum((model.predict(X) - y) ** 2) < 1.005 * least


def test_full_steps_finish_where_one_row_outweighs_the_rest():
    X, y = problem("softmax", 8, 2, seed=2)
    X[1] *= 1e4
    model = estimator("softmax", alpha=0.1, solver="sgd", fit_intercept=False).fit(X, y)
    assert model.report_.solver == "gd"
    assert excess("softmax", model, X, y) < 0.005


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("average", [True, False])
def test_a_chunk_that_touches_few_columns_learns_as_if_it_read_them_all(loss, average):
    X, y = problem(loss, 240, 6000, density=0.003)
    X[:, 77] = 50 + np.cos(np.arange(240))
    X, classes = sparse.csr_array(X), {} if loss == "squared" else {"classes": np.unique(y)}
    method = SGD(0.01, scale=True, average=average)
    few, every = (estimator(loss, solver=method, penalty_factors=f) for f in (None, np.ones(6000)))
    for rows in np.random.default_rng(0).permutation(240).reshape(8, -1):
        for model in (few, every):
            model.partial_fit(X[rows], y[rows], **classes)
    np.testing.assert_allclose(*(np.vstack(parameters(m)) for m in (few, every)), atol=1e-12)
    np.testing.assert_allclose(*(m.report_.history[-1][:4] for m in (few, every)))
    with pytest.raises(ogive.InputError, match="NaN at row 0, column 5000"):
        few.partial_fit(sparse.csr_array(([np.nan], ([0], [5000])), shape=(1, 6000)), y[:1])
