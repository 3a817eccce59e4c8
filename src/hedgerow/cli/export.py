"""`hedgerow export`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from hedgerow.cli.options import Model
from hedgerow.cli.terminal import counted, printable, progress_bar
from hedgerow.store.atomic import check_destination


def export(
    model_file: Model,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: MODEL's name with .onnx.")
    ] = None,
) -> None:
    """Write a model made of trees as an ONNX file."""
    output = output or Path(f"{model_file.stem}.onnx")
    if output.suffix.lower() != ".onnx":
        raise BadParameter("ONNX is the only format. End the name in .onnx.", param_hint="--output")
    check_destination(output, [model_file])
    with progress_bar("Exporting"):
        from hedgerow.store.model_file import read_classifier
        from hedgerow.store.onnx.export import to_onnx

        model, _ = read_classifier(model_file)
        to_onnx(model, output)
    from hedgerow.store.onnx.columns import MATRIX, input_names

    names = input_names(model.schema_)
    inputs = f"an input for each of {counted(len(names), 'column')}" if names else f"one matrix, {MATRIX}"
    print(f"Wrote {printable(output)}. It takes {inputs}, and gives label and probabilities.")
    for column, name in names.items():
        if name != (own := model.schema_.name_of(column)):
            print(f"The input for the column {own!r} is named {name!r}.")
