"""One schema, one list of classes and one set of bins from what each site says of its rows."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.fleet.messages import message_from, texts, whole_number
from hedgerow.fleet.training.holder import numeric_columns
from hedgerow.runtime.state import State, array_of, require
from hedgerow.table.binned import BinnedTable
from hedgerow.table.bins import Bins, encode_numbers, starts_of
from hedgerow.table.edges import find_edges
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.kinds import Kind, common_kind
from hedgerow.table.limits import MAX_CLASSES, refuse_over
from hedgerow.table.names import find_names, listed
from hedgerow.table.schema import Schema
from hedgerow.table.short_edges import with_short_edges
from hedgerow.table.survey import ColumnSurvey, Survey
from hedgerow.table.text.levels import loose_spelling, loosest_spelling
from hedgerow.table.text.spelling import Spelling, from_note, to_note
from hedgerow.table.values import MatrixValues

MAX_ROWS = 1 << 27
"""With a bootstrap's weights, their counts still add up in int32."""


@dataclass(frozen=True)
class Account:
    """What a site has said of its table."""

    survey: Survey
    target: str
    dropped: list[str]
    classes: list[str]
    class_kind: str
    n_left_out: int
    floor: int

    @classmethod
    def from_state(cls, state: State) -> Account:
        names, kinds = texts(state["names"]), array_of(state, "kinds", np.uint8)
        require(0 < len(names) == len(kinds) and kinds.max() < Kind.IDENTIFIER, "the kinds are not valid")
        columns = {
            whole_number(fields["position"], len(names) - 1): _column_from_state(fields)
            for fields in state["columns"]
        }
        with_levels = sorted(position for position, found in columns.items() if found.counts is not None)
        require(with_levels == np.flatnonzero(kinds == Kind.CATEGORY).tolist(), "levels do not match kinds")
        classes, (target,), (kind,) = map(texts, (state["classes"], [state["target"]], [state["class_kind"]]))
        if kind in ("b", "i", "u"):
            _typed_classes(classes, kind)
        survey = Survey(names, kinds, whole_number(state["n_rows"]), columns)
        n_left_out, floor = whole_number(state["n_left_out"]), whole_number(state["floor"], survey.n_rows)
        return cls(survey, target, texts(state["dropped"]), classes, kind, n_left_out, floor)


def _column_from_state(fields: State) -> ColumnSurvey:
    found = ColumnSurvey(repeats=bool(fields["repeats"]), spelling=texts([fields["spelling"]])[0])
    from_note(found.spelling)
    if "levels" in fields:
        levels = pa.array(texts(fields["levels"]), pa.large_string())
        rows = array_of(fields, "rows", np.int64)
        require(np.all((rows > 0) & (rows < 1 << 31)), "a level's rows are out of range")
        found = replace(found, counts=pa.table({"level": levels, "rows": rows}))
    if (origin := fields.get("origin")) is not None:
        require(type(origin) is int and abs(origin) < 1 << 64, "an origin is out of range")
        found = replace(found, span=(origin, origin))
    return found


def agree_on_schema(accounts: dict[str, Account]) -> Schema:
    surveys = _aligned({site: account.survey for site, account in accounts.items()})
    _refuse_clashing_kinds(surveys)
    merged = reduce(Survey.merge, surveys.values())
    refuse_over(MAX_ROWS, merged.n_rows, "The sites' table", "rows", "Train over fewer sites.")
    columns = {}
    for position, found in merged.columns.items():
        notes = {site: own.columns.get(position, ColumnSurvey()).spelling for site, own in surveys.items()}
        columns[position] = replace(
            found,
            counts=None if found.counts is None else _without_retypings(found.counts),
            spelling=_common_spelling(notes, (merged.names or [])[position]),
        )
    schema = Schema.from_survey(replace(merged, columns=columns))
    kinds = schema.kinds.copy()
    kinds[(merged.kinds == Kind.CATEGORY) & (kinds == Kind.EMPTY)] = Kind.IDENTIFIER  # no level was named
    return replace(schema, kinds=kinds)


