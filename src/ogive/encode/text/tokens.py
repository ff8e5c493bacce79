"""What a token is: a word, a character, or whatever the user says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from ogive.core.memory import require_bytes
from ogive.encode.text.documents import Block, Utf8
from ogive.encode.text.rows import Pieces
from ogive.encode.text.tables import PADDING, Tokens, TokenTable
from ogive.encode.text.unicode import MAX_BYTES, TOO_LONG, normalise
from ogive.errors import InputError
from ogive.kernels.text.normalise import LETTER, PUNCTUATION
from ogive.kernels.text.split import split_characters, split_words

Unit = Literal["word", "char", "char_wb", "given"]
MAX_NGRAM = 16


@dataclass(frozen=True)
class Analyzer:
    """The rules of one kind of feature. With unit "given", documents are lists of tokens."""

    unit: Unit = "word"
    ngram_range: tuple[int, int] = (1, 2)
    lowercase: bool = True
    punctuation: bool = True  # whether its marks count as words
    stop_words: tuple[str, ...] = ()  # words left out before n-grams are formed

    def __post_init__(self) -> None:
        if self.unit not in get_args(Unit):
            raise InputError(f"the unit must be one of {get_args(Unit)}, not {self.unit!r}")
        sizes = tuple(self.ngram_range) if np.iterable(self.ngram_range) else ()
        whole = len(sizes) == 2 and all(isinstance(size, Integral) for size in sizes)
        if not (whole and 1 <= sizes[0] <= sizes[1] <= MAX_NGRAM):
            raise InputError(
                f"an n-gram range must be two whole numbers, 1 <= low <= high <= {MAX_NGRAM}, "
                f"not {self.ngram_range!r}"
            )
        if self.stop_words and self.by_character:
            raise InputError("stop words apply to words, not to character n-grams")
        object.__setattr__(self, "ngram_range", tuple(map(int, sizes)))
        object.__setattr__(self, "stop_words", tuple(self.stop_words))

    @property
    def by_character(self) -> bool:
        return self.unit in ("char", "char_wb")

    def tokens(self, block: Block) -> Tokens:
        tokens = self._split(block)
        size = tokens.starts.size * 8 * (1 + self.ngram_range[1])
        require_bytes(size, "counting the n-grams of one document")
        return tokens.only(self._stop_table.find(tokens) < 0) if self.stop_words else tokens

    def pieces(self, block: Block, brief: bool = False) -> tuple[Tokens, Pieces | None]:
        """The tokens of the documents or, if n-grams stay inside words, of their distinct words.
        A `brief` text is quicker to spell out as it stands, which only reorders its row."""
        if self.unit == "char_wb" and not brief and (text := _utf8(block)).size < MAX_BYTES:
            words, pieces = _distinct_words(text)
            return self.tokens(words), pieces
        return self.tokens(block), None

    def term_tokens(self, terms: Sequence[str]) -> Tokens:
        """The tokens of features that a user has named, one document for each."""
        if self.unit == "given":
            return _given([term.split() for term in terms])
        if not self.by_character:
            return self._split(list(terms))
        data, _, bounds = normalise(Utf8.of(terms), self.lowercase)
        pieces = np.split(data, bounds)[1:-1]
        return _given([list(piece[1:-1].tobytes().decode()) for piece in pieces])

    def compound_stop_words(self) -> list[str]:
        """The stop words of several tokens, which no token can match."""
        lengths = np.diff(self.term_tokens(self.stop_words).bounds)
        return [word for word, length in zip(self.stop_words, lengths, strict=True) if length > 2]

    @cached_property
    def _stop_table(self) -> TokenTable:
        tokens, table = self.term_tokens(self.stop_words), TokenTable()
        lengths = np.diff(tokens.bounds)  # with the empty token that ends each
        table.find(tokens.only(np.repeat(lengths == 2, lengths)), grow=True)
        return table

    def _split(self, block: Any) -> Tokens:
        if self.unit == "given":
            return _given(block)
        source = _utf8(block)
        require_bytes(12 * min(source.size, MAX_BYTES), "splitting one document")
        data, kinds, text_bounds = normalise(source, self.lowercase)
        room = int(text_bounds[-1]) * (2 if self.unit == "char_wb" else 1) + text_bounds.size
        starts, ends = np.empty(room, np.int32), np.empty(room, np.int32)
        bounds = np.empty_like(text_bounds)
        if self.unit == "word":
            least = PUNCTUATION if self.punctuation else LETTER
            edges = np.empty_like(kinds)
            size = split_words(kinds, text_bounds, least, edges, starts, ends, bounds)
        else:
            within_words = self.unit == "char_wb"
            size = split_characters(kinds, text_bounds, within_words, starts, ends, bounds)
        return Tokens(data, starts[:size], ends[:size], bounds)


def _utf8(block: Any) -> Utf8:
    return block if isinstance(block, Utf8) else Utf8.of(block)


def _distinct_words(block: Utf8) -> tuple[Utf8, Pieces]:
    """Cut before each space. Normalising never reaches across one, so it can come afterwards."""
    first, last = block.bounds[[0, -1]]
    text = np.append(block.data[first:last], np.zeros(PADDING, np.uint8))
    is_edge = text == 32
    is_edge[block.bounds - first] = True
    edges, table = np.flatnonzero(is_edge).astype(np.int32), TokenTable()
    bounds = np.searchsorted(edges, (block.bounds - first).astype(np.int32))
    rows = table.find(Tokens(text, edges[:-1], edges[1:], bounds), grow=True)
    return table.utf8(), Pieces(rows, bounds)


def _given(documents: Sequence[list[str]]) -> Tokens:
    data, edges = Utf8.of([token for tokens in documents for token in (*tokens, "")], PADDING)
    if data.size > MAX_BYTES:
        raise InputError(TOO_LONG)
    bounds = np.cumsum([0, *(len(tokens) + 1 for tokens in documents)])
    return Tokens(data.copy(), edges[:-1].astype(np.int32), edges[1:].astype(np.int32), bounds)
