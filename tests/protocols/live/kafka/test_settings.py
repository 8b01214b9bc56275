import re

import pytest

from sapflow_protocols.errors import InputError
from sapflow_protocols.live.kafka.admin import Topic
from sapflow_protocols.live.kafka.clients import Kafka, read_properties
from sapflow_protocols.live.kafka.positions import start_in

TOPIC = Topic("t", 7, [50, 60])


def test_properties_are_read_as_people_save_them(write):
    text = (
        "\ufeff# a note\r\n\r\n  security.protocol = SASL_SSL \r\n! more\r\nsasl.password=a=b#c\r\nacks=all"
    )
    assert read_properties(write(text)) == {
        "security.protocol": "SASL_SSL",
        "sasl.password": "a=b#c",
        "acks": "all",
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("client.id=a\nSesame==", ":2: expected one of librdkafka's properties"),
        ('sasl.password="Sesame"', ":1: leave out the quotes"),
        ("auto.offset.reset=earliest", ":1: leave out auto.offset.reset"),
        ("transactional.id=Sesame", ":1: leave out transactional.id"),
        ("sasl.jaas.config=Sesame", "Java JAAS configuration is not supported"),
        ("sasl.pasword=Sesame", 'No such configuration property: "sasl.pasword"'),
        ("session.timeout.ms=soon", "session.timeout.ms"),
        ("security.protocol=ssl\nssl.ca.location=missing.pem", "ssl.ca.location"),
        ("sasl.password=Sesame".encode("utf-16"), "must be saved as UTF-8"),
    ],
)
def test_a_bad_property_is_named_and_no_secret_is_shown(write, content, cause):
    with pytest.raises(InputError, match=f"file.txt.*{re.escape(cause)}") as error:
        Kafka.at("127.0.0.1:9", "t", write(content))
    assert "Sesame" not in str(error.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("serve --state s --replicate", "goes with --kafka"),
        ("serve --state s --accept-gap 1", "--accept-gap goes with --kafka"),
        ("serve --state s --kafka kafka://ann:Sesame@127.0.0.1:9", "expected HOST:PORT"),
        ("serve --state s --kafka 127.0.0.1", "expected HOST:PORT"),
        ("serve --state s --kafka 127.0.0.1:9 --topic a/b", "letters, digits"),
        ("serve --state s --kafka 127.0.0.1:9 --kafka-config missing", "missing"),
        ("publish log.jsonl", "either --mqtt or --kafka"),
    ],
)
def test_bad_flags_leave_no_state(cli, tmp_path, line, cause):
    status, _, errors = cli(line)
    assert (status, cause in errors, "Sesame" in errors, list(tmp_path.iterdir())) == (2, True, False, [])


@pytest.mark.parametrize(
    ("stored", "offsets", "changes"),
    [
        ({}, [10, 0], {"t/id": 7, "t/0": 9}),
        ({"t/0": 20}, [21, 0], {"t/id": 7}),
        ({"t/id": 7, "t/0": 9, "t/1": 59}, [10, 60], {}),
    ],
)
def test_the_state_says_where_to_start(stored, offsets, changes):
    assert start_in(TOPIC, [10, 0], stored.get, None) == (offsets, changes)


@pytest.mark.parametrize(
    ("stored", "cause", "changes"),
    [
        ({"t/id": 7, "t/0": 8}, "partition 0 of t no longer has the offsets 9 to 9", {"t/0": 9}),
        ({"t/id": 7}, "no longer has the offsets 0 to 9", {"t/0": 9}),
        ({"t/id": 7, "t/0": 9, "t/1": 60}, "partition 1 of t ends before offset 60", {"t/1": 59}),
        (
            {"t/id": 8, "t/0": 30, "t/1": 5, "t/2": 5},
            "made anew",
            {"t/id": 7, "t/0": 9, "t/1": None, "t/2": None},
        ),
    ],
)
def test_a_loss_is_refused_until_that_very_loss_is_accepted(stored, cause, changes):
    with pytest.raises(InputError, match=cause) as error:
        start_in(TOPIC, [10, 0], stored.get, "another")
    code = str(error.value).split()[-1]
    assert start_in(TOPIC, [10, 0], stored.get, code).changes == changes
    with pytest.raises(InputError):
        start_in(TOPIC, [40, 0], (stored | changes).get, code)
