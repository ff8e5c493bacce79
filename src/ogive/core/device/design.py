"""The products with X on a device, a tile of rows at a time.

A tile is centred and widened to float64 as it is read, and serves both the scores and the
gradient. Every product is therefore in float64, which neither TF32 nor autocast touches.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ogive.core.design import Design
from ogive.core.device import losses
from ogive.core.device.backends import Device
from ogive.core.device.csr import Csr
from ogive.core.validate import check_finite
from ogive.kernels.losses import SQUARED


class Tile(NamedTuple):
    device: Device
    rows: slice
    dense: Any
    sparse: Csr | None

    def part(self, array: Any) -> Any:
        """These rows of an array that is on the host or on the device."""
        return self.device.own(array[self.rows, ...])

    def times(self, theta: Any, offset: Any) -> Any:
        """[X, 1] theta + offset."""
        split = self.dense.shape[1]
        scores = self.dense @ theta[:split, :]
        scores += theta[-1, :] if offset is None else theta[-1, :] + self.part(offset)
        return scores + self.sparse.times(theta[split:-1, :]) if self.sparse else scores

    def transposed(self, values: Any, power: int = 1) -> Any:
        """[X, 1]'values, with the elements of X raised to a power."""
        parts = [(values.T @ (self.dense if power == 1 else self.dense**power)).T]
        if self.sparse:
            columns = self.sparse.transposed
            parts.append(columns.times(values, None if power == 1 else columns.values**power))
        xp = self.device.xp
        return xp.concat([*parts, xp.sum(values, axis=0, keepdims=True)], axis=0)

    def columns(self) -> Iterator[Any]:
        """The columns of [X, 1] as dense arrays, a few at a time."""
        device, (n_rows, n_dense) = self.device, self.dense.shape
        if n_dense:
            yield self.dense
        if self.sparse:
            count, width = self.sparse.shape[1], max(device.tile_size // max(self.sparse.shape), 1)
            for start in range(0, count, width):
                shape, kind = (count, min(width, count - start)), device.xp.float64
                yield self.sparse.times(
                    device.xp.eye(*shape, k=-start, dtype=kind, device=device.place)
                )
        yield device.zeros(n_rows, 1) + 1


class DeviceDesign(Design):
    """It has no `dense` or `sparse`: work that needs the elements themselves asks `on_host`.

    Arrays with an entry for each row may be given as NumPy's or as the device's.
    """

    device: Device

    def __init__(
        self, device: Device, shape: tuple[int, int, int, int], centre: np.ndarray
    ) -> None:
        self.device, self.centre = device, centre
        self.n_rows, self.n_dense, self.n_columns, self.n_stored = shape

    @cached_property
    def _own_centre(self) -> Any:
        return self.device.put(self.centre)

    def _fused(self, theta: Any, *sides: Any) -> Any:
        """The device's one kernel for a whole pass, or None where it does not apply."""
        return None

    def _read(self, rows: slice) -> tuple[Any, Csr | None]:
        """The dense and sparse parts of some rows, on the device and as they are stored."""
        raise NotImplementedError

    def walk(self, outputs: int = 1) -> Iterator[Tile]:
        """Tiles that leave room for a few arrays with `outputs` columns."""
        device, xp = self.device, self.device.xp
        # Each tile adds a whole gradient, so it must be worth one.
        room = max(device.tile_size, 4 * self.n_columns * outputs)
        width = self.n_dense + self.n_stored // max(self.n_rows, 1) + 4 * outputs
        length = 1 << max(room // width, 2).bit_length() - 1  # few lengths, so few sparse copies
        for start in range(0, self.n_rows, length):
            rows = slice(start, min(start + length, self.n_rows))
            dense, sparse = self._read(rows)
            if dense.dtype not in (xp.float32, xp.float64):
                dense = xp.astype(dense, xp.float64)
            if dense.dtype != xp.float64 or self.centre.any():
                dense = dense - self._own_centre
            yield Tile(device, rows, dense, sparse)

    def dense_part(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.take(rows).on_host().dense

    def _theta(self, coef: np.ndarray, intercept: np.ndarray) -> Any:
        return self.device.put(np.vstack([coef, intercept], dtype=np.float64))

    def tile_scores(
        self, coef: np.ndarray, intercept: np.ndarray, offset: Any = None
    ) -> Iterator[tuple[slice, Any]]:
        theta = self._theta(coef, intercept)
        if (scores := self._fused(theta, offset)) is not None:
            yield slice(None), scores
        else:
            yield from (
                (tile.rows, tile.times(theta, offset)) for tile in self.walk(len(intercept))
            )

    def scores(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        tiles = (self.device.fetch(scores) for _, scores in self.tile_scores(coef, intercept))
        return np.vstack([np.empty((0, len(intercept))), *tiles])

    def score_sizes(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        parts = (self.take(rows).on_host() for rows in self._tile_slices(self.n_dense + 1))
        return np.vstack([part.score_sizes(coef, intercept) for part in parts])

    def sweep(
        self, coef: np.ndarray, intercept: np.ndarray, rest: Any,
        loss_code: int = SQUARED, targets: Any = None, weights: Any = None,
    ) -> tuple[float, np.ndarray]:  # fmt: skip
        """It needs targets, and leaves `rest` as it is. One array comes back for the whole pass."""
        device, xp, theta = self.device, self.device.xp, self._theta(coef, intercept)
        if (sums := self._fused(theta, rest, loss_code, targets, weights)) is None:
            sums = device.zeros(self.n_columns + 2, len(intercept))
            for tile in self.walk(len(intercept)):
                scores, shares = tile.times(theta, rest), tile.part(weights)[:, None]
                values, residuals = losses.residuals(device, loss_code, scores, tile.part(targets))
                sums[:-1, :] += tile.transposed(shares * residuals)
                sums[-1, :] += xp.sum(shares * values, axis=0)
        found = device.fetch(sums)
        return float(found[-1].sum()), found[:-1]

    def transposed(self, values: Any) -> np.ndarray:
        return self.moments(values, 1)[0]

    def moments(self, weights: Any, count: int = 2) -> np.ndarray:
        weights = self.put(weights)
        sums = self.device.zeros(count, self.n_columns + 1, weights.shape[1])
        for tile in self.walk(weights.shape[1]):
            shares = tile.part(weights)
            for place in range(count):
                sums[place, ...] += tile.transposed(shares, place + 1)
        return self.device.fetch(sums)

    def gram(self, weights: Any, border: Any = None, dtype: Any = None) -> np.ndarray:
        """Always in float64: TF32 may stand in for float32, with too few digits to end a fit."""
        device, xp, own = self.device, self.device.xp, self.n_columns + 1
        weights, border = self.put(weights), self.put(border)
        extra = 0 if border is None else border.shape[1]
        sums = device.zeros(own + extra, own + extra)
        for tile in self.walk(1 + extra):
            shares, stop = tile.part(weights)[:, None], 0
            for columns in chain(tile.columns(), [tile.part(border)] if extra else []):
                start, stop = stop, stop + columns.shape[1]
                sums[:own, start:stop] += tile.transposed(shares * columns)
            if extra:
                sums[own:, own:] += columns.T @ (shares * columns)
        return device.fetch(xp.triu(sums) + xp.triu(sums, k=1).T)

    def spread_gram(
        self, weights: Any, shares: Any, places: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Z' diag(weights) Z for Z = [X, 1][:, places] * shares[:, classes]."""
        device, xp = self.device, self.device.xp
        sums = device.zeros(len(places), len(places))
        picks = device.put(np.array([places, classes]))
        for tile in self.walk(len(places) // 2 + 1):
            spread = xp.take(xp.concat(list(tile.columns()), axis=1), picks[0, :], axis=1)
            spread *= xp.take(tile.part(shares), picks[1, :], axis=1)
            sums += spread.T @ (tile.part(weights)[:, None] * spread)
        return device.fetch(sums)

    def group_sums(self, members: Design, weights: np.ndarray) -> np.ndarray:
        """members' diag(weights) [X, 1], for a dense X and the host's indicators of groups."""
        assert members.sparse
        device, xp = self.device, self.device.xp
        groups, weights = Csr.from_host(device, members.sparse), self.put(weights)
        sums = device.zeros(members.n_columns, self.n_columns + 1)
        for tile in self.walk():
            shares = tile.part(weights)[:, None]
            rows = xp.concat([shares * tile.dense, shares], axis=1)
            sums += groups.take(tile.rows).transposed.times(rows)
        return device.fetch(sums)

    def tiles(self, order: Any = "C") -> Iterator[tuple[slice, np.ndarray]]:
        for rows in self._tile_slices(self.n_columns + 1):
            yield rows, next(self.take(rows).on_host().tiles(order))[1]

    def check_finite(self) -> None:
        faint = np.full((self.n_columns, 1), 1e-20)  # no sum of finite elements overflows
        sums = self.centred(np.zeros(self.n_dense)).scores(faint, np.zeros(1))
        for row in np.flatnonzero(~np.isfinite(sums))[:1]:
            elements = next(self.take(row[None]).centred(np.zeros(self.n_dense)).tiles())[1]
            check_finite(elements, "X", first_row=row)
