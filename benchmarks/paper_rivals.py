"""Our approximations of the three forests that the PRFGRSAE paper compares itself with.

Each is Hedgerow's forest with the one idea that sets the rival apart, so all share an engine. None is its
authors' code, and every setting here is our choice.
"""

from dataclasses import replace
from itertools import chain

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import scale

from hedgerow import ForestClassifier
from hedgerow.engine.bagging import Bag, make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.prediction import predict_proba
from hedgerow.engine.training import grow_forest
from hedgerow.methods.base import TrainingSet, seed_of
from hedgerow.methods.wide.subspaces import subspace_size
from hedgerow.table.inputs import ALL_ROWS

_CAPACITIES = np.array([3, 2, 2, 2, 1])
_PROFILE_ROWS = 256
_POPULATION, _GENERATIONS, _MUTATION = 10, 5, 0.02
_PILOT_TREES, _PILOT_ROWS = 10, 3_000


def _bag_of(data: TrainingSet, rows: np.ndarray) -> Bag:
    """Bootstraps of `rows` alone."""
    weights = np.bincount(rows, minlength=len(data.labels)).astype(np.float64)
    return make_bag(data.labels, len(data.classes), weights, len(rows))


class Imrf(ForestClassifier):
    """After Sisodia and Jindal 2022: five nodes get rows and trees by capacity, and see only their own."""

    def _fit(self, data: TrainingSet) -> None:
        seed, shares = seed_of(self.random_state), _CAPACITIES.cumsum()[:-1] / _CAPACITIES.sum()
        order = np.random.default_rng(seed).permutation(len(data.labels))
        rows_by_node = np.split(order, (shares * len(order)).astype(int))
        trees_by_node = np.split(np.arange(self.n_estimators), (shares * self.n_estimators).astype(int))
        forests = [
            self.grow(data, _bag_of(data, rows), range(trees[0], trees[-1] + 1), seed)
            for rows, trees in zip(rows_by_node, trees_by_node, strict=True)
            if len(trees)
        ]
        self.forest_ = Forest.of(chain(*forests), data.binned.bins, len(data.classes)).trimmed()


class Ksmrf(ForestClassifier):
    """After Jain and others 2022: each tree gets one feature from each k-means group of features.

    There are as many groups as PRFGRSAE has strata, and as there, a node tries all of its tree's features.
    """

    def _fit(self, data: TrainingSet) -> None:
        seed, features = seed_of(self.random_state), data.binned.varying
        rows = np.random.default_rng(seed).permutation(len(data.labels))[:_PROFILE_ROWS]
        sample, columns = data.values.take(np.sort(rows)), data.binned.bins.columns[features]
        if sample.sparse is None:
            profiles = np.nan_to_num(scale(sample.block(ALL_ROWS, columns).astype(np.float64))).T
        else:
            profiles = scale(sample.sparse.tocsc()[:, columns], with_mean=False).T.tocsr()
        k_means = MiniBatchKMeans(subspace_size(len(features)), n_init=1, max_iter=5, random_state=0)
        groups = k_means.fit_predict(profiles)
        sizes = np.unique(groups, return_counts=True)[1]
        grouped, ends = features[groups.argsort(kind="stable")], sizes.cumsum()
        growth = replace(
            self.growth(len(data.labels), features),
            features_per_node=len(sizes),
            subspace=lambda key: grouped[np.random.default_rng(key % 2**64).integers(ends - sizes, ends)],
        )
        trees = range(self.n_estimators)
        self.forest_ = grow_forest(data.binned, self.bag(data), growth, trees, seed, data.n_threads).trimmed()


class Gaprf(ForestClassifier):
    """After Mehanovic and others 2021: a genetic algorithm picks the features.

    A set's fitness is the accuracy of a small forest on training rows that it has not seen.
    """

    def _fit(self, data: TrainingSet) -> None:
        seed, features = seed_of(self.random_state), data.binned.varying
        rng = np.random.default_rng(seed)
        sample = rng.permutation(len(data.labels))[:_PILOT_ROWS]
        held, used = map(np.sort, np.split(sample, [len(sample) // 3]))
        pilot_bag, held_values = _bag_of(data, used), data.values.take(held)

        def grow(mask: np.ndarray, bag: Bag, n_trees: int) -> Forest:
            growth = self.growth(len(data.labels), features[mask] if mask.any() else features)
            return grow_forest(data.binned, bag, growth, range(n_trees), seed, data.n_threads).trimmed()

        def fitness(mask: np.ndarray) -> float:
            votes = predict_proba(grow(mask, pilot_bag, _PILOT_TREES), held_values, data.n_threads)
            return np.mean(votes.argmax(axis=1) == data.labels[held])

        population = rng.random((_POPULATION, len(features))) < 0.5
        scores = np.array([fitness(mask) for mask in population])
        for _ in range(_GENERATIONS):
            fitter = np.argsort(-scores)[: _POPULATION // 2]
            mothers, fathers = population[rng.choice(fitter, (2, _POPULATION - len(fitter)))]
            children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
            children ^= rng.random(children.shape) < _MUTATION
            population = np.concatenate([population[fitter], children])
            scores = np.append(scores[fitter], [fitness(mask) for mask in children])
        self.forest_ = grow(population[scores.argmax()], self.bag(data), self.n_estimators)
