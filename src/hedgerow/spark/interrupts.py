"""Ctrl-C during a fit."""

import logging
import signal
import threading
import traceback
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from pyspark import SparkContext


@contextmanager
def interruptible(context: SparkContext) -> Iterator[None]:
    """Ctrl-C cancels the jobs that this block began, and no others.

    Py4J answers an interrupt in a call to Java by closing every thread's connection. So such a call is left
    to end by itself, while another thread cancels its job. A second Ctrl-C does not wait.
    """
    tag, handler, has_ended = f"hedgerow-{uuid.uuid4()}", signal.getsignal(signal.SIGINT), threading.Event()

    def cancel_until_the_end() -> None:
        while not has_ended.wait(0.05):  # the job may be yet to begin
            context.cancelJobsWithTag(tag)

    canceller = threading.Thread(target=cancel_until_the_end, daemon=True)

    def on_interrupt(_: int, frame: FrameType | None) -> None:
        if canceller.is_alive() or not _is_calling_java(frame):
            raise KeyboardInterrupt
        canceller.start()

    def end() -> None:
        has_ended.set()
        if canceller.ident is not None:
            canceller.join()
            raise KeyboardInterrupt from None

    is_usual = handler is signal.default_int_handler or getattr(handler, "__module__", "").startswith(
        "pyspark"
    )
    with ExitStack() as undo:
        undo.callback(end)
        if is_usual and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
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


def _is_calling_java(frame: FrameType | None) -> bool:
    callers = traceback.walk_stack(frame)
    return any(caller.f_globals.get("__name__", "").startswith("py4j.") for caller, _ in callers)


def _is_no_interrupt(record: logging.LogRecord) -> bool:
    """Py4J logs a traceback for one, and for whatever fails as it closes the connection."""
    error = record.exc_info[1] if record.exc_info else None
    return error is None or KeyboardInterrupt not in (type(error), type(error.__context__))
