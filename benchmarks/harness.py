"""The registry of rows, and the rules by which everyone is timed."""

import functools
import os
import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ROWS: dict[str, Callable] = {}
# Whole processes, ours and the peer's, run in the project's own environment, as a user's would.
PYTHON = os.environ.get("OGIVE_PYTHON", sys.executable)
GAP = 1e-6
TOLERANCES = tuple(10.0 ** (-k / 2) for k in range(2, 25))


class Result(NamedTuple):
    """Seconds for ogive and for each peer. `floor` is the least that the hardware allows."""

    work: str
    target: float
    ours: float
    peers: dict[str, float]
    floor: float | None = None
    note: str = ""


def row(name):
    """Register a function that returns a Result, or yields several."""

    def register(function):
        ROWS[name] = function
        return function

    return register


def timed(call):
    started = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = call()
    return time.perf_counter() - started, result


def best_time(call, budget=1.0):
    """The least time of as many calls as fit the budget. The first may compile: make it twice."""
    time.sleep(0.15)  # idle BLAS and OpenMP threads spin for a while after a peer's call
    times = [timed(call)[0]]
    while sum(times) < budget and len(times) < 2000:
        times.append(timed(call)[0])
    return min(times)


def time_to_answer(fit, excess, give_up=np.inf):
    """Seconds for `fit(tol)` at the loosest tolerance whose `excess(model)` is within GAP.

    Infinite if no tolerance gets there before a fit takes `give_up` seconds.
    """
    place = 0
    while place < len(TOLERANCES):
        seconds, model = timed(functools.partial(fit, TOLERANCES[place]))
        if place == 0 and give_up < seconds < give_up + 2:  # a first call also loads libraries
            seconds = timed(functools.partial(fit, TOLERANCES[place]))[0]
        if (gap := excess(model)) <= GAP:
            again = best_time(functools.partial(fit, TOLERANCES[place])) if seconds < 2 else seconds
            return min(seconds, again)
        if seconds > give_up:
            break
        # The gap goes with the square of the tolerance, so a wide one rules out the next few.
        place += 1 + int(np.log10(min(gap, 1) / GAP) // 3)
    return np.inf


def race(peers, excess):
    """`time_to_answer` for each peer, dropping one as soon as it is slower than the best."""
    times = {}
    for name, fit in peers.items():
        times[name] = time_to_answer(fit, excess, min(times.values(), default=120))
    return times


@functools.cache
def bandwidth():
    """Bytes a second that all cores read from memory."""
    matrix, ones = np.ones((100_000, 500)), np.ones(500)
    return matrix.nbytes / best_time(lambda: matrix @ ones, 0.3)


def passes_floor(X, passes):
    """Seconds to read X this many times."""
    size = X.data.nbytes + X.indices.nbytes if hasattr(X, "indices") else X.nbytes
    return passes * size / bandwidth()
