"""Learning a vocabulary: every n-gram and its number of documents, merged across batches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ogive.core.memory import give_back_after
from ogive.core.parallel import map_ordered, thread_count
from ogive.encode.text.documents import Block, blocks
from ogive.encode.text.encoder import TextEncoder
from ogive.encode.text.rows import Rows, stack, tally
from ogive.encode.text.tokens import Analyzer
from ogive.encode.text.vocabulary import Ngrams, Vocabulary, positions
from ogive.kernels.jit import frozen
from ogive.kernels.text.rows import LEVEL_BITS, add_frequencies, pack_levels


class Census:
    """The n-grams of some documents, in order of first appearance within each length.

    Merging the censuses of consecutive batches gives exactly the census of the whole. Threads,
    files and clusters all rely on that.
    """

    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer, self.ngrams = analyzer, Ngrams.empty(analyzer)
        self.frequencies = [np.zeros(0, np.int64) for _ in self.ngrams.levels]

    @classmethod
    def of(cls, analyzer: Analyzer, documents: Any, repeats: np.ndarray | None = None) -> "Census":
        """The census of a batch, with each document counted once or `repeats` times."""
        return _take(analyzer, blocks(documents, tokenised=analyzer.unit == "given"), repeats)[0]

    def __add__(self, other: "Census") -> "Census":
        """`merge`, for scans. It works in place: a copy for each batch would be quadratic."""
        self.merge(other)
        return self

    def merge(self, other: "Census") -> list[np.ndarray]:
        """Add a later batch's census. Returns, for each level, what its ids are here."""
        maps = self.ngrams.absorb(other.ngrams)
        for level, (table, ids) in enumerate(zip(self.ngrams.levels, maps, strict=True)):
            merged = np.zeros(table.size, np.int64)
            merged[ids] = other.frequencies[level]
            merged[: self.frequencies[level].size] += self.frequencies[level]
            self.frequencies[level] = merged
        return maps

    def thin(self, most: int, share: float = 1, min_df: float = 1) -> bool:
        """If more than `most` n-grams are in `min_df` rows, keep that `share` of `most`: the
        commonest. Returns whether it did."""
        if sum(own.size for own in self.frequencies) <= most or (
            sum(np.count_nonzero(own >= min_df) for own in self.frequencies) <= most
        ):
            return False
        chosen = self._choose(min_df, np.inf, int(share * most))
        self.ngrams = self.ngrams.subset(chosen)
        self.frequencies = [
            np.pad(own[ids], (0, table.size - ids.size))
            for own, ids, table in zip(self.frequencies, chosen, self.ngrams.levels, strict=True)
        ]
        return True

    def vocabulary(
        self, min_df: float = 1, max_df: float = np.inf, max_features: int | None = None
    ) -> Vocabulary:
        """The n-grams found in `min_df` to `max_df` documents, or the commonest of them."""
        return self._vocabulary(self._choose(min_df, max_df, max_features))

    def _vocabulary(self, chosen: list[np.ndarray]) -> Vocabulary:
        return Vocabulary(self.analyzer, self.ngrams.subset(chosen), [ids.size for ids in chosen])

    def _choose(self, min_df: float, max_df: float, max_features: int | None) -> list[np.ndarray]:
        """The ids to keep at each level, common ones first so that their weights share a cache."""
        frequencies = np.concatenate(self.frequencies)
        keep = (frequencies >= max(min_df, 1)) & (frequencies <= max_df)
        if max_features is not None and np.count_nonzero(keep) > max_features:
            cut = np.sort(frequencies[keep])[-max_features]
            tied = np.flatnonzero(keep & (frequencies == cut))
            keep &= frequencies > cut
            order = np.argsort(np.concatenate(self.ngrams.signatures())[tied])
            keep[tied[order[: max_features - np.count_nonzero(keep)]]] = True
        rarity = ~(np.minimum(frequencies, 255).astype(np.uint8) * keep)  # bytes sort in one pass
        levels = np.split(rarity, np.cumsum([level.size for level in self.frequencies[:-1]]))
        return [np.argsort(own, kind="stable")[: np.count_nonzero(own < 255)] for own in levels]

    def _scan(self, pieces: Sequence[Block]) -> list[Rows]:
        """Take an empty census. Returns counts, with a column for each id, level after level."""
        low, high = self.analyzer.ngram_range
        levels = np.arange(high, dtype=np.int64)
        layout = np.array([levels << LEVEL_BITS, (levels >= low - 1) << LEVEL_BITS])
        counts = []
        for block in pieces:
            tokens = self.analyzer.tokens(block)
            ids = self.ngrams.ids(tokens, grow=True)
            width = sum(table.size for table in self.ngrams.levels)
            counts.append(tally(ids, tokens.bounds, layout, width))
        offsets = np.cumsum([0, *(table.size for table in self.ngrams.levels)])
        frequencies = np.zeros(offsets[-1], np.uint32)
        for rows in counts:
            pack_levels(rows.indices, offsets, frequencies)
        self.frequencies = np.split(frequencies.astype(np.int64), offsets[1:-1])
        return counts

    def _recount(self, counts: list[Rows], repeats: np.ndarray) -> np.ndarray:
        """Count the scanned rows by the first of `repeats`. Returns those that are left."""
        ends = np.cumsum([level.size for level in self.frequencies])
        sums = np.zeros(ends[-1])
        for rows in counts:
            own, repeats = frozen(repeats[: rows.height]), repeats[rows.height :]
            add_frequencies(*rows[:2], np.arange(rows.height), own, sums)
        self.frequencies = np.split(sums.astype(np.int64), ends[:-1])
        return repeats


