"""Finding columns by name, as people retype names: in another letter case, or with other spacing."""

import difflib
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError

_MOST_LISTED = 8


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def find_names(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The position in `names` of each wanted name, or -1. A loose match counts if it is the only one."""
    exact = {name: position for position, name in enumerate(names)}
    positions = [exact.get(name, -1) for name in wanted]
    if -1 not in positions:
        return positions
    loose: dict[str, int] = {}
    for position in set(range(len(names))).difference(positions):
        key = folded(names[position])
        loose[key] = -1 if key in loose else position
    return [
        position if position >= 0 else loose.pop(folded(name), -1)
        for name, position in zip(wanted, positions, strict=True)
    ]


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(repr(name) for name in names[:_MOST_LISTED]) + more


def suggestion(name: str, names: Sequence[str]) -> str:
    """A sentence that points from a name that was not found to those that exist."""
    by_folded = {folded(other): other for other in names}
    near = difflib.get_close_matches(folded(name), by_folded, n=1)
    return f"Did you mean {by_folded[near[0]]!r}?" if near else f"The columns are {listed(names)}."


def positions_of(columns: Any, names: list[str] | None, n_columns: int, holder: str) -> list[int]:
    """The distinct positions of the columns that a user gave by name or by position."""
    positions = []
    for column in [columns] if isinstance(columns, str) or not np.iterable(columns) else columns:
        if isinstance(column, str):
            known = names or [f"x{position}" for position in range(n_columns)]
            if (position := find_names([column], known)[0]) < 0:
                raise HedgerowError(
                    f"{holder} names {str(column)!r}, which is not a column. {suggestion(column, known)}"
                )
        elif (
            isinstance(column, int | np.integer) and not isinstance(column, bool) and 0 <= column < n_columns
        ):
            position = int(column)
        else:
            raise HedgerowError(
                f"{holder} holds {column!r}. Give a column's name, or its position from 0 to {n_columns - 1}."
            )
        positions.append(position)
    return list(dict.fromkeys(positions))
