"""How many rows a site holds. In a folder that grows, only new and changed files are read."""

from contextlib import ExitStack
from pathlib import Path

from hedgerow.table.formats.files import File
from hedgerow.table.formats.finding import find_files
from hedgerow.table.formats.part import Expected
from hedgerow.table.options import ReadOptions
from hedgerow.table.walking import Opened, walk


class RowCounter:
    def __init__(self, paths: list[Path], options: ReadOptions) -> None:
        self._paths, self._options = paths, options
        self._known: dict[tuple[Path, int, int], int] = {}

    def count(self) -> int:
        known, counted = self._known, {}
        with ExitStack() as stack:
            for file in find_files(self._paths, self._options, stack):
                status = file.path.stat()
                stamp = (file.path, status.st_size, status.st_mtime_ns)
                if stamp not in known:
                    known[stamp] = _rows_in(file)
                counted[stamp] = known[stamp]
        self._known = counted
        return sum(counted.values())


def _rows_in(file: File) -> int:
    batches = walk(iter([(Opened(file, Expected()), lambda cells: None)]), warn=False)
    return sum(len(batch.rows) for batch in batches)
