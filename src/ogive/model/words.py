"""The words that a model relies on: for each class, and in one document."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.encode.text import Analyzer, Rows
from ogive.encode.text.column import Text
from ogive.encode.text.documents import Block, blocks, height
from ogive.encode.text.tables import Tokens, TokenTable
from ogive.encode.text.unicode import origins
from ogive.errors import InputError
from ogive.read.table import Table

if TYPE_CHECKING:
    from ogive.model.model import Model

_NAMED = 5  # words, for one prediction
_WORDS = Analyzer("word", (1, 1))


def text_columns(model: "Model") -> Iterator[tuple[Text, np.ndarray]]:
    """Each text column with its weights, which lie together."""
    for column, slots in zip(model.encoder.used, model.encoder.slots, strict=True):
        if isinstance(column, Text):
            yield column, model.coef[slots[0] : slots[-1] + 1]


def _top_words(model: "Model", top: int) -> Iterator[tuple[str, str, list[str], list[float]]]:
    """For each column and class, the word n-grams whose presence does most to raise its score."""
    if not model.encoder.has_text or top < 1:
        raise InputError("top words need a model with a text column, and a number from 1 up")
    sides = ["lower", "higher"] if model.classes is None else model.target.names
    for column, coef in text_columns(model):
        words = column.counter.part_ends[0] or column.counter.width
        spreads = model.spreads[model.encoder.slots[model.encoder.names.index(column.name)][:words]]
        for place, side in enumerate(sides):
            own = coef[:words, place] if len(sides) > 2 else coef[:words, 0] * (2 * place - 1)
            effects = own * spreads
            best = np.flatnonzero(effects > 0)
            best = best[np.argsort(-effects[best], stable=True)[:top]]
            yield column.name, side, column.terms(best), effects[best].tolist()


def top_word_columns(model: "Model", top: int) -> dict[str, np.ndarray]:
    found = _top_words(model, top)
    rows = [(name, side, *pair) for name, side, *own in found for pair in zip(*own, strict=True)]
    names, sides, words, effects = np.array(rows, object).reshape(-1, 4).T
    return {"column": names, "class": sides, "word": words, "effect": effects.astype(float)}


def top_word_rows(model: "Model", top: int) -> list[list[str]]:
    rows = [[name, side, " | ".join(words)] for name, side, words, _ in _top_words(model, top)]
    return [["column", "class", "top words"], *rows]


def word_parts(
    column: Text, coef: np.ndarray, block: Block, outputs: np.ndarray
) -> tuple[Tokens, np.ndarray]:
    """The words, and their parts of each row's score in `outputs`. An n-gram's part is shared
    equally among the words that it touches."""
    rows, features, firsts, lasts = column.counter.locate(block)
    entries, entry, counts = np.unique(
        rows << 32 | features, return_inverse=True, return_counts=True
    )
    indptr, indices = (
        np.searchsorted(entries, np.arange(len(outputs) + 1) << 32),
        entries.astype("i4"),
    )
    values = column.weighting.apply(Rows(indptr, indices, counts.astype("i4"), len(coef))).data
    parts = (values / counts * coef[indices, outputs[entries >> 32]])[entry]

    words = _WORDS.tokens(block)
    words = words.only(words.starts < words.ends)
    opened, closed = (np.bincount(at, minlength=words.text.size).cumsum() for at in words[1:3])
    low, high = closed[firsts], opened[lasts - 1]
    shares = parts / np.maximum(high - low, 1)
    rises, falls = (np.bincount(at, shares, len(words.starts) + 1) for at in (low, high))
    return words, np.cumsum(rises - falls)[:-1]


def words_behind(model: "Model", table: Table, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """For each text column and row, the words that move the score of `outputs` most."""
    found = {}
    for column, coef in text_columns(model):
        column.counter.index()
        pieces = blocks(column.parse(table), share=1 / 8)  # explaining takes far more room
        own = np.split(outputs, np.cumsum([*map(height, pieces[:-1])], dtype=int))
        tasks = [(column, coef, *pair) for pair in zip(pieces, own, strict=True)]
        cells = map_ordered(lambda task: _largest(*word_parts(*task)), tasks)
        found[f"{column.name} words"] = np.array([cell for some in cells for cell in some], object)
    return found


def _largest(words: Tokens, parts: np.ndarray) -> list[str]:
    """For each document, its distinct words with the largest parts."""
    table = TokenTable()
    keys = words.rows() << 32 | table.find(words, grow=True)
    keys, firsts, entry = np.unique(keys, return_index=True, return_inverse=True)
    rows, totals = keys >> 32, np.bincount(entry, parts).round(10)  # so that ties are exact
    order = np.lexsort((firsts, -np.abs(totals), rows))
    is_named = np.arange(len(rows)) - np.searchsorted(rows, rows) < _NAMED
    order = order[is_named & (totals[order] != 0)]
    names = table.strings(keys[order].astype(np.int32))
    cells = list(map("{} {:+.2g}".format, names, totals[order].tolist()))
    ends = np.searchsorted(rows[order], np.arange(len(words.bounds))).tolist()
    return [", ".join(cells[first:last]) for first, last in pairwise(ends)]


def highlighted(
    column: Text, weights: np.ndarray, document: str, length: int
) -> list[tuple[str, float]]:
    """The first `length` characters in pieces, each with its part as a share of the largest."""
    words, parts = word_parts(column, weights[:, None], [document], np.zeros(1, int))
    starts, ends = origins(document)
    shares, pieces, at = parts / (np.abs(parts).max(initial=0) or 1), [], 0
    for word in np.flatnonzero((np.abs(shares) > 0.1) & (ends[words.ends - 1] <= length)):
        start, end = starts[words.starts[word]], ends[words.ends[word] - 1]
        if at <= start:
            pieces += [(document[at:start], 0.0), (document[start:end], float(shares[word]))]
            at = end
    return [*pieces, (document[at:length] + "…" * (len(document) > length), 0.0)]
