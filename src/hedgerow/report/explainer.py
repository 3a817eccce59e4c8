"""Why a model gave each row its score: what each column added along the trees' decision paths."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hedgerow.engine.forest import Forest
from hedgerow.engine.paths import Ledger, Shares, add_credits, shares_of
from hedgerow.engine.prediction import predict_proba
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.makeup import blend_of, require_trees
from hedgerow.report.codes import hand_down
from hedgerow.report.mixture import Fixed, Term, as_values, in_memory, terms_of, used_columns
from hedgerow.report.reasons import Explanation, Phrases, strongest
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.runtime.threads import spans, thread_count
from hedgerow.table.inputs import as_table
from hedgerow.table.names import listed
from hedgerow.table.values import Values

_MOST_SHARES = 1 << 27
"""Nodes times classes, above which a forest's shares are worked out a few classes at a time and not kept."""
_CELLS_PER_BATCH = 1 << 23


class Contributions(NamedTuple):
    """For each row, `base + values.sum(axis=1)` is `scores`."""

    values: Any
    """(rows, columns), in the order of training. CSR if the table is sparse."""
    base: np.ndarray
    """The score before any column is looked at."""
    scores: np.ndarray
    """The trees' vote for the row's class in `labels`: its probability, before any calibration."""
    labels: np.ndarray
    probabilities: np.ndarray
    """What `predict_proba` gives, for all classes."""


