"""One pool of threads for kernels that release the GIL, with results merged in a fixed order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from ogive.errors import InputError

MAX_THREADS = 32  # passes are bound by memory bandwidth well before this

# Read once, as OpenMP does: starting a Dask cluster sets it to 1 in this process too.
_ASKED = os.environ.get("OMP_NUM_THREADS", "")
_limit: ContextVar[int | None] = ContextVar("thread limit", default=None)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="ogive")


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs: its pool would fight ours for the cores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.counts: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.counts = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                for library, count in zip(_blas_libraries(), self.counts, strict=True):
                    library.set_num_threads(count)


serial_blas = _SerialBlas()


def _after_fork() -> None:
    _pool.cache_clear()  # threads do not survive a fork
    serial_blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count() -> int:
    """The limit in force, else OMP_NUM_THREADS (joblib sets it in its workers), else all cores."""
    if limit := _limit.get():
        return limit
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(_ASKED) if _ASKED.isdigit() and int(_ASKED) else cores or 1, MAX_THREADS)


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Use at most `count` threads inside the block. None or a negative count sets no limit."""
    if count == 0:
        raise InputError("the number of threads cannot be 0")
    token = _limit.set(min(count, MAX_THREADS) if count and count > 0 else _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def reduce_ordered[Item](
    task: Callable[[Item], Any], items: Sequence[Item], merge: Callable[[Any, Any], Any]
) -> Any:
    """Fold `task(item)` from the left, so that rounding does not depend on the thread count."""
    if len(items) == 1:
        return task(items[0])
    lock = threading.Lock()
    waiting = list(reversed(range(len(items))))
    finished: dict[int, Any] = {}
    total, merged = None, 0

    def work() -> None:
        nonlocal total, merged
        try:
            with threads(1):  # a task that maps again keeps to its own thread
                while True:
                    with lock:
                        if not waiting:
                            return
                        index = waiting.pop()
                    finished[index] = task(items[index])
                    with lock:
                        while merged in finished:
                            part = finished.pop(merged)
                            total = merge(total, part) if merged else part
                            merged += 1
        finally:
            with lock:
                waiting.clear()  # after an error or Ctrl-C, no further task starts

    extra = min(thread_count(), len(items)) - 1
    workers = [_pool().submit(copy_context().run, work) for _ in range(extra)]
    try:
        work()
    finally:
        for worker in workers:
            if not worker.cancel():
                worker.result()
    return total


def map_ordered[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """`[task(item) for item in items]`, on the pool."""
    return reduce_ordered(lambda item: [task(item)], items, list.__iadd__) if len(items) else []


def map_lazily[Item, Result](
    task: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """`map(task, items)` on the pool, with no more items under way than one over the threads."""
    if (count := thread_count()) == 1:
        yield from map(task, items)
        return

    def alone(item: Item) -> Result:
        with threads(1):
            return task(item)

    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(_pool().submit(copy_context().run, alone, item))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in [future for future in pending if not future.cancel()]:
            future.exception()  # no task outlives the files that it uses


def row_slices(n_rows: int, work: float, result_size: int = 0) -> list[slice]:
    """Cut rows into equal blocks, by the job's shape and never by the thread count.

    `work` counts elements visited. Each block must repay waking a thread, and merging a result
    of `result_size` elements.
    """
    if work < 6e5:
        return [slice(0, n_rows)]
    most = min(work / 3e5, max(8, work / 3e6), n_rows, 256)
    most = min(most, max(work / (40 * result_size + 1), min(2, work / (3 * result_size + 1))))
    count = 1 << max(int(most), 1).bit_length() - 1  # a power of two divides evenly among cores
    return [slice(n_rows * k // count, n_rows * (k + 1) // count) for k in range(count)]
