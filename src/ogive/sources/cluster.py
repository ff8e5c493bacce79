"""Parts on the workers of a Dask cluster. Dask schedules, moves and, if a worker dies, redoes."""

import copy
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial, reduce
from itertools import compress
from operator import itemgetter
from typing import Any
from uuid import uuid4

from ogive.core.parallel import serial_blas, thread_count, threads
from ogive.errors import InputError, OgiveError
from ogive.sources.base import Merge, add
from ogive.sources.disk import Streamed
from ogive.sources.parts import Parts, Step, through
from ogive.sources.spill import Spill

FAN_IN = 8  # results merged by one task, and the most that come back
_INLINE_BYTES = 2**14  # a larger job is sent once to each worker, not once with each task


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Inside the block, Dask's work goes to the scheduler at this address, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'dask[complete]'") from None
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield


@contextmanager
def computed(pieces: Sequence[Any]) -> Iterator[Parts]:
    """Delayed parts, computed once: on the current cluster or, with none, onto the local disk."""
    import dask

    if client := _current_client():
        yield Scattered(client, client.compute([dask.delayed(Held)(piece) for piece in pieces]))
        return
    with closing(Spill()) as spill:
        stored = [dask.delayed(spill.store, pure=False)(piece) for piece in pieces]
        stored = dask.compute(*stored, scheduler="threads", num_workers=thread_count())
        yield Streamed.of([(place, 1) for place in stored], spill, "partitions")


def _current_client() -> Any:
    try:
        return "distributed" in sys.modules and sys.modules["distributed"].get_client()
    except ValueError:
        return None


class Held:
    """A part on a worker. It tells its size, by which Dask decides what to spill and to move."""

    def __init__(self, part: Any) -> None:
        self.part = part

    def __sizeof__(self) -> int:
        import cloudpickle

        buffers: list[pickle.PickleBuffer] = []
        rest = cloudpickle.dumps(self.part, 5, buffer_callback=buffers.append)
        return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


class Scattered(Parts):
    round_cost = 3e7  # a trip through the scheduler

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self._client, self._futures, self._is_last = client, futures, False

    def fold(self, task: Step, merge: Merge = add) -> Any:
        return self._merged(self._each(_visit, task), merge)

    def results(self, task: Step) -> Iterator[Any]:
        pending = self._each(_visit, task)[::-1]
        while pending:
            yield self._merged([pending.pop()], add)

    def keep(self, split: Step, merge: Merge = add) -> tuple["Scattered", Any]:
        pairs = self._each(_visit_and_hold, split)
        if self._is_last:  # Dask can make them again, if a worker dies
            self._futures.clear()
        filled, told = Scattered(self._client, pairs).fold(_told, partial(_merge_told, merge))
        return Scattered(self._client, list(compress(pairs, filled))).map(itemgetter(0)), told

    def last_use(self) -> "Scattered":
        return self._with(_is_last=True)

    def _each(self, visit: Callable[[bytes, Held], Any], task: Step) -> list[Any]:
        import cloudpickle

        job = cloudpickle.dumps((*self.steps, task))
        if len(job) > _INLINE_BYTES:
            with warnings.catch_warnings():  # `scatter` would be lost with a worker
                warnings.filterwarnings("ignore", "Sending large graph")
                job = self._map(bytes, [job])[0]
        return self._map(visit, [job] * len(self._futures), self._futures)

    def _map(self, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        return self._client.map(function, *arguments, key=f"ogive-{uuid4().hex}", pure=False)

    def _merged(self, results: list[Any], merge: Merge) -> Any:
        while len(results) > FAN_IN:
            groups = [results[start : start + FAN_IN] for start in range(0, len(results), FAN_IN)]
            results = self._map(partial(_merge_all, merge), groups)
        total = _merge_all(merge, self._client.gather(results))
        if isinstance(total, OgiveError):
            raise total
        return total


def _visit(job: bytes, held: Held) -> Any:
    """Bad input is a result, not a failure: the first in the order of the rows is reported."""
    if isinstance(held.part, OgiveError):
        return held.part
    try:
        with threads(1), serial_blas:  # Dask's own threads share out the cores
            return through(pickle.loads(job), held.part)
    except OgiveError as error:
        return error.with_traceback(None)


def _visit_and_hold(job: bytes, held: Held) -> Held:
    return Held(_visit(job, held))


def _told(pair: tuple[Any, Any]) -> tuple[list[bool], Any]:
    return [pair[0] is not None], pair[1]


def _merge_told(merge: Merge, left: Any, right: Any) -> Any:
    return left[0] + right[0], merge(left[1], right[1])


def _merge_all(merge: Merge, results: list[Any]) -> Any:
    for result in results:
        if isinstance(result, OgiveError):
            return result
    # A merge overwrites what it is given, and Dask may run a task again.
    return reduce(merge, copy.deepcopy(results))
