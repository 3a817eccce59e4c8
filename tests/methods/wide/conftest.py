import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse


@pytest.fixture(scope="session")
def weather():
    """Quinlan's 14 days, and whether to play."""
    days = """sunny hot high weak no, sunny hot high strong no, overcast hot high weak yes,
        rain mild high weak yes, rain cool normal weak yes, rain cool normal strong no,
        overcast cool normal strong yes, sunny mild high weak no, sunny cool normal weak yes,
        rain mild normal weak yes, sunny mild normal strong yes, overcast mild high strong yes,
        overcast hot normal weak yes, rain mild high strong no"""
    *columns, play = map(list, zip(*(day.split() for day in days.split(",")), strict=True))
    return pa.table(columns, ["outlook", "temperature", "humidity", "wind"]), play


@pytest.fixture(scope="session")
def sparse_table():
    """Generated CSR: frequent and rare columns, negative values, gaps. Columns 5 to 9 tell the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    X = rng.integers(-3, 4, (1500, 400)) * (rng.random((1500, 400)) < 1 / np.arange(1, 401)) * 1.0
    X[:, 5:10] = (rng.random((1500, 5)) < 0.1) * y[:, None]
    X[:, 300] = X[:, 9]
    X[:, 350:] = 0
    X[::50, 20] = np.nan
    return scipy.sparse.csr_array(X), y


@pytest.fixture(scope="session")
def faint_signal():
    """Generated: 300 rows in which each of 600 columns says very little, and all together a lot."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    return rng.normal(size=(300, 600)) + 0.22 * y[:, None], y


@pytest.fixture(scope="session")
def mixed_table():
    """Generated: numbers and categories with gaps, and three classes."""
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=400), rng.choice(["red", "green", "blue", None], 400)
    y = (size > 0) * 1 + (colour == "red")
    size[::9] = np.nan
    return pa.table({"size": size, "colour": colour, "town": rng.integers(40, size=400).astype(str)}), y
