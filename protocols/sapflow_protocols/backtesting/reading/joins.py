"""Entities' attributes from other files, as they stood at each row's time."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from sapflow.events.errors import brief, briefs
from sapflow.events.times import LATEST, seconds_of
from sapflow.tables import words
from sapflow.tables.cells import is_time, mostly
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.reading.columns import FEATURE, ID, SINCE, Column, named
from sapflow_protocols.backtesting.reading.sheets import Sheet
from sapflow_protocols.backtesting.spool import Spool, query
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.table import Table

_CHANGED = frozenset({"updated", "changed", "modified", "as", "asof", "snapshot"})
_SINCE = frozenset({"from", "since", "effective", "start"})
_UNTIL = frozenset({"to", "until", "till", "end"})
_BARE = frozenset({"time", "timestamp", "date", "datetime", "ts", "at", "step"})
_OF_VERSIONS = frozenset({"valid", "effective"})


class Join(NamedTuple):
    """The attributes of one type of entity.

    `seen` has, for each entity column of that type, the attributes as columns of the rows. A row's `news_key`
    says that the engine does not hold them yet. `versions` are the file's rows.
    """

    type: str
    sheet: Sheet
    seen: list[tuple[Column, list[Column]]]
    versions: Spool


def news_key(entity: Column) -> str:
    return f"{entity.key}_news"


def read_join(given: tuple[Any, str], entities: Sequence[Column], plan: Plan, reading: Reading) -> Join:
    path, wanted = given
    fits = [e for e in entities if words.fold(wanted) == words.fold(e.name)] or [
        e for e in entities if wanted == e.kind
    ]
    if not fits:
        names = briefs([entity.name for entity in entities], 12)
        raise InputError(f"--join: {brief(wanted)} is not among the entities, which are {names}")
    of_type = str(fits[0].kind)
    roles = [entity for entity in entities if entity.kind == of_type]

    def choose(table: Table) -> list[Column]:
        found = (
            table.find(title) for title in (wanted, of_type, *(e.name for e in roles), f"{of_type} id", "id")
        )
        key = next((place for place in found if place is not None), 0)
        since, until = _validity(table, key)
        kinds = {table.find(title): kind for title, kind in plan.features.items()}
        columns = [named(table, ID, str(key + 1), "--join")]
        columns += [] if since is None else [named(table, SINCE, str(since + 1), "--join")]
        for place in table.others([key, since, *until]):
            if table.titles is None or table.titles[place]:  # and not a frame's index
                columns.append(named(table, FEATURE, str(place + 1), "--join", kinds.get(place)))
                columns[-1].key = f"attribute{place}"
        if until:
            table.note(f"left out {table.listing(until)}, which was not known while its row stood")
        if not any(column.use == FEATURE for column in columns):
            raise table.error("has no column of attributes")
        return columns

    sheet = Sheet(path, choose, plan, reading)
    attributes = sheet.with_use(FEATURE)
    keys = ", ".join(column.key for column in attributes)
    if not sheet.with_use(SINCE):
        twice = f"select id, max(line) as line from sheet group by id having count(distinct ({keys}, 0)) > 1"
        for part in query(f"{twice} order by line limit 1", sheet=sheet.parts):
            cause = f"{brief(part[ID][0])} is listed again with other values; title the times valid_from"
            raise sheet.report.error(cause, part["line"][0])
        sheet.report.note("has no times, so every row sees it: it must hold only what was known then")
    time = f"if(isnan(since), {-LATEST}, since)" if sheet.with_use(SINCE) else f"{-LATEST}::double"
    versions = query(
        f"select id, line, {time} as since, {keys} from sheet"
        f" qualify line = max(line) over (partition by id, {time})",
        sheet=sheet.parts,
    )
    seen = [
        (
            role,
            [
                dataclasses.replace(a, name=f"{role.name}'s {a.name}", key=f"{role.key}_{a.key}")
                for a in attributes
            ],
        )
        for role in roles
    ]
    return Join(of_type, sheet, seen, versions)


def _validity(table: Table, key: int) -> tuple[int | None, list[int]]:
    """The column that says since when a row stands, and those that say until when."""
    dated, until, ranks = list[int](), list[int](), dict[int, list[bool]]()
    for place, title in enumerate(table.titles or ()):
        parts = set(words.parts(title))
        is_dated = words.subject(title) == "time" or mostly(is_time, table.filled_sample(place))
        if place == key or not (is_dated or (parts & _OF_VERSIONS and parts & (_CHANGED | _SINCE | _UNTIL))):
            continue
        (until if parts & _UNTIL else dated).append(place)
        # A title such as customer_since is likelier an attribute than updated_at is.
        ranks[place] = [*map(bool, (parts & _OF_VERSIONS, parts & _CHANGED, parts <= _BARE, parts & _SINCE))]
    since = max(dated, key=ranks.__getitem__, default=None)
    is_needed = len(dated) == 1 and table.variety(key) < len(table)
    return since if since is not None and (any(ranks[since]) or is_needed) else None, until


def with_attributes(rows: Spool, join: Join, plan: Plan) -> Spool:
    """An entity may expire with its last link, so after half that time its attributes are news again."""
    again = min(seconds_of(plan.options.keep_links) / 2, LATEST)
    for role, seen in join.seen:
        cells = "".join(
            f", coalesce({own.key}, 'nan') as {new.key}" if own.holds_floats else f", {own.key} as {new.key}"
            for own, new in zip(join.sheet.with_use(FEATURE), seen, strict=True)
        )
        rows = query(
            f"select rows.* {cells}, versions.line is not null and coalesce("
            f"versions.line != lag(versions.line) over own or time - lag(time) over own > {again}, true"
            f") as {news_key(role)}"
            f" from rows asof left join versions on {role.key} = versions.id and time >= since"
            f" window own as (partition by {role.key} order by time, number) order by time, number",
            rows=rows,
            versions=join.versions,
        )
    if not any(part[news_key(role)].any() for part in rows for role, _ in join.seen):
        example = brief(next(iter(join.versions))[ID][0])
        raise join.sheet.report.error(
            f"describes no {join.type} by the time of a row; it has ids such as {example}"
        )
    return rows


def latest(join: Join, time: float) -> Spool:
    """The version of each entity that stands at a time."""
    return query(
        f"from versions where since <= {time!r}::double"
        " qualify since = max(since) over (partition by id) order by line",
        versions=join.versions,
    )
