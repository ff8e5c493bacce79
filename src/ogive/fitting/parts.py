"""Encodes and fits a table that lies in parts, on disk or on a cluster."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.columns import longest_row
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.core.memory import available_bytes
from ogive.core.targets import class_factors, class_totals, reweighed
from ogive.encode import column as columns
from ogive.encode.encoder import Encoder
from ogive.encode.number import Number
from ogive.encode.target import Target
from ogive.encode.text.column import Text
from ogive.errors import InputError
from ogive.fitting.packing import Packed, PackedDesign
from ogive.fitting.problem import Fitted, Found, Penalty, coded_weights, settle, spreads_from
from ogive.fitting.rows import Asked, check_usable
from ogive.fitting.scanning import Parsed, Scanned, held_out, lots_of, scan
from ogive.fitting.text import scales_to_try
from ogive.objective.objective import Objective
from ogive.solvers.report import Settings
from ogive.solvers.solve import solve
from ogive.sources.base import add
from ogive.sources.parts import PartedSource
from ogive.sources.tables import Tables
from ogive.tuning.folds import ROUGH

_TUNING_SHARE, _MOST_TUNING_ROWS = 0.2, 50_000
_WEIGHT_BYTES = 600  # a solver's vectors and the model's own, for each weight
_LARGEST_BLOCK = 2**25  # bytes


def fit_parts(
    tables: Tables, asked: Asked, class_weight: Any, penalty: Penalty, settings: Settings
) -> Fitted:
    is_tuned, room = penalty.alpha == "auto", available_bytes()
    scanned = scan(tables, asked, keeps_lots=is_tuned)
    if asked.share and not scanned.counts["held out"]:
        raise InputError(f"there are too few rows or groups to hold out a share of {asked.share}")
    rows = _Rows(scanned, asked, class_weight, room)
    counts, notes, sample = scanned.counts, scanned.notes, scanned.sample
    del scanned  # it holds the parsed cells, and every n-gram
    # Text is weighted by its labels, and groups go together: both need rows that are set apart.
    sets_apart = is_tuned and bool(rows.texts or asked.groups)
    rows.count_text(_last_lot(asked, sample, counts["rows"]) if sets_apart else -1.0)
    scales = scales_to_try(rows.encoder)
    found = _tuned_apart(rows, scales, penalty, settings) if sets_apart else None
    encoder, source, moments = rows.source(scales[found.choice if found else 0])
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
    unread = tables.parts(encoder.names, encoder.plain_numbers(), rows.loss.n_outputs)
    held = unread.map(partial(held_out, asked))
    return Fitted(encoder, rows.target, found, spreads, rows.baseline, counts, notes, held)


class _Rows:
    """Parsed rows, and all that is needed to make blocks of them."""

    def __init__(self, scanned: Scanned, asked: Asked, class_weight: Any, room: float) -> None:
        self.parts, self.target, self.counts = scanned.parts, scanned.target, scanned.counts
        target, self.by_group = scanned.target, asked.groups is not None
        class_weight = coded_weights(target, class_weight, asked.offset)
        self.loss = Loss.named(
            str(target.loss), len(target.labels) * (target.loss == "softmax") or 1
        )
        self.encoder = _frozen(scanned, self.loss.n_outputs, room)
        check_usable(self.encoder)
        self.texts = [column for column in self.encoder.used if isinstance(column, Text)]
        totals = self.parts.fold(partial(_totals, target, self.loss))
        self.baseline = totals[1:] / totals[0] if self.loss.is_squared else totals / totals.sum()
        self.factors = None
        if class_weight is not None:
            self.factors = class_factors(class_weight, np.arange(len(totals)), totals)
        self.statistics: list[list[Any]] = []
        self.last_lot = -1.0

    def count_text(self, last_lot: float) -> None:
        """Put counts in the place of documents. Rows up to `last_lot` are for tuning."""
        self.last_lot = last_lot
        if self.texts:
            task = partial(_count, self.texts, self.target, last_lot)
            self.parts, self.statistics = self.parts.last_use().keep(task, columns.merge)
            self.counts["passes"] += 1

    def source(self, scale: float, side: str = "") -> tuple[Encoder, PartedSource, Any]:
        """Blocks of the "training" or the "held" rows, with text weighted by the former; or, last,
        of all rows."""
        weighted = {
            text.name: replace(text, recipe=text.recipe.given(text_scale=scale)).weighted(
                own[-1] if side else own[0], self.target
            )
            for text, own in zip(self.texts, self.statistics, strict=True)
        }
        encoder = Encoder([weighted.get(column.name, column) for column in self.encoder.columns])
        task = partial(_block, encoder, self.target, self.loss, self.factors, side, self.last_lot)
        blocks = (self.parts if side else self.parts.last_use()).map(task)
        # Each block returns a sum for every weight, so many weights need long blocks.
        size = min(80 * encoder.width * self.loss.n_outputs, _LARGEST_BLOCK)
        measured = partial(_measured, bool(blocks.read_cost))
        blocks, (moments, longest) = blocks.grouped(size, _join).keep(measured, _merge_measures)
        self.counts["passes"] += 1
        source = PartedSource(blocks, self.counts)
        source.longest_row = longest
        return encoder, source, moments


def _frozen(scanned: Scanned, outputs: int, room: float) -> Encoder:
    """Where the weights of all n-grams would not fit in memory, the commonest are taken."""
    censuses = [
        (census, column.recipe.for_rows(own[0]).min_df)
        for column, own in zip(scanned.encoder.used, scanned.scans, strict=True)
        if isinstance(column, Text)
        for census in own[1:]
    ]
    for census, min_df in censuses:
        most = max(room / _WEIGHT_BYTES / outputs / len(censuses), 1e5)
        scanned.counts["thinned"] += census.thin(int(most), min_df=min_df)
    if scanned.counts["thinned"]:
        scanned.notes.remark("the rarest n-grams are left out, as memory has no room for them all")
    return scanned.encoder.freeze(scanned.scans)


def _last_lot(asked: Asked, sample: Any, n_rows: int) -> float:
    """Lots up to this one are held out for tuning: some, but not all, however few groups exist."""
    lots = np.sort(lots_of(asked, sample))
    lots = lots[lots >= asked.share]
    if not len(lower := lots[lots < lots.max(initial=0)]):
        raise InputError("holding rows out to choose alpha needs at least 2 groups: give alpha")
    share = min(_TUNING_SHARE, _MOST_TUNING_ROWS / n_rows)
    return float(lower[min(int(share * len(lots)), len(lower) - 1)])


def _tuned_apart(rows: _Rows, scales: Any, penalty: Penalty, settings: Settings) -> Found:
    training = [rows.source(scale, "training")[1] for scale in scales]
    held = [rows.source(scale, "held")[1] for scale in scales]
    objectives = [Objective(own, rows.loss, l1_ratio=penalty.l1_ratio) for own in training]
    rough = replace(ROUGH, seed=settings.seed)
    found = settle(objectives[0], True, rough, list, validation=held, candidates=objectives)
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


def _count(texts: list[Text], target: Target, last_lot: float, part: Parsed) -> tuple[Parsed, Any]:
    truth, values, statistics = target.encode(part.target), dict(part.values), []
    weights = [part.weights]
    if last_lot >= 0 and part.lots is not None:
        weights.append((part.lots > last_lot) * (1.0 if part.weights is None else part.weights))
    for text in texts:
        counts = values[text.name] = text.counter.count(values[text.name])
        statistics.append([text.statistics(counts, target, truth, own) for own in weights])
    return part._replace(values=values), statistics


def _block(
    encoder: Encoder, target: Target, loss: Loss, factors: np.ndarray | None, side: str,
    last_lot: float, part: Parsed,
) -> Block:  # fmt: skip
    features = [_features(column, part.values[column.name]) for column in encoder.used]
    targets, weights = target.encode(part.target)[:, None], part.weights
    if factors is not None:
        targets, weights = reweighed(loss, targets, weights, factors)
    offset = None if part.offset is None else part.offset[:, None]
    sparse = encoder.design([replace(own, dense=[]) for own in features]).sparse
    dense = [column for own in features for column in own.dense]
    design = PackedDesign.beside(dense, Design(np.empty((len(targets), 0)), sparse))
    block = Block(design, targets, weights, offset)
    if not side or part.lots is None:
        return block
    return block.take(np.flatnonzero((part.lots <= last_lot) == (side == "held")))


def _features(column: columns.Column, values: Any) -> Any:
    """One column's features, with the dense ones packed."""
    if isinstance(column, Text):
        return columns.Block(sparse=column.weighting.apply(values))
    if isinstance(column, Number):
        scaled = values._replace(mean=column.mean, scale=column.scale)
        return columns.Block([scaled, values.gaps()] if column.has_gaps else [scaled])
    block: Any = column.encode(values)
    return replace(block, dense=[Packed.of(own.astype(float)) for own in block.dense])


def _join(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]

    def stacked(arrays: Any) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)

    rows = None
    if sparse := [storage.compact(own.design.sparse) for own in blocks if own.design.sparse]:
        lengths = stacked([own.ends - own.starts for own in sparse])
        ends = lengths.cumsum()
        places, values = (stacked([own[field] for own in sparse]) for field in (2, 3))
        rows = storage.pack(ends - lengths, ends, places, values, sparse[0].n_columns)
    sides = ((own.design.dense, own.targets, own.given_weights, own.offset) for own in blocks)
    dense, *rest = map(stacked, zip(*sides, strict=True))
    return Block(Design(dense, rows), *rest)


def _measured(on_disk: bool, block: Block) -> tuple[Block | None, tuple[np.ndarray, float]]:
    """The block, its columns' moments, and a bound on its rows' lengths."""
    design = block.design
    if not on_disk:  # in memory, a pass is quicker with nothing to unpack
        block = block.with_design(Design(design.dense, design.sparse))
    measures = design.moments(block.weights[:, None]), longest_row(design)
    return block if design.n_rows else None, measures


def _merge_measures(left: Any, right: Any) -> tuple[np.ndarray, float]:
    return add(left[0], right[0]), max(left[1], right[1])
