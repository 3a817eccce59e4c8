"""Every feature through every interface, on generated tables, beside the peer that a user would pick.

    python -m benchmarks.width --rows 500
    python -m benchmarks.width shapes --rows 1000000 --shapes binary fortran --trees 10
    python -m benchmarks.width methods stages --rows 1000000 --no-peers

Both sides start from the user's table, so a peer's time includes any encoding that it needs. Models are
fitted on --rows rows, and answer for as many others.
"""

import argparse
import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFromModel, SelectKBest, mutual_info_classif
from sklearn.inspection import permutation_importance
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier, export_text

import hedgerow
from benchmarks import measure, width_tables
from benchmarks.measure import HEDGEROW, duration, print_table, run_command, timed
from benchmarks.width_peer import best_jobs, with_ranks
from benchmarks.width_tables import SHAPES, Rows, train_and_test

_WARM_UP_ROWS, _BUDGET = 500, 0.2
_MOST_RECORDS = 10_000


class Race(NamedTuple):
    """Races run in order, so one may use what an earlier one made."""

    task: str
    ours: Callable[[], Any]
    peer_name: str
    peer: Callable[[], Any]
    truth: np.ndarray | None = None
    """If both sides give labels or probabilities, the right labels."""


Races = Callable[[int, argparse.Namespace], Iterator[Race]]


def forests(n_trees: int, n_rows: int, n_jobs: int = -1) -> tuple[Any, Any]:
    ours = hedgerow.ForestClassifier(n_trees, n_jobs=n_jobs, random_state=0)
    return ours, RandomForestClassifier(n_trees, n_jobs=best_jobs(n_rows, n_jobs), random_state=0)


def fit_and_predict(
    name: str, ours: Any, peer_name: str, peer: Any, train: Rows, test: Rows
) -> Iterator[Race]:
    if not isinstance(train.X, np.ndarray) and not hasattr(train.X, "tocsr"):
        peer = with_ranks(peer)
    weights = {} if train.weights is None else {"sample_weight": train.weights}

    def for_peer(X: Any) -> Any:
        return X.to_pandas() if isinstance(X, pa.Table) else X

    yield Race(
        f"{name}: fit",
        lambda: ours.fit(train.X, train.y, **weights),
        peer_name,
        lambda: peer.fit(for_peer(train.X), train.y, **weights),
    )
    yield Race(
        f"{name}: predict",
        lambda: ours.predict_proba(test.X),
        peer_name,
        lambda: peer.predict_proba(for_peer(test.X)),
        test.y,
    )


def shapes(n_rows: int, options: argparse.Namespace) -> Iterator[Race]:
    for name in options.shapes:
        train, test = train_and_test(SHAPES[name], n_rows)
        ours, peer = forests(options.trees, n_rows, train.n_jobs)
        yield from fit_and_predict(name, ours, "scikit-learn's forest", peer, train, test)


def methods(n_rows: int, options: argparse.Namespace) -> Iterator[Race]:
    def forest() -> Any:
        return forests(options.trees, n_rows)[1]

    settings = {"n_estimators": options.trees, "random_state": 0}
    plain = train_and_test(width_tables.plain, n_rows)
    tree = DecisionTreeClassifier(min_samples_leaf=2, random_state=0)
    yield from fit_and_predict(
        "Rule tree", hedgerow.RuleTreeClassifier(), "DecisionTreeClassifier", tree, *plain
    )
    selecting: Pipeline = make_pipeline(SelectFromModel(forest()), forest())
    wide = hedgerow.WideForestClassifier(**settings)
    yield from fit_and_predict("Wide forest", wide, "SelectFromModel, forest", selecting, *plain)
    gaps = train_and_test(width_tables.half_missing, n_rows)
    granules = hedgerow.GranuleClassifier(**settings)
    yield from fit_and_predict("Granules, half missing", granules, "scikit-learn's forest", forest(), *gaps)
    search = GridSearchCV(forest(), {"min_samples_leaf": [1, 16]}, scoring="neg_log_loss", cv=2)
    tuned = CalibratedClassifierCV(search, cv=2, ensemble=False)
    yield from fit_and_predict(
        "Auto", hedgerow.AutoClassifier(**settings), "Grid search, calibrated", tuned, *plain
    )


