"""The driver's side of a sharded engine: it sends the pages out, and takes the opinions in.

The driver keeps the graph, and a forest depends on the graph alone. So a lost shard needs no log and no
checkpoint: its successor gets a copy of the graph as it stood before the current page.
"""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from sapflow import Engine
from sapflow.compiled import Array
from sapflow.runtime.driver import Driver
from sapflow.runtime.replica import Shipment
from sapflow.tape.steps import Page
from sapflow.tape.tape import Forests
from sapflow_protocols.errors import InputError

MOST_HELD = 1 << 16  # steps that wait for a question before they are sent without one
COPIED_AT_ONCE = 1 << 18  # links or labels
ATTEMPTS = 3
_LOG = logging.getLogger("sapflow.cluster")


class LostError(Exception):
    """A shard's process is gone, or cannot be reached."""


class Hosts(Protocol):
    """Where the shards run. `trees[shard]` are the numbers of its trees."""

    trees: list[range]

    def renew(self, shard: int) -> None:
        """Replace the shard with an empty one, or raise `InputError` if there is no place for it."""

    def send(self, shard: int, number: int, shipments: list[tuple[Any, ...]]) -> Any:
        """Start `Shard.run`, and return a receipt at once."""

    def ping(self, shard: int) -> Any:
        """Likewise for `Shard.ping`."""

    def receive(self, receipt: Any) -> Array:
        """Wait for the result, or raise `LostError`."""


def _fail(cause: str) -> NoReturn:
    raise InputError(cause)


class ShardedForests(Forests):
    """A page makes one round trip, before its first segment, while the graph is as the last one left it.

    `is_rebuilding` holds from a loss until every shard has the graph again. `give_up` is called, in
    mid-work, if that cannot be.
    """

    def __init__(self, page: Page, hosts: Hosts, give_up: Callable[[str], NoReturn] = _fail) -> None:
        self._page, self._hosts, self._give_up = page, hosts, give_up
        self.is_rebuilding = False
        self._waiting_since: float | None = None
        self._due: dict[int, int] = {}  # the next batch's number, for each shard that has the graph
        self._held: list[Shipment] = []
        self._held_steps = 0
        self._receipts: dict[int, Any] | None = None  # for this page, once it has been started

    @property
    def waiting_seconds(self) -> float:
        """How long a shard has kept the driver waiting. Any thread may ask."""
        return 0.0 if (since := self._waiting_since) is None else time.monotonic() - since

    def reserve(self) -> None:
        """Each shipment says how much room it needs."""

    def start(self) -> None:
        self._questions, self._receipts = self._page.questions(), {}
        if not (self._due or len(self._questions)):
            return  # the copy of the graph that the first question brings will include these steps
        self._shipment = Shipment.of(self._page)
        self._held += [self._shipment] if self._shipment.length else []
        self._held_steps += self._shipment.length
        if len(self._questions) or self._held_steps >= MOST_HELD:
            self._receipts = self._send_held()

    def advance(self, start: int) -> int:
        if start == 0:
            if self._receipts is None:
                self.start()
            (opinions, lost), self._receipts = self._receive(self._receipts or {}), None
            self._report(lost)
            if len(self._questions):
                if len(opinions) < len(self._hosts.trees):
                    opinions |= self._catch_up(self._shipment)
                for shard, trees in enumerate(self._hosts.trees):
                    self._page.opinions[trees.start : trees.stop, self._questions] = opinions[shard]
        return self._page.segment(start)

    def mend(self) -> None:
        """Between two calls of the engine: hear from every shard, and rebuild the lost without a question."""
        pings = {shard: self._hosts.ping(shard) for shard in range(len(self._hosts.trees))}
        self._report(self._receive(pings)[1])
        if self.is_rebuilding:
            if self._held:  # the copy will include them, so the other shards must have had them
                self._report(self._receive(self._send_held())[1])
            self._catch_up(Shipment.waking(self._page))

    def _send_held(self) -> dict[int, Any]:
        held, self._held, self._held_steps = self._held, [], 0
        return self._send(list(self._due), held)

    def _send(self, shards: list[int], shipments: list[Shipment]) -> dict[int, Any]:
        plain = [tuple(shipment) for shipment in shipments]
        receipts = {shard: self._hosts.send(shard, self._due[shard], plain) for shard in shards}
        self._due |= {shard: self._due[shard] + 1 for shard in shards}
        return receipts

    def _receive(self, receipts: dict[int, Any]) -> tuple[dict[int, Array], dict[int, str]]:
        """The opinions of some shards, and how the others were lost."""
        opinions, lost, self._waiting_since = {}, {}, time.monotonic()
        for shard, receipt in receipts.items():
            try:
                opinions[shard] = self._hosts.receive(receipt)
            except LostError as error:
                lost[shard] = str(error)
                self._due.pop(shard, None)
        self._waiting_since = None
        return opinions, lost

    def _report(self, lost: dict[int, str]) -> None:
        for shard, cause in lost.items():
            _LOG.warning("shard %d was lost (%s); its forests will be built again", shard, cause)
            self.is_rebuilding = True
            try:
                self._hosts.renew(shard)
            except InputError as error:
                self._give_up(str(error))

    def _catch_up(self, shipment: Shipment) -> dict[int, Array]:
        """Give the graph to the empty shards, and return their opinions on this shipment."""
        empty = [shard for shard in range(len(self._hosts.trees)) if shard not in self._due]
        opinions: dict[int, Array] = {}
        for attempt in range(1, ATTEMPTS + 1):
            self._due |= dict.fromkeys(empty, 0)
            lost: dict[int, str] = {}
            for part in Shipment.copy_of(self._page, COPIED_AT_ONCE):
                lost |= self._receive(self._send([shard for shard in empty if shard not in lost], [part]))[1]
            answered, late = self._receive(self._send([s for s in empty if s not in lost], [shipment]))
            opinions |= answered
            lost |= late
            if not lost:
                break
            if attempt == ATTEMPTS:
                shard, cause = lost.popitem()
                self._give_up(
                    f"--ray: shard {shard} was lost {ATTEMPTS} times while it built its forests ({cause}): "
                    "if its node is short of memory, add nodes or lower --trees"
                )
            self._report(lost)
            empty = list(lost)
        self.is_rebuilding = False
        return opinions


def sharding(engine: Engine, hosts: Hosts) -> contextlib.AbstractContextManager[None]:
    """Within this block the hosts hold the engine's forests."""
    return Driver(engine).forests_from(lambda page: ShardedForests(page, hosts))
