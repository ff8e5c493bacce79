"""Parts that pass through this process a few at a time: from a reader, or from a spill."""

import copy
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any

from ogive.core.memory import give_back, mind_budget
from ogive.core.parallel import map_lazily, serial_blas
from ogive.progress import Progress
from ogive.sources.base import Merge, add
from ogive.sources.parts import Parts, Step, through
from ogive.sources.spill import Spill, Stored

if TYPE_CHECKING:
    from ogive.core.block import Block

Counted = tuple[Any, int]
"""A part, and the number of input rows that it came from."""

_READ_COST = 8  # a fast disk gives a number in about the time that memory gives eight


class Streamed(Parts):
    def __init__(
        self, items: Callable[[], Iterable[Counted]], spill: Spill,
        doing: str, total: float | None, unit: str = "rows",
    ) -> None:  # fmt: skip
        self._items, self._spill = items, spill
        self._doing, self._total, self._unit = doing, total, unit

    @classmethod
    def of(cls, stored: list[tuple[Stored, int]], spill: Spill, unit: str) -> "Streamed":
        total = sum(count for _, count in stored)
        return cls(lambda: stored, spill, "A pass over the data", total, unit).map(Stored.load)

    def _each(self, task: Step) -> Generator[Counted, None, None]:
        steps = (*self.steps, task)
        results = map_lazily(lambda item: (through(steps, item[0]), item[1]), self._items())
        with serial_blas, closing(results), Progress(self._doing, self._total, self._unit) as bar:
            for result in results:
                bar.advance(result[1])
                mind_budget()
                yield result

    def results(self, task: Step) -> Generator[Any, None, None]:
        with closing(self._each(task)) as results:
            yield from (result for result, _ in results)

    def fold(self, task: Step, merge: Merge = add) -> Any:
        with closing(self.results(task)) as results:
            return reduce(merge, results)

    def last_use(self) -> "Streamed":
        stored, other = self._items(), copy.copy(self)
        if isinstance(stored, list):
            stored.reverse()
            other._items = lambda: (stored.pop() for _ in range(len(stored)))
        return other

    def grouped(self, count: int, join: Callable[[list[Any]], Any]) -> "Streamed":
        def runs() -> Iterator[Counted]:
            items = iter(self._items())
            while run := list(islice(items, count)):
                yield [part for part, _ in run], sum(size for _, size in run)

        other = Streamed(runs, self._spill, self._doing, self._total, self._unit)
        return other.map(lambda run: join([through(self.steps, part) for part in run]))

    def keep(self, split: Step, merge: Merge = add) -> tuple["Streamed", Any]:
        stored: list[tuple[Stored, int]] = []

        def store(part: Any) -> tuple[Stored | None, Any]:
            kept, told = split(part)
            return None if kept is None else self._spill.store(kept), told

        def noted(result: Counted) -> Any:
            (place, told), size = result
            stored.extend([(place, size)] if place else ())
            return told

        with closing(self._each(store)) as results:
            total = reduce(merge, map(noted, results))
        give_back()
        return Streamed.of(stored, self._spill, self._unit), total

    def __len__(self) -> int:
        return sum(1 for _ in self._items())

    def thin(self, every: int) -> Callable[["Block"], "Block"]:
        return partial(_run_of_rows, every)

    def toll(self, n_numbers: float) -> float:
        return _READ_COST * n_numbers


def _run_of_rows(every: int, block: "Block") -> "Block":
    """Scattered rows would touch every page. Blocks are many, so runs still cover the input."""
    length = -(-block.design.n_rows // every)
    start = (block.design.n_rows - length) // 2
    return block.take(slice(start, start + length))
