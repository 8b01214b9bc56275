"""Publications against a real broker, with limits that it announces and limits that it does not."""

import asyncio
import contextlib

import pytest

from sapflow_protocols.live.mqtt.broker import Broker
from sapflow_protocols.live.mqtt.connection import Connection, ConnectionLost
from sapflow_protocols.live.mqtt.outbox import Letter, Outbox

LINES = [b"%09d\n" % number for number in range(5000)]


def send(url, letters):
    """Returns the losses and the number of connections."""

    async def stay_connected():
        while True:
            with contextlib.suppress(ConnectionLost):
                async with Connection(Broker.at(url), None, print).opened() as connection:
                    connections.append(connection)
                    outbox.attach(connection)
                    await connection.until_lost()
            outbox.detach()

    async def scenario():
        task = asyncio.create_task(stay_connected())
        async with asyncio.timeout(60):
            while not outbox.is_empty:
                await asyncio.sleep(0.01)
        task.cancel()

    losses, connections = [], []
    outbox = Outbox(losses.append)
    for letter in letters:
        outbox.post(letter)
    asyncio.run(scenario())
    return losses, len(connections)


def received(client):
    """Up to the letter that says `end`."""
    return [
        line
        for payload in iter(lambda: client.receive().payload, b"end")
        for line in payload.splitlines(True)
    ]


def test_letters_keep_their_order_past_the_brokers_window(broker, connect):
    client = connect(broker, "out")
    assert send(broker.url, [Letter("out", [line]) for line in [*LINES[:200], b"end"]]) == ([], 1)
    assert received(client) == LINES[:200]


@pytest.mark.parametrize("qos", [0, 1])
@pytest.mark.parametrize("limit", ["max_packet_size 9000", "message_size_limit 9000", "a hang-up"])
def test_what_is_too_large_is_split_and_only_a_part_that_cannot_fit_is_lost(
    start_broker, start_relay, connect, limit, qos
):
    if limit == "a hang-up":
        broker = start_broker()
        url = start_relay(broker, inward=lambda kind, body: body if len(body) < 9000 else None).url
    else:
        url = (broker := start_broker(limit)).url
    client, giant = connect(broker, "out"), b"x" * 10_000
    letters = [Letter("out", parts, qos) for parts in (LINES, [LINES[0], giant, LINES[1]], [giant])]
    losses, connections = send(url, [*letters, Letter("out", [b"end"])])
    assert received(client) == LINES + LINES[:2]
    assert [(loss.letter.parts, loss.is_too_large) for loss in losses] == [([giant], True)] * 2
    assert connections <= (1 if limit.startswith("max_packet_size") else 6)  # Mosquitto may hang up as well


@pytest.mark.parametrize("how", ["a refusal", "a hang-up"])
def test_a_forbidden_topic_costs_only_its_own_letters(start_broker, start_relay, connect, tmp_path, how):
    (tmp_path / "acl").write_text("topic readwrite out\n")
    broker = start_broker(f"acl_file {tmp_path / 'acl'}")
    relay = start_relay(broker, inward=lambda kind, body: None if b"forbidden" in body else body)
    client = connect(broker, "out")
    letters = [Letter("forbidden", LINES[:500]), *(Letter("forbidden", [line]) for line in LINES[:50])]
    losses, connections = send(
        (broker if how == "a refusal" else relay).url, [*letters, Letter("out", LINES)]
    )
    assert client.receive().payload == b"".join(LINES)
    assert (sum(len(loss.letter.parts) for loss in losses), connections <= 8) == (550, True)
    assert {loss.is_passing for loss in losses} == {how == "a hang-up"}
