"""What solvers may ask of rows, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ogive.core.block import Block


Task = Callable[["Block"], Any]
Merge = Callable[[Any, Any], Any]


def add(total: Any, part: Any) -> Any:
    """Add numbers, arrays or tuples of them. `total` may be overwritten."""
    if isinstance(total, tuple):
        return tuple(map(add, total, part))
    total += part
    return total


class Source(ABC):
    n_columns: int
    n_dense: int
    resident: "Block | None" = None
    """All rows as one block, for methods that walk rows or columns; None if not in memory."""
    longest_row = float("inf")
    """No row of X is longer than this."""

    @property
    def undivided(self) -> "Block | None":
        """The same, if need be with a design on a device, which gives products and no elements."""
        return self.resident

    @abstractmethod
    def reduce(self, task: Task, merge: Merge = add, *, outputs: int = 1, size: int = 0) -> Any:
        """Merge `task(block)` over all blocks.

        For cutting blocks: the task costs a product with `outputs` columns, and returns `size`
        numbers.
        """

    @abstractmethod
    def derive(self, change: Callable[["Block"], "Block"]) -> "Source":
        """The source of `change(block)`."""

    @abstractmethod
    def sample(self, every: int) -> "Source":
        """One row in `every`, kept where many passes over it are cheap."""

    def estimate(self, task: Task, every: int, *, outputs: int = 1, size: int = 0) -> Any:
        """The sum of `task(block)` over about one row in `every`."""
        return self.reduce(partial(_on_sample, every, task), outputs=outputs, size=size)

    def toll(self, n_numbers: float) -> float:
        """What a pass over so many numbers costs beyond its sums, in numbers read from memory."""
        return 0.0

    def survey(self, task: Task, merge: Merge = add) -> Any:
        """`reduce` for a task that reads no more than targets, weights and a few rows."""
        return self.reduce(task, merge)


def _on_sample(every: int, task: Task, block: "Block") -> Any:
    return task(block.sample(every))
