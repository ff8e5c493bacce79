"""Checks on arrays from users. Each error names the argument and the place."""

import math
import numbers
import sys
from typing import Any

import numpy as np

from ogive.core.design import Design
from ogive.core.device import is_on_device, on_host
from ogive.errors import InputError
from ogive.kernels.jit import frozen


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it is not loaded, nobody made such a matrix
    return sparse is not None and bool(sparse.issparse(value))


def as_numbers(value: Any, name: str) -> np.ndarray:
    """A real array, with no copy of one that is numeric already."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(np.float64), np.nan)
    try:
        array = np.asarray(on_host(value))
        if array.dtype.kind in "OUST":
            array = array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{name} must hold numbers, in rows of equal length: {error}") from error
    _check_real(array.dtype, name)
    return array


def _check_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must be real")
    if dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {dtype}")


def as_design(X: Any, name: str = "X", *, fitting: bool = True) -> Design:
    """A dense or sparse matrix. Its values are checked when a pass finds a NaN in its sums."""
    if isinstance(X, Design):
        return X
    sparse, remote = is_sparse(X), is_on_device(X)
    if sparse:
        _check_real(X.dtype, name)
    elif not remote:
        X = as_numbers(X, name)
    if X.ndim != 2:
        raise InputError(
            f"{name} must be 2-dimensional, and has shape {tuple(X.shape)}. Reshape your data with "
            f"{name}.reshape(-1, 1) for one column, or {name}.reshape(1, -1) for one row"
        )
    check_not_empty(tuple(X.shape), name)
    if remote:
        from ogive.core.device.placement import Resident

        return Resident.of_matrix(X)
    return Design.of(sparse=X, repeats=fitting) if sparse else Design.of(X)


def check_not_empty(shape: tuple[int, ...], name: str) -> None:
    for count, unit, plain in zip(shape, ("sample", "feature"), ("rows", "columns"), strict=True):
        if not count:
            raise InputError(
                f"{name} has no {plain}: found 0 {unit}(s) (shape={shape}) "
                "while a minimum of 1 is required."
            )


def check_finite(array: np.ndarray, name: str, first_row: int = 0, first_column: int = 0) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        place = np.unravel_index(finite.argmin(), array.shape)
        what = "NaN" if np.isnan(array[place]) else "infinity"
        column = f", column {first_column + place[1]}" if array.ndim == 2 else ""
        raise InputError(f"{name} contains {what} at row {first_row + place[0]}{column}")


def check_length(array: np.ndarray, name: str, n_rows: int) -> None:
    if array.ndim == 0 or len(array) != n_rows:
        found = f"{len(array)} rows" if array.ndim else "a single value"
        raise InputError(f"{name} has {found}, but X has {n_rows} rows")


def as_rows(value: Any, name: str, n_rows: int, width: int | None = None) -> np.ndarray:
    """Finite float64 numbers, (n_rows, width). A vector is one column."""
    array = as_numbers(value.toarray() if is_sparse(value) else value, name)
    check_length(array, name, n_rows)
    if array.ndim > 2 or not array.size or width not in (None, array.size // n_rows):
        raise InputError(f"{name} must have shape ({n_rows}, {width or 'k'}), not {array.shape}")
    check_finite(array, name)
    return frozen(array, np.float64).reshape(n_rows, -1)


def as_weights(value: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    if value is None:
        return None
    if isinstance(value, numbers.Real):
        value = np.full(n_rows, value)
    weights = as_rows(value, name, n_rows, 1)[:, 0]
    if weights.min() < 0:
        row = (weights < 0).argmax()
        raise InputError(f"{name} is negative at row {row}: {weights[row]}")
    if not weights.any():
        raise InputError(f"{name} is zero for all rows: at least one weight must be positive")
    return weights


def as_offset(value: Any, n_rows: int, n_outputs: int) -> np.ndarray | None:
    if value is None:
        return None
    if isinstance(value, numbers.Real):
        value = np.full((n_rows, n_outputs), value)
    return as_rows(value, "offset", n_rows, n_outputs)


def as_factors(value: Any, n_columns: int) -> np.ndarray | None:
    """One multiplier of the penalty for each column."""
    if value is None:
        return None
    factors = as_numbers(value, "penalty_factors").astype(np.float64)
    if factors.shape != (n_columns,):
        raise InputError(
            f"penalty_factors must have one entry for each of the {n_columns} columns of X, "
            f"and has shape {factors.shape}"
        )
    for column in np.flatnonzero(~np.isfinite(factors) | (factors < 0))[:1]:
        check_number(float(factors[column]), f"penalty_factors[{column}]")
    return factors


def check_number(value: Any, name: str, low: float = 0, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high or math.isinf(value):
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a finite number {bounds}, not {value!r}")
    return float(value)
