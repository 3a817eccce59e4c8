"""Tables from files: whole for training, in batches for prediction."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import Table, as_table
from hedgerow.table.kinds import to_numpy
from hedgerow.table.names import find_names, suggestion
from hedgerow.table.options import ReadOptions
from hedgerow.table.schema import Schema


class Labelled(NamedTuple):
    X: Table
    y: Any
    target: str
    n_unlabelled: int


def read_table(path: Any) -> pa.Table:
    name = str(path)
    if name.endswith(".parquet"):
        return pyarrow.parquet.read_table(name)
    return pyarrow.csv.read_csv(
        sys.stdin.buffer if name == "-" else name,
        parse_options=pyarrow.csv.ParseOptions(delimiter="\t" if ".tsv" in name else ","),
        convert_options=pyarrow.csv.ConvertOptions(null_values=["", "?", "NA"], strings_can_be_null=True),
    )


class Source:
    def __init__(self, paths: Sequence[Any], options: ReadOptions | None = None):
        self.paths = list(paths)
        self._table = pa.concat_tables(map(read_table, paths))
        self.names = self._table.column_names

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        del self._table

    def _find(self, name: str) -> str:
        if (position := find_names([name], self.names)[0]) < 0:
            raise HedgerowError(f"There is no column {name!r}. {suggestion(name, self.names)}")
        return self.names[position]

    def training_set(self, target: str, drop: Sequence[str] = ()) -> Labelled:
        target = self._find(target)
        rows = self._table.filter(self._table[target].is_valid())
        X = as_table(rows.drop_columns([target, *map(self._find, drop)]))
        return Labelled(X, to_numpy(rows[target]), target, len(self._table) - len(rows))

    def batches(self, schema: Schema) -> Iterator[Table]:
        yield as_table(self._table)

    def labelled_batches(self, schema: Schema, target: str, classes: np.ndarray) -> Iterator[Labelled]:
        yield self.training_set(target)
