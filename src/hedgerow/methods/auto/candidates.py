"""The models that the search can try."""

from dataclasses import dataclass, replace
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

import hedgerow
from hedgerow.methods.base import TableClassifier, TrainingSet
from hedgerow.methods.forest import ForestClassifier
from hedgerow.methods.wide import discriminant
from hedgerow.table.names import listed

KINDS = "forest", "extra_trees", "selection", "autoencoder", "granules"

_MIN_FEATURES = {"selection": 32, "autoencoder": 100}
_MOST_ROWS_PER_FEATURE = 100
"""With more, trees find the columns that matter by themselves."""
_MIN_SHARE_WITH_GAPS = 0.25
_LEAST_GROWING_LEAF = 16
_NAMES = {"selection": "selected columns", "autoencoder": "autoencoder codes", "granules": "granules"}


class Shared(NamedTuple):
    """The user's parameters that every candidate gets."""

    class_weight: Any
    monotonic_cst: dict[str, int] | None
    n_jobs: int | None


@dataclass(frozen=True)
class Candidate:
    kind: str = "forest"
    leaf: int = 1
    breadth: int = 1
    """A node tries this many times the square root of the features."""
    left_out: tuple[int, ...] = ()
    """Columns that no tree tests."""

    @property
    def is_forest(self) -> bool:
        return self.kind not in _NAMES

    def features_per_node(self, data: TrainingSet) -> int:
        n_features = max(1, len(data.binned.varying))
        return min(self.breadth * isqrt(n_features), n_features)

    def scaled(self, growth: float) -> Candidate:
        """For `growth` times the rows of its trial. Leaves that average noise away take half of that gain."""
        return (
            replace(self, leaf=round(self.leaf * growth**0.5)) if self.leaf >= _LEAST_GROWING_LEAF else self
        )

    def rows_of(self, data: TrainingSet) -> TrainingSet:
        return data.without(self.left_out) if self.left_out else data

    def estimator(self, data: TrainingSet, shared: Shared, n_trees: int, seed: int) -> TableClassifier:
        """An unfitted model for `data`."""
        common = {
            "n_estimators": n_trees,
            "class_weight": shared.class_weight,
            "n_jobs": shared.n_jobs,
            "random_state": seed % 2**32,
        }
        if self.kind == "selection":
            return hedgerow.WideForestClassifier(**common)
        if self.kind == "autoencoder":
            return hedgerow.WideForestClassifier(
                selection=None, codes="autoencoder", draws="uniform", **common
            )
        if self.kind == "granules":
            return hedgerow.GranuleClassifier(n_spares=0, max_members=8, min_samples_leaf=self.leaf, **common)
        return ForestClassifier(
            splitter="best" if self.kind == "forest" else "random",
            min_samples_leaf=self.leaf,
            max_features="sqrt" if self.breadth == 1 else self.features_per_node(data),
            monotonic_cst=shared.monotonic_cst,
            **common,
        )

    def name(self, data: TrainingSet) -> str:
        if not self.is_forest:
            return _NAMES[self.kind]
        details = []
        if self.leaf > 1:
            details.append(f"leaves of {self.leaf}+ rows")
        if self.breadth > 1:
            details.append(f"{self.features_per_node(data):,} columns a split")
        if self.left_out:
            details.append(f"without {listed([data.schema.name_of(column) for column in self.left_out])}")
        name = self.kind.replace("_", " ")
        return f"{name} ({', '.join(details)})" if details else "plain forest" if name == "forest" else name


PLAIN = Candidate()


def suited_kinds(data: TrainingSet, sample: TrainingSet) -> list[str]:
    """The kinds worth their cost on a table of this shape."""
    n_features = len(data.binned.varying)
    kinds = ["forest", "extra_trees"]
    if len(data.labels) <= _MOST_ROWS_PER_FEATURE * n_features:
        kinds += [kind for kind, least in _MIN_FEATURES.items() if n_features >= least]
    # Where selection has linear codes, the autoencoder costs more than all the rest and hardly ever wins.
    if "autoencoder" in kinds and discriminant.suits(data, data.binned.varying):
        kinds.remove("autoencoder")
    if data.values.sparse is None and _share_with_gaps(sample) >= _MIN_SHARE_WITH_GAPS:
        kinds.append("granules")
    return kinds


def _share_with_gaps(data: TrainingSet) -> float:
    table = data.binned
    varying = table.select(table.varying[table.may_lack[table.varying]])
    return float(np.mean((varying.codes(slice(None)) == 0).any(axis=0)))
