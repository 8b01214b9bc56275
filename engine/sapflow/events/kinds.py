"""The events. Each checks itself when it is made, and puts its values in their plain form."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from math import inf, isfinite
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from sapflow.events import values
from sapflow.events.errors import EventError, Unreadable, brief
from sapflow.events.schema import Schema
from sapflow.events.values import Feature, Label, Name, as_name

Pair = tuple[Name, Name]
Number = tuple[Name | None, int | None, int | None]
"""An event's producer, with its seq or else its offset."""
UNNUMBERED: Number = None, None, None
_NAMES = str, int

if TYPE_CHECKING:
    _Offset = int | None
    _Role = Any
    _Time = float | None
else:  # so that a decoder leaves other values to `parse`, for which they may be a key of the user's own
    _Offset, _Role = int, str
    _Time = float | str | None  # text is read as the event is made


class Event(
    msgspec.Struct,
    kw_only=True,
    omit_defaults=True,
    gc=False,
    forbid_unknown_fields=True,
    tag_field="op",
    tag=str.lower,
):
    """What any event may carry. `ignored` names the keys that it came with and has no use for."""

    id: Name | None = None
    time: _Time = None
    meta: Any = None
    producer: Name | None = None
    seq: int | None = None
    offset: _Offset = None
    ignored: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._check()
        if self.id is not None:
            self.id = values.as_name(self.id, "id")
        if self.time is not None and not (type(self.time) is float and isfinite(self.time)):
            self.time = values.as_time(self.time)
        if self.meta is not None:
            self.meta = values.as_meta(self.meta)
        if self.offset is not None:
            if self.producer is None or self.seq is not None:
                raise EventError("an offset goes with a producer, and with no seq")
            self.producer = values.as_name(self.producer, "producer")
            self.offset = values.as_offset(self.offset)
        elif self.producer is not None or self.seq is not None:
            if self.producer is None or self.seq is None:
                raise EventError("producer and seq go together: this event has only one of them")
            self.producer = values.as_name(self.producer, "producer")
            self.seq = values.as_seq(self.seq)

    def _check(self) -> None:
        raise EventError("an event is one of the kinds, not their base class")

    def to_dict(self) -> dict[str, Any]:
        """The plain map that `parse` turns into an equal event."""
        fields = msgspec.to_builtins(self)
        fields.update(dict.fromkeys(fields.pop("ignored", ())))
        return fields

    def to_encode(self) -> object:
        """What msgspec is to write for it: itself if that will do, which is faster."""
        return self.to_dict() if self.ignored or type(self) is SetSchema else self


class Link(Event):
    """Only a typed engine looks at `role`, and refuses a bad one."""

    edge: Pair
    weight: float = 1.0
    role: _Role = None

    def _check(self) -> None:
        self.edge = values.as_pair(self.edge)
        if type(self.weight) is not float or not 0 < self.weight <= values.MAX_WEIGHT:
            self.weight = values.as_weight(self.weight)
        if self.role is not None and not (type(self.role) is str and self.role.isascii()):
            try:
                self.role = values.as_meta(self.role)
            except EventError:
                self.role = ""

    def untyped(self) -> "Link":
        """The event that it is to an engine without types, to which `role` is a key of the user's own."""
        return msgspec.structs.replace(self, role=None, ignored=tuple(sorted((*self.ignored, "role"))))


class Unlink(Event):
    edge: Pair

    def _check(self) -> None:
        self.edge = values.as_pair(self.edge)


class Erase(Event):
    vertex: Name

    def _check(self) -> None:
        self.vertex = values.as_name(self.vertex)


class Tick(Event):
    def _check(self) -> None:
        if self.time is None:
            raise EventError('tick needs the field "time"')


class Watch(Event, kw_only=True):
    """An `above` of None removes the watch."""

    label: Label
    above: float | None
    type: str | None = None

    def _check(self) -> None:
        self.label = values.as_label(self.label)
        if (above := values.plain(self.above)) is not None:
            if type(above) not in (int, float) or not 0 <= above < 1:
                raise EventError(
                    "above must be a probability from 0 to below 1, such as 0.8, "
                    f"or null to remove the watch, not {brief(above)}"
                )
            self.above = float(above)
        if self.type is not None:
            if type(of_type := values.as_name(self.type, "type")) is not str or ":" in of_type:
                raise EventError(f'type must be text with no colon, such as "account", not {brief(of_type)}')
            self.type = of_type


