import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def papers_table():
    """Table 1 of Dong, Shen and Li (2023)."""
    X = pd.DataFrame(
        {
            "a1": [0.15, 0.7, 0.2, 0.3, 0.8, 0.85],
            "a2": ["1", "0", None, "0", "0", "0"],
            "a3": ["1", "0", None, "0", "0", None],
            "a4": [0.2, None, 0.5, 0.7, 0.8, None],
        }
    )
    return X, np.array([1, 1, 1, 2, 0, 0])
