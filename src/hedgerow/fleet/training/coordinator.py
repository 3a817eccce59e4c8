"""The cloud's part in a job: agree with the sites, grow from their summed counts, and have them score."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import chain

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.engine.levelwise.forests import Tops
from hedgerow.engine.levelwise.requests import Count, Request
from hedgerow.engine.levelwise.rule_tree import grow_rule_tree
from hedgerow.engine.levelwise.sapling import Counts
from hedgerow.engine.tree import Tree
from hedgerow.errors import HedgerowError
from hedgerow.fleet.messages import add_counts, message_from
from hedgerow.fleet.training.agreement import Account, agree_on_bins, agree_on_classes, agree_on_schema
from hedgerow.fleet.training.outcomes import Outcomes, label_texts
from hedgerow.fleet.training.recipe import Recipe
from hedgerow.fleet.training.shortfall import make_up_shortfall
from hedgerow.methods.base import TableClassifier, seed_of
from hedgerow.methods.forest import ForestClassifier
from hedgerow.methods.rule_tree import RuleTreeClassifier
from hedgerow.runtime.state import State
from hedgerow.runtime.threads import spans, thread_count
from hedgerow.scoring.drift import GapTally
from hedgerow.store.packing import checksum, pack
from hedgerow.table.kinds import Kind
from hedgerow.table.names import listed

Ask = Callable[[list[str], State], dict[str, State]]
"""Gives one task to some sites, and returns their answers."""

_TREES_AT_ONCE = 16
"""More would save rounds, but every request carries all their nodes."""
_FOREST_NODES = 2000
"""By default, a forest's node is split only if it has one in this many rows: counts are the cost."""
_SAFE_MARGIN = 2.5
"""A safe child gives a typical site this many times the most rows that it withholds."""
_MOST_DRAWS_OF_A_ROW = 8
_MOST_REPLAYS = 5


