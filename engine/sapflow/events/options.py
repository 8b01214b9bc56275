"""An engine's options, with their defaults and valid ranges."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, TypedDict

import msgspec

from sapflow.events.errors import brief
from sapflow.events.pace import Pace
from sapflow.events.times import HOUR, USUAL_LEAP, as_duration, seconds_of
from sapflow.events.training import Hook
from sapflow.events.values import Label, as_label, plain, text_of

STATE_VERSION = 3
MODELS = ("blend", "shazoo", "dprop", "push", "vote")
BLENDED_TREES, LONE_TREES = 1, 8
"""The default committee: beside the blend's other experts, and where it answers by itself."""
LIMITS = ("max_classes", "max_waiting", "max_features")
"""The options that may be raised when a stored engine is opened."""

DURATIONS = ("keep_links", "keep_labels", "max_leap", "assume_after")

_RANGES = {
    "trees": (1, 1024),
    "seed": (-(2**63), 2**64 - 1),
    "retrain_every": (0, 2**31 - 1),
    "retrain_window": (1, 2**31 - 1),
    "max_classes": (1, 32_000),
    "max_waiting": (1, 2**30),
    "max_features": (1, 2**30),
}
_MAX_COUPLING = 1000


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """Everything besides the events that decides an engine's answers. A user's values go through `of`."""

    model: str = "blend"
    trees: int = BLENDED_TREES
    seed: int = 0
    coupling: float = 2.0
    undirected: bool = False
    edge_labels: tuple[Label, Label] | None = None
    retrain_every: int = 10_000
    retrain_window: int = 100_000
    max_classes: int = 256
    max_waiting: int = 1_000_000
    max_features: int = 65_536
    typed: bool = False
    sum_links: bool = False
    keep_links: str | None = None
    keep_labels: str | None = None
    max_leap: str | None = None
    assume: Label | None = None
    assume_after: str | None = None

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """With each value checked, and in its plain form."""
        cls(**given)  # which refuses a name that is no option
        if given.get("trees") is None:
            given["trees"] = BLENDED_TREES if given.get("model", "blend") == "blend" else LONE_TREES
        options = cls(**{name: _checked(name, value) for name, value in given.items()})
        if options.assume is not None or options.assume_after is not None:
            options._check_assumption()
        return options

    def _check_assumption(self) -> None:
        if self.assume is None or self.assume_after is None:
            raise ValueError(
                "--assume and --assume-after go together, as in --assume ok --assume-after 30d "
                '(in Python, assume="ok", assume_after="30d")'
            )
        if seconds_of(self.assume_after) > seconds_of(self.keep_links):
            raise ValueError(
                f"--assume-after {self.assume_after} is longer than --keep-links {self.keep_links}, so a "
                "vertex would be gone before its label was assumed: shorten the first, or lengthen the second"
            )

    @property
    def has_forests(self) -> bool:
        return self.model not in ("push", "vote")

    @property
    def has_clock(self) -> bool:
        return bool(self.typed or self.keep_links or self.keep_labels or self.assume_after)

    @property
    def longest_leap(self) -> str:
        windows = filter(None, (self.keep_links, self.keep_labels))
        return self.max_leap or min([USUAL_LEAP, *windows], key=seconds_of)

    @property
    def pace(self) -> Pace:
        """A `max_leap` that is given replaces the stream's own pace."""
        most = seconds_of(self.longest_leap)
        shortest = min(map(seconds_of, (self.keep_links, self.keep_labels, self.assume_after)))
        return Pace(most if self.max_leap else min(HOUR, shortest / 50), most)


def _checked(name: str, value: Any) -> Any:
    if name == "model" and value not in MODELS:
        raise ValueError(f"model must be one of {', '.join(MODELS)}, not {brief(value)}")
    if name in _RANGES:
        low, high = _RANGES[name]
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            raise ValueError(f"{name} must be an integer from {low} to {high}, not {brief(value)}")
        return int(value)
    if name == "coupling":
        if not isinstance(value, Real) or not 0 < float(value) <= _MAX_COUPLING:
            raise ValueError(f"coupling must be above 0 and at most {_MAX_COUPLING}, not {brief(value)}")
        return float(value)
    if name in ("undirected", "typed", "sum_links"):
        if plain(value) not in (True, False, None):
            raise ValueError(f"{name} must be True or False, not {brief(value)}")
        return bool(value)
    if value is None or name == "model":
        return value
    if name in DURATIONS:
        return as_duration(value, name)
    return as_label(value, name) if name == "assume" else _two_labels(value)


class Tuning(TypedDict, total=False):
    """The keywords of `Engine` that may not be given by position."""

    coupling: float
    undirected: bool
    edge_labels: Sequence[Label] | str | None
    retrain_every: int
    retrain_window: int
    max_classes: int
    max_waiting: int
    max_features: int
    typed: bool
    sum_links: bool
    keep_links: str | timedelta | None
    keep_labels: str | timedelta | None
    max_leap: str | timedelta | None
    assume: Label | None
    assume_after: str | timedelta | None


class Choices(Tuning, total=False):
    """All of `Options`, as keywords."""

    model: str
    trees: int | None
    seed: int


class Arguments(Choices, total=False):
    """All the keywords of `Engine`."""

    schema: Mapping[str, Any] | None
    retrain_hook: Hook | None
    vertex_hook: Hook | None
    workers: int | None


def reopened(stored: Mapping[str, Any], given: Mapping[str, Any]) -> Options:
    """The options of a stored engine that is opened with `given`, which may only raise its limits."""
    given = {name: value for name, value in given.items() if name != "trees" or value is not None}
    old, new = Options.of(**stored), Options.of(**{**stored, **given})
    for name in given:
        before, after = getattr(old, name), getattr(new, name)
        if name in LIMITS and after < before:
            raise ValueError(f"{name} is {before} in the stored state, and cannot be lowered to {after}")
        if name == "assume" and None not in (before, after):
            before, after = text_of(before), text_of(after)
        if name not in LIMITS and after != before:
            raise ValueError(
                f"{name} is {brief(before)} in the stored state, not {brief(after)}: "
                "to change it, write the facts out with `sapflow export` and start a new state from them"
            )
    return new


def _two_labels(given: object) -> tuple[Label, ...]:
    """Read `(negative, positive)`, or the command line's `NEGATIVE,POSITIVE`."""
    parts = [typed_label(part.strip()) for part in given.split(",")] if isinstance(given, str) else given
    if isinstance(parts, list | tuple) and len(parts) == 2:
        labels = tuple(as_label(part, "each of edge_labels") for part in parts)
        if text_of(labels[0]) != text_of(labels[1]):
            return labels
    raise ValueError(f"edge_labels must be two different names, the negative first, not {brief(given)}")


def typed_label(text: str) -> Label:
    """A label as a command line spells it."""
    if text in ("true", "false"):
        return text == "true"
    digits = text.removeprefix("-")
    return int(text) if digits.isdecimal() and len(digits) < 19 and str(int(text)) == text else text
