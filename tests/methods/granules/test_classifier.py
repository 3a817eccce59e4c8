import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import ForestClassifier, GranuleClassifier, HedgerowError, load, save, tolerance_entropy
from hedgerow.engine.tree import fields_of
from hedgerow.methods.base import TrainingSet
from hedgerow.methods.granules import classifier, passes
from hedgerow.methods.granules.learners import learner_proba


def default(member="forest", **changes):
    return GranuleClassifier(
        member, **{"n_estimators": 24, "min_samples_leaf": 1, "random_state": 0, **changes}
    )


def published(**changes):
    return GranuleClassifier.as_published(
        **{"n_estimators": 24, "max_members": 8, "random_state": 0, **changes}
    )


def foreign(**changes):
    return default(LogisticRegression(), **{"max_members": 8, **changes})


every_kind = pytest.mark.parametrize("make", [default, published, foreign])


def sensors(n_rows=400, gaps=0.1, seed=0):
    """`main` gives the class away, `backup` nearly does, and `site` and `noise` have gaps."""
    rng = np.random.default_rng(seed)
    main = rng.standard_normal(n_rows)
    X = pd.DataFrame(
        {
            "site": pd.Series(rng.choice(["north", "south", "east"], n_rows)).mask(rng.random(n_rows) < gaps),
            "main": main,
            "backup": main + 0.4 * rng.standard_normal(n_rows),
            "noise": np.where(rng.random(n_rows) < gaps, np.nan, rng.random(n_rows)),
        }
    )
    return X, np.where(main > 0.4, "high", "low")


def assert_sound(proba):
    assert np.all(proba >= 0)
    np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-6)


def columns_tested(forest):
    fields = fields_of(forest.nodes)
    return set(forest.bins.columns[fields.feature[~fields.is_leaf]].tolist())


@parametrize_with_checks(
    [
        GranuleClassifier(n_estimators=8, min_samples_leaf=1, n_jobs=1),
        GranuleClassifier.as_published(n_estimators=4, n_jobs=1),
    ],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{form}_data": "weights equal repeats on average only"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_golden_granules_and_weights(papers_table, monkeypatch):
    monkeypatch.setattr(passes.Scored, "_accuracy", lambda *_: 1.0)
    X, y = papers_table
    model = default(min_rows=1, radius=0.15 / X.a4.std(ddof=0)).fit(X, y)
    found = {
        g.missing: (g.own_rows, g.rows, round(g.entropy * 36, 9), round(g.weight * 256, 9))
        for g in model.granules_
    }
    assert found == {
        (): (3, 3, 22, 66),
        ("a4",): (1, 4, 14, 56),
        ("a2", "a3"): (1, 4, 16, 64),
        ("a3", "a4"): (1, 5, 14, 70),
    }
    model = published(radius=model.radius).fit(X, y)
    assert [round(granule.entropy * 9, 9) for granule in model.granules_] == [6, 2, 2, 2]
    assert np.isnan(model.members_proba(X.assign(a1=np.nan))).all()


@every_kind
def test_weights_follow_equation_8_and_the_public_entropy(make):
    X, y = sensors()
    granules = make(entropy_rows="all").fit(X, y).granules_
    assert {granule.missing for granule in granules} == {(), ("site",), ("noise",), ("site", "noise")}
    merits = np.array([g.accuracy * g.rows * tolerance_entropy(X, y, g.missing) for g in granules])
    np.testing.assert_allclose([granule.weight for granule in granules], merits / merits.sum())
    for granule in granules:
        assert granule.rows == len(X.drop(columns=list(granule.missing)).dropna())
        assert granule.accuracy > 0.9


@every_kind
def test_the_vote_equals_a_loop_over_rows_and_members(make, monkeypatch):
    monkeypatch.setattr(classifier, "_CELLS_PER_BATCH", 0)
    model = make(n_spares=0).fit(*sensors())
    (ensemble,), X = model.ensembles_, sensors(300, seed=1)[0]
    X = X.mask(np.random.default_rng(0).random(X.shape) < [0.3, 0.2, 0, 0.3])
    found, values = model.predict_proba(X), model.schema_.values(X)
    for row in range(0, len(X), 3):
        one, lacking = values.take(np.array([row])), set(np.flatnonzero(X.iloc[row].isna()))
        voters = [member for member in ensemble.members if lacking <= set(member.missing)]
        votes = [learner_proba(member.learner, one, 1)[0] for member in voters]
        votes = [np.eye(2)[vote.argmax()] for vote in votes] if model.voting == "hard" else votes
        weights = [member.weight for member in voters] + [ensemble.fallback_weight if voters else 1]
        expected = np.average([*votes, learner_proba(ensemble.fallback, one, 1)[0]], axis=0, weights=weights)
        np.testing.assert_allclose(found[row], expected, atol=1e-6)


def test_a_member_learns_from_its_own_rows_and_columns_only():
    X, y = sensors(gaps=0.3)
    y = np.where(X.noise.isna(), "odd", y)
    model = default().fit(X, y)
    for member in model.ensembles_[0].members:
        assert columns_tested(member.learner) == set(range(4)) - set(member.missing)
        assert (2 in member.learner.tallies >> 32) == (3 in member.missing)


@every_kind
def test_no_complete_row_and_patterns_never_seen(make):
    X, y = sensors(gaps=0)
    X.loc[::2, "site"], X.loc[1::2, "noise"] = None, np.nan
    model = make().fit(X, y)
    assert {granule.missing for granule in model.granules_} == {("site",), ("noise",)}
    assert all(granule.entropy > 0 for granule in model.granules_)
    X, y = sensors(gaps=0.5, seed=1)
    assert np.isnan(model.members_proba(X)[:, 0]).tolist() == (X.site.isna() & X.noise.isna()).tolist()
    assert model.score(X, y) > 0.93


@every_kind
def test_thousands_of_patterns(make):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3500)
    X = np.where(rng.random((3500, 70)) < 0.03, np.nan, rng.standard_normal((3500, 70)) + y[:, None])
    model = make(max_members=5).fit(X[:3000], y[:3000])
    assert len(np.unique(np.isnan(X), axis=0)) > 2000
    assert len(model.granules_) == 5
    assert model.score(X[3000:], y[3000:]) > 0.97


