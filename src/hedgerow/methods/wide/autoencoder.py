"""The paper's supervised stacked autoencoder (step 5)."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil, sqrt
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableEstimator, TrainingSet, seed_of
from hedgerow.methods.forest import COUNT
from hedgerow.methods.network import Layer, Network
from hedgerow.methods.wide.encoder import Encoder, Inputs
from hedgerow.methods.wide.relevance import measure_relevance
from hedgerow.methods.wide.selection import best_first
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.runtime.progress import report
from hedgerow.runtime.state import State
from hedgerow.runtime.threads import iterate_in_threads, spans, thread_count
from hedgerow.table.values import Values

MAX_SAMPLE_ROWS = 16_384
_FIRST_WIDTH, _MOST_CODES = 64, 32
_BATCHES_PER_CHECK = 25
_WORK_PER_CALL = 1 << 26
"""Rows times weights, roughly. It bounds a call's memory, and how long Ctrl-C waits."""
_HELD_OUT_SHARE, _HELD_OUT_BOUNDS = 0.1, (10, 512)
_PATIENCE, _MIN_PROGRESS = 4, 1e-3


class StackedAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):
    """Turns a table into a few codes from 0 to 1 that rebuild its columns and tell its classes apart.

    The codes of the training rows have seen their labels: score a model that uses them on other rows.
    docs/wide.md has the parameters.

    >>> X = np.random.default_rng(0).normal(size=(200, 30))
    >>> StackedAutoencoder(random_state=0).fit(X, X[:, 0] > 0).transform(X).shape
    (200, 15)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden_layer_sizes": ["array-like", None],
        "label_weight": [Interval(Real, 0, None, closed="left")],
        "max_inputs": [COUNT],
        "batch_size": [COUNT],
        "max_batches": [COUNT],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "early_stopping": ["boolean"],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | None = None,
        *,
        label_weight: float = 0.5,
        max_inputs: int = 2048,
        batch_size: int = 64,
        max_batches: int = 2000,
        learning_rate: float = 0.005,
        early_stopping: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.label_weight = label_weight
        self.max_inputs = max_inputs
        self.batch_size = batch_size
        self.max_batches = max_batches
        self.learning_rate = learning_rate
        self.early_stopping = early_stopping
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def as_published(cls, **parameters: Any) -> Self:
        """A fixed, short training, as in `WideForestClassifier.as_published()`."""
        return cls(max_batches=200, early_stopping=False).set_params(**parameters)

    def _fit(self, data: TrainingSet) -> None:
        relevance = measure_relevance(data, data.weights)
        self.encoder_, self.loss_curve_ = self.train(
            data, data.weights, best_first(relevance.varying, relevance)
        )

    def train(
        self, data: TrainingSet, weights: np.ndarray | None, features: np.ndarray
    ) -> tuple[Encoder, list[float]]:
        """An encoder of the first of `features`, and the objective at each check on the way."""
        rng, n_rows = np.random.default_rng(seed_of(self.random_state)), len(data.labels)
        rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        rows = np.sort(rng.choice(rows, min(len(rows), MAX_SAMPLE_ROWS), replace=False))
        sample = data.values if len(rows) == n_rows else data.values.take(rows)
        inputs = Inputs.learn(data.binned, features, sample, self.max_inputs, data.n_threads)
        widths = self._widths(len(inputs))
        if not len(inputs):  # no column varies, so neither can the codes
            layer = Layer(np.zeros((0, widths[-1]), np.float32), np.zeros(widths[-1], np.float32), "logistic")
            return Encoder(inputs, Network((layer,))), []
        examples = _Examples(
            inputs, sample, data.labels[rows], None if weights is None else weights[rows], self.label_weight
        )
        with one_blas_thread():
            network, losses = self._descend(examples, widths, rng)
        return Encoder(inputs, network), losses

    def _widths(self, n_inputs: int) -> list[int]:
        if self.hidden_layer_sizes is None:
            return [_FIRST_WIDTH, min(_MOST_CODES, max(2, n_inputs // 2))]
        widths = list(self.hidden_layer_sizes)
        if not widths or not all(isinstance(width, Integral) and width > 0 for width in widths):
            raise HedgerowError(
                f"hidden_layer_sizes is {self.hidden_layer_sizes!r}. Pass widths, as in (64, 32)."
            )
        return widths

    def _descend(
        self, examples: _Examples, widths: list[int], rng: np.random.Generator
    ) -> tuple[Network, list[float]]:
        from hedgerow.methods.wide.perceptron import Perceptron

        rows = rng.permutation(examples.n_rows)
        n_checked = min(ceil(_HELD_OUT_SHARE * len(rows)), _HELD_OUT_BOUNDS[1])
        stops_early = self.early_stopping and n_checked >= _HELD_OUT_BOUNDS[0]
        checked, rows = rows[:n_checked], rows[n_checked * stops_early :]
        perceptron = Perceptron(
            hidden_layer_sizes=widths,
            activation="logistic",
            alpha=0,
            batch_size=min(self.batch_size, len(rows)),
            learning_rate_init=self.learning_rate,
            shuffle=False,
            random_state=np.random.RandomState(rng.integers(2**32)),
        )
        batches = _batches(rows, perceptron.batch_size, rng)
        losses: list[float] = []
        for span in spans(self.max_batches, _BATCHES_PER_CHECK):
            _take_steps(perceptron, examples, np.array(list(islice(batches, span.stop - span.start))))
            losses.append(examples.objective(perceptron, checked))
            if not stops_early or losses[-1] == min(losses):
                network = Network.of(perceptron, len(widths))
            report("Training the autoencoder", span.stop, self.max_batches)
            if stops_early and _has_stalled(losses):
                break
        return network, losses

    def transform(self, X: Any) -> np.ndarray:
        """The codes of each row, as float32. Columns are matched by name."""
        self._require_fitted()
        return self.encoder_.encode(self.schema_.values(X), thread_count(self.n_jobs))

    @property
    def _n_features_out(self) -> int:
        return self.encoder_.n_codes

    def _fitted_state(self) -> State:
        return self.encoder_.to_state()

    def _restore(self, state: State) -> None:
        self.encoder_ = Encoder.from_state(state, self.n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _take_steps(perceptron: Any, examples: _Examples, batches: np.ndarray) -> None:
    """A step for each row of `batches`, several to a call, since a call's checks cost as much as a step.

    They run on another thread, since scikit-learn would swallow a Ctrl-C that came during a step.
    """
    widths = perceptron.hidden_layer_sizes
    work = batches.shape[1] * (examples.n_inputs + sum(widths)) * max(_FIRST_WIDTH, *widths)

    def take(some: slice) -> None:
        perceptron.partial_fit(*examples.batch(batches[some]))

    calls = spans(len(batches), max(1, _WORK_PER_CALL // work))
    list(iterate_in_threads(take, calls, 1, on_abort=lambda: None))


def _has_stalled(losses: list[float]) -> bool:
    earlier, recent = losses[:-_PATIENCE], losses[-_PATIENCE:]
    return bool(earlier) and min(recent) > (1 - _MIN_PROGRESS) * min(earlier)


def _batches(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Without end: the rows in a new order for each pass."""
    while True:
        yield from rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size)


