"""A loss: what targets mean, and how scores become predictions. It knows nothing of X."""

from typing import Any, NamedTuple

import numpy as np

from ogive.core.device import namespace
from ogive.core.parallel import map_ordered, row_slices
from ogive.errors import InputError
from ogive.kernels import losses
from ogive.kernels.jit import frozen

_CODES = {"squared": losses.SQUARED, "logistic": losses.LOGISTIC, "softmax": losses.SOFTMAX}


class Loss(NamedTuple):
    """Targets are floats, (n, n_outputs); for softmax, (n, 1) holds class codes instead."""

    code: int
    n_outputs: int = 1

    @classmethod
    def named(cls, name: str, n_outputs: int = 1) -> "Loss":
        if name not in _CODES:
            raise InputError(f"loss must be one of {', '.join(_CODES)}, not {name!r}")
        return cls(_CODES[name], n_outputs)

    @property
    def name(self) -> str:
        return list(_CODES)[self.code]

    @property
    def is_squared(self) -> bool:
        return self.code == losses.SQUARED

    @property
    def is_softmax(self) -> bool:
        return self.code == losses.SOFTMAX

    def best_constant(self, means: np.ndarray) -> np.ndarray:
        """The scores whose prediction is the mean target."""
        if self.is_squared:
            return means
        logs = np.log(np.maximum(means, 1e-15))  # a fold or a sample may lack a class
        if self.is_softmax:
            return logs - logs.mean()
        return logs - np.log(np.maximum(1 - means, 1e-15))


def probabilities(scores: Any) -> np.ndarray:
    """Class probabilities from (n, K) scores, which may be overwritten. K = 1 is two classes."""
    if not isinstance(scores, np.ndarray):
        return namespace(scores).exp(log_probabilities(scores))
    binary = scores.shape[1] == 1
    out = np.empty((len(scores), 2)) if binary else scores

    def fill(rows: slice) -> None:
        if binary:
            losses.sigmoid_pairs(frozen(scores[rows, 0]), out[rows].reshape(-1))
        else:
            losses.softmax_rows(out[rows])

    map_ordered(fill, row_slices(len(scores), 8 * out.size))
    return out


def log_probabilities(scores: Any) -> Any:
    """Their logarithms, which stay finite where a probability rounds to 0."""
    xp = namespace(scores)
    if scores.shape[1] == 1:
        likelier = -xp.log1p(xp.exp(-abs(scores)))
        above, below = xp.clip(scores, 0.0, None), xp.clip(scores, None, 0.0)
        return xp.concat([likelier - above, likelier + below], axis=1)
    shifted = scores - xp.max(scores, axis=1, keepdims=True)
    # The leading term is exactly 1. Summing the others apart keeps a tiny loss precise.
    leads = xp.astype(shifted == 0, scores.dtype)
    others = xp.sum(xp.exp(shifted) - leads, axis=1, keepdims=True)
    return shifted - xp.log1p(others + (xp.sum(leads, axis=1, keepdims=True) - 1))
