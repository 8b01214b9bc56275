"""The one thread that touches the engine and writes the journal. It never does so from within the loop.

Handing each message to a worker thread and back was measured to cost a lone event over HTTP 12% to 17% of its
round trips a second (by a bare queue, and by an executor), and batches 3% to 5%. So the engine's thread runs
the loop too, and stops it for each piece of work. If the work is not over in a moment, a stand-in thread runs
the loop until it is. Whoever holds the baton runs the loop.

    engine's thread   loop │ work │ loop │ work . . . . . . . . . . │ loop
    stand-in                                    │ loop . . . . . . . │
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Value = TypeVar("Value")
_MOMENT = 0.05  # the loop stands still for at most twice this


class EngineThread:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._work: deque[tuple[asyncio.Future[Any], Callable[[], Any]]] = deque()
        self._since: float | None = None
        self._baton, self._ended = threading.Lock(), threading.Event()

    @classmethod
    def drive(cls, main: Callable[["EngineThread"], Coroutine[Any, Any, Value]]) -> Value:
        """As `asyncio.run`, with the caller as the engine's thread."""
        with asyncio.Runner() as runner:
            thread = cls(runner.get_loop())
            return thread._drive(runner.get_loop().create_task(main(thread)))

    @property
    def busy_seconds(self) -> float:
        """How long the present piece of work has taken."""
        return 0.0 if (since := self._since) is None else time.monotonic() - since

    def run(self, work: Callable[[], Value]) -> asyncio.Future[Value]:
        """Work is done in the order given. To cancel the future does not stop it."""
        future: asyncio.Future[Value] = self._loop.create_future()
        self._work.append((future, work))
        if self._since is None:
            self._loop.stop()
        return future

    def _drive(self, task: asyncio.Task[Value]) -> Value:
        task.add_done_callback(lambda _: self._loop.stop())
        self._baton.acquire()
        threading.Thread(target=self._stand_in, name="stand-in", daemon=True).start()
        try:
            while not task.done():
                if self._work:
                    self._loop.stop()  # after one turn
                self._loop.run_forever()
                if self._work:
                    self._do(*self._work.popleft())
        finally:
            self._ended.set()
        return task.result()

    def _do(self, future: asyncio.Future[Any], work: Callable[[], Any]) -> None:
        self._since = time.monotonic()
        self._baton.release()
        try:
            settle, outcome = future.set_result, work()
        except Exception as error:
            settle, outcome = future.set_exception, error
        finally:
            self._since = None
            if not self._baton.acquire(blocking=False):
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._baton.acquire()
        if not future.cancelled():
            settle(outcome)

    def _stand_in(self) -> None:
        while not self._ended.wait(_MOMENT):
            if self.busy_seconds > _MOMENT and self._baton.acquire(blocking=False):
                try:
                    self._loop.run_forever()
                finally:
                    self._baton.release()
