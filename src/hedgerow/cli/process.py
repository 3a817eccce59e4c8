"""How a command ends when it does not succeed: in one line, and leaving nothing behind."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import typer

from hedgerow.cli.terminal import printable
from hedgerow.errors import HedgerowError, HedgerowWarning

_OWN_FAULT = 70
_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


def plain_failures(command: Callable[..., None]) -> Callable[..., None]:
    """Show the command's warnings and errors as single lines on standard error."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        said: set[str] = set()

        def say(kind: str, message: object) -> None:
            if (line := f"{kind}: {printable(message)}") not in said:
                said.add(line)
                print(line, file=sys.stderr)

        try:
            with warnings.catch_warnings(action="always", category=HedgerowWarning):
                warnings.showwarning = lambda message, *_, **__: say("Warning", message)
                command(**arguments)
            sys.stdout.flush()
            return
        except BrokenPipeError:
            _abandon_output()
            raise typer.Exit(_CLOSED_PIPE) from None
        except HedgerowError as error:
            say("Error", error)
        except MemoryError:
            say("Error", "Out of memory. Use fewer trees or fewer rows.")
        except OSError as error:
            _abandon_output()
            say(
                "Error", f"{error.filename}: {error.strerror}." if error.filename else error.strerror or error
            )
        raise typer.Exit(1)

    return run


@contextmanager
def last_resort() -> Iterator[None]:
    """One line even for a fault of ours, unless Python is in development mode."""
    try:
        yield
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(
            f"Error: a fault in Hedgerow ({type(error).__name__}: {printable(error)}). "
            "Please report it, with what the same command prints when PYTHONDEVMODE=1 is set.",
            file=sys.stderr,
        )
        sys.exit(_OWN_FAULT)


def _abandon_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def exit_on_signals() -> None:
    """Make Ctrl-C and `kill` remove temporary folders and end the process at once.

    KeyboardInterrupt would wait for the compiler or a library call to return, so a thread of its own
    hears the signal. Temporary folders and the progress bar have exit functions, which it runs.
    """
    heard, told = socket.socketpair()
    tidied = threading.Event()

    def listen() -> None:
        number = heard.recv(1)[0]
        try:
            atexit._run_exitfuncs()
        finally:
            tidied.set()
            time.sleep(0.2)  # for `die`, which runs only when the main thread is free
            os._exit(128 + number)

    def die(number: int, _: object) -> None:
        """A shell's loop stops only if the signal itself ends the command."""
        tidied.wait()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, die)
    threading.Thread(target=listen, name="hedgerow-signals", daemon=True).start()
