"""Shards as Ray actors."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import ray

from sapflow import Engine
from sapflow.compiled import Array
from sapflow.events.options import Options
from sapflow_protocols.cluster.connection import on_node, result_of, working_nodes
from sapflow_protocols.cluster.forests import LostError, sharding
from sapflow_protocols.cluster.shard import Shard

_LEAST_SHARDS = 2


class Actors:
    """One shard for each node, since every shard has its own copy of the graph.

    They reserve no CPU: all must run at once, and a busy cluster would keep one waiting for ever.
    """

    def __init__(self, options: Options, threads: int | None) -> None:
        count = min(options.trees, max(_LEAST_SHARDS, len(working_nodes())))
        bounds = [options.trees * shard // count for shard in range(count + 1)]
        self.trees = [range(first, last) for first, last in pairwise(bounds)]
        self.handles: dict[int, Any] = {}
        self.places: dict[int, str] = {}
        self._options, self._threads = options, threads
        self._actor = ray.remote(num_cpus=0, enable_task_events=False)(Shard)
        for shard in range(count):
            self.renew(shard)

    def renew(self, shard: int) -> None:
        if shard in self.handles:
            ray.kill(self.handles.pop(shard))  # it may only have been out of reach
            del self.places[shard]
        nodes, load = working_nodes(), Counter(self.places.values())
        node = min(nodes, key=lambda node: load[node["NodeID"]])
        threads = self._threads or max(1, int(node["Resources"]["CPU"]) // -(-len(self.trees) // len(nodes)))
        trees, options = self.trees[shard], self._options
        self.places[shard] = node["NodeID"]
        self.handles[shard] = self._actor.options(scheduling_strategy=on_node(node)).remote(
            trees.start, trees.stop, options.seed, options.coupling, threads
        )

    def send(self, shard: int, number: int, shipments: list[tuple[Any, ...]]) -> Any:
        return self.handles[shard].run.remote(number, shipments)

    def ping(self, shard: int) -> Any:
        return self.handles[shard].ping.remote()

    def receive(self, receipt: Any) -> Array:
        return result_of(receipt, LostError)

    def close(self) -> None:
        while self.handles:
            ray.kill(self.handles.popitem()[1])


@contextlib.contextmanager
def sharded(engine: Engine, threads: int | None = None) -> Iterator[Actors | None]:
    """Within this block, actors on the connected cluster hold the engine's forests, if it has any."""
    if not engine.options.has_forests:
        yield None
        return
    with contextlib.closing(Actors(engine.options, threads)) as actors, sharding(engine, actors):
        yield actors
