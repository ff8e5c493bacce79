"""Derivatives of any function, from its values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import differentiate

from ogive.calculus.blocks import Differentiable, only_row
from ogive.core.validate import as_numbers, check_finite
from ogive.errors import InputError

Function = Callable[[Any], Any]

_SETTLED = 1e-9


def as_point(a: Any, name: str = "a") -> np.ndarray:
    """A number or a vector, as finite floats of the same shape."""
    point = as_numbers(a, name).astype(np.float64)
    if point.ndim > 1 or not point.size:
        raise InputError(f"{name} must be a number or a vector, and has shape {point.shape}")
    check_finite(np.atleast_1d(point), name)
    return point


def on_vectors(f: Function, like: np.ndarray, name: str = "f") -> Function:
    """f from vectors to vectors, though it may take or give a number, or write to its argument."""
    return lambda x: as_numbers(f(x.reshape(like.shape).copy()[()]), name).astype(float).ravel()


def or_nan(f: Function, x: np.ndarray, size: int) -> np.ndarray:
    """A trial step may leave the function's domain. That shows only that the step is too long."""
    try:
        with np.errstate(all="ignore"):
            return f(x)
    except (ValueError, ArithmeticError):
        return np.full(size, np.nan)


def derivative(f: Function, a: Any) -> np.ndarray:
    """The m x n matrix f'(a), whose entry (i, j) is the slope of output i along coordinate j."""
    if isinstance(f, Differentiable):
        return f.derivative(a)
    slopes = slopes_and_errors(f, a)[0]
    if (unknown := np.isnan(slopes).any(axis=0)).any():
        raise InputError(f"f is not defined on both sides of a along coordinate {unknown.argmax()}")
    return slopes


def gradient(f: Function, a: Any) -> np.ndarray:
    """For a function with one output: the transpose of f'(a), as a vector."""
    return only_row(derivative(f, a))


def linearize(f: Function, a: Any) -> Differentiable:
    """The function x -> f(a) + f'(a)(x - a). Where a and f(a) are numbers, x may be many."""
    point, slopes = as_point(a), derivative(f, a)
    value = np.asarray(f(point.copy()[()]), np.float64)

    def tangent(x: np.ndarray) -> np.ndarray:
        if not point.ndim and not value.ndim:
            return value + slopes.item() * (x - point)
        if x.size != point.size:
            raise InputError(f"x must have {point.size} coordinates, as a has, not {x.size}")
        return value + (slopes @ (x.ravel() - point)).reshape(value.shape)

    return Differentiable(tangent, lambda _: slopes)


def slopes_and_errors(f: Function, a: Any) -> tuple[np.ndarray, np.ndarray]:
    """The derivative by finite differences, and about how wrong each entry may be."""
    point = as_point(a)
    function, point = on_vectors(f, point), point.ravel()
    value = function(point)
    if not np.isfinite(value).all():
        raise InputError(f"f(a) must be finite, and is {value}")
    columns = [_partial(function, point, value, j) for j in range(point.size)]
    slopes, errors = np.moveaxis(np.array(columns), 0, -1)
    return slopes, errors


def _partial(f: Function, a: np.ndarray, value: np.ndarray, j: int) -> np.ndarray:
    """One column. The right step depends on the function's units, so ever shorter ones are tried.

    Long steps err by curvature and short ones by rounding; each entry keeps its best.
    """
    best = np.full((2, value.size), [[np.nan], [np.inf]])

    def moved(x: np.ndarray) -> np.ndarray:
        return or_nan(f, np.r_[a[:j], x, a[j + 1 :]], value.size)

    # A power of two, well above the spacing of floats near a, is added to it without rounding.
    longest, shortest = max(abs(a[j]), 1) / 8, (abs(a[j]) or 1) * 1e-13
    for step in 2 ** np.linspace(np.log2(longest), np.log2(shortest), 10).round():
        with np.errstate(all="ignore"):
            result = differentiate.jacobian(
                lambda x: np.apply_along_axis(moved, 0, x), a[j : j + 1],
                initial_step=step, maxiter=2,
            )  # fmt: skip
        rounding = 100 * np.finfo(float).eps * np.abs(value) / step
        found = np.array([result.df[:, 0], result.error[:, 0] + rounding])
        # Steps that leap over a narrow feature agree with each other, but not with shorter ones.
        refuted = np.abs(found[0] - best[0]) > 1e3 * (found[1] + best[1])
        agreed = np.abs(found[0] - best[0]) <= _SETTLED * np.abs(best[0])
        best = np.where((found[1] < best[1]) | refuted, found, best)
        if ((agreed & (best[0] != 0)) | (rounding > 100 * best[1])).all():
            break
    return best
