"""The error that a bad event raises."""

import reprlib
from typing import Any

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60


class EventError(ValueError):
    """An event was refused, and changed nothing.

    From `Engine.apply`, `index` is the event's position and `predictions` the answers before it.
    """

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.index: int | None = None
        self.predictions: list[Any] = []


class Unreadable(EventError):
    """A decoder passes this in the place of an event. `number` is the event's, as `numbering` gives it."""

    def __init__(self, cause: str, number: tuple[Any, Any, Any]) -> None:
        super().__init__(cause)
        self.number = number


def brief(value: object) -> str:
    """A user's value, short and escaped enough for one line of a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    return _BRIEF.repr(value)
