"""Lines of text around a table, for a terminal, a notebook, Markdown and LaTeX."""

import html
import io
import re
import textwrap
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from ogive.model.output import write_table
from ogive.model.text import Rows, grid, printable

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"$\sim$", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", "'": r"\textquotesingle{}", "`": r"\textasciigrave{}",
    "²": r"\textsuperscript{2}", "\N{MULTIPLICATION SIGN}": r"$\times$",
}  # fmt: skip
_SHRINK_TO_FIT = [
    r"{\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}% graphicx shrinks it",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
]


class Printout(NamedTuple):
    """The first `n_labels` columns are text, and the last `n_foot` rows stand apart."""

    above: list[str]
    rows: Rows
    n_labels: int
    below: list[str]
    n_foot: int = 0

    def text(self) -> str:
        above, below = (
            "\n".join(textwrap.fill(printable(line), 100, subsequent_indent="  ") for line in lines)
            for lines in (self.above, self.below)
        )
        table = grid(self.rows, range(self.n_labels)).split("\n")
        table.insert(len(table) - self.n_foot, "")
        return "\n\n".join(filter(None, [above, "\n".join(table).rstrip(), below]))

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|~#&$!]", r"\\\g<0>", printable(text))

        header, *body = ([escape(cell) for cell in row] for row in self.rows)
        rule = [":--" if j < self.n_labels else "--:" for j in range(len(header))]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
        return "\n\n".join([*map(escape, self.above), table, *map(escape, self.below)])

    def latex(self) -> str:
        def escape(text: str) -> str:
            spelt = "".join(_LATEX.get(c, c) for c in printable(text))
            return re.sub(r"([-,])(?=\1)", r"\1{}", spelt)  # -- would become a dash

        def cell(j: int, text: str) -> str:
            if j < self.n_labels or not re.fullmatch(r"([-<\d.,()\[\] *]|e[-+]\d|inf)+", text):
                return escape(text)
            text = re.sub(r"e\+?(-?)0?(\d+)", r" \\times 10^{\1\2}", text)
            text = re.sub(r",(?=\d)", "{,}", re.sub(r"\*+", r"^{\g<0>}", text))
            return "$" + text.replace("inf", r"\infty") + "$"

        header, *body = (" & ".join(map(cell, range(len(r)), r)) + r" \\" for r in self.rows)
        body[len(body) - self.n_foot : len(body) - self.n_foot] = [r"\midrule"] * bool(self.n_foot)
        shape = "l" * self.n_labels + "rc"[bool(self.n_foot)] * (len(self.rows[0]) - self.n_labels)
        table = [rf"\begin{{tabular}}{{{shape}}}", r"\toprule", header, r"\midrule", *body]
        table = [*_SHRINK_TO_FIT, *table, r"\bottomrule", r"\end{tabular}}}\par\smallskip"]
        lines = [*map(escape, self.above), "\n".join(table), *map(escape, self.below)]
        return "\n\n".join(r"\noindent " + line for line in lines)

    def html(self) -> str:
        above, below = (
            "<br>".join(html.escape(printable(line)) for line in lines)
            for lines in (self.above, self.below)
        )
        header, *body = ([printable(cell) for cell in row] for row in self.rows)
        table = pd.DataFrame(body, columns=header).to_html(index=False, border=0)
        # These classes keep a notebook from reading the text between two $ as mathematics.
        start = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<p>{above}</p>{table}<p>{below}</p></div>"


class Printable(ABC):
    @abstractmethod
    def table(self) -> Any: ...

    @abstractmethod
    def _printout(self) -> Printout: ...

    def summary(self) -> str:
        return self._printout().text()

    def to_markdown(self) -> str:
        return self._printout().markdown()

    def to_latex(self) -> str:
        """A table for a document that uses booktabs, and graphicx if it is too wide."""
        return self._printout().latex()

    def to_csv(self) -> str:
        """`table()` with all its digits. A spreadsheet reads its labels as text."""
        columns, file = pa.Table.from_pandas(self.table(), preserve_index=False), io.BytesIO()
        write_table([dict(zip(columns.column_names, columns.columns, strict=True))], file)
        return file.getvalue().decode()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self._printout().html()
