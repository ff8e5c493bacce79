"""Exact changes to fewer columns.

Under an L2 penalty the optimum is a combination of the rows of X. Any basis that spans them and
keeps lengths gives the same model, from a smaller problem.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ogive.core import storage
from ogive.core.design import Design
from ogive.core.parallel import map_ordered, reduce_ordered, row_slices
from ogive.kernels import folding
from ogive.kernels import sparse as sparse_kernels
from ogive.objective.objective import Coefficients, Objective
from ogive.sources.base import add
from ogive.sources.memory import MemorySource

_FOLD_FROM = 150_000  # coefficients; fewer fit the cache as they are
_MAX_ROW_SPACE = 2500  # rows; beyond, X X' costs more than an iterative fit


def narrowed(objective: Objective, *, is_hard: bool = False, fits: int = 1) -> Objective:
    """The same problem in fewer columns, where so many `fits` repay that; else the objective.

    Sparse rows are worth making dense only with no penalty, or once the problem proves hard.
    """
    block, n_rows = objective.whole.resident, objective.census.n_rows
    if block is None or objective.basis or objective.has_l1 or objective.n_columns < n_rows / 2:
        return objective
    design, factors = block.design, objective.factors[: objective.n_columns, 0]
    pays = is_hard or not objective.alpha or design.dense.size > design.n_stored
    basis: RowSpace | Folding | None = None
    if is_wide(objective) and pays:
        basis = RowSpace.of(objective, design.centred(objective.centre), factors)
    elif objective.size * fits >= _FOLD_FROM and shared_factor(objective):
        basis = Folding.of(design, factors)
    if basis is None:
        return objective
    source = MemorySource(block.with_design(basis.design))
    narrow = Objective(
        source, objective.loss, objective.alpha * (1 - objective.l1_ratio),
        factors=basis.factors, intercept=objective.intercept, basis=basis,
    )  # fmt: skip
    narrow.passes, narrow.whole = objective.passes + 2, objective.whole
    return narrow


def is_wide(objective: Objective) -> bool:
    """Whether the row space is both smaller than X, and small enough to form."""
    most_rows = _MAX_ROW_SPACE * (1 + objective.loss.is_squared)
    is_short = objective.census.n_rows < min(objective.n_columns / 1.5, most_rows)
    return is_short and not objective.has_l1


def shared_factor(objective: Objective) -> float:
    """The penalty factor of the sparse columns if they all have the same one, else 0."""
    factors = objective.factors[objective.n_dense : objective.n_columns]
    return float(factors[0, 0]) if factors.size and factors.min() == factors.max() else 0.0


class Folding:
    """Most columns of text occur in one row. Those of a row act as one column, of their length."""

    @classmethod
    def of(cls, design: Design, factors: np.ndarray) -> "Folding | None":
        halves = [
            design.take(slice(design.n_rows // 2)),
            design.take(slice(design.n_rows // 2, None)),
        ]
        parts = map_ordered(lambda half: folding.count_columns(half.sparse), halves)
        counts = np.add(*parts, dtype=np.uint16)
        n_shared = int(np.count_nonzero(counts > 1))
        if n_shared + design.n_rows > 0.9 * len(counts):
            return None
        return cls(design, factors, counts, n_shared)

    def __init__(
        self, design: Design, factors: np.ndarray, counts: np.ndarray, n_shared: int
    ) -> None:
        assert design.sparse
        old, n_rows = design.sparse, design.n_rows
        places, shared = np.empty(len(counts), np.uint32), np.empty(n_shared + 1, np.uint32)
        folding.rank_columns(counts, places, shared)
        pointers = np.zeros(n_rows + 1, np.uint64)
        np.cumsum(old.ends - old.starts + np.uint64(1), out=pointers[1:])
        ends, squares = np.empty(n_rows, np.uint64), np.empty(n_rows)
        columns, values = (np.empty(pointers[-1], a.dtype) for a in (old.columns, old.values))

        def fold(rows: slice) -> None:
            folding.fold_rows(
                design.take(rows).sparse, places, n_shared + rows.start,
                pointers[rows], ends[rows], columns, values, squares[rows],
            )  # fmt: skip

        map_ordered(fold, row_slices(n_rows, design.work()))
        rows = storage.pack(pointers[:-1], ends, columns, values, n_shared + n_rows)
        self.design = Design(design.dense, rows)
        self.factors = factors[: self.design.n_columns]
        self._singles = storage.pack(ends, pointers[1:], columns, values, old.n_columns)
        self._kept = np.r_[: design.n_dense, design.n_dense + shared[:-1]]
        lengths = values[ends - np.uint64(1)]  # as stored, which may be in float32
        self._inverse_lengths = (lengths / np.clip(squares, 1e-300, 1e300))[:, None]

    def expand(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        split, kept = self.design.n_dense, len(self._kept)
        full = np.zeros((split + self._singles.n_columns, coef.shape[1]))
        full[self._kept] = coef[:kept]
        folded = coef[kept:] * self._inverse_lengths
        sparse_kernels.add_transposed(self._singles, folded, full[split:], False)
        return full, intercept

    def project(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        folded = np.zeros((self.design.n_rows, coef.shape[1]))
        sparse = np.array(coef[self.design.n_dense :], order="C")
        sparse_kernels.add_scores(self._singles, sparse, folded)
        return np.vstack([coef[self._kept], folded * self._inverse_lengths]), intercept


class RowSpace:
    """With more columns than rows, X X' = L L', and L serves as X.

    Columns with no penalty stay as they are. So do any that dwarf the rest, which X X' would lose.
    """

    @classmethod
    def of(cls, objective: Objective, design: Design, factors: np.ndarray) -> "RowSpace | None":
        n_rows = design.n_rows
        squares = objective.source.reduce(
            lambda block: block.design.moments(np.ones((block.design.n_rows, 1)))[1, :-1, 0],
            size=design.n_columns,
        )
        objective.require_finite(squares)
        inverse = np.divide(1, factors, out=np.zeros(len(factors)), where=factors > 0)
        sizes = squares * inverse
        if np.count_nonzero(sizes) <= n_rows or np.count_nonzero(factors == 0) > n_rows:
            return None
        apart = (factors == 0) | (sizes > 1e4 * np.partition(sizes, -n_rows)[-n_rows])
        inverse[apart] = 0
        root, order, rank, _ = dpstrf(_row_products(design, inverse), lower=True)
        if root[rank - 1, rank - 1] < 3e-5 * root[0, 0]:
            return None  # faint directions: half their digits are gone from X X'
        root, order = np.tril(root[:, :rank]), order - 1
        if rank < n_rows and _hides_a_direction(design, inverse, root, order):
            return None
        return cls(design, factors, inverse, root, order)

    def __init__(
        self, design: Design, factors: np.ndarray, inverse: np.ndarray,
        root: np.ndarray, order: np.ndarray,
    ) -> None:  # fmt: skip
        rank, self._apart = root.shape[1], np.flatnonzero(inverse == 0)
        self._old, self._inverse = design, inverse[:, None]
        self._root, self._pivots = root[:rank], order[:rank]
        pick = np.zeros((design.n_columns, len(self._apart)))
        pick[self._apart, np.arange(len(self._apart))] = 1
        columns = np.empty((design.n_rows, rank + len(self._apart)))
        columns[order, :rank] = root
        if len(self._apart):
            columns[:, rank:] = design.scores(pick, np.zeros(len(self._apart)))
        self.design = Design.of(columns)
        self.factors = np.r_[np.ones(rank), factors[self._apart]]

    def expand(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        old, rank = self._old, len(self._root)
        shares = np.zeros((old.n_rows, coef.shape[1]))
        shares[self._pivots] = solve_triangular(self._root, coef[:rank], trans="T", lower=True)
        full = old.transposed(shares)[:-1] * self._inverse
        full[self._apart] = coef[rank:]
        return full, intercept - old.centre @ full[: old.n_dense]

    def project(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        old = self._old
        scores = old.scores(coef * (self._inverse > 0), 0 * intercept)
        inner = solve_triangular(self._root, scores[self._pivots], lower=True)
        return np.vstack([inner, coef[self._apart]]), intercept + old.centre @ coef[: old.n_dense]


def _hides_a_direction(
    design: Design, inverse: np.ndarray, root: np.ndarray, order: np.ndarray
) -> bool:
    """Whether rows that X X' takes for mixtures of the others differ from those mixtures in X."""
    rank, mixture = root.shape[1], np.empty((len(root), 1))
    mixture[order[rank:]] = rest = np.random.default_rng(0).uniform(1, 2, (len(root) - rank, 1))
    mixture[order[:rank]] = -solve_triangular(
        root[:rank], root[rank:].T @ rest, trans="T", lower=True
    )
    left = design.transposed(mixture)[:-1, 0]
    return bool(np.sqrt(inverse @ left**2) > 1e-11 * root[0, 0] * np.linalg.norm(mixture))


def _row_products(design: Design, inverse: np.ndarray) -> np.ndarray:
    """X diag(inverse) X'."""
    roots, n_rows = np.sqrt(inverse), design.n_rows
    width = max(256, min(n_rows, 1024))

    def of_columns(part: slice) -> np.ndarray:
        total = np.zeros((n_rows, n_rows))
        for start in range(part.start, part.stop, width):
            columns = slice(start, min(start + width, part.stop))
            tile = design.dense[:, columns] - design.centre[columns]
            tile *= roots[columns]
            total += tile @ tile.T
        return total

    work = design.dense.size * (2 + n_rows / 40)
    products = reduce_ordered(of_columns, row_slices(design.n_dense, work, n_rows**2), add)
    if design.sparse:
        scaled = storage.to_scipy(design.sparse) * roots[design.n_dense :]
        products += (scaled @ scaled.T).toarray()
    return products