def _aligned(surveys: dict[str, Survey]) -> dict[str, Survey]:
    """Every survey with the columns in one order and spelling."""
    first_site, first = next(iter(surveys.items()))
    names, aligned = first.names or [], {}
    for site, survey in surveys.items():
        own = survey.names or []
        positions = find_names(names, own)
        if -1 in positions or len(own) > len(names):
            lacks = -1 in positions
            column = names[positions.index(-1)] if lacks else own[min(set(range(len(own))) - set(positions))]
            without = [name for name, x in surveys.items() if find_names([column], x.names or []) == [-1]]
            raise HedgerowError(
                f"Site {listed(without)} lacks the column {column!r}, which "
                f"{first_site if lacks else site!r} has. Add it there, with empty cells if unknown, or pass "
                f"--drop {column!r}."
            )
        columns = {
            at: survey.columns[own_at] for at, own_at in enumerate(positions) if own_at in survey.columns
        }
        aligned[site] = Survey(names, survey.kinds[positions], survey.n_rows, columns)
    return aligned


def _refuse_clashing_kinds(surveys: dict[str, Survey]) -> None:
    kinds = np.array([survey.kinds for survey in surveys.values()])
    names = next(iter(surveys.values())).names or []
    for position in np.flatnonzero((kinds != kinds[0]).any(axis=0)).tolist():
        by_site = dict(zip(surveys, map(Kind, kinds[:, position].tolist()), strict=True))
        usual = Counter(kind for kind in by_site.values() if kind != Kind.EMPTY).most_common(1)[0][0]
        for site, kind in by_site.items():
            if common_kind(usual, kind) is None:
                others = [other for other in surveys if by_site[other] == usual]
                raise HedgerowError(
                    f"Site {site!r} holds the column {names[position]!r} as {kind.name.lower()}, which at "
                    f"{listed(others)} is {usual.name.lower()}. Give it one type, with --type at a site, or "
                    f"pass --drop {names[position]!r}."
                )


def _common_spelling(notes: dict[str, str], column: str) -> str:
    """Every site will serve the model, so it keeps each one's marks for missing, and their one unit."""
    if len(set(notes.values())) == 1:
        return next(iter(notes.values()))
    spellings = {site: from_note(note) for site, note in notes.items()}
    units = {own.unit.casefold(): (site, own.unit) for site, own in spellings.items() if own.unit}
    if len(units) > 1:
        (site, unit), (other_site, other), *_ = units.values()
        raise HedgerowError(
            f"Site {site!r} holds the column {column!r} in {unit!r}, and {other_site!r} in {other!r}. "
            f"Convert it to one unit, or pass --drop {column!r}."
        )
    styles = {Spelling(own.style, own.separator) for own in spellings.values()}
    common = styles.pop() if len(styles) == 1 else Spelling()
    marks = sorted({mark for own in spellings.values() for mark in own.missing})
    return to_note(common._replace(unit=next((unit for _, unit in units.values()), ""), missing=tuple(marks)))


def _without_retypings(counts: pa.Table) -> pa.Table:
    """Levels that sites type differently become one, as they do within a file."""
    alike = defaultdict(list)
    for level, rows in zip(counts["level"].to_pylist(), counts["rows"].to_pylist(), strict=True):
        alike[loose_spelling(level)].append((-rows, level))
    levels = [min(spellings)[1] for spellings in alike.values()]
    totals = [-sum(rows for rows, _ in spellings) for spellings in alike.values()]
    return pa.table([levels, totals], counts.schema.names).cast(counts.schema)


