"""Opens the bytes of a file, and its text."""

__lazy_modules__ = ["chardet"]

import io
import os
import shutil
import sys
import tempfile
import weakref
from contextlib import nullcontext
from functools import cached_property
from itertools import islice

import chardet
import pyarrow as pa

from ogive.errors import InputError
from ogive.read.labelled_text import folder_lines

_JUDGED_BYTES = 32 << 20
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_COMPRESSIONS = {
    "gzip": [b"\x1f\x8b"],
    "bz2": [b"BZh%d1AY&" % level for level in range(1, 10)],
    "zstd": [b"\x28\xb5\x2f\xfd"],
    "lz4": [b"\x04\x22\x4d\x18"],
}
_HEAD_BYTES, _LEAST_HEAD_LINES = 1 << 19, 8


def temporary_folder() -> str:
    """/tmp is often memory itself; /var/tmp is for large files."""
    asked = any(os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP")) or tempfile.tempdir
    usable = not asked and os.access("/var/tmp", os.W_OK | os.X_OK)
    return "/var/tmp" if usable else tempfile.gettempdir()


class File:
    """A path, or "-" for standard input. It can be opened any number of times."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.name = "standard input" if path == "-" else path
        self.given_encoding = encoding
        in_place = path != "-" and os.path.isfile(path) and path.isprintable()
        self.path = path if in_place else self._copy_of(path)
        self._first_seen = self._stamp()

    def _copy_of(self, path: str) -> str:
        """Of a pipe, which can be read only once; a folder of texts; or a name not in UTF-8."""
        suffix = os.path.splitext(path)[1] if os.path.isfile(path) else ""
        copy = tempfile.NamedTemporaryFile(suffix=suffix, dir=temporary_folder())  # noqa: SIM115
        weakref.finalize(self, copy.close)
        if path != "-" and os.path.isdir(path):
            copy.writelines(folder_lines(path, self._text_of))
        else:
            with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        copy.flush()
        return copy.name

    def _text_of(self, path: str) -> str:
        with File(path, self.given_encoding).text() as text:
            return text.read()

    def _stamp(self) -> tuple[int, ...]:
        status = os.stat(self.path)
        return status.st_size, status.st_mtime_ns, status.st_ino

    def check_unchanged(self) -> None:
        if not os.path.exists(self.path) or self._stamp() != self._first_seen:
            raise InputError(f"{self.name} changed while it was being read: try again on a copy")

    def starts_with(self, *marks: bytes) -> bool:
        with open(self.path, "rb") as file:
            return file.read(8).startswith(marks)

    def _unpacked(self) -> pa.NativeFile:
        """Arrow would go by the name, which a pipe lacks."""
        found = (name for name, marks in _COMPRESSIONS.items() if self.starts_with(*marks))
        return pa.input_stream(self.path, compression=next(found, None))

    @cached_property
    def encoding(self) -> str:
        if self.given_encoding:
            return self.given_encoding
        with self._unpacked() as stream:
            start = stream.read(_JUDGED_BYTES)
        found = chardet.detect(start, max_bytes=_JUDGED_BYTES, include_encodings=_ENCODINGS)
        return "utf-8" if found["encoding"] in (None, "ascii") else found["encoding"].lower()

    def utf8(self, offset: int = 0) -> pa.NativeFile:
        """The unpacked text as UTF-8, from this many of its bytes on."""
        stream = pa.transcoding_input_stream(self._unpacked(), self.encoding, "utf-8")
        if stream.seekable():
            stream.seek(min(offset, stream.size()))
        else:
            for start in range(0, offset, _HEAD_BYTES):
                stream.read(min(_HEAD_BYTES, offset - start))
        return stream

    def text(self, offset: int = 0, newline: str | None = "") -> io.TextIOWrapper:
        return io.TextIOWrapper(self.utf8(offset), "utf-8", newline=newline)

    @cached_property
    def first_lines(self) -> list[str]:
        with self.text() as text:
            return [*text.readlines(_HEAD_BYTES), *islice(text, _LEAST_HEAD_LINES)]

    @cached_property
    def head(self) -> str:
        return "".join(self.first_lines)
