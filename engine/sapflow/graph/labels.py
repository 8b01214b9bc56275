"""Vertex labels: the classes by name for Python, and by number for compiled code."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer
from sapflow.events.errors import EventError, brief
from sapflow.events.values import Label, text_of

UNLABELLED = -1
ASSUMED = 0  # the class that is assumed, if one is
TIE = 1e-9
"""Probabilities this close count as equal, since their rounding depends on the order of events."""


class Labels(Struct):
    """The labels as far as the tape has run. A class exists while its count is above zero."""

    classes: int = integer()  # class numbers given out
    labelled: int = integer()
    of: Array = array(np.int16)
    counts: Array = array(np.int64)
    ranks: Array = array(np.int64)  # of the classes' names in text order, for ties


@helper
def set_label(labels: Labels, vertex: int, label: int) -> None:
    old = labels.of[vertex]
    if old != UNLABELLED:
        labels.counts[old] -= 1
        labels.labelled -= 1
    if label != UNLABELLED:
        labels.counts[label] += 1
        labels.labelled += 1
    labels.of[vertex] = label


@helper
def pick(labels: Labels, probabilities: Array, second: Array) -> int:
    """The likeliest class. Ties go by `second`, then to the commoner class, then by the names' order."""
    top = below = runner_up = -np.inf
    best = UNLABELLED
    for number in range(labels.classes):
        share = probabilities[number] if labels.counts[number] else -np.inf
        best = number if share > top else best
        top, below = max(top, share), max(below, min(top, share))
    if below < top - TIE:
        return best
    for number in range(labels.classes):
        if labels.counts[number] and probabilities[number] >= top - TIE:
            runner_up = max(runner_up, second[number])
    best = UNLABELLED
    for number in range(labels.classes):
        if labels.counts[number] and probabilities[number] >= top - TIE and second[number] >= runner_up - TIE:
            lead = labels.counts[number] - labels.counts[best]
            if best == UNLABELLED or lead > 0 or (lead == 0 and labels.ranks[number] < labels.ranks[best]):
                best = number
    return best


class Classes:
    """The labels as far as events have been accepted, which may be ahead of the tape.

    A class that loses its last vertex keeps its number, and so its scores, until the limit on classes
    forces a new class to take that number. The class that is assumed keeps its number for good.
    """

    def __init__(self, limit: int, assumed: Label | None = None) -> None:
        self.limit, self.assumes = limit, assumed is not None
        self.of: dict[int, int] = {}
        self.numbers: dict[str, int] = {}
        self.names: list[Label] = []
        self.counts: list[int] = []
        self.keys: dict[Label, int] = {}  # the classes that exist, as an answer's probabilities name them
        if assumed is not None:
            self.name(ASSUMED, assumed)

    def place_for(self, label: Label, leaving: int = UNLABELLED) -> int:
        """The number that a class not in `numbers` would take. `leaving` is about to lose a vertex."""
        if len(self.names) < self.limit:
            return len(self.names)
        for number, count in enumerate(self.counts):
            if count == (number == leaving) and number >= self.assumes:
                return number
        raise self._past_limit(label)

    def check_room(self, labels: Iterable[Label]) -> None:
        """Refuse these labels, before any is applied, if they bring too many classes."""
        texts = {text_of(key) for key in (*self.keys, *self.names[: self.assumes])}
        for label in labels:
            texts.add(text_of(label))
            if len(texts) > self.limit:
                raise self._past_limit(label)

    def _past_limit(self, label: Label) -> EventError:
        return EventError(
            f"label {brief(label)} would be class {self.limit + 1}, past the limit of {self.limit}: "
            "raise it with --max-classes (max_classes in Python)"
        )

    def name(self, number: int, label: Label) -> None:
        if number == len(self.names):
            self.names.append(label)
            self.counts.append(0)
        else:
            del self.numbers[text_of(self.names[number])]
            self.names[number] = label
        self.numbers[text_of(label)] = number

    def set(self, vertex: int, number: int) -> bool:
        """Give a vertex this class, or none. True if a class has come or gone by it."""
        old, counts, differ = self.of.pop(vertex, UNLABELLED), self.counts, False
        if old != UNLABELLED:
            counts[old] -= 1
            differ = not counts[old]
        if number != UNLABELLED:
            self.of[vertex] = number
            differ |= not counts[number]
            counts[number] += 1
        return differ

    def refresh(self) -> None:
        alive = [(self.names[number], number) for number, count in enumerate(self.counts) if count]
        integers = {name for name, _ in alive if type(name) is int}
        # A dict cannot hold both True and 1.
        self.keys = {text_of(k) if type(k) is bool and k in integers else k: number for k, number in alive}

    def state(self) -> dict[str, Any]:
        return {
            "classes": list(self.names),
            "vertices": np.fromiter(self.of, np.int32, len(self.of)),
            "labels": np.fromiter(self.of.values(), np.int16, len(self.of)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for number, label in enumerate(state["classes"]):
            self.name(number, label)
        self.of = dict(zip(state["vertices"].tolist(), state["labels"].tolist(), strict=True))
        self.counts = np.bincount(state["labels"], minlength=len(self.names)).tolist()
        self.refresh()
