"""`hedgerow rules`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from hedgerow.cli.options import Model, labels_column, reads_tables
from hedgerow.cli.terminal import printable
from hedgerow.store.atomic import check_destination, replacing

if TYPE_CHECKING:
    from hedgerow.report.rules import Rules
    from hedgerow.table.options import ReadOptions

Form = Literal["tree", "if-then", "svg", "sql", "json"]
_FORMS_BY_SUFFIX: dict[str, Form] = {".svg": "svg", ".sql": "sql", ".json": "json"}


@reads_tables
def rules(
    reading: ReadOptions,
    model_file: Model,
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]", help="Labelled rows to measure the rules on. Default: the training rows."),
    ] = None,
    form: Annotated[
        Form | None, Option("--as", help="What to write. Default: by FILE's extension, or an indented tree.")
    ] = None,
    depth: Annotated[
        int | None, Option(metavar="N", min=1, help="Show only the top levels of the tree or picture.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="DATA's column of labels. Default: as in training.")
    ] = None,
) -> None:
    """Show a tree as text, if-then rules, a picture or SQL."""
    output = None if output == Path("-") else output
    form = form or _form_of(output)
    if depth is not None and form not in ("tree", "svg"):
        raise BadParameter(f"--as {form} is always the whole model.", param_hint="--depth")
    if output is not None:
        check_destination(output, [model_file])
    from hedgerow.report.rules import Rules
    from hedgerow.store.model_file import read_classifier

    model, trained_target = read_classifier(model_file)
    shown = Rules(model)
    if data:
        from hedgerow.table.reading import Source

        target = labels_column(target, trained_target, model_file)
        with Source(data, reading) as source:
            if output is not None:
                check_destination(output, source.paths)
            batches = source.labelled_batches(model.schema_, target, model.classes_)
            shown = shown.measured_on_batches((batch.X, batch.y) for batch in batches if len(batch.y))
    _write(_render(shown, form, depth) + "\n", form, output)


def _form_of(output: Path | None) -> Form:
    suffix = "" if output is None else output.suffix.lower()
    if suffix not in (*_FORMS_BY_SUFFIX, "", ".txt"):
        raise BadParameter(
            "name a .txt, .svg (the picture), .sql or .json file, or add --as.", param_hint="-o"
        )
    return _FORMS_BY_SUFFIX.get(suffix, "tree")


def _render(shown: Rules, form: Form, depth: int | None) -> str:
    match form:
        case "tree":
            return shown.text(depth)
        case "if-then":
            return shown.if_then()
        case "svg":
            return shown.svg(depth)
        case "sql":
            return shown.sql()
        case "json":
            return json.dumps([rule._asdict() for rule in shown], indent=2, default=str)


def _write(text: str, form: Form, output: Path | None) -> None:
    if output is not None:
        with replacing(output) as draft:
            draft.write_bytes(text.encode())
    elif form in ("sql", "svg") and not sys.stdout.isatty():  # for a program, which needs every character
        sys.stdout.buffer.write(text.encode())
    else:
        print("\n".join(map(printable, text.split("\n"))), end="")
