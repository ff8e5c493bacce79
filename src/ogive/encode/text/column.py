"""Free text as a column of a table: weighted counts of n-grams, at a fixed length in each row."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.core.memory import give_back_after
from ogive.encode.column import Block, Column, Ignored, Terms
from ogive.encode.kinds import sample
from ogive.encode.target import Target
from ogive.encode.text.census import Census, count_and_learn
from ogive.encode.text.documents import Utf8, height, is_missing
from ogive.encode.text.encoder import TextEncoder
from ogive.encode.text.recipe import TERMS, Recipe
from ogive.encode.text.rows import Rows
from ogive.encode.text.weighting import ColumnStatistics, Weighting
from ogive.errors import InputError
from ogive.kernels.sparse import add_scores
from ogive.read import arrow
from ogive.read.cells import MISSING
from ogive.read.table import Table

_GAPS = MISSING - {"", "?"}  # what programs write for no text; "?" is a message
_BRIEF = 4096  # bytes
_LONGEST_GAP = max(map(len, _GAPS))


def repeats(weights: np.ndarray | None, size: int) -> np.ndarray:
    """How many documents each row counts as: a fraction of a row still shows its words."""
    return np.ones(size) if weights is None else np.minimum(np.ceil(weights), 2.0**31)


@dataclass
class Text(Column):
    """`freeze` settles the n-grams, which `counter` counts. Before it can `encode`, add up the
    `statistics` of each batch's counts, and pass them to `weighted`."""

    role = "text"
    recipe: Recipe = field(default_factory=Recipe)
    counter: Any = None  # a TextEncoder
    factors: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    def planned(self, table: Table, recipe: Recipe, classes: int) -> Self:
        """With the n-grams that suit the table's cells, which may be a sample."""
        cells = sample(self._strings(sample(table[self.name], 300)))
        documents = cells.cast(pa.large_binary()).to_pylist()
        return replace(self, recipe=recipe.for_documents(documents, classes))

    def _strings(self, cells: arrow.Array) -> arrow.Array:
        if pa.types.is_nested(cells.type):
            raise InputError(f"{self.name!r} is read as text, but has cells of type {cells.type}")
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowException as error:
            raise InputError(f"{self.name!r} cannot be read as text: {error}") from None

    def parse(self, table: Table) -> arrow.Array:
        cells = self._strings(table[self.name])
        lengths = arrow.to_numpy(pc.binary_length(cells), np.int64, 0)
        short = np.flatnonzero((lengths > 1) & (lengths <= _LONGEST_GAP))
        if not len(short):
            return cells
        values, places = arrow.factorize(arrow.take(cells, short))
        gaps = np.zeros(len(cells), np.uint8)
        gaps[short] = np.array([str(value).lower() in _GAPS for value in values])[places]
        is_gap, nothing = arrow.from_numpy(gaps).cast(pa.bool_()), arrow.from_strings([""])[0]
        return pc.if_else(is_gap, nothing, cells) if gaps.any() else cells

    def scan(self, values: arrow.Array, weights: np.ndarray | None) -> list[Any]:
        times = repeats(weights, len(values))
        return [times.sum(), *(Census.of(own, values, times) for own in self.recipe.analyzers)]

    def freeze(self, scan: list[Any]) -> Column:
        recipe = self.recipe.for_rows(scan[0])
        parts = [census.vocabulary(census.choose(recipe.min_df)) for census in scan[1:]]
        return self._with(recipe, TextEncoder(parts))

    def learn(self, values: arrow.Array, weights: np.ndarray | None) -> tuple[Column, Block]:
        times = repeats(weights, len(values))
        recipe = self.recipe.for_rows(times.sum())
        give_back_after(values.nbytes)  # what reading them took
        least = recipe.min_df or 1
        counter, counts = count_and_learn(recipe.analyzers, values, min_df=least, repeats=times)
        return self._with(recipe, counter), Block(sparse=counts)

    def _with(self, recipe: Recipe, counter: TextEncoder) -> Column:
        if not counter.width:
            return Ignored(self.name, f"no word is in {recipe.min_df:g} or more rows")
        return replace(self, recipe=recipe, counter=counter)

    def statistics(
        self, counts: Rows, target: Target, truth: np.ndarray, weights: np.ndarray | None
    ) -> ColumnStatistics:
        """`truth` is a class's code, or a probability. Rows of weight 0 are not looked at."""
        times = repeats(weights, counts.height)
        recipe, has_classes = self.recipe.for_classes(len(target.names)), bool(target.names)
        if recipe.uses_labels and not has_classes:
            raise InputError(f"weighting {recipe.weighting!r} needs a target of classes")
        if not (recipe.uses_labels or (recipe.max_features and has_classes)):
            return ColumnStatistics.of(counts, weights=times)
        if target.loss == "softmax":
            return ColumnStatistics.of(counts, truth, len(target.names), times)
        first = ColumnStatistics.of(counts, 0, 2, times * (1 - truth))
        return first + ColumnStatistics.of(counts, 1, 2, times * truth)

    def weighted(self, statistics: ColumnStatistics, target: Target) -> Self:
        """A part's factors matter only in proportion. They are sized to give a usual row its
        length, so that a weight times a factor is about what one occurrence adds to a score."""
        recipe = self.recipe.for_classes(len(target.names))
        factors, cuts = recipe.factors(statistics), self.counter.part_ends[:-1]
        shares = statistics.frequencies.sum(axis=0) / (statistics.totals.sum() or 1)
        for own, share in zip(np.split(factors, cuts), np.split(shares, cuts), strict=True):
            own *= (recipe.text_scale or 1) / (np.sqrt((share * own**2).sum()) or 1)
        return replace(self, recipe=recipe, factors=factors.astype(np.float32))

    def only(self, kept: np.ndarray) -> Self:
        """With the n-grams in a mask."""
        return replace(self, counter=self.counter.only(kept), factors=self.factors[kept])

    @cached_property
    def weighting(self) -> Weighting:
        term, length = TERMS[str(self.recipe.weighting)], self.recipe.text_scale or 1
        return Weighting(term, self.factors, self.counter.part_ends, length)

    def _weighted_parts(self, block: Any, brief: bool = False) -> Iterator[tuple[int, Rows]]:
        """The words and then the characters, each with its first column."""
        parts = self.counter.count_block(block, brief)
        for first, counts in zip(self.counter.firsts, parts, strict=True):
            yield first, self.weighting.apply(counts, part_from=first)

    def encode(self, values: arrow.Array) -> Block:
        return Block(sparse=self.weighting.apply(self.counter.count(values)))

    def scores(self, table: Table, coef: np.ndarray) -> np.ndarray:
        """`read(table)` times `coef`, a block at a time: the whole matrix is never made."""

        def of_block(block: Any) -> np.ndarray:
            scores = np.zeros((height(block), coef.shape[1]))
            for first, rows in self._weighted_parts(block):
                add_scores(rows.packed(), coef[first:], scores)
            return scores

        coef = np.require(coef, np.float64, ["C", "W"])
        return np.concatenate(self.counter.map_blocks(of_block, self.parse(table)))

    def encode_cell(self, cell: Any) -> Terms | None:
        if not isinstance(cell, str):
            return [] if is_missing(cell) else None
        if len(cell) <= _LONGEST_GAP and cell.lower() in _GAPS:
            return []
        data = cell.encode(errors="replace")  # as in a table, which cannot hold a lone surrogate
        block = Utf8(np.frombuffer(data, np.uint8), np.array([0, len(data)]))
        parts = list(self._weighted_parts(block, brief=len(data) < _BRIEF))
        features = np.concatenate([first + row.indices for first, row in parts])
        return features, np.concatenate([row.data for _, row in parts])

    @property
    def shape(self) -> tuple[int, int, list[int]]:
        return 0, self.counter.width, []

    def terms(self, features: np.ndarray) -> list[str]:
        return self.counter.names(features).tolist()

    def scales(self) -> np.ndarray:
        """So a weight is that of one occurrence in a row of the usual length."""
        with np.errstate(divide="ignore"):
            return 1 / self.factors.astype(np.float64)

    def detail(self) -> str:
        return f"{self.counter.width:,} n-grams: {self.recipe.describe()}"

    def state(self) -> dict[str, Any]:
        return super().state() | {"recipe": asdict(self.recipe), "counter": self.counter.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        parts = {
            "recipe": Recipe(**state["recipe"]),
            "counter": TextEncoder.restore(*state["counter"]),
        }
        column = super().restore(state | parts)
        if column.factors.shape != (column.counter.width,) or not np.isfinite(column.factors).all():
            raise ValueError(f"the weighting of {column.name!r} does not match its n-grams")
        return column
