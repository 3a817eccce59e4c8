"""A labelled table that is spread over a cluster, and the first pass over it: its schema and classes."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from pyspark import RDD, Broadcast

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.spark.cluster import Cluster, raised_or
from hedgerow.spark.levels import thinned, with_common_levels
from hedgerow.spark.parts import Block, Part, bytes_of, in_form, turns_of
from hedgerow.table.bins import starts_of
from hedgerow.table.inputs import SparseTable
from hedgerow.table.kinds import Kind
from hedgerow.table.labels import codes_among, encode_labels
from hedgerow.table.limits import refuse_over
from hedgerow.table.schema import Schema
from hedgerow.table.survey import Survey, is_named_like_id

MAX_ROWS = 1 << 30
"""Class weights are summed in int32."""
_MOST_REMARKS = 5
_MOST_DENSITY = 0.25
_ROWS_FOR_REPEATS = 1 << 20


class _Findings(NamedTuple):
    survey: Survey
    class_weights: Counter
    block_rows: Counter
    """Rows by partition."""
    n_blocks: int
    n_bytes: int
    n_cells: int
    """Those that are listed, where a block is sparse."""
    has_sparse: bool
    n_weighted: int
    """Rows whose weight is not 1."""
    n_fractional: int
    n_unlabelled: int
    crowded: tuple[int, ...]
    """Columns whose levels are not counted in `survey`."""
    remarks: tuple[str, ...] = ()

    @classmethod
    def of(cls, block: Block, partition: int) -> Self:
        X, weights = block.X, np.ones(0) if block.weights is None else block.weights
        totals = np.bincount(block.codes, block.weights, len(block.classes))
        survey, crowded = thinned(Survey.of(X))
        return cls(
            survey,
            Counter(dict(zip(block.classes, totals.tolist(), strict=True))),
            Counter({partition: X.n_rows}),
            1,
            bytes_of(X),
            X.sparse.nnz if isinstance(X, SparseTable) else X.n_rows * X.n_columns,
            isinstance(X, SparseTable),
            int(np.count_nonzero(weights != 1)),
            int(np.count_nonzero(weights != np.rint(weights))),
            block.n_unlabelled,
            crowded,
        )


def _merge(first: Any, second: Any) -> Any:
    """Of two findings, either of which may be None or an error."""
    if second is None or isinstance(first, HedgerowError):
        return first
    if first is None or isinstance(second, HedgerowError):
        return second
    try:
        survey, crowded = thinned(first.survey.merge(second.survey))
    except HedgerowError as error:
        return error
    first.class_weights.update(second.class_weights)  # unlike +, this keeps a class of no weight
    sums = (ours + theirs for ours, theirs in zip(first[2:], second[2:], strict=True))
    found = _Findings(survey, first.class_weights, *sums)
    return found._replace(crowded=tuple(sorted({*found.crowded, *crowded})))


@dataclass(frozen=True)
class Rows:
    cluster: Cluster
    parts: RDD[Part]
    schema: Schema
    shared_schema: Broadcast[Schema]
    classes: np.ndarray
    class_weights: np.ndarray
    n_rows: int
    row_bytes: float
    cells_per_row: float
    is_sparse: bool
    is_weighted: bool
    has_whole_weights: bool
    n_unlabelled: int

    @classmethod
    def of(cls, cluster: Cluster, blocks: RDD) -> Rows:
        """`blocks` may hold errors and warnings too. It is read once, and cached."""
        cluster.keep(blocks)
        found = None
        if blocks.getNumPartitions():
            found = raised_or(cluster.total(blocks.mapPartitionsWithIndex(_look_at), _merge))
        if found is None:
            raise HedgerowError("The table has no rows. Check its source and any filter on it.")
        for remark in list(dict.fromkeys(found.remarks))[:_MOST_REMARKS]:
            warnings.warn(remark, HedgerowWarning, stacklevel=2)
        survey = found.survey
        if not survey.n_rows:
            raise HedgerowError("The weight is zero for every row. At least one weight must be non-zero.")
        refuse_over(MAX_ROWS, survey.n_rows, "The table", "rows", "Fit on a sample, as with df.sample.")
        labels = list(found.class_weights)
        if any(isinstance(label, str) for label in labels):  # one file may have only labels like numbers
            labels = np.array(list(map(str, labels)), object)  # type: ignore[assignment]
        classes, codes = encode_labels(np.asarray(labels))
        starts = starts_of(np.array([found.block_rows[index] for index in range(blocks.getNumPartitions())]))
        is_sparse = bool(found.has_sparse) and found.n_cells < _MOST_DENSITY * survey.n_rows * len(
            survey.kinds
        )
        is_weighted = found.n_weighted > 0
        parts = blocks.mapPartitionsWithIndex(
            lambda index, own: _parts(own, starts[index], starts[index + 1], classes, is_sparse, is_weighted)
        )
        if found.crowded:
            survey = with_common_levels(cluster, parts, survey, list(found.crowded))
        if found.n_blocks > 1:
            survey = _with_repeats(cluster, parts, survey)
        schema = Schema.from_survey(survey)
        return cls(
            cluster,
            parts,
            schema,
            cluster.share(schema),
            classes,
            np.bincount(codes, list(found.class_weights.values())),
            survey.n_rows,
            found.n_bytes / survey.n_rows,
            found.n_cells / survey.n_rows if is_sparse else schema.n_columns,
            is_sparse,
            is_weighted,
            not found.n_fractional,
            found.n_unlabelled,
        )

    def sample(self, most_rows: int) -> RDD[Part]:
        """About `most_rows`, for one task: fewer if a worker could not hold them."""
        return sample_of(self.parts, self.rate_for(most_rows, self.n_rows))

    def rate_for(self, most_rows: int, n_rows: int) -> float:
        """The share of `n_rows` that one task takes."""
        return min(most_rows, max(self.cluster.memory.rows_to_hold(self.row_bytes), 100)) / n_rows


def sample_of(parts: RDD[Part], rate: float) -> RDD[Part]:
    return where(parts, lambda part: turns_of(part.numbers) < rate)


def where(parts: RDD[Part], mask_of: Callable[[Part], np.ndarray]) -> RDD[Part]:
    """The rows that `mask_of` chooses. No part is left empty."""
    return parts.flatMap(lambda part: [part.take(mask)] if (mask := mask_of(part)).any() else [])


def in_one_task(cluster: Cluster, stage: str, parts: RDD[Part], work: Callable[[Part], Any]) -> Any:
    pieces = parts.map(lambda part: (0, part))
    return cluster.run(stage, [1], lambda _, own: work(Part.join(own)), pieces)[0]


def _look_at(partition: int, blocks: Iterable[Block | HedgerowError | HedgerowWarning]) -> Iterator[Any]:
    found = None
    for block in blocks:
        if isinstance(block, Block):
            found = _merge(found, _Findings.of(block, partition))
        elif isinstance(block, HedgerowError):
            found = _merge(found, block)
        elif isinstance(found, _Findings):
            found = found._replace(remarks=(*found.remarks, str(block)))
    yield found


def _parts(
    blocks: Iterable[Block], start: int, end: int, classes: np.ndarray, is_sparse: bool, is_weighted: bool
) -> Iterator[Part]:
    for block in map(raised_or, blocks):
        if isinstance(block, HedgerowWarning):
            continue
        own = block.classes.astype(str) if classes.dtype == object else block.classes
        labels, numbers = codes_among(classes, own)[block.codes], np.arange(len(block.codes)) + start
        start += len(labels)
        if len(labels):
            yield Part(in_form(block.X, is_sparse), labels, block.weights if is_weighted else None, numbers)
    if start != end:
        raise HedgerowError(
            "A partition had other rows when Spark computed it again. Write the DataFrame out, or checkpoint "
            "it, and fit on that."
        )


def _with_repeats(cluster: Cluster, parts: RDD[Part], survey: Survey) -> Survey:
    """A column named like an id is no id if its values repeat, though they do so only across blocks."""
    doubtful = [
        column
        for column in np.flatnonzero(survey.kinds == Kind.INTEGER).tolist()
        if survey.names and is_named_like_id(survey.names[column])
        if column not in survey.columns or not survey.columns[column].repeats
    ]
    if not doubtful:
        return survey
    narrow = parts.map(lambda part: part._replace(X=part.X.select(doubtful)))
    sample = sample_of(narrow, _ROWS_FOR_REPEATS / survey.n_rows)
    found = in_one_task(cluster, "Checking identifiers", sample, lambda part: Survey.of(part.X).columns)
    columns = dict(survey.columns)
    for place, own in found.items():
        if own.repeats:
            columns[doubtful[place]] = replace(columns.get(doubtful[place], own), repeats=True)
    return replace(survey, columns=columns)
