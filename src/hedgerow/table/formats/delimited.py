"""CSV, TSV and their kin, read as text.

Arrow parses a block whose lines all have the table's width. The standard library takes any other, since it
can pad a row and say on which line a bad one stands.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hedgerow.errors import HedgerowError
from hedgerow.table.formats import files
from hedgerow.table.formats.body import is_totals, table_cells
from hedgerow.table.formats.layout import HEAD_ROWS, Row, find_layout
from hedgerow.table.formats.part import Cells, Expected, Part, one_array
from hedgerow.table.limits import MAX_LINE_BYTES
from hedgerow.table.text.marks import SPACES
from hedgerow.table.text.remarks import shortened

_SEPARATORS = "\t;|,"
_HEAD_BYTES = 1 << 18
_FEWEST_HEAD_LINES = 12
# Each column of a block has a fixed cost, so a wide table gets larger blocks.
_BYTES_PER_COLUMN = 1 << 12
_MOST_BLOCK_BYTES = 1 << 25
_QUOTES_FOLLOWED = 1 << 14
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\r\n]')
_COMMA_BETWEEN_CELLS = re.compile(r"(?<!\d),|,(?!\d)")
_END_MARKS = ("```", "\x1a")  # a code fence, and the end of file of DOS


class Delimited(Part):
    def _read_names(self, expected: Expected) -> None:
        options = self.file.options
        lines = self._first_lines(_FEWEST_HEAD_LINES + (options.skip_rows or 0))
        told = options.separator or ("\t" if options.format == "tsv" else None)
        stated = _SEPARATOR_LINE.match(lines[0]) if lines else None
        self.separator = told or (stated[1] if stated else _find_separator(lines[options.skip_rows or 0 :]))
        # Rows are numbered by line, so a row with a line break in a cell is followed by blank ones.
        rows: list[Row] = []
        reader = _reader(lines, self.separator)
        for row in islice(reader, HEAD_ROWS + (options.skip_rows or 0)):
            self._check_width(len(row))
            rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
        if stated or (rows and "".join(rows[0]).startswith("```")):
            rows[0] = []
        self._layout = layout = find_layout(rows, self.file, expected)
        while 0 < layout.first_row < len(rows) and not rows[layout.first_row]:
            layout.first_row += 1
        self._start = len("".join(lines[: layout.first_row]).encode())
        self.names, self.has_header = layout.names, layout.header is not None
        if unfit := next((name for name in self.names if "\0" in name), None):
            raise HedgerowError(
                f"{self.file.label} has a NUL character in the column name {shortened(unfit)}. Remove it, or "
                "name the file's encoding with --encoding."
            )

        separator = re.escape(self.separator.encode())
        quoted = rb' *+"[^"]*+(?:""[^"]*+)*+"'
        cell = rb'(?:%s|(?! *"))[^%s\r\n]*+' % (quoted, separator)
        row_pattern = rb"%s(?:%s%s)*+" % (cell, separator, cell)
        self._closing_quote = re.compile(rb'[^%s"\r\n ]"[%s\n]' % (separator, separator))
        self._whole_rows = re.compile(rb"(?:%s(?:\r\n|\n|\r(?!\Z)))*+" % row_pattern)

    def _first_lines(self, fewest: int) -> list[str]:
        lines: list[str] = []
        for block, _, _ in self.file.blocks(_HEAD_BYTES):
            lines += io.StringIO(self.file.decode(block), newline="")
            if len(lines) >= fewest and not lines[-1].isspace():
                break
        return lines

    def batches(self) -> Iterator[Callable[[], Cells]]:
        size = min(max(files.BLOCK_BYTES, (self._layout.width - 1000) * _BYTES_PER_COLUMN), _MOST_BLOCK_BYTES)
        notes = self._layout.notes
        for block, lines_before, is_last in self.file.blocks(size, self._end_of_rows, self._start):
            self.ends_in_mid_line = is_last and block[-1:] not in b"\r\n"
            yield partial(self._cells, block, lines_before, is_last, notes)
            notes = ()

    def _end_of_rows(self, text: bytes) -> int:
        """Where the last whole row ends: a line end inside quotes ends none."""
        last_quote = text.rfind(b'"')
        if last_quote < 0:
            return files.end_of_lines(text)
        # Following the quotes is slow, so it starts, if it can, from one that surely ends a cell.
        closing = self._closing_quote.search(text, max(0, last_quote - _QUOTES_FOLLOWED))
        for start in (closing.end() if closing else 0, 0):
            if (found := self._whole_rows.match(text, start)) and found.end() > start:
                return found.end()
        return 0

    def _cells(self, block: bytes, lines_before: int, is_last: bool, notes: tuple[str, ...]) -> Cells:
        if is_last and block:
            block += b"" if block.endswith(b"\n") else b"\n"
            if (end := self._end_of_rows(block)) < len(block):
                raise HedgerowError(
                    f"{self.file.label}, row {lines_before + files.count_lines(block[:end]) + 1:,} opens a "
                    "quotation mark that is never closed. Close it, or export a cut-off file again."
                )
        columns, rows = self._regular(block) or self._irregular(block, lines_before, is_last)
        cells = table_cells(columns, rows + lines_before + 1, self._layout, self.file, is_last)
        return cells._replace(notes=notes + cells.notes)

    def _regular(self, block: bytes) -> tuple[list[pa.Array], np.ndarray] | None:
        has_quotes = b'"' in block
        if has_quotes and _has_spaced_quote(block, self.separator):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block) + 1,
                    column_names=list(map(str, range(self._layout.width))),
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=not block.isascii(),
                    default_column_type=pa.string(),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if has_quotes and table.num_rows != files.count_lines(block):
            return None
        return list(map(one_array, table.columns)), np.arange(table.num_rows)

    def _irregular(self, block: bytes, lines_before: int, is_last: bool) -> tuple[list[pa.Array], np.ndarray]:
        width, needed = self._layout.width, self._layout.columns[-1] + 1
        lines = list(io.StringIO(self.file.decode(block), newline=""))
        reader = _reader(lines, self.separator)
        cells: list[str] = []
        numbers, line = [], 0
        for row in reader:
            if len(row) != width:
                text = "".join(row).strip(SPACES)
                is_final = is_last and all(rest.isspace() for rest in islice(lines, reader.line_num, None))
                if is_final and text in _END_MARKS:
                    break
                is_short = len(row) < needed and text and not (is_final and is_totals(row))
                if is_short or "".join(row[width:]).strip(SPACES):
                    raise self._ragged(lines_before + line + 1, len(row), is_final)
                row = (row + [""] * width)[:width]
            cells += row
            numbers.append(line)
            line = reader.line_num
        flat = pa.array([cell or None for cell in cells], pa.string())
        by_column = flat.take(np.arange(len(cells)).reshape(-1, width).T.ravel())
        n_rows = len(numbers)
        return [by_column.slice(column * n_rows, n_rows) for column in range(width)], np.array(numbers, int)

    def _ragged(self, row: int, n_cells: int, is_final: bool) -> HedgerowError:
        width = len(self.names)
        if n_cells > width:
            advice = "Put quotes around cells that hold the separator, or name another with --separator."
        elif is_final:
            advice = "If the file is cut off, export it again. If that row is a note, remove it."
        else:
            advice = "Give it a cell for each column, empty if unknown."
        return HedgerowError(
            f"{self.file.label}, row {row:,} has {n_cells:,} cell{'s' * (n_cells != 1)}, but the table has "
            f"{width:,} columns. {advice}"
        )


def _has_spaced_quote(block: bytes, separator: str) -> bool:
    """Whether a quote opens after a space, which Arrow takes for text. Among quotes, `in` alone is slow."""
    data = np.frombuffer(block, np.uint8)
    is_possible = ((data[:-1] == ord(" ")) & (data[1:] == ord('"'))).any()
    return bool(is_possible) and f'{separator} "'.encode() in block


def _reader(lines: list[str], separator: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
    if separator == " ":
        lines = [line.strip() + "\n" for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_separator(lines: list[str]) -> str:
    """The separator that gives the most rows one width."""
    sample = [line for line in lines[:HEAD_ROWS] if not line.isspace()]
    text = "".join(sample)
    has_commas_alone = {mark for mark in f'{_SEPARATORS}"' if mark in text} == {","}
    if has_commas_alone and all("," in line for line in sample):
        return ","  # what the rest would find, without splitting every line

    def fit_of(separator: str) -> tuple[int, int]:
        if separator not in text:
            return 0, 0
        widths = Counter(map(len, _reader(sample, separator)))
        n_single = widths.pop(1, 0)
        width = max(widths, key=lambda width: width * widths[width], default=0)
        return (widths[width], width) if width * widths[width] > n_single else (0, 0)

    fits = {separator: fit_of(separator) for separator in _SEPARATORS}
    commas = fits.pop(",")
    other = max(fits, key=fits.__getitem__)
    if not commas[0] and not fits[other][0]:
        return " " if len(sample) > 2 and fit_of(" ")[0] >= 0.9 * len(sample) else ","
    are_decimal = not any(map(_COMMA_BETWEEN_CELLS.search, sample[len(sample) // 2 :]))
    if are_decimal and 2 * fits[other][0] >= commas[0]:
        return other
    return other if fits[other] >= commas else ","
