"""The estimator."""

import time
import warnings
from collections.abc import Callable
from copy import copy
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.methods.auto.blend import Blend, Part
from hedgerow.methods.auto.candidates import KINDS, PLAIN, Candidate, Shared, suited_kinds
from hedgerow.methods.auto.decision import decision_note, decision_weights
from hedgerow.methods.auto.notes import Trial, reasons, trials_of
from hedgerow.methods.auto.search import Goal, Search
from hedgerow.methods.auto.unseen_votes import out_of_bag_votes
from hedgerow.methods.auto.use import Use
from hedgerow.methods.base import TableClassifier, TrainingSet, seed_of
from hedgerow.methods.forest import CLASS_WEIGHT, COUNT
from hedgerow.methods.monotonic import column_trends
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.runtime.hashing import derive_key
from hedgerow.runtime.state import State, require
from hedgerow.scoring.calibration import Calibration, fit_calibration
from hedgerow.scoring.losses import LOSSES
from hedgerow.table.inputs import as_table
from hedgerow.table.names import listed
from hedgerow.table.values import Values

_LEAST_ROWS = 30
_FINAL_STREAM = 100  # the race's folds count from 0


class Choice(NamedTuple):
    """What the search settles, before anything is fitted on the whole table."""

    candidates: tuple[Candidate, ...]
    calibration: Calibration | None
    goal: Goal
    is_from_random_sample: bool = False


