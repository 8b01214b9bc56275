"""Who is to lead: the member of the consumer group `PREFIX.leader` that is assigned the journal's partition.

The assignment stays with its member until that leaves, or is silent for the session's time-out.
"""

import contextlib
import threading

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.link import Link

_POLL_SECONDS = 0.05


class Election:
    def __init__(self, kafka: Kafka) -> None:
        self.is_decided = self.is_elected = self.is_deposed = False
        self._kafka, self._group = kafka, kafka.topic("leader")
        self._link = Link(kafka, f"join the group {self._group}")
        self._resigned = threading.Event()
        self._thread = threading.Thread(target=self._stand, name="kafka-election", daemon=True)
        self._thread.start()

    def resign(self, seconds: float) -> None:
        """A member that has said so is not waited for."""
        self._resigned.set()
        self._thread.join(seconds)

    def _stand(self) -> None:
        with contextlib.closing(self._kafka.consumer({"group.id": self._group})) as member:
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
