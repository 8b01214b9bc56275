"""The events that a service would have been sent."""

import heapq
from collections.abc import Iterator

from sapflow.events import Describe, Event, Link, Predict, Update
from sapflow.events.times import seconds_of, with_ticks
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.rows import Rows, entity_key, feature_key


def events_of(rows: Rows, plan: Plan) -> Iterator[Event]:
    """Each row is linked, described and asked about at its time, and gets its label if that comes in time.

    A label comes after all the rows of its instant, since nothing says that they could have seen it.
    """
    return with_ticks(_events(rows), seconds_of(plan.options.longest_leap))


def _events(rows: Rows) -> Iterator[Event]:
    roles, titles = [entity.role for entity in rows.columns.entities], list(rows.columns.features)
    keys = [
        "number",
        "name",
        "time",
        "known",
        "label",
        *map(entity_key, range(len(roles))),
        *map(feature_key, titles),
    ]
    due: list[tuple[float, float, int, Update]] = []
    for part in rows.parts:
        for number, name, time, known, label, *cells in zip(
            *(part[key].tolist() for key in keys), strict=True
        ):
            while due and due[0][0] < time:
                yield heapq.heappop(due)[-1]
            for role, entity in zip(roles, cells, strict=False):
                if entity is not None:
                    yield Link(edge=(name, entity), role=role, time=time)
            values = zip(titles, cells[len(roles) :], strict=True)
            if features := {title: value for title, value in values if value is not None and value == value}:
                yield Describe(vertex=name, features=features, time=time)
            yield Predict(vertex=name, time=time)
            if known <= rows.last:
                heapq.heappush(
                    due, (known, time, number, Update(vertex=name, label=rows.labels[label], time=known))
                )
    yield from (entry[-1] for entry in sorted(due))
