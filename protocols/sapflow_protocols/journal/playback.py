"""Records through an engine. The service, its recovery and `replay DIR` all come this way."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from sapflow import Engine
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, brief
from sapflow.events.kinds import Event, numbering
from sapflow.events.values import Name, as_meta
from sapflow.interface import Driver
from sapflow_protocols.formats.events import Decoded, decode_payload
from sapflow_protocols.journal.records import Message, Messages, Record, Refused, Retrained, Scores, Training

_ECHOED_BYTES = 4096
_EXCERPT_BYTES = 200


@dataclass(slots=True)
class Result:
    """What came of one message. `events` counts all that it held, and `past_gap` those not tried."""

    answers: list[Prediction] = field(default_factory=list)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    confirmed: list[tuple[Name, int]] = field(default_factory=list)
    is_msgpack: bool = False
    events: int = 0
    past_gap: int = 0


def apply_message(engine: Engine, message: Message) -> Result:
    if isinstance(message, Refused):
        engine.reject()
        return Result(rejected=[{"line": 1, "cause": message.cause}], events=1)
    batch = decode_payload(message)
    result = Result(is_msgpack=batch.is_msgpack, events=len(batch.items))
    numbers = [(i.producer, i.seq) if isinstance(i, Event) else numbering(i) for i in batch.items]
    producers = {str(producer): producer for producer, _ in numbers if producer is not None}
    if producers:
        batch = _without_gaps(batch, numbers, {text: engine.confirmed(text) for text in producers}, result)
    errors: list[tuple[int, str]] = []
    result.answers = engine.apply(batch.items, lambda index, error: errors.append((index, str(error))))
    if errors:
        is_lines = not batch.is_msgpack and (len(batch.items) == 1 or not message.lstrip().startswith(b"["))
        texts = message.splitlines() if is_lines else []
        result.rejected += [_rejection(batch.items[i], batch.lines[i], cause, texts) for i, cause in errors]
        result.rejected.sort(key=lambda rejection: rejection["line"])
    result.confirmed = [(producer, engine.confirmed(producer)) for producer in producers.values()]
    return result


def _without_gaps(batch: Decoded, numbers: list[Any], reached: dict[str, int], result: Result) -> Decoded:
    """Set aside the events past a gap, and report the first of each producer's."""
    gaps: dict[str, dict[str, Any]] = {}
    left = set()
    for index, (producer, seq) in enumerate(numbers):
        if producer is None:
            continue
        expected = reached[text := str(producer)] + 1
        if seq == expected:
            reached[text] = seq
        elif seq > expected:
            left.add(index)
            if text not in gaps:
                cause = f"a gap: seq {seq} of producer {brief(producer)} came before seq {expected}"
                place = {"line": batch.lines[index], "cause": cause, "producer": producer, "seq": seq}
                gaps[text] = place | {"expected": expected, "events": 0}
            gaps[text]["events"] += 1
    if not left:
        return batch
    result.rejected, result.past_gap = list(gaps.values()), len(left)
    kept = [index for index in range(len(numbers)) if index not in left]
    return batch._replace(items=[batch.items[i] for i in kept], lines=[batch.lines[i] for i in kept])


def _rejection(item: Any, line: int, cause: str, texts: list[bytes]) -> dict[str, Any]:
    rejection: dict[str, Any] = {"line": line, "cause": cause}
    producer, seq = numbering(item)
    if producer is not None:
        rejection |= {"producer": producer, "seq": seq}
    if not isinstance(item, EventError):
        rejection["event"] = _echo(item.to_dict() if isinstance(item, Event) else item)
    elif line <= len(texts):
        rejection["event"] = texts[line - 1][:_EXCERPT_BYTES].decode(errors="replace")
    return rejection


def _echo(value: Any) -> Any:
    """The value itself if JSON can carry it and it is small, or else a short text."""
    with contextlib.suppress(EventError):
        if len(msgspec.json.encode(plain := as_meta(value))) <= _ECHOED_BYTES:
            return plain
    return brief(value).encode(errors="replace").decode()


def play(engine: Engine, records: Iterable[Record]) -> Iterator[Result]:
    """Apply a segment's records again, with the scores and retraining outcomes that they had."""
    waiting: list[Message] = []  # until the next record shows whether they have scores
    for record in records:
        yield from _apply_scored(engine, waiting, record.scores if isinstance(record, Scores) else b"")
        waiting = record.messages if isinstance(record, Messages) else []
        if isinstance(record, Training):
            Driver(engine).begin()
        elif isinstance(record, Retrained):
            Driver(engine).accept(record.outcome)
    yield from _apply_scored(engine, waiting, b"")


def _apply_scored(engine: Engine, messages: list[Message], journalled: bytes) -> list[Result]:
    """Scores that a crash kept from the journal were never part of an answer: the model abstains."""
    scores = np.frombuffer(journalled, "<f8")

    def next_scores(features: np.ndarray) -> np.ndarray:
        nonlocal scores
        taken, scores = scores[: len(features)], scores[len(features) :]
        return np.concatenate([taken, np.full(len(features) - len(taken), np.nan)])

    Driver(engine).retrain_elsewhere(next_scores)  # once they are used up, the model abstains for good
    return [apply_message(engine, message) for message in messages]
