import secrets

import pytest

from tests.kafka.broker import what_is_missing
from tests.protocols.live.kafka.parts import Topics, start_kafka


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One broker serves all of a worker's tests. A test that kills it starts it again."""
    if missing := what_is_missing():
        pytest.skip(missing)
    broker = start_kafka(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.kill()


@pytest.fixture
def topics(kafka):
    return Topics(kafka, f"t{secrets.token_hex(4)}")


@pytest.fixture
def impatient(write):
    """Flags with which a silent leader is replaced in a second and a half."""
    return "--replicate", "--kafka-config", write("session.timeout.ms=1500", "impatient.properties")
