"""Reads all partitions of the topic of events, and holds a bounded part of each for the merge."""

import time

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from sapflow_protocols.live.kafka.admin import Admin, Topic
from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.merging import LOOKAHEAD, Merge, Record, size_of

_HELD_BYTES, _LEAST_SHARE = 32 << 20, 1 << 20
_A_FETCH = 2000  # records
_WAIT_SECONDS = 0.1
_LOOK_SECONDS, _IDLE_LOOK_SECONDS = 0.25, 1.0  # for the partitions' ends


class Changed(Exception):
    """The topic has more partitions, or is another."""


class Partitions:
    """`starts` are the first offsets to read. One thread at a time may use it."""

    def __init__(self, kafka: Kafka, admin: Admin, topic: Topic, starts: list[int]) -> None:
        self.topic = topic
        self.merge = Merge(len(starts), lambda partition: self._next[partition] < self.topic.ends[partition])
        self._admin, self._next, self._looked = admin, list(starts), time.monotonic()
        self._has_unchecked = False
        self._share = max(_LEAST_SHARE, _HELD_BYTES // len(starts))
        self._paused: set[int] = set()
        self._consumer = kafka.consumer()
        self._consumer.assign([TopicPartition(topic.name, *start) for start in enumerate(starts)])

    def close(self) -> None:
        self._consumer.close()

    def take(self, size: int) -> list[Record]:
        """It waits only a moment for records."""
        merge = self.merge
        if not merge.is_ready or sum(merge.sizes) < 2 * size:
            self._fetch(0 if merge.is_ready else _WAIT_SECONDS)
        is_due = time.monotonic() - self._looked > (_LOOK_SECONDS if merge.is_ready else _IDLE_LOOK_SECONDS)
        if is_due or (merge.is_ready and self._has_unchecked):
            self._check(is_due)
        records = merge.take(size)
        self._pace()
        return records

    def _fetch(self, seconds: float) -> None:
        if (first := self._consumer.poll(seconds)) is not None:
            for message in [first, *self._consumer.consume(_A_FETCH, 0)]:
                self._add(message)

    def _add(self, message: Message) -> None:
        partition, offset, error = message.partition() or 0, message.offset() or 0, message.error()
        if error is None:
            value, key, headers = message.value(), message.key(), _headers_of(message)
            record = Record(
                partition, offset, value, message.timestamp()[1], key, headers, size_of(value, key, headers)
            )
        elif error.code() == KafkaError._PARTITION_EOF:  # past aborted records, and the marks of transactions
            record = Record(partition, offset - 1)
        else:
            raise KafkaException(error)
        if record.offset >= self._next[partition]:
            self._next[partition], self._has_unchecked = record.offset + 1, True
            self.merge.add(record)

    def _check(self, with_ends: bool) -> None:
        """librdkafka would read on in a topic that was made anew, at the offsets of the old one."""
        topic = self._admin.topic(self.topic.name) if with_ends else None
        found = (topic.id, len(topic.ends)) if topic else self._admin.identify(self.topic.name)
        if found != (self.topic.id, len(self.topic.ends)):
            raise Changed
        if topic:
            self.topic, self._looked = topic, time.monotonic()
        self._has_unchecked = False

    def _pace(self) -> None:
        for partition, size in enumerate(self.merge.sizes):
            is_paused = partition in self._paused
            is_full = size > self._share / (1 + is_paused) and self.merge.count(partition) >= LOOKAHEAD
            if is_full != is_paused and len(self._next) > 1:
                self._paused ^= {partition}
                change = self._consumer.pause if is_full else self._consumer.resume
                change([TopicPartition(self.topic.name, partition)])


def _headers_of(message: Message) -> object:
    try:
        return message.headers()
    except (UnicodeDecodeError, SystemError):  # a name that is not UTF-8, as Kafka's protocol says it must be
        return None
