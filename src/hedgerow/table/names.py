"""Finding columns by name, as people retype names: in another letter case, or with other spacing."""

import difflib
import unicodedata
from collections.abc import Sequence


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


def listed(names: Sequence[object], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more


def suggestion(name: str, names: Sequence[str]) -> str:
    """A sentence that points from a name that was not found to those that exist."""
    by_folded = {folded(other): other for other in names}
    near = difflib.get_close_matches(folded(name), by_folded, n=1)
    return f"Did you mean {by_folded[near[0]]!r}?" if near else f"The columns are {listed(names)}."
