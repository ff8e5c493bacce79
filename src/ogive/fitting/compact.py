"""A model with text has many weights, so it keeps no n-gram and no digit that it does not use."""

from dataclasses import replace

import numpy as np

from ogive.encode.encoder import Encoder
from ogive.encode.text.column import Text
from ogive.model.model import Model


def compacted(model: Model) -> Model:
    """Weights are rounded here to the 7 digits of float32, so that saving them loses nothing."""
    if not model.encoder.has_text:
        return model
    columns = {column.name: column for column in model.encoder.columns}
    kept = np.ones(model.encoder.width, bool)
    for column, slots in zip(model.encoder.used, model.encoder.slots, strict=True):
        if isinstance(column, Text) and (used := column.factors > 0).any() and not used.all():
            kept[slots], columns[column.name] = used, column.only(used)
    rows = slice(None) if kept.all() else kept
    coef = model.coef[rows]
    if np.abs(coef).max() < 1e30:
        coef = coef.astype(np.float32).astype(np.float64)
    encoder = Encoder(list(columns.values()))
    return replace(model, encoder=encoder, coef=coef, spreads=model.spreads[rows])
