"""The events that would rebuild a graph. With a clock they come in time order, so that ages carry over."""

import heapq
import itertools
import math
from collections.abc import Iterator

from sapflow.events import Describe, Event, Link, Predict, Tick, Update
from sapflow.events.options import Options
from sapflow.events.times import HOUR, seconds_of, with_ticks
from sapflow.graph.ages import Ages
from sapflow.graph.clock import UNSET
from sapflow.graph.graph import Graph
from sapflow.graph.timeline import Timeline
from sapflow.graph.types import type_of

_AT_ONCE = 65_536
_Fact = tuple[float, int, int, Event]
"""A time, the two vertices that the event names, and the event."""


def facts(graph: Graph, options: Options) -> Iterator[Event]:
    if graph.timeline is None:
        return _undated(graph)
    history = _History(graph, graph.timeline, options).events()
    gap = min(HOUR, options.pace.least)  # since the next engine may have no --max-leap
    return with_ticks(history, gap, graph.timeline.clock.confirmed)


def _undated(graph: Graph) -> Iterator[Event]:
    """A vertex gets a `describe` if it has features, or nothing else to create it."""
    names, degrees = graph.names, graph.links.lists["degree"]
    yield from (Link(edge=(a, b), weight=weight) for a, b, weight in graph.named_links(graph.links.live()))
    for vertex, text in enumerate(names.texts):
        if text and (graph.features.lengths[vertex] or not (degrees[vertex] or vertex in graph.classes.of)):
            yield _features(graph, vertex)
    yield from (Update(vertex=name, label=label) for name, label in graph.named_labels().items())
    yield from (_pair_features(graph, *pair) for pair in graph.pair_rows.numbers)
    yield from (_sign(graph, *pair) for pair in graph.signs.stamped)


def _features(graph: Graph, vertex: int, time: float | None = None) -> Event:
    features = graph.columns.decode(graph.features.get(vertex))
    return Describe(vertex=graph.names[vertex], features=features, time=time)


def _pair_features(graph: Graph, a: int, b: int, time: float | None = None) -> Event:
    features = graph.columns.decode(graph.pair_rows.rows.get(graph.pair_rows.numbers[a, b]))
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

    def __init__(self, graph: Graph, timeline: Timeline, options: Options) -> None:
        self.graph, self.timeline, self.options = graph, timeline, options

    def _given(self, time: float) -> float | None:
        return None if time == UNSET else self.timeline.clock.claimed(time)

    def events(self) -> Iterator[Event]:
        """A vertex's features come just before the first event that names it.

        The rows of an open leap follow the last tick, for the next engine to judge.
        """
        graph, now, seen = self.graph, self.timeline.clock.confirmed, bytearray(len(self.graph.names.texts))
        kinds = (
            self._isolated(),
            self._questions(),
            self._links(),
            self._labels(),
            self._pair_features(),
            self._signs(),
        )
        last_tick = [] if now == UNSET else [(now, 0, 0, Tick(time=now))]
        for time, a, b, event in heapq.merge(*kinds, last_tick, key=lambda fact: fact[0]):
            for vertex in (a, b):
                if vertex and not seen[vertex]:
                    seen[vertex] = True
                    is_isolated = type(event) is Describe and event.edge is None
                    if type(event) is Predict or (graph.features.lengths[vertex] and not is_isolated):
                        yield _features(graph, vertex, self._given(time))
            yield event

    def _isolated(self) -> Iterator[_Fact]:
        for vertex, _, time, _ in _rows(self.timeline.isolated):
            if vertex not in self.timeline.held:
                yield time, vertex, vertex, _features(self.graph, vertex, self._given(time))

    def _questions(self) -> Iterator[_Fact]:
        names = self.graph.names
        assumed = ((names.texts[vertex], time) for vertex, time in self.timeline.assumed.items())
        for text, time in itertools.chain(assumed, self.timeline.asked.items()):
            vertex = names.find(text)
            question = Predict(vertex=names[vertex] if vertex else text, time=self._given(time))
            yield time, vertex, vertex, question

    def _links(self) -> Iterator[_Fact]:
        """One event for each role. Where links add up, each carries a part, and the parts sum exactly."""
        names, dated = self.graph.names, self.timeline.links.in_order()
        weights = self.graph.links.weights_between(dated.firsts, dated.seconds)
        for (a, b, time, entry), weight in zip(_rows(self.timeline.links), weights, strict=True):
            roles = self.timeline.roles.of(entry) or [("", bool(type_of(names[b])))]
            for place, (role, is_reversed) in enumerate(roles):
                part = math.ldexp(weight, max(place, 1) - len(roles)) if self.options.sum_links else weight
                edge = (names[b], names[a]) if is_reversed else (names[a], names[b])
                yield time, a, b, Link(edge=edge, weight=part, role=role or None, time=self._given(time))

    def _labels(self) -> Iterator[_Fact]:
        names, classes = self.graph.names, self.graph.classes
        for vertex, _, time, _ in _rows(self.timeline.labels):
            if vertex not in self.timeline.assumed:
                label = classes.names[classes.of[vertex]]
                yield time, vertex, vertex, Update(vertex=names[vertex], label=label, time=self._given(time))

    def _signs(self) -> Iterator[_Fact]:
        for a, b, time, _ in _rows(self.timeline.signs):
            yield time, a, b, _sign(self.graph, a, b, self._given(time))

    def _pair_features(self) -> Iterator[_Fact]:
        """These keep no vertex. Where one would expire before its first other fact, they come with that."""
        if not len(self.timeline.pair_features):
            return
        first: dict[int, float] = {}
        for time, a, b, _ in itertools.chain(
            self._isolated(), self._questions(), self._links(), self._labels(), self._signs()
        ):
            first[a], first[b] = min(time, first.get(a, time)), min(time, first.get(b, time))
        rows, span = [], seconds_of(self.options.keep_links)
        for a, b, time, _ in _rows(self.timeline.pair_features):
            rows.append((later if time + span <= (later := max(first[a], first[b])) else time, a, b))
        for time, a, b in sorted(rows, key=lambda row: row[0]):
            yield time, a, b, _pair_features(self.graph, a, b, self._given(time))
