"""A batch of one column after parsing, with each way to read it that its cells leave open."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.table.kinds import Kind

DECIMAL_MARKS = frozenset(".,")
DATE_ORDERS = frozenset(["dmy", "mdy", "ymd"])
ANY_STYLE = DECIMAL_MARKS | DATE_ORDERS


class Form(NamedTuple):
    """What text is parsed as: NUMBER, DATETIME, DURATION (also times of day), BOOLEAN, CATEGORY or EMPTY."""

    kind: Kind
    unit: str = ""


NUMBER, DATETIME, CLOCK, BOOLEAN, CATEGORY, EMPTY = (
    Form(kind)
    for kind in (Kind.NUMBER, Kind.DATETIME, Kind.DURATION, Kind.BOOLEAN, Kind.CATEGORY, Kind.EMPTY)
)


class Example(NamedTuple):
    row: int
    """Within the batch."""
    text: str


@dataclass(slots=True)
class Parsed:
    readings: dict[str, Any]
    """The values under each style (a decimal mark or a date order), or under "" if all styles agree.

    A cell that only one style can read has that value in every reading.
    """
    styles: frozenset[str] = ANY_STYLE
    """The styles that can read every cell."""
    unlikely: frozenset[str] = frozenset()
    """Styles that could, but that people do not write so."""
    ambiguous: Example | None = None
    has_hundreds: bool = False
    """Whether cells like 950 stand among the ambiguous ones."""
    is_padded: bool = False
    """Whether numbers have leading zeros, as codes do."""
    is_too_long: bool = False
    """Whether whole numbers have more digits than any type keeps."""
    form: Form = EMPTY
    n_filled: int = 0
    n_levels: int = 0
    n_strays: int = 0
    strays: list[Example] = field(default_factory=list)
    """The first place of each of a few different cells that could not be read."""

    def values(self, style: str | None = None) -> Any:
        return self.readings[style] if style in self.readings else next(iter(self.readings.values()))


def from_readings(text: pa.Array, readings: dict[str, pa.Array]) -> Parsed:
    """Join the readings of `text` under several styles, each null where that style cannot read the cell."""
    merged = pc.coalesce(*readings.values())
    styles = frozenset(style for style, values in readings.items() if values.null_count == merged.null_count)
    filled = {style: pc.coalesce(values, merged) for style, values in readings.items()}
    for values in filled.values():
        if (differs := pc.not_equal(values, merged)).true_count:
            row = pc.index(differs, True).as_py()
            return Parsed(filled, styles, ambiguous=Example(row, text[row].as_py()))
    return Parsed({"": merged}, styles)
