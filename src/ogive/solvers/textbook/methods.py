"""The textbook methods' options. Either class can be given wherever a solver's name can."""

import numbers
from dataclasses import dataclass
from typing import Any, ClassVar

from ogive.core.validate import check_number
from ogive.errors import InputError

SCHEDULES = ("adaptive", "constant", "decaying")


@dataclass(frozen=True)
class GD:
    """Gradient descent, w <- w - step * gradient. `solver="gd"` is `GD()`.

    With no `step`, each one is chosen from the last two gradients. With `scale`, it descends as
    if the columns were standardised; without, it starts at 0 and takes the columns as they are.
    A `step` alone therefore gives the textbook's iterates: `scale` is on only if there is none.
    """

    name: ClassVar[str] = "gd"
    step: float | None = None
    scale: bool | None = None

    def __post_init__(self) -> None:
        check_step(self.step)
        _fill(self, scale=self.step is None)


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent on mini-batches. `solver="sgd"` is `SGD()`.

    A `step` alone gives the textbook's method: constant, with no scaling and no averaging.
    docs/gradient-descent.md describes each option.
    """

    name: ClassVar[str] = "sgd"
    step: float | None = None
    scale: bool | None = None
    schedule: str | None = None
    batch_size: int | None = None
    average: bool | None = None
    shuffle: bool = True
    validation: float = 0.0
    patience: int = 5

    def __post_init__(self) -> None:
        check_step(self.step)
        chosen = self.step is None
        _fill(self, scale=chosen, average=chosen, schedule="adaptive" if chosen else "constant")
        if self.schedule not in SCHEDULES:
            raise InputError(f"schedule must be one of {SCHEDULES}, not {self.schedule!r}")
        if self.batch_size is not None:
            _check_count(self.batch_size, "batch_size")
        _check_count(self.patience, "patience")
        check_number(self.validation, "validation", 0, 0.9)


def _fill(method: Any, **defaults: Any) -> None:
    vars(method).update({k: v for k, v in defaults.items() if getattr(method, k) is None})


def check_step(step: Any) -> None:
    if step is not None and not check_number(step, "step"):
        raise InputError("step must be positive, or None to have it chosen")


def _check_count(value: Any, name: str) -> None:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
