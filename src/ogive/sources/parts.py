"""Things that are too many to hold here, and the source of blocks that are held so."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from ogive.sources.base import Merge, Source, Task, add

if TYPE_CHECKING:
    from ogive.core.block import Block

Step = Callable[[Any], Any]


class Parts(ABC):
    """A sequence of tables, parsed columns or blocks, on disk or on a cluster.

    Steps and merges must pickle. A merge must be associative, and may overwrite its first argument.
    """

    steps: tuple[Step, ...] = ()
    read_cost = round_cost = 0.0
    """What each number, and each pass, costs beyond its sums, in numbers read from memory."""

    def map(self, step: Step) -> Self:
        """The parts after a step, which is taken anew whenever they are used."""
        return self._with(steps=(*self.steps, step))

    def _with(self, **changes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    @abstractmethod
    def fold(self, task: Step, merge: Merge = add) -> Any:
        """Merge `task(part)` over all parts, in their order."""

    @abstractmethod
    def results(self, task: Step) -> Iterator[Any]:
        """Each `task(part)` in turn, with only a few held here at once."""

    @abstractmethod
    def keep(self, split: Step, merge: Merge = add) -> tuple["Parts", Any]:
        """`split(part)` gives a pair. Store the firsts, unless None, and merge the seconds."""

    @abstractmethod
    def last_use(self) -> Self:
        """Kept parts for one more `keep`, which frees each as it goes."""

    def grouped(self, size: float, join: Callable[[list[Any]], Any]) -> "Parts":
        """Runs of kept parts, of up to `size` bytes, joined for one `keep` if none must move."""
        return self

    @staticmethod
    def thin(every: int, block: "Block") -> "Block":
        """One row in `every` of a block, at the least cost here."""
        return block.sample(every)


def through(steps: tuple[Step, ...], part: Any) -> Any:
    for step in steps:
        part = step(part)
    return part


def nothing(left: None, right: None) -> None:
    """The merge for a `keep` with nothing to tell."""


class PartedSource(Source):
    """`counts` has the passes over all rows, of this source and of all that derive from it."""

    def __init__(self, blocks: Parts, counts: Counter[str] | None = None, share: float = 1) -> None:
        self.blocks, self._share = blocks, share
        self.counts: Any = Counter() if counts is None else counts

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a task may hold an objective, but has no use for its rows

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.survey(_shape, max)

    n_columns = property(lambda self: self.shape[0])
    n_dense = property(lambda self: self.shape[1])

    def toll(self, n_numbers: float) -> float:
        return self.blocks.read_cost * n_numbers + self.blocks.round_cost

    def reduce(self, task: Task, merge: Merge = add, *, outputs: int = 1, size: int = 0) -> Any:
        self.counts["passes"] += self._share
        return self.survey(task, merge)

    def survey(self, task: Task, merge: Merge = add) -> Any:
        # A fold or a sample can leave a block with no rows, which tasks need not expect.
        found = self.blocks.fold(partial(_unless_empty, task), partial(_merge_found, merge))
        return found[0] if found else self.blocks.fold(task, merge)

    def estimate(self, task: Task, every: int, *, outputs: int = 1, size: int = 0) -> Any:
        return self._thinned(every).reduce(task)

    def derive(self, change: Callable[["Block"], "Block"]) -> "PartedSource":
        return PartedSource(self.blocks.map(change), self.counts, self._share)

    def sample(self, every: int) -> "PartedSource":
        thin = self._thinned(every)
        self.counts["passes"] += thin._share
        return PartedSource(thin.blocks.keep(_compact, nothing)[0], self.counts, thin._share)

    def _thinned(self, every: int) -> "PartedSource":
        blocks = self.blocks.map(partial(self.blocks.thin, every))
        return PartedSource(blocks, self.counts, self._share / every)


def _shape(block: "Block") -> tuple[int, int]:
    return block.design.n_columns, block.design.n_dense


def _compact(block: "Block") -> tuple["Block", None]:
    return copy.deepcopy(block), None


def _unless_empty(task: Task, block: "Block") -> list[Any]:
    return [task(block)] if block.design.n_rows else []


def _merge_found(merge: Merge, left: list[Any], right: list[Any]) -> list[Any]:
    return [merge(left[0], right[0])] if left and right else left or right
