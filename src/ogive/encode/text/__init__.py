"""Text to sparse features: `TextEncoder` counts n-grams, and `Weighting` weights the counts."""

from ogive.encode.text.census import Census, count_and_learn
from ogive.encode.text.encoder import TextEncoder
from ogive.encode.text.rows import Rows
from ogive.encode.text.tokens import Analyzer
from ogive.encode.text.weighting import ColumnStatistics, Weighting

__all__ = [
    "Analyzer",
    "Census",
    "ColumnStatistics",
    "Rows",
    "TextEncoder",
    "Weighting",
    "count_and_learn",
]
