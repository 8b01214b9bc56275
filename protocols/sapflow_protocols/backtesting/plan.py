"""What a user says about a table, and about how to judge its backtest."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

from sapflow.events.errors import brief
from sapflow.events.options import Options
from sapflow.events.schema import Schema
from sapflow.events.times import as_duration, seconds_of
from sapflow.events.values import MAX_FEATURE_SIZE, Label, as_time
from sapflow.tables.cells import text_in
from sapflow.tables.frames import is_frame
from sapflow_protocols.errors import InputError
from sapflow_protocols.plugins import options_from

USUAL_BUDGET = "25/1d"
FEATURE_FLAGS = {
    "feature": None,
    "number": "numbers",
    "category": "categories",
    "date": "dates",
    "text": "texts",
}
"""Each with its key in a schema."""
Progress = Callable[[float, float | None], None]
_BUDGET = re.compile(r"\s*([1-9][0-9]{0,8}) */ *([0-9.]*) ?([a-z])\s*")
_NO_TIME = re.compile(r"\s*0+ ?[smhdw]?\s*")
_SECONDS = re.compile(r"-?[0-9]{1,12}(\.[0-9]+)?")
_COMPACT_DAY = re.compile(r"(19|20)[0-9]{6}")


class Budget(NamedTuple):
    """So many rows are reviewed in each window."""

    rows: int
    window: str

    def __str__(self) -> str:
        each = {"1h": "an hour", "1d": "a day", "7d": "a week"}.get(self.window, f"every {self.window}")
        return f"{self.rows:,} {each}"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Columns are as the user named them. `delay` and `start` are in seconds.

    Without a `schema`, one is made from the table. `features` have their kinds, if those were given, and
    `joins` are files with their entities. A plan that `lacks` some flags cannot be run.
    """

    schema: Schema | None
    entities: tuple[str, ...]
    features: dict[str, str | None]
    time_columns: tuple[str, ...]
    label_column: str | None
    label_time_column: str | None
    id_column: str | None
    label_file: Any
    joins: tuple[tuple[Any, str], ...]
    positive: str
    delay: float | None
    start: float | None
    budget: Budget
    value: str | None
    review_cost: float
    compare: str | None
    noun: str | None
    options: Options
    lacks: tuple[str, ...]

    @property
    def titles(self) -> tuple[str, ...]:
        """Those that the table's header should have."""
        labels = () if self.label_file is not None else (self.label_column, self.label_time_column)
        named = [entity.partition("=")[0] for entity in self.entities] + [*self.features, *self.time_columns]
        named += self.schema.columns if self.schema else []
        return (*named, *filter(None, (*labels, self.id_column, self.value, self.compare)))

    @property
    def assumed(self) -> list[Label]:
        return [] if self.options.assume is None else [self.options.assume]

    @property
    def missing(self) -> frozenset[str]:
        return frozenset(self.schema.to_dict().get("missing", ()) if self.schema else ())

    @property
    def files(self) -> list[Any]:
        """Those that are read beside the table."""
        sources = (self.label_file, *(source for source, _ in self.joins))
        return [source for source in sources if source is not None and not is_frame(source)]


