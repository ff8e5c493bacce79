"""Plots, one module for each family. Each takes `ax=` and returns the axes that it drew on."""

from ogive.plots.fitted import decision_boundary, fitted_curve
from ogive.plots.inference import coefficients, diagnostics
from ogive.plots.paths import path
from ogive.plots.training import contours, loss_curves
from ogive.plots.validation import validation_curve

__all__ = [
    "coefficients",
    "contours",
    "decision_boundary",
    "diagnostics",
    "fitted_curve",
    "loss_curves",
    "path",
    "validation_curve",
]
