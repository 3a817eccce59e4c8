"""PySpark's daemon, whose workers start sooner, and end in silence when Spark lets them go."""

import sys
from pathlib import Path
from typing import Any


def _is_zip_of_installed(entry: str) -> bool:
    """Spark puts first the zips that pip's PySpark holds of itself, which every start compiles again."""
    folders = Path(entry).parents
    is_sparks = Path(entry).match("pyspark/python/lib/*.zip")
    return is_sparks and any(Path(other) == folders[3] for other in sys.path)


def main() -> None:
    sys.path[:] = [entry for entry in sys.path if not _is_zip_of_installed(entry)]
    from pyspark import daemon

    serve = daemon.worker

    def serve_until_closed(*arguments: Any) -> int:
        try:
            return serve(*arguments)
        except BrokenPipeError:  # a worker answers the end of its input with an error, on a closed socket
            return 1

    daemon.worker = serve_until_closed  # type: ignore[assignment]
    daemon.manager()


if __name__ == "__main__":
    main()
