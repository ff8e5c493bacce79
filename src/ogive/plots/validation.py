"""The picture of a search for the penalty."""

from typing import Any

from ogive.errors import InputError
from ogive.plots.canvas import alpha_scale, axes, literal


def validation_curve(model: Any, *, ax: Any = None) -> Any:
    """The held-out score at each penalty that was tried, give or take one standard error.

    `model` is a CV estimator, or an estimator fitted with alpha="auto".
    """
    curve = getattr(model, "curve_", None)
    if curve is None:
        raise InputError("the model has no curve: fit it with alpha='auto', or use a CV estimator")
    alphas, values, errors, chosen, measure = curve
    ax = axes(ax)
    ax.fill_between(alphas, values - errors, values + errors, color="C0", alpha=0.2, linewidth=0)
    ax.plot(alphas, values, ".-", color="C0")
    ax.axvline(chosen, color="C3", linestyle="--", label=f"chosen: {chosen:.3g}")
    alpha_scale(ax, alphas)
    ax.set(xlabel="alpha", ylabel=f"held-out {literal(measure)}")
    ax.legend()
    return ax
