import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from ogive import BagOfWords
from ogive.errors import InputError, OgiveWarning

WORDS = ["the", "a", "not", "Good", "film", "I", "7", "plot", "extraordinarily", "very", "dull"]
_rng = np.random.default_rng(0)
TEXTS = [" ".join(_rng.choice(WORDS, _rng.integers(60))) for _ in range(80)]
NEW = ["a good, good film!", "", "unknown words", "the " * 300 + "plot"]
SAME_WORDS = {"token_pattern": r"\w+", "ngram_range": (1, 2)}


def assert_matches(ours, peer, train=TEXTS, test=NEW):
    fitted, expected = ours.fit_transform(train), peer.fit_transform(train)
    assert ours.vocabulary_.keys() == peer.vocabulary_.keys()
    order = [peer.vocabulary_[name] for name in ours.get_feature_names_out()]
    for got, wanted in (fitted, expected), (ours.transform(test), peer.transform(test)):
        assert got.format == "csr"
        assert got.indices.dtype == np.int32
        assert type(got)((got.data, got.indices, got.indptr), got.shape).has_canonical_format
        assert abs(got - wanted[:, order]).max() < 1e-14


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (2, 4)},
        {"lowercase": False, "min_df": 20, "max_df": 0.5},
        {"min_df": 0.1, "max_df": 30},
        {"stop_words": "english"},
        {"stop_words": ["the", "good"]},
        {"vocabulary": ["very dull", "film", "never seen", "7", "good film"]},
        {"vocabulary": {"film": 1, "a good": 0}},
        {"analyzer": "char_wb", "ngram_range": (2, 3)},
    ],
    ids=str,
)
def test_counts_and_tfidf_match_scikit_learn(options):
    theirs = options if "analyzer" in options else SAME_WORDS | options
    assert_matches(BagOfWords(**options), CountVectorizer(**theirs))
    assert_matches(BagOfWords(weighting="tfidf", **options), TfidfVectorizer(**theirs))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"weighting": "binary"}, {"binary": True, "use_idf": False, "norm": None}),
        ({"norm": "l2"}, {"use_idf": False}),
        ({"weighting": "tfidf", "sublinear_tf": True}, {"sublinear_tf": True}),
        ({"weighting": "tfidf", "norm": None}, {"norm": None}),
    ],
)
def test_weightings_match_scikit_learn(ours, theirs):
    test = NEW[:3] if ours.get("norm", "") is None else NEW  # the tolerance is absolute
    assert_matches(BagOfWords(**ours), TfidfVectorizer(**SAME_WORDS, **theirs), test=test)


def test_real_messages_match_scikit_learn(data):
    path = data / "text/sms.tsv"
    texts = [line for line in path.read_text("utf-8").split("\n") if line.isascii()]
    peer = TfidfVectorizer(token_pattern=r"\w+(?:'\w+)*|[!-/:-@\[-`{-~]", ngram_range=(1, 2))
    assert_matches(BagOfWords(weighting="tfidf", punctuation=True), peer, texts[::2], texts[1::2])


@pytest.mark.parametrize("classes", [["neg", "pos"], [3, 1, 2]])
def test_naive_bayes_weighting_matches_a_naive_bayes_model(classes):
    y = np.resize(classes, len(TEXTS))
    present = BagOfWords(weighting="binary").fit_transform(TEXTS)
    ratios = [
        np.diff(MultinomialNB().fit(present, y == label).feature_log_prob_, axis=0)[0]
        for label in (["pos"] if "pos" in classes else classes)
    ]
    expected = normalize(present.multiply(np.max(ratios, axis=0)))
    assert abs(BagOfWords(weighting="nb").fit_transform(TEXTS, y) - expected).max() < 1e-13


def test_words_and_characters_are_each_of_unit_length():
    options = {"weighting": "tfidf", "sublinear_tf": True}
    both = BagOfWords(char_ngram_range=(2, 5), **options).fit(TEXTS)
    parts = [BagOfWords(**options), BagOfWords((2, 5), analyzer="char_wb", **options)]
    expected = np.hstack([part.fit(TEXTS).transform(NEW).toarray() for part in parts])
    assert np.array_equal(both.transform(NEW).toarray(), expected)
    backwards = both.get_feature_names_out()[::-1]
    given = BagOfWords(char_ngram_range=(2, 5), vocabulary=backwards, **options).fit(TEXTS)
    np.testing.assert_allclose(given.transform(NEW).toarray(), expected[:, ::-1])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("हिन्दी भाषा", ["हिन्दी", "भाषा", "हिन्दी भाषा"]),
        ("我喜欢这部电影", ["我", "影", "喜欢", "电影"]),
        ("vitamin C, 1 star 👎 don't", ["c", "1", "👎", "don't", "1 star"]),
    ],
)
def test_defaults_lose_no_script_digit_emoji_or_negation(text, kept):
    assert set(kept) <= set(BagOfWords().fit([text]).get_feature_names_out())


