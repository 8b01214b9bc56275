"""The reference of events, from the docstrings and the fields of their classes."""

import json
from collections.abc import Iterable, Iterator

import msgspec

from docgen.markdown import doc_of, fenced, link_to, table
from sapflow.events.definition import Definition
from sapflow.events.kinds import KINDS, Event, SetSchema

_INTRODUCTION = """\
# Events

An event is one JSON object, or the same map in MessagePack, whose key `op` says what kind it is. Logs,
the service and `Engine.apply` all take the same events. [Names, labels and features](values.md) has the
rules for their values, and [Answers](answers.md) describes what a question gets back."""
_HEADER = ("Key", "Meaning")


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    yield table(
        ("Event", "What it does"),
        [(link_to(f"`{op}`"), doc_of(kind).text.split(".")[0] + ".") for op, kind in KINDS.items()],
    )
    yield from ("## Keys of every event", doc_of(Event).text, table(_HEADER, _as_rows(doc_of(Event).entries)))
    for op, kind in KINDS.items():
        yield from (f"## `{op}`", doc_of(kind).text, fenced("json", doc_of(kind).example))
        if keys := _keys(kind):
            yield table(_HEADER, _as_rows(keys))


def _as_rows(keys: dict[str, str]) -> Iterable[tuple[str, str]]:
    return ((f"`{key}`", meaning) for key, meaning in keys.items())


def _keys(kind: type[Event]) -> dict[str, str]:
    """A key with no words in any docstring is a KeyError, so that none goes unexplained."""
    if kind is SetSchema:
        return {key: doc_of(Definition).entries[key] for key in Definition.__annotations__}
    meanings = {key: text for base in reversed(kind.__mro__) for key, text in doc_of(base).entries.items()}
    fields = [field for field in msgspec.structs.fields(kind) if field.name not in Event.__struct_fields__]
    return {field.name: meanings[field.name] + _default(field) for field in fields}


def _default(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return " Required."
    return "" if field.default in (None, msgspec.UNSET) else f" Default: `{json.dumps(field.default)}`."
