"""The estimator."""

from copy import copy
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import has_fit_parameter

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier, TrainingSet, seed_of
from hedgerow.methods.forest import CLASS_WEIGHT, COUNT
from hedgerow.methods.granules.encoding import columns_from_state
from hedgerow.methods.granules.ensemble import Ensemble, answering, route
from hedgerow.methods.granules.forests import NO_COLUMNS, Grove, Shape, subseed
from hedgerow.methods.granules.gaps import Gaps, columns_with_gaps
from hedgerow.methods.granules.passes import Learning, Passes, Reader
from hedgerow.methods.granules.plan import (
    Job,
    Weighing,
    empty_row_proba,
    fit_ensemble,
    needs_spare,
    spare_sets,
)
from hedgerow.runtime.state import State, array_of, require
from hedgerow.runtime.threads import spans, thread_count
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.names import listed, positions_of
from hedgerow.table.schema import Schema
from hedgerow.table.values import MatrixValues, Values

_CELLS_PER_BATCH = 1 << 23
_SETUP_STREAM = -2


class GranuleDescription(NamedTuple):
    missing: tuple[str, ...]
    rows: int
    """The rows that its member learnt from: those that lack no other column."""
    own_rows: int
    """The rows that lack exactly these columns."""
    accuracy: float
    entropy: float
    entropy_error: float
    weight: float
    lost: tuple[str, ...]
    """If not empty, the member votes only on rows that lack these columns."""


