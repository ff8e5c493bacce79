"""`ogive.infer`: read the rows, fit them, and find the covariance."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ogive.core import parallel
from ogive.core.block import Block
from ogive.core.memory import budget, require_bytes
from ogive.errors import ConvergenceWarning, InputError
from ogive.inference import covariance, hypotheses, summary
from ogive.inference.covariance import Covariance
from ogive.inference.encoders import ArrayEncoder, Encoder, FormulaEncoder, Rows
from ogive.inference.estimate import Columns, Estimate, least_loss, maximum_likelihood
from ogive.inference.fit import Fit, check_level
from ogive.inference.formula import named_in
from ogive.inference.matrix import check_width
from ogive.inference.parts import Data, read_arrays, read_tables
from ogive.inference.response import Response, Sample
from ogive.inference.result import Result
from ogive.inference.variables import occurring
from ogive.read.source import paths_of
from ogive.read.table import ReadOptions
from ogive.sources.base import Source
from ogive.sources.choice import check_device, check_no_device, moved, source_of
from ogive.sources.cluster import connected
from ogive.sources.collections import is_dask
from ogive.sources.tables import Tables, opened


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
    if weight_type not in ("precision", "frequency"):
        raise InputError(f"weight_type must be 'precision' or 'frequency', not {weight_type!r}")
    frequency, level = weight_type == "frequency", check_level(level)
    if frequency and weight is None:
        raise InputError("frequency weights need a `weight` column (--weight)")
    check_device(device)
    given = {"weight": weight, "offset": offset, "cluster": cluster}
    sides = {name: value for name, value in given.items() if value is not None}
    options = ReadOptions(**reading)
    encoder = _encoder(data, formula, context, names, intercept, options)
    with parallel.threads(threads), parallel.serial_blas, ExitStack() as stack:
        if isinstance(encoder, FormulaEncoder) and (paths_of(data) or is_dask(data) or scheduler):
            wanted = [*named_in(formula), *(s for s in sides.values() if isinstance(s, str))]
            data = stack.enter_context(opened(data, wanted, options, memory, scheduler))
        else:
            stack.enter_context(budget(memory))
            stack.enter_context(connected(scheduler))
        if isinstance(data, Tables) or is_dask(data):
            check_no_device(device)
        if isinstance(encoder, FormulaEncoder) and isinstance(data, Tables):
            rows = read_tables(encoder, data, sides, loss, frequency)
        elif isinstance(encoder, ArrayEncoder) and is_dask(data):
            rows = stack.enter_context(read_arrays(encoder, data, formula, sides, loss, frequency))
        else:
            table = encoder.read(data, None if encoder.text else formula, sides, labelled=True)
            rows = _in_memory(encoder, table, loss, frequency, device)
        response, source, sample, groups, n_clusters = rows[:5]
        cov = _covariance_kind(cov, response, sample, cluster is not None, firth)
        if n_clusters == 1:
            raise InputError("all rows are in one cluster, and robust errors need several")
        layout = encoder.layout
        estimate, penalised = _estimate(source, response, layout.places, firth)
        fit = Fit(
            encoder, response, {k: v if isinstance(v, str) else None for k, v in sides.items()},
            frequency, firth, sample, estimate,
            least_loss(source, response.loss, layout.places[: layout.intercept])[0],
            cov, _covariance(estimate, groups or source, cov, sample, frequency, n_clusters),
            n_clusters, level,
        )  # fmt: skip
        profile = _profile(fit, penalised) if firth else None
        result = Result(fit, rows, hypotheses.whole_model(fit, penalised), profile)
    rows.notes.warn()
    if message := summary.failure(fit):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _in_memory(encoder: Encoder, rows: Rows, loss: Any, frequency: bool, device: Any) -> Data:
    assert rows.response is not None
    response = Response.of(encoder.response, rows.response, loss)
    block, sample = response.block(rows, frequency)
    block = moved(block, device, response.loss.n_outputs)
    groups, n_clusters = _with_clusters(block, rows.sides.get("cluster"))
    counts = rows.n_incomplete, rows.n_weightless
    return Data(response, source_of(block), sample, groups, n_clusters, *counts, rows.notes)


def _encoder(
    data: Any, formula: Any, context: Any, names: Any, intercept: bool, options: ReadOptions
) -> Encoder:
    if isinstance(formula, str) and formula:
        if names is not None or not intercept:
            raise InputError("names and intercept are for arrays; in a formula, write - 1")
        return FormulaEncoder(formula, context or {}, options)
    if isinstance(data, str) or isinstance(formula, str):
        raise InputError("infer takes the data first, and then a formula such as 'y ~ a + b'")
    return ArrayEncoder(names, bool(intercept))


def _covariance_kind(
    cov: str | None, response: Response, sample: Sample, clustered: bool, firth: bool
) -> str:
    loss = response.loss
    if firth and (loss.name != "logistic" or not sample.has_likelihood):
        raise InputError("Firth's method is for two classes, or successes out of known trials")
    if cov == "cluster" and not clustered:
        raise InputError("cov='cluster' needs the `cluster` column")
    if clustered and cov in (None, "cluster"):
        cov = "HC1" if loss.is_squared else "HC0"  # the defaults of sandwich's vcovCL
    if cov is None:
        return "classical" if sample.has_likelihood else "HC0"
    kind = next((kind for kind in covariance.KINDS if kind.lower() == str(cov).lower()), None)
    if kind is None:
        raise InputError(f"cov must be one of {', '.join(covariance.KINDS)}, not {cov!r}")
    if firth and kind != "classical":
        raise InputError("Firth's intervals come from the likelihood: it takes no cov or cluster")
    if clustered and kind not in ("HC0", "HC1"):
        raise InputError(f"with clusters, cov is HC0 or HC1, not {kind}")
    if loss.is_softmax and kind in ("HC2", "HC3"):
        raise InputError(f"a multinomial model's robust cov is HC0 or HC1, not {kind}")
    return kind


def _with_clusters(block: Block, clusters: Any) -> tuple[Source | None, int | None]:
    """The rows with their clusters' codes as a second target, and the number of clusters."""
    if clusters is None:
        return None, None
    used = occurring(clusters)
    count = int(used.sum())
    targets = np.c_[block.targets, (used.cumsum() - 1)[clusters.codes]]
    return source_of(Block(block.design, targets, block.given_weights, block.offset)), count


