"""Parts that pass through this process a few at a time: from a reader, or from a spill."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import reduce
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


class Streamed(Parts):
    """`items` is a list of stored parts, or an iterator, which serves for one pass."""

    read_cost = 8  # a fast disk gives a number in about the time that memory gives eight

    def __init__(self, items: Any, spill: Spill, total: float, unit: str = "rows") -> None:
        self._items, self._spill, self._total, self._unit = items, spill, total, unit

    @classmethod
    def of(cls, stored: list[tuple[Stored, int]], spill: Spill, unit: str) -> "Streamed":
        return cls(stored, spill, sum(count for _, count in stored), unit).map(Stored.load)

    def _each(self, task: Step) -> Generator[Counted, None, None]:
        steps = (*self.steps, task)
        results = map_lazily(lambda item: (through(steps, item[0]), item[1]), self._items)
        bar = Progress("A pass over the data", self._total, self._unit)
        with serial_blas, closing(results), bar:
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

    def last_use(self) -> "Streamed":
        return self._with(_items=(self._items.pop(0) for _ in range(len(self._items))))

    def grouped(self, size: float, join: Callable[[list[Any]], Any]) -> "Streamed":
        runs = self._with(_items=_runs(self._items, size), steps=())
        return runs.map(lambda run: join([through(self.steps, part) for part in run]))

    @staticmethod
    def thin(every: int, block: "Block") -> "Block":
        """Scattered rows would touch every page. Blocks are many, so runs still cover the input."""
        length = -(-block.design.n_rows // every)
        start = (block.design.n_rows - length) // 2
        return block.take(slice(start, start + length))


def _runs(items: Iterable[tuple[Stored, int]], size: float) -> Iterator[Counted]:
    run: list[Stored] = []
    n_rows = 0
    for stored, count in items:
        if run and sum(own.size for own in run) + stored.size > size:
            yield run, n_rows
            run, n_rows = [], 0
        run, n_rows = [*run, stored], n_rows + count
    yield run, n_rows
