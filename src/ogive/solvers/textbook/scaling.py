"""Coordinates in which one step size suits every column, whatever its units."""

import copy
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.columns import select
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.kernels.jit import frozen
from ogive.kernels.stochastic import add_column_sizes
from ogive.sources.memory import MemorySource

MAX_DECORRELATED = 1024  # dense columns; more are only scaled
_SAMPLE = 256  # rows that show which sparse columns are nearly full
# Under a penalty the optimum is a sum of rows, and steps along rows find it soonest. So only sparse
# columns whose curvature is this many times their penalty are scaled much.
_ALIKE = 30


class Layout:
    """A sparse column that is nearly full is walked as a dense one, which can be centred.

    Its place among the sparse columns stays, with a coefficient of 0.
    """

    def __init__(self, block: Block, intercept: bool, scale: bool | None) -> None:
        design = block.design
        self.n_dense = design.n_dense
        self.lifted = _full_columns(design) if scale and design.sparse else np.empty(0, int)
        self.centre = np.zeros(self.n_dense + len(self.lifted))
        if intercept and scale and len(self.centre):
            few = block.sample(max(design.n_rows // _SAMPLE, 1))
            rows = self.arrange(few if few.weights.any() else block).typical_rows(15)
            self.centre[:] = np.sort(rows, axis=0)[len(rows) // 2]

    def arrange(self, block: Block) -> Block:
        dense, sparse = block.design.dense, block.design.sparse
        if sparse and len(self.lifted):
            lifted = select(block.design, self.n_dense + self.lifted).sparse
            assert lifted
            dense = np.hstack([dense, storage.to_scipy(lifted).toarray()])
        return block.with_design(Design(dense, sparse, self.centre))

    def among(self, columns: np.ndarray) -> "Layout":
        """The layout of a design that has only these sparse columns."""
        narrow = copy.copy(self)
        narrow.lifted = columns.searchsorted(self.lifted)
        return narrow

    def border_of(self, coef: np.ndarray) -> np.ndarray:
        return np.vstack([coef[: self.n_dense], coef[self.n_dense + self.lifted]])


def _full_columns(design: Design) -> np.ndarray:
    """Those in most rows, if they are a large part of X: the commonest words of a text are not."""
    sample = design.take(slice(None, None, max(design.n_rows // _SAMPLE, 1)))
    assert sample.sparse
    few = sample.n_rows < 20  # too few to tell which columns are common
    if few and sample.sparse.n_columns <= 128:
        return np.arange(sample.sparse.n_columns)
    rows = storage.to_scipy(sample.sparse)
    columns, places, counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
    squares = np.bincount(places, np.square(rows.data, dtype=float), len(columns))
    full = counts > (0.9 if few else 0.25) * sample.n_rows
    return columns[full & (squares[full].sum() > 0.3 * squares.sum())].astype(int)


class Sizes(NamedTuple):
    """Sums over rows, weighted by curvature. They add up over the chunks of a stream."""

    n_rows: int
    weight: float
    gram: np.ndarray
    """Of the dense columns and the intercept; one row for a diagonal."""
    columns: np.ndarray
    """Of each sparse column: its squares, and the plain weight of the rows that hold it."""

    @classmethod
    def of(cls, block: Block, curvatures: np.ndarray | float, every: int = 1) -> "Sizes":
        """The dense sums may come from one row in `every`."""
        design, weights = block.design, block.weights
        dense = Design(design.dense, None, design.centre)
        bent = frozen(weights * curvatures)
        rows = Block(dense, block.targets, bent)
        gram = _gram(rows.sample(every))
        if every > 1 and gram.diagonal().all():
            gram *= bent.sum() / gram[-1, -1]
        elif every > 1:  # the sample missed a rare column
            every, gram = 1, _gram(rows)
        columns = np.zeros((design.n_columns - design.n_dense, 2))
        if design.sparse:
            columns = MemorySource(block).reduce(_column_sizes, size=columns.size // 2)
            columns[:, 0] *= bent.sum() / weights.sum()
        return cls(design.n_rows // every, float(weights.sum()), gram, columns)

    def plus(self, other: "Sizes") -> "Sizes":
        return Sizes(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


def _column_sizes(block: Block) -> np.ndarray:
    design = block.design
    sizes = np.zeros((design.n_columns - design.n_dense, 2))
    add_column_sizes(design.sparse, block.weights, sizes)
    return sizes


def _gram(rows: Block) -> np.ndarray:
    width = rows.design.n_dense
    if width > MAX_DECORRELATED:
        return MemorySource(rows).reduce(lambda b: b.design.moments(b.weights[:, None])[1].T)
    return MemorySource(rows).reduce(
        lambda b: b.design.gram(b.weights), outputs=1 + width // 16, size=width**2 // 8
    )


def greatest_curvature(loss: Loss) -> float:
    """Of one output, where all classes are equally likely."""
    classes = max(loss.n_outputs, 2)
    return 1.0 if loss.is_squared else 1 / classes if loss.is_softmax else 0.25


class Rates(NamedTuple):
    """What gradients are multiplied by, and the trace of the Hessian in those coordinates."""

    border: np.ndarray
    sparse: np.ndarray
    trace: float
    largest: float
    """About the largest eigenvalue."""


def scaled_rates(
    sizes: Sizes, penalties: tuple[np.ndarray, np.ndarray], doubt: float, walked: Sizes
) -> Rates:
    """The inverse of the dense columns' Hessian, with `doubt` times its diagonal added.

    An infinite penalty marks a coefficient that stays where it is. `walked` are the sizes of the
    rows at hand, which in a stream are only the latest.
    """
    gram, squares = sizes.gram / sizes.weight, sizes.columns[:, 0] / sizes.weight
    sparse = _reciprocal(squares + _ALIKE * penalties[1])
    trace = float(sparse @ walked.columns[:, 0]) / walked.weight
    largest = 1 + float(sparse @ (squares * sizes.columns[:, 1])) / sizes.weight
    if len(gram) == 1:
        border = _reciprocal(gram + penalties[0])
        own = float(np.vdot(border, gram))
        return Rates(border, sparse, trace + own, largest + own / 10)
    roots = np.sqrt(_reciprocal(gram.diagonal() + penalties[0]))
    correlations = gram * roots * roots[:, None]
    np.fill_diagonal(correlations, 1 + doubt)
    border = cho_solve(cho_factor(correlations), np.diag(roots)) * roots[:, None]
    return Rates(np.ascontiguousarray(border), sparse, trace + np.vdot(border, gram), largest)


def plain_rates(sizes: Sizes, penalties: tuple[np.ndarray, np.ndarray]) -> Rates:
    border, sparse = (np.isfinite(penalty).astype(float) for penalty in penalties)
    diagonal = sizes.gram[0] if len(sizes.gram) == 1 else sizes.gram.diagonal()
    trace = (diagonal @ border + sizes.columns[:, 0].sum()) / sizes.weight
    strongest = max(penalty[penalty < math.inf].max(initial=0) for penalty in penalties)
    return Rates(border[None], sparse, 0.0, trace + strongest or 1.0)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 1e-300)
