"""`hedgerow select`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from hedgerow.cli import summary
from hedgerow.cli.options import AsJson, Data, Drop, Target, reads_tables
from hedgerow.cli.terminal import counted, print_table, printable, progress_bar
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    from hedgerow.methods.wide.selector import GainRatioSelector
    from hedgerow.table.options import ReadOptions

_MOST_LINES = 40
_MOST_JSON_COLUMNS = 10_000


@reads_tables
def select(
    reading: ReadOptions,
    data: Data,
    target: Target,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the kept columns and the target to this file."),
    ] = None,
    published: Annotated[
        bool, Option("--published", help="Use the paper's filter, which keeps 85%.")
    ] = False,
    max_columns: Annotated[int | None, Option(metavar="N", min=1, help="Keep at most the N best.")] = None,
    show: Annotated[
        int | None, Option(metavar="N", min=0, help="List the N best. Default: 40, or 10,000 with --json.")
    ] = None,
    drop: Drop = None,
    as_json: AsJson = False,
) -> None:
    """Rank the columns by what each says of the target."""
    if output == Path("-"):
        raise BadParameter("standard output carries the ranking. Name a file.", param_hint="--output")
    with progress_bar("Reading"):
        from hedgerow.methods.wide.selector import GainRatioSelector
        from hedgerow.store.reduced import check_format, write_reduced
        from hedgerow.table.reading import Source

    selector = GainRatioSelector.as_published() if published else GainRatioSelector()
    selector.set_params(max_features=max_columns)
    with Source(data, reading) as source:
        if output:
            check_destination(output, source.paths)
            check_format(output, source.is_sparse)
        with progress_bar("Reading"):
            rows = source.training_set(target, drop or ())
        with progress_bar("Selecting"):
            selector.fit(rows.X, rows.y)
        if output:
            with progress_bar("Writing"):
                write_reduced(selector, rows, output)
    if show is None:
        show = _MOST_JSON_COLUMNS if as_json else _MOST_LINES
    result = {
        "target": rows.target,
        "rows": len(rows.y),
        "unlabelled_rows": rows.n_unlabelled,
        "n_columns": selector.n_features_in_,
        "verdicts": {"kept": 0, **Counter(selector.verdicts_.tolist())},
        "output": output,
        "columns": _ranking(selector, show),
    }
    if as_json:
        summary.print_json(result)
    else:
        _print_result(result, selector)


def _ranking(selector: GainRatioSelector, limit: int) -> list[dict[str, Any]]:
    """The best columns. Those of an svmlight file are called by the index that they have in it."""
    from hedgerow.table.following import table_spelling

    columns = selector.ranking(limit).to_pylist()
    first_index = table_spelling(selector.schema_).first_index
    if selector.schema_.names is None and first_index >= 0:
        for column in columns:
            for key in ("column", "most_like"):
                column[key] = column[key] and str(int(column[key].removeprefix("x")) + first_index)
    return columns


def _print_result(result: dict[str, Any], selector: GainRatioSelector) -> None:
    dropped, columns = dict(result["verdicts"]), result["columns"]
    print(
        f"Kept {dropped.pop('kept'):,} of {counted(result['n_columns'], 'column')} for predicting "
        f"{printable(result['target'])}, judging by {counted(result['rows'], 'row')}."
        f"{summary.unlabelled_note(result['unlabelled_rows'])}"
    )
    if dropped:
        print(
            "Dropped:", ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(dropped.items())) + "."
        )
    if selector.pvalues_.min() > selector.significance:
        print("No column says more of the target than chance would.")
    if columns:
        print_table(["Column", "NCD", "Gain", "p", "PDD", "Verdict"], map(_line, columns), "<>>>><")
        if n_unlisted := result["n_columns"] - len(columns):
            print(f"  and {n_unlisted:,} more; --show lists them.")
    print("\nEach column is judged alone. `fit --method wide` also finds those that matter only together.")
    if result["output"]:
        print(
            f"Wrote {printable(result['output'])}. Its columns were chosen with these labels, so scores from "
            "its rows will read too high: evaluate on other rows."
        )


def _line(column: dict[str, Any]) -> list[str]:
    verdict = column["verdict"]
    if verdict == "redundant":
        verdict += f": correlation {column['correlation']:.3f} with {column['most_like']}"
    return [
        column["column"],
        f"{column['ncd']:.4f}",
        f"{column['gain']:.4f}",
        "<1e-99" if column["p_value"] < 1e-99 else f"{column['p_value']:.2g}",
        "" if column["pdd"] is None else f"{column['pdd']:.3f}",
        verdict,
    ]
