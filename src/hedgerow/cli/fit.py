"""`hedgerow fit`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hedgerow
from hedgerow.cli import summary
from hedgerow.cli.options import AsJson, Data, reads_tables
from hedgerow.cli.terminal import progress_bar
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    from hedgerow.methods.base import TableClassifier
    from hedgerow.table.options import ReadOptions

METHODS = {"forest": "ForestClassifier"}
Method = StrEnum("Method", list(METHODS))  # type: ignore[misc]


@reads_tables
def fit(
    reading: "ReadOptions",
    data: Data,
    target: Annotated[
        str,
        Option(metavar="COLUMN", help="The column to predict: its name, or its position (1 first, -1 last)."),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="MODEL", help="The model file. Default: DATA's name with .hedgerow."
        ),
    ] = None,
    method: Annotated[Method, Option(help="The kind of model.")] = Method["forest"],
    trees: Annotated[
        int | None, Option(metavar="N", min=1, help="The number of trees. Default: 150.")
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**32 - 1, help="The same seed gives the same model.")
    ] = 0,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model, score it on unseen rows and save it."""
    started = time.perf_counter()
    output = output or _model_path(data[0])
    with progress_bar("Reading"):
        from hedgerow.scoring.validation import validate
        from hedgerow.store.model_file import save
        from hedgerow.table.reading import Source

    with Source(data, reading) as source:
        check_destination(output, source.paths)
        with progress_bar("Reading"):
            rows = source.training_set(target, drop or ())
        model = _estimator(method, trees, seed)
        # Scoring comes first, so that its models and the final one are never in memory together.
        with progress_bar("Scoring"):
            validation = validate(model, rows.X, rows.y, seed)
        with progress_bar("Fitting"):
            model.fit(rows.X, rows.y)
    with progress_bar("Saving"):
        save(model, output, target=rows.target)
    fitted = summary.Fit(method, model, rows, validation, output, time.perf_counter() - started)
    if as_json:
        summary.print_json(summary.fit_fields(fitted))
    else:
        summary.print_fit(fitted)


def _estimator(method: str, trees: int | None, seed: int) -> "TableClassifier":
    model = getattr(hedgerow, METHODS[method])(random_state=seed)
    return model.set_params(n_estimators=trees) if trees else model


def _model_path(data: str) -> Path:
    """In the working folder, named after the data."""
    stem = "" if data == "-" else Path(Path(data).resolve().name.removesuffix(".gz")).stem
    return Path(f"{stem or 'model'}.hedgerow")
