"""Raw strings to a matrix of n-grams."""

from sklearn.feature_extraction.text import CountVectorizer

import ogive
from benchmarks import data
from benchmarks.harness import Result, best_time, row, timed


@row("bag-of-words")
def bag_of_words():
    documents, _ = data.texts("20news.test.tsv.gz")
    ours, peer = ogive.BagOfWords(ngram_range=(1, 2)), CountVectorizer(ngram_range=(1, 2))
    entries = ours.fit_transform(documents).nnz
    seconds, theirs = timed(lambda: peer.fit_transform(documents))
    return Result(
        f"counts of words and bigrams, {sum(map(len, documents)) / 1e6:.0f} MB of posts",
        20,
        best_time(lambda: ours.fit_transform(documents)),
        {"scikit-learn": seconds},
        note=f"{entries / theirs.nnz:.2f} times its entries: single characters are kept",
    )
