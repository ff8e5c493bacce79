"""The words that a model relies on: for each class, and in one document."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ogive.encode.text import Analyzer, TextEncoder
from ogive.encode.text.column import Text
from ogive.errors import InputError
from ogive.read.table import Table

if TYPE_CHECKING:
    from ogive.model.model import Model

_NAMED = 5  # words, for one prediction
_WORDS = TextEncoder.hashing([Analyzer("word", (1, 1))], 1)  # only its places are used


class Word(NamedTuple):
    start: int
    end: int
    part: float  # of the score


def text_columns(model: "Model") -> Iterator[tuple[Text, np.ndarray]]:
    """Each text column with its weights, which lie together."""
    for column, slots in zip(model.encoder.used, model.encoder.slots, strict=True):
        if isinstance(column, Text):
            yield column, model.coef[slots[0] : slots[-1] + 1]


def top_word_columns(model: "Model", top: int) -> dict[str, np.ndarray]:
    """For each class, the word n-grams whose presence does most to raise its score."""
    if not any(text_columns(model)) or top < 1:
        raise InputError("top words need a model with a text column, and a number from 1 up")
    sides = ["lower", "higher"] if model.classes is None else model.target.names
    slots, rows = dict(zip(model.encoder.names, model.encoder.slots, strict=True)), []
    for column, coef in text_columns(model):
        words = column.counter.part_ends[0] or column.counter.width
        spreads = model.spreads[slots[column.name][:words]]
        for place, side in enumerate(sides):
            own = coef[:words, place] if len(sides) > 2 else coef[:words, 0] * (2 * place - 1)
            effects = own * spreads
            best = np.flatnonzero(effects > 0)
            best = best[np.argsort(-effects[best], stable=True)[:top]]
            found = zip(column.terms(best), effects[best].tolist(), strict=True)
            rows += [(column.name, side, word, effect) for word, effect in found]
    cells = np.array(rows, object).reshape(-1, 4).T
    return dict(zip(("column", "class", "word"), cells, strict=False)) | {
        "effect": cells[3].astype(float)
    }


def top_word_rows(model: "Model", top: int) -> list[list[str]]:
    """The same with a row for each class, to print. Empty if the model has no text."""
    if not any(text_columns(model)):
        return []
    lists: dict[tuple[str, str], list[str]] = {}
    for name, side, word, _ in zip(*top_word_columns(model, top).values(), strict=True):
        lists.setdefault((name, side), []).append(word)
    return [["column", "class", "top words"], *([*key, " | ".join(w)] for key, w in lists.items())]


def word_parts(column: Text, weights: np.ndarray, document: str | None) -> list[Word]:
    """Each n-gram's part of the score, shared equally among the words that it touches."""
    if not document:
        return []
    _, starts, ends = _WORDS.locate(document).T
    features, firsts, lasts = column.counter.locate(document).T
    if not (len(starts) and len(features)):
        return []
    counts = column.counter.count_one(document, np.float32)
    each = column.weighting.apply(counts).data / counts.data * weights[counts.indices]
    order = np.argsort(counts.indices)
    parts = each[order[np.searchsorted(counts.indices, features, sorter=order)]]
    low = np.minimum(np.searchsorted(ends, firsts, "right"), len(starts) - 1)
    high = np.maximum(np.searchsorted(starts, lasts), low + 1)
    rises, falls = (np.bincount(at, parts / (high - low), len(starts) + 1) for at in (low, high))
    return list(map(Word, starts.tolist(), ends.tolist(), np.cumsum(rises - falls).tolist()))


def words_behind(model: "Model", table: Table, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """For each text column and row, the words that move the score of `outputs` most."""

    def named(column: Text, weights: np.ndarray, document: str) -> str:
        totals: dict[str, float] = Counter()  # type: ignore[assignment]
        for start, end, part in word_parts(column, weights, document):
            totals[document[start:end].casefold()] += part
        largest = sorted(totals, key=lambda word: -abs(totals[word]))[:_NAMED]
        return ", ".join(f"{word} {totals[word]:+.2g}" for word in largest)

    found = {}
    for column, coef in text_columns(model):
        rows = zip(outputs, column.parse(table).to_pylist(), strict=True)
        cells = [named(column, coef[:, output], document) for output, document in rows]
        found[f"{column.name} words"] = np.array(cells, object)
    return found


def highlighted(
    column: Text, weights: np.ndarray, document: str, length: int
) -> list[tuple[str, float]]:
    """The first `length` characters in pieces, each with its part as a share of the largest."""
    words = word_parts(column, weights, document)
    largest, pieces, at = max((abs(word.part) for word in words), default=0) or 1, [], 0
    for start, end, part in words:
        if at <= start and end <= length and abs(part) > 0.1 * largest:
            pieces += [(document[at:start], 0.0), (document[start:end], part / largest)]
            at = end
    return [*pieces, (document[at:length] + "…" * (len(document) > length), 0.0)]
