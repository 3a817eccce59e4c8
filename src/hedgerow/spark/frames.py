"""A DataFrame's columns as Hedgerow's tables: plain columns as they are, a vector column as a matrix."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.serializers import CPickleSerializer
from pyspark.sql import Column, DataFrame, functions, types
from scipy.sparse import csr_array

from hedgerow.errors import HedgerowError
from hedgerow.spark.parts import BLOCK_BYTES, Block, narrowed
from hedgerow.spark.workers import settled
from hedgerow.table.bins import starts_of
from hedgerow.table.inputs import Table, as_table, check_names
from hedgerow.table.kinds import to_numpy
from hedgerow.table.names import find_names, suggestion

VECTOR = "features"


class Features(NamedTuple):
    """The columns of a frame that a model reads."""

    names: list[str]
    is_vector: bool

    def columns(self, frame: DataFrame) -> list[Column]:
        found = [column_named(name) for name in self.names]
        if isinstance(frame.schema[self.names[0]].dataType, types.UserDefinedType):
            # Spark writes a struct to Arrow more slowly than its fields, and a null list six times slower.
            vector, none = functions.unwrap_udt(found[0]), functions.array().cast("array<int>")
            return [vector["values"], vector["size"], functions.coalesce(vector["indices"], none)]
        return found

    def table(self, columns: Sequence[Any]) -> Table:
        if self.is_vector:
            return as_table(_matrix(self.names[0], *columns))
        return as_table(pa.table(list(columns), self.names))


def column_named(name: str) -> Column:
    """A name may hold dots and backticks, which mean something to Spark."""
    return functions.col("`" + name.replace("`", "``") + "`")


def require_frame(frame: Any) -> None:
    if not isinstance(frame, DataFrame):
        raise HedgerowError(
            f"Expected a Spark DataFrame, not a {type(frame).__name__}. For tables in memory, import the "
            "estimator from hedgerow instead of hedgerow.spark."
        )
    if "connect" in type(frame).__module__:
        raise HedgerowError(
            "Hedgerow needs a SparkContext, which Spark Connect lacks. Run it with spark-submit."
        )


def find_column(frame: DataFrame, name: str, holder: str) -> str:
    position = find_names([name], frame.columns)[0]
    if position < 0:
        raise HedgerowError(f"{holder} is {name!r}, which is not a column. {suggestion(name, frame.columns)}")
    check_names([other for other in frame.columns if other == frame.columns[position]], "The DataFrame")
    return frame.columns[position]


def is_vector(data_type: types.DataType) -> bool:
    is_numbers = isinstance(data_type, types.ArrayType) and isinstance(
        data_type.elementType, types.NumericType
    )
    return is_numbers or type(data_type).__name__ == "VectorUDT"


def choose_features(
    frame: DataFrame, named: str | Sequence[str] | None, others: Sequence[str | None]
) -> Features:
    """The `named` columns; else a vector called "features"; else every column but the `others`."""
    if named is not None:
        wanted = [named] if isinstance(named, str) else named
        names = [find_column(frame, name, "A feature") for name in wanted]
    elif VECTOR in frame.columns and is_vector(frame.schema[VECTOR].dataType):
        names = [VECTOR]
    else:
        names = [name for name in frame.columns if name not in others]
    check_names(names, "The DataFrame")
    if not names:
        raise HedgerowError("The DataFrame has no column to predict from.")
    if leaked := [name for name in names if name in others]:
        raise HedgerowError(f"Column {leaked[0]!r} holds the labels or weights, so it cannot be a feature.")
    kinds = {field.name: field.dataType for field in frame.schema}
    if len(names) == 1 and is_vector(kinds[names[0]]):
        return Features(names, True)
    for name in names:
        _require_plain(name, kinds[name], "Name it alone in featuresCol if it is a vector, or leave it out.")
    return Features(names, False)


def _require_plain(name: str, kind: types.DataType, advice: str) -> None:
    if not isinstance(kind, types.AtomicType | types.NullType):
        raise HedgerowError(f"Column {name!r} holds {kind.simpleString()}, not single values. {advice}")


def blocks_of(frame: DataFrame, features: Features, label: str, weight: str | None) -> RDD:
    """The frame's rows as `Block`s, with an error in place of any that could not be made."""
    _require_plain(label, frame.schema[label].dataType, "Name a column of classes in labelCol.")
    columns = features.columns(frame)
    n_features = len(columns)
    columns.append(column_named(label))
    if weight is not None:
        if not isinstance(frame.schema[weight].dataType, types.NumericType):
            raise HedgerowError(f"Column {weight!r} holds no numbers, so it cannot be weightCol.")
        columns.append(column_named(weight).cast("double"))

    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _gathered(settled(batches)):
            block: Block | HedgerowError
            try:
                weights = None if weight is None else _weights(table[-1], weight)
                X = narrowed(features.table(table.columns[:n_features]))
                block = Block.of(X, table[n_features], label, weights)
            except HedgerowError as error:
                block = HedgerowError(str(error))
            yield pa.record_batch({"block": [pickle.dumps(block, pickle.HIGHEST_PROTOCOL)]})

    chosen = frame.select([column.alias(f"c{place}") for place, column in enumerate(columns)])
    return _unpickled(chosen.mapInArrow(pack, "block binary"))


