import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from scipy.sparse import csr_array

import hedgerow
from hedgerow import ForestClassifier, GranuleClassifier, RuleTreeClassifier, WideForestClassifier
from hedgerow.spark import fit
from hedgerow.spark.fitting import fit_frame
from hedgerow.store.packing import checksum, pack

SEVEN = (1, 130, 130, 400, 650, 899)


def assert_same(model, other):
    assert checksum(pack(model.to_state())) == checksum(pack(other.to_state()))


def local_fit(estimator, table, **arguments):
    return estimator.fit(table.drop_columns("label"), table["label"], **arguments)


@pytest.mark.parametrize(("regime", "cuts"), [("trees", SEVEN), ("counts", (300, 300))])
def test_the_forest_equals_the_local_one(frame_of, mixed, regime, cuts):
    forest = ForestClassifier(6, random_state=3)
    assert_same(fit(forest, frame_of(mixed, cuts), "label", regime=regime), local_fit(forest, mixed))


@pytest.mark.parametrize(("regime", "cuts"), [("trees", ()), ("counts", (300, 300))])
def test_the_rule_tree_equals_the_local_one(frame_of, mixed, regime, cuts):
    tree = RuleTreeClassifier(max_depth=4)
    assert_same(fit(tree, frame_of(mixed, cuts), "label", regime=regime), local_fit(tree, mixed))


def test_weights_count_as_they_do_locally(frame_of, mixed):
    table = mixed.drop_columns("row_id")
    weights = np.random.default_rng(0).integers(0, 4, len(table)) / 2
    forest = ForestClassifier(4, class_weight="balanced", random_state=0)
    fitted = fit(forest, frame_of(table.append_column("w", [weights]), (500,)), "label", weight="w")
    assert_same(fitted, local_fit(forest, table, sample_weight=weights))


def test_depth_has_no_cap(frame_of):
    x = np.arange(200)
    frame = frame_of(pa.table({"x": x, "label": x % 2}), (90,))
    model = fit(ForestClassifier(1, bootstrap=False), frame, "label", regime="trees")
    assert model.score({"x": x}, x % 2) == 1


def test_an_id_that_repeats_only_across_partitions_is_a_feature(frame_of):
    table = pa.table({"shop_id": np.tile(np.arange(20), 2), "label": np.tile(np.arange(20) > 9, 2)})
    model = fit(ForestClassifier(5), frame_of(table, (20,)), "label")
    assert model.schema_.describe()[0].kind == "integer"


def test_vectors_lose_nothing_where_only_some_fit_float32(spark):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.integers(2, size=400)
    X[:200], X[5, 1], X[300, 2] = X[:200].astype(np.float32), np.nan, 1e300
    rows = spark.sparkContext.parallelize(list(zip(map(Vectors.dense, X), y.tolist(), strict=True)), 2)
    forest = ForestClassifier(4, random_state=0)
    assert_same(fit(forest, rows.toDF(["features", "label"]), "label"), forest.fit(X, y))


def test_trees_that_come_in_many_waves_keep_their_order(frame_of, mixed, monkeypatch):
    monkeypatch.setattr("hedgerow.spark.growing._TASK_BYTE_BOUNDS", (1, 1))
    forest = ForestClassifier(9, random_state=0)
    model, _, report = fit_frame(forest, frame_of(mixed), "label", None, None, "trees", "default")
    assert [placement.stage for placement in report.placements].count("Growing trees") > 3
    assert_same(model, local_fit(forest, mixed))


@pytest.fixture(scope="module")
def sparse(spark):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 700)) * (rng.random((500, 700)) < np.r_[0.6, 0.5, np.full(698, 0.02)])
    X[3, 9] = np.nan
    y = (X[:, 0] + np.nansum(X[:, 2:60], axis=1) > 0) * 1.0
    vectors = [Vectors.sparse(700, np.flatnonzero(row), row[row != 0]) for row in X]
    vectors[7] = Vectors.dense(X[7])
    rows = spark.sparkContext.parallelize(list(zip(vectors, y.tolist(), strict=True)), 2)
    return csr_array(X), y, spark.createDataFrame(rows, ["features", "label"])


def test_sparse_vectors_give_the_local_forest(sparse):
    X, y, frame = sparse
    forest = ForestClassifier(4, random_state=0)
    assert_same(fit(forest, frame, "label"), forest.fit(X, y))


