"""The ledger: counts of events, and the predictions that wait for their label."""

from collections import OrderedDict
from typing import Any, cast

from sapflow.events.summaries import Counts
from sapflow.tape.steps import NO_SLOT
from sapflow.tasks.scoreboard import Scoreboard

Key = str | tuple[str, str]
"""A vertex's name as text, or an edge's two."""


class Ledger:
    """Maps each target with a waiting prediction to its slot on the vertex or the edge scoreboard.

    Past `limit` waiting predictions, the oldest is dropped and counted.
    """

    vertex: Scoreboard
    edge: Scoreboard

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.events = self.rejected = self.duplicates = 0
        self.ignored_keys = self.raised_weights = self.dropped_predictions = 0
        self.waiting: OrderedDict[Key, int] = OrderedDict()
        self._edges_at: dict[str, set[tuple[str, str]]] = {}

    def wait(self, target: Key) -> int:
        """The slot for a prediction that is being served."""
        waiting = self.waiting
        if target in waiting:
            waiting.move_to_end(target)
            return waiting[target]
        if len(waiting) >= self.limit:
            self.settle(next(iter(waiting)))
            self.dropped_predictions += 1
        if not isinstance(target, str):
            self._note_ends(target)
        board = self.vertex if type(target) is str else self.edge
        waiting[target] = slot = board.free_slots.pop() if board.free_slots else board.new_slot()
        return slot

    def _note_ends(self, edge: tuple[str, str]) -> None:
        for end in edge:
            self._edges_at.setdefault(end, set()).add(edge)

    def settle(self, target: Key) -> int:
        """Free the target's slot and return it, or NO_SLOT. It is good until the next `wait`."""
        slot = self.waiting.pop(target, NO_SLOT)
        if slot == NO_SLOT:
            return slot
        if isinstance(target, str):
            self.vertex.free_slots.append(slot)
            return slot
        self.edge.free_slots.append(slot)
        for end in set(target):
            self._edges_at[end].remove(target)
            if not self._edges_at[end]:
                del self._edges_at[end]
        return slot

    def erase(self, name: str) -> None:
        """Drop the predictions about a vertex and about its edges."""
        for target in (name, *self._edges_at.get(name, ())):
            self.settle(target)

    def counts(self) -> Counts:
        return cast(Counts, {name: getattr(self, name) for name in Counts.__annotations__})

    def state(self) -> dict[str, Any]:
        waiting = self.waiting.items()
        return {
            "counts": self.counts(),
            "waiting": [target if isinstance(target, str) else list(target) for target in self.waiting],
            "vertex": self.vertex.state([slot for target, slot in waiting if isinstance(target, str)]),
            "edge": self.edge.state([slot for target, slot in waiting if not isinstance(target, str)]),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in Counts.__annotations__:
            setattr(self, name, state["counts"].get(name, 0))
        self.vertex.restore(state["vertex"])
        self.edge.restore(state["edge"])
        edges = 0
        for target in state["waiting"]:
            if isinstance(target, str):
                self.waiting[target] = len(self.waiting) - edges
            else:
                self.waiting[target[0], target[1]] = edges
                self._note_ends((target[0], target[1]))
                edges += 1
