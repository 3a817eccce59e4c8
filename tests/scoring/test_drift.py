import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from hedgerow import ForestClassifier, load, save
from hedgerow.scoring.drift import GapTally, drift_warning


def rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "whole": rng.normal(size=n_rows),
            "gappy": np.where(rng.random(n_rows) < 0.4, np.nan, rng.normal(size=n_rows)),
            "colour": rng.choice(["red", "green", None], n_rows, p=[0.5, 0.45, 0.05]),
            "town": [f"town {number}" for number in rng.zipf(1.3, n_rows)],
        }
    )


@pytest.fixture(scope="module")
def model():
    X = rows(1000, 0)
    return ForestClassifier(3, random_state=0).fit(X, X.whole > 0)


def tally(model, X):
    return GapTally.of(model.schema_, model.schema_.values(X))


def test_codes_and_values_give_one_tally_and_parts_add_up(model):
    X = rows(1000, 0)
    assert model.training_gaps_ == tally(model, X) == tally(model, X[:1]) + tally(model, X[1:])
    assert model.training_gaps_.gaps[1] == X.gappy.isna().sum()
    assert GapTally.from_state(json.loads(json.dumps(tally(model, X).to_state())), 4) == tally(model, X)


@pytest.mark.parametrize("n_rows", [1, 3, 10, 30, 300, 5000])
def test_sound_rows_raise_no_alarm(model, n_rows):
    assert not any(model.drift(rows(n_rows, seed)) for seed in range(1, 20))


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("whole", np.nan, "'whole' is missing in 100% of rows (0% in training)"),
        ("colour", "RED ", "'colour' is missing or unseen in 100%"),
        ("gappy", 0.0, "'gappy' is missing in 0%"),
    ],
)
def test_a_broken_column_is_named_by_a_saved_model(model, tmp_path, column, value, words):
    save(model, tmp_path / "model")
    found = load(tmp_path / "model").drift(rows(60, 1).assign(**{column: value}))
    assert [departure.column for departure in found] == [column]
    assert words in drift_warning(found)


def test_sparse_gaps_are_counted():
    X = scipy.sparse.random(200, 5, 0.5, "csr", random_state=0)
    model = ForestClassifier(3).fit(X, np.arange(200) % 2)
    X.data[X.indices == 3] = np.nan
    assert [found.column for found in model.drift(X) + model.drift(X.tocsc())] == ["x3", "x3"]
