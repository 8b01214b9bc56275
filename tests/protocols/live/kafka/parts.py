"""A broker with TLS and a login beside its plain port, and clients that share no code with the service's."""

import contextlib
import json
import subprocess

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.kafka.broker import Kafka
from tests.protocols.live.parts import PATIENCE, free_port, wait_until

PASSWORD = "open-sesame"
_CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert "
    "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
)


def start_kafka(folder, **options):
    subprocess.run(_CERTIFY.split(), cwd=folder, check=True, capture_output=True)
    (folder / "keystore").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="{PASSWORD}";'
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "keystore",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
    }
    kafka = Kafka(folder, free_port(), free_port(), {"SASL_SSL": (port := free_port())}, settings, **options)
    kafka.secure_address, kafka.certificate = f"127.0.0.1:{port}", folder / "cert"
    return kafka


def _results(futures):
    return [future.result(PATIENCE) for future in futures.values()]


class Topics:
    """Those of one prefix."""

    def __init__(self, kafka, prefix):
        self.prefix, self.events = prefix, f"{prefix}.events"
        self.flags = "--kafka", kafka.address, "--topic", prefix
        self.settings = {"bootstrap.servers": kafka.address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self.admin = AdminClient(self.settings)
        self._forget()

    def _forget(self):
        """New clients know nothing of the partitions that were."""
        self.producer, self._asker = self.new_producer(), Consumer(self.settings | {"group.id": self.prefix})

    def new_producer(self, **more):
        quick = {"enable.idempotence": True, "socket.nagle.disable": True, "message.max.bytes": 20 << 20}
        return Producer(self.settings | quick | {key.replace("_", "."): value for key, value in more.items()})

    def new_consumer(self, name, offset):
        more = {"group.id": "plain", "enable.auto.commit": False, "auto.offset.reset": "error"}
        consumer = Consumer(self.settings | more | {"enable.partition.eof": True, "fetch.wait.max.ms": 20})
        consumer.assign([TopicPartition(f"{self.prefix}.{name}", 0, offset)])
        return consumer

    def create(self, partitions=1, name="events", **settings):
        config = {key.replace("_", "."): str(value) for key, value in settings.items()}
        _results(self.admin.create_topics([NewTopic(f"{self.prefix}.{name}", partitions, config=config)]))
        wait_until(lambda: f"{self.prefix}.{name}" in self.admin.list_topics().topics)

    def grow(self, partitions):
        _results(self.admin.create_partitions([NewPartitions(self.events, partitions)]))
        wait_until(lambda: len(self.admin.list_topics().topics[self.events].partitions) == partitions)
        self._forget()

    def delete(self, name="events"):
        _results(self.admin.delete_topics([topic := f"{self.prefix}.{name}"]))
        wait_until(lambda: topic not in self.admin.list_topics().topics)
        self._forget()

    def delete_before(self, offset):
        _results(self.admin.delete_records([TopicPartition(self.events, 0, offset)]))

    def bounds(self, name, partition=0):
        """The first offset and the end, or None if the partition is not there yet."""
        with contextlib.suppress(KafkaException):
            return self._asker.get_watermark_offsets(TopicPartition(f"{self.prefix}.{name}", partition), 2)
        return None

    def committed(self, partitions=3):
        places = self._asker.committed([TopicPartition(self.events, p) for p in range(partitions)], PATIENCE)
        return {place.partition: place.offset for place in places if place.offset >= 0}

    def commit(self, offset):
        self._asker.commit(offsets=[TopicPartition(self.events, 0, offset)], asynchronous=False)

    def send(self, values, partition=0, producer=None, **more):
        """A record for each, in JSON unless it is bytes or None."""
        producer = self.producer if producer is None else producer
        for value in values:
            value = value if value is None or isinstance(value, bytes) else json.dumps(value)
            producer.produce(self.events, value, partition=partition, **more)
        assert producer.flush(PATIENCE) == 0

    def read(self, name, least=0):
        """All of the topic's records, once there are so many."""
        first, end = wait_until(lambda: (bounds := self.bounds(name)) and bounds[1] >= least and bounds)
        records = []
        with contextlib.closing(self.new_consumer(name, first)) as consumer:
            while first < end:
                record = consumer.poll(PATIENCE)
                first = record.offset() + (not record.error())
                records += [record] * (not record.error())
        return records

    def values(self, name, least=0):
        return [json.loads(record.value()) for record in self.read(name, least)]
