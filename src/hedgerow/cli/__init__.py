"""The `hedgerow` command. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from hedgerow.cli.cloud import cloud
from hedgerow.cli.edge import edge
from hedgerow.cli.explain import explain
from hedgerow.cli.export import export
from hedgerow.cli.fit import fit
from hedgerow.cli.granules import granules
from hedgerow.cli.imports import spare_unused_imports
from hedgerow.cli.predict import evaluate, predict
from hedgerow.cli.process import exit_on_signals, last_resort, plain_failures
from hedgerow.cli.rules import rules
from hedgerow.cli.select import select
from hedgerow.cli.serve import serve

COMMANDS: list[Callable[..., None]] = [
    fit,
    predict,
    evaluate,
    explain,
    export,
    granules,
    select,
    rules,
    serve,
]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command(no_args_is_help=True)(plain_failures(command))
app.add_typer(cloud, name="cloud")
app.add_typer(edge, name="edge")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("hedgerow", version("hedgerow"))
        raise typer.Exit


@app.callback()
def _hedgerow(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Classify tables as they are, with fast decision forests."""


def main() -> None:
    # Imports and the compiler make a million objects that stay. Searching them for garbage, on the way
    # and again at exit, took a fifth of a small fit's time.
    gc.set_threshold(10_000, 10, 100)
    atexit.register(gc.freeze)
    spare_unused_imports(sys.argv[1:])
    exit_on_signals()
    with last_resort():
        app(prog_name="hedgerow")
