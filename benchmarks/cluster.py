"""What Ray costs on one machine: a replay with its forests in actors, and an evaluation as tasks."""

import copy
import sys
import time

import numpy as np

from benchmarks.common import print_table, random_graph, seconds
from sapflow import Engine, events
from sapflow_protocols import evaluate
from sapflow_protocols.cluster.actors import sharded
from sapflow_protocols.cluster.connection import connected
from sapflow_protocols.cluster.tasks import ray_map
from tests.protocols.cluster.two_nodes import kill, two_nodes

BATCHES = ((1, 300), (32, 60), (2048, 8))  # rounds in a batch, and batches


class Stream:
    """An engine on a random graph with 5% labelled, and rounds that it has not seen."""

    def __init__(self, vertices: int) -> None:
        graph = random_graph(vertices, 5 * vertices)
        self.labels = graph.labels.tolist()
        self.unseen = np.random.default_rng(0).permutation(vertices).tolist()
        self.engine = Engine(trees=8)
        self.engine.load_links(range(vertices), *graph.edges.T)
        self.engine.load_labels((v, self.labels[v]) for v in self.take(vertices // 20))

    def take(self, count: int) -> list[int]:
        return [self.unseen.pop() for _ in range(count)]

    def batch(self, rounds: int) -> list[events.Event]:
        return [
            event
            for v in self.take(rounds)
            for event in (events.Predict(vertex=v), events.Update(vertex=v, label=self.labels[v]))
        ]


def timed(engine: Engine, batches: list[list[events.Event]]) -> tuple[float, list]:
    start = time.perf_counter()
    answers = [answer for batch in batches for answer in engine.apply(batch)]
    return time.perf_counter() - start, answers


def replay(vertices: int, quick: bool) -> None:
    stream = Stream(vertices)
    # Both are copies, since a copy has yet to build its forests.
    alone, engine, rows = copy.deepcopy(stream.engine), copy.deepcopy(stream.engine), []

    def compare(name: str, batches: list[list[events.Event]], unit: str, scale: float) -> None:
        (one, expected), (two, answers) = timed(alone, batches), timed(engine, batches)
        pairs = list(zip(answers, expected, strict=True))
        changed = sum(a.label != b.label for a, b in pairs)
        gap = max(abs(a.probabilities[0] - b.probabilities[0]) for a, b in pairs)
        times = [f"{spent * scale:,.2f} {unit}" for spent in (one, two)]
        rows.append([name, *times, f"{two / one:.2f}", f"{changed} of {len(pairs):,}", f"{gap:.0e}"])

    timed(Stream(200).engine, [[events.Predict(vertex=v) for v in range(200)]])  # loads the compiled code
    with sharded(engine) as actors:
        compare("first answer: start, copy and build", [stream.batch(1)], "s", 1)
        compare("the next 2,048 rounds, each", [stream.batch(2048)], "µs", 1e6 / 2048)
        for rounds, count in BATCHES:
            batches = [stream.batch(rounds) for _ in range(1 + count // 8 if quick else count)]
            compare(f"a round, in batches of {rounds:,}", batches, "µs", 1e6 / rounds / len(batches))
        kill(actors.handles[0])
        batches = [stream.batch(2048)]
        compare("2,048 rounds after `kill -9` of an actor", batches, "s", 1)
    print_table(
        ["", "one process", "on Ray", "ratio", "labels changed", "largest change in probability"], rows
    )


def evaluation(vertices: int) -> None:
    graph = random_graph(vertices, 5 * vertices)

    def run(mapper: object) -> float:
        labels = dict(enumerate(graph.labels.tolist()))
        models = ["blend", "shazoo", "vote"]
        return seconds(lambda: evaluate(graph.adjacency(), labels, models=models, runs=4, mapper=mapper))

    rows = []
    for name in ("first, with the workers' start", "second"):
        one, two = run(map), run(ray_map)
        rows.append([name, f"{one:.1f} s", f"{two:.1f} s", f"{two / one:.2f}"])
    print_table(
        [f"evaluation, 4 runs of 3 models on {vertices:,} vertices", "one process", "on Ray", "ratio"], rows
    )


def main(quick: bool) -> None:
    vertices = 20_000 if quick else 200_000
    print(
        f"Two Ray nodes of one CPU each on this machine, against one process that uses the same cores. "
        f"The graph is random, with {vertices:,} vertices, five links a vertex and 5% labelled; the model is "
        "the blend, with eight forests. No core is added, so a ratio above 1 is Ray's overhead.\n"
    )
    start = time.perf_counter()
    with two_nodes() as cluster, connected(cluster.address):
        print(f"Starting and joining the two nodes took {time.perf_counter() - start:.1f} s.\n")
        replay(vertices, quick)
        evaluation(1000 if quick else 10_000)


if __name__ == "__main__":
    main("--quick" in sys.argv)
