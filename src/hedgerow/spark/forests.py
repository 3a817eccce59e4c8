"""The random forest and the rule tree on a spread table."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.engine.levelwise.rule_tree import RuleTree, grow_rule_tree
from hedgerow.engine.levelwise.sapling import Counts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TrainingSet, seed_of
from hedgerow.methods.forest import ForestClassifier, rows_of_share
from hedgerow.methods.monotonic import column_trends
from hedgerow.methods.rule_tree import RuleTreeClassifier
from hedgerow.spark.growing import grow_forest
from hedgerow.spark.rows import Rows
from hedgerow.spark.spread import Spread, Weighing


def weighing_of(rows: Rows, class_weight: Any) -> Weighing:
    if class_weight is None:
        return Weighing()
    no_values: Any = None  # one row for each class, with all of its weight, stands for the table
    labels = np.arange(len(rows.classes))
    totals = TrainingSet(rows.schema, no_values, rows.classes, labels, rows.class_weights, None, 1)
    factors = totals.class_weights(class_weight)
    if not np.all((factors >= 0) & (factors < np.inf)):
        raise HedgerowError(f"class_weight is {class_weight!r}. Weights must be finite and not negative.")
    return Weighing(factors)


def fit_forest(model: ForestClassifier, spread: Spread) -> None:
    rows = spread.rows
    if model.oob_score:
        raise HedgerowError("oob_score is not computed on Spark. Score the model on rows that were held out.")
    if not model.bootstrap and model.max_samples is not None:
        raise HedgerowError(
            "A share of the rows for each tree needs the bootstrap. Turn it on, or use all rows."
        )
    draw = spread.draw(weighing_of(rows, model.class_weight))
    if model.bootstrap:
        draw = draw._replace(n_draws=rows_of_share(model.max_samples or 1.0, rows.n_rows))
    growth = model.growth(rows.n_rows, spread.varying)
    if model.monotonic_cst is not None:
        trends = column_trends(model.monotonic_cst, rows.schema, len(rows.classes))[spread.bins.columns]
        growth = replace(growth, trends=trends if trends.any() else None)
    trees, seed = range(model.n_estimators), seed_of(model.random_state)
    model.forest_ = grow_forest(spread, draw, growth, trees, seed).trimmed()


def fit_rule_tree(model: RuleTreeClassifier, spread: Spread) -> None:
    """A table that fits one worker is grown there, which saves a job for each level of the tree."""
    rows = spread.rows
    draw = spread.draw(weighing_of(rows, model.class_weight))
    n_rows = int(rows.class_weights.sum()) if rows.has_whole_weights else rows.n_rows
    growth = model.growth(n_rows)
    if spread.is_whole:
        whole, layout = spread.whole, spread.shared_layout

        def grow_here(*_: Any) -> RuleTree:
            table = layout.value.table(whole.value)
            counts = Counts(Shard(table, draw.bag(whole.value, False)), table.bins, draw.n_classes)
            return grow_rule_tree(counts, growth, 1, n_rows)

        grown = rows.cluster.run("Growing trees", [1], grow_here)[0]
    else:
        grown = grow_rule_tree(spread.counts(draw), growth, 1, n_rows)
    model.keep(grown, spread.bins, draw.n_classes)
