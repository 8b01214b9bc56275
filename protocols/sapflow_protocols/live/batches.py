"""A log as numbered batches, for `sapflow publish`."""

import asyncio
import contextlib
import hashlib
import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from sapflow.events import parse
from sapflow.events.duplicates import Duplicates
from sapflow.events.errors import EventError
from sapflow_protocols.errors import Rejection
from sapflow_protocols.formats.events import MAX_EVENT_BYTES, TOO_LONG
from sapflow_protocols.formats.logs import read_log, source_name

_BATCH_BYTES = 256 << 10
_READ_AHEAD = 64
_encode = msgspec.json.Encoder().encode


@dataclass
class Numbered:
    """Events numbered from `first`, each with its line in the log. `unreadable` are rejections by number."""

    source: str
    first: int
    events: list[bytes] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    unreadable: dict[int, Rejection] = field(default_factory=dict)

    @property
    def last(self) -> int:
        return self.first + len(self.events) - 1

    def events_after(self, confirmed: int) -> list[bytes]:
        return self.events[max(0, confirmed + 1 - self.first) :]


def producer_name(log: Path) -> str:
    """A file is named by its contents, so that a second run carries on where the first stopped."""
    if str(log) == "-" or not log.is_file():
        return f"pipe-{secrets.token_hex(8)}"
    with log.open("rb") as stream:
        return f"log-{hashlib.file_digest(stream, 'sha256').hexdigest()[:16]}"


def numbered_batches(log: Path, producer: str, size: int) -> Iterator[Numbered]:
    """Batches of up to `size` events. What a slow pipe has given so far is sent without waiting for more."""
    ending = b',"producer":%b,"seq":%%d}\n' % _encode(producer).replace(b"%", b"%%")
    batch, length, seen = Numbered(source_name(log), 1), 0, Duplicates()
    # Python cannot exit while another thread waits on `sys.stdin`, so that is opened anew.
    for read in read_log("/dev/stdin" if str(log) == "-" else log):
        for item, line in zip(read.items, read.lines, strict=True):
            seq = batch.last + 1
            try:
                text = _numbered(item, ending % seq, seen)
            except EventError as error:  # it keeps its number, so that the service counts what a replay would
                batch.unreadable[seq] = Rejection(batch.source, line, str(error))
                text = _encode({"op": "(unreadable)", "meta": f"line {line}: {error}"})[:-1] + ending % seq
            if text:
                batch.events.append(text)
                batch.lines.append(line)
                length += len(text)
            if len(batch.events) == size or length >= _BATCH_BYTES:
                yield batch
                batch, length = Numbered(batch.source, batch.last + 1), 0
        if batch.events:
            yield batch
            batch, length = Numbered(batch.source, batch.last + 1), 0


def _numbered(item: Any, ending: bytes, seen: Duplicates) -> bytes | None:
    """The new numbers replace any that the log has, so a repeat by those is dropped here."""
    if isinstance(item, EventError):
        raise item
    event = parse(item)
    if event.producer is not None:
        if seen.is_used(event.producer, event.seq, event.offset):
            return None
        seen.use(event.producer, event.seq, event.offset)
        event = msgspec.structs.replace(event, producer=None, seq=None, offset=None)
    text = _encode(event.to_encode())[:-1] + ending
    if len(text) > MAX_EVENT_BYTES:
        raise EventError(TOO_LONG)
    return text


class Feed:
    """Reads ahead in a thread, since a pipe may block. `on_arrival` is called on the loop."""

    def __init__(self, batches: Iterator[Numbered], on_arrival: Callable[[], None]) -> None:
        self.is_exhausted = False
        self._ready: queue.Queue[Numbered | Exception | None] = queue.Queue(_READ_AHEAD)
        loop = asyncio.get_running_loop()

        def put(item: Numbered | Exception | None) -> None:
            self._ready.put(item)
            with contextlib.suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(on_arrival)

        def read() -> None:
            try:
                for batch in batches:
                    put(batch)
                put(None)
            except Exception as error:
                put(error)

        threading.Thread(target=read, daemon=True).start()

    def take(self) -> Numbered | None:
        """The next batch, if one is ready."""
        if self._ready.empty():
            return None
        item = self._ready.get()
        if isinstance(item, Exception):
            raise item
        self.is_exhausted = item is None
        return item
