"""The text encoder as a scikit-learn transformer."""

import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.utils.validation import check_is_fitted

from ogive.core.parallel import threads
from ogive.encode.text import Analyzer, Rows, TextEncoder, count_and_learn
from ogive.encode.text.documents import is_missing, listed
from ogive.encode.text.vocabulary import Buckets
from ogive.encode.text.weighting import ColumnStatistics, Term, Weighting
from ogive.errors import InputError, OgiveWarning

_TERMS: dict[str, Term] = {"count": "count", "binary": "binary", "tfidf": "count", "nb": "binary"}
_CHOICES: dict[str, list[Any]] = {
    "analyzer": ["word", "char", "char_wb"],
    "weighting": list(_TERMS),
    "norm": ["auto", "l2", None],
}


class BagOfWords(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns documents into a CSR matrix of n-gram counts, weighted on request.

    Parameters
    ----------
    ngram_range : the shortest and longest n-grams.
    analyzer : "word", "char", or "char_wb" for character n-grams that stay inside words.
    char_ngram_range : adds "char_wb" n-grams of these lengths, after the words.
    weighting : "count", "binary", "tfidf", or "nb" for presence times the naive Bayes
        log-count ratio, which needs `y`.
    sublinear_tf : use 1 + log(count) for the count.
    norm : "l2", None, or "auto", which is "l2" for "tfidf" and "nb". Words and characters are
        each brought to unit length.
    lowercase : fold case.
    punctuation : keep punctuation marks as words.
    stop_words : words to leave out, or "english" for scikit-learn's list.
    min_df, max_df : keep n-grams found in so many documents (an int) or that share (a float).
    max_features : keep at most so many n-grams of each kind, those in the most documents.
    vocabulary : the terms to count, in order, or a mapping from term to column.
    tokenizer : a function from a document to its tokens, which are used as they are. Documents
        that are already lists of tokens need none.
    hash_buckets : hash each kind of n-gram into so many columns, and keep no vocabulary.
    dtype : of the result.
    n_jobs : the most threads to use; all cores by default. It does not change the result.
    """

    def __init__(
        self,
        ngram_range: tuple[int, int] = (1, 2),
        *,
        analyzer: str = "word",
        char_ngram_range: tuple[int, int] | None = None,
        weighting: str = "count",
        sublinear_tf: bool = False,
        norm: str | None = "auto",
        lowercase: bool = True,
        punctuation: bool = False,
        stop_words: Any = None,
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        vocabulary: Any = None,
        tokenizer: Any = None,
        hash_buckets: int | None = None,
        dtype: Any = np.float64,
        n_jobs: int | None = None,
    ) -> None:
        self.ngram_range = ngram_range
        self.analyzer = analyzer
        self.char_ngram_range = char_ngram_range
        self.weighting = weighting
        self.sublinear_tf = sublinear_tf
        self.norm = norm
        self.lowercase = lowercase
        self.punctuation = punctuation
        self.stop_words = stop_words
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.tokenizer = tokenizer
        self.hash_buckets = hash_buckets
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> "BagOfWords":
        """Learn the vocabulary and the weighting."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the documents' matrix, in one pass over the text."""
        self._check_settings()
        documents = self._documents(X)
        analyzers, order = self._analyzers(documents), None
        with threads(self.n_jobs):
            if self.hash_buckets is None and self.vocabulary is None:
                encoder, counts = self._learn(analyzers, documents)
            else:
                if self.hash_buckets is not None:
                    encoder = TextEncoder([Buckets(own, self.hash_buckets) for own in analyzers])
                else:
                    encoder, order = TextEncoder.of_terms(analyzers, self._terms())
                counts = encoder.count(documents, sort=True)
            self.weighting_ = self._fit_weighting(encoder, counts, y)
            self.encoder_, self._order = encoder, order
            self._columns: dict[str, int] = {}
            return self._finish(counts)

    def transform(self, X: Any) -> Any:
        """A row for each document. Missing documents give empty rows."""
        check_is_fitted(self)
        documents = self._documents(X)
        with threads(self.n_jobs):
            return self._finish(self.encoder_.count(documents, sort=True))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The n-gram of each column."""
        check_is_fitted(self)
        return self.encoder_.names(self._order)

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each n-gram. It is built on first use."""
        check_is_fitted(self)
        if not self._columns:
            self._columns = {name: at for at, name in enumerate(self.get_feature_names_out())}
        return self._columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.target_tags.required = self.weighting == "nb"
        return tags

    def _check_settings(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        for name in "min_df", "max_df":
            value = getattr(self, name)
            most = np.inf if isinstance(value, Integral) else 1.0
            if not (isinstance(value, Real) and 0 <= float(value) <= most):
                raise InputError(f"{name} must be a count, or a share from 0 to 1, not {value!r}")
        for name in "max_features", "hash_buckets":
            value = getattr(self, name)
            if not (value is None or (isinstance(value, Integral) and int(value) > 0)):
                raise InputError(f"{name} must be a positive whole number, not {value!r}")
        pruned = (self.min_df, self.max_df, self.max_features) != (1, 1.0, None)
        if self.hash_buckets and (pruned or self.vocabulary is not None):
            raise InputError("hash_buckets leaves no vocabulary to give or to prune")
        whole = self.weighting in ("count", "binary") and self.norm != "l2"
        if np.dtype(self.dtype).kind != "f" and (self.sublinear_tf or not whole):
            raise InputError("weighted counts need a floating-point dtype")

    def _documents(self, X: Any) -> Any:
        if len(getattr(X, "shape", ())) == 2:
            if X.shape[1] != 1:
                raise InputError(f"expected one column of text, not {X.shape[1]}")
            X = np.asarray(X)[:, 0]
        documents = listed(X, arrow=self.tokenizer is None)
        if self.tokenizer is None:
            return documents
        return [None if is_missing(text) else self.tokenizer(text) for text in documents]

    def _analyzers(self, documents: Any) -> list[Analyzer]:
        rows = documents if isinstance(documents, list) else []
        first = next((document for document in rows if not is_missing(document)), None)
        given = self.tokenizer is not None or isinstance(first, list | tuple | np.ndarray)
        if given and self.analyzer != "word":
            raise InputError(f"analyzer={self.analyzer!r} needs strings, not your own tokens")
        if self.char_ngram_range is not None and (given or self.analyzer != "word"):
            raise InputError('char_ngram_range needs analyzer="word", and strings for documents')
        stop_words = () if self.stop_words is None else self.stop_words
        if isinstance(stop_words, str):
            if stop_words != "english":
                raise InputError(f'stop_words must be a list or "english", not {stop_words!r}')
            stop_words = ENGLISH_STOP_WORDS
        unit: Any = "given" if given else self.analyzer
        rules = bool(self.lowercase), bool(self.punctuation), tuple(sorted(stop_words))
        analyzers = [Analyzer(unit, self.ngram_range, *rules)]
        if analyzers[0].stop_words and (unused := analyzers[0].compound_stop_words()):
            message = f"stop words that are several tokens long have no effect: {unused[:5]}"
            warnings.warn(message, OgiveWarning, stacklevel=3)
        if self.char_ngram_range is not None:
            analyzers.append(Analyzer("char_wb", self.char_ngram_range, bool(self.lowercase)))
        return analyzers

    def _learn(self, analyzers: list[Analyzer], documents: Any) -> tuple[TextEncoder, Rows]:
        low, high = (
            limit * (1 if isinstance(limit, Integral) else len(documents))
            for limit in (self.min_df, self.max_df)
        )
        limits: dict[str, Any] = {"min_df": low, "max_df": high, "max_features": self.max_features}
        learnt = count_and_learn(analyzers, documents, sort=True, **limits)
        if not learnt[0].width:
            raise InputError(
                "the vocabulary is empty: the documents hold no n-gram that stop_words, min_df "
                "and max_df allow"
            )
        return learnt

    def _terms(self) -> list[str]:
        terms = self.vocabulary
        if isinstance(terms, Mapping):
            if sorted(terms.values()) != list(range(len(terms))):
                raise InputError("the vocabulary's columns must count from 0, each once")
            return sorted(terms, key=terms.__getitem__)
        terms = sorted(terms) if isinstance(terms, set | frozenset) else listed(terms, arrow=False)
        if not terms or not all(isinstance(term, str) for term in terms):
            raise InputError("the vocabulary must hold one or more strings")
        return terms

    def _fit_weighting(self, encoder: TextEncoder, counts: Rows, y: Any) -> Weighting:
        scales: Any = ()
        if self.weighting == "tfidf":
            scales = ColumnStatistics.of(counts).idf()
        elif self.weighting == "nb":
            scales = ColumnStatistics.of(counts, *_classes(y)).log_count_ratio()
        normalised = self.norm == "l2" or (self.norm == "auto" and len(scales) > 0)
        sublinear = self.sublinear_tf and self.weighting != "binary"
        term = "sublinear" if sublinear else _TERMS[self.weighting]
        return Weighting(term, scales, encoder.part_ends if normalised else ())

    def _finish(self, counts: Rows) -> Any:
        dtype = np.float32 if np.dtype(self.dtype) == np.float32 else np.float64
        matrix = self.weighting_.apply(counts, dtype).tocsr()
        matrix.has_canonical_format = True
        if self._order is not None:
            matrix = matrix[:, self._order].sorted_indices()
        return matrix.astype(self.dtype, copy=False)


def _classes(y: Any) -> tuple[np.ndarray, int]:
    """Each row's class as a code, and the number of classes."""
    labels = np.ravel([] if y is None else y)
    if labels.dtype.kind in "Of" and any(map(is_missing, labels)):
        raise InputError(f"the label of row {list(map(is_missing, labels)).index(True)} is missing")
    classes, codes = np.unique(labels, return_inverse=True)
    if classes.size < 2 or (classes.dtype.kind == "f" and np.any(classes % 1)):
        raise InputError('weighting="nb" needs y, with the labels of two or more classes')
    return codes, classes.size
