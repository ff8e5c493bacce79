"""How much memory this process may really use."""

from contextlib import suppress
from pathlib import Path

from ogive.errors import TooLargeError

_ALWAYS_THERE = 2**28  # asking the system costs more than a small fit
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """The least of free memory, the container's limit and the address-space limit."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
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
            f"and {available / 1e9:,.1f} GB is available"
        )
