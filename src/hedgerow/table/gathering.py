"""Reading a whole table, and deciding from all of its rows what each column is.

Each batch is parsed as what it looks like. Only a column whose batches disagree is read a second time.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError
from hedgerow.table.frames import plain_column
from hedgerow.table.kinds import Kind
from hedgerow.table.names import find_names
from hedgerow.table.options import ReadOptions
from hedgerow.table.schema import FEW_LEVELS, MIN_LEVEL_ROWS
from hedgerow.table.spool import Spool
from hedgerow.table.text import levels
from hedgerow.table.text.dates import narrowest_time
from hedgerow.table.text.forms import parse, without_marked
from hedgerow.table.text.parsed import CATEGORY, Form, Parsed
from hedgerow.table.text.remarks import not_readable, shortened, warn_of
from hedgerow.table.text.spelling import PLAIN, Evidence, Spelling, Styles
from hedgerow.table.walking import Batch, Opened, Work, no_rows, walk

_STRAY_SHARE = 0.02
_FEW_WORDS = 3
_MOSTLY = 0.9
_TYPED = Form(Kind.IDENTIFIER)  # not parsed: the file states the type


@dataclass(eq=False)
class Column:
    name: str
    position: int
    told: Form | None = None
    """What the user, or its being the target, says that it is."""
    is_target: bool = False
    form: Form | None = None
    pieces: list[Parsed] = field(default_factory=list)
    evidence: Evidence | None = None


class Gathering:
    def __init__(self, files: Sequence[Opened], columns: list[Column], options: ReadOptions, spool: Spool):
        self._files, self._columns, self._options, self._spool = files, columns, options, spool
        self._remarks: list[str] = []
        self.batches: list[Batch] = []
        for column in columns:
            is_typed = all(file.is_typed(column.position) for file in files)
            column.form = _TYPED if is_typed and (column.is_target or not column.told) else column.told
        unsettled = columns
        while unsettled:
            self._read(unsettled)
            unsettled = [column for column in unsettled if not self._settle(column)]
        evidence = [column.evidence for column in columns if column.evidence]
        self._styles = {file: Styles(options, file.part.separator, evidence) for file in files}

    def _read(self, columns: list[Column]) -> None:
        is_first, self.batches = not self.batches, []
        for column in columns:
            column.pieces = []
        for batch in walk(self._work(columns), warn=is_first):
            for column, piece in zip(columns, batch.result, strict=True):
                piece.readings = {style: self._spool.put(values) for style, values in piece.readings.items()}
                column.pieces.append(piece)
            self.batches.append(batch._replace(result=None))
        if not self.batches:
            raise no_rows(self._files[0].label)

    def _work(self, columns: list[Column]) -> Iterator[tuple[Opened, Work]]:
        first = self._files[0]
        for file in self._files:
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
        marks, pieces = self._options.missing, []
        for column in columns:
            array = cells[positions[column.position]]
            if column.form != _TYPED:
                pieces.append(parse(array, column.name, column.form, marks))
            else:
                pieces.append(Parsed({"": without_marked(plain_column(array, column.name), marks)}))
        return pieces

    def _settle(self, column: Column) -> bool:
        """Choose the column's form. False if it must be read again in that form."""
        if column.form == _TYPED:
            return True
        if column.form is None:
            cells: Counter[Form] = Counter()
            for piece in column.pieces:
                # Words count once a batch, so that a long run of one does not outvote numbers.
                cells[piece.form] += min(piece.n_filled, piece.n_levels or piece.n_filled)
            column.form = max(cells, key=cells.__getitem__) if cells.total() else CATEGORY
            is_text = column.form == CATEGORY
            if any(piece.form != column.form for piece in column.pieces if piece.n_filled or is_text):
                return False
        if column.form == CATEGORY:
            return True
        if not column.told and self._is_better_as_levels(column):
            column.form = CATEGORY
            return False
        if n_strays := sum(piece.n_strays for piece in column.pieces):
            problem = self._first_stray(column, n_strays)
            if n_strays == sum(piece.n_filled for piece in column.pieces):
                raise HedgerowError(f"{problem} No cell of the column is, so check --type.")
            advice = f"If they are levels, pass --type {column.name}=category."
            self._remarks.append(f"{problem} Such cells count as missing. {advice}")
        column.evidence = _evidence(column, column.pieces)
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
        n_strays, is_padded = (
            sum(piece.n_strays for piece in pieces),
            any(piece.is_padded for piece in pieces),
        )
        if not n_strays and not is_padded:
            return False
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
            self._remarks.append(
                f"{problem} The column counts as a category. To count those cells as missing instead, "
                f"pass --type {column.name}={kind}."
            )
        return True

    def _has_few_values(self, column: Column) -> bool:
        seen = set()
        for piece in column.pieces:
            if piece.n_filled:
                seen.update(self._spool.get(piece.values()).unique()[: FEW_LEVELS + 2].to_pylist())
            if len(seen - {None}) > FEW_LEVELS:
                return False
        return True

    def values(self, column: Column) -> tuple[pa.Array, Spelling]:
        """The column in one piece, and how it was written."""
        first, marks = self._files[0], tuple(self._options.missing)
        width = 0 if first.part.has_header else len(first.names)
        if column.form == _TYPED:
            arrays = [self._spool.get(piece.values()) for piece in column.pieces]
            joined = _joined(arrays, column.name)
        elif column.form == CATEGORY:
            joined = self._levels(column)
        else:
            return self._ordered(column, width)
        column.pieces = []
        return joined, Spelling(missing=marks, width=width)

    def _levels(self, column: Column) -> pa.Array:
        pieces = [self._spool.get(piece.values()) for piece in column.pieces]
        joined = levels.join_levels(pieces, self._options.missing)
        if not column.is_target and not column.told and (spellings := levels.retypings(joined)):
            joined = levels.respelt(joined, spellings)
            self._remark_on_retypings(column.name, spellings, joined)
        return joined

    def _remark_on_retypings(self, name: str, spellings: dict[str, str], cells: pa.DictionaryArray) -> None:
        """Only on those that a model would notice."""
        counts = dict(zip(cells.dictionary.to_pylist(), levels.level_counts(cells), strict=True))
        fewest = MIN_LEVEL_ROWS if len(counts) > FEW_LEVELS else 0
        if pairs := [(odd, usual) for odd, usual in spellings.items() if counts[usual] >= fewest]:
            more = f", and so on for {len(pairs) - 1:,} more" if len(pairs) > 1 else ""
            self._remarks.append(
                f"In column {name!r}, {' counts as '.join(map(shortened, pairs[0]))}{more}. "
                f"To take every cell as it is typed, pass --type {name}=category."
            )

    def _ordered(self, column: Column, width: int) -> tuple[pa.Array, Spelling]:
        assert column.evidence is not None and column.form is not None
        arrays = []
        for batch, piece in zip(self.batches, column.pieces, strict=True):
            style = None
            if piece.ambiguous:
                evidence = column.evidence
                if not evidence.styles:  # the files may each have their own
                    own = zip(self.batches, column.pieces, strict=True)
                    evidence = _evidence(column, [other for at, other in own if at.file is batch.file])
                row, cell = piece.ambiguous
                style = self._styles[batch.file].require(evidence, PLAIN, batch.place(row, column.name), cell)
            values = self._spool.get(piece.values(style)) if piece.n_filled else pa.nulls(len(batch.rows))
            arrays.append(values)
        column.pieces = []
        first = self._files[0]
        style = self._styles[first].choose(column.evidence) or ""
        separator = first.part.separator
        if column.form.kind != Kind.NUMBER:
            style, separator = style if column.evidence.is_date else "", PLAIN.separator
        elif not style or (style, separator) == (".", PLAIN.separator):
            style, separator = "", PLAIN.separator
        spelling = Spelling(style, separator, column.form.unit, tuple(self._options.missing), width)
        return narrowest_time(_joined(arrays, column.name)), spelling

    def warn(self) -> None:
        warn_of(self._remarks)


def _evidence(column: Column, pieces: list[Parsed]) -> Evidence:
    evidence = Evidence.none(column.form is not None and column.form.kind == Kind.DATETIME)
    for piece in pieces:
        evidence.add(piece)
    return evidence


def _joined(arrays: list[pa.Array], name: str) -> pa.Array:
    if len(arrays) == 1:
        return arrays[0]
    types = {array.type for array in arrays if array.null_count < len(array)} or {arrays[0].type}
    if len(types) > 1:
        plain = [getattr(found, "value_type", found) for found in types]
        try:
            types = {
                pa.unify_schemas([pa.schema({name: x}) for x in plain], promote_options="permissive")[0].type
            }
        except pa.ArrowException:
            raise HedgerowError(
                f"Column {name!r} is {' in one file and '.join(sorted(map(str, plain))[:2])} in another. "
                "Give it one type, or choose one with --type."
            ) from None
    common = pa.large_string() if types == {pa.string()} else types.pop()
    return pa.concat_arrays([_cast(array, common) for array in arrays])


def _cast(array: pa.Array, common: pa.DataType) -> pa.Array:
    if array.type == common:
        return array
    return (
        pa.nulls(len(array), common) if array.null_count == len(array) else pc.cast(array, common, safe=False)
    )
