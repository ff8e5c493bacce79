"""Rows on disk or on a cluster. Every part must be read by the same kinds and states."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ogive.core.memory import require_bytes
from ogive.encode.kinds import kind_of
from ogive.encode.number import Number
from ogive.errors import InputError
from ogive.inference.inputs.frames import FormulaEncoder
from ogive.inference.inputs.rows import Rows, either, gaps_in
from ogive.inference.inputs.variables import Variables
from ogive.read.cells import quote
from ogive.read.table import Notes, Table
from ogive.sources.collections import within_partition
from ogive.sources.parts import Parts
from ogive.sources.sampling import joined, sampler
from ogive.sources.tables import Tables


def table_parts(encoder: FormulaEncoder, tables: Tables, sides: Mapping[str, Any]) -> Parts:
    """Parts of `Rows`. A sample of all parts decides the kinds, and whole columns the states."""
    if not all(isinstance(side, str) for side in sides.values()):
        raise InputError("for data that is not in memory, give the names of columns, not arrays")
    head = replace(tables.head, notes=Notes())
    encoder.parse(head, list(sides.values()))
    names = head.find([*encoder.kinds, *sides.values()])
    kinds = [kind_of(head, name) for name, kind in encoder.kinds.items() if kind is None]
    numbers = head.find(k.name for k in kinds if isinstance(k, Number) and k.decimal != ",")
    numbers = [name for name in numbers if name != head.lookup(sides.get("cluster", ""))]
    parts, samples = tables.parts(names, numbers).keep(partial(_narrowed, names, sampler(tables)))
    encoder.note_dependence(encoder.read(joined(samples, head), None, sides))
    encoder.require_row_by_row("rows that are read a part at a time", labelled=True)
    for part in filter(lambda part: part.state, encoder.formula.expressions()):
        require_bytes(100 * tables.n_rows * len(part.names), f"the state of {quote(part.text)}")
        whole = joined(parts.fold(partial(_columns, head.find(part.names))), head)
        variables = encoder.variables(Variables(whole, (), whole.options), [part])
        part.state.clear()
        part.evaluate(variables, either(*(gaps_in(v, k, whole) for k, v in variables.items())))
    return parts.map(partial(encoder.read, y=None, sides=sides))


def _narrowed(names: list[str], sampled: Any, table: Table) -> tuple[Table | None, list[Table]]:
    if not len(table):
        return None, []
    columns = {name: table[name] for name in names}
    for name, cells in columns.items():
        if pa.types.is_dictionary(kind := cells.type) and not table.from_file:
            # A frame's categories keep their order, which decides the reference level.
            columns[name] = cells.cast(pa.dictionary(kind.index_type, kind.value_type, True))
    narrow = replace(table, columns=columns)
    return narrow, [sampled(narrow)]


def _columns(names: list[str], table: Table) -> list[Table]:
    return [replace(table, columns={name: table[name] for name in names})]


def read_partition(encoder: Any, part: Any) -> Rows:
    if not part.X.shape[0]:
        return Rows({}, {}, np.arange(0), Notes())
    sides = dict(part.sides)
    with within_partition(part.number):
        return encoder.read(part.X, sides.pop("y"), sides)
