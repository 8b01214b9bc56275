"""What `Connection` takes from the inside of aiomqtt and paho, held against a real broker."""

import asyncio
import contextlib
import shutil
import subprocess

import pytest

from sapflow_protocols import load
from sapflow_protocols.errors import InputError
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.connection import Connection, ConnectionLost, delays
from tests.manual.reader import ROOT, Reader

GUIDE = ROOT / "docs" / "guides" / "mqtt.md"


@contextlib.asynccontextmanager
async def listening(url, session="guard"):
    inbox = asyncio.Queue()
    connection = Connection(Broker.at(url), session, lambda _, message: inbox.put_nowait(message))
    async with asyncio.timeout(60), connection.opened("t"):
        yield connection, inbox


def test_only_an_acknowledged_message_is_forgotten(broker, connect):
    async def scenario():
        async with listening(broker.url) as (connection, inbox):
            client = connect(broker)
            client.send(b"first", "t")
            client.send(b"second", "t")
            connection.acknowledge((await inbox.get()).packet_id)
            assert (second := await inbox.get()).payload == b"second"
        client.send(b"while away", "t")
        async with listening(broker.url) as (connection, inbox):
            assert connection.resumed_session
            again = [await inbox.get() for _ in range(2)]
            assert [message.payload for message in again] == [b"second", b"while away"]
            assert (second.is_repeat, again[0].is_repeat, again[0].packet_id) == (
                False,
                True,
                second.packet_id,
            )

    asyncio.run(scenario())


def test_a_retained_message_does_not_come_with_a_subscription(broker, connect):
    async def scenario():
        client = connect(broker)
        client.send(b"retained", "t", retain=True)
        async with listening(broker.url) as (_, inbox):
            client.send(b"new", "t")
            assert (await inbox.get()).payload == b"new"

    asyncio.run(scenario())


def test_nothing_is_read_while_paused(broker, connect):
    async def scenario():
        async with listening(broker.url) as (connection, inbox):
            connection.set_reading(False)
            connect(broker).send(b"held", "t")
            await asyncio.sleep(0.1)
            assert inbox.empty()
            connection.set_reading(True)
            assert (await inbox.get()).payload == b"held"

    asyncio.run(scenario())


def test_properties_that_paho_cannot_read_do_not_block_the_stream(broker, connect):
    async def scenario():
        async with listening(broker.url) as (connection, inbox):
            client = connect(broker)
            client.send(b"marked", "t", UserProperty=("name", "\ufeffvalue"))
            client.send(b"next", "t")
            marked = await inbox.get()
            assert marked.topic == "t"
            assert "cannot be read" in marked.problem
            connection.acknowledge(marked.packet_id)
        async with listening(broker.url) as (_, inbox):
            assert (await inbox.get()).payload == b"next"

    asyncio.run(scenario())


def test_a_reader_can_follow_the_manual(broker, monkeypatch, tmp_path):
    Reader(monkeypatch, tmp_path).follow(GUIDE, {1883: broker.port})
    assert load("state").summary()["vertex"]["trials"] == 34


def test_the_documented_configuration_drops_nothing(start_broker, connect, tmp_path):
    page = GUIDE.read_text()
    lines = page.partition("```conf\n")[2].partition("```")[0].replace("/var/lib/mosquitto", str(tmp_path))
    broker = start_broker(
        *(line for line in lines.splitlines() if not line.startswith("listener")), bare=True
    )

    async def receive(count):
        async with listening(broker.url) as (connection, inbox):
            for number in range(count):
                connection.acknowledge((message := await inbox.get()).packet_id)
                assert int(message.payload) == number

    asyncio.run(receive(0))
    client = connect(broker)
    for sent in [client.paho.publish("t", number, 1) for number in range(2500)]:
        sent.wait_for_publish()
    broker.process.terminate()
    broker.process.wait()
    broker.start()
    asyncio.run(receive(2500))


def test_a_killed_broker_is_a_lost_connection(broker):
    async def scenario():
        async with listening(broker.url) as (connection, _):
            broker.kill()
            await connection.until_lost()

    for _ in range(2):  # once connected, and once with nothing to connect to
        with pytest.raises(ConnectionLost):
            asyncio.run(scenario())


def test_tls_and_a_password_come_from_the_environment(start_broker, tmp_path, monkeypatch):
    if not (shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("openssl or mosquitto_passwd is not installed")
    make_certificate = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    for command in (make_certificate, "mosquitto_passwd -c -b passwords ann secret"):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    files = {"certfile": "cert", "keyfile": "key", "password_file": "passwords"}
    broker = start_broker(*(f"{key} {tmp_path / name}" for key, name in files.items()), anonymous=False)
    url = broker.url.replace("mqtt:", "mqtts:")

    async def scenario():
        async with listening(url) as (_, inbox), listening(url, None) as (sender, _):
            for size in (10, 100_000, 10):
                sender.publish("t", bytes(size), 1)
            return [len((await inbox.get()).payload) for _ in range(3)]

    with pytest.raises(ConnectionLost, match="certificate verify failed"):
        asyncio.run(scenario())
    monkeypatch.setenv("SAPFLOW_MQTT_CA", str(tmp_path / "cert"))
    with pytest.raises(ConnectionLost) as refused:
        asyncio.run(scenario())
    assert refused.value.is_refusal
    monkeypatch.setenv("SAPFLOW_MQTT_USERNAME", "ann")
    monkeypatch.setenv("SAPFLOW_MQTT_PASSWORD", "secret")
    assert asyncio.run(scenario()) == [10, 100_000, 10]
    assert "secret" not in repr(Broker.at(url))


def test_a_clean_session_has_a_client_id_and_a_lone_password_is_sent(start_broker, start_relay, monkeypatch):
    greetings = []

    def inward(kind, body):
        greetings.extend([body] * (kind == 0x10))
        return body

    async def scenario(url):
        async with listening(url, None):
            pass

    monkeypatch.setenv("SAPFLOW_MQTT_PASSWORD", "token")
    asyncio.run(scenario(start_relay(start_broker("allow_zero_length_clientid false"), inward=inward).url))
    assert greetings[0].endswith(b"\0\5token")


def test_a_key_without_its_certificate_is_refused(monkeypatch):
    monkeypatch.setenv("SAPFLOW_MQTT_KEY", "key.pem")
    with pytest.raises(InputError, match="SAPFLOW_MQTT_CERT"):
        Broker.at("mqtts://localhost")


def test_back_off_doubles_up_to_its_limit():
    waits = delays(longest=5.0)
    first, *_, last = [next(waits) for _ in range(20)]
    assert first <= 0.1
    assert 2.5 <= last <= 5


@pytest.mark.parametrize(
    "url",
    [
        "localhost:1883",
        "http://localhost:1",
        "mqtt://",
        "mqtt://localhost:x",
        "mqtt://localhost/a",
        "mqtt://a..b",
    ],
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match="expected mqtt://HOST:PORT"):
        Broker.at(url)


def test_a_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="SAPFLOW_MQTT_PASSWORD") as refused:
        Broker.at("mqtt://ann:secret@localhost")
    assert "secret" not in str(refused.value)


@pytest.mark.parametrize("prefix", ["", "a/#", "a/+/b", "$SYS", "a\nb", "a/" * 200])
def test_a_bad_prefix_is_refused(prefix):
    with pytest.raises(InputError, match="--topic"):
        Topics(prefix)
