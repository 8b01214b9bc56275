"""The state machine behind `Engine`: it joins the parts, and gives each event to the one that it is for.

Its methods take values that have been checked. One that refuses an event does so before any change.
"""

import itertools
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from sapflow.compiled import Array, ahead
from sapflow.events import Delete, Describe, Erase, Event, Link, Predict, Unlink, Update, Watch
from sapflow.events.answers import Prediction
from sapflow.events.duplicates import Duplicates, digest_of
from sapflow.events.errors import brief
from sapflow.events.kinds import Pair, check_slips
from sapflow.events.options import STATE_VERSION, Options
from sapflow.events.summaries import Summary
from sapflow.events.training import Hook
from sapflow.events.values import Label, Name, as_flag
from sapflow.feedback.ledger import Ledger
from sapflow.feedback.sign_retraining import Retraining
from sapflow.feedback.vertex_retraining import VertexRetraining
from sapflow.forests.committee import Committee, compile_forests
from sapflow.graph.graph import Graph
from sapflow.models.training import Lend
from sapflow.reads.facts import facts
from sapflow.reads.sign_reasons import explain_sign
from sapflow.reads.vertex_reasons import explain_vertex
from sapflow.reads.warnings import class_warnings
from sapflow.runtime.describing import Describer
from sapflow.runtime.expiry import Expiry
from sapflow.runtime.linking import Linker
from sapflow.runtime.migrations import migrated
from sapflow.runtime.plain import Plain
from sapflow.runtime.retention import Retention
from sapflow.runtime.tasks.assuming import AssumingTask
from sapflow.runtime.tasks.sign_steps import LAYOUT
from sapflow.runtime.tasks.signs import SignTask
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.runtime.watching.alerts import AlertLog
from sapflow.runtime.watching.watcher import Watcher, check_watch
from sapflow.tape.steps import EXPIRY, ISOLATE, LABEL, LINK, QUIET, UNLINK, VERTEX, Page
from sapflow.tape.tape import Call, Tape

_LOG = logging.getLogger("sapflow.duplicates")
_FEW_PARTNERS = 256