class AutoClassifier(TableClassifier):
    """Races a few forests, keeps or blends the best, and calibrates their votes. See docs/auto.md.

    >>> X = np.random.default_rng(0).normal(size=(600, 5))
    >>> y = np.where(X[:, 0] + X[:, 1] > 1, "late", "paid")
    >>> model = AutoClassifier(costs={"late": 4}, random_state=0).fit(X[:500], y[:500])
    >>> model.threshold_, model.score(X[500:], y[500:]) > 0.9
    (0.8, True)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [COUNT],
        "metric": [StrOptions(set(LOSSES))],
        "time_budget": [Interval(Real, 0, None, closed="neither"), None],
        "candidates": [list, tuple, None],
        "cv": ["cv_object"],
        "time": [str, Integral, None],
        "calibrate": ["boolean"],
        "threshold": [Interval(Real, 0, 1, closed="neither"), None],
        "costs": [dict, None],
        "class_weight": CLASS_WEIGHT,
        "monotonic_cst": [dict, "array-like", None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_estimators: int = 150,
        *,
        metric: str = "log_loss",
        time_budget: float | None = None,
        candidates: Any = None,
        cv: Any = None,
        time: str | int | None = None,
        calibrate: bool = True,
        threshold: float | None = None,
        costs: Any = None,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.metric = metric
        self.time_budget = time_budget
        self.candidates = candidates
        self.cv = cv
        self.time = time
        self.calibrate = calibrate
        self.threshold = threshold
        self.costs = costs
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Search, then fit the choice on all of `X`.

        Candidates are scored on `X_val` and `y_val` if those are given, and otherwise on rows of `X`: on
        `groups` that they did not learn from, if there are groups.
        """
        started = time.monotonic()
        self._validate_params()
        table = as_table(X)
        data = TrainingSet.of(table, y, sample_weight, self.n_jobs)
        self._fit(data, Use.of(table, data, self.cv, self.time, groups, X_val, y_val), started)
        self._adopt(data.schema, data.classes)
        self.training_gaps_ = data.gaps
        return self

    def _fit(self, data: TrainingSet, use: Use | None = None, started: float | None = None) -> None:
        if use is None and (self.cv is not None or self.time is not None):
            raise HedgerowError("cv and time need the table as it was given. Call fit.")
        seed = seed_of(self.random_state)
        with one_blas_thread():
            choice = self._choose(data, use or Use(), seed, started or time.monotonic())
            parts = self._parts(choice, data, seed, lambda model, own: model.fit_prepared(own.rows_of(data)))
            calibration = choice.calibration
            if (
                self.calibrate
                and choice.is_from_random_sample
                and (unseen := out_of_bag_votes(parts, data, seed))
            ):
                calibration = fit_calibration(*unseen, choice.goal.class_weights)
        self.blend_ = Blend(parts, calibration, choice.goal.decision_weights)

    def _goal(self, data: TrainingSet, started: float) -> Goal:
        data.weighted_by_class(self.class_weight)  # refuses weights that are not valid
        class_weights = data.class_weights(self.class_weight)
        # Uncalibrated votes lean to the heavy classes already.
        leaning = class_weights if self.calibrate else np.ones(len(data.classes))
        trends = None
        if self.monotonic_cst is not None:
            found = column_trends(self.monotonic_cst, data.schema, len(data.classes))
            trends = {
                data.schema.name_of(column): int(found[column]) for column in found.nonzero()[0].tolist()
            }
        return Goal(
            self.metric,
            self.n_estimators,
            Shared(self.class_weight, trends or None, self.n_jobs),
            class_weights,
            decision_weights(data, self.threshold, self.costs, leaning),
            self.calibrate,
            started + (self.time_budget or np.inf),
        )

    def _choose(self, data: TrainingSet, use: Use, seed: int, started: float) -> Choice:
        goal = self._goal(data, started)
        self._check_candidates(goal)
        has_enough = len(data.labels) >= _LEAST_ROWS and len(data.classes) > 1 and len(data.binned.varying)
        is_weighted = self.class_weight is not None or data.weights is not None
        course = use.course(data, is_weighted, seed) if has_enough else None
        if has_enough and course is None and not use.is_random:
            warnings.warn(
                f"There are no {use.rows} to score on, so the model is the plain forest, uncalibrated.",
                HedgerowWarning,
                stacklevel=4,
            )
        if (
            course is None
            or len(np.unique(course.scored.clusters)) < 2
            or len(course.scored.labels) < _LEAST_ROWS
        ):
            self.trials_ = []
            self._reasons = ["Kept the plain forest, uncalibrated: too few rows to try others on."]
            must_undo = self.calibrate and self.class_weight is not None
            return Choice((PLAIN,), Calibration.undoing(goal.class_weights) if must_undo else None, goal)

        kinds = suited_kinds(data, course.sample) if self.candidates is None else list(self.candidates)
        if goal.shared.monotonic_cst:
            kinds = [kind for kind in kinds if Candidate(kind).is_forest]
        search, scored = Search(data, course, goal), course.scored
        search.run(list(dict.fromkeys(kinds)), use)
        chosen = search.choice()
        self.trials_ = trials_of(search, data)
        self._reasons = reasons(search, chosen, data, self.metric, f"{len(scored.labels):,} {use.rows}")
        calibration = None
        if self.calibrate:
            votes = chosen.votes.halves.mean(axis=0)
            calibration = fit_calibration(votes, scored.labels, scored.weights, goal.class_weights)
        is_sampled = use.is_random and len(course.sample.labels) < len(data.labels)
        growth = len(data.labels) / len(course.sample.labels)
        return Choice(tuple(each.scaled(growth) for each in chosen.candidates), calibration, goal, is_sampled)

    def _check_candidates(self, goal: Goal) -> None:
        for kind in self.candidates or ():
            if kind not in KINDS:
                raise HedgerowError(f"candidates names {kind!r}. The kinds are {listed(KINDS)}.")
            if goal.shared.monotonic_cst and not Candidate(kind).is_forest:
                raise HedgerowError(
                    f"The candidate {kind!r} cannot keep monotonic constraints. Leave it out."
                )

    def _parts(
        self,
        choice: Choice,
        data: TrainingSet,
        seed: int,
        fit: Callable[[TableClassifier, Candidate], TableClassifier],
    ) -> tuple[Part, ...]:
        """The chosen candidates, which share the trees evenly, each fitted by `fit`."""
        parts, n_parts = [], len(choice.candidates)
        for number, candidate in enumerate(choice.candidates):
            n_trees = (self.n_estimators + number) // n_parts
            model = candidate.estimator(
                data, choice.goal.shared, n_trees, derive_key(seed, _FINAL_STREAM + number)
            )
            parts.append(Part(candidate.name(data), fit(model, candidate), 1 / n_parts))
        return tuple(parts)

    def set_params(self, **parameters: Any) -> Self:
        super().set_params(**parameters)
        for part in self.blend_.parts if "blend_" in vars(self) else ():
            part.estimator.n_jobs = self.n_jobs
        return self

    def _predict_proba(self, values: Values) -> np.ndarray:
        return self.blend_.calibrated(self.blend_.votes(values))

    def labels_of(self, probabilities: np.ndarray) -> np.ndarray:
        return super().labels_of(probabilities * self.blend_.decision_weights)

    @property
    def threshold_(self) -> float | None:
        """For two classes, the probability of `classes_[1]` above which it is predicted."""
        self._require_fitted()
        weights = self.blend_.decision_weights
        return float(weights[0] / weights.sum()) if len(weights) == 2 else None

    @property
    def feature_importances_(self) -> np.ndarray:
        """The parts' shares of the fall in impurity, blended as their votes are."""
        self._require_fitted()
        return self.blend_.importances()

    def fit_notes(self) -> list[str]:
        """What was chosen and why, a sentence each."""
        self._require_fitted()
        notes = list(self._reasons)
        for name, estimator, _ in self.blend_.parts:
            own = estimator.fit_notes()
            notes += [f"{name.capitalize()}: {' '.join(own)}"] if own else []
        last = self.classes_.tolist()[-1]
        trends = getattr(self.blend_.parts[0].estimator, "monotonic_cst", None) or {}
        for trend, never in ((1, "falls"), (-1, "rises")):
            if names := [name for name in trends if trends[name] == trend]:
                notes.append(f"The probability of {last!r} never {never} with a rise in {listed(names)}.")
        return notes + decision_note(self.blend_.decision_weights, self.classes_)

    def to_state(self) -> State:
        plain = copy(self)
        if not isinstance(self.cv, Integral):
            plain.cv = None  # a splitter is code, and has done its work
        return TableClassifier.to_state(plain)

    def _fitted_state(self) -> State:
        trials = [list(trial) for trial in self.trials_]
        return self.blend_.to_state() | {"trials": trials, "reasons": self._reasons}

    def _restore(self, state: State) -> None:
        self.blend_ = Blend.from_state(state, self.schema_, self.classes_)
        self.trials_, self._reasons = [Trial(*trial) for trial in state["trials"]], list(state["reasons"])
        texts = [*self._reasons, *(trial.name for trial in self.trials_)]
        require(all(type(text) is str for text in texts), "a note is not text")
        require(
            all(isinstance(loss, float | None) for _, loss in self.trials_), "a trial's loss is no number"
        )
