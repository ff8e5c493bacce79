"""The estimators on Dask collections give the model that they give in memory."""

import os
from itertools import product

import numpy as np
import pandas as pd
import psutil
import pytest

import ogive

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

UNEVEN = (0, 700, 1, 0, 50, 249, *[250] * 4)  # more than one task merges


def sorted_rows(classes, seed=0):
    """Sorted by label, so that most partitions hold one class."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(sum(UNEVEN), 5)) * [1, 10, 0.1, 1, 1] + [0, 100, 0, 0, 0]
    scores = (X - X.mean(0)) / X.std(0) @ random.normal(size=(5, max(classes, 1)))
    y = (
        (scores + random.gumbel(size=scores.shape)).argmax(1)
        if classes
        else scores[:, 0] + X[:, 0] ** 2
    )
    order = y.argsort(kind="stable")
    return X[order], y[order], random.integers(0, 3, len(y)).astype(float)


def cut(array):
    return da.from_array(array, (UNEVEN, *[3] * (array.ndim - 1)))


def assert_same(ours, theirs):
    assert ours.report_.converged
    assert ours.report_.objective == pytest.approx(theirs.report_.objective, rel=2e-9)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-4, atol=1e-5)


CASES = {
    "squared": (0, lambda: ogive.LinearRegression()),
    "lasso": (0, lambda: ogive.LinearRegression(0.1, l1_ratio=1)),
    "logistic": (2, lambda: ogive.LogisticRegression(class_weight="balanced")),
    "l1": (2, lambda: ogive.LogisticRegression(alpha=0.02, l1_ratio=1)),
    "softmax": (4, lambda: ogive.LogisticRegression()),
}


@pytest.mark.parametrize(
    ("case", "where"), [*product(CASES, ["here"]), *product(["squared", "l1"], ["cluster"])]
)
def test_arrays(case, where, request):
    if where == "cluster":
        request.getfixturevalue("client")
    classes, make = CASES[case]
    X, y, weights = sorted_rows(classes)
    weights[701:751] = 0  # a whole partition
    ours, theirs = make().fit(cut(X), cut(y), weights), make().fit(X, y, weights)
    assert_same(ours, theirs)
    lazy = ours.predict(cut(X))
    assert isinstance(lazy, da.Array)
    np.testing.assert_allclose(lazy.compute(), ours.predict(X), rtol=1e-12)
    assert ours.score(cut(X), y) == pytest.approx(ours.score(X, y))


def test_frames_with_a_level_and_a_class_in_one_partition(client):
    X, y, _ = sorted_rows(2)
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame["kind"] = ["rare"] * 9 + ["u", "v", "w"] * 663 + ["u", "v"]
    frame["y"] = np.where(np.arange(len(y)) < 1990, np.array(["no", "yes"])[y], "odd")
    lazy = dd.from_pandas(frame, 5).astype({"kind": "category"})
    lazy = lazy.map_partitions(lambda part: part[part.index // 400 != 2])
    frame = frame[frame.index // 400 != 2].astype({"kind": "category"})
    ours = ogive.LogisticRegression().fit(lazy.drop(columns="y"), lazy.y)
    theirs = ogive.LogisticRegression().fit(frame.drop(columns="y"), frame.y)
    assert_same(ours, theirs)
    assert ours.score(lazy, lazy.y) == theirs.score(frame, frame.y)
    assert ours.classes_.tolist() == ["no", "odd", "yes"]
    np.testing.assert_allclose(
        ours.predict_proba(lazy).compute(), theirs.predict_proba(frame), atol=1e-5
    )


def scrambled(rows):
    """Another order each time, as after a merge or a shuffle."""
    order = np.random.default_rng().permutation(len(rows))
    return rows.take(order, axis=0)


@pytest.mark.parametrize("how", ["merge", "frame", "other cuts", "array"])
def test_x_and_y_keep_in_step_where_dask_would_order_them_anew(how):
    frame = pd.DataFrame(sorted_rows(0)[0][:400, :2], columns=["a", "b"])
    frame = frame.assign(y=2 * frame.a - frame.b, key=frame.index % 20)
    lazy = dd.from_pandas(frame, 4).map_partitions(scrambled, meta=frame[:0])
    if how == "merge":
        lazy = dd.from_pandas(frame, 4).merge(
            dd.from_pandas(frame[["key"]][:20], 4), on="key", broadcast=False
        )
    X, y = lazy[["a", "b"]], lazy.y.repartition(npartitions=2) if how == "other cuts" else lazy.y
    if how == "array":
        rows = da.from_array(frame.to_numpy(), (100, 4)).map_blocks(scrambled, dtype=float)
        X, y = rows[:, :2], rows[:, 2]
    model = ogive.LinearRegression().fit(X, y)
    assert model.score(X, y) == pytest.approx(1)
    for coef in (
        model.coef_,
        ogive.infer(X, y).table().estimate[1:],
        ogive.LinearRegressionCV(alphas=[1e-9], cv=2).fit(X, y).coef_,
        ogive.path(X, y, "squared", 0, [1e-9]).coefs[0],
    ):
        np.testing.assert_allclose(coef, [2, -1], rtol=1e-6)


@pytest.mark.parametrize("where", ["cluster", "here"])
def test_arrays_that_would_each_repeat_a_shuffle_are_refused(where, request):
    if where == "cluster":
        request.getfixturevalue("client")
    frame = pd.DataFrame({"x": np.arange(200.0), "y": np.arange(200.0), "key": np.arange(200) % 9})
    lazy, model = dd.from_pandas(frame, 3).shuffle("key"), ogive.LinearRegression()
    for X, y in (lazy[["x"]].values, lazy.y.values), (lazy[["x"]], lazy.y.compute()):
        for fit in model.fit, ogive.LinearRegressionCV().fit:
            with pytest.raises(ogive.InputError, match="cannot be matched"):
                fit(X, y)
    rows, lazy = lazy.values, lazy.persist()
    assert model.fit(rows[:, :1], rows[:, 1]).coef_ == pytest.approx([1])
    assert model.fit(lazy[["x"]].values, lazy.y.compute()).coef_ == pytest.approx([1])


def test_tuning_is_as_good(client):
    X, y, _ = sorted_rows(2)
    ours = ogive.LogisticRegression(alpha="auto").fit(cut(X), cut(y))
    theirs = ogive.LogisticRegression(alpha="auto").fit(X, y)
    losses = [-model.predict_log_proba(X)[np.arange(len(y)), y].mean() for model in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)  # the curve is too flat to fix alpha
    assert ours.held_out_["log_loss"] == pytest.approx(theirs.held_out_["log_loss"], rel=0.01)
    assert_same(ours, ogive.LogisticRegression(alpha=ours.alpha_).fit(X, y))


def test_bad_values_are_placed(client):
    X, y, _ = sorted_rows(2)
    with pytest.raises(ogive.InputError, match="y has 10 rows, but X has 2000"):
        ogive.LogisticRegression().fit(cut(X), y[:10])
    with pytest.raises(ogive.InputError, match="only one class"):
        ogive.LogisticRegression().fit(cut(X), 0 * y)
    X[703, 3] = np.nan
    with pytest.raises(ogive.InputError, match="partition 4: X contains NaN at row 2, column 3"):
        ogive.LogisticRegression().fit(cut(X), cut(y))


def test_a_worker_that_dies_changes_nothing(client):
    X, y, _ = sorted_rows(2)
    killed = []

    def kill(step, *_):
        if step.iteration == 1:
            held = {worker: len(keys) for worker, keys in client.has_what().items()}
            victim = max(held, key=held.get)
            assert held[victim]
            killed.append(psutil.Process(client.run(os.getpid)[victim]))
            killed[0].kill()

    ours = ogive.LogisticRegression(callback=kill).fit(cut(X), cut(y))
    assert killed
    np.testing.assert_array_equal(ours.coef_, ogive.LogisticRegression().fit(cut(X), cut(y)).coef_)
    assert_same(ours, ogive.LogisticRegression().fit(X, y))


@pytest.mark.parametrize(("columns", "classes"), [(20, 5)])
def test_what_travels_is_as_documented(columns, classes, client, monkeypatch):
    import cloudpickle

    from ogive.sources import cluster

    sizes, each = [], cluster.Scattered._each

    def measuring(self, visit, task):
        futures = each(self, visit, task)
        if visit is cluster._visit:
            result = client.gather(futures[0])
            sizes.append([len(cloudpickle.dumps(part)) for part in ((*self.steps, task), result)])
        return futures

    monkeypatch.setattr(cluster.Scattered, "_each", measuring)
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, columns))
    y = (X[:, :classes] + random.gumbel(size=(len(X), classes))).argmax(axis=1)
    ogive.LogisticRegression().fit(da.from_array(X, (10_000, -1)), da.from_array(y, 10_000))
    gradient = 8 * (columns + 1) * (classes if classes > 2 else 1)
    hessian = 8 * (columns + 1) ** 2 * classes * (classes - 1) // 2
    down, up = np.array(sizes).T
    assert len(sizes) <= 30
    assert down.max() <= gradient + 8 * columns + 1500
    assert np.count_nonzero((gradient <= up) & (up <= gradient + 500)) >= 3
    assert up.max() <= hessian + 500
