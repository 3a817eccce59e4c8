from hedgerow.table.names import find_names, listed, suggestion


def test_an_exact_name_wins_and_a_loose_one_must_be_alone():
    assert find_names(["a", "A", "home_town"], ["A", " Home  Town", "a"]) == [2, 0, 1]
    assert find_names(["ab"], ["AB", "Ab"]) == [-1]
    assert find_names(["a", "A"], ["A"]) == [-1, 0]


def test_a_near_name_is_suggested_or_a_few_are_listed():
    assert suggestion("incme", ["age", "Income"]) == "Did you mean 'Income'?"
    assert suggestion("zzz", ["age", "Income"]) == "The columns are 'age', 'Income'."
    assert listed(range(10)) == "0, 1, 2, 3, 4, 5, 6, 7 and 2 more"
