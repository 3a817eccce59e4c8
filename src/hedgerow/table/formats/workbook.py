"""A sheet of a workbook, as the text and numbers that it shows."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.table.formats.body import table_cells
from hedgerow.table.formats.layout import HEAD_ROWS, find_layout
from hedgerow.table.formats.part import Cells, Expected, Part
from hedgerow.table.kinds import as_text
from hedgerow.table.limits import MAX_SHEET_CELLS, refuse_over
from hedgerow.table.names import find_names, folded, listed

_LAST_ROW, _LAST_COLUMN = 1 << 20, 1 << 14
_FAR_CELL = re.compile(rb' r="(?:[A-Za-z]{3}|[A-Za-z]*\d{6})')  # nearer ones cannot reach the limit
_ROW = re.compile(rb' r="[A-Za-z]*(\d{1,30})')
_COLUMN = re.compile(rb' r="([A-Za-z]{1,8})')


class Workbook(Part):
    def _read_names(self, expected: Expected) -> None:
        import fastexcel

        self._expected = expected
        try:
            with self.file.open() as stream:
                content = stream.read()
            self._check_extent(content)
            book = fastexcel.read_excel(content)
            name = self._choose_sheet(book)
            load = cache(partial(_load, book, name))
            texts = load("string")
        except fastexcel.FastExcelError:
            raise HedgerowError(
                f"{self.file.label} cannot be opened as a workbook: it is cut off, has a password, or is "
                "something else, such as a zip archive. Save it again as .xlsx, or unpack it."
            ) from None
        self._check_width(texts.num_columns)
        columns = [
            _Column(load, position)
            for position, text in enumerate(texts.columns)
            if text.null_count < len(text)
        ]
        n_head = HEAD_ROWS + (self.file.options.skip_rows or 0)
        head = zip(*(column.text[:n_head].fill_null("").to_pylist() for column in columns), strict=True)
        layout = find_layout(list(map(list, head)), self.file, expected)
        # The whole sheet is at hand, so a column whose first value is far down is no margin.
        layout.columns = [
            position
            for position, column in enumerate(columns)
            if position in layout.columns or column.text[n_head:].null_count < len(column.text[n_head:])
        ]
        body = [column.below(layout.first_row) for column in columns]
        cells = table_cells(body, np.arange(layout.first_row, len(texts)) + 1, layout, self.file, True)
        self._cells = cells._replace(notes=layout.notes + cells.notes)
        self.names, self.has_header = layout.names, layout.header is not None

    def _check_extent(self, content: bytes) -> None:
        """The library fills the rectangle out to the farthest cell, so a stray one could take all memory."""
        # What is no sound zip archive is for the library to judge.
        with (
            suppress(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
            zipfile.ZipFile(io.BytesIO(content)) as archive,
        ):
            for name in (name for name in archive.namelist() if "worksheets/" in name):
                n_rows = n_columns = 0
                with archive.open(name) as sheet:
                    while text := sheet.read(1 << 24):
                        if n_rows or _FAR_CELL.search(text):
                            n_rows = max(n_rows, *map(int, set(_ROW.findall(text))), 1)
                        letters = set(_COLUMN.findall(text)) if n_rows else ()
                        n_columns = max(n_columns, *map(_column_number, letters), 1)
                if n_rows > _LAST_ROW or n_columns > _LAST_COLUMN:
                    raise self.file.damaged("a cell lies outside its sheet")
                advice = "Delete any stray cell far from the table, or save the table as CSV."
                refuse_over(
                    MAX_SHEET_CELLS, n_rows * n_columns, f"A sheet of {self.file.label}", "cells", advice
                )

    def _choose_sheet(self, book: Any) -> str:
        names, wanted = book.sheet_names, self.file.options.sheet
        if wanted is not None:
            position = find_names([str(wanted)], names)[0]
            if position < 0 and str(wanted) in map(str, range(1, len(names) + 1)):
                position = int(wanted) - 1
            if position < 0:
                raise HedgerowError(f"{self.file.label} has no sheet {wanted!r}. It has {listed(names)}.")
            return names[position]
        if len(names) == 1:
            return names[0]
        sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
        tables = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.width and sheet.height]
        tables = [sheet for sheet in tables if self._has_expected_names(sheet)] or tables
        tables = [sheet for sheet in tables if sheet.width > 1 and sheet.height > 1] or tables
        if not tables:
            raise self.file.empty()
        largest = max(tables, key=lambda sheet: sheet.width * sheet.height)
        if any(sheet is not largest and 2 * sheet.width > largest.width for sheet in tables):
            raise HedgerowError(
                f"{self.file.label} has tables on the sheets {listed([sheet.name for sheet in tables])}. "
                "Choose one with --sheet."
            )
        if len(tables) > 1:
            message = f"Read the largest sheet of {self.file.label}, {largest.name!r}. --sheet takes another."
            warnings.warn(message, HedgerowWarning, stacklevel=2)
        return largest.name

    def _has_expected_names(self, sheet: Any) -> bool:
        wanted = set(map(folded, self._expected.names))
        rows = sheet.to_arrow().slice(0, 50).to_pylist() if wanted else []
        return any(
            2 * len(wanted.intersection(map(folded, filter(None, row.values())))) >= len(wanted)
            for row in rows
        )

    def batches(self) -> Iterator[Callable[[], Cells]]:
        yield lambda: self._cells


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _load(book: Any, name: str, kind: str) -> pa.RecordBatch:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_arrow()


def _holds_durations(text: pa.Array) -> bool:
    """A time or a duration comes as a moment soon after the first day of the date system, in 1900 or 1904."""
    moments = text.filter(pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d \d\d:"))
    return len(moments) > 0 and not pc.match_substring_regex(moments, "^(1899|190[0-4])").false_count


def _duration_text(span: timedelta | None) -> str | None:
    return None if span is None else str(span)


class _Column:
    """The library's text keeps nine decimals, so numbers come from its floats. Only they convert to both
    a float and a boolean, which tells them from text that looks like a number."""

    def __init__(self, load: Callable[[str], pa.RecordBatch], position: int):
        text, numbers, truths = (load(kind)[position] for kind in ("string", "float", "boolean"))
        text = text.cast(pa.string())
        if _holds_durations(text):
            spans = map(_duration_text, load("duration")[position].to_pylist())
            text = pc.coalesce(pa.array(spans, pa.string()), text)
        is_number = pc.and_not(truths.is_valid(), pc.is_in(text, pa.array(["true", "false"])))
        self.numbers = pc.if_else(is_number, numbers, None)
        text = pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")
        self.text = pc.coalesce(as_text(self.numbers).cast(pa.string()), text)

    def below(self, first_row: int) -> pa.Array:
        text, numbers = self.text[first_row:], self.numbers[first_row:]
        if numbers.null_count == text.null_count:
            return numbers
        if not pc.match_substring(text, ",").true_count:
            return text
        # Beside decimal commas, 1.2340 cannot be taken for a thousand and more.
        plain = pc.replace_substring_regex(text, r"^-?[1-9]\d{0,2}\.\d{3}$", r"\00")
        return pc.if_else(numbers.is_valid(), plain, text)
