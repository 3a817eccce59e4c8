"""What the commands say about a fit and its scores, as text and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hedgerow.cli.terminal import counted, file_size, print_table, printable

if TYPE_CHECKING:
    from hedgerow.methods.base import TableClassifier
    from hedgerow.scoring.evaluation import Evaluation
    from hedgerow.scoring.metrics import Scores
    from hedgerow.scoring.validation import Validation
    from hedgerow.table.schema import Schema

_MOST_LINES = 40
_MOST_JSON_COLUMNS = 10_000
_SCORED = {
    "random": ("unseen row", "of the others"),
    "time": ("later row", "earlier rows"),
    "group": ("row", "rows of other groups"),
    "file": ("validation row", "training rows"),
}


@dataclass(frozen=True)
class Counted:
    """The rows that a model was fitted on."""

    target: str
    n_rows: int
    n_unlabelled: int


@dataclass(frozen=True)
class Fit:
    method: str
    model: TableClassifier
    data: Counted
    validation: Validation | None
    path: Path
    seconds: float
    cluster_notes: tuple[str, ...] = ()


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, indent=2, default=str))


def score_fields(scores: Scores | None) -> dict[str, Any]:
    from hedgerow.scoring.metrics import Scores

    return asdict(scores) if scores else dict.fromkeys(field.name for field in fields(Scores))


def fit_fields(fit: Fit) -> dict[str, Any]:
    scores, schema = score_fields(fit.validation.scores if fit.validation else None), fit.model.schema_
    scored_rows, validation = scores.pop("rows"), None
    if fit.validation:
        validation = {**vars(fit.validation), "rows": scored_rows}
        del validation["scores"]
    return {
        "model": str(fit.path),
        "method": fit.method,
        "target": fit.data.target,
        "rows": fit.data.n_rows,
        "unlabelled_rows": fit.data.n_unlabelled,
        "seconds": round(fit.seconds, 3),
        **scores,
        "validation": validation,
        "notes": [*fit.model.fit_notes(), *fit.cluster_notes],
        "n_columns": schema.n_columns,
        "columns": [column._asdict() for column in schema.describe(_MOST_JSON_COLUMNS)],
    }


def print_fit(fit: Fit) -> None:
    schema, validation = fit.model.schema_, fit.validation
    print(
        f"Predicting {printable(fit.data.target)} ({counted(len(fit.model.classes_), 'class')}) from "
        f"{counted(fit.data.n_rows, 'row')} and {counted(schema.n_columns, 'column')}."
        f"{unlabelled_note(fit.data.n_unlabelled)}"
    )
    if schema.n_columns <= _MOST_LINES:
        print_table(["Column", "Taken for", ""], schema.describe(), "<<<")
    else:
        print_table(["Taken for", "Columns", ""], _columns_by_kind(schema), "<><")
    if notes := [*fit.model.fit_notes(), *fit.cluster_notes]:
        print("", *map(printable, notes), sep="\n")
    print(f"\n{validation_sentence(validation)}")
    if validation:
        _print_validation(validation)
    size = file_size(fit.path.stat().st_size)
    print(f"\nSaved {printable(fit.path)} ({size}), fitted on all rows. Took {fit.seconds:,.1f} s.")


def validation_sentence(validation: Validation | None) -> str:
    if validation is None:
        return "No scores: there are too few different rows to fit on some and score on others."
    scored, fitted = _SCORED[validation.split]
    models = "a model" if validation.folds == 1 else f"{validation.folds} models, each"
    return (
        f"Scores on {counted(validation.scores.rows, scored)}, by {models} fitted on "
        f"{'' if validation.folds == 1 else 'up to '}{validation.fitted_rows:,} {fitted}."
    )


def _print_validation(validation: Validation) -> None:
    if validation.repeated_rows:
        fate = "stayed on one side" if validation.split == "random" else "to a row fitted on were not scored"
        repeats = counted(validation.repeated_rows, "repeat")
        print(f"Rows that are alike in every column used {fate} ({repeats}).")
    print_scores(validation.scores)


def evaluation_fields(found: Evaluation) -> dict[str, Any]:
    segments = [{"value": value, **score_fields(scores)} for value, scores in found.segments]
    whole = {**score_fields(found.scores), "unlabelled_rows": found.n_unlabelled}
    return whole | {"segments": segments} if segments else whole


def print_evaluation(found: Evaluation, by: str | None) -> None:
    print(f"Scores on {counted(found.scores.rows, 'row')}.{unlabelled_note(found.n_unlabelled)}")
    print_scores(found.scores)
    if by is None:
        return
    segments = found.segments
    if len(segments) > _MOST_LINES:
        segments = sorted(segments, key=lambda segment: -segment.scores.rows)[:_MOST_LINES]
    lines = (
        [
            "(missing)" if value is None else value,
            f"{own.rows:,}",
            *map(_figure, (own.accuracy, own.baseline_accuracy, own.kappa, own.auc, own.log_loss)),
        ]
        for value, own in segments
    )
    print_table([by, "Rows", "Accuracy", "Baseline", "Kappa", "AUC", "Log loss"], lines, "<>>>>>>")
    if len(segments) < len(found.segments):
        print(f"  These are the largest of {len(found.segments):,} segments. --json lists them all.")


def _columns_by_kind(schema: Schema) -> Iterator[tuple[str, str, str]]:
    import numpy as np

    from hedgerow.table.kinds import Kind

    for kind in np.unique(schema.kinds):
        columns = np.flatnonzero(schema.kinds == kind)
        # Few columns of a kind are the ones most likely to be a surprise, so they are all named.
        shown = columns if len(columns) <= 12 else columns[:4]
        names = ", ".join(map(schema.name_of, shown)) + ", ..." * (len(shown) < len(columns))
        yield (
            Kind(kind).name.lower() + " (ignored)" * bool(kind == Kind.IDENTIFIER),
            f"{len(columns):,}",
            names,
        )


def unlabelled_note(n_rows: int) -> str:
    return f" Left out {counted(n_rows, 'row')} with no label." if n_rows else ""


def print_scores(scores: Scores) -> None:
    lines = [
        ("Accuracy", scores.accuracy, scores.baseline_accuracy),
        ("Kappa", scores.kappa, None if scores.kappa is None else 0),
        ("AUC", scores.auc, None if scores.auc is None else 0.5),
        ("Log loss", scores.log_loss, scores.baseline_log_loss),
    ]
    print_table(
        ["", "Model", "Majority baseline"], ([name, *map(_figure, pair)] for name, *pair in lines), "<>>"
    )
    classes = scores.classes
    if len(classes) > _MOST_LINES:
        classes = sorted(classes, key=lambda entry: -entry.rows)[:_MOST_LINES]
    rows = ([entry.label, f"{entry.rows:,}", _figure(entry.recall)] for entry in classes)
    print_table(["Class", "Rows", "Recall"], rows, "<>>")
    if len(classes) < len(scores.classes):
        print(f"  These are the largest of {len(scores.classes):,} classes. --json lists them all.")


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"
