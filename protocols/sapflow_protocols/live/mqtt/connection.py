"""One MQTT 5 connection, with acknowledgement by hand and a way to stop reading.

aiomqtt 2 offers neither, and hides a broker's refusal of a message. All that reaches past it, to the
paho client inside, is in this file, and tests/protocols/live/test_connection.py guards it.
"""

import asyncio
import contextlib
import logging
import random
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple, cast

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import MQTTException, Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from sapflow_protocols.live.mqtt.broker import Broker

log = logging.getLogger("sapflow.live")

RECEIVE_MAXIMUM = 256
_NEVER_EXPIRES = 2**32 - 1
_LARGEST_PACKET = 2**28 - 1
_PACKET_OVERHEAD = 64
_OUTBOX_BYTES = 64 << 20
_MAX_IN_FLIGHT = 10_000
_READS_A_TURN = 256
_NOT_AUTHORISED = (0x86, 0x87)


class ConnectionLost(Exception):
    def __init__(self, error: BaseException) -> None:
        cause = error.__cause__ or error
        super().__init__(str(cause) or type(cause).__name__)
        self.is_refusal = getattr(getattr(cause, "rc", None), "value", None) in _NOT_AUTHORISED


class Incoming(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    packet_id: int
    response_topic: str | None
    correlation: bytes | None
    user_properties: dict[str, str]
    problem: str | None = None


class Outgoing(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 1
    correlation: bytes | None = None
    user_properties: dict[str, str] | None = None


def delays(longest: float = 5.0) -> Iterator[float]:
    """Seconds to wait between attempts: doubling, and jittered so that clients spread out."""
    delay = 0.1
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(longest, 2 * delay)


class Connection:
    """Publications and acknowledgements leave in the order they are given.

    So the broker has a message's answers before it forgets the message.
    """

    def __init__(
        self, broker: Broker, session: str | None, receive: Callable[["Connection", Incoming], None]
    ):
        """`session` is the client id of a persistent session, or None for a clean one."""
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        if session:
            properties.SessionExpiryInterval = _NEVER_EXPIRES
        self._client = aiomqtt.Client(
            broker.host,
            broker.port,
            username=broker.username,
            password=broker.password,
            tls_context=broker.tls,
            identifier=session,
            protocol=aiomqtt.ProtocolVersion.V5,
            clean_start=session is None,
            properties=properties,
            max_inflight_messages=0,  # the outbox keeps the broker's own limit
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        self._paho: Any = cast(Any, self._client)._client
        self._paho.manual_ack_set(True)
        self._paho.disable_logger()
        self._paho.on_connect = self._on_connect
        self._paho.on_message = self._on_message
        self._paho.on_publish = self._on_publish
        self._paho.on_unsubscribe = None
        self._parse_publication = self._paho._handle_publish
        self._paho._handle_publish = self._on_publication_packet
        self._receive = receive
        self._outbox: deque[Outgoing | int] = deque()
        self._outbox_bytes = 0
        self._in_flight: dict[int, str] = {}
        self._window = _MAX_IN_FLIGHT
        self._packets_read = 0
        self._paused = False
        self.is_open = True
        self.resumed_session = False
        self.largest_packet = _LARGEST_PACKET
        self.refusals: dict[str, str] = {}

    @contextlib.asynccontextmanager
    async def opened(self, *topics: str) -> AsyncIterator["Connection"]:
        """Connect and subscribe. Every failure is a `ConnectionLost`."""
        try:
            async with self._client:
                self.set_reading(not self._paused)
                for topic in topics:
                    await self._subscribe(topic)
                yield self
        except aiomqtt.MqttError as error:
            raise ConnectionLost(error) from None
        finally:
            self.is_open = False
            self._paho._sock_close()
            if (ended := self._client._disconnected).done() and not ended.cancelled():
                ended.exception()  # seen, so that asyncio does not print it

    async def until_lost(self) -> None:
        async for _ in self._client.messages:  # none comes this way, but the end does
            pass

    async def drained(self) -> None:
        """Return once the broker has dealt with all that was given, acknowledgements included."""
        while self._paho.socket() and (self._outbox or self._in_flight):
            await asyncio.sleep(0.01)
        self._paho._send_pingreq()  # an acknowledgement gets no reply, so follow it with something that does
        while self._paho.socket() and self._paho._ping_t:
            await asyncio.sleep(0.01)

    def unanswered_topic(self) -> str | None:
        """The topic of the oldest publication that the broker has not acknowledged."""
        return next(iter(self._in_flight.values()), None)

    def room_for_payload(self, message: Outgoing) -> int:
        header = len(message.topic.encode()) + len(message.correlation or b"") + _PACKET_OVERHEAD
        return self.largest_packet - header

    def publish(self, message: Outgoing) -> None:
        if len(message.payload) > self.room_for_payload(message):
            self._note_refusal(message.topic, f"it takes no packet over {self.largest_packet} bytes")
        elif self.is_open:
            self._outbox.append(message)
            self._outbox_bytes += len(message.payload) + _PACKET_OVERHEAD
            self._send()

    def acknowledge(self, message: Incoming) -> None:
        if message.qos and self.is_open:
            self._outbox.append(message.packet_id)
            self._send()

    def unsubscribe(self, topic: str) -> None:
        self._paho.unsubscribe(topic)

    def set_reading(self, wanted: bool) -> None:
        """While nothing is read, TCP holds the broker back, whatever it makes of the receive maximum."""
        self._paused = not wanted
        if (stream := self._paho.socket()) is None:
            return
        loop = asyncio.get_running_loop()
        if wanted:
            loop.add_reader(stream.fileno(), self._read)
            loop.call_soon(self._read)
        else:
            loop.remove_reader(stream.fileno())

    async def _subscribe(self, topic: str) -> None:
        # A retained event would otherwise come again at every connect.
        options = SubscribeOptions(qos=1, noLocal=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        granted: Any = (await self._client.subscribe(topic, options=options))[0]
        if granted.value != 1:
            raise aiomqtt.MqttCodeError(granted, f"no subscription to {topic} at QoS 1")

    def _read(self) -> None:
        """Take all that has arrived, not one packet, so that one fsync can cover it."""
        try:
            for _ in range(_READS_A_TURN):
                before = self._packets_read
                if self._paused or self._paho.loop_read() or self._packets_read == before:
                    break
        except Exception as error:
            if not self._client._disconnected.done():
                self._client._disconnected.set_exception(error)
            self.set_reading(False)
        decrypted = getattr(self._paho.socket(), "pending", None)
        if decrypted and decrypted() and not self._paused:  # bytes that TLS holds wake no selector
            asyncio.get_running_loop().call_soon(self._read)

    def _send(self) -> None:
        while self._outbox:
            item = self._outbox[0]
            if isinstance(item, int):
                self._paho.ack(item, 1)
            elif item.qos == 0 or len(self._in_flight) < self._window:
                self._send_publication(item, item.qos)
            elif self._outbox_bytes > _OUTBOX_BYTES:  # QoS 0 needs no place in the window
                self._send_publication(item, 0)
            else:
                return
            self._outbox.popleft()

    def _send_publication(self, message: Outgoing, qos: int) -> None:
        properties = None
        if message.correlation is not None or message.user_properties:
            properties = Properties(PacketTypes.PUBLISH)
            if message.correlation is not None:
                properties.CorrelationData = message.correlation
            if message.user_properties:
                properties.UserProperty = list(message.user_properties.items())
        self._outbox_bytes -= len(message.payload) + _PACKET_OVERHEAD
        sent = self._paho.publish(message.topic, message.payload, qos, properties=properties)
        if qos:
            self._in_flight[sent.mid] = message.topic

    def _on_connect(self, paho: Any, user: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.resumed_session = flags.session_present
        self._window = min(getattr(properties, "ReceiveMaximum", _MAX_IN_FLIGHT), _MAX_IN_FLIGHT)
        self.largest_packet = getattr(properties, "MaximumPacketSize", _LARGEST_PACKET)
        self._client._on_connect(paho, user, flags, reason, properties)

    def _on_publication_packet(self) -> Any:
        """paho hangs up on properties that brokers pass (a byte order mark), and would get them for ever."""
        before = self._packets_read
        try:
            return self._parse_publication()
        except (MQTTException, ValueError, LookupError) as error:
            if self._packets_read != before:
                raise
            packet, qos = self._paho._in_packet["packet"], self._paho._in_packet["command"] >> 1 & 3
            end = 2 + int.from_bytes(packet[:2])
            topic, packet_id = packet[2:end].decode(errors="replace"), int.from_bytes(packet[end : end + 2])
            problem = f"the message's MQTT properties cannot be read: {error}"
            self._receive(self, Incoming(topic, b"", qos, packet_id, None, None, {}, problem))
            return 0

    def _on_message(self, paho: Any, user: Any, message: Any) -> None:
        self._packets_read += 1
        properties = message.properties
        incoming = Incoming(
            message.topic,
            bytes(message.payload),
            message.qos,
            message.mid,
            getattr(properties, "ResponseTopic", None),
            getattr(properties, "CorrelationData", None),
            dict(getattr(properties, "UserProperty", ())),
        )
        self._receive(self, incoming)

    def _on_publish(self, paho: Any, user: Any, packet_id: int, reason: Any, properties: Any) -> None:
        if (topic := self._in_flight.pop(packet_id, None)) is not None:
            self._packets_read += 1
            if reason.is_failure:
                self._note_refusal(topic, str(reason))
            self._send()

    def _note_refusal(self, topic: str, reason: str) -> None:
        if topic not in self.refusals and len(self.refusals) < 100:
            self.refusals[topic] = reason
            log.error("the broker refuses a message to %r: %s", topic, reason)
