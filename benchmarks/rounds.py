"""Engines under load, as the benchmarks of speed and memory set them up and time them."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import LabelledGraph, seconds
from sapflow import Engine

QUICK = "--quick" in sys.argv
MILLION = 20_000 if QUICK else 1_000_000
LABELLED = 0.05


class Loaded:
    """An engine on a graph, with some labels known and its forests built."""

    def __init__(self, graph: LabelledGraph | Path, share: float = LABELLED, **options: Any) -> None:
        """A path is that of a graph's two arrays, whose links are then let go as soon as they are loaded."""
        edges, self.labels = np.load(graph).values() if isinstance(graph, Path) else graph
        self.size, self._taken, self.engine = len(self.labels), 0, Engine(**options)
        self.order = np.random.default_rng(0).permutation(self.size)
        self.engine.load_links(range(self.size), *edges.T)
        del edges
        self.engine.load_labels(self.unlabelled(max(2, int(share * self.size))))
        self.engine.predict(int(self.order[-1]), record=False)

    def unlabelled(self, count: int) -> list[tuple[int, int]]:
        """The next vertices in a random order, with their true labels."""
        vertices = self.order[self._taken : self._taken + count]
        self._taken += count
        return list(zip(vertices.tolist(), self.labels[vertices].tolist(), strict=True))

    def rounds(self, count: int, forget: bool = False) -> np.ndarray:
        """The seconds of each `predict` with its `update`. `forget` then deletes the label, timed too."""
        engine = self.engine

        def update_and_delete(vertex: int, label: int) -> None:
            engine.update(vertex, label)
            engine.delete(vertex)

        times = round_times(
            engine.predict, update_and_delete if forget else engine.update, self.unlabelled(count)
        )
        times[-1] += seconds(lambda: engine.apply(()))  # an update waits for the next question
        return times

    def events(self, count: int) -> Iterator[dict[str, Any]]:
        for vertex, label in self.unlabelled(count):
            yield {"op": "predict", "vertex": vertex}
            yield {"op": "update", "vertex": vertex, "label": label}


def round_times(
    predict: Callable[[Any], Any], update: Callable[[Any, Any], Any], pairs: Iterable[Any]
) -> np.ndarray:
    clock, marks = time.perf_counter, []
    for asked, label in pairs:
        marks.append(clock())
        predict(asked)
        update(asked, label)
    marks.append(clock())
    return np.diff(marks)


def duration(time: float) -> str:
    """With two or three digits."""
    value, unit = (time, "s") if time >= 1 else (time * 1e3, "ms") if time >= 1e-3 else (time * 1e6, "µs")
    return f"{value:,.{int(value < 10)}f} {unit}"
