"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys

# A kernel contains the helpers it calls, so a change to any kernel source outdates all of them.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).digest()


class _Packing(CompileResultCacheImpl):
    def reduce(self, cres: Any) -> tuple[Any, ...]:
        # The last part lists the Python modules of every function that was compiled in, which may
        # be other packages' Numba extensions. Loading imports them, though no kernel calls Python.
        return (*super().reduce(cres)[:-1], ())


class _Cache(FunctionCache):
    _impl_class = _Packing

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (_SOURCES, os.environ.get("NUMBA_BOUNDSCHECK"))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole library, which machine code has no use for.
        rtsys.initialize(target_context)
        loaded = self._load_overload(sig, target_context)
        # Two processes that compile at once can file one signature under the other's name.
        return loaded if loaded is not None and loaded.signature.args == tuple(sig) else None


def _compiler(
    *, entry: bool, sums: bool, inline: bool = False, counted: bool = True
) -> Callable[[Any], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(  # type: ignore[call-overload]
            function,
            nogil=True,
            error_model="numpy",
            fastmath={"contract", "reassoc"} if sums else False,
            forceinline=inline,
            no_cfunc_wrapper=True,
            _nrt=counted,
            no_cpython_wrapper=not entry,
        )
        if entry:
            with suppress(RuntimeError):  # no writable folder: compile in each process
                compiled._cache = _Cache(function)
        return compiled

    return decorate


kernel = _compiler(entry=True, sums=False)
"""A function that Python calls. It releases the GIL and keeps IEEE arithmetic."""

summing_kernel = _compiler(entry=True, sums=True)
"""A kernel whose sums may be reordered, so that they vectorise."""

helper = _compiler(entry=False, sums=False)
"""A function that only kernels call; it compiles sooner without a Python entry."""

summing_helper = _compiler(entry=False, sums=True)
"""A helper whose sums may be reordered."""

formula = _compiler(entry=False, sums=False, inline=True)
"""A scalar helper that is always inlined: a loop with a call in it does not vectorise."""

bare_kernel = _compiler(entry=True, sums=False, counted=False)
"""A kernel that allocates nothing, and so need not count references to arrays in its loops."""

bare_helper = _compiler(entry=False, sums=False, inline=True, counted=False)
"""An inlined helper of such a kernel."""

bare_summing_helper = _compiler(entry=False, sums=True, counted=False)
"""A summing helper that allocates nothing."""

uint64: Any = np.uint64
"""An unsigned index needs no test for a negative one, so its loop can vectorise."""


def frozen(array: Any, dtype: Any = None) -> np.ndarray:
    """A contiguous read-only view: one array type for Numba, whether or not input is writable."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def aligned_zeros(n_rows: int, width: int, dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector or short row lies across two."""
    room = np.zeros(n_rows * width + 64 // np.dtype(dtype).itemsize, dtype)
    first = -room.ctypes.data % 64 // room.itemsize
    return room[first : first + n_rows * width].reshape(n_rows, width)
