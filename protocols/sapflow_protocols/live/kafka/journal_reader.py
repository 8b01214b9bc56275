"""Reads the journal's topic: its entries for a standby, and its latest snapshot for a new one."""

import contextlib
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.records import Change, Mark, Replicated, Scores
from sapflow_protocols.live.kafka.admin import Admin, Topic
from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.journal_format import Kind, following, part_in

_WAIT_SECONDS = 0.1
_A_FETCH = 64  # records


class Whole(NamedTuple):
    kind: Kind
    mark: Mark
    data: bytes


class JournalReader:
    """`position` is the next offset, and `writer` the last. Kinds that are not `wanted` lack their data."""

    def __init__(self, kafka: Kafka, offset: int, wanted: tuple[Kind, ...]) -> None:
        self.position = offset
        self.writer: str | None = None
        self._wanted = wanted
        self._parts: dict[Kind, list[bytes]] = {}
        self._consumer = kafka.consumer()
        self._consumer.assign([TopicPartition(kafka.topic("journal"), 0, offset)])

    def close(self) -> None:
        self._consumer.close()

    def read(self) -> list[Whole]:
        """It waits only a moment. A whole that lacks its start or its end is passed over."""
        wholes, first = [], self._consumer.poll(_WAIT_SECONDS)
        for message in [] if first is None else [first, *self._consumer.consume(_A_FETCH, 0)]:
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            self.position = (message.offset() or 0) + (not error)
            if error or (part := part_in(message)) is None:
                continue
            self.writer = part.writer
            if part.index == 0:
                self._parts[part.kind] = []
            if (parts := self._parts.get(part.kind)) is not None:
                parts.append(part.data if part.kind in self._wanted else b"")
                if part.is_last:
                    mark = (
                        msgspec.structs.replace(part.mark, offset=self.position)
                        if part.kind == "entry"
                        else part.mark
                    )
                    wholes.append(Whole(part.kind, mark, b"".join(self._parts.pop(part.kind))))
        return wholes


def entry_after(mark: Mark, whole: Whole, topic: str) -> Replicated:
    expected = following(mark, whole.data)
    if (expected.number, expected.checksum) != (whole.mark.number, whole.mark.checksum):
        raise InputError(
            f"entry {whole.mark.number} of {topic} does not follow from this state, which ends at entry "
            f"{mark.number}: Kafka has lost entries. Keep this directory, and give the standby an empty one"
        )
    change, scores = codec.unpack(whole.data, tuple[Change, Scores | None])
    return Replicated(change, scores, whole.mark)


def latest_snapshot(kafka: Kafka, admin: Admin, topic: Topic, written: int) -> Whole | None:
    """None if no journal has begun there. It reads at least as far as the offset `written`."""
    (start,), latest = admin.starts(topic), None
    end, has_begun = max(written, *admin.topic(topic.name).ends), start > 0
    if start < end:
        with contextlib.closing(JournalReader(kafka, start, ("snapshot", "origin"))) as reader:
            while reader.position < end:
                before = reader.position
                for whole in reader.read():
                    has_begun |= whole.kind != "claim"
                    if whole.kind in ("snapshot", "origin") and whole.mark.offset >= start:
                        latest = whole
                if reader.position == before:
                    admin.topic(topic.name)  # which raises if Kafka has gone
    if has_begun and latest is None:
        raise InputError(
            f"{topic.name} has no whole snapshot, since something else has deleted records from it. "
            "A leader that is running writes one within the hour"
        )
    return latest
