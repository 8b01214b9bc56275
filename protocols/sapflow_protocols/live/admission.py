"""What is to become of a message, settled before the journal sees it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sapflow import Engine
from sapflow.events import Predict, Row, Update
from sapflow.events.values import MAX_NAME_LENGTH, Label, text_of
from sapflow.reads.reader import Reader
from sapflow_protocols.formats.events import Decoded
from sapflow_protocols.formats.payloads import split_payload
from sapflow_protocols.journal.applying import decode_message
from sapflow_protocols.journal.records import Message, Refused
from sapflow_protocols.live import limits

HEAVIEST_CLASS = 1 + MAX_NAME_LENGTH // limits.CHARACTERS_A_PROBABILITY


class Admitted(NamedTuple):
    """`message` is what the journal takes, or None for no trace. `probabilities` bounds its answers."""

    message: Message | None
    batch: Decoded
    probabilities: int = 0
    is_cut: bool = False


def admit(message: Message, engine: Engine, events_ahead: int) -> Admitted | None:
    """None if that depends on what the events ahead, which are yet to be applied, do to the classes."""
    if isinstance(message, Refused):
        return _refused(message)
    parts = split_payload(message, limits.MAX_PAYLOAD_EVENTS + 1)
    if len(parts.texts) > limits.MAX_PAYLOAD_EVENTS:
        return _refused(limits.TOO_MANY)
    if parts.cut:
        return _refused(Refused(f"the payload is cut short: {parts.cut}"))._replace(is_cut=True)
    batch = parts.decoded()
    questions: list[Any] = [item for item in batch.items if type(item) in (Predict, Row)]
    classes = Reader(engine).classes
    most_classes = min(engine.options.max_classes, len(classes) + events_ahead + len(batch.items))
    probabilities = len(questions) * max(2, most_classes)
    if probabilities * HEAVIEST_CLASS > limits.MAX_PROBABILITIES:
        if events_ahead:
            return None
        labels = (item.label for item in batch.items if type(item) is Update and item.edge is None)
        weight = probabilities_in([*classes, *labels], engine.options.max_classes)  # type: ignore[list-item]
        probabilities = sum(
            2 if type(question) is Predict and question.edge else weight for question in questions
        )
        if probabilities > limits.MAX_PROBABILITIES:
            return _refused(
                Refused(
                    f"the payload is over the limit of {limits.MAX_PROBABILITIES} for its questions times "
                    f"the classes: send at most {limits.MAX_PROBABILITIES // weight} questions at a time"
                )
            )
    leaves_trace = len(questions) < len(batch.items) or any(
        q.record or q.producer is not None for q in questions
    )
    return Admitted(message if leaves_trace else None, batch, probabilities)


def _refused(refusal: Refused) -> Admitted:
    return Admitted(refusal, decode_message(refusal))


def probabilities_in(labels: Iterable[Label], most: int) -> int:
    """The probabilities in one answer, at worst, once these are the classes."""
    lengths = sorted(map(len, set(map(text_of, labels))), reverse=True)[:most]
    return sum(1 + (length - 1) // limits.CHARACTERS_A_PROBABILITY for length in lengths)
