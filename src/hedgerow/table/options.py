"""What a user can say about a file where Hedgerow cannot tell, or should not decide."""

import codecs
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from hedgerow.errors import HedgerowError
from hedgerow.table.names import listed

FORMATS = ("csv", "tsv", "xlsx", "parquet", "jsonl", "svmlight", "npy")
TYPES = ("number", "category", "date")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class ReadOptions:
    """Each field is also a command-line option. None leaves the matter to the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    format: str | None = None
    first_index: int | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise HedgerowError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, utf-16, cp1252 or gb18030."
            ) from None
        self.encoding = codecs.lookup(self.encoding).name
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n\0':
                raise HedgerowError(
                    f"--separator takes one ASCII character or 'tab', not {self.separator!r}."
                )
        if self.skip_rows is not None and self.skip_rows < 0:
            raise HedgerowError(f"--skip-rows cannot be negative, and is {self.skip_rows}.")
        marks = [self.missing] if isinstance(self.missing, str) else self.missing
        self.missing = tuple(str(mark).strip() for mark in marks)
        self.format = self.format and self.format.lower()
        _require_among(FORMATS, self.format, "--format")
        _require_among((".", ","), self.decimal, "--decimal")
        _require_among(("dmy", "mdy", "ymd"), self.date_order, "--date-order")
        if self.first_index not in (None, 0, 1):
            raise HedgerowError(f"--first-index takes 0 or 1, not {self.first_index!r}.")
        for kind in self.types.values():
            _require_among(TYPES, kind, "--type")


def _require_among(choices: Collection[str], given: str | None, option: str) -> None:
    if given is not None and given not in choices:
        raise HedgerowError(f"{option} takes one of {listed(list(choices))}, not {given!r}.")
