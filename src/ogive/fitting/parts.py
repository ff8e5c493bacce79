"""Encodes and fits a table that lies in parts, on disk or on a cluster."""

from dataclasses import replace
from functools import partial
from operator import add as plus
from typing import Any, NamedTuple

import numpy as np

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.core.targets import class_factors, class_totals, reweighed
from ogive.encode.encoder import Encoder
from ogive.encode.target import Target
from ogive.encode.text.column import Text
from ogive.encode.text.weighting import ColumnStatistics
from ogive.errors import InputError
from ogive.fitting.problem import Fitted, Found, Penalty, coded_weights, settle, spreads_from
from ogive.fitting.rows import Asked, check_usable
from ogive.fitting.scanning import Parsed, Scanned, held_out, lots_of, scan
from ogive.objective.objective import Objective
from ogive.solvers.report import Settings
from ogive.solvers.solve import solve
from ogive.sources.base import add
from ogive.sources.parts import PartedSource
from ogive.sources.tables import Tables
from ogive.tuning.folds import ROUGH

_TUNING_SHARE, _MOST_TUNING_ROWS = 0.2, 50_000
_LARGEST_BLOCK = 2**22  # stored numbers


def fit_parts(
    tables: Tables, asked: Asked, class_weight: Any, penalty: Penalty, settings: Settings
) -> Fitted:
    is_tuned = penalty.alpha == "auto"
    scanned = scan(tables, asked, keeps_lots=is_tuned)
    if asked.share and not scanned.counts["held out"]:
        raise InputError(f"there are too few rows or groups to hold out a share of {asked.share}")
    rows = _Rows(scanned, asked, class_weight)
    counts, notes, sample = scanned.counts, scanned.notes, scanned.sample
    found = None
    if is_tuned and (asked.groups or rows.texts):  # text is weighted by the training rows alone
        found = _tuned_apart(rows, _last_lot(asked, sample, counts["rows"]), penalty, settings)
    encoder = rows.weighted(_Side())
    source, moments = rows.source(encoder)
    alpha = found.alpha if found else 0.0 if is_tuned else penalty.alpha
    objective = Objective(source, rows.loss, alpha, l1_ratio=penalty.l1_ratio)
    if found:
        found = found._replace(solution=solve(objective, settings, found.solution[:2]))
    else:
        found = settle(objective, is_tuned, settings, encoder.owners)
    passes = round(counts["passes"] + bool(asked.share), 2)
    notes.remark(f"the rows were not held in this process; passes over them: {passes:.3g}")
    report = replace(found.solution.report, passes=passes)
    found = found._replace(solution=found.solution._replace(report=report))
    spreads = spreads_from(moments)
    held = tables.parts(encoder.names, encoder.plain_numbers()).map(partial(held_out, asked))
    return Fitted(encoder, rows.target, found, spreads, rows.baseline, counts, notes, held)


class _Side(NamedTuple):
    """The rows whose lot is in (low, high]."""

    low: float = -np.inf
    high: float = np.inf


class _Rows:
    """Parsed rows, and all that is needed to make blocks of them."""

    def __init__(self, scanned: Scanned, asked: Asked, class_weight: Any) -> None:
        self.parts, self.target, self.counts = scanned.parts, scanned.target, scanned.counts
        target, self.by_group = scanned.target, asked.groups is not None
        class_weight = coded_weights(target, class_weight, asked.offset)
        self.loss = Loss.named(
            str(target.loss), len(target.labels) * (target.loss == "softmax") or 1
        )
        self.encoder = scanned.encoder.freeze(scanned.scans)
        check_usable(self.encoder)
        self.texts = [column for column in self.encoder.used if isinstance(column, Text)]
        totals = self.parts.fold(partial(_totals, target, self.loss))
        self.baseline = totals[1:] / totals[0] if self.loss.is_squared else totals / totals.sum()
        self.factors = None
        if class_weight is not None:
            self.factors = class_factors(class_weight, np.arange(len(totals)), totals)

    def weighted(self, side: _Side) -> Encoder:
        """The encoder, with its text weighted by the rows of one side."""
        columns = {column.name: column for column in self.encoder.columns}
        for column in self.texts:
            statistics = self.parts.fold(partial(_statistics, column, self.target, side), plus)
            columns[column.name] = column.weighted(statistics, self.target)
            self.counts["passes"] += 1
        return Encoder(list(columns.values()))

    def source(self, encoder: Encoder, side: _Side | None = None) -> tuple[PartedSource, Any]:
        """Blocks of one side or, last, of all rows."""
        # Each block returns a sum for every weight, so many weights need long blocks.
        each = self.counts["rows"] * len(encoder.used) / len(self.parts)
        count = int(min(10 * encoder.width * self.loss.n_outputs, _LARGEST_BLOCK) / each)
        task = partial(_block, encoder, self.target, self.loss, self.factors, side)
        blocks = (self.parts if side else self.parts.last_use()).map(task)
        blocks = blocks.grouped(count, _join) if count > 1 else blocks
        blocks, (moments, longest) = blocks.keep(_measured, _merge_measures)
        self.counts["passes"] += 1
        source = PartedSource(blocks, self.counts)
        source.longest_row = longest**0.5
        return source, moments


