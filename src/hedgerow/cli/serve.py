"""`hedgerow serve`, and what the commands that keep running share."""

import atexit
import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hedgerow.cli.options import Model, option_group
from hedgerow.cli.terminal import printable

if TYPE_CHECKING:
    from hedgerow.fleet.addresses import Listener

Host = Annotated[str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs TLS.")]
Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="The port, or 0 for any that is free.")]
Certificate = Annotated[Path | None, Option("--tls-cert", metavar="FILE", help="A PEM certificate chain.")]
Key = Annotated[Path | None, Option("--tls-key", metavar="FILE", help="Its private key.")]
Authority = Annotated[
    Path | None,
    Option(
        "--ca", metavar="FILE", envvar="HEDGEROW_CA", help="PEM certificates by which to trust the cloud."
    ),
]
CallersToken = Annotated[
    Path | None, Option(metavar="FILE", help="A file with the token that callers must send.")
]


def _listener(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    certificate: Certificate = None,
    key: Key = None,
    token_file: CallersToken = None,
) -> Listener:
    from hedgerow.fleet.addresses import Listener, read_token

    listener = Listener(host, port, certificate, key, read_token(token_file) if token_file else None)
    listener.check()  # before the slow imports
    return listener


serves = option_group("listener", _listener)


@serves
def serve(listener: Listener, model_file: Model) -> None:
    """Answer requests for predictions over HTTP."""
    from hedgerow.fleet.serving.app import serving
    from hedgerow.fleet.serving.served import Served, Slot
    from hedgerow.store.model_file import read_classifier

    with until_stopped() as stack:
        slot = Slot(model_file.stem, Served(read_classifier(model_file)[0], "1"))
        url = stack.enter_context(serving(slot, listener))
        print(f"Serving {printable(slot.name)} at {url}", flush=True)
        print(f"POST records to {url}/predict. The routes are described at {url}/docs.", flush=True)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        kind = "" if record.levelno == logging.INFO else f"{record.levelname.title()}: "
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {kind}{printable(record.getMessage())}"


@contextmanager
def until_stopped(waits: bool = True) -> Iterator[ExitStack]:
    """What the block puts on the stack keeps running, with a log on standard error, until Ctrl-C or kill."""
    handler, log = logging.StreamHandler(), logging.getLogger("hedgerow.fleet")
    handler.setFormatter(_OneLine())
    with ExitStack() as stack:
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        atexit.register(stack.close)
        yield stack
        if waits:
            threading.Event().wait()
