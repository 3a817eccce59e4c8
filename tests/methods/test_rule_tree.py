import io
from math import ceil, log, log2

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import Rules, RuleTreeClassifier

QUINLAN_1986 = """outlook temperature humidity wind play
sunny hot high weak no
sunny hot high strong no
overcast hot high weak yes
rain mild high weak yes
rain cool normal weak yes
rain cool normal strong no
overcast cool normal strong yes
sunny mild high weak no
sunny cool normal weak yes
rain mild normal weak yes
sunny mild normal strong yes
overcast mild high strong yes
overcast hot normal weak yes
rain mild high strong no"""
WEATHER = pd.read_csv(io.StringIO(QUINLAN_1986), sep=" ")


def conditions(model):
    return {rule.conditions: rule.label for rule in Rules(model)}


def root_column(model):
    return Rules(model).text().split()[0]


@parametrize_with_checks([RuleTreeClassifier(), RuleTreeClassifier.as_published(criterion="similarity")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [RuleTreeClassifier(), RuleTreeClassifier.as_published()])
def test_the_weather_table_gives_quinlans_tree(model):
    assert conditions(model.fit(WEATHER.drop(columns="play"), WEATHER.play)) == {
        ("outlook = 'overcast'",): "yes",
        ("outlook = 'rain' (or missing)", "wind = 'weak' (or missing)"): "yes",
        ("outlook = 'rain' (or missing)", "wind = 'strong'"): "no",
        ("outlook = 'sunny'", "humidity = 'high' (or missing)"): "no",
        ("outlook = 'sunny'", "humidity = 'normal'"): "yes",
    }


@pytest.mark.parametrize(("criterion", "column"), [("gain_ratio", "outlook"), ("similarity", "humidity")])
def test_neither_a_constant_nor_a_column_of_nearly_unique_values_wins(criterion, column):
    X = WEATHER.drop(columns="play").assign(constant="same", serial=list("aabcdefghijklm"))
    model = RuleTreeClassifier.as_published(criterion=criterion, confidence=None).fit(X, WEATHER.play)
    assert root_column(model) == column


@pytest.mark.parametrize(("min_rows", "threshold"), [(1, 84), (2, 70)])
def test_the_cut_of_the_temperatures(min_rows, threshold):
    X = np.array([[64, 65, 68, 69, 70, 71, 72, 72, 75, 75, 80, 81, 83, 85]]).T
    model = RuleTreeClassifier.as_published(min_samples_leaf=min_rows, max_depth=1, confidence=None)
    assert model.fit(X, [1, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0, 1, 1, 0]).forest_.bins.edges.tolist() == [threshold]


class Oracle:
    """The method row by row, for columns with few enough values to have a bin each."""

    def __init__(self, X, y, model):
        self.X, self.y, self.model, self.n_classes = X, y, model, y.max() + 1

    def counts(self, rows):
        return np.bincount(self.y[rows], minlength=self.n_classes)

    def cut(self, values, rows):
        least = self.model.min_samples_leaf
        if self.model.split_penalty:
            least = max(least, ceil(min(len(rows) / (10 * self.n_classes), 25)))
        gaps, distinct = np.isnan(values), np.unique(values[~np.isnan(values)])
        tests = [gaps | (values <= value) for value in [-np.inf, *distinct]]
        tests += [values <= value for value in distinct[:-1]]
        ways = [[rows[test], rows[~test]] for test in tests if least <= test.sum() <= len(rows) - least]
        purities = [sum((self.counts(side) ** 2).sum() / len(side) for side in way) for way in ways]
        best = [way for way, purity in zip(ways, purities, strict=True) if purity > max(purities) - 1e-9]
        return best[0] if best else [], log2(max(len(distinct) + gaps.any() - 1, 1))

    def fork(self, values, rows):
        groups = [rows[values == level] for level in sorted(set(values))]
        heaviest = max(groups, key=len)
        ways = [
            group for group in groups if len(group) >= self.model.min_samples_leaf and group is not heaviest
        ]
        ways.append(np.setdiff1d(rows, np.concatenate([rows[:0], *ways])))
        n_filled = sum(np.count_nonzero(self.counts(way)) for way in ways)
        return ways, max(n_filled - len(ways) - 2 * (np.count_nonzero(self.counts(rows)) - 1), 0) / log(4)

    def leaves(self, rows):
        offers = []
        for name in self.X:
            is_text = not pd.api.types.is_numeric_dtype(self.X[name])
            values = (self.X[name].fillna("") if is_text else self.X[name]).to_numpy()[rows]
            ways, bits = (self.fork if is_text else self.cut)(values, rows)
            if len(ways) < 2:
                continue
            table = np.array([self.counts(way) for way in ways])
            sizes, classes = table.sum(axis=1), table.sum(axis=0)
            gain = stats.entropy(classes, base=2) - sizes @ stats.entropy(table, base=2, axis=1) / len(rows)
            gain -= bits / len(rows) * self.model.split_penalty
            similarity = (table**2).sum() / np.sqrt((sizes**2).sum() * (classes**2).sum())
            score = (
                similarity if self.model.criterion == "similarity" else gain / stats.entropy(sizes, base=2)
            )
            offers += [(gain, score, ways)] * bool(gain > 1e-9)
        if not offers:
            return [rows]
        mean = np.mean([gain for gain, *_ in offers])
        _, _, ways = max(
            (offer for offer in offers if offer[0] >= mean - 1e-9), key=lambda offer: round(offer[1], 9)
        )
        below = [leaf for way in ways for leaf in self.leaves(way)]
        is_pruned = self.model.confidence and self.cost(rows) <= sum(map(self.cost, below))
        return [rows] if is_pruned else below

    def cost(self, rows):
        errors = len(rows) - self.counts(rows).max()
        return len(rows) * stats.beta.ppf(1 - self.model.confidence, errors + 1, len(rows) - errors)


@pytest.mark.parametrize("seed", range(16))
def test_the_tree_is_that_of_a_slow_oracle(seed):
    rng, n_rows = np.random.default_rng(seed), 220
    X = pd.DataFrame(
        {
            "fine": rng.normal(size=n_rows).round(1),
            "gaps": np.where(rng.random(n_rows) < 0.2, np.nan, rng.integers(9, size=n_rows)),
            "flag": rng.integers(2, size=n_rows) * 1.0,
            "kind": rng.choice(["a", "b", "c", None], n_rows),
            "many": rng.choice(list("pqrstuvwx"), n_rows),
        }
    )
    signal = (
        X.fine
        + X.gaps.fillna(9) / 4
        + (X.kind == "b")
        + X.many.isin(list("pqr"))
        + rng.normal(size=n_rows) / 3
    )
    y = np.floor(signal.to_numpy() / 1.3).astype(int) % (2 + seed % 3)
    model = RuleTreeClassifier(
        criterion=("gain_ratio", "similarity")[seed % 2],
        split_penalty=seed & 2 > 0,
        confidence=0.25 if seed & 4 else None,
        min_samples_leaf=(1, 2, 5)[seed % 3],
        boundary_points=seed % 3 == 0 and not seed & 2,
    ).fit(X, y)
    oracle, expected = Oracle(X, y, model), np.empty((n_rows, y.max() + 1))
    leaves = oracle.leaves(np.arange(n_rows))
    for rows in leaves:
        expected[rows] = oracle.counts(rows) / len(rows)
    assert model.n_leaves_ == len(leaves) > 2
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-8)


