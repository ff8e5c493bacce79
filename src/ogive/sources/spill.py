"""Objects put aside on disk, in files that have no name.

No one else can open such a file, and the system takes it back however the process ends.
"""

import mmap
import pickle
import tempfile
import weakref
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from ogive.errors import OgiveError
from ogive.read.files import temporary_folder

_ALIGNMENT = 64
_SEGMENT_BYTES = 2**26


class _Segment:
    """A file in use. Once nothing in it is wanted, it goes to `spare`."""

    def __init__(self, file: Any, spare: list[Any]) -> None:
        self.file, self.size = file, 0
        weakref.finalize(self, spare.append, file)

    def append(self, data: memoryview, start: int) -> None:
        self.file.seek(start)
        self.size = start + data.nbytes
        while data:
            data = data[self.file.write(data) :]


class _Pages(mmap.mmap):
    segment: _Segment  # which must not be written over while these are in use


class Stored(NamedTuple):
    segment: _Segment
    start: int
    spans: list[tuple[int, int]]

    @property
    def size(self) -> int:
        return self.spans[-1][1]

    def load(self) -> Any:
        """Arrays are read-only views of the file: only the pages that are used are read."""
        number = self.segment.file.fileno()
        pages = _Pages(number, self.size, offset=self.start, access=mmap.ACCESS_READ)
        pages.segment = self.segment
        *buffers, rest = (memoryview(pages)[start:end] for start, end in self.spans)
        return pickle.loads(rest, buffers=buffers)


class Spill:
    """Any thread may `store`. Each writes to a file of its own, so none waits for another."""

    def __init__(self) -> None:
        self._folder, self._written = temporary_folder(), 0
        self._idle: list[_Segment] = []
        self._spare: list[Any] = []  # writing over a file is much quicker than filling a new one
        self._files: weakref.WeakSet[Any] = weakref.WeakSet()

    def store(self, item: Any) -> Stored:
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(item, 5, buffer_callback=buffers.append)
        pieces = [*(buffer.raw() for buffer in buffers), memoryview(rest)]
        starts = accumulate((_round_up(len(piece), _ALIGNMENT) for piece in pieces), initial=0)
        spans = [(start, start + len(piece)) for piece, start in zip(pieces, starts, strict=False)]
        try:
            segment = self._segment()
            first = _round_up(segment.size, mmap.ALLOCATIONGRANULARITY)
            for piece, (start, _) in zip(pieces, spans, strict=True):
                segment.append(piece, first + start)
        except OSError as error:
            raise OgiveError(
                f"cannot put rows aside in {self._folder}, after {self._written / 1e9:,.1f} GB: "
                f"{error.strerror or error}. Free some space, or set TMPDIR to another folder"
            ) from None
        self._written += spans[-1][1]
        if segment.size < max(_SEGMENT_BYTES, self._written / 32):  # so that files stay few
            self._idle.append(segment)
        return Stored(segment, first, spans)

    def _segment(self) -> _Segment:
        with suppress(IndexError):
            return self._idle.pop()
        try:
            file = self._spare.pop()
        except IndexError:
            file = tempfile.TemporaryFile(dir=self._folder, prefix="ogive-", buffering=0)  # noqa: SIM115
            self._files.add(file)
        return _Segment(file, self._spare)

    def close(self) -> None:
        for file in list(self._files):
            file.close()


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
