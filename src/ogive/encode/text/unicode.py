"""Normalised text, by frozen Unicode 14.0 tables: every Python gives the same tokens."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ogive.encode.text.documents import Utf8
from ogive.errors import InputError
from ogive.kernels.text import normalise as kernels

MAX_BYTES = 1 << 30  # of one normalised document: positions in a block are 32-bit
TOO_LONG = "a document is longer than the limit of 1 GiB"


class Tables(NamedTuple):
    plain: np.ndarray  # for each ASCII byte, its replacement | its kind << 8
    traits: np.ndarray
    mapping: np.ndarray  # for each code point, where its replacement is in `pool`; 0 for itself
    pool: np.ndarray
    pairs: np.ndarray


class Text(NamedTuple):
    """Normalised documents, each between two spaces, and the kind of each byte."""

    data: np.ndarray
    kinds: np.ndarray
    bounds: np.ndarray


@cache
def tables(lowercase: bool) -> Tables:
    with np.load(Path(__file__).with_name("unicode.npz")) as file:  # tools/make_unicode_tables.py
        traits, pool, pairs = np.repeat(file["traits"], file["runs"]), file["pool"], file["pairs"]
        points, entries = file["folded" if lowercase else "cased"].cumsum(axis=1)
    mapping = np.zeros(traits.size, np.uint16)
    mapping[points] = entries
    plain = np.where(mapping[:128], pool[mapping[:128] + 1], np.arange(128))
    plain |= (traits[plain] & kernels.KIND) << 8
    return Tables(plain.astype(np.uint16), traits, mapping, pool, pairs)


def normalise(source: Utf8, lowercase: bool) -> Text:
    rows = len(source.bounds) - 1
    room = source.size * 9 // 8 + 2 * rows + 2 * kernels.SLACK
    bounds, cluster = np.empty(rows + 1, np.int64), np.empty(kernels.CLUSTER, np.int64)
    while True:
        room = min(room, MAX_BYTES)
        text = Text(np.empty(room, np.uint8), np.empty(room, np.uint8), bounds)
        if kernels.normalise(*source, *tables(lowercase), cluster, *text):
            return text
        if room == MAX_BYTES:
            raise InputError(TOO_LONG)
        room *= 4  # rare: one character can stand for up to 18


def origins(document: str) -> tuple[np.ndarray, np.ndarray]:
    """For each byte of the normalised document, the range of characters that it came from."""
    _, traits, mapping, pool, _ = tables(True)
    source = Utf8.of([document]).data
    points = np.frombuffer(document.encode("utf-32-le", "surrogatepass"), "<u4")
    entries = mapping[points]
    firsts = np.where(entries, pool.take(entries + 1, mode="clip"), points)
    # Text may be normalised in pieces, if none starts with what joins the piece before or vanishes.
    free = (traits[firsts] & kernels.JOINS == 0) & ((entries == 0) | (pool[entries] > 0))
    edges = np.union1d(np.flatnonzero(free), [0, len(document)])
    bytes_at = np.append(np.flatnonzero(source & 0xC0 != 0x80), source.size)
    sizes = np.diff(normalise(Utf8(source, bytes_at[edges]), True).bounds) - 2
    starts, ends = np.repeat(edges[:-1], sizes), np.repeat(edges[1:], sizes)
    return np.r_[0, starts, len(document)], np.r_[0, ends, len(document)]