class _Examples:
    """The training rows. A row's targets are its own inputs, then its class as one-hot.

    The paper minimises the mean squared error of the inputs, plus lambda times the squared distance from the
    one-hot class. Scaling the class by the root of lambda times the number of inputs turns that into one
    plain sum of squares, which any regression network can minimise.
    """

    def __init__(
        self,
        inputs: Inputs,
        sample: Values,
        labels: np.ndarray,
        weights: np.ndarray | None,
        label_weight: float,
    ) -> None:
        self.n_rows, self.n_inputs, self._inputs, self._weights = len(labels), len(inputs), inputs, weights
        if sample.sparse is None:
            self._cells = np.empty((self.n_rows, len(inputs)), np.float32)
            for block in inputs.blocks(sample):
                self._cells[:, block] = inputs[block].of(sample)
        else:
            self._cells = inputs.of(sample)
        present, self._labels = np.unique(labels, return_inverse=True)
        shares = np.bincount(self._labels, weights) / (self.n_rows if weights is None else weights.sum())
        emphasis = sqrt(label_weight * len(inputs))
        # Neither a common factor nor a shift moves the minimum. These bring both kinds of target within
        # reach of a few hundred steps.
        self._scale = 1 / sqrt(max(emphasis, 1))
        self._class_targets = (emphasis * (np.eye(len(present)) - shares)).astype(np.float32)

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Dense inputs, targets and weights, of one batch or of one for each row of `rows`."""
        weights = None
        if self._weights is not None:
            weights = (self._weights[rows] / self._weights[rows].max(axis=-1, keepdims=True)).ravel()
        cells = self._cells[rows.ravel()]
        if not isinstance(cells, np.ndarray):
            cells = (cells.toarray() + self._inputs.at_zero).astype(np.float32)
        targets = np.hstack([cells, self._class_targets[self._labels[rows.ravel()]]])
        targets *= self._scale
        return cells, targets, weights

    def objective(self, perceptron: Any, rows: np.ndarray) -> float:
        cells, targets, weights = self.batch(rows)
        errors = np.square(perceptron.predict(cells) - targets).sum(axis=1, dtype=np.float64)
        return float(np.average(errors, weights=weights)) / self._scale**2 / self.n_inputs
