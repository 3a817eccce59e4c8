"""The kinds of model that `--method` names."""

from enum import StrEnum
from typing import TYPE_CHECKING

from typer import BadParameter

import hedgerow

if TYPE_CHECKING:
    from hedgerow.methods.base import TableClassifier

METHODS = {
    "auto": "AutoClassifier",
    "forest": "ForestClassifier",
    "wide": "WideForestClassifier",
    "granules": "GranuleClassifier",
    "tree": "RuleTreeClassifier",
}
Method = StrEnum("Method", list(METHODS))  # type: ignore[misc]

_PARAMETERS = {
    "--trees": "n_estimators",
    "--may-go-missing": "may_go_missing",
    "--metric": "metric",
    "--time-budget": "time_budget",
    "--threshold": "threshold",
    "--cost": "costs",
    "--increasing": "monotonic_cst",
    "--decreasing": "monotonic_cst",
}


def new_estimator(method: str, published: bool, seed: int, options: dict[str, object]) -> TableClassifier:
    """An unfitted model. An option that the method has no use for is refused, not ignored."""
    model_class = getattr(hedgerow, METHODS[method])
    if published and not hasattr(model_class, "as_published"):
        raise BadParameter(f"--method {method} has no published settings.", param_hint="--published")
    model = model_class.as_published() if published else model_class()
    parameters = model.get_params(deep=False)
    if "random_state" in parameters:
        model.set_params(random_state=seed)
    for option, value in options.items():
        if value is None:
            continue
        if _PARAMETERS[option] not in parameters:
            raise BadParameter(f"it does not apply to --method {method}.", param_hint=option)
        model.set_params(**{_PARAMETERS[option]: value})
    return model
