"""The losses on a device's arrays, from the formulas that the kernels and predictions use."""

from typing import Any

from ogive.core.device.backends import Device
from ogive.core.loss import log_probabilities
from ogive.kernels import losses


def residuals(device: Device, code: int, scores: Any, targets: Any) -> tuple[Any, Any]:
    """Terms whose sum along a row is its loss, and the loss's derivative in each score."""
    xp = device.xp
    if code == losses.SQUARED:
        return losses.squared.py_func(scores, targets)
    if code == losses.QUADRATIC:
        return losses.squared.py_func(scores, 0.0)
    if code == losses.LOGISTIC:
        return losses.logistic.py_func(xp, scores, targets)[:2]
    if code == losses.SOFTMAX_QUADRATIC:
        mean = xp.sum(targets * scores, axis=1, keepdims=True)
        return xp.zeros_like(mean), targets * (scores - mean)
    logs, wanted = log_probabilities(scores), _distributions(device, targets, scores.shape[1])
    # A probability near 1 has lost the digits of its difference from 1; its logarithm has not.
    return -wanted * logs, xp.where(wanted == 1, xp.expm1(logs), xp.exp(logs) - wanted)


def curvatures(device: Device, code: int, scores: Any, targets: Any) -> Any:
    """The logistic loss's second derivative, or the probabilities that make up softmax's."""
    xp = device.xp
    if code == losses.LOGISTIC:
        _, residual, bend = losses.logistic.py_func(xp, scores, targets)
        return xp.maximum(bend, losses.CURVATURE_FLOOR * abs(residual))
    floors = losses.CURVATURE_FLOOR * _distributions(device, targets, scores.shape[1])
    return xp.maximum(xp.exp(log_probabilities(scores)), floors)


def _distributions(device: Device, targets: Any, classes: int) -> Any:
    if targets.shape[1] > 1:
        return targets
    return device.xp.astype(targets == device.count(classes, targets.dtype), targets.dtype)
