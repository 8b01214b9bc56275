"""The one thread that touches the engine and writes the journal, so that the loop stays with its sockets."""

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class EngineThread:
    """Work is done in the order given. Every message is handed over, which a bare queue does fastest."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._work: queue.SimpleQueue[tuple[asyncio.Future[Any], Callable[[], Any]] | None] = (
            queue.SimpleQueue()
        )
        self._since: float | None = None
        self._thread = threading.Thread(target=self._serve, name="engine", daemon=True)
        self._thread.start()

    @property
    def busy_seconds(self) -> float:
        """How long the present piece of work has taken."""
        return 0.0 if (since := self._since) is None else time.monotonic() - since

    def run(self, work: Callable[[], Value]) -> asyncio.Future[Value]:
        """To cancel the future does not stop the work."""
        future: asyncio.Future[Value] = self._loop.create_future()
        self._work.put((future, work))
        return future

    def close(self) -> None:
        """Block until all work is done."""
        self._work.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while job := self._work.get():
            self._do(*job)
            del job  # its future holds a reply, which may be large

    def _do(self, future: asyncio.Future[Any], work: Callable[[], Any]) -> None:
        self._since = time.monotonic()
        try:
            settle, outcome = future.set_result, work()
        except BaseException as error:
            settle, outcome = future.set_exception, error
        self._since = None
        with contextlib.suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(lambda: future.cancelled() or settle(outcome))
