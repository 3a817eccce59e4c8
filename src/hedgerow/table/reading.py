"""Tables from files: whole for training, and in batches for prediction."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.table import spool
from hedgerow.table.assembling import Assembly
from hedgerow.table.following import Following, expected_by, table_spelling
from hedgerow.table.formats import svmlight
from hedgerow.table.formats.finding import find_files
from hedgerow.table.formats.part import Expected
from hedgerow.table.frames import plain_column
from hedgerow.table.gathering import Column, Gathering
from hedgerow.table.inputs import ArrowTable, SparseTable, Table, as_table
from hedgerow.table.kinds import to_numpy
from hedgerow.table.options import ReadOptions
from hedgerow.table.schema import Schema
from hedgerow.table.spool import Spool
from hedgerow.table.targets import later_labels, refuse_cut_label, training_labels
from hedgerow.table.text.forms import text_of
from hedgerow.table.text.numbers import typed_numbers
from hedgerow.table.text.parsed import CATEGORY, DATETIME, NUMBER
from hedgerow.table.text.remarks import warn_of
from hedgerow.table.text.spelling import Spelling, to_note
from hedgerow.table.walking import Opened, Work, is_position, no_rows, walk

Path = str | os.PathLike[str]
_FORMS = {"number": NUMBER, "category": CATEGORY, "date": DATETIME}
_SVMLIGHT_TARGET = "label"


class Labelled(NamedTuple):
    X: Table
    y: np.ndarray
    target: str
    n_unlabelled: int
    """The rows that were left out for having no label."""
    by: pa.Array | None = None
    """The same rows of a further column, if one was asked for."""


def read_table(path: Path | Sequence[Path], *, schema: Schema | None = None, **options: Any) -> Any:
    """A file, several files or a folder as a `pyarrow.Table`. An svmlight file gives a CSR matrix and labels.

    `options` are the fields of `ReadOptions`. With a model's `schema_`, the result is that model's columns,
    parsed as they were in training.
    """
    with Source([path] if isinstance(path, str | os.PathLike) else path, ReadOptions(**options)) as source:
        return source.whole() if schema is None else source.whole_as(schema)


class Source:
    """The files of one table. Use it in a `with` block, which removes its copy of any pipe."""

    def __init__(self, paths: Sequence[Path], options: ReadOptions | None = None):
        self._options = options or ReadOptions()
        with ExitStack() as stack:
            self._files = find_files(paths, self._options, stack)
            self.is_sparse = all(file.format() == "svmlight" for file in self._files)
            self._stack = stack.pop_all()
        self.paths = [file.path for file in self._files]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def names(self) -> list[str] | None:
        """The first file's columns. Those of svmlight have no names."""
        return None if self.is_sparse else Opened(self._files[0], Expected()).names

    def name_of(self, column: str | int) -> str:
        """The name of a column that was given loosely, or by its position."""
        if self.is_sparse:
            raise HedgerowError(f"An svmlight file has no column {column!r}: it names none.")
        file = Opened(self._files[0], Expected(() if is_position(column) else (str(column),)))
        return file.names[file.find(column)]

    def whole(self) -> Any:
        if self.is_sparse:
            X, y, _ = svmlight.read_sparse(self._files, self._options.first_index)
            return X, to_numpy(typed_numbers(pa.array(y)).values())
        files = self._open(Expected(tuple(name for name in self._options.types if not is_position(name))))
        gathering = Gathering(files, self._columns(files[0]), self._options, Spool(math.inf))
        table = Assembly(gathering).arrow_table()
        warn_of(gathering.remarks)
        return table

    def whole_as(self, schema: Schema) -> Any:
        if self.is_sparse:
            tables, labels = zip(*self._sparse_batches(schema), strict=True)
            return _stacked(tables, schema), np.concatenate(labels)
        return _stacked(list(self.batches(schema)), schema)

    def training_set(
        self, target: str | int, drop: Sequence[str | int] = (), is_part: bool = False
    ) -> Labelled:
        """The rows that have a label. A large table maps a temporary file, and so takes little memory.

        `is_part` says that other rows are elsewhere, so that these may be of one class.
        """
        if self.is_sparse:
            return self._sparse_training_set(drop)
        files = self._open(Expected(() if is_position(target) else (str(target),)))
        columns = self._columns(files[0])
        labels = columns[files[0].find(target)]
        unwanted = {labels.position, *map(files[0].find, drop)}
        features = [column for column in columns if column.position not in unwanted]
        if not features:
            raise HedgerowError(
                f"{files[0].label} has no column left to predict {labels.name!r} from. If its columns were "
                "not told apart, pass --separator."
            )
        is_category = labels.told == CATEGORY
        labels.told, labels.is_target = CATEGORY, True
        with closing(Spool(spool.MOST_BYTES_IN_MEMORY)) as batches:
            gathering = Gathering(files, [labels, *features], self._options, batches)
            assembly = Assembly(gathering)
            cells = plain_column(assembly.whole(labels), labels.name)
            y, has_label = training_labels(cells, labels.name, labels.form != CATEGORY, is_category, is_part)
            if files[-1].part.ends_in_mid_line and labels is columns[-1] and has_label[-1].as_py():
                refuse_cut_label(y, files[-1].label)
            X = assembly.spooled_table(features, has_label)
        warn_of(gathering.remarks)
        return Labelled(X, y, labels.name, has_label.false_count)

    def batches(self, schema: Schema) -> Iterator[Table]:
        """Every row in order, with the schema's columns, in bounded memory."""
        return (table for table, _ in self.batches_keeping(schema, ()))

    def batches_keeping(self, schema: Schema, keep: Sequence[str]) -> Iterator[tuple[Table, pa.Table]]:
        """`batches`, each with the same rows of the columns `keep` as the file has them."""
        if not self.is_sparse:
            return self._follow(schema, keep)
        if keep:
            raise HedgerowError(f"An svmlight file has no column {keep[0]!r} to keep: it names none.")
        return ((table, pa.table({})) for table, _ in self._sparse_batches(schema))

    def labelled_batches(
        self, schema: Schema, target: str | int, classes: np.ndarray, by: str | None = None
    ) -> Iterator[Labelled]:
        """`batches` of the rows that have a label. A label that is not among `classes` is refused."""
        marks = (*self._options.missing, *table_spelling(schema).missing)
        batches: Iterator[tuple[Table, pa.Table]]
        if self.is_sparse:
            if by is not None:
                self.name_of(by)
            batches = ((X, pa.table({_SVMLIGHT_TARGET: y})) for X, y in self._sparse_batches(schema))
        else:
            batches = self._follow(schema, [target] if by is None else [target, by], n_apart=1)
        for X, kept in batches:
            name = kept.column_names[0]
            y, has_label = later_labels(kept[0].combine_chunks(), name, classes, marks)
            segments = None if by is None else kept.columns[-1].combine_chunks().filter(has_label)
            yield Labelled(
                X if has_label.all() else X.take(has_label), y, name, len(has_label) - len(y), segments
            )

    def labelled_as(self, schema: Schema, target: str | int, classes: np.ndarray) -> tuple[Table, np.ndarray]:
        """All of `labelled_batches` as one table in memory, and its labels."""
        batches = [batch for batch in self.labelled_batches(schema, target, classes) if len(batch.y)]
        if not batches:
            raise HedgerowError(
                f"No row of {self._files[0].label} has a label, so there is nothing to score."
            )
        y = np.concatenate([batch.y for batch in batches])
        return as_table(_stacked([batch.X for batch in batches], schema)), y

    def _open(self, expected: Expected) -> list[Opened]:
        first = Opened(self._files[0], expected)
        if first.part.has_header:
            expected = Expected(tuple(first.part.names))
        else:
            expected = Expected(widths=(len(first.part.names),))
        return [first, *(Opened(file, expected) for file in self._files[1:])]

    def _columns(self, file: Opened) -> list[Column]:
        columns = [Column(name, position) for position, name in enumerate(file.names)]
        for name, kind in self._options.types.items():
            columns[file.find(name)].told = _FORMS[kind]
        return columns

    def _follow(
        self, schema: Schema, keep: Sequence[str | int], n_apart: int = 0
    ) -> Iterator[tuple[ArrowTable, pa.Table]]:
        """The first `n_apart` of the columns to keep are none of the schema's."""
        expected = expected_by(schema)

        def work_of(file: Opened) -> Work:
            kept = {file.names[position]: position for position in map(file.find, keep)}
            n_spare = max(n_apart, len(file.names) - schema.n_columns)
            following = Following(schema, file, self._options, list(kept.values())[:n_spare])

            def work(cells: list[pa.Array]) -> Any:
                columns = {
                    name: cells[position] if file.is_typed(position) else text_of(cells[position], name)
                    for name, position in kept.items()
                }
                return following, following.parse(cells), pa.table(columns)

            return work

        opened = (Opened(file, expected) for file in self._files)
        current: Following | None = None
        for batch in walk((file, work_of(file)) for file in opened):
            following, pieces, kept = batch.result
            if current and current is not following:
                current.warn()
            current = following
            yield following.table(pieces, batch), kept
        if current is None:
            raise no_rows(self._files[0].label)
        current.warn()

    def _sparse_training_set(self, drop: Sequence[str | int]) -> Labelled:
        if drop or self._options.types:
            raise HedgerowError(
                "--drop and --type do not apply to svmlight files, whose columns have no names."
            )
        X, cells, first = svmlight.read_sparse(self._files, self._options.first_index)
        y, has_label = training_labels(pa.array(cells), _SVMLIGHT_TARGET, True, False)
        table = SparseTable(X, to_note(Spelling(first_index=first)))
        if has_label.false_count:
            table = table.take(~np.isnan(cells))
        return Labelled(table, y, _SVMLIGHT_TARGET, has_label.false_count)

    def _sparse_batches(self, schema: Schema) -> Iterator[tuple[SparseTable, np.ndarray]]:
        if schema.names is not None and not table_spelling(schema).width:
            raise HedgerowError(
                f"{self._files[0].label} is svmlight, which names no columns, and the model was trained on "
                "named ones. Pass a table with a header."
            )
        first = self._options.first_index
        if first is None:
            first = table_spelling(schema).first_index
        if first < 0:  # the model was not fitted from such a file
            first = svmlight.evident_first_index(self._files, schema.n_columns)
        is_empty = True
        for X, y in svmlight.sparse_blocks(self._files):
            is_empty = False
            svmlight.refuse_below(first, X, self._files)
            yield SparseTable(svmlight.with_width(X, first, schema.n_columns)), y
        if is_empty:
            raise no_rows(self._files[0].label)


def _stacked(tables: Sequence[Any], schema: Schema) -> Any:
    """Batches as one CSR matrix or Arrow table."""
    if isinstance(tables[0], SparseTable):
        import scipy.sparse

        return scipy.sparse.vstack([table.sparse for table in tables], "csr")
    columns = range(schema.n_columns)
    names = list(map(schema.name_of, columns))
    parts = [pa.table(list(map(table.column, columns)), names) for table in tables]
    return pa.concat_tables(parts, promote_options="permissive")
