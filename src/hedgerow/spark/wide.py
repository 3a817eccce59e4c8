"""The wide forest on a spread table.

NCD is counted on every row. What a local fit does on a sample (redundancy, pilots, the autoencoder)
runs in one task, on a sample. The trees grow on every row.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.methods.base import TrainingSet, seed_of
from hedgerow.methods.wide.blas import one_blas_thread
from hedgerow.methods.wide.classifier import WideForestClassifier
from hedgerow.methods.wide.encoder import Encoder
from hedgerow.methods.wide.planning import Settings, Stand, growth_of, plan
from hedgerow.methods.wide.relevance import Gains, Relevance, RowClasses, code_counts, count_classes, gains_of
from hedgerow.spark.codes import Coded
from hedgerow.spark.forests import weighing_of
from hedgerow.spark.growing import grow_forest
from hedgerow.spark.parts import Part
from hedgerow.spark.rows import Rows
from hedgerow.spark.spread import Draw, Layout, Spread
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.kinds import Kind
from hedgerow.table.schema import Schema

SAMPLE_ROWS = 55_000
"""As many as the pilots use."""
_COUNTS_PER_CLUSTER = 1 << 20
_BYTES_PER_COUNT = 8


def fit_wide(model: WideForestClassifier, spread: Spread) -> None:
    rows, settings, seed = spread.rows, model.settings(), seed_of(model.random_state)
    draw = spread.draw(weighing_of(rows, model.class_weight))._replace(n_draws=rows.n_rows)
    if settings.codes == "auto" and rows.rate_for(SAMPLE_ROWS, rows.n_rows) < 1:
        settings = settings._replace(codes=None)  # linear codes are fitted on all the rows of a short table
    relevance = rows.cluster.share(measure_relevance(spread, draw))

    def plan_here(data: TrainingSet, _: np.ndarray) -> list[Stand]:
        with one_blas_thread():
            stands = plan(
                data, draw.weighing.by_class(data.labels, data.weights), settings, seed, relevance.value
            )
        return [stand._replace(data=_left_out_codes(stand, settings)) for stand in stands]

    def grow_stand(stand: Stand, trees: range) -> Forest:
        ground, growth = spread, stand.growth
        if stand.encoder is not None:
            ground = Spread(_encoded(rows, stand.encoder, stand.data))
        if settings.codes == "autoencoder":
            pool = replace(stand.pool, features=ground.varying)
            growth = growth_of(pool, settings, partial(measure_relevance, ground, draw))
        return grow_forest(ground, draw, growth, trees, seed)

    model.grow(spread.on_sample("Choosing columns", rows.sample(SAMPLE_ROWS), plan_here), grow_stand)


def _left_out_codes(stand: Stand, settings: Settings) -> Any:
    """All that leaves the task of a stand's table: linear codes, which are not what their encoder gives."""
    return stand.data.values.matrix if stand.encoder and settings.codes == "auto" else None


def _encoded(rows: Rows, encoder: Encoder, left_out: Any) -> Rows:
    """The rows with codes in place of their columns."""
    before, shared = rows.shared_schema, rows.cluster.share((encoder, left_out))

    def encode(part: Part) -> Part:
        encoder, left_out = shared.value
        if left_out is not None:
            return part._replace(X=MatrixTable(left_out[part.numbers]))
        with one_blas_thread():
            return part._replace(X=MatrixTable(encoder.encode(before.value.values(part.X), 1)))

    schema = Schema(None, np.full(encoder.n_codes, Kind.NUMBER, np.uint8))
    return replace(
        rows,
        parts=rows.cluster.keep(rows.parts.map(encode)),
        schema=schema,
        shared_schema=rows.cluster.share(schema),
        row_bytes=4 * encoder.n_codes,
        cells_per_row=encoder.n_codes,
        is_sparse=False,
    )


def measure_relevance(spread: Spread, draw: Draw) -> Relevance:
    """Each reducer scores a run of features. A shard sends their counts or codes, whichever is less."""
    layout, bins = spread.shared_layout, spread.bins
    n_counts = code_counts(bins, slice(0, bins.n_features)) * draw.n_classes
    starts = np.flatnonzero(np.diff(np.cumsum(n_counts) // _COUNTS_PER_CLUSTER, prepend=-1)).tolist()
    runs = list(map(slice, starts, [*starts[1:], bins.n_features]))
    sizes = [int(n_counts[run].sum()) * _BYTES_PER_COUNT for run in runs]

    def send(coded: Coded) -> Iterator[tuple[int, Any]]:
        coded = coded._replace(weights=_units(coded, draw))
        for number, run in enumerate(runs):
            own = coded.select(run)
            is_small = own.n_bytes + coded.weights.nbytes < sizes[number]  # type: ignore[union-attr]
            yield number, own if is_small else _count(own, layout.value.select(run), draw.n_classes)

    def score(number: int, pieces: list[Any]) -> Gains:
        own = layout.value.select(runs[number])
        counts = sum(
            _count(piece, own, draw.n_classes) if isinstance(piece, Coded) else piece for piece in pieces
        )
        return gains_of(counts, own.coding.bins, slice(0, own.coding.bins.n_features))  # type: ignore[arg-type]

    def weigh(coded: Coded) -> np.ndarray:
        units = _units(coded, draw).astype(np.float64)
        return np.append(np.bincount(coded.labels, units, draw.n_classes), units @ units)

    gains = Gains(*np.empty((4, 0)))
    if runs:
        n_sent = min(spread.n_bytes, sum(sizes) * ceil(spread.n_bytes / _COUNTS_PER_CLUSTER))
        n_reducers = ceil(2 * n_sent / spread.cluster.memory.room)
        parts = spread.cluster.run("Scoring columns", sizes, score, spread.shards.flatMap(send), n_reducers)
        gains = Gains(*map(np.concatenate, zip(*parts, strict=True)))
    *totals, squares = spread.cluster.total(spread.shards.map(weigh), np.add)
    return Relevance(gains, int(np.count_nonzero(totals)), spread.rows.n_rows, sum(totals) ** 2 / squares)


def _units(coded: Coded, draw: Draw) -> np.ndarray:
    weights = draw.weighing.of(coded)
    if weights is None:
        return np.ones(len(coded.labels), np.int64)
    return np.ceil(weights * draw.totals.scale).astype(np.int64)


def _count(coded: Coded, layout: Layout, n_classes: int) -> np.ndarray:
    """`coded` has integer weights."""
    labels, units = coded.labels.astype(np.int32), np.asarray(coded.weights)
    classes = RowClasses(labels, units, np.bincount(labels, units, n_classes).astype(np.int64))
    return count_classes(layout.table(coded), slice(0, layout.coding.bins.n_features), classes)
