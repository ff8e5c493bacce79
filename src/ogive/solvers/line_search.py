"""How far to go along a direction."""

from typing import NamedTuple

import numpy as np

from ogive.objective.objective import Objective, Point

_ROUNDING = 1e-14


class _Probe(NamedTuple):
    length: float
    rise: float
    slope: float


def line_search(
    objective: Objective, point: Point, direction: np.ndarray
) -> tuple[Point, float] | None:
    """The full step, if the objective falls enough; else one that also flattens the slope (Wolfe).

    A shorter one would learn nothing of the curvature that stopped the full step.
    """
    kinks = objective.l1_change(point.theta, direction)
    slope = float(np.vdot(point.gradient, direction)) + kinks
    if not slope < 0:
        return None
    length = min(1.0, 4 * point.value / -slope)  # the objective cannot fall below 0
    short, long, found = _Probe(0.0, 0.0, slope), None, None
    for _ in range(30):
        trial = objective.at(point.theta + length * direction)
        rise = trial.value - point.value
        probe = _Probe(length, rise, float(np.vdot(trial.gradient, direction)) + kinks)
        if -slope * length < 100 * _ROUNDING * point.value:
            # Values are too close to compare, but slopes still show whether this is progress.
            if rise <= _ROUNDING * point.value and abs(probe.slope) < 0.9 * -slope:
                return trial, length
            if -slope * length < 1e-20 * point.value or probe.slope < 0:
                return found
            long = probe
        elif rise <= 1e-4 * length * slope:
            short, found = probe, (trial, length)
            if long is None or probe.slope > 0.8 * slope or length > 0.9 * long.length:
                return found
        else:
            long = probe
        length = short.length + _share(short, long) * (long.length - short.length)
    return found


def _share(short: _Probe, long: _Probe) -> float:
    """Where the minimum seems to be, as a share of the way from one probe to the other."""
    chord = (long.rise - short.rise) / (long.length - short.length)
    if not long.slope > chord > short.slope:
        return 0.5 if np.isfinite(chord) else 0.01
    kink = (long.slope - chord) / (long.slope - short.slope)  # where the two tangents meet
    if short.length:
        return min(0.9, max(0.2, kink))
    # A parabola's tangents meet half way. Elsewhere, the loss is more like a corner.
    share = -short.slope / (2 * (chord - short.slope)) if 0.4 < kink < 0.6 else kink
    return min(0.5, max(1e-3, share))