def test_sparse_vectors_go_through_counts_and_ncd(sparse):
    X, y, frame = sparse
    wide = WideForestClassifier(6, selection="filter", draws="uniform", random_state=0)
    model = fit(wide, frame, "label", regime="counts")
    assert model.groups_ == wide.fit(X, y).groups_
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    "wide",
    [
        WideForestClassifier(6, random_state=1),
        WideForestClassifier.as_published(n_estimators=6, random_state=1),
    ],
)
def test_the_wide_forest_equals_the_local_one(spark, wide):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=80)
    X = rng.normal(size=(80, 200)) + 0.4 * y[:, None]
    rows = spark.sparkContext.parallelize(list(zip(X.tolist(), y.tolist(), strict=True)), 2)
    model = fit(wide, spark.createDataFrame(rows, "features array<double>, label long"), "label")
    assert any(group.n_codes for group in model.groups_)
    np.testing.assert_allclose(model.predict_proba(X), wide.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("selection", ["pilots", "filter"])
def test_pilots_and_redundancy_are_spread_and_choose_the_local_columns(frame_of, selection):
    """The table is long enough for pilots to hold rows out, and for redundancy to sample them."""
    rng, n_rows = np.random.default_rng(0), 4200
    X, levels = rng.normal(size=(30, n_rows)), rng.integers(6, size=(10, n_rows))
    X[15:] += X[:15]
    y = (X[0] * X[1] > 0) & (levels[0] > 0)
    table = pa.table([*X, *np.char.add("level ", levels.astype(str)), y], [*map(str, range(40)), "label"])
    wide = WideForestClassifier(4, selection=selection, class_weight="balanced", random_state=0)
    model, _, report = fit_frame(wide, frame_of(table, (1500,)), "label", None, None, "auto", "default")
    assert all(one.n_reducers == 2 for one in report.placements if one.stage == "Growing trees")
    assert {one.stage for one in report.placements} == {"Finding bins", "Scoring columns", "Growing trees"}
    assert min(group.n_columns for group in model.groups_) < 40
    assert_same(model, local_fit(wide, table))


@pytest.mark.parametrize(
    "granules",
    [
        GranuleClassifier(n_estimators=8, n_spares=1, max_members=2, min_samples_leaf=3, random_state=0),
        GranuleClassifier.as_published(n_estimators=4, max_members=2, random_state=0),
    ],
)
def test_granules_are_the_local_ones(frame_of, mixed, granules):
    model, local = fit(granules, frame_of(mixed, (400,)), "label"), local_fit(granules, mixed)
    assert len(model.granules_) == 2
    assert model.spares_ == local.spares_
    for ours, theirs in zip(model.granules_, local.granules_, strict=True):
        assert ours[:3] == theirs[:3]
        assert ours.entropy == pytest.approx(theirs.entropy)
        assert ours.weight == pytest.approx(theirs.weight, abs=1e-9 if granules.member == "forest" else 0.05)
    if granules.member == "forest":
        np.testing.assert_allclose(model.predict_proba(mixed), local.predict_proba(mixed))
    assert model.score(mixed, mixed["label"]) > 0.7


def test_a_table_too_large_for_a_worker_is_never_collected(spark, monkeypatch):
    """The regime follows from memory. With a small limit on results, they are fetched in parts."""
    from hedgerow.spark.memory import Memory
    from hedgerow.spark.spread import Spread

    monkeypatch.setattr(Memory, "of", lambda spark: Memory(1 << 20, 1 << 15, 1 << 30))
    monkeypatch.delattr(Spread, "whole")
    monkeypatch.setattr("hedgerow.spark.growing._REDUCERS_PER_SLOT", 1)
    monkeypatch.setattr("hedgerow.spark.growing._TREES_PER_WAVE", 1.2)
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(12_000, 3)).astype(np.float64)
    table = pa.table(
        {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "label": X.sum(axis=1) + rng.normal(size=len(X)) > 28}
    )
    forest = ForestClassifier(3, random_state=0)
    frame = spark.createDataFrame(table)
    model, _, report = fit_frame(forest, frame, "label", None, None, "auto", "default")
    assert report.regime == "counts"
    assert [placement.stage for placement in report.placements].count("Finishing subtrees") == 3
    assert report.shuffled_bytes > report.binned_bytes
    assert_same(model, local_fit(forest, table))


def test_a_column_of_very_many_levels_is_counted_on_reducers(spark):
    numbers = np.arange(20_000)
    towns = np.where(numbers % 10 == 0, numbers % 700, numbers + 1000).astype(str)
    table = pa.table({"name": numbers.astype(str), "town": towns, "label": numbers % 20 == 0})
    forest = ForestClassifier(2, random_state=0)
    model, _, report = fit_frame(forest, spark.createDataFrame(table), "label", None, None, "auto", "default")
    assert report.placements[0].stage == "Counting levels"
    assert [column.kind for column in model.schema_.describe()] == ["identifier", "category"]
    assert_same(model, local_fit(forest, table))


def test_other_estimators_are_refused(frame_of, mixed):
    with pytest.raises(hedgerow.HedgerowError, match="GainRatioSelector cannot be fitted on Spark"):
        fit(hedgerow.GainRatioSelector(), frame_of(mixed), "label")
