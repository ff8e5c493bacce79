"""Text as a column of `ogive.fit`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ogive
from ogive.errors import InputError
from ogive.model import words
from ogive.read import arrow

FILLER = [f"word{number}" for number in range(300)]
CUES = {"good": ["superb", "lovely"], "bad": ["dreadful", "boring"], "odd": ["weird", "strange"]}


def reviews(size=300, classes=("bad", "good"), seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(classes, size)
    words = ([*random.choice(FILLER, 8), random.choice(CUES[label])] for label in labels)
    return pd.DataFrame({"text": [" ".join(row) for row in words], "label": labels})


@pytest.mark.parametrize("classes", [("bad", "good"), ("bad", "good", "odd")])
def test_text_is_learned_saved_and_predicted_alike_by_every_path(classes, tmp_path):
    model, new = ogive.fit(reviews(classes=classes), "label"), reviews(50, classes, seed=1)
    assert model.evaluate(new)["accuracy"] == 1
    model.save(tmp_path / "m.ogive")
    loaded, batch = ogive.load(tmp_path / "m.ogive"), model.predict_proba(new)
    assert np.array_equal(loaded.predict_proba(new), batch)
    singly = np.vstack([loaded.predict_proba([text]) for text in new.text])
    np.testing.assert_allclose(singly, batch, atol=1e-12)


def test_a_lone_surrogate_is_read_alike_alone_and_among_others():
    rows = reviews()
    rows["text"] += np.where(rows.label == "good", " ?", "")
    model, text = ogive.fit(rows, "label", alpha=0.01), "word1 \ud83d word2"
    assert model.predict_proba([text])[0] == pytest.approx(model.predict_proba([text] * 2)[0])


@pytest.mark.parametrize(("word", "sizes"), [("película", "3-5"), ("영화", "2-5")])
def test_pairs_of_syllables_count_and_pairs_of_letters_do_not(word, sizes):
    data = {"text": [f"{word} {word}", word] * 3, "y": [0, 1] * 3}
    assert f"characters {sizes}" in repr(ogive.fit(data, "y", text="text", alpha=1))


def test_scores_and_explanations_by_blocks_are_those_of_the_whole_design(monkeypatch):
    rows = reviews(400, ("bad", "good", "odd"))
    rows = rows.assign(
        size=np.arange(400) % 7 / 2, title=rows.text[::-1].to_numpy(), kind=[*"ab"] * 200
    )
    model = ogive.fit(rows, "label", text=["text", "title"], alpha=0.01)
    singly = [model.explain(rows[at : at + 1])["title words"].item() for at in (0, 200, 399)]
    monkeypatch.setattr("ogive.encode.text.documents.BLOCK_BYTES", 5000)
    design = model.encoder.design(model.encoder.read(model.read(rows)))
    expected = design.scores(model.coef, model.intercept)
    np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-9)
    assert model.explain(rows)["title words"][[0, 200, 399]].tolist() == singly


def test_a_weight_is_about_what_a_word_adds_to_a_usual_document():
    rows = reviews()
    model = ogive.fit(rows, "label", ngrams=1, char_ngrams=0, alpha=0.01)
    filler = " ".join(FILLER[:8])
    added = np.diff(model.decision_function([filler + " boring", filler + " superb"])).item()
    weights = model.weights().set_index("term").weight
    assert weights["text=superb"] - weights["text=boring"] == pytest.approx(added, rel=0.2)


@pytest.mark.filterwarnings("ignore:memory=1MB")
def test_long_texts_of_many_classes_go_by_single_words_however_they_are_read(tmp_path):
    labels = np.repeat(range(12), 150)
    texts = [f"{label} {row} " + "lorem ipsum " * 150 for row, label in enumerate(labels)]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(path := tmp_path / "t.csv", index=False)
    for memory in None, "1MB":
        assert "words 1; tfidf-nb" in repr(ogive.fit(path, "label", alpha=0.1, memory=memory))


def test_classes_that_never_mix_do_not_drive_the_penalty_to_nothing():
    model = ogive.fit(reviews(), "label")
    assert model.report.score["accuracy"] == pytest.approx(1)
    assert 1e-6 < model.predict_proba(reviews(seed=1)).min(axis=1).mean() < 1e-2


def test_a_sample_of_chunked_text_does_not_copy_it_all():
    column = pa.chunked_array([pa.array(["x" * 10_000, None, "NA"] * 100, pa.large_string())] * 20)
    usual, rows = pa.default_memory_pool(), np.array([0, 1, 302, 5999])
    pa.set_memory_pool(watched := pa.proxy_memory_pool(usual))
    try:
        taken = arrow.take(column, rows).to_pylist()
    finally:
        pa.set_memory_pool(usual)
    assert taken == ["x" * 10_000, None, "NA", "NA"]
    assert watched.max_memory() < column.nbytes / 4


def test_empty_documents_predict_from_the_other_columns():
    rows = reviews()
    rows["size"] = np.arange(len(rows)) % 7 / 2
    rows["price"] = 3 * rows["size"] + 10 * (rows.label == "good")
    model = ogive.fit(rows.drop(columns="label"), "price")
    assert model.report.score["r2"] > 0.95
    empty = pd.DataFrame({"text": ["", None, "NA"], "size": [0.0, 1.0, 2.0]})
    np.testing.assert_allclose(np.diff(model.predict(empty)), 3, rtol=0.1)


def test_weighting_by_labels_does_not_flatter_the_held_out_score():
    rows = reviews(1000)
    rows["label"] = np.random.default_rng(5).permutation(rows.label.to_numpy())
    assert ogive.fit(rows, "label", weighting="nb").report.score["accuracy"] < 0.56


def test_weights_are_repeated_rows_and_order_and_threads_change_nothing():
    rows = reviews()
    times = np.arange(len(rows)) % 4
    options = {"alpha": 1e-3, "min_df": 2}
    weighted = ogive.fit(rows.assign(times=times), "label", weight="times", threads=1, **options)
    repeated = ogive.fit(
        rows.loc[rows.index.repeat(times)].sort_values("label"), "label", **options
    )
    np.testing.assert_allclose(
        weighted.predict_proba(rows), repeated.predict_proba(rows), atol=2e-3
    )


@pytest.mark.filterwarnings("ignore:memory=1MB")
def test_text_through_the_disk_gives_the_model_of_memory(tmp_path):
    rows, path = reviews(6000), tmp_path / "reviews.csv"
    rows.to_csv(path, index=False)
    whole, parted = (ogive.fit(path, "label", alpha=1e-3, memory=m) for m in (None, "1MB"))
    assert any("not held" in note for note in parted.report.notes)
    np.testing.assert_allclose(parted.predict_proba(rows), whole.predict_proba(rows), atol=2e-3)
    rows["label"] = np.random.default_rng(5).permutation(rows.label.to_numpy())
    rows.to_csv(path, index=False)
    assert ogive.fit(path, "label", memory="1MB").report.score["accuracy"] < 0.55


@pytest.mark.parametrize(
    "options", [{"ngrams": -1}, {"ngrams": 0, "char_ngrams": 0}, {"weighting": "x"}, {"min_df": 0}]
)
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ogive.fit(reviews(), "label", **options)


def test_words_explain_classes_and_predictions_and_stay_text_in_the_report(tmp_path):
    model = ogive.fit(reviews(), "label")
    top = model.top_words(2).groupby("class").word.agg(set).to_dict()
    assert top == {label: set(CUES[label]) for label in ("bad", "good")}
    text = "word1 <script> Superb!"
    assert model.explain([text])["text words"][0].startswith("superb +")
    ((column, coef),) = words.text_columns(model)
    total = words.word_parts(column, coef, [text], np.zeros(1, int))[1].sum()
    assert total + model.intercept[0] == pytest.approx(model.decision_function([text])[0], abs=1e-5)
    model.write_report({"text": [text, None], "label": ["bad", "good"]}, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert ">Superb</mark>" in page
    assert "<script>" not in page


@pytest.mark.parametrize("classes", [("bad", "good"), ("bad", "good", "odd")])
def test_pruning_keeps_the_telling_ngrams(classes, tmp_path):
    ogive.fit(reviews(classes=classes), "label", max_features=150).save(tmp_path / "m.ogive")
    model = ogive.load(tmp_path / "m.ogive")
    assert len(model.coef) == 150
    assert (tmp_path / "m.ogive").stat().st_size < 15_000
    assert model.evaluate(reviews(50, classes, seed=1))["accuracy"] == 1


def test_fasttext_files_and_folders_give_the_model_of_a_table(tmp_path):
    rows, path = reviews(60), tmp_path / "train.txt"
    path.write_text("".join(f"__label__{label} {text}\r\n" for text, label in rows.to_numpy()))
    for number, (text, label) in enumerate(rows.to_numpy()):
        (tmp_path / "all" / label).mkdir(parents=True, exist_ok=True)
        encoding = "utf-16" if number % 2 else "utf-8"
        (tmp_path / "all" / label / f"{number}.txt").write_text(text, encoding)
    (tmp_path / "all" / "bad" / ".DS_Store").write_bytes(b"\0\1")
    expected = ogive.fit(rows, "label", alpha=0.01).predict_proba(rows)
    for data in (path, tmp_path / "all"):
        model = ogive.fit(data, alpha=0.01)
        assert not model.report.notes  # plain ASCII is not a legacy encoding
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=2e-3)
    path.write_text("__label__a one\n__label__a __label__b two\n")
    with pytest.raises(InputError, match=r"line 2.*several labels"):
        ogive.fit(path)


def test_a_text_model_of_format_version_1_loads_and_predicts_the_same():
    model = ogive.load(Path(__file__).with_name("version1.ogive"))
    found = model.predict_proba(["GREAT value, works well 👍", "It broke. Terrible"])[:, 1]
    assert found == pytest.approx([0.9617705457, 0.0278141564], rel=1e-6)


@pytest.fixture(scope="module")
def moods():
    texts = ["great film", "a great cast", "great fun", "awful film", "an awful plot", "just awful"]
    return ogive.fit(
        {"text": texts, "label": ["good"] * 3 + ["bad"] * 3}, "label", text="text", alpha=0.01
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["great, really"],
        ["send me a text", "awful film"],
        ['"great, he said', "", "awful, awful, awful", "1 2:3", "a\tgreat cast"],
        ["great " * 100_000, "awful", "just, awful"],
    ],
)
def test_plain_lines_are_documents(moods, tmp_path, lines, ending):
    (path := tmp_path / "new.txt").write_bytes((ending.join(lines) + ending).encode("utf-8-sig"))
    expected = moods.decision_function({"text": lines})
    np.testing.assert_array_equal(moods.decision_function(path), expected)
    assert len(moods.explain(path)) == len(lines)


def test_piped_lines_need_no_file_name(moods, tmp_path):
    moods.save(path := tmp_path / "m.ogive")
    command = [sys.executable, "-m", "ogive", "predict", path]
    lines = subprocess.check_output(command, input=b"great fun\nawful\n").splitlines()
    assert [line.split(b",")[0] for line in lines] == [b"prediction", b"good", b"bad"]


@pytest.mark.parametrize("content", ["Text\ngreat\nawful\n", 'id,"text"\n1,great\n2,awful\n'])
def test_a_table_is_not_taken_for_plain_lines(moods, tmp_path, content):
    (path := tmp_path / "new.txt").write_text(content)
    assert list(moods.predict(path)) == ["good", "bad"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("new.csv", "review\ngreat\n"), ("new.txt", 'id,review\n1,"great, fun"\n2,awful\n')],
)
def test_a_table_without_the_column_is_refused(moods, tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(InputError, match="no column 'text'"):
        moods.predict(path)


def test_a_fit_leaves_the_callers_documents_alone():
    texts = ["a great film", "an awful film"] * 5
    data = {"text": list(texts), "label": ["good", "bad"] * 5}
    model = ogive.fit(data, "label", text="text", validation=0.2)
    assert data["text"] == texts
    assert model.report.score["accuracy"] == 1


def test_a_dict_of_plain_columns_is_fitted_without_pandas():
    data = {"text": ["great film", "awful film"] * 9, "n": [1, 2, 3] * 6, "y": [0.5, 1.25] * 9}
    code = f"import ogive, sys; print(ogive.fit({data}, 'y', text='text').predict({data}).sum(), "
    output = subprocess.check_output([sys.executable, "-c", code + "'pandas' in sys.modules)"])
    total, loaded = output.split()
    assert loaded == b"False"
    assert float(total) == pytest.approx(ogive.fit(data, "y", text="text").predict(data).sum())
