"""What the grower asks of a kind of tree."""

from abc import ABC, abstractmethod

import numpy as np

from hedgerow.engine.levelwise.batch import Batch
from hedgerow.engine.levelwise.frontier import Lists


class Chooser(ABC):
    """A kind of tree: which features its nodes try, and which split wins."""

    candidate: np.dtype
    """What is noted for each slot."""
    gain_field: str
    """The field of a candidate that grows with its gain."""
    tries_all: bool
    """Whether every node tries all of its tree's features."""
    max_depth: int
    min_split: np.ndarray
    """For each tree, the least weight of a node that may be split."""

    @abstractmethod
    def features(self, nodes: np.ndarray) -> tuple[Lists, np.ndarray]:
        """Lists of features, and the one that each of the open `nodes` is to try."""

    @abstractmethod
    def score(self, batch: Batch, first: int, end: int, candidates: np.ndarray) -> None:
        """Read the slots from `first` up to `end` with `read_slot`, and fill in their candidates."""

    @abstractmethod
    def halve_gains(self, candidates: np.ndarray, n_times: int) -> None: ...

    @abstractmethod
    def choose(self, batch: Batch, candidates: np.ndarray, choices: np.ndarray) -> None:
        """Fill in each node's choice."""
