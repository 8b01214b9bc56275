"""The ledger: counts of events, and the predictions that wait for their label."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, cast

from sapflow.events.summaries import Counts
from sapflow.feedback.scoreboard import Scoreboard
from sapflow.tape.steps import AGAIN, NO_SLOT

Key = str | tuple[str, str]
"""A vertex's name as text, or an edge's two."""

BYTES_ALLOWED = 300  # for each waiting prediction of the limit, or of LEAST_ROOM if that is more
LEAST_ROOM = 1_000_000
_BYTES_EACH, _BYTES_A_CLASS = 200, 4
_SHORT = 32  # a name of so many characters is part of _BYTES_EACH


def _bytes_for(name: str) -> int:
    return max(0, len(name) - _SHORT) * (1 if name.isascii() else 4)


class Ledger:
    """Maps each target with a waiting prediction to its slot on the vertex or the edge scoreboard.

    Past `limit` waiting predictions, or past their bytes, the oldest is dropped and counted. The bytes are
    reckoned and not measured, so that the same ones go on any machine, and after any restart.

    `scored` has the slots, by vertex, that were scored against an assumed label and may yet be mended.
    """

    vertex: Scoreboard
    edge: Scoreboard

    def __init__(self, limit: int) -> None:
        self.limit = self._most = limit
        self._counts_bytes, self._classes, self._name_bytes = True, 0, 0
        self.events = self.rejected = self.duplicates = 0
        self.ignored_keys = self.raised_weights = self.dropped_predictions = 0
        self.waiting: OrderedDict[Key, int] = OrderedDict()
        self.scored: dict[int, int] = {}
        self.on_drop: Callable[[Key], None] = lambda target: None
        self._edges_at: dict[str, set[tuple[str, str]]] = {}

    @property
    def room(self) -> int:
        """For waiting predictions."""
        return self._most

    def wait(self, target: Key) -> int:
        """The slot for a prediction that is being served, as its step has it."""
        waiting = self.waiting
        if target in waiting:
            waiting.move_to_end(target)
            return AGAIN - waiting[target] if isinstance(target, str) else waiting[target]
        board = self.vertex
        if not isinstance(target, str):
            board = self.edge
            self._note_ends(target)
        elif len(target) > _SHORT:
            self._note_names(1, target)
        while len(waiting) >= self._most:
            self._drop_oldest()
        waiting[target] = slot = board.free_slots.pop() if board.free_slots else board.new_slot()
        return slot

    def widen(self, classes: int) -> None:
        """Drop what will not fit once a vertex's prediction has so many classes. No step may be waiting."""
        self._classes = classes
        self._reckon()
        while len(self.waiting) > self._most:
            self._drop_oldest()
        if self.vertex.slots > 1.1 * self._most + len(self.scored):
            names = [target for target in self.waiting if isinstance(target, str)]
            self.vertex.keep_only([*(self.waiting[name] for name in names), *self.scored.values()])
            self.waiting.update(zip(names, range(len(names)), strict=True))
            self.scored = {vertex: slot for slot, vertex in enumerate(self.scored, len(names))}

    def count_bytes(self, wanted: bool) -> None:
        self._counts_bytes = wanted
        self._reckon()

    def _reckon(self) -> None:
        room = BYTES_ALLOWED * max(self.limit, LEAST_ROOM) - self._name_bytes
        fit = max(1, room // (_BYTES_EACH + _BYTES_A_CLASS * self._classes))
        self._most = min(self.limit, fit) if self._counts_bytes else self.limit

    def _drop_oldest(self) -> None:
        self.settle(target := next(iter(self.waiting)))
        self.on_drop(target)
        self.dropped_predictions += 1

    def _note_names(self, step: int, *names: str) -> None:
        self._name_bytes += step * sum(map(_bytes_for, names))
        self._reckon()

    def _note_ends(self, edge: tuple[str, str]) -> None:
        if len(edge[0]) > _SHORT or len(edge[1]) > _SHORT:
            self._note_names(1, *edge)
        for end in edge:
            self._edges_at.setdefault(end, set()).add(edge)

    def settle(self, target: Key) -> int:
        """Free the target's slot and return it, or NO_SLOT. It is good until the next `wait`."""
        slot = self.waiting.pop(target, NO_SLOT)
        if slot == NO_SLOT:
            return slot
        if isinstance(target, str):
            self.vertex.free_slots.append(slot)
            if len(target) > _SHORT:
                self._note_names(-1, target)
            return slot
        self.edge.free_slots.append(slot)
        if len(target[0]) > _SHORT or len(target[1]) > _SHORT:
            self._note_names(-1, *target)
        for end in set(target):
            self._edges_at[end].remove(target)
            if not self._edges_at[end]:
                del self._edges_at[end]
        return slot

    def hold(self, name: str, vertex: int) -> int:
        """As `settle`, but the slot stays in use until `release`."""
        if (slot := self.settle(name)) != NO_SLOT:
            self.scored[vertex] = self.vertex.free_slots.pop()
        return slot

    def release(self, vertex: int) -> int:
        if (slot := self.scored.pop(vertex, NO_SLOT)) != NO_SLOT:
            self.vertex.free_slots.append(slot)
        return slot

    def wait_again(self, name: str, vertex: int) -> None:
        """Undo `hold`."""
        self.settle(name)
        self.vertex.free_slots.append(self.wait(name))
        self.waiting[name] = self.scored.pop(vertex)

    def erase(self, name: str) -> int:
        """Drop the predictions about a vertex and about its edges, and say how many there were."""
        count = int(self.settle(name) != NO_SLOT)
        for edge in [*self._edges_at[name]] if name in self._edges_at else ():
            count += self.settle(edge) != NO_SLOT
        return count

    def counts(self) -> Counts:
        return cast(Counts, {name: getattr(self, name) for name in Counts.__annotations__})

    def vertex_slots(self) -> list[int]:
        """Those in use."""
        return [*(slot for key, slot in self.waiting.items() if isinstance(key, str)), *self.scored.values()]

    def state(self) -> dict[str, Any]:
        waiting = self.waiting.items()
        return {
            "counts": self.counts(),
            "waiting": [target if isinstance(target, str) else list(target) for target in self.waiting],
            "vertex": self.vertex.state(self.vertex_slots()),
            "scored": list(self.scored),
            "edge": self.edge.state([slot for target, slot in waiting if not isinstance(target, str)]),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in Counts.__annotations__:
            setattr(self, name, state["counts"][name])
        self.vertex.restore(state["vertex"])
        self.edge.restore(state["edge"])
        edges = 0
        for target in state["waiting"]:
            if isinstance(target, str):
                self.waiting[target] = len(self.waiting) - edges
                self._name_bytes += _bytes_for(target)
            else:
                self.waiting[target[0], target[1]] = edges
                self._note_ends((target[0], target[1]))
                edges += 1
        first = len(self.waiting) - edges
        self.scored = {vertex: slot for slot, vertex in enumerate(state["scored"], first)}
        self._classes = self.vertex.classes
        self._reckon()
