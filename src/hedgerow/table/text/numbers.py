"""Numbers with either decimal mark, thousands separators, a currency sign or a unit."""

import math
import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.table.kinds import EXACT_INTEGERS, to_numpy
from hedgerow.table.text.marks import bytes_of
from hedgerow.table.text.parsed import ANY_STYLE, Parsed, from_readings

_INTEGERS = pa.int64()
_FLOAT, _INTEGER = pc.CastOptions(pa.float64()), pc.CastOptions.unsafe(_INTEGERS)
_cast = pc.get_function("cast").call  # a tenth of the overhead of Array.cast, which tells on wide tables
_is_nan = pc.get_function("is_nan").call
_POINT_ONLY = frozenset(".")
_SPACE = " \xa0\u2009\u202f"
_GROUPERS = f"{_SPACE}'\u2019"
_CURRENCY = "[A-Z]{0,2}[$€£¥￥₹₩₽₺₪฿]|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|Rs\\.?"
_MAY_BE_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_may_be_thousands = re.compile(_MAY_BE_THOUSANDS).match


def _unsigned(mark: str, grouper: str) -> str:
    """With groups of three digits, or of two and then three, as in India."""
    groups = rf"[1-9]\d{{0,2}}([{grouper}{_GROUPERS}]\d{{3}})+|[1-9]\d?([{grouper}]\d\d)+[{grouper}]\d{{3}}"
    digits = rf"(\d+|{groups})([{mark}]\d{'*' if mark == '.' else '+'})?|[{mark}]\d+"
    return rf"(({digits})([eE][-+]?\d+)?|(?i:inf|infinity))"


_PATTERNS = {mark: f"^[-+]?{_unsigned(mark, grouper)}$" for mark, grouper in (".,", ",.")}
_WITH_UNIT = re.compile(
    rf"[-+(\u2212]?(?:(?P<before>{_CURRENCY})\s?[-+(\u2212]?)?"
    rf"({_unsigned('.', ',')}|{_unsigned(',', '.')})\s?"
    rf"(?P<after>{_CURRENCY}|%|℃|(?:°|[^\W\d_])(?:[^\W\d_]|/){{0,11}})?\)?"
)


def looks_like_number(cell: str) -> bool:
    return bool(_WITH_UNIT.fullmatch(cell))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def find_unit(cells: Counter[str]) -> tuple[str, int]:
    """The unit that the cells share, if any, and how many of them are numbers with it or with none."""
    units: Counter[str] = Counter()
    for match in filter(None, map(_WITH_UNIT.fullmatch, cells)):
        units[(match["before"] or "") + (match["after"] or "")] += cells[match.string]
    n_bare = units.pop("", 0)
    for unit, count in units.most_common(1):
        if is_currency(unit) or count >= 0.9 * (n_bare + units.total()):
            return unit, n_bare + count
    return "", n_bare


def plain_numbers(text: pa.Array) -> Parsed | None:
    """The quick way, for cells that are all numbers as a program writes them."""
    try:
        floats = _cast([text], _FLOAT)
    except pa.ArrowInvalid:
        return None
    values = _narrowed(floats)
    if values.type == _INTEGERS:
        if not _has_any(text, b"."):
            return Parsed({"": values}, is_padded=_is_padded(text))
    elif _are_huge_and_whole(values):
        return None
    return Parsed({"": values}, _POINT_ONLY) if _proves_point(text) else None


def plain_columns(texts: list[pa.Array]) -> list[Parsed | None]:
    """`plain_numbers` for many short columns in one pass. None for each that needs a look of its own."""
    joined, n_rows = pa.concat_arrays(texts), len(texts[0])
    parsed = plain_numbers(joined)
    if parsed is None or parsed.is_padded:
        return [None] * len(texts)
    values = parsed.values()
    cells = to_numpy(values).reshape(len(texts), n_rows)
    if parsed.styles == ANY_STYLE:  # whole numbers, with no point anywhere
        is_alike = (cells == cells).any(axis=1)
    else:
        firsts = joined.take(np.arange(0, len(joined), n_rows)).to_pylist()
        is_alike = (cells > np.floor(cells)).any(axis=1) & [_shows_point(first or "") for first in firsts]
    # Each gets a copy, since a slice would carry the others' cells into a spool.
    return [
        Parsed({"": pa.concat_arrays([values.slice(start, n_rows)])}, parsed.styles) if is_own else None
        for start, is_own in zip(range(0, len(joined), n_rows), is_alike.tolist(), strict=True)
    ]


def typed_numbers(numbers: pa.Array) -> Parsed:
    """Cells that a workbook or JSON already holds as numbers."""
    return Parsed({"": numbers if numbers.type == pa.int64() else _narrowed(_cast([numbers], _FLOAT))})


