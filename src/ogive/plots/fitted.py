"""Pictures of an estimator on one column or two, with its rows."""

from typing import Any

import numpy as np

from ogive.core.validate import as_numbers, check_finite, check_length, is_sparse
from ogive.errors import InputError
from ogive.plots.canvas import axes, legend, literal


def fitted_curve(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """A regression's line, or a classifier's probabilities, over its one column."""
    points, names, labels = _read(model, X, y, 1)
    grid = _span(points[:, 0])[:, None]
    ax = axes(ax)
    if not hasattr(model, "classes_"):
        ax.plot(points, labels, ".", color="C0", alpha=0.5)
        ax.plot(grid, model.predict(grid), color="C3")
        ax.set_ylabel(literal(getattr(y, "name", None) or "y"))
    elif len(model.classes_) == 2:
        is_soft = labels.dtype.kind == "f" and not np.isin(labels, model.classes_).all()
        ax.plot(points, labels if is_soft else labels == model.classes_[1], ".", alpha=0.4)
        ax.plot(grid, model.predict_proba(grid)[:, 1], color="C3")
        ax.set_ylabel(f"probability of {literal(model.classes_[1])}")
    else:
        lines = ax.plot(grid, model.predict_proba(grid))
        for k, (label, line) in enumerate(zip(model.classes_, lines, strict=True)):
            own = points[labels == label]
            ax.plot(own, np.full(len(own), -0.04 * (k + 1)), "|", color=line.get_color())
        ax.set(ylabel="probability", yticks=np.linspace(0, 1, 6))
        legend(ax, lines, model.classes_)
    ax.set_xlabel(names[0])
    return ax


def decision_boundary(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Where a classifier of two columns predicts each class; paler where it is less sure."""
    points, names, labels = _read(model, X, y, 2)
    if not hasattr(model, "classes_"):
        raise InputError("a decision boundary needs a fitted classifier")
    ax = axes(ax)
    from matplotlib.colors import to_rgba_array

    across, up = np.meshgrid(*map(_span, points.T))
    shares = model.predict_proba(np.c_[across.ravel(), up.ravel()]).reshape(*up.shape, -1)
    colours = to_rgba_array([f"C{k}" for k in range(shares.shape[2])])
    winners = shares.argmax(axis=2)
    image = colours[winners]
    image[..., 3] = 0.35 * shares.max(axis=2) ** 2
    extent = across.min(), across.max(), up.min(), up.max()
    ax.imshow(image, extent=extent, origin="lower", aspect="auto")
    if len(regions := np.unique(winners)) > 1:
        for k in regions[1:]:
            lead = shares[..., k] - np.delete(shares, k, axis=2).max(axis=2)
            ax.contour(across, up, lead, [0], colors="0.2", linewidths=1)
    dots = [
        ax.scatter(*points[labels == label].T, s=22, color=colour, edgecolors="white", lw=0.5)
        for label, colour in zip(model.classes_, colours, strict=True)
    ]
    ax.set(xlabel=names[0], ylabel=names[1])
    legend(ax, dots, model.classes_)
    return ax


def _read(model: Any, X: Any, y: Any, width: int) -> tuple[np.ndarray, list[str], np.ndarray]:
    names = list(getattr(X, "columns", ()))
    fitted = list(getattr(model, "feature_names_in_", names))
    if names and fitted != names and set(fitted) <= set(names):
        X = X[fitted]
    points, labels = as_numbers(X.toarray() if is_sparse(X) else X, "X"), np.asarray(y)
    points = points[:, None] if points.ndim == 1 else points
    if points.shape[1:] != (width,):
        raise InputError(f"this plot needs X of shape (n, {width}), not {points.shape}")
    check_finite(points, "X")
    check_length(labels, "y", len(points))
    return points, [literal(name) for name in fitted] or ["$x_1$", "$x_2$"], labels


def _span(column: np.ndarray) -> np.ndarray:
    low, high = float(column.min()), float(column.max())
    margin = 0.05 * (high - low) or 1.0
    return np.linspace(low - margin, high + margin, 300)
