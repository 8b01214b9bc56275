"""What a user says about a table, and about how to judge its backtest."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from sapflow.events.errors import brief
from sapflow.events.options import Options
from sapflow.events.schema import Schema
from sapflow.events.times import as_duration, seconds_of
from sapflow.events.values import as_time
from sapflow.tables.cells import text_in
from sapflow_protocols.errors import InputError
from sapflow_protocols.plugins import options_from

USUAL_BUDGET = "25/1d"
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

    Without a `schema`, one is made from the table.
    """

    schema: Schema | None
    entities: tuple[str, ...]
    features: tuple[str, ...]
    time_column: str
    label_column: str
    label_time_column: str | None
    id_column: str | None
    positive: str
    delay: float | None
    start: float | None
    budget: Budget
    options: Options

    @property
    def titles(self) -> list[str]:
        others = (self.time_column, self.label_column, self.label_time_column, self.id_column)
        return [
            *(entity.partition("=")[0] for entity in self.entities),
            *self.features,
            *filter(None, others),
        ]


def plan_of(given: Mapping[str, Any]) -> Plan:
    """From flags or keywords, among which may be the engine's."""
    flags = {name: value for name, value in given.items() if value is not None}
    if schema := "schema" in flags and Schema(flags["schema"]):
        flags = _with_columns_of(schema, flags)
    entities, features = _entities(flags.get("entity", ())), _several(flags.get("feature", ()))
    needed = ["entity"] * (not (entities or schema)) + [
        n for n in ("time_column", "label_column", "positive") if n not in flags
    ]
    if needed:
        raise InputError("a backtest needs " + ", ".join(f"--{name.replace('_', '-')}" for name in needed))
    if ("delay" in flags) == ("label_time_column" in flags):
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
    label_time_column, id_column = (flags.get(name) for name in ("label_time_column", "id_column"))
    return Plan(
        schema=schema or None,
        entities=entities,
        features=features,
        time_column=str(flags["time_column"]),
        label_column=str(flags["label_column"]),
        label_time_column=None if label_time_column is None else str(label_time_column),
        id_column=None if id_column is None else str(id_column),
        positive=text_in(flags["positive"]),
        delay=None if delay is None else seconds_of(delay),
        start=_start(flags["from_"]) if "from_" in flags else None,
        budget=_budget(flags.get("budget", USUAL_BUDGET)),
        options=options,
    )


def _with_columns_of(schema: Schema, flags: dict[str, Any]) -> dict[str, Any]:
    if twice := [name for name in ("entity", "feature", "time_column", "id_column") if flags.get(name)]:
        raise InputError(f"--{twice[0].replace('_', '-')} does not go with --schema, which names the columns")
    if schema.time is None:
        raise InputError('a backtest needs times: name their column in the schema, as in time = "created_at"')
    named = {"entity": schema.entities, "feature": schema.features, "time_column": schema.time}
    positive = {} if schema.positive is None else {"positive": schema.positive}
    return positive | flags | named | {"id_column": schema.id}


def longer_than_links(options: Options) -> str:
    return (
        f"is longer than --keep-links {options.keep_links}, so a row would be gone before its label came:"
        " lengthen --keep-links"
    )


def _several(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(dict.fromkeys(map(str, given if several else [given])))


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


def _budget(given: Any) -> Budget:
    if not (parts := _BUDGET.fullmatch(str(given))):
        raise InputError(
            f"--budget must be a number of rows and a duration, such as 25/1d, not {brief(given)}"
        )
    return Budget(int(parts[1]), as_duration((parts[2] or "1") + parts[3], "budget"))