def noisy(n_rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).round(1)
    return X, (X[:, 0] + X[:, 1] ** 2 + rng.normal(size=n_rows) > 1).astype(int)


def test_boundary_points_change_no_tree_without_a_least_leaf_size():
    models = [RuleTreeClassifier.as_published(min_samples_leaf=1, boundary_points=on) for on in (True, False)]
    first, second = (Rules(model.fit(*noisy())).text() for model in models)
    assert first == second and first.count("\n") > 50


def test_noise_gives_a_single_leaf():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=5000), "code": rng.integers(500, size=5000).astype(str)})
    assert RuleTreeClassifier().fit(X, rng.random(5000) < 0.3).n_leaves_ == 1


def test_whole_weights_are_repeats_and_others_have_no_scale():
    (X, y), weights = noisy(), np.random.default_rng(1).integers(4, size=1500)
    repeated = RuleTreeClassifier().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert Rules(RuleTreeClassifier().fit(X, y, weights)).text() == Rules(repeated).text()
    shares = RuleTreeClassifier().fit(X, y, np.full(1500, 1 / 1500))
    assert conditions(shares) == conditions(RuleTreeClassifier().fit(X, y))


def test_balanced_classes_find_more_of_the_rare_one():
    (X, y), (X_new, y_new) = noisy(6000), noisy(seed=1)
    keep = (y == 0) | (np.arange(6000) % 12 == 0)
    plain, balanced = (
        RuleTreeClassifier(class_weight=setting, min_samples_leaf=0.02)
        .fit(X[keep], y[keep])
        .predict(X_new[y_new == 1])
        .mean()
        for setting in (None, "balanced")
    )
    assert balanced > plain + 0.3


