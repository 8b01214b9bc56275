"""What the journal records: all that reaches an engine from outside, in the order it came."""

from typing import Any, NamedTuple

import msgspec

from sapflow_protocols.drivers import Task


class Refused(msgspec.Struct, array_like=True, omit_defaults=True):
    """Stands for a message that was turned away. With its `payload`, each event uses up its number."""

    cause: str
    payload: bytes = b""


Message = bytes | Refused


class Messages(msgspec.Struct, array_like=True, omit_defaults=True, tag="messages"):
    """The payloads that one fsync made durable, as they arrived. `senders` are tokens' names, by position.

    `arrival` is a Unix time. The engine never sees it.
    """

    messages: list[Message]
    senders: dict[int, str] = {}
    arrival: float = 0.0


class Scores(msgspec.Struct, array_like=True, omit_defaults=True, tag="scores"):
    """What users' models said while the record before this one was applied, as little-endian doubles.

    `scores` has one double for each pair, and `vertex_scores` an item for each vertex. They are apart because
    the order of calls is fixed only within a task.
    """

    scores: bytes
    vertex_scores: list[bytes] = []


class Training(msgspec.Struct, array_like=True, omit_defaults=True, tag="training"):
    """The task's batch that was due went to a worker."""

    task: Task = "edge"


class Retrained(msgspec.Struct, array_like=True, tag="retrained"):
    """The outcome of a retraining run, at the place where it took effect."""

    outcome: dict[str, Any]

    @property
    def task(self) -> Task:
        return "vertex" if self.outcome.get("task") == "vertex" else "edge"


Record = Messages | Scores | Training | Retrained


class Place(NamedTuple):
    """Where a message lies: its segment, the first byte of its record, and its position in that."""

    generation: int
    start: int
    position: int
