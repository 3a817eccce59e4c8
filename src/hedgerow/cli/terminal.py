"""Text, tables and the progress bar. Users' names and labels are shown as text, never obeyed as markup."""

import atexit
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from hedgerow.runtime.progress import reporting_to

_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def printable(value: object) -> str:
    """One line, free of the characters that steer a terminal or that its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return str(value).translate(_CONTROLS).encode(encoding, "backslashreplace").decode(encoding)


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}" + ("" if number == 1 else "es" if thing.endswith("s") else "s")


def file_size(n_bytes: int) -> str:
    unit, size = ("GB", 1e9) if n_bytes >= 1e9 else ("MB", 1e6) if n_bytes >= 1e6 else ("kB", 1e3)
    return f"{n_bytes / size:.1f} {unit}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], alignment: str) -> None:
    """`alignment` has a `<` or `>` for each column. Lines are never wrapped or cut."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in lines:
        cells = (
            f"{cell:{side}{width - cell_len(cell) + len(cell)}}"
            for cell, side, width in zip(line, alignment, widths, strict=True)
        )
        print("  " + "  ".join(cells).rstrip())


@contextmanager
def progress_bar(title: str, wanted: bool = True) -> Iterator[None]:
    """Show the stages reported inside the block on one line, if standard error is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(title, total=None)

    def show(stage: str, done: int, total: int) -> None:
        description = title if title.startswith(stage) else f"{title}: {stage.lower()}"
        bar.update(task, description=description, completed=min(done, total * 0.999), total=total)

    atexit.register(bar.stop)  # gives the cursor back after Ctrl-C
    try:
        with bar, reporting_to(show):
            yield
    finally:
        atexit.unregister(bar.stop)
