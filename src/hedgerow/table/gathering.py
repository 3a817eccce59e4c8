"""Reading a whole table, and deciding from all of its rows what each column is.

Each batch is parsed as what it looks like. Only a column whose batches disagree is read a second time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.table.frames import plain_column
from hedgerow.table.kinds import Kind
from hedgerow.table.names import find_names
from hedgerow.table.options import ReadOptions
from hedgerow.table.schema import FEW_LEVELS, MIN_LEVEL_ROWS
from hedgerow.table.spool import Spool
from hedgerow.table.text.forms import parse, parse_together, without_marked
from hedgerow.table.text.parsed import CATEGORY, Form, Parsed
from hedgerow.table.text.remarks import not_readable
from hedgerow.table.text.spelling import Evidence
from hedgerow.table.walking import Batch, Opened, Work, no_rows, walk

_STRAY_SHARE = 0.02
_FEW_WORDS = 3
_MOSTLY = 0.9
_MOST_ROWS_PARSED_TOGETHER = 1024
TYPED = Form(Kind.IDENTIFIER)  # not parsed: the file states the type


@dataclass(eq=False, slots=True)
class Column:
    name: str
    position: int
    told: Form | None = None
    """What the user, or its being the target, says that it is."""
    is_target: bool = False
    form: Form | None = None
    pieces: list[Parsed] = field(default_factory=list)
    evidence: Evidence | None = None
    remarks: list[str] = field(default_factory=list)


class Gathering:
    def __init__(self, files: Sequence[Opened], columns: list[Column], options: ReadOptions, spool: Spool):
        self.files, self.columns, self.options, self.spool = files, columns, options, spool
        self.batches: list[Batch] = []
        for column in columns:
            is_typed = all(file.is_typed(column.position) for file in files)
            column.form = TYPED if is_typed and (column.is_target or not column.told) else column.told
        unsettled = columns
        while unsettled:
            self._read(unsettled)
            unsettled = [column for column in unsettled if not self._settle(column)]

    @property
    def remarks(self) -> list[str]:
        return [remark for column in self.columns for remark in column.remarks]

    def _read(self, columns: list[Column]) -> None:
        is_first, self.batches = not self.batches, []
        for column in columns:
            column.pieces = []
        for batch in walk(self._work(columns), warn=is_first):
            for column, piece in zip(columns, batch.result, strict=True):
                for style, values in piece.readings.items():
                    piece.readings[style] = self.spool.put(values)
                column.pieces.append(piece)
            self.batches.append(batch._replace(result=None))
        if not self.batches:
            raise no_rows(self.files[0].label)

    def _work(self, columns: list[Column]) -> Iterator[tuple[Opened, Work]]:
        first = self.files[0]
        for file in self.files:
            positions = find_names(first.names, file.names)
            if -1 in positions or len(file.names) != len(first.names):
                extra = set(range(len(file.names))).difference(positions)
                name = first.names[positions.index(-1)] if -1 in positions else file.names[min(extra)]
                raise HedgerowError(
                    f"{first.label} and {file.label} have different columns: only one has {name!r}. "
                    "Give all the files the same columns."
                )
            yield file, partial(self._parse, columns, positions)

    def _parse(self, columns: list[Column], positions: list[int], cells: list[pa.Array]) -> list[Parsed]:
        marks, pieces = self.options.missing, []
        arrays = [cells[positions[column.position]] for column in columns]
        are_short = len(arrays[0]) <= _MOST_ROWS_PARSED_TOGETHER
        plain = parse_together(arrays, marks) if are_short else [None] * len(arrays)
        for column, array, parsed in zip(columns, arrays, plain, strict=True):
            if parsed and column.form is None:
                pieces.append(parsed)
            elif column.form != TYPED:
                pieces.append(parse(array, column.name, column.form, marks))
            else:
                array = array if pa.types.is_nested(array.type) else plain_column(array, column.name)
                pieces.append(Parsed({"": without_marked(array, marks)}))
        return pieces

    def _settle(self, column: Column) -> bool:
        """Choose the column's form. False if it must be read again in that form."""
        if column.form == TYPED:
            return True
        if column.form is None:
            column.form = _commonest_form(column.pieces)
            is_text = column.form == CATEGORY
            if any(piece.form != column.form for piece in column.pieces if piece.n_filled or is_text):
                return False
        if column.form == CATEGORY:
            return True
        is_odd = any(piece.n_strays or piece.is_padded or piece.is_too_long for piece in column.pieces)
        if is_odd and not column.told and self._is_better_as_levels(column):
            column.form = CATEGORY
            return False
        if is_odd and (n_strays := sum(piece.n_strays for piece in column.pieces)):
            problem = self._first_stray(column, n_strays)
            if n_strays == sum(piece.n_filled for piece in column.pieces):
                raise HedgerowError(f"{problem} No cell of the column is, so check --type.")
            advice = f"If they are levels, pass --type {column.name}=category."
            column.remarks.append(f"{problem} Such cells count as missing. {advice}")
        column.evidence = evidence_of(column, column.pieces)
        return True

    def _first_stray(self, column: Column, n_strays: int) -> str:
        assert column.form is not None
        batch, piece = next(pair for pair in zip(self.batches, column.pieces, strict=True) if pair[1].strays)
        row, cell = piece.strays[0]
        return not_readable(batch.place(row, column.name), cell, column.form, n_strays)

    def _is_better_as_levels(self, column: Column) -> bool:
        pieces = column.pieces
        if any(piece.is_too_long for piece in pieces):
            return True
        n_strays = sum(piece.n_strays for piece in pieces)
        is_padded = any(piece.is_padded for piece in pieces)
        n_filled = sum(piece.n_filled for piece in pieces)
        n_words = len({stray.text for piece in pieces for stray in piece.strays})
        has_few_values = self._has_few_values(column)
        if has_few_values and (is_padded or n_strays >= min(MIN_LEVEL_ROWS, n_filled / 2)):
            return True  # such as 007, or 0, 1, 2 and 3+
        if n_strays <= max(1, _STRAY_SHARE * n_filled):
            return False
        if n_words <= _FEW_WORDS and (not has_few_values or 4 * n_strays < n_filled):
            return False
        if n_strays < (1 - _MOSTLY) * n_filled:
            problem = self._first_stray(column, n_strays)
            kind = "date" if column.form and column.form.kind == Kind.DATETIME else "number"
            column.remarks.append(
                f"{problem} The column counts as a category. To count those cells as missing instead, "
                f"pass --type {column.name}={kind}."
            )
        return True

    def _has_few_values(self, column: Column) -> bool:
        seen = set()
        for piece in column.pieces:
            if piece.n_filled:
                seen.update(self.spool.get(piece.values()).unique()[: FEW_LEVELS + 2].to_pylist())
            if len(seen - {None}) > FEW_LEVELS:
                return False
        return True


def _commonest_form(pieces: list[Parsed]) -> Form:
    cells: dict[Form, int] = {}
    for piece in pieces:
        # Words count once a batch, so that a long run of one does not outvote numbers.
        cells[piece.form] = cells.get(piece.form, 0) + min(piece.n_filled, piece.n_levels or piece.n_filled)
    return max(cells, key=cells.__getitem__) if any(cells.values()) else CATEGORY


def evidence_of(column: Column, pieces: list[Parsed]) -> Evidence:
    evidence = Evidence.none(column.form is not None and column.form.kind == Kind.DATETIME)
    for piece in pieces:
        evidence.add(piece)
    return evidence
