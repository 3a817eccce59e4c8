"""How a model did on a site's held-out rows, in a form that adds up over sites."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.fleet.messages import whole_number
from hedgerow.methods.base import TableClassifier
from hedgerow.runtime.state import State, array_of, require
from hedgerow.scoring.metrics import kappa, log_loss
from hedgerow.table.kinds import as_text
from hedgerow.table.labels import codes_among


def label_texts(classes: np.ndarray) -> list[str]:
    """What one class is called at every site, whether its file holds 1, 1.0 or "1"."""
    return as_text(pa.array(classes.astype(str) if classes.dtype.kind == "S" else classes)).to_pylist()


@dataclass(frozen=True)
class Outcomes:
    rows: int
    hits: int
    loss: float
    actual: np.ndarray
    """Rows by true class, without the classes that the site does not name."""
    predicted: np.ndarray

    @classmethod
    def of(
        cls,
        model: TableClassifier,
        probabilities: np.ndarray,
        own_classes: list[str],
        labels: np.ndarray,
        is_named: np.ndarray,
    ) -> Outcomes:
        """`labels` are positions in `own_classes`. A row of a class that the model lacks is a miss."""
        code_of = {name: code for code, name in enumerate(label_texts(model.classes_))}
        truth = np.array([code_of.get(name, -1) for name in own_classes])[labels]
        predicted = codes_among(model.classes_, model.labels_of(probabilities))
        chances = np.where(truth >= 0, probabilities[np.arange(len(truth)), truth], 0)
        return cls(
            len(truth),
            int(np.count_nonzero(truth == predicted)),
            log_loss(chances) * len(truth),
            np.bincount(truth[(truth >= 0) & is_named[labels]], minlength=len(code_of)),
            np.bincount(predicted, minlength=len(code_of)),
        )

    def __add__(self, other: Outcomes) -> Outcomes:
        return Outcomes(*(getattr(self, name) + getattr(other, name) for name in vars(self)))

    def scores(self) -> State:
        """Kappa is None for rows of one class, where it would be 0 for any model."""
        accuracy, has_kappa = self.hits / self.rows, np.count_nonzero(self.actual) > 1
        return {
            "rows": self.rows,
            "accuracy": accuracy,
            "kappa": kappa(accuracy, self.actual, self.predicted, self.rows) if has_kappa else None,
            "log_loss": self.loss / self.rows,
            "baseline_accuracy": int(self.actual.max()) / self.rows,
        }

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_classes: int) -> Outcomes:
        rows, loss = whole_number(state["rows"]), float(state["loss"])
        actual, predicted = (array_of(state, key, np.int64) for key in ("actual", "predicted"))
        require(rows and 0 <= loss < math.inf, "the outcomes are out of range")
        for counts in (actual, predicted):
            require(len(counts) == n_classes and 0 <= counts.min() <= counts.max() <= rows, "bad counts")
        return cls(rows, whole_number(state["hits"], rows), loss, actual, predicted)
