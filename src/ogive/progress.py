"""A progress bar on standard error, shown only to a person and only once work proves long."""

import sys
import threading
import time
from typing import Any, Self

PATIENCE = 1.0  # seconds of work before a bar appears

_screen = threading.Lock()  # one bar at a time: the work that first proves long has it


class Progress:
    """`with Progress("Reading", total=rows) as bar: bar.advance(count)`, from any thread.

    With no total, the bar shows the count and the time taken instead of the time left.
    """

    def __init__(self, description: str, total: float | None = None, unit: str = "") -> None:
        self.description, self.total, self.unit = description, total, unit
        self.done = 0.0
        self._due = time.monotonic() + PATIENCE
        self._lock = threading.Lock()
        self._display: Any = None

    def __enter__(self) -> Self:
        return self

    def advance(self, amount: float = 1) -> None:
        with self._lock:
            self.done += amount
            if self._display is not None:
                self._display.update(self._display.task_ids[0], completed=int(self.done))
            elif time.monotonic() >= self._due and _is_watched() and _screen.acquire(False):
                self._display = self._make_display()
                self._display.start()

    def __exit__(self, *_: object) -> None:
        if self._display is not None:
            try:
                self._display.stop()
            finally:
                self._display = None
                _screen.release()

    def _make_display(self) -> Any:
        from rich import progress
        from rich.console import Console

        count = "{task.completed:,.0f}" + (f" of {self.total:,.0f}" if self.total else "")
        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),  # it may name a user's file
            progress.BarColumn(),
            progress.TextColumn(f"{count} {self.unit}", markup=False),
            progress.TimeRemainingColumn() if self.total else progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        display.add_task(self.description, total=self.total, completed=int(self.done))
        return display


def _is_watched() -> bool:
    if "ipykernel" in sys.modules:  # Rich draws in a notebook through ipywidgets
        from importlib.util import find_spec

        return find_spec("ipywidgets") is not None
    return sys.stderr is not None and sys.stderr.isatty()
