"""`ogive.infer`: read the rows, fit them, and find the covariance."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ogive.core import parallel
from ogive.core.memory import budget, require_bytes
from ogive.errors import ConvergenceWarning, InputError
from ogive.inference.estimation.covariance import covariance_kind, covariance_of
from ogive.inference.estimation.estimate import Columns, least_loss, maximum_likelihood
from ogive.inference.estimation.firth import Firth
from ogive.inference.inputs.arrays import ArrayEncoder
from ogive.inference.inputs.blocks import Encoder, encoded
from ogive.inference.inputs.formula import named_in
from ogive.inference.inputs.frames import FormulaEncoder
from ogive.inference.inputs.matrix import check_width
from ogive.inference.inputs.response import MODELS, Response
from ogive.inference.results.fit import Fit
from ogive.inference.results.result import Result
from ogive.inference.results.summary import failure
from ogive.read.source import paths_of
from ogive.read.table import ReadOptions
from ogive.sources.choice import check_device
from ogive.sources.cluster import connected
from ogive.sources.collections import is_dask
from ogive.sources.tables import opened

_MOST_CLASSES = 500  # the information has a block for each pair
_MOST_PROFILED = 500  # coefficients; Firth's intervals take a dozen fits for each


def infer(
    data: Any,
    formula: Any,
    *,
    loss: str | None = None,
    cov: str | None = None,
    cluster: Any = None,
    weight: Any = None,
    weight_type: str = "precision",
    offset: Any = None,
    firth: bool = False,
    level: float = 0.95,
    context: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    intercept: bool = True,
    threads: int | None = None,
    device: Any = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    **reading: Any,
) -> Result:
    """Fit a linear, logistic or multinomial model with no penalty, and measure its uncertainty.

    Give a file or frame and a formula, or a matrix X and its y. `cluster`, `weight` and `offset`
    are columns' names, or arrays. A formula is code, and runs. docs/inference.md describes every
    argument.
    """
    loss = {model: own for own, model in MODELS.items()}.get(loss or "", loss)
    _check(loss, weight, weight_type, level)
    check_device(device)
    given = {"weight": weight, "offset": offset, "cluster": cluster}
    sides = {name: side for name, side in given.items() if side is not None}
    named = {name: side if isinstance(side, str) else "" for name, side in sides.items()}
    options = ReadOptions(**reading)
    encoder = _encoder(data, formula, context, names, intercept, options)
    with parallel.threads(threads), parallel.serial_blas, budget(memory), ExitStack() as stack:
        if encoder.text and (paths_of(data) or is_dask(data) or scheduler):
            wanted = [*named_in(formula), *filter(None, named.values())]
            data = stack.enter_context(opened(data, wanted, options, memory, scheduler))
        else:
            stack.enter_context(connected(scheduler))
        y, frequency = None if encoder.text else formula, weight_type == "frequency"
        rows = stack.enter_context(encoded(encoder, data, y, sides, loss, frequency, device))
        cov, layout, response = covariance_kind(cov, rows, firth), encoder.layout, rows.response
        _check_size(len(layout.names), response, firth)
        columns = Columns(rows.source, response.loss, layout.places)
        if not len(columns.places):
            raise InputError("the model has nothing to estimate: every column is zero")
        penalised = Firth(columns) if firth else None
        estimate = penalised.estimate() if penalised else maximum_likelihood(columns)
        null_loss = least_loss(rows.source, response.loss, layout.places[: layout.intercept])[0]
        fit = Fit(
            encoder, response, named, rows.sample, estimate, null_loss,
            cov, covariance_of(estimate, rows, cov), rows.n_clusters, float(level), firth,
        )  # fmt: skip
        result = Result(fit, rows.survey, penalised)
    rows.survey.notes.warn()
    if message := failure(fit):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _check(loss: str | None, weight: Any, weight_type: str, level: float) -> None:
    if loss is not None and loss not in MODELS:
        raise InputError(f"loss must be one of {', '.join(MODELS)}, not {loss!r}")
    if weight_type not in ("precision", "frequency"):
        raise InputError(f"weight_type must be 'precision' or 'frequency', not {weight_type!r}")
    if weight_type == "frequency" and weight is None:
        raise InputError("frequency weights need a `weight` column (--weight)")
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")


def _check_size(width: int, response: Response, firth: bool) -> None:
    classes = f"{len(response.classes):,} classes of {response.name}"
    if len(response.classes) > _MOST_CLASSES:
        raise InputError(f"there are {classes}, and the limit for inference is {_MOST_CLASSES}")
    if firth and width > _MOST_PROFILED:
        raise InputError(f"Firth's method takes {_MOST_PROFILED} coefficients, not {width:,}")
    size = width * max(len(response.classes) - 1, 1)
    check_width(size, f"the {classes}")
    require_bytes(8 * 10 * size**2, f"the covariance of {size:,} coefficients")


def _encoder(
    data: Any, formula: Any, context: Any, names: Any, intercept: bool, options: ReadOptions
) -> Encoder:
    if isinstance(formula, str) and formula:
        if names is not None or not intercept:
            raise InputError("names and intercept are for arrays; in a formula, write - 1")
        return FormulaEncoder(formula, context or {}, options)
    if isinstance(data, str) or isinstance(formula, str):
        raise InputError("infer takes the data first, and then a formula such as 'y ~ a + b'")
    return ArrayEncoder(data, names, bool(intercept))