class Targeted(Event, kw_only=True):
    """An event about either one vertex or one edge."""

    vertex: Name | None = None
    edge: Pair | None = None

    def _check(self) -> None:
        if self.edge is None and self.vertex is not None:
            self.vertex = as_name(self.vertex)
        elif self.vertex is None and self.edge is not None:
            self.edge = values.as_pair(self.edge)
        else:
            both = "" if self.vertex is None else ", not both"
            raise EventError(f"{type(self).__name__.lower()} needs a vertex or an edge{both}")


class Verdict(Targeted, kw_only=True):
    """It settles a case, or takes that back. With `if_label`, the vertex must exist and have that label."""

    by: Name | None = None
    if_label: Label | UnsetType | None = UNSET

    def _check(self) -> None:
        Targeted._check(self)
        if self.by is not None:
            self.by = values.as_name(self.by, "by")
        if self.if_label is not UNSET:
            if self.edge is not None:
                raise EventError("if_label goes with a vertex, and not with an edge")
            if self.if_label is not None:
                self.if_label = values.as_label(self.if_label, "if_label")

    def unsigned(self) -> "Verdict":
        """The event that it was under format 2, to which these two were keys of the user's own."""
        own = ["by"] * (self.by is not None) + ["if_label"] * (self.if_label is not UNSET)
        return msgspec.structs.replace(
            self, by=None, if_label=UNSET, ignored=tuple(sorted((*self.ignored, *own)))
        )


class Update(Verdict, kw_only=True):
    label: Label | float

    def _check(self) -> None:
        if self.edge is None and self.vertex is not None and self.by is None and self.if_label is UNSET:
            self.vertex = as_name(self.vertex)
        else:
            Verdict._check(self)
        if (label := self.label) is None:
            raise EventError("label is null: send a delete event to forget a label")
        if self.edge is not None:
            self.label = values.as_edge_label(label)
        else:
            self.label = as_name(label, "label") if type(label) in _NAMES else values.as_label(label)


class Delete(Verdict, kw_only=True):
    pass


class Close(Verdict, kw_only=True):
    """The vertex's outcome will not be known."""

    reason: str | None = None

    def _check(self) -> None:
        if self.vertex is None or self.edge is not None:
            raise EventError("close needs a vertex, and takes no edge")
        Verdict._check(self)
        if self.reason is not None:
            self.reason = str(values.as_name(self.reason, "reason"))


class Predict(Targeted, kw_only=True):
    explain: bool = False
    record: bool = True
    fresh: bool = False

    def _check(self) -> None:
        if self.edge is None and self.vertex is not None:
            self.vertex = as_name(self.vertex)
        else:
            Targeted._check(self)
        if self.explain is not False or self.record is not True or self.fresh is not False:
            for flag in ("explain", "record", "fresh"):
                setattr(self, flag, values.as_flag(getattr(self, flag), flag))


class Describe(Targeted, kw_only=True):
    features: dict[str, Feature]

    def _check(self) -> None:
        Targeted._check(self)
        self.features = values.as_features(self.features)


class Row(Event):
    """The engine's schema reads the `values`."""

    values: dict[Any, Any]
    explain: bool = False
    record: bool = True

    def _check(self) -> None:
        if type(self.values) is not dict:
            if not hasattr(self.values, "keys"):
                raise EventError(f"values must be an object of columns and values, not {brief(self.values)}")
            self.values = dict(self.values)
        if self.explain is not False:
            self.explain = values.as_flag(self.explain, "explain")
        if self.record is not True:
            raise EventError('a row is always recorded: leave "record" out')

    def to_dict(self) -> dict[str, Any]:
        return Event.to_dict(msgspec.structs.replace(self, values={})) | {"values": dict(self.values)}


class UseModel(Event, tag="model"):
    """`use` is the number of a model to pin, "current" to freeze the one in use, or None to learn again."""

    use: int | Literal["current"] | None

    def _check(self) -> None:
        self.use = use = values.plain(self.use)
        if not (use is None or type(use) is int or (type(use) is str and use == "current")):
            raise EventError(
                f'use must be the number of a model, "current", or null to resume learning, not {brief(use)}'
            )


class SetSchema(Event, tag="schema"):
    """As it is sent, the schema's keys stand beside `op`. So its `id` and `time` are names of columns."""

    schema: dict[str, Any]

    def _check(self) -> None:
        self.schema = Schema(self.schema).to_dict()

    def to_dict(self) -> dict[str, Any]:
        fields = Event.to_dict(self)
        return {"op": "schema", **fields.pop("schema"), **fields}


