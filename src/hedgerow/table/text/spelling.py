"""Settling whether 1.234 is a thousand and whether 01/02 is in January, and noting it for prediction."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hedgerow.errors import HedgerowError
from hedgerow.table.options import ReadOptions
from hedgerow.table.text.parsed import ANY_STYLE, DATE_ORDERS, DECIMAL_MARKS, Parsed


class Spelling(NamedTuple):
    """How a column was written in the training file. A model keeps it as JSON."""

    style: str = ""
    """The decimal mark or the date order."""
    separator: str = ","
    """Of the file. A decimal mark is a guide only to files like it."""
    unit: str = ""
    missing: tuple[str, ...] = ()
    width: int = 0
    """The number of columns in the file, if it had no header."""
    first_index: int = -1
    """The number that an svmlight file gave its first feature."""


PLAIN = Spelling()


@lru_cache(maxsize=256)
def to_note(spelling: Spelling) -> str:
    fields = {name: value for name, value in spelling._asdict().items() if value != getattr(PLAIN, name)}
    return json.dumps(fields, separators=(",", ":")) if fields else ""


@lru_cache(maxsize=256)
def from_note(note: str) -> Spelling:
    try:
        fields = json.loads(note or "{}")
        spelling = Spelling(**{**fields, "missing": tuple(fields.get("missing", ()))})
        is_valid = (
            all(type(value) is type(getattr(PLAIN, name)) for name, value in spelling._asdict().items())
            and all(type(mark) is str and mark.encode() is not None for mark in spelling.missing)
            and spelling.style in ("", *ANY_STYLE)
            and spelling.first_index in (-1, 0, 1)
            and "\\" not in spelling.unit
            and spelling.unit.isprintable()
        )
    except ValueError, TypeError, AttributeError, RecursionError:
        is_valid = False
    if not is_valid:
        raise HedgerowError("The model's notes on how its columns were written are damaged. Fit it again.")
    return spelling


@dataclass(slots=True)
class Evidence:
    """What the cells of a column have shown so far."""

    styles: frozenset[str]
    unlikely: frozenset[str] = ANY_STYLE
    """Of the styles that the ambiguous cells leave open. Until there is such a cell, it is every style."""
    is_date: bool = False
    has_hundreds: bool = False

    @classmethod
    def none(cls, is_date: bool) -> Evidence:
        return cls(DATE_ORDERS if is_date else DECIMAL_MARKS, is_date=is_date)

    def add(self, parsed: Parsed) -> None:
        self.styles &= parsed.styles
        self.has_hundreds |= parsed.has_hundreds
        if parsed.ambiguous:
            self.unlikely &= parsed.unlikely

    @property
    def shown(self) -> str | None:
        """The one style that the cells point to."""
        likely = self.styles if self.unlikely == ANY_STYLE else self.styles - self.unlikely
        return next(iter(likely)) if len(likely) == 1 else None


class Styles:
    """Chooses each column's style: by option, by its own cells, as in training, or by the other columns."""

    def __init__(self, options: ReadOptions, separator: str, columns: Iterable[Evidence]):
        self._options, self._separator = options, separator
        self._shown = {column.shown for column in columns}

    def told(self, column: Evidence) -> str | None:
        return self._options.date_order if column.is_date else self._options.decimal

    def choose(self, column: Evidence, trained: Spelling = PLAIN) -> str | None:
        if told := self.told(column):
            return told
        if trained.style in column.styles and (column.is_date or trained.separator == self._separator):
            return trained.style
        if column.shown:
            # Among columns with points, a comma may be a slip, and must not make thousands of the rest.
            return None if column.shown == "," and "." in self._shown else column.shown
        others = self._shown & (DATE_ORDERS if column.is_date else DECIMAL_MARKS)
        if others:
            return next(iter(others)) if len(others) == 1 and others <= column.styles else None
        return "." if self._separator == "," and "." in column.styles else None

    def require(self, column: Evidence, trained: Spelling, place: str, cell: str) -> str:
        """The style for a column with an ambiguous `cell`."""
        if style := self.choose(column, trained):
            return style
        if column.is_date:
            cause = (
                "could be read in more than one order"
                if column.styles
                else "stands among dates in several orders"
            )
            raise HedgerowError(f"{place}: the date {cell!r} {cause}. Pass --date-order dmy, mdy or ymd.")
        # Files with decimal commas mostly have semicolons, and thousands come with hundreds.
        may_be_thousands = self._separator == ";" or "," in self._shown or column.has_hundreds
        if "," not in cell and column.styles and not may_be_thousands:
            return "."
        raise HedgerowError(
            f"{place}: {cell!r} could have a decimal mark or a thousands separator. Pass --decimal . or "
            "--decimal , to name the decimal mark."
        )
