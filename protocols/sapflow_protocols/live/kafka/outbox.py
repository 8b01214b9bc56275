"""Sends the replies, and then commits the group's offsets.

So the committed offsets say which records were answered, and a start answers the rest again.
"""

import logging
import queue
import time
from collections.abc import Mapping
from concurrent import futures
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sapflow_protocols.live import limits
from sapflow_protocols.live.kafka.admin import Admin
from sapflow_protocols.live.kafka.bundles import Letter
from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.link import Link, Trouble

log = logging.getLogger("sapflow.live")

_FULL_BYTES = 16 << 20
_OVERHEAD = 150  # bytes for a letter, beside its value
_COMMIT_SECONDS = 0.5
_PATIENCE = 5.0  # after which letters that are on their way count as trouble
_SETTINGS = {"message.timeout.ms": 0, "linger.ms": 100}  # a flush cuts that short
_NEVER_TAKEN = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD)


class _Parcel(NamedTuple):
    letters: list[Letter]
    offsets: Mapping[int, int]
    size: int


class Outbox:
    """One thread may `post`. Letters that fail are sent again, unless Kafka would never take them."""

    def __init__(self, kafka: Kafka) -> None:
        self.link = Link(kafka, "send replies to Kafka")
        self.link.is_up = True
        self.dropped = 0
        self._kafka, self._admin = kafka, Admin(kafka)
        self._producer: Producer | None = None
        self._parcels: queue.SimpleQueue[_Parcel | None] = queue.SimpleQueue()
        self._posted = self._sent = 0  # bytes
        self._uncommitted: dict[int, int] = {}
        self._committed = self._logged = 0.0  # when
        self._is_abandoned = False
        self._work = futures.ThreadPoolExecutor(1, "kafka-outbox").submit(self._run)

    @property
    def is_full(self) -> bool:
        return self._posted - self._sent > _FULL_BYTES

    @property
    def is_empty(self) -> bool:
        return self._posted == self._sent

    def post(self, letters: list[Letter], offsets: Mapping[int, int]) -> None:
        """`offsets` are the next to read, once the letters are sent."""
        if self._work.done():
            self._work.result()  # which raises what has ended it
        if not offsets and self._posted - self._sent > limits.MAX_UNSENT_BYTES:
            return self._drop(len(letters), "too many are waiting")
        size = _OVERHEAD + sum(_OVERHEAD + len(letter.value) for letter in letters)
        self._posted += size
        return self._parcels.put(_Parcel(letters, offsets, size))

    def close(self, seconds: float) -> None:
        self._parcels.put(None)
        if futures.wait([self._work], seconds).not_done:
            log.warning("Kafka has not taken the last replies, so the next start answers their records again")
            self._is_abandoned = True

    def _run(self) -> None:
        is_closing = False
        while not (self._is_abandoned or (is_closing and not self._uncommitted)):
            taken = self._take()
            is_closing |= None in taken
            parcels = list(filter(None, taken))
            letters = [letter for parcel in parcels for letter in parcel.letters]
            while letters and not self._is_abandoned:
                letters = self._send(letters)
            for parcel in parcels:
                self._uncommitted |= parcel.offsets
            self._sent += sum(parcel.size for parcel in parcels)
            is_due = is_closing or time.monotonic() - self._committed >= _COMMIT_SECONDS
            if self._uncommitted and is_due and not self._is_abandoned:
                self._commit()

    def _take(self) -> list[_Parcel | None]:
        try:
            first = self._parcels.get(timeout=_COMMIT_SECONDS / 2)
        except queue.Empty:
            return []
        return [first, *(self._parcels.get() for _ in range(self._parcels.qsize()))]

    def _send(self, letters: list[Letter]) -> list[Letter]:
        """Returns those that are to be sent again, which are all for a topic where one has failed."""
        if self._producer is None:
            self._producer = self._kafka.producer(_SETTINGS)
        producer, failures = self._producer, dict[str | None, KafkaError]()
        topics = {name: self._kafka.topic(name) for name in {letter.topic for letter in letters}}

        def note(error: KafkaError | None, topic: str | None) -> None:
            if error and error.code() in _NEVER_TAKEN:
                self._drop(1, error.str())
            elif error:
                failures[topic] = error

        def report(error: KafkaError | None, message: Message) -> None:
            if error:
                note(error, message.topic())

        for name, value, key, headers in letters:
            while not self._is_abandoned:
                try:
                    producer.produce(topics[name], value, key, headers=headers, on_delivery=report)
                except BufferError:
                    self._flush(producer)
                    continue
                except KafkaException as error:
                    note(error.args[0], topics[name])
                break
        self._flush(producer)
        if failures:
            self.link.note_trouble(Trouble("; ".join(f"{t}: {error.str()}" for t, error in failures.items())))
            self._producer = None  # some failures are the end of a producer
            time.sleep(1)
        elif not self._is_abandoned:
            self.link.note_success()
        return [letter for letter in letters if topics[letter.topic] in failures] if failures else []

    def _flush(self, producer: Producer) -> None:
        start = time.monotonic()
        while producer.flush(0.1) and not self._is_abandoned:
            if time.monotonic() - start > _PATIENCE:
                self.link.note_trouble(Trouble("they are not being taken"))

    def _commit(self) -> None:
        try:
            self._admin.commit(self._kafka.topic("events"), self._uncommitted)
        except Trouble as trouble:
            self.link.note_trouble(trouble)
        else:
            self.link.note_success()
            self._uncommitted = {}
        self._committed = time.monotonic()

    def _drop(self, count: int, cause: str) -> None:
        self.dropped += count
        if (now := time.monotonic()) - self._logged >= 1:
            self._logged = now
            log.error("dropped replies that Kafka will not take: %s", cause)
