"""Arguments and options that several commands share."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from hedgerow.errors import HedgerowError
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    from hedgerow.table.options import ReadOptions

Command = Callable[..., None]
Data = Annotated[
    list[str], Argument(metavar="DATA", help="Files or folders of rows, or - for standard input.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file written by `hedgerow fit`.")]
Target = Annotated[
    str, Option(metavar="COLUMN", help="The column to predict: its name, or its position (1 first, -1 last).")
]
Labels = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of true labels. Default: as in training.")
]
Trees = Annotated[
    int | None, Option(metavar="N", min=1, max=100_000, help="The number of trees. Default: 150.")
]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeatable.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="The same seed gives the same result.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]


def labels_column(given: str | None, trained: str | None, model: Path | str) -> str:
    """That of `--target`, or else that of training."""
    if (target := given or trained) is None:
        raise HedgerowError(f"{model} does not record the column of labels. Name it with --target.")
    return target


def check_model_destination(output: Path, inputs: Iterable[Path] = ()) -> None:
    from hedgerow.table.formats.files import format_by_name

    check_destination(output, inputs)
    if output.exists() and format_by_name(output):
        raise HedgerowError(f"Will not write a model over the table {output}. End its name in .hedgerow.")


def _read_options(
    format: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="The format, where the file's name does not tell."),
    ] = None,
    encoding: Annotated[
        str, Option(metavar="NAME", help="The text encoding, such as gb18030 or cp1252.")
    ] = "utf-8",
    separator: Annotated[str | None, Option(metavar="CHARACTER", help="What stands between cells.")] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None,
    skip_rows: Annotated[int | None, Option(metavar="N", min=0, help="Rows above the table.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    first_index: Annotated[
        int | None, Option(metavar="0|1", help="The number of an svmlight file's first feature.")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None,
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Option(help="How to read 01/02/03.")] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="MARK", help="A further value that means missing. Repeatable.")
    ] = None,
    types: Annotated[
        list[str] | None,
        Option(
            "--type", metavar="COLUMN=KIND", help="Take a column as number, category or date. Repeatable."
        ),
    ] = None,
) -> ReadOptions:
    from hedgerow.table.options import ReadOptions

    kinds = {}
    for setting in types or []:
        column, _, kind = setting.rpartition("=")
        if not column:
            raise BadParameter(
                f"write COLUMN=KIND, as in zip=category, not {setting!r}.", param_hint="--type"
            )
        kinds[column] = kind
    return ReadOptions(
        format=format,
        encoding=encoding,
        separator=separator,
        header=header,
        skip_rows=skip_rows,
        sheet=sheet,
        first_index=first_index,
        decimal=decimal,
        date_order=date_order,
        missing=tuple(missing or ()),
        types=kinds,
    )


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Some annotations name types that, for a quick start, only a type checker imports."""
    return list(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values())


def option_group(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that gives a command the options of `build`, whose result reaches it as `name`."""
    shared = _parameters_of(build)

    def with_options(command: Command) -> Command:
        own = [parameter for parameter in _parameters_of(command) if parameter.name != name]

        @wraps(command)
        def run(**arguments: Any) -> None:
            built = build(**{option.name: arguments.pop(option.name) for option in shared})
            command(**{name: built}, **arguments)

        parameters = [*own, *shared]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return with_options


reads_tables = option_group("reading", _read_options)
