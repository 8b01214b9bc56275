"""Lost connections, against brokers that give each message the lowest free packet id."""

import itertools
import json
import random
import socket
from collections import Counter, deque

import pytest

from sapflow_protocols.live.mqtt.connection import Incoming
from sapflow_protocols.live.mqtt.inflight import InFlight
from tests.protocols.live.parts import PATIENCE, Relay

CONNECT, PUBACK, SUBSCRIBE = 0x10, 0x40, 0x82
TOPIC = b"sapflow/events"
LINK = json.dumps({"op": "link", "edge": ["a", "b"]}).encode()


class Script:
    """The broker's end of one connection, for a test to speak through."""

    def __init__(self, listener, has_session=True):
        self._socket = listener.accept()[0]
        self._socket.settimeout(60)
        self._stream = self._socket.makefile("rb")
        self.read(CONNECT)
        self._send(0x20, bytes([has_session, 0, 0]))
        self._send(0x90, self.read(SUBSCRIBE)[:2] + b"\0\1")

    def read(self, expected):
        kind, body = Relay.read_packet(self._stream)
        assert kind == expected
        return body

    def publish(self, *ids, again=False):
        start = bytes([0x32 | again << 3, len(TOPIC + LINK) + 5, 0, len(TOPIC)]) + TOPIC
        self._socket.sendall(b"".join(start + bytes([0, n, 0]) + LINK for n in ids))

    def acknowledged(self, count):
        """The ids of the next PUBACKs. Pings get their replies."""
        ids = []
        while len(ids) < count:
            kind, body = Relay.read_packet(self._stream)
            ids.append(body[1]) if kind == PUBACK else self._send(0xD0, b"")
        return ids

    def hang_up(self):
        self._stream.close()
        self._socket.close()

    def _send(self, kind, body):
        self._socket.sendall(bytes([kind, len(body)]) + body)


def test_a_reused_id_is_a_new_message_and_a_lost_puback_is_not(serve, cleanup):
    cleanup((listener := socket.create_server(("127.0.0.1", 0))).close)
    listener.settimeout(PATIENCE)
    service = serve("--mqtt", f"mqtt://127.0.0.1:{listener.getsockname()[1]}", "--model", "vote", ready=False)
    broker = Script(listener, has_session=False)
    broker.publish(1)
    assert broker.acknowledged(1) == [1]
    broker.hang_up()  # on a second message with that id

    broker = Script(listener)
    broker.publish(1, again=True)
    assert (broker.acknowledged(1), service.summary()["events"]) == ([1], 2)
    broker.hang_up()

    broker = Script(listener)
    broker.publish(1, 2, 3)
    assert broker.acknowledged(1) == [1]
    broker.hang_up()  # as if no PUBACK had come

    broker = Script(listener)
    broker.publish(1, 2, 3, again=True)
    assert (broker.acknowledged(3), service.summary()["events"]) == ([1, 2, 3], 5)
    broker.hang_up()


class Wire:
    """A connection whose packets wait until the test moves them."""

    is_open = True

    def __init__(self):
        self.to_broker, self.to_service = deque(), deque()
        self.acknowledge = self.ping = self.to_broker.append


@pytest.mark.parametrize("window", [1, 3, 20])
@pytest.mark.parametrize("seed", range(10))
def test_nothing_is_lost_and_a_lost_connection_repeats_at_most_one_message(seed, window):
    rng, total, numbers = random.Random(seed), 400, itertools.count()
    unacknowledged, taken, unanswered, sent, allowed = {}, Counter(), deque(), 0, 0
    (in_flight := InFlight()).attach(wire := Wire())

    def send(packet_id, is_repeat):
        message = Incoming("t", b"the same", 1, packet_id, is_repeat)
        wire.to_service.append((unacknowledged[packet_id], message))

    for _ in range(100_000):
        step = rng.choices(["publish", "receive", "answer", "return", "cut"], [10, 20, 10, 20, 1])[0]
        if step == "publish" and sent < total and len(unacknowledged) < window:
            unacknowledged[free := min({*range(1, window + 1)} - {*unacknowledged})] = next(numbers)
            send(free, False)
            sent += 1
        elif step == "receive" and wire.to_service:
            if callable(packet := wire.to_service.popleft()):
                packet()
            elif not in_flight.recognise(packet[1]):
                taken[packet[0]] += 1
                unanswered.append(in_flight.take(packet[1]))
        elif step == "answer" and unanswered:
            in_flight.answer(unanswered.popleft())
        elif step == "return" and wire.to_broker:
            if callable(packet := wire.to_broker.popleft()):
                wire.to_service.append(packet)
            else:
                assert taken[unacknowledged.pop(packet)]
        elif step == "cut" and sent < total:
            allowed += any(not callable(packet) for packet in wire.to_broker)
            in_flight.attach(wire := Wire())
            for packet_id in unacknowledged:
                send(packet_id, True)
        if sent == total and not unacknowledged:
            break
    assert (len(taken), unacknowledged) == (total, {})
    assert taken.total() - total <= allowed
