"""The driver's side of a sharded engine: it sends the tapes out, and takes the opinions in.

The driver keeps the graph, and a forest depends on the graph alone. So a lost shard needs no log and no
checkpoint: its successor gets a copy of the graph as it stood before the current tape.
"""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from sapflow.compiled import Array
from sapflow.engine import Engine
from sapflow.graph.labels import UNLABELLED
from sapflow.pipeline import Pipeline
from sapflow.tape import LABEL, LINK, NO_SLOT, QUIET, STEP
from sapflow_protocols.cluster.shard import Reel, questions_in
from sapflow_protocols.errors import InputError

MOST_HELD = 1 << 16  # steps that wait for a question before they are sent without one
COPIED_AT_ONCE = 1 << 18  # links or labels
ATTEMPTS = 3
_LOG = logging.getLogger("sapflow.cluster")


class LostError(Exception):
    """A shard's process is gone, or cannot be reached."""


class Hosts(Protocol):
    """Where the shards run. `shares[shard]` are the numbers of its trees."""

    shares: list[range]

    def renew(self, shard: int) -> None:
        """Replace the shard with an empty one."""

    def send(self, shard: int, number: int, reels: list[tuple[Any, ...]]) -> Any:
        """Start `Shard.run`, and return a receipt at once."""

    def receive(self, receipt: Any) -> Array:
        """Wait for the result, or raise `LostError`."""


class Driver:
    """Called with each tape before it runs, when the links and labels are those of the tape before."""

    def __init__(self, pipeline: Pipeline, hosts: Hosts) -> None:
        self._pipeline, self._hosts = pipeline, hosts
        self._due: dict[int, int] = {}  # the next batch's number, for each shard that has the graph
        self._held: list[Reel] = []
        self._held_steps = 0

    def __call__(self, steps: Array) -> None:
        questions = questions_in(steps)
        if not (self._due or len(questions)):
            return  # the copy of the graph that the first question brings will include these steps
        reel = Reel.of(steps, self._pipeline)
        self._held.append(reel)
        self._held_steps += len(steps)
        if not len(questions) and self._held_steps < MOST_HELD:
            return
        opinions, lost = self._exchange(list(self._due), self._held)
        self._held, self._held_steps = [], 0
        self._report(lost)
        if len(questions):
            if len(opinions) < len(self._hosts.shares):
                self._catch_up(opinions, reel)
            for shard, trees in enumerate(self._hosts.shares):
                self._pipeline.opinions.shares[trees.start : trees.stop, questions] = opinions[shard]

    def _exchange(self, shards: list[int], reels: list[Reel]) -> tuple[dict[int, Array], dict[int, str]]:
        """One round trip to these shards at once: the opinions of some, and how the others were lost."""
        plain = [tuple(reel) for reel in reels]
        receipts = {shard: self._hosts.send(shard, self._due[shard], plain) for shard in shards}
        opinions, lost = {}, {}
        for shard, receipt in receipts.items():
            try:
                opinions[shard] = self._hosts.receive(receipt)
                self._due[shard] += 1
            except LostError as error:
                lost[shard] = str(error)
                del self._due[shard]
        return opinions, lost

    def _report(self, lost: dict[int, str]) -> None:
        for shard, cause in lost.items():
            _LOG.warning("shard %d was lost (%s); its forests will be built again", shard, cause)
            self._hosts.renew(shard)

    def _catch_up(self, opinions: dict[int, Array], reel: Reel) -> None:
        """Give the graph to the empty shards, and add their opinions on this reel."""
        empty = [shard for shard in range(len(self._hosts.shares)) if shard not in opinions]
        for attempt in range(1, ATTEMPTS + 1):
            self._due |= dict.fromkeys(empty, 0)
            lost: dict[int, str] = {}
            for part in self._copy_of_graph():
                lost |= self._exchange([shard for shard in empty if shard not in lost], [part])[1]
            answered, late = self._exchange([shard for shard in empty if shard not in lost], [reel])
            opinions |= answered
            lost |= late
            if not lost:
                return
            if attempt < ATTEMPTS:
                self._report(lost)
                empty = list(lost)
        shard, cause = lost.popitem()
        raise InputError(
            f"--ray: shard {shard} was lost {ATTEMPTS} times while it built its forests ({cause}): "
            "if its node is short of memory, add nodes or lower --trees"
        )

    def _copy_of_graph(self) -> Iterator[Reel]:
        links, labels = self._pipeline.links, self._pipeline.stage.labels.of
        for start in range(0, links.used, COPIED_AT_ONCE):
            records = links.records[start : start + COPIED_AT_ONCE]
            records = records[records["weight"] > 0]
            if len(records):
                reel = self._reel(LINK, records["ends"][:, 0], records["ends"][:, 1], records["weight"])
                yield reel._replace(places=records["places"].tobytes())
        for start in range(0, len(labels), COPIED_AT_ONCE):
            vertices = start + np.flatnonzero(labels[start : start + COPIED_AT_ONCE] != UNLABELLED)
            yield self._reel(LABEL | QUIET, vertices, labels[vertices], 0.0)

    def _reel(self, does: int, vertices: Array, others: Array, weights: Array | float) -> Reel:
        steps = np.empty(len(vertices), STEP)
        steps["does"], steps["vertex"], steps["other"] = does, vertices, others
        steps["slot"], steps["weight"] = NO_SLOT, weights
        return Reel.of(steps, self._pipeline)


@contextlib.contextmanager
def driving(engine: Engine, hosts: Hosts) -> Iterator[None]:
    """Within this block the hosts hold the engine's forests."""
    pipeline = engine._machine.pipeline  # the public surface of `Engine` has no place for this
    pipeline.delegate(Driver(pipeline, hosts))
    try:
        yield
    finally:
        pipeline.delegate(None)
