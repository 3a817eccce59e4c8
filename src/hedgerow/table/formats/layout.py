"""Finding the table below the rows that people put above it: titles, group names and units."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat, takewhile

from hedgerow.errors import HedgerowError
from hedgerow.table.formats.files import File
from hedgerow.table.formats.part import Expected, name_by_position
from hedgerow.table.names import folded
from hedgerow.table.text.forms import are_mostly_values, looks_like_value
from hedgerow.table.text.marks import NUMBER_GAPS, SPACES

HEAD_ROWS = 200
_MOST_ROWS_ABOVE = 50
MOST_COLUMNS_JUDGED = 60

Row = list[str]


@dataclass
class Layout:
    first_row: int
    """The first row of data, counted from 0."""
    width: int
    columns: list[int]
    """The positions that belong to the table. The others are margins."""
    header: Row | None
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        if self.header is None:
            return [name_by_position(position) for position in range(len(self.columns))]
        names = [unicodedata.normalize("NFC", self.header[column]) for column in self.columns]
        # A first column with no name is a data frame's row numbers, and the schema knows it by that.
        return [name or (name_by_position(place) if place else "") for place, name in enumerate(names)]


def find_layout(rows: list[Row], file: File, expected: Expected) -> Layout:
    """The layout of a file, from its first `rows`."""
    options = file.options
    trimmed = (list(map(str.strip, row, repeat(SPACES))) for row in rows)
    filled = {number: row for number, row in enumerate(trimmed) if any(row)}
    if not filled:
        raise file.empty()
    filled = {number: row for number, row in filled.items() if number >= (options.skip_rows or 0)}
    if not filled:
        raise HedgerowError(f"{file.label} has no rows below the {options.skip_rows:,} of --skip-rows.")
    head = _Head(filled, 1 if options.skip_rows is not None else _MOST_ROWS_ABOVE, options.missing)
    number = None if options.header is False else head.find_header(expected, file)
    if number is None:
        return head.without_header(expected)
    return head.with_header(number, file)


class _Head:
    """The first rows that are not blank, by number."""

    def __init__(self, rows: dict[int, Row], n_candidates: int, marks: Sequence[str]):
        self.lengths = {number: len(row) for number, row in rows.items()}
        counts = Counter(self.lengths.values())
        self.width = max(counts, key=lambda length: (length * counts[length], length))
        self.rows = {number: row + [""] * (self.width - len(row)) for number, row in rows.items()}
        self.candidates = list(rows)[:n_candidates]
        self.gaps = NUMBER_GAPS.union(marks)
        body = list(self.rows.values())[len(rows) // 2 :]
        self.used = [column for column in range(self.width) if any(row[column] for row in body)]
        half = MOST_COLUMNS_JUDGED // 2
        judged = sorted({*self.used[:half], *self.used[-half:]})
        self.value_columns = [column for column in judged if self._holds_values(body[:40], column)]
        self.word_columns = [column for column in judged if column not in self.value_columns]

    def _holds_values(self, rows: list[Row], column: int) -> bool:
        return are_mostly_values([cell for row in rows if (cell := row[column]) not in self.gaps])

    def _values_and_words(self, row: Row) -> tuple[int, int]:
        """How many of the cells in columns of numbers or dates are such, and how many are not."""
        cells = [row[column] for column in self.value_columns if row[column] not in self.gaps]
        n_values = sum(map(looks_like_value, cells))
        return n_values, len(cells) - n_values

    def _recurs(self, row: Row, column: int) -> bool:
        cell = row[column]
        return cell not in self.gaps and any(
            other[column] == cell and other != row for other in self.rows.values()
        )

    def _has_a_level(self, row: Row) -> bool:
        return any(self._recurs(row, column) for column in self.word_columns)

    def _spans_table(self, row: Row) -> bool:
        n_filled = sum(bool(row[column]) or column == 0 for column in self.used)
        return n_filled >= min(len(self.used), max(3, len(self.used) // 2 + 1))

    def _is_data(self, row: Row) -> bool:
        n_values, n_words = self._values_and_words(row)
        return n_values > n_words if n_values != n_words else bool(n_values) or self._has_a_level(row)

    def find_header(self, expected: Expected, file: File) -> int | None:
        if (named := self._row_with(expected.names)) is not None:
            return named
        spanning = (number for number in self.candidates if self._spans_table(self.rows[number]))
        first = next(spanning, self.candidates[0])
        above_data = list(
            takewhile(lambda number: not self._is_data(self.rows[number]), chain([first], spanning))
        )
        if file.options.header:
            above_data = above_data or [first]
        elif expected.widths and not self.value_columns:
            return None
        if above_data:
            # Rows of group names or units have repeats and gaps, which a header has not.
            return max(above_data[:3], key=lambda number: len({*self.rows[number], ""}))
        return self._header_of_numbers(first, file, expected)

    def _row_with(self, names: tuple[str, ...]) -> int | None:
        """The row that has most of `names`, if it has half."""
        wanted = {folded(name) for name in names[:MOST_COLUMNS_JUDGED] if name}
        best, best_score = None, (0, 0)
        for number in self.candidates if wanted else ():
            row = self.rows[number]
            found = [column for column, cell in enumerate(row[: self.width]) if folded(cell) in wanted]
            if 2 * len(found) >= len(wanted) and self._spans_table(row):
                score = sum(not self._recurs(row, column) for column in found), len({*row, ""})
                if 2 * score[0] >= len(wanted) and score > best_score:
                    best, best_score = number, score
            if self._is_data(row) and self._spans_table(row):
                break
        return best

    def _header_of_numbers(self, number: int, file: File, expected: Expected) -> int | None:
        """Whether a row that looks like data is a header of column numbers, years or wavelengths."""
        row = self.rows[number]
        cells = [row[column] for column in self.used if row[column]]
        below = [other for place, other in self.rows.items() if place > number]
        if not below or len(set(cells)) < len(cells):
            return None
        if self._counts_columns(row, cells, below[0]):
            return number
        if expected.widths:
            return None
        few_levels = [
            column
            for column in self.word_columns
            if row[column] not in self.gaps and 10 * len({other[column] for other in below}) <= len(below)
        ]
        odd = [row[column] for column in few_levels if not self._recurs(row, column)]
        if len(odd) < len(few_levels):
            return None
        if len(self.value_columns) > 2:
            words = (row[column] for column in self.value_columns if row[column].isalpha())
            odd += [word for word in words if not looks_like_value(word)]
        if odd := [cell for cell in odd if cell not in self.gaps]:
            raise HedgerowError(
                f"{file.label}, row {number + 1} may be a header or data: it has numbers, but also "
                f"{odd[0]!r}, which is unlike the rest of its column. Pass --header or --no-header."
            )
        return None

    def _counts_columns(self, row: Row, cells: Row, following: Row) -> bool:
        """Whether the row is 0, 1, 2 and so on, as pandas names an array's columns, and perhaps a name."""
        counted = cells if cells[-1:] == [str(len(cells) - 1)] or self._has_a_level(row) else cells[:-1]
        is_chance = len(counted) < (2 if "." in "".join(following) else 3)
        return not is_chance and counted == list(map(str, range(len(counted))))

    def with_header(self, number: int, file: File) -> Layout:
        header, width = self.rows[number], self.width
        below = {place: row for place, row in self.rows.items() if place > number}
        if self.lengths[number] == width - 1 and self._starts_with_row_names(list(below.values())):
            header = ["", *header[:-1]]
        width = max(width, *(column + 1 for column, name in enumerate(header) if name))
        columns = [
            column
            for column in range(width)
            if header[column] or any(row[column] for row in below.values() if column < len(row))
        ]
        layout = Layout(number + 1, width, columns, header[:width])
        following = next(iter(below), None)
        if following is not None and self._is_units(below[following]):
            layout.first_row = following + 1
            layout.notes = (f"{file.label}, row {following + 1} was left out: it holds units, not values.",)
        return layout

    def _starts_with_row_names(self, rows: list[Row]) -> bool:
        """R writes no header cell above its row names."""
        return self.width - 1 in self.used and len({row[0] for row in rows}) == len(rows)

    def _is_units(self, row: Row) -> bool:
        n_values, n_words = self._values_and_words(row)
        if n_values or self._has_a_level(row) or any(cell[:1].isdigit() for cell in row):
            return False
        has_no_words = all(row[column] in self.gaps for column in self.word_columns)
        return n_words > 1 or (has_no_words and (n_words == 1 or set(row) == {"", "-"}))

    def without_header(self, expected: Expected) -> Layout:
        first = next((number for number in self.candidates if not self._is_title(number)), self.candidates[0])
        width = self.width
        if width - 1 not in self.used and width not in expected.widths:
            return Layout(first, width, list(range(width - 1)), None)
        return Layout(first, width, list(range(width)), None)

    def _is_title(self, number: int) -> bool:
        cells = [cell for cell in self.rows[number] if cell]
        lone_word = len(cells) == 1 and len(self.used) > 2 and not looks_like_value(cells[0])
        lone_word = lone_word and not self._has_a_level(self.rows[number])
        return lone_word or 2 * self.lengths[number] <= self.width
