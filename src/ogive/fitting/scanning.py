"""The one reading of a table in parts: its cells are parsed, put aside, and summed up.

Roles are guessed from the first rows, and a sample of all rows is taken on the way. Only if that
sample calls for other roles is the input read again.
"""

import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import astuple, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core.memory import MAX_CLASSES, available_bytes
from ogive.encode.category import Labels, group_levels
from ogive.encode.column import merge
from ogive.encode.encoder import Encoder
from ogive.encode.number import Number
from ogive.encode.roles import assign_roles
from ogive.encode.target import Target
from ogive.encode.text.census import Census
from ogive.errors import InputError
from ogive.fitting.packing import Packed
from ogive.fitting.rows import Asked, weighted_rows
from ogive.fitting.watching import Watch
from ogive.read import arrow
from ogive.read.cells import MISSING, fold, spell
from ogive.read.numbers import exact_numbers
from ogive.read.table import Notes, Table
from ogive.sources.parts import Parts
from ogive.sources.sampling import chances, joined, sampler
from ogive.sources.tables import Tables

_MOST_READINGS = 4
_NGRAM_BYTES = 240  # in a census, with the room to merge, rank and thin it


def lots_of(asked: Asked, table: Table) -> np.ndarray:
    """A number in [0, 1) for each row, by its place or its group. The lowest are held out."""
    if asked.groups is None:
        return chances(table.row_numbers(), asked.seed)
    labels, places = arrow.factorize(table[asked.groups])
    keys = [zlib.crc32(fold(spell(label)).encode(errors="replace")) for label in labels]
    return chances(np.array(keys), asked.seed)[places]


def held_out(asked: Asked, table: Table) -> Table:
    return replace(table.take(np.flatnonzero(lots_of(asked, table) < asked.share)), notes=Notes())


class Parsed(NamedTuple):
    """The rows of one part that are learned from."""

    values: dict[str, Any]
    target: Any
    weights: np.ndarray | None
    offset: np.ndarray | None
    lots: np.ndarray | None


class Scanned(NamedTuple):
    parts: Parts
    encoder: Encoder
    target: Target
    scans: list[Any]  # to freeze the encoder with
    counts: Counter[str]
    notes: Notes
    sample: Table


class _Plan(NamedTuple):
    encoder: Encoder
    target: Target
    gaps: frozenset[str]  # the labels that are no class
    outputs: int  # the scores of a row, roughly: with many, a part must be short

    def numbers(self) -> list[str]:
        is_plain = self.target.numeric and self.target.decimal != ","
        return self.encoder.plain_numbers() + [self.target.name] * is_plain

    def outline(self) -> str:
        columns = [replace(column, reason="") for column in self.encoder.used]
        return repr((columns, self.target, sorted(self.gaps), self.outputs))


class _Told(NamedTuple):
    """What some parts show. Their `errors` stand only if the roles do."""

    samples: list[Table]
    notes: Notes
    counts: Counter[str]
    labels: Counter[Any]
    watched: dict[str, Any]
    scans: list[Any]
    errors: list[InputError]


def scan(tables: Tables, asked: Asked, keeps_lots: bool) -> Scanned:
    head, plan = tables.head, None
    head.find(name for names in astuple(asked.choices) for name in names)
    with suppress(InputError):  # more rows may settle what these leave open
        plan = _plan(asked, head, Counter())
    watch = Watch.of(head, asked.reserved, plan.encoder.names if plan else [])
    most_ngrams = max(available_bytes() / _NGRAM_BYTES, 1e6)
    for reading in range(1, _MOST_READINGS + 1):
        names = [*head.columns, *(plan.encoder.names if plan else ())]
        unread = tables.parts(names, *((plan.numbers(), plan.outputs) if plan else [()]))
        parts, told = unread.keep(
            partial(_read, asked, plan, watch, keeps_lots, sampler(tables)),
            partial(_merge, plan and plan.target, most_ngrams),
        )
        rows = watch.corrected(joined(told.samples, head), told.watched)
        before, plan = plan, _plan(asked, rows, told.labels)
        if before and before.outline() == plan.outline():
            told.counts["passes"] = reading
            break
    else:
        raise InputError("the columns' roles do not settle: give --numeric and --categorical")
    if told.errors:
        raise told.errors[0]
    if not told.counts["rows"]:
        raise InputError(f"no row has both a weight and a value of {asked.target!r} to learn from")
    target = plan.target.freeze(told.labels)
    return Scanned(parts, plan.encoder, target, told.scans, told.counts, told.notes, rows)


