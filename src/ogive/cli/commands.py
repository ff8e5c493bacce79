"""One function for each command. Results go to standard output, all else to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from numba.core import event

from ogive.errors import InputError
from ogive.fitting.tables import fit as fit_table
from ogive.model import explaining, predicting, text, words
from ogive.model.model import Model, load
from ogive.model.output import check_output, replacing, write_table
from ogive.read.source import paths_of
from ogive.read.table import Notes, Table

_SHOWN_WEIGHTS = 30


class _CompileNotice(event.Listener):
    told = False

    def on_start(self, event: Any) -> None:
        if not self.told:
            self.told = True
            print("Compiling for this machine; later runs start at once.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


def compile_notice() -> Any:
    """A context in which the first kernel that is not in the cache is announced."""
    return event.install_listener("numba:compile", _CompileNotice())


def fit(files: list[str], output: str | None = None, as_json: bool = False, **options: Any) -> bool:
    validation = options.get("validation")
    _check(output, [*files, *([validation] if isinstance(validation, str) else [])])
    model = fit_table(_data(files), **options)
    if output:
        model.save(output)
    if as_json:
        columns = [
            {"name": c.name, "role": c.role, "reason": c.reason} for c in model.encoder.columns
        ]
        classes = None if model.classes is None else model.target.values
        about = {
            "target": model.target.name,
            "loss": model.loss,
            "classes": classes,
            "columns": columns,
        }
        _print_json(about | asdict(model.report))
    print(text.summary(model), file=sys.stderr if as_json else sys.stdout, flush=True)
    print(
        f"Saved {output}" if output else "Not saved: give -o FILE to keep the model",
        file=sys.stderr,
    )
    return model.report.converged


def predict(
    model: str,
    files: list[str],
    output: str | None = None,
    threshold: float | None = None,
    top: int | None = None,
    keep: list[str] | None = None,
    **reading: Any,
) -> None:
    _check(output, files, model)
    fitted = load(model)
    task, notes = partial(_predictions, fitted, threshold, top, keep), Notes()

    def noting(results: Iterable[tuple[dict[str, Any], Notes]]) -> Iterator[dict[str, Any]]:
        nonlocal notes
        for columns, own in results:
            notes += own
            yield columns

    with fitted.opened(_data(files), kept=keep or (), **reading) as rows:
        _write(noting([task(rows)] if isinstance(rows, Table) else rows.results(task)), output)
    _remark(notes)
    notes.warn()


def _predictions(
    model: Model, threshold: float | None, top: int | None, keep: list[str] | None, table: Table
) -> tuple[dict[str, Any], Notes]:
    return predicting.prediction_columns(model, table, threshold, top, keep), table.notes


def evaluate(model: str, files: list[str], as_json: bool = False, **options: Any) -> None:
    fitted = load(model)
    scores = fitted.evaluate(_data(files), **options)
    if as_json:
        _print_json(scores)
        return
    print(f"Rows: {scores['rows']:,}\n\n{text.grid(text.score_rows(scores))}")
    if confusion := text.confusion_rows(fitted, scores):
        print(f"\n{text.grid(confusion)}")


def explain(
    model: str,
    files: Sequence[str] = (),
    output: str | None = None,
    top: int | None = None,
    as_json: bool = False,
    **reading: Any,
) -> None:
    _check(output, files, model)
    if files and top:
        raise InputError("--top chooses among the weights, so it goes without a FILE")
    fitted = load(model)
    if files:
        table = fitted.read(_data(files), **reading)
        _remark(table.notes)
        columns = explaining.contribution_columns(fitted, table)
        columns = predicting.beside(columns, predicting.id_columns(fitted, table))
        table.notes.warn()
    elif output or as_json:
        columns = explaining.weight_columns(fitted, top)
    else:
        top = top or max(_SHOWN_WEIGHTS // fitted.coef.shape[1], 5)
        print(f"{text.headline(fitted)}\n")
        if rows_of_words := words.top_word_rows(fitted, top):
            print(f"{text.grid(rows_of_words, (0, 1, 2))}\n")
        columns = explaining.weight_columns(fitted, top)
        del columns["column"]
        print(f"{text.grid(text.column_rows(columns))}\n")
        print(
            "A weight is the change in score for one unit; the effect, for one standard deviation."
        )
        print(f"Shown: {len(columns['term']):,} of {fitted.coef.size:,}; -o FILE writes them all.")
        return
    if as_json:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        _print_json([dict(zip(columns, row, strict=True)) for row in rows])
    if output or not as_json:
        _write([columns], output)


def report(model: str, files: list[str], output: str, **reading: Any) -> None:
    _check(output, files, model)
    load(model).write_report(_data(files), output, **reading)
    print(f"Saved {output}", file=sys.stderr)


def infer(files: list[str], **options: Any) -> bool:
    from ogive.cli.inference import run  # it alone needs formulaic and pandas

    return run(_data(files), **options)


def _data(files: Sequence[str]) -> str | list[Path]:
    return files[0] if len(files) == 1 else list(map(Path, files))


def _remark(notes: Notes) -> None:
    for remark in notes.remarks:
        print(f"ogive: note: {remark}", file=sys.stderr)


def _check(output: str | None, files: Sequence[str], *others: str) -> None:
    if output:
        check_output(output, [*(path for file in files for path in paths_of(file)), *others])


def _write(batches: Iterable[dict[str, Any]], output: str | None) -> None:
    if output in (None, "-"):
        write_table(batches, sys.stdout.buffer)
    else:
        with replacing(str(output)) as file:
            write_table(batches, file, str(output))


def _print_json(value: Any) -> None:
    print(json.dumps(text.plain(value), default=str))
