"""What the search chose and why, in words."""

from typing import NamedTuple

from hedgerow.methods.auto.candidates import PLAIN
from hedgerow.methods.auto.search import Entry, Search
from hedgerow.methods.base import TrainingSet

_LOSS_NAMES = {
    "log_loss": "log loss",
    "brier": "Brier score",
    "auc": "shortfall in AUC",
    "accuracy": "error",
    "balanced_accuracy": "balanced error",
    "kappa": "shortfall in Kappa",
}


class Trial(NamedTuple):
    name: str
    relative_loss: float | None
    """Its loss over the plain forest's; None if it was dropped on the way."""


def trials_of(search: Search, data: TrainingSet) -> list[Trial]:
    finished = [
        Trial(each.name(data), _relative_loss(search, entry)) for each, entry in search.entries.items()
    ]
    return finished + [Trial(candidate.name(data), None) for candidate in search.dropped]


def _relative_loss(search: Search, entry: Entry) -> float:
    plain = search.entries[PLAIN].loss
    return max(entry.loss, 0) / plain if plain > 0 else 1.0


def reasons(search: Search, chosen: Entry, data: TrainingSet, metric: str, rows: str) -> list[str]:
    """`rows` says what the candidates were scored on."""
    n_others, loss = len(search.entries) + len(search.dropped) - 1, _LOSS_NAMES[metric]
    notes = ["The time budget cut the search short."] if search.is_cut_short else []
    if not n_others:
        return [*notes, "Kept the plain forest, and tried nothing else."]
    others = f"{n_others} other candidate{'s' * (n_others > 1)}"
    notes.insert(0, f"Raced the plain forest against {others} on {rows}.")
    if chosen.candidates == (PLAIN,):
        return [*notes, f"Kept the plain forest: nothing had a clearly lower {loss}."]
    names = [candidate.name(data) for candidate in chosen.candidates]
    choice = names[0] if len(names) == 1 else f"a blend of {', '.join(names[:-1])} and {names[-1]}"
    gain = 1 - _relative_loss(search, chosen)
    evidence = f"{min(search.evidence(chosen), 99):.1f} standard errors"
    return [
        *notes,
        f"Chose {choice}: in the race its {loss} was {gain:.1%} below the plain forest's ({evidence}).",
    ]
