"""Documents to counts, by fixed columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ogive.core.memory import require_bytes
from ogive.core.parallel import map_ordered
from ogive.encode.text.documents import Block, blocks
from ogive.encode.text.rows import Rows, Tally, stack
from ogive.encode.text.tokens import Analyzer
from ogive.encode.text.vocabulary import Buckets, Vocabulary
from ogive.errors import InputError

RULES_VERSION = 1  # of the Unicode tables, the tokenising rules and the hashes
_LOCATING_BYTES = 160  # for each token, with the room to rank what is found
CHARACTER_PREFIX = "char:"  # sets character n-grams apart from the words beside them


class TextEncoder:
    """Kinds of feature side by side, such as word n-grams and then character n-grams."""

    def __init__(self, parts: Sequence[Vocabulary | Buckets]) -> None:
        self.parts = tuple(parts)
        self.part_ends = np.cumsum([part.width for part in parts])
        self.firsts, self.width = [0, *self.part_ends[:-1].tolist()], int(self.part_ends[-1])
        self._layouts, self._tally = [part.layout for part in parts], Tally()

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

    def count(self, documents: Any, *, sort: bool = False) -> Rows:
        """A row of counts for each document. Unknown n-grams are left out."""
        return stack(self.map_blocks(self.count_block, documents), sort)

    def map_blocks(self, task: Callable[[Block], Any], documents: Any) -> list[Any]:
        self.index()
        # Once glibc has freed so large an array, it keeps one block's memory for the next. Else
        # every block faults its pages in anew, which takes a quarter of the time.
        np.empty(30 << 20, np.uint8)
        tokenised = self.parts[0].analyzer.unit == "given"
        return map_ordered(task, blocks(documents, tokenised=tokenised))

    def index(self) -> None:
        """Build the hash indexes once, before every thread would."""
        for part in self.parts:
            for table in part.ngrams.levels if isinstance(part, Vocabulary) else ():
                table.index()

    def count_block(self, block: Block, brief: bool = False) -> list[Rows]:
        """Each part's counts."""
        counts = []
        for part, layout in zip(self.parts, self._layouts, strict=True):
            tokens, pieces = part.analyzer.pieces(block, brief)
            counts.append(self._tally(part.ids(tokens), tokens.bounds, pieces, layout, part.width))
        return counts

    def names(self, columns: Any = None) -> np.ndarray:
        """The readable names of the given columns, or of all."""
        columns = np.arange(self.width) if columns is None else np.asarray(columns, np.int64)
        names = np.empty(columns.size, object)
        for part, first in zip(self.parts, self.firsts, strict=True):
            here = (columns >= first) & (columns < first + part.width)
            found = part.names(columns[here] - first)
            marked = part.analyzer.by_character and len(self.parts) > 1
            names[here] = CHARACTER_PREFIX + found if marked else found
        return names

    def locate(self, block: Block) -> list[np.ndarray]:
        """Each occurrence of a feature: its row, its column, and its span of normalised bytes."""
        found = []
        for part, layout, first in zip(self.parts, self._layouts, self.firsts, strict=True):
            tokens = part.analyzer.tokens(block)
            require_bytes(_LOCATING_BYTES * tokens.starts.size, "explaining one document")
            rows = tokens.rows()
            for level, ids in enumerate(part.ids(tokens)):
                at = np.flatnonzero((ids >= 0) & (ids < layout[1, level]))
                columns = ids[at] + layout[0, level] + first
                found.append((rows[at], columns, tokens.starts[at], tokens.ends[at + level]))
        return [np.concatenate(field) for field in zip(*found, strict=True)]

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All there is to save of vocabularies: settings that JSON can hold, and integer arrays."""
        analyzers = [asdict(part.analyzer) for part in self.parts]
        arrays = {
            f"{number}.{name}": array
            for number, part in enumerate(self.parts)
            if isinstance(part, Vocabulary)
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
        parts = []
        for number, fields in enumerate(settings["analyzers"]):
            own = {key.removeprefix(f"{number}."): array for key, array in arrays.items()}
            parts.append(Vocabulary.restore(Analyzer(**fields), own))
        return cls(parts)