class Machine:
    """Answers may be blank, and `summary` and `state` behind, until the tape has settled."""

    def __init__(
        self,
        options: Options,
        hook: Hook | None,
        workers: int | None,
        lend: Lend,
        vertex_hook: Hook | None = None,
    ) -> None:
        if options.model != "vote":
            ahead.offer(compile_forests)
        self.options, self.graph = options, Graph(options)
        self.ledger, self.duplicates = Ledger(options.max_waiting), Duplicates()
        page = Page(self.graph, 0 if options.model == "vote" else options.trees)
        self.committee = Committee(page, options, workers)
        self.tape = Tape(page, self.committee)
        self.retraining = Retraining(options, LAYOUT, self.graph.names, hook, lend)
        self.vertex_retraining = VertexRetraining(options, self.graph, vertex_hook, lend)
        timeline, parts = self.graph.timeline, (self.tape, self.ledger, options, self.vertex_retraining)
        self.vertices = (
            AssumingTask(*parts, timeline) if timeline and options.assume_after else VertexTask(*parts)
        )
        self.signs = SignTask(self.tape, self.ledger, self.retraining)
        self.vertices.explain, self.signs.explain = explain_vertex, explain_sign
        self.tape.connect(self.vertices, self.signs, self.vertices.run_compiled, self.ledger.wait)
        self.describer = Describer(self.vertices, self.signs)
        self.alerts = AlertLog()
        self.retention: Retention | None = None
        if timeline:
            self.retention = Retention(
                Expiry(
                    options, timeline, self.vertices, self.signs, self.describer.describe, self.alerts.expire
                )
            )
        self.watcher: Watcher | None = None
        self.linker = Linker(self.vertices, self.retention, options.sum_links)
        self.plain = None if options.assume_after else Plain(self.linker, self.describer)
        self.follow_format(STATE_VERSION)

    def follow_format(self, version: int) -> None:
        """Have events do what they did in a journal of this version."""
        self._checks_roles = self.options.typed and version > 2
        self.ledger.count_bytes(version > 1)
        self.vertices.follow_format(version)
        self.signs.relearns, self.alerts.least_classes = version > 2, 2 if version > 2 else 1
        if self.retention:
            pace = self.options.pace
            self.retention.clock.pace = pace if version > 2 else pace._replace(least=pace.most)

    def take(self, event: Any) -> Prediction | None:
        """Apply one event, unless it is a duplicate."""
        kind, answer, digest, seen = type(event), None, None, self.duplicates
        if kind is Link and event.role is not None and not self.options.typed:
            event = event.untyped()
        if event.id is not None and not (kind is Predict and not event.record):
            digest = digest_of(event)
        if digest in seen.digests or (
            event.producer is not None and seen.is_used(event.producer, event.seq, event.offset)
        ):
            return self._repeat(event)
        if event.ignored and kind is Link and event.role is None and self._checks_roles:
            check_slips(event.ignored, ["role"])
        if kind is Watch:
            check_watch(event, self.watcher, self.options.typed)
        if retention := self.retention:
            retention.before(event)
        if kind is Link:
            self.linker.link(event.edge[0], event.edge[1], event.weight, event.role)
        elif kind is Predict:
            answer = self._ask(event, event.record)
        elif kind is Update:
            (self.signs if event.edge else self.vertices).update(event.edge or event.vertex, event.label)
        elif kind is Describe:
            self.describer.describe(event.edge or event.vertex, event.features)
        elif kind is Unlink:
            self.tape.write_link(
                UNLINK, self.graph.names.find(event.edge[0]), self.graph.names.find(event.edge[1])
            )
        elif kind is Erase:
            self._erase(event.vertex)
        elif kind is Delete:
            (self.signs if event.edge else self.vertices).delete(event.edge or event.vertex)
        elif kind is Watch:
            self.tape.call(Call.WATCH, self._watch, event)
        if retention and kind is not Link and kind is not Predict:
            retention.after(event)
        if answer is None or event.record:
            self.ledger.events += 1
            if event.ignored:
                self.ledger.ignored_keys += len(event.ignored)
        if digest is not None:
            seen.remember(digest)
        if event.producer is not None:
            seen.use(event.producer, event.seq, event.offset)
        if self.signs.is_due or self.vertices.is_due:
            self._retrain()
        if self.watcher and (answer is None or event.record):
            self.watcher.after(event)
        return answer

    # The commonest events, for a caller who has none made, and no time to give.

    def link(self, a: Name, b: Name, weight: float) -> None:
        if self.retention or self.watcher:
            self.take(Link(edge=(a, b), weight=weight))
        else:
            self.linker.link(a, b, weight)
            self.ledger.events += 1

    def link_all(self, vertices: Array, names: list[Name], weights: Array) -> None:
        """Only where there is neither a clock nor a watch."""
        self.linker.link_all(vertices, names, weights)
        self.ledger.events += len(weights)

    def update(
        self, target: Name | Pair, label: Label | float, counted: bool = True, time: float = np.nan
    ) -> None:
        """One that is not `counted` is neither a trial nor an event, and may have been given at a `time`."""
        if self.retention and counted:
            self.retention.check_names(target if isinstance(target, tuple) else [target])
        (self.signs if type(target) is tuple else self.vertices).update(target, label, counted)
        self.ledger.events += counted
        if self.retention:
            self.retention.labelled(target, time)
        if self.signs.is_due or self.vertices.is_due:
            self._retrain()
        if watcher := self.watcher:
            if not isinstance(target, tuple):
                watcher.labelled(target, counted)
            if counted:
                watcher.count(Update)

    def answer(self, answer: Prediction, explain: bool, record: bool, fresh: bool) -> Prediction:
        if explain is not False or record is not True or fresh is not False:
            explain, record, fresh = map(as_flag, (explain, record, fresh), ("explain", "record", "fresh"))
        if watcher := record and self.watcher:
            watcher.asking(answer, None)
        (self.signs if answer.edge else self.vertices).predict(answer, explain, record, fresh)
        self.ledger.events += record
        if watcher:
            watcher.count(Predict)
        self.tape.settle()
        return answer

    def take_now(self, event: Predict) -> Any:
        answer = self.take(event)
        self.tape.settle()
        return answer

    def reject(self, producer: Name | None, seq: int | None, offset: int | None) -> None:
        if producer is None or (seq is None and offset is None):
            self.ledger.rejected += 1
        elif self.duplicates.is_used(producer, seq, offset):
            self.ledger.duplicates += 1
        else:
            self.ledger.rejected += 1
            self.duplicates.use(producer, seq, offset)

    def end_labels(self, count: int) -> None:
        """A load of so many labels has ended."""
        self.tape.call(Call.RETRAIN, self.vertices.end_load, count)

    def expect_labels(self, pairs: list[tuple[Name, Label]], times: Array | None) -> None:
        """Create the vertices in this order, if their classes fit."""
        self.graph.classes.check_room(label for _, label in pairs)
        if self.retention:
            self.retention.begin_load([vertex for vertex, _ in pairs], times)
        vertices = [self.graph.names.add(vertex) for vertex, _ in pairs]
        if self.retention:
            self.retention.note_isolated(vertices)

    def _retrain(self) -> None:
        if self.signs.is_due:
            self.signs.is_due = False
            self.tape.call(Call.RETRAIN, self.retraining.request)
        if self.vertices.is_due:
            self.vertices.is_due = False
            self.tape.call(Call.RETRAIN, self.vertices.fall_due)

    def _repeat(self, event: Event) -> Prediction | None:
        self.ledger.duplicates += 1
        if event.producer is not None:
            self.duplicates.use(event.producer, event.seq, event.offset)
        if event.id is None:
            number = ("offset", event.offset) if event.seq is None else ("seq", event.seq)
            _LOG.info("skipped a duplicate: producer %s, %s %s", brief(event.producer), *number)
        else:
            _LOG.info("skipped a duplicate: id %s", brief(event.id))
        return self._ask(event, record=False) if type(event) is Predict else None

    def _ask(self, event: Predict, record: bool) -> Prediction:
        answer = Prediction(None, {}, "", event.vertex, event.edge, event.id, event.meta)
        if self.watcher and record:
            self.watcher.asking(answer, event.time)
        (self.signs if event.edge else self.vertices).predict(answer, event.explain, record, event.fresh)
        return answer

    def _watch(self, watch: Watch) -> None:
        watcher = self.watcher or Watcher(self.vertices, self.alerts)
        watcher.watch(watch)
        self._set_watcher(watcher if watcher.watches else None)

    def _set_watcher(self, watcher: Watcher | None) -> None:
        self.watcher, self.vertices.listener = watcher, watcher.hear if watcher else None
        if self.retention:
            self.retention.expiry.watcher = watcher

    def _erase(self, name: Name) -> None:
        self.ledger.erase(str(name))
        if self.watcher or self.alerts.last:
            self.tape.call(Call.ERASE, self.alerts.erase, str(name))
        if self.graph.timeline:
            self.graph.timeline.asked.pop(str(name), None)
        if vertex := self.graph.names.find(name):
            self.tape.call(Call.ERASE, self._strip, vertex, name)
            for learner in (self.retraining, self.vertices):
                self.tape.call(Call.ERASE, learner.erase, vertex, self.graph.names[vertex])
            if self.watcher:
                self.watcher.removing(vertex)
            self.graph.names.remove(vertex)
        elif self.retention:  # the examples of a vertex outlast its expiry
            self.tape.call(Call.ERASE, self.vertices.erase, vertex, name)

    def _strip(self, vertex: int, name: Name) -> None:
        if self.retention:
            self.retention.erasing(vertex)
        names = self.graph.names
        partners = self.graph.signed_pairs.partners(vertex).tolist()
        if len(partners) > _FEW_PARTNERS:
            # Each one's camp is rewritten as it joins another. In their own order, that may be the next.
            partners = names.shuffled(partners, _FEW_PARTNERS)
        for other in (vertex, *partners):
            self.signs.delete((name, names[other]), LABEL | EXPIRY)
            self.signs.delete((names[other], name), LABEL | EXPIRY)
        for a, b in sorted(self.graph.pair_rows.at.get(vertex, ())):
            self.describer.describe((names[a], names[b]), {})
        self.vertices.delete(name, LABEL | EXPIRY)
        self.describer.describe(name, {})
        self.tape.write_link(ISOLATE, vertex)

    def summary(self) -> Summary:
        warnings = self.retraining.warnings(self.ledger.events)
        warnings += self.vertex_retraining.warnings(self.ledger.events)
        warnings += class_warnings(self.graph.classes, self.options)
        if self.retention:
            warnings += self.retention.clock.warnings()
            if self.ledger.events and self.retention.expiry.waits_for_a_time:
                warnings.append("No event has had a time, so nothing expires and nothing is assumed.")
        elif self.options.max_leap:
            warnings.append(
                "--max-leap does nothing without --typed, --keep-links, --keep-labels or --assume."
            )
        warnings += self.vertices.board.warnings("vertices") + self.signs.board.warnings("edges")
        warnings += self.watcher.warnings() if self.watcher else []
        summary: Summary = {
            **self.ledger.counts(),
            "waiting_predictions": len(self.ledger.waiting),
            "model": self.options.model,
            "graph": self.graph.sizes(),
            "vertex": self.vertices.scores(),
            "edge": self.signs.scores(),
            "retraining": self.retraining.summary(),
            "vertex_retraining": self.vertex_retraining.summary(),
            "warnings": warnings,
        }
        if self.retention:
            summary.update(self.retention.summary())
        if self.watcher or self.alerts.last:
            summary["alerts"] = self.alerts.last
        return summary

    def facts(self) -> Iterator[Event]:
        watches = self.watcher.watches.values() if self.watcher else ()
        standing = [Watch(label=each.label, above=each.above, type=each.type) for each in watches]
        return itertools.chain(facts(self.graph, self.options), standing)

    def state(self) -> dict[str, Any]:
        options = msgspec.json.decode(msgspec.json.encode(self.options))
        state = {"version": STATE_VERSION, "options": options, **self.graph.state()}
        state["vertices"]["model"] = self.vertices.state()
        state["edges"] |= self.signs.state()
        state["vertices"] |= self.retention.state() if self.retention else {}
        state |= {"alerts": self.alerts.state()} if self.alerts.last else {}
        state |= {"watcher": self.watcher.state()} if self.watcher else {}
        return state | {"ledger": self.ledger.state(), "duplicates": self.duplicates.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        state = migrated(state)
        links, vertices, write_many = state["links"], state["vertices"], self.tape.write_many
        self.graph.restore(state)
        self.tape.reserve()
        write_many(kind=LINK, vertex=links["ends"][:, 0], other=links["ends"][:, 1], weight=links["weight"])
        self.graph.links.reorder(links["places"])
        write_many(kind=VERTEX, actions=LABEL | QUIET, vertex=vertices["vertices"], label=vertices["labels"])
        self.vertices.restore(vertices["model"])
        self.signs.restore(state["edges"])
        self.ledger.restore(state["ledger"])
        self.duplicates.restore(state["duplicates"])
        if self.retention:
            self.retention.restore(vertices)
        if "alerts" in state:
            self.alerts.restore(state["alerts"])
        if "watcher" in state:
            self._set_watcher(watcher := Watcher(self.vertices, self.alerts))
            watcher.restore(state["watcher"])
