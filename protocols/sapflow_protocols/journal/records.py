"""What the journal records: all that reaches an engine from outside, in the order it came."""

from typing import Any, NamedTuple

import msgspec


class Refused(msgspec.Struct, array_like=True, omit_defaults=True):
    """Stands for a message that was turned away. With its `payload`, each event uses up its number."""

    cause: str
    payload: bytes = b""


Message = bytes | Refused


class Messages(msgspec.Struct, array_like=True, tag="messages"):
    """The payloads that one fsync made durable, as they arrived."""

    messages: list[Message]


class Scores(msgspec.Struct, array_like=True, tag="scores"):
    """What a user's model said while the record before this one was applied, as little-endian doubles."""

    scores: bytes


class Training(msgspec.Struct, array_like=True, tag="training"):
    """The batch that was due went to a worker."""


class Retrained(msgspec.Struct, array_like=True, tag="retrained"):
    """The outcome of a retraining run, at the place where it took effect."""

    outcome: dict[str, Any]


Record = Messages | Scores | Training | Retrained


class Place(NamedTuple):
    """Where a message lies: its segment, the first byte of its record, and its position in that."""

    generation: int
    start: int
    position: int
