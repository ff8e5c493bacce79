"""Opens the bytes of a file, and its text as UTF-8."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property

import chardet
import pyarrow as pa

from ogive.errors import InputError

_JUDGED_BYTES = 32 << 20
_PACKED = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_MEGABYTE = 1 << 20
_HEAD_BYTES = 4 * _MEGABYTE


@dataclass
class File:
    """A path, or "-" for standard input. It can be opened any number of times."""

    path: str
    given_encoding: str | None = None
    is_short = True  # whether `head` is all of the text

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @cached_property
    def _piped(self) -> bytes | None:
        if self.path == "-":
            return sys.stdin.buffer.read()
        if os.path.isfile(self.path):
            return None
        with open(self.path, "rb") as pipe:
            return pipe.read()

    def raw(self) -> pa.NativeFile:
        if self._piped is not None:
            return pa.BufferReader(self._piped)
        return pa.OSFile(os.fsencode(self.path))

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
            found = chardet.detect(
                stream.read(_JUDGED_BYTES), max_bytes=_JUDGED_BYTES, include_encodings=_ENCODINGS
            )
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
