"""Run the rows whose names start with any argument, or all of them, and print a table."""

import importlib
import os
import pkgutil
import sys
from unittest import mock

import benchmarks
from benchmarks.data import Missing
from benchmarks.harness import ROWS, Result


def duration(seconds):
    if seconds is None or seconds < 1e-7:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def line(name, result):
    peer = min(result.peers, key=result.peers.get)
    ratio = result.peers[peer] / result.ours
    target = f"{result.target:g}x" if result.target else ""
    target += ", missed" if ratio < result.target else ""
    cells = [name, result.work, duration(result.ours), duration(result.floor), peer]
    cells += [duration(result.peers[peer]), f"**{ratio:.1f}x**", target, result.note]
    return f"| {' | '.join(cells)} |"


def main(prefixes):
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"benchmarks.{module.name}")
    names = [name for name in ROWS if name.startswith(tuple(prefixes) or "")]
    if not names:
        sys.exit(f"no such row; the rows are: {', '.join(ROWS)}")
    print("| row | work | ogive | floor | fastest peer | its time | ratio | target | note |")
    print("| --- " * 9 + "|")
    for name in names:
        try:
            with mock.patch.dict(os.environ):  # Dask and adelie leave thread limits there
                results = ROWS[name]()
                for result in [results] if isinstance(results, Result) else results:
                    print(line(name, result), flush=True)
        except (Missing, ModuleNotFoundError) as reason:
            print(f"{name} was skipped: {reason}", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
