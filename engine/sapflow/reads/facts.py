"""The events that would rebuild a graph.

With a clock they come in the order in which they were known, so that ages carry over. A typed graph's
questions come too: a label then teaches with what was known when its row was asked about, as it did before.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import Any

from sapflow.events import Close, Describe, Event, Link, Predict, Row, SetSchema, Tick, Update, Watch
from sapflow.events.kinds import with_ticks
from sapflow.events.schema import Schema, is_row
from sapflow.events.times import HOUR, seconds_of
from sapflow.graph.ages import Ages
from sapflow.graph.clock import UNSET
from sapflow.graph.graph import Graph
from sapflow.graph.timeline import Timeline
from sapflow.graph.types import type_of
from sapflow.runtime.machine import Machine

_AT_ONCE = 65_536
_Fact = tuple[float, int, int, Event]
"""A time, the two vertices that the event names, and the event."""


def facts(machine: Machine) -> Iterator[Event]:
    graph, options = machine.graph, machine.options
    if widest := graph.rows.widest:
        yield SetSchema(schema=widest.to_dict())
    if graph.timeline is None:
        yield from _undated(graph)
    else:
        gap = min(HOUR, options.pace.least)  # since the next engine may have no --max-leap
        yield from with_ticks(_History(machine, graph.timeline).events(), gap, graph.timeline.clock.confirmed)
    yield from (_closure(graph, vertex) for vertex in graph.cases.closed if not graph.rows.is_whole(vertex))
    if machine.watcher:
        yield from (
            Watch(label=w.label, above=w.above, type=w.type) for w in machine.watcher.watches.values()
        )
    if (
        widest
        and (schema := graph.rows.schema)
        and (schema.columns, schema.features) != (widest.columns, widest.features)
    ):
        yield SetSchema(schema=schema.to_dict())


def _undated(graph: Graph) -> Iterator[Event]:
    """A vertex gets a `describe` if it has features, or nothing else to create it."""
    names, degrees = graph.names, graph.links.lists["degree"]
    yield from (Link(edge=(a, b), weight=weight) for a, b, weight in graph.named_links(graph.links.live()))
    for vertex, text in enumerate(names.texts):
        if text and (_has_features(graph, vertex) or not (degrees[vertex] or vertex in graph.classes.of)):
            yield _features(graph, vertex)
    yield from (_label(graph, vertex) for vertex in graph.classes.of)
    yield from (_pair_features(graph, *pair) for pair in graph.pair_rows.numbers)
    yield from (_sign(graph, *pair) for pair in graph.signs.stamped)


def _has_features(graph: Graph, vertex: int) -> bool:
    return bool(graph.features.lengths[vertex]) or vertex in graph.features.verbatim


def _features(graph: Graph, vertex: int, time: float | None = None) -> Event:
    features = graph.features_of(graph.features, vertex)
    return Describe(vertex=graph.names[vertex], features=features, time=time)


def _label(graph: Graph, vertex: int, time: float | None = None) -> Event:
    label: Any = graph.label_of(vertex)
    return Update(vertex=graph.names[vertex], label=label, by=graph.cases.labellers.get(vertex), time=time)


def _closure(graph: Graph, vertex: int) -> Event:
    return Close(vertex=graph.names[vertex], **graph.cases.closed[vertex]._asdict())


def _pair_features(graph: Graph, a: int, b: int, time: float | None = None) -> Event:
    features = graph.features_of(graph.pair_rows.rows, graph.pair_rows.numbers[a, b])
    return Describe(edge=(graph.names[a], graph.names[b]), features=features, time=time)


def _sign(graph: Graph, a: int, b: int, time: float | None = None) -> Event:
    return Update(
        edge=(graph.names[a], graph.names[b]), label=graph.signs.names[graph.signs.of((a, b))], time=time
    )


def _rows(ages: Ages) -> Iterator[tuple[int, int, float, int]]:
    dated = ages.in_order()
    for start in range(0, len(ages), _AT_ONCE):
        yield from zip(*(column[start : start + _AT_ONCE].tolist() for column in dated), strict=True)


class _History:
    """An assumed label is written as the question that led to it, so that it never passes for a known one."""

    def __init__(self, machine: Machine, timeline: Timeline) -> None:
        self.machine, self.timeline = machine, timeline
        self.graph, self.options = machine.graph, machine.options
        self._span = seconds_of(self.options.keep_links)
        history = timeline.history.in_order()
        # When `_history` gives each vertex's making or features, and whose label it gives:
        self._known = {
            v: time
            for v, time in zip(history.firsts.tolist(), history.times.tolist(), strict=True)
            if v and (self.graph.rows.is_whole(v) or not is_row(self.graph.names[v]))
        }
        self._labelled = set(history.seconds.tolist()) - timeline.assumed.keys()

    def _given(self, time: float) -> float | None:
        return None if time == UNSET else self.timeline.clock.claimed(time)

    def _is_there(self, vertex: int, time: float) -> bool:
        """Whether `_history` sees to the vertex. Links that have expired may have kept it longer."""
        return vertex in self._known and not time - self._known[vertex] >= self._span

    def events(self) -> Iterator[Event]:
        """A vertex's features come just before the first event that names it.

        The rows of an open leap follow the last tick, for the next engine to judge.
        """
        graph, now, seen = self.graph, self.timeline.clock.confirmed, bytearray(len(self.graph.names.texts))
        kinds = [self._isolated(), self._links(), self._questions(), self._history(), self._labels()]
        kinds += [self._pair_features(), self._signs()]
        last_tick = [] if now == UNSET else [(now, 0, 0, Tick(time=now))]
        for time, a, b, event in heapq.merge(*kinds, last_tick, key=lambda fact: fact[0]):
            for vertex in graph.entities_of(a).values() if type(event) is Row else (a, b):
                if vertex and not seen[vertex] and not self._is_there(vertex, time):
                    seen[vertex] = True
                    is_described = type(event) is Describe and event.edge is None
                    must_exist = type(event) is Predict or (type(event) is Update and graph.rows.schema)
                    if must_exist or (_has_features(graph, vertex) and not is_described):
                        yield _features(graph, vertex, self._given(time))
            yield event
            if type(event) is Row and a in graph.cases.closed:
                yield _closure(graph, a)

    def _isolated(self) -> Iterator[_Fact]:
        for vertex, _, time, _ in _rows(self.timeline.isolated):
            if vertex not in self.timeline.held and self._known.get(vertex) != time:
                yield time, vertex, vertex, _features(self.graph, vertex, self._given(time))

    def _questions(self) -> Iterator[_Fact]:
        names = self.graph.names
        assumed = ((names.texts[vertex], time) for vertex, time in self.timeline.assumed.items())
        for text, time in itertools.chain(assumed, self.timeline.asked.items()):
            vertex = names.find(text)
            if vertex in self._known:
                continue
            question = Predict(vertex=names[vertex] if vertex else text, time=self._given(time))
            yield time, vertex, vertex, question

    def _links(self) -> Iterator[_Fact]:
        """One event for each role. Where links add up, each carries a part, and the parts sum exactly."""
        names, dated = self.graph.names, self.timeline.links.in_order()
        weights, questions = self.graph.links.weights_between(dated.firsts, dated.seconds), self._last_links()
        for (a, b, time, entry), weight in zip(_rows(self.timeline.links), weights, strict=True):
            if self.graph.rows.is_whole(a) or self.graph.rows.is_whole(b):
                continue
            roles = self.timeline.roles.of(entry) or [("", bool(type_of(names[b])))]
            for place, (role, is_reversed) in enumerate(roles):
                part = math.ldexp(weight, max(place, 1) - len(roles)) if self.options.sum_links else weight
                edge = (names[b], names[a]) if is_reversed else (names[a], names[b])
                yield time, a, b, Link(edge=edge, weight=part, role=role or None, time=self._given(time))

            for vertex in (a, b):
                if questions.get(vertex) == entry:
                    yield time, vertex, vertex, Predict(vertex=names[vertex], time=self._given(time))

    def _last_links(self) -> dict[int, int]:
        """For each row that was asked about, its last link before any label: it is asked again after that.

        Which labelled rows were asked about is not kept. All count if most trials were of served answers.
        """
        graph, board, timeline = self.graph, self.machine.vertices.board, self.timeline
        waiting = () if self.options.assume_after else self.machine.ledger.waiting  # see `_questions`
        until = {graph.names.find(name): math.inf for name in waiting if isinstance(name, str)}
        if 2 * board.served_trials > board.trials:
            until |= {vertex: time for vertex, _, time, _ in _rows(timeline.labels)}
        for vertex in (*timeline.assumed, *map(graph.names.find, timeline.asked)):
            until.pop(vertex, None)
        return {
            row: entry
            for a, b, time, entry in _rows(timeline.links)
            for _, is_reversed in timeline.roles.of(entry)
            if time <= until.get(row := b if is_reversed else a, math.nan)
        }

    def _history(self) -> Iterator[_Fact]:
        graph, schema = self.graph, self.graph.rows.widest
        for vertex, labelled, time, _ in _rows(self.timeline.history):
            if labelled in self._labelled and graph.label_of(labelled) is not None:
                yield self._label(labelled, time)
            elif schema and graph.rows.is_whole(vertex):
                yield time, vertex, vertex, self._row(schema, vertex, self._given(time))
            elif vertex in self._known:
                yield time, vertex, vertex, _features(graph, vertex, self._given(time))

    def _row(self, schema: Schema, vertex: int, time: float | None) -> Event:
        values: dict[str, object] = dict.fromkeys(schema.columns)
        values |= self.graph.features_of(self.graph.features, vertex)
        for role, entity in self.graph.entities_of(vertex).items():
            values[role] = self.graph.names.texts[entity].partition(":")[2]
        values[schema.id] = self.graph.names.texts[vertex].partition(":")[2]
        if schema.time:
            values[schema.time] = self.graph.rows.times.get(vertex, time)
        return Row(values=values, time=time)

    def _labels(self) -> Iterator[_Fact]:
        for vertex, _, time, _ in _rows(self.timeline.labels):
            if vertex not in self.timeline.assumed and vertex not in self._labelled:
                yield self._label(vertex, time)

    def _label(self, vertex: int, time: float) -> _Fact:
        return time, vertex, vertex, _label(self.graph, vertex, self._given(time))

    def _signs(self) -> Iterator[_Fact]:
        for a, b, time, _ in _rows(self.timeline.signs):
            yield time, a, b, _sign(self.graph, a, b, self._given(time))

    def _pair_features(self) -> Iterator[_Fact]:
        """These keep no vertex. Where one would expire before its first other fact, they come with that."""
        if not len(self.timeline.pair_features):
            return
        first: dict[int, float] = {}
        for time, a, b, _ in itertools.chain(
            self._isolated(), self._questions(), self._links(), self._history(), self._labels(), self._signs()
        ):
            first[a], first[b] = min(time, first.get(a, time)), min(time, first.get(b, time))
        rows, span = [], self._span
        for a, b, time, _ in _rows(self.timeline.pair_features):
            rows.append((later if time + span <= (later := max(first[a], first[b])) else time, a, b))
        for time, a, b in sorted(rows, key=lambda row: row[0]):
            yield time, a, b, _pair_features(self.graph, a, b, self._given(time))
