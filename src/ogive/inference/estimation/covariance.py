"""Classical and sandwich covariances, as R's sandwich package defines them.

A covariance is kept as a root A, with V = A A'. With W the root of the inverse information and
s the score of a row or a cluster, V = W M W' for the meat M = sum of (W's)(W's)'.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.columns import select
from ogive.core.design import Design
from ogive.errors import InputError
from ogive.inference.estimation.estimate import Estimate
from ogive.inference.estimation.products import own_times, tiles, times
from ogive.inference.inputs.blocks import Data, without_clusters
from ogive.kernels import sparse as sparse_kernels
from ogive.sources.base import Source

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-10


class Covariance(NamedTuple):
    """`lone` directions rest on rows of leverage 1, whose residuals say nothing of their noise."""

    root: np.ndarray
    lone: np.ndarray


def covariance_kind(cov: str | None, rows: Data, firth: bool) -> str:
    loss, has_likelihood = rows.response.loss, rows.sample.has_likelihood
    if firth and (loss.name != "logistic" or not has_likelihood):
        raise InputError("Firth's method is for two classes, or successes out of known trials")
    if cov == "cluster" and not rows.n_clusters:
        raise InputError("cov='cluster' needs the `cluster` column")
    if rows.n_clusters and cov in (None, "cluster"):
        cov = "HC1" if loss.is_squared else "HC0"  # the defaults of sandwich's vcovCL
    if cov is None:
        return "classical" if has_likelihood else "HC0"
    kind = next((kind for kind in KINDS if kind.lower() == str(cov).lower()), None)
    if kind is None:
        raise InputError(f"cov must be one of {', '.join(KINDS)}, not {cov!r}")
    if firth and kind != "classical":
        raise InputError("Firth's intervals come from the likelihood: it takes no cov or cluster")
    if rows.n_clusters and kind not in ("HC0", "HC1"):
        raise InputError(f"with clusters, cov is HC0 or HC1, not {kind}")
    if loss.is_softmax and kind in ("HC2", "HC3"):
        raise InputError(f"a multinomial model's robust cov is HC0 or HC1, not {kind}")
    return kind


def covariance_of(estimate: Estimate, rows: Data, kind: str) -> Covariance:
    root, nothing, n = estimate.root, estimate.root[..., :0], rows.sample.n
    room = n - estimate.rank
    if not root.size or (room <= 0 and (estimate.loss.is_squared or kind != "classical")):
        return Covariance(nothing, nothing)
    if kind == "classical":
        variance = 2 * estimate.total_loss / room if estimate.loss.is_squared else 1.0
        return Covariance(root * np.sqrt(variance), nothing)
    if count := rows.n_clusters:
        factor = count / (count - 1) * ((n - 1) / room if kind == "HC1" else 1)
        meat = _cluster_meat(estimate, rows.clustered, count)
        return Covariance(root @ _square_root(factor * meat), nothing)
    task = partial(_row_meat, estimate, {"HC2": 1, "HC3": 2}.get(kind, 0), rows.response.frequency)
    outputs, size = 4 + rows.source.n_dense // 4, root.shape[2] ** 2 // 8
    meat, lone = rows.source.reduce(task, outputs=outputs, size=size)
    meat *= n / room if kind == "HC1" else 1
    return Covariance(root @ _square_root(meat), root @ np.vstack(lone).T)


def _row_meat(estimate: Estimate, power: int, frequency: bool, block: Block) -> Any:
    """The meat, with squared residuals over (1 - leverage)^power, and the rows of leverage 1."""
    block, root = block.centred(estimate.centre), estimate.root
    design, weights = block.design, block.weights
    errors, means = estimate.residuals(block)
    errors *= (np.sqrt(weights) if frequency else weights)[:, None]
    lone = np.zeros((0, root.shape[2]))
    if power:
        leverage = estimate.unit_leverage(design, means) * (1 if frequency else weights)
        full = leverage > FULL_LEVERAGE
        errors *= (np.where(full, np.inf, 1 - leverage) ** (-power / 2))[:, None]
        if full.any():
            lone = times(design.take(np.flatnonzero(full)), root[0])
            lone /= np.linalg.norm(lone, axis=1, keepdims=True)
    if len(root) == 1 and not estimate.delicate:
        return root[0].T @ design.gram(errors[:, 0] ** 2) @ root[0], [lone]
    meat = np.zeros((root.shape[2],) * 2)
    for rows in tiles(design.n_rows, len(meat), design.device):
        part, own = design.take(rows), design.put(errors[rows])
        scores: Any = sum(own[:, k, None] * own_times(part, w) for k, w in enumerate(root))
        meat += design.fetch(scores.T @ scores)
    return meat, [lone]


def _cluster_meat(estimate: Estimate, source: Source, n_clusters: int) -> np.ndarray:
    size = n_clusters * (source.n_dense + 1) * len(estimate.root)
    sums = source.reduce(partial(_cluster_scores, estimate, n_clusters), outputs=4, size=size // 8)
    side, outer = estimate.root.shape[2], np.r_[: source.n_dense, -1]
    meat = np.zeros((side, side))
    for rows in tiles(n_clusters, side):
        scores: Any = 0
        for (dense, sparse), root in zip(sums, estimate.root, strict=True):
            scores += dense[rows] @ root[outer] + sparse[rows] @ root[source.n_dense : -1]
        meat += scores.T @ scores
    return meat


def _cluster_scores(estimate: Estimate, n_clusters: int, block: Block) -> Any:
    """For each output, the clusters' scores: for dense columns and 1, then for sparse columns."""
    members = Design.of(codes=block.targets[:, 1:].astype(np.int32), levels=[n_clusters])
    block = without_clusters(block).centred(estimate.centre)
    errors = estimate.residuals(block)[0] * block.weights[:, None]
    dense, sparse = block.design, None
    if dense.n_columns > dense.n_dense:
        dense, sparse = select(dense, np.arange(dense.n_dense)), dense.on_host().sparse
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


def _sparse_sums(rows: Any, members: Any, error: np.ndarray) -> Any:
    if not rows:
        return csr_array((members.n_columns, 0))
    return (storage.to_scipy(members.sparse) * error[:, None]).T.tocsr() @ storage.to_scipy(rows)


def _square_root(meat: np.ndarray) -> np.ndarray:
    """A root with no column for a direction that the meat lacks, as it does with few clusters."""
    upper, order, rank, _ = lapack.dpstrf(meat)
    return np.triu(upper[: max(rank, 1)]).T[order.argsort()]