def stages(n_rows: int, options: argparse.Namespace) -> Iterator[Race]:
    X, y, *_ = train_and_test(width_tables.plain, n_rows)[0]
    yield Race(
        "Selector",
        lambda: hedgerow.GainRatioSelector().fit_transform(X, y),
        "SelectKBest by mutual information",
        lambda: SelectKBest(partial(mutual_info_classif, n_jobs=best_jobs(n_rows))).fit_transform(X, y),
    )
    network = MLPRegressor(hidden_layer_sizes=(64, 12), activation="logistic", early_stopping=True)
    yield Race(
        "Autoencoder",
        lambda: hedgerow.StackedAutoencoder(random_state=0).fit_transform(X, y),
        "MLPRegressor",
        lambda: network.set_params(random_state=0).fit(X, X).predict(X),
    )
    stump = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=4)
    yield Race(
        "Discretizer",
        lambda: hedgerow.BoundaryDiscretizer().fit_transform(X, y),
        "A tree for each column",
        lambda: [stump.fit(column[:, None], y).apply(column[:, None]) for column in X.T],
    )


def fitted(n_rows: int, options: argparse.Namespace) -> Iterator[Race]:
    """What is done with a model."""
    import skl2onnx
    import ydf

    (X, y, *_), (others, truth, *_) = train_and_test(width_tables.plain, n_rows)
    (ours, peer), tree = forests(options.trees, n_rows), hedgerow.RuleTreeClassifier().fit(X, y)
    ours.fit(X, y)
    if not options.no_peers:
        peer.fit(X, y)
        peer_tree = DecisionTreeClassifier(max_leaf_nodes=max(tree.n_leaves_, 2)).fit(X, y)
        learner = ydf.RandomForestLearner("label", num_trees=options.trees, compute_oob_performances=False)
        analysed = learner.train({"x": X, "label": y}, verbose=0)
    with tempfile.TemporaryDirectory() as folder:
        own, theirs = Path(folder, "ours"), Path(folder, "theirs")
        yield Race("Save", lambda: hedgerow.save(ours, own), "joblib", lambda: joblib.dump(peer, theirs))
        yield Race("Load", lambda: hedgerow.load(own), "joblib", lambda: joblib.load(theirs))
        yield Race(
            "Export",
            lambda: hedgerow.to_onnx(ours, own),
            "skl2onnx",
            lambda: theirs.write_bytes(skl2onnx.to_onnx(peer, X[:1]).SerializeToString()),
        )
    yield Race(
        "Permutation importance",
        lambda: hedgerow.permutation_importance(ours, others, truth, n_repeats=1),
        "scikit-learn's",
        lambda: permutation_importance(peer, others, truth, n_repeats=1),
    )
    yield Race(
        "Contributions",
        lambda: hedgerow.Explainer(ours).contributions(others),
        "decision_path alone",
        lambda: peer.decision_path(others),
    )
    yield Race(
        "Report",
        lambda: hedgerow.Report(ours, others, truth).html,
        "YDF's analyze",
        lambda: analysed.analyze({"x": others, "label": truth}).html(),
    )
    yield Race(
        "Rules as text",
        lambda: hedgerow.Rules(tree).text(),
        "export_text",
        lambda: export_text(peer_tree, max_depth=1_000),
    )


def commands(n_rows: int, options: argparse.Namespace) -> Iterator[Race]:
    """Whole processes, from a CSV file."""
    script = sys.executable, "-m", "benchmarks.width_peer"
    with tempfile.TemporaryDirectory() as folder:
        train, test, own, theirs, answers = (
            Path(folder, name) for name in ("a.csv", "b.csv", "c", "d", "e.csv")
        )
        for path, rows in zip((train, test), train_and_test(width_tables.mixed, n_rows), strict=True):
            rows.X.assign(label=rows.y).to_csv(path, index=False)
        yield Race("read_table", partial(hedgerow.read_table, train), "pandas", partial(pd.read_csv, train))

        def predicted(*command: object) -> np.ndarray:
            run_command(*command)
            return pd.read_csv(answers, usecols=["prediction"]).to_numpy()[:, 0]

        fit = "fit", train, "--target=label", "--method=forest", f"--trees={options.trees}", "-o", own
        yield Race(
            "hedgerow fit --method forest",
            partial(run_command, *HEDGEROW, *fit),
            "A script",
            partial(run_command, *script, "fit", train, theirs, options.trees),
        )
        yield Race(
            "hedgerow predict",
            partial(predicted, *HEDGEROW, "predict", own, test, "-o", answers),
            "A script",
            partial(predicted, *script, "predict", test, theirs, answers),
            rows.y,
        )