def parse_numbers(text: pa.Array, unit: str) -> Parsed:
    """Trimmed cells as numbers, null where they are none."""
    bare = _bare(text, unit)
    plain = {mark: _plain_spelling(bare, mark) for mark in _PATTERNS}
    readings = {mark: _cast([cells], _FLOAT) for mark, cells in plain.items()}
    is_too_long = False
    if any(map(_are_huge_and_whole, readings.values())):
        try:
            readings = {mark: pc.utf8_ltrim(cells, "+").cast(pa.int64()) for mark, cells in plain.items()}
        except pa.ArrowInvalid:
            is_too_long = not pc.match_substring_regex(bare, r"\d[.,eE]").true_count
    parsed = from_readings(text, readings)
    parsed.readings = {mark: typed_numbers(values).values() for mark, values in parsed.readings.items()}
    if len(parsed.styles) == len(_PATTERNS):
        parsed.styles = ANY_STYLE
    parsed.is_too_long = is_too_long
    parsed.has_hundreds = bool(parsed.ambiguous and pc.match_substring_regex(bare, r"^-?\d{3}$").true_count)
    parsed.is_padded = parsed.values().type == pa.int64() and _is_padded(bare)
    return parsed


def _bare(text: pa.Array, unit: str) -> pa.Array:
    """Without the unit, with ASCII digits, and with a sign for an accountant's brackets."""
    if _has_any(text, b"(\xe2\xef"):  # with the first bytes of a true minus and of full-width digits
        is_odd = pc.match_substring_regex(text, "[\u2212\uff0b-\uff19]").fill_null(False)
        odd = [unicodedata.normalize("NFKC", cell) for cell in text.filter(is_odd).to_pylist()]
        text = pc.replace_with_mask(text, is_odd, pa.array(odd, text.type))
        text = pc.replace_substring(text, "\u2212", "-")
        text = pc.replace_substring_regex(text, r"^([^\d(]*)\((.*)\)$", r"-\1\2")
    if unit:
        # 12% is 0.12, which is what a workbook holds for it.
        text = pc.replace_substring_regex(text, rf"[{_SPACE}]*\Q{unit}\E$", "e-2" if unit == "%" else "")
        text = pc.replace_substring_regex(text, rf"^([-+]?)\Q{unit}\E[{_SPACE}]*", r"\1")
    return text


def _plain_spelling(text: pa.Array, mark: str) -> pa.Array:
    """The cells that are numbers with this decimal mark, as a program would write them."""
    text = pc.if_else(pc.match_substring_regex(text, _PATTERNS[mark]), text, None)
    for grouper in _GROUPERS + ("." if mark == "," else ","):
        if _has_any(text, grouper.encode()[-1:]):
            text = pc.replace_substring(text, grouper, "")
    return pc.replace_substring(text, ",", ".") if mark == "," else text


def _narrowed(floats: pa.Array) -> pa.Array:
    """12.0 is the same value as 12, and NaN is a gap."""
    if _is_nan([floats]).true_count:
        floats = pc.if_else(pc.is_nan(floats), None, floats)
    return _cast([floats], _INTEGER) if _size_if_whole(floats) < EXACT_INTEGERS else floats


def _are_huge_and_whole(floats: pa.Array) -> bool:
    return EXACT_INTEGERS <= _size_if_whole(floats) < math.inf


def _size_if_whole(floats: pa.Array) -> float:
    """The greatest magnitude, or infinity unless there are numbers and all are whole."""
    if floats.null_count == len(floats) or not (floats[0].as_py() or 0.0).is_integer():
        return math.inf
    numbers = to_numpy(floats.drop_null() if floats.null_count else floats)
    return max(numbers.max(), -numbers.min()) if (numbers == np.floor(numbers)).all() else math.inf


def _has_any(text: pa.Array, characters: bytes) -> bool:
    """False only if no cell has one of these bytes."""
    data, starts = bytes_of(text)
    joined = data[starts[0] : starts[-1]].tobytes()
    return any(character in joined for character in characters)


def _is_padded(text: pa.Array) -> bool:
    data, starts = bytes_of(text)
    is_long = starts[1:] - starts[:-1] > 2
    may_be = is_long.any() and (is_long & (data.take(starts[:-1], mode="clip") == ord("0"))).any()
    return bool(may_be and pc.match_substring_regex(text, r"^0\d\d+$").true_count)


def _shows_point(cell: str) -> bool:
    return "." in cell and not _may_be_thousands(cell)


def _proves_point(text: pa.Array) -> bool:
    """Whether a cell has a point that cannot separate thousands, as that of 1.234 could."""
    for row in range(min(len(text), 16)):
        if _shows_point(text[row].as_py() or ""):
            return True
    n_open = pc.match_substring_regex(text, _MAY_BE_THOUSANDS).true_count
    return pc.match_substring(text, ".").true_count > n_open
