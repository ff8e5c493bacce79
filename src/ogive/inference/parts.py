"""Inference's rows from parts, on disk or on a cluster.

An encoder learns its levels and the response's kind from the rows that it first reads. So it is
given a few witnesses: rows that between them show all that the whole input would.
"""

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ogive.core.block import Block
from ogive.core.memory import require_bytes
from ogive.encode.category import Lookup, group_levels
from ogive.encode.column import merge
from ogive.encode.kinds import as_date, kind_of
from ogive.encode.number import Number
from ogive.errors import InputError
from ogive.inference.encoders import ArrayEncoder, Encoder, FormulaEncoder, NoRowsError, Rows
from ogive.inference.formula import Expression, Labels, Numbers, Value
from ogive.inference.matrix import check_width
from ogive.inference.response import Response, Sample
from ogive.inference.variables import Variables, as_labels, either, gaps
from ogive.read.cells import quote, spell
from ogive.read.table import Notes, Table
from ogive.sources.base import Source
from ogive.sources.cluster import computed
from ogive.sources.collections import partitions, within_partition
from ogive.sources.parts import PartedSource, Parts
from ogive.sources.tables import Tables, joined, sampler

_OF_CLASSES = ("softmax", "multinomial")


class Data(NamedTuple):
    """`groups` are the rows of `source` with their clusters' codes as a second target."""

    response: Response
    source: Source
    sample: Sample
    groups: Source | None
    n_clusters: int | None
    n_incomplete: int
    n_weightless: int
    notes: Notes


class _Seen(NamedTuple):
    witnesses: Any
    clusters: Counter[str]
    n_incomplete: int
    n_weightless: int
    notes: Notes


def read_tables(
    encoder: FormulaEncoder, tables: Tables, sides: Mapping[str, Any], loss: Any, frequency: bool
) -> Data:
    if not all(isinstance(side, str) for side in sides.values()):
        raise InputError("for data that is not in memory, give the names of columns, not arrays")
    parts, sample, notes = _put_aside(encoder, tables, sides)
    scout = _scout(encoder, sample, parts, tables.n_rows)
    look = partial(_look, scout, sides, loss in _OF_CLASSES)
    fewer = partial(_fewer, look, sample.take(np.arange(1)))
    parts, seen = parts.last_use().keep(look, partial(_merge_seen, fewer))
    if seen.witnesses is None:
        raise InputError("no row is left: each has a gap, a weight of 0 or an undefined term")
    examples = joined([seen.witnesses, look(sample)[0] or seen.witnesses], sample)
    rows = encoder.read(examples, None, sides, labelled=True)
    read = partial(_read_table, encoder, sides)
    return _data(
        encoder, rows, parts, read, seen._replace(notes=notes + seen.notes), loss, frequency
    )


def _put_aside(
    encoder: FormulaEncoder, tables: Tables, sides: Mapping[str, str]
) -> tuple[Parts, Table, Notes]:
    """The columns that the model uses, and a sample of their rows."""
    head = tables.head
    encoder.parse(head, list(sides.values()))
    terms = _expressions(encoder)
    names = head.find([*(name for term in terms for name in term.names), *sides.values()])
    labels = [name for term in terms if term.wants_labels for name in term.names]
    labels = head.find([*labels, *filter(None, [sides.get("cluster")])])
    kinds = [kind_of(replace(head, notes=Notes()), name) for name in {*names} - {*labels}]
    numbers = [kind.name for kind in kinds if isinstance(kind, Number) and kind.decimal != ","]
    task = partial(_narrowed, names, sampler(tables))
    parts, (samples, notes) = tables.parts(names, numbers).keep(task)
    return parts, joined(samples, head), notes


def _expressions(encoder: FormulaEncoder) -> list[Expression]:
    return [*encoder.formula.expressions.values(), encoder.formula.response]


def _narrowed(names: list[str], sampled: Any, table: Table) -> tuple[Table | None, Any]:
    if not len(table):
        return None, ([], table.notes)
    columns = {name: table[name] for name in names}
    for name, cells in columns.items():
        if pa.types.is_dictionary(kind := cells.type) and not table.from_file:
            # A frame's categories keep their order, which decides the reference level.
            columns[name] = cells.cast(pa.dictionary(kind.index_type, kind.value_type, True))
    narrow = replace(table, columns=columns, notes=Notes())
    return narrow, ([sampled(narrow)], table.notes)


