"""`AutoClassifier` on a spread table: the race runs in one task on a sample, and its winners on every row."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hedgerow.errors import HedgerowError
from hedgerow.methods.auto.blend import Blend
from hedgerow.methods.auto.classifier import AutoClassifier
from hedgerow.methods.auto.use import Use
from hedgerow.methods.base import TableClassifier, TrainingSet, seed_of
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.spark.spread import Spread

SAMPLE_ROWS = 100_000


def fit_auto(
    model: AutoClassifier, spread: Spread, fit_part: Callable[[TableClassifier, Spread], Any]
) -> None:
    if model.cv is not None or model.time is not None:
        raise HedgerowError("cv and time are not followed on Spark. Leave them out, or fit on one machine.")
    seed = seed_of(model.random_state)

    def race(data: TrainingSet, _: Any) -> AutoClassifier:
        with one_blas_thread():
            choice = model._choose(data, Use(), seed, time.monotonic())
        unfitted = model._parts(choice, data, seed, lambda estimator, _: estimator)
        model.blend_ = Blend(unfitted, choice.calibration, choice.goal.decision_weights)
        return model

    model.__dict__.update(vars(spread.on_sample("Racing candidates", spread.rows.sample(SAMPLE_ROWS), race)))
    parts = tuple(part._replace(estimator=fit_part(part.estimator, spread)) for part in model.blend_.parts)
    model.blend_ = replace(model.blend_, parts=parts)
