"""From any input to blocks for the engine: survey every part, then encode every part."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.errors import InputError
from ogive.inference.inputs.arrays import ArrayEncoder
from ogive.inference.inputs.expression import Numbers
from ogive.inference.inputs.frames import FormulaEncoder
from ogive.inference.inputs.labels import Labels
from ogive.inference.inputs.parts import read_partition, table_parts
from ogive.inference.inputs.response import Response, Sample
from ogive.inference.inputs.rows import Rows, Survey, Tally
from ogive.sources.base import Source
from ogive.sources.choice import check_no_device, moved, source_of
from ogive.sources.cluster import computed
from ogive.sources.collections import is_dask, partitions
from ogive.sources.parts import PartedSource
from ogive.sources.tables import Tables

Encoder = FormulaEncoder | ArrayEncoder


class Data(NamedTuple):
    """`clustered` has the rows of `source`, with their clusters' codes as a second target."""

    response: Response
    source: Source
    clustered: Source
    n_clusters: int | None
    sample: Sample
    survey: Survey


class _Whole(NamedTuple):
    """Rows in memory, as the only part."""

    part: Any

    def last_use(self) -> "_Whole":
        return self

    def keep(self, split: Callable[[Any], Any], merge: Any) -> tuple["_Whole", Any]:
        kept, told = split(self.part)
        return _Whole(kept), told


@contextmanager
def encoded(
    encoder: Encoder, data: Any, y: Any, sides: Mapping[str, Any],
    loss: str | None, frequency: bool, device: Any,
) -> Iterator[Data]:  # fmt: skip
    with ExitStack() as stack:
        parts: Any
        if isinstance(data, Tables) or is_dask(data):
            check_no_device(device)
        if isinstance(data, Tables) and isinstance(encoder, FormulaEncoder):
            parts = table_parts(encoder, data, sides)
        elif is_dask(data):
            parts = stack.enter_context(computed(partitions(data, y=y, **sides)))
            parts = parts.map(partial(read_partition, encoder))
        else:
            parts = _Whole(encoder.read(data, y, sides))
            if isinstance(encoder, FormulaEncoder):
                encoder.note_dependence(parts.part)
        parts, survey = parts.last_use().keep(partial(_survey, loss), Survey.merged)
        survey.require_rows()
        encoder.learn(survey)
        response = Response.of(encoder.response, survey, loss, frequency)
        tally = survey.sides.get("cluster")
        clusters = tally.levels() if isinstance(tally, Tally) else []
        if len(clusters) == 1:
            raise InputError("all rows are in one cluster, and robust errors need several")
        encode = partial(_encode, encoder, response, clusters)
        parts, sample = parts.last_use().keep(encode, Sample.merged)
        if isinstance(parts, _Whole):
            whole = source_of(moved(parts.part, device, response.loss.n_outputs))
        else:
            whole = PartedSource(parts)
        source = whole.derive(without_clusters) if clusters else whole
        yield Data(response, source, whole, len(clusters) or None, sample, survey)


def _survey(loss: str | None, rows: Rows) -> tuple[Rows | None, Survey]:
    response = rows.sides.get("response")
    if loss == "softmax" and isinstance(response, Numbers) and len(response.columns) == 1:
        rows.sides["response"] = Labels.of(response.columns[0])
    return replace(rows, variables={}) if len(rows.kept) else None, Survey.of(rows)


def _encode(
    encoder: Encoder, response: Response, clusters: list[Any], rows: Rows
) -> tuple[Block, Sample]:
    block, sample = response.block(rows, encoder.design(rows))
    if clusters:
        targets = np.c_[block.targets, rows.sides["cluster"].within(clusters).codes]
        block = Block(block.design, targets, block.given_weights, block.offset)
    return block, sample


def without_clusters(block: Block) -> Block:
    return Block(block.design, block.targets[:, :1], block.given_weights, block.offset)
