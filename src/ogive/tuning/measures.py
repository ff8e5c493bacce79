"""How good scores of shape (..., rows, K) are, for any number of models at once."""

import numpy as np

from ogive.core.loss import Loss


def measure_of(loss: Loss) -> tuple[str, float]:
    """The measure that users know a loss by, and how many times the loss it is."""
    return ("mean squared error", 2 / loss.n_outputs) if loss.is_squared else ("log loss", 1.0)


def row_losses(loss: Loss, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if loss.is_squared:
        errors = scores - targets
        errors *= errors
        return 0.5 * (errors[..., 0] if loss.n_outputs == 1 else errors.sum(axis=-1))
    if not loss.is_softmax:
        u = np.ascontiguousarray(scores[..., 0])
        return np.log1p(np.exp(-np.abs(u))) + (np.maximum(u, 0) - targets[:, 0] * u)
    shifted = scores.mT.copy()  # NumPy reduces a short last axis slowly
    shifted -= shifted.max(axis=-2, keepdims=True)
    if targets.shape[1] == 1:
        own = shifted[..., targets[:, 0].astype(np.intp), np.arange(len(targets))]
    else:
        own = np.einsum("...ki,ik->...i", shifted, targets)
    return np.log(np.exp(shifted, out=shifted).sum(axis=-2)) - own


def row_hits(loss: Loss, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How much of each row's target is in the class that it is predicted to be."""
    if not loss.is_softmax:
        return np.where(scores[..., 0] > 0, targets[:, 0], 1 - targets[:, 0])
    if targets.shape[1] == 1:
        return scores.argmax(axis=-1) == targets[:, 0]
    return targets[np.arange(len(targets)), scores.argmax(axis=-1)]
