"""A rule tree's rules: as an indented tree, as if-then rules, as a picture and as SQL."""

import copy
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.rule_tree import RuleTreeClassifier
from hedgerow.report import picture
from hedgerow.report.outline import Branch, Outline
from hedgerow.report.sql import case_expression
from hedgerow.report.wording import Wording, plain
from hedgerow.table.labels import codes_of_rows

_MOST_LINES_DRAWN = 48


class Rule(NamedTuple):
    """One leaf. Every row meets the conditions of exactly one rule."""

    conditions: tuple[str, ...]
    label: Any
    rows: float
    support: float
    """The share of all rows that meet the conditions."""
    confidence: float | None
    """The share of those that have the class `label`; None if there are none."""


class Rules:
    """The rules of a fitted `RuleTreeClassifier`. Iterating gives each `Rule`, the best supported first.

    >>> import pyarrow as pa
    >>> tree = RuleTreeClassifier().fit(pa.table({"age": [30, 50] * 5}), ["no", "yes"] * 5)
    >>> print(Rules(tree).sql())
    CASE
      WHEN "age" > 40 THEN 'yes'
      ELSE 'no'
    END
    """

    def __init__(self, model: TableClassifier) -> None:
        if not isinstance(model, RuleTreeClassifier):
            raise HedgerowError(
                f"A {type(model).__name__} is not one tree, so it has no rules. Fit a RuleTreeClassifier "
                "(--method tree)."
            )
        model._require_fitted()
        self._schema, self._classes, self._outline = model.schema_, model.classes_, Outline(model.forest_)
        self._wording, weights = Wording(self._outline, model.schema_), self._outline.weights
        self._label_codes = weights.argmax(axis=1)
        counted = "training rows" if model.row_weight_ == 1 else "weighted training rows"
        self._count(weights / model.row_weight_, counted)

    def _count(self, counts: np.ndarray, counted: str) -> None:
        """`counts` are of each class at each node, and `counted` says of which rows."""
        self._counts, self._counted = counts, counted
        self._n_rows = counts.sum(axis=1).tolist()
        self._n_right = counts[np.arange(len(counts)), self._label_codes].tolist()

    def measured_on(self, X: Any, y: Any) -> Self:
        """The same rules, with the support and confidence that they have on other rows."""
        return self.measured_on_batches([(X, y)])

    def measured_on_batches(self, batches: Iterable[tuple[Any, Any]]) -> Self:
        counts = np.zeros(self._counts.shape)
        for X, y in batches:
            values = self._schema.values(X)
            counts += self._outline.tally(values, codes_of_rows(self._classes, y, values.n_rows))
        if not counts.any():
            raise HedgerowError("There is no row with a label to measure the rules on.")
        measured = copy.copy(self)
        measured._count(counts, "rows given")
        return measured

    def __len__(self) -> int:
        return self._outline.n_leaves[0]

    def __iter__(self) -> Iterator[Rule]:
        leaves = (branch for branch in self._outline.branches() if branch.is_leaf)
        rules = (self._rule(leaf, tuple(map(self._wording.alone, leaf.tests.values()))) for leaf in leaves)
        return iter(sorted(rules, key=lambda rule: -rule.rows))

    def __str__(self) -> str:
        return self.text()

    def _repr_svg_(self) -> str:
        return self.svg()

    def text(self, max_depth: int | None = None) -> str:
        """An indented tree. Branches below `max_depth` are summed up."""
        lines = []
        for branch in self._outline.branches(_checked(max_depth)):
            if branch.depth == 0 and not branch.is_leaf:
                continue
            line = "|   " * (branch.depth - 1) + self._title(branch)
            is_end = branch.is_leaf or branch.depth == max_depth
            lines.append(f"{line}: {self._detail(branch, is_end)}" if is_end else line)
        return "\n".join([*lines, "", self._note()])

    def if_then(self) -> str:
        """A rule for each leaf."""
        parts = []
        for rule in self:
            conditions = "\n AND ".join(rule.conditions) or "true"
            confidence = "n/a" if rule.confidence is None else percent(rule.confidence)
            parts.append(
                f"  IF {conditions}\nTHEN {plain(rule.label)}  (support {percent(rule.support)}, "
                f"{_rows(rule.rows)}; confidence {confidence})"
            )
        return "\n\n".join([*parts, self._note("Support and confidence are")])

    def sql(self) -> str:
        """An expression that gives, for a table with the training columns, the class that `predict` gives."""
        return case_expression(self._outline, self._schema, self._labels)

    def svg(self, max_depth: int | None = None) -> str:
        """A picture. By default it goes as deep as fits a page."""
        max_depth = _checked(max_depth) or self._depth_that_fits()
        order = np.argsort(-self._outline.weights[0], kind="stable")  # the largest classes get the colours
        places, boxes = np.argsort(order).tolist(), []
        for branch in self._outline.branches(max_depth):
            counts = self._counts[branch.node, order]
            detail = self._detail(branch, branch.is_leaf or branch.depth == max_depth)
            label = places[self._label_codes[branch.node]] if branch.is_leaf else None
            shares = (counts / (counts.sum() or 1)).tolist()
            boxes.append(picture.Box(branch.depth, self._title(branch), detail, shares, label))
        return picture.draw(boxes, [plain(label) for label in self._classes[order]], self._note())

    @cached_property
    def _labels(self) -> list[Any]:
        """Each node's class."""
        classes = list(self._classes) if self._classes.dtype.kind in "mM" else self._classes.tolist()
        return [classes[code] for code in self._label_codes.tolist()]

    def _depth_that_fits(self) -> int:
        depth, ends = 1, self._outline.children(self._outline.root)
        while not all(end.is_leaf for end in ends):
            ends = [below for end in ends for below in self._outline.children(end) or [end]]
            if len(ends) > _MOST_LINES_DRAWN:
                break
            depth += 1
        return depth

    def _rule(self, branch: Branch, conditions: tuple[str, ...]) -> Rule:
        node, rows = branch.node, self._n_rows[branch.node]
        return Rule(conditions, self._labels[node], rows, rows / self._n_rows[0], self._confidence(node))

    def _confidence(self, node: int) -> float | None:
        return self._n_right[node] / self._n_rows[node] if self._n_rows[node] else None

    def _title(self, branch: Branch) -> str:
        return self._wording.in_tree(branch.test) if branch.depth else "all rows"

    def _detail(self, branch: Branch, is_end: bool) -> str:
        rows = _rows(self._n_rows[branch.node])
        if not branch.is_leaf:
            return f"{self._outline.n_leaves[branch.node]:,} leaves, {rows}" if is_end else rows
        confidence = self._confidence(branch.node)
        share = "" if confidence is None else f"{percent(confidence)} of "
        return f"{plain(self._labels[branch.node])} ({share}{rows})"

    def _note(self, figures: str = "Figures are") -> str:
        has_levels = len(self._outline.bins.n_levels) > 0
        return f"{figures} of the {self._counted}." + " Rare and unseen levels count as missing." * has_levels


def _checked(max_depth: int | None) -> int | None:
    if max_depth is not None and max_depth < 1:
        raise HedgerowError(f"max_depth is {max_depth}. Pass 1 or more, or None.")
    return max_depth


@lru_cache(maxsize=4096)
def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


@lru_cache(maxsize=4096)
def _rows(count: float) -> str:
    return f"{count:,.1f}".removesuffix(".0") + (" row" if count == 1 else " rows")
