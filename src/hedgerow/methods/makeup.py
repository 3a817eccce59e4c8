"""What a fitted classifier is made of, for code that explains or exports any of them."""

from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.methods.auto.blend import Blend, Part
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.wide.classifier import Member, WideForestClassifier


def blend_of(model: Any) -> Blend:
    """An `AutoClassifier`'s blend. Any other classifier is a blend of itself alone."""
    if not isinstance(model, TableClassifier):
        raise HedgerowError(
            f"A {type(model).__name__} is not one of Hedgerow's classifiers. Pass a fitted one."
        )
    model._require_fitted()
    alone = Blend((Part(type(model).__name__, model, 1.0),), None, np.ones(len(model.classes_)))
    return getattr(model, "blend_", alone)


def forests_of(model: Any) -> list[Member]:
    """The forests of a model whose trees all have one vote on every row."""
    return model.members_ if isinstance(model, WideForestClassifier) else [Member(model.forest_, None)]


def other_than_trees(model: TableClassifier) -> str | None:
    """The name of a member that is not made of trees, if there is one."""
    for _, part, _ in blend_of(model).parts:
        if isinstance(part, GranuleClassifier) and part.member != "forest":
            return repr(part.member) if isinstance(part.member, str) else type(part.member).__name__
    return None


def require_trees(model: TableClassifier, purpose: str) -> None:
    if name := other_than_trees(model):
        raise HedgerowError(
            f"Cannot {purpose} this model: its member {name} is not made of trees. Fit it with "
            "member='forest' (on the command line, without --published)."
        )
