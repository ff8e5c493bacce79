"""The three losses, as functions of scores. The derivative of each is prediction - target."""

from typing import Any

import numpy as np

from ogive.kernels import vecmath
from ogive.kernels.intrinsics import bits_of, float_of
from ogive.kernels.jit import bare_summing_helper, formula, helper, kernel

SQUARED, LOGISTIC, SOFTMAX = 0, 1, 2
# A loss's second-order term is a loss too, and its gradient is a product with the Hessian.
QUADRATIC, SOFTMAX_QUADRATIC = 3, 4

# Far on the wrong side a loss is a straight line. This share of its slope stands in for
# curvature there, so that Newton's method still sees the row.
CURVATURE_FLOOR = 1e-9


@formula
def squared(u: Any, y: Any) -> tuple[Any, Any]:
    """(u - y)^2 / 2 and its derivative."""
    residual = u - y
    return 0.5 * residual * residual, residual


@formula
def logistic(xp: Any, u: Any, y: Any) -> tuple[Any, Any, Any]:
    """log(1 + e^u) - y u and its first two derivatives. `xp` supplies exp, log1p and where.

    Only e^-|u| is formed: nothing overflows, and a loss near 0 keeps its relative precision.
    """
    decay = xp.exp(-abs(u))
    unlikely = decay / (1.0 + decay)  # the smaller of sigmoid(u) and 1 - sigmoid(u)
    mistake = xp.where(u > 0, 1.0 - y, -y)
    residual = mistake + xp.where(u > 0, -unlikely, unlikely)  # sigmoid(u) - y
    return xp.log1p(decay) + mistake * u, residual, unlikely * (1.0 - unlikely)


@bare_summing_helper
def softmax_residuals(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """Sum w (logsumexp(u) - y.u) over rows, and overwrite u with w (softmax(u) - y)."""
    rows, classes = scores.shape
    coded = targets.shape[1] == 1
    value = 0.0
    for i in range(rows):
        highest = _in_order(bits_of(scores[i, 0]))
        for k in range(classes):
            highest = max(highest, _in_order(bits_of(scores[i, k])))
        top = float_of(_in_order(highest))
        for k in range(classes):
            scores[i, k] -= top
        if coded:
            value -= weights[i] * scores[i, int(targets[i, 0])]
        else:
            for k in range(classes):
                value -= weights[i] * targets[i, k] * scores[i, k]
    flat = scores.reshape(-1)
    for t in range(flat.size):
        flat[t] = vecmath.exp(flat[t]) + 0.0 * flat[t]  # the product lets a NaN through
    for i in range(rows):
        # The leading term is exactly 1. Summing the others apart keeps a tiny loss precise.
        small, leaders = 0.0, 0.0
        for k in range(classes):
            small += vecmath.where(scores[i, k] == 1.0, 0.0, scores[i, k])
            leaders += vecmath.where(scores[i, k] == 1.0, 1.0, 0.0)
        others = _excess(small, leaders)
        value += weights[i] * vecmath.log1p(others)
        scale = weights[i] / (1.0 + others)
        if coded:
            label = int(targets[i, 0])
            missing = _missing(others, scores[i, label])
            for k in range(classes):
                scores[i, k] *= scale
            scores[i, label] = -scale * missing
        else:
            for k in range(classes):
                scores[i, k] = scale * scores[i, k] - weights[i] * targets[i, k]
    return value


@formula
def _in_order(bits: int) -> int:
    """Between a float's bits and an integer that sorts alike: an integer maximum vectorises."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


# These two stand apart from the loop above, whose sums may be reordered: theirs may not.
@formula
def _excess(small: float, leaders: float) -> float:
    return small + (leaders - 1.0)


@formula
def _missing(others: float, own: float) -> float:
    return others + (1.0 - own)


@bare_summing_helper
def scalar_residuals(loss: int, u: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Sum the weighted loss over rows with one score each, and overwrite u with w loss'(u)."""
    total = 0.0
    if loss == LOGISTIC:
        for i in range(u.shape[0]):
            value, residual, _ = logistic(vecmath, u[i], y[i])
            total += weights[i] * value
            u[i] = weights[i] * residual
    elif loss == SQUARED:
        for i in range(u.shape[0]):
            value, residual = squared(u[i], y[i])
            total += weights[i] * value
            u[i] = weights[i] * residual
    else:
        for i in range(u.shape[0]):
            u[i] *= weights[i]
    return total


@helper
def vector_residuals(
    loss: int, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> float:
    """`scalar_residuals` for rows with several scores."""
    if loss == SOFTMAX:
        return softmax_residuals(scores, targets, weights)
    total = 0.0
    for i in range(scores.shape[0]):
        if loss == SOFTMAX_QUADRATIC:  # (diag(q) - q q') u, with q in the place of the targets
            mean = 0.0
            for k in range(scores.shape[1]):
                mean += targets[i, k] * scores[i, k]
            for k in range(scores.shape[1]):
                scores[i, k] = weights[i] * targets[i, k] * (scores[i, k] - mean)
        else:
            for k in range(scores.shape[1]):
                value, residual = squared(scores[i, k], targets[i, k] if loss == SQUARED else 0.0)
                total += weights[i] * value
                scores[i, k] = weights[i] * residual
    return total


@kernel
def logistic_curvatures(u: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
    """Overwrite scores with w sigmoid(u) (1 - sigmoid(u))."""
    for i in range(u.shape[0]):
        _, residual, curvature = logistic(vecmath, u[i], y[i])
        u[i] = weights[i] * max(curvature, CURVATURE_FLOOR * abs(residual))


@kernel
def sigmoid_pairs(u: np.ndarray, out: np.ndarray) -> None:
    """Write 1 - sigmoid(u) and sigmoid(u) in turn, each to full relative precision."""
    for i in range(u.shape[0]):
        out[2 * i] = -logistic(vecmath, u[i], 1.0)[1]
        out[2 * i + 1] = logistic(vecmath, u[i], 0.0)[1]


@kernel
def softmax_rows(scores: np.ndarray) -> None:
    """Overwrite scores with probabilities: the residuals against a target of zeros."""
    nothing, one = np.zeros((64, scores.shape[1])), np.ones(64)
    for start in range(0, scores.shape[0], 64):
        softmax_residuals(scores[start : start + 64], nothing, one)
