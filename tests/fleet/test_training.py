import datetime
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.metrics import cohen_kappa_score, log_loss

import hedgerow
from hedgerow.engine.bagging import make_bag
from hedgerow.engine.levelwise.rule_tree import grow_rule_tree
from hedgerow.engine.levelwise.sapling import Counts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.errors import HedgerowError
from hedgerow.fleet.serving.cells import Reader
from hedgerow.fleet.training.coordinator import RowsChanged
from hedgerow.fleet.training.floor import grouped
from hedgerow.fleet.training.holder import Holder, Holding
from hedgerow.store.packing import checksum, pack
from hedgerow.table.binned import BinnedTable
from hedgerow.table.labels import codes_among
from hedgerow.table.options import ReadOptions


def replaced(table, name, cells):
    return table.set_column(table.column_names.index(name), name, pa.array(cells))


def digest(model):
    return checksum(pack(model.to_state()["fitted"]))


def pooled_tree(sites, table, target):
    """The local engine's tree on the bins that the sites agreed on."""
    schema, bins, classes = sites.model.schema_, sites.coordinator.bins, sites.model.classes_
    codes = bins.encode(schema.values(table.drop(target)).block(slice(None), bins.columns))
    numeric, levels = codes[: bins.n_numeric].astype(np.uint8), codes[bins.n_numeric :].astype(np.uint32)
    binned = BinnedTable(bins, numeric, levels, numeric.min(axis=1) == 0)
    bag = make_bag(codes_among(classes, table[target]), len(classes), None, None)
    model = hedgerow.RuleTreeClassifier()
    grown = grow_rule_tree(Counts(Shard(binned, bag), bins, len(classes)), model.growth(len(table)), 1)
    model.keep(grown, bins, len(classes))
    return checksum(pack(model._fitted_state()))


@pytest.fixture
def adult(shared_data):
    """Three uneven sites, the last with one class; all their rows; and the test rows."""
    train, test = (hedgerow.read_table(shared_data / f"papers/adult-{x}.csv.gz") for x in ("train", "test"))
    first, second = np.random.default_rng(0).random((2, len(train)))
    site = np.where((train["income"].to_numpy() == "<=50K") & (second < 0.13), 2, first > 0.7)
    return {str(number): train.filter(site == number) for number in range(3)}, train, test


def test_adult_with_a_floor_of_one_gives_the_pooled_tree(wire, adult):
    sites = wire(adult[0], floor=1, suffix="parquet")
    assert digest(sites.train("income")) == pooled_tree(sites, adult[1], "income")
    assert sites.model.n_leaves_ > 100


@pytest.mark.parametrize("method", ["tree", "forest"])
def test_adult_with_the_default_floor_is_nearly_as_good_as_pooled(wire, adult, method):
    tables, train, test = adult
    local = (
        hedgerow.RuleTreeClassifier() if method == "tree" else hedgerow.ForestClassifier(32, random_state=0)
    )
    local.fit(train.drop("income"), train["income"])
    across = wire(tables, suffix="parquet").train("income", method=method, trees=32)
    kappas = [cohen_kappa_score(test["income"].to_pylist(), x.predict(test)) for x in (across, local)]
    assert kappas[0] > kappas[1] - 0.015


def test_the_tree_is_nearly_as_good_however_adult_is_dealt(wire, adult):
    """A few rows of each site lie past some early cut. Were it taken, all would withhold what is below."""
    _, train, test = adult
    local = hedgerow.RuleTreeClassifier().fit(train.drop("income"), train["income"])
    for seed in range(10, 14):
        site = np.digitize(np.random.default_rng(seed).random(len(train)), [0.5, 0.8])
        across = wire({str(n): train.filter(site == n) for n in range(3)}, suffix="parquet").train("income")
        kappas = [cohen_kappa_score(test["income"].to_pylist(), x.predict(test)) for x in (across, local)]
        assert kappas[0] > kappas[1] - 0.015


def test_sites_agree_though_each_lacks_something(wire, readings):
    readings["a"] = readings["a"].filter(pc.equal(readings["a"]["status"], "sound"))
    readings["b"] = replaced(readings["b"], "hours", pa.nulls(600, pa.int64()))
    readings["c"] = replaced(
        readings["c"], "status", ["idle"] * 100 + readings["c"]["status"][100:].to_pylist()
    )
    pooled = pa.concat_tables(readings.values())
    shuffled = readings["c"].select([3, 4, 0, 2, 1])
    readings["c"] = shuffled.rename_columns([name.upper() for name in shuffled.column_names])
    readings["b"] = replaced(readings["b"], "machine", pc.utf8_upper(readings["b"]["machine"]))
    sites = wire(readings, floor=1)
    model = sites.train()
    assert model.classes_.tolist() == ["failing", "idle", "sound"]
    assert sorted(map(str.lower, model.schema_.levels(0))) == ["crane", "lathe", "mill", "press"]
    spelt = {level.lower(): level for level in model.schema_.levels(0)}
    pooled = replaced(pooled, "machine", [spelt[cell] for cell in pooled["machine"].to_pylist()])
    assert digest(model) == pooled_tree(sites, pooled, "status")
    assert model.training_gaps_.gaps[3] == pooled["hours"].null_count


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("classes", [[2, 10], ["007", "7b"]])
def test_dates_large_integers_and_labels_come_through(wire, suffix, classes, tmp_path):
    steps = np.arange(400)
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(int(step) % 40) for step in steps]
    labels = np.array(classes)[((steps % 40 >= 20) & (steps % 7 > 2)).astype(int)]
    table = pa.table({"row_id": steps, "day": days, "serial": 2**60 + steps % 7, "status": labels})
    model = wire({"a": table[:200], "b": table[200:]}, suffix=suffix).train()
    hedgerow.save(model, tmp_path / "model")
    assert hedgerow.load(tmp_path / "model").predict(table.drop("row_id")).tolist() == labels.tolist()


