import pytest


def test_marks_are_missing_but_words_are_levels(column):
    assert column(["red", "?", "NA", " n/a", "None", "unknown", "-"]) == [
        "red",
        None,
        None,
        None,
        "None",
        "unknown",
        "-",
    ]


def test_na_among_two_letter_codes_is_a_level(column, small_batches):
    cells = ["NA"] * 100 + ["EU", "AS"]
    assert column([*cells, "?"]) == [*cells, None]


def test_yes_and_no_stay_as_typed_and_true_is_a_boolean(column):
    assert column(["Yes", "No"]) == ["Yes", "No"]
    assert column(["TRUE", "false", ""]) == [True, False, None]


def test_retypings_join_the_usual_spelling_unless_told(column):
    cells = ["owns", "owns", "OWNS", "owns.", "rents"]
    with pytest.warns(match="'OWNS' counts as 'owns'"):
        assert column(cells) == ["owns"] * 4 + ["rents"]
    assert column(cells, types={"x": "category"}) == cells


def test_case_tells_short_codes_apart(column):
    assert column(["AA", "Aa", "aa", "mW", "MW"]) == ["AA", "Aa", "aa", "mW", "MW"]
