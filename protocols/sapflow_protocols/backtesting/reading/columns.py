"""Which column of a table is which, by the flags or by a schema."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from sapflow.events.definition import ROW
from sapflow.events.errors import brief
from sapflow.events.schema import Schema
from sapflow.tables.cells import is_date, mostly
from sapflow.tables.roles import holds_times_of_day
from sapflow_protocols.backtesting.plan import FEATURE_FLAGS, Plan
from sapflow_protocols.formats.tables.table import Table

ID, TIME, ENTITY, FEATURE, LABEL, LABEL_TIME = "id", "time", "entity", "feature", "label", "known"
VALUE, COMPARED, SINCE = "value", "compared", "since"
"""The uses of a column. The last is the time from which an entity's attributes stand."""
_USES = {
    ENTITY: "an entity",
    FEATURE: "a feature",
    TIME: "the time",
    ID: "the id",
    VALUE: "the value",
    COMPARED: "the rival's score",
}


@dataclass
class Column:
    """`name` is the one in the schema, and `key` the one in a part. Only a time has several `places`.

    A feature's `kind` is a key of the schema, and an entity's is its type. None leaves it to the cells.
    The rest is found by reading: the share that is `missing`, the `markers` that a live row may have for that
    too, such as NA, whether a time `holds_counts`, which are bare numbers, and a label's `commonest` words.
    """

    use: str
    name: str
    places: list[int]
    kind: str | None = None
    key: str = ""
    example: str = ""
    missing: float = 0.0
    markers: set[str] = field(default_factory=set)
    holds_counts: bool = False
    commonest: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.key = self.key or self.use

    @property
    def holds_floats(self) -> bool:
        return self.use in (TIME, LABEL_TIME, SINCE, VALUE, COMPARED) or (
            self.use == FEATURE and self.kind in ("numbers", "dates")
        )


def columns_of(table: Table, plan: Plan) -> list[Column]:
    """Those of the rows' own table."""
    columns = _by_schema(table, plan, plan.schema) if plan.schema else by_flags(table, plan)
    columns += _for_judging(table, plan, columns)
    for position, column in enumerate(columns):
        column.key = f"{column.use}{position}" if column.use in (ENTITY, FEATURE) else column.use
    if plan.label_file is not None:
        return columns
    for label in label_columns(table, plan):
        for other in columns:
            if label.places[0] in other.places and other.use in (
                _USES if label.use == LABEL else _USES.keys() - {TIME, ID}
            ):
                what = (
                    "label column"
                    if label.use == LABEL
                    else "labels' time, which was not known at the row's own"
                )
                raise table.error(f"{brief(label.name)} is the {what}, and cannot be {_USES[other.use]} too")
        columns.append(label)
    return columns


def _for_judging(table: Table, plan: Plan, others: list[Column]) -> list[Column]:
    """The value may be one of the numbers too. A rival's score may be the value, and nothing else."""
    wanted = (VALUE, plan.value, "--value"), (COMPARED, plan.compare, "--compare")
    columns = [named(table, use, title, flag, "numbers") for use, title, flag in wanted if title is not None]
    for column, other in itertools.product(columns, others):
        if column.places[0] not in other.places:
            continue
        if (column.use, other.use) != (VALUE, FEATURE) or other.kind not in (None, "numbers"):
            use = (
                f"one of the {other.kind}"
                if (column.use, other.use) == (VALUE, FEATURE)
                else _USES[other.use]
            )
            raise table.error(f"{brief(column.name)} is {_USES[column.use]}, and cannot be {use} too")
        column.name, other.kind = other.name, "numbers"
    return columns


def label_columns(table: Table, plan: Plan) -> list[Column]:
    wanted = (
        (LABEL, plan.label_column, "--label-column"),
        (LABEL_TIME, plan.label_time_column, "--label-time-column"),
    )
    return [named(table, use, title, flag) for use, title, flag in wanted if title is not None]


def named(table: Table, use: str, wanted: str, flag: str, kind: str | None = None) -> Column:
    """Its name is as the user spelled it, unless that was by its number."""
    place = table.require(wanted, flag)
    if wanted.isdecimal() and wanted not in (table.titles or ()):
        title, same = table.titles[place] if table.titles else "", (table.titles or []).count
        wanted = f"column {place + 1}" if not title else f"{title} {place + 1}" if same(title) > 1 else title
    return Column(use, wanted, [place], kind)


