"""Forests in another process: what they are sent, and the copy of the links and labels that they run on."""

import operator
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from sapflow.compiled import Array, load_on_demand
from sapflow.events.options import Options
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.names import NOBODY
from sapflow.runtime.machine import Machine
from sapflow.tape.steps import ADD, CONSULT, DESCRIBE, LABEL, LEAN_STEP, LINK, VERTEX, Page

_FIELDS = list(LEAN_STEP.fields or ())


class Shipment(NamedTuple):
    """Steps, with all that a replica needs to run them. It holds no name, of a vertex or of a class.

    `hashes` are those of the names at the first ends of its new links, and then at their second ends.
    `room`, and the `places` of copied links in the neighbour lists, give the forests the shape that they
    would have in a single process, so that their sums round alike.
    """

    room: int
    vertices: int
    classes: int
    steps: bytes
    hashes: bytes
    places: bytes = b""

    @property
    def length(self) -> int:
        return len(self.steps) // LEAN_STEP.itemsize

    @classmethod
    def of(cls, page: Page) -> Self:
        """Call before the page's first segment."""
        steps = page.steps[: page.length]
        steps = steps[steps["kind"] < DESCRIBE][_FIELDS].astype(LEAN_STEP)
        if not page.asked:  # with no questions, the replica's forests soon rest too
            steps["actions"] &= ~np.uint8(CONSULT)
        return cls._of(page.graph, steps)

    @classmethod
    def copy_of(cls, page: Page, at_once: int) -> Iterator[Self]:
        """The links and labels as they stood before the page."""
        graph = page.graph
        for start in range(0, graph.links.used, at_once):
            records = graph.links.records[start : start + at_once]
            if len(records := records[records["weight"] > 0]):
                steps = np.zeros(len(records), LEAN_STEP)
                steps["kind"], steps["weight"] = LINK, records["weight"]
                steps["vertex"], steps["other"] = records["ends"].T
                yield cls._of(graph, steps)._replace(places=records["places"].tobytes())
        for start in range(0, graph.size, at_once):
            vertices = start + np.flatnonzero(graph.labels.of[start : start + at_once] != UNLABELLED)
            steps = np.zeros(len(vertices), LEAN_STEP)
            steps["kind"], steps["actions"] = VERTEX, LABEL
            steps["vertex"], steps["label"] = vertices, graph.labels.of[vertices]
            yield cls._of(graph, steps)

    @classmethod
    def waking(cls, page: Page) -> Self:
        """A question about nobody, which has a replica build its forests."""
        return cls._of(page.graph, _question())

    @classmethod
    def _of(cls, graph: Graph, steps: Array) -> Self:
        hashes = graph.links.name_hashes[_link_ends(steps)]
        return cls(graph.room, graph.size, len(graph.classes.names), steps.tobytes(), hashes.tobytes())


def _question() -> Array:
    steps = np.zeros(1, LEAN_STEP)
    steps["kind"], steps["actions"], steps["vertex"] = VERTEX, CONSULT, NOBODY
    return steps


def _link_ends(steps: Array) -> Array:
    linking = steps[steps["kind"] == LINK]
    return np.concatenate([linking["vertex"], linking["other"]])


class Replica:
    """Some of a committee's forests, in a machine that scores and learns nothing."""

    def __init__(self, trees: range, seed: int, coupling: float, threads: int) -> None:
        options = Options(model="dprop", trees=len(trees), seed=seed, coupling=coupling)
        self._machine, self._places = Machine(options, None, threads, operator.call), bytearray()
        self._machine.committee.first_tree = trees.start

    @classmethod
    def load_code(cls) -> None:
        """Load the compiled code, so that the first real question does not wait for it."""
        cls(range(1), 0, 1.0, 1).run(Shipment(1, 1, 1, _question().tobytes(), b""))
        load_on_demand("sapflow.forests")

    def run(self, shipment: Shipment) -> Array:
        """These trees' opinions at each of `Page.questions`."""
        graph, tape, steps = self._machine.graph, self._machine.tape, np.frombuffer(shipment.steps, LEAN_STEP)
        self._places += shipment.places
        if self._places and not shipment.places:
            graph.links.reorder(np.frombuffer(self._places, np.int32).reshape(-1, 2))
            self._places = bytearray()
        graph.size = shipment.vertices
        if shipment.room > graph.room or shipment.classes > len(graph.classes.names):
            graph.room = shipment.room
            for number in range(len(graph.classes.names), shipment.classes):
                graph.classes.name(number, number)
            tape.reserve()
        graph.links.name_hashes[_link_ends(steps)] = np.frombuffer(shipment.hashes, np.uint64)
        actions = steps["actions"] & (CONSULT | LABEL | ADD)
        tape.write_many(**{name: steps[name] for name in _FIELDS} | {"actions": actions})
        return tape.page.opinions[:, np.flatnonzero(actions & CONSULT)]
