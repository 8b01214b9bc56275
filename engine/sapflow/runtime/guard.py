"""Keeps an engine whole, or has it say that it is not.

Work on an engine cannot stop half way, so it goes through `Guard.run`:

- A signal that comes meanwhile is held, and its handler runs when the work is done.
- An `EventError` is raised before anything has changed. Any other error breaks the engine for good.
- A fork breaks the child's copy of an engine that is in a call.

To hold a signal, a `_StandIn` takes its handler's place for the length of the call.
"""

import os
import signal
import threading
import weakref
from _signal import SIGINT, getsignal
from _signal import signal as set_handler  # `signal` wraps these in microseconds of enumerations
from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType
from typing import Any, NoReturn, TypeVar

from sapflow.events.errors import EventError

Result = TypeVar("Result")
_TERM, _ALARM = int(signal.SIGTERM), int(getattr(signal, "SIGALRM", signal.SIGTERM))  # Windows has no alarm
_SIGNALS = _TERM, _ALARM, SIGINT
_GRACE_SECONDS = 1.0
_INTERRUPTED = 0  # among the held signals: Ctrl-C has stopped a user's code, and is yet to be raised
# Not a WeakSet: that forgets a member in Python code, where the interpreter would swallow a Ctrl-C.
_GUARDS: "set[weakref.ref[Guard]]" = set()


def abandon(number: int, frame: FrameType | None) -> NoReturn:
    """A handler of Ctrl-C that is never held, for a process that has no use for its engines afterwards."""
    raise KeyboardInterrupt


class _StandIn(partial):
    """Of `_on_signal` and the handler that it stands in for."""


def _on_signal(handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
    if not any(guard.holds(number, frame, handler) for guard in _at_work()):
        if number == SIGINT:  # or else it could stop the step down itself. The next work stands in again.
            _step_down([number])
        handler(number, frame)


def _guards() -> list["Guard"]:
    return [guard for reference in _GUARDS.copy() if (guard := reference())]


def _at_work() -> list["Guard"]:
    """The guards that are in mid-work on this thread."""
    return [guard for guard in _guards() if (guard.working or guard.lent) and guard.lock._is_owned()]


def _stand_ins(handlers: Sequence[Any]) -> list[tuple[int, _StandIn]]:
    """For those of these handlers of `_SIGNALS` that need one."""
    return [
        (number, _StandIn(_on_signal, handler))
        for number, handler in zip(_SIGNALS, handlers, strict=True)
        if callable(handler) and handler is not abandon and type(handler) is not _StandIn
    ]


def _step_down(numbers: Sequence[int]) -> None:
    for number in numbers:
        if type(stand_in := getsignal(number)) is _StandIn:
            set_handler(number, stand_in.args[0])


class Guard:
    """`failure` says what broke the engine, if anything has."""

    def __init__(self) -> None:
        self.lock: Any = threading.RLock()  # kernels release the GIL, and must not meet on one engine
        self.failure: str | None = None
        self.working = self.lent = self._lent_whole = False
        self.held: dict[int, Callable[[], object]] = {}  # long work ends early if this has anything
        self._is_covered = False  # in a `call` that has stood in where it can, and that is not for Ctrl-C
        self._handlers: tuple[Any, ...] = ()  # as they were last found
        self._stand_ins = _stand_ins([None] * len(_SIGNALS))
        _GUARDS.add(weakref.ref(self, _GUARDS.discard))

    def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Do work that takes the engine from one whole state to another."""
        with self.lock:
            if self.working or self.failure:
                self._refuse()
            replaced = self._stand_in()
            self.working = True
            try:
                return work(*arguments)
            except EventError:
                raise
            except BaseException as error:
                self.failure = self.failure or type(error).__name__
                raise
            finally:
                self.working = False
                for number, stand_in in replaced:
                    if getsignal(number) is stand_in:
                        set_handler(number, stand_in.args[0])
                if self.held:
                    self._deliver()

    def call(self, function: Callable[[], Result]) -> Result:
        """Call a function that may stop anywhere, since it makes any changes through `run`."""
        with self.lock:
            replaced = None
            try:
                replaced = self._stand_in()
                self._is_covered = type(getsignal(SIGINT)) is not _StandIn
                self.run(tuple)  # so that a broken engine does not use up the caller's events
                return function()
            finally:
                self._is_covered = False
                if replaced or (threading.current_thread() is threading.main_thread() and not _at_work()):
                    _step_down(_SIGNALS)

    def lend(self, function: Callable[..., Result], *arguments: Any, whole: bool = True) -> Result:
        """In mid-work, call a user's code, which may use the engine if that is `whole`.

        Ctrl-C gives it a moment to finish, and then makes it fail with `InterruptedError`.
        """
        if _INTERRUPTED not in self.held:
            self.lent, self._lent_whole, self.working = True, whole, not whole
            try:
                self._remind()
                return function(*arguments)
            except KeyboardInterrupt:
                self.held[_INTERRUPTED] = partial(abandon, SIGINT, None)
            finally:
                self.lent, self.working = False, True
        raise InterruptedError("Ctrl-C stopped it")

    def holds(self, number: int, frame: FrameType | None, handler: Callable[..., object]) -> bool:
        """Whether the signal is to wait. In a user's code only the first Ctrl-C does."""
        in_lent_code = self.lent and not (self._lent_whole and self.working)
        in_lent_code &= frame is not None and frame.f_code is not Guard.lend.__code__
        if self.failure or (in_lent_code and (number != SIGINT or self.held.pop(number, None))):
            return False
        self.held[number] = lambda: handler(number, frame)
        self._remind()
        return True

    def _stand_in(self) -> Sequence[tuple[int, _StandIn]]:
        """Returns the signals whose handlers it has replaced, and by what."""
        if (handlers := (getsignal(_TERM), getsignal(_ALARM), getsignal(SIGINT))) != self._handlers:
            if type(handlers[-1]) is _StandIn:
                return ()
            self._handlers, self._stand_ins = handlers, _stand_ins(handlers)
        if self._is_covered:
            return ()
        try:
            for number, stand_in in self._stand_ins:
                set_handler(number, stand_in)
        except ValueError:  # only the main thread gets signals
            return ()
        return self._stand_ins

    def _remind(self, again: bool = False) -> None:
        """If a user's code is running, and Ctrl-C is held, send it once more after the grace."""
        if self.lent and SIGINT in self.held:
            if again:
                signal.pthread_kill(threading.main_thread().ident or 0, SIGINT)
            else:
                threading.Timer(_GRACE_SECONDS, self._remind, [True]).start()

    def _deliver(self) -> None:
        held = self.held.copy()
        self.held.clear()
        for number in sorted(held, reverse=True):
            held[number]()

    def _refuse(self) -> NoReturn:
        if not self.failure:
            raise RuntimeError("this engine is in mid-work, and cannot be called from within that work")
        raise RuntimeError(
            f"this engine was interrupted in mid-work by {self.failure}, and is no longer whole: "
            "load a saved state, or build it again"
        )


def _after_fork() -> None:
    for guard in _guards():
        if guard.lock._is_owned() or not guard.lock.acquire(blocking=False):
            guard.failure = guard.failure or "a fork of its process"
        guard.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