class GranuleClassifier(TableClassifier):
    """One member for each common pattern of gaps, blended with a forest that takes any row.

    docs/granules.md describes the method and the parameters.

    >>> table = {"size": [1.0, None, 3.0, 4.0] * 20, "colour": ["red", "red", "blue", "blue"] * 20}
    >>> model = GranuleClassifier(random_state=0).fit(table, ["keep", "keep", "sell", "sell"] * 20)
    >>> [(granule.missing, granule.rows) for granule in model.granules_]
    [((), 60), (('size',), 80)]
    >>> model.predict({"size": [None, 1.0], "colour": ["blue", None]}).tolist()
    ['sell', 'keep']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "member": [
            StrOptions({"forest", "network"}),
            HasMethods(["fit", "predict", "get_params", "__sklearn_tags__"]),
        ],
        "may_go_missing": ["array-like", str, Integral, None],
        "n_spares": [Interval(Integral, 0, None, closed="left")],
        "n_estimators": [COUNT],
        "min_samples_leaf": [StrOptions({"auto"}), COUNT],
        "max_members": [COUNT],
        "min_rows": [COUNT],
        "radius": [Interval(Real, 0, None, closed="left")],
        "entropy_rows": [StrOptions({"all", "complete"})],
        "voting": [StrOptions({"soft", "hard"})],
        "fallback_weight": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        "class_weight": CLASS_WEIGHT,
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        member: Any = "forest",
        *,
        may_go_missing: Any = None,
        n_spares: int = 3,
        n_estimators: int = 150,
        min_samples_leaf: int | str = "auto",
        max_members: int = 32,
        min_rows: int = 30,
        radius: float = 0.2,
        entropy_rows: str = "all",
        voting: str = "soft",
        fallback_weight: float | str = "auto",
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.member = member
        self.may_go_missing = may_go_missing
        self.n_spares = n_spares
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_members = max_members
        self.min_rows = min_rows
        self.radius = radius
        self.entropy_rows = entropy_rows
        self.voting = voting
        self.fallback_weight = fallback_weight
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def as_published(cls, **changes: Any) -> Self:
        """The settings of Dong, Shen and Li (2023). The forest answers only rows that no member covers."""
        published: dict[str, Any] = {
            "member": "network",
            "n_spares": 0,
            "min_samples_leaf": 1,
            "max_members": 256,
            "min_rows": 1,
            "entropy_rows": "complete",
            "voting": "hard",
            "fallback_weight": 0,
        }
        return cls(**(published | changes))

    def _fit(self, data: TrainingSet) -> None:
        weights, seed = data.weighted_by_class(self.class_weight), seed_of(self.random_state)
        learning, ranked = self.run_pilots(data, weights, seed)
        self.fit_passes(
            Passes(data, weights, learning, subseed(seed, _SETUP_STREAM)), data.schema, ranked, seed
        )

    def run_pilots(
        self, data: TrainingSet, weights: np.ndarray | None, seed: int
    ) -> tuple[Learning, list[int]]:
        """From a sample of `data`: how to make members, and the columns that may deserve a spare, in turn."""
        self._named_columns(data.schema)  # a misspelt one is refused before any work
        self._check_member(weighted=weights is not None)
        setup_seed, leaf = subseed(seed, _SETUP_STREAM), self.min_samples_leaf
        pilot, few_trees = Grove.pilot(data, weights, setup_seed), -(-self.n_estimators // 4)
        shape = pilot.best_shape(setup_seed) if leaf == "auto" else Shape(int(leaf))
        ranked = (
            pilot.columns_by_importance(data.schema.n_columns, setup_seed).tolist() if self.n_spares else []
        )
        return Learning(self.member, few_trees, shape), ranked

    def fit_passes(self, passes: Reader, schema: Schema, ranked: list[int], seed: int) -> None:
        """The rest of the fit, which sees the rows only through `passes`."""
        named, few_trees = self._named_columns(schema), passes.learning.member_trees
        jobs = [Job(NO_COLUMNS, self.max_members, self.n_estimators)]
        sets = spare_sets([column for column in named if column in passes.in_use])
        jobs += [Job(lost, -(-self.max_members // len(sets)), self.n_estimators) for lost in sets]
        exposed = (column for column in ranked if column not in named and needs_spare(passes, column))
        jobs += [Job(np.array([column]), 0, few_trees) for column in islice(exposed, self.n_spares)]
        weighing = self._weighing()
        self.ensembles_ = [
            fit_ensemble(passes, job, weighing, subseed(seed, number)) for number, job in enumerate(jobs)
        ]
        self.columns_in_use_, self.empty_row_proba_ = passes.in_use, empty_row_proba(passes)

    def _check_member(self, weighted: bool) -> None:
        if isinstance(self.member, str):
            return
        if isinstance(self.member, type) or not is_classifier(self.member):
            raise HedgerowError(
                f"member is {self.member!r}. Pass a classifier, such as LogisticRegression()."
            )
        if weighted and not has_fit_parameter(self.member, "sample_weight"):
            raise HedgerowError(
                f"The member {type(self.member).__name__} takes no sample_weight. Choose one that does, or "
                "leave out sample_weight and class_weight."
            )

    def _weighing(self) -> Weighing:
        choices = np.array([self.fallback_weight])
        if self.fallback_weight == "auto":
            # Forest members see less than the fallback does, so together they never get more say than it.
            choices = 2.0 ** np.arange(0 if self.member == "forest" else -4, 7)
        return Weighing(
            self.min_rows, self.radius, self.entropy_rows == "complete", self.voting == "hard", choices
        )

    def _named_columns(self, schema: Schema) -> list[int]:
        if self.may_go_missing is None:
            return []
        return positions_of(self.may_go_missing, schema.names, schema.n_columns, "may_go_missing")

    def _adopt(self, schema: Schema, classes: np.ndarray) -> None:
        # A column that may go missing may be absent altogether.
        super()._adopt(replace(schema, optional=frozenset(self._named_columns(schema))), classes)

    @property
    def granules_(self) -> list[GranuleDescription]:
        """One entry for each member. The weights of those with the same `lost` add up to 1."""
        self._require_fitted()
        return [
            GranuleDescription(
                self._names(member.missing),
                member.n_rows,
                member.n_own_rows,
                member.accuracy,
                member.entropy,
                member.entropy_error,
                member.weight,
                self._names(ensemble.lost),
            )
            for ensemble in self.ensembles_
            for member in ensemble.members
        ]

    @property
    def spares_(self) -> list[tuple[str, ...]]:
        """The sets of columns whose loss the model is prepared for."""
        self._require_fitted()
        return [self._names(ensemble.lost) for ensemble in self.ensembles_[1:]]

    def _names(self, columns: np.ndarray) -> tuple[str, ...]:
        return tuple(self.schema_.name_of(column) for column in columns.tolist())

    def fit_notes(self) -> list[str]:
        n_members = len(self.ensembles_[0].members)
        notes = [f"Fitted members for {n_members} pattern{'s' * (n_members != 1)} of gaps."]
        if guarded := list(dict.fromkeys(name for lost in self.spares_ for name in lost)):
            notes.append(f"Prepared for the loss of {listed(guarded)}.")
        return notes

    def members_proba(self, X: Any) -> np.ndarray:
        """The vote of the members alone; NaN for the rows that none of them answers."""
        self._require_fitted()
        return self._answer(self.schema_.values(X), members_only=True)

    def _predict_proba(self, values: Values) -> np.ndarray:
        return self._answer(values, members_only=False)

    def _answer(self, values: Values, members_only: bool) -> np.ndarray:
        proba = np.empty((values.n_rows, len(self.classes_)))
        hard, n_threads = self.voting == "hard", thread_count(self.n_jobs)
        ask = Ensemble.members_proba if members_only else Ensemble.proba
        width = 1 if values.sparse is not None else self.n_features_in_
        for span in spans(values.n_rows, 256 + _CELLS_PER_BATCH // (width + len(self.classes_))):
            batch, answers = self._batch(values, span), proba[span]
            gaps = Gaps.of(batch, columns_with_gaps(batch, self.columns_in_use_))
            chosen = route(self.ensembles_, gaps)
            for index in np.flatnonzero(np.bincount(chosen)).tolist():
                rows = np.flatnonzero(chosen == index)
                answers[rows] = ask(
                    answering(self.ensembles_, index),
                    batch.take_ascending(rows),
                    gaps.take(rows),
                    hard,
                    n_threads,
                )
            if not members_only:
                answers[gaps.hold_all(self.columns_in_use_)] = self.empty_row_proba_
        return proba

    def _batch(self, values: Values, rows: slice) -> Values:
        """The rows, converted once for all the members."""
        if values.sparse is not None:
            return values.take(rows)
        return MatrixValues(
            MatrixTable(np.ascontiguousarray(values.block(rows, np.arange(self.n_features_in_))))
        )

    def to_state(self) -> State:
        plain, named = copy(self), self.may_go_missing
        if np.iterable(named) and not isinstance(named, str):  # such as a data frame's `columns`
            plain.may_go_missing = list(named)
        return TableClassifier.to_state(plain)

    def _fitted_state(self) -> State:
        ensembles = [ensemble.to_state() for ensemble in self.ensembles_]
        return {
            "columns_in_use": self.columns_in_use_,
            "empty_row_proba": self.empty_row_proba_,
            "ensembles": ensembles,
        }

    def _restore(self, state: State) -> None:
        levels, n_classes = self.schema_.n_levels, len(self.classes_)
        self.columns_in_use_ = columns_from_state(state, "columns_in_use", self.n_features_in_)
        self.ensembles_ = [Ensemble.from_state(stored, levels, n_classes) for stored in state["ensembles"]]
        self.empty_row_proba_ = shares = array_of(state, "empty_row_proba", np.float64)
        require(len(shares) == n_classes and np.all((shares >= 0) & (shares <= 1)), "a probability is wrong")
        require(np.all(np.diff(self.columns_in_use_) > 0), "the columns in use are out of order")
        require(self.ensembles_ and not len(self.ensembles_[0].lost), "no ensemble takes every row")
