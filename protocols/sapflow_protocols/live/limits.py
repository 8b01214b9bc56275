"""The service's limits. docs/operations.md states them."""

import contextlib

import msgpack
import msgspec

from sapflow_protocols.formats.events import is_msgpack
from sapflow_protocols.journal.records import Message, Refused

MAX_PAYLOAD_BYTES = 8 << 20
MAX_PAYLOAD_EVENTS = 100_000
MAX_QUEUED_MESSAGES = 1024
MAX_QUEUED_BYTES = 64 << 20
UPLOAD_SECONDS = 30

CONFIRM_PROPERTY = "confirm"
"""A message with this MQTT user property asks how far the producer that it names has got."""

TOO_LARGE = Refused(f"the payload is over the limit of {MAX_PAYLOAD_BYTES} bytes: send smaller batches")
TOO_MANY = Refused(f"the payload is over the limit of {MAX_PAYLOAD_EVENTS} events: send smaller batches")


def admitted(payload: bytes) -> Message:
    """The payload, or its refusal."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        return TOO_LARGE
    if len(payload) > MAX_PAYLOAD_EVENTS and _count(payload) > MAX_PAYLOAD_EVENTS:
        return TOO_MANY
    return payload


def _count(payload: bytes) -> int:
    """How many items there are, found without the cost of refusing each."""
    if is_msgpack(payload):
        return _count_records(payload)
    if payload.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        try:
            return len(msgspec.json.decode(payload[payload.index(b"[") :], type=list[msgspec.Raw]))
        except (ValueError, RecursionError, msgspec.DecodeError):
            return max(payload.count(b","), _count_lines(payload))
    return _count_lines(payload)


def _count_lines(payload: bytes) -> int:
    text = payload.rstrip()
    return 1 + text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _count_records(payload: bytes) -> int:
    unpacker, count = msgpack.Unpacker(max_buffer_size=len(payload) + 1), 0
    unpacker.feed(payload)
    with contextlib.suppress(ValueError):
        unpacker.read_array_header()
    with contextlib.suppress(ValueError, msgpack.OutOfData):
        while count <= MAX_PAYLOAD_EVENTS:
            unpacker.skip()
            count += 1
    return count
