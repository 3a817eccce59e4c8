"""AutoClassifier against scikit-learn's forest and LightGBM.

eleven   Kappa and log loss by cross-validation on eleven public tables
others   the same on ten tables that had no say in the search's design
credit   Give Me Some Credit: AUC, certainty, recall and monotonic constraints
flights  later months: what is promised and what is delivered
speed    search and fit against one scikit-learn forest, on long tables
"""

import argparse
import json
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import cohen_kappa_score, log_loss, recall_score, roc_auc_score

from benchmarks import measure
from benchmarks.auto_peers import Answers, cross_validated, kept_scores, lightgbm, scikit_learn
from benchmarks.auto_tables import ELEVEN, OTHERS, folds_of, public
from benchmarks.measure import HEDGEROW, duration, print_table, run_command, timed
from benchmarks.tables import DATA, TABLES, Split, as_numbers
from hedgerow import AutoClassifier

LONG = "covertype", "credit", "flights", "noisy", "many-classes", "fashion-mnist"
CREDIT_TRENDS = {
    "MonthlyIncome": -1,
    "RevolvingUtilizationOfUnsecuredLines": 1,
    "NumberOfTime30-59DaysPastDueNotWorse": 1,
    "NumberOfTime60-89DaysPastDueNotWorse": 1,
    "NumberOfTimes90DaysLate": 1,
}


def hedgerow(split: Split) -> Answers:
    model = AutoClassifier(random_state=0).fit(split.X_train, split.y_train)
    return model.classes_, model.predict_proba(split.X_test)


def _compare(title: str, tables: Iterable[str]) -> None:
    def lines() -> Iterator[list[str]]:
        found = []
        for table in tables:
            scores = [
                cross_validated(hedgerow, table),
                *(kept_scores(peer, table) for peer in (scikit_learn, lightgbm)),
            ]
            found.append(np.transpose(scores))
            yield [table, *(f"{figure:.3f}" for figure in found[-1].ravel())]
        kappas, losses = np.swapaxes(found, 0, 1)
        means = [*kappas.mean(axis=0), *np.exp(np.log(losses).mean(axis=0))]
        yield ["Mean (geometric for log loss)", *(f"{figure:.3f}" for figure in means)]

    peers = "scikit-learn", "LightGBM"
    print_table(title, ["Table", "Kappa: Hedgerow", *peers, "Log loss: Hedgerow", *peers], lines())


def eleven(options: argparse.Namespace) -> None:
    _compare("Eleven tables", [table for table in ELEVEN if table in (options.tables or ELEVEN)])


def others(options: argparse.Namespace) -> None:
    _compare("Ten other tables", [table for table in OTHERS if table in (options.tables or OTHERS)])


def credit(_: argparse.Namespace) -> None:
    X, y = public("large/give-me-some-credit.parquet", "SeriousDlqin2yrs")
    models = {
        "scikit-learn": RandomForestClassifier(150, n_jobs=-1, random_state=0),
        "Hedgerow": AutoClassifier(random_state=0),
        "with five constraints": AutoClassifier(monotonic_cst=CREDIT_TRENDS, random_state=0),
        "and a default costing 10": AutoClassifier(
            monotonic_cst=CREDIT_TRENDS, costs={1: 10}, random_state=0
        ),
    }

    def line(name: str) -> list[str]:
        risk, richer_risk = np.zeros((2, len(y)))
        declined, richer_declined = np.zeros((2, len(y)), bool)
        for split in folds_of(X, y):
            model, rows = models[name].fit(split.X_train, split.y_train), split.X_test.index
            richer = split.X_test.assign(MonthlyIncome=split.X_test.MonthlyIncome * 1.2)
            risk[rows], richer_risk[rows] = (
                model.predict_proba(each)[:, 1] for each in (split.X_test, richer)
            )
            declined[rows], richer_declined[rows] = (model.predict(each) for each in (split.X_test, richer))
        scores = f"{roc_auc_score(y, risk):.3f}", f"{log_loss(y, risk):.3f}"
        shares = f"{np.mean(risk == 0):.0%}", f"{recall_score(y, declined):.0%}", f"{declined.mean():.1%}"
        return [
            name,
            *scores,
            *shares,
            f"{np.sum(richer_risk > risk):,}",
            f"{np.sum(richer_declined & ~declined):,}",
        ]

    header = ["Model", "AUC", "Log loss", "Probability 0", "Defaulters caught", "Declined"]
    print_table(
        "Give Me Some Credit", [*header, "Riskier when richer", "Declined when richer"], map(line, models)
    )


def flights(_: argparse.Namespace) -> None:
    frame = pd.read_parquet(DATA / "large/nyc-flights-delay.parquet")
    with tempfile.TemporaryDirectory() as folder:
        early, late, model = (Path(folder, name) for name in ("early.parquet", "late.parquet", "model"))
        frame[frame.month <= 9].to_parquet(early, index=False)
        frame[frame.month > 9].to_parquet(late, index=False)

        def line(options: str) -> list[str]:
            fit = run_command(
                *HEDGEROW, "fit", early, "--target", "delayed", "-o", model, "--json", *options.split()
            )
            later = run_command(*HEDGEROW, "evaluate", model, late, "--json")
            promised, delivered = json.loads(fit.output), json.loads(later.output)
            figures = (scores[key] for key in ("auc", "log_loss") for scores in (promised, delivered))
            return [f"`{options}`", *(f"{figure:.3f}" for figure in figures)]

        header = [
            "Options",
            "AUC that `fit` reports",
            "on October-December",
            "Log loss reported",
            "on October-December",
        ]
        print_table("Flights", header, map(line, ["--method forest", "--method auto", "--time month"]))


def speed(options: argparse.Namespace) -> None:
    def lines() -> Iterator[list[str]]:
        ratios = []
        for name in options.tables or LONG:
            split = TABLES[name]()
            numbers = as_numbers(split)
            AutoClassifier(10).fit(split.X_train[:500], split.y_train[:500])  # loads the kernels
            ours, model = timed(partial(AutoClassifier(random_state=0).fit, split.X_train, split.y_train))
            forest = RandomForestClassifier(options.peer_trees, n_jobs=-1, random_state=0)
            theirs = (
                timed(partial(forest.fit, numbers.X_train, numbers.y_train))[0] * 150 / options.peer_trees
            )
            answers = model.predict(split.X_test), forest.predict(numbers.X_test)
            kappas = [f"{cohen_kappa_score(split.y_test, labels):.3f}" for labels in answers]
            ratios.append(theirs / ours)
            chosen = " + ".join(part.name for part in model.blend_.parts)
            yield [name, split.shape, duration(ours), duration(theirs), f"{ratios[-1]:.1f}x", *kappas, chosen]
        yield ["Geometric mean", "", "", "", f"{geometric_mean(ratios):.1f}x", "", "", ""]

    peer_kappa = f"scikit-learn ({options.peer_trees} trees)"
    header = ["Table", "Shape", "Hedgerow", "scikit-learn", "Faster", "Kappa: Hedgerow", peer_kappa, "Chosen"]
    print_table("Search and fit", header, lines())


if __name__ == "__main__":
    SECTIONS = {section.__name__: section for section in (eleven, others, credit, flights, speed)}
    parser = measure.section_parser(__doc__, SECTIONS)
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument(
        "--peer-trees",
        type=int,
        default=150,
        help="for speed: time this many of the peer's trees, and scale to 150",
    )
    measure.run_sections(parser, SECTIONS, ["scikit-learn", "lightgbm"])