def _take(
    analyzer: Analyzer, pieces: Sequence[Block], repeats: np.ndarray | None
) -> tuple[Census, list[list[Rows]], list[list[Any]]]:
    """Each thread scans a run of blocks. Returns the census, and each run's counts and id maps."""
    runs = min(thread_count(), len(pieces))
    censuses = [Census(analyzer) for _ in range(runs)]
    edges = [len(pieces) * run // runs for run in range(runs + 1)]
    counts = map_ordered(
        lambda run: censuses[run]._scan(pieces[edges[run] : edges[run + 1]]), range(runs)
    )
    if repeats is not None:
        for run in range(runs):
            repeats = censuses[run]._recount(counts[run], repeats)
    census = censuses.pop(0)
    maps: list[list[Any]] = [[slice(table.size) for table in census.ngrams.levels]]
    for later in range(runs - 1):
        censuses[later].ngrams.drop_indexes()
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
    chosen = census._choose(*limits)
    firsts = np.cumsum([0, *map(len, chosen)]).tolist()
    sizes = [table.size for table in census.ngrams.levels]
    columns = list(map(positions, chosen, sizes, firsts))

    def final_columns(run: list[Any]) -> np.ndarray:
        return np.concatenate([own[ids] for own, ids in zip(columns, run, strict=True)])

    tasks: list[Callable[[], Any]] = [partial(census._vocabulary, chosen)]  # beside the rest
    for run, final in zip(counts, map_ordered(final_columns, maps), strict=True):
        tasks += [partial(rows.renumbered, final, firsts[-1]) for rows in run]
    vocabulary, *renumbered = map_ordered(lambda task: task(), tasks)
    return vocabulary, renumbered


def count_and_learn(
    analyzers: Sequence[Analyzer],
    documents: Any,
    dtype: Any = np.float64,
    *,
    sort: bool = False,
    min_df: float = 1,
    max_df: float = np.inf,
    max_features: int | None = None,
    repeats: np.ndarray | None = None,
) -> tuple[TextEncoder, Rows]:
    """An encoder learnt from the documents, and their counts. Limits apply to each analyzer."""
    pieces = blocks(documents, tokenised=analyzers[0].unit == "given")
    parts = [
        _learn_part(analyzer, pieces, repeats, min_df, max_df, max_features)
        for analyzer in analyzers
    ]
    vocabularies, counts = zip(*parts, strict=True)
    give_back_after(sum(rows.indices.nbytes for part in counts for rows in part))
    return TextEncoder(vocabularies), stack(list(zip(*counts, strict=True)), dtype, sort)