def agree_on_classes(accounts: dict[str, Account]) -> np.ndarray:
    first_typed: dict[str, tuple[str, str]] = {}
    for site, account in accounts.items():
        for name in account.classes:
            other_site, other = first_typed.setdefault(loosest_spelling(name), (site, name))
            if other not in account.classes and name not in accounts[other_site].classes:
                raise HedgerowError(
                    f"Site {site!r} has the class {name!r} in column {account.target!r}, where "
                    f"{other_site!r} has {other!r}. Spell them alike."
                )
    names = sorted({name for account in accounts.values() for name in account.classes})
    refuse_over(MAX_CLASSES, len(names), "The sites' table", "classes", "Check the column to predict.")
    if len(names) < 2:
        raise HedgerowError(
            f"The sites name only one class, {listed(names)}. A site names a class once it has as many rows "
            "of it as its floor. Add a site or rows with another class."
        )
    kinds = {account.class_kind for account in accounts.values()}
    return _typed_classes(names, "b" if kinds == {"b"} else "i" if kinds <= {"i", "u"} else "O")


def _typed_classes(names: list[str], kind: str) -> np.ndarray:
    if kind == "b":
        return np.unique([{"false": False, "true": True}[name] for name in names])
    return np.array(names, object) if kind == "O" else np.unique(np.array(list(map(int, names)), np.int64))


def agree_on_bins(schema: Schema, answers: dict[str, State], n_rows: int) -> Bins:
    """Edges as for a local table whose rows are the groups' means, and short, so that rules read well."""
    numeric = numeric_columns(schema)
    by_site = []
    for site, answer in answers.items():
        with message_from(f"Site {site!r}"):
            by_site.append(_groups_from_state(answer, len(numeric)))
    groups = [np.hstack(parts) for parts in zip(*by_site, strict=True)]
    found = [find_edges(means[None], sizes) for means, sizes in groups]
    # A column without edges tells rows apart only if some lack it.
    kept = [at for at, (edges, _) in enumerate(found) if len(edges) or 0 < groups[at][1].sum() < n_rows]
    categories = np.flatnonzero(schema.n_levels)
    if not kept and not len(categories):
        raise HedgerowError("No column varies enough to learn from. Check the sites' tables.")
    bins = Bins(
        columns=np.concatenate([numeric[kept], categories]),
        n_edges=np.array([len(found[at][0]) for at in kept], np.int64),
        edges=np.concatenate([np.empty(0), *(found[at][0] for at in kept)]),
        n_levels=schema.n_levels[categories],
    )
    return _shortened(bins, schema, [groups[at][0] for at in kept]) if kept else bins


def _groups_from_state(state: State, n_columns: int) -> list[np.ndarray]:
    """For each column, an array of two rows: means and sizes."""
    n_groups, sizes = (array_of(state, key, np.int64) for key in ("n_groups", "sizes"))
    means = array_of(state, "means", np.float64)
    require(len(n_groups) == n_columns and np.all((n_groups >= 0) & (n_groups < 1 << 12)), "bad groups")
    require(n_groups.sum() == len(means) == len(sizes), "the groups are miscounted")
    require(np.isfinite(means).all() and np.all((sizes > 0) & (sizes < 1 << 31)), "a group is out of range")
    return np.split(np.array([means, sizes]), starts_of(n_groups)[1:], axis=1)[:-1]


def _shortened(bins: Bins, schema: Schema, means: list[np.ndarray]) -> Bins:
    cells = np.full((schema.n_columns, max(map(len, means))), np.nan)
    for column, own in zip(bins.columns, means, strict=False):
        cells[column, : len(own)] = own
    codes = np.empty((bins.n_numeric, cells.shape[1]), np.uint8)
    encode_numbers(cells[bins.columns[: bins.n_numeric]], bins.edges, bins.edge_starts, codes)
    table = BinnedTable(bins, codes, np.empty((0, 0), np.uint32), np.ones(bins.n_numeric, np.bool_))
    return with_short_edges(table, schema, MatrixValues(MatrixTable(cells.T)), 1).bins
