"""SIPDT's cuts at boundary points, as a transformer."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from hedgerow.engine.bagging import make_bag
from hedgerow.engine.levelwise.intervals import find_intervals
from hedgerow.engine.levelwise.sapling import Counts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.engine.scores import ENTROPY, GINI
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableEstimator, TrainingSet
from hedgerow.methods.rule_tree import rows_stood_for
from hedgerow.runtime.state import State
from hedgerow.runtime.threads import map_in_threads, spans, thread_count
from hedgerow.table.bins import Bins
from hedgerow.table.short_edges import with_short_edges
from hedgerow.table.values import Values

_CRITERIA = {"entropy": ENTROPY, "gini": GINI}
_CELLS_PER_BLOCK = 1 << 18


class BoundaryDiscretizer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Cuts each ordered column where its classes change, for as long as a cut pays for its description.

    >>> ages = np.arange(20.0, 80.0)[:, None]
    >>> cutter = BoundaryDiscretizer().fit(ages, (ages[:, 0] > 30) & (ages[:, 0] <= 65))
    >>> cutter.cuts_, cutter.transform([[25], [40], [np.nan]]).ravel().tolist()
    ({'x0': [30.0, 65.0]}, [0.0, 1.0, nan])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "criterion": [StrOptions(set(_CRITERIA))],
        "n_jobs": [Integral, None],
    }

    def __init__(self, *, criterion: str = "entropy", n_jobs: int | None = None) -> None:
        self.criterion = criterion
        self.n_jobs = n_jobs

    def _fit(self, data: TrainingSet) -> None:
        _refuse_sparse(data.values)
        table = with_short_edges(data.binned, data.schema, data.values, data.n_threads)
        n_classes = len(data.classes)
        shard = Shard(table, make_bag(data.labels, n_classes, data.weights, None), data.n_threads)
        counts = Counts(shard, table.bins, n_classes)
        self.bins_ = find_intervals(counts, _CRITERIA[self.criterion], rows_stood_for(data), data.n_threads)

    @property
    def cuts_(self) -> dict[str, list[Any]]:
        """Each ordered column's cuts, in its own units. A value equal to a cut lies below it."""
        self._require_fitted()
        bins, schema = self.bins_, self.schema_
        return {
            schema.name_of(column): [schema.user_value(column, edge) for edge in bins.edges_of(feature)]
            for feature, column in enumerate(bins.columns[: bins.n_numeric].tolist())
        }

    def transform(self, X: Any) -> np.ndarray:
        """Each value's interval, or a category's level, counted from 0. Gaps are NaN; identifiers 0."""
        self._require_fitted()
        values, bins = self.schema_.values(X), self.bins_
        _refuse_sparse(values)
        intervals = np.zeros((values.n_rows, self.n_features_in_))

        def encode(rows: slice) -> None:
            codes = bins.encode(values.block(rows, bins.columns)).T
            intervals[rows, bins.columns] = np.where(codes == 0, np.nan, codes - 1)

        blocks = spans(values.n_rows, max(256, _CELLS_PER_BLOCK // (1 + bins.n_features)))
        map_in_threads(encode, blocks, thread_count(self.n_jobs))
        return intervals

    def _fitted_state(self) -> State:
        return {"bins": self.bins_.to_state()}

    def _restore(self, state: State) -> None:
        self.bins_ = Bins.from_state(state["bins"], self.schema_.n_levels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _refuse_sparse(values: Values) -> None:
    if values.sparse is not None:
        raise HedgerowError(
            "BoundaryDiscretizer takes no sparse matrix, since its intervals would fill every cell. Pass "
            "X.toarray(), or select some columns first."
        )
