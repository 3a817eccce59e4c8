"""The kinds of model that `--method` names."""

from enum import StrEnum
from typing import TYPE_CHECKING

from typer import BadParameter

import hedgerow

if TYPE_CHECKING:
    from hedgerow.methods.base import TableClassifier

METHODS = {
    "forest": "ForestClassifier",
    "granules": "GranuleClassifier",
    "tree": "RuleTreeClassifier",
}
Method = StrEnum("Method", list(METHODS))  # type: ignore[misc]


def new_estimator(method: str, published: bool, trees: int | None, seed: int) -> "TableClassifier":
    """An unfitted model. An option that the method has no use for is refused, not ignored."""
    model_class = getattr(hedgerow, METHODS[method])
    if published and not hasattr(model_class, "as_published"):
        raise BadParameter(f"--method {method} has no published settings.", param_hint="--published")
    model = model_class.as_published() if published else model_class()
    parameters = model.get_params(deep=False)
    if "random_state" in parameters:
        model.set_params(random_state=seed)
    if trees is not None:
        if "n_estimators" not in parameters:
            raise BadParameter(f"--method {method} has no number of trees.", param_hint="--trees")
        model.set_params(n_estimators=trees)
    return model