def test_sites_with_different_units_are_refused(wire, readings):
    def weighed(name, unit):
        return readings[name].append_column("load", [[f"{row % 90} {unit}" for row in range(600)]])

    with pytest.raises(HedgerowError, match="Site 'a' holds the column 'load' in 'kg', and 'b' in 'lb'"):
        wire({"a": weighed("a", "kg"), "b": weighed("b", "lb")}).train()


def test_one_sites_marks_for_missing_hold_when_serving(wire, readings):
    sites = wire({**readings, "a": replaced(readings["a"], "hours", readings["a"]["hours"].fill_null(-999))})
    holding = Holding([sites.folder / "a.csv"], ReadOptions(missing=("-999",)), 10, b"a")
    sites.holders["a"] = Holder(holding, lambda sha256: sites.model)
    reader = Reader(sites.train().schema_)
    assert reader.read(3, [-999, 5]).to_pylist() == [None, 5]


def test_a_clash_names_the_site_and_the_column(wire, readings):
    words = replaced(readings["b"], "hours", ["many", "few"] * 300)
    retyped = replaced(readings["b"], "status", pc.utf8_upper(readings["b"]["status"]))
    for odd, message in [
        (words, "Site 'b' holds the column 'hours' as category, which at 'a', 'c' is integer"),
        (readings["b"].drop("hours"), "Site 'b' lacks the column 'hours'"),
        (
            readings["b"].append_column("shift", [[1] * 600]),
            "Site 'a', 'c' lacks the column 'shift', which 'b'",
        ),
        (readings["b"].drop("status"), "b: it has no column 'status'"),
        (readings["b"][:9], "b: it has no class with 10 rows"),
        (retyped, "Site 'b' has the class 'FAILING' in column 'status', where 'a' has 'failing'"),
    ]:
        with pytest.raises(HedgerowError, match=message):
            wire({**readings, "b": odd}).train()
    sites = wire({**readings, "b": readings["b"].drop("hours")})
    assert sites.train(drop=["hours"]).n_features_in_ == 3
    with pytest.raises(HedgerowError, match="No site has a column 'huors'"):
        sites.train(drop=["huors"])


def test_what_is_rare_at_a_site_is_never_sent(wire, readings):
    table = readings["a"]
    table = replaced(table, "machine", ["prototype"] * 9 + table["machine"][9:].to_pylist())
    table = replaced(table, "status", [*table["status"][:-9].to_pylist(), *["exploded"] * 9])
    table = replaced(table, "vibration", np.random.default_rng(0).random(600))
    table = table.append_column("operator", [[f"person {row}" for row in range(600)]])
    sites = wire({"a": table})
    model = sites.train(method="forest", trees=3)
    sent = [array for _, _, answer in sites.answers for array in pack(answer).values()]
    text = b"".join(array.tobytes() for array in sent)
    assert b"lathe" in text
    assert [word for word in (b"prototype", b"exploded", b"person") if word in text] == []
    assert not any(np.isin(table["vibration"].to_numpy(), array).any() for array in sent)
    assert "left out 9 of its rows" in " ".join(sites.coordinator.notes)
    assert len(model.predict(table.drop("operator"))) == 600


def test_no_table_of_counts_is_of_fewer_rows_than_the_floor_or_beside_such(wire, readings):
    """Follows site a's rows down each request's tree, one by one."""
    sites = wire(readings)
    sites.train()
    bins = sites.coordinator.bins
    codes = bins.encode(sites.model.schema_.values(readings["a"]).block(slice(None), bins.columns)).T
    requests = [task["request"] for task in sites.tasks if task["step"] == "count"]
    answers = [answer for name, step, answer in sites.answers if (name, step) == ("a", "count")]
    widths, n_withheld, n_told = np.concatenate([bins.n_edges + 2, bins.n_levels + 1]), 0, 0
    for request, answer in zip(requests[1:], answers[1:], strict=True):
        rows, secret = {0: codes}, {0: False}
        for index, node in enumerate(request["nodes"].tolist()):
            low, span, feature, left = (
                node & 255,
                node >> 8 & 255,
                node >> 16 & (1 << 23) - 1,
                index + (node >> 39),
            )
            if span != 255:
                is_left = (rows[index][:, feature] >= low) & (rows[index][:, feature] <= low + span)
                rows[left], rows[left + 1] = rows[index][is_left], rows[index][~is_left]
                is_small = any(0 < len(rows[child]) < 10 for child in (left, left + 1))
                secret[left] = secret[left + 1] = secret[index] or is_small
        features = np.split(request["features"], np.cumsum(request["n_features"]))
        sizes = [
            n_classes * widths[own].sum()
            for n_classes, own in zip(request["n_classes"], features, strict=False)
        ]
        for node, tables in zip(
            request["asked"].tolist(), np.split(answer["small"], np.cumsum(sizes)), strict=False
        ):
            assert not (secret[node] and tables.any())
            n_withheld, n_told = n_withheld + secret[node], n_told + tables.any()
    assert min(n_withheld, n_told) > 5


