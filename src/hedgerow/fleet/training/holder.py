"""A site's part in a job. All that leaves the site in training is a result of `Holder.answer`."""

import hashlib
import hmac
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.engine.bagging import WeightTotals, make_bag
from hedgerow.engine.levelwise.requests import request_from_state
from hedgerow.engine.levelwise.sapling import ROUND_BYTES
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.errors import HedgerowError
from hedgerow.fleet.messages import counts_to_state, texts
from hedgerow.fleet.serving.cells import Reader
from hedgerow.fleet.training.floor import answer_above_floor, grouped
from hedgerow.fleet.training.outcomes import Outcomes, label_texts
from hedgerow.methods.base import TableClassifier
from hedgerow.runtime.state import State, require
from hedgerow.runtime.threads import map_in_threads, thread_count
from hedgerow.scoring.drift import GapTally
from hedgerow.scoring.folds import copies
from hedgerow.table.binned import BinnedTable, read_columns
from hedgerow.table.bins import Bins, encode_levels, encode_numbers
from hedgerow.table.inputs import ArrowTable, Table
from hedgerow.table.kinds import Kind, level_codes
from hedgerow.table.labels import encode_labels
from hedgerow.table.names import find_names, suggestion
from hedgerow.table.options import ReadOptions
from hedgerow.table.reading import Labelled, Source
from hedgerow.table.schema import Schema
from hedgerow.table.survey import ColumnSurvey, Survey
from hedgerow.table.text.levels import loose_spelling
from hedgerow.table.walking import is_position

_MOST_GROUPS = 1024
_GROUPS_IN_ALL = 1 << 22
_ORIGIN_BITS = 12
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Refusal(HedgerowError):
    """Its message holds no cell of the site's table, so the cloud may be told it. Other errors' may."""


@dataclass(frozen=True)
class Holding:
    """A site's rows, and its terms."""

    paths: list[Path]
    options: ReadOptions
    floor: int
    secret: bytes


