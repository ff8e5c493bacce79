"""A design by columns: a few of them as a design of their own."""

import numpy as np

from ogive.core import storage
from ogive.core.design import Design
from ogive.kernels import columns as kernels


def select(design: Design, columns: np.ndarray) -> Design:
    """These columns, which are sorted and distinct."""
    if len(columns) == design.n_columns:
        return design
    split = int(columns.searchsorted(design.n_dense))
    dense, own = design.dense, columns[:split]
    if split < design.n_dense:
        dense = dense.take(own, axis=1) if dense.flags.c_contiguous else dense[:, own]
    rows = None
    if design.sparse and split < len(columns):
        old = design.sparse
        places = np.full(old.n_columns, -1, np.int32)
        places[columns[split:] - design.n_dense] = np.arange(len(columns) - split)
        pointers = np.zeros(design.n_rows + 1, np.uint64)
        kept = np.empty(design.n_stored + 1, np.int32)
        values = np.empty(len(kept) if old.values.size else 0, old.values.dtype)
        kernels.pick_columns(old, places, pointers, kept, values)
        size = pointers[-1]
        rows = storage.pack(
            pointers[:-1], pointers[1:], kept[:size], values[:size], len(columns) - split
        )
    return Design(dense, rows, design.centre[own])
