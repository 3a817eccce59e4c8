"""The paper's filter as a transformer."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._set_output import _get_output_config

from hedgerow.methods.base import TableEstimator, TrainingSet
from hedgerow.methods.forest import COUNT
from hedgerow.methods.wide.redundancy import RowSample, pdd
from hedgerow.methods.wide.relevance import measure_relevance
from hedgerow.methods.wide.selection import Verdict, best_first, select_by_share, select_by_test
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.runtime.state import State, array_of, require
from hedgerow.table.frames import is_instance
from hedgerow.table.inputs import MatrixTable, SparseTable, Table, as_array, as_table
from hedgerow.table.kinds import Kind

_FINDINGS = {
    "column": np.int64,
    "verdict": np.uint8,
    "partner": np.int64,
    **dict.fromkeys(("ncd", "gain", "split_information", "p_value", "correlation"), np.float64),
}
"""The arrays that are kept on the columns that vary. A sparse table may have millions that do not."""


class GainRatioSelector(SelectorMixin, TableEstimator):
    """Keeps the columns that say something of the class, less those that repeat a better one.

    Columns are ranked by NCD, a normalised gain ratio. Each is judged alone, so columns that matter only
    together are dropped; `WideForestClassifier` finds those. docs/wide.md has the parameters.

    >>> table = pa.table({"size": [1, 2] * 20, "twice": [2, 4] * 20, "noise": [0, 0, 1, 1] * 10})
    >>> selector = GainRatioSelector().fit(table, ["small", "large"] * 20)
    >>> selector.transform(table).column_names
    ['size']
    >>> selector.ranking()["verdict"].to_pylist()
    ['kept', 'redundant', 'irrelevant']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "rule": [StrOptions({"test", "share"})],
        "significance": [Interval(Real, 0, 1, closed="right")],
        "max_correlation": [Interval(Real, 0, 1, closed="right")],
        "max_features": [COUNT, None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        rule: str = "test",
        significance: float = 0.01,
        max_correlation: float = 0.98,
        max_features: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rule = rule
        self.significance = significance
        self.max_correlation = max_correlation
        self.max_features = max_features
        self.n_jobs = n_jobs

    @classmethod
    def as_published(cls, **parameters: Any) -> Self:
        """The paper's filter, which keeps about 85% of the columns whatever they hold."""
        return cls(rule="share").set_params(**parameters)

    def _fit(self, data: TrainingSet) -> None:
        relevance = measure_relevance(data, data.weights)
        correlate = RowSample(data, data.weights).correlations
        with one_blas_thread():
            if self.rule == "share":
                selection = select_by_share(relevance, correlate, data.n_threads)
            else:
                selection = select_by_test(relevance, correlate, self.significance, self.max_correlation)
        if self.max_features is not None:
            selection.verdicts[best_first(selection.kept, relevance)[self.max_features :]] = Verdict.SURPLUS
        columns, order = data.binned.bins.columns, best_first(relevance.varying, relevance)
        findings = {
            "column": columns,
            "verdict": selection.verdicts,
            "partner": np.where(selection.partners < 0, -1, columns[selection.partners]),
            "ncd": relevance.ncd,
            "gain": relevance.gains.gain,
            "split_information": relevance.gains.split_information,
            "p_value": relevance.p_values,
            "correlation": selection.correlations,
        }
        self.findings_ = {name: findings[name][order].astype(dtype) for name, dtype in _FINDINGS.items()}

    def _by_column(self, finding: str, otherwise: float) -> np.ndarray:
        self._require_fitted()
        cells = np.full(self.n_features_in_, otherwise, _FINDINGS[finding])
        cells[self.findings_["column"]] = self.findings_[finding]
        return cells

    @property
    def scores_(self) -> np.ndarray:
        """Each column's NCD, from 0 to 1."""
        return self._by_column("ncd", 0)

    @property
    def pvalues_(self) -> np.ndarray:
        """For each column, the chance that one unrelated to the class would depend on it as much."""
        return self._by_column("p_value", 1)

    @property
    def verdicts_(self) -> np.ndarray:
        """For each column, "kept" or why it was dropped."""
        verdicts = self._by_column("verdict", Verdict.CONSTANT)
        verdicts[self.schema_.kinds == Kind.IDENTIFIER] = Verdict.IDENTIFIER
        return np.array([verdict.name.lower() for verdict in Verdict], object)[verdicts]

    def ranking(self, limit: int | None = None) -> pa.Table:
        """The first `limit` columns (by default all), best first, with their scores and verdicts."""
        ncd, name_of = self.scores_, self.schema_.name_of
        unranked = np.ones(self.n_features_in_, np.bool_)
        unranked[self.findings_["column"]] = False
        order = np.concatenate([self.findings_["column"], np.flatnonzero(unranked)])[:limit]
        partners, correlations = (
            self._by_column("partner", -1)[order],
            self._by_column("correlation", 0)[order],
        )
        is_alone = partners < 0
        return pa.table(
            {
                "column": pa.array(map(name_of, order.tolist()), pa.string()),
                "position": order,
                "verdict": pa.array(self.verdicts_[order], pa.string()),
                "ncd": ncd[order],
                "gain": self._by_column("gain", 0)[order],
                "split_information": self._by_column("split_information", 0)[order],
                "p_value": self.pvalues_[order],
                "most_like": pa.array(
                    [None if at < 0 else name_of(at) for at in partners.tolist()], pa.string()
                ),
                "correlation": pa.array(correlations, mask=is_alone),
                "pdd": pa.array(pdd(ncd[partners], ncd[order], correlations), mask=is_alone),
            }
        )

    def _get_support_mask(self) -> np.ndarray:
        return self._by_column("verdict", Verdict.CONSTANT) == Verdict.KEPT

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`, matched by name, untouched and in the same kind of table."""
        kept, table = self.get_support(indices=True), as_table(X)
        positions = self.schema_.positions_in(table.names, table.n_columns)
        reduced = _columns_of(X, table, kept if positions is None else positions[kept])
        if self.schema_.names is None and is_instance(reduced, "pandas", "DataFrame"):
            return reduced.to_numpy()  # its names are not those of `get_feature_names_out`
        is_other_frame = isinstance(reduced, pa.Table) or is_instance(reduced, "polars", "DataFrame")
        if is_other_frame and _get_output_config("transform", self)["dense"] == "pandas":
            return reduced.to_pandas()  # scikit-learn would go through an array, and lose the types
        return reduced

    def _fitted_state(self) -> State:
        return dict(self.findings_)

    def _restore(self, state: State) -> None:
        found: dict[str, np.ndarray] = {
            name: array_of(state, name, dtype) for name, dtype in _FINDINGS.items()
        }
        columns, partners = found["column"], found["partner"]
        require(all(len(cells) == len(columns) for cells in found.values()), "the scores differ in number")
        require(len(np.unique(columns)) == len(columns), "a column is ranked twice")
        require(np.isin(columns, self.schema_.features).all(), "no such column")
        require(np.isin(partners[partners != -1], columns).all(), "no such partner")
        require(np.all(found["verdict"] <= Verdict.SURPLUS), "a verdict is unknown")
        self.findings_ = found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _columns_of(X: Any, table: Table, positions: np.ndarray) -> Any:
    """Some columns of the user's `X`, of which `table` is Hedgerow's view."""
    if isinstance(X, Table):
        return X.select(positions.tolist())
    if is_instance(X, "pandas", "DataFrame"):
        return X.iloc[:, positions]
    if is_instance(X, "polars", "DataFrame"):
        return X[:, positions.tolist()]
    if isinstance(X, pa.Table):
        return X.select(positions.tolist())
    if isinstance(table, SparseTable):
        return table.sparse[:, positions]
    if isinstance(table, MatrixTable):
        return table.matrix[:, positions]
    if table.names is None:
        return as_array(X)[:, positions]
    return pa.table({table.names[position]: table.column(position) for position in positions.tolist()})
