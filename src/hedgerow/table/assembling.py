"""From the gathered batches of each column to a table, with a note of how each column was written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.runtime.threads import map_in_threads, thread_count
from hedgerow.table.frames import plain_column
from hedgerow.table.gathering import Column, Gathering, evidence_of
from hedgerow.table.inputs import SPELLING_KEY, ArrowTable, MatrixTable, Table
from hedgerow.table.kinds import EXACT_INTEGERS, Kind, to_numpy
from hedgerow.table.schema import FEW_LEVELS, MIN_LEVEL_ROWS
from hedgerow.table.survey import is_named_like_id
from hedgerow.table.text import levels
from hedgerow.table.text.dates import narrowest_time
from hedgerow.table.text.parsed import CATEGORY, CLOCK, DATETIME
from hedgerow.table.text.remarks import shortened
from hedgerow.table.text.spelling import PLAIN, Spelling, Styles, to_note

_FEWEST_COLUMNS_OF_A_MATRIX = 1000
_MOST_SHARED_LEVELS = 1 << 16
_FEWEST_ROWS_IN_THREADS = 1 << 16
_FEWEST_ROWS_IN_PLACE = 2048
"""Batches of numbers this long are read where they lie. Shorter ones are joined, for fewer reads."""


class Assembly:
    def __init__(self, gathering: Gathering):
        self._gathering, self._spool, self._options = gathering, gathering.spool, gathering.options
        evidence = [column.evidence for column in gathering.columns if column.evidence]
        self._styles = {
            file: Styles(self._options, file.part.separator, evidence) for file in gathering.files
        }

    def arrow_table(self) -> pa.Table:
        """For a spool that is in memory."""
        columns = self._gathering.columns
        is_quick = sum(len(batch.rows) for batch in self._gathering.batches) < _FEWEST_ROWS_IN_THREADS
        arrays = map_in_threads(self._decoded, columns, thread_count(None), is_quick=is_quick)
        fields = [
            pa.field(column.name, array.type, metadata={SPELLING_KEY: note} if note else None)
            for column, array, note in zip(columns, arrays, map(self._note, columns), strict=True)
        ]
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    def _decoded(self, column: Column) -> pa.Array:
        array = self.whole(column)
        return array.dictionary_decode() if column.form == CATEGORY else array

    def spooled_table(self, columns: Sequence[Column], kept_rows: pa.Array) -> Table:
        """A table that maps the spool, if that has gone to disk."""
        batches = self._gathering.batches
        may_stay = self._spool.is_used and not kept_rows.false_count
        may_stay = may_stay and len(kept_rows) >= _FEWEST_ROWS_IN_PLACE * len(batches)
        stored = []
        for column in columns:
            pieces = self._pieces(column)
            types = {piece.type for piece in pieces} if may_stay else set()
            if len(types) != 1 or not any(map(_is_number, types)):
                array = plain_column(self._joined(column, pieces), column.name)
                if pa.types.is_dictionary(array.type) and len(array.dictionary) > _MOST_SHARED_LEVELS:
                    array = array.dictionary_decode()  # or each block of rows would look up every level
                array = array.filter(kept_rows) if kept_rows.false_count else array
                pieces = [self._spool.put(array) if self._spool.is_used else array]
            stored.append(pieces)
        arrays, release = self._spool.mapped(stored)
        pa.default_memory_pool().release_unused()
        notes = list(map(self._note, columns))
        names = [column.name for column in columns]
        if not release and not any(notes) and (matrix := _wide_matrix(arrays, names)) is not None:
            return MatrixTable(matrix, names)
        return ArrowTable(arrays, names, notes, release=release)

    def whole(self, column: Column) -> pa.Array:
        return self._joined(column, self._pieces(column))

    def _pieces(self, column: Column) -> list[Any]:
        """Each batch's reading in the column's style, as the spool holds it. The column lets go of them."""
        batches, pieces, chosen = self._gathering.batches, column.pieces, []
        for batch, piece in zip(batches, pieces, strict=True):
            style = None
            if (evidence := column.evidence) and piece.ambiguous:
                if not evidence.styles:  # the files may each have their own
                    own = [other for at, other in zip(batches, pieces, strict=True) if at.file is batch.file]
                    evidence = evidence_of(column, own)
                row, cell = piece.ambiguous
                style = self._styles[batch.file].require(evidence, PLAIN, batch.place(row, column.name), cell)
            is_blank = evidence and not piece.n_filled
            chosen.append(pa.nulls(len(batch.rows)) if is_blank else piece.values(style))
        column.pieces = []
        return chosen

    def _joined(self, column: Column, pieces: list[Any]) -> pa.Array:
        arrays = list(map(self._spool.get, pieces))
        if column.form == CATEGORY:
            return self._levels(column, arrays)
        joined = _concatenated(arrays, column.name)
        return narrowest_time(joined) if column.form in (DATETIME, CLOCK) else joined

    def _levels(self, column: Column, pieces: list[pa.DictionaryArray]) -> pa.Array:
        joined = levels.join_levels(pieces, self._options.missing)
        if column.told or not (spellings := levels.retypings(joined)):
            return joined
        joined = levels.respelt(joined, spellings)
        # Only those that a model would notice are worth a remark.
        counts = dict(zip(joined.dictionary.to_pylist(), levels.level_counts(joined), strict=True))
        fewest = MIN_LEVEL_ROWS if len(counts) > FEW_LEVELS else 0
        if pairs := [(odd, usual) for odd, usual in spellings.items() if counts[usual] >= fewest]:
            more = f", and so on for {len(pairs) - 1:,} more" if len(pairs) > 1 else ""
            column.remarks.append(
                f"In column {column.name!r}, {' counts as '.join(map(shortened, pairs[0]))}{more}. "
                f"To take every cell as it is typed, pass --type {column.name}=category."
            )
        return joined

    def _note(self, column: Column) -> str:
        """How the column was written."""
        first, form = self._gathering.files[0], column.form
        assert form is not None
        style, separator = "", PLAIN.separator
        if column.evidence and form.kind in (Kind.NUMBER, Kind.DATETIME):
            style = self._styles[first].choose(column.evidence) or ""
        if style and form.kind == Kind.NUMBER:
            separator = first.part.separator
            style = "" if (style, separator) == (".", PLAIN.separator) else style  # goes without saying
        width = 0 if first.part.has_header else len(first.names)
        return to_note(Spelling(style, separator, form.unit, tuple(self._options.missing), width))


def _wide_matrix(arrays: list[pa.Array], names: list[str]) -> np.ndarray | None:
    """Many columns of plain numbers as one matrix, which spares each later fit its work per column."""
    if len(arrays) < _FEWEST_COLUMNS_OF_A_MATRIX or not all(_is_number(array.type) for array in arrays):
        return None
    columns = list(map(to_numpy, arrays))
    for array, cells, name in zip(arrays, columns, names, strict=True):
        # Identifiers and very large integers need their type.
        if pa.types.is_integer(array.type) and (
            is_named_like_id(name) or (abs(cells) >= EXACT_INTEGERS).any()
        ):
            return None
    return np.array(columns, np.result_type(np.float32, *{cells.dtype for cells in columns})).T


def _is_number(arrow_type: pa.DataType) -> bool:
    return pa.types.is_floating(arrow_type) or pa.types.is_integer(arrow_type)


def _concatenated(arrays: list[pa.Array], name: str) -> pa.Array:
    if len(arrays) == 1:
        return arrays[0]
    types = {array.type for array in arrays if array.null_count < len(array)} or {arrays[0].type}
    common = types.pop() if len(types) == 1 else _widest(types, name)
    if common == pa.string():
        common = pa.large_string()
    elif pa.types.is_dictionary(common):  # the batches' levels together may outgrow a narrow index
        common = pa.dictionary(pa.int32(), common.value_type)
    return pa.concat_arrays([_cast(array, common) for array in arrays])


def _widest(types: set[pa.DataType], name: str) -> pa.DataType:
    plain = [found.value_type if pa.types.is_dictionary(found) else found for found in types]
    if all(map(_is_number, plain)) and any(map(pa.types.is_floating, plain)):
        return pa.float64()
    try:
        return pa.unify_schemas([pa.schema({name: x}) for x in plain], promote_options="permissive")[0].type
    except pa.ArrowException:
        raise HedgerowError(
            f"Column {name!r} is {' in one file and '.join(sorted(set(map(str, plain)))[:2])} in another. "
            "Give it one type, or choose one with --type."
        ) from None


def _cast(array: pa.Array, common: pa.DataType) -> pa.Array:
    if array.type == common:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), common)
    return array.cast(common, safe=False)
