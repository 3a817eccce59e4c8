import datetime
import re
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError

from hedgerow import ForestClassifier, HedgerowError, Rules, RuleTreeClassifier

TABLE = pa.table(
    {
        "age": [20, 30, 40, 50, 60, 70] * 10 + [45] * 30,
        "plan": ["basic"] * 60 + ["gold"] * 20 + [None] * 10,
    }
)
LABELS = ["stay", "stay", "go", "go", "stay", "stay"] * 10 + ["stay"] * 19 + ["go"] + ["ask"] * 10


@pytest.fixture(scope="module")
def rules():
    return Rules(RuleTreeClassifier(max_depth=3).fit(TABLE, LABELS))


def test_the_indented_tree(rules):
    assert str(rules).splitlines() == [
        "plan = 'basic'",
        "|   age <= 35: stay (100% of 20 rows)",
        "|   age > 35 (or missing)",
        "|   |   age <= 55 (or missing): go (100% of 20 rows)",
        "|   |   age > 55: stay (100% of 20 rows)",
        "plan = 'gold': stay (95% of 20 rows)",
        "plan is missing: ask (100% of 10 rows)",
        "",
        "Figures are of the training rows. Rare and unseen levels count as missing.",
    ]
    assert rules.text(max_depth=1).splitlines()[0] == "plan = 'basic': 3 leaves, 60 rows"


def test_if_then_rules_join_the_tests_of_a_column(rules):
    assert (
        "  IF plan = 'basic'\n AND 35 < age <= 55 (or missing)\n"
        "THEN go  (support 22.2%, 20 rows; confidence 100%)"
    ) in rules.if_then()
    assert (("plan = 'gold'",), "stay", 20, 20 / 90, 0.95) in list(rules)
    assert len(rules) == 5 and list(rules)[-1].label == "ask"


def test_rules_measured_on_other_rows(rules):
    others = pa.table({"plan": ["gold"] * 3 + ["new"], "age": [1, 2, 3, 4]})
    measured = rules.measured_on(others, ["stay", "go", "go", "ask"])
    assert [rule[2:] for rule in measured][:3] == [(3, 0.75, 1 / 3), (1, 0.25, 1), (0, 0, None)]
    assert "of the rows given" in measured.if_then() and "training" in rules.if_then()
    with pytest.raises(HedgerowError, match="4 rows and y has 1"):
        rules.measured_on(others, ["go"])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_printed_rules_give_what_predict_gives(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)).astype(dtype)
    y = (X.sum(axis=1) * 2).astype(int) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    model = RuleTreeClassifier.as_published().fit(X, y)
    edges = model.forest_.bins.edges.astype(dtype)
    rows = rng.choice(
        [*edges, *np.nextafter(edges, 9), *np.nextafter(edges, -9), *[np.nan] * 40], (5000, 3)
    ).astype(dtype)

    def holds(condition):
        low, column, test, or_missing = re.fullmatch(
            r"(?:(\S+) < )?x(\d) (.+?)( \(or missing\))?", condition
        ).groups()
        values, (sign, _, bound) = rows[:, int(column)], test.partition(" ")
        if sign == "is":
            return np.isnan(values) == (bound == "missing")
        inside = values <= float(bound) if sign == "<=" else values > float(bound)
        return inside & (values > float(low or "-inf")) | np.isnan(values) & bool(or_missing)

    rules = list(Rules(model))
    met = np.array([np.all([holds(condition) for condition in rule.conditions], axis=0) for rule in rules])
    assert len(rules) > 50 and np.all(met.sum(axis=0) == 1)
    assert [rules[rule].label for rule in met.argmax(axis=0)] == model.predict(rows).tolist()


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ([False, True], "x is true"),
        ([0.123456789, 0.3791], "x > 0.3"),
        ([2**60, 2**60 + 1], f"x > {2**60}"),
        ([datetime.date(2024, 2, 28), datetime.date(2024, 3, 1)], "x > 2024-02-29"),
        (
            [datetime.datetime(2024, 2, 1, 8, 10), datetime.datetime(2024, 2, 1, 9, 3)],
            "x > 2024-02-01 09:00:00",
        ),
        ([datetime.time(8, 10, 5), datetime.time(8, 11, 7)], "x > 08:11:00"),
        ([datetime.timedelta(minutes=-70), datetime.timedelta(minutes=-50)], "x > -1:00:00"),
        ([None, 1.5], "x is not missing"),
    ],
)
def test_thresholds_are_in_the_columns_units(values, condition):
    rules = Rules(RuleTreeClassifier().fit(pa.table({"x": values * 5}), [0, 1] * 5))
    assert [rule.conditions for rule in rules if rule.label == 1] == [(condition,)]


def test_names_stay_text_in_the_picture_and_the_terminal():
    name, levels, labels = "<b>&\x1b[31m", ["<script>", "红\x00色"], ["</svg>", "two\nlines"]
    rules = Rules(RuleTreeClassifier().fit(pa.table({name: levels * 5}), labels * 5))
    picture = ElementTree.fromstring(rules.svg())
    assert {element.tag.rpartition("}")[2] for element in picture.iter()} == {
        "svg",
        "rect",
        "text",
        "g",
        "title",
        "path",
    }
    assert "</svg> (100% of 5 rows)" in list(picture.itertext())
    assert rules.text().splitlines()[1] == r"'<b>&\x1b[31m' = '红\x00色': 'two\nlines' (100% of 5 rows)"


def test_the_picture_of_a_large_tree_fits_a_page_unless_asked():
    rng = np.random.default_rng(0)
    rules = Rules(RuleTreeClassifier.as_published().fit(rng.random((2000, 2)), rng.integers(26, size=2000)))
    top, whole = (ElementTree.fromstring(rules.svg(depth)) for depth in (None, 1000))
    assert int(top.get("height")) < 2500 < 40 * len(rules) < int(whole.get("height"))
    assert "other classes" in list(top.itertext())


def test_a_tree_of_one_leaf():
    rules = Rules(RuleTreeClassifier().fit([[1]] * 4, ["a", "a", "a", "b"]))
    assert rules.text().startswith("all rows: a (75% of 4 rows)")
    assert rules.if_then().startswith("  IF true\nTHEN a") and "all rows" in rules.svg()
    assert [rule.confidence for rule in rules.measured_on([[2]], ["b"])] == [0]


def test_only_a_fitted_tree_has_rules():
    with pytest.raises(HedgerowError, match="--method tree"):
        Rules(ForestClassifier())
    with pytest.raises(NotFittedError):
        Rules(RuleTreeClassifier())
