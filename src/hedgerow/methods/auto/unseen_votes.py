"""The final forests' own out-of-bag votes, which suit their calibration better than a sample's."""

import numpy as np

from hedgerow.engine.prediction import out_of_bag_proba
from hedgerow.methods.auto.blend import Part
from hedgerow.methods.base import TrainingSet, seed_of
from hedgerow.methods.forest import ForestClassifier
from hedgerow.scoring.folds import copies
from hedgerow.scoring.splits import some_of

_MOST_VOTES, _LEAST_ROWS_PER_CLASS = 60_000, 20
_LEAST_TREES = 20
_MOST_COLUMNS_COMPARED, _MOST_NON_ZEROS_COMPARED = 128, 20_000_000


def out_of_bag_votes(
    parts: tuple[Part, ...], data: TrainingSet, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Votes, labels and weights of a sample in which rare classes are whole. None if they would mislead.

    They would after a step that read the labels, and for a row whose copy the trees have seen.
    """
    forests = [part.estimator for part in parts if isinstance(part.estimator, ForestClassifier)]
    if len(forests) < len(parts) or min(forest.n_estimators for forest in forests) < _LEAST_TREES:
        return None
    lone = _rows_without_copies(data)
    if 2 * len(lone) < len(data.labels):
        return None
    rng, n_classes = np.random.default_rng(seed), len(data.classes)
    most = max(_MOST_VOTES // n_classes**2, _LEAST_ROWS_PER_CLASS)
    rows = np.sort(
        np.concatenate([some_of(lone[data.labels[lone] == code], most, rng) for code in range(n_classes)])
    )
    values, labels = data.values.take(rows), data.labels[rows]
    weights = np.bincount(data.labels[lone])[labels] / np.bincount(labels)[labels]
    votes = np.zeros((len(rows), n_classes))
    for forest, part in zip(forests, parts, strict=True):
        bag, own_seed = forest.bag(data, rows), seed_of(forest.random_state)
        votes += part.weight * out_of_bag_proba(forest.forest_, values, bag, own_seed, data.n_threads)
    known = ~np.isnan(votes[:, 0])
    if known.mean() < 0.99:  # heavy rows are in every tree's bag
        return None
    weights *= 1 if data.weights is None else data.weights[rows]
    return votes[known], labels[known], weights[known]


def _rows_without_copies(data: TrainingSet) -> np.ndarray:
    """Rows known to have none. To bound the cost, it may miss some, or on a huge sparse table all."""
    features, sparse = data.schema.features, data.values.sparse
    if sparse is None:
        features = features[:: 1 + len(features) // _MOST_COLUMNS_COMPARED]
    elif sparse.nnz > _MOST_NON_ZEROS_COMPARED:
        return np.empty(0, np.int64)
    _, first_rows, counts = np.unique(copies(data.values, features), True, return_counts=True)
    return np.sort(first_rows[counts == 1])
