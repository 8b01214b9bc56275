"""Questions and orders to Kafka itself. Each blocks for a few seconds at most, or raises `Trouble`."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourceType,
)

from sapflow_protocols.live.kafka.clients import Kafka, cause_of
from sapflow_protocols.live.kafka.link import Trouble

_SECONDS = 3.0
_COPIES = 3


class Refusal(Trouble):
    def __init__(self, code: int, cause: str) -> None:
        super().__init__(cause)
        self.code = code


class Missing(Trouble):
    pass


class Topic(NamedTuple):
    """One that is made anew has another `id`. `ends` are by partition, and stop at an open transaction."""

    name: str
    id: int
    ends: list[int]


class Admin:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._complaints: list[KafkaError] = []
        self._client = self._new_client()
        self._consumer: Consumer | None = None

    def identify(self, name: str) -> tuple[int, int]:
        """A topic's id, as a number that is exact in any JSON, and its count of partitions."""
        try:
            (found,) = self._ask(self._client.describe_topics, TopicCollection([name]))
        except Refusal as refusal:
            if refusal.code == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise Missing(f"there is no topic {name}") from None
            raise
        return found.topic_id.get_least_significant_bits() % 2**53, len(found.partitions)

    def topic(self, name: str) -> Topic:
        topic_id, partitions = self.identify(name)
        return Topic(name, topic_id, self._offsets(name, partitions, OFFSET_END))

    def starts(self, topic: Topic) -> list[int]:
        """The earliest offsets that are retained."""
        return self._offsets(topic.name, len(topic.ends), OFFSET_BEGINNING)

    def create(self, name: str, settings: Mapping[str, str] | None = None) -> None:
        """Unless it exists. With no `settings`, it is as the brokers make topics by default."""
        with contextlib.suppress(Missing):
            self.identify(name)
            return
        if settings is None:
            topic = NewTopic(name)
        else:
            copies = min(_COPIES, len(self._ask(self._client.describe_cluster)[0].nodes))
            topic = NewTopic(
                name, 1, copies, config={**settings, "min.insync.replicas": str(copies // 2 + 1)}
            )
        try:
            self._ask(self._client.create_topics, [topic], operation_timeout=_SECONDS)
        except Refusal as refusal:
            if refusal.code != KafkaError.TOPIC_ALREADY_EXISTS:
                raise Trouble(f"there is no topic {name}, and it cannot be made: {refusal}") from None
        for _ in range(100):  # the brokers hear of it a moment after the controller
            with contextlib.suppress(Trouble):
                self.topic(name)
                return
            self._client.poll(0.02)

    def enforce(self, name: str, settings: Mapping[str, str]) -> None:
        (found,) = self._ask(self._client.describe_configs, [ConfigResource(ResourceType.TOPIC, name)])
        changes = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in settings.items()
            if found[key].value != value
        ]
        if changes:
            resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=changes)
            try:
                self._ask(self._client.incremental_alter_configs, [resource])
            except Refusal as refusal:
                needs = ", ".join(f"{change.name}={change.value}" for change in changes)
                raise Trouble(f"{name} needs {needs}, which cannot be set: {refusal}") from None

    def committed(self, topic: Topic) -> dict[int, int]:
        """The next offsets that the group is to read, by partition."""
        places = [TopicPartition(topic.name, partition) for partition in range(len(topic.ends))]
        return self._look_up(lambda consumer: consumer.committed(places, _SECONDS))

    def commit(self, name: str, offsets: Mapping[int, int]) -> None:
        places = [TopicPartition(name, partition, offset) for partition, offset in offsets.items()]
        self._look_up(lambda consumer: consumer.commit(offsets=places, asynchronous=False))

    def delete_before(self, name: str, offset: int) -> None:
        self._ask(self._client.delete_records, [TopicPartition(name, 0, offset)], operation_timeout=_SECONDS)

    def _new_client(self) -> AdminClient:
        return self._kafka.client(AdminClient, {"error_cb": self._complaints.append})

    def _offsets(self, name: str, partitions: int, which: int) -> list[int]:
        places = [TopicPartition(name, partition, which) for partition in range(partitions)]
        found = self._look_up(lambda consumer: consumer.offsets_for_times(places, _SECONDS))
        return [found[partition] for partition in range(partitions)]

    def _look_up(self, call: Callable[[Consumer], Any]) -> dict[int, int]:
        """Offsets are a consumer's business here, because of two faults of librdkafka's admin client.

        Its requests about a group can abort the process when a connection drops, and its list of offsets
        keeps failing once a partition's leader has changed.
        """
        if self._consumer is None:
            self._consumer = self._kafka.consumer({"session.timeout.ms": round(1000 * _SECONDS)})
        try:
            for place in (places := call(self._consumer)):
                if place.error:
                    raise KafkaException(place.error)
        except KafkaException as error:
            self._consumer = None
            raise Trouble(cause_of(error)) from None
        return {place.partition: place.offset for place in places if place.offset >= 0}

    def _ask(self, call: Any, *arguments: Any, **options: Any) -> list[Any]:
        """A wrong password or certificate shows only as a time-out, and in the client's complaints.

        A client that has timed out is replaced, since it would never stop trying one broker that has died.
        """
        promised = call(*arguments, request_timeout=_SECONDS, **options)
        futures: Iterable[Future[Any]] = promised.values() if isinstance(promised, dict) else [promised]
        try:
            results = [future.result(2 * _SECONDS) for future in futures]
        except (KafkaException, TimeoutError) as failure:
            error = (
                failure.args[0] if isinstance(failure, KafkaException) else KafkaError(KafkaError._TIMED_OUT)
            )
            self._client.poll(0)
            causes = [error]
            if error.code() < 0:  # as against a broker's reply
                causes += [c for c in self._complaints if c.code() != KafkaError._ALL_BROKERS_DOWN]
                self._client = self._new_client()
            self._complaints.clear()
            raise Refusal(error.code(), causes[-1].str()) from None
        self._client.poll(0)
        self._complaints.clear()
        return results
