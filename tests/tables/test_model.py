"""Fitting, predicting, judging and explaining, against scikit-learn and against identities."""

import json
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import ogive

TARGETS = ["bought", "tier", "spend"]
FEATURES = ["amount", "age", "city"]


@pytest.fixture(scope="module")
def models(shop):
    return {name: ogive.fit(shop, name, features=FEATURES, alpha=0.02) for name in TARGETS}


def by_hand(shop):
    numbers = shop[["amount", "age"]].fillna(shop.age.mean())
    scaled = (numbers - numbers.mean()) / numbers.std(ddof=0)
    return np.c_[scaled, shop.age.isna(), pd.get_dummies(shop.city)].astype(float)


@pytest.mark.parametrize("name", TARGETS)
def test_predictions_match_scikit_learn(name, shop, models):
    X, strength = by_hand(shop), 0.02 * len(shop)
    if name == "spend":
        expected = Ridge(strength).fit(X, shop[name]).predict(X)
        assert models[name].predict(shop) == pytest.approx(expected)
    else:
        peer = LogisticRegression(alpha=strength, tol=1e-10).fit(X, shop[name])
        assert models[name].predict_proba(shop) == pytest.approx(peer.predict_proba(X), abs=1e-4)
        assert (models[name].predict(shop) == peer.predict(X)).all()


def test_units_and_row_order_change_nothing(orders, model):
    changed = orders.assign(amount=1.7e9 + 1e3 * orders.amount + 0.5, age=orders.age * 1e-9)
    other = ogive.fit(changed.sort_values("bought"), "bought", alpha=0.02)
    assert other.predict_proba(changed) == pytest.approx(model.predict_proba(orders), abs=1e-6)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"yes": 3}])
def test_weights_are_repeated_rows(orders, class_weight):
    counts = np.arange(len(orders)) % 4
    orders = orders.assign(city=np.where(counts, orders.city, "Nowhere"))
    repeated = orders.loc[orders.index.repeat(counts)]
    options = {"alpha": 0.02, "class_weight": class_weight, "ignore": "order_id"}
    weighted = ogive.fit(orders.assign(w=counts), "bought", weight="w", **options)
    plain = ogive.fit(repeated, "bought", **options)
    assert weighted.coef == pytest.approx(plain.coef, abs=1e-4)
    ours, theirs = weighted.evaluate(orders.assign(w=counts)), weighted.evaluate(repeated)
    for key in ours.keys() - {"rows"}:
        assert np.array(ours[key]) == pytest.approx(np.array(theirs[key]))


def test_probabilities_as_target_are_two_weighted_rows(shop):
    soft = shop[FEATURES].assign(y=np.where(shop.bought == "yes", 0.8, 0.2))
    twice = pd.concat([soft.assign(w=soft.y, y=1), soft.assign(w=1 - soft.y, y=0)])
    model = ogive.fit(soft, "y", loss="logistic", alpha=0.01)
    assert model.coef == pytest.approx(ogive.fit(twice, "y", weight="w", alpha=0.01).coef, abs=1e-4)
    expected = metrics.log_loss(twice.y, model.predict_proba(twice), sample_weight=twice.w)
    assert model.evaluate(soft)["log_loss"] == pytest.approx(expected)


def test_offset_is_part_of_the_score(shop, models):
    shifted = shop.assign(base=np.arange(len(shop)), spend=shop.spend + np.arange(len(shop)))
    model = ogive.fit(shifted, "spend", features=FEATURES, offset="base", alpha=0.02)
    assert model.predict(shifted) == pytest.approx(models["spend"].predict(shop) + shifted.base)
    assert model.explain(shifted).score.to_numpy() == pytest.approx(model.predict(shifted))


def test_rows_without_a_target_are_left_out_and_counted(orders):
    model = ogive.fit(orders.assign(bought=orders.bought.mask(orders.index < 7)), "bought", alpha=1)
    assert (model.report.rows, model.report.rows_without_target) == (113, 7)
    assert model.coef == pytest.approx(ogive.fit(orders[7:], "bought", alpha=1).coef)


def test_only_held_out_rows_give_a_score(orders, model):
    assert model.report.score is None
    part = ogive.fit(orders[:80], "bought", alpha=0.02, validation=orders[80:])
    assert part.report.score == part.evaluate(orders[80:])
    split = ogive.fit(orders, "bought", alpha=0.02, validation=0.25)
    assert (split.report.rows, split.report.score["rows"]) == (90, 30)


def test_the_tuned_score_is_not_flattered_by_noise():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(150, 80))).assign(y=random.integers(0, 2, 150))
    score = ogive.fit(noise, "y").report.score
    assert score["log_loss"] > 0.97 * score["baseline_log_loss"] > 0.66
    assert ogive.fit(noise, "y", alpha=1e-3).evaluate(noise)["log_loss"] < 0.5


