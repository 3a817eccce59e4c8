import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.text.spelling import PLAIN, Spelling, from_note, to_note


def test_a_note_comes_back_and_a_plain_one_is_empty():
    spelling = Spelling(",", ";", "€", ("-999",), 15)
    assert from_note(to_note(spelling)) == spelling
    assert (to_note(PLAIN), from_note("")) == ("", PLAIN)


@pytest.mark.parametrize(
    "note",
    [
        "{",
        "[]",
        "7",
        '{"style":"x"}',
        '{"width":"3"}',
        '{"unit":"\\\\E("}',
        '{"missing":[1]}',
        '{"other":1}',
        '{"first_index":9}',
    ],
)
def test_a_damaged_note_is_refused(note):
    with pytest.raises(HedgerowError, match="damaged"):
        from_note(note)
