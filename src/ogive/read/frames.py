"""Data that is already in memory, as Arrow columns."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import spell
from ogive.read.table import check_named_once, check_width, plain_columns, unique_names


def frame_columns(data: Any, wanted: Collection[str]) -> dict[str, arrow.Array]:
    """Columns of a frame, a dict of columns or of cells, a list of dicts, or a list of values."""
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "collect"):
        data = data.collect()
    if library == "dask":  # for the few uses that need all rows at once
        data, library = data.compute(), "pandas"
    if getattr(data, "ndim", 0) == 2 and library in ("pandas", "geopandas"):
        check_named_once(data, wanted)
        return _columns(list(data.items()))
    if (
        library == "pandas"
        and wanted
        and all(name in getattr(data, "index", ()) for name in wanted)
    ):
        data = data.to_dict()  # one row of a frame
    if isinstance(data, Mapping):
        # np.ndim would copy a list of strings, with each padded to the longest.
        is_row = all(not isinstance(v, list | tuple) and np.ndim(v) == 0 for v in data.values())
        return record_columns([data]) if is_row else _columns(list(data.items()))
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        try:
            # Polars' stream has string views inside lists, of which Arrow cannot take rows.
            return plain_columns(data.to_arrow() if library == "polars" else pa.table(data))
        except pa.ArrowException as error:
            raise InputError(f"the frame has a column that Arrow cannot hold: {error}") from None
    if isinstance(data, pa.RecordBatchReader):
        return plain_columns(data.read_all())
    if isinstance(data, Sequence) and (not data or isinstance(data[0], Mapping)):
        return record_columns(data) if data else {name: pa.nulls(0) for name in wanted}
    if (
        isinstance(data, Sequence | pa.Array | pa.ChunkedArray)
        or len(getattr(data, "shape", ())) == 1
    ):
        if len(wanted) == 1:
            return _columns([(*wanted, data)])
        raise InputError("a list of values serves a model of one column; give dicts or a frame")
    raise InputError(
        f"a {type(data).__name__} has no named columns; give a path, a frame, a dict of columns "
        "or a list of dicts (arrays go to LogisticRegression and LinearRegression)"
    )


def record_columns(records: Sequence[Any]) -> dict[str, arrow.Array]:
    """Columns of a list of dicts. A key that a record lacks is a missing value."""
    rows = flat_records(records)
    names = dict.fromkeys(chain.from_iterable(rows))
    return _columns([(name, [row.get(name) for row in rows]) for name in names])


def flat_records(records: Sequence[Any]) -> list[dict[str, Any]]:
    """Nested keys are joined by points. Keys that differ by row would make the table quadratic."""
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f"record {row + 1} is a {type(record).__name__}, not named values")
    rows = [dict(_flat(record)) for record in records]
    keys, widest = len(set().union(*rows)), max(map(len, rows), default=0)
    if keys > max(1000, 50 * widest):
        raise InputError(
            f"{len(rows):,} records have {keys:,} different keys, and none has over {widest}: "
            "give such keys as the values of a column, or as LIBSVM pairs"
        )
    return rows


def _flat(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _columns(items: list[tuple[Any, Any]]) -> dict[str, arrow.Array]:
    check_width(len(items))
    names, arrays = unique_names(name for name, _ in items), [_array(v) for _, v in items]
    if len({*map(len, arrays)}) > 1:
        sizes = ", ".join(f"{name!r} {len(a)}" for name, a in zip(names, arrays, strict=True))
        raise InputError(f"the columns differ in length: {sizes}")
    return plain_columns(pa.table(arrays, names=names))


def _array(values: Any) -> arrow.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if "pandas" not in sys.modules and (array := _without_pandas(values)) is not None:
        return array
    try:
        array = pa.array(values, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType) and not (
            pa.types.is_dictionary(array.type)
            and isinstance(array.type.value_type, pa.BaseExtensionType)
        ):
            return array
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        pass
    # Mixed types, periods and intervals are read as their text, like the cells of a file.
    return arrow.from_strings([v if isinstance(v, str) else spell(v) for v in values])


def _without_pandas(values: Any) -> arrow.Array | None:
    """Plain strings, or numbers with no gap. `pa.array` would load pandas, which outweighs them."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "U":
        values = values.tolist()
    if type(values) is list:
        kinds = set(map(type, values))
        if kinds == {str}:
            return arrow.from_strings(values)
        if kinds not in ({int}, {float}) or (kinds == {int} and max(map(abs, values)) >= 2**63):
            return None
        values = np.array(values)
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype in (np.int64, np.float64):
        return None if np.isnan(values).any() else arrow.from_numpy(values)
    return None
