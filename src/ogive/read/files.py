"""Opens the bytes of a file, and its text as UTF-8."""

import os
import shutil
import sys
import tempfile
import weakref
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import chardet
import pyarrow as pa

from ogive.errors import InputError
from ogive.read.labelled_text import folder_lines

_JUDGED_BYTES = 32 << 20
_PACKED = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_MEGABYTE = 1 << 20
_HEAD_BYTES, _PIPED_BYTES = 4 * _MEGABYTE, 32 * _MEGABYTE


def temporary_folder() -> str:
    """/tmp is often memory itself; /var/tmp is for large files."""
    asked = any(os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP")) or tempfile.tempdir
    usable = not asked and os.access("/var/tmp", os.W_OK | os.X_OK)
    return "/var/tmp" if usable else tempfile.gettempdir()


@dataclass
class File:
    """A path, or "-" for standard input. It can be opened any number of times."""

    path: str
    given_encoding: str | None = None
    is_short = True  # whether `head` is all of the text

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    def __post_init__(self) -> None:
        self._first_seen = self._stamp()

    def _stamp(self) -> tuple[int, ...] | None:
        if self.path == "-" or not os.path.isfile(self.path):
            return None
        status = os.stat(self.path)
        return status.st_size, status.st_mtime_ns, status.st_ino

    def check_unchanged(self) -> None:
        if self._stamp() != self._first_seen:
            raise InputError(f"{self.name} changed while it was being read: try again on a copy")

    @cached_property
    def _piped(self) -> Any:
        """A pipe can be read only once. Its bytes are kept or, if they are many, a copy on disk."""
        if self._first_seen:
            return None
        if self.path != "-" and os.path.isdir(self.path):
            return b"".join(folder_lines(self.path, self._text_of))
        with nullcontext(sys.stdin.buffer) if self.path == "-" else open(self.path, "rb") as pipe:
            start = pipe.read(_PIPED_BYTES)
            if len(start) < _PIPED_BYTES:
                return start
            copy = tempfile.NamedTemporaryFile(prefix="ogive-", dir=temporary_folder())  # noqa: SIM115
            weakref.finalize(self, copy.close)
            copy.write(start)
            shutil.copyfileobj(pipe, copy, _MEGABYTE)
        copy.flush()
        return copy

    def _text_of(self, path: str) -> str:
        with File(path, self.given_encoding).text() as stream:
            return stream.read().decode()

    def raw(self) -> pa.NativeFile:
        if isinstance(self._piped, bytes):
            return pa.BufferReader(self._piped)
        return pa.OSFile(os.fsencode(self._piped.name if self._piped else self.path))

    @cached_property
    def magic(self) -> bytes:
        with self.raw() as stream:
            return stream.read(8)

    def unpacked(self) -> pa.NativeFile:
        packing = next((name for key, name in _PACKED.items() if self.magic.startswith(key)), None)
        return pa.CompressedInputStream(self.raw(), packing) if packing else self.raw()

    @cached_property
    def encoding(self) -> str:
        if self.given_encoding:
            return self.given_encoding
        with self.unpacked() as stream:
            start = stream.read(_JUDGED_BYTES)
        if start.isascii() and b"\0" not in start:  # it fits every encoding, so it shows none
            return "utf-8"
        found = chardet.detect(start, max_bytes=_JUDGED_BYTES, include_encodings=_ENCODINGS)
        return (found["encoding"] or "utf-8").lower()

    def text(self) -> pa.NativeFile:
        return pa.transcoding_input_stream(self.unpacked(), self.encoding, "utf-8")

    @cached_property
    def head(self) -> str:
        """The first lines. A line that would be cut short is left off."""
        with self.text() as stream:
            head = stream.read(_HEAD_BYTES)
            self.is_short = not stream.read(1)
            if not self.is_short:
                head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
        try:
            return head.decode()
        except UnicodeDecodeError as error:
            raise InputError(
                f"it is not a workbook, Parquet or text in {self.encoding} (see byte "
                f"{error.start}); unpack it if it is an archive, or give --encoding"
            ) from None
