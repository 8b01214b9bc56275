"""Follows the clock, and does what falls due on the way as ordinary unlinks, deletes and labels."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from sapflow.events.options import Options
from sapflow.events.times import seconds_of
from sapflow.graph.ages import Ages
from sapflow.graph.cases import EXPIRED
from sapflow.graph.clock import UNSET
from sapflow.graph.names import NOBODY
from sapflow.graph.timeline import Timeline
from sapflow.runtime.describing import Describer
from sapflow.runtime.tasks.assuming import AssumingTask
from sapflow.tape.steps import END, EXPIRY, LABEL, UNLINK
from sapflow.tape.tape import Call

_MOST_RETIRED = 1024  # reusing their numbers ends a batch, so it is done for many at once


class Expiry:
    def __init__(
        self,
        options: Options,
        timeline: Timeline,
        describer: Describer,
        expire_alerts: Callable[[str], None],
    ) -> None:
        self._expire_alerts = expire_alerts  # of a name, where there is no watcher to do that in turn
        self.vertices = vertices = describer.vertices
        self.timeline, self.signs, self._describer = timeline, describer.signs, describer
        self.tape, self.graph, self.ledger = vertices.tape, vertices.graph, vertices.ledger
        self._for_links, self._for_labels = seconds_of(options.keep_links), seconds_of(options.keep_labels)
        self._delay = seconds_of(options.assume_after)
        self.spared = NOBODY  # a vertex that stays though it loses all that held it
        self.closes_cases = True  # whose labels expire
        self.due = UNSET  # nothing falls due before this
        self.watcher: Any = None  # is told of the labels and the vertices that go
        timeline.clock.redate = self._redate

    @property
    def waits_for_a_time(self) -> bool:
        return (
            self.timeline.clock.now == UNSET
            and min(self._for_links, self._for_labels, self._delay) < math.inf
        )

    def catch_up(self) -> None:
        """A label is assumed on the graph as it stood when its delay ended, however far the clock moves."""
        timeline, clock = self.timeline, self.timeline.clock
        if (time := clock.confirmed) >= self.due:
            while (moment := next(iter(timeline.asked.values()), math.inf) + self._delay) <= time:
                self._expire(math.nextafter(moment, -math.inf))
                self._assume(moment)
            self._expire(time)
            oldest_link = min(time, timeline.links.oldest, timeline.isolated.oldest)
            oldest_label = min(
                time, timeline.labels.oldest, timeline.signs.oldest, timeline.pair_features.oldest
            )
            self.due = min(
                oldest_link + self._for_links, oldest_label + self._for_labels, moment, time + self._delay
            )
        self.tape.set_clock(clock.now)

    def _redate(self, after: float, time: float) -> None:
        if after == UNSET:
            self.timeline.start(time)
            return
        entries, self.due = self.timeline.redate(after, time), UNSET
        if not math.isclose(time, self.tape.now, rel_tol=0, abs_tol=1e-3):
            ends = self.timeline.links.dated(entries)[:2]
            self.tape.call(Call.REDATE, self.vertices.redate, *ends, after, time)

    def _assume(self, moment: float) -> None:
        assert isinstance(self.vertices, AssumingTask)
        asked = self.timeline.asked  # whose first may have gone with its vertex
        while next(iter(asked.values()), math.inf) + self._delay <= moment:
            if vertex := self.vertices.assume_oldest():
                self.timeline.labels.date(vertex, vertex, moment)
                if self.watcher and vertex not in self.graph.assumed_cases:
                    self.watcher.labelled(self.graph.names[vertex], counted=False)

    def _expire(self, until: float) -> None:
        timeline, names, expired = self.timeline, self.graph.names, self.timeline.expired
        touched: dict[int, None] = {}

        def due(ages: Ages, span: float) -> Iterator[list[int]]:
            for fact in ages.take_due(span, until):
                touched[fact[0]] = touched[fact[1]] = None
                yield fact

        for a, b, entry in timeline.links.take_due(self._for_links, until):
            touched[a] = touched[b] = None
            self.tape.write_link(UNLINK, a, b)
            timeline.roles.clear(entry)
            expired["links"] += 1
        if self._for_labels < math.inf:
            for vertex, _, _ in due(timeline.labels, self._for_labels):
                self._expire_label(vertex)
            for a, b, _ in due(timeline.signs, self._for_labels):
                self.signs.delete((names[a], names[b]), LABEL | EXPIRY)
                expired["signs"] += 1
            for a, b, _ in timeline.pair_features.take_due(self._for_labels, until):
                self._describer.describe((names[a], names[b]), {})
                expired["pair_features"] += 1
        touched.update((fact[0], None) for fact in timeline.isolated.take_due(self._for_links, until))
        holds = timeline.held.counts.data
        for vertex in touched:
            if not (vertex < len(holds) and holds[vertex]) and vertex != self.spared:
                self._remove(vertex)

    def _expire_label(self, vertex: int) -> None:
        cases = self.graph.cases
        if self.closes_cases and vertex not in self.graph.assumed_cases:
            cases.closed.setdefault(vertex, EXPIRED)
        cases.labellers.pop(vertex, None)
        self.vertices.delete(self.graph.names[vertex], LABEL | EXPIRY)
        self.timeline.expired["labels"] += 1
        if self.watcher and vertex not in cases.closed:
            self.watcher.reopened(vertex)

    def reopen(self, vertex: int) -> None:
        """If it is closed only because its label has expired."""
        if self.graph.cases.has_expired(vertex):
            del self.graph.cases.closed[vertex]
            if self.watcher:
                self.watcher.reopened(vertex)

    def _remove(self, vertex: int) -> None:
        timeline, graph, names = self.timeline, self.graph, self.graph.names
        if vertex in graph.pair_rows.at:
            for a, b in sorted(graph.pair_rows.at[vertex]):
                timeline.pair_features.drop(a, b)
                self._describer.describe((names[a], names[b]), {})
                timeline.expired["pair_features"] += 1
        if graph.rows.schema:
            self.vertices.note_row(vertex, END)
        self._describer.drop(vertex)
        timeline.asked.pop(text := names.texts[vertex], None)
        self.ledger.dropped_predictions += self.ledger.erase(text)
        if self.watcher:
            self.watcher.removing(vertex)
        else:
            self._expire_alerts(text)
        graph.remove(vertex, reusable=False)
        timeline.expired["vertices"] += 1
        if len(names.retired) >= _MOST_RETIRED:
            self.tape.call(Call.ERASE, graph.reuse_retired)
