"""`hedgerow granules`."""

from typing import TYPE_CHECKING

from hedgerow.cli.options import AsJson, Model
from hedgerow.cli.summary import print_json
from hedgerow.cli.terminal import counted, print_table, printable
from hedgerow.errors import HedgerowError

if TYPE_CHECKING:
    from hedgerow.methods.granules.classifier import GranuleDescription

_MOST_NAMES = 8


def granules(model_file: Model, as_json: AsJson = False) -> None:
    """List the members of a model of granules, with their weights."""
    from hedgerow.methods.granules.classifier import GranuleClassifier
    from hedgerow.store.model_file import read_classifier

    model, _ = read_classifier(model_file)
    if not isinstance(model, GranuleClassifier):
        raise HedgerowError(
            f"{model_file} holds a {type(model).__name__}, which has no granules. Fit with --method granules."
        )
    listed = model.granules_
    fallbacks = dict(
        zip([(), *model.spares_], (part.fallback_weight for part in model.ensembles_), strict=True)
    )
    if as_json:
        print_json(
            {
                "granules": [granule._asdict() for granule in listed],
                "fallbacks": [{"lost": lost, "weight": weight} for lost, weight in fallbacks.items()],
            }
        )
        return
    for lost, weight in fallbacks.items():
        members = [granule for granule in listed if granule.lost == lost]
        heading = f"\nFor rows that lack {printable(_joined(lost))}:" if lost else "The model has"
        if lost and not members:
            print(heading, "another forest.")
        else:
            print(heading, f"{counted(len(members), 'member')}, and a forest of weight {weight:g}.")
        if members:
            header = ["Rows", "Own rows", "Accuracy", "Entropy", "Weight", "Missing"]
            print_table(header, map(_line, members), ">>>>><")


def _line(granule: GranuleDescription) -> list[str]:
    return [
        f"{granule.rows:,}",
        f"{granule.own_rows:,}",
        f"{granule.accuracy:.3f}",
        f"{'~' if granule.entropy_error else ''}{granule.entropy:.4f}",
        f"{granule.weight:.4f}",
        _joined(granule.missing) or "(nothing)",
    ]


def _joined(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
