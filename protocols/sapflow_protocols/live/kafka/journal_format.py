"""The records of the topic `PREFIX.journal`, which has one partition.

A record's key is the line `sapflow journal 3`, and its value is a `Part` as a MessagePack array. The parts of
one whole come in order, and their `data` make it up:

    entry      [change, scores or nil], as in a segment. Its parts are one transaction.
    snapshot   What a snapshot file holds, with its mark. Entries may come between its parts.
    origin     A snapshot that does not follow from the entries before it, and so has a number of its own.
    claim      Nothing. A new leader writes it, and reads up to it.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from confluent_kafka import Message

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.records import Mark

Kind = Literal["entry", "snapshot", "origin", "claim"]

KEY = codec.first_line("journal")
NEEDED_SETTINGS = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
SETTINGS = NEEDED_SETTINGS | {
    "unclean.leader.election.enable": "false",
    "segment.bytes": str(64 << 20),  # a broker frees its disk by whole segments
    "segment.ms": str(3600 * 1000),
}
_PART_BYTES = 512 << 10  # half of what a broker takes by default


class Part(msgspec.Struct, array_like=True):
    """`mark` is that of a state which has the whole. An entry's offset is known only once it is written.

    `writer` is the address of the leader that wrote it.
    """

    kind: Kind
    writer: str
    mark: Mark
    index: int
    count: int
    data: bytes

    @property
    def is_last(self) -> bool:
        return self.index == self.count - 1


def following(mark: Mark, data: bytes, erases: bool = False) -> Mark:
    number, checksum = mark.number + 1, zlib.crc32(data, mark.checksum)
    return msgspec.structs.replace(
        mark, number=number, checksum=checksum, erased=number if erases else mark.erased
    )


def parts_of(kind: Kind, writer: str, mark: Mark, data: bytes) -> Iterator[bytes]:
    starts = range(0, len(data) or 1, _PART_BYTES)
    for index, start in enumerate(starts):
        yield codec.pack(Part(kind, writer, mark, index, len(starts), data[start : start + _PART_BYTES]))


def part_in(message: Message) -> Part | None:
    """None for a record that some other program has put there."""
    if not (key := message.key() or b"").startswith(codec.signature("journal")):
        return None
    place = f"offset {message.offset()} of {message.topic()}"
    codec.check_first_line(Path(place), "journal", key)
    try:
        return codec.unpack(message.value() or b"", Part)
    except ValueError as error:
        raise InputError(f"{place}: is damaged: {error}") from None
