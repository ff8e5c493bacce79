"""Picking columns out of sparse rows."""

import numpy as np

from ogive.kernels.jit import kernel, uint64
from ogive.kernels.sparse import SparseRows


@kernel
def pick_columns(
    x: SparseRows, places: np.ndarray, pointers: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    """Copy the entries whose column has a place of 0 or more, under that number."""
    count = uint64(0)
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            place = places[x.columns[t]]
            columns[count] = place  # written either way: a branch here would be unpredictable
            if x.values.size:
                values[count] = x.values[t]
            count += uint64(place >= 0)
        pointers[i + 1] = count
