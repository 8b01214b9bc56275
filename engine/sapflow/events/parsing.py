"""Turns a decoded map into its event, and tells a key of the user's own from a misspelt one."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from sapflow.events import values
from sapflow.events.errors import EventError, Unreadable, brief
from sapflow.events.kinds import KINDS, Event, SetSchema, Verdict
from sapflow.events.values import Name

Number = tuple[Name | None, int | None, int | None]
"""An event's producer, with its seq or else its offset."""
UNNUMBERED: Number = None, None, None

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
