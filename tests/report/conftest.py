from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hedgerow
from hedgerow.methods.auto.blend import Part


def mixed_table(n_rows, n_classes, seed):
    """Generated: numbers and a category that matter, noise that does not, and gaps."""
    rng = np.random.default_rng(seed)
    size, age, colour = rng.normal(size=n_rows), rng.integers(18, 80, n_rows), rng.integers(6, size=n_rows)
    signal = size + (age > 50) + colour % 2 + 0.4 * rng.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.2, np.nan, size),
            "colour": np.where(rng.random(n_rows) < 0.15, None, np.array(list("abcdef"), object)[colour]),
            "age": age,
            "noise": rng.random(n_rows),
        }
    )
    return X, np.array(list("pqrs"))[np.digitize(signal, np.linspace(-1, 3, n_classes + 1)[1:-1])]


def wide_table(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=80)
    return rng.normal(size=(80, 120)) + 0.35 * y[:, None], y


def sparse_table(seed):
    X = scipy.sparse.random_array((300, 60), density=0.15, format="csr", rng=seed)
    return X, X[:, :10].sum(axis=1) > 0.6


def two(seed):
    return mixed_table(400, 2, seed)


def three(seed):
    return mixed_table(400, 3, seed)


MODELS = {
    "forest": (lambda: hedgerow.ForestClassifier(8, random_state=0), two),
    "three classes": (lambda: hedgerow.ForestClassifier(8, min_samples_leaf=3, random_state=0), three),
    "sparse": (lambda: hedgerow.ForestClassifier(8, random_state=0), sparse_table),
    "tree": (lambda: hedgerow.RuleTreeClassifier(), three),
    "linear codes": (lambda: hedgerow.WideForestClassifier(12, random_state=0), wide_table),
    "autoencoder": (lambda: hedgerow.WideForestClassifier(8, codes="autoencoder", random_state=0), two),
    "sparse codes": (
        lambda: hedgerow.WideForestClassifier(8, codes="autoencoder", random_state=0),
        sparse_table,
    ),
    "granules": (
        lambda: hedgerow.GranuleClassifier(n_estimators=8, may_go_missing="age", random_state=0),
        three,
    ),
    "auto": (lambda: hedgerow.AutoClassifier(12, threshold=0.3, random_state=0), two),
    "blend": (
        lambda: hedgerow.AutoClassifier(8, candidates=["forest"], costs={"q": 3}, random_state=0),
        three,
    ),
    "hard votes": (
        lambda: hedgerow.GranuleClassifier(n_estimators=8, voting="hard", fallback_weight=0, random_state=0),
        two,
    ),
}


@cache
def fitted(name):
    new, table = MODELS[name]
    X, y = table(1)
    if isinstance(X, pd.DataFrame):
        X = X.astype({"age": float})
        X.loc[:9, "age"], X.loc[10:14, "colour"] = np.nan, "unseen"
        X.loc[15] = [np.nan, None, np.nan, np.nan]
    model = new().fit(*table(0))
    if name == "blend":  # a search need not choose one, so it is put together here
        parts = model.blend_.parts[0]._replace(weight=0.75), Part("granules", fitted("granules")[0], 0.25)
        model.blend_ = replace(model.blend_, parts=parts)
    return model, X[:100], y[:100]


@pytest.fixture(params=MODELS)
def any_model(request):
    """Each kind of model made of trees, with rows that it has not seen and their labels."""
    return fitted(request.param)


@pytest.fixture
def model_named():
    return fitted
