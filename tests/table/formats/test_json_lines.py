import json
from datetime import date

import pytest

from hedgerow.errors import HedgerowError

ROWS = [
    {"n": 1, "day": "2024-01-31", "who": {"age": 30}, "ok": True},
    {"day": None, "n": 2.5, "who": None, "code": "007"},
]
TABLE = {
    "n": [1, 2.5],
    "day": [date(2024, 1, 31), None],
    "who.age": [30, None],
    "ok": [True, None],
    "code": [None, "007"],
}


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, ROWS)),
        "\r\n\r\n".join(map(json.dumps, ROWS)) + "\r\n",
        json.dumps(ROWS, indent=2),
    ],
)
def test_lines_and_arrays(read, text):
    assert read(text, "data") == TABLE


def test_keys_and_types_that_appear_late(read, small_batches):
    text = '{"a": 1}\n' * 100 + '{"a": "n/a", "b": "x"}\n{"a": "2.5"}\n'
    assert read(text, "t.jsonl") == {"a": [1] * 100 + [None, 2.5], "b": [None] * 100 + ["x", None]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": ', "row 2 is not valid JSON"),
        ("7", "row 2 is not a JSON object"),
        ('{"a": 1, "a": 2}', "'a' is there twice"),
    ],
)
def test_a_bad_line_is_named(read, line, cause):
    with pytest.raises(HedgerowError, match=cause):
        read('{"a": 1}\n' + line, "t.jsonl")


def test_a_list_is_one_cell_of_text(read):
    assert read('{"tags": ["a", "b"]}\n{"tags": []}\n', "t.jsonl") == {"tags": ['["a", "b"]', "[]"]}