@every_kind
def test_a_granule_of_one_class_votes_for_it(make):
    X, y = sensors(gaps=0)
    X.loc[y == "high", "noise"], X.loc[y == "low", "site"] = np.nan, None
    model = make().fit(X, y)
    assert [granule.accuracy for granule in model.granules_] == [1, 1]
    np.testing.assert_array_equal(model.members_proba(X), y[:, None] == model.classes_)


@every_kind
def test_classes_line_up_when_a_granule_lacks_one(make):
    y = np.arange(300) % 4
    X = np.column_stack([np.eye(4)[y], np.where(y == 1, np.nan, np.arange(300) % 7)])
    model = make().fit(X, y)
    assert model.members_proba(X).argmax(axis=1).tolist() == y.tolist()


@every_kind
def test_an_empty_row_gets_the_classes_shares_and_an_empty_column_changes_nothing(make):
    X, y = sensors()
    model = make().fit(X.assign(empty=np.nan, same=1), y)
    assert {name for granule in model.granules_ for name in granule.missing} == {"site", "noise"}
    plain = make().fit(X, y).members_proba(X)
    np.testing.assert_array_equal(
        np.isnan(model.members_proba(X.assign(empty=3, same=None))), np.isnan(plain)
    )
    nothing = {name: [None] for name in model.feature_names_in_}
    np.testing.assert_allclose(model.predict_proba(nothing), [[np.mean(y == "high"), np.mean(y == "low")]])


@every_kind
@pytest.mark.parametrize(
    ("X", "y", "expected"),
    [
        ([[np.nan]] * 3, [0, 1, 1], [1, 1, 1]),
        ([[1.0]] * 40 + [[np.nan]] * 20, [0] * 40 + [1] * 20, [0] * 40 + [1] * 20),
        ([[1.0, np.nan]], [7], [7]),
        ([[-np.inf], [1e300]] * 40, [0, 1] * 40, [0, 1] * 40),
    ],
    ids=["all empty", "only gaps differ", "one row", "extreme values"],
)
def test_degenerate_tables(make, X, y, expected):
    model = make(may_go_missing=0).fit(X, y)
    assert_sound(model.predict_proba(X))
    assert model.predict(X).tolist() == expected


def test_zero_entropy_leaves_a_member_its_vote():
    X, y = sensors(gaps=0)
    X["tell"] = pd.Series(y).mask(np.arange(len(y)) % 5 == 0)
    model = published().fit(X, y)
    assert [(granule.entropy == 0, granule.weight > 0) for granule in model.granules_] == [
        (False, True),
        (True, True),
    ]
    assert np.mean(model.labels_of(model.members_proba(X.assign(tell=None))) == y) > 0.93


@pytest.mark.parametrize("make", [default, foreign])
def test_gaps_that_carry_the_signal(make):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((900, 3)), rng.random(900) < 0.3
    X[y, 0] = np.nan
    model = make().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.99
    assert np.mean(model.labels_of(model.members_proba(X[600:])) == y[600:]) < 0.85


@every_kind
def test_listed_accuracies_are_near_chance_on_noise(make):
    X, _ = sensors(1000)
    granules = make().fit(X, np.arange(1000) % 2).granules_
    assert all(0.42 < granule.accuracy < 0.58 for granule in granules)


@pytest.mark.parametrize(
    "model",
    [
        default(),
        default(may_go_missing=["Main"], n_spares=0),
        published(may_go_missing="main"),
        foreign(may_go_missing=[1]),
    ],
)
def test_a_lost_column_costs_no_more_than_never_having_had_it(model):
    (X, y), (X_test, y_test) = sensors(), sensors(1000, seed=1)
    X_test["main"] = np.nan
    without = ForestClassifier(24, random_state=0).fit(X.drop(columns="main"), y).score(X_test, y_test)
    assert model.fit(X, y).score(X_test, y_test) > without - 0.02
    assert default(n_spares=0).fit(X, y).score(X_test, y_test) < without - 0.08


