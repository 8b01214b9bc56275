"""Who is to lead: the member of the consumer group `PREFIX.leader` that is assigned the journal's partition.

The assignment stays with its member until that leaves, or is silent for the session's time-out.
"""

import contextlib
import threading
import time

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from sapflow_protocols.live.kafka.admin import Admin
from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.link import Link, Trouble

_POLL_SECONDS = 0.05
_LOOK_SECONDS = 0.5


class Election:
    """`name` is how the others know this member. `leader` is the name of the one that is elected."""

    def __init__(self, kafka: Kafka, name: str) -> None:
        self.is_decided = self.is_elected = self.is_deposed = False
        self.leader: str | None = None
        self._kafka, self._name, self._group = kafka, name, kafka.topic("leader")
        self._link = Link(kafka, f"join the group {self._group}")
        self._resigned = threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._stand, self._look)]
        for thread in self._threads:
            thread.start()

    def resign(self, seconds: float) -> None:
        """A member that has said so is not waited for."""
        self._resigned.set()
        self._threads[0].join(seconds)

    def _stand(self) -> None:
        with contextlib.closing(
            self._kafka.consumer({"group.id": self._group, "client.id": self._name})
        ) as member:
            member.subscribe([self._kafka.topic("journal")], self._assigned, self._revoked, self._revoked)
            while not self._resigned.is_set():
                try:
                    if (message := member.poll(_POLL_SECONDS)) is not None and message.error():
                        raise KafkaException(message.error())
                except KafkaException as error:
                    self._link.note_trouble(error)

    def _assigned(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            partition.offset = OFFSET_END
        member.incremental_assign(partitions)
        member.pause(partitions)
        self.is_elected |= bool(partitions)
        self.is_decided = True
        self._link.note_success()

    def _revoked(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        self.is_deposed |= bool(partitions)

    def _look(self) -> None:
        admin = Admin(self._kafka)
        while not (self.is_elected or self._resigned.is_set()):
            try:
                self.leader = admin.holder(self._group)
            except Trouble:
                self.leader = None
            time.sleep(_LOOK_SECONDS)
