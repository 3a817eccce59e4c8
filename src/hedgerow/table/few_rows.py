"""A few rows of a frame as numbers, cell by cell. Going through Arrow costs tens of microseconds a column.

Only the plainest cells are taken here, to the values that `ColumnValues` gives. Others go there.
"""

import datetime
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.table.frames import is_instance
from hedgerow.table.kinds import MOMENTS, NUMERIC, SECONDS_PER_DAY, Kind

MOST_COLUMNS = 256
_MOST_ROWS = 8
_MOST_LEVELS = 1 << 16
_EPOCH = datetime.datetime(1970, 1, 1)
_NUMBER_TYPES = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_])

Encoder = Callable[[Any], float]


class NotPlainError(Exception):
    pass


def python_rows(X: Any) -> tuple[list[str], Sequence[Sequence[Any]]] | None:
    """The names and rows of a small frame or list of dicts, or None."""
    names: list[Any]
    rows: Sequence[Sequence[Any]]
    shape: Any = getattr(X, "shape", ())
    if type(X) is list:
        if not 0 < len(X) <= _MOST_ROWS or any(type(row) is not dict or list(row) != list(X[0]) for row in X):
            return None
        names, rows = list(X[0]), [list(row.values()) for row in X]
    elif len(shape) != 2 or not 0 < shape[0] <= _MOST_ROWS or shape[1] > MOST_COLUMNS:
        return None
    elif isinstance(X, pa.Table | pa.RecordBatch):
        try:
            names, rows = (
                X.column_names,
                list(zip(*(column.to_pylist() for column in X.columns), strict=True)),
            )
        except ValueError, OverflowError:  # a time that Python cannot hold
            return None
    elif is_instance(X, "pandas", "DataFrame"):
        names, rows = X.columns.tolist(), X.to_numpy(object).tolist()
    elif is_instance(X, "polars", "DataFrame") and not any(
        getattr(x, "time_unit", "") == "ns" for x in X.dtypes
    ):
        names, rows = X.columns, X.rows()
    else:
        return None
    are_names = all(type(name) is str for name in names) and len(set(names)) == len(names) > 0
    return (names, rows) if are_names else None


def encoder_of(kind: Kind, levels: pa.Array | None, origin: int) -> Encoder:
    if kind in (Kind.EMPTY, Kind.IDENTIFIER):
        return lambda cell: math.nan
    if levels is not None and len(levels) <= _MOST_LEVELS:
        codes = {level: float(code) for code, level in enumerate(levels.to_pylist(), 1)}
        return lambda cell: codes.get(cell, math.nan) if type(cell) is str else _gap(cell)
    if origin:
        return _gap
    return _number if kind in NUMERIC else _moment if kind in MOMENTS else _gap


def encode(
    rows: Sequence[Sequence[Any]], encoders: list[Encoder], positions: np.ndarray | None
) -> np.ndarray | None:
    if positions is not None:
        places = positions.tolist()
        rows = [[row[place] if place >= 0 else None for place in places] for row in rows]
    try:
        return np.array(
            [[encoder(cell) for encoder, cell in zip(encoders, row, strict=True)] for row in rows]
        )
    except NotPlainError, OverflowError:
        return None


def _number(cell: Any) -> float:
    return float(cell) if type(cell) in _NUMBER_TYPES else _gap(cell)


def _moment(cell: Any) -> float:
    if type(cell) is datetime.date:
        return float((cell.toordinal() - _EPOCH.toordinal()) * SECONDS_PER_DAY)
    if is_instance(cell, "pandas", "Timestamp") and not cell.nanosecond and 1 <= cell.year <= 9999:
        cell = cell.to_pydatetime()
    if type(cell) is not datetime.datetime or cell.tzinfo:
        return _gap(cell)
    elapsed = cell - _EPOCH
    return elapsed.days * SECONDS_PER_DAY + elapsed.seconds + elapsed.microseconds / 10**6


def _gap(cell: Any) -> float:
    pandas = sys.modules.get("pandas")
    if (
        cell is None
        or (type(cell) is float and cell != cell)
        or (pandas and (cell is pandas.NA or cell is pandas.NaT))
    ):
        return math.nan
    raise NotPlainError
