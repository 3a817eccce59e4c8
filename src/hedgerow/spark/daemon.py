"""PySpark's daemon, whose workers end in silence when Spark lets them go.

A worker answers the end of its input with an error. On a Unix socket that write fails, with a traceback.
"""

from typing import Any

from pyspark import daemon

_serve = daemon.worker


def _serve_until_closed(*arguments: Any) -> int:
    try:
        return _serve(*arguments)
    except BrokenPipeError:
        return 1


if __name__ == "__main__":
    daemon.worker = _serve_until_closed  # type: ignore[assignment]
    daemon.manager()
