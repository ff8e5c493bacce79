"""The design matrix X: a dense part, then a sparse part, and the products with them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ogive.core import storage
from ogive.core.parallel import map_ordered, row_slices, serial_blas
from ogive.errors import InputError
from ogive.kernels import dense as dense_kernels
from ogive.kernels import sparse as sparse_kernels
from ogive.kernels.dense import DenseRows
from ogive.kernels.gram import gram
from ogive.kernels.jit import frozen
from ogive.kernels.losses import SQUARED
from ogive.kernels.sparse import SparseRows

_NO_TARGETS, _NO_WEIGHTS = frozen(np.empty((0, 1))), frozen(np.empty(0))
_TILE_ELEMENTS = 2**19


def product_work(n_rows: int, n_dense: int, n_stored: int, outputs: int) -> float:
    """The cost of a pass, in dense elements read."""
    return n_rows * (n_dense * (0.85 + 0.15 * outputs) + 5 * outputs) + n_stored * (3 + outputs)


class Design:
    """Rows in memory. The intercept is a virtual last column; `centre` shifts dense columns."""

    device: Any = None
    """What computes the products, where that is not the host."""
    xp: Any = np
    """The namespace of the design's own arrays, which `put` and `own_scores` give."""

    def __init__(
        self, dense: np.ndarray, sparse: SparseRows | None, centre: np.ndarray | None = None
    ) -> None:
        self.dense = dense
        self.sparse = sparse
        self.n_rows, self.n_dense = dense.shape
        self.n_columns = self.n_dense + (sparse.n_columns if sparse else 0)
        self.n_stored = int((sparse.ends - sparse.starts).sum()) if sparse else 0
        self.centre = np.zeros(self.n_dense) if centre is None else centre
        self.dense_rows: DenseRows = storage.dense_rows(dense, self.centre)

    @classmethod
    def of(
        cls,
        dense: np.ndarray | None = None,
        sparse: Any = None,
        codes: np.ndarray | None = None,
        levels: Sequence[int] = (),
        *,
        repeats: bool = True,
    ) -> "Design":
        """Numbers, a SciPy sparse matrix and category codes, side by side in that order.

        Column c of `codes` stands for levels[c] indicator columns, and -1 for none of them.
        `repeats=False` skips the search for duplicate sparse entries, which only fitting minds.
        """
        is_packed = sparse is None or isinstance(sparse, SparseRows)
        rows = sparse if is_packed else storage.sparse_rows(sparse, repeats)
        if codes is not None and codes.shape[1]:
            coded = storage.coded_rows(codes, levels)
            rows = storage.side_by_side(rows, coded) if rows else coded
        if dense is None:
            dense = np.empty((len(rows.starts) if rows else 0 if codes is None else len(codes), 0))
        return cls(storage.dense_matrix(dense), rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.dense, self.sparse and storage.compact(self.sparse), self.centre)

    def work(self, outputs: int = 1) -> float:
        return product_work(self.n_rows, self.n_dense, self.n_stored, outputs)

    def take(self, rows: slice | np.ndarray) -> "Design":
        """Some rows. A slice is a view wherever the kernels can read it in place."""
        sparse = self.sparse and self.sparse._replace(
            starts=frozen(self.sparse.starts[rows]), ends=frozen(self.sparse.ends[rows])
        )
        return Design(storage.dense_matrix(self.dense[rows]), sparse, self.centre)

    def centred(self, centre: np.ndarray) -> "Design":
        return Design(self.dense, self.sparse, centre)

    def on_host(self) -> "Design":
        return self

    def dense_part(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.dense[rows]

    def put(self, array: Any) -> Any:
        return array

    def fetch(self, array: Any) -> np.ndarray:
        return array

    def own_scores(self, coef: np.ndarray, intercept: np.ndarray) -> Any:
        return self.scores(coef, intercept)

    def score_sizes(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """|X| |coef| + |intercept|: the size of what each score sums."""
        rows = self.sparse and self.sparse._replace(values=frozen(np.abs(self.sparse.values)))
        sizes = Design(np.abs(self.dense - self.centre), rows)
        return sizes.scores(np.abs(coef), np.abs(intercept))

    def scores(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """X coef + intercept, as (n, K)."""
        coef = _writable(coef)
        intercept = _writable(intercept)
        if coef.shape != (self.n_columns, len(intercept)):
            raise InputError(f"X has {self.n_columns} columns, but the model has {len(coef)}")
        out = np.zeros((self.n_rows, coef.shape[1]))
        slices = row_slices(self.n_rows, self.work(coef.shape[1]))
        if len(slices) > 1:
            with serial_blas:
                map_ordered(lambda rows: self.take(rows).sweep(coef, intercept, out[rows]), slices)
        elif self.n_rows:
            self.sweep(coef, intercept, out)
        return out

    def sweep(
        self,
        coef: np.ndarray,
        intercept: np.ndarray,
        rest: np.ndarray | None,
        loss_code: int = SQUARED,
        targets: np.ndarray = _NO_TARGETS,
        weights: np.ndarray = _NO_WEIGHTS,
    ) -> tuple[float, np.ndarray]:
        """One fused pass: the summed loss, and its gradient [X, 1]'(prediction - y).

        `rest`, if given, is added to the scores and overwritten: with the weighted residuals,
        or with the scores where there are no targets.
        """
        outputs, split = coef.shape[1], self.n_dense
        if rest is None:
            rest = np.zeros((self.n_rows if self.sparse else 0, outputs))
        gradient = np.zeros(((self.n_columns if targets.size else 0) + 1, outputs))
        if self.sparse:
            sparse_kernels.add_scores(self.sparse, coef[split:], rest)
        if outputs == 1:
            value, gradient[-1] = dense_kernels.vector_pass(
                self.dense_rows, coef[:split, 0], intercept[0], rest[:, 0],
                loss_code, targets[:, 0], weights, gradient[:split, 0],
            )  # fmt: skip
        else:
            value, gradient[-1] = dense_kernels.matrix_pass(
                self.dense_rows, coef[:split], intercept, rest,
                loss_code, targets, weights, gradient[:split],
            )  # fmt: skip
        if self.sparse and targets.size:
            sparse_kernels.add_transposed(self.sparse, rest, gradient[split:-1], False)
        return value, gradient

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """[X, 1]'values."""
        values, split = _writable(values), self.n_dense
        out = np.zeros((self.n_columns + 1, values.shape[1]))
        out[-1] = np.einsum("ik->k", values)
        if split:
            dense_kernels.add_moments(self.dense_rows, values, out[:split], out[:0])
        if self.sparse:
            sparse_kernels.add_transposed(self.sparse, values, out[split:-1], False)
        return out

    def moments(self, weights: np.ndarray) -> np.ndarray:
        """Z'weights and (Z * Z)'weights, stacked, for Z = [X, 1] and (n, K) weights."""
        weights = _writable(weights)
        out = np.zeros((2, self.n_columns + 1, weights.shape[1]))
        out[:, -1] = weights.sum(axis=0)
        if self.n_dense:
            dense_kernels.add_moments(self.dense_rows, weights, *out[:, : self.n_dense])
        if self.sparse:
            for power, sums in enumerate(out[:, self.n_dense : -1]):
                sparse_kernels.add_transposed(self.sparse, weights, sums, power == 1)
        return out

    def gram(
        self, weights: np.ndarray, border: np.ndarray | None = None, dtype: Any = np.float64
    ) -> np.ndarray:
        """Z' diag(weights) Z for Z = [X, 1, border], with dense products in `dtype`."""
        weights = frozen(weights)
        border = np.empty((self.n_rows, 0)) if border is None else border
        width = self.n_dense + 1 + border.shape[1]
        inner = gram(self.dense_rows, weights, border, dtype)
        if not self.sparse:
            return inner
        half = np.zeros((self.sparse.n_columns,) * 2)
        sparse_kernels.add_half_gram(self.sparse, weights, half)
        cross = np.zeros((self.sparse.n_columns, width))
        for rows in self._tile_slices(width):
            part = self.take(rows)
            others = np.empty((part.n_rows, width))
            np.subtract(part.dense, self.centre, out=others[:, : self.n_dense])
            others[:, self.n_dense], others[:, self.n_dense + 1 :] = 1, border[rows]
            others *= weights[rows, None]
            sparse_kernels.add_transposed(part.sparse, others, cross, False)
        out = np.empty((self.sparse.n_columns + width,) * 2)
        middle = slice(self.n_dense, self.n_columns)
        outer = np.r_[: self.n_dense, self.n_columns : len(out)]
        np.add(half, half.T, out=out[middle, middle])
        out[middle, outer], out[outer, middle], out[np.ix_(outer, outer)] = cross, cross.T, inner
        return out

    def tiles(self, order: Any = "C") -> Iterator[tuple[slice, np.ndarray]]:
        """[X, 1] as small float64 arrays, for the rare work that needs every element."""
        for rows in self._tile_slices(self.n_columns + 1):
            part = self.take(rows) if rows.start or rows.stop < self.n_rows else self
            tile = np.ones((part.n_rows, self.n_columns + 1), order=order)
            np.subtract(part.dense, self.centre, out=tile[:, : self.n_dense])
            if part.sparse:
                tile[:, self.n_dense : -1] = storage.to_scipy(part.sparse).toarray()
            yield rows, tile

    def _tile_slices(self, width: int) -> list[slice]:
        length = max(_TILE_ELEMENTS // width, min(2 * width, 4096))
        return [slice(start, start + length) for start in range(0, self.n_rows, length)]

    def check_finite(self) -> None:
        """Raise an error that names the first NaN or infinity."""
        from ogive.core.validate import check_finite

        for rows in self._tile_slices(self.n_dense + 1):
            check_finite(self.dense[rows], "X", first_row=rows.start)
        if self.sparse and not np.isfinite(self.sparse.values).all():
            entries = storage.to_scipy(self.sparse).tocoo()
            for place in np.flatnonzero(~np.isfinite(entries.data))[:1]:
                row, column = entries.row[place], self.n_dense + entries.col[place]
                check_finite(entries.data[place].reshape(1, 1), "X", row, column)


def _writable(array: np.ndarray) -> np.ndarray:
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()


def _restore(dense: np.ndarray, sparse: SparseRows | None, centre: np.ndarray) -> Design:
    """Unpickled arrays lose their flags, and with them the types that the kernels expect."""
    rows = sparse and storage.pack(*sparse)
    return Design(storage.dense_matrix(dense), rows, centre.copy())
