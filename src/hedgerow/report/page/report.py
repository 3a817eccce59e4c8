"""Putting the page together."""

import html
import os
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, Self

import jinja2
import numpy as np
from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from hedgerow.methods.base import TableClassifier, seed_of
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.makeup import blend_of
from hedgerow.methods.rule_tree import RuleTreeClassifier
from hedgerow.report.importance import labelled
from hedgerow.report.mixture import used_columns
from hedgerow.report.page import checks
from hedgerow.report.page.columns import Names, left_out, missing_patterns
from hedgerow.report.page.curves import Curves
from hedgerow.report.page.dependence import dependence_charts
from hedgerow.report.page.evidence import MOST_COLUMNS, Evidence
from hedgerow.report.rules import Rules, percent
from hedgerow.report.sample import RowSample
from hedgerow.report.wording import plain
from hedgerow.scoring.evaluation import outcomes_of
from hedgerow.scoring.metrics import score
from hedgerow.store.atomic import replacing
from hedgerow.table.labels import codes_among

_MOST_RANKED, _MOST_CHARTS, _MOST_CHECKED = 20, 6, 10_000
_MOST_HINT = 400


class About(NamedTuple):
    target: str | None
    scored: str
    """A sentence on where the scores come from."""
    dropped: Sequence[str] = ()


class _Picture(NamedTuple):
    svg: Markup
    width: int


class Report:
    """One self-contained page about a fitted classifier, measured on rows that it has not seen.

    A notebook shows it; `save` writes it. It holds no row of the table.

    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> tree = RuleTreeClassifier().fit(X[:300], X[:300, 1] > 0)
    >>> "may give the target away" in Report(tree, X[300:], X[300:, 1] > 0).html
    True
    """

    def __init__(
        self, model: TableClassifier, X: Any, y: Any, *, target: str | None = None, random_state: Any = 0
    ) -> None:
        blend_of(model)  # refuses what is not a fitted classifier
        seed, (values, truth) = seed_of(random_state), labelled(model, X, y)
        sample, evidence = RowSample(model, seed), Evidence(model.classes_, seed)
        sample.add(values, y)
        evidence.outcomes.append(outcomes_of(model, values, truth, model.classes_))
        evidence.shuffle(model, *sample.rows())
        name = getattr(y, "name", None)
        target = target or (name if isinstance(name, str) else None)
        self.html = _render(
            model, sample, evidence, About(target, f"Scores on the {len(truth):,} rows given.")
        )

    @classmethod
    def of(cls, model: TableClassifier, sample: RowSample, evidence: Evidence, about: About) -> Self:
        """From scores that may come from copies of `model`, and any rows of its table."""
        report = cls.__new__(cls)
        report.html = _render(model, sample, evidence, about)
        return report

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.html.encode())

    def _repr_html_(self) -> str:
        """In a frame, so that neither the page's styles nor the notebook's reach the other."""
        return (
            f'<iframe sandbox title="Hedgerow report" srcdoc="{html.escape(self.html)}" '
            'style="width:100%;height:900px;border:0"></iframe>'
        )


def _render(model: TableClassifier, sample: RowSample, evidence: Evidence, about: About) -> str:
    schema, (values, y), parts = model.schema_, sample.rows(), blend_of(model).parts
    scores = curves = None
    if evidence.outcomes:
        truth, predicted, probabilities = map(np.concatenate, zip(*evidence.outcomes, strict=True))
        scores = score(model.classes_, truth, predicted, probabilities)
        curves = Curves(model.classes_, (truth, predicted, probabilities))
    focus = curves.focus if curves else None

    losses, used = evidence.losses, used_columns(model)
    ranked = sorted(losses, key=lambda column: -losses[column].sums[0])
    charted = [column for column in ranked[:_MOST_RANKED] if losses[column].sums[0] > 0 and column in used]
    is_narrow = values.sparse is None and len(used) <= _MOST_CHECKED
    suspects = used.tolist() if len(used) <= MOST_COLUMNS else ranked[:MOST_COLUMNS]
    patterns, n_patterns = missing_patterns(schema, values)
    return _template().render(
        about=about,
        model=model,
        kind=type(model).__name__,
        notes=model.fit_notes(),
        n_used=len(used),
        n_rows=len(y),
        leaks=checks.leaks(schema, values, codes_among(model.classes_, y), suspects),
        sentinels=list(checks.sentinels(schema, values, used.tolist() if is_narrow else suspects)),
        scores=scores,
        curves=curves,
        focus=None if focus is None else plain(model.classes_.tolist()[focus]),
        evidence=evidence,
        importances=[losses[column].importance(schema.name_of(column)) for column in ranked[:_MOST_RANKED]],
        dependence=dependence_charts(model, values, charted[:_MOST_CHARTS], focus),
        left_out=left_out(model, values, about.dropped),
        patterns=patterns,
        n_patterns=n_patterns,
        granules=[
            granule
            for _, part, _ in parts
            if isinstance(part, GranuleClassifier)
            for granule in sorted(part.granules_, key=lambda granule: (granule.lost, -granule.weight))
        ],
        tree=_picture(model) if isinstance(model, RuleTreeClassifier) else None,
    )


def _picture(model: RuleTreeClassifier) -> _Picture:
    """The picture escapes its own text. A hint that lists thousands of levels is cut short."""

    def cut(hint: re.Match[str]) -> str:
        return f"<title>{html.escape(_short(html.unescape(hint[1]), _MOST_HINT))}</title>"

    svg = re.sub("<title>([^<]*)</title>", cut, Rules(model).svg())
    return _Picture(Markup(svg), int(re.findall(r' width="(\d+)"', svg)[0]))


def _short(text: str, most: int = 60) -> str:
    return text if cell_len(text) <= most else set_cell_size(text, most - 1).rstrip() + "…"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "name": lambda value, most=60: _short(plain(value), most),
        "short": _short,
        "percent": percent,
        "count": "{:,}".format,
        "figure": lambda value: "n/a" if value is None else f"{value:z.4f}",
        "names": Names.of,
    }
    return environment.from_string(files(__package__).joinpath("page.html.jinja").read_text("utf-8"))