def _unpickled(pickles: Any) -> RDD:
    """The objects in a frame of one binary column.

    `DataFrame.rdd` sends bytes as UTF-8 text: half as long again, and slower to decode than to bin.
    """
    context = pickles.sparkSession.sparkContext
    as_bytes = getattr(pickles._jdf, "as")(context._jvm.org.apache.spark.sql.Encoders.BINARY())
    return RDD(as_bytes.javaRDD(), context, CPickleSerializer())


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, n_bytes = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        n_bytes += batch.get_total_buffer_size()
        if n_bytes >= BLOCK_BYTES:
            yield pa.Table.from_batches(held).combine_chunks()
            held, n_bytes = [], 0
    if held:
        yield pa.Table.from_batches(held).combine_chunks()


def _weights(column: pa.ChunkedArray, name: str) -> np.ndarray:
    weights = to_numpy(column)
    if (bad := weights[~((weights >= 0) & (weights < np.inf))]).size:
        found = "a null" if np.isnan(bad[0]) else bad[0]
        raise HedgerowError(f"Column {name!r} holds {found}. Weights must be finite and not negative.")
    return weights


def _matrix(name: str, lists: Any, sparse_sizes: Any = None, listed: Any = None) -> Any:
    """Arrays of numbers, or the fields of Spark's vectors, as a matrix: CSR if any vector is sparse."""
    if lists.null_count:
        raise HedgerowError(f"Column {name!r} is null in some rows. Drop them, or use NaN within a vector.")
    lengths, cells = to_numpy(pc.list_value_length(lists)), pc.list_flatten(lists)
    cells = to_numpy(cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells)
    is_sparse, sizes = np.zeros(len(lists), np.bool_), lengths
    if sparse_sizes is not None:
        is_sparse = to_numpy(sparse_sizes.is_valid())
        sizes = np.where(is_sparse, to_numpy(sparse_sizes.fill_null(0)), lengths)
    if sizes.min() < sizes.max():
        raise HedgerowError(
            f"Column {name!r} has vectors of {sizes.min():,} and {sizes.max():,} values. Give all one size."
        )
    if not is_sparse.any():
        return cells.reshape(len(sizes), sizes[0])
    starts = starts_of(lengths)
    indices = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    indices[np.repeat(is_sparse, lengths)] = to_numpy(pc.list_flatten(listed))
    if len(indices) and not 0 <= indices.min() <= indices.max() < sizes[0]:
        raise HedgerowError(f"Column {name!r} has a sparse vector with an index beyond its size.")
    matrix = csr_array(
        (cells.copy(), indices.astype(np.int32), starts.astype(np.int32)), (len(sizes), sizes[0])
    )
    matrix.eliminate_zeros()
    return matrix
