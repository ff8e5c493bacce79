"""The commands and their flags. Each flag is an argument of the function of the same name."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from typing import Any

from ogive import __version__

Flags = dict[str, dict[str, Any]]  # a flag's spellings, and the arguments of `add_argument`


def _names(text: str) -> list[str]:
    import csv  # a name with a comma in it is quoted, as in a header

    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _class_weight(text: str) -> str | dict[str, float | str]:
    if "=" not in text:
        return text
    pairs = (pair.rpartition("=") for pair in _names(text))
    return {label: _number_or_text(weight) for label, _, weight in pairs}


def _value(metavar: str, purpose: str, kind: Any = str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": purpose, "type": kind, **more}


def _columns(purpose: str) -> dict[str, Any]:
    return _value("NAMES", purpose, _names, action="extend")


def _switch(purpose: str, dest: str, const: Any = True, action: str = "store") -> dict[str, Any]:
    return {"help": purpose, "dest": dest, "const": const, "action": f"{action}_const"}


_FILES = (
    "CSV, TSV, Parquet, JSON Lines, xlsx, LIBSVM, fastText, or a folder for each class; "
    "several, a glob, or - for standard input"
)
_TABLE = "a .csv, .tsv, .jsonl or .parquet file"
_JSON: Flags = {"--json": _switch("print JSON", "as_json")}
_THRESHOLD: Flags = {
    "--threshold": _value("P", "that the later of two classes must reach (default: 0.5)", float)
}
_READING: Flags = {
    "--decimal": _value("MARK", "the decimal mark: . or ,", choices=[".", ","]),
    "--day-first": _switch("01/02/2024 is in February", "day_first"),
    "--month-first": _switch("it is in January", "day_first", False),
    "--encoding": _value("NAME", "if not UTF-8, UTF-16 or Windows-1252"),
}
_LARGE: Flags = {
    "--memory": _value("SIZE", "the most to use, such as 1GB (default: what is free)"),
    "--scheduler": _value("ADDRESS", "of a Dask cluster, whose workers read the files"),
}
_MODEL: Flags = {
    "--loss": {"choices": ["squared", "logistic", "softmax"], "help": "default: by the target"},
    "--offset": _value("COLUMN", "a known part of each row's score"),
    "--threads": _value("N", "default: all cores", _count),
    "--device": _value("DEVICE", "cuda or cuda:N fits on a GPU (default: cpu)"),
}
_FIT: dict[str, Flags] = {
    "": {
        "-t --target": _value("COLUMN", "the column to predict"),
        "-o --output": _value("OUT", "save the model to this file"),
        **_JSON,
    },
    "columns (names are separated by commas)": {
        "--features": _columns("use only these"),
        "--ignore": _columns("leave these out"),
        "--numeric": _columns("read these as numbers"),
        "--categorical": _columns("read these as categories"),
        "--dates": _columns("read these as dates"),
        "--text": _columns("read these as free text"),
        "--weight": _value("COLUMN", "how many times each row counts"),
        "--groups": _value("COLUMN", "rows that share a value are held out together"),
    },
    "text (each follows from the data unless it is given)": {
        "--ngrams": _value("N", "the longest run of words", int),
        "--char-ngrams": _value("N", "the longest run of characters; 0 for none", int),
        "--weighting": {"choices": ["tfidf", "tfidf-nb", "nb", "binary", "count"]},
        "--min-df": _value("N", "rows that must have an n-gram", _count),
        "--max-features": _value("N", "prune to the N most telling n-grams", _count),
        "--text-scale": _value("S", "the size of text beside other columns", float),
    },
    "model": {
        "--alpha": _value("ALPHA", "strength of the penalty (default: auto)", _number_or_text),
        "--l1-ratio": _value("R", "0 is ridge (default), 1 is lasso", float),
        "--class-weight": _value("W", "balanced, or such as yes=5,no=1", _class_weight),
        "--validation": _value("FILE|SHARE", "rows to score the model on", _number_or_text),
        "--solver": _value("SOLVER", "default: auto"),
        "--seed": _value("SEED", "for the choice of held-out rows (default: 0)", int),
        **_MODEL,
    },
}
_PREDICT: Flags = {
    "-o --output": _value("OUT", f"{_TABLE} (default: CSV on standard output)"),
    **_THRESHOLD,
    "--top": _value("K", "give the K likeliest classes", _count),
    "--keep": _columns("copy these to the output (default: the row ids)"),
}
_EXPLAIN: Flags = {
    "-o --output": _value("OUT", f"write the whole table to {_TABLE}"),
    "--top": _value("K", "show the K largest effects", _count),
    **_JSON,
}
_REPORT: Flags = {"-o --output": _value("OUT", "the page to write", required=True)}
_INFER: dict[str, Flags] = {
    "": {"formula": _value("FORMULA", 'such as "y ~ a + log(b) + C(c)"; several go side by side')},
    "model": {
        "--weight": _value("COLUMN", "precision weights, or numbers of trials"),
        "--frequency": _switch("the weights count repeated rows", "weight_type", "frequency"),
        "--firth": _switch("finite estimates under separation", "firth"),
        "--cov": _value("KIND", "classical (default), HC0, HC1, HC2 or HC3"),
        "--cluster": _value("COLUMN", "rows that share a value may correlate"),
        "--level": _value("P", "of intervals (default: 0.95)", float),
        **_MODEL,
    },
    "output": {
        "--tests": _switch("add a test of each term", "extras", "tests", "append"),
        "--odds": _switch("give odds ratios with intervals", "extras", "odds", "append"),
        "--effects": _switch("add average marginal effects", "extras", "effects", "append"),
        "--vif": _switch("add variance inflation factors", "extras", "vif", "append"),
        "--side-by-side": _switch("a table as for a paper, even of one model", "side_by_side"),
        "--omit": _columns("hide these variables in that table"),
        "--digits": _value("N", "its decimals (default: 3)", _count),
        "--json": _switch("print JSON", "style", "json"),
        "--markdown": _switch("print Markdown", "style", "markdown"),
        "--latex": _switch("print LaTeX", "style", "latex"),
        "--csv": _switch("print CSV", "style", "csv"),
    },
}
_COMMANDS: dict[str, tuple[str, dict[str, Flags]]] = {
    "fit": ("Fit a model to a table.", _FIT),
    "predict": ("Write a prediction for each row of FILE or standard input.", {"": _PREDICT}),
    "evaluate": ("Score a model on rows that have the target.", {"": _THRESHOLD | _JSON}),
    "explain": ("Show the weights, or each column's part in each row's score.", {"": _EXPLAIN}),
    "report": ("Write an HTML page of scores, plots, weights and mistakes.", {"": _REPORT}),
    "infer": ("Estimate effects, with errors and tests.", _INFER),
}


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="ogive", description="Exact, fast linear and logistic regression.")
    top.add_argument("--version", action="version", version=f"ogive {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, groups) in _COMMANDS.items():
        # A flag that is not given is not passed, so defaults stand in one place, in Python.
        own = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=SUPPRESS
        )
        if name not in ("fit", "infer"):
            own.add_argument("model", metavar="MODEL", help="a file that `ogive fit` wrote")
        count = "*" if name in ("predict", "explain") else "+"
        own.add_argument("files", metavar="FILE", nargs=count, help=_FILES)
        large = {} if name in ("explain", "report") else _LARGE
        shared = {"where a file leaves it open": _READING, "large data": large}
        for title, flags in (groups | shared).items():
            group = own.add_argument_group(title) if title else own
            for spellings, details in flags.items():
                group.add_argument(*spellings.split(), **details)
    return top
