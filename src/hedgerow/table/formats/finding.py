"""From the paths that a user names to files: those in folders, and copies of pipes."""

import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.table.formats.files import File, format_by_name
from hedgerow.table.names import listed
from hedgerow.table.options import ReadOptions


def find_files(paths: Sequence[str | os.PathLike[str]], options: ReadOptions, stack: ExitStack) -> list[File]:
    """The files behind `paths`. A pipe can be read only once, so it gets a copy that `stack` removes."""
    files = []
    for given in paths:
        label, path = os.fspath(given), Path(given)
        try:
            if label == "-":
                files.append(File(_copied(sys.stdin.buffer, stack), "Standard input", options))
            elif path.is_dir():
                files += _files_in(path, options)
            elif path.is_file():
                files.append(File(path, label, options))
            else:
                with path.open("rb") as pipe:
                    files.append(File(_copied(pipe, stack), label, options))
        except OSError as error:
            raise HedgerowError(f"Cannot read {label}: {error.strerror or error}.") from None
    if not files:
        raise HedgerowError("No file was named. Name a file or a folder to read.")
    return files


def _copied(pipe: BinaryIO, stack: ExitStack) -> Path:
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hedgerow-")), "input")
    with copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _files_in(folder: Path, options: ReadOptions) -> list[File]:
    """In the order of their names, without hidden files, Spark's markers and Office's locks."""
    found = [
        path
        for path in sorted(folder.rglob("*"), key=_natural_order)
        if path.is_file() and not any(part[0] in "._~" for part in path.relative_to(folder).parts)
    ]
    tables = [path for path in found if format_by_name(path)] or found
    if others := sorted(str(path) for path in set(found).difference(tables)):
        message = f"Left out {listed(others)}, which by name hold no table. Name them to have them read."
        warnings.warn(message, HedgerowWarning, stacklevel=2)
    # Spark writes a file of no bytes for a partition of no rows.
    tables = [path for path in tables if path.stat().st_size or not path.name.startswith("part-")]
    if not tables:
        raise HedgerowError(f"The folder {folder} holds no file to read.")
    return [File(path, str(path), options, _partition_of(path.relative_to(folder))) for path in tables]


def _partition_of(path: Path) -> dict[str, str]:
    pairs = (unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _natural_order(path: Path) -> list[Any]:
    """part-2 comes before part-10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", str(path)))]
