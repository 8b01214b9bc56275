"""A message to the service: one event, JSON Lines, a JSON array, or MessagePack, in a row or in an array."""

import codecs
import itertools
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

import msgpack
import msgspec
import numpy as np

from sapflow.events.errors import EventError
from sapflow.events.parsing import UNNUMBERED, numbering
from sapflow_protocols.formats.events import (
    CUT_RECORD,
    READ_DEPTH,
    Decoded,
    decode_json,
    decode_records,
    is_msgpack,
    json_outline,
    split_records,
    without_blanks,
)
from sapflow_protocols.formats.nesting import ARRAYS, Cursor, json_levels

_ARRAY = re.compile(rb"\s*\[")
_ARRAY_OF_EVENTS = re.compile(rb"\s*\[\s*(\{|\Z)")
_ARRAY_ITEMS = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Parts(NamedTuple):
    """A payload's events, not yet decoded. `cut` says how it shows that its end is missing, if it does."""

    texts: list[bytes]
    lines: Sequence[int] = ()
    is_msgpack: bool = False
    problem: str | None = None
    cut: str | None = None

    def decoded(self) -> Decoded:
        if self.is_msgpack:
            return decode_records(self.texts, self.problem)
        return Decoded([decode_json(text) for text in self.texts], self.lines, False, self.texts)


def split_payload(payload: bytes, most: int = sys.maxsize) -> Parts:
    """Having found `most` events, it may stop."""
    if is_msgpack(payload):
        return _split_msgpack(payload, most)
    text = payload.removeprefix(codecs.BOM_UTF8)
    if _ARRAY.match(text) and (parts := _split_array(text, most)) is not None:
        return parts
    lines, numbers = without_blanks(text.splitlines())
    if len(lines) > 1 and isinstance(decode_json(lines[0]), EventError):
        whole = decode_json(text)  # one event, printed over several lines?
        if not isinstance(whole, EventError) or numbering(whole) != UNNUMBERED:
            return Parts([text], [1])
    return Parts(lines, numbers)


def _split_msgpack(payload: bytes, most: int) -> Parts:
    cursor = Cursor(payload)
    try:
        declared = cursor.enter() if payload[0] in ARRAYS else 0
    except msgpack.OutOfData:
        return Parts([], (), True, cut="the MessagePack array ends within its header")
    records, problem = split_records(payload[cursor.at :], most)
    cut = None
    if len(records) < min(declared, most):
        cut = f"the MessagePack array declares {declared} events, and only {len(records)} can be read"
    elif problem == CUT_RECORD:
        cut = f"the MessagePack ends within event {len(records) + 1}"
    return Parts(records, (), True, problem, cut)


def _split_array(text: bytes, most: int) -> Parts | None:
    """None if it is no array, and its lines are to be read one by one."""
    try:
        texts = [bytes(item) for item in _ARRAY_ITEMS(text)[:most]]
    except (
        ValueError,
        RecursionError,
        msgspec.DecodeError,
    ):  # this way finds the same items, and needs no stack
        levels, marks = json_levels(text)
        opening = text.index(b"[")
        if _ARRAY_OF_EVENTS.match(text) and levels[opening:].min() > 0:
            return Parts([], cut="the JSON array is never closed")
        if not isinstance(json_outline(text, READ_DEPTH), list):
            return None
        commas = np.flatnonzero((levels == 1) & (marks == ord(",")))[:most]
        bounds = [opening, *commas.tolist(), text.rindex(b"]")]
        texts = [text[start + 1 : stop].strip() for start, stop in itertools.pairwise(bounds)]
    return Parts(texts, range(1, len(texts) + 1))
