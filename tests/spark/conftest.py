from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.spark import start_session

SETTINGS = {
    "spark.sql.shuffle.partitions": "2",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # quicker to start
}


@pytest.fixture(scope="session")
def spark():
    session = start_session("local[2]", SETTINGS)
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def frame_of(spark):
    """A table's rows in order, in partitions that end at `cuts`. Equal cuts leave one empty."""

    def make(table, cuts=()):
        ends = [0, *cuts, len(table)]
        parts = [table.take(np.arange(start, end)) for start, end in pairwise(ends)]
        schema = spark.createDataFrame(table[:1]).schema
        rows = spark.sparkContext.parallelize([part.to_pylist() for part in parts], len(parts))
        return spark.createDataFrame(rows.flatMap(lambda part: part), schema)

    return make


@pytest.fixture(scope="session")
def mixed():
    """Generated: numbers, a copy of one, gaps, categories, a date, an identifier, and three classes."""
    rng, n_rows = np.random.default_rng(0), 900
    size, age = rng.normal(size=(2, n_rows))
    colour = rng.choice(["red", "green", "blue"], n_rows)
    score = size + age * (colour == "red") + 0.4 * rng.normal(size=n_rows)
    return pa.table(
        {
            "size": size,
            "size.again": size,
            "age": pa.array(age, mask=rng.random(n_rows) < 0.2),
            "colour": pa.array(colour, mask=rng.random(n_rows) < 0.1),
            "town": [f"town {number}" for number in rng.integers(40, size=n_rows)],
            "day": np.datetime64("2024-01-01") + rng.integers(300, size=n_rows),
            "row_id": np.arange(n_rows),
            "label": np.array(["low", "middle", "high"])[np.digitize(score, [-0.5, 0.5])],
        }
    )