def _estimate(
    source: Source, response: Response, order: np.ndarray, firth: bool
) -> tuple[Estimate, Any]:
    loss = response.loss
    size = len(order) * (loss.n_outputs - loss.is_softmax)
    check_width(size, f"the {len(response.classes):,} classes of {response.name}")
    require_bytes(8 * 10 * size**2, f"the covariance of {size:,} coefficients")
    columns = Columns(source, loss, order)
    if not len(columns.places):
        raise InputError("the model has nothing to estimate: every column is zero")
    if not firth:
        return maximum_likelihood(columns), None
    from ogive.inference.firth import Firth

    penalised = Firth(columns)
    return penalised.estimate(), penalised


def _covariance(
    estimate: Estimate, source: Source, kind: str, sample: Sample, frequency: bool, clusters: Any
) -> Covariance:
    room, nothing = sample.n - estimate.rank, estimate.root[..., :0]
    if not estimate.root.size or (room <= 0 and (estimate.loss.is_squared or kind != "classical")):
        return Covariance(nothing, nothing)
    if kind == "classical":
        variance = 2 * estimate.total_loss / room if estimate.loss.is_squared else 1.0
        return Covariance(estimate.root * np.sqrt(variance), nothing)
    if clusters:
        root, lone = covariance.clustered(estimate, source, clusters)
        factor = clusters / (clusters - 1) * ((sample.n - 1) / room if kind == "HC1" else 1)
    else:
        root, lone = covariance.robust(estimate, source, max(int(kind[-1]) - 1, 0), frequency)
        factor = sample.n / room if kind == "HC1" else 1
    return Covariance(root * np.sqrt(factor), lone)


def _profile(fit: Fit, firth: Any) -> dict[str, np.ndarray]:
    ratios, lows, highs = np.full((3, len(fit.coef)), np.nan)
    for row in np.flatnonzero(~fit.withheld):
        place = fit.encoder.layout.places[row]
        ratios[row] = firth.ratio(np.array([place]))
        lows[row], highs[row] = (firth.limit(place, fit.level, side) for side in (-1, 1))
    statistics = np.copysign(np.sqrt(ratios), fit.coef)
    tails = chdtrc(1, ratios)
    return {"statistic": statistics, "p_value": tails, "conf_low": lows, "conf_high": highs}
