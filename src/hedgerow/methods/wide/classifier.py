"""A forest for wide tables: select columns, encode them, and grow trees on what is left."""

from collections.abc import Callable
from itertools import chain, groupby
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hedgerow.engine.bagging import make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.importance import impurity_importances
from hedgerow.engine.prediction import predict_proba
from hedgerow.engine.scores import GINI
from hedgerow.engine.storage import forest_from_state, forest_to_state
from hedgerow.engine.training import grow_forest
from hedgerow.methods.base import TableClassifier, TrainingSet, seed_of
from hedgerow.methods.forest import CLASS_WEIGHT, COUNT
from hedgerow.methods.wide.encoder import Encoder
from hedgerow.methods.wide.planning import Settings, Stand, plan
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.runtime.state import State, require
from hedgerow.runtime.threads import thread_count
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.values import MatrixValues, Values

_DRAWS = {
    "uniform": "",
    "weighted": ", drawn by relevance",
    "strata": ", one from each stratum",
}


class Member(NamedTuple):
    """Trees that test columns, or with an encoder, its codes."""

    forest: Forest
    encoder: Encoder | None


class Group(NamedTuple):
    """What some of the trees were grown on."""

    n_trees: int
    n_columns: int
    n_codes: int
    """0 for trees that test the columns themselves."""
    draws: str


class WideForestClassifier(TableClassifier):
    """A random forest for tables in which most columns are irrelevant or redundant.

    By default, pilot forests narrow the columns down for as long as that clearly helps.
    `as_published()` is PRFGRSAE. docs/wide.md has the parameters.

    >>> X = np.random.default_rng(0).normal(size=(600, 50))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> forest = WideForestClassifier(random_state=0).fit(X[:500], y[:500])
    >>> forest.score(X[500:], y[500:]) > 0.9
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [COUNT],
        "selection": [StrOptions({"pilots", "filter"}), None],
        "codes": [StrOptions({"auto", "autoencoder"}), None],
        "draws": [StrOptions({"auto", *_DRAWS})],
        "n_strata": [COUNT, None],
        "max_depth": [COUNT, None],
        "min_samples_leaf": [COUNT],
        "class_weight": CLASS_WEIGHT,
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_estimators: int = 150,
        *,
        selection: str | None = "pilots",
        codes: str | None = "auto",
        draws: str = "auto",
        n_strata: int | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.selection = selection
        self.codes = codes
        self.draws = draws
        self.n_strata = n_strata
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def as_published(cls, **parameters: Any) -> Self:
        """The paper's pipeline: the NCD and PDD filter, codes in place of columns, and strata per tree."""
        return cls(selection="filter", codes="autoencoder", draws="strata").set_params(**parameters)

    def _fit(self, data: TrainingSet) -> None:
        weights, seed = data.weighted_by_class(self.class_weight), seed_of(self.random_state)
        with one_blas_thread():
            stands = plan(data, weights, self.settings(), seed)
        bag = make_bag(data.labels, len(data.classes), weights, len(data.labels))
        self.grow(
            stands,
            lambda stand, trees: grow_forest(
                stand.data.binned, bag, stand.growth, trees, seed, data.n_threads
            ),
        )

    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings._fields})

    def grow(self, stands: list[Stand], grow_stand: Callable[[Stand, range], Forest]) -> None:
        """Take as this model's trees those that `grow_stand` gives for each stand and its trees' numbers."""
        self.members_, self.groups_, first = [], [], 0
        for encoder, own in groupby(stands, lambda stand: stand.encoder):
            forests = []
            for stand in own:
                trees, first = range(first, first + stand.n_trees), first + stand.n_trees
                forests.append(grow_stand(stand, trees))
                self.groups_.append(_group_of(stand))
            forest = forests[0]
            if len(forests) > 1:
                forest = Forest.of(chain(*forests), forest.bins, forest.n_classes)
            self.members_.append(Member(forest.trimmed(), encoder))

    @property
    def _n_trees(self) -> int:
        return sum(member.forest.n_trees for member in self.members_)

    def _predict_proba(self, values: Values) -> np.ndarray:
        n_threads, votes = thread_count(self.n_jobs), np.zeros((values.n_rows, len(self.classes_)))
        for forest, encoder in self.members_:
            tested = (
                values if encoder is None else MatrixValues(MatrixTable(encoder.encode(values, n_threads)))
            )
            votes += forest.n_trees * predict_proba(forest, tested, n_threads)
        return votes / self._n_trees

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity. A code's share goes to the columns that it weighs."""
        self._require_fitted()
        importances = np.zeros(self.n_features_in_)
        for forest, encoder in self.members_:
            if encoder is None:
                own = impurity_importances(forest, GINI, self.n_features_in_)
            else:
                own = encoder.importances(
                    impurity_importances(forest, GINI, encoder.n_codes), self.n_features_in_
                )
            importances += forest.n_trees * own
        return importances / (importances.sum() or 1)

    def fit_notes(self) -> list[str]:
        """What the trees were grown on, in words."""
        self._require_fitted()
        notes = []
        for n_trees, n_columns, n_codes, draws in self.groups_:
            trees = "1 tree uses" if n_trees == 1 else f"{n_trees:,} trees use"
            codes = f"{n_codes:,} code{'s' * (n_codes > 1)} made from " if n_codes else ""
            notes.append(
                f"{trees} {codes}{n_columns:,} of the {self.n_features_in_:,} columns{_DRAWS[draws]}."
            )
        return notes

    def _fitted_state(self) -> State:
        members = [
            {"forest": forest_to_state(forest), "encoder": None if encoder is None else encoder.to_state()}
            for forest, encoder in self.members_
        ]
        return {"members": members, "groups": [group._asdict() for group in self.groups_]}

    def _restore(self, state: State) -> None:
        self.members_ = []
        for stored in state["members"]:
            encoder, n_levels = None, self.schema_.n_levels
            if stored["encoder"] is not None:
                encoder = Encoder.from_state(stored["encoder"], self.n_features_in_)
                n_levels = np.zeros(encoder.n_codes, np.int64)
            self.members_.append(
                Member(forest_from_state(stored["forest"], n_levels, len(self.classes_)), encoder)
            )
        require(self.members_, "there are no trees")
        self.groups_ = [Group(**group) for group in state["groups"]]
        for *counts, draws in self.groups_:
            require(all(type(count) is int for count in counts) and draws in _DRAWS, "a group is not valid")


def _group_of(stand: Stand) -> Group:
    encoder, pool = stand.encoder, stand.pool
    if encoder is None:
        return Group(stand.n_trees, len(pool.features), 0, pool.draws)
    return Group(stand.n_trees, len(np.unique(encoder.inputs.columns)), encoder.n_codes, pool.draws)
