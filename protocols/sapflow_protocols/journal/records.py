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

    `arrival` is a Unix time. The engine never sees it. `offsets` are how far the log that they came from has
    then been read.
    """

    messages: list[Message]
    senders: dict[int, str] = {}
    arrival: float = 0.0
    offsets: dict[str, int | None] = {}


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


Change = Messages | Training | Retrained


class Mark(msgspec.Struct, array_like=True, frozen=True):
    """How far a state has followed the replicated journal whose topic has this `topic_id`.

    That began with the state of this `identity`. Its entries are numbered: `number` is the last, `checksum`
    covers all up to that, and `erased` is the last with an erasure. The next lies at `offset` or later.
    """

    topic_id: int
    identity: str
    number: int
    checksum: int
    erased: int
    offset: int


class Replicated(msgspec.Struct, array_like=True, tag="replicated"):
    """An entry of the replicated journal. It is one record, so a crash cannot part it from its scores."""

    change: Change
    scores: Scores | None
    mark: Mark


Record = Change | Scores | Replicated


class Place(NamedTuple):
    """Where a message lies: its segment, the first byte of its record, and its position in that."""

    generation: int
    start: int
    position: int
