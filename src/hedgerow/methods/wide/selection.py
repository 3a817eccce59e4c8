"""Which features to keep, and why the others go (steps 3 and 4).

Nothing here reads a row: the rules take the features' relevance, and a function that gives correlations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hedgerow.methods.wide.redundancy import SAMPLE_ROWS, pdd
from hedgerow.methods.wide.relevance import Relevance
from hedgerow.methods.wide.subspaces import ranked
from hedgerow.runtime.progress import report
from hedgerow.runtime.threads import map_in_threads, spans

Correlate = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From two lists of features to the matrix of their correlations."""

MAX_REFERENCES = 2048
"""A feature is compared with at most this many of the best."""
_BLOCK = 512
_MIN_SAMPLED_BITS = 200
"""Two rare features can agree on a sample by chance. This much information is about 25 non-zeros."""
_STAGE = "Comparing columns"


class Verdict(IntEnum):
    KEPT = 0
    IRRELEVANT = 1
    REDUNDANT = 2
    SURPLUS = 3
    CONSTANT = 4
    IDENTIFIER = 5


@dataclass(frozen=True)
class Selection:
    """For each feature of a table, its verdict and the better feature that it is most like."""

    verdicts: np.ndarray
    partners: np.ndarray
    """-1 where it was not compared."""
    correlations: np.ndarray
    """The size of its correlation with its partner, or NaN."""

    @classmethod
    def keeping(cls, kept: np.ndarray, relevance: Relevance) -> Selection:
        n_features = len(relevance.ncd)
        verdicts = np.full(n_features, Verdict.CONSTANT, np.uint8)
        verdicts[relevance.varying] = Verdict.IRRELEVANT
        verdicts[kept] = Verdict.KEPT
        return cls(verdicts, np.full(n_features, -1), np.full(n_features, np.nan))

    @property
    def kept(self) -> np.ndarray:
        return np.flatnonzero(self.verdicts == Verdict.KEPT)


def best_first(features: np.ndarray, relevance: Relevance) -> np.ndarray:
    return features[ranked(relevance.ncd[features])]


def select_by_share(relevance: Relevance, correlate: Correlate, n_threads: int) -> Selection:
    """The paper's filter: the best 80% stay. Of the rest, the less relevant half goes, then the more
    redundant half of what remains."""
    order, ncd = best_first(relevance.varying, relevance), relevance.ncd
    dominant, rest = np.split(order, [max(1, 4 * len(order) // 5)])
    candidates, references = rest[: len(rest) - len(rest) // 2], dominant[:MAX_REFERENCES]
    selection = Selection.keeping(np.concatenate([dominant, candidates]), relevance)
    redundancy = np.empty(len(candidates))

    def compare(block: slice) -> None:
        features = candidates[block]
        correlations = correlate(features, references)
        scores = pdd(ncd[references], ncd[features, None], correlations)
        nearest = np.arange(len(features)), scores.argmax(axis=1)
        redundancy[block] = scores[nearest]
        selection.partners[features] = references[nearest[1]]
        selection.correlations[features] = np.abs(correlations[nearest])

    map_in_threads(compare, spans(len(candidates), _BLOCK), n_threads, _STAGE)
    least_redundant_first = candidates[ranked(-redundancy)]
    selection.verdicts[least_redundant_first[len(candidates) - len(candidates) // 2 :]] = Verdict.REDUNDANT
    return selection


def select_by_test(
    relevance: Relevance, correlate: Correlate, significance: float, max_correlation: float
) -> Selection:
    """Keep the features that chance does not explain, less near copies of better ones that are kept.

    If chance explains them all, the one that it explains least is kept.
    """
    varying = relevance.varying
    p_values = relevance.p_values[varying]
    passed = varying[p_values <= significance]
    if len(varying) and not len(passed):
        passed = varying[[p_values.argmin()]]
    order = best_first(passed, relevance)
    selection = Selection.keeping(order, relevance)
    if relevance.n_rows > SAMPLE_ROWS:
        order = order[relevance.gains.split_information[order] * SAMPLE_ROWS >= _MIN_SAMPLED_BITS]
    references = order[:0]
    for block in spans(len(order), _BLOCK):
        features = order[block]
        others = np.concatenate([references, features])
        stays = _drop_copies(
            selection, features, others, np.abs(correlate(features, others)), max_correlation
        )
        references = others[stays][:MAX_REFERENCES]
        report(_STAGE, block.stop, len(order))
    return selection


def _drop_copies(
    selection: Selection, features: np.ndarray, others: np.ndarray, sizes: np.ndarray, limit: float
) -> np.ndarray:
    """Judge `features`, the last of `others`, in turn, and return a mask of the `others` that stay.

    A dropped feature drops no other, or a chain of neighbours, as in a spectrum, would leave only its best.
    """
    stays = np.ones(len(others), np.bool_)
    for place, (feature, own) in enumerate(zip(features, sizes, strict=True), len(others) - len(features)):
        if place:
            nearest = (own[:place] * stays[:place]).argmax()
            selection.partners[feature], selection.correlations[feature] = others[nearest], own[nearest]
            stays[place] = min(own[nearest], 1) <= limit
    selection.verdicts[others[~stays]] = Verdict.REDUNDANT
    return stays
