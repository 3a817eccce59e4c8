"""`hedgerow fit`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from hedgerow.cli import decisions, on_spark, separation, summary
from hedgerow.cli.methods import Method, new_estimator
from hedgerow.cli.options import (
    AsJson,
    Data,
    Drop,
    Seed,
    Target,
    Trees,
    check_model_destination,
    reads_tables,
)
from hedgerow.cli.reporting import ReportFile, ReportPath
from hedgerow.cli.terminal import progress_bar

if TYPE_CHECKING:
    from hedgerow.table.options import ReadOptions


@reads_tables
def fit(
    reading: ReadOptions,
    data: Data,
    target: Target,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="MODEL", help="The model file. Default: DATA's name with .hedgerow."
        ),
    ] = None,
    method: Annotated[Method, Option(help="The kind of model.")] = Method["auto"],
    published: Annotated[bool, Option("--published", help="Use the settings of the method's paper.")] = False,
    trees: Trees = None,
    seed: Seed = 0,
    drop: Drop = None,
    may_go_missing: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="A column that may be empty or absent at prediction, for --method granules. Repeatable.",
        ),
    ] = None,
    valid: separation.Valid = None,
    time: separation.Time = None,
    group: separation.Group = None,
    metric: decisions.Metric = None,
    time_budget: decisions.TimeBudget = None,
    threshold: decisions.Threshold = None,
    costs: decisions.Costs = None,
    increasing: decisions.Increasing = None,
    decreasing: decisions.Decreasing = None,
    positive: decisions.Positive = None,
    spark: on_spark.Master = None,
    report: ReportPath = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model, score it on unseen rows and save it."""
    started = perf_counter()
    if output == Path("-"):
        raise BadParameter("a model is written to a file, not to standard output.", param_hint="--output")
    options = {
        "--trees": trees,
        "--may-go-missing": may_go_missing,
        "--metric": metric,
        "--time-budget": time_budget and time_budget / 2,  # the scored copies get the other half
        **decisions.decision_options(threshold, costs, increasing, decreasing),
    }
    with progress_bar("Reading"):
        from hedgerow.scoring.validation import validate
        from hedgerow.store.model_file import save
        from hedgerow.table.labels import encode_labels
        from hedgerow.table.reading import Source

        model = new_estimator(method, published, seed, options)
        output = output or _model_path(data[0])

    with ExitStack() as stack:
        source, *valid_source = (
            stack.enter_context(Source(paths, reading)) for paths in (data, valid) if paths
        )
        check_model_destination(output, [path for each in (source, *valid_source) for path in each.paths])
        if spark is not None:
            on_spark.refuse({"--valid": valid, "--time": time, "--group": group, "--report": report})
            model, counted, validation, notes = on_spark.fit(
                spark, model, source, reading, target, drop or (), positive, seed
            )
        else:
            with progress_bar("Reading"):
                rows, apart = separation.separate(
                    source, source.training_set(target, drop or ()), time, group
                )
                classes = encode_labels(rows.y)[0]
                if valid_source:
                    apart = replace(apart, valid=separation.validation_rows(valid_source[0], rows, classes))
            decisions.match_labels(model, positive, classes)
            page = ReportFile(report, output, [source, *valid_source], classes, seed) if report else None
            in_file = (source.names or []) if report else []
            # Scoring comes first, so that its models and the final one are never in memory together.
            with progress_bar("Scoring"):
                validation = validate(model, rows.X, rows.y, seed, apart, page.on_fold if page else None)
            with progress_bar("Fitting"):
                apart.fit(model, rows.X, rows.y)
            counted, notes = summary.Counted(rows.target, len(rows.y), rows.n_unlabelled), ()
    with progress_bar("Saving"):
        save(model, output, target=counted.target)
    fitted = summary.Fit(method, model, counted, validation, output, perf_counter() - started, notes)
    if as_json:
        summary.print_json(summary.fit_fields(fitted))
    else:
        summary.print_fit(fitted)
    if report and page:
        page.write_fit(fitted, rows, in_file)


def _model_path(data: str) -> Path:
    """In the working folder, named after the data."""
    from hedgerow.table.formats.files import unpacked_name

    stem = "" if data == "-" else unpacked_name(Path(data).resolve()).stem
    return Path(f"{stem or 'model'}.hedgerow")
