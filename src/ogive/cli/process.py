"""The `ogive` process. Imports and the exit would take longer than most fits, so both are cut."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import LazyLoader, find_spec, module_from_spec
from threading import Thread

from ogive.cli import main


def run() -> None:
    codes: list[int] = []
    atexit.register(_leave, codes)  # registered first, so it runs after all other clean-up
    codes.append(main(importing=_quick_imports))
    sys.exit(codes[0])


def _leave(codes: list[int]) -> None:
    """Freeing every module object by object takes 0.1 s, and the system does it at once."""
    if codes:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(codes[0])


@contextmanager
def _quick_imports() -> Iterator[None]:
    gc.disable()  # imports make many objects and no garbage
    import chardet
    import numpy

    # Its first call unpacks its tables, which another core can do meanwhile.
    Thread(target=chardet.detect, args=[b"a,b"], daemon=True).start()
    # SciPy's `from numpy import *` would load these, though nothing here uses them.
    for name in ("f2py", "testing", "polynomial"):
        spec = None if f"numpy.{name}" in sys.modules else find_spec(f"numpy.{name}")
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            sys.modules[spec.name] = vars(numpy)[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])
    from numba.core import entrypoints

    # Numba would search all installed packages for extensions, and import those it finds.
    entrypoints._already_initialized = True
    yield
    gc.freeze()
    gc.enable()
