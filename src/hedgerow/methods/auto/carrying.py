"""Finding the columns whose lesson does not carry over to later rows or other groups.

A day of the month, say, lets trees memorise the training period's storms. Shuffling such a column among the
scored rows costs the forest nothing.
"""

import numpy as np

from hedgerow.methods.auto.candidates import Candidate, Shared
from hedgerow.methods.auto.course import Course
from hedgerow.scoring.losses import LOSSES, Judged, standard_errors_of
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.values import MatrixValues

_MOST_COLUMNS = 64
_N_TREES = 32


def idle_columns(course: Course, candidate: Candidate, shared: Shared, clearly: float) -> tuple[int, ...]:
    """The columns that `candidate` uses, and whose shuffling does not clearly raise its Brier score."""
    sample, scored = candidate.rows_of(course.sample), course.scored
    n_columns, n_classes = sample.schema.n_columns, len(sample.classes)
    if sample.values.sparse is not None or n_columns > _MOST_COLUMNS:
        return ()
    columns = np.sort(sample.binned.bins.columns[sample.binned.varying]).tolist()
    shares, rng = scored.weights / scored.weights.sum(), np.random.default_rng(course.seed)
    losses = np.empty((1 + len(columns), len(shares)))
    for train, test, places in course.legs:
        data = candidate.rows_of(train)
        model = candidate.estimator(data, shared._replace(class_weight=None), _N_TREES, course.seed)
        model.fit_prepared(data)
        for own, shuffled in zip(losses, [[], *([column] for column in columns)], strict=True):
            cells = np.array(test.block(slice(None), np.arange(n_columns)), order="C")
            cells[:, shuffled] = rng.permutation(cells[:, shuffled])
            votes = model.predict_proba(MatrixValues(MatrixTable(cells)))
            own[places] = LOSSES["brier"](
                Judged(scored.labels[places], shares[places], votes, np.ones(n_classes))
            )
    costs = [standard_errors_of(own - losses[0], shares, scored.clusters) for own in losses[1:]]
    idle = tuple(column for column, cost in zip(columns, costs, strict=True) if cost <= clearly)
    return idle if len(idle) < len(columns) else ()
