"""Learning a vocabulary: every n-gram and its number of documents, merged across batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.memory import give_back_after
from ogive.core.parallel import map_ordered, thread_count
from ogive.encode.text.documents import Block, blocks, height
from ogive.encode.text.encoder import TextEncoder
from ogive.encode.text.rows import Rows, Tally, stack
from ogive.encode.text.tables import MOST_IDS
from ogive.encode.text.tokens import Analyzer
from ogive.encode.text.vocabulary import Ngrams, Vocabulary, positions
from ogive.kernels.jit import frozen
from ogive.kernels.text.rows import add_frequencies


class Census:
    """The n-grams of some documents, in order of first appearance within each length.

    Merging the censuses of consecutive batches gives exactly the census of the whole. Threads,
    files and clusters all rely on that.
    """

    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer, self.ngrams = analyzer, Ngrams.empty(analyzer)
        self.frequencies = [np.zeros(0) for _ in self.ngrams.levels]

    @classmethod
    def of(cls, analyzer: Analyzer, documents: Any, repeats: np.ndarray | None = None) -> "Census":
        """The census of a batch, with each document counted once or `repeats` times."""
        return _take(analyzer, blocks(documents, share=1 / 4), repeats)[0]

    def __add__(self, other: "Census") -> "Census":
        """`merge`, for scans. It works in place: a copy for each batch would be quadratic."""
        self.merge(other)
        return self

    def merge(self, other: "Census") -> list[np.ndarray]:
        """Add a later batch's census. Returns, for each level, what its ids are here."""
        maps = self.ngrams.absorb(other.ngrams)
        for level, (table, ids) in enumerate(zip(self.ngrams.levels, maps, strict=True)):
            merged = np.zeros(table.size)
            merged[ids] = other.frequencies[level]
            merged[: self.frequencies[level].size] += self.frequencies[level]
            self.frequencies[level] = merged
        return maps

    def thin(self, most: int, share: float = 1, min_df: float = 1) -> bool:
        """If more than `most` n-grams are in `min_df` rows, keep that `share` of `most`: the
        commonest. Returns whether it did."""
        if sum(np.count_nonzero(own >= min_df) for own in self.frequencies) <= most:
            return False
        chosen = self.choose(min_df, np.inf, int(share * most))
        self.ngrams = self.ngrams.subset(chosen)
        self.frequencies = [
            np.pad(own[ids], (0, table.size - ids.size))
            for own, ids, table in zip(self.frequencies, chosen, self.ngrams.levels, strict=True)
        ]
        return True

    def vocabulary(self, chosen: list[np.ndarray]) -> Vocabulary:
        return Vocabulary(self.analyzer, self.ngrams.subset(chosen), [ids.size for ids in chosen])

    def choose(self, min_df: float, max_df: float = np.inf, most: int | None = None) -> list[Any]:
        """The ids to keep at each level, common ones first so that their weights share a cache."""
        frequencies = np.concatenate(self.frequencies)
        keep = (frequencies >= max(min_df, 1)) & (frequencies <= max_df)
        if most is not None and np.count_nonzero(keep) > most:
            cut = np.sort(frequencies[keep])[-most]
            tied = np.flatnonzero(keep & (frequencies == cut))
            keep &= frequencies > cut
            order = np.argsort(np.concatenate(self.ngrams.signatures())[tied])
            keep[tied[order[: most - np.count_nonzero(keep)]]] = True
        rarity = ~(np.minimum(frequencies, 255).astype(np.uint8) * keep)  # bytes sort in one pass
        levels = np.split(rarity, np.cumsum([level.size for level in self.frequencies[:-1]]))
        return [np.argsort(own, kind="stable")[: np.count_nonzero(own < 255)] for own in levels]

    def _scan(self, run: Sequence[Block], repeats: np.ndarray) -> list[Rows]:
        """Take an empty census. Returns counts in which levels take turns, since all still grow."""
        low, high = self.analyzer.ngram_range
        layout = np.array([[level, MOST_IDS * (level >= low - 1), high] for level in range(high)])
        counts, tally, layout = [], Tally(), layout.T.copy()
        for block in run:
            tokens, pieces = self.analyzer.pieces(block)
            ids = self.ngrams.ids(tokens, grow=True)
            width = high * max(table.size for table in self.ngrams.levels)
            rows = tally(ids, tokens.bounds, pieces, layout, width)
            counts.append(Rows(rows.indptr, rows.indices.copy(), rows.data.copy(), width))
        self.ngrams.drop_indexes()
        sums = np.zeros(width)
        for rows in counts:
            own, repeats = frozen(repeats[: rows.height]), repeats[rows.height :]
            add_frequencies(*rows[:2], np.arange(rows.height), own, sums)
        for level, table in enumerate(self.ngrams.levels):
            self.frequencies[level] = sums[level::high][: table.size].copy()
        return counts


