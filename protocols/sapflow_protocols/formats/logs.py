"""Event logs on disk or on standard input, read and written in bounded memory."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sapflow.events import Event
from sapflow.events.errors import EventError
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.events import (
    CUT_RECORD,
    MAX_EVENT_BYTES,
    MAX_NUMBERED_BYTES,
    TOO_LONG,
    Decoded,
    decode_lines,
    decode_records,
    encode_events,
    is_msgpack,
    split_records,
)
from sapflow_protocols.formats.opening import DamageError, encoding_of, read_chunks
from sapflow_protocols.formats.output import PathLike, open_output

Take = Callable[[list[bytes], int, bool], int]
"""Is given events, a start and whether they are MessagePack. It returns how many it has dealt with."""
_Texts = tuple[list[bytes], int, str | None]  # events, the first one's line, and what is wrong after them
_CHUNK, _FIRST_SKIP = 1 << 18, 64
_MOST_ZIPPED = 1 << 30
_MSGPACK_SUFFIXES = {".msgpack", ".mpk", ".mp"}
_ENOUGH_TO_JUDGE = 50
_ENOUGH_BYTES = 16  # fewer than any event has
_ARRAY_OF_OBJECTS = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*\{")
_OBJECT_ON_A_LINE = re.compile(rb"^\{.*\}\r?$(?!\s*\])", re.MULTILINE)


def source_name(path: PathLike) -> str:
    return "<stdin>" if str(path) == "-" else str(path)


def read_log(
    path: PathLike, on_bytes: Callable[[int], None] = lambda count: None, take: Take | None = None
) -> Iterator[Decoded]:
    """JSON Lines or MessagePack, packed or not, told apart by their first bytes. "-" is standard input.

    A batch holds what has arrived, so a slow pipe is answered as it goes. Between two batches, `take` may
    deal with events itself. Where it takes none, it is asked ever less often.
    """
    line = 1
    try:
        start, chunks = _peek(read_chunks(path, _CHUNK, _MOST_ZIPPED, on_bytes))
        if not (is_packed := is_msgpack(start)):
            if (encoding := encoding_of(start[: len(start) // 4 * 4])).startswith(("utf-16", "utf-32")):
                chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
            else:  # each line is decoded alone, so a bad byte costs one event
                _check_is_log(start, path)
        for texts, first, problem in _records(chunks) if is_packed else _lines(chunks):
            for begin, end, follows_run in _left(texts, is_packed, take):
                part, at = texts[begin:end], first + begin
                batch = decode_records(part, None, at) if is_packed else decode_lines(part, at)
                line = batch.lines[-1] + 1 if batch.lines else at if follows_run else line
                yield batch
            if problem:
                line = first + len(texts) + 1
                yield decode_records([], problem, line - 1)
    except DamageError as error:
        yield Decoded([EventError(str(error))], [line])


def _left(texts: list[bytes], is_packed: bool, take: Take | None) -> Iterator[tuple[int, int, bool]]:
    """The parts that are not taken, and whether each follows one that was. The last may be empty."""
    start, size = 0, _FIRST_SKIP if take else len(texts)
    while True:
        if taken := take(texts, start, is_packed) if take and start < len(texts) else 0:
            start, size = start + taken, _FIRST_SKIP
        yield start, start + size, taken > 0
        start, size = start + size, 4 * size
        if start >= len(texts):
            return


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < _ENOUGH_BYTES and (chunk := next(chunks, b"")):
        start += chunk
    return start, itertools.chain([start], chunks)


def _check_is_log(start: bytes, path: PathLike) -> None:
    """Refuse in one line a file of some other kind, rather than each of its lines."""
    if _ARRAY_OF_OBJECTS.match(start) and not _OBJECT_ON_A_LINE.search(start):
        raise InputError(
            f"{source_name(path)}: is a JSON array; a log has one event a line, as from jq -c '.[]'"
        )
    if b'"op"' in start:
        return
    if b"\0" in start:
        raise InputError(f"{source_name(path)}: is a binary file, not JSON Lines or MessagePack")
    if b"{" not in start and len(start.split()) > _ENOUGH_TO_JUDGE < start.count(b"\n"):
        raise InputError(
            f"{source_name(path)}: holds no JSON events; pass an edge list as --graph and labels as --labels"
        )


def _lines(chunks: Iterable[bytes]) -> Iterator[_Texts]:
    begun, size, first, after_return = list[bytes](), 0, 1, False

    def ended(last_piece: bytes) -> bytes:
        if size + len(last_piece) > MAX_NUMBERED_BYTES:
            return bytes(MAX_EVENT_BYTES + 1)  # it was not kept, and this is refused as it would be
        return b"".join([*begun, last_piece]).removeprefix(codecs.BOM_UTF8 if first == 1 else b"")

    for chunk in filter(None, chunks):
        data = chunk.removeprefix(b"\n") if after_return else chunk
        after_return, lines = chunk.endswith(b"\r"), data.splitlines()
        piece = lines.pop() if lines and data[-1] not in b"\r\n" else b""
        if lines:
            lines[0], begun, size = ended(lines[0]), [], 0
        if (size := size + len(piece)) <= MAX_NUMBERED_BYTES:
            begun.append(piece)
        yield lines, first, None
        first += len(lines)
    yield [ended(b"").removeprefix(codecs.BOM_UTF8)], first, None


def _records(chunks: Iterable[bytes]) -> Iterator[_Texts]:
    rest, first = b"", 1
    for chunk in chunks:
        records, problem = split_records(rest := rest + chunk)
        rest = rest[sum(map(len, records)) :]
        if problem == CUT_RECORD:
            is_endless = len(rest) > 2 * MAX_NUMBERED_BYTES
            problem = f"{TOO_LONG}; nothing after it can be read" if is_endless else None
        yield records, first, problem
        if problem:
            return
        first += len(records)
    yield [], first, CUT_RECORD if rest else None


def write_log(path: PathLike, events: Iterable[Event], inputs: Iterable[PathLike | None] = ()) -> int:
    """Write events as JSON Lines, or as MessagePack if the name says so. Returns their number."""
    as_msgpack = Path(str(path).lower().removesuffix(".gz")).suffix in _MSGPACK_SUFFIXES
    count, remaining = 0, iter(events)
    with open_output(path, inputs) as stream:
        while part := list(itertools.islice(remaining, 10_000)):
            stream.write(encode_events(part, as_msgpack))
            count += len(part)
    return count
