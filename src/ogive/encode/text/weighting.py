"""From counts to feature values. It is cheap, so tuning can weight one count matrix many ways."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.encode.text.documents import cuts
from ogive.encode.text.rows import Rows
from ogive.errors import InputError
from ogive.kernels.jit import frozen
from ogive.kernels.text import rows as kernels

Term = Literal["count", "binary", "sublinear"]

TASK_ENTRIES = 1 << 19
_TERMS = dict(zip(get_args(Term), (kernels.COUNT, kernels.BINARY, kernels.SUBLINEAR), strict=True))
_LOGS = np.append(0.0, 1.0 + np.log(np.arange(1, 256)))


@dataclass(frozen=True)
class ColumnStatistics:
    """For each class, the weight of its rows, and of those that hold each column.

    Batches of rows add up.
    """

    totals: np.ndarray  # (classes,)
    frequencies: np.ndarray  # (classes, columns)

    @classmethod
    def of(
        cls, counts: Rows, labels: Any = 0, classes: int = 1, weights: Any = None
    ) -> "ColumnStatistics":
        """`labels` are codes under `classes`, or one for all. A weight of 0 leaves a row out."""
        weights = frozen(np.ones(counts.height) if weights is None else weights, np.float64)
        if weights.shape != (counts.height,) or np.shape(labels) not in ((), weights.shape):
            raise InputError(f"{counts.height} documents need as many labels and weights")
        frequencies = np.zeros((classes, counts.width))

        def add(label: int) -> float:
            rows = np.flatnonzero((labels == label) & (weights > 0))
            kernels.add_frequencies(*counts[:2], rows, weights, frequencies[label])
            return weights[rows].sum()

        return cls(np.array(map_ordered(add, range(classes))), frequencies)

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        return ColumnStatistics(self.totals + other.totals, self.frequencies + other.frequencies)

    def idf(self) -> np.ndarray:
        """1 + log((1 + rows) / (1 + rows with the column))."""
        return 1.0 + np.log((1.0 + self.totals.sum()) / (1.0 + self.frequencies.sum(axis=0)))

    def information(self) -> np.ndarray:
        """How far each column's rows are from the classes' shares, as the G statistic.
        With one class it is the number of rows."""
        holding = self.frequencies.sum(axis=0)
        if len(self.totals) == 1:
            return holding
        sums = np.zeros(len(holding))
        for own, share in zip(self.frequencies, self.totals / self.totals.sum(), strict=True):
            at = np.flatnonzero(own)
            sums[at] += 2 * own[at] * np.log(own[at] / (share * holding[at]))
        return sums

    def log_count_ratio(self) -> np.ndarray:
        """Naive Bayes' log(p / q), with p and q a column's share of one class's counts and of the
        other classes', each count raised by 1. Of two classes p is the second; of more, the one
        for which the ratio is largest."""
        holding = self.frequencies.sum(axis=0)
        seen = holding > 0
        smoothing, everything = max(np.count_nonzero(seen), 1), holding.sum()
        ratios = np.zeros(holding.size)
        present = np.flatnonzero(self.totals > 0)
        for label in [1] if self.totals.size == 2 else present:
            own = self.frequencies[label]
            size = own.sum()
            ratio = (own + 1.0) / (holding - own + 1.0)
            ratio *= (everything - size + smoothing) / (size + smoothing)
            np.maximum(ratios, ratio, out=ratios)
        return np.log(np.where(seen, ratios, 1.0))


class Weighting:
    """value = term(count) * scales[column], then a fixed `length` within each part of a row.

    No `scales` means 1 throughout, and no `part_ends` (see `TextEncoder`) no normalisation.
    """

    def __init__(
        self, term: Term = "count", scales: Any = (), part_ends: Any = (), length: float = 1.0
    ) -> None:
        self.term, self.length = term, float(length)
        self.scales, self.part_ends = frozen(scales), frozen(part_ends, np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        return Weighting, (self.term, self.scales, self.part_ends, self.length)

    def apply(self, counts: Rows, dtype: Any = np.float32, part_from: int | None = None) -> Rows:
        """Rows that share the structure of `counts`, which may be one part, from that column on."""
        indptr, indices, data, width = counts
        scales, ends, values = self.scales, self.part_ends, np.empty(data.size, dtype)
        if part_from is not None:
            scales, ends = scales[part_from : part_from + width], ends[:1]
        if self.scales.size and scales.size != width:
            raise InputError("the weighting was made for counts of another shape")
        rest = indices, data, values, _TERMS[self.term], scales, ends, self.length, _LOGS
        if data.size <= TASK_ENTRIES:
            kernels.weigh(indptr, *rest)
        else:
            spans = [indptr[first : last + 1] for first, last in cuts(indptr[1:], TASK_ENTRIES)]
            map_ordered(lambda span: kernels.weigh(span, *rest), spans)
        return Rows(indptr, indices, values, width)