@pytest.mark.parametrize("method", ["tree", "forest"])
def test_withholding_does_not_bend_the_probabilities(wire, method):
    """Site b, all of one class, has three rows past the one obvious cut, and withholds all below it."""
    rng = np.random.default_rng(0)
    x, z = rng.integers(2, size=4000), rng.integers(2, size=4000)
    a = {"x": x, "z": z, "status": np.where(x == 1, 1, rng.random(4000) < 0.3 + 0.4 * z).astype(int)}
    b = {"x": [1] * 3 + [0] * 1997, "z": [0, 1] * 1000, "status": [0] * 2000}
    model = wire({"a": a, "b": b}).train(method=method, trees=16)
    shares = model.predict_proba(pa.table({"x": [0, 0], "z": [0, 1]}))[:, 1]
    assert shares.mean() == pytest.approx(0.25, abs=0.07)  # site a alone would say 0.5


@pytest.mark.parametrize("seed", range(20))
def test_groups_hold_the_floor_and_every_finite_value(seed):
    rng = np.random.default_rng(seed)
    column = np.round(rng.exponential(3, rng.integers(12, 5000)) ** 2, rng.integers(-1, 4))
    column[:2] = rng.choice([np.nan, np.inf, -np.inf], 2)
    means, sizes = grouped(column, 10, 64)
    assert sizes.min() >= 10 and sizes.sum() == len(column) - 2 and len(means) < 300
    assert np.all(np.diff(means) > 0)
    assert means @ sizes == pytest.approx(column[2:].sum())
    assert len(grouped(column[:11], 10, 64)[0]) == 0


def test_scores_are_of_held_out_rows(wire, readings):
    sites = wire(readings)
    model = sites.train(method="forest", trees=8, holdout=0.25)
    truth = np.concatenate([np.array(x._classes)[x._held_labels] for x in sites.holders.values()])
    shares = np.vstack([model.predict_proba(holder._held) for holder in sites.holders.values()])
    assert sites.scores["rows"] + model.training_gaps_.n_rows == 1800
    assert sites.scores["rows"] == pytest.approx(450, abs=70)
    assert sites.scores["kappa"] == pytest.approx(cohen_kappa_score(truth, model.labels_of(shares)))
    assert sites.scores["log_loss"] == pytest.approx(log_loss(truth, shares))
    json.dumps(sites.scores, allow_nan=False)


def test_a_site_without_a_column_that_may_go_missing_can_score(wire, readings):
    model = hedgerow.GranuleClassifier(may_go_missing=["hours"], n_estimators=4, random_state=0)
    model.fit(readings["a"].drop("status"), readings["a"]["status"])
    sites = wire({name: readings[name].drop("hours") for name in "bc"})
    sites.train(holdout=0.25)
    sites.model = model
    assert sites.coordinator.score("", 2)["kappa"] > 0.2


def test_copies_of_rows_do_not_flatter_a_score(wire):
    rng = np.random.default_rng(0)
    noise = pa.table({"x": rng.random(500), "z": rng.random(500), "status": rng.integers(2, size=500)})
    sites = wire({"a": pa.concat_tables([noise] * 3), "b": noise}, floor=1)
    sites.train(method="forest", trees=8, holdout=0.4)
    assert abs(sites.scores["kappa"]) < 0.25


def test_a_site_that_is_restarted_carries_on_unless_its_rows_changed(wire, readings):
    sites = wire(readings)
    expected = digest(sites.train(method="forest", trees=4, holdout=0.2))
    n_tasks = len(sites.tasks)

    def restart_at(*turns, grows=False):
        def before_task(name, _):
            if name == "b" and len(sites.tasks) in turns:
                if grows:
                    sites.write("b", readings["c"])
                sites.restart("b")

        sites.tasks.clear()
        sites.before_task = before_task

    for turns in ((2,), (3,), (7, 9), (n_tasks,)):
        restart_at(*turns)
        assert digest(sites.train(method="forest", trees=4, holdout=0.2)) == expected
        assert len(sites.tasks) > n_tasks
    restart_at(*range(6, 1000))
    with pytest.raises(HedgerowError, match="Site 'b' keeps restarting"):
        sites.train()
    restart_at(6, grows=True)
    with pytest.raises(RowsChanged, match="'b'"):
        sites.train()
