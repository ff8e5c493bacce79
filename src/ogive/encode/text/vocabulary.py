"""The columns of one kind of feature: an exact vocabulary of n-grams, or hash buckets."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from ogive.encode.text.tables import PairTable, Tokens, TokenTable
from ogive.encode.text.tokens import Analyzer
from ogive.encode.text.unicode import tables
from ogive.errors import InputError
from ogive.kernels.text.normalise import KIND, UNSPACED
from ogive.kernels.text.tables import ODD, hash_ngrams


class Ngrams:
    """A trie. Level 0 numbers tokens; level k numbers pairs of a level k - 1 id and a token."""

    def __init__(self, tokens: TokenTable, pairs: list[PairTable]) -> None:
        self.tokens, self.pairs = tokens, pairs

    @classmethod
    def empty(cls, analyzer: Analyzer) -> "Ngrams":
        return cls(TokenTable(), [PairTable() for _ in range(analyzer.ngram_range[1] - 1)])

    @property
    def levels(self) -> list[TokenTable | PairTable]:
        return [self.tokens, *self.pairs]

    def ids(self, tokens: Tokens, grow: bool = False) -> np.ndarray:
        """ids[n - 1, i] stands for the n tokens from i on, and is -1 where there is none."""
        ids = np.empty((len(self.pairs) + 1, tokens.starts.size), np.int32)
        units = firsts = self.tokens.find(tokens, ids[0], grow)
        for level, table in enumerate(self.pairs, 1):
            table.find(firsts, units[level:], firsts := ids[level], grow)
        return ids

    def drop_indexes(self) -> None:
        """They take more room than the keys, and only finding n-grams needs them."""
        for table in self.levels:
            table.drop_index()

    def absorb(self, other: "Ngrams") -> list[np.ndarray]:
        """Add another trie's n-grams. Returns, for each level, what its ids are here."""
        maps = [self.tokens.find(other.tokens.tokens(), grow=True)]
        for table, theirs in zip(self.pairs, other.pairs, strict=True):
            firsts, lasts = theirs.halves()
            ids = np.empty(theirs.size, np.int32)
            table.find(maps[-1][firsts], maps[0][lasts], ids, grow=True)
            maps.append(ids)
        return maps

    def signatures(self) -> list[np.ndarray]:
        """A hash of each n-gram, by level: it orders them whatever the order of documents."""
        hashes = [self.tokens.keys * ODD]
        for table in self.pairs:
            firsts, lasts = table.halves()
            hashes.append((hashes[-1][firsts] * ODD ^ hashes[0][lasts]) * ODD)
        return hashes

    def subset(self, chosen: list[np.ndarray]) -> "Ngrams":
        """A trie with the chosen ids of each level first, then the pieces they are made of."""
        wanted = [np.zeros(table.size, bool) for table in self.levels]
        orders, halves = list(chosen), {}
        for level in reversed(range(len(chosen))):
            if len(chosen[level]) < wanted[level].size:
                wanted[level][chosen[level]] = False
                orders[level] = np.append(chosen[level], np.flatnonzero(wanted[level]))
            if level:
                halves[level] = self.pairs[level - 1].halves(orders[level])
                for below, ids in zip((level - 1, 0), halves[level], strict=True):
                    if len(chosen[below]) < wanted[below].size:
                        wanted[below][ids] = True
        ranks = [positions(orders[level], wanted[level].size) for level in range(len(halves))]
        pairs = [
            PairTable((ranks[level - 1].astype(np.int64) << 32)[firsts] | ranks[0][lasts])
            for level, (firsts, lasts) in sorted(halves.items())
        ]
        return Ngrams(TokenTable(*self.tokens.arrays(orders[0])), pairs)


def positions(order: np.ndarray, size: int, first: int = 0) -> np.ndarray:
    """Where each of `size` items stands in `order`, counting from `first`, or -1."""
    result = np.full(size, -1, np.int32)
    result[order] = np.arange(first, first + order.size, dtype=np.int32)
    return result


