"""Rows in this process's memory, shared among threads as views."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.parallel import reduce_ordered, row_slices
from ogive.sources.base import Merge, Source, Task, add


class MemorySource(Source):
    resident: Block

    def __init__(self, block: Block) -> None:
        self.resident = block
        self.n_columns, self.n_dense = block.design.n_columns, block.design.n_dense
        self._cuts: dict[tuple[int, int], list[Block]] = {}

    def reduce(self, task: Task, merge: Merge = add, *, outputs: int = 1, size: int = 0) -> Any:
        if (blocks := self._cuts.get((outputs, size))) is None:
            whole = self.resident
            slices = row_slices(whole.design.n_rows, whole.design.work(outputs), size)
            blocks = [whole.take(rows) for rows in slices] if len(slices) > 1 else [whole]
            self._cuts[outputs, size] = blocks
        return reduce_ordered(task, blocks, merge)

    def derive(self, change: Callable[[Block], Block]) -> "MemorySource":
        return MemorySource(change(self.resident))

    def sample(self, every: int) -> "MemorySource":
        block = self.resident.sample(every)
        design = block.design
        # Scattered rows cost a wait on memory each; a copy is read at full speed.
        compact = Design(np.array(design.dense, order="K"), design.sparse, design.centre)
        return MemorySource(block.with_design(compact))

    def survey(self, task: Task, merge: Merge = add) -> Any:
        return task(self.resident)
