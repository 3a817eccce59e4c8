import signal
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import HedgerowError, StackedAutoencoder


@parametrize_with_checks(
    [StackedAutoencoder(max_batches=3, n_jobs=1)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{form}_data": "repeated rows fall into other mini-batches"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_codes_rebuild_and_classify_unseen_digits():
    X, y = load_digits(return_X_y=True)
    codes = StackedAutoencoder(max_batches=500, random_state=0).fit(X[::2], y[::2]).transform(X)
    assert codes.shape == (len(X), 30)
    assert np.all((codes >= 0) & (codes <= 1))
    assert LogisticRegression(max_iter=500).fit(codes[::2], y[::2]).score(codes[1::2], y[1::2]) > 0.93
    rebuilt = LinearRegression().fit(codes[::2], X[::2]).predict(codes[1::2])
    assert np.mean((rebuilt - X[1::2]) ** 2) < 0.3 * X.var(axis=0).mean()


def test_the_label_weight_decides_whether_a_narrow_code_keeps_the_class():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = np.column_stack(
        [rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 5)), y + 0.1 * rng.random(600)]
    )

    def agreement(label_weight):
        autoencoder = StackedAutoencoder((8, 1), label_weight=label_weight, max_batches=400, random_state=0)
        return abs(np.corrcoef(autoencoder.fit_transform(X, y)[:, 0], y)[0, 1])

    assert agreement(0) < 0.4 < 0.9 < agreement(5)


def test_the_objective_is_the_papers(monkeypatch):
    """A network that answers with the mean is off by 1 in each input, and by 1/2 from the one-hot class."""
    monkeypatch.setattr(MLPRegressor, "predict", lambda self, cells: np.zeros((len(cells), 1)))
    X = np.random.default_rng(0).choice([-1.0, 1.0], (4000, 6))
    autoencoder = StackedAutoencoder(max_batches=1, label_weight=0.5).fit(X, np.arange(4000) % 2)
    assert autoencoder.loss_curve_ == pytest.approx([1 + 0.5 * 0.5], abs=0.01)


def test_training_stops_early_on_noise_and_keeps_the_best_network():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 100)), rng.integers(2, size=200)
    stopped = StackedAutoencoder(random_state=0).fit(X, y)
    assert len(stopped.loss_curve_) < 20
    best_checks = 1 + np.argmin(stopped.loss_curve_)
    assert best_checks < len(stopped.loss_curve_)
    cut_short = StackedAutoencoder(max_batches=25 * best_checks, random_state=0).fit(X, y)
    assert np.array_equal(stopped.transform(X), cut_short.transform(X))


def test_only_the_most_relevant_columns_are_read(sparse_table):
    encoder = StackedAutoencoder(max_inputs=6, max_batches=1).fit(*sparse_table).encoder_
    assert encoder.inputs.columns.tolist() == [5, 6, 7, 8, 9, 300]


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_sparse_rows_get_the_codes_of_dense_ones(sparse_table, form):
    X, y = sparse_table[0].asformat(form), sparse_table[1]
    cells = X.data.copy()
    sparse, dense = (
        StackedAutoencoder(max_batches=5, random_state=0).fit(rows, y) for rows in (X, X.toarray())
    )
    assert sparse.transform(X) == pytest.approx(sparse.transform(X.toarray()), abs=1e-6)
    assert sparse.transform(X) == pytest.approx(dense.transform(X), abs=1e-3)
    assert np.array_equal(X.data, cells, equal_nan=True)


def test_sparse_rows_are_never_dense_all_at_once():
    X = scipy.sparse.random_array((16_000, 2_000), density=0.002, format="csr", rng=0)
    y = np.arange(16_000) % 2
    StackedAutoencoder(max_batches=1).fit(X[:500], y[:500])  # compiles
    tracemalloc.start()
    StackedAutoencoder(max_batches=2).fit_transform(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000 * 2_000 * 4 / 2


def test_levels_gaps_and_extremes_all_reach_the_codes():
    X = {"colour": ["red", "blue", None, "red"] * 10, "size": [1.0, np.nan, 1e300, -np.inf] * 10}
    autoencoder = StackedAutoencoder(max_batches=5, random_state=0).fit(X, [0, 1] * 20)
    rows = {"colour": ["red", "blue", "red", "red", None, "new"], "size": [1, 1, np.nan, np.inf, 1, 1]}
    codes = autoencoder.set_output(transform="pandas").transform(rows)
    assert codes.columns[0] == "stackedautoencoder0"
    assert np.isfinite(codes).all(axis=None)
    assert codes.duplicated().tolist() == [False] * 5 + [True]


def test_ctrl_c_during_a_step_is_not_swallowed(monkeypatch, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    backpropagate, steps = MLPRegressor._backprop, []

    def interrupted(*arguments):
        steps.append(None)
        if len(steps) == 3:
            signal.raise_signal(signal.SIGINT)
        return backpropagate(*arguments)

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupted)
    with pytest.raises(KeyboardInterrupt):
        StackedAutoencoder(max_batches=50).fit(np.eye(20), np.arange(20) % 2)


@pytest.mark.parametrize("widths", [(), (8, 0), (2.5,)])
def test_bad_widths_are_refused(widths):
    with pytest.raises(HedgerowError, match="hidden_layer_sizes"):
        StackedAutoencoder(widths).fit(np.eye(4), [0, 1, 0, 1])
