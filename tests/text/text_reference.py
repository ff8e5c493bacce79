"""The tokenising rules in plain Python, on the standard library's own Unicode functions."""

import re
import unicodedata as ucd
from collections import Counter
from itertools import pairwise

from ogive.encode.text.unicode import origins

UNSPACED = re.compile(
    "(CJK|IDEOGRAPHIC|HIRAGANA|BOPOMOFO|YI|THAI|LAO|KHMER|MYANMAR|(NEW )?TAI|JAVANESE|BALINESE) "
    "|KATAKANA"
)
QUOTES = re.compile("[\u00b4\u02bc\u2018\u2019]")


def normalise(text, lowercase=True):
    def one(char):
        char = ucd.normalize("NFKD", QUOTES.sub("'", char))
        for part in ucd.normalize("NFKD", char.casefold()) if lowercase else char:
            if ucd.category(part) in ("Zs", "Zl", "Zp", "Cc", "Cs") or part == "\u200b":
                yield " "
            elif ucd.category(part) != "Cf" and "VARIATION SELECTOR" not in ucd.name(part, ""):
                yield QUOTES.sub("'", part)

    return ucd.normalize("NFC", "".join(part for char in text for part in one(char)))


def letter_for(char):
    """Space, apostrophe, (m)ark, (w)ord, (u)nspaced, (p)unctuation, (f)lag or (s)ymbol."""
    category = ucd.category(char)
    if char in " '":
        return char
    if category.startswith(("L", "N", "Pc")):
        return "u" if category != "Nd" and UNSPACED.match(ucd.name(char, "")) else "w"
    if category.startswith("P") or char in "+<=>^`|~":
        return "p"
    if category.startswith("M"):
        return "m"
    return "f" if ucd.name(char, "").startswith("REGIONAL INDICATOR") else "s"


def words(text, lowercase=True, punctuation=True):
    text = normalise(text, lowercase)
    pattern = "w(?:[wm]|'w)*|(?:ff|[fus])m*" + ("|['p]m*" if punctuation else "")
    letters = "".join(map(letter_for, text))
    return [text[match.start() : match.end()] for match in re.finditer(pattern, letters)]


def ngrams(units, low, high):
    return [units[at : at + n] for n in range(low, high + 1) for at in range(len(units) - n + 1)]


def spell(gram):
    name = gram[0]
    for before, word in pairwise(gram):
        name += word if letter_for(before[0]) == letter_for(word[0]) == "u" else " " + word
    return name


def features(text, analyzer):
    if analyzer.unit == "word":
        units = words(text, analyzer.lowercase, analyzer.punctuation)
        units = [unit for unit in units if unit not in analyzer.stop_words]
        return Counter(map(spell, ngrams(units, *analyzer.ngram_range)))
    pieces = [piece for piece in normalise(text, analyzer.lowercase).split(" ") if piece]
    if analyzer.unit == "char" and pieces:
        pieces = [" ".join(pieces)]
    return Counter(gram for piece in pieces for gram in ngrams(f" {piece} ", *analyzer.ngram_range))


def located(encoder, text):
    """Each occurrence of a feature, as (name, the text that it was written as)."""
    _, columns, firsts, lasts = encoder.locate([text])
    starts, ends = origins(text)
    spans = zip(encoder.names(columns), starts[firsts], ends[lasts - 1], strict=True)
    return [(name, text[start:end]) for name, start, end in spans]


def named(encoder, rows):
    """Each row of a matrix as {feature name: value}."""
    names = encoder.names(rows.indices)
    spans = list(zip(rows.indptr[:-1], rows.indptr[1:], strict=True))
    result = [dict(zip(names[a:b], rows.data[a:b], strict=True)) for a, b in spans]
    assert sum(map(len, result)) == rows.data.size, "a row holds a feature twice"
    return result