@pytest.mark.parametrize(
    ("name", "target", "key", "known"),
    [("adult.train", "income", "log_loss", 0.32), ("diamonds", "price", "rmse", 1140)],
)
def test_real_tables_need_only_the_target(name, target, key, known, data):
    model = ogive.fit(data / f"tables/{name}.csv", target)
    assert model.report.converged
    assert model.report.score[key] == pytest.approx(known, rel=0.03)


def test_groups_are_held_out_whole():
    people = np.arange(400) // 4
    leaky = {"who": people, "copy": [f"p{p}" for p in people], "y": people % 2}
    options = {"features": "copy", "alpha": 1e-4, "validation": 0.3}
    assert ogive.fit(leaky, "y", **options).report.score["accuracy"] > 0.9
    assert ogive.fit(leaky, "y", groups="who").report.score["accuracy"] < 0.65
    assert ogive.fit(leaky, "y", groups="who", **options).report.score["accuracy"] < 0.65


def test_one_thread_or_many_give_the_same_file(orders, tmp_path):
    rows = orders.sample(30_000, replace=True, random_state=0).drop(columns="order_id")
    for count in (1, 4):
        ogive.fit(rows, "bought", threads=count).save(tmp_path / str(count))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "4").read_bytes()


def test_many_levels():
    codes = np.arange(200_000) % 100_000
    frame = pd.DataFrame({"item_id": codes, "y": np.sin(codes)})
    model = ogive.fit(frame, "y", alpha=1 / len(frame))
    assert model.predict(frame[:50]) == pytest.approx(frame.y[:50] * 2 / 3, abs=1e-3)


def test_columns_are_matched_by_name(orders, model):
    other = orders.iloc[:, ::-1].rename(columns=str.title).assign(extra="x")
    assert (model.predict_proba(other) == model.predict_proba(orders)).all()
    with pytest.raises(ogive.InputError, match="no column 'age', 'city'"):
        model.predict(orders.drop(columns=["age", "city"]))
    with pytest.raises(ogive.InputError, match="reads 'age' as numbers, but it has"):
        model.predict(orders.assign(age=orders.city))
    assert model.predict_proba(orders.iloc[5]) == pytest.approx(model.predict_proba(orders)[5:6])
    assert model.predict(orders[:0]).shape == model.predict([]).shape == (0,)


def test_unseen_levels_add_nothing_and_are_counted(orders, model):
    with pytest.warns(ogive.DataWarning, match=r"'city' not seen.*: 120 \(first: 'Rome'"):
        assert (model.explain(orders.assign(city="Rome")).city == 0).all()


def test_one_row_takes_the_short_way_to_the_same_score(orders, model, monkeypatch):
    expected = model.decision_function(orders[:6])
    rows = orders[:6].astype(object).replace({np.nan: None}).to_dict("records")
    monkeypatch.setattr(model, "read", None)
    assert [model.decision_function(row)[0] for row in rows] == pytest.approx(expected)


def test_runs_of_rows_give_the_same_results_and_one_warning(shop, models, monkeypatch):
    model, rows = models["tier"], shop.assign(city=shop.city.mask(shop.index % 50 == 49, "Rome"))

    def results():
        with pytest.warns(ogive.DataWarning, match=": 2 .*row 50") as warned:
            found = model.predict_frame(rows, top=2).join(model.explain(rows))
        assert len(warned) == 2
        return found

    whole = results()
    monkeypatch.setattr("ogive.model.predicting._SCORES_AT_ONCE", 3 * 32)
    pd.testing.assert_frame_equal(results(), whole)


def test_threshold_top_and_ids(shop, models, model):
    positive = model.predict_proba(shop)[:, 1]
    assert ((model.predict(shop, threshold=0.8) == "yes") == (positive >= 0.8)).all()
    assert list(model.predict_frame(shop)) == ["order_id", "prediction", "p_no", "p_yes"]
    best = models["tier"].predict_frame(shop[::-1], top=2, keep=["city"]).sort_index()
    assert (best.class_1 == models["tier"].predict(shop)).all()
    assert (best.probability_2 == np.sort(models["tier"].predict_proba(shop))[:, 1]).all()
    with pytest.raises(ogive.InputError, match="two classes"):
        models["tier"].predict(shop, threshold=0.5)