def test_own_tokens_are_used_as_they_are():
    lists = [None, ["New York", "A-1", "", "the", "我", "们"], ("A-1", "a-1", "A-1\0")]
    bag = BagOfWords(stop_words=["the"]).fit(lists)
    assert set(bag.vocabulary_) == {
        *("New York", "A-1", "我", "们", "a-1", "A-1\0"),
        *("New York A-1", "A-1 我", "我 们", "A-1 a-1", "a-1 A-1\0"),
    }
    with pytest.raises(InputError, match="document 0 is not a list"):
        bag.transform(["A-1"])
    peer = CountVectorizer(tokenizer=str.split, lowercase=False, token_pattern=None)
    assert_matches(BagOfWords((1, 1), tokenizer=str.split), peer)
    for bag, column in (
        (BagOfWords(), [["A", "b"], None]),
        (BagOfWords(tokenizer=list), ["Ab", None]),
    ):
        assert set(bag.fit(pa.array(column)).vocabulary_) == {"A", "b", "A b"}


def test_hashing_gives_the_same_counts_in_other_columns():
    exact = BagOfWords().fit_transform(TEXTS)
    hashed = BagOfWords(hash_buckets=1 << 24).fit(["anything"]).transform(TEXTS)
    assert hashed.shape == (len(TEXTS), 1 << 24)
    assert np.array_equal((hashed @ hashed.T.tocsc()).toarray(), (exact @ exact.T).toarray())


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_dtype(dtype):
    matrix = BagOfWords(dtype=dtype).fit_transform(TEXTS)
    assert matrix.dtype == dtype
    assert (matrix != BagOfWords().fit_transform(TEXTS)).nnz == 0


def test_it_is_a_scikit_learn_transformer():
    y = ["very dull" in text for text in TEXTS]
    pipeline = make_pipeline(BagOfWords(), MultinomialNB())
    grid = {"bagofwords__ngram_range": [(1, 1), (1, 2)]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(TEXTS, y)
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(NEW), search.predict(NEW))
    frame = pd.DataFrame({"text": ["a b", None], "x": [1, 2]})
    for column in "text", ["text"]:
        columns = make_column_transformer((BagOfWords(), column)).fit(frame)
        assert list(columns.get_feature_names_out())[-1] == "bagofwords__a b"
    bag = BagOfWords().fit(["a"])
    assert bag.vocabulary_ == {"a": 0}
    assert bag.fit(["b"]).vocabulary_ == {"b": 0}
    assert not hasattr(clone(bag), "vocabulary_")
    with pytest.raises(NotFittedError):
        clone(bag).transform(["a"])


@pytest.mark.parametrize(
    ("options", "documents", "message"),
    [
        ({}, "one string", "list of documents"),
        ({}, ["a", 3], "document 1 is of type int"),
        ({}, pd.Series([1, 2], dtype="Int64"), "document 0 is of type int"),
        ({}, [b"\xff"], "document 0 is not UTF-8"),
        ({}, pd.DataFrame({"a": ["x"], "b": ["y"]}), "one column"),
        ({}, ["", "..."], "vocabulary is empty"),
        ({"min_df": 3}, ["a"], "vocabulary is empty"),
        ({"min_df": 1.5}, ["a"], "min_df"),
        ({"max_features": 0}, ["a"], "max_features"),
        ({"ngram_range": (2, 1)}, ["a"], "n-gram range"),
        ({"ngram_range": 2}, ["a"], "n-gram range"),
        ({"weighting": "idf"}, ["a"], "weighting must be"),
        ({"weighting": "nb"}, ["a"], "needs y"),
        ({"weighting": "tfidf", "dtype": int}, ["a"], "floating-point"),
        ({"stop_words": "french"}, ["a"], "stop_words"),
        ({"stop_words": ["a"], "analyzer": "char"}, ["a"], "stop words apply to words"),
        ({"char_ngram_range": (2, 3)}, [["a"]], "char_ngram_range"),
        ({"analyzer": "char"}, [["a"]], "your own tokens"),
        ({"vocabulary": ["a", "A"]}, ["a"], "same term"),
        ({"vocabulary": ["a b c"]}, ["a"], "3 tokens long"),
        ({"vocabulary": {"a": 1}}, ["a"], "count from 0"),
        ({"hash_buckets": 8, "min_df": 2}, ["a"], "no vocabulary"),
    ],
)
def test_bad_input_is_named(options, documents, message):
    with pytest.raises(InputError, match=message):
        BagOfWords(**options).fit(documents)


@pytest.mark.parametrize(
    ("y", "message"),
    [(["a", None, "b"], "row 1 is missing"), ([0.5, 1, 2], "classes"), ([0, 1], "as many labels")],
)
def test_naive_bayes_weighting_refuses_bad_labels(y, message):
    with pytest.raises(InputError, match=message):
        BagOfWords(weighting="nb").fit(["a", "b", "c"], y)


def test_a_stop_word_that_cannot_match_is_reported():
    with pytest.warns(OgiveWarning, match="我们"):
        bag = BagOfWords((1, 1), stop_words=["我们", "的"]).fit(["我们的"])
    assert set(bag.vocabulary_) == {"我", "们"}
