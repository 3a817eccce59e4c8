"""`hedgerow fit`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from hedgerow.cli import summary
from hedgerow.cli.methods import Method, new_estimator
from hedgerow.cli.options import AsJson, Data, Drop, Seed, Target, reads_tables
from hedgerow.cli.terminal import progress_bar
from hedgerow.errors import HedgerowError
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    from hedgerow.table.options import ReadOptions


@reads_tables
def fit(
    reading: "ReadOptions",
    data: Data,
    target: Target,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="MODEL", help="The model file. Default: DATA's name with .hedgerow."
        ),
    ] = None,
    method: Annotated[Method, Option(help="The kind of model.")] = Method["forest"],
    published: Annotated[bool, Option("--published", help="Use the settings of the method's paper.")] = False,
    trees: Annotated[
        int | None, Option(metavar="N", min=1, max=100_000, help="The number of trees. Default: 150.")
    ] = None,
    seed: Seed = 0,
    drop: Drop = None,
    may_go_missing: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="A column that may be empty or absent at prediction, for --method granules. Repeatable.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model, score it on unseen rows and save it."""
    started = time.perf_counter()
    output = output or _model_path(data[0])
    if output == Path("-"):
        raise BadParameter("a model is written to a file, not to standard output.", param_hint="--output")
    with progress_bar("Reading"):
        from hedgerow.scoring.validation import validate
        from hedgerow.store.model_file import save
        from hedgerow.table.formats.files import format_by_name
        from hedgerow.table.reading import Source

        model = new_estimator(method, published, seed, {"--trees": trees, "--may-go-missing": may_go_missing})

    with Source(data, reading) as source:
        check_destination(output, source.paths)
        if output.exists() and format_by_name(output):
            raise HedgerowError(f"Will not write a model over the table {output}. End its name in .hedgerow.")
        with progress_bar("Reading"):
            rows = source.training_set(target, drop or ())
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


def _model_path(data: str) -> Path:
    """In the working folder, named after the data."""
    stem = "" if data == "-" else Path(Path(data).resolve().name.removesuffix(".gz")).stem
    return Path(f"{stem or 'model'}.hedgerow")