def _take(
    analyzer: Analyzer, pieces: Sequence[Block], repeats: np.ndarray | None
) -> tuple[Census, list[list[Rows]], list[list[Any]]]:
    """Each thread scans a run of blocks. Returns the census, and each run's counts and id maps."""
    runs = min(thread_count(), len(pieces))
    censuses = [Census(analyzer) for _ in range(runs)]
    edges = [len(pieces) * run // runs for run in range(runs + 1)]
    starts = np.cumsum([0, *map(height, pieces)])
    times = np.ones(starts[-1]) if repeats is None else repeats

    def scan(run: int) -> list[Rows]:
        return censuses[run]._scan(pieces[edges[run] : edges[run + 1]], times[starts[edges[run]] :])

    counts = map_ordered(scan, range(runs))
    census = censuses.pop(0)
    maps: list[list[Any]] = [[slice(table.size) for table in census.ngrams.levels]]
    give_back_after(size := sum(rows.indices.nbytes for run in counts for rows in run))
    while censuses:
        maps.append(census.merge(censuses.pop(0)))
    census.ngrams.drop_indexes()
    give_back_after(size)
    return census, counts, maps


def _learn_part(
    analyzer: Analyzer, pieces: Sequence[Block], repeats: np.ndarray | None, *limits: Any
) -> tuple[Vocabulary, list[Rows]]:
    census, counts, maps = _take(analyzer, pieces, repeats)
    chosen = census.choose(*limits)
    firsts = np.cumsum([0, *map(len, chosen)]).tolist()
    sizes = [table.size for table in census.ngrams.levels]
    columns = list(map(positions, chosen, sizes, firsts))

    def renumbered(run: int) -> list[Rows]:
        final = np.empty((max(sizes), len(sizes)), np.int32)
        for level, ids in enumerate(maps[run]):
            own = columns[level][ids]
            final[: own.size, level] = own
        return [rows.renumbered(final.ravel(), firsts[-1]) for rows in counts[run]]

    runs = map_ordered(renumbered, range(len(counts)))
    return census.vocabulary(chosen), [rows for run in runs for rows in run]


def count_and_learn(
    analyzers: Sequence[Analyzer],
    documents: Any,
    *,
    sort: bool = False,
    min_df: float = 1,
    max_df: float = np.inf,
    max_features: int | None = None,
    repeats: np.ndarray | None = None,
) -> tuple[TextEncoder, Rows]:
    """An encoder learnt from the documents, and their counts. Limits apply to each analyzer."""
    # Short blocks keep down the peak of memory, which is here.
    pieces = blocks(documents, tokenised=analyzers[0].unit == "given", share=1 / 4)
    parts = [
        _learn_part(analyzer, pieces, repeats, min_df, max_df, max_features)
        for analyzer in analyzers
    ]
    vocabularies, counts = zip(*parts, strict=True)
    give_back_after(sum(rows.indices.nbytes for part in counts for rows in part))
    return TextEncoder(vocabularies), stack(list(zip(*counts, strict=True)), sort)
