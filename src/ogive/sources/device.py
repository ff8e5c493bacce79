"""Rows whose products run on a device. They are one block, which its design cuts into tiles."""

from collections.abc import Callable
from typing import Any

from ogive.core.block import Block
from ogive.core.device.block import DeviceBlock
from ogive.core.device.placement import Streamed, placed
from ogive.sources.base import Merge, Source, Task, add


class DeviceSource(Source):
    def __init__(self, block: Block) -> None:
        self._block = DeviceBlock.of(block)
        self.n_columns, self.n_dense = block.design.n_columns, block.design.n_dense

    @property
    def undivided(self) -> Block:
        return self._block

    def reduce(self, task: Task, merge: Merge = add, *, outputs: int = 1, size: int = 0) -> Any:
        return task(self._block)

    def derive(self, change: Callable[[Block], Block]) -> "DeviceSource":
        return DeviceSource(change(self._block))

    def sample(self, every: int) -> "DeviceSource":
        block = self._block.sample(every)
        if isinstance(design := block.design, Streamed):
            outputs = block.targets.shape[1]
            block = block.with_design(placed(design.on_host(), design.device, outputs))
        return DeviceSource(block)
