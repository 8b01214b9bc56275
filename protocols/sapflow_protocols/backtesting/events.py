"""The events that a service would have been sent: the schema, each row, and each label as it came."""

import functools
import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from sapflow.events import Event, Row, SetSchema, Tick, Update
from sapflow.events.schema import Schema, row_name
from sapflow.events.times import seconds_of, text_of_time
from sapflow_protocols.backtesting.checks import Truth
from sapflow_protocols.backtesting.delay_queue import DelayQueue
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.rows import Rows, entity_key, feature_key, is_filled
from sapflow_protocols.backtesting.spool import Part, selected


def schema_of(rows: Rows, plan: Plan, truth: Truth) -> Schema:
    """It names the cells that were read as missing, so that production reads them so too."""
    assumed = [] if plan.options.assume is None else [plan.options.assume]
    definition = (plan.schema or rows.columns.schema([*assumed, *rows.labels], truth.positive)).to_dict()
    return Schema(definition | {"missing": sorted({*definition.get("missing", ()), *rows.markers})})


def events_of(rows: Rows, plan: Plan, truth: Truth) -> Iterator[Event]:
    yield SetSchema(schema=schema_of(rows, plan, truth).to_dict())
    for _, events in batches_of(rows, plan):
        yield from events


def batches_of(rows: Rows, plan: Plan) -> Iterator[tuple[Part, list[Event]]]:
    """Each row comes at its time, and its label if that comes in time. A tick ends each long gap.

    A label comes after all the rows of its instant, since nothing says that they could have seen it.
    """
    queue, left, before = DelayQueue(), len(rows.parts), rows.first

    @functools.cache
    def last_believed() -> float:
        """A tick would make a stray date certain. It takes a pass over the table, which few tables need."""
        return plan.options.pace.last_believed(
            np.concatenate(deque((p["time"] for p in rows.parts), maxlen=2))
        )

    for part in rows.parts:
        left -= len(part["time"])
        coming = {"due": part["known"], "id": part["id"], "label": part["label"]}
        due = queue.exchange(
            selected(coming, part["known"] <= rows.last), part["time"][-1] if left else math.inf
        )
        events: list[Event] = [Row(values=values) for values in _values(rows, part)]
        events += [
            Update(vertex=row_name(key), label=rows.labels[label], time=time)
            for key, label, time in zip(
                due["id"].tolist(), due["label"].tolist(), due["due"].tolist(), strict=True
            )
        ]
        order = np.argsort(times := np.concatenate([part["time"], due["due"]]), kind="stable")
        events, times = [events[place] for place in order.tolist()], times[order]
        for place in np.flatnonzero(np.diff(times, prepend=before) > seconds_of(plan.options.longest_leap))[
            ::-1
        ]:
            if times[place] <= last_believed():
                events.insert(place, Tick(time=times[place]))
        yield part, events
        before = times[-1]


def _values(rows: Rows, part: Part) -> Iterator[dict[str, object]]:
    columns = rows.columns
    keys = {columns.id_name: "id", columns.time_name: "time"}
    keys |= {entity.role: entity_key(position) for position, entity in enumerate(columns.entities)}
    keys |= {title: feature_key(title) for title in columns.features}
    cells = [np.where(is_filled(part[key]), part[key], None).tolist() for key in keys.values()]  # type: ignore[call-overload]
    for place, title in enumerate(keys):
        if columns.kinds.get(title) == "dates":
            cells[place] = [None if cell is None else text_of_time(cell) for cell in cells[place]]
    return (dict(zip(keys, row, strict=True)) for row in zip(*cells, strict=True))
