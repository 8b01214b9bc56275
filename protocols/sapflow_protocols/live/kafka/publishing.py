"""`sapflow publish --kafka`."""

import time
from collections.abc import Callable, Iterator

from confluent_kafka import KafkaError, KafkaException, Message

from sapflow_protocols.errors import InputError, Rejection
from sapflow_protocols.live.batches import Numbered
from sapflow_protocols.live.kafka.admin import Admin
from sapflow_protocols.live.kafka.clients import Kafka, cause_of
from sapflow_protocols.live.kafka.link import Trouble

_MOST_WAITING = 50  # records


def publish(
    kafka: Kafka,
    name: str,
    batches: Iterator[Numbered],
    on_rejection: Callable[[Rejection], None],
    on_progress: Callable[[int], None],
    timeout: float | None,
) -> int:
    """Returns the number of events, once Kafka has them all. `name` is the key, so order holds."""
    topic, taken, progressed = kafka.topic("events"), 0, time.monotonic()
    failures: list[str] = []

    def send(batch: Numbered) -> None:
        def note(error: KafkaError | None, message: Message) -> None:
            nonlocal taken, progressed
            if error:
                failures.append(f"{batch.source}:{batch.lines[0]}: Kafka does not take it: {error.str()}")
            else:
                taken, progressed = batch.last, time.monotonic()

        try:
            producer.produce(topic, b"".join(batch.events), name.encode(), on_delivery=note)
        except KafkaException as error:
            failures.append(f"{batch.source}:{batch.lines[0]}: Kafka does not take it: {cause_of(error)}")

    def wait(most: int) -> None:
        start = time.monotonic()
        producer.poll(0)
        while len(producer) > most and not failures:
            if timeout is not None and time.monotonic() - max(start, progressed) > timeout:
                raise InputError(f"Kafka has taken nothing for {timeout:g} s, after {taken:,} events")
            producer.poll(0.1)
        on_progress(taken)
        if failures:
            raise InputError(failures[0])

    try:
        Admin(kafka).create(topic)
    except Trouble as trouble:
        raise InputError(f"cannot use Kafka at {kafka.address}: {trouble}") from None
    producer = kafka.producer({"message.timeout.ms": 0})
    for batch in batches:
        for rejection in batch.unreadable.values():
            on_rejection(rejection)
        send(batch)
        wait(_MOST_WAITING)
    wait(0)
    return taken
