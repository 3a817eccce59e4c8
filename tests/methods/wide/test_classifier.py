import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import cohen_kappa_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import ForestClassifier, WideForestClassifier, load, read_table, save
from hedgerow.engine.tree import fields_of
from hedgerow.methods.base import TrainingSet
from hedgerow.methods.wide import pilots
from hedgerow.methods.wide.autoencoder import StackedAutoencoder
from hedgerow.scoring.validation import validate

MAKERS = pytest.mark.parametrize(
    "make", [WideForestClassifier, WideForestClassifier.as_published], ids=["default", "published"]
)


@pytest.fixture
def brief(monkeypatch):
    """Fewer pilot trees and training steps, where a test fits very many models."""
    monkeypatch.setattr(pilots, "_TREES_OUT_OF_BAG", 12)
    briefly = StackedAutoencoder.as_published
    monkeypatch.setattr(StackedAutoencoder, "as_published", lambda **given: briefly(max_batches=8, **given))


@parametrize_with_checks(
    [WideForestClassifier(10, n_jobs=1), WideForestClassifier.as_published(n_estimators=10, n_jobs=1)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{form}_data": "drawn weights equal repeats only on average"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check, brief):
    check(estimator)


def held_out_kappa(model, X, y):
    half = len(y) // 2
    return cohen_kappa_score(y[half:], model.fit(X[:half], y[:half]).predict(X[half:]))


def xor(n_rows, n_columns):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return X, X[:, 0] * X[:, 1] > 0


def test_two_interacting_columns_are_found():
    model = WideForestClassifier(random_state=0)
    plain = held_out_kappa(ForestClassifier(random_state=0), *xor(1400, 20))
    assert held_out_kappa(model, *xor(1400, 20)) > max(plain, 0.9)
    assert set(np.argsort(model.feature_importances_)[-2:]) == {0, 1}


def test_a_long_table_is_judged_on_held_out_rows(monkeypatch):
    monkeypatch.setattr(pilots, "_MOST_ROWS_OUT_OF_BAG", 100)
    monkeypatch.setattr(pilots, "_MOST_GROWN_ON", 800)
    monkeypatch.setattr(pilots, "out_of_bag_proba", None)
    assert held_out_kappa(WideForestClassifier(30, random_state=0), *xor(3000, 20)) > 0.93


def test_a_table_with_nothing_to_drop_gets_the_plain_forest():
    X = np.random.default_rng(0).normal(size=(500, 8))
    wide, plain = (
        make(30, random_state=0).fit(X, X.sum(axis=1) > 0)
        for make in (WideForestClassifier, ForestClassifier)
    )
    assert wide.predict_proba(-X) == pytest.approx(plain.predict_proba(-X))
    assert wide.fit_notes() == ["30 trees use 8 of the 8 columns."]


def test_linear_codes_add_up_faint_columns_and_survive_saving(faint_signal, tmp_path):
    X, y = faint_signal
    model = WideForestClassifier(random_state=0)
    without = held_out_kappa(WideForestClassifier(codes=None, random_state=0), X, y)
    assert held_out_kappa(model, X, y) > without + 0.15
    assert model.fit_notes()[-1] == "75 trees use 1 code made from 600 of the 600 columns."
    assert model.feature_importances_.sum() == pytest.approx(1)
    save(model, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
        assert copy.fit_notes() == model.fit_notes()
    assert np.array_equal(model.predict_proba(X[:1]), model.predict_proba(X)[:1])
    assert np.array_equal(model.predict(scipy.sparse.csr_array(X)), model.predict(X))


def test_the_published_pipeline_filters_encodes_and_draws_strata(faint_signal):
    X, y = faint_signal
    model = WideForestClassifier.as_published(random_state=0)
    assert held_out_kappa(model, X, y) > 0.7
    assert model.groups_ == [(150, 510, 32, "strata")]
    assert [layer.weights.shape for layer in model.members_[0].encoder.network.layers] == [
        (510, 64),
        (64, 32),
    ]


def columns_by_tree(model):
    forest = model.members_[0].forest
    return [
        forest.bins.columns[fields.feature[~fields.is_leaf]]
        for fields in (fields_of(tree.nodes) for tree in forest)
    ]


def test_with_strata_a_tree_keeps_to_one_column_of_each_run():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    X = rng.normal(size=(1000, 12)) + np.repeat([1.5, 0.7, 0], 4) * y[:, None]
    model = WideForestClassifier(40, selection=None, draws="strata", n_strata=3, random_state=0).fit(X, y)
    used = [np.unique(columns) for columns in columns_by_tree(model)]
    assert all((columns // 4).tolist() == [0, 1, 2] for columns in used)
    assert len(np.unique(used)) == 12


def test_weighted_draws_bring_the_relevant_column_to_the_root():
    X = np.random.default_rng(0).normal(size=(200, 150))

    def share_of_roots(draws):
        model = WideForestClassifier(40, selection=None, draws=draws, random_state=0).fit(X, X[:, 77] > 0)
        return np.mean([columns[0] == 77 for columns in columns_by_tree(model)])

    assert share_of_roots("uniform") < 0.3 < 0.95 < share_of_roots("weighted")


@pytest.mark.parametrize("selection", ["pilots", "filter", None])
@pytest.mark.parametrize("codes", ["auto", "autoencoder", None])
@pytest.mark.parametrize("draws", ["auto", "weighted", "strata"])
def test_the_stages_combine_freely(selection, codes, draws, brief):
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    X = rng.normal(size=(80, 50)) + 2 * y[:, None]
    model = WideForestClassifier(5, selection=selection, codes=codes, draws=draws, random_state=0, n_jobs=1)
    assert held_out_kappa(model, X, y) > 0.7
    assert sum(member.forest.n_trees for member in model.members_) == 5


@MAKERS
def test_the_reported_kappa_on_noise_is_near_zero(make):
    """Out of bag, the published pipeline would read near 1 here. The standard error is 0.06."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 400)), rng.integers(2, size=300)
    model = make(n_estimators=30, random_state=0)
    assert abs(validate(model, X, y, 0).scores.kappa) < 0.15
    assert [name for name in vars(model.fit(X, y)) if "oob" in name or "score" in name] == []


@MAKERS
@pytest.mark.parametrize("table", ["faint_signal", "sparse_table", "mixed_table"])
def test_threads_and_a_shared_training_set_change_nothing(make, table, request, brief):
    X, y = request.getfixturevalue(table)
    alone = make(n_estimators=10, random_state=0, n_jobs=1).fit(X, y)
    shared = TrainingSet.of(X, y, None, 3)
    make(n_estimators=2, random_state=1).fit_prepared(shared)
    together = make(n_estimators=10, random_state=0, n_jobs=3).fit_prepared(shared)
    assert np.array_equal(alone.predict_proba(X), together.predict_proba(X))


@MAKERS
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_sparse_tables_are_learnt(make, form, sparse_table):
    X, y = sparse_table[0].asformat(form), sparse_table[1]
    assert held_out_kappa(make(n_estimators=30, random_state=0), X, y) > 0.2  # the best possible is 0.41


@MAKERS
@pytest.mark.parametrize(
    "X",
    [
        np.ones((30, 40)),
        np.full((30, 2), np.nan),
        scipy.sparse.csr_array((30, 9)),
        {"name": list(map(str, range(30)))},
    ],
)
def test_a_table_in_which_nothing_varies_gives_the_class_shares(make, X):
    model = make(random_state=0).fit(X, np.arange(30) % 3 == 0)
    assert model.predict_proba(X)[:, 1] == pytest.approx(1 / 3, abs=0.05)
    assert not model.feature_importances_.any()


@MAKERS
def test_a_class_of_no_weight_is_never_predicted(make, faint_signal, brief):
    X, y = faint_signal[0], np.where(np.arange(300) < 60, 2, faint_signal[1])
    model = make(n_estimators=10, class_weight={2: 0}, random_state=0).fit(X, y)
    assert not model.predict_proba(X)[:, 2].any()


def test_madelon(shared_data):
    table = read_table(shared_data / "wide" / "madelon.parquet")
    y = table["label"].to_numpy()
    assert held_out_kappa(WideForestClassifier(random_state=0), table.drop_columns("label"), y) > 0.68
