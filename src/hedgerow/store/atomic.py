"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hedgerow.errors import HedgerowError


@contextmanager
def replacing(path: str | os.PathLike[str], mode: int | None = None) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if the block ends without an error.

    The file keeps its permissions, unless `mode` gives others.
    """
    check_destination(path)
    destination = Path(os.path.realpath(path))  # write through a link, as `open` would
    try:
        # A folder of its own, since some writers put temporary files beside theirs.
        with tempfile.TemporaryDirectory(prefix=".hedgerow-", dir=destination.parent) as folder:
            draft = Path(folder, destination.name)
            draft.touch()
            if mode is None:
                mode = (destination if destination.exists() else draft).stat().st_mode
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(destination)
    except OSError as error:
        raise HedgerowError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_destination(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or is one of `inputs`."""
    destination = Path(path)
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise HedgerowError(f"Cannot write {path}: there is no folder {folder}.")
    if destination.exists():
        if not destination.is_file():
            raise HedgerowError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        if any(os.path.exists(name) and destination.samefile(name) for name in (*inputs, "/dev/stdin")):
            raise HedgerowError(f"Cannot write {path}: it is also an input. Choose another name.")
    if not os.access(folder, os.W_OK) or (destination.exists() and not os.access(destination, os.W_OK)):
        raise HedgerowError(f"Cannot write {path}: permission denied.")