def test_a_few_gaps_in_training_cost_a_column_its_spare_only_if_they_tell_the_class():
    X, y = sensors()
    model = default().fit(X.assign(main=X.main.mask(X.index < 8)), y)
    assert ("main",) in model.spares_
    assert not np.isnan(model.members_proba(X.dropna().assign(main=np.nan))).any()
    telling = X.assign(main=X.main.mask((y == "high") & (X.index < 40)))
    assert ("main",) not in default().fit(telling, y).spares_


def test_spares_leave_other_rows_alone_and_named_columns_may_be_absent(tmp_path):
    X, y = sensors()
    save(default(may_go_missing=X.columns[:2]).fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.spares_ == [("site",), ("main",), ("site", "main")]
    for ensemble in model.ensembles_:
        for forest in (ensemble.fallback, *(member.learner for member in ensemble.members)):
            assert not columns_tested(forest) & set(ensemble.lost)
    whole = X.dropna(subset="site")
    np.testing.assert_array_equal(
        model.predict_proba(whole), default(n_spares=0).fit(X, y).predict_proba(whole)
    )
    assert not np.isnan(model.members_proba(X[["noise", "backup"]])).any()
    np.testing.assert_array_equal(
        model.predict_proba(X[["noise", "backup"]]), model.predict_proba(X.assign(site=None, main=np.nan))
    )
    with pytest.raises(HedgerowError, match="lacks the column 'backup'"):
        model.predict(X.drop(columns="backup"))


def test_threads_a_shared_training_set_and_sparse_input_change_no_answer():
    X, y = sensors()
    data = TrainingSet.of(X, y, None, 2)
    expected = default(n_jobs=1, min_samples_leaf="auto").fit(X, y).predict_proba(X)
    shared = default(min_samples_leaf="auto", may_go_missing="main").fit_prepared(data)
    np.testing.assert_array_equal(shared.predict_proba(X), expected)
    assert not data.schema.optional

    cells = X.drop(columns="site").to_numpy().clip(min=0)
    for form in (sparse.csr_array, sparse.csc_array):
        model = default().fit(form(cells), y)
        assert [granule.missing for granule in model.granules_] == [(), ("x2",)]
        assert 2 not in columns_tested(model.ensembles_[0].members[1].learner)
        np.testing.assert_array_equal(model.predict_proba(form(cells)), model.predict_proba(cells))


def test_scoring_a_sample_gives_those_rows_their_own_out_of_bag_answers(monkeypatch):
    X, y = sensors()
    data, weights = TrainingSet.of(X, y, None, 1), np.linspace(0.1, 9, len(y))

    def trial():
        found = passes.Passes(data, weights, passes.Learning("forest", 20, passes.Shape(1)), seed=0)
        trained = found.train(np.array([0]), seed=1)
        return dict(zip(found.trial_rows[trained.trial_places], trained.trial_proba, strict=True))

    everything = trial()
    monkeypatch.setattr(passes, "MAX_SCORED_ROWS", 50)
    sample = trial()
    assert 35 < len(sample) < 50
    np.testing.assert_array_equal(list(sample.values()), [everything[row] for row in sample])


def test_leaves_are_larger_on_a_noisy_table_than_on_a_clean_one():
    X, y = sensors(5000)
    noisy = np.where(np.random.default_rng(0).random(5000) < 0.5, y, y[::-1])
    auto, full = (default(min_samples_leaf=leaf).fit(X, noisy).ensembles_[0].fallback for leaf in ("auto", 1))
    assert auto.n_nodes < full.n_nodes / 2
    rare = X.main.rank() <= 12
    assert default(min_samples_leaf="auto").fit(X, rare).predict(X)[rare].all()


@every_kind
def test_weights_move_the_answers(make):
    X, y = sensors()
    X = X[["site", "noise"]]
    assert np.mean(make(min_samples_leaf=20).fit(X, y).predict(X) == "high") < 0.1
    assert np.mean(make(min_samples_leaf=20, class_weight={"high": 9.5}).fit(X, y).predict(X) == "high") > 0.9
    assert set(make(class_weight={"low": 0}).fit(X, y).predict(X)) == {"high"}


@pytest.mark.parametrize(
    "member", [LinearSVC(), KNeighborsClassifier(), make_pipeline(DecisionTreeClassifier(max_features=1))]
)
def test_any_classifier_can_be_the_member(member, tmp_path):
    X, y = sensors()
    model = default(member).fit(X, y)
    assert np.mean(model.labels_of(model.members_proba(X)) == y) > 0.9
    for same in (default(member).fit(X, y), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict_proba(X), model.predict_proba(X))
    with pytest.raises(HedgerowError, match="holds no code"):
        save(model, tmp_path / "model")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (default(may_go_missing=["mian"]), "Did you mean 'main'"),
        (default(may_go_missing=[9]), "position from 0 to 3"),
        (default(LinearRegression()), "Pass a classifier"),
        (default(KNeighborsClassifier(), class_weight="balanced"), "takes no sample_weight"),
        (default(KNeighborsClassifier(250)), "rows that may lack nothing.*raise min_rows"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(HedgerowError, match=message):
        model.fit(*sensors())
