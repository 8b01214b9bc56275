"""Keeps an engine whole, or has it say that it is not.

Work on an engine cannot stop half way, so it runs inside `Guard.work`:

- A signal that comes meanwhile is held, and its handler runs when the work is done. For that the guard
  stands in for the handler, during a call and no longer.
- An `EventError` is raised before anything has changed. Any other error breaks the engine for good.
- A fork breaks the child's copy of an engine that is in a call.
"""

import os
import signal
import threading
import weakref
from _signal import getsignal
from _signal import signal as set_handler  # `signal` wraps these two in microseconds of enumerations
from collections import deque
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, TypeVar

from sapflow.events.errors import EventError

Result = TypeVar("Result")
_SIGNALS = [int(getattr(signal, name)) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]
_GRACE_SECONDS = 1.0
_MOST_POSTPONED = 256
_GUARDS: "weakref.WeakSet[Guard]" = weakref.WeakSet()


def abandon(number: int, frame: FrameType | None) -> NoReturn:
    """A handler of Ctrl-C that is never held, for a process that has no use for its engines afterwards."""
    raise KeyboardInterrupt


class Guard:
    """`failure` says what broke the engine, if anything has."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # kernels release the GIL, and must not meet on one engine
        self.failure: str | None = None
        self._calls, self._working, self._lent = 0, False, False
        self._handlers: dict[int, Any] = {}
        self._held: dict[int, FrameType | None] = {}
        self._interrupted = False  # whether Ctrl-C has stopped a user's code, and is yet to be raised
        self._postponed: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        _GUARDS.add(self)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Take the engine's turn, for a function that does its changes through `work`."""
        with self.lock:
            replaced = []
            try:
                self._calls += 1
                for number in _SIGNALS if self._calls == 1 else ():
                    if callable(handler := getsignal(number)) and handler not in (abandon, self._on_signal):
                        self._handlers[number] = handler
                        try:
                            set_handler(number, self._on_signal)
                        except ValueError:  # not the main thread, which alone gets signals
                            break
                        replaced.append(number)
                return function(*arguments)
            finally:
                self._calls -= 1
                for number in reversed(replaced):
                    if getsignal(number) == self._on_signal:  # or the caller's code has set another
                        set_handler(number, self._handlers[number])
                if self._held and not (self._working or self._lent):
                    self._deliver()

    def work(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function that takes the engine from one whole state to another."""
        if self._working or self.failure:
            self._refuse()
        self._working = True
        try:
            while self._postponed:
                earlier, given = self._postponed.popleft()
                earlier(*given)
            return function(*arguments)
        except EventError:
            raise
        except BaseException as error:
            self.failure = self.failure or type(error).__name__
            raise
        finally:
            self._working = False
            if self._held or self._interrupted:
                self._deliver()

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.call(self.work, function, *arguments)

    def postpone(self, function: Callable[..., object], *arguments: Any) -> None:
        """As `run`, for what cannot be refused. Many then share the two system calls of one. Hold `lock`."""
        if self._calls or self.failure or len(self._postponed) >= _MOST_POSTPONED:
            self.run(function, *arguments)
        else:
            self._postponed.append((function, arguments))

    def lend(self, function: Callable[..., Result], *arguments: Any, whole: bool = True) -> Result:
        """In mid-work, call a user's code, which may use the engine if that is `whole`.

        Ctrl-C gives it a moment to finish, and then makes it fail with `InterruptedError`.
        """
        if not self._interrupted:
            self._lent, self._working = True, not whole
            try:
                self._remind()
                return function(*arguments)
            except KeyboardInterrupt:
                self._interrupted = True
            finally:
                self._lent, self._working = False, True
        raise InterruptedError("Ctrl-C stopped it")

    def _refuse(self) -> NoReturn:
        if not self.failure:
            raise RuntimeError("this engine is in mid-work, and cannot be called from within that work")
        raise RuntimeError(
            f"this engine was interrupted in mid-work by {self.failure}, and is no longer whole: "
            "load a saved state, or build it again"
        )

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        in_guard = frame is not None and frame.f_code in (Guard.call.__code__, Guard.lend.__code__)
        has_grace = self._lent and number == signal.SIGINT and number not in self._held
        if in_guard or has_grace or (self._working and not self._lent and not self.failure):
            self._held[number] = frame
            self._remind()
        else:
            self._held.pop(number, None)
            self._handlers[number](number, frame)

    def _remind(self, again: bool = False) -> None:
        """If a user's code is running, and Ctrl-C is held, send it once more after the grace."""
        if self._lent and signal.SIGINT in self._held:
            if again:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                threading.Timer(_GRACE_SECONDS, self._remind, [True]).start()

    def _deliver(self) -> None:
        held, interrupted, self._held, self._interrupted = self._held, self._interrupted, {}, False
        for number in sorted(held, reverse=True):
            self._handlers[number](number, held[number])
        if interrupted:
            raise KeyboardInterrupt


def _after_fork() -> None:
    for guard in _GUARDS:
        guard.lock, guard._held, guard._lent = threading.RLock(), {}, False
        guard.failure = guard.failure or ("a fork of its process" if guard._calls else None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
