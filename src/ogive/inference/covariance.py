"""Sandwich covariances, as R's sandwich package defines them.

A covariance is kept as a root A, with V = A A'. With W the root of the inverse information and
s the score of a row or a cluster, V = W M W' for the meat M = sum of (W's)(W's)'.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.design import Design
from ogive.inference.estimate import Estimate
from ogive.inference.information import INVOLVED
from ogive.inference.products import own_times, tiles, times, variances
from ogive.kernels import sparse as sparse_kernels
from ogive.sources.base import Source

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-10


class Covariance(NamedTuple):
    """`lone` directions rest on rows of leverage 1, whose residuals say nothing of their noise."""

    root: np.ndarray
    lone: np.ndarray


def residuals(estimate: Estimate, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Targets less their means, as (n, outputs), and the means."""
    means = estimate.means(estimate.scores(block))
    if not estimate.loss.is_softmax:
        return block.targets - means, means
    return (block.targets == np.arange(len(estimate.beta))) - means[:, :-1], means


def unit_leverage(estimate: Estimate, design: Design, means: np.ndarray) -> np.ndarray:
    """What each row's leverage would be at weight 1, in a model with one output."""
    spread = variances(design, estimate.root[0], estimate.delicate)
    return spread if estimate.loss.is_squared else spread * means[:, 0] * (1 - means[:, 0])


def robust(estimate: Estimate, source: Source, power: int, frequency: bool) -> Covariance:
    """HC0, with squared residuals divided by (1 - leverage) to a power: 1 for HC2, 2 for HC3."""
    side = estimate.root.shape[2]
    task = partial(_row_meat, estimate, power, frequency)
    meat, lone = source.reduce(task, outputs=4 + source.n_dense // 4, size=side**2 // 8)
    return Covariance(estimate.root @ _square_root(meat), estimate.root @ _square_root(lone, 0.5))


def _row_meat(estimate: Estimate, power: int, frequency: bool, block: Block) -> Any:
    """The meat, and the share of the information that rows of leverage 1 hold."""
    block = block.centred(estimate.centre)
    design, weights = block.design, block.weights
    errors, means = residuals(estimate, block)
    errors *= (np.sqrt(weights) if frequency else weights)[:, None]
    lone = np.zeros((estimate.root.shape[2],) * 2)
    if power:
        leverage = unit_leverage(estimate, design, means) * (1 if frequency else weights)
        full = leverage > FULL_LEVERAGE
        errors *= (np.where(full, np.inf, 1 - leverage) ** (-power / 2))[:, None]
        if full.any():
            whitened = times(design.take(np.flatnonzero(full)), estimate.root[0])
            whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
            lone += whitened.T @ whitened
    if len(estimate.root) == 1 and not estimate.delicate:
        return estimate.root[0].T @ design.gram(errors[:, 0] ** 2) @ estimate.root[0], lone
    meat = np.zeros(lone.shape)
    for rows in tiles(design.n_rows, len(meat), design.device):
        part, own = design.take(rows), design.put(errors[rows])
        scores: Any = sum(own[:, k, None] * own_times(part, w) for k, w in enumerate(estimate.root))
        meat += design.fetch(scores.T @ scores)
    return meat, lone


def clustered(estimate: Estimate, source: Source, n_clusters: int) -> Covariance:
    """HC0 for clusters, whose codes are a second column of targets."""
    size = n_clusters * (source.n_dense + 1) * len(estimate.root)
    sums = source.reduce(partial(_cluster_scores, estimate, n_clusters), outputs=4, size=size // 8)
    side, outer = estimate.root.shape[2], np.r_[: source.n_dense, -1]
    meat = np.zeros((side, side))
    for rows in tiles(n_clusters, side):
        scores: Any = 0
        for (dense, sparse), root in zip(sums, estimate.root, strict=True):
            scores += dense[rows] @ root[outer] + sparse[rows] @ root[source.n_dense : -1]
        meat += scores.T @ scores
    return Covariance(estimate.root @ _square_root(meat), estimate.root[..., :0])


def _cluster_scores(estimate: Estimate, n_clusters: int, block: Block) -> Any:
    """For each output, the clusters' scores: for dense columns and 1, then for sparse columns."""
    design = block.design.centred(estimate.centre)
    rows = Block(design, block.targets[:, :1], block.given_weights, block.offset)
    errors = residuals(estimate, rows)[0] * block.weights[:, None]
    members = Design.of(codes=block.targets[:, 1:].astype(np.int32), levels=[n_clusters])
    dense, sparse = design, None
    if design.n_columns > design.n_dense:
        dense, sparse = design.select(np.arange(design.n_dense)), design.on_host().sparse
    return tuple(
        (_dense_sums(dense, members, error), _sparse_sums(sparse, members, error))
        for error in errors.T
    )


def _dense_sums(design: Any, members: Design, error: np.ndarray) -> np.ndarray:
    if design.device:
        return design.group_sums(members, error)
    sums = np.zeros((members.n_columns, design.n_dense + 1))
    for part, tile in design.tiles():
        tile *= error[part, None]
        sparse_kernels.add_transposed(members.take(part).sparse, tile, sums, False)
    return sums


def _sparse_sums(rows: Any, members: Design, error: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    assert members.sparse
    if not rows:
        return csr_array((members.n_columns, 0))
    return (storage.to_scipy(members.sparse) * error[:, None]).T.tocsr() @ storage.to_scipy(rows)


def _square_root(meat: np.ndarray, least: float = 0.0) -> np.ndarray:
    """A root with no column for a direction that the meat lacks, as it does with few clusters."""
    if not meat.any():
        return meat[:, :0] if least else meat
    values, vectors = np.linalg.eigh(meat)
    kept = values > max(least, 1e-15 * values[-1])
    return vectors[:, kept] * np.sqrt(values[kept])


def rests_on(directions: np.ndarray, root: np.ndarray) -> np.ndarray:
    """For each row of a root, whether these directions make up a part of it."""
    return np.linalg.norm(directions, axis=-1) > INVOLVED * np.linalg.norm(root, axis=-1)
