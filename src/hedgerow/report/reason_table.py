"""Rows' reasons as a table."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from hedgerow.methods.base import TableClassifier
from hedgerow.report.reasons import Explanation
from hedgerow.store.tables import after_kept, write_parts

Batch = tuple[Iterator[Explanation], pa.Table]
"""Some rows' explanations, and any columns of the same rows to copy to the output."""


def write_reasons(model: TableClassifier, batches: Iterable[Batch], top: int, output: Path) -> int:
    """Returns the number of rows."""
    parts = (_table(model, list(explanations), kept, top) for explanations, kept in batches)
    return write_parts(parts, lambda: _table(model, [], pa.table({}), top), output)


def _table(model: TableClassifier, rows: list[Explanation], kept: pa.Table, top: int) -> pa.Table:
    label_type = pa.array(model.classes_).type
    columns = {
        name: pa.array([getattr(row, name) for row in rows], label_type) for name in ("prediction", "label")
    } | {
        name: pa.array([getattr(row, name) for row in rows], pa.float32())
        for name in ("probability", "score", "base", "rest")
    }
    for rank in range(top):
        reasons = [row.reasons[rank] if rank < len(row.reasons) else None for row in rows]
        columns[f"reason_{rank + 1}"] = pa.array([own and own.text for own in reasons], pa.string())
        columns[f"contribution_{rank + 1}"] = pa.array(
            [own and own.contribution for own in reasons], pa.float32()
        )
    columns["explained_class"] = columns.pop("label")
    return after_kept(kept, columns)
