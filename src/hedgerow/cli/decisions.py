"""The options of `fit` that shape the search and the model's decisions."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from hedgerow.errors import HedgerowError

if TYPE_CHECKING:
    import numpy as np

Metric = Annotated[
    Literal["log_loss", "brier", "auc", "accuracy", "balanced_accuracy", "kappa"] | None,
    Option(
        metavar="NAME",
        help="What to choose on: log_loss (default), brier, auc, accuracy, balanced_accuracy or kappa.",
    ),
]
TimeBudget = Annotated[
    float | None,
    Option(metavar="SECONDS", min=0.001, help="Cut the search short to end in time."),
]
Threshold = Annotated[
    float | None,
    Option(metavar="P", help="Predict the positive class above this probability."),
]
Costs = Annotated[
    list[str] | None,
    Option(
        "--cost",
        metavar="LABEL=COST",
        help="The cost of missing a row of this class; other classes cost 1. Repeatable.",
    ),
]
Increasing = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN", help="The positive class never gets less likely as this column rises. Repeatable."
    ),
]
Decreasing = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="The opposite of --increasing. Repeatable."),
]
Positive = Annotated[
    str | None,
    Option(
        metavar="LABEL",
        help="The class that --threshold, --increasing and --decreasing speak of. Default: the last, sorted.",
    ),
]


def decision_options(
    threshold: float | None,
    costs: list[str] | None,
    increasing: list[str] | None,
    decreasing: list[str] | None,
) -> dict[str, object]:
    """The options as parameters, with labels still as typed."""
    if threshold is not None and not 0 < threshold < 1:
        raise BadParameter("it is a probability, above 0 and below 1.", param_hint="--threshold")
    if threshold is not None and costs:
        raise BadParameter("costs set the threshold, so give only one of them.", param_hint="--threshold")
    if both := set(increasing or ()) & set(decreasing or ()):
        raise BadParameter(f"{min(both)!r} is also --increasing.", param_hint="--decreasing")
    trends = dict.fromkeys(increasing or (), 1) | dict.fromkeys(decreasing or (), -1)
    return {
        "--threshold": threshold,
        "--cost": dict(map(_cost, costs or ())) or None,
        "--increasing" if increasing else "--decreasing": trends or None,
    }


def _cost(setting: str) -> tuple[str, float]:
    label, _, number = setting.rpartition("=")
    try:
        if label and 0 < float(number) < float("inf"):
            return label, float(number)
    except ValueError:
        pass
    raise BadParameter(
        f"write a label and a cost above 0, as in fraud=20, not {setting!r}.", param_hint="--cost"
    )


def match_labels(model: Any, positive: str | None, classes: np.ndarray) -> None:
    """Put the model's parameters in terms of the table's classes, the last of which is its positive one."""
    parameters, labels = model.get_params(deep=False), classes.tolist()
    if parameters.get("costs"):
        model.costs = {
            labels[_position(typed, labels, "--cost")]: cost for typed, cost in model.costs.items()
        }
    if positive is not None and _position(positive, labels, "--positive") == 0:
        if parameters.get("threshold"):
            model.threshold = 1 - model.threshold
        if parameters.get("monotonic_cst"):
            model.monotonic_cst = {column: -trend for column, trend in model.monotonic_cst.items()}


def _position(typed: str, labels: list[object], option: str) -> int:
    from hedgerow.table.names import find_names, listed

    if (position := find_names([typed], [str(label) for label in labels])[0]) < 0:
        raise HedgerowError(
            f"{option} names {typed!r}, which is not a class. The classes are {listed(labels)}."
        )
    return position
