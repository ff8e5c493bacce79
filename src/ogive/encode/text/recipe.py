"""Which n-grams stand for a text column and how they are weighted, by rules about its cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ogive.core.validate import check_number
from ogive.encode.text.tokens import MAX_NGRAM, Analyzer
from ogive.encode.text.weighting import ColumnStatistics, Term
from ogive.errors import InputError

TERMS: dict[str, Term] = {
    "tfidf": "sublinear",
    "tfidf-nb": "sublinear",
    "nb": "binary",
    "binary": "binary",
    "count": "count",
}

_LONG_DOCUMENT = 600  # bytes; shorter ones have too few words to go by those alone
_LONG_WORD = 5.2  # bytes; English has 4.4, and longer words are made of parts that recur
_MANY_ROWS = 2000  # from here on, an n-gram that only one row has is not worth its room
_BOOK = 20_000  # bytes; a few dozen of these hold as many n-grams as many rows do
_TOPICS = 11  # classes; so many are subjects, not ratings, and single words tell a subject
_MOST_WITH_BAYES = 30  # classes; of more, each has too few rows for naive Bayes' counts to help
_LETTERS = re.compile(rb"[A-Za-z\x80-\xff]+")
_SYLLABLE = re.compile(rb"[\xe0-\xef]")  # starts a character of three bytes, as in Asian scripts


@dataclass(frozen=True)
class Recipe:
    """None leaves a setting to the rules."""

    ngrams: int | None = None  # the longest run of words; 0 for no words
    char_ngrams: int | None = None  # the longest run of characters; 0 for none
    weighting: str | None = None
    min_df: float | None = None
    text_scale: float | None = None  # the length of a row's words, and of its characters
    max_features: int | None = None
    least_chars: int = 2  # the shortest run of characters

    def __post_init__(self) -> None:
        for name in ("ngrams", "char_ngrams"):
            size = getattr(self, name)
            if not (size is None or (isinstance(size, Integral) and size in range(MAX_NGRAM + 1))):
                raise InputError(f"{name} is a whole number from 0 to {MAX_NGRAM}, not {size!r}")
        if self.ngrams == 0 == self.char_ngrams:
            raise InputError("ngrams and char_ngrams are both 0, which leaves text no features")
        if self.weighting not in (None, *TERMS):
            raise InputError(f"weighting is one of {', '.join(TERMS)}, not {self.weighting!r}")
        if self.min_df is not None:
            check_number(self.min_df, "min_df", 1)
        if (most := self.max_features) is not None and check_number(most, "max_features", 1) % 1:
            raise InputError(f"max_features is a whole number, not {most!r}")
        if self.text_scale is not None:
            check_number(self.text_scale, "text_scale", 1e-6, 1e6)

    def for_documents(self, sample: Sequence[bytes], classes: int) -> "Recipe":
        """With the n-grams settled. Characters cost several times the work, so they must help."""
        filled = list(filter(None, sample))
        words = [word for document in filled for word in _LETTERS.findall(document[:400])]
        are_long = sum(map(len, filled)) > _LONG_DOCUMENT * len(filled)
        are_plain = sum(map(len, words)) < _LONG_WORD * len(words)
        words_do = are_long and are_plain and self.ngrams != 0
        ngrams = 1 if words_do and classes >= _TOPICS else 2
        recipe = self.given(ngrams=ngrams, char_ngrams=0 if words_do else 5)
        if sum(map(len, filled)) > _BOOK * len(filled) and len(filled) >= 20 * max(classes, 2):
            recipe = recipe.given(min_df=2)
        # Two letters say little, and two syllables much.
        has_syllables = 2 * len(_SYLLABLE.findall(b"".join(words))) > len(words)
        return replace(recipe, least_chars=2 if has_syllables else 3)

    def for_rows(self, count: float) -> "Recipe":
        return self.given(min_df=2 if count >= _MANY_ROWS else 1)

    def for_classes(self, count: int) -> "Recipe":
        return self.given(weighting="tfidf-nb" if 0 < count <= _MOST_WITH_BAYES else "tfidf")

    def given(self, **defaults: Any) -> "Recipe":
        """With these settings, wherever there is none yet."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    @property
    def analyzers(self) -> list[Analyzer]:
        words = [Analyzer("word", (1, self.ngrams))] if self.ngrams else []
        if not (longest := self.char_ngrams):
            return words
        return [*words, Analyzer("char_wb", (min(self.least_chars, longest), longest))]

    @property
    def uses_labels(self) -> bool:
        return self.weighting in ("nb", "tfidf-nb")

    def factors(self, statistics: ColumnStatistics) -> np.ndarray:
        """What each n-gram's count is multiplied by: 0 if too few of the counted rows have it."""
        is_common = statistics.frequencies.sum(axis=0) > (self.min_df or 1) - 1e-6
        factors = is_common.astype(np.float64)
        if self.weighting in ("tfidf", "tfidf-nb"):
            factors *= statistics.idf()
        if self.uses_labels and len(statistics.totals) > 1:
            evidence = np.abs(statistics.log_count_ratio())
            # The root gives each weight a prior variance in proportion to its evidence.
            factors *= evidence if self.weighting == "nb" else np.sqrt(evidence)
        if self.max_features and self.max_features < len(factors):
            ranks = np.argsort(-statistics.information() * (factors > 0), stable=True)
            factors[ranks[int(self.max_features) :]] = 0
        return factors

    def describe(self) -> str:
        kinds = []
        for analyzer in self.analyzers:
            sizes = "-".join(map(str, sorted(set(analyzer.ngram_range))))
            kinds.append(f"{'characters' if analyzer.by_character else 'words'} {sizes}")
        scale = f", scale {self.text_scale or 1:g}" * (self.text_scale not in (None, 1))
        rare = f", min_df {self.min_df or 1:g}" * (self.min_df not in (None, 1))
        return f"{', '.join(kinds)}; {self.weighting}{rare}{scale}"
