"""The text of one cell: its tidy spelling, and whether it stands for "no value"."""

import math
import re
import unicodedata
from typing import Any

# Marks that mean "no value" in any column.
MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"])
# Words that mean it among numbers and dates, but can be a real level of a category.
NO_NUMBER = MISSING | {"none", "nat", "nil", "n.a.", "missing", "unknown"}
NO_NUMBER |= {"-", "--", ".", "..", "\u2013", "\u2014"}

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def spell(value: Any) -> str:
    """A cell as a label, so that 12, 12.0 and " 12 " are one. No value is ""."""
    if isinstance(value, str):
        if value.isascii() and value.isalnum():
            return value
        text = " ".join(unicodedata.normalize("NFC", value).replace("\0", "").split())
        whole = _WHOLE_WITH_POINT.fullmatch(text)
        return whole[1] if whole else text
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value)


def fold(text: str) -> str:
    """The key under which spellings that differ in case, width or spacing are the same."""
    if text.isascii() and text.isalnum():
        return text.lower()
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def quote(text: str, limit: int = 60) -> str:
    """A user's text for a message: shortened, and with control characters made visible."""
    return repr(text if len(text) <= limit else text[: limit - 1] + "…")
