"""A sample of the rows of a table in parts, chosen by their places."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ogive.read import arrow
from ogive.read.source import concatenate
from ogive.read.table import Notes, Table
from ogive.sources.tables import Tables, footprint

_SAMPLE_ROWS = 500, 8000  # the least and the most


def chances(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """A number in [0, 1) for each integer key, as if at random: SplitMix64's mixing."""
    bits = (keys.astype(np.uint64) + np.uint64(seed << 40 & 2**64 - 1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return (bits >> np.uint64(11)) * 2.0**-53


def sampler(tables: Tables) -> Callable[[Table], Table]:
    """Takes a part's share of a sample of all rows: at least its first row."""
    size = np.clip(5e7 * len(tables.head) / footprint(tables.head), *_SAMPLE_ROWS)
    return partial(_sample, size, tables.n_rows)


def _sample(size: float, expected: float, table: Table) -> Table:
    """Rows beyond those expected are taken ever more thinly, so the sample stays small."""
    places = table.row_numbers()
    chosen = chances(places, 1 << 20) < size / max(expected, places[-1])
    chosen[:1] = True
    return table.take(np.flatnonzero(chosen))


def joined(samples: list[Table], head: Table) -> Table:
    """Some rows of each part, as one table that still knows their places."""
    positions = np.concatenate([sample.row_numbers() for sample in samples])
    table = concatenate(samples)
    columns = {name: arrow.whole(column) for name, column in table.columns.items()}
    for name in filter(lambda name: arrow.is_text(head[name]), columns.keys() & head.columns):
        columns[name] = columns[name].cast(pa.large_string())  # some came as floats
    return replace(table, columns=columns, positions=positions, notes=Notes())
