"""The pass for one score a row as a single GPU kernel, in Triton, which comes with PyTorch.

A few rows are read into registers, widened to float64 there, and give both their scores and their
share of the gradient. It is `kernels.dense.vector_pass`, on the same loss formulas.
"""

# Triton reads annotations as code, so kernels have none but its own.
# mypy: allow-untyped-defs

import sys
from types import FunctionType
from typing import Any

import triton
import triton.language as tl

from ogive.kernels import losses

_TILE = 8192  # elements that a program holds at once
_PROGRAMS = 1024  # fixed, so that sums are added in the same order on any card


@triton.constexpr_function
def _xp():
    """The loss formulas take exp, log1p and where from this module."""
    return sys.modules[__name__]


@triton.jit
def exp(x):
    return tl.exp(x)


@triton.jit
def where(condition, yes, no):
    return tl.where(condition, yes, no)


@triton.jit
def log1p(x):
    """The ratio undoes the rounding of 1 + x."""
    rounded = (1.0 + x) - 1.0
    return tl.where(rounded == 0, x, tl.log(1.0 + x) * (x / tl.where(rounded == 0, 1.0, rounded)))


@triton.jit
def _abs(x):
    return tl.abs(x)


def _formula(function: Any) -> Any:
    """Triton looks up every name in a function's source, its annotations too."""
    names = {"Any": tl.tensor, "abs": _abs, "tl": tl, "__name__": __name__}
    return triton.jit(FunctionType(function.py_func.__code__, names))


_squared, _logistic = _formula(losses.squared), _formula(losses.logistic)
_LOGISTIC, _SQUARED = tl.constexpr(losses.LOGISTIC), tl.constexpr(losses.SQUARED)


@triton.jit
def _handed_over(room, values):
    """Through memory, each value goes to one thread. Else all of a row's would compute its loss."""
    tl.store(room, values)
    tl.debug_barrier()
    return tl.load(room, volatile=True)


@triton.jit(do_not_specialize=["n_rows"])
def _pass(
    data, n_rows, width, row_step, column_step, centre, theta, offset, targets, weights, room, out,
    LOSS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Writes each program's sums to `out` or, with no targets, each row's score."""
    program, lane, j = tl.program_id(0), tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    w, shift = tl.load(theta + j, j < width, 0.0), tl.load(centre + j, j < width, 0.0)
    intercept, own = tl.load(theta + width), room + program * 2 * ROWS + lane
    gradient = tl.zeros([COLUMNS], tl.float64)
    total, residual_sum = tl.zeros([ROWS], tl.float64), tl.zeros([ROWS], tl.float64)
    for start in range(program * ROWS, n_rows, tl.num_programs(0) * ROWS):
        i = (start + lane).to(tl.int64)
        real = i < n_rows
        places = data + i[:, None] * row_step + j[None, :].to(tl.int64) * column_step
        x = tl.load(places, real[:, None] & (j < width)[None, :], 0.0)
        x = x.to(tl.float64) - shift[None, :]
        u = tl.sum(x * w[None, :], 1) + intercept
        if offset is not None:
            u += tl.load(offset + i, real, 0.0)
        if targets is None:
            tl.store(out + i, u, real)
        else:
            y, weight = tl.load(targets + i, real, 0.0), tl.load(weights + i, real, 0.0)
            u = _handed_over(own, tl.where(real, u, 0.0))
            if LOSS == _LOGISTIC:
                value, residual, _ = _logistic(_xp(), u, y)
            else:
                value, residual = _squared(u, y * (LOSS == _SQUARED))
            total += weight * value
            residual_sum += weight * residual
            gradient += tl.sum(x * _handed_over(own + ROWS, weight * residual)[:, None], 0)
    if targets is not None:
        sums = out + program * (width + 2)
        tl.store(sums + j, gradient, j < width)
        tl.store(sums + width, tl.sum(residual_sum))
        tl.store(sums + width + 1, tl.sum(total))


def vector_pass(
    dense: Any, centre: Any, theta: Any, offset: Any,
    loss_code: int = losses.SQUARED, targets: Any = None, weights: Any = None,
) -> Any:  # fmt: skip
    """The gradient, the intercept's and the loss in one column; with no targets, the scores."""
    n_rows, width = dense.shape
    columns = max(triton.next_power_of_2(width), 32)
    rows = _TILE // columns
    programs = min(triton.cdiv(n_rows, rows), _PROGRAMS)
    out = theta.new_empty((n_rows, 1) if targets is None else (programs, width + 2))
    sides = (side if side is None else side.contiguous() for side in (offset, targets, weights))
    _pass[(programs,)](
        dense, n_rows, width, *dense.stride(), centre, theta, *sides,
        theta.new_empty(programs * 2 * rows), out, loss_code, rows, columns,
        enable_fp_fusion=True,
    )  # fmt: skip
    return out if targets is None else out.sum(dim=0)[:, None]
