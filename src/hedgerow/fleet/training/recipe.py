"""What an admin asks of a job."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Name = Annotated[str, Field(min_length=1, max_length=1000)]


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    target: Name
    sites: list[Name] = []
    """Empty for every enrolled site that has a table."""
    method: Literal["forest", "tree"] = "forest"
    trees: int = Field(150, ge=1, le=100_000)
    min_rows: int | None = Field(None, ge=2, le=1 << 30)
    """The fewest rows of a node that is split."""
    max_depth: int | None = Field(None, ge=1, le=1 << 20)
    seed: int = Field(0, ge=0, lt=1 << 32)
    drop: list[Name] = []
    holdout: float = Field(0.2, ge=0, le=0.5)
    patience: float = Field(120, ge=0, le=30 * 86_400)
    """Seconds to wait for a site that has gone silent."""
    version: int | None = Field(None, ge=1, le=1 << 31)
    """An uploaded version to score, in place of training."""
