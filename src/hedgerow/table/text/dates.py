"""Dates and times in their usual spellings. A time with a zone is counted from UTC."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.table.kinds import SECONDS_PER_DAY, to_numpy
from hedgerow.table.text.parsed import Example, Parsed, from_readings

MOMENT, ELAPSED = pa.timestamp("us"), pa.duration("us")
MICROS_PER_DAY = SECONDS_PER_DAY * 10**6
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {
    "sept": 9,
    **{name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (None, 3)},
}
_MONTH = "|".join(_MONTH_NUMBERS)
_CLOCK = r"(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?[ \x{202f}]?(?P<half>[ap]\.?m\.?)?"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?P<first>\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/.年 ]) ?(?P<middle>\d{{1,4}}|{_MONTH})"
    r"(?:(?:st|nd|rd|th)?[-/.,月 ] ?(?P<last>\d{1,4})日?|月)?"
    rf"(?:(?:t|,? +)(?P<hour>\d\d?):{_CLOCK} ?(?:z|utc|gmt)?"
    r"(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_TIME = rf"^(?:(?P<days>-?\d{{1,6}}) days?,? \+?)?(?P<hour>\d{{1,6}}):{_CLOCK}$"
_is_date, _is_time = (re.compile(pattern.replace(r"\x{202f}", "\u202f")).match for pattern in (_DATE, _TIME))
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+(?P<zone>Z|[-+][\d:]+)?)?")
_LAST_YEAR_OF_TWO_DIGITS = 2068  # as in POSIX


def looks_like_date(cell: str) -> bool:
    found = _is_date(cell.lower())
    if not found:
        return False
    if found["first"].isalpha() or found["middle"].isalpha():
        return bool(found["last"]) or 4 in (len(found["first"]), len(found["middle"]))
    if found["last"]:
        return found["mark"] != " " and len(found["middle"]) <= 2
    return found["mark"] in "-/年" and 4 in (len(found["first"]), len(found["middle"]))


def looks_like_time(cell: str) -> bool:
    return bool(_is_time(cell.lower()))


def parse_dates(text: pa.Array) -> Parsed:
    """Trimmed cells as timestamps, null where they are none."""
    if iso := _ISO.fullmatch(pc.first(text).as_py()):
        with suppress(pa.ArrowInvalid):
            return Parsed({"": text.cast(pa.timestamp("us", "UTC" if iso["zone"] else None)).view(MOMENT)})
    distinct = text.dictionary_encode()
    fields = _Fields(
        pc.replace_substring_regex(distinct.dictionary, r"^([12]\d{3})(\d\d)(\d\d)$", r"\1-\2-\3"), _DATE
    )
    readings, unlikely = _days_by_order(fields)
    micros = fields.clock() - (fields.number("zone") * 60 + fields.zone_minutes()) * 60 * 10**6
    is_bad_hour = fields.number("hour") > 24
    moments = {
        order: pa.array(days * MICROS_PER_DAY + micros, MOMENT, mask=~is_valid | is_bad_hour)
        for order, (days, is_valid) in readings.items()
    }
    parsed = from_readings(distinct.dictionary, moments)
    parsed.readings = {order: values.take(distinct.indices) for order, values in parsed.readings.items()}
    parsed.unlikely = unlikely
    if example := parsed.ambiguous:
        parsed.ambiguous = Example(pc.index(text, example.text).as_py(), example.text)
    return parsed


def parse_times(text: pa.Array) -> Parsed:
    """Trimmed cells such as 9:30 or 2 days 01:00:00 as durations, null where they are none."""
    distinct = text.dictionary_encode()
    fields = _Fields(distinct.dictionary, _TIME)
    micros = fields.number("days") * MICROS_PER_DAY + fields.clock()
    return Parsed({"": pa.array(micros, ELAPSED, mask=fields.length("hour") == 0).take(distinct.indices)})


def narrowest_time(values: pa.Array) -> pa.Array:
    """Dates if no timestamp has a time of day, and times of day if no duration is longer than one."""
    if values.type not in (MOMENT, ELAPSED):
        return values
    micros = to_numpy(values.view(pa.int64()).drop_null())
    if values.type == MOMENT:
        return values if (micros % MICROS_PER_DAY).any() else values.cast(pa.date32())
    return values if (micros // MICROS_PER_DAY).any() else values.view(pa.time64("us"))


class _Fields:
    """The groups of a pattern in each cell. Those that did not match are empty."""

    def __init__(self, text: pa.Array, pattern: str):
        self._groups = pc.extract_regex(pc.utf8_lower(text), pattern)

    def text(self, name: str) -> pa.Array:
        return pc.struct_field(self._groups, name).fill_null("")

    def length(self, name: str) -> np.ndarray:
        return to_numpy(pc.binary_length(self.text(name)))

    def starts_with(self, name: str, start: str) -> np.ndarray:
        return to_numpy(pc.starts_with(self.text(name), start))

    def month(self, name: str) -> np.ndarray:
        """The month that a field names, or 0."""
        found = pc.index_in(self.text(name), pa.array(list(_MONTH_NUMBERS))).fill_null(-1)
        return np.array([*_MONTH_NUMBERS.values(), 0])[to_numpy(found)]

    def _float(self, name: str) -> np.ndarray:
        text = pc.replace_substring(self.text(name), ",", ".")
        is_number = pc.match_substring_regex(text, r"\d")
        return to_numpy(pc.if_else(is_number, text, "0").cast(pa.float64()))

    def number(self, name: str) -> np.ndarray:
        return self._float(name).astype(np.int64)

    def zone_minutes(self) -> np.ndarray:
        return self.number("zone_minute") * np.where(self.starts_with("zone", "-"), -1, 1)

    def clock(self) -> np.ndarray:
        """Microseconds since midnight."""
        hour = self.number("hour")
        hour = np.where(self.length("half") > 0, hour % 12 + 12 * self.starts_with("half", "p"), hour)
        micros = np.round(self._float("second") * 10**6).astype(np.int64)
        return (hour * 60 + self.number("minute")) * 60 * 10**6 + micros


def _days_by_order(fields: _Fields) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], frozenset[str]]:
    """Under each order, the days since 1970 and which of them are dates. Also the unlikely orders."""
    places = ("first", "middle", "last")
    named = np.array([fields.month(place) for place in places])
    numbers = np.array([fields.number(place) for place in places]) + named
    lengths = np.where(named > 0, 1, [fields.length(place) for place in places])
    has_name, has_no_day = named.any(axis=0), lengths[2] == 0
    is_dotted = fields.starts_with("mark", ".")
    is_readable = has_name | ~(fields.starts_with("mark", " ") | (is_dotted & has_no_day))
    is_readable &= ~has_no_day | (lengths == 4).any(axis=0)
    numbers[2, has_no_day] = 1
    # Where the year, month and day stand, for the cells that show it by themselves.
    shown = [
        (lengths[0] == 4, (0, 1, 2)),
        (has_no_day, (1, 0, 2)),
        (named[0] > 0, (2, 0, 1)),
        (named[1] > 0, (2, 1, 0)),
    ]
    cells, readings = np.arange(named.shape[1]), {}
    for order in ("dmy", "mdy", "ymd"):
        at = np.tile(np.array([order.index(part) for part in "ymd"])[:, None], len(cells))
        is_valid = is_readable.copy()
        for is_shown, positions in reversed(shown):
            at[:, is_shown] = np.array(positions)[:, None]
        year, month, day = numbers[at, cells]
        digits = lengths[at[0], cells]
        year = np.where(
            digits == 2, year + np.where(year + 2000 > _LAST_YEAR_OF_TWO_DIGITS, 1900, 2000), year
        )
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        is_valid &= (digits % 2 == 0) & (year > 0) & (month >= 1) & (month <= 12) & (digits > 0)
        is_valid &= (days.astype("M8[M]") == months) & (lengths[at[2], cells] <= 2)
        readings[order] = days.astype(np.int64), is_valid
    unlikely = {"mdy"} if is_dotted.any() else set()
    # Years vary less than days, so 24/01/31 beside 24/02/07 leaves the year first open.
    if len(np.unique(numbers[0])) >= len(np.unique(numbers[2])):
        unlikely.add("ymd")
    return readings, frozenset(unlikely)
