"""New links as steps: one at a time, or many as columns."""

import operator
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.values import MIN_WEIGHT, Name
from sapflow.features.columns import MOST_ROLES
from sapflow.graph.names import NOBODY
from sapflow.graph.types import type_of
from sapflow.runtime.retention import Retention
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.tape.steps import ADD, LINK
from sapflow.tape.tape import Call

_NAMES_AT_ONCE = 1 << 16  # so that a load's scratch objects stay few


def _degrees(sources: Array, targets: Array, size: int) -> Array:
    return np.bincount(sources, minlength=size) + np.bincount(targets, minlength=size)


class Linker:
    def __init__(self, task: VertexTask, retention: Retention | None, sums: bool) -> None:
        self.tape, self.names, self.ledger, self.retention = (
            task.tape,
            task.graph.names,
            task.ledger,
            retention,
        )
        self._retraining, self._actions = task.retraining, ADD if sums else 0
        self._has_roles = bool(retention and retention.types) and task.learns

    def link(self, a: Name, b: Name, weight: float, role: str | None = None) -> None:
        names, a_text, b_text = self.names, str(a), str(b)
        if a_text == b_text:
            return
        if weight < MIN_WEIGHT:
            weight = MIN_WEIGHT
            self.ledger.raised_weights += 1
        first = names.index.get(a_text) or names.add(a)
        second = names.index.get(b_text) or names.add(b)
        if not (retention := self.retention):
            self.tape.write_link(LINK, first, second, weight, self._actions)
            return
        timeline, role = retention.timeline, (role or type_of(b)) if retention.types else ""
        if (number := timeline.roles.numbers.get(role, MOST_ROLES + 1)) > self._retraining.shape.roles:
            number = self._role_number(role) if self._has_roles else 0
        if is_reversed := first > second:
            self.tape.write_link(LINK, first, second, weight, self._actions, -number)
            entry = timeline.links.date(second, first, retention.clock.now)
        else:
            self.tape.write_link(LINK, first, second, weight, self._actions, number)
            entry = timeline.links.date(first, second, retention.clock.now)
        timeline.roles.add(entry, role, is_reversed)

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
        self, names: list[Name], sources: Array, targets: Array, weights: Array, times: Array | None
    ) -> None:
        if self.retention:
            self.retention.begin_load(names, times, targets)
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
        self._write(sources, targets, weights, **self._roles(sources, targets, times))
        if self.retention:
            self.retention.loaded_links(sources, targets, times)
            self.retention.note_isolated(vertices.tolist())
            self.retention.end_load()

    def _write(self, sources: Array, targets: Array, weights: Array, **roles: Array) -> None:
        if too_light := int(np.count_nonzero(weights < MIN_WEIGHT)):
            self.ledger.raised_weights += too_light
            weights = np.maximum(weights, MIN_WEIGHT)
        self.tape.write_many(
            kind=LINK, actions=self._actions, vertex=sources, other=targets, weight=weights, **roles
        )

    def _roles(self, sources: Array, targets: Array, times: Array | None) -> dict[str, Array]:
        """The fields that give loaded links their roles and times."""
        if not self._has_roles:
            return {}
        names: Any = self.names
        kinds = np.array(names.type_numbers)[targets]
        roles = np.zeros(len(names.types.texts), np.int16)
        for first in np.sort(np.unique(kinds, return_index=True)[1]).tolist():
            roles[kinds[first]] = self._role_number(names.types.texts[kinds[first]])
        dates = np.fmin(np.full(len(kinds), np.nan) if times is None else times, self.tape.now) * 1000
        return {"label": roles[kinds] * np.sign(targets - sources), "stamped": dates.astype(np.int64)}

    def _role_number(self, role: str) -> int:
        """0 for a role that has no columns."""
        roles = self.retention.timeline.roles  # type: ignore[union-attr]
        if role not in roles.numbers and len(roles.texts) > MOST_ROLES:
            return 0
        if self._retraining.shape.roles < (number := roles.number(role)) <= MOST_ROLES:
            self.tape.call(Call.RECLASSIFY, self._retraining.refit, (), number)
        return number if number <= MOST_ROLES else 0