class Explainer:
    """Explains the answers of a fitted classifier that is made of trees. Keep it to explain more rows.

    >>> from hedgerow import RuleTreeClassifier
    >>> tree = RuleTreeClassifier().fit({"age": [30, 50] * 5}, ["no", "yes"] * 5)
    >>> print(*Explainer(tree).reasons({"age": [62]}))
    yes, with probability 1.000
       0.500  to start with
      +0.500  age is 62
    """

    def __init__(self, model: TableClassifier) -> None:
        require_trees(model, "explain the rows of")
        self._model, self._blend, self._used = model, blend_of(model), used_columns(model)
        self._n_threads = thread_count(model.n_jobs)
        self._shares: dict[int, tuple[Forest, Shares]] = {}

    @cached_property
    def _all_columns(self) -> np.ndarray:
        return np.arange(self._model.n_features_in_)

    def contributions(self, X: Any, label: Any = None) -> Contributions:
        """What each column adds to the score of the class `label`; by default, each row's predicted one."""
        n_columns, values = self._model.n_features_in_, self._model.schema_.values(X)
        if values.sparse is None:
            return self._explain(in_memory(values, n_columns), self._all_columns, label)
        parts = []
        for _, _, found in self.in_batches(values, label):
            own = scipy.sparse.csr_array(found.values)
            layout = own.data, self._used[own.indices], own.indptr
            parts.append(found._replace(values=scipy.sparse.csr_array(layout, (own.shape[0], n_columns))))
        credits, *others = zip(*parts, strict=True)
        return Contributions(scipy.sparse.vstack(credits, "csr"), *map(np.concatenate, others))

    def reasons(self, X: Any, top: int = 3, label: Any = None) -> Iterator[Explanation]:
        """For each row, the `top` columns that moved its score most, in words."""
        if top < 1:
            raise HedgerowError(f"top is {top}. Ask for 1 reason or more.")
        model, table = self._model, as_table(X)
        for rows, batch, found in self.in_batches(model.schema_.values(table), label):
            phrases = Phrases(model.schema_, table.take(rows), batch)
            probabilities = found.probabilities
            own = probabilities[np.arange(len(probabilities)), self._codes(probabilities, label)]
            for reasons, *figures in zip(
                strongest(found.values, self._used, top, phrases),
                model.labels_of(probabilities).tolist(),
                *(part.tolist() for part in (found.labels, own, found.base, found.scores)),
                strict=True,
            ):
                yield Explanation(*figures, reasons)  # type: ignore[call-arg]

    def in_batches(self, values: Values, label: Any = None) -> Iterator[tuple[slice, Values, Contributions]]:
        """Runs of rows, with contributions for the `used_columns` alone, in bounded memory."""
        n_columns = self._model.n_features_in_
        width = (n_columns if values.sparse is None else len(self._used)) + len(self._model.classes_)
        for rows in spans(values.n_rows, max(_CELLS_PER_BATCH // width, 1)):
            batch = in_memory(values, n_columns, rows)
            yield rows, batch, self._explain(batch, self._used, label)

    def _codes(self, probabilities: np.ndarray, label: Any) -> np.ndarray:
        """The position among the classes of the one to explain for each row."""
        if label is None:
            return (probabilities * self._blend.decision_weights).argmax(axis=1)
        classes = self._model.classes_.tolist()
        for code, known in enumerate(classes):
            if known == label or str(known) == str(label):
                return np.full(len(probabilities), code)
        raise HedgerowError(f"The model has no class {label!r}. Its classes are {listed(classes)}.")

    def _explain(self, values: Values, columns: np.ndarray, label: Any) -> Contributions:
        votes = self._blend.votes(values)
        probabilities = self._blend.calibrated(votes)
        codes = self._codes(probabilities, label)
        credits, base = np.zeros((values.n_rows, len(columns))), np.zeros(values.n_rows)
        for part in self._blend.parts:
            for term in terms_of(part.estimator, values, part.weight):
                if isinstance(term, Fixed):
                    base[term.rows] += term.votes[codes[term.rows]]
                else:
                    own = values.take_ascending(term.rows)
                    base[term.rows] += term.weights * self._add(term, own, codes[term.rows], columns, credits)
        scores = votes[np.arange(len(codes)), codes]
        return Contributions(credits, base, scores, self._model.classes_[codes], probabilities)

    def _add(
        self, term: Term, values: Values, codes: np.ndarray, columns: np.ndarray, credits: np.ndarray
    ) -> np.ndarray:
        """Add one forest's credits, and return the scores that its rows start from."""
        forest, encoder, rows = term.forest, term.encoder, np.arange(values.n_rows)
        if encoder is None and not term.is_hard:
            places = forest.bins.columns
            if len(columns) < self._model.n_features_in_:
                places = columns.searchsorted(places)
            return self._walk(forest, values, codes, Ledger(credits, term.rows, places, term.weights))
        if encoder is None:
            own = np.zeros((len(rows), forest.bins.n_features))
            base = self._walk(
                forest, values, codes, Ledger(own, rows, np.arange(own.shape[1]), np.ones(len(rows)))
            )
            # Rounding the vote to 0 or 1 is credited to the columns in proportion to their effects.
            vote = predict_proba(forest, values, self._n_threads).argmax(axis=1) == codes
            sizes = np.abs(own).sum(axis=1)
            own += np.abs(own) * ((vote - base - own.sum(axis=1)) / np.where(sizes > 0, sizes, 1))[:, None]
            credits[np.ix_(term.rows, columns.searchsorted(forest.bins.columns))] += (
                term.weights[:, None] * own
            )
            return np.where(sizes > 0, base, vote)
        own, tested = (
            np.zeros((len(rows), encoder.n_codes)),
            as_values(encoder.encode(values, self._n_threads)),
        )
        base = self._walk(forest, tested, codes, Ledger(own, rows, forest.bins.columns, np.ones(len(rows))))
        places = columns.searchsorted(encoder.inputs.columns)
        to_columns = scipy.sparse.csr_array(
            (np.ones(len(places)), places, np.arange(len(places) + 1)), (len(places), len(columns))
        )
        with one_blas_thread():
            for block, of_inputs in hand_down(encoder, values, own):
                credits[term.rows[block]] += term.weights[block, None] * (of_inputs @ to_columns)
                base[block] += own[block].sum(axis=1) - of_inputs.sum(axis=1)
        return base

    def _walk(self, forest: Forest, values: Values, codes: np.ndarray, ledger: Ledger) -> np.ndarray:
        """Add the credits for each row's class, and return that class's mean share at the roots."""
        if forest.n_classes == 2:  # what one class gains, the other loses
            shares, signs = self._kept_shares(forest, range(1, 2)), 2.0 * codes - 1
            signed = Ledger(ledger.credits, ledger.rows, ledger.places, ledger.weights * signs)
            add_credits(
                forest, shares.changes, np.zeros(len(codes), np.int64), values, signed, self._n_threads
            )
            return np.where(codes, shares.at_roots, 1 - shares.at_roots)
        at_once = max(_MOST_SHARES // forest.n_nodes, 1)
        if forest.n_classes <= at_once:
            shares = self._kept_shares(forest, range(forest.n_classes))
            add_credits(forest, shares.changes, codes, values, ledger, self._n_threads)
            return shares.at_roots[codes]
        wanted, base = np.unique(codes), np.empty(len(codes))
        for classes in (wanted[group] for group in spans(len(wanted), at_once)):
            shares = shares_of(forest, classes, self._n_threads)
            rows = np.flatnonzero((codes >= classes[0]) & (codes <= classes[-1]))
            slots = classes.searchsorted(codes[rows])
            own = ledger._replace(rows=ledger.rows[rows], weights=ledger.weights[rows])
            add_credits(forest, shares.changes, slots, values.take_ascending(rows), own, self._n_threads)
            base[rows] = shares.at_roots[slots]
        return base

    def _kept_shares(self, forest: Forest, classes: range) -> Shares:
        if id(forest) not in self._shares:  # keeping the forest keeps its id from being used again
            self._shares[id(forest)] = forest, shares_of(forest, np.array(classes), self._n_threads)
        return self._shares[id(forest)][1]
