"""Vertex labels: the classes by name for Python, and by number for compiled code."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer
from sapflow.errors import EventError, brief
from sapflow.values import Label, text_of

UNLABELLED = -1


class Labels(Struct):
    """The labels as far as the tape has run. A class exists while its count is above zero."""

    classes: int = integer()  # class numbers given out
    labelled: int = integer()
    of: Array = array(np.int16)
    counts: Array = array(np.int64)
    ranks: Array = array(np.int64)  # of the classes' names in text order, for ties

    def reserve_vertices(self, vertices: int) -> None:
        self.of = grown(self.of, vertices, fill=UNLABELLED)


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


class Classes:
    """The labels as far as events have been accepted, which may be ahead of the tape.

    A class that loses its last vertex keeps its number, and so its scores, until the limit on classes
    forces a new class to take that number.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.of: dict[int, int] = {}
        self.numbers: dict[str, int] = {}
        self.names: list[Label] = []
        self.counts: list[int] = []
        self.alive: list[int] = []
        self.keys: list[Label] = []

    def place_for(self, label: Label, leaving: int = UNLABELLED) -> int:
        """The number that a class not in `numbers` would take. `leaving` is about to lose a vertex."""
        if len(self.names) < self.limit:
            return len(self.names)
        for number, count in enumerate(self.counts):
            if count == (number == leaving):
                return number
        raise self.past_limit(label)

    def past_limit(self, label: Label) -> EventError:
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

    def ranks(self) -> list[int]:
        return np.argsort([self.numbers[text] for text in sorted(self.numbers)]).tolist()

    def refresh(self) -> None:
        """List the classes that exist, and their keys in an answer's probabilities."""
        self.alive = [number for number, count in enumerate(self.counts) if count]
        names = [self.names[number] for number in self.alive]
        integers = {name for name in names if type(name) is int}
        # A dict cannot hold both True and 1.
        self.keys = [text_of(name) if type(name) is bool and name in integers else name for name in names]

    def state(self) -> dict[str, Any]:
        return {
            "classes": list(self.names),
            "vertices": np.fromiter(self.of, np.int32, len(self.of)),
            "labels": np.fromiter(self.of.values(), np.int16, len(self.of)),
        }
