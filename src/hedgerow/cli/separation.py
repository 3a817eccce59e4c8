"""The options of `fit` that say which rows the model will meet."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from hedgerow.errors import HedgerowError

if TYPE_CHECKING:
    import numpy as np

    from hedgerow.scoring.validation import Rows, Separation
    from hedgerow.table.reading import Labelled, Source

Valid = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Labelled rows to score on. Repeatable."),
]
Time = Annotated[
    str | None,
    Option("--time", metavar="COLUMN", help="Score on rows that are later by this column."),
]
Group = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="Score on unseen values of this column, such as a patient. The model does not use it.",
    ),
]


def separate(
    source: Source, rows: Labelled, time: str | None, group: str | None
) -> tuple[Labelled, Separation]:
    """The rows without their column of groups, and what sets later rows apart."""
    from hedgerow.scoring.splits import group_numbers
    from hedgerow.scoring.validation import Separation

    groups = None
    if group is not None:
        position = _position(source, rows, group, "--group")
        if rows.X.n_columns == 1:
            raise HedgerowError(f"Beside the groups, no column is left to predict {rows.target!r} from.")
        groups = group_numbers(rows.X.column(position), rows.X.n_rows)
        rows = rows._replace(X=rows.X.select([at for at in range(rows.X.n_columns) if at != position]))
    if time is not None:
        position = _position(source, rows, time, "--time")
        time = (rows.X.names or [])[position]
    return rows, Separation(time, groups)


def _position(source: Source, rows: Labelled, column: str, option: str) -> int:
    name, names = source.name_of(column), rows.X.names or []
    if name not in names:
        raise HedgerowError(
            f"{option} names {name!r}, which is the target, dropped or the group. Name another."
        )
    return names.index(name)


def validation_rows(source: Source, rows: Labelled, classes: np.ndarray) -> Rows:
    """The labelled rows of `source`, read as `rows` were."""
    from hedgerow.scoring.validation import Rows
    from hedgerow.table.schema import Schema

    return Rows(*source.labelled_as(Schema.learn(rows.X), rows.target, classes))
