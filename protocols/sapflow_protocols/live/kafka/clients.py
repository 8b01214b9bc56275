"""Where Kafka is, the service's topics there, and clients that are set up to reach it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer

from sapflow.events.errors import brief
from sapflow_protocols.errors import InputError

Client = TypeVar("Client", bound=Any)

_BROKER = r"([\w.-]+|\[[0-9A-Fa-f:]+\]):\d{1,5}"
_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,200}")
_PROPERTY = re.compile(r"([a-z0-9._]+)\s*=\s*(.*)")
_MAX_FILE_BYTES = 1 << 20
_DEFAULTS = {
    "client.id": "sapflow",
    "log_level": "0",  # the causes of trouble reach the service's own log
    "socket.nagle.disable": "true",
    "reconnect.backoff.max.ms": "500",
    "retry.backoff.ms": "2",  # a transaction that follows another at once is told to try again
    "retry.backoff.max.ms": "200",
    "linger.ms": "0",
    "compression.type": "lz4",
    "check.crcs": "true",
    "partitioner": "murmur2_random",  # as Java's clients place a key
    "fetch.wait.max.ms": "25",
    "fetch.queue.backoff.ms": "10",
    "fetch.error.backoff.ms": "100",
    "queued.max.messages.kbytes": "16384",
    "queue.buffering.max.kbytes": "65536",
    "session.timeout.ms": "6000",  # the least that a broker allows by default
    "heartbeat.interval.ms": "250",
}
_NEEDED = {
    "allow.auto.create.topics": "false",
    "auto.offset.reset": "error",
    "enable.auto.commit": "false",
    "enable.partition.eof": "true",
    "isolation.level": "read_committed",
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
    "enable.idempotence": "true",
    "acks": "all",
}
_SET_BY_EACH_PART = (
    "delivery.report.only.error",
    "transactional.id",
    "group.instance.id",
    "message.timeout.ms",
    "delivery.timeout.ms",
)


@dataclass(frozen=True)
class Kafka:
    """`accepted` is the code of `--accept-gap`."""

    address: str
    prefix: str
    properties: dict[str, str] = field(repr=False)
    accepted: str | None = None

    @classmethod
    def at(cls, address: str, prefix: str, file: Path | None, accepted: str | None = None) -> "Kafka":
        if not re.fullmatch(f"{_BROKER}(,{_BROKER})*", address, re.ASCII):
            raise InputError(
                "--kafka: expected HOST:PORT, or several with commas. A login goes in --kafka-config"
            )
        if not _PREFIX.fullmatch(prefix):
            raise InputError(f"--topic {brief(prefix)}: Kafka takes up to 200 letters, digits, dots, - and _")
        kafka = cls(address, prefix, _DEFAULTS | (read_properties(file) if file else {}), accepted)
        try:  # librdkafka checks the names and the values as a client is made
            kafka.producer({"bootstrap.servers": ""})
            kafka.consumer({"bootstrap.servers": ""}).close()
        except (KafkaException, ValueError, TypeError) as error:
            raise InputError(f"{file}: {cause_of(error)}") from None
        return kafka

    @property
    def group(self) -> str:
        return self.properties.get("group.id", self.prefix)

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def client(self, kind: type[Client], more: dict[str, Any] | None = None) -> Client:
        return kind(self.properties | _NEEDED | {"bootstrap.servers": self.address} | (more or {}))

    def producer(self, more: dict[str, Any] | None = None) -> Producer:
        return self.client(Producer, more)

    def consumer(self, more: dict[str, Any] | None = None) -> Consumer:
        return self.client(Consumer, {"group.id": self.group} | (more or {}))


def read_properties(path: Path) -> dict[str, str]:
    """Lines of `name=value`. No message quotes a line, which may be a secret."""
    with path.open("rb") as stream:
        if len(data := stream.read(_MAX_FILE_BYTES + 1)) > _MAX_FILE_BYTES:
            raise InputError(f"{path}: is over the limit of {_MAX_FILE_BYTES} bytes")
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path}: the properties must be saved as UTF-8") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "!")):
            continue
        if not (found := _PROPERTY.fullmatch(line)):
            raise InputError(f"{path}:{number}: expected one of librdkafka's properties, as name=value")
        name, value = found.groups()
        if name in _SET_BY_EACH_PART or _NEEDED.get(name, value) != value:
            raise InputError(f"{path}:{number}: leave out {name}, which sapflow must set itself")
        if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
            raise InputError(f"{path}:{number}: leave out the quotes, which would be part of the value")
        properties[name] = value
    return properties


def cause_of(error: BaseException) -> str:
    return error.args[0].str() if isinstance(error, KafkaException) else str(error)
