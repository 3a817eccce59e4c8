"""One JSON object a line, or one array of objects. Nested objects become columns named `outer.inner`."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from hedgerow.errors import HedgerowError
from hedgerow.table.formats.files import count_lines
from hedgerow.table.formats.part import Cells, Expected, Part, one_array


class JsonLines(Part):
    separator = ","  # numbers in its strings are written as in a comma-separated file

    def _read_names(self, expected: Expected) -> None:
        # A key may first appear on the last line.
        names: dict[str, None] = {}
        for block, lines_before in self._blocks():
            names.update(dict.fromkeys(self._parse(block, lines_before)[0]))
            self._check_width(len(names))
        if not names:
            raise self.file.empty()
        outer = {name.rpartition(".")[0] for name in names}
        self.names = [name for name in names if not (name in outer and self._is_only_null(name))]

    def _is_only_null(self, name: str) -> bool:
        found = (self._parse(*block)[0].get(name) for block in self._blocks())
        return all(column is None or column.null_count == len(column) for column in found)

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        with self.file.utf8(64) as (start, read):
            if is_array := start.lstrip().startswith(b"["):
                rows = self._load(self.file.decode(start + read(-1)), 0)
        if is_array:
            yield "".join(json.dumps(row) + "\n" for row in rows).encode(), 0
        else:
            yield from ((block, lines_before) for block, lines_before, _ in self.file.blocks())

    def batches(self) -> Iterator[Callable[[], Cells]]:
        return (partial(self._cells, *block) for block in self._blocks())

    def _cells(self, block: bytes, lines_before: int) -> Cells:
        found, rows = self._parse(block, lines_before)
        nothing = pa.nulls(len(rows), pa.string())
        return Cells([found.get(name, nothing) for name in self.names], rows + lines_before + 1)

    def _parse(self, block: bytes, lines_before: int) -> tuple[dict[str, pa.Array], np.ndarray]:
        """Arrow is quick, but takes only keys whose values have one type."""
        text = self.file.decode(block)
        try:
            table = _read_with_arrow(block)
        except pa.ArrowException:
            return self._parse_as_text(text, lines_before)
        has_lists = any(map(pa.types.is_nested, table.schema.types))
        if has_lists or table.num_rows != count_lines(block.rstrip()) + 1 or not table.num_columns:
            return self._parse_as_text(text, lines_before)
        columns = dict(zip(table.column_names, map(one_array, table.columns), strict=True))
        return columns, np.arange(len(table))

    def _parse_as_text(self, text: str, lines_before: int) -> tuple[dict[str, pa.Array], np.ndarray]:
        rows = {}
        for number, line in enumerate(text.split("\n")):
            if line.strip():
                row = self._load(line, lines_before + number)
                if not isinstance(row, dict):
                    raise HedgerowError(
                        f"{self.file.label}, row {lines_before + number + 1:,} is not a JSON object. "
                        'Write each row as {"column": value, ...} on a line of its own.'
                    )
                rows[number] = dict(_flat(row))
        names = dict.fromkeys(name for row in rows.values() for name in row)
        self._check_width(len(names))
        columns = {name: _column([row.get(name) for row in rows.values()]) for name in names}
        return columns, np.array(list(rows), int)

    def _load(self, text: str, lines_before: int) -> Any:
        try:
            return json.loads(text, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            row = lines_before + getattr(error, "lineno", 1)
            raise HedgerowError(
                f"{self.file.label}, row {row:,} is not valid JSON ({getattr(error, 'msg', error)}). "
                "Write one object a line, or export the file again if it is cut off."
            ) from None


def _read_with_arrow(block: bytes) -> pa.Table:
    def read(schema: pa.Schema | None) -> pa.Table:
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        return pyarrow.json.read_json(
            pa.BufferReader(block), whole, pyarrow.json.ParseOptions(explicit_schema=schema)
        )

    table = read(None)
    if dates := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
        table = read(pa.schema(dates)).select(table.column_names)  # text stays as it was typed
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} is there twice")
    return row


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield (prefix + key).encode(errors="replace").decode(), value  # JSON allows half a surrogate pair


def _column(values: list[Any]) -> pa.Array:
    """As a CSV file would hold them. A list is one cell of text."""
    texts = (value if isinstance(value, str | None) else json.dumps(value) for value in values)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
