"""What is known of vertices as cases for review, besides their labels. All as accepted."""

from typing import Any, NamedTuple

from sapflow.events.values import Name

EXPIRED = "its label has expired"
"""The reason of a case that a label had settled.

It lasts until the vertex gets a link or features, or without a schema a recorded question.
"""


class Closure(NamedTuple):
    reason: str | None
    by: Name | None


class Cases:
    """A `closed` vertex is in no queue, raises no alert and is never assumed.

    `labellers` has who gave a vertex its label, or took its last one away, where the event said.
    """

    def __init__(self) -> None:
        self.closed: dict[int, Closure] = {}
        self.labellers: dict[int, Name] = {}

    def has_expired(self, vertex: int) -> bool:
        return vertex in self.closed and self.closed[vertex].reason == EXPIRED

    def remove(self, vertex: int) -> None:
        self.closed.pop(vertex, None)
        self.labellers.pop(vertex, None)

    def state(self) -> dict[str, Any]:
        return {
            "closed": [[vertex, *closure] for vertex, closure in self.closed.items()],
            "labellers": [list(each) for each in self.labellers.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.closed.update((vertex, Closure(*closure)) for vertex, *closure in state["closed"])
        self.labellers.update(state["labellers"])
