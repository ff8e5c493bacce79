"""What saved models depend on. A change here needs a new RULES_VERSION that leaves version 1 be."""

import hashlib
import io
import json
import pickle

import numpy as np
import pytest

from ogive.encode.text import Analyzer, TextEncoder, count_and_learn
from ogive.encode.text.unicode import tables
from ogive.encode.text.vocabulary import Buckets
from ogive.errors import InputError


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("我喜欢这部电影", "我 喜 欢 这 部 电 影"),
        ("vitamin C, 1 star 👎 don't", "vitamin c , 1 star 👎 don't"),
        ("DON\u2019T 'quote' rock'n'roll dogs'", "don't ' quote ' rock'n'roll dogs '"),
        ("Café CAFE\u0301 Straße ΟΔΟΣ οδος ЁЖ", "café café strasse οδοσ οδοσ ёж"),
        ("\uff21\uff22 ﬁn x² ｶﾞ ㎏", "ab fin x2 ガ kg"),
        ("soft\u00adhyphen a\u200bb c\u00a0d\0e \ufeffbom", "softhyphen a b c d e bom"),
        ("น้ำดี iPhone手机12", "น้ํ า ดี iphone 手 机 12"),
        ("\u1112\u1161\u11ab국어 말", "한국어 말"),
        ("❤\ufe0f👍🏽🇫🇷🇩🇪 $5 a_b 3.5", "❤ 👍 🏽 🇫🇷 🇩🇪 $ 5 a_b 3 . 5"),
        ("a\U0001fae8b\U0001e4d0", "a \U0001fae8 b \U0001e4d0"),  # newer than the tables
    ],
)
def test_words(text, words):
    encoder, _ = count_and_learn([Analyzer("word", (1, 1))], [text])
    assert " ".join(encoder.names(encoder.locate([text])[1])) == words


def test_unicode_tables():
    digests = [
        hashlib.sha256(b"".join(table.astype("<i8").tobytes() for table in tables(lowercase)))
        for lowercase in (True, False)
    ]
    assert [d.hexdigest()[:16] for d in digests] == ["4bde378f331c6f01", "bd57e7d95a12b742"]


@pytest.mark.parametrize(
    ("unit", "text", "columns"),
    [
        ("word", "Don't internationalize 我", [3941, 439989, 968358, 656452, 332691]),
        ("char_wb", "é", [789791, 590182, 713926, 583776]),
    ],
)
def test_hashes(unit, text, columns):
    encoder = TextEncoder([Buckets(Analyzer(unit, (1, 2)), 1 << 20)])
    assert encoder.count([text]).indices.tolist() == columns


def saved():
    analyzers = [
        {"unit": "word", "ngram_range": [1, 2]},
        {"unit": "char_wb", "ngram_range": [3, 3]},
    ]
    arrays = {
        "0.text": list(b"cab"),
        "0.lengths": [1, 2],
        "0.kept": [2, 1],
        "0.2-grams": [1 << 32],
        "1.text": list(b" abc"),
        "1.lengths": [1, 1, 1, 1],
        "1.kept": [0, 0, 3],
        "1.2-grams": [1, 1 << 32 | 2, 3],
        "1.3-grams": [2 << 32, 2, 1 << 32],
    }
    return {"rules": 1, "analyzers": analyzers}, {k: np.array(v) for k, v in arrays.items()}


def test_a_version_1_encoder_loads():
    encoder = TextEncoder.restore(*saved())
    assert list(encoder.names()) == ["c", "ab", "ab c", "char: c ", "char: ab", "char:ab "]
    assert encoder.count(["AB c c abx"]).tocsr().toarray().tolist() == [[2, 1, 1, 2, 2, 1]]


@pytest.mark.parametrize(
    ("name", "values"), [("0.lengths", [1, 9]), ("0.lengths", [4, -1]), ("1.kept", [0, 0, 4])]
)
def test_damage_and_newer_rules_are_refused(name, values):
    settings, arrays = saved()
    with pytest.raises(InputError, match="damaged"):
        TextEncoder.restore(settings, arrays | {name: np.array(values)})
    with pytest.raises(InputError, match="newer"):
        TextEncoder.restore(settings | {"rules": 2}, arrays)


def test_saving_loses_nothing():
    texts = ["the extraordinary film", "the ordinary film", "an extraordinary 电影"]
    analyzers = [Analyzer("word", (1, 3), stop_words=("the",)), Analyzer("char", (2, 4))]
    encoder, _ = count_and_learn(analyzers, texts, min_df=2)
    (settings, arrays), file = encoder.state(), io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    file.seek(0)
    restored = TextEncoder.restore(json.loads(json.dumps(settings)), np.load(file))
    for copy in restored, pickle.loads(pickle.dumps(encoder)):
        assert list(copy.names()) == list(encoder.names())
        assert (copy.count(texts).tocsr() != encoder.count(texts).tocsr()).nnz == 0
