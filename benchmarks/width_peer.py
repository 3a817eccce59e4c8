"""What a user of scikit-learn would write. As a script, it is the peer of `hedgerow fit` and `predict`.

python -m benchmarks.width_peer fit DATA MODEL TREES
python -m benchmarks.width_peer predict DATA MODEL OUTPUT
"""

import sys
from typing import Any

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder


def best_jobs(n_rows: int, n_jobs: int = -1) -> int:
    """On a small table, scikit-learn's thread pool costs more than it saves."""
    return n_jobs if n_rows > 2_000 else 1


def with_ranks(model: Any) -> Pipeline:
    """`model` behind an encoder for the generated tables' text column."""
    ranks = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    encoder = make_column_transformer((ranks, ["shop"]), remainder="passthrough")
    return Pipeline([("encoder", encoder), ("model", model)])


def fit(data: str, model_file: str, n_trees: str) -> None:
    """As `hedgerow fit` does, it scores a copy on unseen rows and saves a model of all rows."""
    X = pd.read_csv(data)
    y = X.pop("label")
    model = with_ranks(RandomForestClassifier(int(n_trees), n_jobs=best_jobs(len(y)), random_state=0))
    scored = min(len(y), 250_000)
    X_train, X_test, y_train, y_test = train_test_split(X[:scored], y[:scored], test_size=0.2, random_state=0)
    print(model.fit(X_train, y_train).score(X_test, y_test))
    joblib.dump(model.fit(X, y), model_file)


def predict(data: str, model_file: str, output: str) -> None:
    model = joblib.load(model_file)
    answers = pd.DataFrame(model.predict_proba(pd.read_csv(data).drop(columns="label")))
    answers.assign(prediction=answers.idxmax(axis=1)).to_csv(output, index=False)


if __name__ == "__main__":
    {"fit": fit, "predict": predict}[sys.argv[1]](*sys.argv[2:])
