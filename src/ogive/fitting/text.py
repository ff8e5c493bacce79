"""Text is weighted anew from each set of training rows, so held-out labels never shape it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ogive.core.design import Design
from ogive.core.memory import give_back_after
from ogive.encode.column import Block
from ogive.encode.encoder import Encoder
from ogive.encode.text.column import Text
from ogive.fitting.rows import Rows

SCALES = (1.0, 4.0)  # words that matter want a fainter penalty than levels and numbers do


def scales_to_try(encoder: Encoder) -> tuple[float, ...]:
    texts = [column for column in encoder.used if isinstance(column, Text)]
    is_open = 0 < len(texts) < len(encoder.used) and texts[0].recipe.text_scale is None
    return SCALES if is_open else SCALES[:1]


class Counted:
    """The blocks of a table whose text columns still hold plain counts."""

    def __init__(self, encoder: Encoder, blocks: list[Block], rows: Rows) -> None:
        self.encoder, self.blocks, self.rows = encoder, blocks, rows
        self.texts = [column for column in encoder.used if isinstance(column, Text)]
        self._finals: dict[float, tuple[Encoder, Design]] = {}

    def recipes(self) -> list[Callable[[np.ndarray | None], Design]]:
        """Designs to tune among, by their place in SCALES. Text alone has one: alpha scales it."""
        if not self.texts:
            return []
        return [partial(self._design, scale) for scale in scales_to_try(self.encoder)]

    def _design(self, scale: float, seen: np.ndarray | None) -> Design:
        return (self.final(scale) if seen is None else self._weighted(scale, seen))[1]

    def final(self, scale: float) -> tuple[Encoder, Design]:
        if scale not in self._finals:
            self._finals = {scale: self._weighted(scale, None)}
            if not self.texts:
                self.blocks = []  # the design has copied them, and nothing is weighted again
        return self._finals[scale]

    def _weighted(self, scale: float, seen: np.ndarray | None) -> tuple[Encoder, Design]:
        """Every row's features, from the labels of the `seen` rows (a mask) or of all."""
        target, truth, weights = self.rows.target, self.rows.truth, self.rows.weights
        if seen is not None:
            weights = seen * (1.0 if weights is None else weights)
        columns, blocks = {column.name: column for column in self.encoder.columns}, []
        for column, block in zip(self.encoder.used, self.blocks, strict=True):
            if isinstance(column, Text):
                column = replace(column, recipe=column.recipe.given(text_scale=scale))
                counts = block.sparse
                column = column.weighted(column.statistics(counts, target, truth, weights), target)
                if column.recipe.max_features and (kept := column.factors > 0).any():
                    column, counts = column.only(kept), counts.only(kept)
                give_back_after(counts.indices.nbytes)
                columns[column.name], block = column, Block(sparse=column.weighting.apply(counts))
            blocks.append(block)
        encoder = Encoder(list(columns.values()))
        return encoder, encoder.design(blocks)