def time_of(table: Table, wanted: tuple[str, ...], flag: str) -> Column:
    """A column of dates has the hours of the next one, if that holds nothing but times of day."""
    parts = [named(table, TIME, title, flag) for title in wanted]
    place, after = parts[-1].places[0], parts[-1].places[0] + 1
    is_day = len(parts) == 1 and mostly(lambda cell: is_date(cell) and ":" not in cell, table.sample(place))
    if is_day and holds_times_of_day(table, after):
        table.note(f"took the hours of {table.title(place)} from the next column, {table.title(after)}")
        return Column(TIME, parts[0].name, [place, after])
    return Column(TIME, "+".join(part.name for part in parts), [part.places[0] for part in parts])


def by_flags(table: Table, plan: Plan) -> list[Column]:
    """A column may have two uses, but a name in a schema has one."""
    entities: dict[tuple[int, str | None], Column] = {}
    for given in _numbered(table, plan.entities):
        entity = _entity(table, given)
        entities.setdefault((entity.places[0], entity.kind), entity)
    features, flags = dict[int, Column](), {kind: f"--{flag}" for flag, kind in FEATURE_FLAGS.items()}
    for title, kind in plan.features.items():
        if plan.joins and table.find(title) is None:
            continue  # it may be an attribute
        feature = named(table, FEATURE, title, flags[kind], kind)
        if (first := features.setdefault(feature.places[0], feature)).kind not in (None, kind or first.kind):
            raise table.error(f"{brief(title)} is named as one of the {first.kind}, and of the {kind}")
        first.kind = first.kind or kind
    columns = [*entities.values(), *features.values()]
    columns += [time_of(table, plan.time_columns, "--time-column")] if plan.time_columns else []
    ids = plan.id_column or (plan.label_file is not None and "id")
    columns.append(named(table, ID, ids, "--id-column") if ids else Column(ID, "id", []))
    taken: set[str] = set()
    for column in columns:
        while column.name in taken:
            column.name += "_" + {ENTITY: str(column.kind), ID: ROW}.get(column.use, column.use)
        taken.add(column.name)
    return columns


def _numbered(table: Table, entities: tuple[str, ...]) -> list[str]:
    """A title that is named as often as it stands means each of its columns in turn."""
    titles = [given.partition("=")[0] for given in entities]
    places = {t: [i + 1 for i, other in enumerate(table.titles or ()) if other == t] for t in titles}
    in_turn = {t: iter(places[t]) for t, count in Counter(titles).items() if count == len(places[t]) > 1}
    return [
        f"{next(in_turn[t])}={e[len(t) + 1 :] or t}" if t in in_turn else e
        for t, e in zip(titles, entities, strict=True)
    ]


def _entity(table: Table, given: str) -> Column:
    wanted, equals, kind = given.rpartition("=")
    if not equals or given in (table.titles or ()):
        wanted, kind = given, ""
    column = named(table, ENTITY, wanted, "--entity")
    column.kind = kind.strip() or column.name.replace(":", " ")
    if column.kind == ROW or ":" in column.kind:
        raise table.error(
            f"an entity's type may not be {ROW!r}, which is the rows' own, or hold a colon:"
            f" give {brief(column.name)} another, as in --entity COLUMN=TYPE"
        )
    return column


def _by_schema(table: Table, plan: Plan, schema: Schema) -> list[Column]:
    """It may have the names that `by_flags` makes up."""

    def title(name: str) -> str:
        (stem, _, _), (start, _, number) = name.rpartition("_"), name.rpartition(" ")
        if table.find(name) is not None:
            return name
        if number.isdecimal() and (place := table.find(number)) is not None:
            return number if start == ((table.titles and table.titles[place]) or "column") else name
        return title(stem) if stem in schema.columns else name

    wanted = [(ENTITY, *each) for each in schema.entities.items()] + [
        (FEATURE, *f) for f in schema.features.items()
    ]
    columns = [
        Column(use, name, [table.require(title(name), "the schema")], kind) for use, name, kind in wanted
    ]
    time = title(str(schema.time))
    parts = plan.time_columns or (
        (time,) if table.find(time) is not None else tuple(map(title, time.split("+")))
    )
    is_numbered = schema.id in ("id", f"id_{ROW}") and table.find(schema.id) is None
    ids = [] if is_numbered else [table.require(title(schema.id), "the schema")]
    return [
        *columns,
        Column(TIME, str(schema.time), time_of(table, parts, "the schema").places),
        Column(ID, schema.id, ids),
    ]