def plan_of(given: Mapping[str, Any]) -> Plan:
    """From flags or keywords, among which may be the engine's."""
    flags = {name: value for name, value in given.items() if value is not None}
    entities, times = _entities(flags.get("entity", ())), _several(flags.get("time_column", ()))
    if schema := "schema" in flags and Schema(flags["schema"]):
        _check_beside(schema, flags, times)
        flags = {
            key: given for key, given in schema.to_dict().items() if key in ("positive", "value")
        } | flags
    has_file = "label_file" in flags
    has: dict[str, object] = {"entity": entities or schema, "time_column": times or schema}
    has |= {"label_column": has_file or "label_column" in flags, "positive": "positive" in flags}
    lacks = [f"--{name.replace('_', '-')}" for name, value in has.items() if not value]
    timings = ("delay" in flags) + ("label_time_column" in flags)
    if timings > 1 or not (timings or has_file or lacks):
        raise InputError("say when the labels came with one of --delay, such as 7d, and --label-time-column")
    delay = flags.get("delay")
    if delay is not None:
        is_none = delay == timedelta(0) or _NO_TIME.fullmatch(str(delay))
        delay = "0s" if is_none else as_duration(delay, "delay")
    if "assume" in flags and delay not in (None, "0s"):
        flags.setdefault("assume_after", delay)
    flags["typed"] = True
    options = options_from(flags)
    if delay and seconds_of(delay) > seconds_of(options.keep_links):
        raise InputError(f"--delay {delay} {longer_than_links(options)}")
    titles = {
        name: str(flags[name])
        for name in ("label_column", "label_time_column", "id_column", "value", "compare")
        if name in flags
    }
    return Plan(
        schema=schema or None,
        entities=entities,
        features=_features(flags),
        time_columns=times,
        label_column=titles.get("label_column"),
        label_time_column=titles.get("label_time_column"),
        id_column=titles.get("id_column"),
        label_file=flags.get("label_file"),
        joins=_joins(flags.get("join", ())),
        positive=text_in(flags.get("positive")),
        delay=None if delay is None else seconds_of(delay),
        start=_start(flags["from_"]) if "from_" in flags else None,
        budget=_budget(flags.get("budget", USUAL_BUDGET)),
        value=titles.get("value"),
        review_cost=_review_cost(flags),
        compare=titles.get("compare"),
        noun=Schema({"noun": flags["noun"]}).noun if "noun" in flags else None,
        options=options,
        lacks=tuple(lacks),
    )


def _check_beside(schema: Schema, flags: dict[str, Any], times: tuple[str, ...]) -> None:
    """A schema cannot say that a time is split, or what the attributes of a join are."""
    named = [
        "entity",
        "id_column",
        *["time_column"] * (len(times) == 1),
        *([] if "join" in flags else FEATURE_FLAGS),
    ]
    if twice := [name for name in named if flags.get(name)]:
        raise InputError(f"--{twice[0].replace('_', '-')} does not go with --schema, which names the columns")
    if schema.time is None:
        raise InputError('a backtest needs times: name their column in the schema, as in time = "created_at"')


def _features(flags: dict[str, Any]) -> dict[str, str | None]:
    features: dict[str, str | None] = {}
    for flag, kind in FEATURE_FLAGS.items():
        for title in _several(flags.get(flag, ())):
            if features.get(title) not in (None, kind):
                raise InputError(
                    f"{brief(title)} is named as one of the {features[title]}, and of the {kind}"
                )
            features[title] = kind
    return features


def _joins(given: Any) -> tuple[tuple[Any, str], ...]:
    if isinstance(given, Mapping):
        return tuple((source, str(column)) for column, source in given.items())
    joins = [each.rpartition(":")[::2] for each in _several(given)]
    if bad := [path or column for path, column in joins if not (path and column)]:
        raise InputError(
            f"--join must be a file and an entity's column, such as shops.csv:shop, not {brief(bad[0])}"
        )
    return tuple(joins)


def longer_than_links(options: Options) -> str:
    return (
        f"is longer than --keep-links {options.keep_links}, so a row would be gone before its label came:"
        " lengthen --keep-links"
    )


def _several(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if several else [given]))


def _entities(given: Any) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        given = [column if kind is None else f"{column}={kind}" for column, kind in given.items()]
    return _several(given)


def _start(given: Any) -> float:
    if isinstance(given, str):
        given = given.strip()
        given = float(given) if _SECONDS.fullmatch(given) and not _COMPACT_DAY.fullmatch(given) else given
    try:
        return as_time(given)
    except ValueError:
        raise InputError(
            f"--from must be a date such as 2025-03-31, or Unix seconds, not {brief(given)}"
        ) from None


def _review_cost(flags: dict[str, Any]) -> float:
    cost = flags.get("review_cost", 0.0)
    if (
        isinstance(cost, bool)
        or not isinstance(cost, Real | Decimal)
        or not 0 <= float(cost) <= MAX_FEATURE_SIZE
    ):
        raise InputError(f"--review-cost must be a number from 0 up, not {brief(cost)}")
    if "review_cost" in flags and "value" not in flags:
        raise InputError("--review-cost needs --value, the column that says what a positive row loses")
    return float(cost)


def _budget(given: Any) -> Budget:
    if not (parts := _BUDGET.fullmatch(str(given))):
        raise InputError(
            f"--budget must be a number of rows and a duration, such as 25/1d, not {brief(given)}"
        )
    return Budget(int(parts[1]), as_duration((parts[2] or "1") + parts[3], "budget"))
