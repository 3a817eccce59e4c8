import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed_table():
    """Generated rows with every kind of column, and three classes."""
    rng, n_rows = np.random.default_rng(0), 3_000
    X = pd.DataFrame(
        {
            "id": [f"person-{row}" for row in range(n_rows)],
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows)),
            "count": 2**60 + rng.integers(9, size=n_rows),
            "colour": rng.choice(["red", "green", "blue", None], n_rows),
            "town": [f"t{town}" for town in rng.integers(280, size=n_rows)],
            "day": np.datetime64("2024-01-01") + rng.integers(99, size=n_rows),
        }
    )
    return X, np.where(X["colour"] == "red", "007", rng.choice(["Yes", "No"], n_rows))
