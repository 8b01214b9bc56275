"""One turn of the engine's thread: admit some messages, journal them with one fsync, and apply them."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from sapflow import Engine
from sapflow.events.readings import Alert
from sapflow.reads.reader import Reader
from sapflow.runtime.driver import Driver
from sapflow_protocols.journal.applying import apply_batch, erased_by, signed, standing
from sapflow_protocols.journal.in_flight import NOT_JOURNALLED, fingerprint_of
from sapflow_protocols.journal.records import Messages, Place, Refused, Scores
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live import limits
from sapflow_protocols.live.admission import Admitted, admit
from sapflow_protocols.live.retrainer import Retrainers
from sapflow_protocols.live.ways import NOT_THE_LEADER, Reply, Returned, Submission
from sapflow_protocols.record.writing import Batch

_HARMLESS_BYTES = 1 << 16  # to decode
_to_json, _to_msgpack = msgspec.json.Encoder().encode, msgspec.msgpack.Encoder().encode


class Committed(NamedTuple):
    """`outcomes` are for the first so many submissions. All waits until `scores` are on disk."""

    outcomes: list[Reply | Returned]
    alerts: list[Alert]
    scores: Scores | None
    batch: Batch | None
    write_seconds: float | None
    replay_events: int
    replay_seconds: float


class _Taken(NamedTuple):
    submission: Submission
    admitted: Admitted
    fingerprint: bytes
    returned: Returned | None


def commit(
    waiting: Iterable[Submission], engine: Engine, store: Store, retrainers: Retrainers, is_standby: bool
) -> Committed:
    """After an OSError nothing has been journalled or applied. The last message is left in flight.

    A leader journals last, so that a message that kills the engine never reaches a standby.
    """
    start, place, written = time.perf_counter(), None, None
    try:
        group = _admit_some(waiting, engine, store, is_standby)
        if (record := _record_of(group)) and not store.replicas:
            place, written = _timed(store.append, record)
    except OSError:
        raise
    except Exception as error:
        raise store.in_flight.failure(error) from error
    outcomes, scores, events, position = list[Reply | Returned](), Scores(b""), 0, 0
    alerted = (reader := Reader(engine)).last_alert
    try:
        for taken in group:
            if taken.admitted.message is None:
                outcomes.append(_apply(taken, NOT_JOURNALLED, engine, store))
                continue
            with retrainers.recording(scores):
                at = place._replace(position=position) if place else NOT_JOURNALLED
                outcomes.append(_apply(taken, at, engine, store))
            events, position = events + len(taken.admitted.batch.items), position + 1
    except Exception as error:  # left in the journal, the message would stop every later start too
        if place:
            store.take_back(place)
            store.in_flight.take(taken.fingerprint, taken.submission.size)
        raise store.in_flight.failure(error) from error
    if record is None:
        return Committed(outcomes, [], None, None, None, 0, 0.0)
    (driver := Driver(engine)).seek(record.offsets)
    entries, said = driver.take_entries(), scores if scores.scores or scores.vertex_scores else None
    if place is None or written is None:
        store.in_flight.put_down()
        (place, written), said = _timed(store.replicate, record, said, bool(entries.erasures)), None
    batch, seconds = Batch(entries, place[:2], record.arrival), time.perf_counter() - start - written
    return Committed(outcomes, reader.alerts_after(alerted), said, batch, written, events, seconds)


def _timed(write: Callable[..., Place], *arguments: object) -> tuple[Place, float]:
    start = time.perf_counter()
    return write(*arguments), time.perf_counter() - start


def _record_of(group: list[_Taken]) -> Messages | None:
    record = Messages([], {}, time.time(), {})
    for submission, (message, *_), _, _ in group:
        record.offsets.update(submission.offsets)
        if message is not None:
            if submission.sender.name:
                record.senders[len(record.messages)] = submission.sender.name
            record.messages.append(message)
    return record if record.messages or record.offsets else None


def _admit_some(
    waiting: Iterable[Submission], engine: Engine, store: Store, is_standby: bool
) -> list[_Taken]:
    """At least one, and no more than would together make the largest reply allowed."""
    group, events, probabilities = list[_Taken](), 0, 0
    for submission in waiting:
        message = submission.message
        fingerprint = fingerprint_of(message if isinstance(message, bytes) else b"")
        if submission.size > _HARMLESS_BYTES:
            store.in_flight.take(fingerprint, submission.size)
        admitted = admit(store.aside.screen(message), engine, events)
        if (
            admitted is None
            or (probabilities := probabilities + admitted.probabilities) > limits.MAX_PROBABILITIES
        ):
            break
        if (returned := _returned(submission, admitted, is_standby)) or submission.is_repeat:
            admitted = admitted._replace(message=None)
        store.in_flight.put_down()
        group.append(_Taken(submission, admitted, fingerprint, returned))
        events += len(admitted.batch.items)
    return group


def _returned(submission: Submission, admitted: Admitted, is_standby: bool) -> Returned | None:
    if admitted.is_cut and submission.give_back:
        return Returned(str(admitted.batch.items[0]), "cut")
    if cause := submission.sender.refusal(admitted.batch.items):
        return Returned(cause, "forbidden")
    return NOT_THE_LEADER if is_standby and admitted.message is not None else None


def _apply(taken: _Taken, place: Place, engine: Engine, store: Store) -> Reply | Returned:
    submission, (message, batch, *_), fingerprint, returned = taken
    if returned:
        return returned
    batch = signed(batch, submission.sender.name)
    store.in_flight.take(fingerprint, submission.size, place)
    as_msgpack = batch.is_msgpack if submission.as_msgpack is None else submission.as_msgpack
    encode, answers = _to_msgpack if as_msgpack else _to_json, list[bytes]()
    result = apply_batch(
        engine, batch, lambda some: answers.extend([encode(a.to_dict()) for a in some]), submission.is_repeat
    )
    if submission.confirm:
        reached = standing(engine, submission.confirm)
        result.confirmed.append({key: value for key, value in reached.items() if value is not None})
    return Reply(
        result, answers, as_msgpack, isinstance(message, Refused) and not message.payload, erased_by(batch)
    )