class Holder:
    """Keeps the rows as they were when the job began, however the files grow meanwhile."""

    def __init__(self, holding: Holding, fetch: Callable[[str], TableClassifier]) -> None:
        self._holding, self._floor, self._fetch = holding, holding.floor, fetch
        self._n_threads = thread_count(None)
        self._steps_done: set[str] = set()

    def answer(self, task: State) -> State:
        step, needed = {
            "survey": (self._survey, None),
            "group": (self._group, "survey"),
            "bin": (self._bin, "survey"),
            "count": (self._count, "bin"),
            "score": (self._score, "survey"),
        }[task["step"]]
        if needed and needed not in self._steps_done:
            return {"lost": True}
        answer = step(task)
        self._steps_done.add(task["step"])
        return answer

    def _survey(self, task: State) -> State:
        (target,), drop = texts([task["target"]]), texts(task["drop"])
        require(0 <= task["holdout"] <= 0.5, "the share to hold out is out of range")
        rows, dropped, stamp = self._read(target, drop)
        classes, labels = encode_labels(rows.y)
        is_held = _held_out(rows.X, task["holdout"])
        self._held, self._held_labels = rows.X.take(is_held), labels[is_held]
        is_named = np.bincount(labels[~is_held], minlength=len(classes)) >= self._floor
        is_used = is_named[labels] & ~is_held
        if not is_used.any():
            raise Refusal(f"it has no class with {self._floor} rows, which is its floor.")
        self._table = rows.X if is_used.all() else rows.X.take(is_used)
        self._labels, self._classes, self._is_named = labels[is_used], label_texts(classes), is_named
        survey = Survey.of(self._table)
        self._levels: dict[int, pa.Array] = {}
        return {
            "stamp": stamp,
            "floor": self._floor,
            "target": rows.target,
            "dropped": dropped,
            "names": survey.names,
            "kinds": survey.kinds,
            "n_rows": survey.n_rows,
            "n_left_out": int(np.count_nonzero(~is_used & ~is_held)),
            "columns": [self._describe(*column) for column in survey.columns.items()],
            "classes": [name for name, named in zip(self._classes, is_named, strict=True) if named],
            "class_kind": classes.dtype.kind,
        }

    def _read(self, target: str, drop: list[str]) -> tuple[Labelled, list[str], str]:
        """The rows, which of `drop` they had, and a stamp that changes when the files do."""
        if not self._holding.paths:
            raise Refusal("it was started without a table, and only serves.")
        with Source(self._holding.paths, self._holding.options) as source:
            if (names := source.names) is None:
                raise Refusal("its table is svmlight, and sites need named columns.")
            if not is_position(target) and find_names([target], names) == [-1]:
                raise Refusal(f"it has no column {target!r}. {suggestion(target, names)}")
            dropped = [name for name in drop if is_position(name) or find_names([name], names) != [-1]]
            files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in source.paths]
            stamp = hmac.new(self._holding.secret, repr(files).encode(), hashlib.sha256).hexdigest()
            return source.training_set(target, dropped, is_part=True), dropped, stamp

    def _describe(self, position: int, found: ColumnSurvey) -> State:
        fields: State = {"position": position, "repeats": found.repeats, "spelling": found.spelling}
        if found.counts is not None:
            counts = found.counts.filter(pc.greater_equal(found.counts["rows"], self._floor)).sort_by("level")
            self._levels[position] = counts["level"].combine_chunks()
            fields |= {"levels": counts["level"].to_pylist(), "rows": counts["rows"].to_numpy()}
        if found.span is not None:  # the origin is one row's value, so only its first digits go
            spare_bits = max(abs(found.origin).bit_length() - _ORIGIN_BITS, 0)
            fields["origin"] = found.origin >> spare_bits << spare_bits
        return fields

    def _group(self, task: State) -> State:
        schema = Schema.from_state(task["schema"])
        values, columns = schema.values(self._table), numeric_columns(schema)
        n_groups = min(_MOST_GROUPS, max(_GROUPS_IN_ALL // max(len(columns), 1), 16))

        def group(column: int) -> tuple[np.ndarray, np.ndarray]:
            return grouped(read_columns(values, np.array([column]))[0], self._floor, n_groups)

        groups = map_in_threads(group, columns.tolist(), self._n_threads)
        return {
            "n_groups": np.array([len(means) for means, _ in groups], np.int64),
            "means": np.concatenate([np.empty(0), *(means for means, _ in groups)]),
            "sizes": np.concatenate([np.empty(0, np.int64), *(sizes for _, sizes in groups)]),
        }

    def _bin(self, task: State) -> State:
        schema, classes = Schema.from_state(task["schema"]), texts(task["classes"])
        bins = Bins.from_state(task["bins"], schema.n_levels)
        for feature in range(bins.n_numeric):
            edges = bins.edges_of(feature)
            require(np.all(edges[1:] >= edges[:-1]) and not np.isnan(edges).any(), "edges are out of order")
        code_of = {name: code for code, name in enumerate(classes)}
        labels = np.array([code_of.get(name, -1) for name in self._classes], np.int32)[self._labels]
        require(labels.min() >= 0 and bins.n_features, "a class or every feature is lacking")
        table, n_rows = self._binned(schema, bins), len(labels)
        # The cloud knows each tree's key. With the rows' numbers too, it would know which rows a tree drew.
        numbers = np.random.default_rng(list(self._holding.secret)).integers(1 << 32, size=n_rows)
        n_draws = n_rows if task["bootstrap"] else None
        bag = make_bag(labels, len(classes), None, n_draws, numbers, WeightTotals.of(None, n_rows))
        self._shard, self._bins, self._n_classes = Shard(table, bag, self._n_threads), bins, len(classes)
        return {"gaps": GapTally.of_codes(table).to_state()}

    def _binned(self, schema: Schema, bins: Bins) -> BinnedTable:
        table, values = self._table, schema.values(self._table)
        positions = schema.positions_in(table.names, table.n_columns)
        by_feature = np.empty((bins.n_numeric, table.n_rows), np.uint8)
        levels = np.zeros((len(bins.n_levels), table.n_rows), np.uint32)

        def encode(feature: int) -> None:
            column, one = int(bins.columns[feature]), slice(feature, feature + 1)
            position = column if positions is None else int(positions[column])
            if feature < bins.n_numeric:
                cells = read_columns(values, bins.columns[one])
                encode_numbers(cells, bins.edges, bins.edge_starts[feature : feature + 2], by_feature[one])
            elif len(named := self._levels.get(position, ())):  # rarer levels join the missing values
                own_codes = encode_levels(level_codes(table.column(position), named))
                levels[feature - bins.n_numeric] = _agreed_codes(named, schema.levels(column))[own_codes]

        map_in_threads(encode, range(bins.n_features), self._n_threads)
        return BinnedTable(bins, by_feature, levels, by_feature.min(axis=1) == 0)

    def _count(self, task: State) -> State:
        request = request_from_state(task["request"], self._bins, self._n_classes, ROUND_BYTES)
        return counts_to_state(answer_above_floor(self._shard, request, self._floor))

    def _score(self, task: State) -> State:
        if self._held.n_rows < self._floor:
            return {"outcomes": None}
        model = self._fetch(task["sha256"])
        probabilities = model.predict_proba(_as_in_training(self._held, model.schema_))
        outcomes = Outcomes.of(model, probabilities, self._classes, self._held_labels, self._is_named)
        return {"outcomes": outcomes.to_state()}


def numeric_columns(schema: Schema) -> np.ndarray:
    is_numeric = (schema.n_levels == 0) & (schema.kinds != Kind.EMPTY)
    return schema.features[is_numeric[schema.features]]


def _held_out(table: Table, share: float) -> np.ndarray:
    """Chosen by a hash of the cells, so that a row and its copies are never on opposite sides."""
    if not share:
        return np.zeros(table.n_rows, np.bool_)
    schema = Schema.learn(table)
    hashes = copies(schema.values(table), schema.features).astype(np.uint64)
    return (hashes * _GOLDEN) >> np.uint64(32) < share * 2**32


def _agreed_codes(own: pa.Array, agreed: list[str]) -> np.ndarray:
    """For code 0 and each of a site's own levels, its code among the agreed ones."""
    codes = {level: code for code, level in enumerate(agreed, 1)}
    loose = {loose_spelling(level): code for level, code in codes.items()}
    found = [codes.get(level) or loose.get(loose_spelling(level), 0) for level in own.to_pylist()]
    return np.array([0, *found], np.uint32)


def _as_in_training(table: Table, schema: Schema) -> Table:
    """As the site's server would read these rows."""
    if schema.names is None:
        raise Refusal("the model's columns have no names, so they cannot be matched to its table's.")
    reader, positions = Reader(schema), find_names(schema.names, table.names or [])
    needed = [at for at in schema.features.tolist() if at not in schema.optional]
    if lacking := [schema.names[at] for at in needed if positions[at] < 0]:
        raise Refusal(f"it lacks the model's column {lacking[0]!r}.")
    arrays = [
        reader.read(column, table.column(at) if at >= 0 else pa.nulls(table.n_rows))
        for column, at in enumerate(positions)
    ]
    return ArrowTable(arrays, schema.names)
