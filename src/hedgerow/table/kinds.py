"""What a column can be, and how each kind of Arrow column becomes ordered numbers or level codes."""

from enum import IntEnum
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = pa.Array | pa.ChunkedArray  # noqa: UP040 (isinstance refuses a `type` alias)

EXACT_INTEGERS = 1 << 53
"""float64 holds every whole number up to this size."""
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SECONDS_PER_DAY = 86_400


class Kind(IntEnum):
    """The numbers are part of the model file."""

    NUMBER = 0
    INTEGER = 1
    BOOLEAN = 2
    DATE = 3
    DATETIME = 4
    TIME = 5
    DURATION = 6
    CATEGORY = 7
    EMPTY = 8
    IDENTIFIER = 9


NUMERIC = (Kind.BOOLEAN, Kind.INTEGER, Kind.NUMBER)
MOMENTS = (Kind.DATE, Kind.DATETIME)
TEMPORAL = (*MOMENTS, Kind.TIME, Kind.DURATION)

_KIND_TESTS = (
    (pa.types.is_floating, Kind.NUMBER),
    (pa.types.is_integer, Kind.INTEGER),
    (pa.types.is_string, Kind.CATEGORY),
    (pa.types.is_large_string, Kind.CATEGORY),
    (pa.types.is_dictionary, Kind.CATEGORY),
    (pa.types.is_boolean, Kind.BOOLEAN),
    (pa.types.is_date, Kind.DATE),
    (pa.types.is_timestamp, Kind.DATETIME),
    (pa.types.is_time, Kind.TIME),
    (pa.types.is_duration, Kind.DURATION),
    (pa.types.is_null, Kind.EMPTY),
)


def kind_of_type(arrow_type: pa.DataType) -> Kind | None:
    return next((kind for test, kind in _KIND_TESTS if test(arrow_type)), None)


def kind_of_dtype(dtype: np.dtype) -> Kind:
    return {"f": Kind.NUMBER, "b": Kind.BOOLEAN}.get(dtype.kind, Kind.INTEGER)


def common_kind(first: Kind, second: Kind) -> Kind | None:
    """The kind that holds the values of both, if there is one."""
    if first == second or second == Kind.EMPTY:
        return first
    if first == Kind.EMPTY:
        return second
    for widening in (NUMERIC, MOMENTS):
        if first in widening and second in widening:
            return max(first, second, key=widening.index)
    return None


def chunks_of(column: Column) -> list[pa.Array]:
    return (column.chunks or [pa.nulls(0, column.type)]) if isinstance(column, pa.ChunkedArray) else [column]


def to_numpy(column: Column) -> np.ndarray:
    """A view where Arrow's layout allows one; gaps become NaN."""
    chunks = chunks_of(column)
    return (chunks[0] if len(chunks) == 1 else column).to_numpy(zero_copy_only=False)


def minus_origin(numbers: np.ndarray, origin: int) -> np.ndarray:
    """`numbers - origin` as float64, rounded once and free of overflow."""
    if numbers.dtype.kind == "f" or numbers.itemsize < 8:
        return numbers.astype(np.float64) - float(origin)
    high = (numbers >> 32).astype(np.int64) - (origin >> 32)
    low = (numbers & 0xFFFFFFFF).astype(np.int64) - (origin & 0xFFFFFFFF)
    return high * 2.0**32 + low


def ticks_of(column: Column) -> tuple[Column, int]:
    """A temporal column as int64 ticks, and the ticks in a second. Zoned times count from UTC."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
    per_second = TICKS_PER_SECOND[column.type.unit]
    if column.type.bit_width == 32:
        column = column.cast(pa.int32())
    return column.cast(pa.int64()), per_second


def ordered_values(column: Column, origin: int = 0) -> np.ndarray:
    """Numbers, booleans and times (in seconds) less `origin`, with NaN for gaps."""
    if pa.types.is_temporal(column.type):
        ticks, per_second = ticks_of(column)
        # Whole seconds and their fraction are taken apart, so that an instant has one value in any unit.
        seconds, rest = np.divmod(to_numpy(ticks.fill_null(0)), per_second)
        values = minus_origin(seconds, origin) + rest / per_second
    elif origin:
        values = minus_origin(to_numpy(column.fill_null(pa.scalar(0).cast(column.type))), origin)
    else:
        return to_numpy(column.cast(pa.float32()) if pa.types.is_boolean(column.type) else column)
    if column.null_count:
        values[to_numpy(column.is_null())] = np.nan
    return values


def as_text(column: Column) -> Column:
    """The spelling under which values are levels: 1 and 1.0 are both "1", and NaN is a gap."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        # Arrow would give a large whole number an exponent.
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        return pc.coalesce(whole.cast(pa.large_string()), column.cast(pa.large_string()))
    return column.cast(pa.large_string())


def level_codes(column: Column, levels: pa.Array) -> np.ndarray:
    """float32 codes 1..len(levels), with NaN for gaps and for values that are not among `levels`."""
    if pa.types.is_dictionary(column.type):
        parts = []
        for chunk in chunks_of(column):
            codes = np.append(level_codes(chunk.dictionary, levels), np.float32(np.nan))
            indices = chunk.indices.cast(pa.int32()).fill_null(-1) if chunk.null_count else chunk.indices
            parts.append(codes.take(to_numpy(indices)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    found = pc.index_in(as_text(column), value_set=levels)
    if found.null_count > column.null_count and kind_of_type(column.type) != Kind.CATEGORY:
        # A data frame reads the code 007 as the number 7.
        unpadded = pc.replace_substring_regex(levels, r"^0+(\d+)$", r"\1")
        found = pc.coalesce(found, pc.index_in(as_text(column), value_set=unpadded))
    return to_numpy(found.cast(pa.float32())) + np.float32(1)
