"""A block whose passes leave every row's target, weight and score on the device."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.device import losses
from ogive.core.device.placement import Resident
from ogive.core.loss import Loss


class Sides(NamedTuple):
    targets: Any
    weights: Any
    offset: Any = None


class DeviceBlock(Block):
    """The host keeps the targets and weights too, for drawing folds and scoring them."""

    design: Resident

    @classmethod
    def of(cls, block: Block) -> Block:
        if isinstance(block, cls) or not isinstance(block.design, Resident):
            return block
        return cls(block.design, block.targets, block.given_weights, block.offset)

    def take(self, rows: slice | np.ndarray) -> Block:
        return DeviceBlock.of(super().take(rows))

    def with_design(self, design: Design) -> Block:
        block = DeviceBlock.of(super().with_design(design))
        if isinstance(block, DeviceBlock) and "own" in vars(self):
            block.own = self.own
        return block

    @cached_property
    def own(self) -> Sides:
        device, weights = self.design.device, self.given_weights
        return Sides(
            device.put(self.targets),
            device.zeros(self.design.n_rows) + 1 if weights is None else device.put(weights),
            device.own(self.offset),
        )

    def loss_and_gradient(
        self, loss: Loss, coef: np.ndarray, intercept: np.ndarray
    ) -> tuple[float, np.ndarray]:
        targets, weights, offset = self.own
        return self.design.sweep(coef, intercept, offset, loss.code, targets, weights)

    def second_order(self, loss: Loss, coef: np.ndarray, intercept: np.ndarray) -> Block:
        design, (targets, weights, offset) = self.design, self.own
        if loss.is_squared:
            return _SecondOrder(design, Sides(targets, weights))
        bends = design.device.zeros(design.n_rows, loss.n_outputs)
        for rows, scores in design.tile_scores(coef, intercept, offset):
            bends[rows, :] = losses.curvatures(design.device, loss.code, scores, targets[rows, :])
        sides = Sides(bends, weights) if loss.is_softmax else Sides(targets, weights * bends[:, 0])
        return _SecondOrder(design, sides)


class _SecondOrder(DeviceBlock):
    """Made on the device. The host gets its targets and weights only by asking."""

    def __init__(self, design: Resident, own: Sides) -> None:
        self.design, self.own, self.offset = design, own, None

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in ("targets", "given_weights"):
            raise AttributeError(name)
        array = self.own.targets if name == "targets" else self.own.weights
        return vars(self).setdefault(name, self.design.device.fetch(array))

    @property
    def is_weighted(self) -> bool:
        return True