def default_min_rows(n_rows: int) -> int:
    return max(2, n_rows // _FOREST_NODES)


class RowsChanged(HedgerowError):
    pass


class Coordinator:
    def __init__(self, recipe: Recipe, ask: Ask, tell_stage: Callable[[str], None] = lambda _: None) -> None:
        self._recipe, self._ask_sites, self._tell_stage = recipe, ask, tell_stage
        self._preparations: list[tuple[State, dict[str, State]]] = []
        self._n_replays = dict.fromkeys(recipe.sites, 0)
        self.accounts: dict[str, Account] = {}
        self.notes: list[str] = []

    @property
    def target(self) -> str:
        return next(iter(self.accounts.values())).target

    def survey(self) -> None:
        """Have the sites read their rows. This comes before training or scoring."""
        self._tell_stage("reading")
        recipe, drop = self._recipe, list(dict.fromkeys(self._recipe.drop))
        task = {"step": "survey", "target": recipe.target, "drop": drop, "holdout": recipe.holdout}
        for site, answer in self._prepare(task).items():
            with message_from(f"Site {site!r}"):
                self.accounts[site] = Account.from_state(answer)
        found = {name for account in self.accounts.values() for name in account.dropped}
        if unknown := [name for name in drop if name not in found]:
            raise HedgerowError(f"No site has a column {listed(unknown)} to drop. Check the spelling.")

    def train(self) -> TableClassifier:
        recipe = self._recipe
        self.schema, classes = agree_on_schema(self.accounts), agree_on_classes(self.accounts)
        n_rows = sum(account.survey.n_rows for account in self.accounts.values())
        self._note_omissions()
        self._tell_stage("binning")
        agreed: State = {"schema": self.schema.to_state()}
        self.bins = agree_on_bins(self.schema, self._ask({"step": "group", **agreed}), n_rows)
        agreed |= {"bins": self.bins.to_state(), "classes": label_texts(classes)}
        gaps = self._gaps(self._prepare({"step": "bin", "bootstrap": recipe.method == "forest", **agreed}))
        counts = Counts(self, self.bins, len(classes), safe_side=self._safe_side(n_rows))
        model = self._tree(counts, n_rows) if recipe.method == "tree" else self._forest(counts, n_rows)
        model._adopt(self.schema, classes)
        model.training_gaps_ = gaps
        return model

    def score(self, sha256: str, n_classes: int) -> State | None:
        """The scores of the model in the file with this digest, over all sites and at each."""
        if not self._recipe.holdout:
            return None
        self._tell_stage("scoring")
        by_site = {}
        for site, answer in self._ask({"step": "score", "sha256": sha256}).items():
            with message_from(f"Site {site!r}"):
                if answer["outcomes"] is None:
                    self.notes.append(f"Site {site!r} held out too few rows to report a score.")
                else:
                    by_site[site] = Outcomes.from_state(answer["outcomes"], n_classes)
        if not by_site:
            return None
        sites = {site: outcomes.scores() for site, outcomes in by_site.items()}
        return {**reduce(operator.add, by_site.values()).scores(), "sites": sites}

    def answer(self, request: Request) -> np.ndarray:
        """The grower's source."""
        total = np.zeros(request.size, np.int32)
        for site, answer in self._ask({"step": "count", "request": request.to_state()}).items():
            with message_from(f"Site {site!r}"):
                add_counts(total, answer, max(self.accounts[site].survey.n_rows, 32) * _MOST_DRAWS_OF_A_ROW)
        if isinstance(request, Count):
            make_up_shortfall(request, total)
        return total

    def _safe_side(self, n_rows: int) -> int:
        """The rows of a child that few sites will withhold. Each site has a say in proportion to its rows."""
        shares = np.array([account.survey.n_rows for account in self.accounts.values()]) / n_rows
        most_withheld = np.array([account.floor - 1 for account in self.accounts.values()])
        return round(_SAFE_MARGIN * (shares @ most_withheld) / (shares @ shares))

    def _tree(self, counts: Counts, n_rows: int) -> RuleTreeClassifier:
        self._tell_stage("growing")
        # A smaller branch would make every site that has rows in it withhold its siblings too, so rare
        # levels stay with the heaviest. On Adult, branches of two rows cost 0.04 Kappa.
        least_branch = max(2, *(account.floor for account in self.accounts.values()))
        model = RuleTreeClassifier(
            min_samples_leaf=least_branch,
            min_samples_split=self._recipe.min_rows or 2,
            max_depth=self._recipe.max_depth,
        )
        grown = grow_rule_tree(counts, model.growth(n_rows), thread_count(None))
        model.keep(grown, counts.bins, counts.n_classes)
        return model

    def _forest(self, counts: Counts, n_rows: int) -> ForestClassifier:
        recipe = self._recipe
        model = ForestClassifier(
            recipe.trees,
            min_samples_split=recipe.min_rows or default_min_rows(n_rows),
            max_depth=recipe.max_depth,
            random_state=recipe.seed,
        )
        growth = model.growth(n_rows, np.arange(counts.bins.n_features))

        def grow(wave: slice) -> Iterator[Tree]:
            self._tell_stage(f"growing trees {wave.start + 1}-{wave.stop} of {recipe.trees}")
            numbers = range(wave.start, wave.stop)
            return Tops(counts, growth, numbers, seed_of(recipe.seed), thread_count(None)).trees()

        trees = chain.from_iterable(map(grow, spans(recipe.trees, _TREES_AT_ONCE)))
        model.forest_ = Forest.of(trees, counts.bins, counts.n_classes).trimmed()
        return model

    def _gaps(self, answers: dict[str, State]) -> GapTally:
        total = GapTally()
        for site, answer in answers.items():
            with message_from(f"Site {site!r}"):
                total += GapTally.from_state(answer["gaps"], self.schema.n_columns)
        for column in np.flatnonzero(self.schema.kinds == Kind.EMPTY).tolist():
            total.gaps[column] = total.n_rows
        return total

    def _note_omissions(self) -> None:
        if ignored := np.flatnonzero(self.schema.kinds == Kind.IDENTIFIER).tolist():
            names = listed([self.schema.name_of(column) for column in ignored])
            self.notes.append(f"Ignored {names}, whose values hardly repeat.")
        for site, account in self.accounts.items():
            if account.n_left_out:
                self.notes.append(
                    f"Site {site!r} left out {account.n_left_out:,} of its rows, whose classes are rarer "
                    "there than its floor."
                )

    def _prepare(self, task: State) -> dict[str, State]:
        """A task whose result a site keeps, and must make again if it is restarted."""
        answers = self._ask(task)
        self._preparations.append((task, answers))
        return answers

    def _ask(self, task: State) -> dict[str, State]:
        answers = self._ask_sites(self._recipe.sites, task)
        for site in self._recipe.sites:
            while answers[site].get("lost") is True:
                self._replay(site)
                answers |= self._ask_sites([site], task)
        return answers

    def _replay(self, site: str) -> None:
        self._n_replays[site] += 1
        if self._n_replays[site] > _MOST_REPLAYS:
            raise HedgerowError(f"Site {site!r} keeps restarting. See its log, and check its memory.")
        for task, earlier in self._preparations:
            answer = self._ask_sites([site], task)[site]
            if answer.get("lost") is True:
                return
            if checksum(pack(answer)) != checksum(pack(earlier[site])):
                raise RowsChanged(f"Site {site!r} was restarted, and its rows had changed.")
