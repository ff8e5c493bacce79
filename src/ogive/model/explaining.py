"""Weights in the user's units, and what each column adds to a row's score."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.encode.encoder import Encoder
from ogive.model.words import words_behind
from ogive.read.numbers import exact_numbers
from ogive.read.table import Table, unique_names

if TYPE_CHECKING:
    from ogive.model.model import Model

INTERCEPT = "intercept"


def weight_columns(model: "Model", top: int | None = None) -> dict[str, np.ndarray]:
    """Every weight, or for each output the `top` that move the score most, largest first.

    `effect` is the weight times the feature's standard deviation, which compares across units.
    """
    encoder, outputs = model.encoder, model.coef.shape[1]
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


def contribution_columns(model: "Model", table: Table) -> dict[str, Any]:
    """`baseline` and a part for each column, which add up to `score`.

    Numbers count from their training mean, so the baseline is the score of a row of means.
    """
    encoder, outputs = model.encoder, model.coef.shape[1]
    blocks, rows = encoder.read(table), np.arange(len(table))
    chosen = np.zeros(len(table), np.intp)
    if outputs > 1:
        chosen = encoder.design(blocks).scores(model.coef, model.intercept).argmax(axis=1)
    parts = [model.intercept[chosen]]
    for column, block, slots in zip(encoder.used, blocks, encoder.slots, strict=True):
        design = Encoder([column]).design([block])
        parts.append(design.scores(model.coef[slots], np.zeros(outputs))[rows, chosen])
    names = list(encoder.names)
    if model.offset:
        parts.append(exact_numbers(table, model.offset, "the offset"))
        names.append(model.offset)
    names = unique_names(["class", "score", "baseline", *names])[2:]
    columns = dict(zip(names, parts, strict=True)) | {"score": sum(parts)}
    behind = words_behind(model, table, chosen)
    columns |= zip(unique_names([*columns, *behind])[len(columns) :], behind.values(), strict=True)
    return {"class": np.asarray(model.classes)[chosen]} | columns if outputs > 1 else columns
