"""The leader's end of the journal's topic.

All leaders use one transactional id. When a new one takes it, Kafka aborts what the old one had begun, and
refuses all that it sends from then on. So it does no harm if two believe that they lead.
"""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message

from sapflow_protocols.journal import codec
from sapflow_protocols.journal.records import Change, Mark, Scores
from sapflow_protocols.live.kafka.admin import Admin
from sapflow_protocols.live.kafka.clients import Kafka, cause_of
from sapflow_protocols.live.kafka.journal_format import KEY, Kind, following, parts_of
from sapflow_protocols.live.kafka.link import Trouble
from sapflow_protocols.live.ways import StartOver

log = logging.getLogger("sapflow.live")

_PATIENCE = 20.0  # for a transaction
_SLICE_SECONDS = 0.25
_PARTS_A_TRANSACTION = 8  # of a snapshot, since entries wait for each
_GRACE_SECONDS = 600.0  # in which the last leader can come back and find what it has missed


class JournalWriter:
    """Call `claim` first. Any failure is final: it is kept in `failure`, and raises `StartOver`."""

    def __init__(self, kafka: Kafka, name: str) -> None:
        self.failure: str | None = None
        self._name = name
        self._topic, self._admin = kafka.topic("journal"), Admin(kafka)
        timeout = round(1000 * _PATIENCE)
        self._producer = kafka.producer({"transactional.id": self._topic, "transaction.timeout.ms": timeout})
        self._turn = threading.Lock()
        self._kept_from, self._not_before = 0, 0.0

    def claim(self, mark: Mark) -> int:
        """Fence every earlier leader. Returns an offset before which lies all that they have committed."""
        self._persist(self._producer.init_transactions, time.monotonic() + _PATIENCE)
        return self._commit(parts_of("claim", self._name, mark, b""))

    def begin_at(self, mark: Mark) -> None:
        """It now leads. Its first snapshot may take the place of all before this mark."""
        self._kept_from, self._not_before = mark.offset, time.monotonic() + _GRACE_SECONDS

    def append(self, after: Mark, change: Change, scores: Scores | None, erases: bool) -> Mark:
        mark = following(after, data := codec.pack([change, scores]), erases)
        return msgspec.structs.replace(mark, offset=self._commit(parts_of("entry", self._name, mark, data)))

    def publish(self, kind: Kind, snapshot: bytes, mark: Mark) -> int:
        """Returns the offset after it."""
        parts = parts_of(kind, self._name, mark, snapshot)
        while some := list(itertools.islice(parts, _PARTS_A_TRANSACTION)):
            end = self._commit(some)
            time.sleep(0.001)  # so that an entry that waits has its turn
        return end

    def offer(self, snapshot: bytes, mark: Mark) -> None:
        """Publish it, and delete all that came before the last one."""
        try:
            self.publish("snapshot", snapshot, mark)
            if time.monotonic() >= self._not_before:
                self._admin.delete_before(self._topic, self._kept_from)
        except StartOver:
            return
        except Trouble as trouble:
            log.warning("cannot delete old records of %s, which grows meanwhile: %s", self._topic, trouble)
        self._kept_from, self._not_before = mark.offset, 0.0

    def _commit(self, values: Iterable[bytes]) -> int:
        """Returns the offset after the last. Until all are delivered, a failure is sure to leave no trace."""
        delivered: list[tuple[KafkaError | None, Message]] = []

        def send(seconds: float) -> None:
            if self._producer.flush(seconds):
                raise KafkaException(
                    KafkaError(KafkaError._TIMED_OUT, "Kafka does not answer", retriable=True)
                )
            for error, _ in delivered:
                if error:
                    raise KafkaException(error)

        def begin(seconds: float) -> None:
            self._producer.begin_transaction()
            for value in values:
                self._producer.produce(
                    self._topic, value, KEY, 0, on_delivery=lambda *report: delivered.append(report)
                )

        with self._turn:
            deadline = time.monotonic() + _PATIENCE
            self._persist(begin, 0)
            self._persist(send, deadline)
            self._persist(self._producer.commit_transaction, deadline, is_in_doubt=True)
        return (delivered[-1][1].offset() or 0) + 1

    def _persist(self, step: Callable[[float], object], deadline: float, is_in_doubt: bool = False) -> None:
        """A step that has timed out is taken up again by the same call."""
        has_tried = False
        while self.failure is None:
            try:
                has_tried = True
                step(_SLICE_SECONDS)
                return
            except KafkaException as error:
                code = error.args[0].code()
                if not error.args[0].retriable() or time.monotonic() > deadline:
                    is_fenced = code in (
                        KafkaError._FENCED,
                        KafkaError.PRODUCER_FENCED,
                        KafkaError.INVALID_PRODUCER_EPOCH,
                    )
                    cause = "another service has taken over" if is_fenced else cause_of(error)
                    self.failure = self.failure or f"cannot write {self._topic}: {cause}"
        raise StartOver(self.failure, is_in_doubt and has_tried)
