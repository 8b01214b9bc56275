"""What a graph with a schema knows of its rows, besides their links and features. All as accepted."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from sapflow.events.records import Record
from sapflow.events.schema import Schema

_encode = msgspec.msgpack.Encoder().encode


def digest_of(record: Record) -> int:
    """64 bits that stand for a row's values, and do not give them away."""
    return int.from_bytes(blake2b(_encode(record), digest_size=8).digest())


class RowTable:
    """`digests` has the rows that came as one event, and `edited` those that other events then changed.

    `missing` has the columns that `link` and `describe` have yet to give a row. `times` has a row's own time
    where that was not the clock's. `configured` is the last schema that was an option, and not an event.
    """

    def __init__(self) -> None:
        self.schema: Schema | None = None
        self.widest: Schema | None = None  # with the dropped columns, which old rows still have
        self.configured: dict[str, Any] | None = None
        self.digests: dict[int, int] = {}
        self.times: dict[int, float | None] = {}
        self.edited: set[int] = set()
        self.missing: dict[int, set[str]] = {}

    def is_whole(self, vertex: int) -> bool:
        return vertex in self.digests and vertex not in self.edited

    def note_edit(
        self, vertex: int, is_new: bool, given: Iterable[str], replaced: Iterable[str] = ()
    ) -> None:
        """A row has been given these columns by hand, in place of any that are `replaced`."""
        assert self.schema
        if vertex in self.digests:
            self.edited.add(vertex)
        before = self.schema.input_columns if is_new else self.missing.pop(vertex, ())
        if missing := {*before, *replaced}.difference(given):
            self.missing[vertex] = missing

    def remove(self, vertex: int) -> None:
        self.digests.pop(vertex, None)
        self.times.pop(vertex, None)
        self.edited.discard(vertex)
        self.missing.pop(vertex, None)

    def state(self) -> dict[str, Any]:
        return {
            "schema": self.schema and self.schema.to_dict(),
            "widest": self.widest and self.widest.to_dict(),
            "configured": self.configured and Schema(self.configured).to_dict(),
            "vertices": np.fromiter(self.digests, np.int32, len(self.digests)),
            "digests": np.fromiter(self.digests.values(), np.uint64, len(self.digests)),
            "times": [list(self.times), list(self.times.values())],
            "edited": sorted(self.edited),
            "missing": [[vertex, sorted(columns)] for vertex, columns in self.missing.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.schema, self.widest = (state[key] and Schema(state[key]) for key in ("schema", "widest"))
        self.configured = state["configured"]
        self.digests = dict(zip(state["vertices"].tolist(), state["digests"].tolist(), strict=True))
        self.times, self.edited = dict(zip(*state["times"], strict=True)), set(state["edited"])
        self.missing = {vertex: set(columns) for vertex, columns in state["missing"]}
