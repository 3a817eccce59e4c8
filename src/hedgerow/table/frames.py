"""Data frames and Python objects as Arrow columns of the few types that `kinds` knows."""

import datetime
import numbers
import sys
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.table.kinds import Column, as_text, kind_of_type

_NUMBERS = (numbers.Real, Decimal, np.bool_)
_SCALARS = (*_NUMBERS, str, bytes, datetime.date, datetime.time, datetime.timedelta, np.generic)


class CellTypeError(HedgerowError, TypeError):
    """A cell that is not a single value. scikit-learn expects a TypeError for it."""


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: no object can come from a library that is not loaded."""
    library = sys.modules.get(module)
    return library is not None and any(isinstance(value, getattr(library, name, ())) for name in classes)


def arrow_column(values: Any, name: str) -> Column:
    """A 1-D NumPy array, or a pandas, Polars or Arrow column, as plain Arrow."""
    if isinstance(values, Column):
        return plain_column(values, name)
    if is_instance(values, "polars", "Series"):
        if values.dtype.is_object():
            return _from_objects(values.to_list(), name)
        if str(values.dtype) in ("Int128", "UInt128"):  # Arrow has no such type
            values = values.cast(sys.modules["polars"].Decimal(38, 0))
        return plain_column(values.to_arrow(), name)
    if is_instance(values.dtype, "pandas", "SparseDtype"):
        values = np.asarray(values)
    elif is_instance(values.dtype, "pandas", "PeriodDtype"):
        values = values.dt.to_timestamp()
    elif is_instance(values.dtype, "pandas", "CategoricalDtype"):
        categories = values.array.categories
        if is_instance(categories, "pandas", "IntervalIndex", "PeriodIndex"):
            categories = categories.astype(str)
        codes, levels = values.array.codes, arrow_column(categories, name)
        levels = levels.combine_chunks() if isinstance(levels, pa.ChunkedArray) else levels
        return plain_column(pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0), name)
    elif is_instance(values.dtype, "pandas", "IntervalDtype"):
        values = values.astype(str).where(values.notna())
    if values.dtype.kind == "c":
        raise HedgerowError(f"Complex data not supported: split column {name!r} into two real columns.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        unit = np.datetime_data(values.dtype)[0]
        if unit not in ("s", "ms", "us", "ns") and values.dtype != "M8[D]":
            values = values.astype(f"{values.dtype.kind}8[s]")
    try:
        # Arrow types a column of objects by its first cell, which would cut the hour off a later datetime.
        column = pa.array(values, from_pandas=True)
        if values.dtype == object and pa.types.is_date(column.type):
            return _from_objects(list(values), name)
    except pa.ArrowException, OverflowError, TypeError:
        return _from_objects(list(values), name)
    return plain_column(column, name)


def plain_column(column: Column, name: str) -> Column:
    """Cast Arrow's rarer types to the common type that holds the same values."""
    found = column.type
    if isinstance(found, pa.BaseExtensionType):
        if found == pa.uuid():
            return _from_objects([cell and str(cell) for cell in column.to_pylist()], name)
        return plain_column(column.cast(found.storage_type), name)
    if pa.types.is_dictionary(found):
        if pa.types.is_temporal(found.value_type):
            return column.cast(found.value_type)
        if pa.types.is_string_view(found.value_type):
            return column.cast(pa.dictionary(found.index_type, pa.large_string()))
        return column
    if pa.types.is_float16(found):
        return column.cast(pa.float32())
    if kind_of_type(found) is not None:
        return column
    if pa.types.is_decimal(found):
        # Going through text rounds once, so that Decimal("0.3") is the float 0.3.
        text = column.cast(pa.string())
        try:
            return text.cast(pa.int64() if found.scale == 0 else pa.float64())
        except pa.ArrowInvalid:
            return text.cast(pa.float64())
    if pa.types.is_run_end_encoded(found):
        return plain_column(pa.compute.run_end_decode(column), name)
    if pa.types.is_nested(found) or pa.types.is_interval(found):
        raise _not_a_value(name, str(found))
    try:
        return column.cast(pa.large_string())
    except pa.ArrowInvalid:
        return pa.array([None if cell is None else cell.hex() for cell in column.to_pylist()], pa.string())


def _from_objects(cells: list[Any], name: str) -> Column:
    """Cells of several Python types: numbers or moments if they all are, otherwise text."""
    cells = [None if _is_missing(cell) else cell for cell in cells]
    types = {type(cell) for cell in cells} - {type(None)}
    if all(issubclass(found, _NUMBERS) for found in types):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if all(issubclass(found, datetime.date) for found in types):
        if not any(issubclass(found, datetime.datetime) for found in types):
            return pa.array(cells, pa.date32())
        moments = [
            datetime.datetime.combine(cell, datetime.time()) if type(cell) is datetime.date else cell
            for cell in cells
        ]
        return pa.array(moments, pa.timestamp("us"))
    for found in types:
        if issubclass(found, numbers.Complex) and not issubclass(found, _NUMBERS):
            raise HedgerowError(f"Complex data not supported: split column {name!r} into two real columns.")
        if issubclass(found, dict | list | set | tuple | np.ndarray) or found is object:
            raise _not_a_value(name, found.__name__)
    return pa.array([None if cell is None else _level_text(cell) for cell in cells], pa.large_string())


def _is_missing(cell: Any) -> bool:
    if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return isinstance(cell, _SCALARS) and bool(cell != cell)


def _level_text(cell: Any) -> str:
    """The text that the cell would have in a column of its own type."""
    if isinstance(cell, float | np.floating | bool | np.bool_):
        return as_text(pa.array([cell]))[0].as_py()
    return str(cell)


def _not_a_value(name: str, found: str) -> CellTypeError:
    return CellTypeError(
        f"Column {name!r} holds {found}, but each cell of the argument must be a string, a number, "
        "a boolean or a date. Spread it over several columns, or drop it."
    )
