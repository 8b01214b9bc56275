"""Engines under load, as the benchmarks of speed and memory set them up and time them."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.common import LabelledGraph
from sapflow import Engine

QUICK = "--quick" in sys.argv
MILLION = 20_000 if QUICK else 1_000_000
LABELLED = 0.05


class Loaded:
    """An engine on a graph, with some labels known and its forests built."""

    def __init__(self, graph: LabelledGraph, share: float = LABELLED, **options: Any) -> None:
        self.size, self.labels = len(graph.labels), graph.labels
        self._order = np.random.default_rng(0).permutation(self.size)
        self._taken = 0
        self.engine = Engine(**options)
        self.engine.load_links(range(self.size), *graph.edges.T)
        self.engine.load_labels(self.unlabelled(max(2, int(share * self.size))))
        self.engine.predict(int(self._order[-1]), record=False)

    def unlabelled(self, count: int) -> list[tuple[int, int]]:
        """The next vertices in a random order, with their true labels."""
        vertices = self._order[self._taken : self._taken + count]
        self._taken += count
        return list(zip(vertices.tolist(), self.labels[vertices].tolist(), strict=True))

    def rounds(self, count: int, forget: bool = False) -> np.ndarray:
        """The seconds of each `predict` with its `update`. `forget` then deletes the label, timed too."""
        engine, clock, marks = self.engine, time.perf_counter, []
        for vertex, label in self.unlabelled(count):
            marks.append(clock())
            engine.predict(vertex)
            engine.update(vertex, label)
            if forget:
                engine.delete(vertex)
        engine.apply(())  # an update waits for the next question, so run the last one
        return np.diff([*marks, clock()])

    def events(self, count: int) -> Iterator[dict[str, Any]]:
        for vertex, label in self.unlabelled(count):
            yield {"op": "predict", "vertex": vertex}
            yield {"op": "update", "vertex": vertex, "label": label}


def micro(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs" if seconds >= 1e-5 else f"{seconds * 1e6:.1f} µs"


def milli(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 1e-2 else f"{seconds * 1e3:.2f} ms"
