import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.labels import classes_from_state, classes_to_state, codes_among, encode_labels


@pytest.mark.parametrize(
    "y",
    [
        ["b", "007", "b"],
        [True, False, True],
        [2.0, -1.0, 2.0],
        np.array([2**64 - 1, 0, 2**64 - 1], np.uint64),
        np.array(["é", "a", "é"]),
        np.array([b"b", b"a", b"b"]),
        np.array(["2021-01-01", "2020-01-01", "2021-01-01"], "M8[D]"),
        pd.Series(pd.Categorical(["b", "a", "b"], ["unused", "b", "a"])),
        pl.Series(["b", "a", "b"], dtype=pl.Categorical),
    ],
)
def test_labels_come_back_through_json(y):
    classes, codes = encode_labels(y)
    stored = classes_from_state(json.loads(json.dumps(classes_to_state(classes))))
    assert (codes.tolist(), list(stored[codes]), stored.dtype) == ([1, 0, 1], list(y), classes.dtype)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "y is None"),
        (["a", None], "first at position 1"),
        ([1.0, np.nan], "first at position 1"),
        ([1.0, np.inf], "infinity"),
        ([1.0, 2.5], "continuous"),
        (np.ones((2, 2)), "1d array"),
        (np.arange(5_000), "the limit"),
    ],
)
def test_what_is_no_class_is_refused(y, cause):
    with pytest.raises(HedgerowError, match=cause):
        encode_labels(y)


def test_codes_among_a_models_classes():
    assert codes_among(np.array(["a", "b", "c"]), ["c", "a"]).tolist() == [2, 0]
    with pytest.raises(HedgerowError, match="never saw: 'd'"):
        codes_among(np.array(["a", "b"]), ["a", "d"])


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("O", []), ("O", ["a", "a"]), ("O", [1]), ("|V8", [1]), ("<i8", ["a"]), ("|u1", [300])],
)
def test_a_damaged_state_is_refused(dtype, values):
    with pytest.raises(ValueError):
        classes_from_state({"dtype": dtype, "values": values})
