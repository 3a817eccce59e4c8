"""`hedgerow explain`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from hedgerow.cli.options import Data, Model, Seed, labels_column, reads_tables
from hedgerow.cli.summary import print_json
from hedgerow.cli.terminal import counted, print_table, printable, progress_bar
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    from hedgerow.methods.base import TableClassifier
    from hedgerow.report.reasons import Explanation
    from hedgerow.table.options import ReadOptions
    from hedgerow.table.reading import Source

_REASONS, _COLUMNS = 3, 40


@reads_tables
def explain(
    reading: ReadOptions,
    model_file: Model,
    data: Data,
    top: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Reasons a row (default: 3), or columns for --importance (40)."),
    ] = None,
    label: Annotated[
        str | None,
        Option("--class", metavar="CLASS", help="The class to explain. Default: the predicted one."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column that names the row, such as an ID. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write a .csv, .tsv or .parquet table instead."),
    ] = None,
    importance: Annotated[
        bool,
        Option(
            "--importance", help="Rank the columns instead, on labelled rows that the model has not seen."
        ),
    ] = False,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The labels for --importance. Default: as in training.")
    ] = None,
    seed: Seed = 0,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON: a line for each row, or one ranking.")
    ] = False,
) -> None:
    """Give each row's top reasons, or rank the columns."""
    output = None if output == Path("-") else output
    if importance and (label is not None or keep or output):
        raise BadParameter("--class, --keep and --output are for rows' reasons.", param_hint="--importance")
    if output and as_json:
        raise BadParameter("JSON goes to standard output. Leave out --output.", param_hint="--json")
    from hedgerow.report.explainer import Explainer
    from hedgerow.report.reason_table import write_reasons
    from hedgerow.store.model_file import read_classifier
    from hedgerow.table.reading import Source

    model, trained_target = read_classifier(model_file)
    with Source(data, reading) as source:
        if importance:
            target = labels_column(target, trained_target, model_file)
            return _rank(model, source, target, top, seed, as_json)
        explainer, top = Explainer(model), top or _REASONS
        batches = (
            (explainer.reasons(X, top, label), kept)
            for X, kept in source.batches_keeping(model.schema_, keep or ())
            if X.n_rows
        )
        if output:
            check_destination(output, [model_file, *source.paths])
            n_rows = write_reasons(model, batches, min(top, model.n_features_in_), output)
            print(f"Wrote the reasons for {counted(n_rows, 'row')} to {printable(output)}.")
            return
        for number, (explanation, kept) in enumerate(_rows(batches), start=1):
            print((_as_json if as_json else _as_text)(number, explanation, kept))


def _rows(
    batches: Iterable[tuple[Iterator[Explanation], Any]],
) -> Iterator[tuple[Explanation, dict[str, Any]]]:
    for explanations, kept in batches:
        names = kept.to_pylist()
        for row, explanation in enumerate(explanations):
            yield explanation, names[row] if kept.num_columns else {}


def _as_text(number: int, explanation: Explanation, kept: dict[str, Any]) -> str:
    names = ", ".join(f"{column} {'missing' if cell is None else cell}" for column, cell in kept.items())
    text = "\n".join(map(printable, str(explanation).split("\n")))
    return f"Row {number:,}{f' ({printable(names)})' if names else ''}: {text}\n"


def _as_json(number: int, explanation: Explanation, kept: dict[str, Any]) -> str:
    fields = explanation._asdict() | {"reasons": [reason._asdict() for reason in explanation.reasons]}
    kept = {column: cell if cell == cell else None for column, cell in kept.items()}
    return json.dumps({"row": number, "kept": kept, **fields, "rest": explanation.rest}, default=str)


def _rank(
    model: TableClassifier, source: Source, target: str, top: int | None, seed: int, as_json: bool
) -> None:
    from hedgerow.report.importance import permutation_importance
    from hedgerow.report.sample import RowSample

    with progress_bar("Shuffling"):
        sample = RowSample(model, seed)
        for batch in source.labelled_batches(model.schema_, target, model.classes_):
            sample.add(batch.X, batch.y)
        values, y = sample.rows()
        found = permutation_importance(model, values, y, random_state=seed)
    if as_json:
        return print_json({"rows": len(y), "importances": [entry._asdict() for entry in found[:top]]})
    of_all = f", drawn from {sample.n_seen:,}" * (len(y) < sample.n_seen)
    print(f"What shuffling each column costs on {counted(len(y), 'row')}{of_all}, with standard errors.")
    lines = [[name, *(f"{figure:.4f}" for figure in figures)] for name, *figures in found[: top or _COLUMNS]]
    print_table(["Column", "Rise in Brier score", "+/-", "Drop in accuracy", "+/-"], lines, "<>>>>")
    if len(lines) < len(found):
        print(f"  These are the first of {len(found):,} columns in use. --top shows more.")