def _plan(asked: Asked, rows: Table, labels: Counter[Any]) -> _Plan:
    rows = replace(rows, notes=Notes())
    weighted = weighted_rows(rows, asked.weight)[0]
    rows = weighted if len(weighted) else rows
    target, gaps = Target.guess(rows, asked.target, asked.loss), MISSING
    values = target.parse(rows)
    labels = labels or target.scan(values, None)
    n_classes = len(labels) if not target.numeric or target.loss == "softmax" else 1
    if not target.numeric and "NA" in group_levels(labels):
        gaps -= {"na"}
    if len(known := np.flatnonzero(_is_known(values, gaps))) >= min(len(rows), 100):
        rows = rows.take(known)
    with suppress(InputError):  # numbers may be classes too, but the first rows need not show it
        n_classes = len(target.freeze(labels).names)
    columns = assign_roles(rows, asked.choices, asked.reserved, asked.recipe, n_classes)
    outputs = 1 if n_classes < 32 else 1 << n_classes.bit_length()
    return _Plan(Encoder(columns), target, gaps, outputs)


def _is_known(values: Any, gaps: frozenset[str]) -> np.ndarray:
    if isinstance(values, Labels):
        return np.array([fold(spell(value)) not in gaps for value in values.values])[values.places]
    return ~np.isnan(values)


def _read(
    asked: Asked, plan: _Plan | None, watch: Watch, keeps_lots: bool, sampled: Any, table: Table
) -> tuple[Parsed | None, _Told]:
    told, parsed = _Told([], table.notes, Counter(), Counter(), watch.look(table), [], []), None
    if len(table):
        told.samples.append(sampled(table))
        try:
            parsed = _parse(asked, plan, keeps_lots, table, told) if plan else None
        except InputError as error:
            told.errors.append(error.with_traceback(None))
    return parsed, told


def _parse(asked: Asked, plan: _Plan, keeps_lots: bool, table: Table, told: _Told) -> Parsed | None:
    if asked.share:
        training = np.flatnonzero(lots_of(asked, table) >= asked.share)
        told.counts["held out"], table = len(table) - len(training), table.take(training)
    table, weights = weighted_rows(table, asked.weight)
    values = plan.target.parse(table)
    told.labels.update(plan.target.scan(values, weights))
    known = np.flatnonzero(_is_known(values, plan.gaps))
    told.counts.update({"rows": len(known), "without target": len(table) - len(known)})
    if not len(known):
        return None
    if len(known) < len(table):
        table, weights = table.take(known), None if weights is None else weights[known]
        values = plan.target.parse(table)
    cells = plan.encoder.parse(table)
    told.scans.extend(plan.encoder.scan(cells, weights))
    packed = {
        column.name: Packed.of(own) if isinstance(column, Number) else own
        for column, own in zip(plan.encoder.used, cells, strict=True)
    }
    offset = exact_numbers(table, asked.offset, "the offset") if asked.offset else None
    return Parsed(packed, values, weights, offset, lots_of(asked, table) if keeps_lots else None)


def _merge(target: Target | None, most_ngrams: float, left: _Told, right: _Told) -> _Told:
    notes, counts, labels, watched = map(merge, left[1:5], right[1:5])
    if target and target.numeric and len(labels) > 2 * MAX_CLASSES:
        labels = target.scan(np.array(list(labels)), None)
    scans = left.scans or right.scans
    if left.scans and right.scans:
        scans = merge(left.scans, right.scans)
    censuses = [c for own in scans if type(own) is list for c in own if isinstance(c, Census)]
    for census in censuses:
        counts["thinned"] += census.thin(int(most_ngrams / len(censuses)), 0.5)
    samples, errors = left.samples + right.samples, left.errors or right.errors
    return _Told(samples, notes, counts, labels, watched, scans, errors)
