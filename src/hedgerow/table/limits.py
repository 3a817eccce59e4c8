"""The largest tables that Hedgerow takes. Anything larger is refused before work is spent on it."""

from hedgerow.errors import HedgerowError

MAX_COLUMNS = 1 << 26
MAX_FILE_COLUMNS = 250_000
MAX_LINE_BYTES = 1 << 24
MAX_SHEET_CELLS = 1 << 27
MAX_CLASSES = 4096
MAX_LEVELS = 1 << 20


def refuse_over(limit: int, count: int, holder: str, things: str, advice: str) -> None:
    if count > limit:
        raise HedgerowError(f"{holder} has {count:,} {things}, and the limit is {limit:,}. {advice}")
