"""`hedgerow predict` and `hedgerow evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hedgerow.cli import summary
from hedgerow.cli.options import AsJson, Data, Model, reads_tables
from hedgerow.cli.terminal import counted, printable, progress_bar
from hedgerow.errors import HedgerowError
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    from hedgerow.table.options import ReadOptions


@reads_tables
def predict(
    reading: "ReadOptions",
    model_file: Model,
    data: Data,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. Default: standard output."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to copy to the output, such as an ID. Repeatable."),
    ] = None,
) -> None:
    """Write each row's prediction and probabilities, in the rows' order."""
    from hedgerow.store.model_file import read_classifier
    from hedgerow.store.predictions import write_predictions
    from hedgerow.table.reading import Source

    if output == Path("-"):
        output = None
    with progress_bar("Predicting", wanted=output is not None):
        model, _ = read_classifier(model_file)
        with Source(data, reading) as source:
            if output:
                check_destination(output, [model_file, *source.paths])
            batches = source.batches_keeping(model.schema_, keep or ())
            n_rows = write_predictions(model, batches, output or sys.stdout.buffer)
    if output:
        print(f"Wrote {counted(n_rows, 'prediction')} to {printable(output)}.", file=sys.stderr)


@reads_tables
def evaluate(
    reading: "ReadOptions",
    model_file: Model,
    data: Data,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of true labels. Default: as in training.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled rows."""
    from hedgerow.scoring.validation import evaluate_batches
    from hedgerow.store.model_file import read_classifier
    from hedgerow.table.reading import Source

    with progress_bar("Scoring"):
        model, trained_target = read_classifier(model_file)
        target = target or trained_target
        if target is None:
            raise HedgerowError(f"{model_file} does not record the column of labels. Name it with --target.")
        with Source(data, reading) as source:
            batches = source.labelled_batches(model.schema_, target, model.classes_)
            scores, n_unlabelled = evaluate_batches(model, batches)
    if as_json:
        summary.print_json({**summary.score_fields(scores), "unlabelled_rows": n_unlabelled})
    else:
        print(f"Scores on {counted(scores.rows, 'row')}.{summary.unlabelled_note(n_unlabelled)}")
        summary.print_scores(scores)