@pytest.mark.parametrize("name", TARGETS)
def test_metrics_match_scikit_learn(name, shop, models):
    rows = shop.assign(amount=shop.amount.round(-3), age=40)  # ties
    model, y = models[name], shop[name]
    ours, predicted = model.evaluate(rows), model.predict(rows)
    if name == "spend":
        expected = {
            "rmse": metrics.root_mean_squared_error(y, predicted),
            "mae": metrics.mean_absolute_error(y, predicted),
            "r2": metrics.r2_score(y, predicted),
            "baseline_rmse": y.std(ddof=0),
        }
    else:
        shares = model.predict_proba(rows)
        how = {"average": "macro"} if name == "tier" else {"average": "binary", "pos_label": "yes"}
        found = metrics.precision_recall_fscore_support(y, predicted, **how)[:3]
        expected = dict(zip(["precision", "recall", "f1"], found, strict=True)) | {
            "accuracy": metrics.accuracy_score(y, predicted),
            "log_loss": metrics.log_loss(y, shares),
            "auc": metrics.roc_auc_score(
                y, shares if name == "tier" else shares[:, 1], multi_class="ovr"
            ),
            "baseline_accuracy": y.value_counts(normalize=True).max(),
        }
        assert ours["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert {key: ours[key] for key in expected} == pytest.approx(expected)


def test_calibration_error_is_the_gap_between_stated_and_observed():
    rows = {"x": [0] * 10 + [1] * 10, "y": [1] * 2 + [0] * 8 + [1] * 7 + [0] * 3}
    model = ogive.fit(rows, "y", alpha=0)
    assert model.evaluate(rows)["calibration_error"] == pytest.approx(0, abs=1e-4)
    assert model.evaluate(rows | {"y": [1] * 20})["calibration_error"] == pytest.approx(0.55, 1e-3)


def test_unknown_labels_are_never_passed_over(shop, models):
    evaluate = models["bought"].evaluate
    assert evaluate(shop.assign(bought=shop.bought + ".")) == evaluate(shop)
    with pytest.raises(ogive.InputError, match=r"'(yes|no)s' in data row 1"):
        models["bought"].evaluate(shop.assign(bought=shop.bought + "s"))
    odd = shop.assign(tier=shop.tier.mask(shop.index < 30, "new"))
    with pytest.warns(ogive.DataWarning, match="counted as mistakes"):
        accuracy = models["tier"].evaluate(odd)["accuracy"]
    assert accuracy == pytest.approx(np.mean(models["tier"].predict(odd) == odd.tier))


def test_weights_are_in_the_users_units(shop, models):
    table = models["bought"].weights().set_index("term")
    weight, row = table.weight, shop.iloc[0]
    score = weight["intercept"] + weight.amount * row.amount + weight.age * row.age
    assert score + weight[f"city={row.city}"] == pytest.approx(
        models["bought"].decision_function(shop)[0]
    )
    assert table.odds_ratio.age == pytest.approx(np.exp(weight.age))
    assert table.effect.amount == pytest.approx(weight.amount * shop.amount.std(ddof=0))


@pytest.mark.parametrize("name", TARGETS)
def test_contributions_add_up_to_the_score(name, shop, models):
    parts, scores = models[name].explain(shop), models[name].decision_function(shop)
    assert (sum(parts[column] for column in ["baseline", *FEATURES]) == parts.score).all()
    assert parts.score.to_numpy() == pytest.approx(scores.reshape(len(shop), -1).max(axis=1))


def test_saved_model_is_the_same(shop, models, model, tmp_path):
    for original in [model, *models.values()]:
        original.save(tmp_path / "m.ogive")
        for copy in (ogive.load(tmp_path / "m.ogive"), pickle.loads(pickle.dumps(original))):
            assert (copy.predict(shop) == original.predict(shop)).all()
            assert repr(copy) == repr(original)


def test_a_file_of_format_version_1_loads_and_predicts_the_same():
    model = ogive.load(Path(__file__).with_name("version1.ogive"))
    rows = {"amount": ["1,250.50", 80], "age": [30, None], "city": ["oslo", "Zürich"]}
    rows |= {"day": ["2024-03-09", "2024-11-20"], "extras": [[0.5, 0.0], [1.0, 2.0]]}
    assert model.predict_proba(rows)[:, 1] == pytest.approx(
        [0.39404265643, 0.038568983863], rel=1e-9
    )
    assert model.classes.tolist() == ["no", "yes"]


def test_damage_is_an_error_or_harmless(orders, model, tmp_path):
    path = tmp_path / "m.ogive"
    model.save(path)
    good = path.read_bytes()
    for at in range(0, len(good), 53):
        for damaged in (good[:at], good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :]):
            path.write_bytes(damaged)
            try:
                loaded = ogive.load(path)
            except ogive.InputError:
                continue
            assert (repr(loaded), loaded.coef.tolist()) == (repr(model), model.coef.tolist())


def test_newer_file_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "new", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "ogive model", "version": 99}))
    with pytest.raises(ogive.InputError, match=r"version 99.*upgrade"):
        ogive.load(tmp_path / "new")


def test_a_save_that_is_killed_leaves_the_earlier_model(model, tmp_path):
    path = tmp_path / "m.ogive"
    model.save(path)
    before = path.read_bytes()
    script = """if True:
        import os, signal, sys, numpy, ogive
        model = ogive.load(sys.argv[1])
        numpy.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
        model.save(sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


def test_model_is_not_saved_over_its_data(orders, write):
    path = write(orders.to_csv(index=False))
    with pytest.raises(ogive.InputError, match="is an input"):
        ogive.fit(path, "bought", alpha=1).save(path)
