"""Scores for a spread table, on rows that no fitted step has seen."""

import warnings
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowWarning
from hedgerow.scoring.evaluation import outcomes_of, score_parts
from hedgerow.scoring.folds import copies
from hedgerow.scoring.splits import N_FOLDS
from hedgerow.scoring.validation import Validation, validate
from hedgerow.spark.cluster import FitReport
from hedgerow.spark.fitting import fit_rows
from hedgerow.spark.parts import Block, Part, turns_of
from hedgerow.spark.rows import Rows, in_one_task, sample_of, where
from hedgerow.spark.workers import on_one_thread

ROWS_FOR_ONE_TASK = 50_000
MOST_SCORED_ROWS = 100_000


def validate_rows(estimator: Any, rows: Rows, seed: int) -> Validation | None:
    """A small table is scored as it is locally. Of a larger one, a fifth is held out from a whole fit."""
    cluster, classes, schema = rows.cluster, rows.classes, rows.shared_schema
    if rows.rate_for(ROWS_FOR_ONE_TASK, rows.n_rows) >= 1:
        single = on_one_thread(estimator)
        return in_one_task(
            cluster, "Scoring", rows.parts, lambda part: validate(single, part.X, classes[part.labels], seed)
        )

    def is_held_out(part: Part) -> np.ndarray:
        """By a hash of the row, so that its copies are on its side wherever they are."""
        groups = copies(schema.value.values(part.X), schema.value.features)
        are_records = groups.dtype == np.uint64
        return turns_of(groups if are_records else part.numbers, seed + 1) < 1 / N_FOLDS

    report, cluster.report = cluster.report, FitReport()
    with warnings.catch_warnings(action="ignore", category=HedgerowWarning):
        others = where(rows.parts, lambda part: ~is_held_out(part))
        training = Rows.of(cluster, others.map(lambda part: Block(part.X, classes, part.labels, None)))
        model = fit_rows(estimator, training)
    cluster.report = report
    held_out = sample_of(where(rows.parts, is_held_out), N_FOLDS * MOST_SCORED_ROWS / rows.n_rows)
    with cluster.lend(on_one_thread(model)) as shared:
        parts = held_out.map(lambda part: outcomes_of(shared.value, part.X, part.labels, classes)).collect()
    return Validation(score_parts(classes, parts), 1, training.n_rows, 0) if parts else None
