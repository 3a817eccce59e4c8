import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions

import hedgerow
from hedgerow import HedgerowError
from hedgerow.spark import (
    ForestClassifier,
    GranuleClassifier,
    HedgerowModel,
    RuleTreeClassifier,
    WideForestClassifier,
)


@pytest.fixture(scope="module")
def frame(spark, mixed):
    return spark.createDataFrame(mixed).coalesce(1)


@pytest.fixture(scope="module")
def local(mixed):
    return hedgerow.ForestClassifier(5, random_state=0).fit(mixed.drop_columns("label"), mixed["label"])


def test_a_fitted_model_scores_as_the_local_one(spark, frame, mixed, local):
    model = ForestClassifier(numTrees=5).fit(frame)
    assert spark.sparkContext._jsc.getPersistentRDDs().isEmpty()
    assert "planned" in str(model.summary)
    scored = model.transform(frame)
    assert scored.columns == [*frame.columns, "prediction", "probability", "rawPrediction"]
    (step,) = (
        line for line in str(scored._jdf.queryExecution().sparkPlan()).splitlines() if "EvalPython" in line
    )
    assert step.count("score(") == 1
    rows = scored.select("prediction", "probability").collect()
    assert [row.prediction for row in rows] == local.predict(mixed).tolist()
    np.testing.assert_array_equal([row.probability for row in rows], local.predict_proba(mixed))
    np.testing.assert_array_equal(model.to_local().predict_proba(mixed), local.predict_proba(mixed))


def test_an_unseen_level_is_a_gap_and_columns_are_matched_by_name(frame, local):
    def answers(colour):
        changed = frame.withColumn("colour", functions.lit(colour).cast("string")).drop("label", "row_id")
        backwards = changed.select([f"`{name}`" for name in reversed(changed.columns)])
        return HedgerowModel(local).transform(backwards).select("probability").collect()

    assert answers("zzz") == answers(None) != answers("red")


def test_a_pipeline_is_tuned_saved_and_loaded(frame, tmp_path):
    frame = frame.select("size", "age", (frame["label"] == "high").cast("double").alias("label"))
    tree = RuleTreeClassifier(maxDepth=3)
    pipeline = Pipeline(
        stages=[VectorAssembler(inputCols=["size", "age"], outputCol="features", handleInvalid="keep"), tree]
    )
    grid = ParamGridBuilder().addGrid(tree.minInstancesPerNode, [800, 5]).build()
    tuned = CrossValidator(
        estimator=pipeline,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        seed=0,
    ).fit(frame)
    assert tuned.avgMetrics[0] == 0.5
    assert tuned.avgMetrics[1] > 0.75
    tuned.bestModel.save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model"))
    assert loaded.stages[1].uid == tuned.bestModel.stages[1].uid
    assert loaded.transform(frame).select("probability").collect() == (
        tuned.transform(frame).select("probability").collect()
    )
    tree.save(str(tmp_path / "tree"))
    assert RuleTreeClassifier.load(str(tmp_path / "tree")).getMaxDepth() == 3
    with pytest.raises(HedgerowError, match="no saved HedgerowModel"):
        HedgerowModel.load(str(tmp_path / "nothing"))


def test_parameters_reach_the_local_estimator():
    forest = ForestClassifier(
        featureSubsetStrategy="3", subsamplingRate=0.5, localParams={"splitter": "random"}
    )
    settings = forest.setMaxDepth(40).setSeed(-1).to_local().get_params()
    names = "max_features", "max_samples", "splitter", "max_depth", "random_state", "n_estimators"
    assert [settings[name] for name in names] == [3, 0.5, "random", 40, 2**32 - 1, 150]
    for method in (WideForestClassifier, GranuleClassifier, RuleTreeClassifier):
        published, theirs = method.as_published(), getattr(hedgerow, method.__name__).as_published()
        assert published.getBalancing() == "published"
        assert published.to_local().get_params() | {"random_state": 0} == theirs.get_params() | {
            "random_state": 0
        }


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"labelCol": "lable"}, None, "labelCol is 'lable', which is not a column. Did you mean 'label'"),
        ({"labelCol": "colour"}, None, "Column 'colour' is null or NaN in some rows"),
        ({"labelCol": "size"}, None, "Column 'size' cannot be the labels"),
        ({"weightCol": "size"}, None, "Weights must be finite and not negative"),
        ({"weightCol": "town"}, None, "holds no numbers"),
        ({"inputCols": ["size", "label"]}, None, "cannot be a feature"),
        ({"numTrees": 0}, None, "'numTrees' parameter"),
        ({"numTree": 5}, None, "Did you mean 'numTrees'"),
        ({"regime": "fast"}, None, "regime is 'fast'"),
        ({}, lambda frame: frame.where("size > 99"), "has no rows"),
        ({}, lambda frame: frame.limit(0), "has no rows"),
        ({}, lambda frame: frame.withColumn("pair", functions.struct("size")), "'pair' holds struct"),
        ({}, lambda frame: frame.select("size", "size", "label"), "2 columns named 'size'"),
        ({}, lambda frame: np.zeros((2, 2)), "Expected a Spark DataFrame"),
    ],
)
def test_bad_input_gets_a_plain_message(spark, frame, settings, change, message):
    with pytest.raises(HedgerowError, match=message) as caught:
        ForestClassifier(**settings).fit(change(frame) if change else frame)
    assert "\n" not in str(caught.value)
    assert spark.sparkContext._jsc.getPersistentRDDs().isEmpty()


def test_other_models_and_a_single_column_are_scored_too(frame, mixed):
    local = hedgerow.AutoClassifier(random_state=0).fit(mixed.select(["size"]), mixed["label"])
    scored = HedgerowModel(local).transform(frame.select("size")).select("prediction").toArrow()
    assert scored[0].to_pylist() == local.predict(mixed).tolist()


def test_a_null_vector_is_refused(spark):
    rows = spark.sparkContext.parallelize([(Vectors.dense([1]), 0), (None, 1)], 1)
    with pytest.raises(HedgerowError, match="'features' is null in some rows"):
        ForestClassifier().fit(rows.toDF(["features", "label"]))


def test_vectors_of_two_sizes_are_refused(spark):
    rows = spark.sparkContext.parallelize([(Vectors.dense([1]), 0), (Vectors.sparse(3, [], []), 1)], 1)
    with pytest.raises(HedgerowError, match="vectors of 1 and 3 values"):
        ForestClassifier().fit(rows.toDF(["features", "label"]))


def test_a_frame_that_cannot_be_scored_is_refused_at_once(frame, local):
    with pytest.raises(HedgerowError, match="lacks the column 'age'"):
        HedgerowModel(local).transform(frame.drop("age"))
    with pytest.raises(HedgerowError, match="'size' held numbers in training, and is now date"):
        HedgerowModel(local).transform(frame.withColumn("size", frame["day"]))
    with pytest.raises(HedgerowError, match="has a column 'town' already"):
        HedgerowModel(local, predictionCol="town").transform(frame)
