"""Pictures of a descent."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ogive import calculus
from ogive.errors import InputError
from ogive.plots.canvas import axes, legend


def loss_curves(
    fits: Mapping[str, Any], *, x: str = "iteration", excess: bool = True, ax: Any = None
) -> Any:
    """The objective of each named fit, against "iteration" or "seconds".

    A fit is an estimator, a model, a report or the result of `gradient_descent`. With `excess`,
    the curves show the distance from the least objective of them all, on a logarithmic scale.
    """
    if x not in ("iteration", "seconds"):
        raise InputError(f"x must be 'iteration' or 'seconds', not {x!r}")
    if not isinstance(fits, Mapping) or not fits:
        raise InputError("fits must be a dict from names to fitted models")
    histories = [_history(name, fit) for name, fit in fits.items()]
    curves = [np.array([step.objective for step in history]) for history in histories]
    if excess:
        least = min(curve.min() for curve in curves)
        floor = 1e-12 * max(abs(curve[0]) for curve in curves) or 1e-12
        curves = [np.maximum(curve - least, floor) for curve in curves]
    ax = axes(ax)
    lines = [
        ax.plot([getattr(step, x) for step in history], curve, ".-" if len(curve) < 60 else "-")[0]
        for history, curve in zip(histories, curves, strict=True)
    ]
    ax.set(xlabel=x, ylabel="objective above the least" if excess else "objective")
    ax.set_yscale("log" if excess else "linear")
    legend(ax, lines, fits)
    return ax


def _history(name: str, fit: Any) -> list[Any]:
    report = getattr(fit, "report_", None) or getattr(fit, "report", fit)
    if not getattr(report, "history", None):
        raise InputError(f"{name!r} has no history: fit it first")
    return report.history


def contours(
    f: Callable[[np.ndarray], Any],
    grad: Callable[[np.ndarray], Any] | None = None,
    path: Any = None,
    *,
    limits: Any = None,
    ax: Any = None,
) -> Any:
    """The level curves of a function of two numbers, its gradients, and a path over it.

    `limits` is ((left, right), (bottom, top)); by default, a square around the path. Both axes
    have one scale, so that the arrows are seen to cross the curves at right angles.
    """
    if path is not None:
        path = np.asarray(getattr(path, "path", path), float)
        if path.ndim != 2 or path.shape[1] != 2:
            raise InputError(f"path must have shape (n, 2), not {path.shape}")
    if limits is None:
        if path is None:
            raise InputError("give a path, or limits=((left, right), (bottom, top))")
        middle = (path.min(axis=0) + path.max(axis=0)) / 2
        limits = middle[:, None] + 0.8 * (np.ptp(path, axis=0).max() or 1) * np.array([-1, 1])
    ax = axes(ax, (5.4, 5.2))
    grid = _grid(limits, 80)
    heights = np.apply_along_axis(lambda point: np.asarray(f(point)).item(), 0, grid)
    shares = np.linspace(0.08, 0.97, 12) ** 2  # evenly spaced rings, on a round bowl
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], shares))
    ax.contour(*grid, heights, levels, colors="C0", linewidths=0.8, linestyles="solid")
    tails = _grid(limits, 13)[:, 1:-1, 1:-1]
    slopes = np.apply_along_axis(grad or (lambda point: calculus.gradient(f, point)), 0, tails)
    ax.quiver(*tails, *slopes, angles="xy", color="0.45", width=0.004)
    if path is not None:
        ax.plot(*path.T, ".-", color="C3", label="descent")
        ax.plot(*path[0], "o", color="C3", markerfacecolor="white", label="start")
        ax.legend()
    ax.set(xlim=limits[0], ylim=limits[1], xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    return ax


def _grid(limits: Any, count: int) -> np.ndarray:
    return np.array(np.meshgrid(*(np.linspace(low, high, count) for low, high in limits)))
