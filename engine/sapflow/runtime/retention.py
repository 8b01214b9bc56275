"""Keeps the timeline in step with the events and the loads that the machine applies."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events import Delete, Describe, Link, Predict, Tick, Unlink, Update
from sapflow.events.kinds import Pair
from sapflow.events.summaries import Timed
from sapflow.events.times import LATEST, check_time
from sapflow.events.values import Name, text_of
from sapflow.graph.ages import Ages
from sapflow.graph.clock import UNSET
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.types import MAX_ROLES, MAX_TYPES, TypedNames, role_of, type_of
from sapflow.runtime.expiry import Expiry
from sapflow.runtime.tasks.assuming import AssumingTask
from sapflow.tape.tape import Call


class Retention:
    """An event passes `before`, is applied, and passes `after`. A load has `begin_load` and `end_load`."""

    def __init__(self, expiry: Expiry) -> None:
        self.expiry, self.graph, self.timeline = expiry, expiry.graph, expiry.timeline
        self.clock, self._board = self.timeline.clock, expiry.vertices.board
        self.types = self.graph.names.types if isinstance(self.graph.names, TypedNames) else None
        if self.types:
            self.types.on_reuse = lambda number: expiry.tape.call(Call.RECLASSIFY, self._clear_scores, number)

    def before(self, event: Any) -> None:
        """Refuse the event, or else move the clock. What expires then leaves only more room for it."""
        kind, time, types = type(event), event.time, self.types
        if time is not None and time >= LATEST:
            check_time(time)
        if types and kind is not Predict:
            if len(types.texts) >= MAX_TYPES and kind in (Link, Update, Describe):
                self.check_names(event.edge or [event.vertex])
            if kind is Link:
                role = role_of(event.edge[1], event.role)
                if len(self.timeline.roles.texts) > MAX_ROLES:
                    self._check_role(role)
        if time is None or time == self.clock.steady_at or (kind is Predict and not event.record):
            return
        if kind is Update or kind is Describe:
            self._check_room(event)
        self.hear(event)

    def hear(self, event: Any) -> None:
        """Move the clock by an event that has a time, and will not be refused."""
        time: float = event.time
        if type(event) is Tick:
            self.clock.tick(time)
        else:
            names = getattr(event, "edge", None) or (getattr(event, "vertex", ""),)
            self.clock.hear(time, names, None if event.producer is None else str(event.producer))
        self.expiry.catch_up()

    def check_names(self, names: Iterable[Name]) -> None:
        """Refuse an event's one or two vertices if they bring too many types."""
        if (types := self.types) and len(types.texts) >= MAX_TYPES:
            texts = list(map(type_of, names))
            if not all(types.counts[types.numbers[text]] if text in types.numbers else 0 for text in texts):
                types.check_room(texts)

    def _check_role(self, role: str) -> None:
        if not (roles := self.timeline.roles).counts[roles.numbers.get(role, 0)]:
            roles.check_room([role])

    def _check_room(self, event: Any) -> None:
        """What applying the event would refuse it for, once the clock had moved."""
        graph = self.graph
        if type(event) is Describe:
            if not graph.columns.surely_fit(event.features):
                self.expiry.tape.call(Call.CHECK, graph.columns.check_room, event.features)
        elif event.edge:
            graph.signs.number_of(event.label)
        elif text_of(event.label) not in graph.classes.numbers:
            graph.classes.place_for(
                event.label, graph.classes.of.get(graph.names.find(event.vertex), UNLABELLED)
            )

    def after(self, event: Any) -> None:
        """A link has been dated as it was written."""
        kind, timeline, find = type(event), self.timeline, self.graph.names.find
        if kind is Update:
            self.labelled(event.edge or event.vertex)
        elif kind is Describe and event.edge is None:
            self.note_isolated((find(event.vertex),))
        elif kind is Describe:
            a, b = self._subject(event.edge)
            if event.features:
                timeline.pair_features.date(a, b, self.clock.now)
            else:
                timeline.pair_features.drop(a, b)
            self.note_isolated((a, b))
        elif kind is Unlink:
            self._drop(timeline.links, *sorted(map(find, event.edge)))
        elif kind is Delete:
            self._drop(
                timeline.signs if event.edge else timeline.labels, *self._subject(event.edge or event.vertex)
            )

    def labelled(self, target: Name | Pair, time: float = np.nan) -> None:
        """Only a load gives a time, which may be behind the clock."""
        if time < self.clock.now:
            self.expiry.due = UNSET
        ages = self.timeline.signs if type(target) is tuple else self.timeline.labels
        ages.date(*self._subject(target), time if time < self.clock.now else self.clock.now)

    def erasing(self, vertex: int) -> None:
        """Call with the tape settled, while the vertex still has its facts."""
        timeline, graph = self.timeline, self.graph
        for other in graph.links.around(vertex)[0].tolist():
            self._drop(timeline.links, min(vertex, other), max(vertex, other))
        for other in (vertex, *graph.signed_pairs.partners(vertex).tolist()):
            self._drop(timeline.signs, vertex, other)
            self._drop(timeline.signs, other, vertex)
        for pair in graph.pair_rows.at.get(vertex, ()):
            timeline.pair_features.drop(*pair)
        timeline.labels.drop(vertex, vertex)
        timeline.isolated.drop(vertex, vertex)

    def _subject(self, target: Any) -> tuple[int, int]:
        find = self.graph.names.find
        if type(target) is tuple:
            return self.graph.signs.pair(find(target[0]), find(target[1]))
        return (vertex := find(target)), vertex

    def _drop(self, ages: Ages, a: int, b: int) -> None:
        if entry := ages.drop(a, b):
            if ages is self.timeline.links:
                self.timeline.roles.clear(entry)
            self.note_isolated((a, b))

    def note_isolated(self, vertices: Iterable[int]) -> None:
        for vertex in vertices:
            if vertex not in self.timeline.held:
                self.timeline.isolated.date(vertex, vertex, self.clock.now)

    def begin_load(self, names: list[Name], times: Array | None, seconds: Array | None = None) -> None:
        """Refuse a load, or move the clock to its last time. `seconds` are its links' second ends."""
        if self.types:
            self.types.check_room(map(type_of, names))
            if seconds is not None:
                self.timeline.roles.check_room(type_of(names[end]) for end in np.unique(seconds).tolist())
        if times is not None and len(believed := self.clock.pace.believed(times)):
            check_time(np.nanmax(times))
            self.clock.load(believed)
            self.expiry.catch_up()
            if len(stray := times[times > max(self.clock.now, believed[-1])]):
                self.clock.count_leaps(len(stray), float(stray.max()))

    def loaded_links(self, firsts: Array, seconds: Array, times: Array | None) -> None:
        dates = self.clock.now if times is None else np.fmin(times, self.clock.now)
        entries = self.timeline.links.date_many(
            np.minimum(firsts, seconds), np.maximum(firsts, seconds), dates
        )
        if isinstance(names := self.graph.names, TypedNames):
            roles = map(names.types.texts.__getitem__, map(names.type_numbers.__getitem__, seconds.data))
            for role in zip(entries.data, roles, (firsts > seconds).data, strict=True):
                self.timeline.roles.add(*role)
        self.expiry.due = UNSET

    def end_load(self) -> None:
        if self.clock.now != UNSET:
            self.expiry.catch_up()

    def _clear_scores(self, number: int) -> None:
        self._board.by_type[number] = 0

    def summary(self) -> Timed:
        now = None if self.clock.now == UNSET else self.clock.confirmed
        summary = Timed(clock=now, leaps=self.clock.leaps, expired=self.timeline.expired.copy())
        if isinstance(self.expiry.vertices, AssumingTask):
            summary["assumed"] = self.expiry.vertices.counts()
            summary["withdrawn_mistakes"] = self.expiry.vertices.withdrawn()
        if self.types:
            rows = zip(self.types.texts, self.types.counts, self._board.by_type.tolist(), strict=False)
            summary["types"] = {
                text: {"vertices": count, "trials": trials, "mistakes": mistakes}
                for text, count, (trials, mistakes) in sorted(itertools.islice(rows, 1, None))
                if count or trials
            }
        return summary

    def state(self) -> dict[str, Any]:
        return {"by_type": self._board.by_type[: len(self.types.texts)].copy()} if self.types else {}

    def restore(self, state: dict[str, Any]) -> None:
        if self.clock.now != UNSET:
            self.expiry.tape.set_clock(self.clock.now)
        if self.types:
            self._board.by_type[: len(state["by_type"])] = state["by_type"]
