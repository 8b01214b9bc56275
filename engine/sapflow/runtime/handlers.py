"""Every event's one way in: `apply`, and a handler for each kind of event.

A handler first makes every check that could refuse its event, then moves the clock, and then changes the
graph. It adds any answer to `answers`, and returns whether the event counts as one.
"""

import contextlib
import logging
from collections.abc import Callable, Iterable, Sized
from math import inf
from typing import Any

from msgspec.structs import replace

from sapflow.events import kinds
from sapflow.events.answers import Prediction
from sapflow.events.duplicates import digest_of
from sapflow.events.errors import EventError, brief
from sapflow.events.kinds import Link, Predict, Row
from sapflow.events.parsing import check_slips, parse
from sapflow.events.schema import is_row
from sapflow.events.times import check_time
from sapflow.events.values import Name
from sapflow.graph.names import NOBODY
from sapflow.graph.types import role_of
from sapflow.runtime import erasing, rows, verdicts
from sapflow.runtime.machine import Machine
from sapflow.runtime.watching.watcher import Watcher, check_watch
from sapflow.tape.steps import EDIT, UNLINK
from sapflow.tape.tape import Call

Answers = list[Prediction]
_LOG = logging.getLogger("sapflow.duplicates")


def apply(machine: Machine, events: Iterable[Any], answers: Answers, held: Sized = ()) -> None:
    """Apply events or their plain maps in order, but for duplicates, until a signal is `held`.

    A bad one raises EventError.
    """
    for event in events:
        if (handler := _HANDLERS.get(type(event))) is None:
            handler = _HANDLERS[type(event := parse(event))]
        if event.id is not None or event.producer is not None or machine.version < 3:
            counts = _apply_once(machine, event := _as_meant(machine, event), answers)
        else:
            counts = handler(machine, event, answers)
        if counts:
            machine.ledger.events += 1
            if event.ignored:
                machine.ledger.ignored_keys += len(event.ignored)
            if machine.vertices.is_due or machine.signs.is_due:
                retrain(machine)
            if machine.watcher:
                machine.watcher.after(event)
            if held:
                return


def _as_meant(machine: Machine, event: Any) -> Any:
    """With the keys set aside that are the user's own to this engine, as its digest must have them."""
    if type(event) is Link and event.role is not None and not machine.options.typed:
        return event.untyped()
    return event.unsigned() if machine.version < 3 and isinstance(event, kinds.Verdict) else event


def _apply_once(machine: Machine, event: Any, answers: Answers) -> bool:
    """Have its handler take it, unless its id or its number shows it to be a duplicate."""
    if _is_repeat(machine, event, digest := _digest(event), answers):
        return False
    counts = _HANDLERS[type(event)](machine, event, answers)
    machine.duplicates.remember(digest, event.producer, event.seq, event.offset)
    return counts


def apply_now(machine: Machine, event: Predict | Row) -> Prediction:
    answers: Answers = []
    apply(machine, (event,), answers)
    machine.tape.settle()
    return answers[0]


def retrain(machine: Machine) -> None:
    for task in (machine.signs, machine.vertices):
        if task.is_due:
            task.is_due = False
            machine.tape.call(Call.RETRAIN, task.fall_due)


def reject(machine: Machine, producer: Name | None, seq: int | None, offset: int | None) -> None:
    """Count an event that was refused, and use up its number."""
    if producer is None or (seq is None and offset is None):
        machine.ledger.rejected += 1
    elif machine.duplicates.is_used(producer, seq, offset):
        machine.ledger.duplicates += 1
    else:
        machine.ledger.rejected += 1
        machine.duplicates.use(producer, seq, offset)


def _digest(event: Any) -> int | None:
    """A row is known by its own id, and a question that leaves no trace is never a duplicate."""
    if event.id is None or type(event) is Row or (type(event) is Predict and not event.record):
        return None
    return digest_of(event)


def _is_repeat(machine: Machine, event: Any, digest: int | None, answers: Answers) -> bool:
    """If so, it is counted, and still answered."""
    seen, producer = machine.duplicates, event.producer
    if digest not in seen.digests and (
        producer is None or not seen.is_used(producer, event.seq, event.offset)
    ):
        return False
    answer_again(machine, event, answers)
    machine.ledger.duplicates += 1
    if digest not in seen.digests:
        seen.note_skipped(producer, event.seq, event.offset, _is_news(machine, event), machine.ledger.events)
    seen.remember(None, producer, event.seq, event.offset)
    if event.id is None:
        number = ("offset", event.offset) if event.seq is None else ("seq", event.seq)
        _LOG.info("skipped a duplicate: producer %s, %s %s", brief(producer), *number)
    else:
        _LOG.info("skipped a duplicate: id %s", brief(event.id))
    return True


def answer_again(machine: Machine, event: Any, answers: Answers) -> None:
    """It leaves no trace. A question gets one answer, unless it is a bad one, which raises EventError."""
    if type(event) is Predict:
        _predict(machine, replace(event, record=False, time=None), answers)
    elif type(event) is Row:
        rows.answer_again(machine, event, answers)


