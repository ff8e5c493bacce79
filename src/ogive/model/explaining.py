"""Weights in the user's units, and what each column adds to a row's score."""

__lazy_modules__ = ["ogive.model.words"]

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ogive.encode.column import Column
from ogive.encode.encoder import Encoder
from ogive.model.predicting import Columns
from ogive.model.words import top_word_rows, words_behind
from ogive.read.numbers import exact_numbers
from ogive.read.table import Notes, Table, unique_names

if TYPE_CHECKING:
    from ogive.model.model import Model

INTERCEPT = "intercept"


def weight_columns(model: "Model", top: int | None = None) -> dict[str, np.ndarray]:
    """Every weight, or for each output the `top` that move the score most, largest first.

    `effect` is the weight times the feature's standard deviation, which compares across units.
    """
    encoder, outputs = model.encoder, len(model.intercept)
    order = np.concatenate(encoder.slots)
    centres = [centre for column in encoder.used for centre in column.centres()]
    plain = model.coef / encoder.scales()[:, None]
    coef = np.vstack([model.intercept - centres @ plain[: len(centres)], plain[order]])
    effects = np.vstack([np.zeros(outputs), (model.coef * model.spreads[:, None])[order]])
    if top is None:
        rows = np.repeat(np.arange(len(coef))[:, None], outputs, axis=1)
    else:
        rows = 1 + np.argsort(-np.abs(effects[1:]), axis=0, stable=True)[:top]
    rows, output = rows.T.ravel(), np.repeat(np.arange(outputs), len(rows))
    names, terms = _names(encoder, rows)
    columns = {"term": terms, "column": names}
    if outputs > 1:
        columns["class"] = np.asarray(model.classes)[output]
    columns["weight"] = coef[rows, output]
    if model.classes is not None:
        with np.errstate(over="ignore"):
            columns["odds_ratio"] = np.exp(columns["weight"])
    return columns | {"effect": effects[rows, output]}


def _names(encoder: Encoder, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column and the term of some rows of the weights table, whose row 0 is the intercept."""
    distinct, places = np.unique(rows, return_inverse=True)
    names, terms = np.full(len(distinct), "", object), np.full(len(distinct), INTERCEPT, object)
    start = 1
    for column, slots in zip(encoder.used, encoder.slots, strict=True):
        here = slice(*np.searchsorted(distinct, [start, start + len(slots)]))
        names[here] = column.name
        terms[here] = [
            f"{column.name}{' ' if term[:1] == '(' and column.role != 'text' else '='}{term}"
            if term
            else column.name
            for term in column.terms(distinct[here] - start)
        ]
        start += len(slots)
    return names[places], terms[places]


def word_rows(model: "Model", top: int) -> list[list[str]]:
    return top_word_rows(model, top) if model.encoder.has_text else []


def contribution_columns(model: "Model", table: Table) -> Columns:
    """`baseline` and a part for each column, which add up to `score`.

    Numbers count from their training mean, so the baseline is the score of a row of means.
    """
    encoder, outputs = model.encoder, len(model.intercept)
    table.find(encoder.names)
    chosen = np.zeros(len(table), np.intp)
    if outputs > 1:  # the cells are read again below, and noted then
        chosen = model.scores(replace(table, notes=Notes())).argmax(axis=1)
    parts = [model.intercept[chosen]]
    for column, slots in zip(encoder.used, encoder.slots, strict=True):
        parts.append(_part(column, table, model.coef[slots], chosen))
    names = list(encoder.names)
    if model.offset:
        parts.append(exact_numbers(table, model.offset, "the offset"))
        names.append(model.offset)
    names = unique_names(["class", "score", "baseline", *names])[2:]
    columns = dict(zip(names, parts, strict=True)) | {"score": sum(parts)}
    if encoder.has_text:
        behind = words_behind(model, table, chosen)
        names = unique_names([*columns, *behind])[len(columns) :]
        columns |= zip(names, behind.values(), strict=True)
    return {"class": np.asarray(model.classes)[chosen]} | columns if outputs > 1 else columns


def _part(column: Column, table: Table, coef: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """What the column adds to each row's score for its chosen output, and for no other."""
    if column.shape[1]:
        return column.scores(table, coef)[np.arange(len(table)), chosen]
    block, part = column.read(table), np.zeros(len(table))
    for values, weights in zip(block.dense, coef, strict=False):
        part += values * weights[chosen]
    start = len(block.dense)
    for codes, count in zip(block.codes, column.shape[2], strict=True):
        part += np.where(codes < 0, 0, coef[start + codes, chosen])
        start += count
    return part
