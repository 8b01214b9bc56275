"""Keeps the timeline in step with the events and the loads that the machine applies."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.kinds import Pair
from sapflow.events.summaries import Timed
from sapflow.events.times import LATEST, check_time
from sapflow.events.values import Name
from sapflow.graph.ages import Ages
from sapflow.graph.clock import UNSET
from sapflow.graph.names import NOBODY
from sapflow.graph.types import Vocabulary, type_of
from sapflow.runtime.expiry import Expiry
from sapflow.runtime.tasks.assuming import AssumingTask
from sapflow.tape.tape import Call


class Retention:
    """A handler makes its checks, calls `advance`, changes the graph, and dates what it has changed.

    A load has `begin_load` and `end_load`.
    """

    def __init__(self, expiry: Expiry) -> None:
        self.expiry, self.graph, self.timeline = expiry, expiry.graph, expiry.timeline
        self.clock, self._board = self.timeline.clock, expiry.vertices.board
        self._names, self._roles, self._closed = (
            self.graph.names,
            self.timeline.roles,
            self.graph.cases.closed,
        )

    def use_types(self, types: Vocabulary) -> None:
        tape, learner = self.expiry.tape, self.expiry.vertices.learner
        types.on_reuse = lambda number: tape.call(Call.RECLASSIFY, self._clear_scores, number)
        self.timeline.roles.on_reuse = lambda number: tape.call(
            Call.RECLASSIFY, learner.forget, lambda column: column.role == number
        )

    def advance(
        self,
        time: float | None,
        names: Iterable[Name],
        producer: Name | None,
        roles: Iterable[str] | None = None,
    ) -> None:
        """Refuse an event about these vertices, or else move the clock. What expires leaves it more room.

        An event that may create them gives its links' `roles`, or none.
        """
        if (
            roles is not None
            and (types := self._names.types)
            and (types.is_crowded or self._roles.is_crowded)
        ):
            types.check_room(map(type_of, names))
            self._roles.check_room(roles)
        if time is not None and time != self.clock.steady_at:
            if time >= LATEST:
                check_time(time)
            self.clock.hear(time, names, None if producer is None else str(producer))
            self.expiry.catch_up()
        if roles is not None and self._closed:
            self.reopen(names)

    def reopen(self, names: Iterable[Name]) -> None:
        """What happens to a vertex after its label has expired is a new case."""
        for name in names:
            if (vertex := self._names.index.get(str(name))) in self._closed:
                self.expiry.reopen(vertex)

    def advance_keeping(self, name: Name, time: float | None, producer: Name | None) -> None:
        """For a vertex that is about to get a verdict, and must not expire on the way to it."""
        self.expiry.spared = self._names.index[str(name)]
        try:
            self.advance(time, (name,), producer)
        finally:
            self.expiry.spared = NOBODY

    def tick(self, time: float) -> None:
        if time != self.clock.steady_at:
            check_time(time)
            self.clock.tick(time)
            self.expiry.catch_up()

    def described(self, vertex: int) -> None:
        if vertex not in self.timeline.held:
            self.timeline.isolated.date(vertex, vertex, self.clock.now)

    def described_pair(self, pair: Pair, has_features: bool) -> None:
        a, b = self._subject(pair)
        if has_features:
            self.timeline.pair_features.date(a, b, self.clock.now)
        else:
            self.timeline.pair_features.drop(a, b)
        self.note_isolated((a, b))

    def unlinked(self, a: int, b: int) -> None:
        self._drop(self.timeline.links, min(a, b), max(a, b))

    def deleted(self, target: Name | Pair) -> None:
        self._drop(
            self.timeline.signs if type(target) is tuple else self.timeline.labels, *self._subject(target)
        )

    def close(self, vertex: int, time: float | None, producer: Name | None) -> None:
        """In place of `advance`. The vertex is not assumed on the way, but it may expire."""
        name = self._names.texts[vertex]
        if time is not None:
            check_time(time)
        self.timeline.asked.pop(name, None)
        self.advance(time, (name,), producer)
        if isinstance(task := self.expiry.vertices, AssumingTask) and vertex in self.timeline.assumed:
            task.withdraw(vertex)
            self.deleted(name)

    def labelled(self, target: Name | Pair, time: float = np.nan) -> None:
        """Only a load gives a time, which may be behind the clock."""
        if time < self.clock.now:
            self.expiry.due = UNSET
        else:
            time = self.clock.now
        if type(target) is tuple:
            self.timeline.signs.date(*self._subject(target), time)
            return
        self.timeline.labels.date(vertex := self.graph.names.index[str(target)], vertex, time)
        if self._closed and self.graph.cases.has_expired(vertex):
            del self._closed[vertex]
        if self.graph.rows.schema:
            self.timeline.history.date(NOBODY, vertex, time)

    def erasing(self, vertex: int) -> None:
        """Call with the tape settled, while the vertex still has its facts."""
        timeline, graph = self.timeline, self.graph
        for other in graph.links.others(vertex).tolist():
            self.unlinked(vertex, other)
        for other in (vertex, *graph.signed_pairs.partners(vertex).tolist()):
            self._drop(timeline.signs, vertex, other)
            self._drop(timeline.signs, other, vertex)
        for pair in graph.pair_rows.at.get(vertex, ()):
            timeline.pair_features.drop(*pair)
        timeline.labels.drop(vertex, vertex)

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
            self.described(vertex)

    def begin_load(self, names: list[Name], times: Array | None, seconds: Array | None = None) -> None:
        """Refuse a load, or move the clock to its last time. `seconds` are its links' second ends."""
        if types := self.graph.names.types:
            types.check_room(map(type_of, names))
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
        if (names := self.graph.names).types:
            roles = map(names.types.texts.__getitem__, map(names.type_numbers.__getitem__, seconds.data))
            for role in zip(entries.data, roles, (firsts > seconds).data, strict=True):
                self.timeline.roles.add(*role)
        if self._closed:
            self.reopen(map(names.__getitem__, np.union1d(firsts, seconds).tolist()))
        self.expiry.due = UNSET

    def end_load(self) -> None:
        if self.clock.now != UNSET:
            self.expiry.catch_up()

    def _clear_scores(self, number: int) -> None:
        self._board.by_type[number] = 0
        self.expiry.vertices.labelled_types.discard(number)

    def summary(self) -> Timed:
        now = None if self.clock.now == UNSET else self.clock.confirmed
        summary = Timed(clock=now, leaps=self.clock.leaps, expired=self.timeline.expired.copy())
        if isinstance(self.expiry.vertices, AssumingTask):
            summary["assumed"] = self.expiry.vertices.counts()
            summary["withdrawn_mistakes"] = self.expiry.vertices.withdrawn()
        if types := self.graph.names.types:
            rows = zip(types.texts, types.counts, self._board.by_type.tolist(), strict=False)
            summary["types"] = {
                text: {"vertices": count, "trials": trials, "mistakes": mistakes}
                for text, count, (trials, mistakes) in sorted(itertools.islice(rows, 1, None))
                if count or trials
            }
        return summary

    def state(self) -> dict[str, Any]:
        types = self.graph.names.types
        return {"by_type": self._board.by_type[: len(types.texts)].copy()} if types else {}

    def restore(self, state: dict[str, Any]) -> None:
        if self.clock.now != UNSET:
            self.expiry.tape.set_clock(self.clock.now)
        if self.graph.names.types:
            self._board.by_type[: len(state["by_type"])] = state["by_type"]