def _is_news(machine: Machine, event: Any) -> bool:
    """Whether an event whose number is used up can hardly have come before."""
    graph, time = machine.graph, event.time
    now = machine.retention.clock.now if machine.retention else inf
    if type(event) is Row and graph.rows.schema:
        with contextlib.suppress(EventError):
            (row,) = graph.rows.schema.reader.read([event.values])
            return row.name not in graph.names.index and (row.time is None or row.time >= now)
        return False
    return time is not None and time > now


def _link(machine: Machine, event: Link, answers: Answers) -> bool:
    (a, b), role = event.edge, ""
    if retention := machine.retention:
        if machine.options.typed:
            if event.ignored and event.role is None and machine.version > 2:
                check_slips(event.ignored, ["role"])
            schema = machine.graph.rows.schema
            role = schema.role_between(a, b, event.role) if schema else role_of(b, event.role)
        retention.advance(event.time, event.edge, event.producer, (role,))
        if role and schema:
            is_new = a not in machine.graph.names.index
            machine.graph.rows.note_edit(row := machine.graph.names.add(a), is_new, (role,))
            machine.vertices.note_row(row, EDIT)
    if event.role is not None and not machine.options.typed:
        machine.ledger.ignored_keys += 1
    machine.linker.link(a, b, event.weight, role)
    return True


def _unlink(machine: Machine, event: kinds.Unlink, answers: Answers) -> bool:
    if retention := machine.retention:
        rows.check_names(machine, event.edge)
        retention.advance(event.time, event.edge, event.producer)
    a, b = map(machine.graph.names.find, event.edge)
    machine.tape.write_link(UNLINK, a, b)
    if retention:
        retention.unlinked(a, b)
    return True


def _predict(machine: Machine, event: Any, answers: Answers) -> bool:
    if retention := machine.retention:
        if event.record:
            names = event.edge or (event.vertex,)
            if machine.graph.rows.schema:
                rows.check_names(machine, names)
            retention.advance(event.time, names, event.producer)
            retention.clock.hear_question(event.time)
            if machine.graph.cases.closed and not (event.edge or machine.graph.rows.schema):
                retention.reopen(names)
        elif event.time is not None:
            check_time(event.time)
    answers.append(answer := Prediction(None, {}, "", event.vertex, event.edge, event.id, event.meta))
    if machine.watcher and event.record:
        machine.watcher.asking(answer, event.time)
    if event.edge:
        machine.signs.predict(answer, event.explain, event.record, event.fresh)
    elif retention and machine.graph.rows.schema:
        rows.predict(machine, answer, event)
    else:
        machine.vertices.predict(answer, event.explain, event.record, event.fresh)
    return event.record


def _describe(machine: Machine, event: Any, answers: Answers) -> bool:
    target, features, retention = event.edge or event.vertex, event.features, machine.retention
    names, schema = event.edge or (target,), machine.graph.rows.schema
    if schema:
        for name in names:
            schema.check_name(name)
        if is_row(event.vertex):
            return rows.describe_row(machine, event)
    machine.describer.check(features)
    if retention:
        retention.advance(event.time, names, event.producer, ())
    vertex = machine.describer.describe(target, features)
    if retention and event.edge:
        retention.described_pair(event.edge, bool(features))
    elif retention:
        retention.described(vertex)
        if schema:
            retention.timeline.history.date(vertex, NOBODY, retention.clock.now)
            rows.note_attributes(machine, str(target), features)
    return True


def _erase(machine: Machine, event: kinds.Erase, answers: Answers) -> bool:
    if machine.retention:
        rows.check_names(machine, (event.vertex,))
        machine.retention.advance(event.time, (event.vertex,), event.producer)
    erasing.erase(machine, event.vertex)
    if machine.recorder:
        machine.recorder.note_erasure(event.vertex)
    return True


def _tick(machine: Machine, event: Any, answers: Answers) -> bool:
    if machine.retention:
        machine.retention.tick(event.time)
    return True


def _watch(machine: Machine, event: kinds.Watch, answers: Answers) -> bool:
    check_watch(event, machine.watcher, machine.options.typed)
    if (schema := machine.graph.rows.schema) and event.above is not None:
        schema.label(event.label)
        if event.type is not None:
            schema.check_name(f"{event.type}:any")
    if machine.retention:
        machine.retention.advance(event.time, ("",), event.producer)
    watcher = machine.watcher or Watcher(machine.vertices, machine.alerts)
    machine.tape.call(Call.WATCH, watcher.watch, event)
    machine.set_watcher(watcher if watcher.watches else None)
    return True


_HANDLERS: dict[type, Callable[[Machine, Any, Answers], bool]] = {
    kinds.Link: _link,
    kinds.Unlink: _unlink,
    kinds.Update: verdicts.update,
    kinds.Delete: verdicts.delete,
    kinds.Close: verdicts.close,
    kinds.Predict: _predict,
    kinds.Describe: _describe,
    kinds.Erase: _erase,
    kinds.Tick: _tick,
    kinds.Watch: _watch,
    kinds.Row: rows.add_row,
    kinds.SetSchema: rows.set_schema,
    kinds.UseModel: rows.use_model,
}
