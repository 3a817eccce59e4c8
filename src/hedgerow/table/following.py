"""Reading a later file as the training schema says, so that a row means the same alone as among others."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.table.formats.part import Expected, name_by_position
from hedgerow.table.frames import plain_column
from hedgerow.table.inputs import ArrowTable
from hedgerow.table.kinds import Kind, kind_of_type
from hedgerow.table.options import ReadOptions
from hedgerow.table.schema import Schema
from hedgerow.table.text import numbers
from hedgerow.table.text.forms import parse, without_marked
from hedgerow.table.text.levels import KnownLevels
from hedgerow.table.text.parsed import BOOLEAN, CATEGORY, CLOCK, DATETIME, NUMBER, Form, Parsed
from hedgerow.table.text.remarks import not_readable, shortened, warn_of
from hedgerow.table.text.spelling import Evidence, Spelling, Styles, from_note
from hedgerow.table.walking import Batch, Opened

FORMS = {
    Kind.NUMBER: NUMBER,
    Kind.INTEGER: NUMBER,
    Kind.BOOLEAN: BOOLEAN,
    Kind.DATE: DATETIME,
    Kind.DATETIME: DATETIME,
    Kind.TIME: CLOCK,
    Kind.DURATION: CLOCK,
    Kind.CATEGORY: CATEGORY,
}
_MANY_WORDS = 4
_MANY_CELLS = 20


def spelling_of(schema: Schema, column: int) -> Spelling:
    return from_note(schema.spellings.get(column, ""))


def table_spelling(schema: Schema) -> Spelling:
    """That of any column, for what they all share."""
    return from_note(next(iter(schema.spellings.values()), ""))


def expected_by(schema: Schema) -> Expected:
    width = table_spelling(schema).width
    if schema.names is None:
        return Expected(widths=(schema.n_columns, schema.n_columns + 1))
    if width:
        return Expected(widths=(schema.n_columns, width))
    return Expected(names=tuple(schema.names[column] for column in schema.features[:100].tolist()))


class _Column:
    """One column of the schema in one file, and what its cells have shown so far."""

    def __init__(self, schema: Schema, column: int, position: int, is_typed: bool, options: ReadOptions):
        self.column, self.position, self.is_typed = column, position, is_typed
        self.name, self.kind = schema.name_of(column), Kind(schema.kinds[column])
        self.trained = spelling_of(schema, column)
        self.marks = (*self.trained.missing, *options.missing)
        self.form = FORMS[self.kind]._replace(unit=self.trained.unit if self.kind <= Kind.INTEGER else "")
        self.levels = KnownLevels(schema.level_sets[column], self.marks) if self.form == CATEGORY else None
        self.evidence = Evidence.none(self.form == DATETIME)
        self.style: str | None = None
        self.n_filled = self.n_strays = 0
        self.first_stray = ("", "")

    def parse(self, cells: pa.Array) -> Parsed:
        if self.is_typed and not self.levels and kind_of_type(cells.type) != Kind.CATEGORY:
            return Parsed({"": without_marked(plain_column(cells, self.name), self.marks)})
        parsed = parse(cells, self.name, self.form, self.marks)
        if self.levels:
            return self.levels.match(parsed.values())
        if parsed.strays and self.form == NUMBER:
            unit, _ = numbers.find_unit(Counter(stray.text for stray in parsed.strays))
            if numbers.is_currency(unit):
                parsed = parse(cells, self.name, Form(Kind.NUMBER, unit), self.marks)
        if self.kind == Kind.TIME and parsed.n_filled:
            parsed.readings = {"": parsed.values().view(pa.time64("us"))}
        return parsed

    def count_strays(self, parsed: Parsed, batch: Batch) -> None:
        if parsed.strays and not self.n_strays:
            self.first_stray = batch.place(parsed.strays[0].row, self.name), parsed.strays[0].text
        self.n_filled += parsed.n_filled
        self.n_strays += parsed.n_strays
        if not self.levels and len(parsed.strays) >= _MANY_WORDS and 2 * self.n_strays > self.n_filled:
            raise HedgerowError(
                f"{not_readable(*self.first_stray, self.form, self.n_strays)} Write the column as it was in "
                "training, or name the marks for missing with --missing."
            )

    def remark(self) -> str | None:
        place, cell = self.first_stray
        if not self.levels and self.n_strays:
            return f"{not_readable(place, cell, self.form, self.n_strays)} Such cells count as missing."
        if self.n_strays == self.n_filled >= _MANY_CELLS:
            return (
                f"Training saw none of the values of column {self.name!r}, such as {shortened(cell)}, so all "
                "count as missing. Check that they are spelt as in training."
            )
        return None

    def values(self, parsed: Parsed, batch: Batch, styles: Styles) -> pa.Array:
        if parsed.ambiguous and not self.style:
            row, cell = parsed.ambiguous
            self.style = styles.require(self.evidence, self.trained, batch.place(row, self.name), cell)
        elif self.style and self.style not in self.evidence.styles and not styles.told(self.evidence):
            option = "--date-order" if self.evidence.is_date else "--decimal"
            raise HedgerowError(
                f"{batch.place(0, self.name)} and the rows below are not written as {self.style!r}, "
                f"which is how the rows above were read. Pass {option}."
            )
        return parsed.values(self.style)


class Following:
    """Turns one file's batches into tables with the schema's columns."""

    def __init__(self, schema: Schema, file: Opened, options: ReadOptions, others: Sequence[int] = ()):
        """`others` are the positions of columns that are wanted for another purpose, such as the labels."""
        self._schema, self._file, self._options = schema, file, options
        positions = _positions(schema, file, others, options)
        self._columns = [
            _Column(schema, column, position, file.is_typed(position), options)
            for column, position in enumerate(positions)
            if position >= 0 and schema.kinds[column] in FORMS
        ]

    def parse(self, cells: list[pa.Array]) -> list[Parsed]:
        """The share of the work that any thread may do."""
        return [column.parse(cells[column.position]) for column in self._columns]

    def table(self, pieces: list[Parsed], batch: Batch) -> ArrowTable:
        for column, parsed in zip(self._columns, pieces, strict=True):
            column.evidence.add(parsed)
            column.count_strays(parsed, batch)
        styles = Styles(
            self._options, self._file.part.separator, [column.evidence for column in self._columns]
        )
        arrays = [pa.nulls(len(batch.rows))] * self._schema.n_columns
        for column, parsed in zip(self._columns, pieces, strict=True):
            arrays[column.column] = column.values(parsed, batch, styles)
        return ArrowTable(arrays, self._schema.names)

    def warn(self) -> None:
        warn_of([remark for column in self._columns if (remark := column.remark())])


def _positions(schema: Schema, file: Opened, others: Sequence[int], options: ReadOptions) -> list[int]:
    """Where each of the schema's columns is in the file."""
    names, width = file.names, table_spelling(schema).width
    rest = [position for position in range(len(names)) if position not in others]
    if width and options.header:  # the model knows its columns only by their places
        names = list(map(name_by_position, range(len(names))))
    by_name = len(names) == width or (file.part.has_header and names is file.names)
    if schema.names is not None and by_name:
        positions = schema.positions_in(names, len(names), file.label)
        return list(range(len(names))) if positions is None else positions.tolist()
    if schema.names is not None and not width and options.header is None and not file.part.typed:
        raise HedgerowError(
            f"{file.label} has no header that names the model's columns, such as {schema.names[-1]!r}. "
            "Add one, or pass --no-header if it has just those columns, in their order."
        )
    if len(rest) != schema.n_columns:
        whole = f", or all {width:,} of the training file" if width else ""
        raise HedgerowError(
            f"{file.label} has {len(names):,} columns, which are matched by position. Give it the model's "
            f"{schema.n_columns:,}{whole}."
        )
    return rest
