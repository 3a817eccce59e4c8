"""What a site tells the cloud outside training. There is nothing else."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MOST_SUMMARIES = 20
MOST_LISTED = 100
"""Of labels, and of drifting columns, in one summary."""
MOST_CHARACTERS = 300
SYNC_SECONDS = 5.0
"""The longest that the cloud holds a site's call when it has no news."""

Count = Annotated[int, Field(ge=0, lt=1 << 53)]
Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(max_length=MOST_CHARACTERS)]


class _Report(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Facts(_Report):
    cores: Count
    memory: Count
    floor: Count
    has_table: bool
    rows: Count | None = None
    version: Count | None = None
    problem: Text | None = None
    """Why it does not serve the version that it was given."""
    problem_version: Count | None = None


class Drift(_Report):
    column: Text
    trained_share: Share
    share: Share


class Summary(_Report):
    """A period's traffic. `rows`, `labels` and `drift` are empty unless they cover the floor of rows."""

    id: Text
    version: Count
    ended: float
    requests: Count
    refused: Count
    rows: Count
    labels: Annotated[dict[Text, Count], Field(max_length=MOST_LISTED)]
    drift: Annotated[list[Drift], Field(max_length=MOST_LISTED)]


class Sync(_Report):
    facts: Facts
    summaries: Annotated[list[Summary], Field(max_length=MOST_SUMMARIES)] = []
    known: Count | None = None
    """The version that the site was last told to serve."""
    waits: bool = True
