"""The events. Each checks itself when it is made, and puts its values in their plain form.

The docstrings of the kinds are the manual's reference of events, so they speak to users.
"""

from collections.abc import Iterable, Iterator
from math import inf, isfinite
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from sapflow.events import values
from sapflow.events.errors import EventError, brief
from sapflow.events.schema import Schema
from sapflow.events.values import Feature, Label, Name, as_name

Pair = tuple[Name, Name]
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
    """Any event may carry these keys, except that a schema has no `id` or `time` of its own.

    Attributes:
        id: Your name for the event, as text or an integer. The answer repeats it. An event that equals an
            earlier one with the same `id` is a duplicate, and changes nothing.
        time: When it happened, in Unix seconds or ISO 8601. A time with no zone is in UTC. It moves the
            engine's clock, if there is one, and never changes the order of events.
        meta: Any data of your own. The answer repeats it.
        producer: The name of the sender, or of the log that the event comes from. It needs `seq` or `offset`.
        seq: The event's number among those of its producer, counted from 1.
        offset: The event's place in its producer's log, counted from 0. It is ignored beside a `seq`, and
            without a `producer`.
    """

    id: Name | None = None
    time: _Time = None
    meta: Any = None
    producer: Name | None = None
    seq: int | None = None
    offset: _Offset = None
    ignored: tuple[str, ...] = ()  # the keys that it came with and has no use for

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
    """Joins two vertices, or changes the weight of their link.

    A link has no direction. Vertices that do not exist yet are created. A link from a vertex to itself does
    nothing, and is no error.

    Attributes:
        edge: The names of the two vertices.
        weight: How strong the link is. It must be above 0.
        role: Under `--typed`, what the second vertex is to the first, such as `payer`. The default is the
            second vertex's type. Other engines ignore it.

    Example:
        {"op":"link","edge":["ann","bob"],"weight":2.5}
    """

    edge: Pair
    weight: float = 1.0
    role: _Role = None  # only a typed engine looks at it, and refuses a bad one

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
    """Removes a link. Its two vertices stay. If there is no such link, nothing happens.

    Attributes:
        edge: The names of the two vertices, in either order.

    Example:
        {"op":"unlink","edge":["ann","bob"]}
    """

    edge: Pair

    def _check(self) -> None:
        self.edge = values.as_pair(self.edge)


class Erase(Event):
    """Removes a vertex with its links, label, features, signs and training examples.

    Attributes:
        vertex: The vertex's name.

    Example:
        {"op":"erase","vertex":"ann"}
    """

    vertex: Name

    def _check(self) -> None:
        self.vertex = values.as_name(self.vertex)


class Tick(Event):
    """Moves the engine's clock forward to the event's `time`, however far that is.

    Send it when the stream is quiet and old facts should still expire. An engine with no clock ignores it.

    Example:
        {"op":"tick","time":"2025-06-01"}
    """

    def _check(self) -> None:
        if self.time is None:
            raise EventError('tick needs the field "time"')


class Watch(Event, kw_only=True):
    """Asks for an alert whenever an unlabelled vertex is found likely to belong to a class.

    There is one watch for each label and type, so a second event replaces the first.

    Attributes:
        label: The class to watch for.
        above: The probability that a vertex must pass. Null removes the watch.
        type: Under `--typed`, watch only the vertices of this type.

    Example:
        {"op":"watch","label":"spam","above":0.8}
    """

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
    """An event about either one vertex or one edge.

    Attributes:
        vertex: The vertex's name.
        edge: In place of `vertex`, the names of the vertex that gives a sign and of the one that gets it.
    """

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
    """An event that settles a case, or takes that back.

    Attributes:
        by: Who says so. A value that is neither text nor an integer is ignored.
        if_label: The event is refused unless the vertex exists and has this label now. Null means that it
            must have none. An assumed label counts as none. It is not allowed with an `edge`.
    """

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
    """Reveals the label of a vertex or the sign of a pair, or corrects it.

    The first label is a trial: the engine scores its earlier answer against it, and then learns from it.
    Vertices that do not exist yet are created. A sign makes no link.

    Attributes:
        label: The vertex's class. For an edge, a number other than 0, a boolean, or one of `--edge-labels`.

    Example:
        {"op":"update","vertex":"ann","label":"spam"}
        {"op":"update","edge":["ann","bob"],"label":-1}
    """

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
    """Forgets the label of a vertex or the sign of a pair. The links and features stay.

    If the vertex has no label and was closed, it is open again. Otherwise, if there is nothing to forget,
    nothing happens.

    Example:
        {"op":"delete","vertex":"ann"}
    """


