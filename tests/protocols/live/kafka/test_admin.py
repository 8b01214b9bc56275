import contextlib

from sapflow_protocols.live.kafka.admin import Admin
from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.link import Trouble
from tests.kafka import broker
from tests.protocols.live.parts import free_port, wait_until


def test_questions_go_to_a_broker_that_lives_when_another_has_died(kafka, topics, tmp_path):
    """Each client takes one of the brokers for the controller, at random."""

    def answered(admin):
        with contextlib.suppress(Trouble):
            return admin.topic(topics.events).ends == [0]
        return False

    topics.create()
    settings = {"process.roles": "broker", "node.id": 2}
    second = broker.Kafka(tmp_path, free_port(), kafka.controller_port, settings=settings)
    try:
        wait_until(lambda: len(topics.admin.list_topics().brokers) == 2)
        admins = [Admin(Kafka.at(kafka.address, topics.prefix, None)) for _ in range(3)]
        assert all(map(answered, admins))
    finally:
        second.kill()
    wait_until(lambda: all(map(answered, admins)), 40)
    wait_until(lambda: len(topics.admin.list_topics().brokers) == 1)
