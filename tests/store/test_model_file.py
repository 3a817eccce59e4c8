import pickle
import random

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

from hedgerow import ForestClassifier, HedgerowError, load, save
from hedgerow.store import model_file
from hedgerow.store.packing import pack, unpack


@pytest.fixture(scope="module")
def fitted(mixed_table):
    return ForestClassifier(n_estimators=3, min_samples_leaf=10, random_state=0).fit(*mixed_table)


@pytest.fixture
def path(fitted, tmp_path):
    save(fitted, tmp_path / "model.hedgerow", target="answer")
    return tmp_path / "model.hedgerow"


def test_the_target_is_kept(path):
    assert model_file.read_classifier(path)[1] == "answer"


def test_a_node_takes_at_most_16_bytes(tmp_path):
    rng = np.random.default_rng(0)
    model = ForestClassifier(n_estimators=100).fit(rng.random((500, 5)), rng.integers(2, size=500))
    save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= 16 * model.forest_.n_nodes + 16_384


def test_only_fitted_models_of_our_own_are_saved(tmp_path):
    with pytest.raises(NotFittedError):
        save(ForestClassifier(), tmp_path / "model")
    with pytest.raises(HedgerowError, match="DecisionTreeClassifier is not one"):
        save(DecisionTreeClassifier(), tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_other_files_are_refused_by_name(fitted, path):
    for content in (b"", b"a,b\n1,2\n", pickle.dumps(fitted)):
        path.write_bytes(content)
        with pytest.raises(HedgerowError, match=r"model\.hedgerow is damaged, or is not a Hedgerow model"):
            load(path)
    with pytest.raises(HedgerowError, match="absent: No such file"):
        load(path.with_name("absent"))


def test_a_newer_format_asks_for_an_upgrade(fitted, path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(model_file, "FORMAT", model_file.FORMAT + 1)
        save(fitted, path)
    with pytest.raises(HedgerowError, match="Upgrade Hedgerow"):
        load(path)


@pytest.mark.parametrize("name", ["FutureClassifier", "load", "HedgerowError", "__class__"])
def test_a_file_can_name_only_an_estimator(path, name):
    model_file.write_arrays(pack({**unpack(model_file.read_arrays(path)), "class": name}), path)
    with pytest.raises(HedgerowError, match="kind of model"):
        load(path)


def test_the_size_limit_holds_both_ways(fitted, path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_BYTES", 100)
    with pytest.raises(HedgerowError, match="a model may take"):
        load(path)
    with pytest.raises(HedgerowError, match="a model may take"):
        save(fitted, path)


def test_a_cut_or_a_flipped_bit_anywhere_is_noticed(path):
    whole, rng = path.read_bytes(), random.Random(0)
    header_size = 8 + int.from_bytes(whole[:8], "little")
    for position in [*range(header_size), *rng.sample(range(len(whole)), 300)]:
        flipped = bytearray(whole)
        flipped[position] ^= 1 << rng.randrange(8)
        for damaged in (flipped, whole[:position]):
            path.write_bytes(damaged)
            with pytest.raises(HedgerowError, match=r"^[^\n]*model\.hedgerow[^\n]*$"):
                load(path)