def _scout(encoder: FormulaEncoder, sample: Table, parts: Parts, n_rows: float) -> FormulaEncoder:
    """An encoder that knows the columns' roles and the transforms' states, but no levels."""
    scout, terms = copy.copy(encoder), _expressions(encoder)
    variables = scout.variables(Variables(sample, (), sample.options), terms)
    scout.roles = {
        n: role if isinstance(role, str) else "labels" for n, role in scout.roles.items()
    }
    scout.learns_levels = False
    for name in (name for name, role in scout.roles.items() if role == "dates"):
        scout.day_first[name] = as_date(sample, sample.find([name])[0]).day_first
    for term in (term for term in terms if term.code):
        _check_row_by_row(term, variables)
        if term.state:
            require_bytes(100 * n_rows * len(term.names), f"the state of {quote(term.text)}")
            pieces = parts.fold(partial(_columns, scout, term), merge)
            whole = {name: np.concatenate(own) for name, own in pieces.items()}
            whole |= {name: as_labels(own) for name, own in whole.items() if own.dtype == object}
            term.state.clear()
            term.evaluate(whole, either(*(gaps(own, name) for name, own in whole.items())))
    return scout


def _columns(scout: FormulaEncoder, term: Expression, table: Table) -> dict[str, Any]:
    variables = scout.variables(Variables(replace(table, notes=Notes()), (), table.options), [term])
    return {name: (np.asarray(variables[name]),) for name in term.names}


