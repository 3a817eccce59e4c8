"""The rows below a header, without those that people add: blank ones, repeats of the header and totals."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError
from hedgerow.table.formats.files import File
from hedgerow.table.formats.layout import MOST_COLUMNS_JUDGED, Layout, Row
from hedgerow.table.formats.part import Cells
from hedgerow.table.kinds import to_numpy
from hedgerow.table.text.forms import looks_like_value
from hedgerow.table.text.marks import NUMBER_GAPS, SPACES, bytes_of

_TOTALS = re.compile(
    r"(?i)((grand |sub)?totals?|totale|totaal|sum|summe|gesamt|average|итого|合计|总计|合計|합계)\s*:?"
)


def is_totals(row: Row) -> bool:
    return bool(_TOTALS.fullmatch(next(filter(None, (cell.strip(SPACES) for cell in row)), "")))


def table_cells(
    columns: list[pa.Array], rows: np.ndarray, layout: Layout, file: File, is_last: bool
) -> Cells:
    """The cells without margins, blank rows, repeats of the header and a final row of totals."""
    for margin in sorted(set(range(len(columns))).difference(layout.columns)):
        if (filled := np.flatnonzero(~_equal(columns[margin], ""))).size:
            raise HedgerowError(
                f"{file.label}, row {rows[filled[0]]:,} has {columns[margin][filled[0]].as_py()!r} outside "
                "the table's columns. Name that column, or put quotes around cells that hold the separator."
            )
    columns = [columns[position] for position in layout.columns]
    kept = np.ones(len(rows), bool)
    blank = _rows_equal_to(columns, [""] * len(columns))
    kept[blank] = False
    if len(columns) == 1:  # here a blank row is a gap, unless the table has ended
        kept[: np.flatnonzero(kept).max(initial=0) if is_last else None] = True
    if layout.header and len(columns) > 1 and not all(map(looks_like_value, filter(None, layout.header))):
        kept[_rows_equal_to(columns, [layout.header[position] for position in layout.columns])] = False
    notes = []
    if is_last and kept.sum() > 1 and _ends_in_totals(columns, last := np.flatnonzero(kept)[-1]):
        kept[last] = False
        notes.append(f"{file.label}, row {rows[last]:,} was left out: it holds totals.")
    if not kept.all():
        mask = pa.array(kept)
        columns, rows = [column.filter(mask) for column in columns], rows[kept]
    return Cells(columns, rows, tuple(notes))


def _ends_in_totals(columns: list[pa.Array], last: int) -> bool:
    cells = [str(column[last].as_py() or "").strip(SPACES) for column in columns[:MOST_COLUMNS_JUDGED]]
    if not is_totals(cells):
        return False
    position = next(position for position, cell in enumerate(cells) if cell)
    if _equal(columns[position], cells[position]).sum() > 1:
        return False
    # A level may be called Total. A row of totals has no other words, such as a label.
    rest = cells[position + 1 :]
    return all(cell in NUMBER_GAPS or looks_like_value(cell) for cell in rest) and (
        "" in cells or cells[position].lower() not in ("average", "sum")
    )


def _rows_equal_to(columns: list[pa.Array], texts: Row) -> np.ndarray:
    rows = _rows_that_may_be(columns[0], texts[0])
    for column, text in zip(columns, texts, strict=True):
        if not rows.size:
            break
        rows = rows[_equal(column.take(rows), text)]
    return rows


def _rows_that_may_be(column: pa.Array, text: str) -> np.ndarray:
    """A cell's first byte rules most rows out, in a fraction of the time that trimming them takes."""
    if not pa.types.is_string(column.type):
        return np.arange(len(column))
    data, starts = bytes_of(column)
    is_possible = starts[1:] == starts[:-1]
    if column.null_count:
        is_possible |= to_numpy(column.is_null())
    if len(data):
        may_start = np.zeros(256, bool)
        may_start[[character.encode()[0] for character in SPACES + text[:1]]] = True
        is_possible |= may_start.take(data.take(starts[:-1], mode="clip"))
    return np.flatnonzero(is_possible)


def _equal(column: pa.Array, text: str) -> np.ndarray:
    if not pa.types.is_string(column.type):
        return to_numpy(column.is_null()) & (not text)
    return to_numpy(pc.equal(pc.utf8_trim(column, SPACES), text).fill_null(not text))
