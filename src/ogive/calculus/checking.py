"""Whether a formula for a derivative is right."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.calculus.numerical import Function, as_point, on_vectors, or_nan, slopes_and_errors
from ogive.errors import InputError

_TOLERANCE = 1e-6


@dataclass(frozen=True)
class GradientCheck:
    """True if the gradient is right. `errors` are those of the linear approximation at `steps`."""

    ok: bool
    message: str
    wrong: list[int]
    order: float
    steps: np.ndarray = field(repr=False)
    errors: np.ndarray = field(repr=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message


def check_gradient(f: Function, grad: Function, a: Any) -> GradientCheck:
    """Check that |f(a + h) - f(a) - grad(a).h| vanishes faster than |h|, as only f'(a) makes it.

    Each coordinate is also set against finite differences. For a function with several outputs,
    `grad` gives the m x n derivative.
    """
    point = as_point(a)
    slopes, noise = slopes_and_errors(f, point)
    claimed = on_vectors(grad, point, "grad")(point)
    if claimed.size != slopes.size:
        raise InputError(f"grad gives {claimed.size} numbers, and f has {slopes.size} slopes")
    claimed = claimed.reshape(slopes.shape)
    slack = _TOLERANCE * np.abs(slopes) + 10 * noise + 1e-14 * np.abs(slopes).max()
    mistaken = ~(np.abs(claimed - slopes) <= slack)
    wrong = np.flatnonzero(mistaken.any(axis=0)).tolist()
    steps, errors = _approximation_errors(on_vectors(f, point), point.ravel(), claimed, slack)
    order = _order(steps, errors)
    if wrong:
        outputs = mistaken.argmax(axis=0)
        message = "The gradient is wrong at " + "; ".join(
            f"coordinate {j}: it gives {claimed[outputs[j], j]:.8g}, "
            f"and the slope is {slopes[outputs[j], j]:.8g}"
            for j in wrong[:5]
        )
        message += f"; and {len(wrong) - 5} more." if len(wrong) > 5 else "."
    elif order < 1.2:
        message = "The error vanishes no faster than the step: f has no derivative at this point."
    else:
        fall = "is lost in rounding" if order == np.inf else f"falls as step^{order:.1f}"
        message = f"The gradient is right: the linear approximation's error {fall}."
    return GradientCheck(not wrong and order >= 1.2, message, wrong, order, steps, errors)


def _approximation_errors(
    f: Function, a: np.ndarray, claimed: np.ndarray, slack: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Errors at ever shorter steps both ways along a line, down to what rounding would explain."""
    direction = np.random.default_rng(0).uniform(0.5, 1, a.size) * np.maximum(np.abs(a), 1)
    value, steps, errors = f(a), [], []
    rounding = 1e3 * np.finfo(float).eps * (np.abs(value) + np.abs(claimed) @ np.abs(a))
    for step in 0.25 ** np.arange(1, 40):
        moves = [(a + sign * step * direction) - a for sign in (1, -1)]
        if not moves[0].all():
            break
        with np.errstate(all="ignore"):
            misses = [or_nan(f, a + h, value.size) - value - claimed @ h for h in moves]
        error = np.abs(misses).max(axis=0)
        if not np.isfinite(error).all():
            continue
        if (error <= rounding + slack @ moves[0]).all():
            break
        steps.append(np.linalg.norm(moves[0]))
        errors.append(error.max())
    return np.array(steps), np.array(errors)


def _order(steps: np.ndarray, errors: np.ndarray) -> float:
    """The power of the step that the error falls with, at its steepest among the last few."""
    if len(steps) < 4:
        return np.inf
    powers = np.diff(np.log(errors)) / np.diff(np.log(steps))
    # Where f is a difference of large terms, the last errors are its rounding, which does not fall.
    falling = powers[powers > 0.8][-5:]
    return float(np.median(falling)) if len(falling) else 0.0
