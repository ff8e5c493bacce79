"""The kernels against the reference, on text chosen to be awkward."""

import os
import random
import subprocess
import sys
import unicodedata as ucd

import numba
import numpy as np
import pytest
import text_reference as reference

from ogive.encode.text import Analyzer, TextEncoder, Weighting, count_and_learn
from ogive.encode.text.documents import Utf8
from ogive.encode.text.unicode import normalise
from ogive.encode.text.vocabulary import Buckets

# Unicode promises that normalising and folding a character never change once it is assigned.
# Other properties may, so a Python with newer tables draws from the oldest characters only.
AGE = ucd if ucd.unidata_version == "14.0.0" else ucd.ucd_3_2_0
ASSIGNED = [chr(p) for p in range(0x1FB00) if AGE.category(chr(p)) not in ("Cn", "Co")]
AWKWARD = [
    *"aAbeiI  ''.,_1$+\0\n\u2019\u00b4ßİǰﬁ½ﷺΣςᾳйЁ我のｶﾞกำ각👎🏽🇫🇷\ud800",
    *"\u0301\u0323\u0308\u0345\u0327\u200d\u200b\ufe0f\u00ad\u3099\u1100\u1161\u11a8",
    *"\u0928\u093c\u094d\u093f\u09c7\u09be\u0cc6\u0cc2\u0cd5\u0f71\u0f73",
    *["sevench", "eightchr", "sixteen_bytes_ab", "sixteen_bytes_abc", " the "],
]
ANALYZERS = [
    Analyzer("word", (1, 3)),
    Analyzer("word", (2, 2), lowercase=False, punctuation=False, stop_words=("the", "a")),
    Analyzer("char", (1, 4)),
    Analyzer("char_wb", (2, 5), lowercase=False),
]


def documents(seed, count=400):
    rng = random.Random(seed)
    return [
        "".join(
            rng.choice(AWKWARD if rng.random() < 0.9 else ASSIGNED)
            for _ in range(rng.choice([0, 1, 2, 5, 20, 90]))
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("lowercase", [True, False])
def test_every_character_normalises_as_in_the_standard_library(lowercase):
    chars = [char for char in ASSIGNED if not ucd.name(char, "").startswith("CJK UNIFIED")]
    text = " ".join(
        chars + [ucd.normalize("NFD", c) for c in chars if not ucd.is_normalized("NFD", c)]
    )
    data, _, bounds = normalise(Utf8.of([text]), lowercase)
    got = data[1 : bounds[1] - 1].tobytes().decode()
    assert got.split(" ") == reference.normalise(text, lowercase).split(" ")


@pytest.mark.parametrize("analyzer", ANALYZERS, ids=lambda a: f"{a.unit}{a.ngram_range}")
def test_counts_match_the_reference(analyzer):
    train, test = documents(1), documents(2)
    encoder, counts = count_and_learn([analyzer], train, sort=True)
    assert reference.named(encoder, counts) == [reference.features(d, analyzer) for d in train]
    assert counts.tocsr().has_sorted_indices
    known = set(encoder.names())
    assert len(known) == encoder.width
    everything = [reference.features(document, analyzer) for document in test]
    expected = [{name: n for name, n in row.items() if name in known} for row in everything]
    assert reference.named(encoder, encoder.count(test)) == expected
    assert reference.named(encoder, *encoder.count_block(test, brief=True)) == expected
    for buckets in 3, 1 << 20:
        hashed = TextEncoder([Buckets(analyzer, buckets)]).count(test, sort=True)
        assert hashed.tocsr().has_canonical_format
        assert hashed.tocsr().sum(axis=1).A1.tolist() == [row.total() for row in everything]
    values = Weighting("sublinear", np.ones(encoder.width), encoder.part_ends).apply(counts)
    assert (values.data**2).sum() == pytest.approx(np.count_nonzero(np.diff(counts.indptr)))


def test_located_words_are_the_words():
    texts = [text for text in documents(3, 150) if not set(text) & set("½ﷺ")]
    encoder, counts = count_and_learn([Analyzer("word", (1, 2))], texts)
    for text, row in zip(texts, counts.tocsr(), strict=True):
        columns = encoder.locate([text])[1]
        assert np.array_equal(np.bincount(columns, minlength=encoder.width), row.toarray()[0])
        for name, written in reference.located(encoder, text):
            assert name.replace(" ", "") in "".join(reference.words(written))


def test_bytes_that_are_not_utf8_still_give_text():
    rng = np.random.default_rng(0)
    data = rng.choice(np.r_[97:100, 0x80:0x100], 20_000).astype(np.uint8).tobytes()
    bounds = np.r_[0, np.sort(rng.integers(0, len(data), 4000)), len(data)]
    text, _, ends = normalise(Utf8(np.frombuffer(data, np.uint8), bounds), True)
    assert "a" in text[: ends[-1]].tobytes().decode()


@pytest.mark.parametrize("text", ["ﷺ" * 500, "e" + "\u0301\u0323" * 500, "." * 999, "a " * 999])
def test_the_densest_text_fits_its_buffers(text):
    for analyzer in ANALYZERS:
        encoder, counts = count_and_learn([analyzer], [text, "", text])
        assert (encoder.count([text]).tocsr() != counts.tocsr()[2]).nnz == 0


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="this is the run with checks")
def test_all_of_this_with_bounds_checks():
    cache = os.path.join(os.path.dirname(__file__), "__pycache__", "bounds-checked")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-k", "not every_character", __file__],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": cache},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-3000:]
