"""The column to predict, from a file: labels as they were typed, and the rows that have none."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.table.kinds import Kind, as_text, kind_of_type, to_numpy
from hedgerow.table.labels import unseen_labels
from hedgerow.table.limits import MAX_CLASSES, refuse_over
from hedgerow.table.names import listed
from hedgerow.table.text import levels
from hedgerow.table.text.forms import parse, text_of
from hedgerow.table.text.marks import GAPS, without_gaps
from hedgerow.table.text.numbers import looks_like_number
from hedgerow.table.text.parsed import BOOLEAN, NUMBER

_MOST_GRADES = 20
"""Up to this many fractions, such as half stars, are classes."""
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"


def training_labels(
    column: pa.Array, name: str, is_typed: bool, is_category: bool, is_part: bool = False
) -> tuple[np.ndarray, pa.Array]:
    """The labels, and which rows have one. `is_category` is the user's word that the values are classes."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    elif is_typed and kind_of_type(column.type) == Kind.CATEGORY:
        column = pc.if_else(pc.equal(text := as_text(column), ""), None, text)
    has_label = column.is_valid()
    if not has_label.true_count:
        raise HedgerowError(f"Column {name!r} has no label in any row. Check that it is the one to predict.")
    encoded = column.drop_null().dictionary_encode()
    classes = encoded.dictionary
    if not is_category:
        _refuse_continuous(encoded, name)
    refuse_over(
        MAX_CLASSES, len(classes), f"Column {name!r}", "classes", "Check that it is the one to predict."
    )
    if not is_category and len(classes) > max(_MOST_GRADES, 0.9 * len(encoded)):
        raise HedgerowError(
            f"Column {name!r} has {len(classes):,} different values in {len(encoded):,} rows, like an "
            "identifier, so there are no classes to learn. Check that it is the one to predict."
        )
    if len(classes) == 1 and not is_part:
        raise HedgerowError(
            f"Column {name!r} has only one class, {classes[0].as_py()!r}. Add rows of another class."
        )
    if kind_of_type(classes.type) == Kind.CATEGORY:
        _warn_of_retypings(encoded, name)
    return _as_classes(classes, is_typed)[to_numpy(encoded.indices)], has_label


def _as_classes(classes: pa.Array, is_typed: bool) -> np.ndarray:
    """Whole numbers where they print as they were typed, so that 10 sorts after 2."""
    if pa.types.is_floating(classes.type) or not is_typed:
        classes = as_text(classes)
        if not pc.match_substring_regex(classes, _PLAIN_INTEGER).false_count:
            classes = classes.cast(pa.int64())
    return to_numpy(classes)


def _refuse_continuous(labels: pa.DictionaryArray, name: str) -> None:
    n_classes = len(labels.dictionary)
    if n_classes <= _MOST_GRADES:
        return
    texts = as_text(labels.dictionary[:1000]).to_pylist()
    numerals = [text for text in texts if looks_like_number(text)]
    has_fractions = any(text.rstrip("0").rstrip(".,").strip("-0123456789") for text in numerals)
    if len(numerals) > 0.9 * len(texts) and (
        has_fractions or 3 * n_classes > len(labels) or n_classes > 1000
    ):
        raise HedgerowError(
            f"Column {name!r} is continuous: it has {n_classes:,} different numbers, such as "
            f"{listed(numerals[:3])}, and Hedgerow predicts classes. Cut it into ranges, or pass "
            f"--type {name}=category if these are the classes."
        )


def _warn_of_retypings(labels: pa.DictionaryArray, name: str) -> None:
    alike = levels.retypings(labels, levels.loosest_spelling)
    for odd, usual in list(alike.items())[:1]:
        warnings.warn(
            f"Column {name!r} has both {usual!r} and {odd!r}, which are two classes. If they are one, spell "
            "them alike.",
            HedgerowWarning,
            stacklevel=2,
        )


def refuse_cut_label(y: np.ndarray, file: str) -> None:
    """For a file that ends in its last label with no line end: half a word would become a class."""
    last = y[-1]
    if not isinstance(last, str) or (y == last).sum() > 1:
        return
    if whole := next(
        (label for label in np.unique(y[:1000]) if label != last and label.startswith(last)), None
    ):
        raise HedgerowError(
            f"{file} seems cut off: it ends in {last!r}, where other rows have {whole!r}. Export it again, "
            "or end its last line if it is whole."
        )


def later_labels(
    cells: pa.Array, name: str, classes: np.ndarray, marks: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Labels as the model's own `classes`, and which rows have one."""
    encoded = text_of(cells, name).dictionary_encode()
    known = as_text(pa.array(classes.astype(str) if classes.dtype.kind == "S" else classes))
    trimmed = levels.composed(without_gaps(encoded.dictionary, GAPS.difference(known.to_pylist()), marks))
    spellings = [encoded.dictionary, trimmed]
    if classes.dtype.kind in "biuf" and len(trimmed):
        spellings.append(parse(trimmed, name, BOOLEAN if classes.dtype == bool else NUMBER, ()).values("."))
    codes = pc.coalesce(*(pc.index_in(as_text(spelling), known) for spelling in spellings))
    has_label = trimmed.is_valid().take(encoded.indices).fill_null(False)
    rows = to_numpy(encoded.indices.filter(has_label))
    labels = classes[to_numpy(codes.fill_null(0))]
    if (is_new := to_numpy(pc.and_(codes.is_null(), trimmed.is_valid()))).any():
        raise unseen_labels(f"Column {name!r}", trimmed.filter(is_new).to_pylist(), classes)
    return labels[rows], to_numpy(has_label)
