"""The `ogive` process. Imports and the exit would take longer than most fits, so both are cut."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import Any

# Libraries import these, and a command seldom calls them. Making every import lazy is not safe:
# Arrow and pandas then fail to load, and Numba registers its compiler's parts as it imports them.
_SELDOM_CALLED = (
    "scipy._lib._array_api",
    "scipy._external.array_api",
    "scipy.sparse.linalg",
    "asyncio",
    "narwhals",
)
# SciPy's `from numpy import *` would load these, and a starred import is never lazy.
_UNUSED = ("f2py", "testing", "polynomial")


def run() -> None:
    from ogive.cli import main

    # Each copy of OpenBLAS starts threads, which would spin for 0.1 s beside the imports.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    codes: list[int] = []
    atexit.register(_leave, codes)  # registered first, so it runs after all other clean-up
    codes.append(main())
    sys.exit(codes[0])


def _leave(codes: list[int]) -> None:
    """Freeing every module object by object takes 0.1 s, and the system does it at once."""
    if codes:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(codes[0])


@contextmanager
def importing() -> Iterator[None]:
    """For code that loads libraries, which makes many objects and no garbage."""
    gc.disable()
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(_can_wait)
        sys.set_lazy_imports("all")
    try:
        for name in _UNUSED:
            _defer(name)
        yield
    finally:
        if sys.version_info >= (3, 15):
            sys.set_lazy_imports("normal")
            sys.set_lazy_imports_filter(None)
        gc.freeze()
        gc.enable()
    if "numba" in sys.modules:
        _prepare_numba()


def _can_wait(importer: str | None, name: str, _: Any) -> bool:
    """An import that this refuses is made at once, even if its module declares it lazy."""
    importer = importer or ""
    return (
        name.startswith(_SELDOM_CALLED)
        or importer.partition(".")[0] in sys.stdlib_module_names
        or name in getattr(sys.modules.get(importer), "__lazy_modules__", ())
    )


def _defer(name: str) -> None:
    spec = None if f"numpy.{name}" in sys.modules else find_spec(f"numpy.{name}")
    if spec and spec.loader:
        spec.loader = LazyLoader(spec.loader)
        sys.modules[spec.name] = vars(sys.modules["numpy"])[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


@cache
def _prepare_numba() -> None:
    from numba.core import entrypoints, event

    class Notice(event.Listener):
        def on_start(self, _: Any) -> None:
            _say_compiling()

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Notice())
    # Numba would search all installed packages for extensions, and import those it finds.
    entrypoints._already_initialized = True


@cache
def _say_compiling() -> None:
    print("Compiling for this machine; later runs of this kind start at once.", file=sys.stderr)
