"""What is known of vertices as cases for review, besides their labels. All as accepted."""

from typing import Any, NamedTuple

import numpy as np

from sapflow.events.values import Name


class Closure(NamedTuple):
    reason: str | None
    by: Name | None


EXPIRED = Closure("its label has expired", None)
"""It lasts until the vertex gets a link or features, or without a schema a recorded question."""


class Cases:
    """A `closed` vertex is in no queue, raises no alert and is never assumed.

    `labellers` has who gave a vertex its label, or took its last one away, where the event said.
    """

    def __init__(self) -> None:
        self.closed: dict[int, Closure] = {}
        self.labellers: dict[int, Name] = {}

    def has_expired(self, vertex: int) -> bool:
        return self.closed.get(vertex) == EXPIRED

    def remove(self, vertex: int) -> None:
        self.closed.pop(vertex, None)
        self.labellers.pop(vertex, None)

    def state(self) -> dict[str, Any]:
        codes = {closure: code for code, closure in enumerate(dict.fromkeys(self.closed.values()))}
        return {
            "closed": np.fromiter(self.closed, np.int32, len(self.closed)),
            "closures": list(map(list, codes)),
            "codes": np.fromiter(map(codes.__getitem__, self.closed.values()), np.int32, len(self.closed)),
            "labellers": [list(each) for each in self.labellers.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        closures = [Closure(*closure) for closure in state["closures"]]
        self.closed.update(
            zip(state["closed"].tolist(), map(closures.__getitem__, state["codes"].tolist()), strict=True)
        )
        self.labellers.update(state["labellers"])