class Close(Verdict, kw_only=True):
    """Says that a vertex's outcome will not be known, as when a payment was blocked.

    The vertex must exist. It leaves the review queue, raises no alert, and is never given an assumed label.
    If a real label does come, it counts as usual.

    Attributes:
        vertex: The vertex's name. Required.
        edge: Not allowed, since a pair cannot be closed.
        reason: Any text that says why.

    Example:
        {"op":"close","vertex":"bob","reason":"blocked"}
    """

    reason: str | None = None

    def _check(self) -> None:
        if self.vertex is None or self.edge is not None:
            raise EventError("close needs a vertex, and takes no edge")
        Verdict._check(self)
        if self.reason is not None:
            self.reason = str(values.as_name(self.reason, "reason"))


class Predict(Targeted, kw_only=True):
    """Asks for the label of a vertex or the sign of a pair. It creates no vertex.

    Attributes:
        explain: If true, the answer says how it came about.
        record: If false, the question leaves no trace: its answer is not kept to be scored, and it is not
            counted as an event.
        fresh: If true, the answer is given as if the target had no label, and its next `update` is a trial.

    Example:
        {"op":"predict","vertex":"bob","id":"q1"}
        {"op":"predict","edge":["ann","bob"]}
    """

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
    """Replaces all the features of a vertex or of a pair. Vertices that do not exist yet are created.

    Attributes:
        features: An object of numbers and categories, by name. Text and booleans are categories.

    Example:
        {"op":"describe","vertex":"ann","features":{"age":3,"country":"NL"}}
    """

    features: dict[str, Feature]

    def _check(self) -> None:
        Targeted._check(self)
        self.features = values.as_features(self.features)


class Row(Event):
    """Adds one row of a table as the vertex `row:ID`, and answers for it. The engine must have a schema.

    Attributes:
        values: The row, as an object with every column of the schema. Null and empty text mean a missing
            value. Other keys are ignored.
        explain: If true, the answer says how it came about.
        record: A row is always recorded, so false is refused.

    Example:
        {"op":"row","values":{"id":"p7","time":"2025-04-30T04:00:00Z","card":50,"amount":480}}
    """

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
    """Pins a model so that new labels do not change it, or resumes learning. It needs a schema.

    Attributes:
        use: The number of an earlier model, `"current"` to freeze the model in use, or null to learn again.

    Example:
        {"op":"model","use":"current"}
    """

    use: int | Literal["current"] | None

    def _check(self) -> None:
        self.use = use = values.plain(self.use)
        if not (use is None or type(use) is int or (type(use) is str and use == "current")):
            raise EventError(
                f'use must be the number of a model, "current", or null to resume learning, not {brief(use)}'
            )


class SetSchema(Event, tag="schema"):
    """Says which column of a table is what, so that the engine can take `row` events.

    The keys stand directly beside `op`, and any of them may be left out. Here `id` and `time` name columns.

    Example:
        {"op":"schema","time":"time","entities":{"card":"card"},"numbers":["amount"],"labels":["ok","fraud"]}
    """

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


def with_ticks(events: Iterable[Event], gap: float, until: float = inf) -> Iterator[Event]:
    """Events in time order, with a tick at the end of each longer gap up to a time."""
    last = inf
    for event in events:
        if event.time is not None:
            if last + gap < event.time <= until and type(event) is not Tick:
                yield Tick(time=event.time)
            last = event.time
        yield event
