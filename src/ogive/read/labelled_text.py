"""Texts with their labels, as fastText's files and folders for each class hold them."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import quote

LABEL, TEXT = "label", "text"
FASTTEXT_START = re.compile(r"\s*__label__\S")

_MARK = "__label__"
_LABEL = re.compile(rf"(?<!\S){_MARK}(\S+)")


def fasttext_columns(lines: list[str], first: int) -> dict[str, arrow.Array]:
    """A line's label may stand anywhere in it. A line with none has no target."""
    labels, texts = [], []
    for number, line in enumerate(lines, first):
        if line.isspace():
            continue
        found = _LABEL.search(line)
        text = line[: found.start()] + line[found.end() :] if found else line
        if _MARK in text and _LABEL.search(text):
            raise InputError(
                f"line {number}, {quote(line.strip())}, has several labels, and a model gives "
                "each row one: keep one label, or fit a model for each"
            )
        labels.append(found[1] if found else "")
        texts.append(text.strip())
    return {LABEL: arrow.from_strings(labels), TEXT: arrow.from_strings(texts)}


def folder_lines(folder: str, text_of: Callable[[str], str]) -> Iterator[bytes]:
    """A line of JSON for each file in the folder's folders, which name the classes."""
    classes = [path for path in _visible(Path(folder)) if path.is_dir()]
    files = [(own.name, path) for own in classes for path in _visible(own)]
    if not files:
        raise InputError(
            "a folder must hold a folder of text files for each class; name tables by a glob"
        )
    for label, path in files:
        if path.is_dir():
            raise InputError(f"{path} is a folder, but the folder of a class holds only its texts")
        try:
            text = text_of(str(path))
            if "\0" in text:
                raise UnicodeError("it holds zero bytes")
        except UnicodeError as error:
            raise InputError(f"{path} is not text: {error}") from None
        yield json.dumps({LABEL: label, TEXT: text}).encode() + b"\n"


def _visible(folder: Path) -> list[Path]:
    hidden = (".", "__MACOSX", "Thumbs.db", "desktop.ini")
    return sorted(path for path in folder.iterdir() if not path.name.startswith(hidden))