KINDS: dict[str, type[Event]] = {
    str(kind.__struct_config__.tag): kind
    for kind in (
        Link,
        Unlink,
        Update,
        Delete,
        Close,
        Predict,
        Describe,
        Erase,
        Tick,
        Watch,
        Row,
        SetSchema,
        UseModel,
    )
}
# Some keys may be the user's own. The handlers look for slips of `role` and `if_label`.
_LATER = {"ignored", "offset", "role", "by", "if_label"}
_KEYS = {op: frozenset(kind.__struct_fields__) - _LATER for op, kind in KINDS.items()}
_REQUIRED = {
    op: [field.name for field in msgspec.structs.fields(kind) if field.required] for op, kind in KINDS.items()
}


def parse(given: object) -> Event:
    """Turn a decoded map into its event, or raise `EventError` with the cause.

    A decoder passes an `EventError` in the place of what it could not read, and that is raised here.
    """
    if type(given) is dict:
        fields = given.copy()
    elif isinstance(given, Event):
        return given
    elif isinstance(given, Mapping):
        fields = dict(given)
    elif isinstance(given, EventError):
        raise EventError(str(given))
    else:
        raise EventError(f'an event must be an object with an "op", not {brief(given)}')
    op = fields.pop("op", None)
    if not isinstance(op, str) or op not in KINDS:
        problem = 'the event has no "op"' if op is None else f"unknown op {brief(op)}"
        raise EventError(f"{problem}: expected one of {', '.join(KINDS)}")
    if op == "schema":
        common = {key: fields.pop(key) for key in ("meta", "producer", "seq", "offset") if key in fields}
        return SetSchema(schema=fields, **common)
    if not fields.keys() <= _KEYS[op]:
        later = {"offset": fields.pop("offset")} if _has_offset(fields) else {}
        if op == "link" and fields.get("role") is not None:
            later["role"] = fields.pop("role")
        if issubclass(KINDS[op], Verdict):
            keys = ["if_label", "by"] if _may_be_name(fields.get("by")) else ["if_label"]
            later |= {key: fields.pop(key) for key in keys if key in fields}
        if not fields.keys() <= _KEYS[op]:
            fields = _set_aside_unknown(fields, _KEYS[op])
        fields |= later
    for name in _REQUIRED[op]:
        if name not in fields:
            raise EventError(f'{op} needs the field "{name}"')
    return KINDS[op](**fields)


def with_ticks(events: Iterable[Event], gap: float, until: float = inf) -> Iterator[Event]:
    """Events in time order, with a tick at the end of each longer gap up to a time."""
    last = inf
    for event in events:
        if event.time is not None:
            if last + gap < event.time <= until and type(event) is not Tick:
                yield Tick(time=event.time)
            last = event.time
        yield event


def numbering(given: object) -> Number:
    """The number of an event that may be bad, if that number is good."""
    if isinstance(given, Event):
        return given.producer, given.seq, given.offset
    if isinstance(given, Unreadable):
        return given.number
    if isinstance(given, Mapping):
        with contextlib.suppress(EventError):
            producer = values.as_name(given.get("producer"))
            if _has_offset(given):
                return producer, None, values.as_offset(given["offset"])
            return producer, values.as_seq(given.get("seq")), None
    return UNNUMBERED


def _has_offset(fields: Mapping[Any, Any]) -> bool:
    """Beside a seq, or with no producer, `offset` is a key of the user's own."""
    return (
        fields.get("offset") is not None and fields.get("producer") is not None and fields.get("seq") is None
    )


def _may_be_name(value: Any) -> bool:
    """Any other `by` is a key of the user's own."""
    with contextlib.suppress(EventError):
        return value is None or values.as_name(value) is not None
    return False


def _set_aside_unknown(fields: dict[Any, Any], keys: frozenset[str]) -> dict[str, Any]:
    ignored = sorted({values.as_meta(str(key)) for key in fields.keys() - keys})
    check_slips(ignored, sorted(keys - fields.keys()))
    return {key: value for key, value in fields.items() if key in keys} | {"ignored": tuple(ignored)}


def check_slips(ignored: Iterable[str], lacking: list[str]) -> None:
    """Refuse an event if a key that it has no use for is probably meant to be one that it lacks."""
    for key in ignored:
        for wanted in lacking:
            if len(key) >= 4 and _is_slip(key.lower(), wanted):
                raise EventError(f'unknown key {brief(key)}: did you mean "{wanted}"?')


def _is_slip(a: str, b: str) -> bool:
    """Whether at most one insertion, deletion, replacement or swap of neighbours turns a into b."""
    if abs(len(a) - len(b)) > 1:
        return False
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
