"""The error that a bad event raises."""

import difflib
import re
import reprlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

_MOST_LISTED = 30
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60


class EventError(ValueError):
    """A `ValueError` that says why an event was refused. The event has changed nothing.

    Attributes:
        index: If `Engine.apply` raised it, the position of the event. The events before it were applied.
        predictions: The answers to those earlier events.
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


class UnknownVertex(KeyError):
    def __str__(self) -> str:
        return self.args[0]  # a KeyError would quote it


def listed(noun: str, known: Collection[object]) -> str:
    """The choices, for a message about one that is not among them."""
    shown = briefs(sorted(known, key=str), _MOST_LISTED)
    return f"the {noun} are {shown}" if known else f"there are no {noun} yet"


def suggestion(given: object, known: Iterable[object]) -> str:
    """The end of a message about a name that is probably a slip of a known one, or else nothing."""
    texts = {str(name).casefold(): name for name in known}
    near = difflib.get_close_matches(str(given)[:100].casefold(), texts, 1, 0.7)
    return f"; did you mean {brief(texts[near[0]])}?" if near else ""


def plural(noun: str) -> str:
    if noun == "vertex":
        return "vertices"
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def briefs(values: Sequence[object], most: int) -> str:
    """The first so many, and a count of the rest."""
    more = len(values) - most
    return ", ".join(map(brief, values[:most])) + f" and {more} more" * (more > 0)


def brief(value: object) -> str:
    """A user's value, short and escaped enough for one line of a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    return _BRIEF.repr(value)
