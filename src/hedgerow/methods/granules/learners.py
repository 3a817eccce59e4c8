"""The three kinds of member. Fitting one also gives probabilities for training rows that it did not see."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from hedgerow.engine.forest import Forest
from hedgerow.engine.prediction import predict_proba
from hedgerow.engine.storage import forest_from_state, forest_to_state
from hedgerow.errors import HedgerowError
from hedgerow.methods.granules.encoding import Encoding
from hedgerow.methods.granules.statistics import row_blocks
from hedgerow.methods.network import Network
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.runtime.state import State, array_of, require
from hedgerow.scoring.folds import deal
from hedgerow.table.values import Values

N_NETWORKS = 3
N_FOLDS = 3
_NETWORK = {"hidden_layer_sizes": (8,), "solver": "lbfgs", "alpha": 5, "max_iter": 40}


@dataclass(frozen=True)
class Examples:
    """The encoded rows of one maximal granule."""

    encoding: Encoding
    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    n_classes: int


@dataclass(frozen=True)
class Networks:
    """Bagged networks; none if the granule has one class."""

    encoding: Encoding
    labels: np.ndarray
    """The classes of the granule, in the order of the networks' outputs."""
    n_classes: int
    networks: tuple[Network, ...]

    @classmethod
    def fit(cls, examples: Examples, rng: np.random.Generator) -> tuple[Networks, np.ndarray]:
        from sklearn.neural_network import MLPClassifier

        labels, positions = np.unique(examples.labels, return_inverse=True)
        networks, votes = [], np.zeros((len(positions), examples.n_classes))
        if len(labels) == 1:
            votes[:, labels] = 1
        for _ in range(N_NETWORKS if len(labels) > 1 else 0):
            draws = _bootstrap_by_class(positions, rng)
            drawn = draws > 0
            weights = (
                draws if examples.weights is None else draws * examples.weights / examples.weights.mean()
            )
            perceptron = MLPClassifier(**_NETWORK, random_state=rng.integers(1 << 31))
            # The networks stop before they converge by design.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), one_blas_thread():
                perceptron.fit(examples.inputs[drawn], positions[drawn], sample_weight=weights[drawn])
            networks.append(Network.of(perceptron))
            votes[np.ix_(~drawn, labels)] += _shares(networks[-1], examples.inputs[~drawn])
        with np.errstate(invalid="ignore"):
            unseen = votes / votes.sum(axis=1, keepdims=True)
        return cls(examples.encoding, labels.astype(np.int64), examples.n_classes, tuple(networks)), unseen

    def proba(self, inputs: np.ndarray) -> np.ndarray:
        proba = np.zeros((len(inputs), self.n_classes))
        shares = [_shares(network, inputs) for network in self.networks]
        proba[:, self.labels] = np.mean(shares, axis=0) if shares else 1
        return proba

    def to_state(self) -> State:
        networks = [network.to_state() for network in self.networks]
        return {"encoding": self.encoding.to_state(), "labels": self.labels, "networks": networks}

    @classmethod
    def from_state(cls, state: State, n_columns: int, n_classes: int) -> Networks:
        encoding = Encoding.from_state(state["encoding"], n_columns)
        labels = array_of(state, "labels", np.int64)
        require(
            len(labels) and np.all(np.diff(labels, prepend=-1, append=n_classes) > 0),
            "a member's classes are wrong",
        )
        networks = tuple(Network.from_state(stored, len(encoding.columns)) for stored in state["networks"])
        output = (1, "logistic") if len(labels) == 2 else (len(labels), "softmax")
        require(bool(networks) == (len(labels) > 1), "a member's networks are miscounted")
        require(
            all((network.n_outputs, network.layers[-1].activation) == output for network in networks),
            "a member's networks do not give its classes",
        )
        return cls(encoding, labels, n_classes, networks)


def _bootstrap_by_class(positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How often each row is drawn. Drawing within classes gives every network every class."""
    order, sizes = np.argsort(positions, kind="stable"), np.bincount(positions)
    ends = np.cumsum(sizes)
    drawn = order[rng.integers((ends - sizes)[positions], ends[positions])]
    return np.bincount(drawn, minlength=len(positions)).astype(np.float64)


def _shares(network: Network, inputs: np.ndarray) -> np.ndarray:
    if not len(inputs):
        return np.empty((0, max(2, network.n_outputs)))
    outputs = network.forward(inputs)
    return np.hstack([1 - outputs, outputs]) if network.n_outputs == 1 else outputs


@dataclass(frozen=True)
class Foreign:
    """A scikit-learn classifier of the user's choice."""

    encoding: Encoding
    n_classes: int
    estimator: Any

    @classmethod
    def fit(cls, examples: Examples, rng: np.random.Generator, template: Any) -> tuple[Foreign, np.ndarray]:
        parameters = template.get_params()
        unseeded = [name for name in parameters if name.endswith("random_state") and parameters[name] is None]
        template = clone(template).set_params(**dict.fromkeys(unseeded, int(rng.integers(1 << 31))))
        n_rows = len(examples.labels)
        folds = deal(examples.labels, np.arange(n_rows), N_FOLDS, rng)
        unseen = np.full((n_rows, examples.n_classes), np.nan)
        for fold in range(N_FOLDS if n_rows >= N_FOLDS else 0):
            is_held = folds == fold
            unseen[is_held] = cls._fit_on(examples, ~is_held, template).proba(examples.inputs[is_held])
        return cls._fit_on(examples, slice(None), template), unseen

    @classmethod
    def _fit_on(cls, examples: Examples, rows: np.ndarray | slice, template: Any) -> Foreign:
        from sklearn.dummy import DummyClassifier

        labels = examples.labels[rows]
        estimator = clone(template) if labels.min() < labels.max() else DummyClassifier()
        weights = {} if examples.weights is None else {"sample_weight": examples.weights[rows]}
        estimator.fit(examples.inputs[rows], labels, **weights)
        return cls(examples.encoding, examples.n_classes, estimator)

    def proba(self, inputs: np.ndarray) -> np.ndarray:
        proba = np.zeros((len(inputs), self.n_classes))
        if hasattr(self.estimator, "predict_proba"):
            proba[:, self.estimator.classes_] = self.estimator.predict_proba(inputs)
        else:
            proba[np.arange(len(inputs)), self.estimator.predict(inputs)] = 1
        return proba


Learner = Forest | Networks | Foreign


def learner_proba(learner: Learner, values: Values, n_threads: int) -> np.ndarray:
    """The probabilities of all the table's classes, for rows that the member covers."""
    if isinstance(learner, Forest):
        return predict_proba(learner, values, n_threads)
    blocks = row_blocks(values.n_rows, len(learner.encoding.columns))
    return np.concatenate([learner.proba(learner.encoding.encode(values.take(rows))) for rows in blocks])


def learner_to_state(learner: Learner) -> State:
    if isinstance(learner, Foreign):
        raise HedgerowError(
            f"A model file holds no code, so it cannot hold the member {type(learner.estimator).__name__}. "
            "Use member='forest' or member='network', or pickle the model."
        )
    return {"forest": forest_to_state(learner)} if isinstance(learner, Forest) else learner.to_state()


def learner_from_state(state: State, levels_by_column: np.ndarray, n_classes: int) -> Learner:
    if "forest" in state:
        return forest_from_state(state["forest"], levels_by_column, n_classes)
    return Networks.from_state(state, len(levels_by_column), n_classes)
