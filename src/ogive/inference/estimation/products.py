"""Products of rows with the root of a covariance, a tile at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ogive.core.design import Design
from ogive.kernels import sparse as sparse_kernels

_TILE_ELEMENTS = 2**17


def times(design: Design, matrix: np.ndarray) -> np.ndarray:
    """[X, 1] matrix, or X matrix if it has no row for the 1."""
    return design.fetch(own_times(design, matrix))


def own_times(design: Design, matrix: np.ndarray) -> Any:
    """The same as the design's own kind of array."""
    if not matrix.shape[1]:
        return design.put(np.empty((design.n_rows, 0)))
    return design.own_scores(matrix[: design.n_columns], matrix[design.n_columns :].sum(axis=0))


def tiles(n_rows: int, width: int, device: Any = None) -> Iterator[slice]:
    length = max((device.tile_size if device else _TILE_ELEMENTS) // max(width, 1), 256)
    return (slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length))


def variances(design: Design, root: np.ndarray, delicate: bool) -> np.ndarray:
    """|x'root|^2 for each row x of [X, 1]."""
    out = np.zeros(design.n_rows)
    if not (delicate or design.device) and design.sparse:
        # A row of few entries needs few of root root'.
        middle, outer = slice(design.n_dense, -1), np.r_[: design.n_dense, -1]
        sparse_kernels.add_quadratic(design.sparse, root[middle] @ root[middle].T, out)
        cross, dense = root @ root[outer].T, Design(design.dense, None, design.centre)
        cross[middle] *= 2
        for rows, tile in dense.tiles():
            out[rows] += np.einsum("ij,ij->i", tile, times(design.take(rows), cross))
        return np.maximum(out, 0)
    for rows in tiles(design.n_rows, root.shape[1], design.device):
        whitened = own_times(design.take(rows), root)
        out[rows] = design.fetch(design.xp.vecdot(whitened, whitened))
    return out


def class_spread(design: Design, root: np.ndarray) -> np.ndarray:
    """(classes, rows, r): a root of the covariance of each row's scores."""
    parts = [times(design, own) for own in root]
    return np.array([*parts, np.zeros(parts[0].shape)])


def class_deviations(design: Design, root: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`class_spread` less its mean, with each class weighted by the root of its probability."""
    spread = class_spread(design, root)
    spread -= np.einsum("ik,kir->ir", shares, spread)
    return spread * np.sqrt(shares.T)[..., None]
