"""A rule tree as one SQL CASE expression that gives the class that `predict` gives.

Parsers allow little nesting. At each fork the branch that would nest deepest therefore gets no WHEN: its own
WHENs follow in the same CASE. The nesting then grows with the logarithm of the leaves at most.
"""

import datetime
import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.report.outline import Branch, Outline, Test
from hedgerow.report.wording import threshold
from hedgerow.table.kinds import Kind
from hedgerow.table.schema import Schema

_INDENT = "  "
_MAX_SHIFT = 62


def case_expression(outline: Outline, schema: Schema, labels: list[Any]) -> str:
    """`labels` holds each node's class."""
    return _Writer(outline, schema, labels).write()


class _Writer:
    def __init__(self, outline: Outline, schema: Schema, labels: list[Any]) -> None:
        self._outline, self._schema = outline, schema
        self._results: dict[int, str] = {}
        """For the nodes of branches whose leaves all agree, their class."""
        self._nesting: dict[int, int] = {}
        for branch in reversed(list(outline.branches())):
            node, below = branch.node, [child.node for child in outline.children(branch)]
            results = set(map(self._results.get, below)) or {literal(labels[node])}
            if len(results) == 1 and (result := results.pop()):
                self._results[node], self._nesting[node] = result, 0
            else:
                *_, second, deepest = sorted(self._nesting[child] for child in below)
                self._nesting[node] = max(deepest, second + 1)

    def write(self) -> str:
        return self._expression(self._outline.root, "")

    def _expression(self, branch: Branch, indent: str) -> str:
        if branch.node in self._results:
            return self._results[branch.node]
        lines, inner = ["CASE"], indent + _INDENT
        while branch.node not in self._results:
            children = self._outline.children(branch)
            branch = max(children, key=lambda child: (self._nesting[child.node], child.test.takes_missing))
            lines += [
                f"{inner}WHEN {self._condition(child.test)} THEN {self._expression(child, inner)}"
                for child in children
                if child is not branch
            ]
        return "\n".join([*lines, f"{inner}ELSE {self._results[branch.node]}", f"{indent}END"])

    def _condition(self, test: Test) -> str:
        column = int(self._outline.bins.columns[test.feature])
        name = _quoted(self._schema.name_of(column), '"')
        if self._outline.is_category(test.feature):
            return self._in_levels(test, column, name)
        return self._in_range(test, column, name)

    def _in_levels(self, test: Test, column: int, name: str) -> str:
        """An unknown level goes with NULL, so that branch lists the levels of the others."""
        codes = test.among & ~test.codes if test.takes_missing else test.codes
        levels = (
            self._schema.level_sets[column].take(self._outline.levels_in(test.feature, codes)).to_pylist()
        )
        listed = ", ".join(map(literal, levels))
        if test.takes_missing:
            return f"{name} IS NULL OR {name} NOT IN ({listed})"
        return f"{name} = {listed}" if len(levels) == 1 else f"{name} IN ({listed})"

    def _in_range(self, test: Test, column: int, name: str) -> str:
        # NaN is a gap. SQLite stores it as NULL; DuckDB keeps it, and holds it greater than all numbers.
        may_be_nan = bool(self._schema.kinds[column] == Kind.NUMBER)
        as_float = f"CAST({name} AS DOUBLE PRECISION)"
        missing = f"{name} IS NULL" + f" OR {as_float} = 'NaN'" * may_be_nan
        if test.codes < 2:
            return missing
        above, up_to = self._outline.bounds(*test)
        if up_to is not None:
            return self._comparison(column, name, up_to, True) + f" OR {missing}" * test.takes_missing
        is_above = f"{name} IS NOT NULL" if above is None else self._comparison(column, name, above, False)
        if test.takes_missing:
            return f"{is_above} OR {name} IS NULL"
        return is_above + f" AND {as_float} <> 'NaN'" * may_be_nan

    def _comparison(self, column: int, name: str, edge: float, is_below: bool) -> str:
        kind, origin = self._schema.kinds[column], self._schema.origins.get(column, 0)
        value, sign = threshold(self._schema, column, edge), "<=" if is_below else ">"
        if kind == Kind.BOOLEAN:
            return f"{name} = {literal(not is_below)}"
        if kind == Kind.DATE:  # in SQLite a date is text, which may go on with 00:00:00
            return f"{name} {'<' if is_below else '>='} '{value + datetime.timedelta(days=1)}'"
        if kind == Kind.NUMBER and origin:
            return f"{name} - ({origin}) {sign} {_double(edge)}"
        return f"{name} {sign} {_bound(value)}"


def _bound(value: Any) -> str:
    """Times have every digit, so that they also compare rightly as text, which is how SQLite holds them."""
    if isinstance(value, datetime.datetime):
        return f"'{value.isoformat(' ', 'microseconds')}+00:00'"
    if isinstance(value, datetime.time):
        return f"'{value.isoformat('microseconds')}'"
    if isinstance(value, datetime.timedelta):
        return f"INTERVAL '{Decimal(value // value.resolution).scaleb(-6).normalize():f} seconds'"
    return _double(value) if isinstance(value, float) else str(value)


def _double(number: float) -> str:
    """A literal that is read as this very float64. Without an exponent, it would be a DECIMAL."""
    text = repr(number).removesuffix(".0")
    decimal, size = Fraction(text), abs(number) or 1
    # SQLite rounds twice, and misreads a decimal nearly halfway between two floats, such as 0.164118.
    # It is less exact still far from 1.
    safe_error = 0.498 if 1e-10 < size < 1e22 else 0.45 if size > 1e-280 else 0
    if abs(decimal - Fraction(number)) / Fraction(math.ulp(number)) < safe_error:
        return text if "e" in text else f"{text}e0"
    n_places = -int(Decimal(text).as_tuple().exponent)
    if 0 < n_places <= 22 and abs(decimal * 10**n_places) < 1 << 53:
        return f"({decimal * 10**n_places} / 1e{n_places})"
    fraction, exponent = math.frexp(number)
    n_whole, rest = divmod(abs(exponent - 53), _MAX_SHIFT)
    factors = [int(fraction * 2**53), 1 << rest, *[1 << _MAX_SHIFT] * n_whole]
    return f"(1e0 * {(' * ' if exponent > 53 else ' / ').join(map(str, factors))})"


def literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, np.timedelta64):
        return str(value)
    return _quoted(value.decode() if isinstance(value, bytes) else str(value), "'")


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise HedgerowError(
            f"SQL cannot hold the NUL character in {text!r}. Remove it from the table, and fit again."
        )
    return mark + text.replace(mark, mark * 2) + mark
