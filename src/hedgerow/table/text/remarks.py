"""What the reader tells the user about cells that it did not take as they stand."""

import warnings

from hedgerow.errors import HedgerowWarning
from hedgerow.table.kinds import Kind
from hedgerow.table.text.parsed import Form

_MOST_REMARKS = 10
_NOUNS = {
    Kind.NUMBER: "a number",
    Kind.DATETIME: "a date",
    Kind.DURATION: "a time",
    Kind.BOOLEAN: "true or false",
}


def shortened(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")


def not_readable(place: str, cell: str, form: Form, n_cells: int) -> str:
    unit = f" in {form.unit}" if form.unit else ""
    more = f", nor {'is' if n_cells == 2 else 'are'} {n_cells - 1:,} more" if n_cells > 1 else ""
    return f"{place}: {shortened(cell)} is not {_NOUNS[form.kind]}{unit}{more}."


def warn_of(remarks: list[str]) -> None:
    """A warning for each of the first few, so that a wide table does not flood the screen."""
    for remark in remarks[:_MOST_REMARKS]:
        warnings.warn(remark, HedgerowWarning, stacklevel=3)
    if (n_more := len(remarks) - _MOST_REMARKS) > 0:
        warnings.warn(f"{n_more:,} more columns have such cells.", HedgerowWarning, stacklevel=3)
