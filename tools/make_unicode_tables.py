"""Freeze the standard library's Unicode tables into src/ogive/encode/text/unicode.npz.

The tables are part of the model format, so they ship as data and do not follow the running Python.
They are of Unicode 14.0, which only Python 3.11's `unicodedata` has.
"""

import sys
import unicodedata as ucd
from pathlib import Path

import numpy as np

from ogive.kernels.text import normalise as kinds

VERSION = "14.0.0"
TARGET = Path(__file__).parents[1] / "src/ogive/encode/text/unicode.npz"
APOSTROPHES = dict.fromkeys([0xB4, 0x2BC, 0x2018, 0x2019], "'")
# How the names of letters start, in scripts that put no spaces between words.
UNSPACED = (
    *("CJK ", "IDEOGRAPHIC ", "HIRAGANA ", "KATAKANA", "BOPOMOFO ", "YI ", "THAI ", "LAO "),
    *("KHMER ", "MYANMAR ", "TAI ", "NEW TAI ", "JAVANESE ", "BALINESE "),
)


def kind(char: str) -> int:
    category = ucd.category(char)
    if char in " '":
        return kinds.SPACE if char == " " else kinds.APOSTROPHE
    if category[0] == "M":
        return kinds.ATTACHED
    if category[0] in "LN" or category == "Pc":
        unspaced = category != "Nd" and ucd.name(char, "").startswith(UNSPACED)
        return kinds.UNSPACED if unspaced else kinds.LETTER
    if category[0] == "P" or (category in ("Sm", "Sk") and char.isascii()):
        return kinds.PUNCTUATION
    return kinds.FLAG if 0x1F1E6 <= ord(char) <= 0x1F1FF else kinds.SYMBOL


def visible(char: str) -> str:
    category = ucd.category(char)
    if category[0] == "Z" or category in ("Cc", "Cs") or char == "\N{ZERO WIDTH SPACE}":
        return " "
    return "" if category == "Cf" or "VARIATION SELECTOR" in ucd.name(char, "") else char


def replacement(char: str, fold: bool) -> str:
    if 0xAC00 <= ord(char) < 0xD7A4:  # a Hangul syllable would only be composed again
        return char
    text = ucd.normalize("NFKD", char.translate(APOSTROPHES))
    if fold:
        text = ucd.normalize("NFKD", text.casefold())
    return "".join(map(visible, text.translate(APOSTROPHES)))


def tables() -> dict[str, np.ndarray]:
    chars = [chr(point) for point in range(0x110000)]
    pairs, seconds = [], {*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)}
    for char in chars:
        parts = ucd.decomposition(char).split()
        if len(parts) == 2 and parts[0][0] != "<" and ucd.normalize("NFC", char) == char:
            first, second = (int(part, 16) for part in parts)
            pairs.append(first << 42 | second << 21 | ord(char))
            seconds.add(second)
    traits = np.array(
        [
            kind(char) | rank << 8 | kinds.JOINS * (rank > 0 or ord(char) in seconds)
            for char, rank in zip(chars, map(ucd.combining, chars), strict=True)
        ],
        np.uint16,
    )
    starts = np.flatnonzero(np.diff(traits, prepend=-1))
    result = {
        "traits": traits[starts],
        "runs": np.diff(starts, append=len(chars)).astype(np.int32),
        "pairs": np.array(sorted(pairs), np.int64),
    }
    pool, entries = [1], {}  # each replacement once: its length, then its code points
    for name, fold in (("cased", False), ("folded", True)):
        changed = {ord(char): new for char in chars if (new := replacement(char, fold)) != char}
        for new in changed.values():
            if new not in entries:
                entries[new] = len(pool)
                pool += [len(new), *map(ord, new)]
        rows = [list(changed), [entries[new] for new in changed.values()]]
        result[name] = np.diff(rows, prepend=0).astype(np.int32)  # differences compress better
    return result | {"pool": np.array(pool, np.int32)}


if __name__ == "__main__":
    if ucd.unidata_version != VERSION:
        sys.exit(f"this Python has Unicode {ucd.unidata_version}; the tables are of {VERSION}")
    np.savez_compressed(TARGET, **tables())
