"""What holds for the file of every public estimator, which this module finds by itself."""

import copy
import functools
import operator
import os
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import is_classifier

import hedgerow
from hedgerow import HedgerowError, load, save
from hedgerow.methods.base import TableEstimator
from hedgerow.store import model_file
from hedgerow.store.packing import pack, unpack

N_CHANGES = int(os.environ.get("HEDGEROW_FUZZ_CHANGES", 1_000))
SMALL = {"n_estimators": 3, "random_state": 0}


def makers():
    for name in filter(lambda name: name[0].isupper(), hedgerow.__all__):
        found = getattr(hedgerow, name)
        if issubclass(found, TableEstimator):
            yield pytest.param(found, id=name)
            if hasattr(found, "as_published"):
                yield pytest.param(found.as_published, id=f"{name}-published")


@pytest.fixture(scope="module", params=list(makers()))
def model(request, mixed_table):
    model = request.param()
    model.set_params(**{name: value for name, value in SMALL.items() if name in model.get_params()})
    return model.fit(*mixed_table)


@pytest.fixture
def path(model, tmp_path):
    save(model, tmp_path / "model.hedgerow")
    return tmp_path / "model.hedgerow"


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.transform(X)


def test_a_loaded_model_is_the_saved_one(model, path, mixed_table):
    loaded, X = load(path), mixed_table[0]
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    np.testing.assert_equal(*(cells(answers(either, X)) for either in (loaded, model)))
    save(loaded, path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def cells(table):
    return table.to_pydict() if isinstance(table, pa.Table) else pd.DataFrame(table).to_dict("list")


def test_identifiers_stay_out_of_the_file(path):
    assert b"green" in path.read_bytes()
    assert b"person-" not in path.read_bytes()


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    255,
    2**31,
    2**64,
    0.5,
    float("nan"),
    "",
    "x",
    [],
    [[]],
    {},
    np.zeros(2),
]


def places(value, trail=()):
    """The key paths of everything inside a state, with no more than three items of a list."""
    keys = value if isinstance(value, dict) else range(min(3, len(value))) if isinstance(value, list) else ()
    for key in keys:
        yield (*trail, key)
        yield from places(value[key], (*trail, key))


def altered_arrays(array, rng):
    yield from (array[:-1], array[1:], array[:0], array[::-1], array[None], np.concatenate([array, array]))
    yield from (array.astype(np.float16), np.zeros_like(array))
    for _ in range(40 if array.size else 0):
        changed = array.copy()
        flat = changed.reshape(-1)
        raw, cell = (
            flat.view(np.uint8),
            rng.choice([0, -1, rng.randrange(flat.size), rng.randrange(flat.size)]),
        )
        match rng.randrange(4):
            case 0:
                raw[rng.randrange(raw.size)] ^= 1 << rng.randrange(8)
            case 1:
                raw.reshape(flat.size, -1)[cell] = rng.choice([0, 127, 255])
            case 2:
                flat[cell] = flat[rng.randrange(flat.size)]
            case 3:
                flat[cell] += np.array(rng.choice([-1, 1])).astype(flat.dtype)
        yield changed


def changes(state, rng):
    """Pairs of a key path and a value to put there, with `...` for none."""
    for place in list(places(state)):
        original = functools.reduce(operator.getitem, place, state)
        arrays = altered_arrays(original, rng) if isinstance(original, np.ndarray) else ()
        yield from ((place, value) for value in [..., *ODD_VALUES, *arrays])


def with_change(state, place, value):
    changed = copy.deepcopy(state)
    holder = functools.reduce(operator.getitem, place[:-1], changed)
    if value is ...:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return changed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_wrong_field_under_a_right_checksum_is_refused_or_harmless(model, path, mixed_table, monkeypatch):
    """Kernels trust what was loaded. CI also runs this with their bounds checked."""
    state, X, rng = unpack(model_file.read_arrays(path)), pa.table(mixed_table[0][:300]), random.Random(0)
    possible = list(changes(state, rng))
    # A model of many members takes long to load, and its members are alike.
    n_changes = min(N_CHANGES // (5 if len(pack(state)) > 100 else 1), len(possible))
    outcomes = {"refused": 0, "answered": 0}
    for change in rng.sample(possible, n_changes):
        arrays = pack(with_change(state, *change))
        monkeypatch.setattr(model_file, "read_arrays", lambda _, arrays=arrays: arrays)
        try:
            loaded = load(path)
            for rows in (X, X[:1]):
                answered = answers(loaded, rows)
                assert len(answered) == len(rows)
                if is_classifier(loaded):
                    assert answered.shape[1] == len(loaded.classes_)
                    assert np.all(np.isfinite(answered) & (answered >= 0))
                    assert len(loaded.labels_of(answered)) == len(rows)
            outcomes["answered"] += 1
        except HedgerowError:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"after the change {change}")
            raise
    assert min(outcomes.values()) > 10
