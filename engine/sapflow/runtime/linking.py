"""New links as steps: one at a time, or many as columns."""

import operator

import numpy as np

from sapflow.compiled import Array
from sapflow.events.values import MIN_WEIGHT, Name
from sapflow.graph.names import NOBODY
from sapflow.runtime.retention import Retention
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.tape.steps import ADD, LINK
from sapflow.tape.tape import Call

_NAMES_AT_ONCE = 1 << 16  # so that a load's scratch objects stay few


def _degrees(sources: Array, targets: Array, size: int) -> Array:
    return np.bincount(sources, minlength=size) + np.bincount(targets, minlength=size)


class Linker:
    def __init__(self, task: VertexTask, sums: bool) -> None:
        self.tape, self.graph, self.names, self.ledger = task.tape, task.graph, task.graph.names, task.ledger
        self._retraining, self._roles = task.retraining, task.ensemble.inputs.roles
        self._actions = ADD if sums else 0

    def link(self, a: Name, b: Name, weight: float, role: str = "") -> None:
        names, a_text, b_text, mask = self.names, str(a), str(b), 0
        if a_text == b_text:
            return
        if weight < MIN_WEIGHT:
            weight = MIN_WEIGHT
            self.ledger.raised_weights += 1
        first = names.index.get(a_text) or names.add(a)
        second = names.index.get(b_text) or names.add(b)
        if timeline := self.graph.timeline:
            if is_reversed := first > second:
                entry = timeline.links.date(second, first, timeline.clock.now)
            else:
                entry = timeline.links.date(first, second, timeline.clock.now)
            if role and (number := timeline.roles.add(entry, role, is_reversed)):
                if number not in self._roles.bits and timeline.roles.counts[number] == 1:
                    self.tape.call(Call.RECLASSIFY, self._retraining.reselect)
                mask = self._roles.mask(number, is_reversed)
        self.tape.write_link(LINK, first, second, weight, self._actions, mask)

    def link_all(self, vertices: Array, names: list[Name], weights: Array) -> None:
        """As `link` for each two of `vertices`, with no clock. `names` fill the places that have NOBODY."""
        holes, texts = np.flatnonzero(vertices == NOBODY), list(map(str, names))
        same = np.flatnonzero(np.fromiter(map(operator.eq, texts, texts[1:]), bool))
        if len(loops := same[holes[same] | 1 == holes[same + 1]]):  # they make no vertex
            kept = np.delete(np.arange(len(holes)), [loops, loops + 1]).tolist()
            holes, names, texts = holes[kept], [names[i] for i in kept], [texts[i] for i in kept]
        vertices[holes] = self.names.add_all(names, texts)
        rows = np.flatnonzero(vertices[::2] != vertices[1::2])
        self._write(vertices[2 * rows], vertices[2 * rows + 1], weights[rows])

    def load(
        self,
        retention: Retention | None,
        names: list[Name],
        sources: Array,
        targets: Array,
        weights: Array,
        times: Array | None,
    ) -> None:
        if retention:
            retention.begin_load(names, times, targets)
        vertices = np.zeros(len(names), np.int32)
        for start in range(0, len(names), _NAMES_AT_ONCE):
            part = names[start : start + _NAMES_AT_ONCE]
            vertices[start : start + len(part)] = self.names.add_all(part, list(map(str, part)))
            self.tape.settle()
        sources, targets = vertices[sources], vertices[targets]
        if times is not None or (sources == targets).any():
            rows = np.flatnonzero(sources != targets)
            if times is not None:
                times = times[rows := rows[np.argsort(times[rows], kind="stable")]]
            sources, targets, weights = sources[rows], targets[rows], weights[rows]
        if len(sources) > len(self.names):
            self.tape.graph.links.expect_degrees(_degrees(sources, targets, len(self.names.texts)))
        if retention:
            retention.loaded_links(sources, targets, times)
        self._write(sources, targets, weights, **self._role_fields(sources, targets, times))
        if retention:
            retention.note_isolated(vertices.tolist())
            retention.end_load()

    def _write(self, sources: Array, targets: Array, weights: Array, **roles: Array) -> None:
        if too_light := int(np.count_nonzero(weights < MIN_WEIGHT)):
            self.ledger.raised_weights += too_light
            weights = np.maximum(weights, MIN_WEIGHT)
        self.tape.write_many(
            kind=LINK, actions=self._actions, vertex=sources, other=targets, weight=weights, **roles
        )

    def _role_fields(self, sources: Array, targets: Array, times: Array | None) -> dict[str, Array]:
        """The fields that give loaded links their roles and times."""
        if not (self._roles.in_use and self.names.types and self.graph.timeline):
            return {}
        self.tape.call(Call.RECLASSIFY, self._retraining.reselect)
        numbers = [self.graph.timeline.roles.numbers.get(text, 0) for text in self.names.types.texts]
        masks = np.array(
            [[self._roles.mask(number, False), self._roles.mask(number, True)] for number in numbers]
        )
        dates = np.fmin(np.full(len(targets), np.nan) if times is None else times, self.tape.now) * 1000
        kinds = np.array(self.names.type_numbers)[targets]
        return {"row": masks[kinds, (sources > targets).astype(int)], "stamped": dates.astype(np.int64)}
