"""The source for one block of rows: the host's, or a device's."""

from typing import Any

from ogive.core.block import Block
from ogive.errors import InputError
from ogive.sources.base import Source
from ogive.sources.memory import MemorySource


def check_device(device: Any) -> None:
    """Refuse an absent device before the work that leads up to the fit."""
    if device is not None and str(device) != "cpu":
        from ogive.core.device.backends import named_device

        named_device(str(device))


def check_no_device(device: Any) -> None:
    """For rows that lie in parts."""
    if device is not None and str(device) != "cpu":
        raise InputError(
            f"device={device!r} needs the rows in this process's memory, "
            "and these are on disk or on a cluster"
        )


def moved(block: Block, device: Any, outputs: int) -> Block:
    """The block on the device of this name. With None, it stays where it is."""
    if device is None:
        return block
    if str(device) == "cpu":
        return block.on_host()
    from ogive.core.device.placement import on_device

    return block.with_design(on_device(block.design, str(device), outputs))


def source_of(block: Block) -> Source:
    if not block.design.device:
        return MemorySource(block)
    from ogive.sources.device import DeviceSource

    return DeviceSource(block)
