"""Ctrl-C during a fit."""

import logging
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pyspark import SparkContext


@contextmanager
def interruptible(context: SparkContext) -> Iterator[None]:
    """Ctrl-C cancels the jobs that this block began, and no others.

    PySpark's own handler calls Java on the connection that it interrupted. That fails, and the job runs on.
    """
    tag, handler = f"hedgerow-{uuid.uuid4()}", signal.getsignal(signal.SIGINT)
    is_pysparks = getattr(handler, "__module__", "").startswith("pyspark")
    with ExitStack() as undo:
        if is_pysparks and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGINT, handler)
        for log in (logging.root, logging.getLogger("py4j.clientserver")):
            log.addFilter(_is_no_interrupt)
            undo.callback(log.removeFilter, _is_no_interrupt)
        context.addJobTag(tag)
        undo.callback(context.removeJobTag, tag)
        try:
            yield
        except KeyboardInterrupt:
            context.cancelJobsWithTag(tag)
            raise


def _is_no_interrupt(record: logging.LogRecord) -> bool:
    """Py4J logs a traceback for one, and for whatever fails as it closes the connection."""
    error = record.exc_info[1] if record.exc_info else None
    return error is None or KeyboardInterrupt not in (type(error), type(error.__context__))