@pytest.mark.parametrize(
    "column",
    [
        [1.0, np.nan] * 20,
        ["a", None] * 20,
        1_700_000_000 + np.arange(40) % 2,
        np.array([1e258, np.inf] * 20),
        np.datetime64("2024-05-01T00:00:00.000") + np.arange(40) % 2,
    ],
)
def test_gaps_and_close_or_extreme_values_are_told_apart(column):
    X, y = pd.DataFrame({"x": column}), np.arange(40) % 2
    assert RuleTreeClassifier().fit(X, y).score(X, y) == 1


def test_a_rare_class_in_the_tail_is_found():
    X = np.random.default_rng(0).lognormal(size=(100_000, 1))
    y = X[:, 0] > np.sort(X[:, 0])[-51]
    assert RuleTreeClassifier().fit(X, y).predict(X[y]).mean() >= 0.9


def test_a_level_new_to_a_fork_follows_its_heaviest_branch():
    X = pd.DataFrame({"colour": ["red"] * 10 + ["green"] * 30 + ["blue"] * 10 + ["pink"]})
    model = RuleTreeClassifier().fit(X, X.colour.str[0])
    assert model.predict(pd.DataFrame({"colour": ["red", "pink", "zzz", None]})).tolist() == list("rggg")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_5000_levels_that_decide_the_class(n_classes):
    rng = np.random.default_rng(0)
    levels = rng.integers(5000, size=100_000)
    X, y = pd.DataFrame({"level": levels.astype(str)}), rng.integers(n_classes, size=5000)[levels]
    model = RuleTreeClassifier().fit(X[:90_000], y[:90_000])
    assert model.score(X[90_000:], y[90_000:]) > 0.98 and model.n_leaves_ < 10


def test_a_hundred_levels_that_are_each_a_class():
    X = pd.DataFrame({"level": np.arange(1000) % 100}).astype(str)
    assert RuleTreeClassifier().fit(X, X.level).score(X, X.level) == 1


def test_a_chain_of_200_splits_needs_no_recursion():
    X, y = np.arange(200)[:, None], np.arange(200) % 2
    model = RuleTreeClassifier.as_published(min_samples_leaf=1, confidence=None).fit(X, y)
    assert model.score(X, y) == 1 and len(Rules(model)) == 200


def test_a_multiway_split_is_one_level_of_depth():
    model = RuleTreeClassifier(max_depth=1, confidence=None).fit(WEATHER.drop(columns="play"), WEATHER.play)
    assert model.n_leaves_ == 3
    assert model.feature_importances_.tolist() == [1, 0, 0, 0]


def test_a_sparse_matrix_gives_the_dense_ones_tree():
    rng = np.random.default_rng(0)
    X = rng.integers(-2, 4, (3000, 120)) * (rng.random((3000, 120)) < np.linspace(0.1, 0.002, 120))
    X = X[:, np.argsort(-np.count_nonzero(X, axis=0), kind="stable")].astype(float)  # ties go to the first
    y = (X[:, ::4].sum(axis=1) > 0) ^ (rng.random(3000) < 0.02)
    dense, compressed = (RuleTreeClassifier().fit(form, y) for form in (X, sparse.csr_array(X)))
    assert dense.n_leaves_ > 20 and conditions(compressed) == conditions(dense)
