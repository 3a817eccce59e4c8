"""Signs that a column is not what it seems: it gives the target away, or holds codes among its numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgerow.report.page.curves import FEWEST_ROWS
from hedgerow.report.reasons import shown_value
from hedgerow.runtime.threads import spans
from hedgerow.scoring.folds import copies
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.kinds import Kind
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_COLUMNS_AT_ONCE = 64
_LEAK_ROWS = 20_000
_LEAK_STRENGTH = 0.85
_FEWEST_CHANGES = 10
_MOST_CODES, _FEWEST_ORDINARY = 3, 5


class Leak(NamedTuple):
    column: str
    agreement: float
    """How often two rows that are neighbours in this column have the same class."""
    chance: float


class Sentinel(NamedTuple):
    column: str
    codes: list[str]
    share: float


def leaks(schema: Schema, values: Values, truth: np.ndarray, columns: list[int]) -> list[Leak]:
    """The columns that, once sorted, leave the classes in a few runs. Strongest first."""
    rows = np.random.default_rng(0).permutation(values.n_rows)[:_LEAK_ROWS]  # which also shuffles ties
    # A row and its copy are neighbours in every column.
    rows = rows[np.sort(np.unique(copies(values.take(rows), schema.features), return_index=True)[1])]
    values, truth = values.take(rows), truth[rows]
    shares = np.unique(truth, return_counts=True)[1] / len(truth)
    chance, fewest = float(shares @ shares), len(shares) - 1
    avoidable = (1 - chance) * len(truth) - fewest
    found = []
    for column, cells in _each(values, columns if avoidable >= _FEWEST_CHANGES else []):
        ordered = truth[np.argsort(cells, kind="stable")]
        changes = np.count_nonzero(ordered[1:] != ordered[:-1])
        if 1 - (changes - fewest) / avoidable >= _LEAK_STRENGTH:
            found.append(Leak(schema.name_of(column), 1 - int(changes) / (len(truth) - 1), chance))
    return sorted(found, key=lambda leak: -leak.agreement)


def sentinels(schema: Schema, values: Values, columns: list[int]) -> Iterator[Sentinel]:
    for column, cells in _each(values, columns):
        if schema.kinds[column] in (Kind.NUMBER, Kind.INTEGER):
            distinct, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
            if counts.max(initial=0) < FEWEST_ROWS:
                continue
            with np.errstate(over="ignore"):
                is_code = _codes_at_top(distinct, counts) | _codes_at_top(-distinct[::-1], counts[::-1])[::-1]
            if (
                len(distinct) > 2 * _FEWEST_ORDINARY
                and distinct[0] < 0 <= distinct[1]
                and distinct[0] % 1 == 0
            ):
                # The one negative value, unless it is just the thin end of a scale.
                is_code[0] |= counts[0] >= FEWEST_ROWS and counts[0] > counts[1:3].min()
            if (is_shown := is_code & (counts > 1)).any():
                codes = [shown_value(schema, column, value) for value in distinct[is_shown].tolist()]
                yield Sentinel(schema.name_of(column), codes, float(counts[is_code].sum() / len(cells)))


def _codes_at_top(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A few whole numbers that stand far above the rest, and are all nines or oddly common."""
    is_code = np.zeros(len(distinct), np.bool_)
    for first in range(max(len(distinct) - _MOST_CODES, _FEWEST_ORDINARY), len(distinct)):
        codes, most = distinct[first:], counts[first:].max()
        reach = distinct[first - 1] - distinct[min(_MOST_CODES, first - _FEWEST_ORDINARY)]
        is_nines = abs(codes[0]) > 9 and set(f"{abs(codes[0]):.0f}") == {"9"}
        gap = codes[0] - distinct[first - 1]
        stands_out = gap > 0.1 * reach + 1 if is_nines else gap > 1.5 * reach and most > 2 * counts[first - 1]
        if stands_out and most >= FEWEST_ROWS and not np.any(codes % 1):
            is_code[first:] = True
            break
    return is_code & (distinct != 0)  # a zero far from the rest is mostly a true "none"


def _each(values: Values, columns: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Several are read at once, since each read of a sparse table passes over all of it."""
    for some in spans(len(columns), _COLUMNS_AT_ONCE):
        yield from zip(columns[some], values.block(ALL_ROWS, np.array(columns[some])).T, strict=True)
