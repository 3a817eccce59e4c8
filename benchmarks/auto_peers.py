"""Cross-validated scores of any model. The peers' take long, and are kept on disk."""

import json
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score, log_loss

from benchmarks.auto_tables import ELEVEN, OTHERS, folds_of
from benchmarks.tables import Split, as_numbers

KEPT = Path(tempfile.gettempdir()) / "hedgerow-auto-peers"

Answers = tuple[np.ndarray, np.ndarray]
"""A fitted model's classes, and its probabilities for the rows to score."""


def scikit_learn(split: Split) -> Answers:
    from sklearn.ensemble import RandomForestClassifier

    split = as_numbers(split)
    model = RandomForestClassifier(150, n_jobs=-1, random_state=0).fit(split.X_train, split.y_train)
    return model.classes_, model.predict_proba(split.X_test)


def lightgbm(split: Split) -> Answers:
    from lightgbm import LGBMClassifier

    text = dict.fromkeys(split.X_train.select_dtypes(exclude="number"), "category")
    train, test = (
        (X.astype(text) if text else X).set_axis([f"x{column}" for column in range(X.shape[1])], axis=1)
        for X in (split.X_train, split.X_test)
    )
    model = LGBMClassifier(random_state=0, verbose=-1).fit(train, split.y_train)
    return model.classes_, model.predict_proba(test)


def cross_validated(answer: Callable[[Split], Answers], table: str) -> tuple[float, float]:
    """The mean Kappa and log loss over the table's folds."""
    X, y = (ELEVEN | OTHERS)[table]()
    scores, labels = [], np.unique(y)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of classes with few rows
        for split in folds_of(X, y):
            probabilities = np.zeros((len(split.y_test), len(labels)))
            classes, known = answer(split)
            probabilities[:, classes] = known
            kappa = cohen_kappa_score(split.y_test, probabilities.argmax(axis=1))
            scores.append((kappa, log_loss(split.y_test, probabilities, labels=labels)))
    return tuple(np.mean(scores, axis=0).tolist())


@cache
def kept_scores(peer: Callable[[Split], Answers], table: str) -> tuple[float, float]:
    path = KEPT / f"{peer.__name__}-{table}.json"
    if not path.exists():
        KEPT.mkdir(exist_ok=True)
        path.write_text(json.dumps(cross_validated(peer, table)))
    return tuple(json.loads(path.read_text()))
