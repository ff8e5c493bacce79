"""`fit`, `predict` and `evaluate` give the same answers from memory, disk and a cluster."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import ogive

FEATURES = ["size", "gappy", "colour", "day", "user"]
CASES = {
    "squared": {"target": "amount", "weight": "w", "offset": "base"},
    "lasso": {"target": "amount", "l1_ratio": 1},
    "logistic": {"target": "yes", "class_weight": "balanced", "weight": "w"},
    "elastic": {"target": "yes", "l1_ratio": 0.5},
    "probabilities": {"target": "share", "loss": "logistic"},
    "softmax": {"target": "kind", "class_weight": {"rare": 3}},
}


def assert_same(ours, rows, *target, **options):
    theirs = ogive.fit(rows, *target, **options)
    assert ours.report.converged
    assert [(c.name, c.role) for c in ours.encoder.columns] == [
        (c.name, c.role) for c in theirs.encoder.columns
    ]
    assert ours.report.rows == theirs.report.rows
    assert ours.report.rows_without_target == theirs.report.rows_without_target
    assert ours.report.objective == pytest.approx(theirs.report.objective, rel=1e-6)
    assert ours.target.names == theirs.target.names
    np.testing.assert_allclose(ours.baseline, theirs.baseline)
    np.testing.assert_allclose(ours.spreads, theirs.spreads, rtol=1e-5, atol=1e-7)
    # Under L1 a category's weights can shift together, against the intercept, at no cost.
    np.testing.assert_allclose(
        ours.decision_function(rows), theirs.decision_function(rows), atol=5e-3
    )


@pytest.mark.filterwarnings("ignore:rows with no target")
@pytest.mark.parametrize(
    ("case", "place"),
    [*product(CASES, ["disk"]), *product(["squared", "softmax"], ["cluster"])],
)
def test_every_loss(case, mixed, in_parts):
    options = {"features": FEATURES, "alpha": 0.003, **CASES[case]}
    with in_parts(mixed) as data:
        ours = ogive.fit(data, **options)
        scores, predicted = ours.evaluate(data), np.asarray(ours.decision_function(data))
    assert "passes over them" in repr(ours)
    assert_same(ours, mixed, **options)
    expected = ours.evaluate(mixed)
    assert scores.pop("confusion", None) == expected.pop("confusion", None)
    assert scores == pytest.approx(expected, rel=1e-9)
    np.testing.assert_allclose(predicted, ours.decision_function(mixed), atol=1e-12)


@pytest.fixture(scope="module")
def reviews():
    random, n = np.random.default_rng(1), 2400
    labels = np.sort(random.integers(3, size=n))
    words = random.zipf(1.4, (n, 12)) % 500 + 20 * labels[:, None] * (random.random((n, 12)) < 0.2)
    texts = [" ".join(f"w{k}" for k in row) for row in words]
    numbers = {"stars": labels + random.normal(size=n) * 3, "author": random.integers(50, size=n)}
    return pd.DataFrame({"review": texts, **numbers, "kind": labels, "good": labels > 0})


@pytest.mark.parametrize(
    ("target", "place"), [*product(["good", "kind", "stars"], ["disk"]), ("good", "cluster")]
)
def test_text(target, reviews, in_parts):
    options = {
        "features": ["review", "author"],
        "alpha": 1e-3,
        "char_ngrams": 3 * (target == "good"),
    }
    with in_parts(reviews) as data:
        ours = ogive.fit(data, target, **options)
    assert_same(ours, reviews, target, **options)


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({}, "disk"),
        ({}, "cluster"),
        ({"l1_ratio": 1}, "disk"),
        ({"groups": "user", "features": FEATURES[:3]}, "disk"),
        ({"groups": "user", "features": FEATURES[:3]}, "cluster"),
    ],
)
def test_tuning(options, mixed, in_parts):
    options = {"features": FEATURES, **options}
    with in_parts(mixed) as data:
        ours = ogive.fit(data, "yes", **options)
    theirs = ogive.fit(mixed, "yes", **options)
    assert ours.report.score["log_loss"] == pytest.approx(theirs.report.score["log_loss"], rel=0.1)
    assert ours.evaluate(mixed)["log_loss"] == pytest.approx(
        theirs.evaluate(mixed)["log_loss"], rel=0.02
    )
    assert_same(ours, mixed, "yes", alpha=ours.report.alpha, **options)


@pytest.mark.parametrize("place", ["disk"])
def test_held_out_labels_do_not_weight_text(reviews, in_parts):
    noise = reviews.assign(good=np.random.default_rng(0).random(len(reviews)) < 0.5)
    with in_parts(noise) as data:
        model = ogive.fit(data, "good", features=["review", "stars"], char_ngrams=0)
    assert model.report.score["log_loss"] > 0.68


def test_a_share_is_held_out_by_group(mixed, in_parts):
    with in_parts(mixed) as data:
        model = ogive.fit(data, "yes", features="size", validation=0.3, groups="user", alpha=0.01)
    assert model.report.rows + model.report.score["rows"] == len(mixed)
    assert 0.1 < model.report.score["rows"] / len(mixed) < 0.5
    assert model.report.score["accuracy"] > model.report.score["baseline_accuracy"]


def test_the_first_rows_do_not_decide_the_roles(mixed, in_parts):
    n = len(mixed)
    frame = mixed[["yes", "size"]].assign(
        late=np.where(np.arange(n) < 1000, np.nan, mixed.base),
        code=np.where(np.arange(n) < 1000, mixed.w.astype(str), mixed.colour),
        when=[f"{1 + k // 120:02}/0{1 + k % 9}/2021" for k in range(n)],  # the 13th comes late
        visitor=[f"v{k % 1000}" for k in range(n)],
        ticket=[f"t{k}" for k in range(n)],
        counter=np.arange(n),
    )
    with in_parts(frame) as data:
        ours = ogive.fit(data, "yes", alpha=0.01)
    roles = [column.role for column in ours.encoder.columns]
    assert roles == ["number", "number", "category", "date", "category", "ignored", "ignored"]
    assert_same(ours, frame, "yes", alpha=0.01)


@pytest.mark.parametrize("place", ["disk"])
def test_a_column_that_a_sample_finds_empty_gets_its_role(mixed, in_parts, monkeypatch):
    monkeypatch.setattr("ogive.sources.sampling._SAMPLE_ROWS", (100, 100))
    is_filled = (mixed.index > 1000) & (mixed.index % 400 == 7)
    frame = mixed[["yes", "size"]].assign(
        refund=mixed.base.astype(str).where(is_filled, "NA"), returned=mixed.day.where(is_filled)
    )
    with in_parts(frame) as data:
        ours = ogive.fit(data, "yes", alpha=0.01)
    assert [column.role for column in ours.encoder.columns] == ["number", "number", "date"]
    assert_same(ours, frame, "yes", alpha=0.01)


@pytest.mark.parametrize("place", ["disk"])
def test_a_bad_cell_in_a_part_with_no_good_one_is_only_a_gap(mixed, in_parts):
    model = ogive.fit(mixed, "yes", features="gappy", alpha=0.01)
    frame = mixed[["yes"]].assign(gappy=["1.5"] * 500 + [""] * 2499 + ["oops"])
    with in_parts(frame) as data, pytest.warns(ogive.DataWarning, match="data row 3000"):
        assert model.evaluate(data)["rows"] == len(frame)


def test_bad_cells_are_counted_and_placed(mixed, in_parts):
    frame = mixed[["yes", "size"]].astype({"size": str})
    frame.loc[[1700, 2900], "size"] = "oops"
    with in_parts(frame) as data, pytest.warns(ogive.DataWarning, match=r"2 \(.*data row 1701"):
        ogive.fit(data, "yes", alpha=0.01)
    with in_parts(frame) as data, pytest.raises(ogive.InputError, match="data row 1701"):
        ogive.fit(data, "size", alpha=0.01)


def test_a_dask_frames_predictions_are_lazy(mixed, client):
    import dask.array as da
    import dask.dataframe as dd

    model, frame = ogive.fit(mixed, "kind", features=FEATURES, alpha=0.01), dd.from_pandas(mixed, 3)
    labels = model.predict(frame)
    assert isinstance(labels, da.Array)
    np.testing.assert_array_equal(labels.compute(), model.predict(mixed))
    np.testing.assert_allclose(model.predict_proba(frame).compute(), model.predict_proba(mixed))
    pd.testing.assert_frame_equal(
        model.predict_frame(frame).compute(), model.predict_frame(mixed), check_dtype=False
    )
