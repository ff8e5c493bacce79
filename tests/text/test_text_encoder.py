import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import text_reference as reference

from ogive.core.parallel import threads
from ogive.encode.text import Analyzer, Census, ColumnStatistics, Weighting, count_and_learn
from ogive.encode.text import documents as documents_module
from ogive.encode.text.recipe import Recipe
from ogive.encode.text.tables import Tokens
from ogive.errors import InputError

BOTH = [Analyzer("word", (1, 3)), Analyzer("char_wb", (2, 4))]


def corpus(rows, seed=0):
    rng = np.random.default_rng(seed)
    return [
        " ".join(f"{n:x}" * (1 + n % 5) for n in rng.zipf(1.2, rng.integers(40)) % 100_003)
        for _ in range(rows)
    ]


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def test_threads_and_blocks_change_nothing(monkeypatch):
    texts = corpus(3000)  # enough for every table to grow
    with threads(1):
        encoder, counts = count_and_learn(BOTH, texts)
    assert reference.named(encoder, counts)[::50] == [
        reference.features(text, BOTH[0])
        | Counter({f"char:{k}": n for k, n in reference.features(text, BOTH[1]).items()})
        for text in texts[::50]
    ]
    monkeypatch.setattr(documents_module, "BLOCK_BYTES", 5000)
    for count, column in (2, texts), (7, pa.array(texts)):
        with threads(count):
            again, recounted = count_and_learn(BOTH, column)
            assert same(encoder.count(column), counts)
        assert same(recounted, counts)
        assert same(again.state()[1].values(), encoder.state()[1].values())


def test_censuses_of_batches_merge_to_the_whole():
    texts, analyzer = corpus(500), BOTH[0]
    census = Census(analyzer)
    for batch in texts[:100], [], texts[100:101], texts[101:]:
        census = pickle.loads(pickle.dumps(census))
        census.merge(pickle.loads(pickle.dumps(Census.of(analyzer, batch))))
    whole, _ = count_and_learn([analyzer], texts, min_df=2)
    merged, expected = (
        dict(census.vocabulary(census.choose(2)).arrays()),
        dict(whole.parts[0].arrays()),
    )
    assert same(merged.values(), expected.values())


@pytest.mark.parametrize("limits", [{"min_df": 3}, {"max_df": 2}, {"max_features": 700}])
def test_pruning_keeps_the_right_columns_in_any_order_of_rows(limits):
    texts, analyzer = corpus(300), BOTH[0]
    rows = [reference.features(text, analyzer) for text in texts]
    frequency = Counter(name for row in rows for name in row)
    encoder, counts = count_and_learn([analyzer], texts, **limits)
    names = set(encoder.names())
    if "max_features" in limits:
        assert sorted(frequency[name] for name in names) == sorted(frequency.values())[-700:]
    else:
        low, high = limits.get("min_df", 1), limits.get("max_df", 300)
        assert names == {name for name, n in frequency.items() if low <= n <= high}
    assert reference.named(encoder, counts) == [{k: r[k] for k in names & set(r)} for r in rows]
    assert same(encoder.count(texts), counts)
    assert set(count_and_learn([analyzer], texts[::-1], **limits)[0].names()) == names


def test_tokens_with_one_hash_stay_apart(monkeypatch):
    true_keys = Tokens.fingerprints
    monkeypatch.setattr(Tokens, "fingerprints", lambda self: np.maximum(true_keys(self), -1))
    words = ["abcdefgh", "abcdefghi", "abcdefgi", "abcdefghabcdefgh", "abcdefghabcdefgx"]
    encoder, _ = count_and_learn([Analyzer("word", (1, 1))], [" ".join(words * 2)])
    assert list(encoder.names()) == words
    assert np.array_equal(encoder.count([*words, "abcdefghx"]).tocsr().toarray(), np.eye(6, 5))


TEXTS = ["good film", None, "", "très bon", None, "good"]


