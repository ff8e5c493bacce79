"""One function for each command. Results go to standard output, all else to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ogive.cli.process import importing
from ogive.errors import InputError
from ogive.model import explaining, predicting, text
from ogive.model.model import Model, load
from ogive.model.output import check_output, replacing, write_table
from ogive.model.predicting import Columns
from ogive.read.source import paths_of
from ogive.read.table import Notes, Table

_SHOWN_WEIGHTS = 30


def fit(files: list[str], output: str | None = None, as_json: bool = False, **options: Any) -> bool:
    with importing():
        from ogive.fitting.tables import fit as fit_table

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
    files: list[str] | None = None,
    output: str | None = None,
    threshold: float | None = None,
    top: int | None = None,
    keep: list[str] | None = None,
    **reading: Any,
) -> None:
    files = files or ["-"]
    _check(output, files, model)
    fitted = _load(model)
    task = partial(predicting.prediction_columns, fitted, threshold=threshold, top=top, keep=keep)
    with fitted.opened(_data(files), kept=keep or (), **reading) as rows:
        _write(_noted(predicting.in_runs(fitted, task, rows)), output)


def evaluate(model: str, files: list[str], as_json: bool = False, **options: Any) -> None:
    fitted = _load(model)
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
    fitted = _load(model)
    batches: Iterable[Columns]
    if files:
        table = fitted.read(_data(files), **reading)
        batches = _noted(predicting.in_runs(fitted, partial(_explained, fitted), table))
    elif output or as_json:
        batches = [explaining.weight_columns(fitted, top)]
    else:
        _print_weights(fitted, top or max(_SHOWN_WEIGHTS // len(fitted.intercept), 5))
        return
    if as_json:
        batches = list(batches)
        _print_json([row for columns in batches for row in _records(columns)])
    if output or not as_json:
        _write(batches, output)


def _explained(model: Model, table: Table) -> Columns:
    parts = explaining.contribution_columns(model, table)
    return predicting.beside(parts, predicting.id_columns(model, table))


def _records(columns: Columns) -> Iterator[dict[str, Any]]:
    lists = (c.to_pylist() if hasattr(c, "to_pylist") else c.tolist() for c in columns.values())
    rows = zip(*lists, strict=True)
    return (dict(zip(columns, row, strict=True)) for row in rows)


def _print_weights(model: Model, top: int) -> None:
    print(f"{text.headline(model)}\n")
    if words := explaining.word_rows(model, top):
        print(f"{text.grid(words, (0, 1, 2))}\n")
    columns = explaining.weight_columns(model, top)
    del columns["column"]
    print(f"{text.grid(text.column_rows(columns))}\n")
    print("A weight is the change in score for one unit; the effect, for one standard deviation.")
    print(f"Shown: {len(columns['term']):,} of {model.coef.size:,}; -o FILE writes them all.")


def report(model: str, files: list[str], output: str, **reading: Any) -> None:
    _check(output, files, model)
    _load(model).write_report(_data(files), output, **reading)
    print(f"Saved {output}", file=sys.stderr)


def infer(files: list[str], formula: str, **options: Any) -> bool:
    with importing():
        from ogive.cli.inference import files_and_formulas, run

    files, formulas = files_and_formulas([*files, formula])
    return run(_data(files), formulas, **options)


def _load(path: str) -> Model:
    with importing():  # a model with text loads Numba
        return load(path)


def _data(files: Sequence[str]) -> str | list[Path]:
    return files[0] if len(files) == 1 else list(map(Path, files))


def _noted(results: Iterable[tuple[Columns, Notes]]) -> Iterator[Columns]:
    """The batches. After the last, the user is told what was noticed in them."""
    notes = Notes()
    for columns, own in results:
        notes += own
        yield columns
    for remark in notes.remarks:
        print(f"ogive: note: {remark}", file=sys.stderr)
    notes.warn()


def _check(output: str | None, files: Sequence[str], *others: str) -> None:
    if output:
        check_output(output, [*(path for file in files for path in paths_of(file)), *others])


def _write(batches: Iterable[Columns], output: str | None) -> None:
    if output in (None, "-"):
        write_table(batches, sys.stdout.buffer)
    else:
        with replacing(str(output)) as file:
            write_table(batches, file, str(output))


def _print_json(value: Any) -> None:
    print(json.dumps(text.plain(value), default=str))
