"""Guessing what a batch of cells holds, and parsing it as that."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.runtime.threads import spans
from hedgerow.table.frames import plain_column
from hedgerow.table.kinds import Kind, as_text, kind_of_type
from hedgerow.table.text import dates, numbers
from hedgerow.table.text.marks import NUMBER_GAPS, SPACES, without_gaps
from hedgerow.table.text.parsed import (
    BOOLEAN,
    CATEGORY,
    CLOCK,
    DATETIME,
    EMPTY,
    NUMBER,
    Example,
    Form,
    Parsed,
)

MOST_STRAYS_KEPT = 8
_SAMPLE_CELLS = 100
_COLUMNS_TOGETHER = 64
_PLAIN_NUMBERS = re.compile(r"-?[0-9]++(?:\.[0-9]++)?+(?:,-?[0-9]++(?:\.[0-9]++)?+)*+")
_TRUTHS = {"true": True, "false": False}
# A model that was trained on booleans also takes these.
_MORE_TRUTHS = dict.fromkeys(["yes", "y", "t", "1", "1.0"], True) | dict.fromkeys(
    ["no", "n", "f", "0", "0.0"], False
)
_STRING, _NUMERIC_TYPES = pa.string(), (pa.float64(), pa.int64())


def looks_like_value(cell: str) -> bool:
    """Whether a cell is a number, date, time or boolean, and so not the name of a column."""
    is_number = numbers.looks_like_number(cell) and (
        " " in cell or not (cell[0].isdigit() and cell[-1].isalpha())
    )
    return is_number or dates.looks_like_date(cell) or dates.looks_like_time(cell) or _is_truth(cell)


def _is_truth(cell: str) -> bool:
    return cell.lower() in _TRUTHS


def are_mostly_values(cells: list[str]) -> bool:
    majority = len(cells) // 2 + 1
    # One search over a majority of the cells settles the usual column.
    if _PLAIN_NUMBERS.fullmatch(joined := ",".join(cells[:majority])) and joined.count(",") < majority:
        return True
    return _count(looks_like_value, Counter(cells)) >= majority


def _count(test: Callable[[str], bool], cells: Counter[str]) -> int:
    return sum(map(cells.__getitem__, filter(test, cells)))


def text_of(cells: pa.Array, name: str) -> pa.Array:
    """Any column as the text that a CSV file would hold."""
    return cells if cells.type == _STRING else as_text(plain_column(cells, name)).cast(_STRING)


def parse(cells: pa.Array, name: str, form: Form | None, marks: Sequence[str]) -> Parsed:
    """`cells` as `form`, or as what most of them look like. `marks` are the user's own for missing."""
    is_numeric = form is None or form.kind == Kind.NUMBER
    if is_numeric and cells.type in _NUMERIC_TYPES:
        return _finished(numbers.typed_numbers(cells), form or NUMBER, marks)
    text = text_of(cells, name)
    if form == CATEGORY:
        return _levels(text)
    starts_plainly = _starts_plainly(text)
    if (
        is_numeric
        and starts_plainly
        and text.null_count < len(text)
        and (parsed := numbers.plain_numbers(text))
    ):
        return _finished(parsed, form or NUMBER, marks)
    guess = _guess(text, marks) if form is None and not starts_plainly else None
    if guess == CATEGORY:
        return _levels(text)
    filled = without_gaps(text, NUMBER_GAPS, marks)
    if filled.null_count == len(filled):
        # Other batches will show whether None is a gap here or a level.
        return Parsed({"": pa.nulls(len(text))}) if form else replace(_levels(text), n_filled=0)
    if is_numeric and _starts_plainly(filled) and (parsed := numbers.plain_numbers(filled)):
        return _finished(parsed, form or NUMBER, marks)
    if form is None:  # without its gaps, the column gives a fuller sample
        form = guess if guess and not filled.null_count else _guess(filled.drop_null(), marks)
    if form == CATEGORY:
        return _levels(text)
    parsed = _parse_as(filled, form)
    _note_strays(parsed, filled)
    return _finished(parsed, form, marks)