def _null_over_text():
    full = pa.array([text if text is not None else "good" for text in TEXTS])
    return pa.Array.from_buffers(
        pa.string(), 6, [pa.array(TEXTS).buffers()[0], *full.buffers()[1:]]
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: iter(TEXTS),
        lambda: np.array([text or "" for text in TEXTS]),
        lambda: [text.encode() if text else np.nan for text in TEXTS],
        lambda: pa.array(["x"] * 11 + TEXTS + ["y"])[11:17],
        lambda: pa.chunked_array([TEXTS[:1], [], TEXTS[1:3], TEXTS[3:]], pa.large_string()),
        lambda: pa.array(TEXTS, pa.string_view()),
        lambda: pa.array(TEXTS).dictionary_encode(),
        _null_over_text,
        lambda: pl.Series(TEXTS),
        lambda: pl.Series(TEXTS, dtype=pl.Categorical),
        lambda: pd.Series(TEXTS, index=range(6, 0, -1)),
        lambda: pd.Series(TEXTS, dtype="category"),
        lambda: pd.Series(TEXTS, dtype="string[python]"),
        lambda: pd.Series([text or pd.NA for text in TEXTS], dtype=object),
    ],
)
def test_every_container_gives_the_same_counts(make):
    _, expected = count_and_learn(BOTH, [text or "" for text in TEXTS])
    assert np.flatnonzero(np.diff(expected.indptr)).tolist() == [0, 3, 5]
    assert same(count_and_learn(BOTH, make())[1], expected)


def test_text_past_two_gigabytes_of_a_buffer():
    data = np.zeros((1 << 31) + 9, np.uint8)  # never touched, so never resident
    data[-9:] = list(b"good film")
    offsets = np.array([0, 1 << 31, data.size])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    column = pa.Array.from_buffers(pa.large_string(), 2, buffers)[1:]
    assert list(count_and_learn([Analyzer()], column)[0].names()) == ["good", "film", "good film"]


def test_no_documents_and_no_words():
    encoder, _ = count_and_learn(BOTH, ["a b"])
    assert encoder.count([]).tocsr().shape == (0, encoder.width)
    assert encoder.count(pa.nulls(3)).tocsr().shape == (3, encoder.width)
    empty, counts = count_and_learn(BOTH, ["", None])
    assert counts.tocsr().shape == empty.count(["a b", "c"]).tocsr().shape == (2, 0)


def test_a_huge_token_a_huge_document_and_a_flood_of_marks():
    token, marks = "x" * 1_000_000, "a" + "\u0301\u0323" * 500_000
    encoder, counts = count_and_learn([Analyzer()], [f"{token} {token}", "a b " * 500_000, marks])
    rows = reference.named(encoder, counts)
    assert rows[0] == {token: 2, f"{token} {token}": 1}
    assert rows[1] == {"a": 500_000, "b": 500_000, "a b": 500_000, "b a": 499_999}
    assert len(rows[2]) == 1


def test_a_document_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("ogive.encode.text.unicode.MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="longer than the limit"):
        count_and_learn(BOTH, ["a" * 10_000])


def test_features_are_located_in_the_text_as_it_was_written():
    text = "  Cafe\u0301, ﬁn\u00adal 电影 ½"
    encoder, _ = count_and_learn([Analyzer(punctuation=False), Analyzer("char", (3, 3))], [text])
    spans = dict(reference.located(encoder, text))
    assert spans["café"] == "Cafe\u0301"
    assert spans["café final"] == "Cafe\u0301, ﬁn\u00adal"
    assert spans["电影"] == "电影"
    assert spans["1"] == spans["2"] == "½"
    assert spans["char:afé"] == "afe\u0301"
    assert not reference.located(encoder, "")


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("weighting_name", ["tfidf", "nb"])
def test_statistics_of_a_fold_know_nothing_of_other_rows(classes, weighting_name):
    """Weights are repeated rows, weight 0 is no row, and batches add up."""
    texts, rng = np.array(corpus(120), object), np.random.default_rng(1)
    labels, weights = rng.integers(classes, size=120), rng.integers(3, size=120)

    def values(encoder, statistics):
        factors = Recipe(weighting=weighting_name).factors(statistics)
        weighting = Weighting("sublinear", factors, encoder.part_ends)
        rows = reference.named(encoder, weighting.apply(encoder.count(texts), float))
        return [{name: value for name, value in row.items() if abs(value) > 1e-9} for row in rows]

    encoder, counts = count_and_learn(BOTH, texts)
    early = np.arange(120) < 50
    halves = [ColumnStatistics.of(counts, labels, classes, weights * h) for h in (early, ~early)]
    alone, repeated = count_and_learn(BOTH, texts.repeat(weights))
    expected = values(alone, ColumnStatistics.of(repeated, labels.repeat(weights), classes))
    assert values(encoder, halves[0] + halves[1]) == [pytest.approx(row) for row in expected]


def test_encoding_imports_neither_scikit_learn_nor_pandas():
    code = (
        "import sys; from ogive.encode.text import *; count_and_learn([Analyzer()], ['a', None]);"
        "sys.exit(any(name in sys.modules for name in ('sklearn', 'pandas', 'pyarrow')))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