def http(n_rows: int, options: argparse.Namespace) -> Iterator[Race]:
    import httpx

    from benchmarks.fleet import Peer
    from hedgerow.fleet.addresses import Listener
    from hedgerow.fleet.serving.app import serving
    from hedgerow.fleet.serving.served import Served, Slot

    train, test = train_and_test(width_tables.mixed, n_rows)
    ours = hedgerow.ForestClassifier(options.trees, random_state=0).fit(train.X, train.y)
    peer = ours if options.no_peers else Peer(ours, train.X, train.y)
    bodies = [
        test.X[start : start + _MOST_RECORDS].to_json(orient="records")
        for start in range(0, n_rows, _MOST_RECORDS)
    ]
    with ExitStack() as stack:
        client = stack.enter_context(httpx.Client(timeout=600, trust_env=False))
        own, theirs = (
            stack.enter_context(serving(Slot("model", Served(model, "1")), Listener()))
            for model in (ours, peer)
        )

        def ask(url: str) -> np.ndarray:
            replies = (json.loads(client.post(f"{url}/predict", content=body).content) for body in bodies)
            return np.array([row["label"] for reply in replies for row in reply["predictions"]])

        name = "scikit-learn behind the same server"
        yield Race("JSON records", partial(ask, own), name, partial(ask, theirs), test.y)


def spark(n_rows: int, options: argparse.Namespace) -> Iterator[Race]:
    from pyspark.ml.classification import RandomForestClassifier as Mllib

    from benchmarks.spark import noisy_frame, session
    from hedgerow.spark import ForestClassifier

    models: dict[type, Any] = {}
    with (
        session("local[2]", spark_driver_memory="8g") as started,
        noisy_frame(started, n_rows) as train,
        noisy_frame(started, n_rows, 1) as test,
    ):

        def fit(kind: type) -> None:
            models[kind] = kind(numTrees=options.trees, maxDepth=20, seed=0).fit(train)

        def predict(kind: type) -> np.ndarray:
            return models[kind].transform(test).select("prediction").toArrow()[0].to_numpy()

        truth = test.select("label").toArrow()[0].to_numpy()
        yield Race("Fit, depth 20", partial(fit, ForestClassifier), "MLlib", partial(fit, Mllib))
        yield Race("Transform", partial(predict, ForestClassifier), "MLlib", partial(predict, Mllib), truth)


def row_of(race: Race, has_peer: bool) -> list[str]:
    results = [timed(work, _BUDGET) for work in (race.ours, race.peer)[: 1 + has_peer]]
    kappas = [
        f"{cohen_kappa_score(race.truth, found.argmax(axis=1) if found.ndim == 2 else found):.3f}"
        for _, found in results
        if race.truth is not None
    ]
    ours, peer = results[0][0], results[-1][0]
    against = [race.peer_name, duration(peer), f"{peer / ours:.1f}x"] if has_peer else [""] * 3
    return [race.task, duration(ours), *against, " / ".join(kappas)]


def section_of(races: Races) -> Callable[[argparse.Namespace], None]:
    def section(options: argparse.Namespace) -> None:
        # Compiled code is loaded first. Of the peers, only the JVM gains from that.
        changed = {"trees": 4, "no_peers": False} if races is spark else {"no_peers": True}
        warming = argparse.Namespace(**vars(options) | changed)
        for race in races(_WARM_UP_ROWS, warming):
            for work in (race.ours, race.peer)[: 2 - warming.no_peers]:
                work()
        for n_rows in options.rows:
            print_table(
                f"{races.__name__.title()}, {n_rows:,} rows, {options.trees} trees",
                ["Task", "Hedgerow", "Peer", "Its time", "Times faster", "Kappa, ours / peer's"],
                (row_of(race, not options.no_peers) for race in races(n_rows, options)),
            )

    return section


SECTIONS = {
    races.__name__: section_of(races) for races in (shapes, methods, stages, fitted, commands, http, spark)
}


def main() -> None:
    warnings.simplefilter("ignore")  # the peers warn of few rows in a class, and of slow convergence
    parser = measure.section_parser(__doc__, SECTIONS)
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 1_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="for shapes")
    parser.add_argument("--trees", type=int, default=150)
    parser.add_argument("--no-peers", action="store_true", help="time Hedgerow alone")
    measure.run_sections(parser, SECTIONS, packages=["scikit-learn", "pandas"])


if __name__ == "__main__":
    main()