class Vocabulary:
    """The first kept[k] ids of each level k of a trie are columns, level after level."""

    def __init__(self, analyzer: Analyzer, ngrams: Ngrams, kept: Sequence[int]) -> None:
        self.analyzer, self.ngrams, self.kept = analyzer, ngrams, [int(size) for size in kept]
        self.width = sum(self.kept)

    @classmethod
    def of_terms(cls, analyzer: Analyzer, terms: Sequence[str]) -> tuple["Vocabulary", np.ndarray]:
        """The vocabulary of a user's terms, and the column of each."""
        tokens, ngrams = analyzer.term_tokens(terms), Ngrams.empty(analyzer)
        levels, (low, high) = np.diff(tokens.bounds) - 2, analyzer.ngram_range
        for term in np.flatnonzero((levels + 1 < low) | (levels >= high))[:1]:
            raise InputError(
                f"the vocabulary's {terms[term]!r} is {levels[term] + 1} tokens long, "
                f"outside the n-gram range {analyzer.ngram_range}"
            )
        ids = ngrams.ids(tokens, grow=True)[levels, tokens.bounds[:-1]]
        _, firsts, owners = np.unique(levels << 32 | ids, return_index=True, return_inverse=True)
        for term in np.flatnonzero(firsts[owners] != np.arange(ids.size))[:1]:
            twin = terms[firsts[owners[term]]]
            raise InputError(f"the vocabulary's {twin!r} and {terms[term]!r} are the same term")
        chosen = [ids[levels == level] for level in range(high)]
        columns = positions(np.argsort(levels, kind="stable"), ids.size)
        return cls(analyzer, ngrams.subset(chosen), [ids.size for ids in chosen]), columns

    @property
    def layout(self) -> np.ndarray:
        return np.array([np.cumsum(self.kept) - self.kept, self.kept, [1] * len(self.kept)])

    def ids(self, tokens: Tokens) -> np.ndarray:
        return self.ngrams.ids(tokens)

    def names(self, columns: np.ndarray) -> np.ndarray:
        names = np.empty(columns.size, object)
        for level, (first, size, _) in enumerate(self.layout.T):
            here = np.flatnonzero((columns >= first) & (columns < first + size))
            ids, units = columns[here] - first, []
            for table in reversed(self.ngrams.pairs[:level]):
                ids, last = table.halves(ids)
                units.append(last)
            if here.size:
                names[here] = self._spell(np.array([ids, *reversed(units)]))
        return names

    def _spell(self, units: np.ndarray) -> np.ndarray:
        """Join the tokens down each column, with spaces where the script has them."""
        distinct = np.flatnonzero(np.bincount(units.ravel()))
        strings = self.ngrams.tokens.strings(distinct)
        tight = np.full(distinct.size, self.analyzer.by_character)
        if self.analyzer.unit == "word":
            tight = tables(True).traits[[ord(string[0]) for string in strings]] & KIND == UNSPACED
        forms = np.array([strings, [" " + string for string in strings]], object)
        units = positions(distinct, distinct[-1] + 1)[units]
        names = forms[0, units[0]]
        for before, unit in pairwise(units):
            names = names + forms[1 - (tight[before] & tight[unit]), unit]
        return names

    def arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        yield from zip(("text", "lengths"), self.ngrams.tokens.arrays(), strict=True)
        yield "kept", np.array(self.kept)
        for size, table in enumerate(self.ngrams.pairs, 2):
            yield f"{size}-grams", table.keys

    @classmethod
    def restore(cls, analyzer: Analyzer, arrays: Mapping[str, np.ndarray]) -> "Vocabulary":
        """The inverse of `arrays`, with the checks that kernels rely on."""
        text, lengths, kept = arrays["text"], arrays["lengths"], arrays["kept"]
        pairs = [arrays[f"{size}-grams"] for size in range(2, analyzer.ngram_range[1] + 1)]
        sizes = np.array([array.size for array in (lengths, *pairs)])
        if (
            any(array.ndim != 1 for array in (text, lengths, *pairs))
            or lengths.min(initial=1) < 1
            or lengths.sum() != text.size
            or kept.shape != sizes.shape
            or np.any((kept < 0) | (kept > sizes))
        ):
            raise InputError("the saved vocabulary is damaged")
        ngrams = Ngrams(TokenTable(text, lengths), [PairTable(keys) for keys in pairs])
        return cls(analyzer, ngrams, kept.tolist())


class Buckets:
    """Columns that n-grams share by their hashes: nothing is learnt, and nothing has a name."""

    def __init__(self, analyzer: Analyzer, width: int) -> None:
        if not 0 < width <= 1 << 29:
            raise InputError(f"the number of hash buckets must be from 1 to 2**29, not {width}")
        self.analyzer, self.width = analyzer, int(width)

    @property
    def layout(self) -> np.ndarray:
        low, high = self.analyzer.ngram_range
        return np.array(
            [[0] * high, [self.width * (n >= low - 1) for n in range(high)], [1] * high]
        )

    def ids(self, tokens: Tokens) -> np.ndarray:
        ids = np.empty((self.analyzer.ngram_range[1], tokens.starts.size), np.int32)
        hash_ngrams(tokens.fingerprints(), self.width, ids)
        return ids

    def names(self, columns: np.ndarray) -> np.ndarray:
        return np.array([f"#{column}" for column in columns.tolist()], object)
