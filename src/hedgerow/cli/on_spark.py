"""What `fit` and `predict` do with `--spark`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

from typer import BadParameter, Option

from hedgerow.cli import decisions, summary
from hedgerow.cli.terminal import progress_bar

if TYPE_CHECKING:
    from hedgerow.scoring.drift import GapTally
    from hedgerow.scoring.validation import Validation
    from hedgerow.spark.cluster import Cluster
    from hedgerow.table.options import ReadOptions
    from hedgerow.table.reading import Source

Master = Annotated[
    str | None,
    Option(metavar="MASTER", help="Run on Spark, as in 'local[*]'. Its executors must see the files too."),
]


def refuse(options: dict[str, object]) -> None:
    for option, value in options.items():
        if value:
            raise BadParameter("it does not work with --spark.", param_hint=option)


@contextmanager
def _cluster(master: str) -> Iterator[Cluster]:
    from hedgerow.spark import require_pyspark

    require_pyspark()
    from hedgerow.spark.cluster import Cluster
    from hedgerow.spark.session import own_session

    with own_session(master) as spark, Cluster(spark) as cluster:
        yield cluster


def fit(
    master: str,
    estimator: Any,
    source: Source,
    reading: ReadOptions,
    target: str,
    drop: Sequence[str],
    positive: str | None,
    seed: int,
) -> tuple[Any, summary.Counted, Validation | None, tuple[str, ...]]:
    """The fitted model, its rows, its scores and what there is to say of the cluster."""
    name = "label" if source.names is None else source.name_of(target)  # svmlight names no column
    with _cluster(master) as cluster:
        from hedgerow.spark.files import read_rows
        from hedgerow.spark.fitting import fit_rows, require_method
        from hedgerow.spark.validation import validate_rows

        require_method(estimator)
        with progress_bar("Reading"):
            rows = read_rows(cluster, source.paths, reading, target, drop)
        decisions.match_labels(estimator, positive, rows.classes)
        with progress_bar("Scoring"):
            validation = validate_rows(estimator, rows, seed)
        with progress_bar("Fitting"):
            model = fit_rows(estimator, rows)
    return (
        model,
        summary.Counted(name, rows.n_rows, rows.n_unlabelled),
        validation,
        tuple(str(cluster.report).splitlines()),
    )


def predict(
    master: str,
    model: Any,
    source: Source,
    reading: ReadOptions,
    keep: Sequence[str],
    output: Path | BinaryIO,
) -> tuple[int, GapTally]:
    """Write the predictions. Returns the number of rows, and the tally of their gaps."""
    with _cluster(master) as cluster:
        from hedgerow.spark.files import Predictions
        from hedgerow.store.predictions import write_tables

        predictions = Predictions(cluster, model, source.paths, reading, keep)
        return write_tables(model, iter(predictions), output), predictions.gaps
