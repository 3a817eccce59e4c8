"""A branch's test in words: the user's column names, levels and units."""

import datetime
from typing import Any

from hedgerow.report.outline import Outline, Test
from hedgerow.table.kinds import Kind
from hedgerow.table.schema import Schema


def plain(value: object) -> str:
    """A name or a label as it is, unless that would be invisible or steer a terminal."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def threshold(schema: Schema, column: int, edge: float) -> Any:
    """The greatest value of the column's kind that lies below `edge`, or on it."""
    try:
        return schema.user_value(column, edge)
    except OverflowError:  # a date outside the years 1 to 9999
        return datetime.datetime.max if edge > 0 else datetime.datetime.min


class Wording:
    def __init__(self, outline: Outline, schema: Schema) -> None:
        self._outline, self._schema = outline, schema
        self._columns = columns = outline.bins.columns.tolist()
        self._names = [plain(schema.name_of(column)) for column in columns]
        self._is_boolean = (schema.kinds[columns] == int(Kind.BOOLEAN)).tolist()
        self._alone: dict[Test, str] = {}
        self._edges: dict[tuple[int, float], str] = {}

    def alone(self, test: Test) -> str:
        """The test together with all those of its feature above it."""
        if test not in self._alone:
            self._alone[test] = self.in_tree(test._replace(among=self._outline.all_codes(test.feature)))
        return self._alone[test]

    def in_tree(self, test: Test) -> str:
        """What the test adds to those above it."""
        column, name = self._columns[test.feature], self._names[test.feature]
        if test.codes < 2:
            return f"{name} is missing"
        say = self._say_levels if self._outline.is_category(test.feature) else self._say_range
        return say(test, column, name) + " (or missing)" * test.takes_missing

    def _say_levels(self, test: Test, column: int, name: str) -> str:
        inside = self._outline.levels_in(test.feature, test.codes & ~1)
        outside = self._outline.levels_in(test.feature, test.among & ~test.codes)
        if len(outside) == 0 and len(inside) > 1:
            return f"{name} is not missing"
        is_listed = len(inside) <= max(len(outside), 1 if test.takes_missing else 3)
        levels = self._schema.level_sets[column].take(inside if is_listed else outside).to_pylist()
        if len(levels) == 1:
            return f"{name} {'=' if is_listed else '!='} {levels[0]!r}"
        return f"{name} {'in' if is_listed else 'not in'} {{{', '.join(map(repr, levels))}}}"

    def _say_range(self, test: Test, column: int, name: str) -> str:
        above, up_to = self._outline.bounds(*test)
        if above is None and up_to is None:
            return f"{name} is not missing"
        if self._is_boolean[test.feature]:
            return f"{name} is {'true' if up_to is None else 'false'}"
        low, high = self._say_edge(column, above), self._say_edge(column, up_to)
        if not high:
            return f"{name} > {low}"
        return f"{low} < {name} <= {high}" if low else f"{name} <= {high}"

    def _say_edge(self, column: int, edge: float | None) -> str:
        if edge is None:
            return ""
        if (column, edge) not in self._edges:
            self._edges[column, edge] = _shown(threshold(self._schema, column, edge))
        return self._edges[column, edge]


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta) and value < datetime.timedelta(0):
        return f"-{-value}"
    return str(value)
