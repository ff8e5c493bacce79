"""Derivatives of functions from R^n to R^m: numerical, exact, checked, and followed downhill."""

from ogive.calculus.blocks import (
    Differentiable,
    affine,
    compose,
    cross_entropy,
    probability_loss,
    score_loss,
    sigmoid,
    squared_norm,
)
from ogive.calculus.checking import GradientCheck, check_gradient
from ogive.calculus.descent import Descent, gradient_descent
from ogive.calculus.numerical import derivative, gradient, linearize

__all__ = [
    "Descent",
    "Differentiable",
    "GradientCheck",
    "affine",
    "check_gradient",
    "compose",
    "cross_entropy",
    "derivative",
    "gradient",
    "gradient_descent",
    "linearize",
    "probability_loss",
    "score_loss",
    "sigmoid",
    "squared_norm",
]
