import warnings
from pathlib import Path

import numpy as np
import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowWarning
from hedgerow.table import spool
from hedgerow.table.formats import delimited, files
from hedgerow.table.inputs import as_table
from hedgerow.table.options import ReadOptions
from hedgerow.table.reading import Source
from hedgerow.table.schema import Schema


@pytest.fixture
def strict(tmp_path, monkeypatch):
    """An empty working folder, in which a warning that the test does not expect is an error."""
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="error", category=HedgerowWarning):
        yield


@pytest.fixture
def write(strict):
    def write(content, name="t.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def read(write):
    """The columns of a file with this content, as lists."""
    return lambda content, name="t.csv", **options: read_table(write(content, name), **options).to_pydict()


@pytest.fixture
def column(read):
    """What these cells are read as, in a column of a file."""

    def column(cells, separator=",", **options):
        lines = [f'"{cell}"{separator}row\n' for cell in cells]
        return read(f"x{separator}other\n{''.join(lines)}", header=True, **options)["x"]

    return column


@pytest.fixture
def train(write):
    def train(content, target="y", name="train.csv", drop=(), **options):
        with Source([write(content, name)], ReadOptions(**options)) as source:
            return source.training_set(target, drop)

    return train


@pytest.fixture
def learn(train):
    """The schema of a training file, as it comes back from a model file."""
    return lambda *given, **options: Schema.from_state(Schema.learn(train(*given, **options).X).to_state())


@pytest.fixture
def small_batches(monkeypatch):
    """Small files take the path of large ones: many blocks, and a spool on disk."""
    monkeypatch.setattr(files, "BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 256)
    monkeypatch.setattr(spool, "MOST_BYTES_IN_MEMORY", 1_000)


@pytest.fixture
def numbers_of():
    """The numbers that a model sees for a table."""

    def numbers_of(X, schema=None):
        schema = schema or Schema.learn(as_table(X))
        return schema.values(X).block(slice(None), np.arange(schema.n_columns))

    return numbers_of
