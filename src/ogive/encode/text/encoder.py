"""Documents to counts, by fixed columns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.encode.text.documents import Block, Utf8, blocks
from ogive.encode.text.rows import Rows, stack, tally
from ogive.encode.text.tokens import Analyzer
from ogive.encode.text.unicode import origins
from ogive.encode.text.vocabulary import Buckets, Vocabulary
from ogive.errors import InputError

RULES_VERSION = 1  # of the Unicode tables, the tokenising rules and the hashes
CHARACTER_PREFIX = "char:"  # sets character n-grams apart from the words beside them


class TextEncoder:
    """Kinds of feature side by side, such as word n-grams and then character n-grams."""

    def __init__(self, parts: Sequence[Vocabulary | Buckets]) -> None:
        self.parts = tuple(parts)
        self.part_ends = np.cumsum([part.width for part in parts])
        self.width = int(self.part_ends[-1])
        self._layouts = [part.layout for part in parts]

    @classmethod
    def hashing(cls, analyzers: Sequence[Analyzer], buckets: int) -> "TextEncoder":
        """An encoder that needs no fitting, with `buckets` columns for each analyzer."""
        return cls([Buckets(analyzer, buckets) for analyzer in analyzers])

    @classmethod
    def of_terms(
        cls, analyzers: Sequence[Analyzer], terms: Sequence[str]
    ) -> tuple["TextEncoder", np.ndarray]:
        """An encoder of the given terms, spelt as `names` spells them, and the column of each."""
        marked = [len(analyzers) > 1 and term.startswith(CHARACTER_PREFIX) for term in terms]
        parts: list[Vocabulary] = []
        columns = np.empty(len(terms), np.int64)
        for analyzer in analyzers:
            wanted = len(analyzers) > 1 and analyzer.by_character
            own = np.flatnonzero(np.equal(marked, wanted)).tolist()
            skip = len(CHARACTER_PREFIX) if wanted else 0
            part, found = Vocabulary.of_terms(analyzer, [terms[at][skip:] for at in own])
            columns[own] = found + sum(earlier.width for earlier in parts)
            parts.append(part)
        return cls(parts), columns

    def only(self, kept: np.ndarray) -> "TextEncoder":
        """The encoder of the columns in a mask, in their order. It needs vocabularies."""
        parts = []
        for part, own in zip(self.parts, np.split(kept, self.part_ends[:-1]), strict=True):
            assert isinstance(part, Vocabulary)
            chosen = [np.flatnonzero(level) for level in np.split(own, part.layout[0, 1:])]
            parts.append(Vocabulary(part.analyzer, part.ngrams.subset(chosen), [*map(len, chosen)]))
        return TextEncoder(parts)

    def count(self, documents: Any, dtype: Any = np.float64, *, sort: bool = False) -> Rows:
        """A row of counts for each document. Unknown n-grams are left out."""
        pieces = blocks(documents, tokenised=self.parts[0].analyzer.unit == "given")
        for part in self.parts:
            for table in part.ngrams.levels if isinstance(part, Vocabulary) else ():
                table.index()  # once, not in every thread
        return stack(map_ordered(self.count_block, pieces), dtype, sort)

    def count_block(self, block: Block) -> list[Rows]:
        """Each part's counts, as 32-bit integers."""
        counts = []
        for part, layout in zip(self.parts, self._layouts, strict=True):
            tokens = part.analyzer.tokens(block)
            counts.append(tally(part.ids(tokens), tokens.bounds, layout, part.width))
        return counts

    def count_one(self, document: str, dtype: Any = np.float64) -> Rows:
        """`count([document])` with no threads and few arrays, for one short string at a time."""
        data = document.encode("utf-8", "surrogatepass")
        parts = self.count_block(Utf8(np.frombuffer(data, np.uint8), np.array([0, len(data)])))
        indptr, indices, counts, width = parts[0]
        for part in parts[1:]:
            indptr = indptr + part.indptr
            indices = np.concatenate((indices, part.indices + width))
            counts, width = np.concatenate((counts, part.data)), width + part.width
        return Rows(indptr, indices, counts.astype(dtype), width)

    def names(self, columns: Any = None) -> np.ndarray:
        """The readable names of the given columns, or of all."""
        columns = np.arange(self.width) if columns is None else np.asarray(columns, np.int64)
        names = np.empty(columns.size, object)
        for part, end in zip(self.parts, self.part_ends, strict=True):
            here = (columns >= end - part.width) & (columns < end)
            found = part.names(columns[here] - (end - part.width))
            marked = part.analyzer.by_character and len(self.parts) > 1
            names[here] = CHARACTER_PREFIX + found if marked else found
        return names

    def locate(self, document: str) -> np.ndarray:
        """A row (column, start, end) for each occurrence of a feature: at document[start:end]."""
        found = []
        for part, layout, end in zip(self.parts, self._layouts, self.part_ends, strict=True):
            tokens = part.analyzer.tokens([document])
            ids, (starts, ends) = part.ids(tokens), origins(document, part.analyzer.lowercase)
            level, first = np.nonzero((ids >= 0) & (ids < layout[1, :, None]))
            columns = ids[level, first] + layout[0, level] + (end - part.width)
            spans = starts[tokens.starts[first]], ends[tokens.ends[first + level] - 1]
            found.append(np.column_stack([columns, *spans]))
        return np.concatenate(found)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All there is to save: settings that JSON can hold, and flat arrays of integers."""
        analyzers = [asdict(part.analyzer) for part in self.parts]
        arrays = {
            f"{number}.{name}": array
            for number, part in enumerate(self.parts)
            for name, array in part.arrays()
        }
        return {"rules": RULES_VERSION, "analyzers": analyzers}, arrays

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> "TextEncoder":
        """The inverse of `state`."""
        if settings["rules"] != RULES_VERSION:
            raise InputError("this model reads text by the rules of a newer ogive: upgrade ogive")
        parts: list[Vocabulary | Buckets] = []
        for number, fields in enumerate(settings["analyzers"]):
            analyzer, prefix = Analyzer(**fields), f"{number}."
            own = {
                key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)
            }
            if "buckets" in own:
                parts.append(Buckets(analyzer, own["buckets"][0]))
            else:
                parts.append(Vocabulary.restore(analyzer, own))
        return cls(parts)
