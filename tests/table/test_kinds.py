import numpy as np
import pyarrow as pa
import pytest

from hedgerow.table.kinds import Kind, as_text, common_kind, level_codes, minus_origin, ordered_values


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_an_origin_is_taken_off_with_one_rounding(dtype):
    limits = np.iinfo(dtype)
    numbers = np.random.default_rng(0).integers(limits.min, limits.max, 200, dtype)
    for origin in (limits.min, limits.max, int(numbers[0]) + 1):
        assert minus_origin(numbers, origin).tolist() == [
            float(number - origin) for number in numbers.tolist()
        ]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_an_instant_has_one_value_in_any_unit_and_zone(unit):
    moments = pa.array([1_700_000_000_123, -1, None], pa.timestamp("ms")).cast(
        pa.timestamp(unit, "Asia/Tokyo")
    )
    np.testing.assert_array_equal(ordered_values(moments), [1_700_000_000 + 0.123, -1 + 0.999, np.nan])


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["1", "007", "5", None]),
        pa.array([1, 7, 5, None]),
        pa.array([1.0, 7.0, 5.0, np.nan]),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (["1", "007"], ["5", None])]),
    ],
)
def test_levels_are_found_in_any_type(column):
    np.testing.assert_array_equal(
        level_codes(column, pa.array(["007", "1"], pa.large_string())), [2, 1, np.nan, np.nan]
    )


def test_kinds_widen_only_within_a_family():
    assert common_kind(Kind.BOOLEAN, Kind.NUMBER) == common_kind(Kind.EMPTY, Kind.NUMBER) == Kind.NUMBER
    assert common_kind(Kind.DATE, Kind.DATETIME) == Kind.DATETIME
    assert common_kind(Kind.DATE, Kind.INTEGER) is None


def test_a_whole_number_has_one_spelling_however_large():
    assert as_text(pa.array([12345678901234.0, 0.5, np.nan])).to_pylist() == ["12345678901234", "0.5", None]
