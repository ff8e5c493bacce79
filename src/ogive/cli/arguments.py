"""The commands and their flags. Each flag is an argument of the function of the same name."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from typing import Any

from ogive import __version__

_FILES = (
    "CSV, TSV, Parquet, JSON Lines, xlsx, LIBSVM, fastText, or a folder for each class; "
    "several, a glob, or - for standard input"
)


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="ogive", description="Exact, fast linear and logistic regression.")
    top.add_argument("--version", action="version", version=f"ogive {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, model: bool = True, files: str = "+") -> ArgumentParser:
        # A flag that is not given is not passed, so defaults stand in one place, in Python.
        new = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=SUPPRESS
        )
        if model:
            new.add_argument("model", metavar="MODEL", help="a file that `ogive fit` wrote")
        new.add_argument("files", metavar="FILE", nargs=files, help=_FILES)
        _reading_flags(new)
        if name not in ("explain", "report"):
            _scale_flags(new)
        return new

    _fit_flags(command("fit", "Fit a model to a table.", model=False))

    predict = command(
        "predict", "Write a prediction for each row of FILE or standard input.", files="*"
    )
    _output_flag(predict, "a .csv, .tsv, .jsonl or .parquet file (default: CSV on standard output)")
    _threshold_flag(predict)
    predict.add_argument("--top", type=_count, metavar="K", help="give the K likeliest classes")
    _names_flag(predict, "--keep", "copy these to the output (default: the row ids)")

    evaluate = command("evaluate", "Score a model on rows that have the target.")
    _threshold_flag(evaluate)
    _json_flag(evaluate)

    explain = command(
        "explain", "Show the weights, or each column's part in each row's score.", files="*"
    )
    _output_flag(explain, "write the whole table to a .csv, .tsv, .jsonl or .parquet file")
    explain.add_argument("--top", type=_count, metavar="K", help="show the K largest effects")
    _json_flag(explain)

    report = command("report", "Write an HTML page of scores, plots, weights and mistakes.")
    _output_flag(report, "the page to write", required=True)

    _infer_flags(command("infer", "Estimate effects, with errors and tests.", model=False))
    return top


def _infer_flags(infer: ArgumentParser) -> None:
    infer.add_argument(
        "formula",
        metavar="FORMULA",
        help='such as "y ~ a + log(b) + C(c)"; several go side by side',
    )
    model = infer.add_argument_group("model")
    model.add_argument(
        "--loss", choices=["squared", "logistic", "softmax"], help="default: by the response"
    )
    model.add_argument("--weight", metavar="COLUMN", help="precision weights, or numbers of trials")
    model.add_argument(
        "--frequency", action="store_const", const="frequency", dest="weight_type",
        help="the weights count repeated rows",
    )  # fmt: skip
    model.add_argument("--offset", metavar="COLUMN", help="a known part of each row's score")
    model.add_argument("--firth", action="store_true", help="finite estimates under separation")
    model.add_argument("--cov", metavar="KIND", help="classical (default), HC0, HC1, HC2 or HC3")
    model.add_argument("--cluster", metavar="COLUMN", help="rows that share a value may correlate")
    model.add_argument("--level", type=float, metavar="P", help="of intervals (default: 0.95)")
    model.add_argument("--threads", type=_count, metavar="N", help="default: all cores")
    model.add_argument("--device", help="cuda or cuda:N fits on a GPU (default: cpu)")

    output = infer.add_argument_group("output")
    for flag, purpose in {
        "tests": "add a test of each term",
        "odds": "give odds ratios with intervals",
        "effects": "add average marginal effects",
        "vif": "add variance inflation factors",
    }.items():
        output.add_argument(
            f"--{flag}", action="append_const", const=flag, dest="extras", help=purpose
        )
    output.add_argument(
        "--side-by-side", action="store_true", help="a table as for a paper, even of one model"
    )
    _names_flag(output, "--omit", "hide these variables in that table")
    output.add_argument("--digits", type=_count, metavar="N", help="its decimals (default: 3)")
    style = output.add_mutually_exclusive_group()
    for name in ("JSON", "Markdown", "LaTeX", "CSV"):
        style.add_argument(
            f"--{name.lower()}", action="store_const", const=name.lower(), dest="style",
            help=f"print {name}",
        )  # fmt: skip


def _fit_flags(fit: ArgumentParser) -> None:
    fit.add_argument("-t", "--target", metavar="COLUMN", help="the column to predict")
    _output_flag(fit, "save the model to this file")
    _json_flag(fit)

    roles = fit.add_argument_group("columns (names are separated by commas)")
    _names_flag(roles, "--features", "use only these")
    _names_flag(roles, "--ignore", "leave these out")
    _names_flag(roles, "--numeric", "read these as numbers")
    _names_flag(roles, "--categorical", "read these as categories")
    _names_flag(roles, "--dates", "read these as dates")
    _names_flag(roles, "--text", "read these as free text")
    roles.add_argument("--weight", metavar="COLUMN", help="how many times each row counts")
    roles.add_argument("--offset", metavar="COLUMN", help="a known part of each row's score")
    roles.add_argument(
        "--groups", metavar="COLUMN", help="rows that share a value are held out together"
    )

    text = fit.add_argument_group("text (each follows from the data unless it is given)")
    text.add_argument("--ngrams", type=int, metavar="N", help="the longest run of words")
    text.add_argument(
        "--char-ngrams", type=int, metavar="N", help="the longest run of characters; 0 for none"
    )
    text.add_argument("--weighting", choices=["tfidf", "tfidf-nb", "nb", "binary", "count"])
    text.add_argument("--min-df", type=_count, metavar="N", help="rows that must have an n-gram")
    text.add_argument(
        "--max-features", type=_count, metavar="N", help="prune to the N most telling n-grams"
    )
    text.add_argument(
        "--text-scale", type=float, metavar="S", help="the size of text beside other columns"
    )

    model = fit.add_argument_group("model")
    model.add_argument(
        "--loss", choices=["squared", "logistic", "softmax"], help="default: by the target"
    )
    model.add_argument(
        "--alpha", type=_number_or_text, help="strength of the penalty (default: auto)"
    )
    model.add_argument(
        "--l1-ratio", type=float, metavar="R", help="0 is ridge (default), 1 is lasso"
    )
    model.add_argument(
        "--class-weight", type=_class_weight, metavar="W", help="balanced, or such as yes=5,no=1"
    )
    model.add_argument(
        "--validation",
        type=_number_or_text,
        metavar="FILE|SHARE",
        help="rows to score the model on",
    )
    model.add_argument("--solver", help="default: auto")
    model.add_argument("--seed", type=int, help="for the choice of held-out rows (default: 0)")
    model.add_argument("--threads", type=_count, metavar="N", help="default: all cores")
    model.add_argument("--device", help="cuda or cuda:N fits on a GPU (default: cpu)")


def _reading_flags(command: ArgumentParser) -> None:
    group = command.add_argument_group("where a file leaves it open")
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,"
    )
    order = group.add_mutually_exclusive_group()
    order.add_argument("--day-first", action="store_true", help="01/02/2024 is in February")
    order.add_argument(
        "--month-first", action="store_false", dest="day_first", help="it is in January"
    )
    group.add_argument("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")


def _scale_flags(command: ArgumentParser) -> None:
    group = command.add_argument_group("large data")
    group.add_argument(
        "--memory", metavar="SIZE", help="the most to use, such as 1GB (default: what is free)"
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers read the files"
    )


def _output_flag(command: ArgumentParser, purpose: str, required: bool = False) -> None:
    command.add_argument("-o", "--output", metavar="OUT", help=purpose, required=required)


def _json_flag(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", dest="as_json", help="print JSON")


def _threshold_flag(command: ArgumentParser) -> None:
    purpose = "the probability that the later of two classes needs (default: 0.5)"
    command.add_argument("--threshold", type=float, metavar="P", help=purpose)


def _names_flag(command: Any, flag: str, purpose: str) -> None:
    command.add_argument(flag, action="extend", type=_names, metavar="NAMES", help=purpose)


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
