"""One message through an engine. The service, its recovery and `replay DIR` all come this way."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from sapflow import Engine
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, Unreadable, brief
from sapflow.events.kinds import Erase, Event, Predict, Row, Verdict
from sapflow.events.parsing import Number, numbering
from sapflow.events.values import Name, as_meta
from sapflow.runtime.driver import Driver
from sapflow_protocols.formats.events import Decoded
from sapflow_protocols.formats.payloads import split_payload
from sapflow_protocols.journal import first_format
from sapflow_protocols.journal.codec import VERSION
from sapflow_protocols.journal.records import Message, Refused

OnAnswers = Callable[[list[Prediction]], None]
_ANSWERS_AT_ONCE = 500
_ECHOED_BYTES = 4096
_EXCERPT_BYTES = 200


@dataclass(slots=True)
class Result:
    """What came of one message. `events` counts all that it held, and `past_gap` those not tried.

    `answered` has the line of each answer's question.
    """

    rejected: list[dict[str, Any]] = field(default_factory=list)
    confirmed: list[dict[str, Any]] = field(default_factory=list)
    answered: list[int] = field(default_factory=list)
    events: int = 0
    past_gap: int = 0


def decode_message(message: Message, version: int = VERSION) -> Decoded:
    """`version` is that of the segment that holds it."""
    if not isinstance(message, Refused):
        return first_format.decode_payload(message) if version == 1 else split_payload(message).decoded()
    if not message.payload:
        return Decoded([EventError(message.cause)], [1])
    batch = decode_message(message.payload, version)
    return batch._replace(items=[Unreadable(message.cause, numbering(item)) for item in batch.items])


def signed(batch: Decoded, sender: str | None) -> Decoded:
    """With the name of the sender's token on each verdict, whatever that said itself."""
    if sender is not None:
        for item in batch.items:
            if isinstance(item, Verdict):
                item.by = sender
    return batch


def apply_batch(
    engine: Engine, batch: Decoded, on_answers: OnAnswers = lambda answers: None, is_repeat: bool = False
) -> Result:
    """The answers come a few hundred at a time, so that they need never be in memory together.

    A repeat was applied before, and is only answered.
    """
    result, refused = Result(events=len(batch.items)), set()
    apply = Driver(engine).answer_again if is_repeat else engine.apply
    is_plain = not [item for item in batch.items if getattr(item, "producer", True) is not None]
    numbers = [] if is_plain else list(map(numbering, batch.items))
    senders = {(str(producer), seq is None): producer for producer, seq, _ in numbers if producer is not None}
    tried = _without_gaps(engine, batch, numbers, result) if senders else range(len(batch.items))
    items = [batch.items[index] for index in tried] if result.past_gap else batch.items

    def reject(index: int, error: EventError) -> None:
        refused.add(start + index)
        result.rejected.append(_rejection(batch, tried[start + index], str(error)))

    questions = [n for n, item in enumerate(items) if type(item) in (Predict, Row)]
    for start, stop in itertools.pairwise([0, *questions[_ANSWERS_AT_ONCE::_ANSWERS_AT_ONCE], len(items)]):
        on_answers(apply(items[start:stop], reject))
    result.answered = [batch.lines[tried[n]] for n in questions if n not in refused]
    result.rejected.sort(key=lambda rejection: rejection["line"])
    result.confirmed = [
        {"producer": name}
        | ({"offset": engine.last_offset(name)} if by_offset else {"seq": engine.confirmed(name)})
        for (_, by_offset), name in senders.items()
    ]
    return result


def erased_by(batch: Decoded) -> list[Name]:
    return [item.vertex for item in batch.items if type(item) is Erase]


def standing(engine: Engine, producer: Name) -> dict[str, Any]:
    """How far a producer has got, by either kind of number."""
    return {"producer": producer, "seq": engine.confirmed(producer), "offset": engine.last_offset(producer)}


def _without_gaps(engine: Engine, batch: Decoded, numbers: list[Number], result: Result) -> list[int]:
    """The events to try. Of those past a gap, the first of each producer's is reported."""
    gaps: dict[str, dict[str, Any]] = {}
    reached: dict[str, int] = {}
    tried = []
    for index, (producer, seq, _) in enumerate(numbers):
        if producer is not None and seq is not None:
            if (text := str(producer)) not in reached:
                reached[text] = engine.confirmed(text)
            if seq == (expected := reached[text] + 1):
                reached[text] = seq
            elif seq > expected:
                if text not in gaps:
                    cause = f"a gap: seq {seq} of producer {brief(producer)} came before seq {expected}"
                    place = {"line": batch.lines[index], "cause": cause, "producer": producer, "seq": seq}
                    gaps[text] = place | {"expected": expected, "events": 0}
                gaps[text]["events"] += 1
                continue
        tried.append(index)
    result.rejected, result.past_gap = list(gaps.values()), len(numbers) - len(tried)
    return tried


def _rejection(batch: Decoded, index: int, cause: str) -> dict[str, Any]:
    item, rejection = batch.items[index], {"line": batch.lines[index], "cause": cause}
    number = zip(("producer", "seq", "offset"), numbering(item), strict=True)
    rejection |= {key: value for key, value in number if value is not None}
    if not isinstance(item, EventError):
        rejection["event"] = _echo(item.to_dict() if isinstance(item, Event) else item)
    elif batch.texts:
        rejection["event"] = batch.texts[index][:_EXCERPT_BYTES].decode(errors="replace")
    return rejection


def _echo(value: Any) -> Any:
    """The value itself if JSON can carry it and it is small, or else a short text."""
    with contextlib.suppress(EventError):
        if len(msgspec.json.encode(plain := as_meta(value))) <= _ECHOED_BYTES:
            return plain
    return brief(value).encode(errors="replace").decode()
