"""What a graph with a schema knows of its rows, besides their links and features. All as accepted."""

from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from sapflow.events.schema import Record, Schema

_encode = msgspec.msgpack.Encoder().encode


def digest_of(record: Record) -> int:
    """64 bits that stand for a row's values, and do not give them away."""
    return int.from_bytes(blake2b(_encode(record), digest_size=8).digest())


class RowTable:
    """`digests` has the rows that came as one event, and `edited` those that other events then changed.

    `times` has a row's own time where that was not the clock's. `configured` is the last schema that was
    given as an option, and not as an event.
    """

    def __init__(self) -> None:
        self.schema: Schema | None = None
        self.configured: dict[str, Any] | None = None
        self.digests: dict[int, int] = {}
        self.times: dict[int, float | None] = {}
        self.edited: set[int] = set()

    def is_whole(self, vertex: int) -> bool:
        return vertex in self.digests and vertex not in self.edited

    def note_edit(self, vertex: int) -> None:
        if vertex in self.digests:
            self.edited.add(vertex)

    def remove(self, vertex: int) -> None:
        self.digests.pop(vertex, None)
        self.times.pop(vertex, None)
        self.edited.discard(vertex)

    def state(self) -> dict[str, Any]:
        return {
            "schema": self.schema and self.schema.to_dict(),
            "configured": self.configured and Schema(self.configured).to_dict(),
            "vertices": np.fromiter(self.digests, np.int32, len(self.digests)),
            "digests": np.fromiter(self.digests.values(), np.uint64, len(self.digests)),
            "times": [list(self.times), list(self.times.values())],
            "edited": sorted(self.edited),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.schema, self.configured = state["schema"] and Schema(state["schema"]), state["configured"]
        self.digests = dict(zip(state["vertices"].tolist(), state["digests"].tolist(), strict=True))
        self.times, self.edited = dict(zip(*state["times"], strict=True)), set(state["edited"])