def _last_lot(asked: Asked, sample: Any, n_rows: int) -> float:
    """Lots up to this one are held out for tuning: some, but not all, however few groups exist."""
    lots = np.sort(lots_of(asked, sample))
    lots = lots[lots >= asked.share]
    if not len(lower := lots[lots < lots.max(initial=0)]):
        raise InputError("holding rows out to choose alpha needs at least 2 groups: give alpha")
    share = min(_TUNING_SHARE, _MOST_TUNING_ROWS / n_rows)
    return float(lower[min(int(share * len(lots)), len(lower) - 1)])


def _tuned_apart(rows: _Rows, last_lot: float, penalty: Penalty, settings: Settings) -> Found:
    sides = _Side(low=last_lot), _Side(high=last_lot)
    encoder = rows.weighted(sides[0])
    training, held = (rows.source(encoder, side)[0] for side in sides)
    objectives = [Objective(training, rows.loss, l1_ratio=penalty.l1_ratio)]
    found = settle(objectives[0], True, replace(ROUGH, seed=settings.seed), list, validation=held)
    share = objectives[0].census.n_rows / rows.counts["rows"]
    by = " by group" * rows.by_group
    method = f"a hold-out of {rows.counts['rows'] - objectives[0].census.n_rows:,} rows{by}"
    # The same L2 prior is a fainter penalty on the mean loss of more rows.
    return found._replace(
        alpha=found.alpha * (1 if penalty.l1_ratio else share), score_method=method
    )


def _totals(target: Target, loss: Loss, part: Parsed) -> np.ndarray:
    """The weight of each class or, for amounts, the whole weight and the weighted sum."""
    truth = target.encode(part.target)[:, None]
    if not loss.is_squared:
        return class_totals(loss, truth, part.weights)
    weights = np.ones(len(truth)) if part.weights is None else part.weights
    return np.r_[weights.sum(), weights @ truth]


def _statistics(column: Text, target: Target, side: _Side, part: Parsed) -> ColumnStatistics:
    truth = target.encode(part.target)
    weights = np.ones(len(truth)) if part.weights is None else part.weights
    if part.lots is not None:
        weights = weights * (part.lots > side.low)
    counts = column.encode(part.values[column.name]).sparse
    return column.statistics(counts, target, truth, weights)


def _block(
    encoder: Encoder, target: Target, loss: Loss, factors: np.ndarray | None, side: _Side | None,
    part: Parsed,
) -> Block:  # fmt: skip
    features = [column.encode(part.values[column.name]) for column in encoder.used]
    targets, weights = target.encode(part.target)[:, None], part.weights
    if factors is not None:
        targets, weights = reweighed(loss, targets, weights, factors)
    offset = None if part.offset is None else part.offset[:, None]
    block = Block(encoder.design(features), targets, weights, offset)
    if side is None or part.lots is None:
        return block
    return block.take(np.flatnonzero((part.lots > side.low) & (part.lots <= side.high)))


def _join(blocks: list[Block]) -> Block:
    def stacked(arrays: list[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)

    sparse = [storage.compact(block.design.sparse) for block in blocks if block.design.sparse]
    rows = None
    if sparse:
        lengths = stacked([own.ends - own.starts for own in sparse])
        ends = lengths.cumsum()
        places, values = (stacked([own[field] for own in sparse]) for field in (2, 3))
        rows = storage.pack(ends - lengths, ends, places, values, sparse[0].n_columns)
    design = Design(stacked([block.design.dense for block in blocks]), rows)
    sides = ([block.targets, block.given_weights, block.offset] for block in blocks)
    return Block(design, *(stacked(list(own)) for own in zip(*sides, strict=True)))


def _measured(block: Block) -> tuple[Block | None, tuple[np.ndarray, float]]:
    """The block, its columns' moments, and a bound on its rows' squared lengths."""
    design = block.design
    longest = np.einsum("ij,ij->i", design.dense, design.dense).max(initial=0)
    if rows := design.sparse:
        largest = np.abs(rows.values).max() if rows.values.size else 1
        longest += (rows.ends - rows.starts).max(initial=0) * float(largest) ** 2
    return block if design.n_rows else None, (design.moments(block.weights[:, None]), longest)


def _merge_measures(left: Any, right: Any) -> tuple[np.ndarray, float]:
    return add(left[0], right[0]), max(left[1], right[1])