def parse_together(columns: list[pa.Array], marks: Sequence[str]) -> list[Parsed | None]:
    """What `parse` gives without a form, for those of many short columns that are plainly numbers.

    Column by column, the calls would cost more than the cells.
    """
    found: list[Parsed | None] = [None] * len(columns)
    hopeful = [at for at, cells in enumerate(columns) if cells.type == _STRING and _starts_plainly(cells)]
    for group in (hopeful[some] for some in spans(len(hopeful), _COLUMNS_TOGETHER)):
        for at, parsed in zip(group, numbers.plain_columns([columns[at] for at in group]), strict=True):
            found[at] = parsed and _finished(parsed, NUMBER, marks)
    return found


def _starts_plainly(text: pa.Array) -> bool:
    """A cast that fails is slow, and the first cell mostly foretells it."""
    try:
        float(text[0].as_py() or "0")
    except ValueError:
        return False
    return True


def _levels(text: pa.Array) -> Parsed:
    encoded = text.dictionary_encode()
    n_filled = len(text) - text.null_count
    return Parsed({"": encoded}, form=CATEGORY, n_filled=n_filled, n_levels=len(encoded.dictionary))


def _guess(text: pa.Array, marks: Sequence[str]) -> Form:
    if len(text) > _SAMPLE_CELLS:
        text = text.take(np.arange(_SAMPLE_CELLS) * (len(text) - 1) // (_SAMPLE_CELLS - 1))
    trimmed = [cell.strip(SPACES) for cell in text.to_pylist() if cell]
    cells = Counter([cell for cell in trimmed if cell not in NUMBER_GAPS and cell not in marks])
    if not cells:
        return EMPTY
    form, n_like = _commonest_form(cells)
    if 2 * n_like > cells.total():
        return form
    # One word may fill most rows of a column that is otherwise numbers.
    form, n_like = _commonest_form(Counter(list(cells))) if n_like else (form, 0)
    return form if n_like > 0.75 * len(cells) else CATEGORY


def _commonest_form(cells: Counter[str]) -> tuple[Form, int]:
    unit, n_numbers = numbers.find_unit(cells)
    if 2 * n_numbers > cells.total():
        return Form(Kind.NUMBER, unit), n_numbers
    counts = {
        Form(Kind.NUMBER, unit): n_numbers,
        DATETIME: _count(dates.looks_like_date, cells),
        CLOCK: _count(dates.looks_like_time, cells),
        BOOLEAN: _count(_is_truth, cells),
    }
    return max(counts.items(), key=lambda pair: pair[1])


def _parse_as(text: pa.Array, form: Form) -> Parsed:
    if form.kind == Kind.NUMBER:
        return numbers.parse_numbers(text, form.unit)
    if form == BOOLEAN:
        truths = _TRUTHS | _MORE_TRUTHS
        found = pc.index_in(pc.utf8_lower(text), pa.array(list(truths)))
        return Parsed({"": pa.array(list(truths.values())).take(found)})
    return dates.parse_dates(text) if form == DATETIME else dates.parse_times(text)


def _note_strays(parsed: Parsed, text: pa.Array) -> None:
    parsed.n_strays = parsed.values().null_count - text.null_count
    if parsed.n_strays:
        words = text.filter(pc.and_(parsed.values().is_null(), text.is_valid())).unique()
        parsed.strays = [
            Example(pc.index(text, word).as_py(), word.as_py()) for word in words[:MOST_STRAYS_KEPT]
        ]


def _finished(parsed: Parsed, form: Form, marks: Sequence[str]) -> Parsed:
    if marks and form.kind == Kind.NUMBER:
        parsed.readings = {style: without_marked(values, marks) for style, values in parsed.readings.items()}
    values = parsed.values()
    parsed.n_filled = len(values) - values.null_count + parsed.n_strays
    parsed.form = form if parsed.n_filled else EMPTY
    return parsed


def without_marked(values: pa.Array, marks: Sequence[str]) -> pa.Array:
    """Null for the user's marks in a column that has its type. -999 also stands for -999.0."""
    if marks and kind_of_type(values.type) == Kind.CATEGORY:
        return pc.if_else(pc.is_in(as_text(values), pa.array(marks, pa.large_string())), None, values)
    if not marks or kind_of_type(values.type) not in (Kind.NUMBER, Kind.INTEGER):
        return values
    marked = _numbers_among(tuple(marks))
    return pc.if_else(pc.is_in(values.cast(pa.float64(), safe=False), marked), None, values)


@lru_cache(maxsize=64)
def _numbers_among(marks: tuple[str, ...]) -> pa.Array:
    found = numbers.parse_numbers(pa.array(marks, _STRING), "").values(".")
    return found.drop_null().cast(pa.float64(), safe=False)
