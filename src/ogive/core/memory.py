"""How much memory this process may really use."""

import ctypes
import numbers
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ogive.errors import InputError, TooLargeError

MAX_CLASSES = 30_000  # more are amounts or ids, given as classes by mistake
_ALWAYS_THERE = 2**28  # asking the system costs more than a small fit
_WORTH_RETURNING = 2**24
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_M_ARENA_MAX = -8
_SIZE = re.compile(r"(?i)\s*(\d+\.?\d*|\.\d+)\s*([kmgt])(i?)b?\s*")

_budget: ContextVar[float | None] = ContextVar("memory budget", default=None)


@contextmanager
def budget(memory: Any) -> Iterator[None]:
    """Inside the block, the whole process may use this much: bytes, or such as "1GB"."""
    if isinstance(memory, str) and (found := _SIZE.fullmatch(memory)):
        memory = float(found[1]) * (1024 if found[3] else 1000) ** "_kmgt".index(found[2].lower())
    elif isinstance(memory, str) and memory.isdecimal():
        memory = int(memory)
    if memory is not None and not (isinstance(memory, numbers.Real) and float(memory) > 0):
        raise InputError(f"memory must be a size such as 500MB, 1.5GB or 2GiB, not {memory!r}")
    token = _budget.set(_budget.get() if memory is None else float(memory))
    try:
        yield
    finally:
        _budget.reset(token)


@contextmanager
def one_heap() -> Iterator[None]:
    """Arrow's allocator and glibc's each keep freed memory for every thread, beyond `give_back`."""
    import pyarrow

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    usual = pyarrow.default_memory_pool()
    pyarrow.set_memory_pool(pyarrow.system_memory_pool())
    try:
        yield
    finally:
        pyarrow.set_memory_pool(usual)


def give_back() -> None:
    """Return freed memory to the system. Allocators hold on to it, and it counts as used."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":  # NumPy's, which Arrow trims only if it is its default
        ctypes.CDLL(None).malloc_trim(0)


def give_back_after(used: float) -> None:
    """`give_back`, if a step on this many bytes has ended. After small ones it only costs time."""
    if used > _WORTH_RETURNING:
        give_back()


def mind_budget() -> None:
    """`give_back`, if the process is near its budget."""
    if given := _budget.get():
        import psutil

        if psutil.Process().memory_info().rss > 0.7 * given:
            give_back()


def fits(needed: float) -> bool:
    return (needed <= _ALWAYS_THERE and not _budget.get()) or needed <= available_bytes()


def available_bytes() -> int:
    """The least of free memory and what the budget, container and address space leave."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if given := _budget.get():
        room.append(min(given, 2**62) - used.rss)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or it says "max"
            room.append(int(Path(path).read_text()) - used.rss)
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - used.vms)
    return int(min(room))


def require_bytes(needed: float, purpose: str) -> None:
    """Refuse a job before it allocates more than there is."""
    if needed > _ALWAYS_THERE and needed > (available := available_bytes()):
        raise TooLargeError(
            f"{purpose} needs {needed / 1e9:,.1f} GB of memory, "
            f"and {max(available, 0) / 1e9:,.1f} GB is available"
        )
