"""The service's forests on Ray, and its watch on the cluster.

Shards hold nothing that the state lacks. So a lost shard is rebuilt, and when the cluster is lost for good
the service just ends, as in a crash: the engine may be in mid-work, waiting for a reply that never comes.
"""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import NoReturn

from sapflow import Engine
from sapflow.runtime.driver import Driver
from sapflow.tape.steps import Page
from sapflow_protocols.cluster.actors import Actors
from sapflow_protocols.cluster.connection import is_member
from sapflow_protocols.cluster.forests import ShardedForests

log = logging.getLogger("sapflow.live")

_BEAT_SECONDS = 1.0
_LONG_WAIT_SECONDS = 3.0  # Ray takes several times as long to find that a node is dead
# Unanswered questions to the head, of one or two beats each. After a minute Ray would abort the process.
# They are counted, and not timed, so that a pause of this process is not taken for the head's silence.
SILENCES_TO_TELL, SILENCES_TO_END = 2, 15


class Shards:
    """Make it while connected. `adopt`, `mend` and `close` belong to the engine's thread.

    `abandon` ends the process, from any thread.
    """

    def __init__(self, abandon: Callable[[], NoReturn]) -> None:
        self._abandon = abandon
        self._forests: ShardedForests | None = None
        self._adoption = contextlib.ExitStack()
        self._silences, self._closed = 0, threading.Event()
        self._watcher = threading.Thread(target=self._watch_the_head, name="ray-watch", daemon=True)
        self._watcher.start()

    def adopt(self, engine: Engine) -> None:
        """Keep this engine's forests, in place of any earlier engine's."""
        self._adoption.close()
        self._forests = None
        if not engine.options.has_forests:
            return
        actors = self._adoption.enter_context(contextlib.closing(Actors(engine.options, None)))

        def make(page: Page) -> ShardedForests:
            self._forests = ShardedForests(page, actors, self._give_up)
            return self._forests

        self._adoption.enter_context(Driver(engine).forests_from(make))
        log.info("the forests are on Ray; shards: %d", len(actors.trees))

    def mend(self) -> None:
        """A service that is not ready may be sent no question, so it must not wait for one to rebuild."""
        if self._forests:
            self._forests.mend()

    def problem(self) -> str | None:
        if self._silences >= SILENCES_TO_TELL:
            return "waiting for the Ray cluster"
        if (forests := self._forests) and forests.is_rebuilding:
            return "rebuilding a shard"
        return "waiting for a shard" if forests and forests.waiting_seconds > _LONG_WAIT_SECONDS else None

    def close(self) -> None:
        try:
            self._adoption.close()
        finally:
            self._closed.set()
            self._watcher.join()

    def _watch_the_head(self) -> None:
        while not self._closed.wait(_BEAT_SECONDS):
            if (standing := is_member(_BEAT_SECONDS)) is False:
                self._give_up("--ray: the cluster has lost the node on which the service runs")
            self._silences = 0 if standing else self._silences + 1
            if self._silences == SILENCES_TO_TELL:
                log.warning("the head of the Ray cluster does not answer")
            if self._silences == SILENCES_TO_END:
                self._give_up("--ray: the cluster is lost, since its head no longer answers")

    def _give_up(self, cause: str) -> NoReturn:
        log.error("%s. The state is whole: start the service again, with a cluster or without --ray", cause)
        self._abandon()
