"""`hedgerow predict` and `hedgerow evaluate`."""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hedgerow.cli import on_spark, summary
from hedgerow.cli.options import AsJson, Data, Labels, Model, labels_column, reads_tables
from hedgerow.cli.reporting import ReportFile, ReportPath
from hedgerow.cli.terminal import counted, printable, progress_bar
from hedgerow.errors import HedgerowWarning
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    from hedgerow.methods.base import TableClassifier
    from hedgerow.scoring.drift import Departure
    from hedgerow.table.options import ReadOptions


@reads_tables
def predict(
    reading: ReadOptions,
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
    spark: on_spark.Master = None,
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
            destination = output or sys.stdout.buffer
            if spark is not None:
                n_rows, gaps = on_spark.predict(spark, model, source, reading, keep or (), destination)
                _warn_of(model.drift(gaps))
            else:
                batches = _watched(model, source.batches_keeping(model.schema_, keep or ()))
                n_rows = write_predictions(model, batches, destination)
    if output:
        print(f"Wrote {counted(n_rows, 'prediction')} to {printable(output)}.", file=sys.stderr)


def _watched(model: TableClassifier, batches: Iterator[Any]) -> Iterator[Any]:
    """The batches as the model sees them, with a warning after the last if their gaps have drifted."""
    from hedgerow.scoring.drift import GapTally

    gaps = GapTally()
    for table, kept in batches:
        values = model.schema_.values(table)
        gaps += GapTally.of(model.schema_, values)
        yield values, kept
    _warn_of(model.drift(gaps))


def _warn_of(departures: list[Departure]) -> None:
    from hedgerow.scoring.drift import drift_warning

    if departures:
        warnings.warn(drift_warning(departures), HedgerowWarning, stacklevel=2)


@reads_tables
def evaluate(
    reading: ReadOptions,
    model_file: Model,
    data: Data,
    target: Labels = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also score the rows of each value of this column.")
    ] = None,
    report: ReportPath = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled rows."""
    from hedgerow.scoring.evaluation import evaluate_batches
    from hedgerow.store.model_file import read_classifier
    from hedgerow.table.reading import Source

    with progress_bar("Scoring"):
        model, trained_target = read_classifier(model_file)
        target = labels_column(target, trained_target, model_file)
        with Source(data, reading) as source:
            page = ReportFile(report, model_file, [source], model.classes_) if report else None
            batches = source.labelled_batches(model.schema_, target, model.classes_, by)
            found = evaluate_batches(model, page.sampling(model, batches) if page else batches)
    _warn_of(model.drift(found.gaps))
    if as_json:
        summary.print_json(summary.evaluation_fields(found))
    else:
        summary.print_evaluation(found, by)
    if page:
        page.write_evaluation(model, found)