def _check_row_by_row(term: Expression, variables: Mapping[str, Any]) -> None:
    missing = either(*(gaps(variables[name], name) for name in term.names))
    rows = np.arange(len(variables[term.names[0]])) if missing is None else np.flatnonzero(~missing)
    if len(rows) < 2:
        return
    half = np.arange(len(rows) // 2, len(rows))
    whole = term.evaluate({name: variables[name][rows] for name in term.names}).take(half)
    alone = term.evaluate({name: variables[name][rows[half]] for name in term.names})
    if isinstance(whole, Numbers) and isinstance(alone, Numbers):
        same = np.allclose(whole.columns, alone.columns, rtol=1e-12, atol=0, equal_nan=True)
    else:
        same = list(map(spell, whole[0])) == list(map(spell, alone[0]))
    if not same:
        raise InputError(
            f"{quote(term.text)} depends on other rows, and these are read a part at a time: "
            "use center(), scale() or a number, or make it a column beforehand"
        )


@contextmanager
def _locally(table: Table) -> Iterator[Table]:
    """The part as an input of its own. What is said of its rows gets their true numbers."""

    def renumbered(text: str) -> str:
        places = table.row_numbers()
        return re.sub(
            r"(?<=data row )\d+(?!.*data row)", lambda n: str(places[int(n[0]) - 1] + 1), text
        )

    local = replace(table, positions=None, notes=Notes())
    try:
        yield local
    except NoRowsError:
        raise
    except InputError as error:
        raise InputError(renumbered(str(error))) from None
    local.notes.faults = {k: (n, renumbered(at)) for k, (n, at) in local.notes.faults.items()}


def _look(
    scout: FormulaEncoder, sides: Mapping[str, str], every_value: bool, table: Table
) -> tuple[Table | None, _Seen]:
    """The usable rows, and what they show."""
    try:
        with _locally(table) as local:
            rows = scout.read(local, None, sides, labelled=True)
    except NoRowsError as error:
        return None, _Seen(
            None, Counter(), len(table) - error.n_weightless, error.n_weightless, Notes()
        )
    labels = {n: own for n, own in rows.variables.items() if isinstance(own, pd.Categorical)}
    labels |= {text: own.values for text, own in rows.values.items() if isinstance(own, Labels)}
    chosen = [_telling(rows.response, every_value)]
    for name, own in labels.items():
        chosen.append(np.unique(own.codes, return_index=True)[1])
        check_width(len(chosen[-1]) - 1, name)
    usable = table if len(rows.positions) == len(table) else table.take(rows.positions)
    return usable, _seen(usable.take(np.unique(np.concatenate(chosen))), rows)


def _seen(witnesses: Any, rows: Rows) -> _Seen:
    clusters = rows.sides.get("cluster")
    counts = Counter(() if clusters is None else map(spell, clusters.unique()))
    return _Seen(witnesses, counts, rows.n_incomplete, rows.n_weightless, rows.notes)


def _telling(response: Value | None, every_value: bool) -> np.ndarray:
    """Rows with each class, or else with the least, the greatest and one other number."""
    assert response is not None
    y = response.values.codes if isinstance(response, Labels) else response.columns[0]
    if every_value or isinstance(response, Labels):
        rows = np.unique(y, return_index=True)[1]
        check_width(len(rows) - 1, "the response")
        return rows
    return np.array([y.argmin(), y.argmax(), ((y > y.min()) & (y < y.max())).argmax()])


def _fewer(look: Callable[[Table], Any], like: Table, left: Table, right: Table) -> Table:
    return look(joined([left, right], like))[1].witnesses


def _merge_seen(fewer: Callable[[Any, Any], Any], left: _Seen, right: _Seen) -> _Seen:
    both = [seen.witnesses for seen in (left, right) if seen.witnesses is not None]
    witnesses = fewer(*both) if len(both) == 2 else next(iter(both), None)
    return _Seen(witnesses, *map(merge, left[1:], right[1:]))


def _read_table(encoder: Encoder, sides: Mapping[str, str], use: Any, table: Table) -> Any:
    with _locally(table) as local:
        block, sample = use(encoder.read(local, None, sides, labelled=True))
    marks = (*sample.fingerprint[:-1], float(table.row_numbers().sum()))
    return block, sample._replace(fingerprint=marks)


@contextmanager
def read_arrays(
    encoder: ArrayEncoder, X: Any, y: Any, sides: Mapping[str, Any], loss: Any, frequency: bool
) -> Iterator[Data]:
    """A Dask array or frame of numbers, and its y."""
    if y is None:
        raise InputError("a model of arrays needs y as well as X")
    encoder.learn(list(map(str, getattr(X, "columns", ()))), X.shape[1])
    with computed(partitions(X, y=y, **sides)) as parts:
        parts = parts.map(_partition)
        every_value = loss in _OF_CLASSES
        parts, seen = parts.keep(
            partial(_look_at, encoder, every_value), partial(_merge_seen, _both)
        )
        if seen.witnesses is None:
            raise InputError("no row is left: there is none with a weight")
        rows = encoder.read(np.zeros((len(seen.witnesses), X.shape[1])), seen.witnesses, {}, True)
        yield _data(encoder, rows, parts, partial(_read_partition, encoder), seen, loss, frequency)


def _partition(part: Any) -> Any:
    sides = dict(part.sides)
    return part.number, part.X, sides.pop("y"), sides


def _look_at(encoder: Encoder, every_value: bool, part: Any) -> tuple[Any, _Seen]:
    if not part[1].shape[0]:
        return None, _Seen(None, Counter(), 0, 0, Notes())
    with within_partition(part[0]):
        try:
            rows = encoder.read(part[1], part[2], part[3], labelled=True)
        except NoRowsError as error:
            return None, _Seen(None, Counter(), 0, error.n_weightless, Notes())
    return part, _seen(part[2][rows.positions[_telling(rows.response, every_value)]], rows)


def _both(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.concatenate([left, right])


def _read_partition(encoder: Encoder, use: Any, part: Any) -> Any:
    with within_partition(part[0]):
        return use(encoder.read(part[1], part[2], part[3], labelled=True))


def _data(
    encoder: Encoder, examples: Rows, parts: Parts, read: Any, seen: _Seen,
    loss: Any, frequency: bool,
) -> Data:  # fmt: skip
    assert examples.response is not None
    response = Response.of(encoder.response, examples.response, loss)
    clusters = Lookup(list(group_levels(seen.clusters))) if seen.clusters else None
    task = partial(read, partial(_block, response, frequency, clusters))
    blocks, sample = parts.last_use().keep(task, _merge_samples)
    source, groups, count = PartedSource(blocks), None, None
    if clusters:
        groups, source, count = source, source.derive(_without_clusters), len(clusters.exact)
    return Data(response, source, sample, groups, count, *seen[2:])


def _block(
    response: Response, frequency: bool, clusters: Lookup | None, rows: Rows
) -> tuple[Block, Sample]:
    block, sample = response.block(rows, frequency)
    if clusters:
        own = rows.sides["cluster"]
        codes = np.array([clusters.code(level) for level in own.categories])[own.codes]
        block = Block(block.design, np.c_[block.targets, codes], block.given_weights, block.offset)
    return block, sample


def _without_clusters(block: Block) -> Block:
    return Block(block.design, block.targets[:, :1], block.given_weights, block.offset)


def _merge_samples(left: Sample, right: Sample) -> Sample:
    return Sample(
        left.n + right.n, left.constant + right.constant, left.saturated + right.saturated,
        left.has_likelihood and right.has_likelihood,
        tuple(np.add(left.fingerprint, right.fingerprint).tolist()),
    )  # fmt: skip
